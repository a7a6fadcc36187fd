#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <cstdint>

#include "dlops/dlpack.hpp"

namespace dlops::python {

namespace nb = nanobind;

/// DLPack's DLPackExchangeAPI, whose layout is fixed within major version 1.
struct ExchangeApi {
  std::uint32_t major_version, minor_version;
  const ExchangeApi* earlier;
  void* owning_functions[3];
  int (*describe)(void* tensor, nb::dlpack::dltensor* description);
  int (*current_stream)(std::int32_t device_type, std::int32_t index, void** stream);
};

/// The Python framework whose tensors, streams and memory the ops use. It is reached through
/// DLPack alone, so that one build serves all its versions.
class Host {
 public:
  /// `allocate(count, gpu)` gives a tensor of `count` f32, on the CPU if `gpu` is -1.
  Host(nb::handle tensor_type, nb::callable allocate, nb::callable threads);
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;

  [[nodiscard]] bool is_tensor(nb::handle value) const {
    return nb::isinstance(value, tensor_type_);
  }
  [[nodiscard]] TensorView view_of(nb::handle tensor) const;
  /// For a packed tensor on the CPU. It is only advice, which the system may ignore.
  void prefer_huge_pages(nb::handle tensor) const;
  /// May be used without the GIL.
  [[nodiscard]] const Framework& framework() const { return framework_; }

 private:
  [[nodiscard]] FrameworkHooks hooks() const;

  nb::object tensor_type_;
  nb::callable allocate_, threads_;
  const ExchangeApi* api_;
  Framework framework_;
};

inline Device device_at(int gpu) { return gpu < 0 ? Device::cpu() : Device::cuda(gpu); }

}  // namespace dlops::python
