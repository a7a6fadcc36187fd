#include <dlfcn.h>

#include <iostream>

#include "support/process.hpp"
#include "support/throws.hpp"

namespace dlops::test {
namespace {

template <class T>
void print(const std::optional<T>& value) {
  value ? std::cout << *value << ' ' : std::cout << "- ";
}

const Program print_health{
    "print-health", [] {
      // Once it is loaded, the library's search by name finds this one.
      if (dlopen(DLOPS_FAKE_NVML, RTLD_NOW) == nullptr) throw std::runtime_error(dlerror());
      set_log_callback([](LogLevel, std::string_view text) { std::cout << '<' << text << '>'; });
      const Stream first{Device::cuda()}, second{Device::cuda()};
      const DeviceHealth health = device_health();
      print(health.ecc_enabled);
      print(health.ecc_enabled_after_reboot);
      for (const ErrorCounts& counts : {health.since_driver_load, health.lifetime}) {
        print(counts.corrected);
        print(counts.uncorrected);
      }
      if (const auto& rows = health.remapped_rows)
        std::cout << "rows " << rows->corrected << rows->uncorrected << rows->pending
                  << rows->failed;
      for (const std::string& note : health.notes) std::cout << '|' << note;
    }};

std::string health_of(const std::string& card) {
  return spawn("print-health", {"CARD=" + card}).output;
}

TEST_CASE("device_health gives NVML's counts, zeros included", "[cpu]") {
  CHECK(health_of("new") == "1 1 0 0 0 0 rows 0000");
  CHECK(health_of("worn") == "1 1 1 2 11 12 rows 5610");
}

TEST_CASE("What is not supported or cannot be read is absent, and a note says which", "[cpu]") {
  CHECK(health_of("consumer").starts_with("- - - - - - |ECC: not supported.|"));
  CHECK(health_of("lost").starts_with("- - - - - - |ECC: could not be read (GPU is lost"));
  const DeviceHealth cpu = device_health(Device::cpu());
  CHECK_FALSE(cpu.ecc_enabled);
  CHECK(cpu.notes.size() == 1);
}

TEST_CASE("ECC that is switched off gets one warning", "[cpu]") {
  const std::string output = health_of("off");
  CHECK(output.starts_with("<ECC is off on cuda:0"));
  CHECK(std::ranges::count(output, '<') == 1);
  check_mentions(output, {">0 1 - - - -"});
}

}  // namespace
}  // namespace dlops::test
