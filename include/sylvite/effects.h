// Exprs that do more than arithmetic: printing, failing, random numbers, leaving a point as it is, and calling C.
#pragma once

#include "sylvite/expr.h"

namespace sylvite {

/// The first value. Each time it is computed, prints all the values on one line.
Expr print(const std::vector<Expr> &values);
template <detail::Printable... Rest>
Expr print(const Expr &value, const Rest &...rest) {
  return print(std::vector<Expr>{value, detail::printable(rest)...});
}

/// The first value, printed with the others only where the condition holds.
Expr print_when(const Expr &condition, const std::vector<Expr> &values);
template <detail::Printable... Rest>
Expr print_when(const Expr &condition, const Expr &value, const Rest &...rest) {
  return print_when(condition, std::vector<Expr>{value, detail::printable(rest)...});
}

/// The first value. Where the condition is false, the call fails with the others as its message.
Expr require(const Expr &condition, const std::vector<Expr> &values);
template <detail::Printable... Rest>
Expr require(const Expr &condition, const Expr &value, const Rest &...message) {
  return require(condition, std::vector<Expr>{value, detail::printable(message)...});
}

/// Each call makes a stream of its own. A value depends on that, on the definition that it is used in, on the point
/// and on the seed, and never on the schedule. They are not fit for cryptography.
Expr random_uint(const Expr &seed = Expr());
/// Over all 32 bits, so negative half of the time.
Expr random_int(const Expr &seed = Expr());
/// At least 0 and below 1.
Expr random_float(const Expr &seed = Expr());

/// A store of this, or of anything computed from it, does not happen.
Expr undef(Type type);
template <class T>
Expr undef() {
  return undef(type_of<T>());
}

/// An update that uses these stands for one update for each place in the lists, which must be of one length. All are
/// computed before any is stored, so `f(scatter(0, 1)) = f(gather(1, 0))` is a swap. The two names mean the same.
Expr scatter(const std::vector<Expr> &values);
Expr gather(const std::vector<Expr> &values);
template <detail::ExprLike... Rest>
Expr scatter(const Expr &first, const Rest &...rest) {
  return scatter(detail::to_exprs(first, rest...));
}
template <detail::ExprLike... Rest>
Expr gather(const Expr &first, const Rest &...rest) {
  return gather(detail::to_exprs(first, rest...));
}

/// `result`. A memoized Func that uses it is keyed on `keys`, in place of the Params and inputs that `result` reads.
/// With no keys, it is keyed on the value of `result`.
Expr memoize_tag(const Expr &result, const std::vector<Expr> &keys);
template <detail::ExprLike... Keys>
Expr memoize_tag(const Expr &result, const Keys &...keys) {
  return memoize_tag(result, detail::to_exprs(keys...));
}

/// A handle, for C functions: the call's JITUserContext, or the user context of an ahead-of-time function.
Expr user_context_value();

/// Whether calls of a C function with equal arguments may be merged, moved or dropped.
enum class Purity { Impure, Pure };

/// Calls an `extern "C"` function of the running program, or one given to `set_jit_externs`.
Expr call_extern(Type type, const std::string &name, const std::vector<Expr> &arguments,
                 Purity purity = Purity::Impure);

namespace detail {

Expr checked_extern_call(Type result, const char *name, const std::vector<Type> &types,
                         const std::vector<Expr> &arguments, Purity purity);

template <class Result, class... Parameters>
struct ExternCall {
  static constexpr size_t arity = sizeof...(Parameters);

  static Expr make(const char *name, const std::vector<Expr> &arguments, Purity purity) {
    return checked_extern_call(type_of<Result>(), name, {type_of<Parameters>()...}, arguments, purity);
  }
};

} // namespace detail

} // namespace sylvite

/// Overloads a C function for Exprs, which must have its parameters' types: `SYLVITE_EXTERN(float, blend, float, int)`.
#define SYLVITE_EXTERN(Result, name, ...) SYLVITE_EXTERN_WITH_PURITY(Impure, Result, name, __VA_ARGS__)
#define SYLVITE_PURE_EXTERN(Result, name, ...) SYLVITE_EXTERN_WITH_PURITY(Pure, Result, name, __VA_ARGS__)

#define SYLVITE_EXTERN_WITH_PURITY(purity, Result, name, ...)                                                          \
  template <::sylvite::detail::ExprLike... Args>                                                                       \
    requires(!(std::is_scalar_v<Args> && ...) &&                                                                       \
             sizeof...(Args) == ::sylvite::detail::ExternCall<Result, __VA_ARGS__>::arity)::sylvite::Expr              \
  name(const Args &...arguments) {                                                                                     \
    return ::sylvite::detail::ExternCall<Result, __VA_ARGS__>::make(#name, ::sylvite::detail::to_exprs(arguments...),  \
                                                                    ::sylvite::Purity::purity);                        \
  }
