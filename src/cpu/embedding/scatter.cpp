// A dense gradient without the sort. The terms are added to their rows in order of position, so
// each row of the gradient holds its chain in progress, and a count tells when that is complete.

#include "cpu/embedding/embedding.hpp"
#include "cpu/parallel.hpp"

namespace dlops::cpu {

namespace {

using numerics::row_fan_in;

/// What the row sum keeps of the rows that have a complete chain.
struct UpperLevels {
  explicit UpperLevels(const TableGradientProblem& problem)
      : most_rows(std::min(problem.lookup.table_rows, problem.lookup.count / row_fan_in)) {
    for (std::int64_t terms = problem.lookup.count; terms >= row_fan_in; terms /= row_fan_in)
      ++levels;
  }

  std::int64_t most_rows;
  std::int64_t levels = 0;
};

/// Winners wait only where a chain can end.
int waiting_columns(const TableGradientProblem& problem) {
  return problem.is_max() && problem.lookup.count >= row_fan_in ? problem.width : 0;
}

class Scatter {
 public:
  Scatter(const TableGradientProblem& problem, core::Workspace& workspace)
      : problem_(problem),
        table_(problem.dense.rows.data.as()),
        pitch_(problem.dense.rows.row_stride),
        width_(problem.width),
        upper_(problem),
        counts_(workspace.take<std::uint32_t>(problem.lookup.table_rows)),
        long_rows_(workspace.take<LongRow>(upper_.most_rows)),
        sums_(workspace.take<float>(upper_.most_rows * upper_.levels * width_)),
        waiting_{workspace.take<std::uint32_t>(waiting_columns(problem)),
                 workspace.take<std::int32_t>(waiting_columns(problem))} {}

  /// Returns whether an id was out of range.
  bool run(int threads) {
    parallel_ranges(threads, problem_.lookup.table_rows, 4 * grain_for(width_),
                    [&](std::int64_t begin, std::int64_t end) {
                      std::fill(counts_ + begin, counts_ + end, 0);
                      zero_rows(problem_.dense.rows, width_, begin, end);
                    });
    if (problem_.is_max()) {
      add_maxima();
    } else {
      (width_ == 1 ? add_rows<1>() : (width_ == 2 ? add_rows<2>() : add_rows<0>()));
    }
    for (std::int64_t slot = 0; slot < long_count_; ++slot) {
      float* const total = row(long_rows_[slot].id);
      for (int level = 0; level < upper_.levels; ++level) add(total, sums(slot, level), width_);
    }
    return met_bad_id_;
  }

 private:
  struct LongRow {
    std::uint32_t id;
    std::uint32_t chains;
  };

  /// For each column, a bag's winner that is still to be added.
  struct Waiting {
    std::uint32_t* rows;
    std::int32_t* positions;
  };
  static constexpr std::uint32_t no_row = ~0U;

  /// Every sum starts from +0 and only adds, so none is -0, and adding an empty one changes
  /// nothing.
  static void add(float* __restrict to, const float* __restrict from, int width) {
    for (int column = 0; column < width; ++column) to[column] += from[column];
  }

  [[nodiscard]] float* row(std::int64_t id) const { return table_ + (id * pitch_); }
  [[nodiscard]] float* sums(std::int64_t slot, int level) const {
    return sums_ + (((slot * upper_.levels) + level) * width_);
  }

  /// Calls `add_term(position, id)` for each term before `end`, and then, if that completes its
  /// row's chain, `catch_up(position, id)`. `touched` is the columns that `add_term` writes.
  template <class AddTerm, class CatchUp>
  [[gnu::noinline]] void count_terms(std::int64_t end, int touched, const AddTerm add_term,
                                     const CatchUp& catch_up) {
    constexpr int batch = 256;
    constexpr int ahead = 16;
    const numerics::Lookup lookup = problem_.lookup;
    const bool is_cached = lookup.table_rows * (touched + 1) <= 1 << 17;
    std::uint32_t* const counts = counts_;
    std::int64_t buffer[batch + ahead];
    for (std::int64_t first = 0; first < end; first += batch) {
      const auto known = static_cast<int>(std::min<std::int64_t>(batch + ahead, end - first));
      const std::int64_t* const ids = integers_at(lookup.ids, first, known, buffer);
      const std::int64_t prefetches = is_cached ? 0 : known - ahead;
      for (std::int64_t i = 0, count = std::min(batch, known); i < count; ++i) {
        if (i < prefetches && lookup.in_range(ids[i + ahead])) [[unlikely]] {
          __builtin_prefetch(counts + ids[i + ahead]);
          if (touched > 0) prefetch_row(row(ids[i + ahead]), 1, touched);
        }
        const std::int64_t id = ids[i];
        if (!lookup.is_term(id)) [[unlikely]] {
          met_bad_id_ |= !lookup.in_range(id);
          continue;
        }
        add_term(first + i, id);
        if (++counts[id] % row_fan_in == 0) [[unlikely]] {
          catch_up(first + i, id);
          end_chain(id);
        }
      }
    }
  }

  /// `Width` is 0 for any.
  template <int Width>
  void add_rows() {
    const auto add_term =
        [table = table_, pitch = pitch_, width = width_, upstream = problem_.grad_y.data.as(),
         stride = problem_.grad_y.map.outer_stride](std::int64_t position, std::int64_t id) {
          add(table + (id * pitch), upstream + (position * stride), Width == 0 ? width : Width);
        };
    count_terms(problem_.lookup.count, width_, add_term, [](std::int64_t, std::int64_t) {});
  }

  /// Most terms are +0, and are only counted. A bag's others are added after its last id, or
  /// sooner to a row whose chain ends within the bag.
  void add_maxima() {
    const BagStarts start(problem_.bags);
    std::int64_t bag = 0;
    bool is_waiting = false;  // whether `waiting_` holds that bag's winners
    const auto add_bags_before = [&](std::int64_t position) {
      for (; bag < problem_.bags.count && start(bag + 1) <= position; ++bag) {
        const float* const upstream = problem_.grad_y.at(bag, 0).as();
        if (std::exchange(is_waiting, false)) {
          for (int column = 0; column < width_; ++column) {
            if (waiting_.rows[column] != no_row)
              row(waiting_.rows[column])[column] += upstream[column];
          }
        } else {
          for_each_winner(bag, start(bag), start(bag + 1),
                          [&](int column, std::int32_t, std::int64_t id) {
                            row(id)[column] += upstream[column];
                          });
        }
      }
    };
    const auto catch_up = [&](std::int64_t position, std::int64_t id) __attribute__((noinline)) {
      add_bags_before(position);
      if (!std::exchange(is_waiting, true)) {
        std::fill_n(waiting_.rows, width_, no_row);
        for_each_winner(bag, start(bag), start(bag + 1),
                        [&](int column, std::int32_t at, std::int64_t winner) {
                          waiting_.rows[column] = static_cast<std::uint32_t>(winner);
                          waiting_.positions[column] = at;
                        });
      }
      add_waiting(id, static_cast<std::int32_t>(position), problem_.grad_y.at(bag, 0).as());
    };
    const std::int64_t covered = start(problem_.bags.count);
    count_terms(covered, 0, [](std::int64_t, std::int64_t) {}, catch_up);
    add_bags_before(covered);
  }

  /// Calls `body(column, position, id)` for those that are terms of the bag, in [begin, end).
  template <class Body>
  DLOPS_SHARED void for_each_winner(std::int64_t bag, std::int64_t begin, std::int64_t end,
                                    const Body& body) const {
    const numerics::Lookup& lookup = problem_.lookup;
    const std::int64_t* const packed = if_packed_i64(lookup.ids);
    const std::int32_t* const winners = problem_.max_positions.at(bag, 0);
    const std::int64_t stride = problem_.max_positions.column_stride;
    for (int column = 0; column < width_; ++column) {
      const std::int32_t position = winners[column * stride];
      if (position < begin || position >= end) continue;
      const std::int64_t id = packed != nullptr ? packed[position] : lookup.ids[position];
      if (lookup.is_term(id)) body(column, position, id);
    }
  }

  /// Those of one row, up to `position`. It has no branch, since none could be foreseen.
  void add_waiting(std::int64_t id, std::int32_t position, const float* __restrict upstream) const {
    float* __restrict const to = row(id);
    std::uint32_t* __restrict const rows = waiting_.rows;
    const std::int32_t* __restrict const positions = waiting_.positions;
    for (int column = 0, width = width_; column < width; ++column) {
      const std::int32_t is_due = -static_cast<std::int32_t>(
          (rows[column] == static_cast<std::uint32_t>(id)) & (positions[column] <= position));
      to[column] += numerics::from_bits(numerics::to_bits(upstream[column]) & is_due);
      rows[column] |= is_due;
    }
  }

  /// Moves a row's complete chain up a level, and so on with each sum that this completes.
  [[gnu::noinline]] void end_chain(std::int64_t id) {
    std::int64_t slot = (std::int64_t{counts_[id]} / row_fan_in) - 2;
    if (slot < 0) {
      slot = long_count_++;
      long_rows_[slot] = {static_cast<std::uint32_t>(id), 0};
      std::fill_n(sums(slot, 0), upper_.levels * width_, 0.0F);
    }
    counts_[id] = (slot + 1) * row_fan_in;
    float* complete = row(id);
    std::uint32_t parts = ++long_rows_[slot].chains;
    for (int level = 0;; ++level, parts /= row_fan_in) {
      add(sums(slot, level), complete, width_);
      std::fill_n(complete, width_, 0.0F);
      if (parts % row_fan_in != 0) break;
      complete = sums(slot, level);
    }
  }

  const TableGradientProblem& problem_;
  float* table_;
  std::int64_t pitch_;
  int width_;
  UpperLevels upper_;
  /// For each row, the terms of its chain, plus `row_fan_in` times its place among the long rows,
  /// counted from 1.
  std::uint32_t* counts_;
  LongRow* long_rows_;
  std::int64_t long_count_ = 0;
  bool met_bad_id_ = false;
  float* sums_;  ///< [long row][level][column]
  Waiting waiting_;
};

}  // namespace

std::string_view scatter_refusal(const TableGradientProblem& problem, int threads) {
  if (!only_overwrites_dense(problem) || problem.scale_by_frequency)
    return "it only overwrites a dense gradient, unscaled";
  if (problem.has_bags && !problem.is_max()) return "it takes only the mode max";
  const std::int64_t ids = problem.lookup.count;
  if (ids == 0 || problem.width == 0) return "there is nothing to add";
  const auto is_packed = [&](const auto& rows) {
    return rows.data.is_f32() && (rows.column_stride == 1 || problem.width == 1);
  };
  if (!is_packed(problem.dense.rows) || !is_packed(problem.grad_y) ||
      problem.grad_y.map.inner_axes > 0) {
    return "it takes only evenly spaced rows of packed f32";
  }
  const UpperLevels upper(problem);
  const std::int64_t words = problem.lookup.table_rows +
                             (2 * std::int64_t{waiting_columns(problem)}) +
                             (upper.most_rows * (2 + (upper.levels * problem.width)));
  if (words > 8 * ids) return "its scratch would pass 32 bytes for each id";

  // Nanoseconds for each id. Only the sorted sum has more than one thread.
  const double width = problem.width;
  const double passes =
      (static_cast<double>(problem.bags.count) / static_cast<double>(ids)) + (1.0 / row_fan_in);
  const double scattered = problem.is_max() ? 1.5 + (2 * width * passes) : 3 + (width / 2);
  const double sorted = 20 + (width / 4);
  if (scattered * (ids < task_elements ? 1 : threads) < sorted) return {};
  return "with this many columns and threads, sorting is faster";
}

bool scatter(const TableGradientProblem& problem, core::Workspace workspace) {
  Scatter sum(problem, workspace);
  return !workspace.sizing() && sum.run(workspace.stream().threads);
}

}  // namespace dlops::cpu
