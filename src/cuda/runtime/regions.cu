#include <bit>

#include "core/lowering/copy.hpp"
#include "core/regions.hpp"
#include "cuda/device.cuh"
#include "cuda/runtime/stream.hpp"

namespace dlops::cuda {

namespace {

using core::Region;
using core::RegionStep;

constexpr int region_threads = 256;
constexpr int quads_in_flight = 4;  ///< of 16 bytes, for each thread
constexpr int tile_bytes = region_threads * quads_in_flight * sizeof(uint4);

/// The regions of one launch, whose cost grows with the size of its arguments.
template <int Capacity>
struct Table {
  int count;
  std::int64_t first_tile[Capacity + 1];
  Region regions[Capacity];
};

constexpr int few_regions = 4;
constexpr int most_regions = 64;

/// For whole, aligned tiles. Returns false if a comparison has met any difference.
__device__ bool process_quads(RegionStep step, bool swaps, uint4* data, uint4* stash) {
  uint4 own[quads_in_flight], stashed[quads_in_flight];
#pragma unroll
  for (int i = 0; i < quads_in_flight; ++i) {
    own[i] = data[i * region_threads];
    stashed[i] = swaps || step == RegionStep::compare ? stash[i * region_threads] : own[i];
  }
  unsigned difference = 0;
#pragma unroll
  for (int i = 0; i < quads_in_flight; ++i) {
    if (step != RegionStep::compare) stash[i * region_threads] = own[i];
    if (swaps) data[i * region_threads] = stashed[i];
    difference |= (own[i].x ^ stashed[i].x) | (own[i].y ^ stashed[i].y) |
                  (own[i].z ^ stashed[i].z) | (own[i].w ^ stashed[i].w);
  }
  return step != RegionStep::compare || difference == 0;
}

template <class Bits>
__device__ void process_elements(RegionStep step, bool swaps, const Region& region,
                                 std::int64_t tile, const std::string* call,
                                 const ErrorRecord& error) {
  constexpr int elements = tile_bytes / sizeof(Bits);
  auto* const data = static_cast<Bits*>(region.data);
  auto* const stash = static_cast<Bits*>(region.stash);
  const std::int64_t end = min(region.count, (tile + 1) * elements);
  for (std::int64_t at = (tile * elements) + thread_index(); at < end; at += region_threads) {
    if (step != RegionStep::compare) {
      const Bits own = data[at];
      if (swaps) data[at] = stash[at];
      stash[at] = own;
      continue;
    }
    core::Mismatch found{};
    found.call = call;
    if (!core::differs<Bits>(region, at, found)) continue;
    if (claim(error)) {
      error.host->mismatch = found;
      publish(error, {});
    }
    return;
  }
}

/// A block takes tiles of 16 KiB, and looks at single elements only where it has to.
template <int Capacity>
__global__ void __launch_bounds__(region_threads)
    regions_kernel(const __grid_constant__ Table<Capacity> table, RegionStep step,
                   const std::string* call, ErrorRecord error) {
  await_inputs();
  admit_next_kernel();
  int index = 0;
  for (std::int64_t next = blockIdx.x; next < table.first_tile[table.count]; next += gridDim.x) {
    while (next >= table.first_tile[index + 1]) ++index;
    const Region& region = table.regions[index];
    const std::int64_t tile = next - table.first_tile[index];
    const auto element_bytes = static_cast<int>(size_of(region.dtype));
    const bool swaps = step == RegionStep::exchange && region.updated;
    if (aligned_for_quads(region.data) && (tile + 1) * tile_bytes <= region.count * element_bytes) {
      const std::int64_t quad = (tile * region_threads * quads_in_flight) + thread_index();
      const bool equal = process_quads(step, swaps, static_cast<uint4*>(region.data) + quad,
                                       static_cast<uint4*>(region.stash) + quad);
      if (step != RegionStep::compare || __syncthreads_and(equal ? 1 : 0) != 0) continue;
    }
    if (element_bytes == 2) process_elements<std::uint16_t>(step, swaps, region, tile, call, error);
    if (element_bytes == 4) process_elements<std::uint32_t>(step, swaps, region, tile, call, error);
    if (element_bytes == 8) process_elements<std::uint64_t>(step, swaps, region, tile, call, error);
  }
}

template <int Capacity>
void process_in_tables(CudaStream& stream, RegionStep step, std::span<const Region> regions,
                       const std::string& call) {
  while (!regions.empty()) {
    Table<Capacity> table{};
    table.count = static_cast<int>(std::min<std::size_t>(regions.size(), Capacity));
    for (int index = 0; index < table.count; ++index) {
      const Region& region = table.regions[index] = regions[index];
      const auto bytes = region.count * static_cast<std::int64_t>(size_of(region.dtype));
      table.first_tile[index + 1] = table.first_tile[index] + numerics::ceil_div(bytes, tile_bytes);
    }
    stream.launch(regions_kernel<Capacity>,
                  stream.resident_blocks(table.first_tile[table.count], 4), region_threads, table,
                  step, &call, stream.error_record());
    regions = regions.subspan(table.count);
  }
}

/// A team of threads takes a row.
template <class Bits>
__global__ void __launch_bounds__(region_threads) copy_rows_kernel(core::RowCopy rows, int team) {
  await_inputs();
  admit_next_kernel();
  const std::int64_t teams = std::int64_t{gridDim.x} * (region_threads / team);
  for (std::int64_t position = grid_thread_index() >> (__ffs(team) - 1); position < rows.count;
       position += teams) {
    for (std::int64_t column = thread_index() & (team - 1); column < rows.width; column += team)
      rows.copy<Bits>(position, column);
  }
}

}  // namespace

void CudaStream::copy_rows(const core::RowCopy& rows) {
  const auto team = static_cast<int>(
      std::bit_ceil<std::uint64_t>(std::min<std::int64_t>(rows.width, region_threads)));
  core::with_element_type(rows.element_bytes, [&]<class Bits>(Bits) {
    launch(copy_rows_kernel<Bits>,
           resident_blocks(numerics::ceil_div(rows.count, region_threads / team)), region_threads,
           rows, team);
  });
}

void CudaStream::process(RegionStep step, std::span<const Region> regions,
                         const std::string& call) {
  regions.size() <= few_regions ? process_in_tables<few_regions>(*this, step, regions, call)
                                : process_in_tables<most_regions>(*this, step, regions, call);
}

}  // namespace dlops::cuda
