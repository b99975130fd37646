// Uses of compiled pipelines that together reach every driver function in the runtime's table.
#pragma once

#include <functional>
#include <ostream>
#include <vector>

namespace sylvite::test {

/// What a scenario does once its inputs are ready.
struct Steps {
  /// Returns an error code or throws. It is called again after a failure.
  std::function<int()> run;
  std::function<void()> expect_intact_inputs, expect_right_results;
};

using Attempt = std::function<void(const Steps &)>;

struct Scenario {
  const char *name;
  /// Makes fresh buffers, and passes the steps over them to `attempt`.
  void (*play)(const Attempt &attempt);
};

inline std::ostream &operator<<(std::ostream &stream, const Scenario &scenario) {
  return stream << scenario.name;
}

const std::vector<Scenario> &scenarios();

} // namespace sylvite::test
