// With AVX-512, LLVM 22 turns a masked store of one known lane into a scalar store and forgets a truncation that it has
// folded into it, so that it writes too many bytes.
#pragma once

namespace llvm {
class Module;
} // namespace llvm

namespace sylvite::ir {

/// Makes those scalar stores first. Run it after the optimizer, which finds the constant masks.
void scalarize_lone_lane_stores(llvm::Module &module);

} // namespace sylvite::ir
