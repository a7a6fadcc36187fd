#include "dlops/dlpack.hpp"

#include <fmt/core.h>
#include <array>
#include <utility>

#include "dlops/core/error.hpp"

namespace dlops::inline v1::detail {

namespace {

// DLDeviceType and DLDataTypeCode, which DLPack's ABI fixes.
enum DlpackDevice : std::uint8_t { dl_cpu = 1, dl_cuda = 2, dl_pinned = 3, dl_managed = 13 };
enum DlpackCode : std::uint8_t { dl_int = 0, dl_float = 2, dl_bfloat = 4 };
constexpr std::array dlpack_code_names{"int",    "uint",    "float", "handle",
                                       "bfloat", "complex", "bool"};

}  // namespace

Device device_from_dlpack(int type, int index) {
  if (type == dl_cpu || type == dl_pinned) return Device::cpu();
  if (type == dl_cuda || type == dl_managed) return Device::cuda(index);
  throw Unsupported(
      fmt::format("dlops runs on the CPU and on CUDA, not on DLPack's device type {}", type));
}

DType dtype_from_dlpack(int code, int bits, int lanes) {
  if (lanes != 1) throw Unsupported(fmt::format("dlops has no dtype of {} lanes", lanes));
  for (const DType dtype :
       {DType::f32, DType::f16, DType::bf16, DType::f64, DType::i32, DType::i64}) {
    if (code == dlpack_code_of(dtype) && std::cmp_equal(bits, 8 * size_of(dtype))) return dtype;
  }
  throw Unsupported(fmt::format("dlops has no dtype for {}",
                                std::cmp_less(code, dlpack_code_names.size())
                                    ? fmt::format("{}{}", dlpack_code_names[code], bits)
                                    : fmt::format("DLPack's type code {}", code)));
}

int dlpack_type_of(Device device) noexcept {
  return device.kind == DeviceKind::cuda ? dl_cuda : dl_cpu;
}

std::uint8_t dlpack_code_of(DType dtype) noexcept {
  if (is_integer(dtype)) return dl_int;
  return dtype == DType::bf16 ? dl_bfloat : dl_float;
}

}  // namespace dlops::inline v1::detail
