/* Generated headers look for this file. Where it is on the include path, they also declare Halide's names. */
#pragma once

#include "sylvite/compat/HalideRuntime.h"
