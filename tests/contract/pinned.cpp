// Changing a problem here changes its hash, and so hides a change to the numerics: add new ones.

#include "contract/pinned.hpp"

#include <map>

#include "contract/contract.hpp"
#include "support/ids.hpp"
#include "support/lstm.hpp"
#include "support/text.hpp"

namespace dlops::test {
namespace {

Pinned gemm(const char* name, std::int64_t m, std::int64_t n, std::int64_t k, double size = 1) {
  return {name, [=](Stage& stage, Rng& rng) {
            return Gemm{.a = stage.input("a", uniform(rng, {m, k}, -size, size)),
                        .b = stage.input("b", uniform(rng, {k, n}, -size, size)),
                        .c = stage.output("c", {m, n})};
          }};
}

AnyOp batched_gemm(Stage& stage, Rng& rng) {
  return Gemm{.a = stage.input("a", uniform(rng, {2, 1, 300, 5})),
              .b = stage.input("b", uniform(rng, {3, 1, 300})),
              .c = stage.update("c", uniform(rng, {2, 3, 5, 1})),
              .alpha = 0.3,
              .beta = -1.7,
              .transpose_a = true,
              .transpose_b = true};
}

Pinned dense_forward(const char* name, Activation activation) {
  return {text("dense_forward_", name), [=](Stage& stage, Rng& rng) {
            return DenseForward{.x = stage.input("x", uniform(rng, {3, 1, 3, 270})),
                                .weight = stage.input("weight", uniform(rng, {21, 270})),
                                .bias = stage.input("bias", uniform(rng, {21})),
                                .y = stage.output("y", {3, 1, 3, 21}),
                                .activation = activation,
                                .preactivation = stage.output("preactivation", {3, 1, 3, 21})};
          }};
}

Pinned dense_backward(const char* name, Activation activation) {
  return {text("dense_backward_", name), [=](Stage& stage, Rng& rng) {
            return DenseBackward{
                .x = stage.input("x", uniform(rng, {300, 6})),
                .weight = stage.input("weight", uniform(rng, {9, 6})),
                .y = stage.input("y", uniform(rng, {300, 9})),
                .grad_y = stage.input("grad_y", uniform(rng, {300, 9})),
                .grad_x = stage.output("grad_x", {300, 6}),
                .grad_weight = accumulate(stage.update("grad_weight", uniform(rng, {9, 6}))),
                .grad_bias = stage.output("grad_bias", {9}),
                .activation = activation,
                .preactivation = stage.input("preactivation", uniform(rng, {300, 9}, -15, 15))};
          }};
}

AnyOp cross_entropy_of_labels(Stage& stage, Rng& rng) {
  return CrossEntropy{
      .logits = stage.input("logits", uniform(rng, {37, 10, 3}, -50, 50)),
      .target = stage.input("target", whole_numbers(rng, {37, 3}, 0, 9, DType::i64)),
      .loss = stage.output("loss", {1}),
      .grad_logits = stage.output("grad_logits", {37, 10, 3}),
      .class_weight = stage.input("class_weight", uniform(rng, {10}, 0.5, 2)),
      .ignore_index = 4,
      .label_smoothing = 0.1,
      .loss_scale = 1000};
}

AnyOp cross_entropy_of_probabilities(Stage& stage, Rng& rng) {
  return CrossEntropy{.logits = stage.input("logits", uniform(rng, {3, 4200}, -5, 5)),
                      .target = stage.input("target", uniform(rng, {3, 4200}, 0, 0x1p-11)),
                      .loss = stage.output("loss", {3}),
                      .grad_logits = stage.output("grad_logits", {3, 4200}),
                      .reduction = Reduction::none,
                      .grad_loss = stage.input("grad_loss", uniform(rng, {3})),
                      .grad_target = stage.output("grad_target", {3, 4200})};
}

AnyOp mse(Stage& stage, Rng& rng) {
  return MseLoss{.input = stage.input("input", uniform(rng, {70, 131})),
                 .target = stage.input("target", uniform(rng, {70, 131})),
                 .loss = stage.output("loss", {}),
                 .grad_input = stage.output("grad_input", {70, 131}),
                 .divisor = 77.7,
                 .grad_target = accumulate(stage.update("grad_target", uniform(rng, {70, 131})))};
}

AnyOp nll(Stage& stage, Rng& rng) {
  return NllLoss{.input = stage.input("input", uniform(rng, {37, 10, 3}, -9, 0)),
                 .target = stage.input("target", whole_numbers(rng, {37, 3}, 0, 9, DType::i32)),
                 .loss = stage.output("loss", {}),
                 .grad_input = stage.output("grad_input", {37, 10, 3}),
                 .class_weight = stage.input("class_weight", uniform(rng, {10}, 0.5, 2)),
                 .ignore_index = 4,
                 .loss_scale = 1000};
}

AnyOp bce(Stage& stage, Rng& rng) {
  return BceWithLogits{
      .logits = stage.input("logits", uniform(rng, {23, 131}, -20, 20)),
      .target = stage.input("target", uniform(rng, {23, 131}, 0, 1)),
      .loss = stage.output("loss", {}),
      .grad_logits = stage.output("grad_logits", {23, 131}),
      .weight = stage.input("weight", uniform(rng, {23, 1}, 0.5, 2)),
      .pos_weight = stage.input("pos_weight", uniform(rng, {131}, 0.5, 2)),
      .loss_scale = 1000,
      .grad_target = accumulate(stage.update("grad_target", uniform(rng, {23, 131})))};
}

AnyOp activation_forward(Stage& stage, Rng& rng) {
  return ActivationForward{.x = stage.input("x", uniform(rng, {33, 1, 31}, -15, 15)),
                           .y = stage.output("y", {33, 1, 31}),
                           .activation = Activation::gelu};
}

AnyOp activation_backward(Stage& stage, Rng& rng) {
  return ActivationBackward{.y = stage.input("y", uniform(rng, {33, 31})),
                            .grad_y = stage.input("grad_y", uniform(rng, {33, 31})),
                            .grad_x = accumulate(stage.update("grad_x", uniform(rng, {33, 31}))),
                            .activation = Activation::tanh};
}

AnyOp log_softmax_forward(Stage& stage, Rng& rng) {
  return LogSoftmaxForward{.x = stage.input("x", uniform(rng, {3, 1100}, -9, 9)),
                           .y = stage.output("y", {3, 1100})};
}

AnyOp log_softmax_backward(Stage& stage, Rng& rng) {
  return LogSoftmaxBackward{.y = stage.input("y", uniform(rng, {2, 70, 19}, -9, 0)),
                            .grad_y = stage.input("grad_y", uniform(rng, {2, 70, 19})),
                            .grad_x = stage.output("grad_x", {2, 70, 19}),
                            .axis = 1};
}

AnyOp mean_over_two_axes(Stage& stage, Rng& rng) {
  return Sum{.x = stage.input("x", uniform(rng, {13, 5, 70})),
             .y = accumulate(stage.update("y", uniform(rng, {5, 1}))),
             .mean = true};
}

const std::array parameter_shapes{Dims{45, 101}, Dims{1, 7}, Dims{0}, Dims{}};

Pinned clip(const char* name, Norm norm) {
  return {name, [=](Stage& stage, Rng& rng) {
            std::vector<TensorView> gradients;
            for (const Dims& shape : parameter_shapes) {
              gradients.push_back(stage.update("gradient", uniform(rng, shape)));
            }
            return ClipGradNorm{.gradients = stage.keep(gradients),
                                .max_norm = 0.1,
                                .norm = stage.output("norm", {}),
                                .norm_type = norm,
                                .loss_scale = 3};
          }};
}

AnyOp sgd(Stage& stage, Rng& rng) {
  std::vector<SgdParameter> parameters;
  for (const Dims& shape : parameter_shapes) {
    parameters.push_back({stage.update("weight", uniform(rng, shape)),
                          stage.input("gradient", uniform(rng, shape)),
                          stage.update("momentum_buffer", uniform(rng, shape))});
  }
  return Sgd{.parameters = stage.keep(parameters),
             .learning_rate = 0.1,
             .momentum = 0.9,
             .weight_decay = 0.01,
             .nesterov = true,
             .loss_scale = 3};
}

AnyOp adamw(Stage& stage, Rng& rng) {
  std::vector<AdamWParameter> parameters;
  for (const Dims& shape : parameter_shapes) {
    parameters.push_back({stage.update("weight", uniform(rng, shape)),
                          stage.input("gradient", uniform(rng, shape)),
                          stage.update("exp_avg", uniform(rng, shape)),
                          stage.update("exp_avg_sq", uniform(rng, shape, 0, 1))});
  }
  parameters[1].max_exp_avg_sq = stage.update("max_exp_avg_sq", uniform(rng, {1, 7}, 0, 1));
  return AdamW{.parameters = stage.keep(parameters),
               .step = stage.update("step", filled({}, 41, DType::i64)),
               .learning_rate = 0.03,
               .skip_nonfinite = true,
               .skipped = stage.output("skipped", {}, DType::i32)};
}

AnyOp adagrad(Stage& stage, Rng& rng) {
  std::vector<AdagradParameter> parameters;
  for (const Dims& shape : parameter_shapes) {
    parameters.push_back({stage.update("weight", uniform(rng, shape)),
                          stage.input("gradient", uniform(rng, shape)),
                          stage.update("sum", uniform(rng, shape, 0, 1))});
  }
  return Adagrad{.parameters = stage.keep(parameters),
                 .step = stage.update("step", filled({}, 41, DType::i64)),
                 .learning_rate = 0.1,
                 .lr_decay = 0.01,
                 .weight_decay = 0.01,
                 .loss_scale = 3};
}

constexpr RandomKey key{.seed = 0x0123'4567'89AB'CDEF, .call = 0x5'0000'0007, .layer = 11};

AnyOp dropout(Stage& stage, Rng& rng) {
  return Dropout{.x = stage.input("x", uniform(rng, {4, 5, 3, 7})),
                 .y = stage.output("y", {4, 5, 3, 7}),
                 .p = 0.3,
                 .key = key,
                 .axes = DropoutAxes::step_sample,
                 .first_sample = 0xFFFF'FFFE,
                 .first_step = 9};
}

AnyOp fill_uniform(Stage& stage, Rng& /*rng*/) {
  return FillUniform{.out = stage.output("out", {33, 31}), .low = -0.1, .high = 0.7, .key = key};
}

AnyOp fill_normal(Stage& stage, Rng& /*rng*/) {
  return FillNormal{.out = stage.output("out", {33, 31}), .mean = 0.1, .stddev = 0.7, .key = key};
}

AnyOp copy(Stage& stage, Rng& rng) {
  return Copy{.source = stage.input("source", uniform(rng, {5, 1, 7})),
              .destination = stage.output("destination", {5, 1, 7})};
}

AnyOp fill(Stage& stage, Rng& /*rng*/) {
  return Fill{.out = stage.output("out", {5, 1, 7}), .value = 1e-40};
}

AnyOp chained_checksum(Stage& stage, Rng& rng) {
  return Checksum{.input = stage.input("input", random_bits(rng, {50, 1, 700}, DType::f32)),
                  .out = stage.update("out", filled({}, 5, DType::i64)),
                  .seed = 7,
                  .chain = true};
}

AnyOp embedding_forward(Stage& stage, Rng& rng) {
  return EmbeddingForward{.ids = stage.input("ids", zipf_ids(rng, {3, 1, 11}, 20)),
                          .weight = stage.input("weight", uniform(rng, {20, 12})),
                          .y = stage.output("y", {3, 1, 11, 12})};
}

/// Its most frequent row takes three levels of the row sum.
AnyOp embedding_backward(Stage& stage, Rng& rng) {
  return EmbeddingBackward{
      .ids = stage.input("ids", zipf_ids(rng, {3, 4000}, 6, DType::i32)),
      .grad_y = stage.input("grad_y", uniform(rng, {3, 4000, 2})),
      .grad_weight = accumulate(stage.update("grad_weight", uniform(rng, {6, 2}))),
      .sparse = {.table_rows = 6,
                 .rows = stage.update("rows", Array{{6}, DType::i64}),
                 .values = stage.update("values", Array{{6, 2}}),
                 .count = stage.output("count", {}, DType::i64)},
      .padding_idx = -2,
      .scale_grad_by_freq = true};
}

using RowOptimizer = decltype(RowUpdate::optimizer);

Pinned row_update(const char* name, RowOptimizer (*optimizer)(Stage&, Rng&, const Dims&)) {
  return {name, [=](Stage& stage, Rng& rng) {
            const Dims table{90, 8};
            return EmbeddingBackward{
                .ids = stage.input("ids", zipf_ids(rng, {300}, 90)),
                .grad_y = stage.input("grad_y", uniform(rng, {300, 8})),
                .update = {.weight = stage.update("weight", uniform(rng, table)),
                           .optimizer = optimizer(stage, rng, table),
                           .step = stage.update("step", filled({}, 41, DType::i64)),
                           .loss_scale = 3,
                           .skip_nonfinite = true,
                           .skipped = stage.output("skipped", {}, DType::i32)}};
          }};
}

RowOptimizer row_sgd(Stage& /*stage*/, Rng& /*rng*/, const Dims& /*table*/) { return RowSgd{0.1}; }

RowOptimizer row_adagrad(Stage& stage, Rng& rng, const Dims& table) {
  return RowAdagrad{.sum = stage.update("sum", uniform(rng, table, 0, 1)), .lr_decay = 0.01};
}

RowOptimizer row_adam(Stage& stage, Rng& rng, const Dims& table) {
  return RowAdam{.exp_avg = stage.update("exp_avg", uniform(rng, table)),
                 .exp_avg_sq = stage.update("exp_avg_sq", uniform(rng, table, 0, 1)),
                 .learning_rate = 0.03};
}

Pinned renorm(const char* name, double max_norm, double norm_type) {
  return {name, [=](Stage& stage, Rng& rng) {
            return EmbeddingRenorm{.ids = stage.input("ids", zipf_ids(rng, {40}, 20)),
                                   .weight = stage.update("weight", uniform(rng, {20, 70})),
                                   .max_norm = max_norm,
                                   .norm_type = norm_type};
          }};
}

/// 600 ids in 7 bags, on a table of 30 rows.
template <class Op>
Op bags(Stage& stage, Rng& rng, BagMode mode) {
  Op op{.ids = stage.input("ids", zipf_ids(rng, {600}, 30)),
        .offsets = stage.input("offsets", growing_bags(7, 600, DType::i32)),
        .mode = mode,
        .padding_idx = 2};
  if (mode == BagMode::sum) op.per_sample_weights = stage.input("factors", uniform(rng, {600}));
  return op;
}

Pinned bag_forward(const char* name, BagMode mode) {
  return {text("embedding_bag_forward_", name), [=](Stage& stage, Rng& rng) {
            auto op = bags<EmbeddingBagForward>(stage, rng, mode);
            op.weight = stage.input("weight", uniform(rng, {30, 12}));
            op.y = stage.output("y", {7, 12});
            if (mode == BagMode::max)
              op.max_positions = stage.output("positions", {7, 12}, DType::i32);
            return op;
          }};
}

Pinned bag_backward(const char* name, BagMode mode) {
  return {text("embedding_bag_backward_", name), [=](Stage& stage, Rng& rng) {
            auto op = bags<EmbeddingBagBackward>(stage, rng, mode);
            op.grad_y = stage.input("grad_y", uniform(rng, {7, 12}));
            op.grad_weight = stage.output("grad_weight", {30, 12});
            if (mode == BagMode::sum) {
              op.weight = stage.input("weight", uniform(rng, {30, 12}));
              op.grad_per_sample_weights = stage.output("grad_factors", {600});
            } else if (mode == BagMode::max) {
              const Array starts = growing_bags(7, 600);
              Array positions = whole_numbers(rng, {7, 12}, 0, 11, DType::i32);
              for (int i = 0; i < 7 * 12; ++i) positions.set(i, starts[i / 12] + positions[i]);
              op.max_positions = stage.input("positions", positions);
              op.padding_idx.reset();
            }
            return op;
          }};
}

/// Either three chains of hidden units, or every option.
Pinned lstm(const char* name, bool has_options, bool backward) {
  return {name, [=](Stage& stage, Rng& rng) -> AnyOp {
            LstmProblem problem{
                has_options ? LstmShape{4, 3, 5, 18, 2, 7, true, true} : LstmShape{3, 2, 3, 132},
                rng};
            if (has_options) {
              problem.set_lengths(array_of({3}, {3, 0, 4}, DType::i32));
              problem.options = {.dropout = 0.3, .key = key, .first_sample = 2, .first_step = 9};
            }
            if (backward) return problem.backward_on(stage, problem.finished_on(stage));
            return problem.forward_on(stage);
          }};
}

std::vector<Pinned> all_problems() {
  std::vector<Pinned> all{gemm("gemm_one_chain", 17, 19, 100),
                          gemm("gemm_one_group", 70, 66, 700),
                          gemm("gemm_three_groups", 3, 5, 8500),
                          gemm("gemm_denormal", 96, 130, 100, 0x1p-66),
                          {"gemm_batched", batched_gemm},
                          {"cross_entropy_of_labels", cross_entropy_of_labels},
                          {"cross_entropy_of_probabilities", cross_entropy_of_probabilities},
                          {"mse", mse},
                          clip("clip_l2", Norm::l2),
                          clip("clip_l1", Norm::l1),
                          clip("clip_max", Norm::max),
                          {"sgd", sgd},
                          {"adamw", adamw},
                          {"dropout", dropout},
                          {"fill_uniform", fill_uniform},
                          {"fill_normal", fill_normal},
                          {"copy", copy},
                          {"fill", fill}};
  using enum Activation;
  for (const auto& [name, activation] : {std::pair{"none", none},
                                         {"relu", relu},
                                         {"gelu", gelu},
                                         {"gelu_tanh", gelu_tanh},
                                         {"tanh", tanh},
                                         {"sigmoid", sigmoid}}) {
    all.push_back(dense_forward(name, activation));
    all.push_back(dense_backward(name, activation));
  }
  all.insert(all.end(), {{"embedding_forward", embedding_forward},
                         {"embedding_backward", embedding_backward},
                         row_update("embedding_sgd", row_sgd),
                         row_update("embedding_adagrad", row_adagrad),
                         row_update("embedding_adam", row_adam),
                         renorm("embedding_renorm_2", 4.8, 2),
                         renorm("embedding_renorm_3", 2.6, 3)});
  for (const auto& [name, mode] :
       {std::pair{"sum", BagMode::sum}, {"mean", BagMode::mean}, {"max", BagMode::max}}) {
    all.push_back(bag_forward(name, mode));
    all.push_back(bag_backward(name, mode));
  }
  all.insert(all.end(), {lstm("lstm_forward", false, false),
                         lstm("lstm_backward", false, true),
                         lstm("lstm_forward_options", true, false),
                         lstm("lstm_backward_options", true, true),
                         {"checksum", chained_checksum},
                         {"nll", nll},
                         {"bce", bce},
                         {"activation_forward", activation_forward},
                         {"activation_backward", activation_backward},
                         {"log_softmax_forward", log_softmax_forward},
                         {"log_softmax_backward", log_softmax_backward},
                         {"mean_over_two_axes", mean_over_two_axes},
                         {"adagrad", adagrad}});
  return all;
}

}  // namespace

AnyOp Pinned::on(Stage& stage) const {
  Rng rng{0};
  return build(stage, rng);
}

std::uint64_t Pinned::committed_hash() const {
  static const std::map<std::string, std::uint64_t> hashes{
#include "contract/hashes.inc"
  };
  if (!hashes.contains(name)) throw Mismatch("hashes.inc has no entry for " + name);
  return hashes.at(name);
}

const std::vector<Pinned>& pinned_problems() {
  static const std::vector<Pinned> problems = all_problems();
  return problems;
}

std::uint64_t hash_of(const Results& results) {
  std::uint64_t hash = 0;
  for (const Result& result : results) hash = contract::checksum(result.values, hash);
  return hash;
}

}  // namespace dlops::test
