// A pipeline on its way through the passes: what each of them reads and rewrites.
#pragma once

#include "arith/analyzer.h"
#include "lang/program/program.h"
#include "sylvite/target.h"
#include <map>

namespace sylvite::ir {

/// What the entry point needs for one buffer besides its BufferArgument.
struct BufferInterface {
  /// Variables that the entry point binds from the descriptor: whether it is a bounds query (a bool), and its host
  /// pointer (a uint64, 0 if there is none).
  Expr is_query, host_pointer;
  /// What a bounds query writes into the descriptor, as int32 values of the arguments.
  std::vector<BufferArgument::Dimension> proposed;
};

/// What a call does before the body, in this order. None of it needs a buffer's contents or address.
struct Entry {
  /// Parallel to Program::buffers.
  std::vector<BufferInterface> buffers;
  /// If so, and any buffer is a query, each such buffer gets its proposed shape and the call succeeds.
  bool answers_queries = true;
  /// The part of `checks` that a query needs too, since its answers are computed in int32.
  Stmt coordinate_checks;
  /// Asserts on the arguments.
  Stmt checks;
  /// If false at run time, the call succeeds without running the body.
  Expr has_work;
};

struct Module {
  Program program;
  Target target;
  Stmt body;
  /// For each of the program's buffers, the coordinates that the body may touch, in terms of the arguments alone.
  /// Nothing is touched if any of a Box's intervals is empty at run time, or if there is no Box.
  std::vector<std::optional<Box>> touched;
  /// Asserts that no coordinate overflows, in terms of the arguments alone.
  Stmt coordinate_checks;
  /// Filled in by check_arguments.
  Entry entry;
  /// For each memoized Function, the scalars, and the Addresses of the whole inputs, that its values depend on.
  std::map<int, std::vector<Expr>> memo_keys;
  /// Things that the user should hear of but that do not stop the compile.
  std::vector<std::string> warnings;
};

/// How an argument's elements lie in memory. Index 0 is the coordinate at its `min`.
Layout layout_of(const BufferArgument &buffer);

} // namespace sylvite::ir
