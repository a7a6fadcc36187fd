#include <cmath>

#include "contract/contract.hpp"
#include "contract/host.hpp"
#include "numerics/elementary.hpp"

namespace dlops::test::contract {

void compute(const Sum& op) {
  std::int64_t index = 0;
  for (const Line& line : lines_of(op.x.shape(), op.y.shape())) {
    const float terms = op.mean ? static_cast<float>(line.size()) : 1;
    put(op.y, index++,
        tree(elements(op.x, line)) / (op.divisor ? f32(number(*op.divisor)) : terms));
  }
}

void compute(const LogSoftmaxForward& op) {
  for (const Line& line : lines_along(op.x, op.axis)) {
    const std::vector<float> z = elements(op.x, line);
    float m = f32(-inf);
    for (const float logit : z) m = logit > m ? logit : m;
    m += 0.0F;
    std::vector<float> e = z;
    for (float& value : e) value = numerics::exp(value - m);
    const float log_sum = numerics::log(tree(e));
    for (std::size_t c = 0; c < z.size(); ++c) put(op.y, line[c], 0.0F - (log_sum - (z[c] - m)));
  }
}

void compute(const LogSoftmaxBackward& op) {
  for (const Line& line : lines_along(op.y, op.axis)) {
    const std::vector<float> y = elements(op.y, line);
    const std::vector<float> dy = elements(op.grad_y, line);
    const float total = tree(dy);
    for (std::size_t c = 0; c < y.size(); ++c)
      put(op.grad_x, line[c], flush(std::fma(-numerics::exp(y[c]), total, dy[c])));
  }
}

}  // namespace dlops::test::contract
