// Ends each access of an engine just in time: it places the waits for copies, products and TMA, the proxy fences, and
// the releases of slots to the producer. Groups complete in order, so a wait is "all but the newest N", and later
// groups stay in flight. What other threads are to see must end before the barrier that publishes it, so this runs
// before any barrier is elided.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void place_waits(Module &module);

} // namespace sylvite::ir
