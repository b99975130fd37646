// For the target feature check_unsafe_promises: makes each `unsafe_promise_clamped` a requirement and a real clamp.
// It runs before anything relies on a promise.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void check_promises(Module &module);

} // namespace sylvite::ir
