#include <algorithm>

#include "cpu/stretch.hpp"

namespace dlops::cpu {

namespace {

/// Calls `body(offset, done, length)` for each part of the positions that has one stride. Such
/// parts may be very short, so it divides only where the second axis starts again.
template <class Body>
void for_each_even_part(const numerics::WideAxisMap& map, std::int64_t first, int count,
                        const Body& body) {
  if (map.inner_axes == 0) return body(map.offset(first), 0, count);
  const std::int64_t width = map.sizes[0];
  const std::int64_t pitch = map.inner_axes == 1 ? map.outer_stride : map.strides[1];
  for (int done = 0; done < count;) {
    const std::int64_t row = (first + done) / width;
    std::int64_t column = (first + done) % width;
    std::int64_t start = map.offset(row * width);
    std::int64_t rows = map.inner_axes == 1 ? count : map.sizes[1] - (row % map.sizes[1]);
    for (; rows > 0 && done < count; --rows, start += pitch, column = 0) {
      const auto length = static_cast<int>(std::min<std::int64_t>(width - column, count - done));
      body(start + (column * map.strides[0]), done, length);
      done += length;
    }
  }
}

/// Otherwise a plain loop over f32 is quicker than a call.
bool is_worth_converting(Source data, std::int64_t stride, int length) {
  return !data.is_f32() || (stride == 1 && length >= 16);
}

}  // namespace

void gather(Source from, const numerics::WideAxisMap& map, std::int64_t first, int count,
            float* to) {
  const Convert convert_run = converter();
  const std::int64_t stride = map.stride();
  for_each_even_part(map, first, count, [=](std::int64_t offset, int done, int length) {
    if (stride == 0) {
      std::fill_n(to + done, length, from[offset]);
    } else if (is_worth_converting(from, stride, length)) {
      convert_run(from + offset, stride, to + done, 1, length);
    } else {
      for (int i = 0; i < length; ++i) to[done + i] = from.as()[offset + (i * stride)];
    }
  });
}

void scatter(const float* from, Destination to, const numerics::WideAxisMap& map,
             std::int64_t first, int count) {
  const Convert convert_run = converter();
  const std::int64_t stride = map.stride();
  for_each_even_part(map, first, count, [=](std::int64_t offset, int done, int length) {
    if (is_worth_converting(to, stride, length)) {
      convert_run(from + done, 1, to + offset, stride, length);
    } else {
      for (int i = 0; i < length; ++i) to.as()[offset + (i * stride)] = from[done + i];
    }
  });
}

}  // namespace dlops::cpu
