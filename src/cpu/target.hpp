// Included once for each vector target, by the sources that CMake joins PER_CPU_TARGET.

#include <hwy/highway.h>

#ifndef DLOPS_CPU_TARGET_HPP
#define DLOPS_CPU_TARGET_HPP

namespace dlops::cpu {

inline constexpr int line_floats = 16;  ///< in a cache line

/// The place of the target in use within a table from HWY_EXPORT. dlops keeps a choice of its own,
/// since Highway's is shared with the host program.
std::size_t target_index();

template <class Function, std::size_t Size>
Function for_target(const Function (&table)[Size]) {
  return table[Size == 1 ? 0 : target_index()];
}

}  // namespace dlops::cpu

#define DLOPS_DISPATCH(function) ::dlops::cpu::for_target(HWY_DISPATCH_TABLE(function))

#endif
