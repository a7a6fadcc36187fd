#include <fmt/core.h>
#include <algorithm>
#include <memory>
#include <ostream>

#include "core/backend.hpp"
#include "core/log.hpp"
#include "core/selection.hpp"
#include "core/stream_state.hpp"
#include "core/text.hpp"
#include "dlops/core/error.hpp"
#include "runtime/capture.hpp"
#include "runtime/ledger.hpp"
#include "runtime/verification.hpp"

namespace dlops {

namespace core {
namespace {

Policy policy_of(const Call& call) {
  return call.options.policy ? *call.options.policy : current_policy();
}

Math math_of(const Call& call) { return call.options.math ? *call.options.math : current_math(); }

/// A checked call, and the kernels that it chooses among.
class Selection {
 public:
  explicit Selection(const Call& call)
      : call_(call),
        turn_(call.stream),
        list_(call.type.kernels.load()),
        kernels_(*list_),
        policy_(policy_of(call)),
        math_(math_of(call)),
        checker_(call.type.name, turn_->device, turn_->footprints) {
    call.type.check(call.op, checker_);
    if (!call.options.scratch.empty()) checker_.scratch(call.options.scratch);
    checker_.finish();
    needs_hopper_ = math_ == Math::hopper && is_narrow(call.type.factor_dtype(call.op));
  }

  void check_viewed_values() {
    ViewedValues& viewed = checker_.viewed_values();
    viewed.op = &call_.type.name;
    if (viewed.count > 0) turn_->check_values(viewed);
  }

  [[nodiscard]] Policy policy() const { return policy_; }
  [[nodiscard]] Math math() const { return math_; }

  /// Null if none fits.
  [[nodiscard]] const AnyKernel* first_fit() const {
    for (const AnyKernel& kernel : kernels_) {
      if (kernel.info.device == turn_->device.kind && objection(kernel).empty()) return &kernel;
    }
    return nullptr;
  }

  [[nodiscard]] const AnyKernel& chosen() const {
    const AnyKernel* kernel = first_fit();
    if (kernel == nullptr) throw_unsupported();
    return *kernel;
  }

  [[nodiscard]] Explanation explain() const {
    Explanation result;
    result.op = call_.type.name;
    result.device = turn_->device;
    result.policy = policy_;
    const AnyKernel* const winner = first_fit();
    for (const AnyKernel& kernel : kernels_) {
      if (&kernel == winner) {
        result.chosen = kernel.info;
        result.plan = call_.type.describe(kernel, call_.op, call_.stream);
      } else if (kernel.info.device == turn_->device.kind) {
        const std::string_view reason = objection(kernel);
        result.passed_over.push_back(
            {kernel.info.name,
             std::string(reason.empty() ? "it comes later in the list" : reason)});
      }
    }
    return result;
  }

  void log_choice(const AnyKernel& kernel) const {
    const std::string plan = call_.type.describe(kernel, call_.op, call_.stream);
    log(LogLevel::debug,
        fmt::format("{} on {}, policy {}: {}{}{}", call_.type.name, to_string(turn_->device),
                    to_string(policy_), kernel.info.name, plan.empty() ? "" : ", ", plan));
  }

 private:
  [[nodiscard]] std::string_view objection(const AnyKernel& kernel) const {
    if (!call_.options.kernel.empty() && kernel.info.name != call_.options.kernel) {
      return "another kernel was asked for";
    }
    if (policy_ != Policy::Fast && kernel.info.guarantee < Guarantee::portable) {
      return "the Safe policy takes only portable kernels";
    }
    if (kernel.info.guarantee == Guarantee::approximate && call_.options.kernel.empty() &&
        !call_.type.follows_earlier_kernel(call_.op)) {
      return "it is less exact than its dtype, so it has to be asked for by name";
    }
    if (const std::string_view reason = math_objection(kernel.info.math); !reason.empty())
      return reason;
    return call_.type.refusal(kernel, call_.op, call_.stream);
  }

  [[nodiscard]] std::string_view math_objection(Math own) const {
    if (needs_hopper_) return own == Math::hopper ? "" : "its arithmetic is not Hopper's";
    if (own == Math::hopper) return "it is for Math::hopper, with factors all f16 or all bf16";
    return own == Math::ieee || own == math_ ? "" : "it is for another Math";
  }

  [[noreturn]] void throw_unsupported() const {
    const std::string_view forced = call_.options.kernel;
    if (forced.empty()) {
      const std::string note = checker_.unusual_dtypes();
      throw Unsupported(to_string(explain()) + (note.empty() ? "" : "\n  " + note));
    }
    std::string names;
    for (const AnyKernel& kernel : kernels_) {
      const bool here = kernel.info.device == turn_->device.kind;
      if (kernel.info.name == forced) {
        throw Unsupported(fmt::format("{}: the kernel {} does not fit on {}: {}", call_.type.name,
                                      quoted(forced), to_string(turn_->device),
                                      here ? objection(kernel) : "it is for another device"));
      }
      if (here) names += (names.empty() ? "" : ", ") + kernel.info.name;
    }
    throw Unsupported(fmt::format("{}: there is no kernel named {}; {} has {}", call_.type.name,
                                  quoted(forced), to_string(turn_->device), names));
  }

  const Call& call_;
  StreamTurn turn_;
  std::shared_ptr<const KernelList> list_;
  const KernelList& kernels_;
  Policy policy_;
  Math math_;
  bool needs_hopper_;
  Checker checker_;
};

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

void record(const Call& call, const Selection& selection, Capture& capture) {
  const RunOptions options{selection.policy(),
                           capture.keeper.keep(std::string(call.options.kernel)),
                           call.options.scratch, selection.math()};
  capture.calls.emplace_back([&type = call.type, op = call.type.keep(call.op, capture.keeper),
                              stream = call.stream,
                              options] { run_call({type, op, stream, options}); });
}

}  // namespace

void run_call(const Call& call) {
  const ProfilerRange range(call.type.name.data());
  Selection selection(call);
  detail::StreamState& stream = call.stream.state();
  stream.throw_recorded_error();
  const AnyKernel& kernel = selection.chosen();
  if (logs(LogLevel::debug)) selection.log_choice(kernel);
  const std::size_t bytes = call.type.scratch_bytes(kernel, call.op, call.stream);
  const bool has_scratch = bytes > 0 && call.options.scratch.data() != nullptr;
  std::byte* scratch = has_scratch ? align_callers_scratch(call, bytes) : nullptr;
  stream.ledger->note_uses(stream.footprints);
  if (stream.capture && !stream.timeline) {
    record(call, selection, *stream.capture);
    return;
  }
  if (bytes > 0 && !has_scratch) scratch = stream.scratch(bytes);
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
    if (kernel == nullptr || call.options.scratch.data() == nullptr) return kernel != nullptr;
    return call.options.scratch.size() >=
           with_room_to_align(call.type.scratch_bytes(*kernel, call.op, call.stream));
  } catch (const InvalidArgument&) {
    return false;
  }
}

std::size_t scratch_bytes_of(const Call& call) {
  const Selection selection(call);
  return with_room_to_align(call.type.scratch_bytes(selection.chosen(), call.op, call.stream));
}

std::size_t ask_chosen_kernel(const Call& call,
                              const std::function<std::size_t(const AnyKernel&)>& ask) {
  return ask(Selection(call).chosen());
}

Explanation explain_call(const Call& call) { return Selection(call).explain(); }

}  // namespace core

inline namespace v1 {

std::string to_string(const Explanation& explanation) {
  std::string text = fmt::format("{} on {}, policy {}: ", explanation.op,
                                 to_string(explanation.device), to_string(explanation.policy));
  if (explanation.chosen) {
    const KernelInfo& kernel = *explanation.chosen;
    text += fmt::format("{} ({}, {} math)", kernel.name, to_string(kernel.guarantee),
                        to_string(kernel.math));
  } else {
    text += "no kernel fits";
  }
  if (!explanation.plan.empty()) text += ", " + explanation.plan;
  for (const auto& [kernel, reason] : explanation.passed_over) {
    text += fmt::format("\n  not {}: {}", kernel, reason);
  }
  return text;
}

std::ostream& operator<<(std::ostream& out, const Explanation& explanation) {
  return out << to_string(explanation);
}

}  // namespace v1

}  // namespace dlops
