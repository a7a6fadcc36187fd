#include <mutex>
#include <numeric>

#include "core/lowering/activation.hpp"
#include "cpu/activation/moderate-inl.hpp"
#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"
#include "cpu/stretch.hpp"
#include "cpu/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

template <class T>
bool is_packed(const numerics::Flat<T>& view, DType dtype, std::int64_t size) {
  return view.data != nullptr && view.data.dtype == dtype && view.map.stride() == 1 &&
         view.map.is_even(0, size) && !view.accumulate;
}

template <Activation Kind>
void write_activations(const float* x, float* to, int count) {
  using enum Activation;
  const auto quick = [=](int first, float* place) {
    if (Kind != gelu && Kind != tanh && Kind != sigmoid) return false;
    const interleaved::Floats values = interleaved::load(x + first);
    if (!are_under(interleaved::moderate_limit(Kind), values)) return false;
    store(interleaved::activate<Kind>(values), place);
    return true;
  };
  interleaved::write_all(to, count, quick, [=](int i) { return numerics::activate(Kind, x[i]); });
}

template <Activation Kind>
void write_activation_gradients(const float* saved, const float* grad_y, float* to, int count) {
  const auto quick = [=](int first, float* place) {
    if (Kind != Activation::gelu) return false;
    const interleaved::Floats values = interleaved::load(saved + first);
    if (!are_under(interleaved::moderate_limit(Kind), values)) return false;
    store(gelu_gradient(values, interleaved::load(grad_y + first)), place);
    return true;
  };
  interleaved::write_all(to, count, quick, [=](int i) {
    return numerics::activation_gradient(Kind, saved[i], grad_y[i]);
  });
}

template <Activation Kind>
void activate_run(const numerics::ActivationProblem& problem, std::int64_t first, int count) {
  // These gradients take less time than a trip through buffers would.
  if constexpr (Kind == Activation::tanh || Kind == Activation::sigmoid) {
    using numerics::Bf16;
    if (is_packed(problem.values, DType::bf16, problem.size) &&
        is_packed(problem.grad_y, DType::bf16, problem.size) &&
        is_packed(problem.result, DType::bf16, problem.size)) {
      const Bf16* const y = problem.values.data.as<Bf16>() + first;
      const Bf16* const grad_y = problem.grad_y.data.as<Bf16>() + first;
      Bf16* const grad_x = problem.result.data.as<Bf16>() + first;
#pragma omp simd
      for (int i = 0; i < count; ++i)
        grad_x[i].bits = Bf16::from(numerics::activation_gradient(Kind, y[i], grad_y[i])).bits;
      return;
    }
  }
  alignas(64) float buffers[2][run_floats];
  const float* const values = floats_of(stretch_of(problem.values, first, count), buffers[0]);
  put_written(stretch_of(problem.result, first, count), [&](float* to) {
    if (problem.grad_y.data == nullptr) return write_activations<Kind>(values, to, count);
    const float* const grad_y = floats_of(stretch_of(problem.grad_y, first, count), buffers[1]);
    write_activation_gradients<Kind>(values, grad_y, to, count);
  });
}

void activate_range(const numerics::ActivationProblem& problem, std::int64_t begin,
                    std::int64_t end) {
  in_runs(begin, end, [&](std::int64_t first, int count) {
    with_activation(problem.activation,
                    [&](auto kind) { activate_run<kind>(problem, first, count); });
  });
}

constexpr int narrow_values = 1 << 16;

/// Whether looking the results up is quicker, and the problem is large enough to pay for a table.
bool suits_table(const numerics::ActivationProblem& problem) {
  const DType dtype = problem.result.data.dtype;
  return problem.size >= narrow_values && problem.grad_y.data == nullptr &&
         problem.activation >= Activation::gelu && is_narrow(dtype) &&
         is_packed(problem.values, dtype, problem.size) &&
         is_packed(problem.result, dtype, problem.size);
}

/// The result for each value of f16 or bf16, computed on first use.
const std::uint16_t* table_of(Activation activation, DType dtype) {
  struct Table {
    std::once_flag is_filled;
    std::uint16_t bits[narrow_values]{};
  };
  constexpr auto first = static_cast<int>(Activation::gelu);
  static Table tables[static_cast<int>(Activation::sigmoid) + 1 - first][2];
  Table& table = tables[static_cast<int>(activation) - first][dtype == DType::f16 ? 0 : 1];
  std::call_once(table.is_filled, [&] {
    std::iota(std::begin(table.bits), std::end(table.bits), 0);
    const Destination all{table.bits, dtype};
    activate_range({narrow_values, {all, packed_map}, {}, {all, packed_map}, activation}, 0,
                   narrow_values);
  });
  return table.bits;
}

void look_up(const std::uint16_t* table, const std::uint16_t* from, std::uint16_t* to,
             std::int64_t count) {
#pragma GCC unroll 8
  for (std::int64_t i = 0; i < count; ++i) to[i] = table[from[i]];
}

void activate_all(const numerics::ActivationProblem& problem, detail::StreamState& stream) {
  const std::uint16_t* const table =
      suits_table(problem) ? table_of(problem.activation, problem.result.data.dtype) : nullptr;
  parallel_ranges(stream.threads, problem.size, task_elements,
                  [&](std::int64_t begin, std::int64_t end) {
                    if (table == nullptr) return activate_range(problem, begin, end);
                    look_up(table, problem.values.data.as<std::uint16_t>() + begin,
                            problem.result.data.as<std::uint16_t>() + begin, end - begin);
                  });
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(activate_all);

void list_activation_kernels(core::KernelList& kernels) {
  const auto routine = [](const auto& op, core::Workspace workspace) {
    core::lower(op, workspace, DLOPS_DISPATCH(activate_all));
  };
  kernels.emplace_back(
      core::make_kernel<ActivationForward>("cpu.vector", DeviceKind::cpu, routine));
  kernels.emplace_back(
      core::make_kernel<ActivationBackward>("cpu.vector", DeviceKind::cpu, routine));
}

}  // namespace dlops::cpu
#endif
