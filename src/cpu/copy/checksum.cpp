#include <atomic>

#include "core/lowering/checksum.hpp"
#include "cpu/copy/checksum_terms.hpp"
#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"

namespace dlops::cpu {

namespace {

void checksum(const numerics::ChecksumProblem& problem, int threads) {
  std::atomic<std::uint64_t> total = 0;
  parallel_ranges(threads, problem.count, task_elements, [&](std::int64_t begin, std::int64_t end) {
    total.fetch_add(checksum_terms(problem, begin, end), std::memory_order_relaxed);
  });
  problem.finish(total);
}

}  // namespace

void list_checksum_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<Checksum>(
      "cpu.hash", DeviceKind::cpu, [](const Checksum& op, core::Workspace workspace) {
        const numerics::ChecksumProblem problem = core::problem_of(op, workspace);
        if (!workspace.sizing()) checksum(problem, workspace.stream().threads);
      }));
}

}  // namespace dlops::cpu
