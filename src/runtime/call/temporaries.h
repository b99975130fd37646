// Memory that lasts for one call.
#pragma once

#include "runtime/call/call.h"

namespace sylvite::runtime {

CUdeviceptr allocate_temporary_on_device(Call &call, const char *name, size_t bytes);

} // namespace sylvite::runtime
