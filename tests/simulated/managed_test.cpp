#include "runtime/buffers.hpp"
#include "simulated/machine.hpp"

namespace dlops::test {
namespace {

TEST_CASE("A GPU that cannot prefetch attaches managed memory, or says why not", "[gpu]") {
  Machine& machine = Machine::get();
  void* const memory = machine.allocate(400, core::MemoryKind::managed);
  const AtScopeExit restore{[&] {
    machine.prefetches = true;
    machine.release(memory);
  }};
  const TensorView view{memory, DType::f32, Layout{{100}}, gpu()};
  CHECK(prefetch_managed(Stream{gpu()}, view) == Migration::prefetched);
  machine.prefetches = false;
  CHECK(prefetch_managed(Stream{gpu()}, view) == Migration::attached);
  check_throws<Unsupported>({"cannot prefetch", "legacy"},
                            [&] { prefetch_managed(Stream::legacy(gpu()), view); });
}

}  // namespace
}  // namespace dlops::test
