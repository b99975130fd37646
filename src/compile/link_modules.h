// From lowered pipelines to the code of one module: the steps that concern all of them, and the user's device code.
#pragma once

#include "compile/compile.h"

namespace sylvite::ir {

/// Packs the constant bank and generates code, as the first pipeline's CompileOptions say. `report` has what lowering
/// found, and ends up in the Code.
Code link_modules(std::vector<Module> &modules, const CompileRequest &request, Report report);

/// Also prints them.
void add_warnings(Report &report, const std::vector<std::string> &warnings);

} // namespace sylvite::ir
