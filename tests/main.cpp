#if DLOPS_CATCH_VERSION >= 3
#include <catch2/catch_test_case_info.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
using Listener = Catch::EventListenerBase;
#else
#define CATCH_CONFIG_EXTERNAL_INTERFACES
#include <catch2/catch.hpp>
using Listener = Catch::TestEventListenerBase;
#endif

#include <algorithm>
#include <iostream>
#include <string_view>
#include <vector>

#include "dlops/core/device.hpp"
#include "support/gpu_work.hpp"
#include "support/process.hpp"

namespace {

bool asks_for_gpu(std::string_view argument) {
  return argument.find("[gpu]") != std::string_view::npos &&
         argument.find("~[gpu]") == std::string_view::npos;
}

/// Work that a test leaves on the GPU would change the pools' figures under the next one.
class GpuAtRest final : public Listener {
 public:
  using Listener::Listener;

  void testCaseStarting(const Catch::TestCaseInfo& test) override {
    uses_gpu_ = asks_for_gpu(test.tagsAsString());
  }
  void testCaseEnded(const Catch::TestCaseStats& /*stats*/) override {
    if (uses_gpu_) dlops::test::finish_gpu_work();
  }

 private:
  bool uses_gpu_ = false;
};

}  // namespace

CATCH_REGISTER_LISTENER(GpuAtRest)

// The linker puts this before Catch2's main, whose prebuilt library saves compiling all of v2.
extern "C" int catch_main(int argc, const char* const* argv) asm("__real_main");
extern "C" int test_main(int argc, char** argv) asm("__wrap_main");

int test_main(int argc, char** argv) {
  if (argc == 3 && std::string_view{argv[1]} == "--program") {
    return dlops::test::Program::run(argv[2]);
  }
  std::vector<const char*> arguments(argv, argv + argc);
  // Catch2 v2 cannot skip a test, and would count one that returned early as passed.
  if (dlops::cuda_device_count() == 0) {
    std::cerr << "The [gpu] tests are skipped: there is no GPU, or no CUDA back end.\n";
    if (std::ranges::any_of(arguments, asks_for_gpu)) return DLOPS_SKIP_EXIT_CODE;
    arguments.push_back("~[gpu]");
  }
  // Catch2's own code is the number of failures, which could be the code for a skip.
  return catch_main(static_cast<int>(arguments.size()), arguments.data()) == 0 ? 0 : 1;
}
