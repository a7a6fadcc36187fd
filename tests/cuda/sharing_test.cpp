// Streams, graphs and threads that meet in ways that a framework brings about.

#include <future>
#include <optional>

#include "cuda/runtime.hpp"
#include "support/errors.hpp"
#include "support/labels.hpp"
#include "support/settings.hpp"

namespace dlops::test {
namespace {

TEST_CASE("A borrowed per-thread stream serves its own thread alone", "[cuda][gpu]") {
  const Stream stream = Stream::borrow(gpu(), cudaStreamPerThread);
  Tensor tensor{{3}, DType::f32, stream};
  run(stream, Fill{tensor, 2});
  CHECK(to_vector<float>(stream, tensor) == std::vector<float>{2, 2, 2});
  check_throws({"cudaStreamPerThread"}, [&] {
    std::async(std::launch::async, [&] { run(stream, Fill{tensor, 3}); }).get();
  });
  std::async(std::launch::async, [&] { tensor = {}; }).get();
  CHECK_NOTHROW(stream.synchronize());
}

TEST_CASE("One thread can compute and wait while another captures", "[cuda][gpu]") {
  const Stream captured{gpu()};
  const Tensor out = Tensor::zeros({}, DType::f32, captured);
  const auto work = [] {
    const Stream stream{Device::cuda()};
    const Tensor tensor{{}, DType::f32, stream};
    const float value = 4;
    upload(stream, ConstTensorView{&value, {}}, tensor);
    return to_vector<float>(stream, tensor)[0];
  };
  const RawGraph graph{captured, [&] {
                         run(captured, Fill{out, 1});
                         CHECK(std::async(std::launch::async, work).get() == 4);
                       }};
  graph.replay();
  CHECK(to_vector<float>(captured, out)[0] == 1);
}

TEST_CASE("A graph that outlives its stream still reports its errors", "[cuda][gpu]") {
  const Stream stream{gpu()};
  Stage stage{stream};
  const CrossEntropy op = loss_of_labels(stage, array_of({2}, {0, 20}, DType::i64));
  std::optional<RawGraph> graph;
  {
    const Stream short_lived{gpu()};
    graph.emplace(short_lived, [&] { run(short_lived, op); });
  }
  for (int round = 0; round < 2; ++round) {
    graph->replay_on(stream);
    CHECK(thrown_by<IndexError>([&] { stream.synchronize(); }).value() == 20);
    CHECK_NOTHROW(stream.synchronize());
  }
}

TEST_CASE("A framework's next op reports the error of a graph from another stream", "[cuda][gpu]") {
  const Stream stream{gpu()};
  const Stream capturing{gpu()};
  void* current = capturing.native_handle();
  const Framework framework({.current_stream = [&](Device) { return current; }});
  Stage stage{stream};
  const CrossEntropy op = loss_of_labels(stage, array_of({2}, {0, 20}, DType::i64));
  const Tensor out{{}, DType::f32, stream};
  const RawGraph graph{capturing, [&] { framework.run(gpu(), op); }};
  current = stream.native_handle();
  graph.replay_on(stream);
  stream.synchronize();
  CHECK(thrown_by<IndexError>([&] { framework.run(gpu(), Fill{out, 1}); }).value() == 20);
  framework.run(gpu(), Fill{out, 2});
  CHECK(to_vector<float>(stream, out)[0] == 2);
}

TEST_CASE("A captured op waits for a copy and for a forked stream", "[cuda][gpu]") {
  const Stream stream{gpu()};
  const Stream forked{gpu()};
  const auto tensor = [&] { return Tensor::zeros({1 << 20}, DType::f32, stream); };
  const Tensor source = tensor(), copied = tensor(), filled_aside = tensor();
  const Tensor loss{{}, DType::f32, stream};
  cudaEvent_t event = nullptr;
  require_success(cudaEventCreate(&event));
  const AtScopeExit destroy{[&] { cudaEventDestroy(event); }};
  const auto order = [&](const Stream& first, const Stream& second) {
    require_success(cudaEventRecord(event, handle_of(first)));
    require_success(cudaStreamWaitEvent(handle_of(second), event));
  };
  const RawGraph graph{
      stream, [&] {
        order(stream, forked);
        run(forked, Fill{filled_aside, 1});
        run(stream, Fill{source, 4});
        require_success(cudaMemcpyAsync(copied.data(), source.data(), 4 * source.numel(),
                                        cudaMemcpyDeviceToDevice, handle_of(stream)));
        order(forked, stream);
        run(stream, MseLoss{.input = copied, .target = filled_aside, .loss = loss});
      }};
  graph.replay();
  CHECK(to_vector<float>(stream, loss)[0] == 9);
}

}  // namespace
}  // namespace dlops::test
