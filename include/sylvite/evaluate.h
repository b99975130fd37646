// Computes the value of an expression that uses no Vars, by compiling and running it.
#pragma once

#include "sylvite/func.h"

namespace sylvite {

namespace detail {
/// Throws unless `e` has this type.
void evaluate(JITUserContext *context, const Expr &e, Type type, void *result, bool may_use_gpu);
} // namespace detail

template <class T>
T evaluate(JITUserContext *context, const Expr &e) {
  T result{};
  detail::evaluate(context, e, type_of<T>(), &result, false);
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
  detail::evaluate(nullptr, e, type_of<T>(), &result, true);
  return result;
}

} // namespace sylvite
