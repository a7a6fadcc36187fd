#include <cstdio>

#include "runtime/buffers.hpp"
#include "support/process.hpp"
#include "support/text.hpp"
#include "support/user_kernel.hpp"

namespace dlops::test {
namespace {

/// A Copy kernel on broken hardware: while `flipped` is present, every other launch gives that.
class FlakyCopy {
 public:
  explicit FlakyCopy(const Stream& stream) : built_in_(first_kernel<Copy>(stream.device())) {
    add_kernel<Copy>({.name = "flaky",
                      .device = stream.device().kind,
                      .guarantee = Guarantee::portable,
                      .launch = [this](Copy op, const Stream& on, std::span<std::byte>) {
                        if (++launches % 2 == 0 && flipped.present()) op.source = flipped;
                        run(on, op, {.kernel = built_in_});
                      }});
  }
  ~FlakyCopy() { remove_kernel<Copy>("flaky"); }
  FlakyCopy(const FlakyCopy&) = delete;
  FlakyCopy& operator=(const FlakyCopy&) = delete;

  ConstTensorView flipped;
  std::int64_t launches = 0;

 private:
  std::string built_in_;
};

Tensor uploaded(const Stream& stream, const std::vector<std::uint64_t>& words, const Dims& shape,
                DType dtype) {
  Tensor tensor{shape, dtype, stream};
  upload(stream, ConstTensorView{words.data(), dtype, Layout{shape}}, tensor);
  return tensor;
}

DEVICE_TEST_CASE("One flipped bit is caught, at every position", "[runtime]") {
  const auto all = scoped_verification(1);
  FlakyCopy kernel{stream};
  constexpr std::int64_t count = 9001;  // a GPU's whole tiles, and a part of one
  Rng rng{1};
  for (const DType dtype : {DType::f32, DType::bf16, DType::f16, DType::f64, DType::i32}) {
    const auto width = static_cast<std::int64_t>(8 * size_of(dtype));
    std::vector<std::uint64_t> words(count);
    const Tensor source = uploaded(stream, words, {count}, dtype);
    const Tensor room{{count, 2}, dtype, stream};
    const TensorView packed = room.reshape({2 * count});
    const TensorView destinations[]{
        packed.slice(0, 0, count), packed.slice(0, 1, count + 1),
        TensorView{room.data(), dtype, Layout{{count}, {2}}, stream.device()}};
    for (std::int64_t bit = 0; bit < width; ++bit) {
      for (const std::int64_t element : {0L, rng.between(1, count - 2), count - 1}) {
        INFO(to_string(dtype) << ", element " << element << ", bit " << bit);
        const std::int64_t at = (element * width) + bit;
        words[at / 64] = std::uint64_t{1} << (at % 64);
        const Tensor flipped = uploaded(stream, words, {count}, dtype);
        words[at / 64] = 0;
        kernel.flipped = flipped;
        check_throws<VerificationError>({"Copy", "flaky", "destination", text("element ", element),
                                         text("0x", std::hex, std::uint64_t{1} << bit)},
                                        [&] {
                                          run(stream, Copy{source, destinations[rng.bits() % 3]});
                                          stream.synchronize();
                                        });
        REQUIRE(checksum(stream, flipped) != checksum(stream, source));
      }
    }
    kernel.flipped = {};
    run(stream, Copy{source, destinations[0]});
    CHECK_NOTHROW(stream.synchronize());
  }
}

DEVICE_TEST_CASE("Verification takes all NaNs as one", "[runtime]") {
  const auto all = scoped_verification(1);
  FlakyCopy kernel{stream};
  const Tensor quiet = uploaded(stream, {0x7FC00000}, {1}, DType::f32);
  const Tensor negative = uploaded(stream, {0xFFC00001}, {1}, DType::f32);
  const Tensor out{{1}, DType::f32, stream};
  kernel.flipped = negative;
  run(stream, Copy{quiet, out});
  CHECK_NOTHROW(stream.synchronize());
  CHECK(kernel.launches == 2);
}

DEVICE_TEST_CASE("The chosen fraction of uncaptured Safe calls is verified", "[runtime]") {
  const Tensor source = tensor_of(stream, 1, 1), out = tensor_of(stream, 1, 0);
  FlakyCopy kernel{stream};
  const std::string name = first_kernel<Copy>(stream.device());
  const auto repeats_in = [&](int calls, Policy policy) {
    kernel.launches = 0;
    for (int call = 0; call < calls; ++call) {
      run(stream, Copy{source, out}, {.policy = policy, .kernel = name});
      run(stream, Fill{out});  // every 100th call would always miss one of the two
    }
    return kernel.launches - calls;
  };
  const auto none = scoped_verification(0);
  CHECK(repeats_in(100, Policy::Safe) == 0);
  set_verification(0.01);
  CHECK(std::abs(repeats_in(2000, Policy::Safe) - 20) <= 2);
  set_verification(1);
  CHECK(repeats_in(10, Policy::Safe) == 10);
  CHECK(repeats_in(10, Policy::Fast) == 0);
  Graph::capture(stream, [&] { CHECK(repeats_in(10, Policy::Safe) <= 0); }).replay();
  CHECK(kernel.launches == 10);
}

DEVICE_TEST_CASE("Short-lived streams have their share of calls verified", "[runtime]") {
  const Tensor source = tensor_of(stream, 1, 1), out = tensor_of(stream, 1, 0);
  stream.synchronize();
  FlakyCopy kernel{stream};
  const auto tenth = scoped_verification(0.1);
  for (int call = 0; call < 300; ++call) {
    const Stream brief{stream.device()};
    run(brief, Copy{source, out});
    brief.synchronize();
  }
  CHECK(std::abs(kernel.launches - 330) <= 6);
}

DEVICE_TEST_CASE("A stream pool finishes every download before it throws", "[runtime]") {
  const StreamPool pool{stream.device(), 2};
  const Stream failing = pool.next(), sound = pool.next();
  const Tensor ones = tensor_of(failing, 3, 1), twos = tensor_of(failing, 3, 2);
  const Tensor out = bytes_on(failing, 12), fours = tensor_of(sound, 3, 4);
  Ints host(3);
  const Future<> arrival = download_async(sound, fours, view_of(host));
  const auto all = scoped_verification(1);
  FlakyCopy kernel{stream};
  kernel.flipped = twos;
  check_throws<VerificationError>({"flaky"}, [&] {
    run(failing, Copy{ones, out});
    pool.synchronize();
  });
  CHECK(host == Ints{4, 4, 4});
}

DEVICE_TEST_CASE("A call that there is no memory to verify still runs", "[runtime]") {
  const Tensor out = tensor_of(stream, mebibyte, 0);
  stream.synchronize();
  const LogLevel level = log_level();
  const AtScopeExit restore{[=] { set_log_level(level); }};
  set_log_level(LogLevel::error);
  const auto all = scoped_verification(1);
  const auto room = scoped_room(MemoryPool::of(stream.device()), 0);
  run(stream, Fill{out, 3});
  CHECK(is_all(stream, out, 3));
}

const Program print_fraction{"print-fraction", [] { std::printf("%g", verification()); }};

TEST_CASE("The fraction comes from a call or from DLOPS_VERIFY", "[runtime][cpu]") {
  CHECK(spawn("print-fraction").output == "0");
  CHECK(spawn("print-fraction", {"DLOPS_VERIFY=1e-2"}).output == "0.01");
  for (const std::string bad : {"2", "1%", "nan", "yes"})
    check_mentions(spawn("print-fraction", {"DLOPS_VERIFY=" + bad}).output, {"DLOPS_VERIFY", bad});
  for (const double bad : {-0.1, 1.5, nan})
    check_throws({"fraction"}, [&] { set_verification(bad); });
}

}  // namespace
}  // namespace dlops::test
