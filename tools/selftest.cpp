#include "selftest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <dlops/core/error.hpp>
#include <dlops/core/verification.hpp>
#include <dlops/ops/gemm.hpp>
#include <dlops/runtime/cpu_target.hpp>
#include <list>
#include <thread>
#include <utility>

#include "problems.hpp"

namespace command {
namespace {

using Clock = std::chrono::steady_clock;

/// The known answers of a GPU's tensor cores are Hopper's.
dlops::Math math_of(const dlops::KernelInfo& kernel) {
  return kernel.math == dlops::Math::native ? dlops::Math::hopper : kernel.math;
}

dlops::RunOptions forcing(const dlops::KernelInfo& kernel) {
  return {.policy = dlops::Policy::Safe, .kernel = kernel.name, .math = math_of(kernel)};
}

bool is_for(const Problem& problem, const dlops::KernelInfo& kernel) {
  return problem.op == kernel.op && math_for(problem.factors) == math_of(kernel);
}

bool offers_hopper_math(const dlops::Stream& stream) {
  const dlops::Tensor factor{{1, 1}, dlops::DType::bf16, stream};
  const dlops::Tensor result{{1, 1}, dlops::DType::bf16, stream};
  return dlops::supports(stream, dlops::Gemm{factor, factor, result},
                         {.math = dlops::Math::hopper});
}

/// A problem whose tensors stay on the device from one pass to the next.
struct StagedProblem {
  StagedProblem(const Problem& staged, const dlops::Stream& stream)
      : problem(staged), stage(stream, staged.factors), call(staged.set_up(stage)) {}

  const Problem& problem;
  Stage stage;
  std::unique_ptr<Call> call;
};

/// One kernel on one problem.
struct Trial {
  dlops::KernelInfo kernel;
  StagedProblem* staged;
  std::string cpu_target;  ///< empty on a GPU
  bool has_failed = false;
};

class DeviceTest {
 public:
  explicit DeviceTest(dlops::Device device) : device_(device) {}

  void run(double seconds) {
    const Clock::time_point start = Clock::now();
    try {
      prepare(seconds > 0);
      do {
        for (Trial& trial : trials_) attempt(trial);
        ++passes_;
        elapsed_ = Clock::now() - start;
      } while (elapsed_.count() < seconds);
    } catch (const std::exception& error) {
      error_ = error.what();
    }
  }

  void print_summary() const {
    const std::string device = dlops::to_string(device_);
    for (const std::string& kernel : untested_) fmt::print("{}: not tested: {}\n", device, kernel);
    if (error_) {
      std::fflush(stdout);
      fmt::print(stderr, "dlops: {}: {}\n", device, *error_);
      return;
    }
    fmt::print("{} ({}): kernels {}, not tested {}, passes {}, answers {}, wrong {}, {:.1f} s\n",
               device, description_, tested_, untested_.size(), passes_, answers_, wrong_,
               elapsed_.count());
  }

  [[nodiscard]] bool has_mismatch() const { return wrong_ > 0; }
  [[nodiscard]] bool has_error() const { return error_.has_value(); }
  [[nodiscard]] std::size_t untested() const { return untested_.size(); }

 private:
  [[nodiscard]] bool is_cpu() const { return device_.kind == dlops::DeviceKind::cpu; }

  void prepare(bool soaks) {
    const dlops::Stream stream{device_};
    if (is_cpu()) {
      targets_ = dlops::cpu_targets();
      dlops::set_cpu_target(targets_.front());
      for (const std::string& target : targets_)
        description_ += (description_.empty() ? "" : ", ") + target;
    } else {
      description_ = dlops::device_name(device_);
    }
    const bool takes_heavy = !is_cpu() || (soaks && targets_.front() != "scalar");
    std::vector kernels = dlops::list_kernels();
    std::erase_if(kernels, [&](const dlops::KernelInfo& kernel) {
      return kernel.device != device_.kind || kernel.guarantee != dlops::Guarantee::portable;
    });
    // Their problems could not even be set up, since a backward pass needs its forward pass run.
    std::erase_if(kernels,
                  [&, offered = offers_hopper_math(stream)](const dlops::KernelInfo& kernel) {
                    if (offered || math_of(kernel) != dlops::Math::hopper) return false;
                    pass_over(kernel, "its arithmetic is not Hopper's");
                    return true;
                  });
    for (const Problem& problem : problems()) {
      const bool has_kernel = std::ranges::any_of(
          kernels, [&](const dlops::KernelInfo& kernel) { return is_for(problem, kernel); });
      if (has_kernel && (takes_heavy || !problem.is_heavy)) problems_.emplace_back(problem, stream);
    }
    for (const dlops::KernelInfo& kernel : kernels) add_trials(kernel);
  }

  void add_trials(const dlops::KernelInfo& kernel) {
    const std::size_t trials_before = trials_.size();
    std::string refusal = "there is no problem for this op";
    for (StagedProblem& staged : problems_) {
      if (!is_for(staged.problem, kernel)) continue;
      // Unlike `supports`, this throws if the problem itself is wrong.
      const dlops::Explanation explanation = staged.call->explain(forcing(kernel));
      for (const auto& [name, reason] : explanation.passed_over) {
        if (name == kernel.name) refusal = reason;
      }
      if (!explanation.chosen) continue;
      for (const std::string& target : targets_) {
        trials_.push_back({kernel, &staged, target});
        if (staged.problem.is_heavy) break;
      }
    }
    if (trials_.size() > trials_before) {
      ++tested_;
    } else {
      pass_over(kernel, refusal);
    }
  }

  void pass_over(const dlops::KernelInfo& kernel, std::string_view reason) {
    untested_.push_back(fmt::format("op {}, kernel {}: {}", kernel.op, kernel.name, reason));
  }

  static std::string describe(const Trial& trial) {
    return fmt::format("{}op {}, kernel {}, problem \"{}\"",
                       trial.cpu_target.empty() ? "" : "target " + trial.cpu_target + ", ",
                       trial.kernel.op, trial.kernel.name, trial.staged->problem.name);
  }

  [[nodiscard]] std::uint64_t answer_of(const Trial& trial) const {
    try {
      if (is_cpu()) dlops::set_cpu_target(trial.cpu_target);
      trial.staged->stage.reset_outputs();
      trial.staged->call->run(forcing(trial.kernel));
      return trial.staged->stage.checksum_of_outputs();
    } catch (const dlops::Error& error) {
      throw dlops::Error(fmt::format("{}: {}", describe(trial), error.what()));
    }
  }

  void attempt(Trial& trial) {
    const std::uint64_t expected = trial.staged->problem.answer;
    const std::uint64_t found = answer_of(trial);
    ++answers_;
    if (found == expected) return;
    ++wrong_;
    // At once, since a soak may be interrupted; only once, since it may run for hours.
    if (std::exchange(trial.has_failed, true)) return;
    fmt::print("{}: MISMATCH in pass {}: {}: expected {:016x}, found {:016x}\n",
               dlops::to_string(device_), passes_ + 1, describe(trial), expected, found);
    std::fflush(stdout);
  }

  dlops::Device device_;
  std::string description_;
  std::vector<std::string> targets_{""};
  std::list<StagedProblem> problems_;
  std::vector<Trial> trials_;
  std::vector<std::string> untested_;
  std::int64_t tested_ = 0;
  std::int64_t passes_ = 0;
  std::int64_t answers_ = 0;
  std::int64_t wrong_ = 0;
  std::chrono::duration<double> elapsed_{};
  std::optional<std::string> error_;
};

}  // namespace

Status selftest(const std::vector<dlops::Device>& devices, double seconds) {
  // The environment must not change the ops that stage and hash, or turn a mismatch into an error.
  dlops::set_policy(dlops::Policy::Safe);
  dlops::set_math(dlops::Math::ieee);
  dlops::set_verification(0);

  std::list<DeviceTest> tests(devices.begin(), devices.end());
  {
    // In turns, a GPU would stand idle for most of a soak.
    std::list<std::jthread> threads;
    for (DeviceTest& test : tests) threads.emplace_back([&test, seconds] { test.run(seconds); });
  }

  bool has_mismatch = false;
  bool has_error = false;
  std::size_t untested = 0;
  for (const DeviceTest& test : tests) {
    test.print_summary();
    has_mismatch |= test.has_mismatch();
    has_error |= test.has_error();
    untested += test.untested();
  }
  if (has_mismatch) {
    fmt::print("FAILED\n");
    return Status::mismatch;
  }
  if (has_error) return Status::error;
  fmt::print("passed{}\n", untested == 0 ? "" : ", apart from the kernels that were not tested");
  return Status::success;
}

}  // namespace command
