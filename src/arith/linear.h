// The normal form of index arithmetic: a constant plus sorted coefficient-times-atom terms. It covers scalar int32 and
// int64, which are assumed not to overflow. An atom is anything but a constant, a sum or a multiple of a constant.
#pragma once

#include "ir/expr.h"

namespace sylvite::ir {

inline bool is_index_type(Type type) {
  return type == Int(32) || type == Int(64);
}

struct Linear {
  struct Term {
    Expr atom;
    int64_t coefficient;
    friend bool operator==(const Term &, const Term &) = default;
  };

  Type type = Int(32);
  int64_t constant = 0;
  /// No atom twice, and no coefficient of 0.
  std::vector<Term> terms;
  /// Set, and passed on, by arithmetic whose numbers left int64. Such a form means nothing.
  bool overflowed = false;

  /// 0 if there is no such term.
  int64_t coefficient_of(const Expr &atom) const;
  /// The sum, with the constant added last.
  Expr to_expr() const;
  /// Whether `to_expr` would give `e`. It builds nothing.
  bool is_written_as(const Expr &e) const;
  /// Whether every number fits the type, which `to_expr` needs.
  bool fits() const;
  /// The greatest common divisor of the coefficients; 0 if there are no terms.
  int64_t common_factor() const;
  /// Restores the order of the terms after they were appended at will, and merges those with one atom.
  void sort_terms();
};

/// The order of terms. Older variables come first, so that the first partial sums do not change in inner loops.
bool atom_precedes(const Expr &a, const Expr &b);

/// a * a_factor + b * b_factor, in the type of `a`.
Linear combine(const Linear &a, int64_t a_factor, const Linear &b, int64_t b_factor);
inline Linear operator+(const Linear &a, const Linear &b) {
  return combine(a, 1, b, 1);
}
inline Linear operator-(const Linear &a, const Linear &b) {
  return combine(a, 1, b, -1);
}
inline Linear operator*(const Linear &a, int64_t factor) {
  return combine(a, factor, {}, 0);
}
Linear operator+(Linear a, int64_t offset);
inline Linear single_term(const Expr &atom) {
  return {atom.type(), 0, {{atom, 1}}};
}

/// Whether `e` is a sum, a difference or a constant multiple, of an index type.
bool is_sum(const Expr &e);

inline bool is_extreme(const Expr &e) {
  return e.op() == Op::Min || e.op() == Op::Max;
}
/// The Min or Max in `form`, if it has just one and that has a coefficient of 1.
const Expr *sole_extreme(const Linear &form);
/// `form` with one operand of that Min or Max in the place of the whole.
Linear arm_of(const Linear &form, const Expr &extreme, size_t index);

/// Gathers the sums, differences and constant multiples at the top of `e`. It leaves the atoms as they are, so
/// simplify `e` first. If a coefficient would overflow, or the type is another integer type, all of `e` is one atom.
Linear linear_form(const Expr &e);

/// The same in constant time: a long sum is one atom too.
Linear short_form(const Expr &e);

/// The short form that is at most 0 where a Less or a LessEqual of integers holds, or is 0 where an Equal does.
Linear difference_of(const Expr &comparison);

/// Appends the terms of `factor * e` to `sum`, unsorted. Returns false if `e` is a long sum.
bool append_terms(Linear &sum, const Expr &e, int64_t factor);

} // namespace sylvite::ir
