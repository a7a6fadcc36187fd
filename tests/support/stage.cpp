#include "support/stage.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "support/text.hpp"

namespace dlops::test {
namespace {

constexpr auto poison = std::bit_cast<std::int32_t>(0xFFA5A5A5);
constexpr auto poison_bytes = std::bit_cast<std::array<std::byte, 4>>(poison);
constexpr std::int64_t guard_bytes = 1024;

std::int64_t words_for(std::int64_t bytes) { return (bytes + 3) / 4; }

std::int64_t width_of(DType dtype) { return static_cast<std::int64_t>(size_of(dtype)); }

Array poisoned(const Dims& shape, DType dtype) {
  Array array{shape, dtype};
  if (size_of(dtype) < sizeof poison) {
    std::ranges::fill(array.bytes(), poison_bytes[0]);
  } else {
    std::fill_n(static_cast<std::int32_t*>(array.view().data()), array.bytes().size() / 4, poison);
  }
  return array;
}

/// Calls `visit(packed offset, strided offset, length)`, in bytes, until all elements are covered.
template <class Visit>
void for_each_run(const TensorView& view, Visit visit) {
  const std::int64_t width = width_of(view.dtype());
  if (view.numel() > 0 && view.contiguous()) {
    visit(0, 0, view.numel() * width);
    return;
  }
  for_each_offset(view, [&](std::int64_t index, std::int64_t offset) {
    visit(index * width, offset * width, width);
  });
}

bool is_constant_along(const Array& array, int axis) {
  const std::int64_t length = array.shape()[axis];
  const std::int64_t bytes = Layout{array.shape()}.stride(axis) * width_of(array.dtype());
  if (length < 2 || array.size() == 0) return false;
  for (std::int64_t slice = 1; slice * bytes < std::ssize(array.bytes()); ++slice) {
    const std::byte* start = &array.bytes()[slice * bytes];
    if (slice % length != 0 && std::memcmp(start - bytes, start, bytes) != 0) return false;
  }
  return true;
}

void check_written(const Result& result) {
  if (result.values.dtype() != DType::f32) return;
  const auto* words = static_cast<const std::int32_t*>(result.values.view().data());
  const std::int64_t index = std::find(words, words + result.values.size(), poison) - words;
  if (index < result.values.size()) {
    throw Mismatch(text(result.name, result.values.position(index), " still holds poison"));
  }
}

}  // namespace

Arrangement all_placed(Placement placement) {
  return [placement](std::size_t, Rng&) { return placement; };
}

Arrangement randomly_placed() {
  return [](std::size_t, Rng& rng) { return all_placements[rng.bits() % all_placements.size()]; };
}

std::string difference(const Results& got, const Results& wanted) {
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const std::string found = difference(got.at(i).values, wanted[i].values);
    if (!found.empty()) return got[i].name + found;
  }
  return {};
}

Stage::Stage(const Stream& stream, Arrangement arrangement, std::uint64_t seed, Precision precision)
    : stream_(stream), arrangement_(std::move(arrangement)), rng_(seed), precision_(precision) {}

Stage Stage::widened(Precision precision) {
  Stage stage{Stream{}, all_placed(Placement::packed), 0, precision};
  stage.is_widened_ = true;
  return stage;
}

DType Stage::stored_dtype(const std::string& name, DType given) const {
  return given == DType::f32 && !is_widened_ ? precision_.dtype_of(name) : given;
}

Array Stage::as_stored(const std::string& name, const Array& values) const {
  if (values.dtype() != DType::f32) return values;
  return converted(converted(values, precision_.dtype_of(name)), stored_dtype(name, DType::f32));
}

ConstTensorView Stage::input(const std::string& name, const Array& values, bool is_contiguous) {
  return place(name, Role::input, as_stored(name, values), is_contiguous);
}

TensorView Stage::output(const std::string& name, const Dims& shape, DType dtype,
                         bool is_contiguous) {
  return place(name, Role::output, poisoned(shape, stored_dtype(name, dtype)), is_contiguous);
}

TensorView Stage::update(const std::string& name, const Array& values) {
  return place(name, Role::update, as_stored(name, values));
}

TensorView Stage::place(const std::string& name, Role role, const Array& values,
                        bool is_contiguous) {
  const Placement placement = arrangement_(buffers_.size(), rng_);
  Dims strides = strides_for(values.shape(), is_contiguous ? Placement::packed : placement, rng_);
  if (role == Role::input && placement != Placement::packed && !is_contiguous) {
    for (int axis = 0; axis < strides.size(); ++axis) {
      if (is_constant_along(values, axis)) strides[axis] = 0;
    }
  }
  const Layout layout{values.shape(), strides};
  const std::int64_t width = width_of(values.dtype());
  const std::int64_t guard = placement == Placement::unguarded ? 0 : guard_bytes;
  const std::int64_t shift = placement == Placement::offset ? 1 : 0;
  const std::int64_t origin = guard + ((shift - layout.lowest_offset()) * width);
  const std::int64_t bytes = origin + ((layout.highest_offset() + 1) * width) + guard;

  Array image = poisoned({words_for(bytes)}, DType::i32);
  Tensor memory{image.shape(), DType::i32, stream_};
  const TensorView view{static_cast<std::byte*>(memory.data()) + origin, values.dtype(), layout,
                        stream_.device()};
  for_each_run(view, [&](std::int64_t packed, std::int64_t strided, std::int64_t length) {
    std::memcpy(&image.bytes()[origin + strided], &values.bytes()[packed], length);
  });
  upload(stream_, image.view(), memory);
  buffers_.push_back({name, role, placement, origin, std::move(image), std::move(memory), view});
  return view;
}

void Stage::reset() const {
  for (const Buffer& buffer : buffers_) {
    if (buffer.role != Role::input) upload(stream_, buffer.image.view(), buffer.memory);
  }
}

Results Stage::collect() const {
  Results results;
  for (const Buffer& buffer : buffers_) {
    Array now = downloaded(stream_, buffer.memory);
    const std::span<const std::byte> staged = buffer.image.bytes();
    if (buffer.role != Role::input) {
      Array values{buffer.view.shape(), buffer.view.dtype()};
      // Each element is taken out and put back as it was, which leaves only the stray writes.
      for_each_run(buffer.view, [&](std::int64_t packed, std::int64_t offset, std::int64_t length) {
        std::byte* element = &now.bytes()[buffer.origin + offset];
        std::memcpy(&values.bytes()[packed], element, length);
        std::memcpy(element, &staged[buffer.origin + offset], length);
      });
      results.push_back({buffer.name, buffer.view.data(), std::move(values)});
      if (buffer.role == Role::output) check_written(results.back());
    }
    if (std::memcmp(now.bytes().data(), staged.data(), staged.size()) != 0) {
      const std::int64_t byte = std::ranges::mismatch(staged, now.bytes()).in1 - staged.begin();
      throw Mismatch(text("stray write ", byte - buffer.origin, " bytes into ", buffer.name));
    }
  }
  return results;
}

Results Stage::collect_rounded() const {
  Results results = collect();
  for (auto& [name, address, values] : results) {
    if (values.dtype() == DType::f32) values = converted(values, precision_.dtype_of(name));
  }
  return results;
}

bool Stage::untouched() const {
  return std::ranges::all_of(buffers_, [&](const Buffer& buffer) {
    return difference(downloaded(stream_, buffer.memory), buffer.image).empty();
  });
}

std::string Stage::describe() const {
  constexpr std::size_t most = 10;
  std::string out;
  for (const Buffer& buffer : std::span{buffers_}.first(std::min(most, buffers_.size()))) {
    out += text(buffer.name, to_string(buffer.view.shape()));
    if (is_narrow(buffer.view.dtype())) out += text(' ', to_string(buffer.view.dtype()));
    if (buffer.role == Role::update) out += " updated";
    if (buffer.placement != Placement::packed) {
      out += text(' ', to_string(buffer.placement), to_string(buffer.view.strides()));
    }
    out += "; ";
  }
  return buffers_.size() > most ? text(out, buffers_.size(), " tensors in all") : out;
}

GuardedScratch::GuardedScratch(const Stream& stream, std::size_t bytes, std::size_t misalignment)
    : stream_(stream),
      begin_(guard_bytes + static_cast<std::int64_t>(misalignment)),
      end_(begin_ + static_cast<std::int64_t>(bytes)),
      memory_({words_for(end_ + guard_bytes)}, DType::i32, stream) {
  run(stream, Fill{.out = memory_, .value = poison});
}

std::span<std::byte> GuardedScratch::span() const {
  auto* base = static_cast<std::byte*>(memory_.data());
  return {base + begin_, base + end_};
}

void GuardedScratch::check() const {
  for (const auto& [from, to] : {std::array{std::int64_t{0}, begin_}, {end_, end_ + guard_bytes}}) {
    const Array band = downloaded(stream_, memory_.slice(0, from / 4, words_for(to)));
    for (std::int64_t byte = from; byte < to; ++byte) {
      if (band.bytes()[byte - (from / 4 * 4)] == poison_bytes[byte % 4]) continue;
      throw Mismatch(text("stray write ", byte - begin_, " bytes into scratch of ", end_ - begin_));
    }
  }
}

}  // namespace dlops::test
