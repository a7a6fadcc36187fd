#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <tuple>

#include "dlops/runtime/tensor.hpp"
#include "runtime/pool.hpp"

namespace dlops::core {

/// The size of the pieces in which pageable memory crosses the bus, so that the host can copy one
/// while the device copies another.
std::size_t chunk_size(std::size_t bytes, const detail::Pool& pinned);

/// If the pool is full, it waits for uploads and lands downloads, whose buffers then come free.
void* allocate_pinned(detail::Pool& pinned, std::size_t bytes,
                      detail::Pool::Tally* tally = nullptr);

/// A pinned buffer for one piece.
class Chunk {
 public:
  Chunk(detail::Pool& pinned, std::size_t bytes);

  [[nodiscard]] void* data() const { return memory_.get(); }

 private:
  struct Release {
    detail::Pool* pool;
    void operator()(void* memory) const;
  };

  std::unique_ptr<void, Release> memory_;
};

/// The part of a download that is the host's to do: copying out of the chunks, and into a strided
/// destination. Whichever thread first needs the result, or the chunks, does it.
class Landing : public std::enable_shared_from_this<Landing> {
 public:
  /// A stream's downloads to the caller's memory may overlap, so those of a kind land in order.
  enum class Target : std::uint8_t { owned, pageable, reachable_by_device };

  Landing(const detail::StreamState& stream, const TensorView& host, Target target,
          std::shared_ptr<void> owner);

  /// Where the elements go in row-major order.
  [[nodiscard]] std::byte* packed() const;
  void add(Chunk chunk, SharedFence arrival, std::size_t offset, std::size_t bytes);
  /// Lands chunks until at most `keep` are left.
  void land(std::size_t keep = 0);
  /// The destination is not written after this.
  void cancel();

  static bool any_of(const detail::StreamState& stream, Target target);
  static void land_all_of(const detail::StreamState& stream);
  /// False if there is none.
  static bool land_oldest();

 private:
  struct Piece {
    Chunk chunk;
    SharedFence arrival;
    std::size_t offset, bytes;
  };
  /// Those that have pieces.
  struct Outstanding;
  using Place = std::tuple<const detail::StreamState*, Target, std::uint64_t>;
  static Outstanding& outstanding();
  /// The first in `[from, to)`, or null.
  static std::shared_ptr<Landing> first_between(const Place& from, const Place& to);
  void leave_outstanding();
  void land_own_pieces(std::size_t keep);

  const detail::StreamState* stream_;
  const Target target_;
  const std::uint64_t number_;
  TensorView host_;
  std::shared_ptr<void> owner_;
  Tensor unstrided_;
  std::mutex mutex_;
  std::deque<Piece> pieces_;
};

}  // namespace dlops::core
