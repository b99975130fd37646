// The inside of an Analyzer: facts that are undone when their scope ends, and the results that follow from them.
#pragma once

#include <utility>

#include "arith/integer.h"
#include "arith/linear.h"

namespace sylvite::ir {

/// What is known about one expression in normal form, most often a variable.
struct Facts {
  Range range;
  /// Whether a condition has made the range smaller.
  bool is_narrowed = false;
  Alignment alignment;
  /// What the simplifier puts in its place.
  Expr replacement;
  /// The value of a Let variable.
  Expr definition;
  /// The upper end of the Interval that a variable is bound to.
  Expr max;
  /// Greater for a variable that was bound later; 0 for a free one.
  int level = 0;
  /// The newest inequality whose innermost atom this is, or -1.
  int last_inequality = -1;
};

/// Says that `form` is at most 0.
struct Inequality {
  Linear form;
  /// The one before it with the same innermost atom, or -1.
  int previous;
};

/// Results that hold until the facts change.
struct Memo {
  ExprMap<Expr> simplified;
  /// Simplified as the arm of a Select, which runs even where the facts are false.
  ExprMap<Expr> speculated;
  ExprMap<Range> ranges;
  /// Ranges that a proof asked for, found without proofs of their own.
  ExprMap<Range> rough_ranges;
  ExprMap<Alignment> alignments;
  ExprMap<int> levels;
};

class Context {
public:
  Context() { begin_scope(); }

  void begin_scope();
  void end_scope();
  /// Greater than the level of every variable that is bound.
  int next_level() const { return static_cast<int>(changes_.size()) + 1; }

  /// Null if nothing is known.
  const Facts *facts_of(const Expr &e) const;
  /// For changes that last until the current scope ends.
  Facts &edit_facts(const Expr &e);

  /// Files `form <= 0` under `atom`.
  void add_inequality(const Expr &atom, Linear form);
  const Inequality &inequality(int index) const { return inequalities_[index]; }
  /// The `mask_of` everything in an inequality or a definition.
  uint64_t related_mask() const { return scopes_.back().related_mask; }
  void relate(uint64_t mask) { scopes_.back().related_mask |= mask; }

  Memo &memo();

  /// Whether the expression at hand is evaluated even where the newest facts are false.
  bool speculating = false;
  /// Whether a proof is under way.
  bool proving = false;
  /// How many conditions inside the expression at hand are being assumed.
  int nested_conditions = 0;
  /// How many rules are simplifying their own results.
  int nested_rewrites = 0;

private:
  struct OpenScope {
    size_t change_count, inequality_count;
    uint64_t related_mask;
    std::unique_ptr<Memo> memo;
  };
  struct Change {
    Expr subject;
    std::optional<Facts> before;
  };

  ExprMap<Facts> facts_;
  std::vector<Change> changes_;
  std::vector<Inequality> inequalities_;
  std::vector<OpenScope> scopes_;
};

/// Two expressions whose masks share no bit have no unknown in common.
inline uint64_t mask_of(const Expr &e) {
  return e->entity_mask | (contains_op(e, Op::Builtin) ? 1 : 0);
}

inline bool is_comparison(const Expr &e) {
  return e.op() >= Op::Equal && e.op() <= Op::LessEqual;
}

/// Gives a variable a new value until the end of the C++ scope.
template <class Value>
class Override {
public:
  Override(Value &variable, Value value) : variable_(variable), before_(std::exchange(variable, value)) {}
  Override(const Override &) = delete;
  Override &operator=(const Override &) = delete;
  ~Override() { variable_ = before_; }

private:
  Value &variable_;
  Value before_;
};

/// Opens a scope of a Context until the end of the C++ scope.
class InnerScope {
public:
  explicit InnerScope(Context &context) : context_(context) { context.begin_scope(); }
  InnerScope(const InnerScope &) = delete;
  InnerScope &operator=(const InnerScope &) = delete;
  ~InnerScope() { context_.end_scope(); }

private:
  Context &context_;
};

} // namespace sylvite::ir
