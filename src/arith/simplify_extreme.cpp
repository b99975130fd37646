// Min and Max. A tree of them is a sorted list of operands, none of which another makes needless, and whose common
// terms stand outside.
#include "arith/prove.h"
#include "arith/range.h"
#include "arith/simplify.h"
#include "ir/build.h"

namespace sylvite::ir {

namespace {

/// Larger trees are not compared operand by operand.
constexpr int most_leaves = 16;
constexpr int most_nested_rewrites = 8;

/// Counts down 8 for each node of a tree of Mins and Maxes, and 1 for each sum between them.
void count_leaves(const Expr &e, int &left) {
  if (is_extreme(e) || (is_sum(e) && (contains_op(e, Op::Min) || contains_op(e, Op::Max)))) {
    left -= is_extreme(e) ? 8 : 1;
    for (size_t i = 2; i-- > 0 && left >= 0;) {
      count_leaves(e[i], left);
    }
  }
}

bool form_precedes(const Linear &a, const Linear &b) {
  if (a.terms == b.terms) {
    return a.constant < b.constant;
  }
  if (a.terms.empty() || b.terms.empty()) {
    return !a.terms.empty();
  }
  auto precedes = [](const Linear::Term &x, const Linear::Term &y) {
    return x.atom == y.atom ? x.coefficient < y.coefficient : atom_precedes(x.atom, y.atom);
  };
  return std::lexicographical_compare(a.terms.rbegin(), a.terms.rend(), b.terms.rbegin(), b.terms.rend(), precedes);
}

class ExtremeList {
public:
  ExtremeList(Context &context, Op op) : context_(context), op_(op) {}

  void add(const Linear &form) {
    if (const Expr *extreme = sole_extreme(form); extreme && extreme->op() == op_) {
      Linear first = arm_of(form, *extreme, 0);
      Linear second = arm_of(form, *extreme, 1);
      if (first.fits() && second.fits()) {
        add(first);
        add(second);
        return;
      }
    }
    operands_.push_back(form);
  }

  /// Undefined if a number does not fit.
  Expr simplified() {
    drop_needless();
    for (int round = 0; round < 4 && trim_one(); round++) {
      drop_needless();
    }
    // The order must not depend on what is moved out.
    Linear common = operands_[0];
    for (const Linear &operand : operands_) {
      common = common_part(common, operand);
    }
    for (Linear &operand : operands_) {
      operand = operand - common;
    }
    std::sort(operands_.begin(), operands_.end(), form_precedes);
    Linear result = operands_[0];
    for (size_t i = 1; i < operands_.size(); i++) {
      result = join(result, operands_[i]);
    }
    result = result + common;
    if (!result.fits()) {
      return {};
    }
    if (common.terms.empty() || context_.nested_rewrites >= most_nested_rewrites) {
      return result.to_expr();
    }
    // Without the common terms, an operand may turn out to be a Min or a Max itself.
    Override nesting(context_.nested_rewrites, context_.nested_rewrites + 1);
    return simplify(context_, result.to_expr());
  }

private:
  /// Whether `a` makes `b` needless.
  bool beats(const Linear &a, const Linear &b) { return proves_at_most_zero(context_, op_ == Op::Min ? a - b : b - a); }

  void drop_needless() {
    std::sort(operands_.begin(), operands_.end(), form_precedes);
    for (size_t i = operands_.size(); i-- > 0;) {
      for (size_t j = 0; j < operands_.size(); j++) {
        if (j != i && beats(operands_[j], operands_[i])) {
          operands_.erase(operands_.begin() + static_cast<ptrdiff_t>(i));
          break;
        }
      }
    }
  }

  /// `form` without the leaves that `rival` beats, which cannot matter beside it; nothing if no leaf is left.
  /// So min(max(min(x, n + 1), m), n) loses its n + 1.
  std::optional<Linear> trimmed(const Linear &form, const Linear &rival, bool &changed) {
    const Expr *extreme = sole_extreme(form);
    if (!extreme) {
      return beats(rival, form) ? std::nullopt : std::optional(form);
    }
    bool arms_changed = false;
    std::optional<Linear> first = trimmed(arm_of(form, *extreme, 0), rival, arms_changed);
    std::optional<Linear> second = trimmed(arm_of(form, *extreme, 1), rival, arms_changed);
    if (!first || !second) {
      changed = true;
      return extreme->op() != op_ ? std::nullopt : first ? first : second;
    }
    if (!arms_changed || !first->fits() || !second->fits()) {
      return form;
    }
    changed = true;
    return short_form(simplify(context_, binary(extreme->op(), first->to_expr(), second->to_expr())));
  }

  bool trim_one() {
    if (context_.nested_rewrites >= most_nested_rewrites) {
      return false;
    }
    Override nesting(context_.nested_rewrites, context_.nested_rewrites + 1);
    for (size_t i = 0; i < operands_.size(); i++) {
      for (size_t j = 0; j < operands_.size() && sole_extreme(operands_[i]); j++) {
        bool changed = false;
        std::optional<Linear> rest = j == i ? std::nullopt : trimmed(operands_[i], operands_[j], changed);
        if (changed && (!rest || rest->fits())) {
          operands_.erase(operands_.begin() + static_cast<ptrdiff_t>(i));
          if (rest) {
            add(*rest);
          }
          return true;
        }
      }
    }
    return false;
  }

  /// Constants move out only towards 0, so that no operand gets nearer to overflowing.
  static Linear common_part(const Linear &a, const Linear &b) {
    Linear common{
        a.type, std::clamp<int64_t>(0, std::min(a.constant, b.constant), std::max(a.constant, b.constant)), {}};
    for (const Linear::Term &term : a.terms) {
      if (b.coefficient_of(term.atom) == term.coefficient) {
        common.terms.push_back(term);
      }
    }
    return common;
  }

  Linear join(const Linear &a, const Linear &b) {
    Linear common = common_part(a, b);
    Linear first = a - common;
    Linear second = b - common;
    if (!first.fits() || !second.fits()) {
      return {a.type, 0, {}, true};
    }
    if (first.terms.empty()) {
      std::swap(first, second);
    }
    return common + single_term(binary(op_, first.to_expr(), second.to_expr()));
  }

  Context &context_;
  Op op_;
  std::vector<Linear> operands_;
};

} // namespace

Expr simplify_extreme(Context &context, const Expr &e) {
  const Expr &a = e[0];
  const Expr &b = e[1];
  if (a == b) {
    return a;
  }
  if (!e.type().is_int_or_uint()) {
    return e;
  }
  bool is_min = e.op() == Op::Min;
  Expr weakest =
      is_index_type(e.type()) || e.type().bits() == 64 ? (is_min ? type_max(e.type()) : type_min(e.type())) : Expr();
  Range first = range_of(context, a);
  Range second = range_of(context, b);
  if (b == weakest || (is_min ? first.max <= second.min : first.min >= second.max)) {
    return a;
  }
  if (a == weakest || (is_min ? second.max <= first.min : second.min >= first.max)) {
    return b;
  }
  int budget = 8 * most_leaves;
  count_leaves(e, budget);
  if (budget < 0) {
    return e;
  }
  // Data may be too large to rearrange, and a Likely mark must stay an operand of its own.
  if (is_index_type(e.type()) && !is_data(e) && !contains_op(e, Op::Likely)) {
    ExtremeList list(context, e.op());
    list.add(short_form(a));
    list.add(short_form(b));
    Expr result = list.simplified();
    return result.defined() ? result : e;
  }
  if (proves_at_most(context, is_min ? a : b, is_min ? b : a)) {
    return a;
  }
  if (proves_at_most(context, is_min ? b : a, is_min ? a : b)) {
    return b;
  }
  return as_int(a) ? with_operands(e, {b, a}) : e;
}

} // namespace sylvite::ir
