// Takes the arm of each select that a specialization decides, so that only what that arm reads is asked of the inputs
// and the producers. It runs once Funcs are inlined, and before any bounds are found.
#pragma once

#include "arith/analyzer.h"
#include "lower/module.h"

namespace sylvite::ir {

void settle_choices(Module &module);

/// The same for conditions that are constants. It follows mark_data, before which an overflow could be overlooked.
void settle_constant_choices(Module &module);

/// The same for one version of a stage, by what the Analyzer knows of the `deciding` variables.
void settle_choices_in(Stage &version, const ExprSet &deciding, Analyzer &analyzer);

/// The variables in the conditions of all specializations.
ExprSet deciding_variables(const Program &program);

} // namespace sylvite::ir
