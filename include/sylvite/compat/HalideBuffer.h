// Halide::Runtime::Buffer, which is Sylvite's.
#pragma once

#include "sylvite/compat/HalideRuntime.h"
#include "sylvite/runtime/buffer.h"

// Programs rely on Halide's header for these.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory>

namespace Halide {
using namespace sylvite;
} // namespace Halide
