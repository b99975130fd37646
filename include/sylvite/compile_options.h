// The choices that belong to a whole GPU module, and so to the program that compiles it, not to any one schedule.
#pragma once

#include "sylvite/device_code.h"
#include "sylvite/placement.h"

namespace sylvite {

struct CompileOptions {
  Placement placement = {};
  std::vector<DeviceCode> linked_code = {};
  /// Makes a spill in a kernel with Register storage a CompileError instead of a warning.
  bool fail_on_spill = false;
};

} // namespace sylvite
