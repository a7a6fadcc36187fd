#include "runtime/arena.hpp"

#include <algorithm>
#include <vector>

namespace dlops::core {

namespace {

std::uintptr_t key_of(const Timeline* owner) { return reinterpret_cast<std::uintptr_t>(owner); }

}  // namespace

Arena::Taken Arena::extract(Ranges::iterator range) {
  Taken taken{{range->first, range->second.bytes}, std::move(range->second.owner)};
  by_owner_and_size_.erase(
      {key_of(taken.earlier.timeline.get()), taken.memory.size(), taken.memory.data()});
  idle_.erase(range);
  return taken;
}

Arena::Memory Arena::split(Memory memory, std::size_t bytes, const Work& owner) {
  if (memory.size() - bytes < least_remainder_) return memory;
  put(memory.subspan(bytes), owner);
  return memory.first(bytes);
}

Arena::Memory Arena::add_segment(Memory segment, std::size_t bytes) {
  segments_.emplace(segment.data(), segment.size());
  return split(segment, bytes, {});
}

std::optional<Arena::Taken> Arena::take(std::size_t bytes, std::size_t most, Timeline* stream) {
  for (const std::uintptr_t wanted : {key_of(stream), key_of(nullptr)}) {
    const auto fit = by_owner_and_size_.lower_bound({wanted, bytes, nullptr});
    if (fit == by_owner_and_size_.end()) continue;
    const auto [owner, size, start] = *fit;
    if (owner != wanted || size > most) continue;
    Taken taken = extract(idle_.find(start));
    taken.memory = split(taken.memory, bytes, taken.earlier);
    return taken;
  }
  return std::nullopt;
}

void Arena::put(Memory memory, Work owner) {
  std::byte* begin = memory.data();
  std::byte* end = begin + memory.size();
  const auto joins = [&](Ranges::iterator neighbour, std::byte* seam) {
    return neighbour->second.owner.timeline == owner.timeline && !segments_.contains(seam);
  };
  const auto absorb = [&](Ranges::iterator neighbour) {
    const Taken taken = extract(neighbour);
    owner.ticket = std::max(owner.ticket, taken.earlier.ticket);
    return taken.memory.size();
  };
  if (const auto after = idle_.find(end); after != idle_.end() && joins(after, end))
    end += absorb(after);
  if (auto before = idle_.lower_bound(begin); before != idle_.begin()) {
    --before;
    if (before->first + before->second.bytes == begin && joins(before, begin))
      begin -= absorb(before);
  }
  const auto bytes = static_cast<std::size_t>(end - begin);
  by_owner_and_size_.emplace(key_of(owner.timeline.get()), bytes, begin);
  idle_.emplace(begin, Range{bytes, std::move(owner)});
}

void Arena::disown(Request request, std::vector<SharedFence>& awaited) {
  std::vector<std::byte*> done;
  std::uintptr_t busy = 0;
  Ticket busy_from = 0;
  const auto first_owned = by_owner_and_size_.lower_bound({1, 0, nullptr});
  for (auto each = first_owned; each != by_owner_and_size_.end(); ++each) {
    const auto [key, bytes, start] = *each;
    const Work& owner = idle_.at(start).owner;
    if (key == busy && owner.ticket >= busy_from) continue;  // spares the device a query
    // The fence first, so that a range is either found done or has one.
    SharedFence fence = owner.fence(request);
    if (owner.done()) {
      done.push_back(start);
    } else {
      if (fence) awaited.push_back(std::move(fence));
      busy = key;
      busy_from = owner.ticket;
    }
  }
  for (std::byte* const start : done) put(extract(idle_.find(start)).memory, {});
}

Arena::Memory Arena::remove_idle_segment() {
  auto each = by_owner_and_size_.lower_bound({1, 0, nullptr});
  while (each != by_owner_and_size_.begin()) {
    const auto [owner, bytes, start] = *--each;
    const auto segment = segments_.find(start);
    if (segment == segments_.end() || segment->second != bytes) continue;
    segments_.erase(segment);
    return extract(idle_.find(start)).memory;
  }
  return {};
}

}  // namespace dlops::core
