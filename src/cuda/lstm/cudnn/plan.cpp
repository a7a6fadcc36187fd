// What cuDNN makes of a problem, remembered for the whole process.

#include "cuda/lstm/cudnn/plan.hpp"
#include "runtime/pool.hpp"

#include <array>
#include <map>

namespace dlops::cuda::cudnn {

namespace {

constexpr std::size_t most_plans = 4096;

using Key = std::array<std::int64_t, 10>;

Key key_of(const Gpu& gpu, Method method, const core::LstmSizes& sizes, std::int64_t steps,
           std::int64_t samples) {
  return {gpu.index,    method.algorithm, method.math, steps,        samples,
          sizes.inputs, sizes.hidden,     sizes.width, sizes.layers, sizes.directions};
}

/// A stream whose work is captured and thrown away.
class Rehearsal {
 public:
  Rehearsal() {
    cuda::check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
  }
  ~Rehearsal() {
    cudaGraph_t graph = nullptr;
    ignore(cudaStreamEndCapture(stream_, &graph));
    if (graph != nullptr) ignore(cudaGraphDestroy(graph));
    ignore(cudaStreamDestroy(stream_));
  }
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;

  void begin(cudnnHandle_t handle) const {
    check(FROM_CUDNN(cudnnSetStream)(handle, stream_), "use a stream");
    cuda::check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed), "begin a capture");
  }

 private:
  cudaStream_t stream_ = nullptr;
};

/// The persistent algorithms refuse some problems only when they are called. Since nothing runs,
/// one block of memory stands for every array.
void rehearse(cudnnHandle_t handle, const Calls& calls, const core::LstmSizes& sizes, Gpu& gpu) {
  const Space& space = calls.space();
  const std::size_t array_bytes = sizeof(float) * std::max(sizes.steps, sizes.cells()) *
                                  sizes.samples * std::max(sizes.inputs, sizes.gates());
  const std::size_t bytes = std::max(
      {space.weights, space.inference_work, space.training_work, space.reserve, array_bytes});
  const auto finish = [&](float* memory) {
    gpu.pool->release(memory, nullptr);
    FROM_CUDNN(cudnnSetStream)(handle, nullptr);
  };
  const Rehearsal rehearsal;
  const std::unique_ptr<float, decltype(finish)> memory(
      static_cast<float*>(gpu.pool->allocate(bytes, nullptr)), finish);
  float* const any = memory.get();
  Arrays arrays{any, any, any, any, any, any, any, any, any, any, any, any, any, any, any, any};
  rehearsal.begin(handle);
  calls.forward(arrays);
  calls.backward_data(arrays);
  calls.backward_weights(arrays);
  arrays.reserve = nullptr;
  calls.forward(arrays);
}

class Planner {
 public:
  Plan plan_for(Method method, const core::LstmSizes& sizes, Gpu& gpu) {
    const Key key = key_of(gpu, method, sizes, sizes.steps, sizes.samples);
    const std::scoped_lock lock(mutex_);
    if (const auto known = plans_.find(key); known != plans_.end()) return known->second;
    if (plans_.size() >= most_plans) {
      plans_.clear();
      networks_.clear();
    }
    try {
      return plans_[key] = new_plan(method, sizes, gpu);
    } catch (const Unsupported&) {
      return plans_[key] = {};
    }
  }

 private:
  Plan new_plan(Method method, const core::LstmSizes& sizes, Gpu& gpu) {
    const RelaxedCapture relaxed;
    cudnnHandle_t& handle = handles_[gpu.index];
    if (handle == nullptr) check(FROM_CUDNN(cudnnCreate)(&handle), "start");
    const bool is_compiled = method.algorithm == CUDNN_RNN_ALGO_PERSIST_DYNAMIC;
    const Key key = key_of(gpu, method, sizes, 0, is_compiled ? sizes.samples : 0);
    auto& known = is_compiled ? compiled_ : networks_;
    const Network& network = known.try_emplace(key, handle, method, sizes).first->second;
    const Calls calls(handle, network, sizes);
    if (method.algorithm != CUDNN_RNN_ALGO_STANDARD) rehearse(handle, calls, sizes, gpu);
    return {network, calls.space()};
  }

  std::mutex mutex_;
  std::map<int, cudnnHandle_t> handles_;  ///< by GPU, since a stream's may be in a capture
  std::map<Key, Network> compiled_;       ///< never dropped, since a graph may hold their kernels
  std::map<Key, Network> networks_;       ///< the others. A call in progress has its own copy.
  std::map<Key, Plan> plans_;
};

}  // namespace

Plan plan_for(Method method, const core::LstmSizes& sizes, Gpu& gpu) {
  static auto* const planner = new Planner;
  return planner->plan_for(method, sizes, gpu);
}

}  // namespace dlops::cuda::cudnn
