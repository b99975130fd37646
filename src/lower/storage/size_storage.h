// Gives each Allocate its layout and memory type from the footprint of its Array, turns coordinates into indices from
// 0, and records what the pipeline touches of its arguments. It needs the whole loop nest, and is the last pass to
// need promises, which it removes.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void size_storage(Module &module);

/// Whether a GPU block's threads share the work of `s`, so that they must share its storage too.
bool is_cooperative(const Stmt &s);

/// Whether `s` itself shares out work among threads, and so takes none from a tile_matmul.
bool has_own_threads(const Stmt &s);

} // namespace sylvite::ir
