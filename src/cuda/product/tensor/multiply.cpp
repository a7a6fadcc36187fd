#include "cuda/product/hopper/launch.hpp"
#include "cuda/product/tensor/feeding.hpp"
#include "dlops/core/error.hpp"

namespace dlops::cuda {

namespace tensor {

namespace {

using numerics::ceil_div;
using numerics::MixedProduct;

Store store_for(const numerics::MixedEpilogue& out, std::int64_t m, std::int64_t n) {
  const auto& c = out.c;
  if (out.activation > Activation::relu || out.preactivation.data != nullptr ||
      out.bias.row_stride != 0 || c.column_stride != 1)
    return Store::any;
  if (!c.data.is_f32())
    return out.beta == 0.0F && n % 8 == 0 && has_aligned_rows(c, m, n) ? Store::narrow : Store::any;
  const std::int64_t steps = n | c.row_stride | c.inner_batch_stride | c.outer_batch_stride;
  return steps % 2 == 0 && reinterpret_cast<std::uintptr_t>(c.data.raw) % 8 == 0 ? Store::pairs
                                                                                 : Store::any;
}

void launch_mma(const MixedProduct& product, const TileKernel& kernel, const TileWork& work,
                const CudaStream& stream) {
  const bool a_adjacent = has_aligned_rows(product.a, product.m, product.k);
  const bool b_adjacent = has_aligned_rows(product.b, product.n, product.k);
  MmaLaunch launch{work,
                   (a_adjacent ? product.a : product.a.transposed()).as<std::uint16_t>(),
                   (b_adjacent ? product.b : product.b.transposed()).as<std::uint16_t>(),
                   a_adjacent,
                   b_adjacent,
                   static_cast<int>(product.k)};
  void* arguments[] = {&launch};
  stream.launch(kernel.function, CudaStream::grid_of(work.units), kernel.threads,
                stream.gpu.spreading_shared_bytes(kernel.shared_bytes, work.units), arguments);
}

void launch_raw(const MixedProduct& product, const TileKernel& tile, const TileWork& work,
                const CudaStream& stream) {
  const bool a_adjacent = has_packed_terms(product.a, product.m, product.k);
  const bool b_adjacent = has_packed_terms(product.b, product.n, product.k);
  const auto terms = static_cast<int>(
      std::min<std::int64_t>(numerics::round_up(product.k, 16), RawStaging::depth));
  const int a_bytes = RawStaging::operand_bytes(tile.rows, a_adjacent, terms);
  RawLaunch launch{work,
                   product.a.as<std::uint16_t>(),
                   product.b.as<std::uint16_t>(),
                   static_cast<int>(product.k),
                   a_bytes,
                   a_bytes + RawStaging::operand_bytes(tile.columns, b_adjacent, terms)};
  int threads = RawStaging::relay_threads;
  int bytes = launch.stage_bytes;
  if (tile.instruction == Instruction::relayed) {
    bytes = RawStaging::gathered_bytes + (RawStaging::stages * bytes);
  } else {
    // Many warps finish a block sooner, but leave room for fewer.
    const std::int64_t blocks_each = ceil_div(work.units, stream.gpu.multiprocessors);
    const std::int64_t warps =
        std::clamp<std::int64_t>(32 / blocks_each, 1, RawStaging::copiers / 32);
    threads = 32 * static_cast<int>(warps);
  }
  void* arguments[] = {&launch};
  stream.launch(raw_kernel_for(tile.instruction, a_adjacent, b_adjacent),
                CudaStream::grid_of(work.units), threads,
                stream.gpu.spreading_shared_bytes(bytes, work.units), arguments);
}

void launch_direct(const MixedProduct& product, const TileKernel& kernel, const TileWork& work,
                   const CudaStream& stream) {
  RawLaunch launch{work,
                   product.a.as<std::uint16_t>(),
                   product.b.as<std::uint16_t>(),
                   static_cast<int>(product.k),
                   0,
                   0};
  void* arguments[] = {&launch};
  stream.launch(kernel.function, CudaStream::grid_of(ceil_div(work.units, kernel.threads / 32)),
                kernel.threads, 0, arguments);
}

void launch_tiles(const MixedProduct& product, const TileKernel& kernel, std::int64_t group_stride,
                  core::Workspace& workspace) {
  const TileWork work = work_of(product, kernel.rows, kernel.columns, group_stride);
  if (kernel.instruction == Instruction::wgmma)
    return launch_wgmma(product, kernel, work, workspace);
  if (workspace.sizing()) return;
  if (kernel.instruction == Instruction::direct)
    return launch_direct(product, kernel, work, stream_of(workspace));
  if (is_raw(kernel)) return launch_raw(product, kernel, work, stream_of(workspace));
  launch_mma(product, kernel, work, stream_of(workspace));
}

}  // namespace

TileWork work_of(const MixedProduct& product, int tile_rows, int tile_columns,
                 std::int64_t group_stride) {
  const std::int64_t tiles = tile_count(tile_rows, tile_columns, product);
  return {.out = product.out,
          .m = static_cast<int>(product.m),
          .n = static_cast<int>(product.n),
          .steps = static_cast<int>(ceil_div(product.k, step_terms)),
          .row_tiles = static_cast<unsigned>(ceil_div(product.m, tile_rows)),
          .column_tiles = static_cast<unsigned>(ceil_div(product.n, tile_columns)),
          .inner_batch = static_cast<unsigned>(product.inner_batch),
          .tiles = static_cast<unsigned>(tiles),
          .units = static_cast<unsigned>(tiles * (group_stride == 0 ? 1 : group_count(product))),
          .group_stride = group_stride,
          .store = store_for(product.out, product.m, product.n),
          .is_f16 = product.factors == DType::f16};
}

void multiply(const MixedProduct& given, const Plan& plan, core::Workspace workspace) {
  MixedProduct product = plan.orient(given);
  if (product.k > 0) {
    const Feeding feeding = feeding_of(plan, product, stream_of(workspace).gpu);
    repack_operands(product, product.factors, feeding.a.copy(), feeding.b.copy(), workspace);
    if (!plan.splits) return launch_tiles(product, *plan.kernel, 0, workspace);
  }
  const GroupSums sums(product, group_count(product), workspace);
  MixedProduct parts = product;
  parts.out = {.c = sums.first};
  if (product.k > 0) launch_tiles(parts, *plan.kernel, sums.stride, workspace);
  if (!workspace.sizing()) finish_mixed(product, sums, stream_of(workspace));
}

}  // namespace tensor

void multiply_on_tensor_cores(const numerics::MixedProduct& product, core::Workspace workspace) {
  const Gpu& gpu = stream_of(workspace).gpu;
  const tensor::Plan plan = tensor::best_plan(product, gpu);
  if (const std::string_view reason = tensor::objection(plan, product, gpu); !reason.empty())
    throw Unsupported("a product is too large for the tensor-core kernel: " + std::string(reason));
  tensor::multiply(product, plan, workspace);
}

}  // namespace dlops::cuda
