#include <set>

#include "support/errors.hpp"

namespace dlops::test {
namespace {

/// A view into `buffer` that starts `first` elements in.
TensorView part(const TensorView& buffer, std::int64_t first, const Dims& shape,
                const Dims& strides) {
  return {buffer.data<float>() + first, shape, strides, buffer.device()};
}

DEVICE_TEST_CASE("An output that overlaps another argument is refused", "[errors]") {
  Stage stage{stream};
  const TensorView buffer = stage.update("buffer", filled({6, 2}, 1));
  const TensorView top = buffer.slice(0, 0, 2);
  const TensorView middle = buffer.slice(0, 2, 4);
  const TensorView bottom = buffer.slice(0, 4, 6);
  const TensorView straddling = buffer.slice(0, 1, 3);
  check_invalid(stage, Gemm{top, bottom, top}, "c", {"a", "overlaps"});
  check_invalid(stage, Gemm{bottom, top, straddling}, "c", {"b", "overlaps"});
  check_invalid(stage, Copy{top, top.transpose()}, "destination", {"source"});
  check_invalid(stage, Dropout{top, straddling}, "y", {"x"});
  check_invalid(stage, Dropout{top, top.transpose()}, "y", {"x"});
  check_invalid(stage, Dropout{top, bottom, part(bottom, 3, {}, {})}, "y", {"p"});
  check_invalid(
      stage, MseLoss{.input = top, .target = middle, .grad_input = bottom, .grad_target = bottom},
      "grad_input", {"grad_target"});
  check_invalid(stage, ClipGradNorm{stage.keep<TensorView>({top, bottom, top})}, "gradients[0]",
                {"gradients[2]"});
  check_invalid(stage, Sgd{stage.keep<SgdParameter>({{top, bottom}, {straddling, bottom}})},
                "parameters[0].weight", {"parameters[1].weight"});
}

DEVICE_TEST_CASE("An overlap in a long list is found, whatever list came before", "[errors]") {
  constexpr int count = 100;
  Stage stage{stream};
  const TensorView buffer = stage.update("buffer", filled({count}, 1));
  std::vector<TensorView> gradients(count);
  for (const int step : {37, 37, 1, 99}) {
    for (int i = 0; i < count; ++i) gradients[i] = part(buffer, i * step % count, {1}, {1});
    CHECK(supports(stream, ClipGradNorm{gradients}));
    gradients[90] = gradients[10];
    check_invalid(stage, ClipGradNorm{gradients}, "gradients[10]", {"gradients[90]"});
  }
}

DEVICE_TEST_CASE("An output that overlaps itself is refused", "[errors]") {
  Stage stage{stream};
  const TensorView buffer = stage.update("buffer", filled({20}, 1));
  for (const Dims& strides : {Dims{0, 1}, Dims{2, 1}, Dims{1, 1}, Dims{-2, 1}}) {
    check_invalid(stage, Fill{part(buffer, 8, {3, 3}, strides)}, "out", {"itself"});
  }
}

DEVICE_TEST_CASE("Slices of one buffer that share no element are accepted", "[errors]") {
  Stage stage{stream};
  const TensorView buffer = stage.update("buffer", array_of({2, 4}, {1, 2, 0, 0, 3, 4, 0, 0}));
  const TensorView left = buffer.slice(1, 0, 2);
  run(stream, Gemm{left, left, buffer.slice(1, 2, 4)});
  CHECK(to_vector<float>(stream, buffer) == std::vector<float>{1, 2, 7, 10, 3, 4, 15, 22});
  run(stream, Copy{part(buffer, 0, {4}, {2}), part(buffer, 7, {4}, {-2})});
  CHECK(to_vector<float>(stream, buffer) == std::vector<float>{1, 15, 7, 3, 3, 7, 15, 1});
  run(stream, Dropout{.x = left, .y = left, .p = 1.0});
  CHECK(to_vector<float>(stream, buffer) == std::vector<float>{0, 0, 7, 3, 0, 0, 15, 1});
}

TEST_CASE("On small views, overlap is refused exactly where there is some", "[errors][cpu]") {
  Rng rng{1};
  Array buffer{{200}};
  const Stream stream;
  int accepted = 0;
  constexpr int rounds = 3000;
  for (int round = 0; round < rounds; ++round) {
    const Dims shape{rng.between(1, 3), rng.between(1, 3), rng.between(1, 3)};
    const auto any_view = [&] {
      const Dims strides{rng.between(-12, 12), rng.between(-12, 12), rng.between(-12, 12)};
      return part(buffer.view(), rng.between(90, 110), shape, strides);
    };
    const Copy op{any_view(), any_view()};
    std::set<const float*> taken;
    bool overlaps = false;
    for_each_offset(op.source,
                    [&](auto, auto offset) { taken.insert(op.source.data<float>() + offset); });
    for_each_offset(op.destination, [&](auto, auto offset) {
      overlaps = !taken.insert(op.destination.data<float>() + offset).second || overlaps;
    });
    INFO("round " << round);
    REQUIRE(supports(stream, op) == !overlaps);
    accepted += overlaps ? 0 : 1;
  }
  CHECK(accepted > rounds / 10);
  CHECK(accepted < rounds * 9 / 10);
}

}  // namespace
}  // namespace dlops::test
