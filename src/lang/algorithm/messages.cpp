#include "lang/algorithm/messages.h"

#include "ir/build.h"
#include "ir/support.h"

namespace sylvite::ir {

std::vector<Expr> spaced(const std::vector<Expr> &parts) {
  std::vector<Expr> text;
  for (const Expr &part : parts) {
    if (!text.empty()) {
      text.push_back(string_constant(" "));
    }
    text.push_back(part);
  }
  return text;
}

std::vector<Expr> failure_message(const Expr &condition, const std::vector<Expr> &parts) {
  constexpr uint32_t deepest_readable = 8;
  std::vector<Expr> message = parts;
  message.insert(message.begin(),
                 string_constant("Requirement Failed: (" +
                                 (condition->depth <= deepest_readable ? concat(condition) : "...") + ")"));
  return spaced(message);
}

} // namespace sylvite::ir
