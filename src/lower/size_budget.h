// Counts the code that a pass is about to make, so that a pipeline past limits::operations is refused before the work.
#pragma once

#include <string>

#include "ir/stmt.h"
#include "ir/support.h"

namespace sylvite::ir {

/// A value that `e` uses twice counts once.
int64_t count_operations(const Expr &e);

class SizeBudget {
public:
  /// For the `copies` of its body that an Unrolled or Vectorized loop is about to become. Such loops inside it must be
  /// spent in their turn, but those of constant extent are foreseen.
  void spend_on_loop(const For &loop, int64_t copies, Callback<bool(const For &)> is_spent_later);

  /// Returns false if the limit is passed.
  [[nodiscard]] bool spend(int64_t operations);

  /// `action` starts the sentence.
  [[noreturn]] static void refuse(const std::string &action, const std::string &advice);

private:
  double spent_ = 0;
};

} // namespace sylvite::ir
