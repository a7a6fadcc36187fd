#include <algorithm>

#include "core/checker.hpp"
#include "dlops/core/error.hpp"

namespace dlops::core {

namespace {

/// More than any op has fields. It keeps a list of interleaved views from taking quadratic time.
constexpr std::ptrdiff_t most_neighbours = 16;
constinit const Layout single_element;

}  // namespace

void Checker::refuse_long_list(const char* list) const {
  throw_invalid(list, fmt::format("may hold at most {} tensors", max_list_size));
}

void Checker::refuse_shape(const char* field, const Layout& layout, const Dims& expected) const {
  fail(field, "has shape {}, but the other arguments call for {}", to_string(layout.shape()),
       to_string(expected));
}

void Checker::refuse_integers(const char* field, DType dtype) const {
  fail(field, "must hold floating-point numbers, not {}", to_string(dtype));
}

void Checker::refuse_device(const char* field, Device device) const {
  fail(field, "is on {}, but the stream is on {}", to_string(device), to_string(device_));
}

void Checker::refuse_repeats(const char* field, const Layout& layout) const {
  if (provably_repeats_an_element(layout)) {
    fail(field, "overlaps itself: it has shape {} and strides {}", to_string(layout.shape()),
         to_string(layout.strides()));
  }
}

void Checker::broadcasts(const char* field, const Layout& layout, const char* other,
                         const Dims& other_shape, int matrix_axes) const {
  const int left_out = other_shape.size() - layout.rank();
  bool fits = left_out >= 0;
  for (int axis = 0; fits && axis < layout.rank() - matrix_axes; ++axis)
    fits = layout.size(axis) == 1 || layout.size(axis) == other_shape[left_out + axis];
  if (!fits) {
    fail(field, "has shape {}, {} not broadcast to {} of shape {}", to_string(layout.shape()),
         matrix_axes == 0 ? "which does" : "whose batch axes do", other, to_string(other_shape));
  }
}

void Checker::rank_at_least(const char* field, const Layout& layout, int rank) const {
  if (layout.rank() < rank) {
    fail(field, "has shape {}, but needs a rank of at least {}", to_string(layout.shape()), rank);
  }
}

void Checker::one_element(const char* field, const Layout& layout) const {
  if (layout.numel() != 1) {
    fail(field, "must have one element, but has shape {}", to_string(layout.shape()));
  }
}

void Checker::single_output(const char* field, const TensorView& view, DType dtype, Need need) {
  if (!output(field, view, need)) return;
  one_element(field, view);
  if (view.dtype() != dtype) {
    fail(field, "must be {}, not {}", to_string(dtype), to_string(view.dtype()));
  }
}

void Checker::scalar(const char* field, const Scalar& value, const Range& range) {
  if (value.is_view()) {
    add(field, value.data(), value.dtype(), single_element, value.device(), Access::read);
    add_viewed({value.data(), value.dtype(), field, range});
  } else {
    number(field, value.value(), range);
  }
}

void Checker::counter(const char* field, const Counter& value,
                      const std::optional<Range>& view_range) {
  if (value.is_view()) {
    add(field, value.data(), value.dtype(), single_element, value.device(), Access::read);
    if (view_range) add_viewed({value.data(), value.dtype(), field, *view_range});
  } else if (value.value() < 0) {
    fail(field, "must not be negative, but is {}", value.value());
  }
}

void Checker::step(const TensorView& view, Need need) {
  single_output("step", view, DType::i64, need);
  also_reads(view);
  if (view.present())
    add_viewed({view.data(), DType::i64, "step", {0, 0x1p62, "between 0 and 2^62"}});
}

void Checker::master_weight(const char* field, const TensorView& master, const TensorView& weight) {
  if (!master.present()) return;
  if (!is_narrow(weight.dtype()))
    fail(field, "is for a weight in f16 or bf16, not {}", to_string(weight.dtype()));
  update(field, master, weight.shape());
}

void Checker::add_viewed(const ViewedValue& value) {
  if (viewed_.count == ViewedValues::capacity) throw std::logic_error("too many viewed values");
  viewed_.values[viewed_.count++] = value;
}

void Checker::add(const char* field, const void* data, DType dtype, const Layout& layout,
                  Device device, Access access, Holder holder) {
  if (device != device_) refuse_device(field, device);
  if (layout.numel() == 0) return;
  if (access != Access::read && !layout.contiguous()) refuse_repeats(field, layout);
  const auto bytes = static_cast<std::int64_t>(size_of(dtype));
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  // Assigned, since push_back would copy it from the stack and stall on the fresh stores.
  footprints_.emplace_back() = {address + (layout.lowest_offset() * bytes),
                                address + ((layout.highest_offset() + 1) * bytes),
                                &layout,
                                static_cast<std::uint8_t>(bytes),
                                dtype,
                                access,
                                index_,
                                list_,
                                field,
                                nullptr,
                                nullptr,
                                holder};
}

void Checker::in_place(const ConstTensorView& input, const Layout& output) {
  const auto found = std::ranges::find(footprints_, &output, &Footprint::layout);
  if (found == footprints_.end()) return;
  found->access = Access::update;
  found->same_input = &input;
}

void Checker::scratch(std::span<std::byte> memory) {
  scratch_layout_ = Layout(Dims{memory.size()});
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  footprints_.push_back({address,
                         address + memory.size(),
                         &scratch_layout_,
                         1,
                         {},
                         Access::scratch,
                         -1,
                         "",
                         "scratch"});
}

void Checker::finish(ByAddress& by_address) {
  const ByAddress::Order& sorted = by_address.sort(op_, footprints_);
  for (auto lower = sorted.begin(); lower != sorted.end(); ++lower) {
    const Footprint& first = footprints_[lower->second];
    const auto last = lower + std::min(sorted.end() - lower, most_neighbours);
    for (auto higher = lower + 1; higher != last && higher->first < first.end; ++higher) {
      const Footprint& second = footprints_[higher->second];
      if (!(first.written() || second.written()) || !provably_share_memory(first, second)) continue;
      const Footprint& output = first.written() ? first : second;
      const Footprint& other = first.written() ? second : first;
      throw_invalid(
          name(output.list, output.index, output.field),
          fmt::format("is written, but overlaps {}", name(other.list, other.index, other.field)));
    }
  }
}

void Checker::note_unusual(const char* field, DType dtype) {
  const bool is_noted =
      index_ > 0 && std::any_of(unusual_, unusual_ + unusual_count_, [&](const auto& noted) {
        return noted.list == list_ && noted.field == field && noted.dtype == dtype;
      });
  if (!is_noted && unusual_count_ < std::ssize(unusual_))
    unusual_[unusual_count_++] = {list_, index_, field, dtype};
}

std::string Checker::unusual_dtypes() const {
  std::string text;
  for (const auto& [list, index, field, dtype] : std::span(unusual_, unusual_count_)) {
    text += fmt::format("{}{} is {}", text.empty() ? "" : ", ", name(list, index, field),
                        to_string(dtype));
  }
  return text;
}

std::string Checker::name(const char* list, std::int32_t index, const char* field) {
  if (index < 0) return field;
  return fmt::format("{}[{}]{}{}", list, index, *field == '\0' ? "" : ".", field);
}

void Checker::throw_invalid(const std::string& argument, const std::string& problem) const {
  throw InvalidArgument(fmt::format("{}: {} {}", op_, argument, problem));
}

void throw_out_of_range(std::string_view op, const ViewedValue& argument, double value) {
  throw InvalidArgument(fmt::format("{}: {} must be {}, not {}", op, argument.field,
                                    argument.range.description, value));
}

}  // namespace dlops::core
