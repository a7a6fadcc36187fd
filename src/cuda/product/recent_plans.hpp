#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace dlops::cuda {

/// What `search()` gave for this key lately, or else what it gives now. A search takes
/// microseconds, and a model repeats its shapes. No key is `Key{}`. The plan lasts until this
/// thread's next call.
template <class Key, class Search>
const auto& recent_plan(const Key& key, std::array<std::int64_t, 4> sizes, const Search& search) {
  struct Entry {
    Key key;
    decltype(search()) plan;
  };
  constexpr std::size_t ways = 4;
  thread_local std::array<std::array<Entry, ways>, 64> recent{};
  std::uint64_t hash = 0;
  for (const std::int64_t size : sizes) hash = (hash + size) * 0x9e3779b97f4a7c15;
  std::array<Entry, ways>& set = recent[hash >> 58];
  for (const Entry& entry : set) {
    if (entry.key == key) return entry.plan;
  }
  const auto plan = search();
  std::shift_right(set.begin(), set.end(), 1);
  set[0] = {key, plan};
  return set[0].plan;
}

}  // namespace dlops::cuda
