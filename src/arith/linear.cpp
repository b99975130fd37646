#include "arith/linear.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "arith/integer.h"
#include "ir/build.h"

namespace sylvite::ir {

namespace {

/// How many nodes a sum may have and still count as short.
constexpr int short_sum_nodes = 96;

/// The least int64 counts as an overflow, so that any number of a form can be negated.
int64_t narrowed(Wide value, Linear &form) {
  if (value > INT64_MAX || value < -INT64_MAX) {
    form.overflowed = true;
    return 1;
  }
  return static_cast<int64_t>(value);
}

/// Passes each operand of a sum to `add` with its share of the factor.
template <class Add>
void split_sum(const Expr &e, int64_t factor, Linear &form, const Add &add) {
  if (e.op() != Op::Mul) {
    add(e[0], factor);
    add(e[1], e.op() == Op::Add ? factor : -factor);
    return;
  }
  size_t number = e[1].op() == Op::Constant ? 1 : 0;
  add(e[1 - number], narrowed(Wide{factor} * static_cast<int64_t>(e[number]->payload), form));
}

void append_leaf(Linear &sum, const Expr &e, int64_t factor) {
  if (std::optional<int64_t> value = e.op() == Op::Constant ? as_int(e) : std::nullopt) {
    sum.constant = narrowed(Wide{*value} * factor + sum.constant, sum);
  } else {
    sum.terms.push_back({e, factor});
  }
}

void append_within(Linear &sum, const Expr &e, int64_t factor, int &nodes_left) {
  if (--nodes_left < 0) {
    return;
  }
  if (!is_sum(e)) {
    append_leaf(sum, e, factor);
    return;
  }
  split_sum(e, factor, sum, [&](const Expr &part, int64_t share) { append_within(sum, part, share, nodes_left); });
}

/// Takes the deepest nodes first, so that a shared one is split only once, with the total of its factors.
void append_all(Linear &sum, const Expr &e) {
  auto deeper = [](const Expr &a, const Expr &b) {
    return a->depth != b->depth ? a->depth > b->depth : a->fingerprint < b->fingerprint;
  };
  std::map<Expr, int64_t, decltype(deeper)> waiting{{e, 1}};
  while (!waiting.empty()) {
    auto next = waiting.extract(waiting.begin());
    split_sum(next.key(), next.mapped(), sum, [&](const Expr &part, int64_t share) {
      if (is_sum(part)) {
        int64_t &total = waiting[part];
        total = narrowed(Wide{total} + share, sum);
      } else {
        append_leaf(sum, part, share);
      }
    });
  }
}

/// A sum is written from its first positive term, so that it needs no negation. The others follow in order.
struct WrittenOrder {
  explicit WrittenOrder(const std::vector<Linear::Term> &terms) : terms(terms) {
    auto positive = std::find_if(terms.begin(), terms.end(), [](const auto &term) { return term.coefficient > 0; });
    first = positive == terms.end() ? 0 : positive - terms.begin();
  }
  const Linear::Term &operator[](size_t place) const {
    return terms[place == 0 ? first : place <= first ? place - 1 : place];
  }

  const std::vector<Linear::Term> &terms;
  size_t first;
};

Expr multiple(const Expr &atom, int64_t factor) {
  return factor == 1 ? atom : make_node(Op::Mul, atom.type(), {atom, constant(atom.type(), factor)});
}

bool is_multiple(const Expr &e, const Expr &atom, int64_t factor) {
  return factor == 1 ? e == atom : e.op() == Op::Mul && e[0] == atom && is_constant(e[1], factor);
}

} // namespace

bool atom_precedes(const Expr &a, const Expr &b) {
  if (a->newest_variable != b->newest_variable) {
    return a->newest_variable < b->newest_variable;
  }
  return a->depth != b->depth ? a->depth < b->depth : a->fingerprint < b->fingerprint;
}

bool is_sum(const Expr &e) {
  bool is_multiple = e.op() == Op::Mul && (e[0].op() == Op::Constant || e[1].op() == Op::Constant);
  return (e.op() == Op::Add || e.op() == Op::Sub || is_multiple) && is_index_type(e.type());
}

int64_t Linear::coefficient_of(const Expr &atom) const {
  auto found = std::find_if(terms.begin(), terms.end(), [&](const Term &term) { return term.atom == atom; });
  return found == terms.end() ? 0 : found->coefficient;
}

Expr Linear::to_expr() const {
  if (terms.empty()) {
    return ir::constant(type, constant);
  }
  WrittenOrder order(terms);
  Expr sum = multiple(order[0].atom, order[0].coefficient);
  for (size_t place = 1; place < terms.size(); place++) {
    const auto &[atom, coefficient] = order[place];
    sum = make_node(coefficient > 0 ? Op::Add : Op::Sub, type, {sum, multiple(atom, std::abs(coefficient))});
  }
  return constant == 0 ? sum : make_node(Op::Add, type, {sum, ir::constant(type, constant)});
}

bool Linear::is_written_as(const Expr &e) const {
  if (terms.empty()) {
    return is_constant(e, constant);
  }
  const Expr *rest = &e;
  if (constant != 0) {
    if (e.op() != Op::Add || !is_constant(e[1], constant)) {
      return false;
    }
    rest = &e[0];
  }
  WrittenOrder order(terms);
  for (size_t place = terms.size() - 1; place > 0; place--) {
    const auto &[atom, coefficient] = order[place];
    if (rest->op() != (coefficient > 0 ? Op::Add : Op::Sub) || !is_multiple((*rest)[1], atom, std::abs(coefficient))) {
      return false;
    }
    rest = &(*rest)[0];
  }
  return is_multiple(*rest, order[0].atom, order[0].coefficient);
}

bool Linear::fits() const {
  if (overflowed || type.bits() == 64) {
    return !overflowed;
  }
  auto is_small = [](const Term &term) { return std::abs(term.coefficient) <= INT32_MAX; };
  return !is_index_type(type) ||
         (constant >= INT32_MIN && constant <= INT32_MAX && std::all_of(terms.begin(), terms.end(), is_small));
}

int64_t Linear::common_factor() const {
  int64_t factor = 0;
  for (size_t i = 0; i < terms.size() && factor != 1; i++) {
    factor = std::gcd(factor, terms[i].coefficient);
  }
  return factor;
}

void Linear::sort_terms() {
  auto precedes = [](const Term &a, const Term &b) { return atom_precedes(a.atom, b.atom); };
  if (!std::is_sorted(terms.begin(), terms.end(), precedes)) {
    std::sort(terms.begin(), terms.end(), precedes);
  }
  for (size_t i = 1; i < terms.size(); i++) {
    if (terms[i].atom == terms[i - 1].atom) {
      terms[i].coefficient = narrowed(Wide{terms[i].coefficient} + terms[i - 1].coefficient, *this);
      terms[i - 1].coefficient = 0;
    }
  }
  std::erase_if(terms, [](const Term &term) { return term.coefficient == 0; });
}

Linear combine(const Linear &a, int64_t a_factor, const Linear &b, int64_t b_factor) {
  Linear sum{a.type, 0, {}, a.overflowed || b.overflowed};
  sum.constant = narrowed(Wide{a.constant} * a_factor + Wide{b.constant} * b_factor, sum);
  sum.terms.reserve(a.terms.size() + b.terms.size());
  auto left = a.terms.begin();
  auto right = b.terms.begin();
  while (left != a.terms.end() || right != b.terms.end()) {
    bool both_remain = left != a.terms.end() && right != b.terms.end();
    bool same = both_remain && left->atom == right->atom;
    bool from_left = same || (both_remain ? atom_precedes(left->atom, right->atom) : right == b.terms.end());
    const Expr &atom = from_left ? left->atom : right->atom;
    Wide coefficient = from_left ? Wide{(left++)->coefficient} * a_factor : 0;
    if (same || !from_left) {
      coefficient += Wide{(right++)->coefficient} * b_factor;
    }
    if (coefficient != 0) {
      sum.terms.push_back({atom, narrowed(coefficient, sum)});
    }
  }
  return sum;
}

Linear operator+(Linear a, int64_t offset) {
  a.constant = narrowed(Wide{a.constant} + offset, a);
  return a;
}

const Expr *sole_extreme(const Linear &form) {
  const Expr *found = nullptr;
  for (const auto &[atom, coefficient] : form.terms) {
    if (is_extreme(atom)) {
      if (found || coefficient != 1) {
        return nullptr;
      }
      found = &atom;
    }
  }
  return found;
}

Linear arm_of(const Linear &form, const Expr &extreme, size_t index) {
  return form - single_term(extreme) + short_form(extreme[index]);
}

bool append_terms(Linear &sum, const Expr &e, int64_t factor) {
  int nodes_left = short_sum_nodes;
  append_within(sum, e, factor, nodes_left);
  return nodes_left >= 0;
}

Linear short_form(const Expr &e) {
  Linear sum{e.type(), 0, {}};
  if (is_sum(e)) {
    sum.terms.reserve(8);
  }
  if (!append_terms(sum, e, 1)) {
    return single_term(e);
  }
  sum.sort_terms();
  return sum.fits() ? std::move(sum) : single_term(e);
}

Linear difference_of(const Expr &comparison) {
  return short_form(comparison[0]) - short_form(comparison[1]) + (comparison.op() == Op::Less ? 1 : 0);
}

Linear linear_form(const Expr &e) {
  Linear sum{e.type(), 0, {}};
  if (!append_terms(sum, e, 1)) {
    sum = {e.type(), 0, {}};
    append_all(sum, e);
  }
  sum.sort_terms();
  return sum.fits() ? std::move(sum) : single_term(e);
}

} // namespace sylvite::ir
