#include "core/selection.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <ostream>

#include "core/backend.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "dlops/core/error.hpp"
#include "tuning/contest.hpp"
#include "tuning/problem.hpp"

namespace dlops {

namespace core {

Selection::Selection(const Call& call)
    : call_(call),
      turn_(call.stream),
      list_(call.type.kernels.load()),
      kernels_(list_->kernels),
      policy_(policy_of(call)),
      math_(math_of(call)),
      checker_(call.type.name, turn_->device, turn_->footprints()) {
  call.type.check(call.op, checker_);
  if (!call.options.scratch.empty()) checker_.scratch(call.options.scratch);
  checker_.finish(turn_->by_address);
  const bool asks_for_hopper =
      math_ == Math::hopper || (math_ != Math::ieee && turn_->has_hopper_math);
  needs_hopper_ = asks_for_hopper && is_narrow(call.type.factor_dtype(call.op));
  if (policy_ == Policy::Fast) safe_ = kernel_to_beat();
}

void Selection::check_viewed_values() {
  ViewedValues& viewed = checker_.viewed_values();
  viewed.op = &call_.type.name;
  if (viewed.count > 0) turn_->check_values(viewed);
}

std::string_view Selection::objection(const AnyKernel& kernel) const {
  const bool is_forced = !call_.options.kernel.empty();
  if (is_forced && kernel.info.name != call_.options.kernel) return "another kernel was asked for";
  if (kernel.is_disabled) return "DLOPS_DISABLE_KERNELS bars it";
  if (policy_ != Policy::Fast && kernel.info.guarantee < Guarantee::portable) {
    return "the Safe policy takes only portable kernels";
  }
  if (kernel.info.guarantee == Guarantee::approximate && !is_forced &&
      !call_.type.follows_earlier_kernel(call_.op)) {
    return "it is less exact than its dtype, so it has to be asked for by name";
  }
  if (policy_ == Policy::Fast && !is_forced && list_->choices->has_quarantines() &&
      list_->choices->is_quarantined(kernel, device_name_of(call_.stream.state()))) {
    return "it is quarantined, for a wrong result or an error";
  }
  if (const std::string_view reason = math_objection(kernel.info); !reason.empty()) return reason;
  return call_.type.refusal(kernel, call_.op, call_.stream);
}

std::string_view Selection::math_objection(const KernelInfo& kernel) const {
  const Math own = kernel.math;
  if (own == Math::native && (math_ == Math::native || math_ == Math::tf32)) return {};
  if (needs_hopper_) return has_hopper_math(kernel) ? "" : "its arithmetic is not Hopper's";
  if (own == Math::hopper) return "it is for Math::hopper, with factors all f16 or all bf16";
  return own == Math::ieee || own == math_ ? "" : "it is for another Math";
}

bool Selection::has_hopper_math(const KernelInfo& kernel) const {
  return kernel.math == Math::hopper ||
         (kernel.math == Math::native && kernel.guarantee == Guarantee::portable &&
          turn_->has_hopper_math);
}

const AnyKernel* Selection::first_fit() const {
  for (const AnyKernel& kernel : kernels_) {
    if (fits(kernel)) return &kernel;
  }
  return nullptr;
}

const AnyKernel& Selection::required(const AnyKernel* kernel) const {
  if (kernel != nullptr) return *kernel;
  const std::string_view forced = call_.options.kernel;
  if (forced.empty()) {
    const std::string note = checker_.unusual_dtypes();
    throw Unsupported(to_string(explain()) + (note.empty() ? "" : "\n  " + note));
  }
  std::string names;
  for (const AnyKernel& each : kernels_) {
    const bool here = each.info.device == turn_->device.kind;
    if (each.info.name == forced) {
      throw Unsupported(fmt::format("{}: the kernel {} does not fit on {}: {}", call_.type.name,
                                    in_quotes(forced), to_string(turn_->device),
                                    here ? objection(each) : "it is for another device"));
    }
    if (here) names += (names.empty() ? "" : ", ") + each.info.name;
  }
  throw Unsupported(fmt::format("{}: there is no kernel named {}; {} has {}", call_.type.name,
                                in_quotes(forced), to_string(turn_->device), names));
}

// A built-in one, because a program's own kernel may claim to be portable and yet be wrong.
const AnyKernel* Selection::kernel_to_beat() const {
  if (!call_.options.kernel.empty() || !call_.type.can_be_timed(call_.op)) return nullptr;
  const auto safe = std::ranges::find_if(kernels_, [&](const AnyKernel& kernel) {
    return kernel.is_built_in && kernel.info.guarantee == Guarantee::portable && fits(kernel);
  });
  if (safe == kernels_.end()) return nullptr;
  const auto is_rival = [&](const AnyKernel& kernel) { return &kernel != &*safe && fits(kernel); };
  return std::ranges::any_of(kernels_, is_rival) ? &*safe : nullptr;
}

const AnyKernel* Selection::remembered() const {
  const AnyKernel* const winner =
      list_->choices->winner(problem_of(call_.stream.state(), checker_, math_));
  // It may refuse for an option that the problem does not name.
  return winner == nullptr || winner == safe_ || fits(*winner) ? winner : safe_;
}

const AnyKernel* Selection::tune() {
  const std::string problem = turn_->problem;
  if (!can_hold_contest(turn_->footprints()) || !list_->choices->admits(problem)) return nullptr;
  // These errors are the caller's, and must not be taken for a kernel's.
  check_viewed_values();
  call_.stream.synchronize();

  std::vector<const AnyKernel*> rivals;
  for (const AnyKernel& kernel : kernels_) {
    if (&kernel != safe_ && fits(kernel)) rivals.push_back(&kernel);
  }
  const auto start = std::chrono::steady_clock::now();
  const AnyKernel* const winner = hold_contest(call_, *safe_, rivals, *list_->choices);
  list_->choices->add_time_spent(std::chrono::steady_clock::now() - start);
  return winner != nullptr && list_->choices->remember(problem, *winner) ? winner : nullptr;
}

const AnyKernel& Selection::tune_and_choose() {
  if (!tunes()) return required(first_fit());
  const AnyKernel* known = remembered();
  // The ops that a kernel runs must not hold up its own timing.
  if (known == nullptr && turn_->depth == 1 && !turn_->capturing() && !call_.is_replay)
    known = tune();
  return known != nullptr ? *known : *safe_;
}

std::size_t Selection::most_scratch_bytes() const {
  return most_bytes([this](const AnyKernel& kernel) {
    return call_.type.scratch_bytes(kernel, call_.op, call_.stream);
  });
}

std::size_t Selection::most_bytes(const KernelBytes& bytes_of) const {
  if (!tunes()) return bytes_of(required(first_fit()));
  std::size_t most = 0;
  for (const AnyKernel& kernel : kernels_) {
    if (fits(kernel)) most = std::max(most, bytes_of(kernel));
  }
  return most;
}

Explanation Selection::explain() const {
  Explanation result;
  result.op = call_.type.name;
  result.device = turn_->device;
  result.policy = policy_;
  const AnyKernel* winner = tunes() ? remembered() : first_fit();
  std::string_view why_not = tunes() ? "it was not faster" : "it comes later in the list";
  if (tunes() && winner == nullptr) {
    winner = safe_;
    why_not = "it has not been timed on this problem";
  }
  for (const AnyKernel& kernel : kernels_) {
    if (&kernel == winner) {
      result.chosen = kernel.info;
      if (needs_hopper_ && has_hopper_math(kernel.info)) result.chosen->math = Math::hopper;
      result.plan = call_.type.describe(kernel, call_.op, call_.stream);
    } else if (kernel.info.device == turn_->device.kind) {
      const std::string_view reason = objection(kernel);
      result.passed_over.push_back(
          {kernel.info.name, std::string(reason.empty() ? why_not : reason)});
    }
  }
  return result;
}

void Selection::log_choice(const AnyKernel& kernel) const {
  const std::string plan = call_.type.describe(kernel, call_.op, call_.stream);
  log(LogLevel::debug,
      fmt::format("{} on {}, policy {}: {}{}{}", call_.type.name, to_string(turn_->device),
                  to_string(policy_), kernel.info.name, plan.empty() ? "" : ", ", plan));
}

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
