// What must and must not happen while a GPU stream is far behind its host.

#include <atomic>
#include <future>
#include <thread>

#include "runtime/buffers.hpp"
#include "runtime/hold.hpp"

namespace dlops::test {
namespace {

using std::chrono_literals::operator""ms;

constexpr std::int64_t count = 300'000;

/// CUDA may wait for the GPU when it loads a kernel, so the tests' kernels are loaded first.
Stream warm_stream() {
  const Stream stream{gpu()};
  const Tensor first = tensor_of(stream, count, 0), second = tensor_of(stream, count, 0);
  run(stream, Copy{first, second});
  run(stream, Copy{first.slice(0, 1, count), second.slice(0, 0, count - 1)});
  stream.synchronize();
  return stream;
}

TEST_CASE("A pinned buffer that is released in mid-upload is not reused", "[runtime][gpu]") {
  const Stream stream = warm_stream();
  const MemoryPool pool = MemoryPool::pinned(gpu());
  const Tensor device = bytes_on(stream, 4 * count);
  const Hold hold{stream};
  Tensor buffer = pinned_bytes(gpu(), 4 * count);
  fill_on_host(buffer, 1);
  static_cast<void>(upload_async(stream, buffer, device));
  buffer = {};
  CHECK(pool.stats().pending >= 4 * count);
  buffer = pinned_bytes(gpu(), 4 * count);
  fill_on_host(buffer, 2);
  CHECK(hold.holds());
  hold.release();
  CHECK(is_all(stream, device, 1));
  CHECK(pool.stats().pending == 0);
}

TEST_CASE("upload has read its source, of any kind, without waiting", "[runtime][gpu]") {
  const Stream stream = warm_stream();
  const Tensor first = bytes_on(stream, 4 * count), second = bytes_on(stream, 4 * count);
  Ints pageable(count, 1);
  const Tensor pinned = pinned_bytes(gpu(), 4 * count);
  fill_on_host(pinned, 2);
  const Hold hold{stream};
  upload(stream, view_of(pageable), first);
  upload(stream, pinned, second);
  fill_on_host(view_of(pageable), 0);
  fill_on_host(pinned, 0);
  CHECK(hold.holds());
  hold.release();
  CHECK(is_all(stream, first, 1));
  CHECK(is_all(stream, second, 2));
}

TEST_CASE("Asking for a download does not wait, nor does dropping its own result",
          "[runtime][gpu]") {
  const Stream stream = warm_stream();
  const Hold hold{stream};
  const Tensor tensor = tensor_of(stream, count, 5);
  Ints pageable(count);
  const Future<> all = download_async(stream, tensor, view_of(pageable));
  static_cast<void>(to_vector_async<std::int32_t>(stream, tensor));
  const Future<std::int32_t> one = item_async<std::int32_t>(stream, tensor.slice(0, 0, 1));
  const Event event = stream.record();
  CHECK_FALSE((all.ready() || one.ready() || event.ready()));
  CHECK(hold.holds());
  hold.release();
  CHECK(one.get() == 5);
  all.get();
  CHECK((pageable == Ints(count, 5)));
}

TEST_CASE("A tensor whose view a busy second stream uses is not reused", "[runtime][gpu]") {
  const Stream stream = warm_stream();
  const Stream busy{gpu()};
  const Tensor result = bytes_on(busy, 4 * (count - 1));
  for (int round = 0; round < 2; ++round) {  // the second may meet an address that is known
    Tensor tensor = tensor_of(stream, count, 1);
    const void* const address = tensor.data();
    stream.synchronize();
    const Hold hold{busy};
    run(busy, Copy{tensor.slice(0, 1, count), result});
    tensor = {};
    tensor = tensor_of(stream, count, 2);
    CHECK(tensor.data() != address);
    stream.synchronize();
    // Under compute-sanitizer, a kernel waits for those of other streams.
    CHECK((hold.holds() || light_pass()));
    hold.release();
    CHECK(is_all(busy, result, 1));
  }
}

TEST_CASE("A thread may capture a stream while another synchronizes it", "[runtime][gpu]") {
  const Stream stream = warm_stream();
  const Tensor tensor = tensor_of(stream, count, 1);
  std::atomic<bool> is_done = false;
  auto waiter = std::async(std::launch::async, [&] {
    for (; !is_done; std::this_thread::yield()) stream.synchronize();
  });
  const AtScopeExit stop{[&] { is_done = true; }};
  for (int value = 0; value < 300; ++value)
    Graph::capture(stream, [&] { run(stream, Fill{tensor, 1.0 * value}); }).replay();
  is_done = true;
  CHECK_NOTHROW(waiter.get());
  CHECK(is_all(stream, tensor, 299));
}

TEST_CASE("note_use protects a tensor from the program's own work", "[runtime][gpu]") {
  const Stream stream = warm_stream();
  const Stream busy{gpu()};
  const Hold hold{busy};
  for (const bool pinned : {false, true}) {
    const auto take = [&] { return pinned ? pinned_bytes(gpu(), 4000) : bytes_on(stream, 4000); };
    Tensor tensor = take();
    const void* const address = tensor.data();
    note_use(busy, tensor);
    tensor = {};
    CHECK(take().data() != address);
  }
}

TEST_CASE("A stream has its own freed memory again at once, and others do not", "[runtime][gpu]") {
  const Stream stream = warm_stream();
  MemoryPool::of(gpu()).trim();
  const Hold hold{stream};
  const void* const address = tensor_of(stream, count, 1).data();
  CHECK(bytes_on(Stream{gpu()}, 4 * count).data() != address);
  CHECK(bytes_on(stream, 4 * count).data() == address);
  CHECK(hold.holds());
}

TEST_CASE("A second stream waits for the work on a block's old contents", "[runtime][gpu]") {
  const Stream stream = warm_stream();
  const Stream other{gpu()};
  const Hold hold{stream, 50ms};
  tensor_of(stream, count, 1);
  const Tensor recycled = bytes_on(stream, 4 * count);
  run(other, Fill{recycled, 2});
  other.synchronize();
  CHECK(is_all(stream, recycled, 2));
}

TEST_CASE("A full pool waits for pending memory before it gives up", "[runtime][gpu]") {
  const Stream stream = warm_stream();
  const Stream busy{gpu()};
  const auto room = scoped_room(MemoryPool::of(gpu()), 8 * mebibyte);
  Tensor tensor = bytes_on(stream, 6 * mebibyte);
  const Hold hold{busy, 50ms};
  run(busy, Fill{tensor, 1});
  tensor = {};
  tensor = bytes_on(stream, 6 * mebibyte);
  CHECK_FALSE(hold.holds());
}

TEST_CASE("A graph waits for the work on a block's old contents, in a branch too",
          "[runtime][gpu]") {
  const Stream side = warm_stream();
  const Stream origin{gpu()};
  const Hold hold{side, 50ms};
  tensor_of(side, count, 1);
  const Tensor recycled = bytes_on(side, 4 * count);
  Graph::capture(origin, [&] {
    side.wait(origin.record());
    run(side, Fill{recycled, 2});
    origin.wait(side.record());
  }).replay();
  origin.synchronize();
  CHECK(is_all(side, recycled, 2));
}

TEST_CASE("A full pool takes the memory of whichever stream finishes first", "[runtime][gpu]") {
  const Stream stream = warm_stream();
  const Stream streams[]{Stream{gpu()}, Stream{gpu()}};
  for (const int slow : {0, 1}) {
    const auto room = scoped_room(MemoryPool::of(gpu()), 12 * mebibyte);
    Tensor tensors[]{bytes_on(stream, 6 * mebibyte), bytes_on(stream, 6 * mebibyte)};
    {
      // CUDA may run host functions one at a time, so the brief one has to be running first.
      const Hold brief{streams[1 - slow], 50ms};
      streams[slow].wait(streams[1 - slow].record());
      const Hold lasting{streams[slow]};
      for (const int index : {0, 1}) run(streams[index], Fill{tensors[index], 1});
      for (Tensor& tensor : tensors) tensor = {};
      bytes_on(stream, 6 * mebibyte);
      CHECK(lasting.holds());
    }
    for (const Stream& each : streams) each.synchronize();
  }
}

TEST_CASE("A destroyed stream's memory stays out of use until its work is done", "[runtime][gpu]") {
  const Stream stream = warm_stream();
  const Hold hold{stream};
  const void* address = nullptr;
  {
    const Stream brief{gpu()};
    brief.wait(stream.record());
    address = tensor_of(brief, count, 1).data();
  }
  CHECK(bytes_on(Stream{gpu()}, 4 * count).data() != address);
}

TEST_CASE("A prefetcher neither waits for its consumer's stream nor overtakes it",
          "[runtime][gpu]") {
  const Stream stream = warm_stream();
  constexpr int batches = 8;
  const Tensor seen{{batches * count}, DType::i32, stream};
  const auto part = [&](int index) { return seen.slice(0, index * count, (index + 1) * count); };
  {
    Prefetcher prefetcher{stream, {{{count}, DType::i32}}, [](const HostBatch& batch) {
                            fill_on_host(batch.tensors[0], static_cast<int>(batch.index));
                            return true;
                          }};
    const Hold hold{stream};
    for (int index = 0; index < batches; ++index) {
      run(stream, Copy{prefetcher.next().value()[0], part(index)});
      if (index != 5) continue;  // each of the three slots has a batch on the host and the device
      CHECK(hold.holds());
      hold.release();
    }
  }
  for (int index = 0; index < batches; ++index) CHECK(is_all(stream, part(index), index));
}

}  // namespace
}  // namespace dlops::test
