// The part of a kernel's report that its statement gives.
#pragma once

#include "arith/analyzer.h"
#include "sylvite/report.h"
#include "tables/generations.h"

namespace sylvite::ir {

/// The Analyzer must know what holds at the launch.
KernelReport describe_kernel(const Launch &launch, const std::string &entry, const Generation &gpu, Analyzer &analyzer);

} // namespace sylvite::ir
