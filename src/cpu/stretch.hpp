#pragma once

// Brings a part of a strided view to packed f32 and back, so that the arithmetic on it vectorises.

#include "cpu/floats.hpp"
#include "cpu/specialise.hpp"
#include "numerics/lines.hpp"

namespace dlops::cpu {

/// Up to `run_floats` successive positions of a map.
template <class T>
struct Stretch {
  numerics::FloatAddress<T> data;
  const numerics::WideAxisMap& map;
  std::int64_t first;
  int count;
  bool accumulate;

  /// Where the values lie, if they are packed f32 already.
  [[nodiscard]] DLOPS_SHARED auto* if_packed() const {
    const bool packed = data.is_f32() && map.stride() == 1 && map.is_even(first, count);
    return packed ? data.as() + map.offset(first) : nullptr;
  }
};

template <class T>
DLOPS_SHARED Stretch<T> stretch_of(const numerics::Flat<T>& view, std::int64_t first, int count) {
  return {view.data, view.map, first, count, view.accumulate};
}

inline constexpr numerics::WideAxisMap packed_map = numerics::evenly(1);

DLOPS_SHARED Stretch<const numerics::AnyFloat> stretch_of(Source packed, std::int64_t first,
                                                          int count) {
  return {packed, packed_map, first, count, false};
}

DLOPS_SHARED Stretch<numerics::AnyFloat> stretch_of(const numerics::MixedSink& packed,
                                                    std::int64_t first, int count) {
  return {packed.data, packed_map, first, count, packed.accumulate};
}

void gather(Source from, const numerics::WideAxisMap& map, std::int64_t first, int count,
            float* to);
void scatter(const float* from, Destination to, const numerics::WideAxisMap& map,
             std::int64_t first, int count);

/// The values where they lie, or else in `buffer`.
DLOPS_SHARED const float* floats_of(const Stretch<const numerics::AnyFloat>& from, float* buffer) {
  if (const float* const packed = from.if_packed()) return packed;
  gather(from.data, from.map, from.first, from.count, buffer);
  return buffer;
}

/// Writes or adds `value(i)` at each of the positions.
template <class Value>
DLOPS_SHARED void put_all(const Stretch<numerics::AnyFloat>& to, const Value& value) {
  alignas(64) float buffer[run_floats];
  float* const packed = to.if_packed();
  if (packed == nullptr && to.accumulate) gather(to.data, to.map, to.first, to.count, buffer);
  put_all({packed == nullptr ? buffer : packed, to.accumulate}, 0, to.count, value);
  if (packed == nullptr) scatter(buffer, to.data, to.map, to.first, to.count);
}

/// The same for `write(floats)`, which sets all the values at once.
template <class Write>
DLOPS_SHARED void put_written(const Stretch<numerics::AnyFloat>& to, const Write& write) {
  alignas(64) float buffer[run_floats];
  float* const packed = to.accumulate ? nullptr : to.if_packed();
  write(packed == nullptr ? buffer : packed);
  if (to.accumulate) {
    put_all(to, [&](std::int64_t i) __attribute__((always_inline)) { return buffer[i]; });
  } else if (packed == nullptr) {
    scatter(buffer, to.data, to.map, to.first, to.count);
  }
}

/// Calls `body(first, count)` on runs that cover [begin, end).
template <class Body>
DLOPS_SHARED void in_runs(std::int64_t begin, std::int64_t end, const Body& body) {
  for (; begin < end; begin += run_floats)
    body(begin, static_cast<int>(end - begin < run_floats ? end - begin : run_floats));
}

/// Gives `value(i)` to the sink at `first + i` for each i < count, if it is wanted.
template <class Value>
DLOPS_SHARED void put_runs(const numerics::MixedSink& sink, std::int64_t first, std::int64_t count,
                           const Value& value) {
  if (sink.data == nullptr) return;
  in_runs(0, count, [&](std::int64_t done, int length) __attribute__((always_inline)) {
    put_all(stretch_of(sink, first + done, length),
            [&](std::int64_t i) __attribute__((always_inline)) { return value(done + i); });
  });
}

}  // namespace dlops::cpu
