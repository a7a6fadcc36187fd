// LogSoftmax along packed rows. A block copies whole rows into shared memory, so each is read once,
// and in runs that are coalesced however short the rows are. A row is folded in parts of one warp's
// batches, which are subtrees, and then those parts are.

#include "core/lowering/log_softmax.hpp"
#include "cuda/batch.cuh"
#include "cuda/kernels.hpp"

namespace dlops::cuda {

namespace {

/// Rows of `length` terms, each cut into `parts` that teams of `lanes` threads fold.
struct FoldLevel {
  explicit FoldLevel(int terms)
      : length(terms),
        parts(static_cast<int>(numerics::ceil_div(terms, warp_batch))),
        lanes(power_of_two_for(numerics::ceil_div(terms, batch_size), warp_threads)) {}

  /// Gives `results` each part's tree of `term(value, row)`. The whole block calls it.
  template <class Join, class Term>
  __device__ __forceinline__ void fold(const float* values, int rows, float neutral,
                                       const Term& term, float* results) const {
    const int lane_bits = __ffs(lanes) - 1;
    const int member = thread_index() & (lanes - 1);
    const int warp_start = thread_index() & -warp_threads;
    for (int done = 0; done + (warp_start >> lane_bits) < rows * parts;
         done += static_cast<int>(blockDim.x) >> lane_bits) {
      const int unit = done + (thread_index() >> lane_bits);
      const bool exists = unit < rows * parts;
      const int row = !exists || rows == 1 ? 0 : unit / parts;
      const int first = exists ? ((unit - (row * parts)) * warp_batch) + member : length;
      BatchValues batch;
#pragma unroll
      for (int i = 0; i < batch_size; ++i) {
        const int at = first + (i * lanes);
        const float value = term(values[(row * length) + min(at, length - 1)], row);
        batch.at[i] = at < length ? value : neutral;
      }
      const float result = Join{}(fold_batches<Join>(batch, lanes), neutral) + 0.0F;
      if (exists && member == 0) results[unit] = result;
    }
    __syncthreads();
  }

  int length, parts, lanes;
};

struct HeldRows {
  static constexpr int block_elements = 4096;

  HeldRows(const numerics::LineShape& shape, const Gpu& gpu)
      : count(shape.count),
        terms(static_cast<int>(shape.length)),
        parts(terms.parts),
        block_rows(static_cast<int>(std::max<std::int64_t>(
            1, std::min(block_elements / shape.length, count / (2 * gpu.multiprocessors))))),
        threads(std::max(256, power_of_two_for(shape.length / 16, max_threads_in_block))),
        reciprocal(block_rows == 1 ? 0 : (~0U / terms.length) + 1) {}

  /// The rows, a result for each of their parts, and two for each row.
  [[nodiscard]] int shared_bytes() const {
    return static_cast<int>(sizeof(float)) * block_rows * (terms.length + terms.parts + 2);
  }

  std::int64_t count;
  FoldLevel terms, parts;
  int block_rows, threads;
  unsigned reciprocal;  ///< of the length, times 2^32, which is exact within a block
};

/// One block's rows.
class RowBlock {
 public:
  __device__ __forceinline__ explicit RowBlock(const HeldRows& plan) : plan_(plan) {
    extern __shared__ float held_floats[];
    const std::int64_t first_row = std::int64_t{blockIdx.x} * plan.block_rows;
    rows = static_cast<int>(min(std::int64_t{plan.block_rows}, plan.count - first_row));
    start = first_row * plan.terms.length;
    values = held_floats;
    per_row = values + (plan.block_rows * plan.terms.length);
  }

  template <class Body>
  __device__ __forceinline__ void for_each_batch(const Body& body) const {
    const int size = rows * plan_.terms.length;
    const int lane = thread_index() % warp_threads;
    for (int first = (thread_index() - lane) * batch_size; first < size;
         first += static_cast<int>(blockDim.x) * batch_size) {
      // The value of a position past the end is never stored.
      body(ThreadBatch::of(first + lane, warp_threads, size),
           [=](int i) { return min(first + lane + (i * warp_threads), size - 1); });
    }
  }

  __device__ __forceinline__ void hold(const numerics::InputLines& lines) const {
    for_each_batch([&](const ThreadBatch& batch, const auto& place) {
      const BatchValues loaded = fetch(lines.data + start, lines.steps, batch);
#pragma unroll
      for (int i = 0; i < batch_size; ++i) {
        if (i < batch.count) values[place(i)] = loaded.at[i];
      }
    });
    __syncthreads();
  }

  template <class Join, class Term>
  __device__ __forceinline__ void fold(float neutral, const Term& term, float* results) const {
    float* const of_parts = plan_.terms.parts == 1 ? results : per_row + (2 * plan_.block_rows);
    plan_.terms.fold<Join>(values, rows, neutral, term, of_parts);
    if (plan_.terms.parts > 1)
      plan_.parts.fold<Join>(of_parts, rows, neutral, Unchanged{}, results);
  }

  [[nodiscard]] __device__ __forceinline__ unsigned row_of(int place) const {
    return __umulhi(place, plan_.reciprocal);
  }

  struct Unchanged {
    __device__ __forceinline__ float operator()(float value, int /*row*/) const { return value; }
  };

  int rows;
  std::int64_t start;
  float *values, *per_row;

 private:
  const HeldRows& plan_;
};

__global__ void __launch_bounds__(max_threads_in_block)
    held_forward_kernel(const __grid_constant__ numerics::LogSoftmaxProblem problem,
                        const __grid_constant__ HeldRows plan) {
  await_inputs();
  admit_next_kernel();
  const RowBlock block(plan);
  float* const largest = block.per_row;
  float* const sums = largest + plan.block_rows;
  block.hold(problem.x);
  block.fold<numerics::LargerLogit>(-numerics::infinity, RowBlock::Unchanged{}, largest);
  block.fold<numerics::Add>(
      0.0F, [=](float logit, int row) { return numerics::exp(logit - largest[row]); }, sums);
  for (int row = thread_index(); row < block.rows; row += static_cast<int>(blockDim.x))
    sums[row] = numerics::log(sums[row]);
  __syncthreads();
  block.for_each_batch([&](const ThreadBatch& batch, const auto& place) {
    put(problem.y.data + block.start, problem.y.steps, false, batch, [&](int i) {
      const unsigned row = block.row_of(place(i));
      return numerics::log_probability(block.values[place(i)], largest[row], sums[row]);
    });
  });
}

__global__ void __launch_bounds__(max_threads_in_block)
    held_backward_kernel(const __grid_constant__ numerics::LogSoftmaxGradient problem,
                         const __grid_constant__ HeldRows plan) {
  await_inputs();
  admit_next_kernel();
  const RowBlock block(plan);
  block.hold(problem.grad_y);
  block.fold<numerics::Add>(0.0F, RowBlock::Unchanged{}, block.per_row);
  block.for_each_batch([&](const ThreadBatch& batch, const auto& place) {
    const BatchValues y = fetch(problem.y.data + block.start, problem.y.steps, batch);
    put(problem.grad_x.data + block.start, problem.grad_x.steps, problem.grad_x.accumulate, batch,
        [&](int i) {
          return numerics::log_softmax_gradient(y.at[i], block.values[place(i)],
                                                block.per_row[block.row_of(place(i))]);
        });
  });
}

template <class Problem, void (*Entry)(Problem, HeldRows)>
void launch_held(const Problem& problem, core::Workspace workspace) {
  if (workspace.sizing()) return;
  const CudaStream& stream = stream_of(workspace);
  HeldRows plan(problem.shape, stream.gpu);
  void* arguments[] = {const_cast<Problem*>(&problem), &plan};
  stream.launch(reinterpret_cast<const void*>(Entry),
                CudaStream::grid_of(numerics::ceil_div(plan.count, plan.block_rows)), plan.threads,
                plan.shared_bytes(), arguments);
}

template <class... Others>
std::string_view why_not_held(const Stream& stream, int axis, const Layout& first,
                              const Others&... others) {
  if (!(first.contiguous() && ... && others.contiguous()) ||
      (axis != -1 && axis != first.rank() - 1) || first.size(-1) < 2) {
    return "it takes packed rows of at least two elements, along the last axis";
  }
  const numerics::LineShape shape{first.numel() / first.size(-1), first.size(-1), 1};
  const Gpu& gpu = stream_of(stream.state()).gpu;
  if (shape.length > warp_batch * warp_batch ||
      HeldRows(shape, gpu).shared_bytes() > gpu.max_shared_bytes) {
    return "a row does not fit in shared memory";
  }
  return {};
}

}  // namespace

void list_held_row_kernels(core::KernelList& kernels) {
  auto forward = core::make_kernel<LogSoftmaxForward>(
      "cuda.held_rows", DeviceKind::cuda, [](const LogSoftmaxForward& op, core::Workspace space) {
        core::lower(op, space, launch_held<numerics::LogSoftmaxProblem, held_forward_kernel>);
      });
  forward.refusal = [dtypes = forward.refusal](const LogSoftmaxForward& op, const Stream& stream) {
    return core::first_reason(dtypes(op, stream), why_not_held(stream, op.axis, op.x, op.y));
  };
  kernels.emplace_back(std::move(forward));

  auto backward = core::make_kernel<LogSoftmaxBackward>(
      "cuda.held_rows", DeviceKind::cuda, [](const LogSoftmaxBackward& op, core::Workspace space) {
        core::lower(op, space, launch_held<numerics::LogSoftmaxGradient, held_backward_kernel>);
      });
  backward.refusal = [dtypes = backward.refusal](const LogSoftmaxBackward& op,
                                                 const Stream& stream) {
    return core::first_reason(dtypes(op, stream),
                              why_not_held(stream, op.axis, op.y, op.grad_y, op.grad_x));
  };
  kernels.emplace_back(std::move(backward));
}

}  // namespace dlops::cuda
