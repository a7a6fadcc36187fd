#include "core/lowering/loss.hpp"
#include "cpu/interleaved-inl.hpp"
#include "cpu/kernels.hpp"
#include "cpu/lines/rows-inl.hpp"
#include "cpu/loss/elements.hpp"
#include "cpu/loss/totals-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

using numerics::CrossEntropyProblem;

/// One worker's arrays, of a float for each element of a block.
struct BlockBuffers {
  float* exponentials;
  float* shares;
  float* logits;         ///< if they need widening
  const float* weights;  ///< unless the targets are one-hot
};

/// As many rows as fit a run, or one long row. Loops over it take no notice of where rows end.
class RowBlock {
 public:
  RowBlock(const CrossEntropyProblem& problem, BlockBuffers buffers, std::int64_t top, int rows)
      : problem_(problem),
        buffers_(buffers),
        top_(top),
        rows_(rows),
        first_(top * problem.classes),
        count_(rows * problem.classes) {}

  /// Writes the gradients, and the rows' terms of the loss if `terms` is not null.
  void run(float scale, Destination terms) {
    alignas(64) PerLine losses;
    if (read_labels()) {
      normalise(terms != nullptr || problem_.grad_target.data != nullptr);
      find_shares();
      if (problem_.wants_gradient()) write_gradients(scale);
      if (terms != nullptr) find_losses(losses);
      // One-hot shares stay zeros from block to block, but for the labels'.
      for (int row = 0; problem_.is_one_hot() && row < rows_; ++row) {
        if (places_[row] >= 0) buffers_.shares[places_[row]] = 0;
      }
    } else {
      put_runs(problem_.grad_logits, first_, count_, [](std::int64_t) { return 0.0F; });
      std::fill_n(losses, rows_, 0.0F);
    }
    if (terms != nullptr) convert(losses, 1, terms + top_, 1, rows_);
  }

 private:
  /// `value(c, i)` is that of the block's element c, which is element i of its run.
  template <class Value>
  HWY_INLINE void put(float* to, const Value& value) const {
    in_runs(0, count_, [&](std::int64_t done, int count) {
      put_all({to}, done, count, [=](std::int64_t i) { return value(done + i, i); });
    });
  }

  template <class Value>
  HWY_INLINE void put(const numerics::MixedSink& sink, const Value& value) const {
    if (sink.data == nullptr) return;
    in_runs(0, count_, [&](std::int64_t done, int count) {
      put_all(stretch_of(sink, first_ + done, count),
              [=](std::int64_t i) { return value(done + i, i); });
    });
  }

  /// Returns whether any row counts.
  bool read_labels() {
    if (!problem_.has_labels) return true;
    const numerics::ClassTargets targets = problem_;  // a copy, which the stores cannot alias
    ignored_ = 0;
    for (int row = 0; row < rows_; ++row) {
      const std::int64_t label = targets.label(top_ + row);
      places_[row] = targets.counts(label) ? (row * targets.classes) + label : -1;
      ignored_ += targets.counts(label) ? 0 : 1;
    }
    return ignored_ < rows_;
  }

  void normalise(bool wants_logs) {
    logits_ = floats_of(problem_.logits + first_, 1, count_, buffers_.logits).data;
    fold_rows<Fold::largest>(logits_, rows_, problem_.classes, largest_);
    spread_rows(largest_, rows_, problem_.classes, spread_largest_);
    in_runs(0, count_, [this](std::int64_t done, int count) {
      const float* const z = logits_ + done;
      const float* const m = spread_largest_;
      const auto quick = [=](int first, float* to) {
        const interleaved::Floats gaps =
            interleaved::load(z + first) - interleaved::load(m + first);
        if (!are_under(interleaved::exp_limit, gaps)) return false;
        store(exp(gaps), to);
        return true;
      };
      interleaved::write_all(buffers_.exponentials + done, count, quick,
                             [=](int i) { return numerics::odds(z[i], m[i]); });
    });
    fold_rows<Fold::sum>(buffers_.exponentials, rows_, problem_.classes, sums_);
    if (!wants_logs) return;
    put_all({log_sums_}, 0, rows_,
            [sums = sums_](std::int64_t row) { return numerics::log(sums[row]); });
    if (!problem_.is_one_hot()) spread_rows(log_sums_, rows_, problem_.classes, spread_log_sums_);
  }

  /// An ignored row gets no shares and no exponentials, so that its logits cannot show.
  void find_shares() {
    const CrossEntropyProblem problem = problem_;  // a copy, which the stores cannot alias
    const auto [exponentials, shares, widened, weights] = buffers_;
    if (!problem.has_labels) {
      const float* const chances =
          floats_of(problem.probabilities + first_, 1, count_, shares).data;
      put_all({shares}, 0, count_,
              [&, w = weights](std::int64_t c) { return problem.share(chances[c], w[c]); });
      return;
    }
    if (!problem.is_one_hot()) {
      put_all({shares}, 0, count_,
              [&, w = weights](std::int64_t c) { return problem.share(0.0F, w[c]); });
    }
    for (int row = 0; row < rows_; ++row) {
      if (const std::int64_t place = places_[row]; place >= 0) {
        shares[place] = label_shares_[row] =
            problem.share(1.0F, problem.weight(place - (row * problem.classes)));
        label_logits_[row] = logits_[place];
      } else {
        label_shares_[row] = label_logits_[row] = 0;
        std::fill_n(shares + (row * problem.classes), problem.classes, 0.0F);
        std::fill_n(exponentials + (row * problem.classes), problem.classes, 0.0F);
      }
    }
  }

  [[nodiscard]] HWY_INLINE auto surprises() const {
    return
        [z = logits_, m = spread_largest_, log_sum = spread_log_sums_](
            std::int64_t c, std::int64_t i) { return numerics::surprise(z[c], m[i], log_sum[i]); };
  }

  void write_gradients(float scale) {
    const CrossEntropyProblem problem = problem_;  // a copy, which the stores cannot alias
    const BlockBuffers buffers = buffers_;
    alignas(64) PerLine of_rows[2];
    auto& [row_g, row_ratios] = of_rows;
    scaled_upstream(problem.reduction, top_, rows_, scale, row_g);
    if (!problem.is_one_hot())
      fold_rows<Fold::sum>(buffers.shares, rows_, problem.classes, row_ratios);
    put_all({row_ratios}, 0, rows_,
            [shares = problem.is_one_hot() ? label_shares_ : row_ratios,
             sums = sums_](std::int64_t row) { return (shares[row] + 0.0F) / sums[row]; });
    for (int row = 0; ignored_ > 0 && row < rows_; ++row) {
      if (places_[row] < 0) row_g[row] = row_ratios[row] = 0;
    }
    alignas(64) PerElement g;
    alignas(64) PerElement ratios;
    spread_rows(row_g, rows_, problem.classes, g);
    spread_rows(row_ratios, rows_, problem.classes, ratios);
    put(problem.grad_logits, [&](std::int64_t c, std::int64_t i) {
      return numerics::logit_gradient(g[i], buffers.exponentials[c], ratios[i], buffers.shares[c]);
    });
    put(problem.grad_target, [&, surprise = surprises()](std::int64_t c, std::int64_t i) {
      return problem.target_gradient(g[i], buffers.weights[c], surprise(c, i));
    });
  }

  /// It may overwrite the exponentials.
  void find_losses(PerLine& losses) const {
    if (problem_.is_one_hot()) {
      put_all({losses}, 0, rows_, [this](std::int64_t row) {
        const float surprise =
            numerics::surprise(label_logits_[row], largest_[row], log_sums_[row]);
        return numerics::class_loss(label_shares_[row], surprise) + 0.0F;
      });
      return;
    }
    put(buffers_.exponentials,
        [shares = buffers_.shares, surprise = surprises()](std::int64_t c, std::int64_t i) {
          return numerics::class_loss(shares[c], surprise(c, i));
        });
    fold_rows<Fold::sum>(buffers_.exponentials, rows_, problem_.classes, losses);
  }

  alignas(64) PerLine largest_, sums_, log_sums_, label_shares_, label_logits_;
  alignas(64) PerElement spread_largest_, spread_log_sums_;
  std::int64_t places_[strip_columns];  ///< of the labels in the block; −1 for an ignored row
  const CrossEntropyProblem& problem_;
  BlockBuffers buffers_;
  std::int64_t top_;
  int rows_;
  int ignored_ = 0;
  std::int64_t first_, count_;
  const float* logits_ = nullptr;
};

void cross_entropy(const CrossEntropyProblem& problem, core::Workspace workspace) {
  const std::int64_t block =
      std::clamp<std::int64_t>(problem.rows, 1, lines_in_run(problem.classes));
  const std::int64_t grain = block * grain_for(4 * block * problem.classes);
  const std::int64_t tasks = numerics::ceil_div(problem.rows, grain);
  const int threads = tasks > 1 ? workspace.stream().threads : 1;
  const std::int64_t workers = std::min<std::int64_t>(threads, tasks);
  const std::int64_t pitch = numerics::round_up(block * problem.classes, line_floats);
  const std::int64_t each = (problem.logits.is_f32() ? 2 : 3) * pitch;
  const std::int64_t weighted_rows = problem.is_one_hot() ? 0 : block;
  auto* const weights = workspace.take<float>(weighted_rows * problem.classes);
  auto* const buffers = workspace.take<float>(each * workers);
  const Destination terms = core::terms_of(problem, workspace);
  if (workspace.sizing()) return;

  for (std::int64_t row = 0; row < weighted_rows; ++row) {
    for (std::int64_t c = 0; c < problem.classes; ++c)
      weights[(row * problem.classes) + c] = problem.weight(c);
  }
  parallel_for(pitch < task_elements ? 1 : threads, workers,
               [&](std::int64_t worker, int /*thread*/) {
                 std::fill_n(buffers + (each * worker) + pitch, pitch, 0.0F);
               });
  const float divisor =
      scan_labels(problem, core::class_index_names<CrossEntropy>, workspace.stream());
  const float scale = problem.reduction.scale(divisor);
  parallel_for(threads, tasks, [&](std::int64_t task, int worker) {
    float* const own = buffers + (each * (tasks < threads ? task : worker));
    const std::int64_t end = std::min(problem.rows, (task + 1) * grain);
    for (std::int64_t top = task * grain; top < end; top += block) {
      RowBlock rows(problem, {own, own + pitch, own + (2 * pitch), weights}, top,
                    static_cast<int>(std::min(block, end - top)));
      rows.run(scale, terms);
    }
  });
  reduce_rows(problem, terms, divisor, threads);
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(cross_entropy);

void list_cross_entropy_kernels(core::KernelList& kernels) {
  kernels.emplace_back(class_loss_kernel<CrossEntropy>(HWY_DISPATCH_TABLE(cross_entropy)));
}

}  // namespace dlops::cpu
#endif
