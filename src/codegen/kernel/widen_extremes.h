// A GPU has no min or max of fewer than 32 bits. Given one, ptxas extends both operands again at every step of a chain,
// which triples the work of a median or a dilation.
#pragma once

namespace llvm {
class Module;
} // namespace llvm

namespace sylvite::ir {

/// Keeps such chains in 32 bits. Run it after the optimizer, which turns the steps of an unrolled reduction into one.
void widen_extremes(llvm::Module &module);

} // namespace sylvite::ir
