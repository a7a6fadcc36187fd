#pragma once

// The op of each of the self-test's problems, with its tensors on a stage.
//
// Tensors are staged in braced lists or in statements of their own. The order in which a function's
// arguments are evaluated depends on the compiler, and the answers would too.

#include <array>
#include <dlops/ops/activation.hpp>
#include <dlops/ops/checksum.hpp>
#include <dlops/ops/clip.hpp>
#include <dlops/ops/copy.hpp>
#include <dlops/ops/dense.hpp>
#include <dlops/ops/dropout.hpp>
#include <dlops/ops/embedding_bag.hpp>
#include <dlops/ops/gemm.hpp>
#include <dlops/ops/log_softmax.hpp>
#include <dlops/ops/loss.hpp>
#include <dlops/ops/lstm.hpp>
#include <dlops/ops/optimizer.hpp>
#include <dlops/ops/sum.hpp>

#include "stage.hpp"

namespace command::calls {

using namespace dlops;

enum class Transposed : std::uint8_t { neither, a, b, both };

inline Gemm gemm(Stage& stage, int m, int n, int k, Transposed transposed) {
  const bool transpose_a = transposed == Transposed::a || transposed == Transposed::both;
  const bool transpose_b = transposed == Transposed::b || transposed == Transposed::both;
  return {.a = stage.factor(transpose_a ? Dims{k, m} : Dims{m, k}),
          .b = stage.factor(transpose_b ? Dims{n, k} : Dims{k, n}),
          .c = stage.output({m, n}),
          .transpose_a = transpose_a,
          .transpose_b = transpose_b};
}

inline Gemm batched_gemm(Stage& stage) {
  return {.a = stage.input({3, 19, 70}),
          .b = stage.input({3, 70, 37}),
          .c = stage.updated(stage.input({3, 19, 37})),
          .alpha = 0.75,
          .beta = -1.5};
}

inline constexpr int dense_batch = 37;
inline constexpr int dense_in = 270;
inline constexpr int dense_out = 75;

inline DenseForward dense_forward(Stage& stage, Activation activation) {
  return {.x = stage.factor({dense_batch, dense_in}),
          .weight = stage.factor({dense_out, dense_in}, -0.25F, 0.25F),
          .bias = stage.input({dense_out}),
          .y = stage.output({dense_batch, dense_out}),
          .activation = activation,
          .preactivation = stage.output({dense_batch, dense_out})};
}

inline DenseBackward dense_backward(Stage& stage, Activation activation) {
  return {.x = stage.factor({dense_batch, dense_in}),
          .weight = stage.factor({dense_out, dense_in}),
          .y = stage.input({dense_batch, dense_out}),
          .grad_y = stage.factor({dense_batch, dense_out}),
          .grad_x = stage.output({dense_batch, dense_in}),
          .grad_weight = accumulate(stage.updated(stage.input({dense_out, dense_in}))),
          .grad_bias = stage.output({dense_out}),
          .activation = activation,
          .preactivation = stage.input({dense_batch, dense_out}, -4, 4)};
}

inline constexpr int table_rows = 700;
inline constexpr int table_width = 36;
inline constexpr Dims table{table_rows, table_width};

inline EmbeddingForward embedding_forward(Stage& stage) {
  return {.ids = stage.indices({9, 33}, table_rows),
          .weight = stage.input(table),
          .y = stage.output({9, 33, table_width})};
}

inline EmbeddingBackward embedding_backward(Stage& stage, int ids) {
  return {.ids = stage.indices({ids}, table_rows),
          .grad_y = stage.input({ids, table_width}),
          .grad_weight = stage.output(table),
          .sparse = {.table_rows = table_rows,
                     .rows = stage.output({table_rows}, DType::i64),
                     .values = stage.output(table),
                     .count = stage.output({1}, DType::i64)},
          .padding_idx = 3};
}

inline EmbeddingBackward dense_table_gradient(Stage& stage, int ids, int rows) {
  return {.ids = stage.indices({ids}, rows),
          .grad_y = stage.input({ids, table_width}),
          .grad_weight = stage.output({rows, table_width})};
}

inline EmbeddingBackward embedding_update(Stage& stage) {
  return {.ids = stage.indices({500}, table_rows),
          .grad_y = stage.input({500, table_width}),
          .update = {.weight = stage.updated(stage.input(table)),
                     .optimizer = RowAdam{.exp_avg = stage.updated(stage.input(table)),
                                          .exp_avg_sq = stage.updated(stage.input(table, 0, 1))},
                     .step = stage.updated(stage.sequence(1, 4, 0))}};
}

inline EmbeddingRenorm embedding_renorm(Stage& stage) {
  return {.ids = stage.indices({500}, table_rows),
          .weight = stage.updated(stage.input(table)),
          .max_norm = 3.5};
}

inline constexpr int bags = 41;
inline constexpr int bag_length = 13;
inline constexpr int bag_ids = bags * bag_length;

inline EmbeddingBagForward bag_forward(Stage& stage, BagMode mode) {
  EmbeddingBagForward op{.ids = stage.indices({bag_ids}, table_rows),
                         .offsets = stage.sequence(bags, 0, bag_length - 1),
                         .weight = stage.input(table),
                         .y = stage.output({bags, table_width}),
                         .mode = mode};
  if (mode == BagMode::sum) op.per_sample_weights = stage.input({bag_ids});
  if (mode == BagMode::max) op.max_positions = stage.output({bags, table_width}, DType::i32);
  return op;
}

inline EmbeddingBagBackward bag_backward(Stage& stage, BagMode mode) {
  const EmbeddingBagForward forward = bag_forward(stage, mode);
  stage.run_beforehand(forward);
  EmbeddingBagBackward op{.ids = forward.ids,
                          .offsets = forward.offsets,
                          .grad_y = stage.input({bags, table_width}),
                          .grad_weight = stage.output(table),
                          .mode = mode,
                          .per_sample_weights = forward.per_sample_weights,
                          .max_positions = forward.max_positions,
                          .weight = forward.weight};
  if (mode == BagMode::sum) op.grad_per_sample_weights = stage.output({bag_ids});
  return op;
}

/// Two layers in both directions, over sequences of every length up to `steps`.
inline LstmForward lstm_forward(Stage& stage, int hidden, int width) {
  constexpr int steps = 5;
  constexpr int batch = steps + 1;
  constexpr int in = 11;
  constexpr int cells = 4;
  constexpr float bound = 0.25F;
  auto& weights = stage.keep(std::array<LstmWeights, cells>{});
  for (int cell = 0; cell < cells; ++cell) {
    weights[cell] = {.weight_ih = stage.factor({4 * hidden, cell < 2 ? in : 2 * width}),
                     .weight_hh = stage.factor({4 * hidden, width}, -bound, bound),
                     .bias_ih = stage.input({4 * hidden}),
                     .bias_hh = stage.input({4 * hidden})};
    if (width != hidden) weights[cell].weight_hr = stage.factor({width, hidden}, -bound, bound);
  }
  LstmForward op{.x = stage.factor({steps, batch, in}),
                 .weights = weights,
                 .y = stage.output({steps, batch, 2 * width}, stage.factors()),
                 .h0 = stage.input({cells, batch, width}),
                 .c0 = stage.input({cells, batch, hidden}),
                 .hn = stage.output({cells, batch, width}),
                 .cn = stage.output({cells, batch, hidden}),
                 .lengths = stage.sequence(batch, steps, -1),
                 .bidirectional = true,
                 .dropout = 0.25,
                 .key = {.seed = 1}};
  op.saved = &stage.keep(LstmSaved{.memory = stage.workspace({saved_size(op)})});
  return op;
}

inline LstmBackward lstm_backward(Stage& stage, int hidden, int width) {
  const LstmForward forward = lstm_forward(stage, hidden, width);
  stage.run_beforehand(forward);
  const auto gradient_of = [&](const ConstTensorView& view) {
    return view.present() ? stage.output(view.shape()) : TensorView{};
  };
  auto& gradients = stage.keep(std::vector<LstmGradients>{});
  for (const LstmWeights& cell : forward.weights) {
    gradients.push_back({gradient_of(cell.weight_ih), gradient_of(cell.weight_hh),
                         gradient_of(cell.bias_ih), gradient_of(cell.bias_hh),
                         gradient_of(cell.weight_hr)});
  }
  return {.forward = forward,
          .grad_y = stage.input(forward.y.shape()),
          .grad_hn = stage.input(forward.hn.shape()),
          .grad_cn = stage.input(forward.cn.shape()),
          .grad_x = gradient_of(forward.x),
          .grad_weights = gradients,
          .grad_h0 = gradient_of(forward.h0),
          .grad_c0 = gradient_of(forward.c0)};
}

inline CrossEntropy cross_entropy(Stage& stage, int samples, int classes) {
  return {.logits = stage.input({samples, classes}, -8, 8),
          .target = stage.indices({samples}, classes),
          .loss = stage.output({1}),
          .grad_logits = stage.output({samples, classes}),
          .class_weight = stage.input({classes}, 0.5F, 1.5F),
          .label_smoothing = 0.125};
}

/// For the ops that treat each element alike: several blocks, and no whole number of vectors.
inline constexpr Dims matrix{67, 301};

inline MseLoss mse_loss(Stage& stage) {
  return {.input = stage.input(matrix),
          .target = stage.input(matrix),
          .loss = stage.output({1}),
          .grad_input = stage.output(matrix)};
}

inline NllLoss nll_loss(Stage& stage) {
  return {.input = stage.input(matrix, -8, 0),
          .target = stage.indices({matrix[0]}, matrix[1]),
          .loss = stage.output({1}),
          .grad_input = stage.output(matrix),
          .class_weight = stage.input({matrix[1]}, 0.5F, 1.5F)};
}

inline BceWithLogits bce_with_logits(Stage& stage) {
  return {.logits = stage.input(matrix, -20, 20),
          .target = stage.input(matrix, 0, 1),
          .loss = stage.output({1}),
          .grad_logits = stage.output(matrix),
          .pos_weight = stage.input({matrix[1]}, 0.5F, 1.5F),
          .grad_target = stage.output(matrix)};
}

inline ActivationForward activation_forward(Stage& stage) {
  return {.x = stage.input(matrix, -4, 4),
          .y = stage.output(matrix),
          .activation = Activation::gelu_tanh};
}

inline ActivationBackward activation_backward(Stage& stage) {
  return {.x = stage.input(matrix, -4, 4),
          .grad_y = stage.input(matrix),
          .grad_x = stage.output(matrix),
          .activation = Activation::gelu_tanh};
}

inline LogSoftmaxForward log_softmax_forward(Stage& stage, int axis) {
  return {.x = stage.input(matrix, -8, 8), .y = stage.output(matrix), .axis = axis};
}

inline LogSoftmaxBackward log_softmax_backward(Stage& stage, int axis) {
  return {.y = stage.input(matrix, -8, 0),
          .grad_y = stage.input(matrix),
          .grad_x = stage.output(matrix),
          .axis = axis};
}

inline Sum mean_to(Stage& stage, std::int64_t columns) {
  return {.x = stage.input(matrix), .y = stage.output({columns}), .mean = true};
}

inline ClipGradNorm clip_grad_norm(Stage& stage) {
  const std::array gradients{stage.updated(stage.input(matrix)), stage.updated(stage.input({5}))};
  return {.gradients = stage.keep(gradients), .norm = stage.output({1})};
}

inline Sgd sgd(Stage& stage) {
  const SgdParameter& parameter =
      stage.keep(SgdParameter{.weight = stage.updated(stage.input(matrix)),
                              .gradient = stage.input(matrix),
                              .momentum_buffer = stage.updated(stage.input(matrix))});
  return {.parameters = {&parameter, 1},
          .learning_rate = 0.1,
          .momentum = 0.9,
          .weight_decay = 0.01,
          .nesterov = true};
}

inline AdamW adamw(Stage& stage) {
  const AdamWParameter& parameter =
      stage.keep(AdamWParameter{.weight = stage.updated(stage.input(matrix)),
                                .gradient = stage.input(matrix),
                                .exp_avg = stage.updated(stage.input(matrix)),
                                .exp_avg_sq = stage.updated(stage.input(matrix, 0, 1))});
  return {.parameters = {&parameter, 1},
          .step = stage.updated(stage.sequence(1, 4, 0)),
          .skip_nonfinite = true,
          .skipped = stage.output({1}, DType::i32)};
}

inline Adagrad adagrad(Stage& stage) {
  const AdagradParameter& parameter =
      stage.keep(AdagradParameter{.weight = stage.updated(stage.input(matrix)),
                                  .gradient = stage.input(matrix),
                                  .sum = stage.updated(stage.input(matrix, 0, 1))});
  return {.parameters = {&parameter, 1},
          .step = stage.updated(stage.sequence(1, 4, 0)),
          .lr_decay = 0.1,
          .weight_decay = 0.01};
}

inline Dropout dropout(Stage& stage) {
  return {.x = stage.input(matrix), .y = stage.output(matrix), .p = 0.3, .key = {.seed = 1}};
}

inline FillUniform fill_uniform(Stage& stage) {
  return {.out = stage.output(matrix), .low = -2, .high = 3, .key = {.seed = 1}};
}

inline FillNormal fill_normal(Stage& stage) {
  return {.out = stage.output(matrix), .mean = 1, .stddev = 2, .key = {.seed = 1}};
}

inline Fill fill(Stage& stage) { return {.out = stage.output(matrix), .value = 0.1}; }

inline Copy transposing_copy(Stage& stage) {
  return {.source = stage.input(matrix).transpose(),
          .destination = stage.output({matrix[1], matrix[0]})};
}

inline Checksum seeded_checksum(Stage& stage) {
  return {.input = stage.input(matrix), .out = stage.output({1}, DType::i64), .seed = 7};
}

}  // namespace command::calls
