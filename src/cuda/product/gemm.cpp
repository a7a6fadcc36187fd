#include "cuda/product/gemm.hpp"

namespace dlops::cuda {

namespace {

using numerics::ceil_div;
using numerics::Matrix;
using numerics::Product;

/// Gives whole rounds of units a block each, and leaves at least a unit for each sharing block.
void share_last_rounds(TileLaunch& launch, std::int64_t parts, unsigned sharers) {
  const unsigned positions = launch.tiles * launch.chains;
  const unsigned rounds = positions / launch.part_chains / sharers;
  // Only units of the last part may be short; they come last.
  launch.whole_units = (rounds - 1) * sharers;
  const auto last_part = static_cast<unsigned>(parts - 1);
  const unsigned long_units = std::min(launch.whole_units, last_part * launch.tiles);
  launch.first_shared_position =
      (long_units * launch.part_chains) +
      ((launch.whole_units - long_units) * (launch.chains - (last_part * launch.part_chains)));
}

class TileLauncher {
 public:
  TileLauncher(const Plan& plan, core::Workspace& workspace)
      : plan_(plan),
        kernel_(*plan.kernel),
        stream_(stream_of(workspace)),
        handover_(
            workspace.take<float>(std::int64_t{plan.sharers} * kernel_.rows * kernel_.columns)) {}

  void launch(const Product& product, const Matrix<const float>& carry,
              std::int64_t part_stride) const {
    const Parts parts = parts_of(plan_.split, product.k);
    const auto row_tiles = static_cast<unsigned>(ceil_div(product.m, kernel_.rows));
    const auto column_tiles = static_cast<unsigned>(ceil_div(product.n, kernel_.columns));
    const unsigned tiles = static_cast<unsigned>(product.batch()) * row_tiles * column_tiles;
    TileLaunch launch{.product = product,
                      .carry = carry,
                      .part_stride = part_stride,
                      .row_tiles = row_tiles,
                      .column_tiles = column_tiles,
                      .tiles = tiles,
                      .chains = static_cast<unsigned>(parts.chains),
                      .part_chains = static_cast<unsigned>(parts.chains_each),
                      .whole_units = tiles * static_cast<unsigned>(parts.count),
                      .only_if = plan_.only_if,
                      .stores_quads = has_aligned_quads(product.out.c, product.n)};
    if (plan_.sharers > 0) {
      share_last_rounds(launch, parts.count, plan_.sharers);
      launch.handover = handover_;
      launch.handover_flags = stream_.counters() + first_handover_flag;
    }
    const unsigned blocks = launch.whole_units + plan_.sharers;
    const bool fills_gpu =
        blocks >= static_cast<unsigned>(plan_.slots * stream_.gpu.multiprocessors);
    void* arguments[] = {&launch};
    stream_.launch(kernel_.function, {blocks}, kernel_.threads,
                   fills_gpu ? kernel_.shared_bytes
                             : stream_.gpu.spreading_shared_bytes(kernel_.shared_bytes, blocks),
                   arguments);
  }

 private:
  const Plan& plan_;
  const TileKernel& kernel_;
  CudaStream& stream_;
  float* handover_;
};

void multiply_in_parts(const Product& product, const Plan& plan, core::Workspace& workspace) {
  const TileLauncher launcher(plan, workspace);
  const std::int64_t outputs = product.batch() * product.m * product.n;
  const std::int64_t parts = parts_of(plan.split, product.k).count;
  const Matrix<float> sums = packed_sums(product, workspace.take<float>(parts * outputs));
  if (workspace.sizing()) return;
  Product raw = product;
  raw.out = {.c = sums};
  launcher.launch(raw, {}, outputs);
  finish(product, {sums, outputs, parts, plan.split == Split::chains}, stream_of(workspace));
}

void multiply_group_by_group(const Product& product, const Plan& plan, core::Workspace& workspace) {
  const TileLauncher launcher(plan, workspace);
  // The running sum can lie in c, unless c's old values are still needed.
  const bool needs_room = product.out.beta != 0.0F;
  const Matrix<float> running =
      needs_room
          ? packed_sums(product, workspace.take<float>(product.batch() * product.m * product.n))
          : product.out.c;
  if (workspace.sizing()) return;
  Product group = product;
  Matrix<const float> carry;
  for (; group.k > numerics::group_terms; group.k -= numerics::group_terms) {
    Product earlier = group;
    earlier.k = numerics::group_terms;
    earlier.out = {.c = running};
    launcher.launch(earlier, carry, 0);
    carry = running;
    group.a.data = &group.a(0, numerics::group_terms);
    group.b.data = &group.b(0, numerics::group_terms);
  }
  launcher.launch(group, carry, 0);
}

void multiply_oriented(const Product& product, const Plan& plan, core::Workspace& workspace) {
  if (plan.split != Split::none) {
    multiply_in_parts(product, plan, workspace);
  } else if (product.k > numerics::group_terms) {
    multiply_group_by_group(product, plan, workspace);
  } else if (const TileLauncher launcher(plan, workspace); !workspace.sizing()) {
    launcher.launch(product, {}, 0);
  }
}

}  // namespace

void multiply(const Product& product, const Plan& plan, core::Workspace& workspace) {
  if (plan.transposes) {
    multiply_oriented(product.transposed(), plan, workspace);
  } else {
    multiply_oriented(product, plan, workspace);
  }
}

}  // namespace dlops::cuda
