// For code that tries one schedule after another.
#pragma once

namespace sylvite::ir {

/// While one lives, the errors and warnings of its thread do not reach the user's reporter. They are still thrown.
class Trial {
public:
  Trial();
  ~Trial();
  Trial(const Trial &) = delete;
  Trial &operator=(const Trial &) = delete;
};

} // namespace sylvite::ir
