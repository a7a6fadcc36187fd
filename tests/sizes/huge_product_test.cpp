// Gemm, Dense and the LSTM.

#include "sizes/huge.hpp"

namespace dlops::test {
namespace {

using enum DType;

HUGE_TEST_CASE("Every Gemm kernel takes a huge number of rows") {
  for (const DType dtype : {f32, bf16}) {
    check_by_parts(stream, past(boundary(stream), 256), [&](Piece& piece) {
      const Gemm op{piece.coins({along, 256}, dtype), piece.coins({256, 256}, dtype),
                    piece.output("c", {along, 256}, dtype)};
      piece.run(op);
      if (!piece.is_whole()) return;
      // The sums are exact, so Fast's kernels have Safe's bits.
      const std::uint64_t wanted = checksum(piece.stream(), op.c);
      for (const KernelInfo& kernel : list_kernels<Gemm>()) {
        const RunOptions options{Policy::Fast, kernel.name};
        if (!supports(piece.stream(), op, options)) continue;
        INFO(kernel.name << " in " << to_string(dtype));
        piece.run(Fill{op.c, nan});
        piece.run(op, options);
        CHECK(checksum(piece.stream(), op.c) == wanted);
      }
      piece.run(op);
    });
  }
}

HUGE_TEST_CASE("Gemm takes huge transposed, unaligned and batched operands") {
  for (const DType dtype : {f32, bf16}) {
    INFO(to_string(dtype));
    check_by_parts(stream, past(boundary(stream), 130), [&](Piece& piece) {
      const TensorView small = piece.normal({130, 130}, dtype);
      const TensorView wide = piece.normal({130, along}, dtype);
      piece.run(Gemm{small, wide, piece.output("wide", {130, along}, dtype)});
      piece.run(Gemm{.a = wide,
                     .b = small,
                     .c = piece.result("tall", piece.normal({along, 130}, dtype)),
                     .beta = 0.5,
                     .transpose_a = true});
    });
    check_by_parts(stream, past(boundary(stream), 32 * 32), [&](Piece& piece) {
      const Dims shape{along, 32, 32};
      piece.run(Gemm{piece.normal(shape, dtype), piece.normal(shape, dtype),
                     piece.output("batch", shape, dtype)});
    });
  }
}

HUGE_TEST_CASE("Gemm adds a huge number of terms") {
  // Tensor cores take fewer terms than the boundary, so bf16 passes it by its rows.
  for (const auto& [dtype, rows] : {std::pair{f32, 1}, {f32, 16}, {bf16, 16}}) {
    INFO(to_string(dtype) << ", " << rows << " rows");
    const Dims shape{rows, along};
    check_by_parts(stream, past(boundary(stream), rows), [&, factors = dtype](Piece& piece) {
      piece.run(Gemm{.a = piece.coins(shape, factors, 16),
                     .b = piece.coins(shape, factors, 16),
                     .c = piece.total("c", {shape[0], shape[0]}),
                     .transpose_b = true});
    });
  }
}

void check_huge_dense(const Stream& stream, DType dtype, Math math) {
  INFO(to_string(dtype) << ", " << to_string(math));
  const ScopedMath scope{math};
  check_by_parts(stream, past(boundary(stream), 256), [&](Piece& piece) {
    const Dims shape{along, 256};
    const DenseForward forward{piece.coins(shape, dtype), piece.normal({256, 256}, dtype),
                               piece.normal({256}, dtype), piece.output("y", shape, dtype),
                               Activation::relu};
    piece.run(forward);
    piece.run(DenseBackward{.x = forward.x,
                            .weight = forward.weight,
                            .y = forward.y,
                            .grad_y = piece.coins(shape, dtype),
                            .grad_x = piece.output("grad_x", shape, dtype),
                            .grad_weight = piece.total("grad_weight", {256, 256}),
                            .grad_bias = piece.total("grad_bias", {256}),
                            .activation = Activation::relu});
  });
}

HUGE_TEST_CASE("Dense takes a huge batch") {
  check_huge_dense(stream, f32, Math::native);
  check_huge_dense(stream, bf16, Math::native);
  check_huge_dense(stream, bf16, Math::ieee);
}

constexpr std::int64_t huge_hidden = 128;
constexpr std::int64_t huge_gates = 4 * huge_hidden;

LstmWeights huge_weights(Piece& piece, std::int64_t inputs, DType dtype) {
  return {piece.normal({huge_gates, inputs}, dtype, 0.1),
          piece.normal({huge_gates, huge_hidden}, dtype, 0.1), piece.normal({huge_gates}, dtype)};
}

/// The saved gates pass the boundary even without their padding.
void check_huge_training(const Stream& stream, DType dtype, std::string_view gpu_kernel,
                         bool is_compact) {
  INFO(gpu_kernel << (is_compact ? ", compact" : ""));
  constexpr std::int64_t shortest = 8;
  constexpr std::int64_t steps = shortest + 2;
  constexpr std::int64_t inputs = 8;
  const RunOptions options{.kernel = stream.device() == Device::cpu() ? "" : gpu_kernel};
  check_by_parts(stream, past(boundary(stream), shortest * huge_gates), [&](Piece& piece) {
    const LstmWeights weights = huge_weights(piece, inputs, dtype);
    const Dims state{1, along, huge_hidden};
    LstmForward forward{.x = piece.normal({steps, along, inputs}, dtype),
                        .weights = {&weights, 1},
                        .y = piece.output("y", {steps, along, huge_hidden}, dtype),
                        .cn = piece.output("cn", state, f32),
                        .lengths = piece.integers({along}, shortest, steps)};
    if (is_compact) forward.max_total_length = (steps - 1) * piece.size();
    LstmSaved saved{piece.filled({saved_size(forward)}, f32, nan)};
    forward.saved = &saved;
    piece.run(forward, options);

    // These sums are time-major, so the parts' differ by their rounding.
    constexpr double tolerance = 1e-3;
    const LstmGradients gradients{piece.total("weight_ih", {huge_gates, inputs}, tolerance),
                                  piece.total("weight_hh", {huge_gates, huge_hidden}, tolerance),
                                  piece.total("bias_ih", {huge_gates}, tolerance)};
    piece.run(LstmBackward{.forward = forward,
                           .grad_y = piece.normal({steps, along, huge_hidden}, dtype),
                           .grad_x = piece.output("grad_x", {steps, along, inputs}, dtype),
                           .grad_weights = {&gradients, 1},
                           .grad_h0 = piece.output("grad_h0", state, dtype)},
              options);
  });
}

HUGE_TEST_CASE("Every Safe LSTM kernel trains with a huge saved state") {
  for (const bool is_compact : {false, true}) {
    check_huge_training(stream, f32, "cuda.persistent", is_compact);
    check_huge_training(stream, bf16, "cuda.mma_persistent", is_compact);
  }
  // These two differ only in a step's product, which does not see the saved state.
  check_huge_training(stream, f32, "cuda.stepwise", false);
  check_huge_training(stream, bf16, "cuda.mma_stepwise", true);
}

HUGE_TEST_CASE("An LSTM takes a huge input, and gives a huge output") {
  constexpr std::int64_t steps = 8;
  check_by_parts(stream, past(boundary(stream), steps * huge_hidden), [&](Piece& piece) {
    const LstmWeights weights = huge_weights(piece, huge_hidden, bf16);
    piece.run(LstmForward{piece.normal({steps, along, huge_hidden}, bf16),
                          {&weights, 1},
                          piece.output("y", {steps, along, huge_hidden}, bf16)});
  });
}

}  // namespace
}  // namespace dlops::test
