#include "cuda/any_float.cuh"
#include "cuda/product/mixed.hpp"
#include "cuda/product/tensor/tile_work.hpp"

namespace dlops::cuda {

namespace {

using numerics::AnyFloat;
using numerics::ceil_div;
using tensor::split_planes;

constexpr int repack_threads = 256;
constexpr int piece = 8;

/// A copy of `lines` lines for each item of a batch. A line is a row of `from`.
struct Repacking {
  Operand from;
  numerics::FloatAddress<AnyFloat> to;
  std::int64_t length, line_pieces, lines, inner_batch, pieces;

  [[nodiscard]] __host__ __device__ std::int64_t blocks() const {
    return ceil_div(pieces, repack_threads);
  }
};

/// Reads as wide as the address allows.
template <class Stored, int Width = 16 / sizeof(Stored)>
__device__ __forceinline__ void read_piece(const Stored* from, Floats<piece>& values) {
  using Part = Packet<Stored, Width>;
  if constexpr (Width > 1) {
    if (reinterpret_cast<std::uintptr_t>(from) % sizeof(Part) != 0)
      return read_piece<Stored, Width / 2>(from, values);
  }
#pragma unroll
  for (int first = 0; first < piece; first += Width) {
    const Part part = *reinterpret_cast<const Part*>(from + first);
#pragma unroll
    for (int i = 0; i < Width; ++i) values.at[first + i] = part[i];
  }
}

/// False if the planes cannot stand for the values.
__device__ __forceinline__ bool store_planes(numerics::Bf16* to, std::int64_t stride,
                                             Floats<piece> values) {
  bool fits = true;
#pragma unroll
  for (const float value : values.at) fits &= fabsf(value) < 0x1p56F;
#pragma unroll
  for (int plane = 0; plane < split_planes; ++plane) {
    const auto part = packet_of<numerics::Bf16>(values);
    // The compiler would split this store into four.
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to + (plane * stride)),
                 "r"(part.parts[0]), "r"(part.parts[1]), "r"(part.parts[2]), "r"(part.parts[3])
                 : "memory");
#pragma unroll
    for (int i = 0; i < piece; ++i) values.at[i] -= part[i];
  }
#pragma unroll
  for (const float rest : values.at) fits &= rest == 0.0F;
  return fits;
}

/// A thread writes one piece of a line: with `is_unfit`, in each plane.
__global__ void __launch_bounds__(repack_threads)
    repack_kernel(const __grid_constant__ Repacking a, const __grid_constant__ Repacking b,
                  int* is_unfit) {
  const bool is_a = blockIdx.x < a.blocks();
  const Repacking& own = is_a ? a : b;
  const std::int64_t index = grid_thread_index() - (is_a ? 0 : a.blocks() * repack_threads);
  std::int64_t rest = index;
  const std::int64_t first = piece * take_remainder(rest, own.line_pieces);
  const std::int64_t line = take_remainder(rest, own.lines);
  const std::int64_t inner = take_remainder(rest, own.inner_batch);
  const auto from = own.from.item(rest, inner).at(line, first);
  await_inputs();
  admit_next_kernel();
  if (index >= own.pieces || first >= own.length) return;

  Floats<piece> values;
  numerics::with_float_type(from.dtype, [&](auto zero) {
    if (own.from.column_stride == 1 && first + piece <= own.length)
      return read_piece(from.as<decltype(zero)>(), values);
#pragma unroll
    for (int i = 0; i < piece; ++i) {
      values.at[i] = widen(
          first + i < own.length ? from.as<decltype(zero)>()[i * own.from.column_stride] : zero);
    }
  });
  if (is_unfit == nullptr) return store(own.to + (index * piece), values);
  const std::int64_t plane = own.inner_batch * own.lines * own.line_pieces * piece;
  if (!store_planes(
          own.to.as<numerics::Bf16>() + (index * piece) + (rest * (split_planes - 1) * plane),
          plane, values))
    *static_cast<volatile int*>(is_unfit) = 1;
}

/// Points `operand` at its copy. What a batch shares is copied once.
Repacking plan_repacking(Operand& operand, OperandCopy how, std::int64_t rows,
                         const numerics::MixedProduct& product, DType dtype, int copies,
                         core::Workspace& workspace) {
  const bool along_terms = how == OperandCopy::along_terms;
  const std::int64_t length = along_terms ? product.k : rows;
  const std::int64_t lines = along_terms ? rows : product.k;
  const std::int64_t inner = operand.inner_batch_stride == 0 ? 1 : product.inner_batch;
  const std::int64_t outer = operand.outer_batch_stride == 0 ? 1 : product.outer_batch;
  const std::int64_t pitch = copy_pitch(length, dtype);
  const std::int64_t elements = outer * inner * lines * pitch;
  const Repacking repacking{
      along_terms ? operand : operand.transposed(),
      {workspace.take<std::byte>(copies * elements * static_cast<std::int64_t>(size_of(dtype))),
       dtype},
      length,
      pitch / piece,
      lines,
      inner,
      elements / piece};
  const Operand copy{repacking.to, lines == 1 ? 0 : pitch, length == 1 ? 0 : 1,
                     outer * copies == 1 ? 0 : inner * lines * pitch,
                     inner == 1 ? 0 : lines * pitch};
  operand = along_terms ? copy : copy.transposed();
  return repacking;
}

}  // namespace

void repack_operands(numerics::MixedProduct& product, DType dtype, OperandCopy of_a,
                     OperandCopy of_b, core::Workspace& workspace) {
  const auto repacking_of = [&](OperandCopy how, Operand& operand, std::int64_t rows) {
    return how != OperandCopy::none
               ? plan_repacking(operand, how, rows, product, dtype, 1, workspace)
               : Repacking{};
  };
  const Repacking a = repacking_of(of_a, product.a, product.m);
  const Repacking b = repacking_of(of_b, product.b, product.n);
  if (!workspace.sizing() && a.pieces + b.pieces > 0)
    stream_of(workspace).launch(repack_kernel, a.blocks() + b.blocks(), repack_threads, a, b,
                                nullptr);
}

void split_operands(numerics::MixedProduct& product, int* is_unfit, core::Workspace& workspace) {
  const Repacking a = plan_repacking(product.a, plain_copy(product.a), product.m, product,
                                     DType::bf16, split_planes, workspace);
  const Repacking b = plan_repacking(product.b, plain_copy(product.b), product.n, product,
                                     DType::bf16, split_planes, workspace);
  if (workspace.sizing()) return;
  const CudaStream& stream = stream_of(workspace);
  stream.launch(repack_kernel, a.blocks() + b.blocks(), repack_threads, a, b, is_unfit);
}

}  // namespace dlops::cuda
