#include "cuda/product/hopper/launch.hpp"

#include <array>

#include "cuda/product/tensor/feeding.hpp"

namespace dlops::cuda::tensor {

namespace {

using numerics::MixedProduct;

constexpr int fewest_part_steps = 2;
constexpr std::int64_t most_parts = 32;

/// A matrix's place in the outer batch axis: how many matrices it has there, and its step.
struct OuterAxis {
  std::int64_t size;
  int step;

  OuterAxis(const MixedProduct& product, bool is_shared, int planes = 1)
      : size((is_shared ? 1 : product.outer_batch) * planes), step(is_shared ? 0 : planes) {}
};

MappedMatrix map_rows(const Operand& matrix, std::int64_t rows, std::int64_t columns,
                      std::int64_t inner_batch, OuterAxis outer, int box_rows) {
  MappedMatrix mapped{};
  mapped.inner_step = matrix.inner_batch_stride == 0 ? 0 : 1;
  mapped.outer_step = outer.step;
  const auto unsigned_of = [](std::int64_t value) { return static_cast<cuuint64_t>(value); };
  const auto bytes_of = [&](std::int64_t stride) {
    return unsigned_of(stride == 0 ? 16 : 2 * stride);
  };
  const std::array sizes{unsigned_of(columns), unsigned_of(rows),
                         unsigned_of(mapped.inner_step == 0 ? 1 : inner_batch),
                         unsigned_of(outer.size)};
  const std::array strides{bytes_of(matrix.row_stride), bytes_of(matrix.inner_batch_stride),
                           bytes_of(matrix.outer_batch_stride)};
  const std::array<cuuint32_t, 4> box{box_width, static_cast<cuuint32_t>(box_rows), 1, 1};
  constexpr std::array<cuuint32_t, 4> every_element{1, 1, 1, 1};
  check(driver().encode_tensor_map(&mapped.map, CU_TENSOR_MAP_DATA_TYPE_UINT16, sizes.size(),
                                   const_cast<void*>(matrix.data.raw), sizes.data(), strides.data(),
                                   box.data(), every_element.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                                   CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                   CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe a matrix to the copy engine");
  return mapped;
}

/// Adds to `stage_bytes` what a stage gets of it.
MappedMatrix map_operand(const Operand& operand, std::int64_t rows, int tile_rows,
                         const MixedProduct& product, OuterAxis outer, int& stage_bytes) {
  if (!has_aligned_rows(operand, rows, product.k)) {
    stage_bytes += tile_rows * box_row_bytes;
    return map_rows(operand.transposed(), product.k, rows, product.inner_batch, outer, step_terms);
  }
  const auto box_rows = static_cast<int>(std::min<std::int64_t>(tile_rows, rows));
  stage_bytes += box_rows * box_row_bytes;
  MappedMatrix mapped = map_rows(operand, rows, product.k, product.inner_batch, outer, box_rows);
  mapped.terms_adjacent = true;
  return mapped;
}

TileLaunch launch_of(const TileWork& work, const MixedProduct& product, Tile tile, OuterAxis of_a,
                     OuterAxis of_b) {
  TileLaunch launch{};
  static_cast<TileWork&>(launch) = work;
  launch.a = map_operand(product.a, product.m, tile.rows, product, of_a, launch.stage_bytes);
  launch.b = map_operand(product.b, product.n, tile.columns, product, of_b, launch.stage_bytes);
  if (work.store == Store::narrow) {
    launch.c = map_rows(product.out.c, product.m, product.n, product.inner_batch,
                        {product, product.out.c.outer_batch_stride == 0}, warp_rows);
  }
  return launch;
}

void enqueue(const void* kernel, Tile tile, TileLaunch& launch, const CudaStream& stream) {
  const std::int64_t blocks = stream.resident_blocks(launch.units, 1);
  void* arguments[] = {&launch};
  stream.launch(kernel, CudaStream::grid_of(blocks), tile.threads(),
                stream.gpu.spreading_shared_bytes(tile.shared_bytes(launch.stages), blocks),
                arguments);
}

}  // namespace

void launch_wgmma(const MixedProduct& product, const TileKernel& kernel, const TileWork& work,
                  core::Workspace& workspace) {
  const CudaStream& stream = stream_of(workspace);
  const Tile tile{kernel.rows, kernel.columns};
  const std::int64_t blocks = stream.resident_blocks(work.units, 1);
  const bool carries = work.group_stride == 0 && group_count(product) > 1;
  auto* const running = workspace.take<float>(carries ? blocks * tile.rows * tile.columns : 0);
  if (workspace.sizing()) return;

  TileLaunch launch = launch_of(work, product, tile, {product, product.a.outer_batch_stride == 0},
                                {product, product.b.outer_batch_stride == 0});
  // A short launch leaves room for the next one's blocks.
  launch.stages = static_cast<int>(std::min<std::int64_t>(
      {most_stages, (stream.gpu.max_shared_bytes - tile.shared_bytes(0)) / tile.stage_bytes(),
       work.steps * numerics::ceil_div(work.units, blocks)}));
  launch.kept = running;
  enqueue(kernel.function, tile, launch, stream);
}

const int* launch_split(const MixedProduct& given, core::Workspace& workspace) {
  const CudaStream& stream = stream_of(workspace);
  const TileWork work = work_of(given, split_tile.rows, split_tile.columns);
  // The tiles of a last round that would leave most blocks idle are shared out by their steps.
  const std::int64_t blocks = stream.gpu.multiprocessors;
  const std::int64_t last = work.tiles % blocks;
  const std::int64_t parts = std::min({blocks / std::max<std::int64_t>(last, 1),
                                       std::int64_t{work.steps / fewest_part_steps}, most_parts});
  const std::int64_t shared = parts > 1 ? last : 0;
  const std::int64_t flag_count = 1 + (shared * split_warps);
  auto* const flags = workspace.take<int>(flag_count);
  auto* const kept = workspace.take<float>(shared * parts * split_tile.rows * split_tile.columns);
  if (!workspace.sizing())
    check(cudaMemsetAsync(flags, 0, flag_count * sizeof(int), stream.native()), "clear flags");
  MixedProduct product = given;
  split_operands(product, flags, workspace);
  if (workspace.sizing()) return flags;

  TileLaunch launch =
      launch_of(work, product, split_tile, {product, given.a.outer_batch_stride == 0, split_planes},
                {product, given.b.outer_batch_stride == 0, split_planes});
  launch.stages = 2 * split_planes;
  launch.kept = kept;
  launch.is_unfit = flags;
  launch.whole_tiles = static_cast<unsigned>(work.tiles - shared);
  launch.parts = static_cast<unsigned>(parts);
  launch.units = static_cast<unsigned>(launch.whole_tiles + (shared * parts));
  launch.arrivals = reinterpret_cast<unsigned*>(flags + 1);
  enqueue(split_kernel(), split_tile, launch, stream);
  return flags;
}

}  // namespace dlops::cuda::tensor
