// Copies of Funcs that have their definitions and none of their schedules.
#pragma once

#include "lang/schedule/func_contents.h"

namespace sylvite::ir {

/// The Func as its first `count` definitions leave it. The copy reads the Funcs that the original does.
Func copy_definitions(const FuncContents &func, size_t count, const std::string &name);

/// Copies these Funcs and all that they read. The copies read the same inputs.
std::vector<Func> copy_algorithm(const std::vector<Func> &outputs);

} // namespace sylvite::ir
