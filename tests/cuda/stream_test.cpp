#include <future>

#include "contract/pinned.hpp"
#include "cuda/runtime.hpp"
#include "runtime/hold.hpp"
#include "support/errors.hpp"
#include "support/gpu_work.hpp"
#include "support/labels.hpp"
#include "support/settings.hpp"

namespace dlops::test {

void enqueue_on_host(const Stream& stream, const std::function<void()>& function) {
  using Function = std::function<void()>;
  const auto call = [](void* held) {
    (*std::unique_ptr<Function>(static_cast<Function*>(held)))();
  };
  require_success(cudaLaunchHostFunc(handle_of(stream), call, new Function(function)));
}

// A test that broke the device has failed already.
void finish_gpu_work() { static_cast<void>(cudaDeviceSynchronize()); }

namespace {

/// Puts an op between the owner's copies, with no wait of dlops's own to hide a wrong order.
void check_borrowed(cudaStream_t owned) {
  const Stream stream = Stream::borrow(gpu(), owned);
  CHECK(stream.native_handle() == owned);
  Array values = filled({1 << 20}, 3);
  const std::span<std::byte> host = values.bytes();
  void* memory = nullptr;
  require_success(cudaMalloc(&memory, host.size()));
  const AtScopeExit release{[&] { cudaFree(memory); }};
  const TensorView view{memory, DType::f32, Layout{values.shape()}, gpu()};

  require_success(cudaMemcpyAsync(memory, host.data(), host.size(), cudaMemcpyHostToDevice, owned));
  run(stream, Dropout{.x = view, .y = view, .p = 1.0});
  require_success(cudaMemcpyAsync(host.data(), memory, host.size(), cudaMemcpyDeviceToHost, owned));
  require_success(cudaStreamSynchronize(owned));
  CHECK(difference(values, Array{values.shape()}) == "");

  for (const Pinned& problem : pinned_problems()) {
    INFO(problem.name);
    Stage stage{stream};
    run_any(stream, problem.on(stage), {.policy = Policy::Safe});
    REQUIRE(hash_of(stage) == problem.committed_hash());
  }
}

TEST_CASE("A borrowed stream keeps its order, and stays its owner's", "[cuda][gpu]") {
  require_success(cudaSetDevice(gpu().index));
  cudaStream_t owned = nullptr;
  require_success(cudaStreamCreateWithFlags(&owned, cudaStreamNonBlocking));
  check_borrowed(owned);
  require_success(cudaStreamSynchronize(owned));
  require_success(cudaStreamDestroy(owned));
}

TEST_CASE("Each of the default streams can be borrowed", "[cuda][gpu]") {
  for (cudaStream_t handle : {cudaStream_t{}, cudaStreamLegacy, cudaStreamPerThread})
    check_borrowed(handle);
  CHECK(handle_of(Stream::legacy(gpu())) == cudaStreamLegacy);
  CHECK(handle_of(Stream::per_thread(gpu())) == cudaStreamPerThread);
}

TEST_CASE("A per-thread stream refuses other threads, which may still free its tensors",
          "[cuda][gpu]") {
  const Stream stream = Stream::per_thread(gpu());
  const std::size_t before = MemoryPool::of(gpu()).stats().in_use;
  Tensor tensor = Tensor::zeros({1000}, DType::f32, stream);
  const Future<std::vector<float>> values = to_vector_async<float>(stream, tensor);
  check_throws({"cudaStreamPerThread"},
               [&] { std::async(std::launch::async, [&] { run(stream, Fill{tensor}); }).get(); });
  CHECK(std::async(std::launch::async, [&] {
          tensor = {};
          return values.get();
        }).get() == std::vector<float>(1000));
  const Tensor next{{1}, DType::f32, stream};
  CHECK(MemoryPool::of(gpu()).stats().in_use < before + 4000);
}

TEST_CASE("The pool leaves the legacy stream alone while a blocking one is captured",
          "[cuda][gpu]") {
  cudaStream_t handle = nullptr;
  require_success(cudaStreamCreate(&handle));
  {
    const Stream blocking = Stream::borrow(gpu(), handle);
    const Tensor out = Tensor::zeros({1000}, DType::f32, blocking);
    Tensor::zeros({1000}, DType::f32, Stream::legacy(gpu()));
    RawGraph{blocking,
             [&] {
               MemoryPool::of(gpu()).trim();
               run(blocking, Fill{out, 2});
             }}
        .replay();
    CHECK(to_vector<float>(blocking, out) == std::vector<float>(1000, 2));
  }
  require_success(cudaStreamDestroy(handle));
}

TEST_CASE("Priorities reach CUDA, where a lower number is more urgent", "[cuda][gpu]") {
  const StreamPool pool{gpu()};
  const auto number_of = [&](Priority priority) {
    int number = 0;
    require_success(cudaStreamGetPriority(handle_of(pool.next(priority)), &number));
    return number;
  };
  CHECK(number_of(Priority::high) < number_of(Priority::normal));
  CHECK(number_of(Priority::highest) < number_of(Priority::high));
}

TEST_CASE("device_health agrees with CUDA on ECC, or says why it cannot tell", "[cuda][gpu]") {
  int enabled = 0;
  require_success(cudaDeviceGetAttribute(&enabled, cudaDevAttrEccEnabled, gpu().index));
  const DeviceHealth health = device_health(gpu());
  CHECK((health.ecc_enabled ? *health.ecc_enabled == (enabled != 0) : !health.notes.empty()));
}

TEST_CASE("A new stream does not wait for the null stream", "[cuda][gpu]") {
  const Stream stream{gpu()};
  unsigned flags = 0;
  require_success(cudaStreamGetFlags(handle_of(stream), &flags));
  CHECK(flags == cudaStreamNonBlocking);
  CHECK(stream.threads() == 1);
}

/// Two ops with bad classes and then both optimizers. As a graph, all are enqueued before the
/// first has run, which direct calls would leave to chance.
class PendingError {
 public:
  PendingError()
      : ops_{loss_of_labels(losses_, array_of({4}, {0, 1, 20, 30}, DType::i64)),
             loss_of_labels(losses_, array_of({2}, {40, 1}, DType::i64)),
             Sgd{.parameters = weights_.keep<SgdParameter>({{ones(), ones(), ones()}}),
                 .step = counter(),
                 .momentum = 0.9},
             AdamW{weights_.keep<AdamWParameter>({{ones(), ones(), ones(), ones()}}), counter()}} {
    const RawGraph graph{stream, [&] { enqueue_from(0); }};
    graph.replay();
    require_success(cudaStreamSynchronize(handle_of(stream)));
  }

  void run_optimizers() const { enqueue_from(2); }
  [[nodiscard]] bool weights_untouched() const { return weights_.untouched(); }

  const Stream stream{gpu()};

 private:
  TensorView ones() { return weights_.update("tensor", filled({5000}, 1)); }
  TensorView counter() { return weights_.update("step", Array{{}, DType::i64}); }
  void enqueue_from(std::size_t first) const {
    for (const AnyOp& op : std::span{ops_}.subspan(first)) run_any(stream, op);
  }

  Stage losses_{stream};
  Stage weights_{stream};
  std::vector<AnyOp> ops_;
};

TEST_CASE("The first op's IndexError is kept, and optimizers wait until it is thrown",
          "[cuda][gpu]") {
  const std::function<void(const PendingError&)> ways_to_notice[]{
      [](const PendingError& pending) { pending.stream.synchronize(); },
      [](const PendingError& pending) { pending.stream.check(); },
      [](const PendingError& pending) { pending.run_optimizers(); }};
  for (const auto& notice : ways_to_notice) {
    const PendingError pending;
    CHECK_NOTHROW(Stream{gpu()}.synchronize());
    const IndexError error = thrown_by<IndexError>([&] { notice(pending); });
    CHECK(error.position() == 2);
    CHECK(error.value() == 20);
    CHECK(pending.weights_untouched());
    pending.run_optimizers();
    CHECK_FALSE(pending.weights_untouched());
  }
}

}  // namespace
}  // namespace dlops::test
