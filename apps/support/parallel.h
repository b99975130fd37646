// Spreads an app's host work (making inputs, checking results, compiling) over the cores.
#pragma once

#include <cstdint>
#include <functional>

namespace sylvite::apps {

// Calls body(0) to body(count - 1), in any order. If some throw, one of those exceptions is rethrown.
void parallel_for(int64_t count, const std::function<void(int64_t)> &body);

} // namespace sylvite::apps
