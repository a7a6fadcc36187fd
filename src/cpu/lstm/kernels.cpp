#include "cpu/kernels.hpp"
#include "core/lowering/lstm.hpp"
#include "cpu/lstm/lstm.hpp"
#include "cpu/parallel.hpp"
#include "cpu/product/gemm.hpp"

namespace dlops::cpu {

namespace {

void check_lengths(const numerics::LengthCheck& check, detail::StreamState& /*stream*/) {
  std::int64_t start = 0;
  for (std::uint32_t sample = 0; sample < check.samples; ++sample) {
    if (!check.admit(sample, check.lengths[sample], start)) check.finding(sample).throw_error();
    start += check.checked[sample];
  }
}

void move_row(const numerics::RowMove& move, std::int64_t step, std::int64_t sample) {
  const auto [from, stride] = move.source(step, sample);
  float* const to = move.target(step, sample);
  if (to == nullptr) return;
  if (stride == 1 && from != nullptr && move.to.column_stride == 1 && !move.accumulate) {
    std::copy_n(from, move.columns, to);
    return;
  }
  const numerics::GradientSink sink{to, move.accumulate};
  for (std::int64_t i = 0; i < move.columns; ++i)
    sink.put(i * move.to.column_stride, from == nullptr ? 0.0F : from[i * stride]);
}

void move_rows(const numerics::RowMove& move, detail::StreamState& stream) {
  const std::int64_t samples = move.batch.samples;
  parallel_ranges(stream.threads, move.batch.rows(), grain_for(move.columns),
                  [&](std::int64_t begin, std::int64_t end) {
                    for (std::int64_t row = begin; row < end; ++row)
                      move_row(move, row / samples, row % samples);
                  });
}

template <DType Replayed>
void list_with(core::KernelList& kernels) {
  core::list_lstm_kernels(
      kernels, product_kernel_name(Replayed), DeviceKind::cpu,
      {multiplier(Replayed), activation_backward, drop, check_lengths, move_rows,
       [](const numerics::ForwardRecurrence& problem, core::Workspace workspace) {
         recur_forward(problem, Replayed, workspace);
       },
       [](const numerics::BackwardRecurrence& problem, core::Workspace workspace) {
         recur_backward(problem, Replayed, workspace);
       },
       Replayed});
}

}  // namespace

void list_lstm_kernels(core::KernelList& kernels) {
  list_with<DType::f32>(kernels);
  list_with<DType::bf16>(kernels);
  list_with<DType::f16>(kernels);
}

}  // namespace dlops::cpu
