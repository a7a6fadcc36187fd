#include <map>

#include "runtime/buffers.hpp"
#include "support/text.hpp"

namespace dlops::test {
namespace {

DEVICE_TEST_CASE("The pinned pool counts, reuses and trims its memory", "[runtime]") {
  const MemoryPool pool = MemoryPool::pinned(stream.device());
  pool.trim();
  const PoolStats before = pool.stats();
  for (int round = 0; round < 3; ++round) {
    const Tensor buffer = pinned_bytes(stream.device(), 5 * mebibyte);
    CHECK(buffer.device() == Device::cpu());
    CHECK(pool.stats().in_use == before.in_use + (5 * mebibyte));
  }
  const PoolStats after = pool.stats();
  CHECK(after.in_use == before.in_use);
  CHECK(after.reserved == before.reserved + (5 * mebibyte));
  CHECK(after.peak_reserved >= after.reserved);
  CHECK(after.allocations == before.allocations + 3);
  CHECK(after.system_allocations == before.system_allocations + 1);
  pool.trim(after.reserved);
  CHECK(pool.stats().reserved == after.reserved);
  pool.trim();
  CHECK(pool.stats().reserved == before.reserved);
}

DEVICE_TEST_CASE("One trim frees what idle streams have used", "[runtime]") {
  const MemoryPool pool = MemoryPool::of(stream.device());
  const Stream other{stream.device()};
  pool.trim();
  const std::size_t before = pool.stats().reserved;
  for (int round = 0; round < 20; ++round) {
    {
      const Tensor tensor = bytes_on(stream, 2 * mebibyte);
      const Stream& user = round % 2 == 0 ? stream : other;
      run(user, Fill{tensor.slice(0, 0, 1)});
      user.synchronize();
      stream.synchronize();
    }
    pool.trim();
    REQUIRE(pool.stats().reserved == before);
  }
}

DEVICE_TEST_CASE("A pinned buffer just past a power of two takes about its size", "[runtime]") {
  const MemoryPool pool = MemoryPool::pinned(stream.device());
  const auto room = scoped_room(pool, 9 * mebibyte);
  CHECK_NOTHROW(pinned_bytes(stream.device(), 81 * mebibyte / 10));
}

DEVICE_TEST_CASE("A full pool gives the sizes, and goes on working", "[runtime]") {
  for (const bool pinned : {false, true}) {
    const MemoryPool pool = (pinned ? MemoryPool::pinned : MemoryPool::of)(stream.device());
    const auto take = [&](std::int64_t bytes) {
      return pinned ? pinned_bytes(stream.device(), bytes) : bytes_on(stream, bytes);
    };
    const auto room = scoped_room(pool, 8 * mebibyte);
    Tensor first = take(6 * mebibyte);
    const PoolStats full = pool.stats();
    check_throws<OutOfMemory>({text(3 * mebibyte), text(full.in_use), text(full.cap)},
                              [&] { take(3 * mebibyte); });
    CHECK(pool.stats().reserved == full.reserved);
    first = {};
    // The cached block is too small, so it has to make way.
    CHECK_NOTHROW(take(8 * mebibyte));
    const Tensor tensor = tensor_of(stream, 100, 4);
    CHECK(is_all(stream, tensor, 4));
  }
}

DEVICE_TEST_CASE("Live blocks never overlap, and all memory comes back", "[runtime]") {
  const Stream streams[]{stream, Stream{stream.device()}};
  for (const bool pinned : {false, true}) {
    const MemoryPool pool = (pinned ? MemoryPool::pinned : MemoryPool::of)(stream.device());
    pool.trim();
    const PoolStats before = pool.stats();
    Rng rng{1};
    std::map<std::uintptr_t, Tensor> live;
    for (int step = 0; step < 2000; ++step) {
      if (std::ssize(live) > rng.between(0, 30)) {
        live.erase(std::next(live.begin(), rng.between(0, std::ssize(live) - 1)));
        continue;
      }
      const std::int64_t bytes = 4 * rng.between(1, std::int64_t{1} << rng.between(0, 20));
      Tensor tensor =
          pinned ? pinned_bytes(stream.device(), bytes) : bytes_on(streams[step % 2], bytes);
      const auto address = reinterpret_cast<std::uintptr_t>(tensor.data());
      const auto after = live.lower_bound(address);
      REQUIRE(address % 256 == 0);
      REQUIRE((after == live.end() || address + bytes <= after->first));
      REQUIRE((after == live.begin() ||
               std::prev(after)->first + (4 * std::prev(after)->second.numel()) <= address));
      live.emplace(address, std::move(tensor));
    }
    live.clear();
    for (const Stream& each : streams) each.synchronize();
    pool.trim();
    CHECK(pool.stats().in_use == before.in_use);
    CHECK(pool.stats().reserved <= before.reserved);
  }
}

DEVICE_TEST_CASE("Ever larger tensors do not pile up in the cache", "[runtime]") {
  const MemoryPool pool = MemoryPool::of(stream.device());
  const auto room = scoped_room(pool, 24 * mebibyte);
  for (std::int64_t size = 2; size <= 20; ++size) CHECK_NOTHROW(bytes_on(stream, size * mebibyte));
}

DEVICE_TEST_CASE("A framework's allocator serves the pool, and gets all back", "[runtime]") {
  const MemoryPool pool = MemoryPool::of(stream.device());
  const Tensor frameworks = pinned_bytes(stream.device(), mebibyte);  // a GPU can use it too
  Tensor earlier = bytes_on(stream, 1000);
  std::size_t used = 0;
  std::map<void*, std::size_t> lent;
  const AtScopeExit restore{[&] { pool.set_allocator({}); }};
  pool.set_allocator({.allocate = [&](std::size_t bytes, void* handle) -> void* {
                        CHECK(handle == stream.native_handle());
                        if (used + bytes > mebibyte) return nullptr;
                        void* const memory = static_cast<std::byte*>(frameworks.data()) + used;
                        used += bytes;
                        lent[memory] = bytes;
                        return memory;
                      },
                      .release =
                          [&](void* memory, std::size_t bytes, void*) {
                            CHECK(lent[memory] == bytes);
                            lent.erase(memory);
                          }});
  earlier = {};
  Tensor first = tensor_of(stream, 1024, 3);
  CHECK(first.data() == frameworks.data());
  CHECK(is_all(stream, first, 3));
  check_throws<OutOfMemory>({text(mebibyte)}, [&] { bytes_on(stream, mebibyte); });
  Tensor odd = bytes_on(stream, 4);
  check_throws({"aligned", "256"}, [&] { bytes_on(stream, 4); });
  CHECK(lent.size() == 2);

  pool.set_allocator({});
  first = {};
  odd = {};
  stream.synchronize();
  CHECK(lent.empty());
}

DEVICE_TEST_CASE("An allocator must be whole, and its exceptions pass through", "[runtime]") {
  const MemoryPool pool = MemoryPool::of(stream.device());
  const Allocator throwing{
      .allocate = [](std::size_t, void*) -> void* { throw std::length_error("theirs"); },
      .release = [](void*, std::size_t, void*) {}};
  check_throws({"allocate", "release"}, [&] { pool.set_allocator({throwing.allocate}); });
  check_throws({"pinned"}, [&] { MemoryPool::pinned(stream.device()).set_allocator(throwing); });
  const AtScopeExit restore{[&] { pool.set_allocator({}); }};
  pool.set_allocator(throwing);
  const std::size_t reserved = pool.stats().reserved;
  CHECK_THROWS_AS(bytes_on(stream, 1000), std::length_error);
  CHECK(pool.stats().reserved == reserved);
}

DEVICE_TEST_CASE("prefetch_managed does nothing on the CPU, and refuses other memory on a GPU",
                 "[runtime]") {
  const Tensor tensor = bytes_on(stream, 1000);
  if (stream.device() == Device::cpu()) {
    CHECK(prefetch_managed(stream, tensor) == Migration::not_needed);
  } else {
    check_throws({"cudaMallocManaged"}, [&] { prefetch_managed(stream, tensor); });
  }
  check_throws({"prefetch_managed", "view"}, [&] { prefetch_managed(stream, {}); });
}

DEVICE_TEST_CASE("A small block is cut from a large one if the cap leaves no other way",
                 "[runtime]") {
  const MemoryPool pool = MemoryPool::pinned(stream.device());
  const auto room = scoped_room(pool, 16 * mebibyte);
  pinned_bytes(stream.device(), 16 * mebibyte);
  const Tensor half = pinned_bytes(stream.device(), 8 * mebibyte);
  std::vector<Tensor> small;
  for (int block = 0; block < 6; ++block)
    CHECK_NOTHROW(small.push_back(pinned_bytes(stream.device(), mebibyte)));
}

TEST_CASE("Ever larger pinned buffers do not pile up without a cap either", "[runtime][cpu]") {
  const MemoryPool pool = MemoryPool::pinned(Device::cpu());
  pool.trim();
  const std::size_t before = pool.stats().reserved;
  for (std::int64_t size = 20; size <= 100; ++size) pinned_bytes(Device::cpu(), size * mebibyte);
  CHECK(pool.stats().reserved - before < 1100 * mebibyte);
  pool.trim();
}

}  // namespace
}  // namespace dlops::test
