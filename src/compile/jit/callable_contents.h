// What a Callable handle points to.
#pragma once

#include "compile/jit/compiled_pipeline.h"

namespace sylvite::ir {

struct CallableContents {
  CallableContents(CompiledPipeline pipeline, const JITHandlers &handlers);

  CompiledPipeline compiled;
  JITHandlers handlers;
  std::vector<Argument> arguments;
  /// From Linker::share: the place of an argument, and the one buffer that it may be.
  std::vector<std::pair<size_t, Buffer<>>> shared;
};

} // namespace sylvite::ir
