#include "core/lowering/embedding.hpp"
#include "core/lowering/strided.hpp"

namespace dlops::core {

using numerics::AnyFloat;

namespace {

template <class T, class Void>
numerics::Rows<T> rows_of(const BasicView<Void>& view) {
  if (!view.present() || view.numel() == 0) return {nullptr, 0, 1};
  return {numerics::start_of<T>(view), view.size(0) > 1 ? view.stride(0) : 0,
          column_stride_of(view)};
}

template <class T, class Void>
numerics::BatchRows<T> batch_rows_of(const BasicView<Void>& view) {
  if (view.numel() == 0) return {nullptr, {}, 1};
  return {numerics::start_of<T>(view), map_of(view, view.rank() - 1), column_stride_of(view)};
}

numerics::Lookup lookup_of(const ConstTensorView& ids, std::int64_t rows,
                           std::optional<std::int64_t> padding_idx = {}) {
  std::int64_t padding = -1;
  if (padding_idx) padding = *padding_idx < 0 ? *padding_idx + rows : *padding_idx;
  return {integers_of(ids), ids.numel(), rows, padding};
}

template <class Op>
numerics::Bags bags_of(const Op& op, std::int64_t count) {
  const bool has_offsets = op.offsets.present();
  return {.offsets = integers_of(op.offsets),
          .offset_count = has_offsets ? op.offsets.numel() : 0,
          .length = has_offsets ? 0 : op.ids.size(1),
          .count = count,
          .ids = op.ids.numel(),
          .weights = {numerics::start_of<const AnyFloat>(op.per_sample_weights),
                      map_of(op.per_sample_weights)},
          .mode = op.mode};
}

numerics::TableUpdate update_of(const RowUpdate& update) {
  numerics::TableUpdate result{};
  if (!update.weight.present()) return result;
  auto& state = result.state;
  numerics::RowSettings& settings = result.settings;
  state.weight = rows_of<AnyFloat>(update.weight);
  state.master = rows_of<float>(update.master_weight);
  state.first_moment = state.second_moment = {nullptr, 0, 1};
  state.optimizer = static_cast<numerics::RowOptimizer>(update.optimizer.index());
  settings.learning_rate =
      std::visit([](const auto& optimizer) { return optimizer.learning_rate; }, update.optimizer);
  if (const auto* adagrad = std::get_if<RowAdagrad>(&update.optimizer)) {
    state.second_moment = rows_of<float>(adagrad->sum);
    settings.lr_decay = adagrad->lr_decay;
    settings.eps = adagrad->eps;
  } else if (const auto* adam = std::get_if<RowAdam>(&update.optimizer)) {
    state.first_moment = rows_of<float>(adam->exp_avg);
    state.second_moment = rows_of<float>(adam->exp_avg_sq);
    settings.beta1 = adam->beta1;
    settings.beta2 = adam->beta2;
    settings.eps = adam->eps;
  }
  settings.loss_scale = update.loss_scale;
  settings.maximize = update.maximize;
  result.control = numerics::control_of(update);
  result.wanted = true;
  return result;
}

numerics::SparseTableGradient sparse_of(const SparseGradient& sparse) {
  if (!sparse.count.present()) return {};
  return {sparse.rows.data(), sparse.rows.stride(0), rows_of<AnyFloat>(sparse.values),
          sparse.count.data<std::int64_t>(), sparse.rows.dtype() == DType::i64};
}

/// `rows` stands in if no form of the table's gradient is given.
template <class Op>
numerics::TableGradientProblem table_gradient_of(const Op& op, std::int64_t rows) {
  if (op.grad_weight.present()) rows = op.grad_weight.size(0);
  if (op.sparse.count.present()) rows = op.sparse.table_rows;
  if (op.update.weight.present()) rows = op.update.weight.size(0);
  return {.lookup = lookup_of(op.ids, rows, op.padding_idx),
          .grad_y = batch_rows_of<const AnyFloat>(op.grad_y),
          .dense = {rows_of<AnyFloat>(op.grad_weight), op.grad_weight.present(),
                    op.grad_weight.accumulate},
          .sparse = sparse_of(op.sparse),
          .update = update_of(op.update),
          .width = static_cast<int>(op.grad_y.size(-1)),
          .scale_by_frequency = op.scale_grad_by_freq,
          .has_bags = false,
          .bags = {},
          .max_positions = {nullptr, 0, 1},
          .sample_weights = {}};
}

template <class Op>
std::string_view table_gradient_refusal(const Op& op, Floats floats) {
  std::string_view refusal;
  if (const auto* adagrad = std::get_if<RowAdagrad>(&op.update.optimizer))
    refusal = unless_f32(f32_optimizer_state, adagrad->sum);
  if (const auto* adam = std::get_if<RowAdam>(&op.update.optimizer))
    refusal = unless_f32(f32_optimizer_state, adam->exp_avg, adam->exp_avg_sq);
  return first_reason(
      unless_among(floats, op.grad_y, op.grad_weight, op.sparse.values, op.update.weight), refusal,
      unless_f32(f32_optimizer_state, op.update.master_weight));
}

}  // namespace

template <>
std::string_view dtype_refusal(const EmbeddingForward& op, Floats floats) {
  return unless_among(floats, op.weight, op.y);
}

template <>
std::string_view dtype_refusal(const EmbeddingBackward& op, Floats floats) {
  return table_gradient_refusal(op, floats);
}

template <>
std::string_view dtype_refusal(const EmbeddingRenorm& op, Floats floats) {
  return unless_among(floats, op.weight);
}

template <>
std::string_view dtype_refusal(const EmbeddingBagForward& op, Floats floats) {
  return unless_among(floats, op.weight, op.y, op.per_sample_weights);
}

template <>
std::string_view dtype_refusal(const EmbeddingBagBackward& op, Floats floats) {
  const std::string_view refusal =
      unless_among(floats, op.weight, op.per_sample_weights, op.grad_per_sample_weights);
  return refusal.empty() ? table_gradient_refusal(op, floats) : refusal;
}

numerics::GatherProblem problem_of(const EmbeddingForward& op) {
  return {lookup_of(op.ids, op.weight.size(0)), rows_of<const AnyFloat>(op.weight),
          batch_rows_of<AnyFloat>(op.y), static_cast<int>(op.weight.size(1))};
}

numerics::TableGradientProblem problem_of(const EmbeddingBackward& op) {
  return table_gradient_of(op, 0);
}

numerics::RenormProblem problem_of(const EmbeddingRenorm& op) {
  return {lookup_of(op.ids, op.weight.size(0)), rows_of<AnyFloat>(op.weight), op.max_norm,
          static_cast<float>(op.norm_type), static_cast<int>(op.weight.size(1))};
}

numerics::BagProblem problem_of(const EmbeddingBagForward& op) {
  return {.lookup = lookup_of(op.ids, op.weight.size(0), op.padding_idx),
          .bags = bags_of(op, op.y.size(0)),
          .weight = rows_of<const AnyFloat>(op.weight),
          .y = rows_of<AnyFloat>(op.y),
          .max_positions = rows_of<std::int32_t>(op.max_positions),
          .width = static_cast<int>(op.weight.size(1))};
}

numerics::TableGradientProblem problem_of(const EmbeddingBagBackward& op) {
  auto problem = table_gradient_of(op, op.weight.present() ? op.weight.size(0) : 0);
  problem.has_bags = true;
  problem.bags = bags_of(op, op.grad_y.size(0));
  problem.max_positions = rows_of<const std::int32_t>(op.max_positions);
  if (const Gradient& gradient = op.grad_per_sample_weights; gradient.present()) {
    problem.sample_weights = {
        .weight = rows_of<const AnyFloat>(op.weight),
        .gradient = {numerics::start_of<AnyFloat>(gradient), map_of(gradient)},
        .wanted = true,
        .accumulate = gradient.accumulate};
  }
  return problem;
}

}  // namespace dlops::core
