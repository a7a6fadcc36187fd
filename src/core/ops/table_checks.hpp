#pragma once

// The checks that Embedding and EmbeddingBag share.

#include "core/checker.hpp"
#include "dlops/ops/embedding.hpp"

namespace dlops::core {

/// An input of i32 or i64, within `max_ids`.
bool check_indices(const char* field, const ConstTensorView& view, Checker& checker,
                   Need need = Need::required);

/// The shape and dtype of a table that the checker has already been given.
void check_table(const char* field, const ConstTensorView& table, const Checker& checker);

void check_padding(std::optional<std::int64_t> padding_idx, std::int64_t rows, Checker& checker);

struct TableGradientForms {
  const Gradient& dense;
  const SparseGradient& sparse;
  const RowUpdate& update;
};

/// Returns the table's rows, if they were known or a form gives them.
std::optional<std::int64_t> check_forms(const TableGradientForms& forms, const ConstTensorView& ids,
                                        std::int64_t width, std::optional<std::int64_t> rows,
                                        Checker& checker);

}  // namespace dlops::core
