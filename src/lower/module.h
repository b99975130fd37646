// A pipeline on its way through the passes: what each of them reads and rewrites.
#pragma once

#include "arith/analyzer.h"
#include "lang/program.h"
#include "sylvite/target.h"

namespace sylvite::ir {

struct Module {
  Program program;
  Target target;
  Stmt body;
  /// For each of the program's buffers, the coordinates that the body may touch, in terms of the arguments alone.
  /// Nothing is touched if any of a Box's intervals is empty at run time, or if there is no Box.
  std::vector<std::optional<Box>> touched;
  /// Things that the user should hear of but that do not stop the compile.
  std::vector<std::string> warnings;
};

/// How an argument's elements lie in memory. Index 0 is the coordinate at its `min`.
Layout layout_of(const BufferArgument &buffer);

} // namespace sylvite::ir
