#include "lower/verify_module.h"

#include "ir/verify.h"

namespace sylvite::ir {

void verify(const Module &module) {
  Bindings arguments;
  for (const ScalarArgument &scalar : module.program.scalars) {
    arguments.variables.insert(scalar.variable);
  }
  for (const BufferArgument &buffer : module.program.buffers) {
    arguments.arrays[buffer.array->id] = buffer.shape.size();
    for (const BufferArgument::Dimension &passed : buffer.passed) {
      arguments.variables.insert({passed.min, passed.extent, passed.stride});
    }
  }

  std::vector<Stmt> call{module.entry.checks, Evaluate{module.entry.has_work}, module.body};
  for (const BufferInterface &buffer : module.entry.buffers) {
    arguments.variables.insert({buffer.is_query, buffer.host_pointer});
    for (const BufferArgument::Dimension &proposed : buffer.proposed) {
      call.insert(call.end(), {Evaluate{proposed.min}, Evaluate{proposed.extent}, Evaluate{proposed.stride}});
    }
  }
  verify(block(std::move(call)), std::move(arguments));
}

} // namespace sylvite::ir
