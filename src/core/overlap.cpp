#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

#include "core/overlap.hpp"

namespace dlops::core {

namespace {

/// Decides whether Σ stride[i] * x[i] can equal a target, with each x[i] in [0, last[i]].
class StrideSum {
 public:
  struct Term {
    std::int64_t stride;
    std::int64_t last;
  };

  /// Keeps the terms in order of falling stride.
  void add(std::int64_t stride, std::int64_t last) {
    if (stride == 0 || last == 0) return;
    int place = count_++;
    for (; place > 0 && terms_[place - 1].stride < stride; --place)
      terms_[place] = terms_[place - 1];
    terms_[place] = {stride, last};
  }

  void add_axes(const Layout& layout, std::int64_t unit) {
    for (int axis = 0; axis < layout.rank(); ++axis) {
      const std::int64_t last = layout.shape()[axis] - 1;
      if (last > 0) add(std::abs(layout.strides()[axis]) * unit, last);
    }
  }

  [[nodiscard]] std::span<const Term> terms() const {
    return {terms_.data(), static_cast<std::size_t>(count_)};
  }

  bool reaches(std::int64_t target, int next = 0) {
    if (next == count_) return target == 0;
    // Equal strides act as one term, which spares the search every way to share it out.
    Term term = terms_[next++];
    for (; next < count_ && terms_[next].stride == term.stride; ++next)
      term.last += terms_[next].last;
    std::int64_t rest = 0;
    std::int64_t divisor = term.stride;
    for (const Term& later : terms().subspan(next)) {
      rest += later.stride * later.last;
      divisor = std::gcd(divisor, later.stride);
    }
    if (target < 0 || target % divisor != 0) return false;
    for (std::int64_t x = std::min(term.last, target / term.stride);
         x >= 0 && target - (x * term.stride) <= rest && steps_left_-- > 0; --x) {
      if (reaches(target - (x * term.stride), next)) return true;
    }
    return false;
  }

 private:
  std::array<Term, (2 * max_rank) + 1> terms_{};
  int count_ = 0;
  int steps_left_ = 1 << 12;
};

}  // namespace

const ByAddress::Order& ByAddress::sort(std::string_view op,
                                        std::span<const Footprint> footprints) {
  constexpr std::size_t few = 32;
  Order& order = footprints.size() <= few ? of_few_ : last_of_op_[op];
  if (footprints.size() > few && footprints.size() == order.size()) {
    for (auto& [begin, index] : order) begin = footprints[index].begin;
  } else {
    order.clear();
    for (const Footprint& footprint : footprints) order.emplace_back(footprint.begin, order.size());
  }
  if (!std::ranges::is_sorted(order)) std::ranges::sort(order);
  return order;
}

bool provably_share_memory(const Footprint& first, const Footprint& second) {
  // Counting up from first's lowest byte and down from second's highest makes all terms positive.
  const std::int64_t unit = std::min(first.element_bytes, second.element_bytes);
  StrideSum sum;
  sum.add_axes(*first.layout, first.element_bytes / unit);
  sum.add_axes(*second.layout, second.element_bytes / unit);
  sum.add(1, ((first.element_bytes + second.element_bytes) / unit) - 2);
  return sum.reaches((static_cast<std::int64_t>(second.end - first.begin) / unit) - 1);
}

bool provably_repeats_an_element(const Layout& layout) {
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape()[axis] > 1 && layout.strides()[axis] == 0) return true;
  }
  StrideSum axes;
  axes.add_axes(layout, 1);
  // Two indices collide if a step forward on one axis is undone by steps either way on finer ones.
  std::int64_t finer_reach = layout.highest_offset() - layout.lowest_offset();
  for (std::size_t axis = 0; axis < axes.terms().size(); ++axis) {
    const auto [stride, last] = axes.terms()[axis];
    finer_reach -= stride * last;
    if (stride > finer_reach) continue;
    StrideSum difference;
    difference.add(stride, last - 1);
    for (const auto& finer : axes.terms().subspan(axis + 1)) {
      difference.add(finer.stride, 2 * finer.last);
    }
    if (difference.reaches(finer_reach - stride)) return true;
  }
  return false;
}

bool same_steps(const Layout& first, const Layout& second) {
  for (int axis = 0; axis < first.rank(); ++axis) {
    if (first.shape()[axis] > 1 && first.strides()[axis] != second.strides()[axis]) return false;
  }
  return true;
}

bool is_dense(const Layout& layout) {
  StrideSum axes;
  axes.add_axes(layout, 1);
  std::int64_t covered = layout.numel();
  for (const auto [stride, last] : axes.terms()) {
    if (covered % (last + 1) != 0 || covered / (last + 1) != stride) return false;
    covered = stride;
  }
  return covered == 1;
}

}  // namespace dlops::core
