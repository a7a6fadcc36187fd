
#include "core/lowering/random.hpp"
#include "core/lowering/dropout.hpp"
#include "cpu/floats.hpp"
#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"
#include "cpu/stretch.hpp"
#include "cpu/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

using numerics::ceil_div;
using numerics::DropoutProblem;
using numerics::PhiloxWords;

/// Calls of the generator that are made together, one in each lane.
constexpr int batch = 256;

template <class Distribution>
void fill_packed(Destination out, std::int64_t size, Distribution given, float ceiling,
                 const RandomKey& key, detail::StreamState& stream) {
  const numerics::PhiloxKey derived = numerics::derive_key(key, Distribution::purpose);
  parallel_ranges(stream.threads, size, task_elements, [=](std::int64_t begin, std::int64_t end) {
    // A copy, since a branch that loads from the closure would keep the loop from vectorising.
    const Distribution distribution = given;
    for (; begin < end; begin += 4 * batch) {
      const int count = static_cast<int>(std::min<std::int64_t>(4 * batch, end - begin));
      float values[4 * batch];
      for (int call = 0; call < (count + 3) / 4; ++call) {
        const numerics::Draws draws = distribution(
            numerics::philox(numerics::philox_counter((begin / 4) + call, 0), derived));
        values[4 * call] = draws.first;
        values[(4 * call) + 1] = draws.second;
        values[(4 * call) + 2] = draws.third;
        values[(4 * call) + 3] = draws.fourth;
      }
      for (int i = 0; i < count; ++i) values[i] = values[i] > ceiling ? ceiling : values[i];
      convert(values, 1, out + begin, 1, count);
    }
  });
}

template <class Op>
void fill(const Op& op, core::Workspace workspace) {
  core::lower_random(op, workspace, fill_packed<decltype(numerics::distribution_of(op))>);
}

void fill_uniform(const FillUniform& op, core::Workspace workspace) { fill(op, workspace); }
void fill_normal(const FillNormal& op, core::Workspace workspace) { fill(op, workspace); }

/// A part of one row's features, within a batch of calls.
struct RowPart {
  std::int64_t row, first_quad;
  int quads;
};

/// Calls `visit(part, first_call)` for the rows that `calls` quads from `quad` onwards touch.
template <class Visit>
HWY_INLINE void for_each_part(std::int64_t quad, int calls, std::int64_t row_quads,
                              const Visit& visit) {
  RowPart part{quad / row_quads, quad % row_quads, 0};
  for (int call = 0; call < calls; call += part.quads, ++part.row, part.first_quad = 0) {
    part.quads =
        static_cast<int>(std::min<std::int64_t>(calls - call, row_quads - part.first_quad));
    visit(part, call);
  }
}

/// The counters are laid out first, so that short rows fill the vectors too.
void drop_batch(const DropoutProblem& problem, numerics::DropoutRule rule, std::int64_t quad,
                int calls) {
  const std::int64_t features = problem.shape.features;
  const std::int64_t row_quads = ceil_div(features, 4);
  std::uint32_t counters[4][batch];
  for_each_part(quad, calls, row_quads, [&](RowPart part, int first_call) {
    const PhiloxWords counter = rule.row_counter(problem.shape, part.row);
    for (int i = 0; i < part.quads; ++i) {
      counters[0][first_call + i] = static_cast<std::uint32_t>(part.first_quad) + i;
      counters[1][first_call + i] = counter.second;
      counters[2][first_call + i] = counter.third;
      counters[3][first_call + i] = counter.fourth;
    }
  });
  std::uint32_t words[4 * batch];
  for (int call = 0; call < calls; ++call) {
    const PhiloxWords drawn = numerics::philox(
        {counters[0][call], counters[1][call], counters[2][call], counters[3][call]}, rule.key);
    words[4 * call] = drawn.first;
    words[(4 * call) + 1] = drawn.second;
    words[(4 * call) + 2] = drawn.third;
    words[(4 * call) + 3] = drawn.fourth;
  }
  // Rows that end within a quad leave words over. Without those, the elements are one run.
  const std::int64_t first = (quad / row_quads * features) + (4 * (quad % row_quads));
  int count = 0;
  for_each_part(quad, calls, row_quads, [&](RowPart part, int first_call) {
    const auto used =
        static_cast<int>(std::min<std::int64_t>(4 * part.quads, features - (4 * part.first_quad)));
    if (count != 4 * first_call) std::copy_n(words + (4 * first_call), used, words + count);
    count += used;
  });
  static_assert(4 * batch <= run_floats);
  alignas(64) float buffer[run_floats];
  const float* const x = floats_of(stretch_of(problem.x, first, count), buffer);
  put_all(stretch_of(problem.y, first, count),
          [&](std::int64_t i) { return rule.apply(x[i], words[i]); });
}

void dropout(const DropoutProblem& problem, detail::StreamState& stream) {
  const numerics::DropoutRule rule = problem.rule();
  const std::int64_t quads = problem.rows() * ceil_div(problem.shape.features, 4);
  parallel_ranges(stream.threads, quads, task_elements / 4,
                  [&](std::int64_t begin, std::int64_t end) {
                    for (; begin < end; begin += batch)
                      drop_batch(problem, rule, begin,
                                 static_cast<int>(std::min<std::int64_t>(batch, end - begin)));
                  });
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(fill_uniform);
HWY_EXPORT(fill_normal);
HWY_EXPORT(dropout);

void drop(const numerics::DropoutProblem& problem, detail::StreamState& stream) {
  DLOPS_DISPATCH(dropout)(problem, stream);
}

void list_random_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<FillUniform>(
      "cpu.vector", DeviceKind::cpu, [](const FillUniform& op, core::Workspace workspace) {
        DLOPS_DISPATCH(fill_uniform)(op, workspace);
      }));
  kernels.emplace_back(core::make_kernel<FillNormal>(
      "cpu.vector", DeviceKind::cpu, [](const FillNormal& op, core::Workspace workspace) {
        DLOPS_DISPATCH(fill_normal)(op, workspace);
      }));
  kernels.emplace_back(core::make_kernel<Dropout>(
      "cpu.vector", DeviceKind::cpu,
      [](const Dropout& op, core::Workspace workspace) { core::lower(op, workspace, drop); }));
}

}  // namespace dlops::cpu
#endif
