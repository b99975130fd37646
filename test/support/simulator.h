// The counts of the simulator that the runtime has loaded.
#pragma once

#include <dlfcn.h>

#include "runtime/device/driver.h"
#include "support/device.h"
#include "sylvite/sim.h"

namespace sylvite::test {

/// Counts from its construction on. Ask only where on_simulator() is true.
class SimulatorCounts {
public:
  SimulatorCounts() {
    if (on_simulator()) {
      function<decltype(sylvite_sim_reset_counts)>("sylvite_sim_reset_counts")();
    }
  }

  int64_t of(sylvite_sim_counter counter, const char *buffer = nullptr) const {
    return static_cast<int64_t>(function<decltype(sylvite_sim_count)>("sylvite_sim_count")(nullptr, buffer, counter));
  }

private:
  template <class Function>
  static Function *function(const char *name) {
    return reinterpret_cast<Function *>(dlsym(runtime::driver().library, name));
  }
};

} // namespace sylvite::test
