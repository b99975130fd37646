// Some of LLVM's passes take quadratic time over very long functions. These find such functions, and reshape them.
// Ordinary pipelines are left as they are.
#pragma once

#include <cstddef>

namespace llvm {
class Module;
} // namespace llvm

namespace sylvite::ir {

/// In instructions.
size_t longest_block(const llvm::Module &module);
inline constexpr size_t longest_whole_block = 2048;

/// For the host's instruction selector and scheduler: cuts up the blocks that are longer than that.
void split_long_blocks(llvm::Module &module);

/// Turns off the optimizer for an entry point of very many branches and no loop, which only checks and calls.
void spare_long_glue(llvm::Module &module);

/// For the GPU's instruction selector, which lists all the terms of a sum anew at each addition.
void cut_long_sums(llvm::Module &module);

/// Whether some function has, as long unrolled code with a guard on each access does.
bool has_very_many_branches(const llvm::Module &module);

/// Whether loops nest so deep that LLVM's analysis of their counters, which doubles with each guarded level, would
/// take longer than it could ever save.
bool has_very_deep_loops(llvm::Module &module);

} // namespace sylvite::ir
