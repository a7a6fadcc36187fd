#pragma once

#include <array>
#include <cstdint>
#include <dlops/dlops.hpp>
#include <string>

namespace benchmarks {

/// y[m, n] = x[m, k] · w[n, k]ᵀ
struct DenseShape {
  std::int64_t m, n, k;

  [[nodiscard]] std::string name() const {
    return std::to_string(m) + "," + std::to_string(n) + "," + std::to_string(k);
  }
};

enum class Pass : std::uint8_t { forward, grad_x, grad_weight };

inline constexpr std::array passes{Pass::forward, Pass::grad_x, Pass::grad_weight};

inline std::string name_of(Pass pass) {
  return std::array{"forward", "grad_x", "grad_weight"}.at(static_cast<std::size_t>(pass));
}

/// A layer's tensors, filled with seeded random numbers.
class DenseCase {
 public:
  DenseCase(const dlops::Stream& stream, const DenseShape& shape,
            dlops::DType dtype = dlops::DType::f32)
      : stream_(stream),
        dtype_(dtype),
        x_(random({shape.m, shape.k}, 0)),
        weight_(random({shape.n, shape.k}, 1)),
        y_(random({shape.m, shape.n}, 2)),
        grad_y_(random({shape.m, shape.n}, 3)),
        grad_x_(random({shape.m, shape.k}, 4)),
        grad_weight_(random({shape.n, shape.k}, 5)) {}

  void run(Pass pass) const {
    with_op(pass, [&](const auto& op) { dlops::run(stream_, op); });
  }

  /// The kernel and its plan.
  [[nodiscard]] std::string choice(Pass pass) const {
    dlops::Explanation found;
    with_op(pass, [&](const auto& op) { found = dlops::explain(stream_, op); });
    return found.chosen.value().name + ", " + found.plan;
  }

  /// The product that `run` computes.
  [[nodiscard]] dlops::Gemm as_gemm(Pass pass) const {
    if (pass == Pass::forward) return {.a = x_, .b = weight_, .c = y_, .transpose_b = true};
    if (pass == Pass::grad_x) return {.a = grad_y_, .b = weight_, .c = grad_x_};
    return {.a = grad_y_, .b = x_, .c = grad_weight_, .transpose_a = true};
  }

 private:
  template <class Use>
  void with_op(Pass pass, const Use& use) const {
    if (pass == Pass::forward) {
      use(dlops::DenseForward{.x = x_, .weight = weight_, .y = y_});
    } else if (pass == Pass::grad_x) {
      use(dlops::DenseBackward{.weight = weight_, .grad_y = grad_y_, .grad_x = grad_x_});
    } else {
      use(dlops::DenseBackward{.x = x_, .grad_y = grad_y_, .grad_weight = grad_weight_});
    }
  }

  [[nodiscard]] dlops::Tensor random(const dlops::Dims& shape, std::uint64_t seed) const {
    dlops::Tensor tensor{shape, dtype_, stream_};
    dlops::run(stream_, dlops::FillNormal{.out = tensor, .key = {.seed = seed}});
    return tensor;
  }

  dlops::Stream stream_;
  dlops::DType dtype_;
  dlops::Tensor x_, weight_, y_, grad_y_, grad_x_, grad_weight_;
};

}  // namespace benchmarks
