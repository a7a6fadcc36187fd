#include "runtime/staging.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "core/backend.hpp"

namespace dlops::core {

namespace {

/// Each is released without more memory being needed first, so a full pool can wait for them.
detail::Pool::Tally live_chunks = 0;
std::atomic<std::uint64_t> chunks_released = 0;
std::atomic<std::uint64_t> landings_begun = 0;

// Measured: smaller pieces leave the host's threads idle, and larger ones gain nothing.
constexpr std::size_t smallest_chunk = 2 << 20;
constexpr std::size_t largest_chunk = 16 << 20;

}  // namespace

std::size_t chunk_size(std::size_t bytes, const detail::Pool& pinned) {
  const std::size_t share_of_cap = std::max(std::bit_floor(pinned.cap() / 4), scratch_alignment);
  return std::min(std::clamp(std::bit_floor(bytes / 8), smallest_chunk, largest_chunk),
                  share_of_cap);
}

void* allocate_pinned(detail::Pool& pinned, std::size_t bytes, detail::Pool::Tally* tally) {
  while (bytes <= pinned.cap()) {
    const std::uint64_t released = chunks_released;
    if (void* const memory = pinned.try_allocate(bytes, nullptr, tally)) return memory;
    if (Landing::land_oldest()) continue;
    // In this order, so that a chunk that was in the way is seen either live or released.
    const bool met_chunks = live_chunks > 0 || chunks_released != released;
    if (!met_chunks || bytes > largest_chunk) break;
    std::this_thread::yield();
  }
  return pinned.allocate(bytes, nullptr, tally);
}

Chunk::Chunk(detail::Pool& pinned, std::size_t bytes)
    : memory_(allocate_pinned(pinned, bytes, &live_chunks), {&pinned}) {}

void Chunk::Release::operator()(void* memory) const {
  pool->release(memory, nullptr);
  ++chunks_released;
  --live_chunks;
}

struct Landing::Outstanding {
  std::mutex mutex;
  std::map<std::uint64_t, std::shared_ptr<Landing>> by_age;
  std::map<Place, Landing*> by_place;
};

/// Never destroyed, so that a global object may hold a Future.
Landing::Outstanding& Landing::outstanding() {
  static auto* const instance = new Outstanding;
  return *instance;
}

Landing::Landing(const detail::StreamState& stream, const TensorView& host, Target target,
                 std::shared_ptr<void> owner)
    : stream_(&stream),
      target_(target),
      number_(landings_begun++),
      host_(host),
      owner_(std::move(owner)) {
  if (!host.contiguous()) unstrided_ = Tensor(host.shape(), host.dtype(), Stream());
}

std::byte* Landing::packed() const {
  return static_cast<std::byte*>(unstrided_.present() ? unstrided_.data() : host_.data());
}

void Landing::add(Chunk chunk, SharedFence arrival, std::size_t offset, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  pieces_.push_back({std::move(chunk), std::move(arrival), offset, bytes});
  const std::scoped_lock shared_lock(outstanding().mutex);
  outstanding().by_age.emplace(number_, shared_from_this());
  outstanding().by_place.emplace(Place{stream_, target_, number_}, this);
}

void Landing::leave_outstanding() {
  const std::scoped_lock lock(outstanding().mutex);
  outstanding().by_place.erase({stream_, target_, number_});
  outstanding().by_age.erase(number_);
}

std::shared_ptr<Landing> Landing::first_between(const Place& from, const Place& to) {
  const std::scoped_lock lock(outstanding().mutex);
  const auto first = outstanding().by_place.lower_bound(from);
  if (first == outstanding().by_place.end() || first->first >= to) return nullptr;
  return first->second->shared_from_this();
}

void Landing::land(std::size_t keep) {
  if (const std::scoped_lock lock(mutex_); pieces_.size() <= keep) return;
  if (target_ != Target::owned) {
    while (const auto earlier = first_between({stream_, target_, 0}, {stream_, target_, number_}))
      earlier->land_own_pieces(0);
  }
  land_own_pieces(keep);
}

void Landing::land_own_pieces(std::size_t keep) {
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

bool Landing::any_of(const detail::StreamState& stream, Target target) {
  return first_between({&stream, target, 0}, {&stream, target, landings_begun}) != nullptr;
}

void Landing::land_all_of(const detail::StreamState& stream) {
  const std::uint64_t end = landings_begun;
  for (const Target target : {Target::owned, Target::pageable, Target::reachable_by_device}) {
    while (const auto first = first_between({&stream, target, 0}, {&stream, target, end}))
      first->land_own_pieces(0);
  }
}

bool Landing::land_oldest() {
  std::shared_ptr<Landing> oldest;
  {
    const std::scoped_lock lock(outstanding().mutex);
    if (outstanding().by_age.empty()) return false;
    oldest = outstanding().by_age.begin()->second;
  }
  oldest->land();
  return true;
}

}  // namespace dlops::core
