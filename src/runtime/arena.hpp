#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <tuple>
#include <vector>

#include "runtime/timeline.hpp"

namespace dlops::core {

/// The idle parts of a pool's segments. A range that a stream may still be using is *owned*: that
/// stream can have it again at once, since its work is in order, and the others once it is done.
class Arena {
 public:
  using Memory = std::span<std::byte>;
  struct Taken {
    Memory memory;
    Work earlier;  ///< the owner's, on the memory's old contents
  };

  /// A remainder below `least_remainder` goes with the range instead of being split off.
  explicit Arena(std::size_t least_remainder) : least_remainder_(least_remainder) {}

  /// Returns the segment's start, which is then taken.
  Memory add_segment(Memory segment, std::size_t bytes);
  /// The best fit of at most `most` bytes. Without a `stream`, only among the unowned.
  std::optional<Taken> take(std::size_t bytes, std::size_t most, Timeline* stream);
  void put(Memory memory, Work owner);

  /// Ends the ownership of streams that are done, and adds the others' fences to `awaited`.
  void disown(Request request, std::vector<SharedFence>& awaited);
  /// Removes the largest segment that is wholly idle and unowned. Empty if there is none.
  Memory remove_idle_segment();

 private:
  struct Range {
    std::size_t bytes;
    Work owner;
  };
  using Ranges = std::map<std::byte*, Range>;

  Taken extract(Ranges::iterator range);
  Memory split(Memory memory, std::size_t bytes, const Work& owner);

  std::size_t least_remainder_;
  std::map<std::byte*, std::size_t> segments_;
  Ranges idle_;
  std::set<std::tuple<std::uintptr_t, std::size_t, std::byte*>> by_owner_and_size_;
};

}  // namespace dlops::core
