#include "problems.hpp"

#include <array>

#include "calls.hpp"

namespace command {
namespace {

using namespace calls;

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
    problem<gemm, 5, 9, 11, neither>("5x9x11", 0xd9edcb6a7226a5b6),
    problem<gemm, 21, 132, 3, neither>("21x132x3", 0x7dabb3eba15de425),
    problem<batched_gemm>("batches, alpha and beta", 0xcc797da351049cb3),
    // The balanced strategies need a tile for each multiprocessor; this has 256 of the largest.
    problem<gemm, 2044, 2040, 4100, neither>("2044x2040x4100", 0x998e9a9ea6ecf919,
                                             /*is_heavy=*/true),
    problem<dense_forward, Activation::relu>("relu", 0x8483b84dcc53e5f5),
    problem<dense_forward, Activation::gelu>("gelu", 0x7128357a9e8bd41b),
    problem<dense_backward, Activation::relu>("relu", 0xc58d4736ac686088),
    problem<dense_backward, Activation::gelu>("gelu", 0x2f86c2d36f7509f6),
    problem<embedding_forward>("297 ids", 0x27cf3a1296d59182),
    // A GPU sorts many ids in another way, and those of a short table in a third.
    problem<embedding_backward, 500>("500 ids", 0x434180a120b2c25b),
    problem<embedding_backward, 20'000>("20,000 ids", 0x55fab03891a5225e),
    problem<dense_table_gradient, 500, table_rows>("500 ids, dense alone", 0xe47e475a510c13a7),
    problem<dense_table_gradient, 5000, 300>("5,000 ids in 300 rows", 0x6c9e1cc8e10d3006),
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
    // A GPU holds so few in one block.
    problem<lstm_forward, 40, 40>("40 units", 0xf62bee39f291119a),
    problem<lstm_backward, 40, 40>("40 units", 0x812066089f76a226),
    problem<cross_entropy, 300, 10>("10 classes", 0x155d50207b32363e),
    problem<cross_entropy, 5, 5000>("5,000 classes", 0xc4d4adb5a8729c48),
    problem<mse_loss>("mean", 0x2eac3aa0de1c700d),
    problem<nll_loss>("weighted mean", 0x8953dd1bbaf7e4bd),
    problem<bce_with_logits>("pos_weight", 0x756116d72f35ed43),
    problem<activation_forward>("gelu_tanh", 0x5993da785c39ef40),
    problem<activation_backward>("gelu_tanh", 0xd65896a76c1e7488),
    // A GPU has a kernel for rows, and one for columns.
    problem<log_softmax_forward, 1>("rows", 0x27088f8e03ef868e),
    problem<log_softmax_forward, 0>("columns", 0x68340cde2d7d87e8),
    problem<log_softmax_backward, 1>("rows", 0x5872018c21952123),
    problem<log_softmax_backward, 0>("columns", 0x646619ba5893d9a7),
    problem<mean_to, 1>("everything", 0xef939c9a585a2e73),
    problem<mean_to, matrix[1]>("columns", 0xf3e9568be1536073),
    problem<clip_grad_norm>("two tensors", 0x579c87ccc412f40b),
    problem<sgd>("Nesterov momentum", 0x26568e8dc429796c),
    problem<adamw>("fifth step", 0x5798a96dd867649f),
    problem<adagrad>("fifth step", 0x28b63ce328656a31),
    problem<dropout>("p = 0.3", 0x009945bacb0c131c),
    problem<fill_uniform>("from -2 to 3", 0xe538e60c17217e25),
    problem<fill_normal>("mean 1, deviation 2", 0x79f6605da34b7ec2),
    problem<fill>("0.1", 0xa1b3ff6724d80536),
    problem<transposing_copy>("transpose", 0xe7059f128eb4535f),
    problem<seeded_checksum>("seed 7", 0x024b51ad6e7232cc),
    with_factors(DType::bf16,
                 problem<gemm, 20, 36, 4100, b>("20x36x4100 in bf16", 0xe706ee29b9e8cb04)),
    with_factors(DType::bf16, problem<gemm, 19, 37, 70, b>("19x37x70 in bf16", 0xc455b0761a93dabb)),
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
