#include <unistd.h>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "support/text.hpp"
#include "tuning/shortcut.hpp"

namespace dlops::test {
namespace {

std::string replaced(std::string whole, std::string_view part, std::string_view by) {
  for (std::size_t at = 0; (at = whole.find(part, at)) != std::string::npos; at += by.size())
    whole.replace(at, part.size(), by);
  return whole;
}

/// A file in which the kernel "quick" has won one problem, and a process that has forgotten it.
struct SavedChoice {
  SavedChoice() {
    add_kernel(shortcut("quick"));
    REQUIRE(problem.winner() == "quick");
    save_tuning(path);
    clear_tuning();
    contents = (std::ostringstream{} << std::ifstream{path}.rdbuf()).str();
  }
  ~SavedChoice() {
    remove_kernel<Gemm>("quick");
    std::filesystem::remove(path);
  }

  [[nodiscard]] bool loads(const std::string& text) const {
    std::ofstream{path} << text;
    return load_tuning(path);
  }

  const std::string path = std::filesystem::temp_directory_path() / text("dlops-tuning-", getpid());
  RepeatedDot problem;
  std::string contents;
  Warnings warnings;
};

/// Format 1, written out by hand.
std::string file_of(const std::string& device, const std::string& highway, const char* kernel) {
  const char* const problem =
      "math native; threads 1; alpha 1; c f32 64:64 64:1 @16; "
      "a f32 64:0 1024:1 @16; b f32 1024:1 64:0 @16";
  const std::string devices = text(R"({")", device, R"(":{"choices":{"Gemm":{")", problem, R"(":")",
                                   kernel, R"("}},"libraries":{"Highway":")", highway, R"("}}})");
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : devices) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return text(R"({"dlops_tuning_format":1,"devices":)", devices, R"(,"checksum":")", std::hex,
              std::setfill('0'), std::setw(16), hash, R"("})");
}

std::string highway_version() {
  const std::vector libraries = library_versions();
  return std::ranges::find(libraries, "Highway", &LibraryVersion::name)->version;
}

TEST_CASE("A tuning file brings its choices back, as editors save it too", "[tuning][cpu]") {
  const SavedChoice saved;
  for (const std::string& contents :
       {saved.contents, "\xef\xbb\xbf" + replaced(saved.contents, "\n", "\r\n"),
        file_of(device_name(Device::cpu()), highway_version(), "quick")}) {
    INFO(contents);
    clear_tuning();
    CHECK(saved.problem.choice() == "cpu.vector");
    CHECK(saved.loads(contents));
    CHECK(saved.problem.choice() == "quick");
  }
  CHECK(saved.warnings.empty());
}

TEST_CASE("A stale or damaged tuning file is ignored, with its cause", "[tuning][cpu]") {
  const SavedChoice saved;
  const std::pair<const char*, std::string> files[]{
      {"damaged", ""},
      {"damaged", saved.contents.substr(0, saved.contents.size() / 2)},
      {"damaged", std::string(100'000, '[') + std::string(100'000, ']')},
      {"plain JSON", "\x1f\x8b\x08"},
      {"checksum", replaced(saved.contents, "threads 1", "threads 2")},
      {"format is 2", replaced(saved.contents, "format\": 1", "format\": 2")},
      {"Abacus", file_of("Abacus", highway_version(), "quick")},
      {"0.0.1", file_of(device_name(Device::cpu()), "0.0.1", "quick")}};
  for (std::size_t count = 0; const auto& [cause, contents] : files) {
    CHECK_FALSE(saved.loads(contents));
    REQUIRE(saved.warnings.size() == ++count);
    check_mentions(saved.warnings.back(), {saved.path, "ignored", cause});
    CHECK(saved.problem.choice() == "cpu.vector");
  }
  CHECK_FALSE(load_tuning(saved.path + ".absent"));
  check_mentions(saved.warnings.back(), {"No such file"});
}

TEST_CASE("A choice of a kernel that is not there is left out", "[tuning][cpu]") {
  const SavedChoice saved;
  CHECK(saved.loads(file_of(device_name(Device::cpu()), highway_version(), "gone")));
  REQUIRE(saved.warnings.size() == 1);
  check_mentions(saved.warnings[0], {"left out", "absent"});
  CHECK(saved.problem.choice() == "cpu.vector");
}

TEST_CASE("A tuning file that cannot be written is an error", "[tuning][cpu]") {
  check_throws({"save_tuning", "no/such/folder", "No such file"},
               [] { save_tuning("no/such/folder"); });
}

}  // namespace
}  // namespace dlops::test
