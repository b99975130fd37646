// Commits each asynchronous copy stage as a group, and waits for a group only where something is about to touch its
// bytes. Groups complete in order, so a wait is "all but the newest N", and later groups stay in flight. Each thread
// waits just before the barrier that publishes its copies, so this runs before any barrier is removed.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void insert_async_waits(Module &module);

} // namespace sylvite::ir
