#include "support/errors.hpp"

namespace dlops::test {

void check_invalid(const Stage& stage, const AnyOp& op, std::string_view argument, Words values) {
  INFO(name_of(op) << " with a bad " << argument);
  CHECK_FALSE(supports_any(stage.stream(), op));
  const std::string message =
      thrown_by<InvalidArgument>([&] { run_any(stage.stream(), op); }).what();
  CHECK(message.substr(0, message.find(':')) == std::string{name_of(op)});
  check_mentions(message, {argument});
  check_mentions(message, values);
  CHECK(stage.untouched());
}

}  // namespace dlops::test
