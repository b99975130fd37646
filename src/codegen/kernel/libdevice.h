// NVIDIA's math library for GPUs, which is embedded when Sylvite is built.
#pragma once

namespace llvm {
class Module;
} // namespace llvm

namespace sylvite::ir {

/// Defines the `__nv_` functions that the module calls, ready to inline. Costs nothing if it calls none.
void link_libdevice(llvm::Module &module);

} // namespace sylvite::ir
