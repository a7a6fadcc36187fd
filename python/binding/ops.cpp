#include "binding/ops.hpp"

#include "binding/op_fields.hpp"

namespace dlops::python {

namespace {

RunOptions options_of(std::string_view scope) {
  const std::string_view policy = scope.substr(0, scope.find(','));
  const std::string_view math = scope.substr(std::min(scope.size(), policy.size() + 1));
  RunOptions options;
  if (!policy.empty()) options.policy = parse_policy(policy);
  if (!math.empty()) options.math = parse_math(math);
  return options;
}

template <class Op, class Action>
void act_on(const Host& host, const nb::dict& fields, const Action& action) {
  Reading reading{host, Op::name};
  Op op{};
  Fields::fill(op, fields, reading);
  const nb::gil_scoped_release unlocked;
  action(reading.device.value_or(Device::cpu()), op);
}

template <class... Ops>
struct OpList {
  /// Calls `action(device, op)`, without the GIL.
  template <class Action>
  static void with(const Host& host, std::string_view name, const nb::dict& fields,
                   const Action& action) {
    if (!((name == Ops::name && (act_on<Ops>(host, fields, action), true)) || ...))
      throw InvalidArgument("there is no op " + std::string(name));
  }
};

using BoundOps =
    OpList<ActivationBackward, ActivationForward, Adagrad, AdamW, BceWithLogits, Checksum,
           ClipGradNorm, CrossEntropy, DenseBackward, DenseForward, Dropout, EmbeddingBackward,
           EmbeddingBagBackward, EmbeddingBagForward, EmbeddingForward, EmbeddingRenorm, FillNormal,
           FillUniform, Gemm, LogSoftmaxBackward, LogSoftmaxForward, LstmBackward, LstmForward,
           MseLoss, NllLoss, Sgd, Sum>;

}  // namespace

void run_op(const Host& host, std::string_view op, std::string_view scope, const nb::dict& fields) {
  BoundOps::with(host, op, fields, [&](Device device, const auto& filled) {
    host.framework().run(device, filled, options_of(scope));
  });
}

Explanation explain_op(const Host& host, std::string_view op, std::string_view scope,
                       const nb::dict& fields) {
  Explanation explanation;
  BoundOps::with(host, op, fields, [&](Device device, const auto& filled) {
    explanation = explain(host.framework().stream(device), filled, options_of(scope));
  });
  return explanation;
}

}  // namespace dlops::python
