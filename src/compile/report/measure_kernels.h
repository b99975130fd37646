// Finds what the assembler makes of each kernel: registers, spills, and the occupancy that follows.
#pragma once

#include "codegen/codegen.h"

struct sylvite_rt_module;

namespace sylvite::ir {

/// The Code's report with those figures: the driver's if there is a GPU that can load `kernels`, which may be null,
/// and otherwise ptxas's. With neither they stay empty.
Report measured_report(const Code &code, sylvite_rt_module *kernels);

/// Warns of each spill in a kernel with Register storage, or throws if the options say so. It may measure the report.
void check_spills(Code &code, sylvite_rt_module *kernels);

} // namespace sylvite::ir
