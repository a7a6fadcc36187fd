#include <atomic>

#include "core/lowering/parameters.hpp"
#include "cpu/floats.hpp"
#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"
#include "cpu/specialise.hpp"
#include "cpu/target.hpp"
#include "cpu/tree_sum.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

using numerics::Parameter;
using numerics::StoredParameter;

/// A part of one parameter.
struct Chunk {
  const Parameter& arrays;
  const StoredParameter& stored;
  std::int64_t index, begin, end;

  /// Calls `body(first, count, gradients)` for runs that cover it, with the gradients as f32.
  template <class Body>
  HWY_INLINE void for_each_run(const Body& body) const {
    alignas(64) float widened[run_floats];
    for (std::int64_t first = begin; first < end; first += run_floats) {
      const auto count = static_cast<int>(std::min<std::int64_t>(run_floats, end - first));
      body(first, count, floats_of(stored.gradient + first, 1, count, widened).data);
    }
  }
};

/// The tensors of a list, cut into tasks that all threads share in one parallel region.
class Chunks {
 public:
  Chunks(core::Parameters parameters, core::Workspace& workspace)
      : parameters_(parameters),
        stored_(workspace.stream().stored_parameters),
        starts_(workspace.take<std::int64_t>(std::ssize(parameters) + 1)) {
    std::int64_t elements = 0;
    for (std::size_t index = 0; index < parameters.size(); ++index) {
      if (!workspace.sizing()) starts_[index] = count_;
      count_ += numerics::ceil_div(parameters[index].size, task_elements);
      elements += parameters[index].size;
    }
    if (!workspace.sizing()) starts_[parameters.size()] = count_;
    threads_ = elements > task_elements ? workspace.stream().threads : 1;
  }

  [[nodiscard]] std::int64_t count() const { return count_; }
  /// A tensor's first chunk; that of the one past the last is `count()`.
  [[nodiscard]] std::int64_t start(std::size_t tensor) const { return starts_[tensor]; }

  /// Calls `body(chunk)`.
  template <class Body>
  void for_each(const Body& body) const {
    parallel_for(threads_, count_, [&](std::int64_t chunk, int) {
      const std::int64_t* const start = start_before(chunk);
      const Parameter& parameter = parameters_[start - starts_];
      const std::int64_t begin = (chunk - *start) * task_elements;
      body(Chunk{parameter, stored_[start - starts_], chunk, begin,
                 std::min(parameter.size, begin + task_elements)});
    });
  }

 private:
  [[nodiscard]] const std::int64_t* start_before(std::int64_t chunk) const {
    // Among small tensors a chunk's number is its tensor's, and the search would be half its time.
    if (chunk < std::ssize(parameters_) && starts_[chunk] <= chunk && chunk < starts_[chunk + 1])
      return starts_ + chunk;
    return std::upper_bound(starts_, starts_ + parameters_.size(), chunk) - 1;
  }

  core::Parameters parameters_;
  std::span<const StoredParameter> stored_;
  std::int64_t* starts_;
  std::int64_t count_ = 0;
  int threads_;
};

bool any_nonfinite(const Chunks& chunks, float unscale) {
  std::atomic<bool> found = false;
  chunks.for_each([&](const Chunk& chunk) {
    chunk.for_each_run([&](std::int64_t, int count, const float* gradients) {
      int nonfinite = 0;
      for (int i = 0; i < count; ++i)
        nonfinite |= numerics::is_finite(gradients[i] * unscale) ? 0 : 1;
      if (nonfinite != 0) found = true;
    });
  });
  return found;
}

template <bool HasMoments, bool OptionalState, class Rule>
void update(const Chunk& chunk, Rule rule) {
  chunk.for_each_run(
      [&, rule, arrays = chunk.arrays](std::int64_t first, int count, const float* gradients) {
        alignas(64) float widened[run_floats];
        const Destination stored = chunk.stored.weight + first;
        if (arrays.weight == nullptr) convert(stored, 1, widened, 1, count);
        float* const weights = arrays.weight == nullptr ? widened : arrays.weight + first;
        for (int i = 0; i < count; ++i) {
          const std::int64_t at = first + i;
          numerics::ParameterElement element{weights[i], 0, 0, 0};
          if constexpr (HasMoments || OptionalState) element.first_moment = arrays.first_moment[at];
          if constexpr (HasMoments) element.second_moment = arrays.second_moment[at];
          if constexpr (HasMoments && OptionalState)
            element.max_second_moment = arrays.max_second_moment[at];
          rule(element, gradients[i], OptionalState);
          weights[i] = element.weight;
          if constexpr (HasMoments || OptionalState) arrays.first_moment[at] = element.first_moment;
          if constexpr (HasMoments) arrays.second_moment[at] = element.second_moment;
          if constexpr (HasMoments && OptionalState)
            arrays.max_second_moment[at] = element.max_second_moment;
        }
        if (weights != stored.raw) convert(weights, 1, stored, 1, count);
      });
}

template <class Optimizer>
void take_step(const Optimizer& op, core::Parameters parameters, core::Workspace workspace) {
  const Chunks chunks(parameters, workspace);
  if (workspace.sizing()) return;
  const numerics::StepControl control = numerics::control_of(op);
  const bool skips = control.skip_nonfinite &&
                     any_nonfinite(chunks, numerics::gradient_factor(op.loss_scale, false));
  if (!skips) {
    const auto settings = numerics::settings_of(op);
    const auto rule = settings.rule(control.steps_taken());
    constexpr bool has_moments = decltype(settings)::has_moments;
    chunks.for_each([&](const Chunk& chunk) {
      with_flag(chunk.arrays.has_optional_state(has_moments),
                [&](auto optional_state) { update<has_moments, optional_state>(chunk, rule); });
    });
  }
  control.conclude(skips);
}

template <Norm Type>
double joint_norm(const Chunks& chunks, std::size_t tensors, double* partials) {
  using Join = std::conditional_t<Type == Norm::max, numerics::Largest, numerics::Add>;
  static_assert(run_floats == tree_block, "a run must be a subtree");
  chunks.for_each([&](const Chunk& chunk) {
    numerics::TreeAccumulator<double, Join> runs;
    chunk.for_each_run([&](std::int64_t, int count, const float* gradients) {
      const auto term = [=](std::int64_t i) { return numerics::norm_term(Type, gradients[i]); };
      // Two levels in the registers save most of the traffic in doubles.
      const auto four = [=](std::int64_t i) {
        return Join{}(Join{}(term(4 * i), term((4 * i) + 1)),
                      Join{}(term((4 * i) + 2), term((4 * i) + 3)));
      };
      runs.push(count % 4 == 0 ? block_tree<double, Join>(0, count / 4, four)
                               : block_tree<double, Join>(0, count, term));
    });
    partials[chunk.index] = runs.total();
  });
  numerics::TreeAccumulator<double, Join> tree;
  for (std::size_t tensor = 0; tensor < tensors; ++tensor) {
    tree.push(tree_sum_of<Join>(partials + chunks.start(tensor),
                                chunks.start(tensor + 1) - chunks.start(tensor)));
  }
  return tree.total();
}

void clip(const ClipGradNorm& op, core::Parameters parameters, core::Workspace workspace) {
  const Chunks chunks(parameters, workspace);
  auto* const partials = workspace.take<double>(chunks.count());
  if (workspace.sizing()) return;
  const auto measure =
      op.norm_type == Norm::l2
          ? joint_norm<Norm::l2>
          : (op.norm_type == Norm::l1 ? joint_norm<Norm::l1> : joint_norm<Norm::max>);
  const float factor =
      numerics::settings_of(op).conclude(measure(chunks, parameters.size(), partials));
  if (factor == 1.0F) return;
  chunks.for_each([=](const Chunk& chunk) {
    chunk.for_each_run([&](std::int64_t first, int count, const float* gradients) {
      auto* const scaled = const_cast<float*>(gradients);
      for (int i = 0; i < count; ++i) scaled[i] *= factor;
      if (!chunk.stored.gradient.is_f32())
        convert(scaled, 1, chunk.stored.gradient + first, 1, count);
    });
  });
}

void sgd(const Sgd& op, core::Parameters parameters, core::Workspace workspace) {
  take_step(op, parameters, workspace);
}

void adamw(const AdamW& op, core::Parameters parameters, core::Workspace workspace) {
  take_step(op, parameters, workspace);
}

void adagrad(const Adagrad& op, core::Parameters parameters, core::Workspace workspace) {
  take_step(op, parameters, workspace);
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(sgd);
HWY_EXPORT(adamw);
HWY_EXPORT(adagrad);
HWY_EXPORT(clip);

void list_optimizer_kernels(core::KernelList& kernels) {
  const auto add = [&]<class Op, std::size_t Size>(
                       void (*const(&table)[Size])(const Op&, core::Parameters, core::Workspace)) {
    kernels.emplace_back(core::make_kernel<Op>(
        "cpu.vector", DeviceKind::cpu, [&table](const Op& op, core::Workspace workspace) {
          core::lower_parameters(op, workspace, for_target(table));
        }));
  };
  add(HWY_DISPATCH_TABLE(sgd));
  add(HWY_DISPATCH_TABLE(adamw));
  add(HWY_DISPATCH_TABLE(adagrad));
  add(HWY_DISPATCH_TABLE(clip));
}

}  // namespace dlops::cpu
#endif
