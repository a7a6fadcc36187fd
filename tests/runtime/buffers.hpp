#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "support/settings.hpp"
#include "support/throws.hpp"

namespace dlops::test {

inline constexpr std::int64_t mebibyte = 1 << 20;

using Ints = std::vector<std::int32_t>;

inline Ints counting(std::int64_t count, std::int32_t first = 0) {
  Ints values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

inline TensorView view_of(Ints& values) { return {values.data(), {values.size()}}; }

inline Tensor tensor_of(const Stream& stream, std::int64_t count, std::int32_t value) {
  Tensor tensor{{count}, DType::i32, stream};
  run(stream, Fill{tensor, static_cast<double>(value)});
  return tensor;
}

inline Tensor bytes_on(const Stream& stream, std::int64_t bytes) {
  return {{bytes / 4}, DType::i32, stream};
}

inline Tensor pinned_bytes(Device device, std::int64_t bytes) {
  return Tensor::pinned({bytes / 4}, DType::i32, device);
}

inline void fill_on_host(const TensorView& view, std::int32_t value) {
  std::fill_n(view.data<std::int32_t>(), view.numel(), value);
}

// These give a plain bool, since Catch2 would print every element of a vector.

inline bool holds(const Stream& stream, const ConstTensorView& view, const Ints& wanted) {
  return to_vector<std::int32_t>(stream, view) == wanted;
}

inline bool is_all(const Stream& stream, const ConstTensorView& view, std::int32_t value) {
  return holds(stream, view, Ints(view.numel(), value));
}

/// Empties a pool's cache, and lets it take only `room` more bytes until the end of the scope.
[[nodiscard]] inline auto scoped_room(const MemoryPool& pool, std::size_t room) {
  pool.trim();
  const PoolStats before = pool.stats();
  pool.set_cap(before.reserved + room);
  return AtScopeExit{[=] { pool.set_cap(before.cap); }};
}

[[nodiscard]] inline auto scoped_verification(double fraction) {
  const double outer = verification();
  set_verification(fraction);
  return AtScopeExit{[=] { set_verification(outer); }};
}

}  // namespace dlops::test
