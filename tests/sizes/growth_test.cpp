// Every op from a small size up to the limits, ten times larger at a time. Nothing is launched.

#include <regex>
#include <set>

#include "runtime/buffers.hpp"
#include "sizes/families.hpp"

namespace dlops::test {
namespace {

/// One size of a family.
struct Rung {
  const AnyOp& op;
  double scratch;
  double elements;
};

/// Grows one dimension until it is refused, and returns the error's message. A list stops early,
/// with none.
std::string climb(const Stream& stream, const Family& family, int axis, DType dtype, bool turns,
                  const std::function<void(const Rung&)>& visit) {
  for (Dims sizes = family.first_sizes(); family.dimensions[axis].can_be(sizes[axis]);
       sizes[axis] *= 10) {
    Arguments arguments{stream, dtype, turns};
    AnyOp op;
    std::size_t scratch = 0;
    try {
      op = family.make(arguments, sizes);
      scratch = scratch_bytes_any(stream, op, safe);
    } catch (const InvalidArgument& error) {
      return error.what();
    } catch (const Unsupported& error) {
      return error.what();
    }
    INFO(name_of(op) << " of " << to_string(sizes) << " in " << to_string(dtype)
                     << (turns ? ", turned" : "") << ", along " << family.dimensions[axis].name);
    REQUIRE(sizes[axis] <= max_elements);
    visit({op, static_cast<double>(scratch), arguments.elements()});
  }
  return {};
}

template <class Visit>
void for_each_dimension(const Visit& visit) {
  for (const Family& family : families()) {
    for (int axis = 0; axis < std::ssize(family.dimensions); ++axis) {
      for (const DType dtype : {DType::f32, DType::bf16}) {
        for (const bool turns : {false, true}) visit(family, axis, dtype, turns);
      }
    }
  }
}

/// What a change of plan may add. That of a product keeps a block of sums for each thread, or on a
/// GPU splits its sums into no more than f32 copies of its operands would take.
double allowance(const Stream& stream, const Family& family, const Rung& rung) {
  if (!family.has_products) return mebibyte;
  if (stream.device() == Device::cpu()) return 4.0 * mebibyte * stream.threads();
  return (160.0 * mebibyte) + (2 * sizeof(float) * rung.elements);
}

DEVICE_TEST_CASE("Scratch grows no faster than the work, up to an error that names a limit",
                 "[sizes]") {
  // Tiles and slabs round a size up by less when it is larger, but may be cut less evenly.
  constexpr double unevenness = 1.25;
  const std::regex names_a_limit{"limit|more than 2\\^31|past 2,147,475,456"};
  const Stream team = with_threads(stream, 4);
  std::set<std::string_view> ops;
  for_each_dimension([&](const Family& family, int axis, DType dtype, bool turns) {
    const Dimension& dimension = family.dimensions[axis];
    int rungs = 0;
    double earlier = 0;
    const std::string refusal = climb(team, family, axis, dtype, turns, [&](const Rung& rung) {
      ops.insert(name_of(rung.op));
      if (rungs++ > 0) {
        CHECK(rung.scratch <=
              (unevenness * dimension.growth * earlier) + allowance(team, family, rung));
      }
      earlier = rung.scratch;
    });
    INFO("along " << dimension.name << ": " << refusal);
    CHECK(rungs >= 3);
    CHECK((dimension.is_list ? refusal.empty() : std::regex_search(refusal, names_a_limit)));
  });
  CHECK(ops.size() == std::variant_size_v<AnyOp>);
}

DEVICE_TEST_CASE("A batch that shares both operands takes no copy of them for each item",
                 "[sizes]") {
  Phantoms view{stream};
  constexpr std::int64_t terms = 1 << 20;
  const Gemm op{view({1, terms}, DType::bf16), view({terms, 1}, DType::bf16),
                view({1 << 16, 1, 1})};
  const RunOptions widened{.policy = Policy::Safe, .math = Math::ieee};
  CHECK(explain(stream, op, widened).plan.starts_with("1 x 1 x"));
  CHECK(scratch_bytes(stream, op, widened) < std::size_t{1} << 31);
}

DEVICE_TEST_CASE("An op whose scratch cannot be allocated says so before it reads anything",
                 "[sizes]") {
  const Stream team = with_threads(stream, 4);
  const auto room = scoped_room(MemoryPool::of(stream.device()), 8 * mebibyte);
  std::set<std::string_view> ops;
  for_each_dimension([&](const Family& family, int axis, DType dtype, bool turns) {
    climb(team, family, axis, dtype, turns, [&](const Rung& rung) {
      if (rung.scratch < 1024.0 * mebibyte) return;
      ops.insert(name_of(rung.op));
      check_throws<OutOfMemory>({name_of(rung.op), "scratch", "cannot allocate"},
                                [&] { run_any(team, rung.op, safe); });
    });
  });
  // Copy, Fill and EmbeddingForward never take any.
  CAPTURE(ops);
  CHECK(ops.size() == std::variant_size_v<AnyOp> - 3);
  const Tensor afterwards = tensor_of(team, 100, 5);
  CHECK(is_all(team, afterwards, 5));
}

}  // namespace
}  // namespace dlops::test
