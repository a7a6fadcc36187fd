#pragma once

#include <fmt/core.h>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/overlap.hpp"
#include "core/viewed_values.hpp"
#include "dlops/core/scalar.hpp"
#include "dlops/core/view.hpp"

namespace dlops::core {

enum class Need : std::uint8_t { required, optional };

inline constexpr double largest_f32 = std::numeric_limits<float>::max();
inline constexpr Range finite{-largest_f32, largest_f32, "finite in f32"};
/// For f32, f16 or bf16.
constexpr Range finite_in(DType dtype) {
  if (dtype == DType::f16) return {-65504, 65504, "finite in f16"};
  return dtype == DType::bf16 ? Range{-0x1.fep127, 0x1.fep127, "finite in bf16"} : finite;
}
inline constexpr Range non_negative{0, largest_f32, "finite and not negative"};
inline constexpr Range positive{std::numeric_limits<float>::min(), largest_f32,
                                "positive and finite"};
inline constexpr Range probability{0, 1, "between 0 and 1"};
inline constexpr Range decay_rate{0, 1 - 0x1p-53, "at least 0 and less than 1"};
inline constexpr Range norm_limit{0, std::numeric_limits<double>::infinity(), "at least 0"};

struct Option {
  const char* field;
  double value;
};

/// Checks one call's arguments. Every failure is an InvalidArgument that names op and argument.
class Checker {
 public:
  /// `footprints` is working memory that the caller keeps, so that a warm call allocates nothing.
  Checker(std::string_view op, Device device, std::vector<Footprint>& footprints)
      : op_(op), device_(device), footprints_(footprints) {
    footprints_.clear();
    viewed_.count = 0;
  }

  /// Until `leave_list`, fields belong to this element of a list.
  void enter_list(const char* list, std::size_t index) {
    if (index >= max_list_size) refuse_long_list(list);
    list_ = list;
    index_ = static_cast<std::int32_t>(index);
  }
  void leave_list() { index_ = -1; }

  /// These check presence and device, and note the memory for `finish`. They return `present()`.
  template <class Void>
  bool input(const char* field, const BasicView<Void>& view, Need need = Need::required) {
    return add(field, view, need, Access::read);
  }
  template <class View>
  bool output(const char* field, const View& view, Need need = Need::required) {
    return add(field, view, need, access_of(view));
  }
  /// Says that the op reads the output that it has just named, as it does an accumulated Gradient.
  void also_reads(const Layout& output) {
    if (was_just_named(output)) footprints_.back().access = Access::update;
  }
  /// Says that `input`, which it does not name, is the same view as an output that it has named.
  void in_place(const ConstTensorView& input, const Layout& output);
  /// Says that of the table that it has just named, the op updates only the rows with these ids.
  void only_rows(const Layout& table, const ConstTensorView& ids) {
    if (was_just_named(table) && footprints_.back().access == Access::update)
      footprints_.back().only_rows = &ids;
  }

  /// Says that the size of the view that it has just named is incidental.
  void incidental_size(const Layout& view) {
    if (was_just_named(view)) footprints_.back().size_is_incidental = true;
  }

  /// The same for a view of real numbers whose shape is known.
  template <class Void>
  void input(const char* field, const BasicView<Void>& view, const Dims& expected,
             Need need = Need::required) {
    if (input(field, view, need)) real(field, view, expected);
  }
  template <class View>
  void output(const char* field, const View& view, const Dims& expected,
              Need need = Need::required) {
    if (output(field, view, need)) real(field, view, expected);
  }
  void update(const char* field, const TensorView& view, const Dims& expected,
              Need need = Need::required) {
    if (add(field, view, need, Access::update)) real(field, view, expected);
  }

  template <class Void>
  void real(const char* field, const BasicView<Void>& view) const {
    if (is_integer(view.dtype())) refuse_integers(field, view.dtype());
  }
  template <class Void>
  void real(const char* field, const BasicView<Void>& view, const Dims& expected) const {
    real(field, view);
    shape(field, view, expected);
  }

  void shape(const char* field, const Layout& layout, const Dims& expected) const {
    if (layout.shape() != expected) refuse_shape(field, layout, expected);
  }
  /// Refuses a shape that does not broadcast to that of the argument `other`. With
  /// `matrix_axes`, that many last axes of both are left out.
  void broadcasts(const char* field, const Layout& layout, const char* other,
                  const Dims& other_shape, int matrix_axes = 0) const;
  void rank_at_least(const char* field, const Layout& layout, int rank) const;
  void one_element(const char* field, const Layout& layout) const;
  /// An output of one element of exactly this dtype.
  void single_output(const char* field, const TensorView& view, DType dtype, Need need);

  void number(const char* field, double value, const Range& range) {
    if (!range.holds(value)) {
      fail(field, "must be {}, not {}", range.description, value);
    }
    option(field, value);
  }
  /// A view's value cannot be seen from here, so it is left in `viewed_values` for the stream.
  void scalar(const char* field, const Scalar& value, const Range& range);
  /// A number must not be negative. A view is held to `view_range`, if there is one.
  void counter(const char* field, const Counter& value,
               const std::optional<Range>& view_range = {});
  /// An optimizer's count of steps.
  void step(const TensorView& view, Need need);
  [[nodiscard]] ViewedValues& viewed_values() { return viewed_; }

  /// The optional f32 from which a step starts, and of which an f16 or bf16 weight is the rounding.
  void master_weight(const char* field, const TensorView& master, const TensorView& weight);

  template <class Enum>
  void enumerator(const char* field, Enum value, Enum last) {
    if (value > last) fail(field, "has the unknown value {}", static_cast<int>(value));
    option(field, static_cast<int>(value));
  }
  /// Notes an option that needs no check, and that a kernel may branch on. `number` and
  /// `enumerator` note their own.
  void option(const char* field, double value) {
    if (value == 0) return;
    if (option_count_ == std::size(options_)) throw std::logic_error("too many options");
    options_[option_count_++] = {field, value};
  }
  /// Those that are not zero.
  [[nodiscard]] std::span<const Option> options() const { return {options_, option_count_}; }

  /// Refuses an absent view if another argument's value, the `cause`, calls for it.
  template <class Void>
  void needed_for(const char* cause, bool needed, const char* field,
                  const BasicView<Void>& view) const {
    if (needed && !view.present()) fail(field, "is required for {}", cause);
  }

  /// The caller's scratch, which counts as an output.
  void scratch(std::span<std::byte> memory);

  /// Such as "bias is f64, x is f16": the views of real numbers that are not f32. In a list, only
  /// the first of each field and dtype.
  [[nodiscard]] std::string unusual_dtypes() const;

  /// Refuses an output that overlaps another argument.
  void finish(ByAddress& by_address);

  template <class... Values>
  [[noreturn]] void fail(const char* field, fmt::format_string<Values...> problem,
                         Values&&... values) const {
    throw_invalid(name(list_, index_, field),
                  fmt::format(problem, std::forward<Values>(values)...));
  }

  [[nodiscard]] static std::string name(const char* list, std::int32_t index, const char* field);

 private:
  static constexpr std::size_t max_list_size = 1 << 24;

  // These messages are built out of line, so that the checks that every view meets stay small.
  [[noreturn]] void refuse_long_list(const char* list) const;
  [[noreturn]] void refuse_shape(const char* field, const Layout& layout,
                                 const Dims& expected) const;
  [[noreturn]] void refuse_integers(const char* field, DType dtype) const;
  [[noreturn, gnu::noinline]] void refuse_device(const char* field, Device device) const;
  [[gnu::noinline]] void refuse_repeats(const char* field, const Layout& layout) const;

  /// False for an absent or empty view, which has no footprint.
  [[nodiscard]] bool was_just_named(const Layout& view) const {
    return !footprints_.empty() && footprints_.back().layout == &view;
  }

  static Access access_of(const TensorView& /*view*/) { return Access::overwrite; }
  static Access access_of(const Gradient& gradient) {
    return gradient.accumulate ? Access::update : Access::overwrite;
  }

  template <class Void>
  bool add(const char* field, const BasicView<Void>& view, Need need, Access access) {
    if (view.present()) {
      add(field, view.data(), view.dtype(), view, view.device(), access,
          std::is_const_v<Void> ? Holder::const_view : Holder::view);
      if (view.dtype() != DType::f32 && !is_integer(view.dtype()))
        note_unusual(field, view.dtype());
    } else if (need == Need::required) {
      fail(field, "is required");
    }
    return view.present();
  }
  void add(const char* field, const void* data, DType dtype, const Layout& layout, Device device,
           Access access, Holder holder = Holder::none);
  void add_viewed(const ViewedValue& value);
  void note_unusual(const char* field, DType dtype);
  [[noreturn]] void throw_invalid(const std::string& argument, const std::string& problem) const;

  std::string_view op_;
  Device device_;
  std::vector<Footprint>& footprints_;
  Layout scratch_layout_;
  ViewedValues viewed_;
  struct {
    const char* list;
    std::int32_t index;
    const char* field;
    DType dtype;
  } unusual_[32];
  int unusual_count_ = 0;
  Option options_[16];
  std::size_t option_count_ = 0;
  const char* list_ = "";
  std::int32_t index_ = -1;
};

}  // namespace dlops::core
