// A whole compile, from a Program to code that is not yet loaded. Every way of compiling a pipeline comes through here.
#pragma once

#include "codegen/codegen.h"

namespace sylvite::ir {

/// All that a compile reads. The cache's key is made from this, so whatever else would change the code belongs here.
struct CompileRequest {
  std::vector<Program> programs;
  Target target;
  CodeOptions options;
  /// With the files read, which happens only once: one may be a pipe, or be changing.
  std::vector<SourcedRule> rules = {};
  std::map<std::string, uint64_t> profile = {};
};

/// These run on a stack of their own, write warnings to stderr, and honour SYLVITE_DUMP.
Code compile(Program program, const Target &target, const CodeOptions &options = {});
/// Several pipelines as one module, with the first one's CompileOptions.
Code compile(std::vector<Program> programs, const Target &target, const CodeOptions &options = {});

/// Refuses a kernel that is too large for the generation that the target names. With none named, the call does.
void check_shared_memory(const Code &code, const Target &target);
std::string compile_to_text(Program program, const Target &target);

/// Whether the cache may stand in for a step of making this code. Ahead of time the build system does that job, and
/// whoever asks to see or to check the passes wants them run.
bool may_use_cache(bool is_ahead_of_time);

} // namespace sylvite::ir
