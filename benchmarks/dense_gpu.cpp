// Dense and its two gradient products on the GPU, beside the fastest way that cuBLAS has.

#include <limits>

#include "common/agreement.hpp"
#include "common/cublas_peer.hpp"
#include "common/program.hpp"

namespace benchmarks {
namespace {

Row compare(const dlops::Stream& stream, const CublasPeer& cublas, const DenseCase& layer,
            Pass pass, const Flags& flags) {
  const Replay ours{stream, [&] { layer.run(pass); }, flags.graph_us()};
  dlops::Gemm product = layer.as_gemm(pass);
  const dlops::TensorView our_result = product.c;
  const dlops::Tensor their_result{our_result.shape(), our_result.dtype(), stream};
  product.c = their_result;

  CublasPeer::Way fastest;
  double fastest_us = std::numeric_limits<double>::infinity();
  for (const CublasPeer::Way& way : cublas.ways(product)) {
    if (const double us = Replay{stream, way.run, flags.graph_us()}.median_time(3);
        us < fastest_us) {
      fastest_us = us;
      fastest = way;
    }
  }
  const Replay theirs{stream, fastest.run, flags.graph_us()};
  require_agreement(stream, our_result, their_result, "the result of " + fastest.name);

  const auto [our_us, their_us] = median_times(ours, theirs, flags.rounds);
  std::string note = fastest.name + "; " + layer.choice(pass);
  if (our_result.dtype() == dlops::DType::f32 && !flags.sweeps) {
    note += "; error over cuBLAS's " +
            std::to_string(error_of(stream, layer.as_gemm(pass)) / error_of(stream, product));
  }
  note += beside_safe(stream, ours, [&] { layer.run(pass); }, flags.rounds);
  return {name_of(pass), our_us, their_us, note};
}

void run(const Flags& flags, Report& report) {
  const dlops::Stream stream{dlops::Device::cuda(0)};
  const CublasPeer cublas{stream};
  report.device = dlops::device_name(stream.device());
  for (const DenseShape& shape : flags.dense_shapes) {
    const DenseCase layer{stream, shape, flags.dtype};
    for (const Pass pass : passes) {
      Row row = compare(stream, cublas, layer, pass, flags);
      row.name = shape.name() + " " + row.name;
      report.add(row);
    }
  }
}

}  // namespace
}  // namespace benchmarks

int main(int argc, char** argv) {
  return benchmarks::run_program(argc, argv,
                                 {.description = "Times Dense on the GPU beside cuBLAS.",
                                  .peer = "cuBLAS",
                                  .takes_dtype = true},
                                 benchmarks::run);
}
