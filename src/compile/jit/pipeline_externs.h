// A pipeline that stands in for the C function of another's extern stage.
#pragma once

#include <string>

#include "sylvite/callable.h"
#include "sylvite/pipeline.h"

namespace sylvite::ir {

class PipelineExtern {
public:
  PipelineExtern(Pipeline pipeline, const Target &target);

  /// An object file that defines a C function with this name and the pipeline's arguments. It points to this object.
  std::string object(const std::string &name) const;

private:
  /// `arguments` has the address of each scalar's value or buffer's descriptor.
  static int run(const PipelineExtern *self, const void **arguments);

  Callable callable_;
};

} // namespace sylvite::ir
