#include "cuda/embedding/bag_index.cuh"
#include "cuda/embedding/id_check.cuh"

namespace dlops::cuda {

namespace {

using numerics::Bags;
using numerics::ceil_div;
using numerics::Lookup;

constexpr int index_threads = 512;
constexpr int thread_ids = 8;

/// With one more for the end.
constexpr std::int64_t windows_of(std::int64_t ids) { return ceil_div(ids, row_fan_in) + 1; }

/// The first blocks check, and the others index. Bad offsets give a useless index, but a harmless
/// one.
__global__ void __launch_bounds__(index_threads)
    index_kernel(const __grid_constant__ Lookup lookup, const __grid_constant__ Bags bags,
                 BagIndex index, Tallies tallies, IdCheck check) {
  await_inputs();
  admit_next_kernel();
  const int block = static_cast<int>(blockIdx.x);
  if (block >= check.blocks) {
    const int window = ((block - check.blocks) * index_threads) + thread_index();
    if (window < windows_of(bags.ids))
      index.window_bags[window] =
          bags.find(window * row_fan_in, 0, static_cast<int>(bags.count) - 1);
    return;
  }
  tallies.clear(block, check.blocks);
  index.paddings.clear(block, check.blocks);
  const int covered = end_of(bags);
  check.run(block, lookup, covered, &bags,
            [&](bool offsets_are_good) { *index.covered = offsets_are_good ? covered : 0; });
}

__global__ void __launch_bounds__(index_threads)
    count_padding_kernel(const __grid_constant__ Lookup lookup, const __grid_constant__ Bags bags,
                         BagIndex index) {
  await_inputs();
  admit_next_kernel();
  int position = static_cast<int>(grid_thread_index()) * thread_ids;
  const int end = min(position + thread_ids, *index.covered);
  while (position < end) {
    const int bag = index.bag_at(bags, position);
    const int stop = min(end, static_cast<int>(bags.begin(bag + 1)));
    unsigned found = 0;
    for (; position < stop; ++position) found += lookup.ids[position] == lookup.padding ? 1 : 0;
    if (found != 0) atomicAdd(index.padding_tally(bags, bag), found);
  }
}

}  // namespace

BagIndex::BagIndex(const Lookup& lookup, const Bags& bags, core::Workspace& workspace)
    : covered(workspace.take<int>(1)),
      window_bags(workspace.take<int>(bags.offset_count > 0 ? windows_of(bags.ids) : 0)) {
  if (bags.mode != BagMode::mean || lookup.padding < 0) return;
  paddings.count = std::min(bags.count, bags.ids);
  paddings.words = workspace.take<unsigned>(paddings.count);
}

void BagIndex::build(const Lookup& lookup, const Bags& bags, Tallies tallies,
                     const core::IndexNames& names, const core::Workspace& workspace) const {
  if (workspace.sizing()) return;
  CudaStream& stream = stream_of(workspace);
  const IdCheck check(std::max({bags.ids, bags.offset_count, tallies.count}), names, stream);
  const std::int64_t windows = window_bags == nullptr ? 0 : windows_of(bags.ids);
  stream.launch(index_kernel, check.blocks + ceil_div(windows, index_threads), index_threads,
                lookup, bags, *this, tallies, check);
  if (paddings.count == 0) return;
  stream.launch(count_padding_kernel, ceil_div(bags.ids, index_threads * thread_ids), index_threads,
                lookup, bags, *this);
}

}  // namespace dlops::cuda
