// One call of the generator covers a quad: four features of a row, or those that are left of it.

#include "core/lowering/dropout.hpp"
#include "cuda/kernels.hpp"
#include "cuda/quad_pair.cuh"

namespace dlops::cuda {

namespace {

using numerics::DropoutProblem;

constexpr int dropout_threads = 256;
constexpr int warp_quads = warp_batch / 4;

/// Where a quad lies, counting through all rows.
struct QuadPlace {
  __device__ __forceinline__ QuadPlace(const DropoutProblem& problem, std::int64_t quad) {
    const std::int64_t row_quads = (problem.shape.features + 3) >> 2;
    in_row = quad;
    if (quad >= row_quads) {
      row = quad;
      in_row = take_remainder(row, row_quads);
    }
    element = (row * problem.shape.features) + (4 * in_row);
  }

  [[nodiscard]] __device__ __forceinline__ numerics::PhiloxWords draw(
      const DropoutProblem& problem, const numerics::DropoutRule& rule) const {
    numerics::PhiloxWords counter = rule.row_counter(problem.shape, row);
    counter.first = static_cast<std::uint32_t>(in_row);
    return numerics::philox(counter, rule.key);
  }

  [[nodiscard]] __device__ __forceinline__ int features(const DropoutProblem& problem) const {
    return static_cast<int>(min(problem.shape.features - (4 * in_row), std::int64_t{4}));
  }

  std::int64_t row = 0;
  std::int64_t in_row, element;
};

/// For rows of whole quads, where a thread's elements are those that it draws for.
__global__ void __launch_bounds__(dropout_threads)
    dropout_quads_kernel(const __grid_constant__ DropoutProblem problem, std::int64_t size) {
  await_inputs();
  admit_next_kernel();
  const numerics::DropoutRule rule = problem.rule();
  for (std::int64_t first = grid_thread_index() / warp_threads * warp_batch; first < size;
       first += grid_threads() * batch_size) {
    const QuadPair quads = QuadPair::of(first, size);
    const BatchValues x = fetch(problem.x, quads);
    const auto front = QuadPlace(problem, quads.first >> 2).draw(problem, rule);
    const auto back = QuadPlace(problem, (quads.first + QuadPair::gap) >> 2).draw(problem, rule);
    const std::uint32_t words[] = {front.first, front.second, front.third, front.fourth,
                                   back.first,  back.second,  back.third,  back.fourth};
    put(problem.y, quads, [&](int i) { return rule.apply(x.at[i], words[i]); });
  }
}

/// For any rows. A warp passes its words through shared memory, so that neighbouring lanes still
/// take neighbouring elements.
__global__ void __launch_bounds__(dropout_threads)
    dropout_kernel(const __grid_constant__ DropoutProblem problem, std::int64_t quads) {
  __shared__ std::uint32_t all_words[dropout_threads / warp_threads][warp_batch];
  std::uint32_t* const words = all_words[thread_index() / warp_threads];
  const int lane = thread_index() % warp_threads;
  await_inputs();
  admit_next_kernel();
  const numerics::DropoutRule rule = problem.rule();
  constexpr numerics::WideAxisMap packed = numerics::evenly(1);
  const std::int64_t size = problem.rows() * problem.shape.features;
  for (std::int64_t first = grid_thread_index() / warp_threads * warp_quads; first < quads;
       first += grid_threads() / warp_threads * warp_quads) {
    const QuadPlace places[] = {{problem, first + lane}, {problem, first + warp_threads + lane}};
    const std::int64_t begin = __shfl_sync(whole_warp, places[0].element, 0);
    const std::int64_t end =
        __shfl_sync(whole_warp, places[1].element + places[1].features(problem), warp_threads - 1);
    const ThreadBatch batch = ThreadBatch::of(begin + lane, warp_threads, min(end, size));
    const BatchValues x = fetch(problem.x, packed, batch);
#pragma unroll
    for (const QuadPlace& place : places) {
      const numerics::PhiloxWords drawn = place.draw(problem, rule);
      const std::uint32_t four[] = {drawn.first, drawn.second, drawn.third, drawn.fourth};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (i < place.features(problem))
          words[static_cast<int>(place.element - begin) + i] = four[i];
      }
    }
    __syncwarp();
    put(problem.y.data, packed, problem.y.accumulate, batch,
        [&](int i) { return rule.apply(x.at[i], words[lane + (i * warp_threads)]); });
    __syncwarp();
  }
}

/// For one feature or two, which would leave most of that kernel's lanes without elements.
template <int Features>
__global__ void __launch_bounds__(dropout_threads)
    dropout_rows_kernel(const __grid_constant__ DropoutProblem problem) {
  await_inputs();
  admit_next_kernel();
  const numerics::DropoutRule rule = problem.rule();
  constexpr numerics::WideAxisMap rows = numerics::evenly(Features);
  const int lane = thread_index() % warp_threads;
  for (std::int64_t first = grid_thread_index() / warp_threads * warp_batch; first < problem.rows();
       first += grid_threads() * batch_size) {
    const ThreadBatch batch = ThreadBatch::of(first + lane, warp_threads, problem.rows());
    BatchValues values[Features];
#pragma unroll
    for (int feature = 0; feature < Features; ++feature)
      values[feature] = fetch(problem.x + feature, rows, batch);
#pragma unroll
    for (int i = 0; i < batch_size; ++i) {
      const auto drawn =
          numerics::philox(rule.row_counter(problem.shape, batch.position(i)), rule.key);
#pragma unroll
      for (int feature = 0; feature < Features; ++feature)
        values[feature].at[i] =
            rule.apply(values[feature].at[i], feature == 0 ? drawn.first : drawn.second);
    }
#pragma unroll
    for (int feature = 0; feature < Features; ++feature)
      put(problem.y.data + feature, rows, problem.y.accumulate, batch,
          [&](int i) { return values[feature].at[i]; });
  }
}

}  // namespace

void drop(const DropoutProblem& problem, detail::StreamState& state) {
  const CudaStream& stream = stream_of(state);
  const std::int64_t features = problem.shape.features;
  const std::int64_t quads = problem.rows() * numerics::ceil_div(features, 4);
  const std::int64_t blocks =
      stream.resident_blocks(numerics::ceil_div(quads, 2 * dropout_threads), 16);
  if ((features % 4 == 0 || problem.rows() == 1) && starts_a_quad(problem.x) &&
      starts_a_quad(problem.y.data)) {
    stream.launch(dropout_quads_kernel, blocks, dropout_threads, problem,
                  problem.rows() * features);
  } else if (features <= 2 && blocks > stream.gpu.multiprocessors) {
    stream.launch(
        features == 1 ? dropout_rows_kernel<1> : dropout_rows_kernel<2>,
        stream.resident_blocks(numerics::ceil_div(quads, batch_size * dropout_threads), 16),
        dropout_threads, problem);
  } else {
    stream.launch(dropout_kernel, blocks, dropout_threads, problem, quads);
  }
}

void list_dropout_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<Dropout>(
      "cuda.philox", DeviceKind::cuda,
      [](const Dropout& op, core::Workspace workspace) { core::lower(op, workspace, drop); }));
}

}  // namespace dlops::cuda
