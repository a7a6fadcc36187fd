// Times every Safe GEMM kernel of the GPU beside the planner's choice. A ratio above 1 is a
// product on which the planner missed the best. The JSON is what its cost model is fitted to.

#include <algorithm>
#include <cmath>

#include "common/program.hpp"
#include "common/replay.hpp"

namespace benchmarks {
namespace {

constexpr double graph_us = 300;

void sweep(const dlops::Stream& stream, const dlops::Gemm& op, const std::string& name, int rounds,
           Report& report) {
  const double planned_us =
      Replay{stream, [&] { dlops::run(stream, op); }, graph_us}.median_time(rounds);
  for (const dlops::KernelInfo& kernel : dlops::list_kernels<dlops::Gemm>()) {
    const dlops::RunOptions forced{.policy = dlops::Policy::Safe, .kernel = kernel.name};
    if (!dlops::supports(stream, op, forced)) continue;
    const Replay replay{stream, [&] { dlops::run(stream, op, forced); }, graph_us};
    const double first_us = replay.time();
    const bool contends = first_us < 1.5 * planned_us;
    report.add({name, contends ? replay.median_time(rounds) : first_us, planned_us,
                kernel.name + " " + dlops::explain(stream, op, forced).plan});
  }
}

void run(const Flags& flags, Report& report) {
  const dlops::Stream stream{dlops::Device::cuda(0)};
  report.device = dlops::device_name(stream.device());
  for (const DenseShape& shape : flags.dense_shapes) {
    const DenseCase layer{stream, shape, flags.dtype};
    for (const Pass pass : passes) {
      sweep(stream, layer.as_gemm(pass), shape.name() + " " + name_of(pass), flags.rounds, report);
    }
    // The one orientation that Dense does not have.
    const dlops::Gemm op = layer.as_gemm(Pass::grad_x);
    sweep(stream,
          {.a = op.b,
           .b = op.a,
           .c = op.c.reshape({shape.k, shape.m}),
           .transpose_a = true,
           .transpose_b = true},
          shape.name() + " transposed", flags.rounds, report);
  }
}

}  // namespace
}  // namespace benchmarks

int main(int argc, char** argv) {
  return benchmarks::run_program(
      argc, argv,
      {.description = "Times each Safe GEMM kernel of the GPU beside the planner's choice.",
       .peer = "planned",
       .takes_dtype = true},
      benchmarks::run);
}
