// Links a pipeline's PTX with the user's device code, through the driver.
#pragma once

#include "runtime/device/driver.h"
#include "runtime/linkage.h"

#include <string>

namespace sylvite::runtime {

/// An image for cuModuleLoadData. It needs a current context.
std::string link_image(const char *ptx, const sylvite_rt_linkage &linkage);

} // namespace sylvite::runtime
