#pragma once

// docs/numerics.md as plain scalar code. It shares nothing with the kernels but the elementary
// functions, the activations and box_muller, which that page defines by their source.

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "dlops/dlops.hpp"
#include "support/any_op.hpp"
#include "support/array.hpp"
#include "support/precision.hpp"

namespace dlops::test::contract {

/// Each takes a valid op whose views are packed host memory. An op in f16 or bf16 comes from
/// `Stage::widened`, and those with a rounding of their own are told its precision.
void compute(const Gemm& op, const Precision& precision = {});
void compute(const DenseForward& op, const Precision& precision = {});
void compute(const DenseBackward& op, const Precision& precision = {});
void compute(const CrossEntropy& op);
void compute(const MseLoss& op);
void compute(const NllLoss& op);
void compute(const BceWithLogits& op);
void compute(const ActivationForward& op);
void compute(const ActivationBackward& op);
void compute(const LogSoftmaxForward& op);
void compute(const LogSoftmaxBackward& op);
void compute(const Sum& op);
void compute(const ClipGradNorm& op);
void compute(const Sgd& op);
void compute(const AdamW& op);
void compute(const Adagrad& op);
void compute(const Dropout& op);
void compute(const FillUniform& op, const Precision& precision = {});
void compute(const FillNormal& op);
void compute(const Copy& op);
void compute(const Fill& op);
void compute(const Checksum& op);
void compute(const LstmForward& op, const Precision& precision = {});
/// It repeats the forward pass instead of reading `y` and the saved state.
void compute(const LstmBackward& op, const Precision& precision = {});
/// These also say what an id out of range leaves behind.
void compute(const EmbeddingForward& op);
void compute(const EmbeddingBackward& op);
void compute(const EmbeddingRenorm& op);
void compute(const EmbeddingBagForward& op);
void compute(const EmbeddingBagBackward& op);

inline void compute_any(const AnyOp& op, const Precision& precision = {}) {
  std::visit(
      [&](const auto& held) {
        if constexpr (requires { compute(held, precision); }) {
          compute(held, precision);
        } else {
          compute(held);
        }
      },
      op);
}

constexpr float f32(double value) { return static_cast<float>(value); }

constexpr float flush(float value) {
  return -0x1p-120F < value && value < 0x1p-120F ? 0.0F : value;
}

constexpr double power(double base, std::int64_t exponent) {
  double result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result *= base;
    base *= base;
  }
  return result;
}

float fma_chain(std::span<const float> a, std::span<const float> b);
/// It rounds the factors to `dtype` first.
float hopper_chain(std::span<const float> a, std::span<const float> b, DType dtype);
float dot(std::span<const float> a, std::span<const float> b, const Precision& precision = {});
float recurrent_dot(std::span<const float> a, std::span<const float> b,
                    const Precision& precision = {});
float rowsum(std::span<const float> factors, std::span<const float> values);

template <class Real>
Real tree(std::vector<Real> terms) {
  terms.resize(std::bit_ceil(terms.size()));
  for (std::size_t pairs = terms.size() / 2; pairs > 0; pairs /= 2) {
    for (std::size_t i = 0; i < pairs; ++i) terms[i] = terms[2 * i] + terms[(2 * i) + 1];
  }
  return terms[0] + Real{0};
}

using Words = std::array<std::uint32_t, 4>;
using Key = std::array<std::uint32_t, 2>;

enum class Purpose : std::uint8_t { uniform, normal, dropout, shuffle };

Words philox(Words counter, Key key);
/// The words of blocks 0, 1, 2 and so on: whole blocks, enough for `count` elements.
std::vector<std::uint32_t> random_words(const RandomKey& key, Purpose purpose, std::int64_t count);
std::vector<bool> kept_elements(const Dropout& op);
std::vector<std::int64_t> shuffled(std::vector<std::int64_t> values, const RandomKey& key);

std::uint64_t checksum(const Array& array, std::uint64_t seed = 0);
/// What the op leaves in `out`.
std::int64_t checksum(const Checksum& op);

}  // namespace dlops::test::contract
