#pragma once

// Each op as a function of its sizes.

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "support/any_op.hpp"
#include "support/phantoms.hpp"

namespace dlops::test {

/// The values of a view of integers.
struct Progression {
  std::int64_t first = 0, step = 0, limit = max_elements;

  std::int64_t operator[](std::int64_t index) const { return (first + (index * step)) % limit; }
};

/// Makes an op's arguments, and keeps its lists.
class Arguments {
 public:
  using Allocate = std::function<TensorView(const Dims&, DType, const Progression&)>;

  /// Without `allocate`, the views have no memory. With `turns`, every other view of real numbers
  /// has its first and last axes swapped in memory.
  Arguments(const Stream& stream, DType dtype, bool turns, Allocate allocate = {})
      : phantoms_(stream), allocate_(std::move(allocate)), dtype_(dtype), turns_(turns) {}

  TensorView real(const Dims& shape);
  TensorView packed(const Dims& shape, DType dtype, const Progression& values = {});
  /// Scattered below `limit`.
  TensorView indices(std::int64_t count, std::int64_t limit) {
    return packed({count}, DType::i64, {0, 7919, limit});
  }
  /// Of all the views so far.
  [[nodiscard]] double elements() const { return elements_; }

  template <class T>
  T& keep(T value) {
    const auto held = std::make_shared<T>(std::move(value));
    kept_.push_back(held);
    return *held;
  }

 private:
  Phantoms phantoms_;
  Allocate allocate_;
  DType dtype_;
  bool turns_;
  int reals_ = 0;
  double elements_ = 0;
  std::vector<std::shared_ptr<void>> kept_;
};

struct Dimension {
  std::string_view name;
  std::int64_t size;
  /// Ten times the size is this many times the work.
  double growth = 10;
  /// A list takes real memory, so it cannot grow up to its limit.
  bool is_list = false;

  [[nodiscard]] bool can_be(std::int64_t grown) const { return !is_list || grown < 1000; }
};

struct Family {
  std::vector<Dimension> dimensions;
  std::function<AnyOp(Arguments&, const Dims& sizes)> make;
  bool has_products = false;

  [[nodiscard]] Dims first_sizes() const;
};

std::vector<Family> families();

}  // namespace dlops::test
