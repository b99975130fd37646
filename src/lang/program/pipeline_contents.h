// What a Pipeline handle points to.
#pragma once

#include <mutex>

#include "lang/program/edits.h"
#include "lang/program/program.h"
#include "sylvite/pipeline.h"

namespace sylvite::ir {

/// Defined in src/compile.
struct CompiledPipeline;

struct PipelineContents {
  /// Not owned, because a Func holds the pipeline of which it is the only output.
  std::vector<FuncContents *> outputs;
  /// Keeps the outputs of any other pipeline alive.
  std::vector<std::shared_ptr<FuncContents>> owned;
  std::vector<Requirement> requirements;
  JITHandlers handlers;
  bool is_traced = false;
  std::map<std::string, JITExtern> externs;
  /// Null for the defaults.
  std::shared_ptr<const CompileOptions> options;
  Edits edits;

  /// Guards the rest.
  std::mutex mutex;
  /// What compile_jit was last given, or the unknown target.
  Target jit_target;
  /// Valid while the Snapshot that it was made from is current. It must not own a Func or this pipeline.
  std::shared_ptr<CompiledPipeline> compiled;
};

/// Throws if the Pipeline is undefined.
PipelineContents &contents_of(const Pipeline &pipeline);

} // namespace sylvite::ir
