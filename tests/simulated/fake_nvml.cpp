// The part of NVML that only reads, for the card that the environment variable CARD names.

#include <cstdio>

#include "card.hpp"

using dlops::test::card_is;

namespace {

constexpr int success = 0, not_supported = 3, not_found = 6, lost = 15;

int users = 0;

int counter_status() {
  if (users == 0) std::puts("NVML was not started");
  if (card_is("lost")) return lost;
  return card_is("consumer") || card_is("off") ? not_supported : success;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVML's names
extern "C" {

int nvmlInit_v2() {
  ++users;
  return success;
}

int nvmlShutdown() {
  --users;
  return success;
}

const char* nvmlErrorString(int /*status*/) { return "GPU is lost"; }

int nvmlDeviceGetHandleByPciBusId_v2(const char* bus_id, void** gpu) {
  *gpu = &users;
  return bus_id == dlops::test::simulated_bus_id ? success : not_found;
}

int nvmlDeviceGetEccMode(void* /*gpu*/, int* current, int* pending) {
  *current = card_is("off") ? 0 : 1;
  *pending = 1;
  return card_is("off") ? success : counter_status();
}

int nvmlDeviceGetTotalEccErrors(void* /*gpu*/, int type, int counter, unsigned long long* count) {
  *count = card_is("worn") ? (10 * counter) + type + 1 : 0;
  return counter_status();
}

int nvmlDeviceGetRemappedRows(void* /*gpu*/, unsigned* corrected, unsigned* uncorrected,
                              unsigned* pending, unsigned* failed) {
  const unsigned worn = card_is("worn") ? 1 : 0;
  *corrected = 5 * worn;
  *uncorrected = 6 * worn;
  *pending = worn;
  *failed = 0;
  return counter_status();
}
}
// NOLINTEND(readability-identifier-naming)
