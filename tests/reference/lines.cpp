#include "reference/reference.hpp"

namespace dlops::test::reference {

Values log_softmax(Values logits) {
  double largest = -inf;
  for (const Approx logit : logits) largest = std::max(largest, logit.value);
  RunningSum exponentials;
  for (const Approx logit : logits) exponentials.add(exp(logit - largest));
  const Approx log_total = log(exponentials.total());
  for (Approx& logit : logits) logit = logit - largest - log_total;
  return logits;
}

void estimate(const Sum& op, Estimates& out) {
  Values sums;
  for (const Line& line : lines_of(op.x.shape(), op.y.shape())) {
    const Approx total = sum(elements<Approx>(op.x, line));
    const Approx terms = rounded(static_cast<double>(line.size()));
    sums.push_back(op.mean ? total / (op.divisor ? option(*op.divisor) : terms) : total);
  }
  out.expect(op.y, sums);
}

void estimate(const LogSoftmaxForward& op, Estimates& out) {
  Values y(op.x.numel());
  for (const Line& line : lines_along(op.x, op.axis)) {
    const Values log_p = log_softmax(elements<Approx>(op.x, line));
    for (std::size_t c = 0; c < line.size(); ++c) y[line[c]] = log_p[c];
  }
  out.expect(op.y, y);
}

void estimate(const LogSoftmaxBackward& op, Estimates& out) {
  const Values y = elements<Approx>(op.y);
  Values gradient = elements<Approx>(op.grad_y);
  for (const Line& line : lines_along(op.y, op.axis)) {
    const Approx total = sum(elements<Approx>(op.grad_y, line));
    for (const std::int64_t i : line) gradient[i] = gradient[i] - exp(y[i]) * total;
  }
  out.expect(op.grad_x, gradient);
}

}  // namespace dlops::test::reference
