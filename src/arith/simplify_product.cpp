// Products of run-time values. Constants are multiplied out, and what is left is a chain of sorted factors.
#include <numeric>

#include "arith/range.h"
#include "arith/simplify.h"
#include "ir/build.h"

namespace sylvite::ir {

namespace {

/// Longer products stay as they were written.
constexpr size_t most_factors = 8;
/// A larger constant stays in its factor, where it cannot cause an overflow.
constexpr int64_t largest_distributed = 1 << 16;

bool has_offset(const Expr &e) {
  return e.op() == Op::Add && e[1].op() == Op::Constant;
}

void append_factors(const Expr &e, std::vector<Expr> &factors) {
  if (e.op() == Op::Mul && !is_sum(e) && !has_offset(e[0]) && !has_offset(e[1]) && !is_data(e) &&
      factors.size() <= most_factors && e->depth <= 4 * most_factors) {
    append_factors(e[0], factors);
    append_factors(e[1], factors);
  } else {
    factors.push_back(e);
  }
}

/// Divides `form` by the number that leaves it without a common factor and with a positive first term.
int64_t extract_scale(Linear &form) {
  int64_t scale = std::gcd(form.common_factor(), form.constant) * (form.terms[0].coefficient < 0 ? -1 : 1);
  for (Linear::Term &term : form.terms) {
    term.coefficient /= scale;
  }
  form.constant /= scale;
  return scale;
}

Expr ordered_product(const Expr &a, const Expr &b) {
  return atom_precedes(b, a) ? b * a : a * b;
}

} // namespace

std::vector<Expr> factors_of(const Expr &atom) {
  std::vector<Expr> factors;
  append_factors(atom, factors);
  return factors.size() > most_factors ? std::vector<Expr>{atom} : factors;
}

Expr product_of(std::vector<Expr> factors) {
  std::sort(factors.begin(), factors.end(), atom_precedes);
  Expr product = factors[0];
  for (size_t i = 1; i < factors.size(); i++) {
    product = product * factors[i];
  }
  return product;
}

Linear multiply(const Linear &a, const Linear &b) {
  if (!a.fits() || !b.fits()) {
    return {a.type, 0, {}, true};
  }
  if (a.terms.empty() || b.terms.empty()) {
    return a.terms.empty() ? b * a.constant : a * b.constant;
  }
  if (a.constant == 0 && b.constant != 0) {
    return multiply(b, a);
  }
  Linear left = a;
  Linear right = b;
  // (n + 1) * (m + 1) keeps its factors, which a fused loop divides by.
  bool distributes = b.constant == 0 && std::abs(a.constant) <= largest_distributed;
  int64_t offset = distributes ? std::exchange(left.constant, 0) : 0;
  int64_t left_scale = extract_scale(left);
  int64_t right_scale = extract_scale(right);
  Expr first = left.to_expr();
  Expr second = right.to_expr();
  std::vector<Expr> factors = factors_of(first);
  for (const Expr &factor : factors_of(second)) {
    factors.push_back(factor);
  }
  bool is_chain = distributes && factors.size() <= most_factors;
  Expr product = is_chain ? product_of(std::move(factors)) : ordered_product(first, second);
  return combine(single_term(product) * left_scale, right_scale, b, offset);
}

Expr simplify_product(Context &context, const Expr &e) {
  if (is_data(e)) {
    return e;
  }
  Linear product = multiply(short_form(e[0]), short_form(e[1]));
  for (const auto &[atom, coefficient] : std::vector(product.terms)) {
    if (Range range = range_of(context, atom); atom.op() == Op::Mul && range.is_point()) {
      product = combine(product, 1, single_term(atom) + -range.min, -coefficient);
    }
  }
  return finish_sum(context, std::move(product), e);
}

} // namespace sylvite::ir
