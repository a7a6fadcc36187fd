#include "core/lowering/sum.hpp"
#include "cuda/kernels.hpp"
#include "cuda/lines/fold.cuh"

namespace dlops::cuda {

namespace {

void sum_axes(const numerics::SumProblem& problem, core::Workspace workspace) {
  fold_lines(problem, SumFold{}, workspace);
}

}  // namespace

void list_sum_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<Sum>(
      "cuda.tree", DeviceKind::cuda,
      [](const Sum& op, core::Workspace workspace) { core::lower(op, workspace, sum_axes); }));
}

}  // namespace dlops::cuda
