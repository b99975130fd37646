// The meaning of a script's algorithm, a point at a time and on demand. It shares no code with Sylvite, needs no
// bounds, and ignores the schedule.
#pragma once

#include <memory>

#include "schedules/script.h"
#include "schedules/values.h"

namespace sylvite::fuzz {

/// Throws Invalid at an overflow of int32 or int64, at a float that is not exact, or at a read outside a fixed input.
class Evaluator {
public:
  /// With the inputs of the call numbered `call`.
  Evaluator(const Script &script, int call);
  ~Evaluator();

  Value value(const std::string &func, int element, const Point &point);

private:
  class Definitions;
  std::unique_ptr<Definitions> definitions_;
};

} // namespace sylvite::fuzz
