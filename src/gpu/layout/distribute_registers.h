// Gives each Register Array that several threads share the Distribution that its first store states, unless a matrix
// instruction has given it one. It runs before unrolling, while the loops still show each index's strides.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void distribute_registers(Module &module);

} // namespace sylvite::ir
