#include <atomic>
#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "contract/pinned.hpp"
#include "support/catch.hpp"
#include "support/settings.hpp"

namespace dlops::test {
namespace {

// The floating-point control register, and its bits for rounding up and for flushing denormals.
#if defined(__x86_64__)
constexpr std::uint64_t round_up = _MM_ROUND_UP;
constexpr std::uint64_t flush_denormals = _MM_FLUSH_ZERO_ON | 0x40;
std::uint64_t float_mode() { return _mm_getcsr() & ~_MM_EXCEPT_MASK; }
void set_float_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr std::uint64_t round_up = 1 << 22;
constexpr std::uint64_t flush_denormals = 1 << 24;
std::uint64_t float_mode() { return __builtin_aarch64_get_fpcr(); }
void set_float_mode(std::uint64_t mode) { __builtin_aarch64_set_fpcr(mode); }
#endif

constexpr int team_size = 3;

/// Sets the mode on this thread and on the OpenMP workers that dlops shares with its caller.
/// Returns how many of them were not in the mode `expected`.
int switch_modes(std::uint64_t expected, std::uint64_t mode) {
  std::atomic<int> surprises = 0;
#pragma omp parallel num_threads(team_size)
  {
    if (float_mode() != expected) ++surprises;
    set_float_mode(mode);
  }
  set_float_mode(mode);  // LLVM's OpenMP undoes that on this thread when the team ends
  return surprises;
}

DEVICE_TEST_CASE("The caller's floating-point mode changes no bit, and is kept", "[pitfalls]") {
  const Stream team = with_threads(stream, team_size);
  const std::uint64_t standard = float_mode();
  for (const std::uint64_t mode : {standard | round_up, standard | flush_denormals}) {
    for (const Pinned& problem : pinned_problems()) {
      INFO(problem.name << " in mode " << mode);
      Stage stage{team};
      const AnyOp op = problem.on(stage);
      int changed_by_dlops = 0;
      {
        switch_modes(standard, mode);
        const AtScopeExit restore{[&] { changed_by_dlops = switch_modes(mode, standard); }};
        run_any(team, op, {.policy = Policy::Safe});
      }
      CHECK(changed_by_dlops == 0);
      CHECK(hash_of(stage) == problem.committed_hash());
    }
  }
}

}  // namespace
}  // namespace dlops::test
