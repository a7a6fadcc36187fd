#pragma once

#include <cstdint>

#include "dlops/dlops.hpp"

namespace dlops::test {

/// Disjoint views of any size with no memory behind them, for calls that run nothing.
class Phantoms {
 public:
  explicit Phantoms(const Stream& stream) : device_(stream.device()) {}

  TensorView operator()(const Dims& shape, DType dtype = DType::f32) {
    const TensorView view{reinterpret_cast<void*>(address_), dtype, Layout{shape}, device_};
    address_ += (view.numel() * size_of(dtype) / alignment + 1) * alignment;
    return view;
  }

 private:
  static constexpr std::uintptr_t alignment = 256;

  Device device_;
  std::uintptr_t address_ = std::uintptr_t{1} << 48;
};

}  // namespace dlops::test
