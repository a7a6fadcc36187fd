#pragma once

#include <string>
#include <vector>

#include "core/overlap.hpp"
#include "dlops/runtime/tensor.hpp"

namespace dlops::core {

/// Whether a stand-in makes up values of this dtype. It copies the caller's of any other.
inline bool is_seeded(DType dtype) { return dtype == DType::f32 || is_narrow(dtype); }

/// The memory under one view of a stand-in, between two guard bands.
class TrialBuffer {
 public:
  static constexpr std::int64_t guard_bytes = 256;

  /// `original` is the view of which `footprint` was taken.
  TrialBuffer(const Stream& stream, const Footprint& footprint, const ConstTensorView& original,
              std::uint64_t seed);

  [[nodiscard]] const TensorView& view() const { return view_; }
  [[nodiscard]] const Footprint& footprint() const { return footprint_; }

  // As StandIn's.
  void reset() const;
  /// False if the op has left it as it was.
  bool expect();
  [[nodiscard]] std::string disagreement(double tolerance) const;

 private:
  using Bytes = std::vector<std::byte>;

  [[nodiscard]] Bytes first_contents(const Bytes& callers_values, std::uint64_t seed) const;
  [[nodiscard]] Bytes contents() const;
  [[nodiscard]] TensorView on_host(Bytes& bytes) const;
  [[nodiscard]] float value_at(const Bytes& bytes, std::int64_t index) const;
  /// Calls `visit` with the index in `memory_` of each of the view's elements, in row-major order.
  template <class Visit>
  void for_each_element(const Visit& visit) const;

  const Stream& stream_;
  Footprint footprint_;
  std::int64_t lead_;  ///< the elements before the view's lowest, and after its highest
  Tensor memory_;
  TensorView view_;
  Bytes initial_;
  Bytes expected_;  ///< empty for an input
  float largest_change_ = 0;
};

}  // namespace dlops::core
