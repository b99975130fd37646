// The meaning of a script's algorithm, a point at a time and on demand. It shares no code with Sylvite, needs no
// bounds, and ignores the schedule.
#pragma once

#include <functional>
#include <memory>

#include "schedules/script.h"
#include "schedules/values.h"

namespace sylvite::fuzz {

/// Throws Invalid at a malformed script, and at a read outside a fixed input.
class Evaluator {
public:
  /// With the inputs of the call numbered `call`.
  Evaluator(const Script &script, int call);
  ~Evaluator();

  Value value(const std::string &func, int element, const Point &point);
  /// What an input, or an output that `undef` may leave as it is, holds before the call.
  std::function<Number(const Point &)> initial_contents(const std::string &buffer, int element) const;

private:
  class Definitions;
  std::unique_ptr<Definitions> definitions_;
};

} // namespace sylvite::fuzz
