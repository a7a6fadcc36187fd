#pragma once

// Where cuBLAS is known to be wrong or needlessly slow, in ways that a contest might not show.

#include <algorithm>
#include <array>
#include <string_view>

namespace dlops::cuda::cublas {

struct Use {
  std::string_view card;
  int capability;  ///< 90 for 9.0
  bool wants_tensor_cores;
  bool batch_shares_operand;
};

/// No attribute tells these Turing cards from the others.
inline bool lacks_tensor_cores(std::string_view card, int capability) {
  constexpr std::array names{"GTX 16", "MX450", "MX550", "T400",  "T500",
                             "T550",   "T600",  "T1000", "T1200", "T2000"};
  const auto is_named = [&](const char* name) { return card.find(name) != card.npos; };
  return capability < 70 || (capability == 75 && std::ranges::any_of(names, is_named));
}

/// Empty if there is none.
inline std::string_view known_fault(const Use& use) {
  if (use.wants_tensor_cores && lacks_tensor_cores(use.card, use.capability))
    return "this card has no tensor cores, and cuBLAS is known to be slower for being asked to use "
           "them";
  if (use.batch_shares_operand && use.capability >= 120 && use.capability < 130)
    return "on this card, cuBLAS is reported to read out of bounds when a batch shares an operand";
  return {};
}

}  // namespace dlops::cuda::cublas
