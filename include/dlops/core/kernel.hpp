#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dlops/core/device.hpp"
#include "dlops/core/math.hpp"
#include "dlops/runtime/stream.hpp"

namespace dlops::inline v1 {

/// One of the structs in dlops/ops/.
template <class Op>
concept Operation = std::convertible_to<decltype(Op::name), std::string_view>;

/// What a kernel promises. Each level includes those before it.
enum class Guarantee : std::uint8_t {
  /// Right, with no data race, but tanh and the like may be off by about 1e-5. Even Fast runs it
  /// only when it is asked for by name, or for the backward pass of one that was.
  approximate,
  accurate,    ///< Right at the dtype's precision, with no data race.
  repeatable,  ///< The same call on the same device gives the same bits.
  /// The bits of docs/numerics.md for its Math, on any device, batch, layout or thread count.
  portable,
};

DLOPS_API std::string_view to_string(Guarantee guarantee) noexcept;

/// One way to compute an op. Its functions see only ops whose arguments have been checked.
template <Operation Op>
struct Kernel {
  std::string name{};
  DeviceKind device = DeviceKind::cpu;
  /// Policy::Safe uses only `portable` kernels.
  Guarantee guarantee = Guarantee::accurate;
  /// Why the kernel cannot take the problem, as text that outlives the call; empty if it can.
  /// Left out, it takes every problem, of every dtype.
  std::function<std::string_view(const Op&, const Stream&)> refusal{};
  /// Left out, the kernel needs no scratch.
  std::function<std::size_t(const Op&, const Stream&)> scratch_bytes{};
  /// Runs with the stream's device current. `scratch` is aligned to 256 bytes and uninitialised.
  std::function<void(const Op&, const Stream&, std::span<std::byte> scratch)> launch{};
  /// Optional: how the kernel would go about the problem, for `explain` and the log.
  std::function<std::string(const Op&, const Stream&)> describe{};
  /// Optional: the bytes that it needs for an `LstmSaved` in a format of its own. `saved_size`
  /// asks this and `refusal` about an op whose `saved` is still null.
  std::function<std::size_t(const Op&, const Stream&)> saved_bytes{};
  /// The arithmetic of its products. A call is for a `hopper` kernel if its factors are all f16 or
  /// all bf16, and its Math is `hopper` or, on a Hopper GPU, anything but `ieee`. Any other is for
  /// an `ieee` kernel. A `native` kernel also gets the calls under `native` and `tf32`, and if it
  /// is portable, counts as `hopper` on a Hopper GPU. A `tf32` kernel gets only calls under `tf32`.
  Math math = Math::ieee;
};

/// A listed kernel: its op's name, and these fields of its Kernel.
struct KernelInfo {
  std::string op{};
  std::string name{};
  DeviceKind device = DeviceKind::cpu;
  Guarantee guarantee = Guarantee::accurate;
  Math math = Math::ieee;
};

/// Every op's kernels, each op's in the order in which they are tried.
DLOPS_API std::vector<KernelInfo> list_kernels();

template <Operation Op>
std::vector<KernelInfo> list_kernels() {
  std::vector<KernelInfo> kernels = list_kernels();
  std::erase_if(kernels, [](const KernelInfo& kernel) { return kernel.op != Op::name; });
  return kernels;
}

/// Puts a kernel at the front of its op's list. Its name must be new to that op.
/// Fast may launch it several times on memory of its own, to time it and to check its result.
template <Operation Op>
DLOPS_API void add_kernel(Kernel<Op> kernel);

/// Takes a kernel out of its op's list. Calls that have already chosen it still finish.
template <Operation Op>
DLOPS_API void remove_kernel(std::string_view name);

}  // namespace dlops::inline v1
