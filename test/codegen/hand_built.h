// Builds a flattened Module by hand and runs it, so that code generation is tested apart from lowering.
#pragma once

#include "codegen/codegen.h"
#include "ir/build.h"
#include "ir/support.h"
#include "sylvite/runtime/buffer.h"

namespace sylvite::ir {

/// Where a loop over elements runs.
enum class Where { Scalar, Vector, PlainVector, OldestGPU, GPU };
inline constexpr Where everywhere[] = {Where::Scalar, Where::Vector, Where::PlainVector, Where::OldestGPU, Where::GPU};
std::ostream &operator<<(std::ostream &stream, Where where);

class HandBuilt {
public:
  explicit HandBuilt(Where where = Where::Scalar);

  /// These take dense one-dimensional buffers.
  ArrayRef input(const Runtime::Buffer<> &buffer, const std::string &name = "in");
  ArrayRef output(const Runtime::Buffer<> &buffer, const std::string &name = "out");
  Expr scalar(int value);
  ArrayRef temporary(Type type, MemoryType memory, const std::string &name = "temporary");
  Expr variable(Type type = Int(32)) { return module.program.symbols.variable("i", type); }

  /// Runs `body` on each index, or on each Ramp of them, below `count`: a multiple of 32.
  Stmt for_each(int count, Callback<Stmt(const Expr &)> body);
  Stmt loop(const Expr &extent, Callback<Stmt(const Expr &)> body, LoopKind kind = LoopKind::Serial);
  /// A one-dimensional grid. The body gets the block and the thread.
  Launch launch(const Expr &blocks, int threads, Callback<Stmt(const Expr &, const Expr &)> body);

  Code generate(const Stmt &body);
  /// Returns the call's code.
  int run(const Stmt &body, const sylvite_context_t &context = {});

  Module module;

private:
  ArrayRef argument(const Runtime::Buffer<> &buffer, const std::string &name, Array::Role role);

  Where where_;
  std::vector<Runtime::Buffer<>> buffers_;
  std::vector<int> scalars_;
};

inline Stmt store(const ArrayRef &array, const Expr &index, const Expr &value, bool atomic = false) {
  return Store{load(array, {index}), value, atomic};
}

inline Stmt allocate(const ArrayRef &array, const Expr &count, const Stmt &body, const Expr &offset = {}) {
  return Allocate{array, Layout{{{count, 1}}}, body, offset};
}

/// The elements of a buffer.
template <class T>
std::vector<T> contents(const Runtime::Buffer<T> &buffer) {
  std::vector<T> elements(buffer.width());
  for (int i = 0; i < buffer.width(); i++) {
    elements[i] = buffer(i);
  }
  return elements;
}

/// A buffer that holds 0, 1, 2...
Runtime::Buffer<int> counting(int count);

int occurrences(const std::string &text, const std::string &part);

} // namespace sylvite::ir
