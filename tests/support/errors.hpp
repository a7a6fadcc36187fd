#pragma once

#include <string_view>

#include "support/any_op.hpp"
#include "support/stage.hpp"
#include "support/throws.hpp"

namespace dlops::test {

/// Checks that an op is refused with an InvalidArgument that begins with its name and mentions
/// `argument` and `values`, and that nothing on the stage changes.
void check_invalid(const Stage& stage, const AnyOp& op, std::string_view argument,
                   Words values = {});

/// Refuses variations of a call that is itself valid.
template <class Op>
class Variations {
 public:
  Variations(const Stage& stage, const Op& valid) : stage_(stage), valid_(valid) {
    REQUIRE(supports(stage.stream(), valid));
  }

  template <class Field>
  void refused(Field Op::* field, const std::type_identity_t<Field>& value,
               std::string_view argument, Words values = {}) const {
    check_invalid(stage_, with(valid_, field, value), argument, values);
  }

 private:
  const Stage& stage_;
  Op valid_;
};

}  // namespace dlops::test
