#include <fmt/format.h>
#include <fmt/ranges.h>
#include <atomic>

#include "core/text.hpp"
#include "cpu/target.hpp"
#include "dlops/core/error.hpp"
#include "dlops/runtime/cpu_target.hpp"

namespace dlops {

namespace {

struct Target {
  std::string name;
  std::size_t index;
};

const std::vector<Target>& targets() {
  static const auto* const all = [] {
    auto* found = new std::vector<Target>;
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::ChosenTarget chosen;
      chosen.Update(target);
      std::string name = core::lowercase(hwy::TargetName(target));
      if (target == HWY_AVX3) name = "avx512";
      if (target == HWY_EMU128) name = "scalar";
      found->push_back({name, chosen.GetIndex()});
    }
    return found;
  }();
  return *all;
}

const Target& find(std::string_view what, std::string_view name) {
  for (const Target& target : targets()) {
    if (target.name == core::lowercase(name)) return target;
  }
  throw InvalidArgument(fmt::format("{}: {} is not among this machine's targets: {}", what,
                                    core::in_quotes(name), fmt::join(cpu_targets(), ", ")));
}

std::atomic<const Target*> process_target{nullptr};

const Target& current() {
  if (const Target* target = process_target.load()) return *target;
  static const Target* const from_environment = [] {
    const std::string_view name = core::environment("DLOPS_CPU_TARGET");
    return name.empty() ? targets().data() : &find("DLOPS_CPU_TARGET", name);
  }();
  return *from_environment;
}

}  // namespace

std::size_t cpu::target_index() { return current().index; }

inline namespace v1 {

std::vector<std::string> cpu_targets() {
  std::vector<std::string> names;
  for (const Target& target : targets()) names.push_back(target.name);
  return names;
}

std::string cpu_target() { return current().name; }

void set_cpu_target(std::string_view name) { process_target.store(&find("set_cpu_target", name)); }

}  // namespace v1

}  // namespace dlops
