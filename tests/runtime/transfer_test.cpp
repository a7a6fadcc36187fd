#include <future>

#include "runtime/buffers.hpp"

namespace dlops::test {
namespace {

DEVICE_TEST_CASE("Transfers are whole on each side of a chunk's end", "[runtime]") {
  constexpr std::int64_t chunk = 2 * mebibyte / 4;
  for (const std::int64_t count : {0L, 1L, chunk - 1, chunk, chunk + 1, (3 * chunk) + 5}) {
    INFO(count << " elements");
    Ints values = counting(count, 7);
    const Tensor device = bytes_on(stream, 4 * count);
    static_cast<void>(upload_async(stream, view_of(values), device));
    Ints back(count);
    download_async(stream, device, view_of(back)).get();
    CHECK((back == values));

    const Tensor pinned = pinned_bytes(stream.device(), 4 * count);
    download_async(stream, device, pinned).get();
    run(stream, Fill{device});
    upload_async(stream, pinned, device).get();
    CHECK((to_vector_async<std::int32_t>(stream, device).get() == values));
  }
}

DEVICE_TEST_CASE("Strided views cross in row-major order", "[runtime]") {
  Ints values = counting(6);
  const Tensor device{{2, 3}, DType::i32, stream};
  static_cast<void>(
      upload_async(stream, view_of(values).reshape({2, 3}).transpose(), device.transpose()));
  CHECK(holds(stream, device, values));
  CHECK(to_vector_async<std::int32_t>(stream, device.transpose()).get() == Ints{0, 3, 1, 4, 2, 5});
  Ints back(8, -1);
  download_async(stream, device, view_of(back).reshape({2, 4}).slice(1, 0, 3)).get();
  CHECK(back == Ints{0, 1, 2, -1, 3, 4, 5, -1});
}

DEVICE_TEST_CASE("Transfers larger than the pinned pool's cap get through", "[runtime]") {
  const auto room = scoped_room(MemoryPool::pinned(stream.device()), 64 << 10);
  Ints values = counting(300'000);
  const Tensor device = bytes_on(stream, 4 * std::ssize(values));
  upload(stream, view_of(values), device);
  const auto first = to_vector_async<std::int32_t>(stream, device);
  const auto second = to_vector_async<std::int32_t>(stream, device);
  CHECK((second.get() == values));
  CHECK((first.get() == values));
}

DEVICE_TEST_CASE("A future holds the value at its point in the stream", "[runtime]") {
  const Tensor loss{{1, 1}, DType::f32, stream};
  std::vector<Future<float>> futures;
  for (int step = 0; step < 300; ++step) {
    run(stream, Fill{loss, 1.0 * step});
    futures.push_back(item_async<float>(stream, loss));
  }
  CHECK(std::async(std::launch::async, [&] { return futures[5].get(); }).get() == 5);
  for (int step = 299; step >= 0; --step) REQUIRE(futures[step].get() == static_cast<float>(step));
  CHECK(futures[0].ready());
  CHECK(Future<>{}.ready());
}

DEVICE_TEST_CASE("A download lands on synchronize, or when its future is dropped", "[runtime]") {
  const Tensor device = tensor_of(stream, 10, 3);
  Ints first(10), second(10);
  const Future<> kept = download_async(stream, device, view_of(first));
  stream.synchronize();
  CHECK(first == Ints(10, 3));
  static_cast<void>(download_async(stream, device, view_of(second)));
  CHECK(second == Ints(10, 3));
}

DEVICE_TEST_CASE("A future outlives its stream and its tensor", "[runtime]") {
  const Future<std::int32_t> future = [&] {
    const Stream brief{stream.device()};
    const Tensor tensor = tensor_of(brief, 1, 9);
    return item_async<std::int32_t>(brief, tensor);
  }();
  CHECK(future.get() == 9);
}

DEVICE_TEST_CASE("item_async wants one element of its own type", "[runtime]") {
  const Tensor pair = tensor_of(stream, 2, 1);
  check_throws({"download", "[2]"}, [&] { return item_async<std::int32_t>(stream, pair); });
  check_throws({"download", "i32", "f32"},
               [&] { return item_async<float>(stream, pair.slice(0, 0, 1)); });
}

DEVICE_TEST_CASE("Downloads to one place arrive in their order, however they are finished",
                 "[runtime]") {
  const Tensor ones = tensor_of(stream, 6, 1), twos = tensor_of(stream, 6, 2);
  Ints pageable(6);
  const Tensor pinned = pinned_bytes(stream.device(), 24);
  for (const TensorView& host : {view_of(pageable), TensorView{pinned}}) {
    // Strided memory is staged even if it is pinned, and the copy after it need not be.
    const Future<> first =
        download_async(stream, ones.reshape({3, 2}), host.reshape({2, 3}).transpose());
    const Future<> second = download_async(stream, twos, host);
    second.get();
    first.get();
    CHECK(is_all(Stream{}, host, 2));
  }
}

DEVICE_TEST_CASE("A pinned tensor may take the memory of downloads that nobody has finished",
                 "[runtime]") {
  const Tensor tensor = tensor_of(stream, 3 * mebibyte / 2, 7);
  const auto room = scoped_room(MemoryPool::pinned(stream.device()), 8 * mebibyte);
  const auto values = to_vector_async<std::int32_t>(stream, tensor);
  CHECK_NOTHROW(pinned_bytes(stream.device(), 7 * mebibyte));
  CHECK((values.get() == Ints(tensor.numel(), 7)));
}

DEVICE_TEST_CASE("A future that has been moved from still has its value", "[runtime]") {
  const Tensor three = tensor_of(stream, 1, 3);
  std::vector futures{item_async<std::int32_t>(stream, three)};
  const Future<std::int32_t> taken = std::move(futures[0]);
  CHECK(taken.get() == 3);
  CHECK(futures[0].get() == 3);
}

}  // namespace
}  // namespace dlops::test
