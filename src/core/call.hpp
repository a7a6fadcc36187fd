#pragma once

#include <span>
#include <string_view>

#include "core/checker.hpp"
#include "core/keeper.hpp"
#include "core/registry.hpp"
#include "dlops/core/run.hpp"

namespace dlops::core {

struct Call;

/// What the selection needs of an op type. It keeps all but these few lines out of templates.
struct OpInterface {
  std::string_view name;
  const PublishedKernels& kernels;
  void (*check)(const void* op, Checker& checker);
  bool (*follows_earlier_kernel)(const void* op);
  bool (*can_be_timed)(const void* op);
  Call (*trial)(const Call& call, Keeper& keeper);
  DType (*factor_dtype)(const void* op);
  /// A copy that outlives the call.
  const void* (*keep)(const void* op, Keeper& keeper);
  std::string_view (*refusal)(const AnyKernel& kernel, const void* op, const Stream& stream);
  std::size_t (*scratch_bytes)(const AnyKernel& kernel, const void* op, const Stream& stream);
  std::string (*describe)(const AnyKernel& kernel, const void* op, const Stream& stream);
  void (*launch)(const AnyKernel& kernel, const void* op, const Stream& stream,
                 std::span<std::byte> scratch);
};

struct Call {
  const OpInterface& type;
  const void* op;
  const Stream& stream;
  const RunOptions& options;
  bool is_replay = false;
};

void run_call(const Call& call);
bool supports_call(const Call& call);
std::size_t scratch_bytes_of(const Call& call);
using KernelBytes = std::function<std::size_t(const AnyKernel&)>;
/// Enough for any kernel that the call may come to choose. It asks during the stream's turn.
std::size_t most_bytes_of(const Call& call, const KernelBytes& bytes_of);
Explanation explain_call(const Call& call);

}  // namespace dlops::core
