// The CPU's ops in bf16 and f16, and its replay of Hopper, each beside the same op in f32.

#include <array>
#include <deque>

#include "common/host_clock.hpp"
#include "common/program.hpp"

namespace benchmarks {
namespace {

using dlops::Dims;
using dlops::DType;
using dlops::Math;
using dlops::TensorView;
using Work = std::function<void()>;

/// Owns seeded tensors, whose values every dtype holds.
class Tensors {
 public:
  Tensors(const dlops::Stream& stream, DType dtype) : stream_(stream), dtype_(dtype) {}

  TensorView operator()(const Dims& shape) { return make(shape, dtype_); }
  TensorView f32(const Dims& shape) { return make(shape, DType::f32); }

  TensorView ids(std::int64_t count, std::int64_t limit) {
    const TensorView all = owned_.emplace_back(Dims{count}, DType::i64, stream_);
    for (std::int64_t i = 0; i < count; ++i) all.data<std::int64_t>()[i] = i * 7919 % limit;
    return all;
  }

  template <class Op>
  [[nodiscard]] Work work(const Op& op) const {
    return [stream = stream_, op] { dlops::run(stream, op); };
  }

 private:
  TensorView make(const Dims& shape, DType dtype) {
    const TensorView view = owned_.emplace_back(shape, dtype, stream_);
    dlops::run(stream_, dlops::FillUniform{view, 0, 0.03, {.seed = owned_.size()}});
    return view;
  }

  dlops::Stream stream_;
  DType dtype_;
  std::deque<dlops::Tensor> owned_;
};

struct Case {
  std::string name;
  std::function<Work(Tensors&)> prepare;
  bool has_products = false;
};

Case dense(const DenseShape& shape) {
  return {"Dense " + shape.name(),
          [shape](Tensors& make) -> Work {
            const auto [m, n, k] = shape;
            const dlops::DenseForward forward{
                .x = make({m, k}), .weight = make({n, k}), .y = make({m, n})};
            const dlops::DenseBackward backward{.x = forward.x,
                                                .weight = forward.weight,
                                                .grad_y = make({m, n}),
                                                .grad_x = make({m, k}),
                                                .grad_weight = make({n, k})};
            return [first = make.work(forward), second = make.work(backward)] {
              first();
              second();
            };
          },
          true};
}

Work lstm(Tensors& make) {
  constexpr int steps = 100;
  constexpr int batch = 64;
  constexpr int hidden = 256;
  const auto weight = [&] { return make({4 * hidden, hidden}); };
  const auto sequence = [&] { return make({steps, batch, hidden}); };
  struct Lists {
    std::array<dlops::LstmWeights, 1> weights;
    std::array<dlops::LstmGradients, 1> gradients;
    dlops::LstmSaved saved{};
  };
  const auto lists =
      std::make_shared<Lists>(Lists{{{{weight(), weight()}}}, {{{weight(), weight()}}}});
  const dlops::LstmForward forward{
      .x = sequence(), .weights = lists->weights, .y = sequence(), .saved = &lists->saved};
  lists->saved.memory = make.f32({dlops::saved_size(forward)});
  const dlops::LstmBackward backward{.forward = forward,
                                     .grad_y = sequence(),
                                     .grad_x = sequence(),
                                     .grad_weights = lists->gradients};
  return [lists, first = make.work(forward), second = make.work(backward)] {
    first();
    second();
  };
}

Work adamw(Tensors& make) {
  constexpr Dims shape{1 << 24};
  dlops::AdamWParameter parameter{make(shape), make(shape), make.f32(shape), make.f32(shape)};
  if (dlops::is_narrow(parameter.weight.dtype())) parameter.master_weight = make.f32(shape);
  const auto kept = std::make_shared<dlops::AdamWParameter>(parameter);
  return [kept, step = make.work(dlops::AdamW{.parameters = {kept.get(), 1},
                                              .step = make.ids(1, 1)})] { step(); };
}

std::vector<Case> other_cases() {
  constexpr Dims table{50'000, 300};
  constexpr Dims rows{163'840, 300};
  constexpr Dims logits{4096, 1000};
  return {
      {"LSTM 100,64,256,1", lstm, true},
      {"EmbeddingForward",
       [=](Tensors& make) {
         return make.work(
             dlops::EmbeddingForward{make.ids(rows[0], table[0]), make(table), make(rows)});
       }},
      {"EmbeddingBackward",
       [=](Tensors& make) {
         return make.work(
             dlops::EmbeddingBackward{make.ids(rows[0], table[0]), make(rows), make(table)});
       }},
      {"EmbeddingBagForward",
       [=](Tensors& make) {
         return make.work(
             dlops::EmbeddingBagForward{.ids = make.ids(rows[0], table[0]).reshape({2560, 64}),
                                        .weight = make(table),
                                        .y = make({2560, 300})});
       }},
      {"CrossEntropy",
       [=](Tensors& make) {
         return make.work(dlops::CrossEntropy{make(logits), make.ids(logits[0], logits[1]),
                                              make.f32({}), make(logits)});
       }},
      {"MseLoss",
       [=](Tensors& make) {
         return make.work(dlops::MseLoss{make(logits), make(logits), make.f32({}), make(logits)});
       }},
      {"Dropout",
       [=](Tensors& make) { return make.work(dlops::Dropout{make(logits), make(logits), 0.1}); }},
      {"AdamW", adamw}};
}

void run(const Flags& flags, Report& report) {
  const dlops::Stream stream;
  report.device = dlops::device_name(stream.device());
  std::vector<Case> cases = other_cases();
  for (const DenseShape& shape : flags.dense_shapes) cases.push_back(dense(shape));
  for (const Case& each : cases) {
    Tensors wide{stream, DType::f32};
    const Work peer = each.prepare(wide);
    for (const auto& [dtype, math] : {std::pair{DType::bf16, Math::ieee},
                                      {DType::f16, Math::ieee},
                                      {DType::bf16, Math::hopper}}) {
      if (math == Math::hopper && !each.has_products) continue;
      Tensors narrow{stream, dtype};
      const dlops::ScopedMath scope{math};
      const auto [ours, theirs] =
          median_host_times(each.prepare(narrow), peer, math == Math::hopper ? 1 : flags.rounds);
      report.add(
          {each.name + " " + std::string(to_string(dtype)) + " " + std::string(to_string(math)),
           ours, theirs, "", math == Math::ieee});
    }
  }
}

}  // namespace
}  // namespace benchmarks

int main(int argc, char** argv) {
  return benchmarks::run_program(
      argc, argv, {.description = "Times the CPU's ops in bf16 and f16 beside f32.", .peer = "f32"},
      benchmarks::run);
}
