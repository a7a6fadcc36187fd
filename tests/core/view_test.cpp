#include <array>

#include "support/errors.hpp"

namespace dlops::test {
namespace {

TEST_CASE("A layout knows its size, reach and contiguity", "[core][cpu]") {
  const Layout packed{{2, 3, 4}};
  CHECK(packed.strides() == Dims{12, 4, 1});
  CHECK(packed.numel() == 24);
  CHECK(packed.size(-1) == 4);
  CHECK(packed.contiguous());
  CHECK(to_string(packed.shape()) == "[2, 3, 4]");

  const Layout reversed{{2, 3}, {-10, 2}};
  CHECK(reversed.lowest_offset() == -10);
  CHECK(reversed.highest_offset() == 4);
  CHECK_FALSE(reversed.contiguous());

  CHECK(Layout{}.numel() == 1);
  CHECK(Layout(Dims{3, 0}).numel() == 0);
  CHECK(Layout({2, 1, 3}, {3, -77, 1}).contiguous());
  CHECK_FALSE(Layout({2, 3}, {0, 1}).contiguous());
}

TEST_CASE("Layouts past the limits are refused, without overflow", "[core][cpu]") {
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  CHECK(Layout(Dims{max_elements}).numel() == max_elements);
  CHECK_THROWS_AS(Layout(Dims{max_elements + 1}), InvalidArgument);
  CHECK_THROWS_AS(Layout(Dims{1LL << 32, 1LL << 32}), InvalidArgument);
  CHECK_THROWS_AS(Layout({1LL << 32, 1LL << 32}, {0, 0}), InvalidArgument);
  CHECK_THROWS_AS(Layout({3}, {max_elements}), InvalidArgument);
  CHECK_THROWS_AS(Layout({3, 3}, {most, most}), InvalidArgument);
  CHECK_THROWS_AS(Layout({2}, {-most - 1}), InvalidArgument);
  check_throws({"[2, -1]"}, [] { Layout(Dims{2, -1}); });
  check_throws({"[2, 3]", "[1]"}, [] { Layout({2, 3}, {1}); });
  check_throws({"axis", "-3"}, [] { return Layout(Dims{2, 3}).size(-3); });

  const std::array<std::int64_t, max_rank + 1> sizes{};
  CHECK_THROWS_AS(Dims{std::span{sizes}}, InvalidArgument);
  Dims full{std::span{sizes}.first(max_rank)};
  CHECK_THROWS_AS(full.push_back(1), InvalidArgument);
}

TEST_CASE("Views transpose, slice and reshape without copying", "[core][cpu]") {
  std::array<float, 6> data{0, 1, 2, 3, 4, 5};
  const TensorView view{data.data(), {2, 3}};
  const Stream stream;
  CHECK(to_vector<float>(stream, view.transpose()) == std::vector<float>{0, 3, 1, 4, 2, 5});
  CHECK(to_vector<float>(stream, view.slice(-1, 1, 3)) == std::vector<float>{1, 2, 4, 5});
  CHECK(view.reshape({3, 2}).slice(0, 2, 3).data<float>() == &data[4]);
  CHECK(view.slice(0, 2, 2).numel() == 0);

  const TensorView backwards{&data[5], {6}, {-1}, Device::cpu()};
  CHECK(to_vector<float>(stream, backwards.slice(0, 1, 3)) == std::vector<float>{4, 3});

  check_throws({"4", "[2, 3]"}, [&] { return view.slice(1, 0, 4); });
  check_throws({"slice"}, [&] { return view.slice(1, 2, 1); });
  check_throws({"slice"}, [&] { return view.slice(1, -1, 1); });
  check_throws({"axis", "2"}, [&] { return view.transpose(0, 2); });
  check_throws({"[2, 3]", "[5]"}, [&] { return view.reshape({5}); });
  check_throws({"contiguous"}, [&] { return view.transpose().reshape({6}); });
}

TEST_CASE("A view checks its pointer and its dtype", "[core][cpu]") {
  std::array<std::int32_t, 2> data{};
  const ConstTensorView view{data.data(), {2}};
  CHECK(view.present());
  CHECK(view.dtype() == DType::i32);
  CHECK_FALSE(TensorView{}.present());
  CHECK(TensorView{}.data<double>() == nullptr);
  CHECK(TensorView{nullptr, DType::f32, Layout{{0, 4}}}.present());

  check_throws({"i32", "f32"}, [&] { return view.data<float>(); });
  check_throws({"null"}, [] { return TensorView{nullptr, DType::f32, Layout{{1}}}; });
  void* odd = &std::as_writable_bytes(std::span{data})[1];
  check_throws({"aligned"}, [&] { return TensorView{odd, DType::f32, Layout{{1}}}; });
}

TEST_CASE("Scalars and counters take one element of their own kind", "[core][cpu]") {
  const Array real{{1}, DType::f64};
  const Array whole{{}, DType::i32};
  const Array pair{{2}};
  CHECK(Scalar{0.5}.value() == 0.5);
  CHECK_FALSE(Scalar{0.5}.is_view());
  CHECK(Scalar{real.view()}.data() == real.view().data());
  CHECK(Counter{whole.view()}.is_view());
  check_throws({"i32"}, [&] { return Scalar{whole.view()}; });
  check_throws({"f64"}, [&] { return Counter{real.view()}; });
  check_throws({"[2]"}, [&] { return Scalar{pair.view()}; });
  check_throws({"absent"}, [] { return Scalar{TensorView{}}; });
}

TEST_CASE("A part of an accumulating gradient accumulates", "[core][cpu]") {
  std::array<float, 4> values{};
  const Gradient gradient = accumulate(TensorView{values.data(), {2, 2}});
  Gradient assigned;
  assigned = accumulate(gradient);
  CHECK(assigned.accumulate);
  CHECK(gradient.slice(0, 0, 1).accumulate);
  CHECK(gradient.transpose().accumulate);
  CHECK(gradient.reshape({4}).accumulate);
  CHECK_FALSE(Gradient(gradient, false).slice(0, 0, 1).accumulate);
}

template <class View>
constexpr bool views_only_lasting_tensors =
    std::is_convertible_v<Tensor&, View> && std::is_convertible_v<const Tensor&, View> &&
    !std::is_convertible_v<Tensor, View> && !std::is_convertible_v<const Tensor, View> &&
    !std::is_assignable_v<View&, Tensor>;
static_assert(views_only_lasting_tensors<TensorView> &&
              views_only_lasting_tensors<ConstTensorView> && views_only_lasting_tensors<Gradient> &&
              views_only_lasting_tensors<Scalar>);

template <class T>
constexpr std::array gives_parts{requires {std::declval<T>().view();
}  // namespace
, requires { std::declval<T>().transpose(); }, requires { std::declval<T>().slice(0, 0, 1); },
    requires { std::declval<T>().reshape({1}); }
};  // namespace dlops::test
static_assert(gives_parts<Tensor&> == std::array{true, true, true, true});
static_assert(gives_parts<Tensor> == std::array{false, false, false, false});
static_assert(gives_parts<const Tensor> == gives_parts<Tensor>);

template <class Field>
constexpr std::array takes_accumulate{
    std::is_convertible_v<decltype(accumulate(TensorView{})), Field>,
    std::is_assignable_v<Field&, decltype(accumulate(TensorView{}))>};
static_assert(takes_accumulate<Gradient> == std::array{true, true});
static_assert(takes_accumulate<TensorView> == std::array{false, false});

}  // namespace
}  // namespace dlops::test
