#pragma once

// Each op as a function of its sizes, on views without memory.

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "support/any_op.hpp"
#include "support/phantoms.hpp"

namespace dlops::test {

/// Makes an op's arguments, and keeps its lists.
class Arguments {
 public:
  /// With `turns`, every other view of real numbers has its first and last axes swapped in memory.
  Arguments(const Stream& stream, DType dtype, bool turns)
      : phantoms_(stream), dtype_(dtype), turns_(turns) {}

  TensorView real(const Dims& shape);
  TensorView packed(const Dims& shape, DType dtype);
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
};

struct Family {
  std::vector<Dimension> dimensions;
  std::function<AnyOp(Arguments&, const Dims& sizes)> make;
  bool has_products = false;
};

std::vector<Family> families();

}  // namespace dlops::test
