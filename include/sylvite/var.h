// Var, a coordinate that a Func is defined over, and the implicit variables.
#pragma once

#include "sylvite/expr.h"

namespace sylvite {

/// Two Vars with one name are the same Var.
class Var {
public:
  /// A Var with a name of its own.
  Var();
  Var(const std::string &name);

  const std::string &name() const;
  bool same_as(const Var &other) const { return name() == other.name(); }
  operator const Expr &() const { return expr_; }

  /// The variable `_0`, `_1`... that the placeholder `_` stands for.
  static Var implicit(int index);
  static bool is_implicit(const std::string &name) { return implicit_index(name) >= 0; }
  bool is_implicit() const { return is_implicit(name()); }
  /// -1 for a variable that is not implicit.
  static int implicit_index(const std::string &name);
  int implicit_index() const { return implicit_index(name()); }
  static bool is_placeholder(const std::string &name) { return name == "_"; }
  bool is_placeholder() const { return is_placeholder(name()); }

  /// A loop of one iteration around each stage.
  static Var outermost();

private:
  Expr expr_;
};

template <int Index = -1>
struct ImplicitVar {
  Var to_var() const { return Index < 0 ? Var("_") : Var::implicit(Index); }
  operator Var() const { return to_var(); }
  operator Expr() const { return to_var(); }
};

// NOLINTBEGIN(bugprone-reserved-identifier): these names are reserved only in the global namespace.
/// In a call, stands for as many of `_0`, `_1`... as it lacks. On the left, for the most that any call needs.
inline constexpr ImplicitVar<> _;
inline constexpr ImplicitVar<0> _0;
inline constexpr ImplicitVar<1> _1;
inline constexpr ImplicitVar<2> _2;
inline constexpr ImplicitVar<3> _3;
inline constexpr ImplicitVar<4> _4;
inline constexpr ImplicitVar<5> _5;
inline constexpr ImplicitVar<6> _6;
inline constexpr ImplicitVar<7> _7;
inline constexpr ImplicitVar<8> _8;
inline constexpr ImplicitVar<9> _9;
// NOLINTEND(bugprone-reserved-identifier)

} // namespace sylvite
