// The order of the passes that turn a Program into code that is ready for LLVM.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

struct PassTime {
  const char *name;
  double seconds;
};

/// With SYLVITE_VERIFY=1 the IR is checked after each pass. With `last_pass`, it stops after the pass of that name.
Module lower(Program program, const Target &target, std::vector<PassTime> *times = nullptr,
             const std::string &last_pass = "");

/// Runs the passes after `last_pass`, for a test that has changed the Module there.
void finish_lowering(Module &module, const std::string &last_pass);

} // namespace sylvite::ir
