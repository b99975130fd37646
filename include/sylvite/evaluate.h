// Computes the value of an expression that uses no Vars, by compiling and running it.
#pragma once

#include "sylvite/func.h"

namespace sylvite {

namespace detail {
struct Destination {
  template <class T>
  Destination(T *result) : type(type_of<T>()), address(static_cast<void *>(result)) {}

  Type type;
  void *address;
};
/// Throws unless each value has the type of its destination.
void evaluate(JITUserContext *context, const Tuple &values, const std::vector<Destination> &results, bool may_use_gpu);
/// Ten times the major version of the LLVM inside the library, plus the minor.
int llvm_version();
} // namespace detail

template <class T>
T evaluate(JITUserContext *context, const Expr &e) {
  T result{};
  detail::evaluate(context, Tuple(e), {&result}, false);
  return result;
}

template <class T>
T evaluate(const Expr &e) {
  return evaluate<T>(nullptr, e);
}

/// Runs on the GPU if the environment's JIT target has one.
template <class T>
T evaluate_may_gpu(const Expr &e) {
  T result{};
  detail::evaluate(nullptr, Tuple(e), {&result}, true);
  return result;
}

/// The same for a Tuple, whose elements are written through the pointers.
template <class First, class... Rest>
void evaluate(JITUserContext *context, const Tuple &values, First *first, Rest *...rest) {
  detail::evaluate(context, values, {first, rest...}, false);
}

template <class First, class... Rest>
void evaluate(const Tuple &values, First *first, Rest *...rest) {
  detail::evaluate(nullptr, values, {first, rest...}, false);
}

template <class First, class... Rest>
void evaluate_may_gpu(const Tuple &values, First *first, Rest *...rest) {
  detail::evaluate(nullptr, values, {first, rest...}, true);
}

} // namespace sylvite
