#pragma once

// Fixed problems whose Safe results are recorded in hashes.inc. They cover every op, so other
// tests use them as ready-made valid calls.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "support/any_op.hpp"
#include "support/stage.hpp"

namespace dlops::test {

struct Pinned {
  std::string name;
  std::function<AnyOp(Stage&, Rng&)> build;
  Precision precision{};

  /// Puts the problem on a stage.
  AnyOp on(Stage& stage) const;
  /// Throws if hashes.inc has none.
  [[nodiscard]] std::uint64_t committed_hash() const;
};

const std::vector<Pinned>& pinned_problems();

/// Chains the checksums of all that an op has written.
std::uint64_t hash_of(const Results& results);
inline std::uint64_t hash_of(const Stage& stage) { return hash_of(stage.collect()); }

}  // namespace dlops::test
