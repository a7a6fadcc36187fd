#include <atomic>
#include <condition_variable>
#include <mutex>

#include "runtime/buffers.hpp"

namespace dlops::test {
namespace {

constexpr std::int64_t batch_width = 1000;

std::vector<BatchField> one_field() { return {{{batch_width}, DType::i32}}; }

bool fill_with_index(const HostBatch& batch) {
  fill_on_host(batch.tensors[0], static_cast<std::int32_t>(batch.index));
  return true;
}

DEVICE_TEST_CASE("Batches arrive whole and in order, at any depth", "[runtime]") {
  constexpr int batches = 200;
  for (const int depth : {1, 2, 7}) {
    const Tensor seen{{batches, batch_width}, DType::i32, stream};
    Prefetcher prefetcher{
        stream,
        one_field(),
        [](const HostBatch& batch) { return batch.index < batches && fill_with_index(batch); },
        {depth}};
    Ints wanted;
    int index = 0;
    for (; const auto batch = prefetcher.next(); ++index) {
      run(stream, Copy{batch->front().reshape({1, batch_width}), seen.slice(0, index, index + 1)});
      wanted.resize(wanted.size() + batch_width, index);
    }
    CHECK(index == batches);
    CHECK(holds(stream, seen, wanted));
    CHECK_FALSE(prefetcher.next());
  }
}

DEVICE_TEST_CASE("The producer runs ahead by the depth, and no further", "[runtime]") {
  std::atomic<std::int64_t> produced = 0;
  {
    Prefetcher prefetcher{stream,
                          one_field(),
                          [&](const HostBatch&) {
                            ++produced;
                            produced.notify_all();
                            return true;
                          },
                          {.depth = 3}};
    REQUIRE(prefetcher.next());
    for (std::int64_t seen = 0; seen < 4; seen = produced) produced.wait(seen);
  }
  CHECK(produced == 4);
}

DEVICE_TEST_CASE("A batch may be short, strided, or in the producer's own memory", "[runtime]") {
  Ints own = counting(6);
  Prefetcher prefetcher{
      stream, {{{2, 3}, DType::i32}, {{3}, DType::i32}}, [&](const HostBatch& batch) {
        std::ranges::copy(own, batch.tensors[0].data<std::int32_t>());
        fill_on_host(batch.tensors[1], 8);
        if (batch.index == 0) batch.tensors[0] = batch.tensors[0].slice(0, 0, 1);
        if (batch.index == 1) batch.tensors[0] = batch.tensors[0].slice(1, 1, 3);
        if (batch.index == 2) batch.tensors[0] = view_of(own).slice(0, 2, 6);
        if (batch.index == 3) batch.tensors[0] = batch.tensors[0].slice(0, 0, 0);
        return true;
      }};
  for (const auto& [shape, values] : {std::pair<Dims, Ints>{{1, 3}, {0, 1, 2}},
                                      {{2, 2}, {1, 2, 4, 5}},
                                      {{4}, {2, 3, 4, 5}},
                                      {{0, 3}, {}},
                                      {{2, 3}, own}}) {
    const Prefetcher::Batch batch = prefetcher.next().value();
    CHECK(batch[0].shape() == shape);
    CHECK(batch[0].device() == stream.device());
    CHECK(holds(stream, batch[0], values));
    CHECK(is_all(stream, batch[1], 8));
  }
}

DEVICE_TEST_CASE("The producer's exception comes after the batches before it", "[runtime]") {
  Prefetcher prefetcher{stream, one_field(), [](const HostBatch& batch) {
                          if (batch.index == 2) throw std::range_error("bad record");
                          return fill_with_index(batch);
                        }};
  for (int index = 0; index < 2; ++index)
    CHECK(is_all(stream, prefetcher.next().value()[0], index));
  for (int call = 0; call < 2; ++call)
    check_throws<std::range_error>({"bad record"}, [&] { prefetcher.next(); });
}

DEVICE_TEST_CASE("A prefetcher shuts down in mid-epoch, and frees its buffers", "[runtime]") {
  const auto in_use = [&] {
    return MemoryPool::of(stream.device()).stats().in_use +
           MemoryPool::pinned(stream.device()).stats().in_use;
  };
  const std::size_t before = in_use();
  for (int taken = 0; taken < 20; ++taken) {
    Prefetcher prefetcher{stream, one_field(), fill_with_index};
    for (int index = 0; index < taken % 5; ++index) REQUIRE(prefetcher.next());
  }
  {
    Prefetcher blocked{stream, one_field(), [](const HostBatch& batch) {
                         std::mutex mutex;
                         std::unique_lock lock(mutex);
                         return std::condition_variable_any{}.wait(
                             lock, batch.stop, [&] { return batch.index == 0; });
                       }};
    REQUIRE(blocked.next());
  }
  CHECK(in_use() == before);
}

DEVICE_TEST_CASE("A prefetcher refuses bad arguments and bad batches", "[runtime]") {
  check_throws({"fields"}, [&] { Prefetcher(stream, {}, fill_with_index); });
  check_throws({"producer"}, [&] { Prefetcher(stream, one_field(), {}); });
  for (const int depth : {0, max_prefetch_depth + 1})
    check_throws({"depth"}, [&] { Prefetcher(stream, one_field(), fill_with_index, {depth}); });

  Ints too_many(batch_width + 1);
  Prefetcher first{stream, one_field(), [&](const HostBatch& batch) {
                     batch.tensors[0] = view_of(too_many);
                     return true;
                   }};
  Prefetcher second = std::move(first);
  check_throws({"tensors[0]", "1000", "1001"}, [&] { second.next(); });
  check_throws({"moved"}, [&] { first.next(); });  // NOLINT(bugprone-use-after-move)
  check_throws({"captured"}, [&] { Graph::capture(stream, [&] { second.next(); }); });
}

}  // namespace
}  // namespace dlops::test
