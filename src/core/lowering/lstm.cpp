#include "core/lowering/lstm_pass.hpp"

namespace dlops::core {

LstmPass::LstmPass(const LstmForward& op, const Workspace& workspace, const LstmRoutines& routines,
                   const IndexNames& names)
    : op_(op),
      sizes_(op),
      routines_(routines),
      factors_(routines.on_tensor_cores ? factor_dtype(op) : DType::f32),
      is_compact_(op.saved != nullptr && sizes_.is_compact()),
      workspace_(workspace),
      batch_{sizes_.steps, sizes_.samples} {
  if (!op.lengths.present() || sizes_.samples == 0) return;
  auto* const checked = workspace_.take<std::int64_t>(sizes_.samples);
  auto* const starts = workspace_.take<std::int64_t>(is_compact_ ? sizes_.samples : 0);
  batch_.lengths = checked;
  batch_.starts = starts;
  if (workspace_.sizing()) return;
  routines.check_lengths({integers_of(op.lengths), sizes_.samples, sizes_.steps, &names, checked,
                          starts, sizes_.saved_rows},
                         workspace_.stream());
}

void LstmPass::multiply(numerics::MixedProduct product) {
  if (product.m == 1) product.a.row_stride = product.out.c.row_stride = 0;
  if (product.n == 1) product.b.row_stride = product.out.c.column_stride = 0;
  if (product.k == 1) product.a.column_stride = product.b.column_stride = 0;
  product.factors = factors_;
  floats_.flush();
  submit(product, workspace_, routines_.multiply);
}

std::optional<numerics::Matrix<const numerics::AnyFloat>> LstmPass::x_as_matrix() const {
  const Sequence<const float> strides = in_layout<const float>(nullptr, op_.x);
  if (!is_matrix(strides)) return std::nullopt;
  Matrix<const numerics::AnyFloat> matrix = as_matrix(strides);
  matrix.data = {op_.x.data(), op_.x.dtype()};
  return matrix;
}

numerics::Matrix<const float> LstmPass::widened(const ConstTensorView& weight) {
  if (!is_narrow(weight.dtype())) return matrix_of(weight).as();
  return {floats_.packed(weight), weight.rank() == 2 ? weight.size(1) : 0, 1};
}

void LstmPass::move(const numerics::RowMove& rows) {
  floats_.flush();
  if (!workspace_.sizing() && rows.batch.rows() * rows.columns > 0)
    routines_.move_rows(rows, workspace_.stream());
}

numerics::Sequence<float> LstmPass::staged(const Sequence<const float>& rows,
                                           std::int64_t columns) {
  const Sequence<float> copy = take(columns);
  move({batch_, columns, rows, copy});
  return copy;
}

void LstmPass::drop(std::int64_t layer, const float* from, float* to) {
  if (workspace_.sizing() || sizes_.rows() == 0) return;
  floats_.flush();
  RandomKey key = op_.key;
  key.layer += static_cast<std::uint32_t>(layer);
  routines_.dropout({.shape = {sizes_.samples, sizes_.steps, sizes_.outputs(), true},
                     .x = from,
                     .y = {to},
                     .p = op_.dropout,
                     .key = key,
                     .first_sample = op_.first_sample,
                     .first_step = op_.first_step},
                    workspace_.stream());
}

namespace {

constexpr std::string_view f32_cells = "the cell state and its gradient must be f32";

template <class Weights>
std::string_view unless_all_among(Floats floats, std::span<const Weights> list) {
  for (const Weights& each : list) {
    const std::string_view reason = unless_among(floats, each.weight_ih, each.weight_hh,
                                                 each.bias_ih, each.bias_hh, each.weight_hr);
    if (!reason.empty()) return reason;
  }
  return {};
}

}  // namespace

template <>
std::string_view dtype_refusal(const LstmForward& op, Floats floats) {
  return first_reason(unless_among(floats, op.x, op.y, op.h0, op.hn),
                      unless_all_among(floats, op.weights), unless_f32(f32_cells, op.c0, op.cn));
}

template <>
std::string_view dtype_refusal(const LstmBackward& op, Floats floats) {
  return first_reason(dtype_refusal(op.forward, floats), unless_all_among(floats, op.grad_weights),
                      unless_among(floats, op.grad_y, op.grad_hn, op.grad_x, op.grad_h0),
                      unless_f32(f32_cells, op.grad_cn, op.grad_c0));
}

void list_lstm_kernels(KernelList& kernels, const std::string& name, DeviceKind device,
                       const LstmRoutines& routines, LstmRefusal refusal) {
  const auto routine = [routines](const auto& op, const Workspace& workspace) {
    lower(op, workspace, routines);
  };
  const auto refuse = [refusal](const auto& op, const LstmForward& sized, const Stream& stream) {
    const std::string_view reason = dtype_refusal(op, Floats::f32_and_narrow);
    return reason.empty() && refusal != nullptr ? refusal(LstmSizes(sized), stream) : reason;
  };
  Kernel<LstmForward> forward = make_kernel<LstmForward>(name, device, routine);
  forward.refusal = [refuse](const LstmForward& op, const Stream& stream) {
    return refuse(op, op, stream);
  };
  Kernel<LstmBackward> backward = make_kernel<LstmBackward>(name, device, routine);
  backward.refusal = [refuse](const LstmBackward& op, const Stream& stream) -> std::string_view {
    if (op.forward.saved->format == LstmSaved::portable) return refuse(op, op.forward, stream);
    return "the state was saved by a kernel with a format of its own, which it cannot read";
  };
  if (is_narrow(routines.hopper_factors)) {
    claim_hopper_math(forward, routines.hopper_factors);
    claim_hopper_math(backward, routines.hopper_factors);
  }
  if (routines.on_tensor_cores) {
    claim_tensor_cores(forward);
    claim_tensor_cores(backward);
  }
  kernels.emplace_back(std::move(forward));
  kernels.emplace_back(std::move(backward));
}

}  // namespace dlops::core
