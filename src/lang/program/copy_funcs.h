// Copies of Funcs with their schedules, which can be scheduled further without touching the originals.
#pragma once

#include "lang/schedule/func_contents.h"

namespace sylvite::ir {

/// It has the same Params, constraints and options, and its Funcs have the same names and order.
Pipeline copy_of(const Pipeline &pipeline);

/// By the id of the Func that each takes the place of.
using FuncsById = std::unordered_map<uint64_t, std::shared_ptr<FuncContents>>;

/// Adds copies of these Funcs, which come producers first. They read each other and the stand-ins.
FuncsById copy_funcs(const std::vector<FuncContents *> &funcs, FuncsById stand_ins);

/// Whether a directive has been given for any of its stages, or for where and how it is stored.
bool has_schedule(const FuncContents &func);

} // namespace sylvite::ir
