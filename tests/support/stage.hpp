#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "dlops/dlops.hpp"
#include "support/array.hpp"
#include "support/layouts.hpp"
#include "support/precision.hpp"

namespace dlops::test {

/// Says how to place a stage's tensors, given each one's number.
using Arrangement = std::function<Placement(std::size_t tensor, Rng& rng)>;

Arrangement all_placed(Placement placement);
Arrangement randomly_placed();

struct Result {
  std::string name;
  const void* address;  ///< the `data()` of the view that was written
  Array values;
};
using Results = std::vector<Result>;

/// Empty if both hold the same bits.
std::string difference(const Results& got, const Results& wanted);

/// Holds an op's tensors on a device. Every byte around and between their elements is poison: a
/// signalling NaN, which spoils what is computed from it and is changed by any arithmetic.
class Stage {
 public:
  explicit Stage(const Stream& stream, Arrangement arrangement = all_placed(Placement::packed),
                 std::uint64_t seed = 0, Precision precision = {});
  /// On the host, with the values of that precision held in f32, as the contract takes them.
  static Stage widened(Precision precision);

  /// For the last argument of the next two: the tensor may be moved, but gets no other strides.
  static constexpr bool contiguous = true;

  /// Unless it is packed, an axis along which `values` are constant gets a stride of 0.
  ConstTensorView input(const std::string& name, const Array& values, bool is_contiguous = false);
  /// Starts as poison, and must be written.
  TensorView output(const std::string& name, const Dims& shape, DType dtype = DType::f32,
                    bool is_contiguous = false);
  /// Both read and written.
  TensorView update(const std::string& name, const Array& values);

  /// Keeps alive what an op points to.
  template <class T>
  T* own(T value) {
    const auto kept = std::make_shared<T>(std::move(value));
    owned_.push_back(kept);
    return kept.get();
  }
  template <class T>
  std::span<const T> keep(std::vector<T> list) {
    return *own(std::move(list));
  }

  /// Gives the outputs and updates their first contents again.
  void reset() const;
  /// The outputs and updates. Throws Mismatch if an output was left out or anything else changed.
  [[nodiscard]] Results collect() const;
  /// The same from a `widened` stage, rounded to their dtypes.
  [[nodiscard]] Results collect_rounded() const;
  /// Whether every byte is as it was staged.
  [[nodiscard]] bool untouched() const;

  [[nodiscard]] const Stream& stream() const { return stream_; }
  [[nodiscard]] const Precision& precision() const { return precision_; }
  [[nodiscard]] std::size_t tensors() const { return buffers_.size(); }
  /// The first few tensors' shapes and strides.
  [[nodiscard]] std::string describe() const;

 private:
  enum class Role : std::uint8_t { input, output, update };

  struct Buffer {
    std::string name;
    Role role;
    Placement placement;
    std::int64_t origin;  ///< of the view's first element, in bytes
    Array image;          ///< the staged contents of `memory`
    Tensor memory;
    TensorView view;
  };

  TensorView place(const std::string& name, Role role, const Array& values,
                   bool is_contiguous = false);

  [[nodiscard]] DType stored_dtype(const std::string& name, DType given) const;
  [[nodiscard]] Array as_stored(const std::string& name, const Array& values) const;

  Stream stream_;
  Arrangement arrangement_;
  Rng rng_;
  Precision precision_;
  bool is_widened_ = false;
  std::vector<Buffer> buffers_;
  std::vector<std::shared_ptr<const void>> owned_;
};

/// Poisoned scratch of an exact size, between guard bands.
class GuardedScratch {
 public:
  GuardedScratch(const Stream& stream, std::size_t bytes, std::size_t misalignment);

  [[nodiscard]] std::span<std::byte> span() const;
  /// Throws Mismatch if a guard band has changed.
  void check() const;

 private:
  Stream stream_;
  std::int64_t begin_;
  std::int64_t end_;
  Tensor memory_;
};

}  // namespace dlops::test
