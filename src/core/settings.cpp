// The two settings that a call takes from its scope, its process or the environment.

#include <fmt/core.h>
#include <array>
#include <atomic>
#include <utility>

#include "core/text.hpp"
#include "dlops/core/error.hpp"
#include "dlops/core/math.hpp"
#include "dlops/core/policy.hpp"

namespace dlops::inline v1 {

namespace {

/// `names` are in the order of the enumerators, and the first is the default.
template <class Enum>
struct Spelling;

template <>
struct Spelling<Policy> {
  static constexpr std::array<std::string_view, 2> names{"safe", "fast"};
  static constexpr const char* choices = "safe or fast";
  static constexpr const char* variable = "DLOPS_POLICY";
};

template <>
struct Spelling<Math> {
  static constexpr std::array<std::string_view, 4> names{"native", "ieee", "hopper", "tf32"};
  static constexpr const char* choices = "native, ieee, hopper or tf32";
  static constexpr const char* variable = "DLOPS_MATH";
};

template <class Enum>
struct Setting : Spelling<Enum> {
  using Spelling<Enum>::names;
  using Spelling<Enum>::variable;

  static constexpr int unset = -1;
  static inline std::atomic<int> of_process{unset};
  static inline thread_local std::optional<Enum> of_scope;

  static Enum parse(std::string_view what, std::string_view name) {
    const auto* const found = std::ranges::find(names, core::lowercase(name));
    if (found != names.end()) return static_cast<Enum>(found - names.begin());
    throw InvalidArgument(
        fmt::format("{} must be {}, not {}", what, Spelling<Enum>::choices, core::in_quotes(name)));
  }

  static std::string_view name_of(Enum value) {
    const auto index = static_cast<std::size_t>(value);
    return names[index < names.size() ? index : 0];
  }

  static Enum current() {
    if (of_scope) return *of_scope;
    if (const int value = of_process.load(); value != unset) return static_cast<Enum>(value);
    static const Enum of_environment = [] {
      const std::string_view name = core::environment(variable);
      return name.empty() ? Enum{} : parse(variable, name);
    }();
    return of_environment;
  }
};

using Policies = Setting<Policy>;
using Maths = Setting<Math>;

}  // namespace

void set_policy(Policy policy) noexcept { Policies::of_process = static_cast<int>(policy); }
Policy current_policy() { return Policies::current(); }
Policy parse_policy(std::string_view name) { return Policies::parse("a policy", name); }
std::string_view to_string(Policy policy) noexcept { return Policies::name_of(policy); }
ScopedPolicy::ScopedPolicy(Policy policy) noexcept
    : outer_(std::exchange(Policies::of_scope, policy)) {}
ScopedPolicy::~ScopedPolicy() { Policies::of_scope = outer_; }

void set_math(Math math) noexcept { Maths::of_process = static_cast<int>(math); }
Math current_math() { return Maths::current(); }
Math parse_math(std::string_view name) { return Maths::parse("the math", name); }
std::string_view to_string(Math math) noexcept { return Maths::name_of(math); }
ScopedMath::ScopedMath(Math math) noexcept : outer_(std::exchange(Maths::of_scope, math)) {}
ScopedMath::~ScopedMath() { Maths::of_scope = outer_; }

}  // namespace dlops::inline v1
