#include "core/lowering/sum.hpp"
#include "cpu/kernels.hpp"
#include "cpu/lines/runs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

void sum_axes(const numerics::SumProblem& problem, core::Workspace workspace) {
  const LineTiling tiling(problem.shape, workspace.stream().threads);
  const LineTotals totals(tiling, sum_lines, workspace);
  if (workspace.sizing()) return;
  const auto divisor = static_cast<float>(numerics::read(problem.divisor));
  tiling.run<PerLine>([&](const LineTile& tile,
                          PerLine& sums) { sum_lines(problem.x, tile, totals.place(tile, sums)); },
                      [&](const LineTile& tile, PerLine& sums) {
                        if (tile.begin != 0) return;
                        totals.join(tile, sums);
                        put_all(
                            stretch_of(problem.y, tile.first_line, tile.lines),
                            [&sums, divisor](std::int64_t line) { return sums[line] / divisor; });
                      });
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(sum_axes);

void list_sum_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<Sum>(
      "cpu.vector", DeviceKind::cpu, [](const Sum& op, core::Workspace workspace) {
        core::lower(op, workspace, DLOPS_DISPATCH(sum_axes));
      }));
}

}  // namespace dlops::cpu
#endif
