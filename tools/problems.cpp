// Tensors are staged in braced lists or in statements of their own. The order in which a function's
// arguments are evaluated depends on the compiler, and the answers would too.

#include "problems.hpp"

#include <array>
#include <dlops/ops/checksum.hpp>
#include <dlops/ops/clip.hpp>
#include <dlops/ops/copy.hpp>
#include <dlops/ops/dense.hpp>
#include <dlops/ops/dropout.hpp>
#include <dlops/ops/embedding_bag.hpp>
#include <dlops/ops/gemm.hpp>
#include <dlops/ops/loss.hpp>
#include <dlops/ops/lstm.hpp>
#include <dlops/ops/optimizer.hpp>

namespace command {
namespace {

using namespace dlops;

enum class Transposed : std::uint8_t { neither, a, b, both };

Gemm gemm(Stage& stage, int m, int n, int k, Transposed transposed) {
  const bool transpose_a = transposed == Transposed::a || transposed == Transposed::both;
  const bool transpose_b = transposed == Transposed::b || transposed == Transposed::both;
  return {.a = stage.factor(transpose_a ? Dims{k, m} : Dims{m, k}),
          .b = stage.factor(transpose_b ? Dims{n, k} : Dims{k, n}),
          .c = stage.output({m, n}),
          .transpose_a = transpose_a,
          .transpose_b = transpose_b};
}

Gemm batched_gemm(Stage& stage) {
  return {.a = stage.input({3, 19, 70}),
          .b = stage.input({3, 70, 37}),
          .c = stage.updated(stage.input({3, 19, 37})),
          .alpha = 0.75,
          .beta = -1.5};
}

constexpr int dense_batch = 37;
constexpr int dense_in = 270;
constexpr int dense_out = 75;

DenseForward dense_forward(Stage& stage, Activation activation) {
  return {.x = stage.factor({dense_batch, dense_in}),
          .weight = stage.factor({dense_out, dense_in}, -0.25F, 0.25F),
          .bias = stage.input({dense_out}),
          .y = stage.output({dense_batch, dense_out}),
          .activation = activation,
          .preactivation = stage.output({dense_batch, dense_out})};
}

DenseBackward dense_backward(Stage& stage, Activation activation) {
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

constexpr int table_rows = 700;
constexpr int table_width = 36;
constexpr Dims table{table_rows, table_width};

EmbeddingForward embedding_forward(Stage& stage) {
  return {.ids = stage.indices({9, 33}, table_rows),
          .weight = stage.input(table),
          .y = stage.output({9, 33, table_width})};
}

EmbeddingBackward embedding_backward(Stage& stage, int ids) {
  return {.ids = stage.indices({ids}, table_rows),
          .grad_y = stage.input({ids, table_width}),
          .grad_weight = stage.output(table),
          .sparse = {.table_rows = table_rows,
                     .rows = stage.output({table_rows}, DType::i64),
                     .values = stage.output(table),
                     .count = stage.output({1}, DType::i64)},
          .padding_idx = 3};
}

EmbeddingBackward embedding_update(Stage& stage) {
  return {.ids = stage.indices({500}, table_rows),
          .grad_y = stage.input({500, table_width}),
          .update = {.weight = stage.updated(stage.input(table)),
                     .optimizer = RowAdam{.exp_avg = stage.updated(stage.input(table)),
                                          .exp_avg_sq = stage.updated(stage.input(table, 0, 1))},
                     .step = stage.updated(stage.sequence(1, 4, 0))}};
}

EmbeddingRenorm embedding_renorm(Stage& stage) {
  return {.ids = stage.indices({500}, table_rows),
          .weight = stage.updated(stage.input(table)),
          .max_norm = 3.5};
}

constexpr int bags = 41;
constexpr int bag_length = 13;
constexpr int bag_ids = bags * bag_length;

EmbeddingBagForward bag_forward(Stage& stage, BagMode mode) {
  EmbeddingBagForward op{.ids = stage.indices({bag_ids}, table_rows),
                         .offsets = stage.sequence(bags, 0, bag_length - 1),
                         .weight = stage.input(table),
                         .y = stage.output({bags, table_width}),
                         .mode = mode};
  if (mode == BagMode::sum) op.per_sample_weights = stage.input({bag_ids});
  if (mode == BagMode::max) op.max_positions = stage.output({bags, table_width}, DType::i32);
  return op;
}

EmbeddingBagBackward bag_backward(Stage& stage, BagMode mode) {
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
LstmForward lstm_forward(Stage& stage, int hidden, int width) {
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

LstmBackward lstm_backward(Stage& stage, int hidden, int width) {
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

CrossEntropy cross_entropy(Stage& stage, int samples, int classes) {
  return {.logits = stage.input({samples, classes}, -8, 8),
          .target = stage.indices({samples}, classes),
          .loss = stage.output({1}),
          .grad_logits = stage.output({samples, classes}),
          .class_weight = stage.input({classes}, 0.5F, 1.5F),
          .label_smoothing = 0.125};
}

/// For the ops that treat each element alike: several blocks, and no whole number of vectors.
constexpr Dims matrix{67, 301};

MseLoss mse_loss(Stage& stage) {
  return {.input = stage.input(matrix),
          .target = stage.input(matrix),
          .loss = stage.output({1}),
          .grad_input = stage.output(matrix)};
}

ClipGradNorm clip_grad_norm(Stage& stage) {
  const std::array gradients{stage.updated(stage.input(matrix)), stage.updated(stage.input({5}))};
  return {.gradients = stage.keep(gradients), .norm = stage.output({1})};
}

Sgd sgd(Stage& stage) {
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

AdamW adamw(Stage& stage) {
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

Dropout dropout(Stage& stage) {
  return {.x = stage.input(matrix), .y = stage.output(matrix), .p = 0.3, .key = {.seed = 1}};
}

FillUniform fill_uniform(Stage& stage) {
  return {.out = stage.output(matrix), .low = -2, .high = 3, .key = {.seed = 1}};
}

FillNormal fill_normal(Stage& stage) {
  return {.out = stage.output(matrix), .mean = 1, .stddev = 2, .key = {.seed = 1}};
}

Fill fill(Stage& stage) { return {.out = stage.output(matrix), .value = 0.1}; }

Copy transposing_copy(Stage& stage) {
  return {.source = stage.input(matrix).transpose(),
          .destination = stage.output({matrix[1], matrix[0]})};
}

Checksum seeded_checksum(Stage& stage) {
  return {.input = stage.input(matrix), .out = stage.output({1}, DType::i64), .seed = 7};
}

template <class Op>
class CallOf final : public Call {
 public:
  CallOf(const Stream& stream, const Op& op) : stream_(stream), op_(op) {}

  [[nodiscard]] Explanation explain(const RunOptions& options) const override {
    return dlops::explain(stream_, op_, options);
  }
  void run(const RunOptions& options) const override { dlops::run(stream_, op_, options); }

 private:
  Stream stream_;
  Op op_;
};

/// The problem whose op is `Make(stage, Arguments...)`.
template <auto Make, auto... Arguments>
constexpr Problem problem(std::string_view name, std::uint64_t answer, bool is_heavy = false) {
  using Op = decltype(Make(std::declval<Stage&>(), Arguments...));
  const auto set_up = [](Stage& stage) {
    return std::unique_ptr<Call>(new CallOf<Op>(stage.stream(), Make(stage, Arguments...)));
  };
  return {Op::name, name, answer, set_up, is_heavy};
}

/// The same in Hopper's arithmetic.
constexpr Problem with_factors(DType dtype, Problem narrowed) {
  narrowed.factors = dtype;
  return narrowed;
}

using enum Transposed;

// To get a new problem's answer, give it 0 and run `dlops selftest --device cpu --seconds 1`: each
// CPU target must report the same value as found. An answer that changes although its problem has
// not means that Safe's bits have, which takes a new numerics_version.
constexpr std::array all_problems{
    // Larger than any GPU tile, with two chains of terms. A tile has code of its own for each way
    // to fetch the operands, which their layouts and alignment decide.
    problem<gemm, 132, 260, 264, neither>("132x260x264", 0xc657fa83968cd2ff),
    problem<gemm, 132, 260, 264, a>("132x260x264, a transposed", 0x5aa014c89e90056d),
    problem<gemm, 132, 260, 264, b>("132x260x264, b transposed", 0x45731e6a74769c63),
    problem<gemm, 132, 260, 264, both>("132x260x264, both transposed", 0xe396f0f5d05e2b8c),
    problem<gemm, 129, 257, 261, neither>("129x257x261", 0xd40518dc27cb1087),
    problem<gemm, 129, 257, 261, a>("129x257x261, a transposed", 0x7a1043e34a1e16e4),
    problem<gemm, 129, 257, 261, b>("129x257x261, b transposed", 0x608d07a815a70a10),
    problem<gemm, 7, 36, 264, neither>("7x36x264", 0x035ca23e37e08b91),
    // Two groups of chains.
    problem<gemm, 20, 36, 4100, neither>("20x36x4100", 0x1f6b21b621fd26bd),
    problem<gemm, 1, 11, 1025, neither>("1x11x1025", 0x0fffd34519d15373),
    problem<batched_gemm>("batches, alpha and beta", 0xcc797da351049cb3),
    // The balanced strategies need a tile for each multiprocessor; this has 256 of the largest.
    problem<gemm, 2044, 2040, 4100, neither>("2044x2040x4100", 0x998e9a9ea6ecf919,
                                             /*is_heavy=*/true),
    problem<dense_forward, Activation::relu>("relu", 0x8483b84dcc53e5f5),
    problem<dense_forward, Activation::gelu>("gelu", 0x7128357a9e8bd41b),
    problem<dense_backward, Activation::relu>("relu", 0xc58d4736ac686088),
    problem<dense_backward, Activation::gelu>("gelu", 0x2f86c2d36f7509f6),
    problem<embedding_forward>("297 ids", 0x27cf3a1296d59182),
    // A GPU sorts more than 8,192 ids in another way.
    problem<embedding_backward, 500>("500 ids", 0x434180a120b2c25b),
    problem<embedding_backward, 9000>("9,000 ids", 0x023f5eeb33de2d9a),
    problem<embedding_update>("fused Adam", 0xacd96e8fd2773d0e),
    problem<embedding_renorm>("500 ids", 0x273bc9d366d285cb),
    problem<bag_forward, BagMode::sum>("weighted sum", 0xfcd4bbea1669129d),
    problem<bag_forward, BagMode::mean>("mean", 0xcc26e3da5d1b14a8),
    problem<bag_forward, BagMode::max>("max", 0x66609b41febaa81b),
    problem<bag_backward, BagMode::sum>("weighted sum", 0x4fd925b4f8ab4420),
    problem<bag_backward, BagMode::mean>("mean", 0x2c8afbf3db606dd5),
    problem<bag_backward, BagMode::max>("max", 0x978d34ff4937d3e7),
    // More than 64 units, so that the recurrence's sums have two chains.
    problem<lstm_forward, 72, 72>("72 units", 0xc42e6f4ba9425c21),
    problem<lstm_forward, 72, 20>("72 units projected to 20", 0xb089c58e807934a3),
    problem<lstm_backward, 72, 72>("72 units", 0x1d4b9b5c358d23f1),
    problem<lstm_backward, 72, 20>("72 units projected to 20", 0x9d74c9a3e276b0d9),
    problem<cross_entropy, 300, 10>("10 classes", 0x155d50207b32363e),
    problem<cross_entropy, 5, 5000>("5,000 classes", 0xc4d4adb5a8729c48),
    problem<mse_loss>("mean", 0x2eac3aa0de1c700d),
    problem<clip_grad_norm>("two tensors", 0x579c87ccc412f40b),
    problem<sgd>("Nesterov momentum", 0x26568e8dc429796c),
    problem<adamw>("fifth step", 0x5798a96dd867649f),
    problem<dropout>("p = 0.3", 0x009945bacb0c131c),
    problem<fill_uniform>("from -2 to 3", 0xe538e60c17217e25),
    problem<fill_normal>("mean 1, deviation 2", 0x79f6605da34b7ec2),
    problem<fill>("0.1", 0xa1b3ff6724d80536),
    problem<transposing_copy>("transpose", 0xe7059f128eb4535f),
    problem<seeded_checksum>("seed 7", 0x024b51ad6e7232cc),
    with_factors(DType::bf16,
                 problem<gemm, 20, 36, 4100, b>("20x36x4100 in bf16", 0xe706ee29b9e8cb04)),
    with_factors(DType::bf16,
                 problem<dense_forward, Activation::gelu>("gelu in bf16", 0x80314bca77ce2472)),
    with_factors(DType::bf16,
                 problem<dense_backward, Activation::gelu>("gelu in bf16", 0x568c66c044f1ad50)),
    with_factors(DType::bf16,
                 problem<lstm_forward, 72, 72>("72 units in bf16", 0x9d985a2ed66db167)),
    with_factors(DType::bf16,
                 problem<lstm_backward, 72, 72>("72 units in bf16", 0xe0392bc8d00d2454)),
    with_factors(DType::bf16,
                 problem<lstm_forward, 72, 20>("72 units projected in bf16", 0x2955004c0dd3048d)),
    with_factors(DType::bf16,
                 problem<lstm_backward, 72, 20>("72 units projected in bf16", 0x3ba9b846d45102c4)),
    with_factors(DType::f16,
                 problem<gemm, 20, 36, 4100, b>("20x36x4100 in f16", 0x1a7d4a876329c4fe)),
    with_factors(DType::f16,
                 problem<dense_forward, Activation::gelu>("gelu in f16", 0xd26eb52e60fbaef8)),
    with_factors(DType::f16,
                 problem<dense_backward, Activation::gelu>("gelu in f16", 0xec75d453752d3785)),
    with_factors(DType::f16,
                 problem<lstm_forward, 72, 20>("72 units projected in f16", 0xb67129888104e3f9)),
    with_factors(DType::f16,
                 problem<lstm_backward, 72, 20>("72 units projected in f16", 0x3288096b1c3d6cce)),
};

}  // namespace

std::span<const Problem> problems() { return all_problems; }

}  // namespace command
