#pragma once

#include "core/lowering/copy.hpp"
#include "numerics/bits.hpp"

namespace dlops::cpu {

/// The sum of the terms [begin, end), on the vector target in use.
std::uint64_t checksum_terms(const numerics::ChecksumProblem& problem, std::int64_t begin,
                             std::int64_t end);

/// The same on the target of the function that it is inlined into.
inline std::uint64_t add_terms(const numerics::ChecksumProblem& problem, std::int64_t begin,
                               std::int64_t end) {
  std::uint64_t sum = 0;
  core::with_element_type(problem.element_bytes, [&]<class Bits>(Bits) {
    for (std::int64_t index = begin; index < end; ++index) {
      // Not `load_bits`: g++ does not vectorise a loop with its promise of alignment.
      Bits bits = 0;
      __builtin_memcpy(&bits, static_cast<const Bits*>(problem.data) + index, sizeof bits);
      sum += problem.term(index, bits);
    }
  });
  return sum;
}

}  // namespace dlops::cpu
