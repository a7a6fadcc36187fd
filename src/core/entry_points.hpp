#pragma once

// The public templates, for the file that checks an op to instantiate.

#include <fmt/core.h>

#include "core/call.hpp"
#include "core/dtypes.hpp"
#include "dlops/core/error.hpp"

namespace dlops::core {

/// Each op's file defines its own.
template <class Op>
void check(const Op& op, Checker& checker);

/// Whether the kernel of an earlier call has settled the choice of this one's.
template <class Op>
bool follows_earlier_kernel(const Op& /*op*/) {
  return false;
}

/// Whether Fast may pick its kernel by timing a stand-in.
template <class Op>
bool can_be_timed(const Op& /*op*/) {
  return true;
}

/// The call that a contest is about, if that is more than the op.
template <class Op>
Call trial_of(const Call& call, Keeper& /*keeper*/) {
  return call;
}

/// Points a recorded op at copies of its lists. An op that has any defines its own.
template <class Op>
void keep_referents(Op& /*op*/, Keeper& /*keeper*/) {}

template <class Op>
const OpInterface& interface_of() {
  static const OpInterface type{
      .name = Op::name,
      .kernels = kernels_of(Op::name),
      .check = [](const void* op,
                  Checker& checker) { check(*static_cast<const Op*>(op), checker); },
      .follows_earlier_kernel =
          [](const void* op) { return follows_earlier_kernel(*static_cast<const Op*>(op)); },
      .can_be_timed = [](const void* op) { return can_be_timed(*static_cast<const Op*>(op)); },
      .trial = trial_of<Op>,
      .factor_dtype = [](const void* op) { return factor_dtype(*static_cast<const Op*>(op)); },
      .keep = [](const void* op, Keeper& keeper) -> const void* {
        Op& copy = keeper.keep(*static_cast<const Op*>(op));
        keep_referents(copy, keeper);
        return &copy;
      },
      .refusal =
          [](const AnyKernel& kernel, const void* op, const Stream& stream) {
            const auto& refusal = kernel.as<Op>().refusal;
            return refusal ? refusal(*static_cast<const Op*>(op), stream) : std::string_view();
          },
      .scratch_bytes =
          [](const AnyKernel& kernel, const void* op, const Stream& stream) {
            const auto& bytes = kernel.as<Op>().scratch_bytes;
            return bytes ? bytes(*static_cast<const Op*>(op), stream) : std::size_t{0};
          },
      .describe =
          [](const AnyKernel& kernel, const void* op, const Stream& stream) {
            const auto& describe = kernel.as<Op>().describe;
            return describe ? describe(*static_cast<const Op*>(op), stream) : std::string();
          },
      .launch =
          [](const AnyKernel& kernel, const void* op, const Stream& stream,
             std::span<std::byte> scratch) {
            kernel.as<Op>().launch(*static_cast<const Op*>(op), stream, scratch);
          }};
  return type;
}

}  // namespace dlops::core

namespace dlops::inline v1 {

template <Operation Op>
void run(const Stream& stream, const Op& op, const RunOptions& options) {
  core::run_call({core::interface_of<Op>(), &op, stream, options});
}

template <Operation Op>
bool supports(const Stream& stream, const Op& op, const RunOptions& options) {
  return core::supports_call({core::interface_of<Op>(), &op, stream, options});
}

template <Operation Op>
std::size_t scratch_bytes(const Stream& stream, const Op& op, const RunOptions& options) {
  return core::scratch_bytes_of({core::interface_of<Op>(), &op, stream, options});
}

template <Operation Op>
Explanation explain(const Stream& stream, const Op& op, const RunOptions& options) {
  return core::explain_call({core::interface_of<Op>(), &op, stream, options});
}

template <Operation Op>
void add_kernel(Kernel<Op> kernel) {
  if (!kernel.launch) {
    throw InvalidArgument(fmt::format("add_kernel: a {} kernel needs a launch function", Op::name));
  }
  core::register_kernel(core::AnyKernel(std::move(kernel)));
}

template <Operation Op>
void remove_kernel(std::string_view name) {
  core::unregister_kernel(Op::name, name);
}

}  // namespace dlops::inline v1

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define DLOPS_ENTRY_POINTS(Op)                                                         \
  template void run<Op>(const Stream&, const Op&, const RunOptions&);                  \
  template bool supports<Op>(const Stream&, const Op&, const RunOptions&);             \
  template std::size_t scratch_bytes<Op>(const Stream&, const Op&, const RunOptions&); \
  template Explanation explain<Op>(const Stream&, const Op&, const RunOptions&);       \
  template void add_kernel<Op>(Kernel<Op>);                                            \
  template void remove_kernel<Op>(std::string_view)
// NOLINTEND(bugprone-macro-parentheses)
