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
constexpr double tf32_slack = accurate_slack * 0x1p13;

reference::Values near(const Array& of_safe, double error) {
  reference::Values values(of_safe.size());
  for (std::int64_t i = 0; i < of_safe.size(); ++i) values[i] = rounded(of_safe[i], error, 8);
  return values;
}

/// Before the outputs are rounded. There is none where values on the way are rounded to f16: its
/// subnormals have no relative error bound.
std::optional<double> contracts_slack(const AnyOp& op, const Precision& precision) {
  const bool is_hopper = precision.math == Math::hopper;
  DType on_the_way = DType::f32;
  if (name_of(op).starts_with("Lstm")) on_the_way = precision.dtype_of("y");
  if (name_of(op) == FillUniform::name) on_the_way = precision.dtype_of("out");
  if (name_of(op) == DenseBackward::name && is_hopper) on_the_way = precision.dtype;
  if (on_the_way == DType::f16) {
    // ReLU passes a gradient on as it is, so nothing becomes subnormal.
    const auto* const dense = std::get_if<DenseBackward>(&op);
    if (dense == nullptr || dense->activation > Activation::relu) return std::nullopt;
    return accurate_slack * 0x1p12;
  }
  if (on_the_way == DType::bf16) return accurate_slack * 0x1p15;
  // The bounds count on errors that average out, which truncation and coarse values do less.
  return is_narrow(precision.dtype) ? 4 * accurate_slack : accurate_slack;
}

}  // namespace

Oracle::Oracle(const Case& problem) : problem_(problem) {
  Stage host = Stage::widened(problem.precision);
  Builder builder{host, problem.seed, problem.numbers};
  const AnyOp op = problem.build(builder);
  if (!problem.huge && problem.numbers != Numbers::extreme)
    estimates_ = reference::estimate_any(op);
  if (problem.cost <= contract_cost_limit) {
    contract::compute_any(op, problem.precision);
  } else {
    run_any(host.stream(), op, {.policy = Policy::Safe});
  }
  safe_ = host.collect();
  const std::optional<double> slack = contracts_slack(op, problem.precision);
  if (!problem.huge && slack) check_accuracy(safe_, "the contract's ", *slack);
  ieee_slack_ =
      contracts_slack(op, {problem.precision.dtype, Math::ieee, problem.precision.mixture});
  tensor_cores_slack_ = contracts_slack(op, {problem.precision.dtype, Math::hopper});
  if (is_narrow(problem.precision.dtype)) safe_ = host.collect_rounded();
}

void Oracle::judge(const Results& results, const KernelInfo& kernel) const {
  // The contract's bits have met the reference already, so equal bits need no second look.
  const std::string differs = difference(results, safe_);
  if (differs.empty()) return;
  if (kernel.guarantee == Guarantee::portable) throw Mismatch("not Safe's bits: " + differs);
  if (kernel.math == Math::tf32) return check_accuracy(results, "", tf32_slack);
  if (kernel.guarantee == Guarantee::approximate)
    return check_accuracy(results, "", approximate_slack);
  const auto slack = kernel.math == Math::native ? tensor_cores_slack_ : ieee_slack_;
  if (slack) check_accuracy(results, "", *slack);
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
