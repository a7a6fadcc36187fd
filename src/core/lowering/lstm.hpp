#pragma once

#include "core/lowering/lstm_sizes.hpp"
#include "core/lowering/product.hpp"
#include "dlops/ops/lstm.hpp"
#include "numerics/copy.hpp"
#include "numerics/dropout.hpp"
#include "numerics/lstm.hpp"

namespace dlops::core {

/// What a back end provides for an LSTM. Those without a workspace get no empty problem.
struct LstmRoutines {
  Multiply multiply;
  GradZStep sum_rows;
  void (*dropout)(const numerics::DropoutProblem&, detail::StreamState&);
  /// A length that is bad becomes 0, if the error cannot be thrown at once.
  void (*check_lengths)(const numerics::LengthCheck&, detail::StreamState&);
  void (*move_rows)(const numerics::RowMove&, detail::StreamState&);
  /// These two get at least one sample, but perhaps no step.
  void (*forward)(const numerics::ForwardRecurrence&, Workspace);
  void (*backward)(const numerics::BackwardRecurrence&, Workspace);
  /// f16 or bf16 if they have Hopper's arithmetic for that dtype.
  DType hopper_factors = DType::f32;
  /// Whether they are a GPU's native math for both dtypes, and keep the gates' gradient in them.
  bool on_tensor_cores = false;
  /// Optional, for a device where one call costs less than several.
  void (*convert)(const numerics::Conversions&, detail::StreamState&) = nullptr;
};

void lower(const LstmForward& op, Workspace workspace, const LstmRoutines& routines);
void lower(const LstmBackward& op, Workspace workspace, const LstmRoutines& routines);

template <>
std::string_view dtype_refusal(const LstmForward& op, Floats floats);
template <>
std::string_view dtype_refusal(const LstmBackward& op, Floats floats);

template <>
DType factor_dtype(const LstmForward& op);
template <>
DType factor_dtype(const LstmBackward& op);

/// Why a back end's routines cannot take a problem; empty if they can.
using LstmRefusal = std::string_view (*)(const LstmSizes&, const Stream&);

/// Appends a forward and a backward kernel that keep the portable saved state.
void list_lstm_kernels(KernelList& kernels, const std::string& name, DeviceKind device,
                       const LstmRoutines& routines, LstmRefusal refusal = nullptr);

}  // namespace dlops::core
