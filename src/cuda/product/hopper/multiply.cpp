#include <array>

#include "cuda/product/hopper/plan.hpp"
#include "cuda/product/mixed.hpp"

namespace dlops::cuda::hopper {

namespace {

using numerics::ceil_div;
using numerics::MixedProduct;

/// Whether the copy engine can address a matrix whose rows have adjacent elements.
bool has_mappable_rows(const Operand& matrix, std::int64_t rows, std::int64_t columns) {
  const auto is_mappable = [](std::int64_t stride) {
    return stride >= 0 && stride < std::int64_t{1} << 39 && stride % 8 == 0;
  };
  return reinterpret_cast<std::uintptr_t>(matrix.data.raw) % 16 == 0 &&
         (columns == 1 || matrix.column_stride == 1) && (rows == 1 || matrix.row_stride > 0) &&
         is_mappable(matrix.row_stride) && is_mappable(matrix.inner_batch_stride) &&
         is_mappable(matrix.outer_batch_stride);
}

bool is_mappable(const Operand& operand, std::int64_t rows, std::int64_t terms, DType factors) {
  return operand.data.dtype == factors && (has_mappable_rows(operand, rows, terms) ||
                                           has_mappable_rows(operand.transposed(), terms, rows));
}

MappedMatrix map_rows(const Operand& matrix, std::int64_t rows, std::int64_t columns,
                      const MixedProduct& product, int box_rows) {
  MappedMatrix mapped{};
  mapped.inner_step = matrix.inner_batch_stride == 0 ? 0 : 1;
  mapped.outer_step = matrix.outer_batch_stride == 0 ? 0 : 1;
  const auto unsigned_of = [](std::int64_t value) { return static_cast<cuuint64_t>(value); };
  const auto bytes_of = [&](std::int64_t stride) {
    return unsigned_of(stride == 0 ? 16 : 2 * stride);
  };
  const std::array sizes{unsigned_of(columns), unsigned_of(rows),
                         unsigned_of(mapped.inner_step == 0 ? 1 : product.inner_batch),
                         unsigned_of(mapped.outer_step == 0 ? 1 : product.outer_batch)};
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
                         const MixedProduct& product, int& stage_bytes) {
  if (!has_mappable_rows(operand, rows, product.k)) {
    stage_bytes += tile_rows * box_row_bytes;
    return map_rows(operand.transposed(), product.k, rows, product, stage_terms);
  }
  const auto box_rows = static_cast<int>(std::min<std::int64_t>(tile_rows, rows));
  stage_bytes += box_rows * box_row_bytes;
  MappedMatrix mapped = map_rows(operand, rows, product.k, product, box_rows);
  mapped.terms_adjacent = true;
  return mapped;
}

Store store_for(const numerics::MixedEpilogue& out, std::int64_t m, std::int64_t n) {
  const auto& c = out.c;
  if (out.activation > Activation::relu || out.preactivation.data != nullptr ||
      out.bias.row_stride != 0 || c.column_stride != 1)
    return Store::any;
  if (!c.data.is_f32())
    return out.beta == 0.0F && n % 8 == 0 && has_mappable_rows(c, m, n) ? Store::boxes : Store::any;
  const std::int64_t steps = n | c.row_stride | c.inner_batch_stride | c.outer_batch_stride;
  return steps % 2 == 0 && reinterpret_cast<std::uintptr_t>(c.data.raw) % 8 == 0 ? Store::pairs
                                                                                 : Store::any;
}

void launch_tiles(const MixedProduct& product, const Plan& plan, std::int64_t group_stride,
                  core::Workspace& workspace) {
  const CudaStream& stream = stream_of(workspace);
  const TileKernel& tile = *plan.kernel;
  const std::int64_t tiles = tile_count(tile, product);
  const std::int64_t units = tiles * (plan.splits ? group_count(product) : 1);
  const std::int64_t blocks = stream.resident_blocks(units, 1);
  const bool carries = !plan.splits && group_count(product) > 1;
  auto* const running = workspace.take<float>(carries ? blocks * tile.rows * tile.columns : 0);
  if (workspace.sizing()) return;

  TileLaunch launch{};
  launch.a = map_operand(product.a, product.m, tile.rows, product, launch.stage_bytes);
  launch.b = map_operand(product.b, product.n, tile.columns, product, launch.stage_bytes);
  launch.store = store_for(product.out, product.m, product.n);
  if (launch.store == Store::boxes)
    launch.c = map_rows(product.out.c, product.m, product.n, product, warp_rows);
  launch.out = product.out;
  launch.m = static_cast<int>(product.m);
  launch.n = static_cast<int>(product.n);
  launch.steps = static_cast<int>(ceil_div(product.k, stage_terms));
  // A short launch leaves room for the next one's blocks.
  launch.stages = static_cast<int>(std::min<std::int64_t>(
      {most_stages, (stream.gpu.max_shared_bytes - tile.shared_bytes(0)) / tile.stage_bytes(),
       launch.steps * ceil_div(units, blocks)}));
  launch.row_tiles = ceil_div(product.m, tile.rows);
  launch.column_tiles = ceil_div(product.n, tile.columns);
  launch.inner_batch = product.inner_batch;
  launch.tiles = tiles;
  launch.units = units;
  launch.group_stride = group_stride;
  launch.running = running;
  launch.is_f16 = product.factors == DType::f16;
  void* arguments[] = {&launch};
  stream.launch(tile.function, CudaStream::grid_of(blocks), tile.threads(),
                stream.gpu.spreading_shared_bytes(tile.shared_bytes(launch.stages), blocks),
                arguments);
}

}  // namespace

void multiply(const MixedProduct& given, const Plan& plan, core::Workspace workspace) {
  MixedProduct product = oriented(given);
  if (product.k > 0) {
    repack_operands(product, product.factors, is_mappable, workspace);
    if (!plan.splits) return launch_tiles(product, plan, 0, workspace);
  }
  const GroupSums sums(product, group_count(product), workspace);
  MixedProduct parts = product;
  parts.out = {.c = sums.first};
  if (product.k > 0) launch_tiles(parts, plan, sums.stride, workspace);
  if (!workspace.sizing()) finish_mixed(product, sums, stream_of(workspace));
}

}  // namespace dlops::cuda::hopper
