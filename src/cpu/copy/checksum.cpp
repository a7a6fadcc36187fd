#include <atomic>

#include "core/lowering/checksum.hpp"
#include "core/lowering/copy.hpp"
#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"

namespace dlops::cpu {

namespace {

template <class Bits>
void checksum(const numerics::ChecksumProblem& problem, int threads) {
  std::atomic<std::uint64_t> total = 0;
  parallel_ranges(threads, problem.count, task_elements, [&](std::int64_t begin, std::int64_t end) {
    std::uint64_t sum = 0;
    for (std::int64_t index = begin; index < end; ++index)
      sum += problem.term(index, numerics::load_bits<Bits>(problem.data, index));
    total.fetch_add(sum, std::memory_order_relaxed);
  });
  problem.finish(total);
}

}  // namespace

void list_checksum_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<Checksum>(
      "cpu.sum", DeviceKind::cpu, [](const Checksum& op, core::Workspace workspace) {
        const numerics::ChecksumProblem problem = core::problem_of(op, workspace);
        if (workspace.sizing()) return;
        core::with_element_type(problem.element_bytes, [&]<class Bits>(Bits) {
          checksum<Bits>(problem, workspace.stream().threads);
        });
      }));
}

}  // namespace dlops::cpu
