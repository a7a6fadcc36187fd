#include "runtime/staging.hpp"

#include <algorithm>
#include <bit>

#include "core/backend.hpp"

namespace dlops::core {

namespace {

/// Each is released without more memory being needed first, so a full pool can wait for them.
std::atomic<std::int64_t> live_chunks = 0;

}  // namespace

std::size_t chunk_size(std::size_t bytes, const detail::Pool& pinned) {
  // Measured: smaller pieces leave the host's threads idle, and larger ones gain nothing.
  constexpr std::size_t least = 2 << 20;
  constexpr std::size_t most = 16 << 20;
  const std::size_t share_of_cap = std::max(std::bit_floor(pinned.cap() / 4), scratch_alignment);
  return std::min(std::clamp(std::bit_floor(bytes / 8), least, most), share_of_cap);
}

Chunk::Chunk(detail::Pool& pinned, std::size_t bytes) : memory_(nullptr, {&pinned}) {
  void* memory = nullptr;
  for (int last_tries = 2; memory == nullptr;) {
    memory = last_tries > 0 ? pinned.try_allocate(bytes, nullptr) : pinned.allocate(bytes, nullptr);
    if (memory != nullptr || Landing::land_oldest()) continue;
    if (live_chunks == 0) {
      --last_tries;  // another thread's chunk may have come free just now
    } else {
      std::this_thread::yield();
    }
  }
  ++live_chunks;
  memory_.reset(memory);
}

void Chunk::Release::operator()(void* memory) const {
  pool->release(memory, nullptr);
  --live_chunks;
}

struct Landing::Outstanding {
  std::mutex mutex;
  std::list<std::shared_ptr<Landing>> landings;
};

/// Never destroyed, so that a global object may hold a Future.
Landing::Outstanding& Landing::outstanding() {
  static auto* const instance = new Outstanding;
  return *instance;
}

Landing::Landing(const detail::StreamState& stream, const TensorView& host,
                 std::shared_ptr<void> owner)
    : stream_(&stream), host_(host), owner_(std::move(owner)) {
  if (!host.contiguous()) unstrided_ = Tensor(host.shape(), host.dtype(), Stream());
}

std::byte* Landing::packed() const {
  return static_cast<std::byte*>(unstrided_.present() ? unstrided_.data() : host_.data());
}

void Landing::add(Chunk chunk, SharedFence arrival, std::size_t offset, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  pieces_.push_back({std::move(chunk), std::move(arrival), offset, bytes});
  if (entry_) return;
  auto& [mutex, landings] = outstanding();
  const std::scoped_lock list_lock(mutex);
  entry_ = landings.insert(landings.end(), shared_from_this());
}

void Landing::leave_outstanding() {
  if (!entry_) return;
  const std::scoped_lock lock(outstanding().mutex);
  outstanding().landings.erase(*std::exchange(entry_, std::nullopt));
}

void Landing::land(std::size_t keep) {
  const std::scoped_lock lock(mutex_);
  for (; pieces_.size() > keep; pieces_.pop_front()) {
    const Piece& piece = pieces_.front();
    piece.arrival->wait();
    copy_on_host(piece.chunk.data(), packed() + piece.offset, piece.bytes);
    const bool is_last = piece.offset + piece.bytes == host_.numel() * size_of(host_.dtype());
    if (is_last && unstrided_.present()) {
      StreamTurn(Stream())->copy(unstrided_, host_);
      unstrided_ = {};
    }
  }
  if (pieces_.empty()) leave_outstanding();
}

void Landing::cancel() {
  const std::scoped_lock lock(mutex_);
  pieces_.clear();
  leave_outstanding();
}

void Landing::land_all_of(const detail::StreamState& stream) {
  std::vector<std::shared_ptr<Landing>> own;
  {
    const std::scoped_lock lock(outstanding().mutex);
    for (const auto& each : outstanding().landings) {
      if (each->stream_ == &stream) own.push_back(each);
    }
  }
  for (const auto& each : own) each->land();
}

bool Landing::land_oldest() {
  std::shared_ptr<Landing> oldest;
  {
    const std::scoped_lock lock(outstanding().mutex);
    if (outstanding().landings.empty()) return false;
    oldest = outstanding().landings.front();
  }
  oldest->land();
  return true;
}

}  // namespace dlops::core
