// A whole compile, from a Program to code that is not yet loaded. Every way of compiling a pipeline comes through here.
#pragma once

#include "codegen/codegen.h"

namespace sylvite::ir {

/// These run on a stack of their own, write warnings to stderr, and honour SYLVITE_DUMP.
Code compile(Program program, const Target &target, const CodeOptions &options = {});
/// Several pipelines as one module, with the first one's CompileOptions.
Code compile(std::vector<Program> programs, const Target &target, const CodeOptions &options = {});
std::string compile_to_text(Program program, const Target &target);

void warn(const std::string &message);

} // namespace sylvite::ir
