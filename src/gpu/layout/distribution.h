// Which thread holds each element of an Array, and in which of its registers. An index is read as a number of mixed
// radix, and each digit belongs to the threads or to the registers. Threads that agree in all such digits hold copies
// of the same elements. Thread loops, gpu_lanes, gpu_copy, gpu_reduce and the matrix instructions all state one of
// these.
#pragma once

#include "gpu/layout/thread_space.h"

namespace sylvite::ir {

struct Distribution {
  /// One dimension's index, or those of several that a fused loop counts through together.
  struct Number {
    /// For each dimension, what its index is multiplied by; 0 for the others.
    std::vector<int> weights;
    /// The greatest stride first.
    std::vector<Digit> digits;

    Expr of(std::span<const Expr> indices) const;
    bool has_threads() const;
  };
  struct Value {
    Digit digit;
    Expr value;
  };

  std::vector<Number> numbers;
  /// How many threads there were to choose from.
  int threads = 1;

  /// Each digit of an element.
  std::vector<Value> digits_of(std::span<const Expr> indices) const;
  /// Whether each of that many dimensions is in some Number, so that no two elements share a place.
  bool covers(size_t dimensions) const;
  /// The number of the first thread that holds the same elements as `thread`.
  int first_copy(int thread) const;
};

/// The Distribution under which each thread holds what it reaches by `indices`, as the loops in them run. A dimension
/// that follows no such pattern is left out. `layout` may be null if the registers do not matter.
Distribution infer_distribution(std::span<const Expr> indices, const Layout *layout, const ThreadSpace &threads,
                                Analyzer &analyzer);

} // namespace sylvite::ir
