#pragma once

#include <deque>
#include <list>
#include <memory>
#include <mutex>

#include "dlops/runtime/tensor.hpp"
#include "runtime/pool.hpp"

namespace dlops::core {

/// The size of the pieces in which pageable memory crosses the bus, so that the host can copy one
/// while the device copies another.
std::size_t chunk_size(std::size_t bytes, const detail::Pool& pinned);

/// A pinned buffer for one piece.
class Chunk {
 public:
  /// If the pool is full, it waits for uploads and lands downloads, whose buffers then come free.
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
  Landing(const detail::StreamState& stream, const TensorView& host, std::shared_ptr<void> owner);

  /// Where the elements go in row-major order.
  [[nodiscard]] std::byte* packed() const;
  void add(Chunk chunk, SharedFence arrival, std::size_t offset, std::size_t bytes);
  /// Lands chunks until at most `keep` are left.
  void land(std::size_t keep = 0);
  /// The destination is not written after this.
  void cancel();

  static void land_all_of(const detail::StreamState& stream);
  /// False if there is none.
  static bool land_oldest();

 private:
  struct Piece {
    Chunk chunk;
    SharedFence arrival;
    std::size_t offset, bytes;
  };
  /// Those that have pieces, oldest first.
  struct Outstanding;
  static Outstanding& outstanding();
  void leave_outstanding();

  const detail::StreamState* stream_;
  TensorView host_;
  std::shared_ptr<void> owner_;
  Tensor unstrided_;
  std::mutex mutex_;
  std::deque<Piece> pieces_;
  std::optional<std::list<std::shared_ptr<Landing>>::iterator> entry_;
};

}  // namespace dlops::core
