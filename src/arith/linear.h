// The normal form of index arithmetic: a constant plus sorted coefficient-times-atom terms. It covers scalar int32 and
// int64, which are assumed not to overflow. An atom is anything but a constant, a sum or a multiple of a constant.
#pragma once

#include "ir/expr.h"

namespace sylvite::ir {

inline bool is_index_type(Type type) { return type == Int(32) || type == Int(64); }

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

  /// 0 if there is no such term.
  int64_t coefficient_of(const Expr &atom) const;
  /// The sum, with the constant added last.
  Expr to_expr() const;
};

/// Gathers the sums, differences and constant multiples at the top of `e`. It leaves the atoms as they are, so
/// simplify `e` first.
Linear linear_form(const Expr &e);

} // namespace sylvite::ir
