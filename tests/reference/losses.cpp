#include "reference/reference.hpp"

namespace dlops::test::reference {
namespace {

/// How a loss's terms make its result, and so what the gradient of each term is.
template <class Loss>
class Reducer {
 public:
  Reducer(const Loss& op, Approx count) : op_(op) {
    if (op.reduction == Reduction::mean)
      divisor_ = op.divisor ? rounded(number(*op.divisor)) : count;
  }

  [[nodiscard]] Approx gradient(std::int64_t term) const {
    const Approx upstream = element_or(op_.grad_loss, reduces() ? 0 : term, 1);
    return upstream * number(op_.loss_scale) / divisor_;
  }
  [[nodiscard]] Values loss(const Values& terms) const {
    return reduces() ? Values{sum(terms) / divisor_} : terms;
  }

 private:
  [[nodiscard]] bool reduces() const { return op_.reduction != Reduction::none; }

  Loss op_;
  Approx divisor_ = 1;
};

/// log(1 + exp(x)), and its slope.
Approx softplus(double x) {
  return rounded(std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))), 0, 3);
}
Approx softplus_slope(double x) { return rounded(1 / (1 + std::exp(-x)), 0, 3); }

Approx weighted_rows(const ClassRows& table) {
  RunningSum count;
  for (std::int64_t row = 0; row < table.rows(); ++row) {
    if (!table.ignored(row)) count.add(table.has_labels() ? table.weight(table.label(row)) : 1);
  }
  return count.total();
}

}  // namespace

void estimate(const CrossEntropy& op, Estimates& out) {
  const ClassRows table{op};
  const Reducer reducer{op, weighted_rows(table)};
  const Approx keep = rounded(1 - op.label_smoothing);
  const Approx spread = rounded(op.label_smoothing / static_cast<double>(table.classes()));
  Values terms(table.rows());
  Values grad_logits(op.logits.numel());
  Values grad_target(op.logits.numel());
  for (std::int64_t row = 0; row < table.rows(); ++row) {
    if (table.ignored(row)) continue;
    Values logits(table.classes());
    for (std::int64_t c = 0; c < table.classes(); ++c) logits[c] = table.logit(row, c);
    const Values log_p = log_softmax(logits);
    Values shares(table.classes());
    for (std::int64_t c = 0; c < table.classes(); ++c) {
      shares[c] = table.weight(c) * (table.probability(row, c) * keep + spread);
    }
    const Approx all_shares = sum(shares);
    const Approx upstream = reducer.gradient(row);
    RunningSum term;
    for (std::int64_t c = 0; c < table.classes(); ++c) {
      term.add(-shares[c] * log_p[c]);
      grad_logits[table.index(row, c)] = upstream * (all_shares * exp(log_p[c]) - shares[c]);
      grad_target[table.index(row, c)] = upstream * table.weight(c) * keep * -log_p[c];
    }
    terms[row] = term.total();
  }
  out.expect(op.loss, reducer.loss(terms));
  out.expect(op.grad_logits, grad_logits);
  out.expect(op.grad_target, grad_target);
}

void estimate(const MseLoss& op, Estimates& out) {
  const Reducer reducer{op, rounded(static_cast<double>(op.input.numel()))};
  Values terms = elements<Approx>(op.input);
  Values gradient(terms.size());
  for (std::int64_t i = 0; i < op.input.numel(); ++i) {
    const Approx error = terms[i] - element_or(op.target, i, 0);
    terms[i] = error * error;
    gradient[i] = 2 * error * reducer.gradient(i);
  }
  out.expect(op.loss, reducer.loss(terms));
  out.expect(op.grad_input, gradient);
  for (Approx& value : gradient) value = -value;
  out.expect(op.grad_target, gradient);
}

void estimate(const NllLoss& op, Estimates& out) {
  const ClassRows table{op};
  const Reducer reducer{op, weighted_rows(table)};
  Values terms(table.rows());
  Values gradient(op.input.numel());
  for (std::int64_t row = 0; row < table.rows(); ++row) {
    if (table.ignored(row)) continue;
    const std::int64_t label = table.label(row);
    const Approx weight = table.weight(label);
    terms[row] = -weight * table.logit(row, label);
    gradient[table.index(row, label)] = -weight * reducer.gradient(row);
  }
  out.expect(op.loss, reducer.loss(terms));
  out.expect(op.grad_input, gradient);
}

void estimate(const BceWithLogits& op, Estimates& out) {
  const Reducer reducer{op, rounded(static_cast<double>(op.logits.numel()))};
  const std::vector<float> weight = broadcast_weights(op.weight, op.logits.shape());
  const std::vector<float> pos_weight = broadcast_weights(op.pos_weight, op.logits.shape());
  Values terms(op.logits.numel()), grad_logits(terms.size()), grad_target(terms.size());
  for (std::int64_t i = 0; i < op.logits.numel(); ++i) {
    const double x = element_or(op.logits, i, 0);
    const Approx t = element_or(op.target, i, 0);
    const Approx w = weight[i];
    const Approx p = pos_weight[i];
    const Approx upstream = reducer.gradient(i) * w;
    terms[i] = w * (p * t * softplus(-x) + (1 - t) * softplus(x));
    grad_logits[i] = upstream * ((1 - t) * softplus_slope(x) - p * t * softplus_slope(-x));
    grad_target[i] = upstream * (p * softplus(-x) - softplus(x));
  }
  out.expect(op.loss, reducer.loss(terms));
  out.expect(op.grad_logits, grad_logits);
  out.expect(op.grad_target, grad_target);
}

}  // namespace dlops::test::reference
