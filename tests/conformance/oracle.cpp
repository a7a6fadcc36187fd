#include "conformance/oracle.hpp"

#include "contract/contract.hpp"

namespace dlops::test {
namespace {

/// Past this cost the contract takes too long, and the CPU back end stands in for it.
constexpr std::int64_t contract_cost_limit = 1'000'000'000;

/// The error bounds are of first order, and for one order of evaluation among many.
constexpr double accurate_slack = 4;
/// This still tells fp32 products from those in TF32.
constexpr double approximate_slack = 256;

reference::Values near(const Array& safe, double error) {
  reference::Values values(safe.size());
  for (std::int64_t i = 0; i < safe.size(); ++i) values[i] = rounded(safe[i], error, 8);
  return values;
}

}  // namespace

Oracle::Oracle(const Case& problem) : problem_(problem) {
  Stage host{Stream{}};
  Builder builder{host, problem.seed, problem.numbers};
  const AnyOp op = problem.build(builder);
  if (!problem.huge && problem.numbers != Numbers::extreme)
    estimates_ = reference::estimate_any(op);
  if (problem.cost <= contract_cost_limit) {
    contract::compute_any(op);
  } else {
    run_any(host.stream(), op, {.policy = Policy::Safe});
  }
  safe_ = host.collect();
  if (!problem.huge) check_accuracy(safe_, "the contract's ", accurate_slack);
}

void Oracle::judge(const Results& results, Guarantee guarantee) const {
  // The contract's bits have met the reference already, so equal bits need no second look.
  const std::string differs = difference(results, safe_);
  if (differs.empty()) return;
  if (guarantee == Guarantee::portable) throw Mismatch("not Safe's bits: " + differs);
  check_accuracy(results, "",
                 guarantee == Guarantee::approximate ? approximate_slack : accurate_slack);
}

void Oracle::check_accuracy(const Results& results, const std::string& whose, double slack) const {
  if (problem_.numbers == Numbers::extreme) return;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::string miss = reference::inaccuracy(
        results[i].values,
        problem_.huge ? near(safe_[i].values, problem_.error) : estimates_.at(safe_[i].address),
        problem_.numbers == Numbers::integers ? 0 : slack);
    if (!miss.empty()) throw Mismatch(text("inaccurate: ", whose, results[i].name, miss));
  }
}

}  // namespace dlops::test
