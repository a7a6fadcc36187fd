#include "runtime/ledger.hpp"

#include <bit>

#include "runtime/capture.hpp"

namespace dlops::core {

void wait_on_stream(detail::StreamState& stream, const Fence& fence) {
  stream.capturing() || !stream.timeline ? fence.wait() : stream.wait_for(fence);
}

Ledger::Ledger(detail::StreamState& stream) : stream_(stream) {
  // Far apart, so that short-lived streams do not all pick, or miss, the same calls.
  static std::atomic<std::uint64_t> streams = 0;
  verification_phase = ++streams * 0x6a09e667f3bcc909;
}

Work Ledger::lasting_use() const {
  return {stream_.capture ? stream_.capture->timeline : stream_.timeline, last_ticket};
}

detail::Pool::Receipt Ledger::note(std::uintptr_t address) {
  const auto noted = stream_.pool.note_use(reinterpret_cast<const void*>(address), lasting_use());
  // The block's home stream may still be working on what lay there before.
  const detail::StreamState& runner = stream_.capture ? stream_.capture->origin() : stream_;
  if (noted.earlier.timeline != runner.timeline) {
    if (const SharedFence fence = noted.earlier.fence(Request::urgent))
      wait_on_stream(stream_, *fence);
  }
  return noted.receipt;
}

void Ledger::note_uses(std::span<const Footprint> footprints) {
  if (stream_.timeline) {
    stream_.timeline->check_in();
  } else if (!stream_.capture) {
    return;  // the work is done before the call returns
  }
  constexpr std::size_t entries_per_view = 8;
  constexpr std::size_t least_entries = 1024;
  if (noted_.size() <= entries_per_view * footprints.size())
    noted_.assign(std::bit_ceil(least_entries + (entries_per_view * footprints.size())), {});
  for (const Footprint& footprint : footprints) {
    if (stream_.capture)
      detail::Pool::note_pinned_use(reinterpret_cast<const void*>(footprint.begin), lasting_use());
    const std::uint64_t hash = footprint.begin * 0x9e3779b97f4a7c15;
    Noted& noted = noted_[(hash >> 32) & (noted_.size() - 1)];
    if (noted.address != footprint.begin || !stream_.pool.holds(noted.receipt))
      noted = {footprint.begin, note(footprint.begin)};
  }
}

void Ledger::note_use(const ConstTensorView& view) {
  if (view.numel() == 0) return;
  Footprint footprint{};
  footprint.begin = reinterpret_cast<std::uintptr_t>(view.data());
  note_uses({&footprint, 1});
}

}  // namespace dlops::core
