#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "support/any_op.hpp"
#include "support/stage.hpp"
#include "support/text.hpp"

namespace dlops::test {

/// What a case's tensors hold, and so what its results are held to.
enum class Numbers : std::uint8_t {
  real,      ///< the float64 reference, within rounding
  integers,  ///< the float64 reference, exactly
  extreme,   ///< only the contract's bits: denormals, signed zeros, infinities and NaNs
};

/// Draws a case's values and options and puts its tensors on a stage. Equal seeds give equal
/// problems, however the stage lays them out.
class Builder {
 public:
  Builder(Stage& stage, std::uint64_t seed, Numbers numbers);

  [[nodiscard]] Stage& stage() const { return stage_; }
  [[nodiscard]] Rng& rng() { return rng_; }
  /// Whether the op's options must keep all arithmetic exact.
  [[nodiscard]] bool exact() const { return numbers_ == Numbers::integers; }
  /// The options chosen so far, for a failure message.
  [[nodiscard]] const std::string& options() const { return options_; }

  /// The range binds only real numbers.
  Array values(const Dims& shape, double low = -1, double high = 1);
  /// Now and then constant along one axis, so that the stage can broadcast it.
  ConstTensorView input(const std::string& name, const Dims& shape, double low = -1,
                        double high = 1);
  TensorView update(const std::string& name, const Dims& shape, double low = -1, double high = 1);
  /// Overwritten or accumulated into.
  Gradient gradient(const std::string& name, const Dims& shape);
  Gradient optional_gradient(const std::string& name, const Dims& shape);
  /// [] or [1].
  Dims one_element();

  bool flag(const char* name, int one_in = 2);
  /// One of `exact_choices`, or of `others` if the case need not be exact.
  double choose(const char* name, std::vector<double> exact_choices,
                std::initializer_list<double> others = {});
  /// Given as a number or as a view of either dtype.
  Scalar scalar(const char* name, double value);
  Counter counter(const char* name, std::int64_t value);
  /// A power of two if the case is exact.
  Scalar loss_scale();
  RandomKey key();

  template <class Enum>
  Enum enumerator(const char* name, std::initializer_list<Enum> choices) {
    const Enum chosen = rng_.pick(choices);
    note(name, static_cast<int>(chosen));
    return chosen;
  }

  template <class T>
  T note(const char* name, T value) {
    options_ += text(name, '=', value, ' ');
    return value;
  }

 private:
  Stage& stage_;
  Rng rng_;
  Numbers numbers_;
  bool has_nonfinite_;
  /// Two broadcast factors would make sums of equal terms, whose errors do not average out.
  bool may_broadcast_ = true;
  std::string options_;
};

using Build = std::function<AnyOp(Builder&)>;

struct Case {
  Build build;
  std::uint64_t seed;
  Numbers numbers;
  /// About how many multiply-adds it takes.
  std::int64_t cost;
  /// Too large for the float64 reference, and run in one layout.
  bool huge = false;
  /// For a huge case, how far from Safe's result rounding may take another.
  double error = 0;
  /// Run by the light pass, which takes only about half of the other cases.
  bool essential = false;
  Precision precision{};
};

/// The cost of one element of an op that is no product.
inline constexpr std::int64_t element_cost = 32;
/// Up to this cost a case gets more layouts, extreme numbers and the slow scalar target.
inline constexpr std::int64_t small_cost = 1 << 19;

class Cases {
 public:
  /// `can_be_exact`: whether the op is free of rounding on small integers.
  explicit Cases(bool can_be_exact) : can_be_exact_(can_be_exact) {}

  /// Adds a problem once for each kind of numbers that suits it.
  void add(std::int64_t cost, const Build& build);
  /// Adds a problem once, with real numbers.
  void add_essential(std::int64_t cost, const Build& build);
  void add_huge(std::int64_t cost, Numbers numbers, double error, const Build& build);

  /// Also about half of them again, with tensors in f16 and bf16.
  [[nodiscard]] Cases with_narrow_twins(bool has_products) const;

  [[nodiscard]] const std::vector<Case>& all() const { return cases_; }

 private:
  bool can_be_exact_;
  std::vector<Case> cases_;
};

/// Each power of two from `lowest` to `highest`, with its neighbours.
std::vector<std::int64_t> around_powers_of_two(std::int64_t lowest, std::int64_t highest);
/// Lengths on each side of every point at which a sum may change its path.
std::vector<std::int64_t> sum_lengths();
/// At most `most` elements. Sizes of 1 are common, and some shapes are empty.
Dims random_shape(Rng& rng, std::int64_t rank, std::int64_t most);
/// One shape for each of `sum_lengths`, and random shapes of every rank from `lowest_rank` up.
std::vector<Dims> elementwise_shapes(int lowest_rank = 0);
/// The same for ops whose paths change at few sizes, and whose reference is slow.
std::vector<Dims> few_elementwise_shapes();

inline std::int64_t numel(const Dims& shape) { return Layout{shape}.numel(); }

}  // namespace dlops::test
