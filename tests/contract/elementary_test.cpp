#include "numerics/elementary.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "numerics/activation.hpp"
#include "numerics/log_softmax.hpp"
#include "support/array.hpp"
#include "support/catch.hpp"
#include "support/settings.hpp"

namespace dlops::test {
namespace {

/// Checks floats of every size in [low, high], about 4,000 for each power of two.
void check_ulps(float (*function)(float), double (*exact)(double), float low, float high,
                double most_ulps) {
  constexpr std::uint64_t prime_step = 2053;
  double worst = 0;
  float worst_argument = 0;
  for (std::uint64_t bits = 0; bits >> 32 == 0; bits += prime_step) {
    const auto x = std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    if (!(x >= low && x <= high)) continue;
    const double wanted = exact(x);
    const double ulp = std::ldexp(1.0, std::max(std::ilogb(wanted), -126) - 23);
    const double error = std::abs(function(x) - wanted) / ulp;
    if (error > worst || std::isnan(error)) {
      worst = error;
      worst_argument = x;
    }
  }
  INFO("at " << worst_argument);
  CHECK(worst > 0);
  CHECK(worst <= most_ulps);
}

constexpr float largest = std::numeric_limits<float>::max();
constexpr float infinity = numerics::infinity;

TEST_CASE("exp is within 1 ulp", "[contract][cpu]") {
  check_ulps(numerics::exp, [](double x) { return std::exp(x); }, -87, 88.72F, 1);
  CHECK(numerics::exp(0) == 1);
  CHECK(numerics::exp(-87.001F) == 0);
  CHECK(numerics::exp(-infinity) == 0);
  CHECK(numerics::exp(88.73F) == infinity);
  CHECK(numerics::exp(infinity) == infinity);
}

TEST_CASE("log is within 1 ulp", "[contract][cpu]") {
  check_ulps(numerics::log, [](double x) { return std::log(x); }, 0x1p-149F, largest, 1);
  CHECK(numerics::log(1) == 0);
  CHECK(numerics::log(0) == -infinity);
  CHECK(numerics::log(infinity) == infinity);
  CHECK(std::isnan(numerics::log(-1)));
}

TEST_CASE("log1p is within 1.5 ulp from 0 to 1", "[contract][cpu]") {
  check_ulps(numerics::log1p, [](double x) { return std::log1p(x); }, 0x1p-149F, 1, 1.5);
  CHECK(numerics::log1p(0) == 0);
  CHECK(std::isnan(numerics::log1p(numerics::not_a_number)));
}

TEST_CASE("tanh is within 2 ulp", "[contract][cpu]") {
  check_ulps(numerics::tanh, [](double x) { return std::tanh(x); }, -largest, largest, 2);
  CHECK(numerics::tanh(-infinity) == -1);
  CHECK(std::signbit(numerics::tanh(-0.0F)));
}

TEST_CASE("sigmoid is within 2.5 ulp", "[contract][cpu]") {
  check_ulps(numerics::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, -87, largest, 2.5);
  CHECK(numerics::sigmoid(-87.001F) == 0);
  CHECK(numerics::sigmoid(infinity) == 1);
}

TEST_CASE("normal_cdf is within 4 ulp, far into the lower tail", "[contract][cpu]") {
  constexpr float lowest = -12.62F;  // where it reaches 2^-120
  const auto exact = [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; };
  check_ulps(numerics::normal_cdf, exact, lowest, largest, 4);
  CHECK(numerics::normal_cdf(-infinity) == 0);
}

TEST_CASE("Functions and activations keep a NaN", "[contract][cpu]") {
  using enum Activation;
  CHECK(std::isnan(numerics::exp(numerics::not_a_number)));
  CHECK(std::isnan(numerics::log(numerics::not_a_number)));
  for (const Activation activation : {none, relu, gelu, gelu_tanh, tanh, sigmoid}) {
    CHECK(std::isnan(numerics::activate(activation, numerics::not_a_number)));
  }
}

TEST_CASE("The CPU's steps for moderate arguments give the definitions' bits", "[contract][cpu]") {
  // In order of size, so that each function meets runs on both sides of its limit.
  constexpr std::int64_t prime_step = 32'771;
  Array x{{(std::int64_t{1} << 32) / prime_step}};
  for (std::int64_t i = 0; i < x.size(); ++i)
    x.set(i, std::bit_cast<float>(static_cast<std::uint32_t>(i * prime_step)));
  Array grad_y = filled(x.shape(), 0x1p40);
  Array found{x.shape()};
  const Stream stream{Device::cpu()};
  const auto check = [&](const auto& op, const auto& definition) {
    Array wanted{x.shape()};
    for (std::int64_t i = 0; i < x.size(); ++i)
      wanted.set(i, definition(static_cast<float>(x[i]), static_cast<float>(grad_y[i])));
    for (const std::string& target : targets_for(stream)) {
      const auto scope = scoped_cpu_target(target);
      run(stream, op);
      CHECK(difference(found, wanted) == "");
    }
  };
  using enum Activation;
  for (const Activation activation : {gelu, tanh, sigmoid}) {
    check(ActivationForward{x.view(), found.view(), activation},
          [=](float z, float) { return numerics::activate(activation, z); });
  }
  check(
      ActivationBackward{
          .x = x.view(), .grad_y = grad_y.view(), .grad_x = found.view(), .activation = gelu},
      [](float z, float dy) { return numerics::activation_gradient(gelu, z, dy); });
  grad_y = Array{x.shape()};
  grad_y.set(0, 1);
  check(
      LogSoftmaxBackward{.y = x.view(), .grad_y = grad_y.view(), .grad_x = found.view(), .axis = 0},
      [](float y, float dy) { return numerics::log_softmax_gradient(y, dy, 1); });
}

TEST_CASE("Both GELUs are flat at the infinities", "[contract][cpu]") {
  for (const Activation activation : {Activation::gelu, Activation::gelu_tanh}) {
    CHECK(numerics::activate(activation, -infinity) == 0);
    CHECK(numerics::activate(activation, infinity) == infinity);
    CHECK(numerics::activation_gradient(activation, -infinity, 3) == 0);
    CHECK(numerics::activation_gradient(activation, infinity, 3) == 3);
  }
}

}  // namespace
}  // namespace dlops::test
