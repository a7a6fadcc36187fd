#pragma once

#include <cstdint>
#include <dlops/core/run.hpp>
#include <dlops/runtime/tensor.hpp>
#include <list>
#include <memory>
#include <vector>

namespace command {

/// The arithmetic that a problem with these factors is there to test.
constexpr dlops::Math math_for(dlops::DType factors) {
  return dlops::is_narrow(factors) ? dlops::Math::hopper : dlops::Math::ieee;
}

/// Owns one problem's tensors on a device. Their values come from an integer generator on the host,
/// so they depend only on the order of the calls.
class Stage {
 public:
  Stage(const dlops::Stream& stream, dlops::DType factors) : stream_(stream), factors_(factors) {}

  [[nodiscard]] const dlops::Stream& stream() const { return stream_; }
  [[nodiscard]] dlops::DType factors() const { return factors_; }

  /// f32 from `low` to `high`.
  dlops::TensorView input(const dlops::Dims& shape, float low = -1, float high = 1);
  /// The same, in the dtype of the problem's factors.
  dlops::TensorView factor(const dlops::Dims& shape, float low = -1, float high = 1);
  /// i64 in [0, limit). The low ones are the more frequent, as a text's words are.
  dlops::TensorView indices(const dlops::Dims& shape, std::int64_t limit);
  /// i64: `count` numbers from `first`, `step` apart.
  dlops::TensorView sequence(std::int64_t count, std::int64_t first, std::int64_t step);
  /// f32 that is neither set nor part of the answer.
  dlops::TensorView workspace(const dlops::Dims& shape);

  /// Part of the answer, which starts as poison.
  dlops::TensorView output(const dlops::Dims& shape, dlops::DType dtype = dlops::DType::f32);
  /// Part of the answer, which starts as a copy of `initial`.
  dlops::TensorView updated(const dlops::ConstTensorView& initial);

  /// Keeps alive what an op only points to.
  template <class T>
  T& keep(T value) {
    const auto kept = std::make_shared<T>(std::move(value));
    kept_.push_back(kept);
    return *kept;
  }

  /// Runs an op now, and turns the outputs so far into inputs: a forward pass for a backward one.
  template <dlops::Operation Op>
  void run_beforehand(const Op& op) {
    reset_outputs();
    dlops::run(stream_, op, {.math = math_for(factors_)});
    outputs_.clear();
  }

  void reset_outputs() const;
  /// It waits for the stream.
  [[nodiscard]] std::uint64_t checksum_of_outputs() const;

 private:
  struct Output {
    dlops::ConstTensorView initial;
    dlops::TensorView view;
  };

  /// Of 24 bits, which a float holds exactly.
  std::uint32_t next_number();
  dlops::TensorView draw(const dlops::Dims& shape, float low, float high, dlops::DType dtype);
  dlops::TensorView allocate(const dlops::Dims& shape, dlops::DType dtype);
  dlops::TensorView upload(const dlops::ConstTensorView& host);

  dlops::Stream stream_;
  dlops::DType factors_;
  std::uint64_t generator_ = 1;
  std::list<dlops::Tensor> tensors_;
  std::vector<Output> outputs_;
  std::vector<std::shared_ptr<void>> kept_;
};

}  // namespace command
