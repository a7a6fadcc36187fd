// The library as a guest in a process: at its start, at its end, and across fork.

#include "support/process.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <iostream>
#include <limits>

#include "support/catch.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"
#include "support/training.hpp"

namespace dlops::test {
namespace {

void check_prints(const std::string& program, const std::string& output) {
  const Outcome outcome = spawn(program);
  CHECK(outcome.output == output);
  CHECK(outcome.status == 0);
}

// Constructed before anything in the library or in CUDA, and so destroyed after it.
Tensor global_tensor;

void fill_global_tensor(Device device) {
  const Stream stream{device};
  global_tensor = Tensor{{1000}, DType::f32, stream};
  run(stream, FillNormal{.out = global_tensor});
}

const Program global_on_cpu{"global-on-cpu", [] { fill_global_tensor(Device::cpu()); }};
const Program global_on_gpu{"global-on-cuda:0", [] { fill_global_tensor(Device::cuda()); }};

DEVICE_TEST_CASE("A global may still own a tensor when main returns", "[pitfalls]") {
  check_prints("global-on-" + to_string(stream.device()), "");
}

/// Starting CUDA opens the driver's device files.
bool cuda_has_started() {
  for (const auto& descriptor : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    std::error_code closed_meanwhile;
    if (read_symlink(descriptor, closed_meanwhile).string().starts_with("/dev/nvidia")) return true;
  }
  return false;
}

const Program describe_start{
    "describe-start", [] {
      std::cout << "threads "
                << std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, {})
                << ", CUDA " << cuda_has_started();
      const Stream stream;
      Training{stream}.step(stream);
      const volatile float smallest = std::numeric_limits<float>::min();
      std::cout << ", denormals " << (smallest / 2 != 0);
    }};

DEVICE_TEST_CASE("Loading starts neither CUDA nor a thread, and denormals survive", "[pitfalls]") {
  // Where there is a GPU is where CUDA could start.
  INFO("on a machine with " << device_name(stream.device()));
  const int threads = emulator() == nullptr ? 1 : 2;  // QEMU has one of its own
  check_prints("describe-start", text("threads ", threads, ", CUDA 0, denormals 1"));
}

Results train_on_two_threads() {
  const Stream stream = with_threads(Stream{}, 2);
  const Training training{stream};
  training.step(stream);
  return training.state(stream);
}

const Program fork_after_work{"fork-after-work", [] {
                                const Results before = train_on_two_threads();
                                const pid_t child = fork();
                                alarm(120);  // the fault is a hang, in either process
                                const bool same =
                                    difference(train_on_two_threads(), before).empty();
                                if (child == 0) _exit(same ? 0 : 1);
                                int status = -1;
                                waitpid(child, &status, 0);
                                std::cout << "parent " << same << ", child " << (status == 0);
                              }};

TEST_CASE("A forked child can run ops on several threads", "[pitfalls][cpu]") {
  check_prints("fork-after-work", "parent 1, child 1");
}

}  // namespace
}  // namespace dlops::test
