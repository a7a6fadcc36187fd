#include "core/lowering/parameters.hpp"

namespace dlops::core {

using numerics::Parameter;
using numerics::StoredParameter;

namespace {

const TensorView absent;

/// A parameter's views.
struct Views {
  const ConstTensorView& gradient;
  const TensorView& weight;
  const TensorView& master;
  const TensorView& first_moment;
  const TensorView& second_moment = absent;
  const TensorView& max_second_moment = absent;
};

Views views_of(const SgdParameter& parameter) {
  return {parameter.gradient, parameter.weight, parameter.master_weight, parameter.momentum_buffer};
}

Views views_of(const AdamWParameter& parameter) {
  return {parameter.gradient, parameter.weight,     parameter.master_weight,
          parameter.exp_avg,  parameter.exp_avg_sq, parameter.max_exp_avg_sq};
}

Views views_of(const AdagradParameter& parameter) {
  return {parameter.gradient, parameter.weight, parameter.master_weight, parameter.sum};
}

/// An update goes element by element, so arrays that are all permuted alike, such as
/// channels-last weights, serve where they lie.
bool permuted_alike(const Views& views) {
  const auto alike = [&](const auto& view) {
    return !view.present() || same_steps(view, views.weight);
  };
  return !views.weight.contiguous() && views.weight.lowest_offset() == 0 &&
         is_dense(views.weight) && alike(views.gradient) && alike(views.master) &&
         alike(views.first_moment) && alike(views.second_moment) && alike(views.max_second_moment);
}

/// One that has to be staged is widened on the way.
template <class Void>
numerics::FloatAddress<numerics::AnyFloat> address_of(const BasicView<Void>& view, bool in_place,
                                                      Workspace& workspace) {
  if (in_place || view.contiguous()) return {const_cast<void*>(view.data()), view.dtype()};
  return const_cast<float*>(workspace.packed<float>(view));
}

float* if_f32(numerics::FloatAddress<numerics::AnyFloat> address) {
  return address.is_f32() ? address.as() : nullptr;
}

template <class OptimizerParameter>
Parameter pack(const OptimizerParameter& parameter, StoredParameter& stored, Workspace& workspace) {
  const Views views = views_of(parameter);
  const bool in_place = permuted_alike(views);
  const auto array = [&](const TensorView& view) {
    return address_of(view, in_place, workspace).as();
  };
  stored = {address_of(views.gradient, in_place, workspace),
            address_of(views.weight, in_place, workspace)};
  return {views.weight.numel(),
          if_f32(stored.gradient),
          views.master.present() ? array(views.master) : if_f32(stored.weight),
          array(views.first_moment),
          array(views.second_moment),
          array(views.max_second_moment)};
}

template <class OptimizerParameter>
void write_back(const OptimizerParameter& parameter, const Parameter& packed,
                const StoredParameter& stored, const Workspace& workspace) {
  const Views views = views_of(parameter);
  workspace.write_back(views.weight, stored.weight.raw);
  if (views.master.present()) workspace.write_back(views.master, packed.weight);
  workspace.write_back(views.first_moment, packed.first_moment);
  workspace.write_back(views.second_moment, packed.second_moment);
  workspace.write_back(views.max_second_moment, packed.max_second_moment);
}

Parameter pack(const TensorView& gradient, StoredParameter& stored, Workspace& workspace) {
  stored = {address_of(gradient, false, workspace), {}};
  return {gradient.numel(), if_f32(stored.gradient), nullptr, nullptr, nullptr, nullptr};
}

void write_back(const TensorView& gradient, const Parameter& /*packed*/,
                const StoredParameter& stored, const Workspace& workspace) {
  workspace.write_back(gradient, stored.gradient.raw);
}

template <class Optimizer>
auto list_of(const Optimizer& op) {
  return op.parameters;
}

auto list_of(const ClipGradNorm& op) { return op.gradients; }

template <class OptimizerParameter>
std::string_view refusal_of(const OptimizerParameter& parameter, Floats floats) {
  const Views views = views_of(parameter);
  return first_reason(unless_among(floats, views.gradient, views.weight),
                      unless_f32(f32_optimizer_state, views.master, views.first_moment,
                                 views.second_moment, views.max_second_moment));
}

std::string_view refusal_of(const TensorView& gradient, Floats floats) {
  return unless_among(floats, gradient);
}

template <class Op>
std::string_view first_refusal(const Op& op, Floats floats) {
  for (const auto& item : list_of(op)) {
    if (const std::string_view refusal = refusal_of(item, floats); !refusal.empty()) return refusal;
  }
  return {};
}

}  // namespace

template <>
std::string_view dtype_refusal(const Sgd& op, Floats floats) {
  return first_refusal(op, floats);
}

template <>
std::string_view dtype_refusal(const AdamW& op, Floats floats) {
  return first_refusal(op, floats);
}

template <>
std::string_view dtype_refusal(const Adagrad& op, Floats floats) {
  return first_refusal(op, floats);
}

template <>
std::string_view dtype_refusal(const ClipGradNorm& op, Floats floats) {
  return first_refusal(op, floats);
}

template <class Op>
void lower_parameters(const Op& op, Workspace workspace,
                      void (*compute)(const Op&, Parameters, Workspace)) {
  std::vector<Parameter>& packed = workspace.stream().parameters;
  std::vector<StoredParameter>& stored = workspace.stream().stored_parameters;
  const auto list = list_of(op);
  packed.resize(list.size());
  stored.resize(list.size());
  for (std::size_t index = 0; index < list.size(); ++index)
    packed[index] = pack(list[index], stored[index], workspace);
  compute(op, packed, workspace);
  if (workspace.sizing()) return;
  for (std::size_t index = 0; index < list.size(); ++index)
    write_back(list[index], packed[index], stored[index], workspace);
}

template void lower_parameters(const Sgd&, Workspace, void (*)(const Sgd&, Parameters, Workspace));
template void lower_parameters(const AdamW&, Workspace,
                               void (*)(const AdamW&, Parameters, Workspace));
template void lower_parameters(const Adagrad&, Workspace,
                               void (*)(const Adagrad&, Parameters, Workspace));
template void lower_parameters(const ClipGradNorm&, Workspace,
                               void (*)(const ClipGradNorm&, Parameters, Workspace));

}  // namespace dlops::core
