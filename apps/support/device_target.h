// The target that the apps compile for.
#pragma once

#include <sylvite/target.h>

namespace sylvite::apps {

// The JIT target of the environment. Where that names no CUDA capability, the device's own.
Target device_target();

} // namespace sylvite::apps
