// Brings the user's LLVM bitcode into the module of kernels, so that its functions are inlined.
#pragma once

#include "gpu/constants/pack_constants.h"
#include "sylvite/device_code.h"

namespace llvm {
class Module;
} // namespace llvm

namespace sylvite::ir {

/// Takes the Bitcode among `linked`. Call it before link_libdevice, since that code may use libdevice too.
void link_bitcode(llvm::Module &module, const std::vector<DeviceCode> &linked);

std::vector<LinkedConstant> constants_of_bitcode(const DeviceCode &code);

} // namespace sylvite::ir
