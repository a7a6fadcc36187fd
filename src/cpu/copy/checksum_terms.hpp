#pragma once

#include <type_traits>

#include "numerics/bits.hpp"

namespace dlops::cpu {

/// The sum of the terms [begin, end), on the vector target in use.
std::uint64_t checksum_terms(const numerics::ChecksumProblem& problem, std::int64_t begin,
                             std::int64_t end);

/// The same on the caller's target.
template <class Bits = std::uint16_t>
DLOPS_SHARED std::uint64_t add_terms(const numerics::ChecksumProblem& problem, std::int64_t begin,
                                     std::int64_t end) {
  if constexpr (sizeof(Bits) < 8) {
    using Wider = std::conditional_t<sizeof(Bits) == 2, std::uint32_t, std::uint64_t>;
    if (problem.element_bytes != sizeof(Bits)) return add_terms<Wider>(problem, begin, end);
  }
  std::uint64_t sum = 0;
  for (std::int64_t index = begin; index < end; ++index) {
    // Not `load_bits`: g++ does not vectorise a loop with its promise of alignment.
    Bits bits = 0;
    __builtin_memcpy(&bits, static_cast<const Bits*>(problem.data) + index, sizeof bits);
    sum += problem.term(index, bits);
  }
  return sum;
}

}  // namespace dlops::cpu
