#include "support/throws.hpp"

#include <cctype>

namespace dlops::test {
namespace {

bool mentions(std::string_view message, std::string_view word) {
  const auto continues_word = [&](std::size_t at) {
    return at < message.size() &&
           (std::isalnum(static_cast<unsigned char>(message[at])) != 0 || message[at] == '_');
  };
  for (auto at = message.find(word); at != std::string_view::npos;
       at = message.find(word, at + 1)) {
    if (!continues_word(at - 1) && !continues_word(at + word.size())) return true;
  }
  return false;
}

}  // namespace

void check_mentions(const std::string& message, Words words) {
  for (const std::string_view word : words) {
    INFO("looking for '" << word << "' in: " << message);
    CHECK(mentions(message, word));
  }
}

}  // namespace dlops::test
