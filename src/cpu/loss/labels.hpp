#pragma once

// How the losses over classes report a bad label: once the outputs are complete, as on a GPU.

#include "core/lowering/loss.hpp"
#include "cpu/stream.hpp"
#include "cpu/target.hpp"

namespace dlops::cpu {

/// There must be one.
inline void record_first_bad_label(const numerics::ClassTargets& targets,
                                   const core::IndexNames& names, detail::StreamState& stream) {
  std::int64_t row = 0;
  while (!targets.is_bad(targets.label(row))) ++row;
  record_error(stream, {&names, row, targets.label(row), targets.classes});
}

/// `table` is from HWY_EXPORT.
template <class Loss, class Table>
Kernel<Loss> class_loss_kernel(const Table& table) {
  return core::make_kernel<Loss>("cpu.vector", DeviceKind::cpu,
                                 [&table](const Loss& op, core::Workspace workspace) {
                                   core::lower(op, workspace, for_target(table));
                                   workspace.stream().throw_recorded_error();
                                 });
}

}  // namespace dlops::cpu
