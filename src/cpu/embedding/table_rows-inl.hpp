// How the forward ops find the rows that ids name. Compiled once for each target.

#if defined(DLOPS_CPU_TABLE_ROWS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_TABLE_ROWS_INL
#undef DLOPS_CPU_TABLE_ROWS_INL
#else
#define DLOPS_CPU_TABLE_ROWS_INL
#endif

#include "cpu/embedding/embedding.hpp"

#include "cpu/embedding/held_terms-inl.hpp"
#include "cpu/embedding/reduce_runs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

/// What an id out of range reads, in any dtype.
inline constexpr float zeros[pass_columns] = {};

struct Row {
  Source data;
  std::int64_t stride;
};

/// The table's rows in the order of the ids, with those that come soon on their way to the cache.
class RowReader {
 public:
  RowReader(const numerics::Lookup& lookup, numerics::Rows<const AnyFloat> weight, Columns columns,
            std::atomic<bool>& met_bad_id)
      : lookup_(lookup),
        weight_(weight),
        columns_(columns),
        ahead_(prefetch_distance(columns.count)),
        met_bad_id_(met_bad_id) {}

  [[nodiscard]] HWY_INLINE Row read(std::int64_t position, std::int64_t id) const {
    const std::int64_t soon = lookup_.ids[std::min(position + ahead_, lookup_.count - 1)];
    if (lookup_.in_range(soon))
      prefetch_row(weight_.at(soon, columns_.first), weight_.column_stride, columns_.count);
    if (lookup_.in_range(id)) return {weight_.at(id, columns_.first), weight_.column_stride};
    met_bad_id_ = true;
    return {Source{zeros}, 0};
  }

  /// Calls `body(position, row)` for the members in [begin, end).
  template <class Body>
  HWY_INLINE void for_each_member(std::int64_t begin, std::int64_t end, const Body& body) const {
    for (; begin < end; ++begin) {
      const std::int64_t id = lookup_.ids[begin];
      if (!lookup_.is_padding(id)) body(begin, read(begin, id));
    }
  }

 private:
  const numerics::Lookup& lookup_;
  numerics::Rows<const AnyFloat> weight_;
  Columns columns_;
  int ahead_;
  std::atomic<bool>& met_bad_id_;
};

/// Finds packed rows for a run of ids. Padding, too, reads zeros.
class RowFinder {
 public:
  static constexpr int most_rows = numerics::row_fan_in + HeldTerms::ahead;

  RowFinder(const numerics::Lookup& lookup, numerics::Rows<const AnyFloat> weight, int width,
            std::atomic<bool>& met_bad_id)
      : lookup_(lookup),
        weight_(weight),
        is_far_(lookup.table_rows * width * weight.data.element_bytes() > cached_table_bytes),
        met_bad_id_(met_bad_id) {}

  /// Whether the table is too large for the cache.
  [[nodiscard]] bool is_far() const { return is_far_; }

  /// From a far table it also finds `HeldTerms::ahead` more, to prefetch.
  HWY_INLINE void find(std::int64_t begin, int count, Columns columns, const void** rows) const {
    const int wanted = count + (is_far_ ? HeldTerms::ahead : 0);
    const auto known = static_cast<int>(std::min<std::int64_t>(wanted, lookup_.count - begin));
    std::int64_t buffer[most_rows];
    const std::int64_t* const ids = integers_at(lookup_.ids, begin, known, buffer);
    const Source table = weight_.at(0, columns.first);
    const auto start = reinterpret_cast<std::uint64_t>(table.raw);
    const auto none = reinterpret_cast<std::uint64_t>(zeros);
    const std::uint64_t pitch = weight_.row_stride * table.element_bytes();
    const std::uint64_t table_rows = lookup_.table_rows;
    const std::uint64_t padding = lookup_.padding;
    std::uint64_t signs = 0;
    for (int i = 0; i < known; ++i) {  // in integers, so that it vectorises
      const std::uint64_t id = ids[i];
      const std::uint64_t address = start + (id * pitch);
      const bool is_term = (id < table_rows) & (id != padding);
      rows[i] = reinterpret_cast<const void*>(is_term ? address : none);  // NOLINT(*-int-to-ptr)
      signs |= id | (table_rows - 1 - id);
    }
    if (signs >> 63 != 0) met_bad_id_ = true;
    std::fill(rows + known, rows + wanted, zeros);
  }

 private:
  static constexpr std::int64_t cached_table_bytes = 1 << 21;

  numerics::Lookup lookup_;
  numerics::Rows<const AnyFloat> weight_;
  bool is_far_;
  std::atomic<bool>& met_bad_id_;
};

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
