#pragma once

// For tests of what happens once in a process: `dlops_tests --program NAME` runs a registered
// function in place of the tests.

#include <string>
#include <string_view>
#include <vector>

namespace dlops::test {

/// Registers a program. Define one at namespace scope.
struct Program {
  Program(std::string_view name, void (*body)()) noexcept;

  /// Returns the exit code: 1, with a message, if the program throws.
  static int run(std::string_view name);
};

struct Outcome {
  int status;          ///< as from waitpid: 0 for a clean exit
  std::string output;  ///< standard output and standard error
};

/// What DLOPS_TEST_EMULATOR names as running this process, and so its children. Null if none.
const char* emulator();

/// Runs a program in a new process, in which `settings` ("NAME=value") replace all DLOPS_
/// variables.
Outcome spawn(const std::string& program, std::vector<std::string> settings = {});

}  // namespace dlops::test
