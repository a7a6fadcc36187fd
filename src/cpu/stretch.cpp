#include <algorithm>

#include "cpu/stretch.hpp"

namespace dlops::cpu {

namespace {

/// Evenly spaced elements of a view, and their places in the run.
struct Part {
  std::int64_t offset, stride;
  int place, step;
  int length;
};

constexpr int short_part = 16;

/// Calls `body(part)` on parts that cover the positions. It divides only where the second axis
/// starts again, and takes many short rows by their columns.
template <class Body>
void for_each_even_part(const numerics::WideAxisMap& map, std::int64_t first, int count,
                        const Body& body) {
  const std::int64_t stride = map.stride();
  if (map.inner_axes == 0) return body(Part{map.offset(first), stride, 0, 1, count});
  const std::int64_t width = map.sizes[0];
  const std::int64_t pitch = map.inner_axes == 1 ? map.outer_stride : map.strides[1];
  for (int done = 0; done < count;) {
    const std::int64_t row = (first + done) / width;
    std::int64_t column = (first + done) % width;
    std::int64_t start = map.offset(row * width);
    std::int64_t rows = map.inner_axes == 1 ? count : map.sizes[1] - (row % map.sizes[1]);
    for (; rows > 0 && done < count; --rows, start += pitch, column = 0) {
      if (column == 0 && width < short_part && rows > width && count - done > width * width) {
        const auto step = static_cast<int>(width);
        const auto whole = static_cast<int>(std::min<std::int64_t>(rows, (count - done) / step));
        for (int each = 0; each < step; ++each)
          body(Part{start + (each * stride), pitch, done + each, step, whole});
        done += whole * step;
        break;
      }
      const auto length = static_cast<int>(std::min<std::int64_t>(width - column, count - done));
      body(Part{start + (column * stride), stride, done, 1, length});
      done += length;
    }
  }
}

/// Otherwise a plain loop over f32 is quicker than a call.
bool is_worth_converting(Source data, const Part& part) {
  return !data.is_f32() || (part.stride == 1 && part.step == 1 && part.length >= short_part);
}

}  // namespace

void gather(Source from, const numerics::WideAxisMap& map, std::int64_t first, int count,
            float* to) {
  const Convert convert_run = converter();
  for_each_even_part(map, first, count, [=](const Part part) {
    const Source values = from + part.offset;
    if (part.stride == 0 && part.step == 1) {
      std::fill_n(to + part.place, part.length, values[0]);
    } else if (is_worth_converting(from, part)) {
      convert_run(values, part.stride, to + part.place, part.step, part.length);
    } else {
      for (std::int64_t i = 0; i < part.length; ++i)
        to[part.place + (i * part.step)] = values.as()[i * part.stride];
    }
  });
}

void scatter(const float* from, Destination to, const numerics::WideAxisMap& map,
             std::int64_t first, int count) {
  const Convert convert_run = converter();
  for_each_even_part(map, first, count, [=](const Part part) {
    const Destination values = to + part.offset;
    if (is_worth_converting(to, part)) {
      convert_run(from + part.place, part.step, values, part.stride, part.length);
    } else {
      for (std::int64_t i = 0; i < part.length; ++i)
        values.as()[i * part.stride] = from[part.place + (i * part.step)];
    }
  });
}

}  // namespace dlops::cpu
