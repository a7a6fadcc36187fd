#include "core/ops/table_checks.hpp"

#include <algorithm>

namespace dlops::core {

namespace {

void check_integers(const char* field, DType dtype, const Checker& checker) {
  if (!is_integer(dtype)) checker.fail(field, "must be i32 or i64, not {}", to_string(dtype));
}

void check_sparse(const SparseGradient& sparse, std::int64_t ids, std::int64_t width,
                  Checker& checker) {
  if (sparse.table_rows < 0 || sparse.table_rows > max_table_rows ||
      (sparse.table_rows == 0 && ids > 0)) {
    checker.fail("sparse.table_rows", "must be between {} and {}, not {}", ids > 0 ? 1 : 0,
                 max_table_rows, sparse.table_rows);
  }
  checker.output("sparse.rows", sparse.rows);
  check_integers("sparse.rows", sparse.rows.dtype(), checker);
  const std::int64_t most_touched = std::min(ids, sparse.table_rows);
  if (sparse.rows.rank() != 1 || sparse.rows.numel() < most_touched) {
    checker.fail("sparse.rows", "has shape {}, but needs one axis with room for {} rows",
                 to_string(sparse.rows.shape()), most_touched);
  }
  if (sparse.rows.dtype() == DType::i32 &&
      sparse.table_rows - 1 > std::numeric_limits<std::int32_t>::max()) {
    checker.fail("sparse.rows", "must be i64 for a table of {} rows", sparse.table_rows);
  }
  checker.output("sparse.values", sparse.values, {sparse.rows.numel(), width});
  checker.single_output("sparse.count", sparse.count, DType::i64, Need::required);
}

void check_update(const RowUpdate& update, const ConstTensorView& ids, Checker& checker) {
  const auto check_state = [&](const char* field, const TensorView& state) {
    checker.update(field, state, update.weight.shape());
    checker.only_rows(state, ids);
  };
  checker.master_weight("update.master_weight", update.master_weight, update.weight);
  checker.only_rows(update.master_weight, ids);
  bool needs_step = false;
  std::visit(
      [&](const auto& optimizer) {
        checker.scalar("learning_rate", optimizer.learning_rate, non_negative);
      },
      update.optimizer);
  if (const auto* adagrad = std::get_if<RowAdagrad>(&update.optimizer)) {
    check_state("sum", adagrad->sum);
    checker.number("lr_decay", adagrad->lr_decay, non_negative);
    checker.scalar("eps", adagrad->eps, non_negative);
    needs_step = adagrad->lr_decay != 0;
  } else if (const auto* adam = std::get_if<RowAdam>(&update.optimizer)) {
    check_state("exp_avg", adam->exp_avg);
    check_state("exp_avg_sq", adam->exp_avg_sq);
    checker.scalar("beta1", adam->beta1, decay_rate);
    checker.scalar("beta2", adam->beta2, decay_rate);
    checker.scalar("eps", adam->eps, non_negative);
    needs_step = true;
  }
  checker.needed_for("RowAdam and lr_decay", needs_step, "step", update.step);
  checker.step(update.step, Need::optional);
  checker.scalar("loss_scale", update.loss_scale, positive);
  checker.option("maximize", update.maximize);
  checker.option("skip_nonfinite", update.skip_nonfinite);
  checker.single_output("skipped", update.skipped, DType::i32, Need::optional);
}

}  // namespace

bool check_indices(const char* field, const ConstTensorView& view, Checker& checker, Need need) {
  if (!checker.input(field, view, need)) return false;
  check_integers(field, view.dtype(), checker);
  if (view.numel() > max_ids)
    checker.fail(field, "has {} elements, but the limit is {}", view.numel(), max_ids);
  return true;
}

void check_table(const char* field, const ConstTensorView& table, const Checker& checker) {
  checker.real(field, table);
  if (table.rank() != 2)
    checker.fail(field, "has shape {}, but must be [rows, width]", to_string(table.shape()));
  if (table.size(0) > max_table_rows || table.size(1) > max_ids) {
    checker.fail(field, "has shape {}, but the limits are {} rows and {} columns",
                 to_string(table.shape()), max_table_rows, max_ids);
  }
}

void check_padding(std::optional<std::int64_t> padding_idx, std::int64_t rows, Checker& checker) {
  if (padding_idx && (*padding_idx < -rows || *padding_idx >= rows))
    checker.fail("padding_idx", "is {}, but there are {} rows", *padding_idx, rows);
  checker.option("padding_idx", padding_idx.has_value());
}

std::optional<std::int64_t> check_forms(const TableGradientForms& forms, const ConstTensorView& ids,
                                        std::int64_t width, std::optional<std::int64_t> rows,
                                        Checker& checker) {
  if (width > max_ids)
    checker.fail("grad_y", "has {} columns, but the limit is {}", width, max_ids);
  const auto check_form = [&](const char* field, const auto& table, Need need) {
    if (!checker.output(field, table, need)) return false;
    check_table(field, table, checker);
    rows = rows.value_or(table.size(0));
    checker.shape(field, table, {*rows, width});
    return true;
  };
  const auto& [dense, sparse, update] = forms;
  check_form("grad_weight", dense, Need::optional);
  checker.only_rows(dense, ids);
  // Without the weight, the rest of an update would be ignored silently.
  const bool has_update = update.optimizer.index() != 0 || update.step.present() ||
                          update.skipped.present() || update.master_weight.present();
  if (check_form("update.weight", update.weight, has_update ? Need::required : Need::optional)) {
    checker.also_reads(update.weight);
    checker.only_rows(update.weight, ids);
    check_update(update, ids, checker);
  }
  if (sparse.rows.present() || sparse.values.present() || sparse.count.present()) {
    if (rows && *rows != sparse.table_rows) {
      checker.fail("sparse.table_rows", "is {}, but the other arguments call for {}",
                   sparse.table_rows, *rows);
    }
    check_sparse(sparse, ids.numel(), width, checker);
    rows = sparse.table_rows;
  }
  return rows;
}

}  // namespace dlops::core
