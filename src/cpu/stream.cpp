#include "cpu/stream.hpp"

#include <cstdlib>
#include <cstring>

#include "core/lowering/copy.hpp"
#include "core/regions.hpp"
#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"
#include "runtime/pool.hpp"

namespace dlops {

namespace cpu {
namespace {

constexpr std::int64_t task_bytes = 128 << 10;

Allocator heap() {
  return {.allocate =
              [](std::size_t bytes, void*) {
                void* memory = nullptr;
                return posix_memalign(&memory, core::scratch_alignment, bytes) == 0 ? memory
                                                                                    : nullptr;
              },
          .release = [](void* memory, std::size_t, void*) { std::free(memory); }};
}

void process(core::RegionStep step, const core::Region& region, const std::string& call,
             int threads) {
  const auto element_bytes = static_cast<int>(size_of(region.dtype));
  auto* const data = static_cast<std::byte*>(region.data);
  auto* const stash = static_cast<std::byte*>(region.stash);
  std::atomic<bool> equal = true;
  parallel_ranges(threads, region.count * element_bytes, task_bytes,
                  [&](std::int64_t begin, std::int64_t end) {
                    if (step == core::RegionStep::compare) {
                      if (std::memcmp(data + begin, stash + begin, end - begin) != 0) equal = false;
                    } else if (step == core::RegionStep::exchange && region.updated) {
                      std::swap_ranges(data + begin, data + end, stash + begin);
                    } else {
                      std::memcpy(stash + begin, data + begin, end - begin);
                    }
                  });
  if (equal) return;
  core::with_element_type(element_bytes, [&]<class Bits>(Bits) {
    core::Mismatch found{};
    found.call = &call;
    for (std::int64_t position = 0; position < region.count; ++position) {
      if (core::differs<Bits>(region, position, found)) found.throw_error();
    }
  });
}

class CpuStream final : public detail::StreamState {
 public:
  explicit CpuStream(int thread_count)
      : StreamState(Device::cpu(), thread_count, device_pool(0), pinned_pool(0)) {}
  ~CpuStream() override {
    for (const std::span<std::byte> memory : scratch_) pool.release(memory.data(), this);
  }

  void* allocate(std::size_t bytes) override { return pool.allocate(bytes, this); }
  void release(void* memory) noexcept override { pool.release(memory, this); }

  std::byte* scratch(std::size_t level, std::size_t bytes) override {
    if (scratch_.size() <= level) scratch_.resize(level + 1);
    std::span<std::byte>& memory = scratch_[level];
    if (memory.size() < bytes) {
      release(std::exchange(memory, {}).data());
      memory = {static_cast<std::byte*>(allocate(bytes)), bytes};
    }
    return memory.data();
  }

  void check_values(const core::ViewedValues& viewed) override {
    for (const core::ViewedValue& value : std::span(viewed.values, viewed.count)) {
      if (!value.range.holds(value.read()))
        core::throw_out_of_range(*viewed.op, value, value.read());
    }
  }

  void record(const core::BadIndex& error) { error_ = error; }

  void throw_recorded_error() override {
    if (error_) std::exchange(error_, {})->throw_error();
  }

  void copy(const ConstTensorView& source, const TensorView& destination) override {
    cpu::copy({source, destination}, threads);
  }

  // On one thread, since ids may repeat.
  void copy_rows(const core::RowCopy& rows) override {
    core::with_element_type(rows.element_bytes, [&]<class Bits>(Bits) {
      for (std::int64_t position = 0; position < rows.count; ++position) {
        for (std::int64_t column = 0; column < rows.width; ++column)
          rows.copy<Bits>(position, column);
      }
    });
  }

  void process(core::RegionStep step, std::span<const core::Region> regions,
               const std::string& call) override {
    for (const core::Region& region : regions) cpu::process(step, region, call, threads);
  }

  [[nodiscard]] bool capturing() const override { return capture != nullptr; }

 private:
  std::vector<std::span<std::byte>> scratch_;
  std::optional<core::BadIndex> error_;
};

}  // namespace

std::shared_ptr<detail::StreamState> make_stream(int /*index*/, const StreamOptions& options,
                                                 std::optional<void*> /*borrowed*/) {
  return std::make_shared<CpuStream>(
      options.threads > 0 ? options.threads : std::min(default_threads(), max_threads));
}

void record_error(detail::StreamState& stream, const core::BadIndex& error) {
  static_cast<CpuStream&>(stream).record(error);
}

// Neither is ever destroyed, so that a global object may own a tensor.

detail::Pool& device_pool(int /*index*/) {
  static auto* const pool = new detail::Pool({.name = "memory on cpu",
                                              .cap = std::numeric_limits<std::size_t>::max(),
                                              .system = heap(),
                                              .cached = false});
  return *pool;
}

detail::Pool& pinned_pool(int /*index*/) {
  static auto* const pool = new detail::Pool({.name = "the CPU's stand-in for pinned memory",
                                              .cap = core::default_pinned_cap(),
                                              .system = heap(),
                                              .pinned = true});
  return *pool;
}

}  // namespace cpu

void core::copy_on_host(const void* source, void* destination, std::size_t bytes) {
  // One core moves a fraction of what the bus can, and below this the others take too long to wake.
  constexpr std::size_t least_shared = 1 << 20;
  constexpr int most_threads = 16;
  const int threads = bytes < least_shared ? 1 : std::min(cpu::default_threads(), most_threads);
  cpu::parallel_ranges(threads, static_cast<std::int64_t>(bytes), cpu::task_bytes,
                       [&](std::int64_t begin, std::int64_t end) {
                         std::memcpy(static_cast<std::byte*>(destination) + begin,
                                     static_cast<const std::byte*>(source) + begin, end - begin);
                       });
}

}  // namespace dlops
