// Funcs whose values outlive their storage: in the runtime's cache with `memoize`, or in a file with `debug_to_file`.
#pragma once

#include "lower/module.h"
#include "lower/nest/site.h"

namespace sylvite::ir {

/// Fills in Module::memo_keys, and removes the tags. It runs before inlining, which would hide what a Func reads.
void find_memo_keys(Module &module);

struct CacheCalls {
  /// Fills the storage from the cache, and gives whether it could.
  Expr recall;
  Stmt remember;
};

/// `site` is where the Function is computed.
CacheCalls memoize(Module &module, int index, const Storage &storage, const Site &site);

/// Undefined unless the Function has `debug_to_file`.
Stmt write_debug_file(Program &program, int index, const Storage &storage, const Site &site);

} // namespace sylvite::ir
