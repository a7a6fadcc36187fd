#pragma once

#include <deque>
#include <span>
#include <utility>
#include <vector>

#include "core/stream_state.hpp"
#include "runtime/pool.hpp"

namespace dlops::core {

/// What the runtime remembers for a stream. It is used in the stream's turn.
class Ledger {
 public:
  explicit Ledger(detail::StreamState& stream);

  /// The stream's, or its graph's, for as long as a block lives.
  [[nodiscard]] Work lasting_use() const;

  /// Tells the pool which of its blocks the work that is about to be enqueued uses.
  void note_uses(std::span<const Footprint> footprints);
  void note_use(const ConstTensorView& view);
  /// For when the uses begin to count for someone else: a graph, or the stream again.
  void forget_uses() { noted_.assign(noted_.size(), {}); }

  /// The staged uploads that may not have finished, and their sizes.
  std::deque<std::pair<SharedFence, std::size_t>> uploads;
  std::size_t upload_bytes = 0;
  /// Picks the calls to verify.
  std::uint64_t verification_phase = 0;

 private:
  struct Noted {
    std::uintptr_t address = 0;
    detail::Pool::Receipt receipt{};
  };

  detail::Pool::Receipt note(std::uintptr_t address);

  detail::StreamState& stream_;
  /// A cache by address, so that a warm call does not take the pool's lock.
  std::vector<Noted> noted_;
};

/// Makes a stream's later work wait. The host waits instead for the CPU, and for a capture, which
/// cannot refer to what is outside it.
void wait_on_stream(detail::StreamState& stream, const Fence& fence);

}  // namespace dlops::core
