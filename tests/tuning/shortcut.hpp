#pragma once

// A Gemm in which every element is the same dot product. A kernel that knows this is so much faster
// than the built-in one that no load on the machine can change the winner.

#include <algorithm>
#include <functional>

#include "support/errors.hpp"
#include "support/user_kernel.hpp"
#include "support/warnings.hpp"

namespace dlops::test {

class RepeatedDot {
 public:
  static constexpr std::int64_t terms = 1024;

  explicit RepeatedDot(std::int64_t size = 64) : a_(terms, 2), b_(terms, 3), c_(size * size) {
    op.a = {a_.data(), {size, terms}, {0, 1}, Device{}};
    op.b = {b_.data(), {terms, size}, {1, 0}, Device{}};
    op.c = {c_.data(), {size, size}};
  }
  RepeatedDot(const RepeatedDot&) = delete;
  RepeatedDot& operator=(const RepeatedDot&) = delete;

  [[nodiscard]] std::string choice(const RunOptions& options = fast) const {
    return explain(stream, op, options).chosen.value().name;
  }

  /// Runs it under Fast, checks the result, and returns the choice.
  std::string winner() {
    std::ranges::fill(c_, 0);
    run(stream, op, fast);
    CHECK(std::ranges::count(c_, 6 * terms) == std::ssize(c_));
    return choice();
  }

  const Stream stream{Device::cpu(), {.threads = 1}};
  Gemm op;

 private:
  std::vector<float> a_, b_, c_;
};

/// A right kernel for a RepeatedDot, which ends by calling `afterwards`.
inline Kernel<Gemm> shortcut(const std::string& name,
                             const std::function<void(const Gemm&)>& afterwards = {}) {
  return {.name = name, .launch = [=](const Gemm& op, const Stream& stream, std::span<std::byte>) {
            float dot = 0;
            run(stream, Gemm{.a = op.a.slice(0, 0, 1), .b = op.b.slice(1, 0, 1), .c{&dot, {1, 1}}},
                {.kernel = "cpu.vector"});
            run(stream, Fill{op.c, dot});
            if (afterwards) afterwards(op);
          }};
}

}  // namespace dlops::test
