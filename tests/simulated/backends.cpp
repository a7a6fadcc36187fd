// The simulated program's two back ends, with the three ops that the runtime's tests use.

#include "core/lowering/copy.hpp"
#include "cpu/copy/checksum_terms.hpp"
#include "cpu/floats.hpp"
#include "cpu/kernels.hpp"
#include "cpu/stream.hpp"
#include "runtime/hold.hpp"
#include "simulated/card.hpp"
#include "simulated/stream.hpp"
#include "support/gpu_work.hpp"

namespace dlops {
namespace test {
namespace {

using core::MemoryKind;

template <MemoryKind Kind>
detail::Pool& pool_of(int /*index*/) {
  static auto* const pool = new detail::Pool(
      {.name = "simulated memory",
       .cap = std::size_t{4} << 30,
       .system = {[](std::size_t bytes, void*) { return Machine::get().allocate(bytes, Kind); },
                  [](void* memory, std::size_t, void*) { Machine::get().release(memory); }},
       .pinned = Kind == MemoryKind::pinned,
       .frees_slowly = Kind == MemoryKind::pinned});
  return *pool;
}

Copy for_cpu(const Copy& op) { return {on_cpu(op.source), on_cpu(op.destination)}; }
Fill for_cpu(const Fill& op) { return {on_cpu(op.out), op.value}; }
Checksum for_cpu(const Checksum& op) {
  return {on_cpu(op.input), on_cpu(op.out), op.seed, op.chain};
}

template <class Op>
void list_kernel(core::KernelList& kernels) {
  // Fast keeps the CPU's call from being verified as well.
  const auto launch = [](const Op& op, const Stream& stream, std::span<std::byte>) {
    static_cast<SimulatedStream&>(stream.state()).enqueue([later = for_cpu(op)](const Stream& cpu) {
      run(cpu, later,
          {.policy = Policy::Fast, .kernel = std::same_as<Op, Copy> ? "cpu.tiled" : ""});
    });
  };
  kernels.emplace_back(Kernel<Op>{.name = "simulated",
                                  .device = DeviceKind::cuda,
                                  .guarantee = Guarantee::portable,
                                  .launch = launch});
}

}  // namespace

void enqueue_on_host(const Stream& stream, const std::function<void()>& function) {
  static_cast<SimulatedStream&>(stream.state()).enqueue([=](const Stream&) { function(); });
}

void finish_gpu_work() { Queue::wait_for_all(); }

}  // namespace test

// The real one needs Highway, and this program's CPU refuses what would call it.
cpu::Convert cpu::converter() { throw std::logic_error("no conversions here"); }

std::uint64_t cpu::checksum_terms(const numerics::ChecksumProblem& problem, std::int64_t begin,
                                  std::int64_t end) {
  return add_terms(problem, begin, end);
}

constinit const core::Backend core::cpu_backend{
    .device_count = [] { return 1; },
    .device_name = [](int) -> std::string { return "CPU"; },
    .make_stream = cpu::make_stream,
    .device_pool = cpu::device_pool,
    .pinned_pool = cpu::pinned_pool,
    .hardware = [](int) { return Hardware{}; },
    .list_kernels =
        [](KernelList& kernels) {
          cpu::list_checksum_kernels(kernels);
          cpu::list_copy_kernels(kernels);
        }};

constinit const core::Backend core::cuda_backend{
    .device_count = [] { return 1; },
    .device_name = [](int) -> std::string { return "simulated GPU"; },
    .make_stream = [](int index, const StreamOptions&,
                      std::optional<void*> borrowed) -> std::shared_ptr<detail::StreamState> {
      return std::make_shared<test::SimulatedStream>(test::pool_of<MemoryKind::device>(index),
                                                     test::pool_of<MemoryKind::pinned>(index),
                                                     borrowed == reinterpret_cast<void*>(1));
    },
    .device_pool = test::pool_of<MemoryKind::device>,
    .pinned_pool = test::pool_of<MemoryKind::pinned>,
    .hardware =
        [](int) {
          return Hardware{std::string(test::simulated_bus_id),
                          !test::card_is("off") && !test::card_is("consumer")};
        },
    .list_kernels =
        [](KernelList& kernels) {
          test::list_kernel<Checksum>(kernels);
          test::list_kernel<Copy>(kernels);
          test::list_kernel<Fill>(kernels);
        }};

}  // namespace dlops
