#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "support/array.hpp"
#include "support/catch.hpp"

namespace dlops::test {

using Words = std::initializer_list<std::string_view>;

/// Checks that a message has each of the words, and not only as part of a longer one.
void check_mentions(const std::string& message, Words words);

/// Fails the test unless `action` throws an `Error`.
template <class Error, class Action>
Error thrown_by(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  throw Mismatch("nothing was thrown");
}

template <class Error = InvalidArgument, class Action>
void check_throws(Words words, Action action) {
  INFO("expecting an error about " << *words.begin());
  check_mentions(thrown_by<Error>(action).what(), words);
}

}  // namespace dlops::test
