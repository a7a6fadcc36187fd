#include "tuning/contest.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "core/log.hpp"
#include "core/text.hpp"
#include "dlops/core/error.hpp"
#include "dlops/runtime/tensor.hpp"
#include "tuning/problem.hpp"
#include "tuning/stand_in.hpp"

namespace dlops::core {

namespace {

constexpr std::uint64_t largest_stand_in = std::uint64_t{2} << 30;

constexpr int most_rounds = 7;
/// No round starts after this, once there have been three, or one of a long kernel.
constexpr Seconds patience{0.25};
constexpr Seconds long_kernel{0.1};
/// Short kernels are launched several times in a row, to last about this long.
constexpr Seconds batch_time{100e-6};
constexpr double largest_batch = 64;
constexpr Seconds longest_head_start{2e-3};
/// Short kernels that come this close to the best are timed again in longer batches, in which what
/// the last entrant left in the caches counts for less.
constexpr double close_call = 1.15;
constexpr Seconds final_batch_time{1e-3};
constexpr int final_rounds = 3;
/// A kernel that is this many times slower than the best after two rounds is timed no further.
constexpr double hopeless = 3;
/// A rival must take less than this of Safe's time, so that noise does not displace Safe.
constexpr double margin = 0.97;

/// Passes any order of an f32 sum, and fails tf32's factors.
constexpr double f32_tolerance = 0x1p-14;
constexpr double narrow_tolerance = 0x1p-6;

struct Entrant {
  const AnyKernel* kernel;
  std::size_t scratch_bytes = 0;
  int batch = 1;
  Seconds best = Seconds::max();
  Seconds host_time{50e-6};  ///< for a launch
  bool is_out = false;
};

class Contest {
 public:
  Contest(const Call& call, const AnyKernel& safe, Choices& choices)
      : call_(call), choices_(choices), stand_in_(call), entrants_{{&safe}} {}

  /// False if Safe's kernel leaves an output as it was, so that agreeing would prove too little.
  bool set_the_standard() {
    stand_in_.reset();
    prepare(entrants_.front());
    launch(entrants_.front());
    return stand_in_.expect();
  }

  void enter(const AnyKernel& rival) {
    attempt(entrants_.emplace_back(Entrant{&rival}), [&](Entrant& entrant) {
      prepare(entrant);
      if (!entrant.is_out) launch(entrant);  // its first run may load code or make a plan
      call_.stream.synchronize();
    });
  }

  /// The entrants take turns, so that a busy moment slows them alike.
  void race() {
    const auto start = std::chrono::steady_clock::now();
    for (int round = 0; round < most_rounds; ++round) {
      const Seconds lead = best_time();
      for (Entrant& entrant : entrants_) {
        if (round < 2 || entrant.best / hopeless < lead)
          attempt(entrant, [&](Entrant& each) { time(each, batch_time); });
      }
      const bool is_sure = round >= 2 || entrants_.front().best > long_kernel;
      if (is_sure && std::chrono::steady_clock::now() - start > patience) break;
    }
  }

  void settle_close_call() {
    const Seconds limit = std::min(close_call * best_time(), final_batch_time / 4);
    std::vector<Entrant*> finalists;
    for (Entrant& each : entrants_) {
      if (!each.is_out && each.best < limit) finalists.push_back(&each);
    }
    if (finalists.size() < 2) return;
    for (Entrant* const each : finalists) {
      each->batch = batch_for(final_batch_time, each->best);
      each->best = Seconds::max();
    }
    for (int round = 0; round < final_rounds; ++round) {
      for (Entrant* const each : finalists)
        attempt(*each, [&](Entrant& entrant) { time(entrant, final_batch_time); });
    }
  }

  const AnyKernel& judge() {
    const Entrant& safe = entrants_.front();
    std::sort(entrants_.begin() + 1, entrants_.end(),
              [](const Entrant& left, const Entrant& right) { return left.best < right.best; });
    for (Entrant& rival : std::span(entrants_).subspan(1)) {
      if (rival.best >= safe.best * margin) break;
      attempt(rival, [&](Entrant& each) { verify(each); });
      if (!rival.is_out) return *rival.kernel;
    }
    return *safe.kernel;
  }

  void log_times() const {
    std::string times;
    for (const Entrant& each : entrants_) {
      if (each.is_out) continue;
      times += fmt::format("{}{} {:.1f} us", times.empty() ? "" : ", ", each.kernel->info.name,
                           each.best.count() * 1e6);
    }
    log(LogLevel::debug, fmt::format("{} on {}, timed: {}", call_.type.name,
                                     to_string(call_.stream.device()), times));
  }

 private:
  static int batch_for(Seconds length, Seconds each) {
    return static_cast<int>(std::clamp(length / each, 1.0, largest_batch));
  }

  [[nodiscard]] Seconds best_time() const {
    Seconds best = Seconds::max();
    for (const Entrant& each : entrants_) best = each.is_out ? best : std::min(best, each.best);
    return best;
  }

  void prepare(Entrant& entrant) {
    // It may have a use for an alignment that the caller's memory has and the stand-in's has not.
    entrant.is_out = !call_.type.refusal(*entrant.kernel, stand_in_.op(), call_.stream).empty();
    if (entrant.is_out) return;
    entrant.scratch_bytes = call_.type.scratch_bytes(*entrant.kernel, stand_in_.op(), call_.stream);
    const auto words = static_cast<std::int64_t>((entrant.scratch_bytes + 7) / 8);
    if (!scratch_.present() || scratch_.numel() < words)
      scratch_ = Tensor({words}, DType::i64, call_.stream);
  }

  void launch(const Entrant& entrant) const {
    call_.type.launch(*entrant.kernel, stand_in_.op(), call_.stream,
                      {static_cast<std::byte*>(scratch_.data()), entrant.scratch_bytes});
  }

  void time(Entrant& entrant, Seconds next_length) const {
    // A slow host would otherwise be timed, which neither a graph nor a busy stream waits for.
    const Seconds head_start = std::min(2 * entrant.batch * entrant.host_time, longest_head_start);
    call_.stream.state().delay(std::chrono::duration_cast<std::chrono::nanoseconds>(head_start));
    const auto host_start = std::chrono::steady_clock::now();
    const Event start = call_.stream.record({.timed = true});
    for (int i = 0; i < entrant.batch; ++i) launch(entrant);
    entrant.host_time = Seconds(std::chrono::steady_clock::now() - host_start) / entrant.batch;
    const Seconds each = elapsed(start, call_.stream.record({.timed = true})) / entrant.batch;
    call_.stream.check();
    entrant.best = std::min(entrant.best, each);
    entrant.batch = batch_for(next_length, each);
  }

  void verify(Entrant& entrant) const {
    stand_in_.reset();
    launch(entrant);
    const bool is_narrow = stand_in_.has_narrow_views() || entrant.kernel->info.math == Math::tf32;
    const std::string fault = stand_in_.disagreement(is_narrow ? narrow_tolerance : f32_tolerance);
    if (!fault.empty()) quarantine(entrant, "on seeded data, " + fault);
  }

  /// A step gets two tries. Safe's failing in both ends the contest.
  template <class Step>
  void attempt(Entrant& entrant, const Step& step) {
    if (entrant.is_out) return;
    try {
      return step(entrant);
    } catch (const std::exception&) {
      stand_in_.reset();  // another entrant may have spoilt it
    }
    if (&entrant == &entrants_.front()) return step(entrant);
    try {
      step(entrant);
    } catch (const OutOfMemory&) {
      entrant.is_out = true;
    } catch (const std::bad_alloc&) {
      entrant.is_out = true;
    } catch (const std::exception& error) {
      quarantine(entrant, "it threw " + in_quotes(error.what()));
    }
  }

  void quarantine(Entrant& entrant, const std::string& reason) const {
    entrant.is_out = true;
    choices_.quarantine(*entrant.kernel, device_name_of(call_.stream.state()));
    log(LogLevel::warn, fmt::format("{}: the kernel {} is quarantined on {}: {}", call_.type.name,
                                    in_quotes(entrant.kernel->info.name),
                                    to_string(call_.stream.device()), reason));
  }

  const Call& call_;
  Choices& choices_;
  StandIn stand_in_;
  Tensor scratch_;
  std::vector<Entrant> entrants_;  ///< Safe's is the first
};

}  // namespace

bool can_hold_contest(std::span<const Footprint> footprints) {
  return StandIn::bytes_for(footprints) <= largest_stand_in;
}

const AnyKernel* hold_contest(const Call& call, const AnyKernel& safe,
                              std::span<const AnyKernel* const> rivals, Choices& choices) {
  const auto note_untimed = [&](std::string_view reason) {
    log(LogLevel::info, fmt::format("{} was not timed: {}", call.type.name, reason));
  };
  try {
    Keeper keeper;
    const Call trial = call.type.trial(call, keeper);
    Contest contest(trial, safe, choices);
    if (!contest.set_the_standard()) {
      note_untimed("it leaves an output unchanged on seeded data");
      return nullptr;
    }
    for (const AnyKernel* const rival : rivals) contest.enter(*rival);
    contest.race();
    contest.settle_close_call();
    const AnyKernel& winner = contest.judge();
    if (logs(LogLevel::debug)) contest.log_times();
    return &winner;
  } catch (const Error& error) {
    note_untimed(error.what());  // if the arguments are at fault, the call itself throws again
  } catch (const std::bad_alloc& error) {
    note_untimed(error.what());
  }
  return nullptr;
}

}  // namespace dlops::core
