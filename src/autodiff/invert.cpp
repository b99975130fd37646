#include "autodiff/invert.h"

#include <algorithm>
#include <numeric>

#include "arith/linear.h"
#include "ir/traverse.h"

namespace sylvite::ir::autodiff {

namespace {

/// A product of what is fixed for a whole call.
struct Scale {
  int64_t number = 1;
  std::vector<Expr> factors;

  bool is(int64_t value) const { return number == value && factors.empty(); }
  Expr to_expr() const {
    return std::accumulate(factors.begin(), factors.end(), constant(Int(32), number),
                           [](const Expr &a, const Expr &b) { return a * b; });
  }
};

/// One term of an index: something that depends on the unknown axes, times a Scale.
struct Multiple {
  Expr unknown;
  Scale scale;
};

/// Takes the greatest common factor out of the terms.
Scale factor_out(std::vector<Multiple> &terms) {
  Scale common{0, {}};
  for (const Multiple &term : terms) {
    common.number = std::gcd(common.number, term.scale.number);
  }
  for (Multiple &term : terms) {
    term.scale.number /= common.number;
  }
  for (const Expr &factor : std::vector(terms[0].scale.factors)) {
    const auto has_it = [&](const Multiple &term) { return std::ranges::count(term.scale.factors, factor) > 0; };
    if (std::ranges::all_of(terms, has_it)) {
      common.factors.push_back(factor);
      for (Multiple &term : terms) {
        term.scale.factors.erase(std::ranges::find(term.scale.factors, factor));
      }
    }
  }
  return common;
}

Expr sum_of(const std::vector<Multiple> &terms) {
  Expr sum = 0;
  for (const Multiple &term : terms) {
    sum = sum + term.unknown * term.scale.to_expr();
  }
  return sum;
}

/// Solves equations for axes. Every solution comes out exactly once as the axes that are left run over their ranges.
/// A failed `solve` leaves it half changed, so try on a copy.
class Solver {
public:
  struct Solved {
    Axis axis;
    Expr value;
  };

  Solver(Axes axes, std::vector<Expr> index, const Axes &own)
      : unknown(std::move(axes)), pending(std::move(index)), own_(&own) {}

  Axes unknown;
  std::vector<Solved> solved;
  /// The indices, in terms of what is still unknown.
  std::vector<Expr> pending;
  /// Where these fail, there is no solution.
  std::vector<Expr> conditions;
  /// All were taken to be positive.
  std::vector<Expr> divisors;

  /// `variable` must be that of an unknown axis.
  bool assign(const Expr &variable, const Expr &value) {
    if (uses_variable(value, variable)) {
      return false;
    }
    const auto axis = std::ranges::find(unknown, variable, &Axis::variable);
    const ExprMap<Expr> replacement{{variable, value}};
    solved.push_back({*axis, value});
    unknown.erase(axis);
    for (Solved &other : solved) {
      other.value = substitute(other.value, replacement);
    }
    for (std::vector<Expr> *exprs : {&pending, &conditions}) {
      std::ranges::transform(*exprs, exprs->begin(), [&](const Expr &e) { return substitute(e, replacement); });
    }
    return true;
  }

  bool solve(const Expr &index, const Expr &target) {
    const Linear form = linear_form(Knowledge().simplify(index));
    std::vector<Multiple> terms;
    Expr rest = target - constant(Int(32), form.constant);
    for (const auto &[atom, coefficient] : form.terms) {
      if (uses_axes(atom, unknown)) {
        take_apart(atom, terms.emplace_back(Expr(1), Scale{coefficient, {}}));
      } else {
        rest = rest - atom * constant(Int(32), coefficient);
      }
    }
    if (terms.empty()) {
      return false;
    }
    // The longest axis is the one to be rid of. The others stay as loops.
    const auto longest =
        std::ranges::max_element(terms, {}, [&](const Multiple &term) { return length(term.unknown); });
    for (auto digit = terms.begin(); terms.size() > 1 && digit != terms.end(); ++digit) {
      if (digit->unknown.op() == Op::Variable && digit->scale.is(1)) {
        std::vector<Multiple> others(terms.begin(), digit);
        others.insert(others.end(), digit + 1, terms.end());
        const Expr radix = factor_out(others).to_expr();
        const Interval range = std::ranges::find(unknown, digit->unknown, &Axis::variable)->range;
        const bool fits = Knowledge().proves(range.max - range.min < radix);
        if (!is_constant(radix, 1) && !uses_variable(sum_of(others), digit->unknown) &&
            (fits || (digit != longest && is_positive(radix)))) {
          const auto [value, carry] = congruent(rest, radix, range);
          return assign(digit->unknown, value) && solve(sum_of(others), (rest - range.min) / radix - carry);
        }
      }
    }
    const Multiple chosen = std::move(*longest);
    terms.erase(longest);
    return solve_multiple(chosen, rest - sum_of(terms));
  }

private:
  void take_apart(const Expr &product, Multiple &term) const {
    if (product.op() == Op::Mul) {
      take_apart(product[0], term);
      take_apart(product[1], term);
    } else if (is_fixed(product)) {
      term.scale.factors.push_back(product);
    } else {
      term.unknown = term.unknown * product;
    }
  }

  bool is_fixed(const Expr &e) const { return !e->reads_memory && !uses_axes(e, unknown) && !uses_axes(e, *own_); }

  static bool is_positive(const Expr &e) { return Knowledge({}, Knowledge::Buffers::NotEmpty).proves(e > 0); }

  /// A guess at the extent of the longest axis in `e`.
  int64_t length(const Expr &e) const {
    // Only their order matters: an axis of the output counts as longer than a window, unless its extent is known.
    constexpr int64_t usual_dimension = 1 << 20, usual_window = 64;
    int64_t longest = 0;
    for (const Axis &axis : unknown) {
      if (uses_variable(e, axis.variable)) {
        const int64_t guess = axis.is_pure ? usual_dimension : usual_window;
        longest = std::max(longest, as_int(Knowledge().extent(axis.range)).value_or(guess));
      }
    }
    return longest;
  }

  Expr add_axis(const Expr &extent) {
    return unknown.emplace_back(new_axis({0, Knowledge().simplify(extent - 1)})).variable;
  }

  /// The values in `range` that leave the same remainder as `target`, and the axis that counts them, or else 0.
  std::pair<Expr, Expr> congruent(const Expr &target, const Expr &modulus, const Interval &range) {
    divisors.push_back(modulus);
    Knowledge known;
    known.assume(modulus > 0);
    const Expr span = range.max - range.min;
    const Expr count = known.proves(span < modulus) ? Expr(0) : add_axis(known.simplify(span / modulus + 1));
    return {range.min + (target - range.min) % modulus + count * modulus, count};
  }

  bool solve_multiple(Multiple term, Expr target) {
    if (term.scale.number < 0) {
      term.scale.number = -term.scale.number;
      target = 0 - target;
    }
    if (!term.scale.is(1)) {
      const Expr scale = term.scale.to_expr();
      if (!is_positive(scale)) {
        return false;
      }
      divisors.push_back(scale);
      conditions.push_back(equal(target % scale, 0));
      target = target / scale;
    }
    const Expr &e = term.unknown;
    if (e.op() == Op::Variable) {
      return assign(e, target);
    }
    if (e.op() == Op::Add || e.op() == Op::Sub) {
      return solve(e, target);
    }
    if ((e.op() != Op::Div && e.op() != Op::Mod) || !is_fixed(e[1]) || !is_positive(e[1])) {
      return false;
    }
    return e.op() == Op::Div ? solve_quotient(e[0], e[1], target) : solve_remainder(e[0], e[1], target);
  }

  bool solve_quotient(const Expr &dividend, const Expr &divisor, const Expr &target) {
    // Another index has fixed part of the dividend, so most steps of the new loop would find nothing.
    if (uses_axes(dividend, *own_)) {
      return false;
    }
    divisors.push_back(divisor);
    return solve(dividend, target * divisor + add_axis(divisor));
  }

  bool solve_remainder(const Expr &dividend, const Expr &divisor, const Expr &target) {
    ExprMap<Interval> ranges = ranges_of(unknown);
    ranges.merge(ranges_of(*own_));
    const Interval range = Knowledge().bounds(dividend, ranges);
    if (!range.is_bounded()) {
      return false;
    }
    conditions.insert(conditions.end(), {target >= 0, target < divisor});
    const auto [value, count] = congruent(target, divisor, range);
    // In p(x % n, x / n), the other index gives the count.
    if (is_constant(range.min, 0)) {
      const Expr quotient = Knowledge().simplify(dividend / divisor);
      for (Expr &index : pending) {
        index = rewrite(index, Op::Div, [&](const Expr &node) { return node == quotient ? count : node; });
      }
    }
    return solve(dividend, is_constant(range.min, 0) ? target + count * divisor : value);
  }

  const Axes *own_;
};

/// Solves the indices with the fewest unknowns first, and remainders before quotients. Returns which were solved.
std::vector<bool> solve_indices(Solver &solver, const Axes &own) {
  std::vector<bool> is_solved(own.size()), is_tried(own.size());
  const auto difficulty = [&](size_t d) {
    const Expr &index = solver.pending[d];
    const auto count =
        std::ranges::count_if(solver.unknown, [&](const Axis &axis) { return uses_variable(index, axis.variable); });
    return std::tuple(index->reads_memory, count, index.op() != Op::Variable, !contains_op(index, Op::Mod));
  };
  for (size_t round = 0; round < own.size(); round++) {
    size_t next = own.size();
    for (size_t d = 0; d < own.size(); d++) {
      next = !is_tried[d] && (next == own.size() || difficulty(d) < difficulty(next)) ? d : next;
    }
    is_tried[next] = true;
    const Expr index = solver.pending[next];
    if (Solver attempt = solver; is_coordinate_arithmetic(index) && attempt.solve(index, own[next].variable)) {
      solver = std::move(attempt);
      is_solved[next] = true;
    }
  }
  return is_solved;
}

/// It is told no ranges, so that it keeps each clamp. Lowering bounds a read less finely than a proof can.
Expr with_simple_indices(const Expr &e) {
  Knowledge known;
  return rewrite(e, Op::Reference, [&](const Expr &read) {
    std::vector<Expr> indices = read->operands;
    for (Expr &index : indices) {
      index = is_coordinate_arithmetic(index) ? known.simplify(index) : index;
    }
    return with_operands(read, std::move(indices));
  });
}

/// `value`, whose bounds are `reach`, clamped at each end of `range` that it might pass.
Expr kept_within(const Expr &value, const Interval &range, const Interval &reach, Knowledge &known) {
  const bool may_be_above = !reach.max.defined() || !known.proves(reach.max <= range.max);
  const bool may_be_below = !reach.min.defined() || !known.proves(reach.min >= range.min);
  const Expr usual = may_be_above || may_be_below ? likely(value) : value;
  const Expr below_max = may_be_above ? min(usual, range.max) : usual;
  return may_be_below ? max(below_max, range.min) : below_max;
}

/// `value` where `inside` holds, and else 0. A product stays one if a read in it has none of the `moved` axes:
/// its other operand is padded with zeros, as in a convolution.
Expr zero_padded(const Expr &value, const Expr &inside, const std::vector<Expr> &moved) {
  const auto has_moved = [&](const Expr &e) {
    return std::ranges::any_of(moved, [&](const Expr &variable) { return uses_variable(e, variable); });
  };
  for (size_t side = 0; side < 2 && value.op() == Op::Mul && !moved.empty(); side++) {
    const Expr &other = value[1 - side];
    if ((other.op() == Op::Cast ? other[0] : other).op() == Op::Reference && !has_moved(other)) {
      return select(likely(inside), value[side], constant(value.type(), 0)) * other;
    }
  }
  return select(likely(inside), value, constant(value.type(), 0));
}

} // namespace

Contribution invert(const Contribution &contribution, const Axes &own) {
  Axes narrowed = contribution.axes;
  std::vector<Expr> given_conditions = split_conditions(contribution.conditions);
  narrow_axes(narrowed, given_conditions);
  Solver solver(narrowed, contribution.index, own);
  for (const Axis &axis : narrowed) {
    if (Knowledge().proves(equal(axis.range.min, axis.range.max))) {
      solver.assign(axis.variable, axis.range.min);
    }
  }
  // The form without needless clamps is for solving. A scatter keeps them, since lowering knows less than this does.
  Knowledge reader(narrowed);
  for (const Expr &condition : given_conditions) {
    reader.assume(is_coordinate_arithmetic(condition) ? condition : boolean(true));
  }
  for (Expr &index : solver.pending) {
    index = is_coordinate_arithmetic(index) ? reader.simplify(without_likely(index)) : index;
  }
  const std::vector<bool> is_solved = solve_indices(solver, own);

  Axes everything = own;
  everything.insert(everything.end(), solver.unknown.begin(), solver.unknown.end());
  // Bounds are worked out even for a loop that is empty, so a clamp cannot count on being inside one.
  Knowledge known(everything), outside;
  for (const Expr &divisor : solver.divisors) {
    known.assume(divisor > 0);
    outside.assume(divisor > 0);
  }
  Axes may_be_empty = solver.unknown;
  std::erase_if(may_be_empty, [](const Axis &axis) {
    return Knowledge({}, Knowledge::Buffers::NotEmpty).proves(axis.range.min <= axis.range.max);
  });
  ExprMap<Expr> solutions;
  std::vector<Expr> in_range, moved;
  for (const auto &[axis, value] : solver.solved) {
    const Expr exact = known.simplify(value);
    for (const Expr &condition : {exact >= axis.range.min, exact <= axis.range.max}) {
      if (!known.proves(condition)) {
        in_range.push_back(condition);
        moved.push_back(axis.variable);
      }
    }
    // A solution outside its range is none, but it is evaluated all the same.
    const auto whole = std::ranges::find(contribution.axes, axis.variable, &Axis::variable);
    if (whole != contribution.axes.end()) {
      const Interval reach = uses_axes(exact, may_be_empty) ? Interval() : outside.bounds(exact, ranges_of(everything));
      solutions[axis.variable] = kept_within(exact, whole->range, reach, outside);
    }
  }

  Contribution result{solver.unknown, {}, {}, contribution.value, {}, {}, contribution.is_sparse};
  for (size_t d = 0; d < own.size(); d++) {
    result.index.push_back(is_solved[d] ? own[d].variable : substitute(contribution.index[d], solutions));
  }
  ExprMap<Expr> own_point;
  if (contribution.read.defined() && contribution.read.op() == Op::Reference) {
    own_point[contribution.read] = with_operands(contribution.read, result.index);
  }
  const auto at_own_point = [&](const Expr &e) {
    return rewrite(
        e, [](const Expr &node) { return node->reads_memory; }, [](const Expr &node) { return node; }, &own_point);
  };
  const auto finished = [&](const Expr &e) { return with_simple_indices(substitute(e, solutions)); };
  for (const std::vector<Expr> *conditions : {&given_conditions, &solver.conditions}) {
    for (const Expr &given : *conditions) {
      const Expr condition = finished(at_own_point(given));
      if (!is_coordinate_arithmetic(condition) || !known.proves(condition)) {
        result.conditions.push_back(condition);
      }
    }
  }
  result.value = at_own_point(result.value);
  const bool is_gather = std::ranges::all_of(is_solved, std::identity());
  if (is_gather && !in_range.empty()) {
    const Expr inside = std::accumulate(in_range.begin(), in_range.end(), boolean(true),
                                        [](const Expr &a, const Expr &b) { return a && b; });
    result.value = zero_padded(result.value, inside, result.axes.empty() ? std::vector<Expr>() : moved);
  } else {
    result.conditions.insert(result.conditions.end(), in_range.begin(), in_range.end());
  }
  result.value = finished(result.value);
  return result;
}

} // namespace sylvite::ir::autodiff
