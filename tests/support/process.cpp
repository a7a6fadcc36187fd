#include "support/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <map>
#include <system_error>

namespace dlops::test {
namespace {

std::map<std::string_view, void (*)()>& programs() {
  static std::map<std::string_view, void (*)()> registered;
  return registered;
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (std::size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

std::string read_to_end(int descriptor) {
  std::string all;
  std::array<char, 4096> chunk{};
  for (ssize_t count = 0; (count = read(descriptor, chunk.data(), chunk.size())) > 0;) {
    all.append(chunk.data(), count);
  }
  return all;
}

}  // namespace

Program::Program(std::string_view name, void (*body)()) noexcept { programs()[name] = body; }

int Program::run(std::string_view name) {
  try {
    if (!programs().contains(name)) throw std::invalid_argument("no such program");
    programs()[name]();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << name << ": " << error.what() << '\n';
    return 1;
  }
}

const char* emulator() { return std::getenv("DLOPS_TEST_EMULATOR"); }

Outcome spawn(const std::string& program, std::vector<std::string> settings) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view{*entry}.starts_with("DLOPS_")) settings.emplace_back(*entry);
  }
  std::vector<std::string> arguments{std::filesystem::read_symlink("/proc/self/exe"), "--program",
                                     program};
  if (emulator() != nullptr) arguments.insert(arguments.begin(), emulator());
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category());

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0].c_str(), &actions, nullptr,
                   null_terminated(arguments).data(), null_terminated(settings).data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  Outcome outcome{.status = -1, .output = read_to_end(ends[0])};
  close(ends[0]);
  if (error != 0) throw std::system_error(error, std::generic_category(), "posix_spawn");
  waitpid(child, &outcome.status, 0);
  return outcome;
}

}  // namespace dlops::test
