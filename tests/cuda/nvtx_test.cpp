#include <filesystem>

#include "runtime/buffers.hpp"
#include "support/process.hpp"

namespace dlops::test {
namespace {

const Program run_ops{"run-ops", [] {
                        const Stream stream{best_device()};
                        const Tensor tensor = tensor_of(stream, 3, 1);
                        thrown_by<InvalidArgument>([&] { run(stream, Gemm{}); });
                        to_vector<std::int32_t>(stream, tensor);
                      }};

TEST_CASE("Ops and transfers are NVTX ranges, which an error closes too", "[runtime][cpu]") {
  const auto printer =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("libnvtx_printer.so");
  CHECK(spawn("run-ops", {"NVTX_INJECTION64_PATH=" + printer.string()}).output ==
        "[Fill][Gemm][download]");
}

}  // namespace
}  // namespace dlops::test
