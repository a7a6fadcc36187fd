#include "core/lowering/random.hpp"
#include "cuda/any_float.cuh"
#include "cuda/kernels.hpp"

namespace dlops::cuda {

namespace {

// A thread takes the four elements that one call of the generator covers.

using numerics::ceil_div;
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

void list_random_kernels(core::KernelList& kernels) {
  kernels.emplace_back(
      core::make_kernel<FillUniform>("cuda.philox", DeviceKind::cuda, fill<FillUniform>));
  kernels.emplace_back(
      core::make_kernel<FillNormal>("cuda.philox", DeviceKind::cuda, fill<FillNormal>));
}

}  // namespace dlops::cuda
