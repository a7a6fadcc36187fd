#include <set>

#include "contract/bags.hpp"
#include "reference/reference.hpp"

namespace dlops::test::reference {
namespace {

/// The gradient of each row that has terms.
using RowGradients = std::map<std::int64_t, Values>;

/// A table that is zero but for these rows.
Values scattered(const RowGradients& gradients, const Layout& table) {
  Values values(table.numel());
  for (const auto& [row, gradient] : gradients)
    std::ranges::copy(gradient, values.begin() + (row * table.size(1)));
  return values;
}

void expect_sparse(const SparseGradient& sparse, const RowGradients& gradients, Estimates& out) {
  Values rows = elements<Approx>(sparse.rows);
  Values values = elements<Approx>(sparse.values);
  std::int64_t count = 0;
  for (const auto& [row, gradient] : gradients) {
    rows[count] = static_cast<double>(row);
    std::ranges::copy(gradient, values.begin() + (count++ * sparse.values.size(1)));
  }
  out.expect(sparse.rows, rows);
  out.expect(sparse.values, values);
  out.expect(sparse.count, {static_cast<double>(count)});
}

struct Touched {
  std::int64_t index;
  Approx g;
};

/// Each moves `weight`, and expects the optimizer's state. `t` is 1 for the first step.
void step(const RowSgd& sgd, double /*t*/, const std::vector<Touched>& touched, Values& weight,
          Estimates& /*out*/) {
  for (const auto& [i, g] : touched) weight[i] = weight[i] - option(sgd.learning_rate) * g;
}

void step(const RowAdagrad& adagrad, double t, const std::vector<Touched>& touched, Values& weight,
          Estimates& out) {
  const Approx rate = rounded(number(adagrad.learning_rate) / (1 + ((t - 1) * adagrad.lr_decay)));
  Values squares = elements<Approx>(adagrad.sum);
  for (const auto& [i, g] : touched) {
    squares[i] = squares[i] + g * g;
    weight[i] = weight[i] - rate * g / (sqrt(squares[i]) + option(adagrad.eps));
  }
  out.expect(adagrad.sum, squares);
}

void step(const RowAdam& adam, double t, const std::vector<Touched>& touched, Values& weight,
          Estimates& out) {
  const double beta1 = number(adam.beta1);
  const double beta2 = number(adam.beta2);
  const Approx rate = option(adam.learning_rate) * rounded(std::sqrt(1 - std::pow(beta2, t))) /
                      rounded(1 - std::pow(beta1, t));
  Values mean = elements<Approx>(adam.exp_avg);
  Values square = elements<Approx>(adam.exp_avg_sq);
  for (const auto& [i, g] : touched) {
    mean[i] = rounded(beta1) * mean[i] + rounded(1 - beta1) * g;
    square[i] = rounded(beta2) * square[i] + rounded(1 - beta2) * g * g;
    weight[i] = weight[i] - rate * mean[i] / (sqrt(square[i]) + option(adam.eps));
  }
  out.expect(adam.exp_avg, mean);
  out.expect(adam.exp_avg_sq, square);
}

void expect_update(const RowUpdate& update, const RowGradients& gradients, Estimates& out) {
  std::vector<Touched> touched;
  bool skipped = false;
  for (const auto& [row, gradient] : gradients) {
    std::int64_t index = row * update.weight.size(1);
    for (const Approx g : gradient) {
      touched.push_back({index++, (update.maximize ? -g : g) / option(update.loss_scale)});
      skipped = skipped || (update.skip_nonfinite && !std::isfinite(g.value));
    }
  }
  if (skipped) touched.clear();
  const double taken = element_or(update.step, 0, 0);
  Values weight = elements<Approx>(update.weight);
  std::visit([&](const auto& optimizer) { step(optimizer, taken + 1, touched, weight, out); },
             update.optimizer);
  out.expect(update.weight, weight);
  out.expect(update.step, {taken + (skipped ? 0 : 1)});
  out.expect(update.skipped, {skipped ? 1.0 : 0.0});
}

Approx norm_of(std::span<const Approx> row, double p) {
  double total = p == -inf ? inf : 0;
  for (const Approx x : row) {
    const double a = std::abs(x.value);
    if (std::isinf(p)) {
      total = p > 0 ? std::max(total, a) : std::min(total, a);
    } else if (p != 0 || a != 0) {
      total += std::pow(a, p);
    }
  }
  if (std::isinf(p) || p == 0) return total;
  const double roundings = p == 1 || p == 2 ? 1 : (4 + std::log(row.size())) / std::abs(p);
  return rounded(std::pow(total, 1 / p), 0, roundings);
}

}  // namespace

void estimate(const EmbeddingForward& op, Estimates& out) {
  const Rows<Approx> weight{elements<Approx>(op.weight), op.weight};
  Values y;
  for (const std::int64_t id : elements<std::int64_t>(op.ids))
    y.insert(y.end(), weight[id].begin(), weight[id].end());
  out.expect(op.y, y);
}

void estimate(const EmbeddingBagForward& op, Estimates& out) {
  const Bags bags{op, op.weight.size(0)};
  const Rows<double> weight{elements<double>(op.weight), op.weight};
  Values y(op.y.numel());
  Values positions(y.size(), -1);
  for (std::int64_t bag = 0; bag < bags.count(); ++bag) {
    const std::vector<std::int64_t> members = bags.members(bag);
    for (std::int64_t column = 0; column < op.y.size(1) && !members.empty(); ++column) {
      const auto value_at = [&](std::int64_t at) { return weight[bags.id(at)][column]; };
      const std::int64_t index = (bag * op.y.size(1)) + column;
      if (op.mode == BagMode::max) {
        const std::int64_t largest = *std::ranges::max_element(members, {}, value_at);
        y[index] = value_at(largest);
        positions[index] = static_cast<double>(largest);
        continue;
      }
      RunningSum total;
      for (const std::int64_t at : members)
        total.add(Approx{element_or(op.per_sample_weights, at, 1)} * value_at(at));
      y[index] =
          total.total() / (op.mode == BagMode::mean ? static_cast<double>(members.size()) : 1);
    }
  }
  out.expect(op.y, y);
  out.expect(op.max_positions, positions);
}

void estimate(const EmbeddingBackward& op, Estimates& out) { estimate(as_bags(op), out); }

void estimate(const EmbeddingBagBackward& op, Estimates& out) {
  const std::int64_t width = op.grad_y.size(1);
  RowGradients gradients;
  Values grad_factors(op.ids.numel());
  for (const auto& [row, terms] : Bags{op, table_rows(op)}.terms()) {
    std::vector<RunningSum> totals(width);
    for (const Bags::Term& term : terms) {
      const Approx factor = op.mode == BagMode::mean
                                ? rounded(1 / static_cast<double>(term.members))
                                : element_or(op.per_sample_weights, term.position, 1);
      RunningSum product;
      for (std::int64_t column = 0; column < width; ++column) {
        const Approx x = upstream(op, term, column);
        totals[column].add(factor * x);
        product.add(x * element_or(op.weight, (row * width) + column, 0));
      }
      grad_factors[term.position] = product.total();
    }
    const double frequency = op.scale_grad_by_freq ? static_cast<double>(terms.size()) : 1;
    Values& gradient = gradients[row];
    for (const RunningSum& total : totals) gradient.push_back(total.total() / frequency);
  }
  out.expect(op.grad_per_sample_weights, grad_factors);
  if (op.grad_weight.present()) out.expect(op.grad_weight, scattered(gradients, op.grad_weight));
  if (op.sparse.rows.present()) expect_sparse(op.sparse, gradients, out);
  if (op.update.weight.present()) expect_update(op.update, gradients, out);
}

void estimate(const EmbeddingRenorm& op, Estimates& out) {
  const std::vector<std::int64_t> ids = elements<std::int64_t>(op.ids);
  const std::int64_t width = op.weight.size(1);
  Values weight = elements<Approx>(op.weight);
  for (const std::int64_t id : std::set(ids.begin(), ids.end())) {
    const std::span row = std::span{weight}.subspan(id * width, width);
    const Approx norm = norm_of(row, op.norm_type);
    if (!(norm.value > number(op.max_norm))) continue;
    for (Approx& x : row) x = x * (option(op.max_norm) / (norm + 1e-7));
  }
  out.expect(op.weight, weight);
}

}  // namespace dlops::test::reference
