// What is known about the variables in scope, and all that follows from it: simpler expressions, proofs, constant
// ranges and alignment. Results are remembered, so one Analyzer should serve a whole pass.
#pragma once

#include <optional>

#include "ir/stmt.h"

namespace sylvite::ir {

/// Both ends are included. An undefined end is unbounded.
struct Interval {
  Expr min, max;

  static Interval point(const Expr &value) { return {value, value}; }
  bool is_bounded() const { return min.defined() && max.defined(); }
  bool is_point() const { return min.defined() && min == max; }
};

/// An Interval for each dimension.
using Box = std::vector<Interval>;

struct ConstantRange {
  std::optional<int64_t> min, max;
};

/// The value is modulus * n + remainder for some integer n. A modulus of 0 means that it is exactly the remainder.
struct Alignment {
  int64_t modulus = 1, remainder = 0;

  bool is_multiple_of(int64_t n) const { return modulus % n == 0 && remainder % n == 0; }
};

/// What bounds may assume of the floats that an integer is converted from.
enum class Floats : uint8_t { Any, Finite };

class Analyzer {
public:
  /// Keeps something known until it is destroyed. Scopes must end in the reverse of the order they began in.
  class [[nodiscard]] Scope {
  public:
    Scope(Scope &&other) noexcept;
    Scope &operator=(Scope &&) = delete;
    ~Scope();

  private:
    friend class Analyzer;
    explicit Scope(Analyzer *analyzer) : analyzer_(analyzer) {}
    Analyzer *analyzer_;
  };

  Analyzer();
  ~Analyzer();

  /// The variable lies in `range`, whose ends may use variables that were bound before it.
  Scope bind(const Expr &variable, const Interval &range);
  /// The variable has this value. Its range and alignment follow, but it is not replaced.
  Scope define(const Expr &variable, const Expr &value);
  /// `simplify` puts `value`, which reads no memory and has no effects, in the variable's place.
  Scope replace(const Expr &variable, const Expr &value);
  /// Parts of the condition that read memory are ignored, as a write could make them false.
  Scope assume(const Expr &condition);
  /// What holds in the body of a For, a Let or a Launch; nothing for other statements.
  Scope enter(const Stmt &s);

  /// An equal expression in normal form. The bits of float results never change, and effects are kept. So are Likely
  /// marks and promises, unless what they say is proved. The predicates of Loads hold while their indices simplify.
  Expr simplify(const Expr &e);
  /// The same for a value that is used only where the newest facts hold, but is evaluated everywhere. Its Loads stay
  /// as they are.
  Expr simplify_speculated(const Expr &e);
  bool can_prove(const Expr &condition);

  /// Of any integer or boolean expression.
  ConstantRange range(const Expr &e);
  Alignment alignment(const Expr &e);

  /// Simplified bounds on `e`, of any scalar type, as each variable in `ranges` moves over its Interval. Other
  /// variables stay symbolic. The bounds read no memory, and have no effects, Likely marks or promises. Uses of one
  /// variable cancel before they are bounded: over x, (x + 7) - x is [7, 7]. The bounds of a float leave out NaN.
  Interval bounds(const Expr &e, const ExprMap<Interval> &ranges, Floats floats = Floats::Any);
  /// The smallest Interval that is known to hold both, simplified.
  Interval hull(const Interval &a, const Interval &b);

private:
  Scope begin_scope();

  struct State;
  std::unique_ptr<State> state_;
};

/// Gives back the Analyzer's Scopes in the order that it needs.
struct ScopeStack {
  std::vector<Analyzer::Scope> scopes;

  ~ScopeStack() {
    while (!scopes.empty()) {
      scopes.pop_back();
    }
  }
};

} // namespace sylvite::ir
