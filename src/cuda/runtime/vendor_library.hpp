#pragma once

#include <dlfcn.h>
#include <fmt/core.h>
#include <string>
#include <utility>

#include "core/log.hpp"
#include "dlops/core/error.hpp"

namespace dlops::cuda {

/// cuBLAS or cuDNN. It is opened and not linked, so that dlops loads without it, and shares the
/// copy that a framework has brought.
class VendorLibrary {
 public:
  explicit VendorLibrary(std::string file)
      : file_(std::move(file)), handle_(dlopen(file_.c_str(), RTLD_LAZY)) {
    if (!present())
      core::log(LogLevel::info, fmt::format("Fast goes without {}, which did not load", file_));
  }

  [[nodiscard]] bool present() const { return handle_ != nullptr; }

  template <class Function>
  [[nodiscard]] Function* find(const char* name) const {
    void* const function = dlsym(handle_, name);
    if (function == nullptr) throw DeviceError(fmt::format("{} lacks {}", file_, name));
    return reinterpret_cast<Function*>(function);
  }

 private:
  std::string file_;
  void* handle_;
};

}  // namespace dlops::cuda

/// A function's address, which is looked up once.
#define DLOPS_VENDOR_FUNCTION(library, Function, name)             \
  [] {                                                             \
    static auto* const function = (library).find<Function>(#name); \
    return function;                                               \
  }()
