#pragma once

#include <nanobind/stl/string_view.h>
#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "binding/host.hpp"
#include "dlops/dlops.hpp"

namespace dlops::python {

/// What the views of one op lead to, and the device of the first of them.
struct Reading {
  const Host& host;
  std::string_view op;
  std::optional<Device> device{};
  std::vector<std::shared_ptr<void>> kept{};

  template <class T>
  T& keep() {
    return *static_cast<T*>(kept.emplace_back(std::make_shared<T>()).get());
  }
};

/// Fills a struct of dlops from a dict with its fields' names. None leaves the default.
class Fields {
 public:
  /// Each struct has a `read_fields(Fields&, Struct&)`.
  template <class Struct>
  static void fill(Struct& target, nb::handle dict, Reading& reading) {
    Fields fields(nb::cast<nb::dict>(dict), reading);
    read_fields(fields, target);
    if (!fields.unread_.empty())
      throw nb::type_error(("no field " + std::string(fields.unread_.front().first)).c_str());
  }

  /// Takes names and fields in turn.
  template <class Field, class... More>
  void read(std::string_view name, Field& field, More&... more) {
    if (const nb::handle value = take(name)) convert(value, field);
    if constexpr (sizeof...(more) > 0) read(more...);
  }

  /// Reads the alternative of a variant that has this name, if it is given.
  template <class Alternative, class Variant>
  void read_alternative(std::string_view name, Variant& variant) {
    if (const nb::handle value = take(name))
      convert(value, variant.template emplace<Alternative>());
  }

 private:
  Fields(const nb::dict& dict, Reading& reading) : reading_(reading) {
    unread_.reserve(dict.size());
    for (const auto [name, value] : dict)
      unread_.emplace_back(nb::cast<std::string_view>(name), value);
  }

  nb::handle take(std::string_view name) {
    const auto found = std::ranges::find(unread_, name, &Item::first);
    if (found == unread_.end()) return {};
    const nb::handle value = found->second;
    unread_.erase(found);
    return value.is_none() ? nb::handle() : value;
  }

  TensorView view_of(nb::handle tensor) {
    if (!reading_.host.is_tensor(tensor)) throw nb::type_error("a tensor is needed");
    const TensorView view = reading_.host.view_of(tensor);
    if (!reading_.device) reading_.device = view.device();
    return view;
  }

  template <class T>
  void convert(nb::handle value, T& field) {
    if constexpr (std::is_base_of_v<Layout, T>) {
      field = view_of(value);
      // The registry's refusal would list every kernel.
      if (field.dtype() == DType::f64 && reading_.op != Checksum::name) {
        throw Unsupported(std::string(reading_.op) +
                          ": dlops computes in float32, float16 and bfloat16, but not in float64");
      }
    } else if constexpr (std::is_aggregate_v<T>) {
      fill(field, value, reading_);
    } else {
      field = nb::cast<T>(value);
    }
  }

  template <class T>
  void convert(nb::handle value, BasicScalar<T>& field) {
    field = reading_.host.is_tensor(value) ? BasicScalar<T>(view_of(value)) : nb::cast<T>(value);
  }

  void convert(nb::handle value, Dims& field) {
    for (const nb::handle size : value) field.push_back(nb::cast<std::int64_t>(size));
  }

  template <class T>
  void convert(nb::handle value, std::optional<T>& field) {
    convert(value, field.emplace());
  }

  template <class T>
  void convert(nb::handle value, T*& field) {
    field = &reading_.keep<T>();
    convert(value, *field);
  }

  template <class T>
  void convert(nb::handle value, std::span<const T>& field) {
    auto& items = reading_.keep<std::vector<T>>();
    items.reserve(nb::len(value));
    for (const nb::handle item : value) convert(item, items.emplace_back());
    field = items;
  }

  using Item = std::pair<std::string_view, nb::handle>;
  std::vector<Item> unread_;
  Reading& reading_;
};

}  // namespace dlops::python
