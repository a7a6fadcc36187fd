#include <iomanip>
#include <iostream>

#include "contract/contract.hpp"
#include "contract/pinned.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"
#include "support/settings.hpp"

namespace dlops::test {
namespace {

/// Those in f32, and then the same in each other precision that gives other bits.
std::vector<Pinned> hashed_problems(Device device = Device::cpu()) {
  std::vector<Pinned> all = pinned_problems();
  const bool has_hopper = offers_hopper_math(device);
  for (const Pinned& problem : pinned_problems()) {
    const std::string& name = problem.name;
    const bool has_products =
        name.starts_with("gemm") || name.starts_with("dense") || name.starts_with("lstm");
    for (const DType dtype : {DType::bf16, DType::f16}) {
      for (const Math math : {Math::ieee, Math::hopper}) {
        if (name == "checksum" || (math == Math::hopper && !(has_products && has_hopper))) continue;
        const Precision precision{dtype, math};
        all.push_back({name + " " + precision.name(), problem.build, precision});
      }
    }
  }
  return all;
}

std::uint64_t contracts_hash(const Pinned& problem) {
  Stage host = Stage::widened(problem.precision);
  contract::compute_any(problem.on(host), problem.precision);
  return hash_of(host.collect_rounded());
}

const Program print_hashes{
    "print-hashes", [] {
      std::cout
          << "// Printed by `dlops_tests --program print-hashes`. A line that changes means that\n"
          << "// Safe's bits have, which takes a new numerics_version.\n"
          << std::hex << std::uppercase << std::setfill('0');
      for (const Pinned& problem : hashed_problems()) {
        std::cout << "{\"" << problem.name << "\", 0x" << std::setw(16) << contracts_hash(problem)
                  << "},\n";
      }
    }};

TEST_CASE("The contract gives the committed hashes", "[contract][cpu]") {
  CHECK(numerics_version() == 1);  // another version needs another hashes.inc
  for (const Pinned& problem : hashed_problems()) {
    INFO(problem.name);
    CHECK(contracts_hash(problem) == problem.committed_hash());
  }
}

DEVICE_TEST_CASE("Safe gives the committed hashes", "[contract]") {
  for (const std::string& target : targets_for(stream)) {
    const auto scope = scoped_cpu_target(target);
    for (const Pinned& problem : hashed_problems(stream.device())) {
      INFO(problem.name << " on " << device_name(stream.device()));
      Stage stage{stream, all_placed(Placement::packed), 0, problem.precision};
      run_any(stream, problem.on(stage), {.policy = Policy::Safe, .math = problem.precision.math});
      CHECK(hash_of(stage) == problem.committed_hash());
    }
  }
}

}  // namespace
}  // namespace dlops::test
