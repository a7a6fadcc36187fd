#include "conformance/suite.hpp"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "conformance/oracle.hpp"
#include "support/settings.hpp"

namespace dlops::test {
namespace {

// These keep the report short when something is broken throughout.
constexpr std::size_t most_failures = 8;
constexpr int most_failures_of_a_kernel = 2;

constexpr int enough_cases = 20;

/// One kernel on one CPU target.
struct Subject {
  KernelInfo kernel;
  std::string target;
  int taken = 0;
  int failures = 0;

  [[nodiscard]] RunOptions options(Math math) const {
    const bool portable = kernel.guarantee == Guarantee::portable;
    if (portable) return {.policy = Policy::Safe, .kernel = kernel.name, .math = math};
    return {.policy = Policy::Fast, .kernel = kernel.name, .math = kernel.math};
  }
  /// cuBLASLt decides how many algorithms a product has, and the environment may bar a kernel.
  [[nodiscard]] bool may_go_unused() const {
    const char* const barred = std::getenv("DLOPS_DISABLE_KERNELS");
    if (barred != nullptr && kernel.name.substr(0, kernel.name.find(' ')) == barred) return true;
    return kernel.name.starts_with("cuda.cublaslt") && !kernel.name.ends_with(".0");
  }
  [[nodiscard]] bool waits() const { return taken == 0 && !may_go_unused(); }
  [[nodiscard]] std::string name() const {
    return text(kernel.op, " kernel ", kernel.name, kernel.device == DeviceKind::cpu ? " on " : "",
                kernel.device == DeviceKind::cpu ? target : "");
  }
};

std::vector<Arrangement> arrangements_for(const Case& problem) {
  std::vector<Arrangement> all{all_placed(Placement::packed)};
  if (problem.huge) return all;
  all.push_back(randomly_placed());
  if (problem.cost > small_cost) return all;
  all.push_back(all_placed(problem.seed % 2 == 0 ? Placement::aligned_rows : Placement::unguarded));
  all.push_back(randomly_placed());
  return all;
}

class Suite {
 public:
  Suite(const Stream& stream, const std::vector<KernelInfo>& kernels) {
    for (const int threads : {1, 2, 3, 2, 6}) streams_.push_back(with_threads(stream, threads));
    for (const KernelInfo& kernel : kernels) {
      if (kernel.device != stream.device().kind) continue;
      for (const std::string& target : targets_for(stream)) subjects_.push_back({kernel, target});
    }
  }

  std::vector<std::string> run(const Cases& cases) {
    if (subjects_.empty()) return {"the op has no kernel for this device"};
    for (const Case& problem : cases.all()) {
      if (!run_case(problem) || failures_.size() >= most_failures) return failures_;
    }
    for (const Subject& subject : subjects_) {
      if (subject.waits()) failures_.push_back(subject.name() + " took no case");
    }
    return failures_;
  }

 private:
  /// Stops at the first mismatch. False if the device has failed, after which nothing would pass.
  bool run_case(const Case& problem) {
    oracle_.reset();
    try {
      const std::vector<Arrangement> arrangements = arrangements_for(problem);
      for (std::size_t layout = 0; layout < arrangements.size(); ++layout) {
        const std::size_t odds = arrangements.size() * (problem.essential ? 1 : 2);
        const bool sampled = !problem.huge && layout == mix(problem.seed) % odds;
        if (!light_pass() || sampled || std::ranges::any_of(subjects_, &Subject::waits)) {
          run_layout(problem, arrangements[layout], (problem.seed * 4) + layout, sampled);
        }
      }
    } catch (const std::exception& error) {
      failures_.push_back(text(current_ != nullptr ? current_->name() : "no kernel yet", ": ",
                               error.what(), "\n  ", context_));
      if (current_ != nullptr) ++current_->failures;
      return dynamic_cast<const DeviceError*>(&error) == nullptr;
    }
    return true;
  }

  void run_layout(const Case& problem, const Arrangement& arrangement, std::uint64_t trial,
                  bool sampled) {
    constexpr std::array kinds{"real", "integer", "extreme"};
    Rng rng{trial};
    current_ = nullptr;
    context_ = text("seed ", problem.seed, ", layout ", trial % 4, ", ",
                    kinds[static_cast<int>(problem.numbers)], " numbers in ",
                    problem.precision.name(), ": ");
    Stage stage{streams_[rng.bits() % streams_.size()], arrangement, rng.bits(), problem.precision};
    Builder builder{stage, problem.seed, problem.numbers};
    const AnyOp op = problem.build(builder);
    context_ +=
        text(builder.options(), "threads=", stage.stream().threads(), "; ", stage.describe());
    // Throws, with the reason, if the op is invalid or Safe has no kernel for it.
    scratch_bytes_any(stage.stream(), op, {.policy = Policy::Safe, .math = problem.precision.math});

    const std::string staged = context_;
    for (Subject* subject : takers(problem, stage.stream(), op, sampled)) {
      if (!oracle_) oracle_.emplace(problem);
      current_ = subject;
      ++subject->taken;
      const bool callers_scratch = problem.huge ? subject->taken % 2 == 1 : rng.one_in(2);
      context_ = text(staged, callers_scratch ? " caller's" : " stream's", " scratch");
      const auto target = scoped_cpu_target(subject->target);
      check_kernel(*subject, stage, op, callers_scratch);
    }
  }

  /// The light pass gives a sampled layout to the least used kernel, and any other layout only to
  /// kernels that have had none. So it reaches every kernel that the full pass does.
  std::vector<Subject*> takers(const Case& problem, const Stream& stream, const AnyOp& op,
                               bool sampled) {
    std::vector<Subject*> found;
    for (Subject& subject : subjects_) {
      const bool too_slow = subject.kernel.device == DeviceKind::cpu &&
                            subject.target == "scalar" && problem.cost > small_cost;
      if (too_slow || subject.failures >= most_failures_of_a_kernel) continue;
      // A kernel that small cases reach gets only its share of the huge ones.
      const bool sits_out = problem.huge && subject.taken > enough_cases &&
                            (problem.seed + (&subject - subjects_.data())) % 3 != 0;
      if (sits_out) continue;
      const auto target = scoped_cpu_target(subject.target);
      if (supports_any(stream, op, subject.options(problem.precision.math)))
        found.push_back(&subject);
    }
    if (light_pass() && !found.empty()) {
      const Subject* least_used = std::ranges::min(found, {}, &Subject::taken);
      std::erase_if(found, [&](const Subject* subject) {
        return subject->taken > 0 && !(sampled && subject == least_used);
      });
    }
    return found;
  }

  void check_kernel(const Subject& subject, const Stage& stage, const AnyOp& op,
                    bool callers_scratch) {
    const RunOptions options = subject.options(stage.precision().math);
    const Results results = run_once(options, stage, op, callers_scratch);
    oracle_->judge(results, subject.kernel);
    // Matching the contract every time is more than repeatable already.
    if (subject.kernel.guarantee != Guarantee::repeatable) return;
    const std::string change = difference(run_once(options, stage, op, callers_scratch), results);
    if (!change.empty()) throw Mismatch("not repeatable: " + change);
  }

  static Results run_once(RunOptions options, const Stage& stage, const AnyOp& op,
                          bool callers_scratch) {
    const std::size_t bytes = scratch_bytes_any(stage.stream(), op, options);
    std::optional<GuardedScratch> scratch;
    if (callers_scratch && bytes > 0) {
      const std::size_t misalignment = Rng{bytes + stage.tensors()}.pick({0, 1, 1, 4, 129});
      options.scratch = scratch.emplace(stage.stream(), bytes, misalignment).span();
    }
    stage.reset();
    run_any(stage.stream(), op, options);
    if (scratch) scratch->check();
    return stage.collect();
  }

  std::vector<Stream> streams_;
  std::vector<Subject> subjects_;
  std::vector<std::string> failures_;
  std::optional<Oracle> oracle_;
  Subject* current_ = nullptr;
  std::string context_;
};

}  // namespace

std::vector<std::string> conformance_failures(const Stream& stream,
                                              const std::vector<KernelInfo>& kernels,
                                              const Cases& cases) {
  return Suite{stream, kernels}.run(cases);
}

}  // namespace dlops::test
