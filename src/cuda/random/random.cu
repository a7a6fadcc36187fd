#include "core/lowering/dropout.hpp"
#include "core/lowering/random.hpp"
#include "cuda/any_float.cuh"
#include "cuda/kernels.hpp"

namespace dlops::cuda {

namespace {

// A thread takes the four elements that one call of the generator covers.

using numerics::ceil_div;
using numerics::DropoutProblem;
using Destination = numerics::FloatAddress<numerics::AnyFloat>;

constexpr int random_threads = 256;

template <class Distribution>
__global__ void __launch_bounds__(random_threads)
    fill_kernel(Destination out, std::int64_t size, Distribution distribution, float ceiling,
                RandomKey key) {
  await_inputs();
  admit_next_kernel();
  const numerics::PhiloxKey derived = numerics::derive_key(key, Distribution::purpose);
  for (std::int64_t quad = grid_thread_index(); 4 * quad < size; quad += grid_threads()) {
    const numerics::Draws draws =
        distribution(numerics::philox(numerics::philox_counter(quad, 0), derived));
    Floats<4> values{draws.first, draws.second, draws.third, draws.fourth};
#pragma unroll
    for (float& value : values.at) value = value > ceiling ? ceiling : value;
    if (aligned_for_quads(out.raw) && (4 * quad) + 4 <= size) {
      store(out + (4 * quad), values);
      continue;
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if ((4 * quad) + i < size) store(out + ((4 * quad) + i), Floats<1>{values.at[i]});
    }
  }
}

__global__ void __launch_bounds__(random_threads) dropout_kernel(DropoutProblem problem) {
  await_inputs();
  admit_next_kernel();
  const numerics::DropoutRule rule = problem.rule();
  const std::int64_t features = problem.shape.features;
  const std::int64_t row_quads = ceil_div(features, 4);
  const bool whole_quads =
      features % 4 == 0 && aligned_for_quads(problem.x, problem.y.data) && !problem.y.accumulate;
  for (std::int64_t quad = grid_thread_index(); quad < problem.rows() * row_quads;
       quad += grid_threads()) {
    const std::int64_t row = quad / row_quads;
    const std::int64_t feature = 4 * (quad - (row * row_quads));
    const std::int64_t first = (row * features) + feature;
    Floats<4> values{};
    if (whole_quads) values = load<4>(problem.x + first);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (!whole_quads && feature + i < features) values.at[i] = problem.x[first + i];
    }
    numerics::PhiloxWords counter = rule.row_counter(problem.shape, row);
    counter.first = static_cast<std::uint32_t>(feature / 4);
    const numerics::PhiloxWords words = numerics::philox(counter, rule.key);
    values = {rule.apply(values.at[0], words.first), rule.apply(values.at[1], words.second),
              rule.apply(values.at[2], words.third), rule.apply(values.at[3], words.fourth)};
    if (whole_quads) store(problem.y.data + first, values);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (!whole_quads && feature + i < features) problem.y.put(first + i, values.at[i]);
    }
  }
}

template <class Op>
void fill(const Op& op, core::Workspace workspace) {
  const auto fill_packed = [](Destination out, std::int64_t size, auto distribution, float ceiling,
                              const RandomKey& key, detail::StreamState& state) {
    const CudaStream& stream = stream_of(state);
    stream.launch(fill_kernel<decltype(distribution)>,
                  stream.resident_blocks(ceil_div(size, 4 * random_threads)), random_threads, out,
                  size, distribution, ceiling, key);
  };
  core::lower_random(op, workspace, fill_packed);
}

}  // namespace

void drop(const numerics::DropoutProblem& problem, detail::StreamState& state) {
  const CudaStream& stream = stream_of(state);
  const std::int64_t quads = problem.rows() * ceil_div(problem.shape.features, 4);
  stream.launch(dropout_kernel, stream.resident_blocks(ceil_div(quads, random_threads), 32),
                random_threads, problem);
}

void list_random_kernels(core::KernelList& kernels) {
  kernels.emplace_back(
      core::make_kernel<FillUniform>("cuda.philox", DeviceKind::cuda, fill<FillUniform>));
  kernels.emplace_back(
      core::make_kernel<FillNormal>("cuda.philox", DeviceKind::cuda, fill<FillNormal>));
  kernels.emplace_back(core::make_kernel<Dropout>(
      "cuda.philox", DeviceKind::cuda,
      [](const Dropout& op, core::Workspace workspace) { core::lower(op, workspace, drop); }));
}

}  // namespace dlops::cuda
