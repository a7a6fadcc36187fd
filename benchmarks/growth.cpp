// Every op at the largest size that a budget of memory allows, beside a tenth of that, along each
// of its dimensions. The peer's time is the smaller one's, times the growth of the work.

#include <fmt/format.h>

#include <deque>

#include "common/host_clock.hpp"
#include "common/program.hpp"
#include "sizes/families.hpp"

namespace benchmarks {
namespace {

using namespace dlops;
using namespace dlops::test;

double elements_of(const Stream& stream, const Family& family, const Dims& sizes) {
  Arguments phantoms{stream, DType::f32, false};
  family.make(phantoms, sizes);
  return phantoms.elements();
}

/// The op's name, and its median time.
std::pair<std::string_view, double> time_of(const Stream& stream, const Family& family,
                                            const Dims& sizes, int rounds) {
  std::deque<Tensor> tensors;
  Arguments arguments{
      stream, DType::f32, false,
      [&](const Dims& shape, DType dtype, const Progression& integers) -> TensorView {
        const Tensor& tensor = tensors.emplace_back(shape, dtype, stream);
        if (dtype == DType::f32) {
          dlops::run(stream, FillUniform{tensor, 0, 1e-3});
          return tensor;
        }
        std::vector<std::int64_t> values(tensor.numel());
        for (std::int64_t i = 0; i < tensor.numel(); ++i) values[i] = integers[i];
        upload(stream, TensorView{values.data(), shape, Device::cpu()}, tensor);
        stream.synchronize();
        return tensor;
      }};
  const AnyOp op = family.make(arguments, sizes);
  const auto call = [&] {
    run_any(stream, op);
    stream.synchronize();
  };
  call();
  std::vector<double> times(rounds);
  for (double& time : times) time = microseconds_of(call);
  return {test::name_of(op), median(times)};
}

void run(const Flags& flags, Report& report) {
  const Stream stream{best_device()};
  report.device = device_name(stream.device());
  const double most_elements = stream.device() == Device::cpu() ? 1 << 26 : 1 << 28;
  for (const Family& family : families()) {
    for (int axis = 0; axis < std::ssize(family.dimensions); ++axis) {
      const Dimension& dimension = family.dimensions[axis];
      const auto times_ten = [&](Dims sizes) {
        sizes[axis] *= 10;
        return sizes;
      };
      Dims smaller = family.first_sizes();
      while (dimension.can_be(100 * smaller[axis]) &&
             elements_of(stream, family, times_ten(times_ten(smaller))) <= most_elements)
        smaller = times_ten(smaller);
      const auto [name, smaller_us] = time_of(stream, family, smaller, flags.rounds);
      report.add({fmt::format("{} {}", name, to_string(times_ten(smaller))),
                  time_of(stream, family, times_ten(smaller), flags.rounds).second,
                  dimension.growth * smaller_us, fmt::format("along {}", dimension.name)});
    }
  }
}

}  // namespace
}  // namespace benchmarks

int main(int argc, char** argv) {
  return benchmarks::run_program(
      argc, argv,
      {.description = "Times every op at ten times the size, on the best device.",
       .peer = "in step",
       .shapes = benchmarks::Shapes::none},
      benchmarks::run);
}
