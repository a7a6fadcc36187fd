#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "dlops/core/view.hpp"

namespace dlops::core {

/// An `update` reads its output too.
enum class Access : std::uint8_t { read, overwrite, update, scratch };

/// The type of the op's field of which a footprint's `layout` is the base, if it is a view.
enum class Holder : std::uint8_t { none, view, const_view };

/// The memory under one argument of a call.
struct Footprint {
  std::uintptr_t begin;  ///< the lowest byte
  std::uintptr_t end;    ///< one past the highest
  const Layout* layout;
  std::uint8_t element_bytes;
  DType dtype;
  Access access;
  /// Named "<list>[<index>].<field>", with the parts that it has.
  std::int32_t index;
  const char* list;
  const char* field;
  /// If set, this is a table, of which only the rows with these ids change.
  const ConstTensorView* only_rows = nullptr;
  /// The input that is this same view, in an op in place.
  const ConstTensorView* same_input = nullptr;
  Holder holder = Holder::none;
  /// Whether its size follows the data and steers no kernel, so that Fast's problem leaves it out.
  bool size_is_incidental = false;

  [[nodiscard]] bool written() const { return access != Access::read; }
  [[nodiscard]] bool is_result() const { return written() && access != Access::scratch; }
};

/// Working memory for sorting footprints.
class ByAddress {
 public:
  using Order = std::vector<std::pair<std::uintptr_t, std::size_t>>;  ///< `begin`, and which

  /// `op` is a name that outlives this.
  const Order& sort(std::string_view op, std::span<const Footprint> footprints);

 private:
  Order of_few_;
  /// A step's long lists are mostly the last step's, and so need no sorting.
  std::map<std::string_view, Order> last_of_op_;
};

/// From a view's lowest byte to its highest. The view is not empty.
inline std::span<const std::byte> reach_of(const ConstTensorView& view) {
  const auto bytes = static_cast<std::int64_t>(size_of(view.dtype()));
  const auto* const first = static_cast<const std::byte*>(view.data());
  return {first + (view.lowest_offset() * bytes), first + ((view.highest_offset() + 1) * bytes)};
}

// Both searches are exact but bounded: they answer false when they run out of steps.

bool provably_share_memory(const Footprint& first, const Footprint& second);
bool provably_repeats_an_element(const Layout& layout);

/// Whether two layouts of one shape put each element at the same offset.
bool same_steps(const Layout& first, const Layout& second);

/// Whether an op would work in place.
inline bool is_same_view(const ConstTensorView& input, const TensorView& output) {
  return input.present() && output.present() && input.data() == output.data() &&
         input.dtype() == output.dtype() && input.device() == output.device() &&
         input.shape() == output.shape() && same_steps(input, output);
}

/// Whether the elements fill their memory exactly, in some order of the axes.
bool is_dense(const Layout& layout);

}  // namespace dlops::core
