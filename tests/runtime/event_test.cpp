#include <future>
#include <set>

#include "runtime/buffers.hpp"

namespace dlops::test {
namespace {

DEVICE_TEST_CASE("An event orders one stream's work after another's", "[runtime]") {
  const Stream other{stream.device(), {.priority = Priority::high}};
  const Tensor tensor = tensor_of(stream, 100'000, 6);
  const Event filled = stream.record();
  other.wait(filled);
  CHECK(is_all(other, tensor, 6));
  CHECK(filled.ready());
  other.wait(Event{});
  CHECK(Event{}.ready());
}

DEVICE_TEST_CASE("Only timed events have a time between them", "[runtime]") {
  const Event start = stream.record({.timed = true});
  tensor_of(stream, 100'000, 1);
  const Event end = stream.record({.timed = true});
  CHECK(elapsed(start, end).count() > 0);
  check_throws({"elapsed", "timed"}, [&] { elapsed(start, stream.record()); });
  check_throws({"elapsed", "timed"}, [&] { elapsed(Event{}, end); });
}

DEVICE_TEST_CASE("A stream pool hands out each priority's streams in turn", "[runtime]") {
  const StreamPool pool{stream.device(), 3};
  std::vector<const void*> order;
  for (int call = 0; call < 6; ++call) order.push_back(&pool.next().state());
  CHECK(std::set(order.begin(), order.end()).size() == 3);
  CHECK(std::equal(order.begin(), order.begin() + 3, order.begin() + 3));
  const Stream urgent = pool.next(Priority::highest);
  CHECK(std::ranges::count(order, &urgent.state()) == 0);
  const Tensor tensor = tensor_of(urgent, 100'000, 2);
  pool.synchronize();
  CHECK(is_all(stream, tensor, 2));

  for (const int size : {0, max_pooled_streams + 1})
    check_throws({"size"}, [&] { StreamPool(stream.device(), size); });
  check_throws({"priority", "9"}, [&] { return pool.next(Priority{9}); });
}

DEVICE_TEST_CASE("A default stream is the same at every call", "[runtime]") {
  const Device device = stream.device();
  const Stream legacy = Stream::legacy(device), own = Stream::per_thread(device);
  CHECK(&Stream::per_thread(device).state() == &own.state());
  CHECK(std::async(std::launch::async, [&] {
          return &Stream::legacy(device).state() == &legacy.state() &&
                 &Stream::per_thread(device).state() != &own.state();
        }).get());
}

}  // namespace
}  // namespace dlops::test
