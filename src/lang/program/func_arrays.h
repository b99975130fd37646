// Ties a Func's storage to the Func, through all the Arrays that the passes make for it. Names cannot, since a Func
// may be called `f.0`, like an element of the Tuple `f`.
#pragma once

#include "ir/expr.h"

namespace sylvite::ir {

struct FuncArray : Array {
  FuncArray(std::string name, uint64_t id, Type type, MemoryType memory, int function)
      : Array(std::move(name), id, type, Role::Temporary, memory), function(function) {}

  /// The index in Program::functions.
  int function;
};

/// The Function whose values a Temporary holds; -1 for any other Array.
inline int function_of(const Entity &array) {
  const auto *owned = dynamic_cast<const FuncArray *>(&array);
  return owned != nullptr ? owned->function : -1;
}

/// Another Temporary for the same values.
inline ArrayRef array_like(const Array &array, MemoryType memory, Symbols &symbols) {
  return std::make_shared<FuncArray>(array.name, symbols.next_id(), array.type, memory, function_of(array));
}

} // namespace sylvite::ir
