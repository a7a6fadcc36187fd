#include <fmt/core.h>

#include "cpu/parallel.hpp"
#include "cpu/product/block.hpp"
#include "cpu/product/gemm.hpp"
#include "cpu/product/plan.hpp"
#include "cpu/product/small.hpp"
#include "cpu/target.hpp"
#include "dlops/runtime/cpu_target.hpp"

namespace dlops::cpu {

namespace {

using numerics::group_terms;
using numerics::Matrix;
using numerics::MixedEpilogue;
using numerics::MixedProduct;

template <class T>
Matrix<T> item_of(const MixedProduct& product, const Matrix<T>& matrix, std::int64_t item) {
  return matrix.item(item / product.inner_batch, item % product.inner_batch);
}

/// A rectangle of one item of the batch.
struct Task {
  std::int64_t item, top, left, rows, columns;
};

/// What happens to a group's sums once they are complete.
struct AfterGroup {
  Task task;
  SumRows totals;
  SumRows group;
  const MixedEpilogue* epilogue;  ///< null until the last group
  bool reuses_sums;

  static void apply(const void* context, std::int64_t first_row, std::int64_t rows) {
    const auto& [task, totals, group, epilogue, reuses_sums] =
        *static_cast<const AfterGroup*>(context);
    for (std::int64_t row = first_row; group.data != totals.data && row < first_row + rows; ++row)
      add_row(totals.row(row), group.row(row), task.columns);
    if (epilogue == nullptr) return;
    finish_rows(*epilogue, task.top + first_row, task.left,
                {totals.row(reuses_sums ? 0 : first_row), totals.pitch}, rows, task.columns);
  }
};

class Driver {
 public:
  Driver(const MixedProduct& product, DType replayed, const Plan& plan, core::Workspace& workspace)
      : product_(product),
        replayed_(replayed),
        plan_(plan),
        tasks_(product.batch() * plan.row_blocks * plan.column_blocks) {
    buffer_size_ =
        numerics::round_up(plan.streams ? streaming_buffer_size(plan.block_rows, product.k)
                                        : packed_buffer_size(plan.block_columns, product.k),
                           16);
    block_size_ = (plan.reuses_sums ? block_row_unit : plan.block_rows) * plan.block_columns;
    const int blocks_each =
        plan.splits_groups ? 0 : (plan.sums_in_c ? 0 : 1) + (plan.groups > 1 ? 1 : 0);
    worker_size_ = buffer_size_ + (blocks_each * block_size_);
    workers_ = workspace.take<float>(plan.threads * worker_size_);
    if (plan.splits_groups)
      partials_ = workspace.take<float>(plan.groups * product.batch() * product.m * product.n);
  }

  void run() const {
    if (!plan_.splits_groups) {
      parallel_for(plan_.threads, tasks_,
                   [&](std::int64_t index, int worker) { run_whole(task(index), worker); });
      return;
    }
    parallel_for(plan_.threads, tasks_ * plan_.groups, [&](std::int64_t index, int worker) {
      const Task part = task(index % tasks_);
      const std::int64_t group = index / tasks_;
      run_group(part, group,
                {partial_row(group, (part.item * product_.m) + part.top) + part.left, product_.n},
                worker, nullptr);
    });
    parallel_ranges(plan_.threads, product_.batch() * product_.m,
                    grain_for(product_.n * plan_.groups),
                    [&](std::int64_t begin, std::int64_t end) {
                      for (std::int64_t row = begin; row < end; ++row) {
                        float* const totals = partial_row(0, row);
                        for (std::int64_t group = 1; group < plan_.groups; ++group)
                          add_row(totals, partial_row(group, row), product_.n);
                        finish_rows(epilogue(row / product_.m), row % product_.m, 0, {totals, 0}, 1,
                                    product_.n);
                      }
                    });
  }

 private:
  [[nodiscard]] Task task(std::int64_t index) const {
    const std::int64_t top = index % plan_.row_blocks * plan_.block_rows;
    const std::int64_t left = index / plan_.row_blocks % plan_.column_blocks * plan_.block_columns;
    return {index / (plan_.row_blocks * plan_.column_blocks), top, left,
            std::min(plan_.block_rows, product_.m - top),
            std::min(plan_.block_columns, product_.n - left)};
  }

  [[nodiscard]] MixedEpilogue epilogue(std::int64_t item) const {
    MixedEpilogue out = product_.out;
    out.c = item_of(product_, out.c, item);
    return out;
  }

  /// `row` counts through the whole batch.
  [[nodiscard]] float* partial_row(std::int64_t group, std::int64_t row) const {
    return partials_ + (((group * product_.batch() * product_.m) + row) * product_.n);
  }

  void run_whole(const Task& part, int worker) const {
    const MixedEpilogue out = epilogue(part.item);
    float* const spare = workers_ + (worker * worker_size_) + buffer_size_;
    const SumRows totals = plan_.sums_in_c
                               ? SumRows{out.c.at(part.top, part.left).as(), out.c.row_stride}
                               : SumRows{spare, plan_.block_columns};
    const SumRows later_group{plan_.sums_in_c ? spare : spare + block_size_, plan_.block_columns};
    const bool plain = plan_.sums_in_c && is_plain(out);
    for (std::int64_t group = 0; group < plan_.groups; ++group) {
      const AfterGroup after{part, totals, group == 0 ? totals : later_group,
                             group + 1 == plan_.groups && !plain ? &out : nullptr,
                             plan_.reuses_sums};
      if (product_.k == 0) {
        for (std::int64_t row = 0; row < part.rows; ++row)
          std::fill_n(totals.row(row), part.columns, 0.0F);
        AfterGroup::apply(&after, 0, part.rows);
      } else {
        run_group(part, group, after.group, worker,
                  group == 0 && after.epilogue == nullptr ? nullptr : &after);
      }
    }
  }

  void run_group(const Task& part, std::int64_t group, SumRows sums, int worker,
                 const AfterGroup* after) const {
    const std::int64_t term = group * group_terms;
    Block block{part.rows,
                part.columns,
                static_cast<int>(std::min<std::int64_t>(group_terms, product_.k - term)),
                item_of(product_, product_.a, part.item).from(part.top, term),
                item_of(product_, product_.b, part.item).from(part.left, term),
                replayed_,
                plan_.pairs,
                sums.data,
                sums.pitch,
                plan_.reuses_sums,
                workers_ + (worker * worker_size_),
                after == nullptr ? nullptr : AfterGroup::apply,
                after};
    if (plan_.reuses_sums && after != nullptr && rounds_to_bf16(*after->epilogue)) {
      const MixedEpilogue& out = *after->epilogue;
      block.rounded = out.c.from(part.top, part.left).as<numerics::Bf16>();
      if (out.bias.data != nullptr) block.bias = out.bias.from(0, part.left);
    }
    (plan_.streams ? multiply_streaming : multiply_packed)(block);
  }

  const MixedProduct& product_;
  DType replayed_;
  const Plan& plan_;
  std::int64_t tasks_;
  std::int64_t buffer_size_;
  std::int64_t block_size_;
  std::int64_t worker_size_;
  float* workers_;  ///< for each worker: the kernel's buffer, and then up to two blocks of sums
  float* partials_ = nullptr;
};

/// Each thread takes an equal share of the items.
void run_small(const MixedProduct& product, int threads, core::Workspace& workspace) {
  const std::int64_t size = SmallBuffer(product.m, product.n, product.k).size;
  auto* const buffers = workspace.take<float>(threads * size);
  if (workspace.sizing()) return;
  parallel_for(threads, threads, [&](std::int64_t share, int) {
    multiply_small(product, product.batch() * share / threads,
                   product.batch() * (share + 1) / threads, buffers + (share * size));
  });
}

}  // namespace

void multiply(const MixedProduct& product, DType replayed, core::Workspace workspace) {
  static_cast<void>(target_index());  // a bad DLOPS_CPU_TARGET must throw here, not on a worker
  const Plan plan = plan_product(product, replayed, workspace.stream().threads);
  const MixedProduct oriented = plan.transposes ? product.transposed() : product;
  if (plan.is_small) return run_small(oriented, plan.threads, workspace);
  const Driver driver(oriented, replayed, plan, workspace);
  if (!workspace.sizing()) driver.run();
}

std::string describe_multiply(const MixedProduct& product, DType replayed, const Stream& stream) {
  const Plan plan = plan_product(product, replayed, stream.threads());
  return fmt::format("{} {} blocks of {} x {}{}{}{} on {} thread{}", cpu_target(),
                     plan.is_small ? "small" : (plan.streams ? "streaming" : "packed"),
                     plan.block_rows, plan.block_columns, plan.transposes ? ", transposed" : "",
                     plan.splits_groups ? ", split by groups" : "", plan.pairs ? ", in pairs" : "",
                     plan.threads, plan.threads == 1 ? "" : "s");
}

}  // namespace dlops::cpu
