#include <fmt/core.h>
#include <memory>

#include "core/backend.hpp"
#include "core/call.hpp"
#include "core/log.hpp"
#include "core/selection.hpp"
#include "dlops/core/error.hpp"
#include "runtime/capture.hpp"
#include "runtime/ledger.hpp"
#include "runtime/verification.hpp"

namespace dlops::core {

namespace {

/// The caller's scratch may start anywhere, so it must have room to be aligned.
std::size_t with_room_to_align(std::size_t bytes) {
  return bytes == 0 ? 0 : bytes + scratch_alignment - 1;
}

std::byte* align_callers_scratch(const Call& call, std::size_t bytes) {
  void* start = call.options.scratch.data();
  std::size_t size = call.options.scratch.size();
  if (size < with_room_to_align(bytes)) {
    throw InvalidArgument(fmt::format("{}: scratch has {} bytes, but the call needs {}",
                                      call.type.name, size, with_room_to_align(bytes)));
  }
  return static_cast<std::byte*>(std::align(scratch_alignment, bytes, start, size));
}

std::byte* scratch_of_stream(const Call& call, std::size_t bytes) {
  detail::StreamState& stream = call.stream.state();
  try {
    return stream.scratch(stream.depth, bytes);
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(fmt::format("{}: no room for its scratch: {}", call.type.name, error.what()));
  }
}

void record(const Call& call, const Selection& selection, Capture& capture) {
  const RunOptions options{selection.policy(),
                           capture.keeper.keep(std::string(call.options.kernel)),
                           call.options.scratch, selection.math()};
  capture.calls.emplace_back([&type = call.type, op = call.type.keep(call.op, capture.keeper),
                              stream = call.stream,
                              options] { run_call({type, op, stream, options, true}); });
}

}  // namespace

void run_call(const Call& call) {
  const ProfilerRange range(call.type.name.data());
  Selection selection(call);
  detail::StreamState& stream = call.stream.state();
  stream.throw_recorded_error();
  const AnyKernel& kernel = selection.tune_and_choose();
  if (logs(LogLevel::debug)) selection.log_choice(kernel);
  const std::size_t bytes = call.type.scratch_bytes(kernel, call.op, call.stream);
  const bool has_scratch = bytes > 0 && call.options.scratch.data() != nullptr;
  std::byte* scratch = has_scratch ? align_callers_scratch(call, bytes) : nullptr;
  stream.ledger->note_uses(stream.footprints());
  if (stream.capture && !stream.timeline) {
    record(call, selection, *stream.capture);
    return;
  }
  if (bytes > 0 && !has_scratch) scratch = scratch_of_stream(call, bytes);
  const auto launch = [&] { call.type.launch(kernel, call.op, call.stream, {scratch, bytes}); };
  // The ops that a kernel runs are verified as a part of it.
  const bool verifies =
      selection.policy() == Policy::Safe && stream.depth == 1 && is_chosen_for_verification(stream);
  selection.check_viewed_values();
  verifies ? launch_verified(call.stream, call.type.name, kernel.info.name, launch) : launch();
}

bool supports_call(const Call& call) {
  // A bad DLOPS_POLICY or DLOPS_MATH is not the op's fault.
  policy_of(call);
  math_of(call);
  try {
    const Selection selection(call);
    const AnyKernel* const kernel = selection.first_fit();
    if (kernel == nullptr) return false;
    // A kernel may find a problem too large only as it plans for it.
    call.type.scratch_bytes(*kernel, call.op, call.stream);
    return call.options.scratch.data() == nullptr ||
           call.options.scratch.size() >= with_room_to_align(selection.most_scratch_bytes());
  } catch (const InvalidArgument&) {
    return false;
  } catch (const Unsupported&) {
    return false;
  }
}

std::size_t scratch_bytes_of(const Call& call) {
  return with_room_to_align(Selection(call).most_scratch_bytes());
}

std::size_t most_bytes_of(const Call& call, const KernelBytes& bytes_of) {
  return Selection(call).most_bytes(bytes_of);
}

Explanation explain_call(const Call& call) { return Selection(call).explain(); }

}  // namespace dlops::core
