#pragma once

// Tests on tensors of more than 2^31 elements. The CPU runs the same code around a small boundary.

#include <functional>
#include <string>
#include <vector>

#include "support/any_op.hpp"
#include "support/array.hpp"
#include "support/catch.hpp"

namespace dlops::test {

/// The number of elements to pass: 2^31 on a GPU. Twice that also overflows an unsigned index.
std::int64_t boundary(const Stream& stream);

/// Runs a test under Safe, or says why it is skipped.
void run_huge(const Stream& stream, void (*test)(const Stream&));

/// A long axis, in parts of which none has a huge tensor.
struct Cut {
  std::int64_t size;
  std::int64_t part;  ///< a power of two, so that its sum is a subtree
};

/// Four parts with at least `elements` in all, at `width` for each index, and an odd one past them.
Cut past(std::int64_t elements, std::int64_t width);

/// In a shape, the axis that is cut. A tensor without it is the same in every piece.
inline constexpr std::int64_t along = -1;

/// The whole of a problem, or one part. It owns the tensors, and touches only a part of one at a
/// time, so that neither the inputs nor the check rest on the indices under test.
class Piece {
 public:
  struct Part {
    std::int64_t first, size;
  };
  struct Results;

  Piece(Device device, std::vector<Part> parts);

  [[nodiscard]] const Stream& stream() const { return stream_; }
  [[nodiscard]] bool is_whole() const { return parts_.size() > 1; }
  /// Where it starts on the long axis, and its length.
  [[nodiscard]] std::int64_t first() const { return parts_.front().first; }
  [[nodiscard]] std::int64_t size() const;

  TensorView filled(const Dims& shape, DType dtype, double value);
  TensorView normal(const Dims& shape, DType dtype, double stddev = 1);
  TensorView uniform(const Dims& shape, DType dtype);
  /// `value`, a power of two, with odds of one in that, and else 0. Their sums are exact.
  TensorView coins(const Dims& shape, DType dtype, int value = 2);
  /// i32 from [low, high), which end by 2^24.
  TensorView integers(const Dims& shape, std::int64_t low, std::int64_t high);
  /// i32 places on the long axis, each within its own part.
  TensorView nearby_ids(const Dims& shape);
  /// 0, `step`, 2 * `step` and so on, for each place on the long axis.
  TensorView counting(std::int32_t step);

  /// Names one of the tensors above as a result, whose parts must have the whole's bits.
  TensorView result(const std::string& name, const TensorView& tensor);
  /// Such a result, which starts with other values in the whole than in a part.
  TensorView output(const std::string& name, const Dims& shape, DType dtype);
  /// An f32 result that is the sum of the parts', within a fraction of its largest element.
  TensorView total(const std::string& name, const Dims& shape, double tolerance = 0);

  void run(const AnyOp& op, const RunOptions& options = {}) const;

  [[nodiscard]] Results results() const;

 private:
  struct Held {
    Tensor tensor;
    int long_axis;  ///< -1 for none
    std::string name{};
    double tolerance = 0;
  };

  using Filler = std::function<void(const TensorView&, const Part&, const RandomKey&)>;
  TensorView make(Dims shape, DType dtype, const Filler& fill);
  [[nodiscard]] TensorView slice_of(const Held& held, const Part& part) const;
  void draw_integers(const TensorView& view, std::int64_t low, std::int64_t high,
                     const RandomKey& key) const;

  Stream stream_;
  std::vector<Part> parts_;
  std::vector<Held> held_;
};

/// Runs a problem whole and then part by part, and compares all of the results.
void check_by_parts(const Stream& stream, Cut cut, const std::function<void(Piece&)>& problem);

/// The last `count` indices of the first axis.
inline TensorView last(const TensorView& view, std::int64_t count) {
  return view.slice(0, view.size(0) - count, view.size(0));
}

}  // namespace dlops::test

#define DLOPS_HUGE_TEST_CASE(body, name)                                    \
  void body(const dlops::Stream& stream);                                   \
  DEVICE_TEST_CASE(name, "[huge]") { dlops::test::run_huge(stream, body); } \
  void body(const dlops::Stream& stream)

/// A DEVICE_TEST_CASE that may take up to 60 GB on a GPU.
#define HUGE_TEST_CASE(name) DLOPS_HUGE_TEST_CASE(DLOPS_JOIN(huge_test_, __COUNTER__), name)
