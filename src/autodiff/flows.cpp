#include "autodiff/flows.h"

#include <algorithm>
#include <map>
#include <numbers>

#include "ir/traverse.h"
#include "lang/algorithm/gradient_mark.h"

namespace sylvite::ir::autodiff {

namespace {

Expr negated(const Expr &e) {
  return is_math(e, MathFunction::Negate) ? e[0] : math(MathFunction::Negate, {e});
}

/// A Flow whose guard is a list of conditions, from the outermost select inwards.
struct Path {
  std::vector<Expr> conditions;
  Expr value;
};

Expr all_of(std::span<const Expr> conditions) {
  Expr all = boolean(true);
  for (const Expr &condition : conditions) {
    all = all && condition;
  }
  return all;
}

/// Joins two paths that have one guard, or that are the two arms of one select.
bool join_pair(Path &a, const Path &b) {
  if (a.conditions == b.conditions) {
    a.value = a.value + b.value;
    return true;
  }
  if (a.conditions.size() != b.conditions.size() ||
      !std::equal(a.conditions.begin(), a.conditions.end() - 1, b.conditions.begin())) {
    return false;
  }
  const Expr last = a.conditions.back();
  if (last != !b.conditions.back() && b.conditions.back() != !last) {
    return false;
  }
  a.value = a.value == b.value ? a.value : select(last, a.value, b.value);
  a.conditions.pop_back();
  return true;
}

/// The sum of all the paths into one node.
Path join_paths(const std::vector<Path> &paths) {
  // Looking for pairs is quadratic, and a sum of selects is as right.
  constexpr size_t most_compared = 16;
  std::vector<Path> apart;
  for (Path path : paths) {
    for (size_t i = 0; i < std::min(apart.size(), most_compared);) {
      if (join_pair(apart[i], path)) {
        path = std::move(apart[i]);
        apart.erase(apart.begin() + static_cast<ptrdiff_t>(std::exchange(i, 0)));
      } else {
        i++;
      }
    }
    apart.push_back(std::move(path));
  }
  if (apart.size() == 1) {
    return apart[0];
  }
  Path sum{apart[0].conditions, {}};
  for (const Path &path : apart) {
    sum.conditions.erase(std::ranges::mismatch(sum.conditions, path.conditions).in1, sum.conditions.end());
  }
  Expr any = boolean(false);
  for (const Path &path : apart) {
    const Expr rest = all_of(std::span(path.conditions).subspan(sum.conditions.size()));
    const Expr term = value_of({rest, path.value});
    sum.value = sum.value.defined() ? sum.value + term : term;
    any = is_true(any) || is_true(rest) ? boolean(true) : any || rest;
  }
  if (!is_true(any)) {
    sum.conditions.push_back(any);
  }
  return sum;
}

class ChainRule {
public:
  Flows run(const Expr &value, const Expr &seed) {
    // A node is deeper than its operands, so all its users come before it.
    std::multimap<uint32_t, Expr, std::greater<>> nodes;
    visit(value, [&](const Expr &node) {
      if (node.type().is_float()) {
        nodes.emplace(node->depth, node);
      }
      return node.type().is_float() && node.op() != Op::Reference;
    });
    paths_[value] = {{{}, seed}};
    for (const auto &[depth, node] : nodes) {
      if (const auto found = paths_.find(node); found != paths_.end()) {
        current_ = join_paths(found->second);
        through(node);
      }
    }
    return std::move(flows_);
  }

private:
  void pass(const Expr &operand, const Expr &adjoint, const Expr &condition = {}) {
    if (operand->entity_mask == 0) {
      return;
    }
    Path path{current_.conditions, converted(working_type(operand.type()), adjoint)};
    if (condition.defined()) {
      path.conditions.push_back(condition);
    }
    paths_[operand].push_back(std::move(path));
  }

  Expr number(double value) const { return float_constant(current_.value.type(), value); }
  Expr wide(const Expr &e) const { return cast(current_.value.type(), e); }

  void through(const Expr &e) {
    const Expr &g = current_.value;
    switch (e.op()) {
    case Op::Variable:
    case Op::Reference:
      flows_.arrivals.push_back({e, {all_of(current_.conditions), g}});
      return;
    case Op::Cast:
      return e[0].type().is_float() ? pass(e[0], g) : refuse_bits_in(e[0]);
    case Op::Reinterpret:
      flows_.obstacles.push_back({e[0], "reinterpret has no derivative"});
      return;
    case Op::Add:
    case Op::Sub:
      pass(e[0], g);
      return pass(e[1], e.op() == Op::Add ? g : negated(g));
    case Op::Mul:
      pass(e[0], g * wide(e[1]));
      return pass(e[1], g * wide(e[0]));
    case Op::Div:
      return through_quotient(e);
    case Op::Mod:
      pass(e[0], g);
      return pass(e[1], g * (wide(e) - wide(e[0])) / wide(e[1]));
    case Op::Min:
    case Op::Max:
      for (const size_t side : {0, 1}) {
        const Expr loses = e.op() == Op::Max ? e[side] < e[1 - side] : e[side] > e[1 - side];
        pass(e[side], g * select(equal(e[0], e[1]), number(0.5), number(1)), !loses);
      }
      return;
    case Op::Select:
    case Op::Branch:
      pass(e[1], g, e[0]);
      return pass(e[2], g, !e[0]);
    case Op::Likely:
    case Op::PromiseAtLeast:
    case Op::PromiseAtMost:
    case Op::Print:
      return pass(e[0], g);
    case Op::Require:
      return pass(e[1], g);
    case Op::Call:
      return through_call(e);
    case Op::Math:
      return through_math(e);
    default:
      internal_check(e->operands.empty(), "no derivative is known for ", e);
    }
  }

  /// An integer moves in steps, so it passes on no gradient. One that is made of a float's bits is no step.
  void refuse_bits_in(const Expr &integer) {
    visit(integer, [&](const Expr &node) {
      if (node.op() == Op::Reinterpret && node[0].type().is_float()) {
        flows_.obstacles.push_back({node[0], "reinterpret has no derivative"});
      }
      return !node.type().is_float() && !node.type().is_bool() && node.op() != Op::Reference;
    });
  }

  void through_quotient(const Expr &e) {
    const Expr &g = current_.value, &divisor = e[1];
    pass(e[0], g / wide(divisor));
    // In a sigmoid the exponential may be infinite where the quotient is 0, and their product would be NaN.
    for (size_t side = 0; side < 2 && divisor.op() == Op::Add; side++) {
      const Expr &power = divisor[side], &offset = divisor[1 - side];
      if (as_float(offset) > 0 && (is_math(power, MathFunction::Exp) || is_math(power, MathFunction::FastExp))) {
        return pass(power[0], g * wide(e) * (wide(offset) / wide(divisor) - number(1)));
      }
    }
    pass(divisor, negated(g / wide(divisor) * wide(e)));
  }

  void through_call(const Expr &e) {
    if (is_gradient_mark(e)) {
      for (size_t i = 1; i < e->operands.size(); i += 2) {
        pass(e[i], current_.value * wide(e[i + 1]));
      }
      return;
    }
    for (const Expr &operand : e->operands) {
      flows_.obstacles.push_back({operand, "the C function " + e->entity->name + " has no derivative"});
    }
  }

  void through_math(const Expr &e) {
    using enum MathFunction;
    const Expr &g = current_.value;
    const Expr x = wide(e[0]), y = e->operands.size() > 1 ? wide(e[1]) : Expr(), result = wide(e), one = number(1);
    const auto of = [](MathFunction function, const Expr &operand) { return math(function, {operand}); };
    switch (const auto function = static_cast<MathFunction>(e->payload)) {
    case Sqrt:
      return pass(e[0], g * number(0.5) / result);
    case Rsqrt:
    case FastInverseSqrt:
      return pass(e[0], g * number(-0.5) * result * result * result);
    case FastInverse:
      return pass(e[0], negated(g * result * result));
    case Sin:
    case FastSin:
      return pass(e[0], g * of(function == Sin ? Cos : FastCos, x));
    case Cos:
    case FastCos:
      return pass(e[0], negated(g * of(function == Cos ? Sin : FastSin, x)));
    case Tan:
      return pass(e[0], g * (one + result * result));
    case Asin:
    case Acos:
      return pass(e[0], (function == Asin ? g : negated(g)) / of(Sqrt, (one - x) * (one + x)));
    case Atan:
      return pass(e[0], g / (one + x * x));
    case Atan2: {
      const Expr length = math(Hypot, {x, y}), is_off_origin = not_equal(length, number(0));
      pass(e[0], g * (y / length) / length, is_off_origin);
      return pass(e[1], negated(g * (x / length) / length), is_off_origin);
    }
    case Sinh:
    case Cosh:
      return pass(e[0], g * of(function == Sinh ? Cosh : Sinh, x));
    case Tanh:
    case FastTanh:
      return pass(e[0], g * (one - result * result));
    case Asinh:
      return pass(e[0], g / math(Hypot, {x, one}));
    case Acosh:
      return pass(e[0], g / (of(Sqrt, x - one) * of(Sqrt, x + one)));
    case Atanh:
      return pass(e[0], g / ((one - x) * (one + x)));
    case Exp:
    case FastExp:
      return pass(e[0], g * result);
    case Exp2:
    case FastExp2:
      return pass(e[0], g * number(std::numbers::ln2) * result);
    case Expm1:
      return pass(e[0], g * of(Exp, x));
    case Log2:
      return pass(e[0], g * number(std::numbers::log2e) / x);
    case Log1p:
      return pass(e[0], g / (one + x));
    case Log:
    case FastLog:
      return pass(e[0], g / x);
    case Pow:
      pass(e[0], g * y * math(Pow, {x, y - one}), not_equal(y, number(0)));
      return pass(e[1], g * result * of(Log, x), not_equal(x, number(0)) || y < number(0));
    case Hypot:
      pass(e[0], g * (x / result), not_equal(result, number(0)));
      return pass(e[1], g * (y / result), not_equal(result, number(0)));
    case Erf:
      return pass(e[0], g * number(2 * std::numbers::inv_sqrtpi) * of(Exp, negated(x * x)));
    case Fma:
      pass(e[0], g * y);
      pass(e[1], g * x);
      return pass(e[2], g);
    case Negate:
      return pass(e[0], negated(g));
    case Abs:
      return pass(e[0], select(x < number(0), negated(g), g), not_equal(x, number(0)));
    case Floor:
    case Ceil:
    case Round:
    case Trunc:
      return;
    case Popcount:
    case CountLeadingZeros:
    case CountTrailingZeros:
      internal_error("no derivative is known for ", e);
    }
  }

  ExprMap<std::vector<Path>> paths_;
  /// The adjoint of the node at hand.
  Path current_;
  Flows flows_;
};

} // namespace

Expr converted(Type type, const Expr &e) {
  const bool widens = e.op() == Op::Cast && e[0].type() == type && e.type().can_represent(type);
  return widens ? e[0] : cast(type, e);
}

Expr value_of(const Flow &flow) {
  return is_true(flow.guard) ? flow.value : select(flow.guard, flow.value, constant(flow.value.type(), 0));
}

Flows find_flows(const Expr &value, const Expr &seed) {
  return ChainRule().run(value, seed);
}

std::vector<Expr> smooth_sources(const Expr &value) {
  const Expr unmarked = rewrite(value, Op::Call, [](const Expr &call) {
    return is_gradient_mark(call) && call->operands.size() == 1 ? constant(call.type(), 0) : call;
  });
  std::vector<Expr> sources;
  visit(unmarked, [&](const Expr &node) {
    if (node.op() == Op::Reference || (node.op() == Op::Variable && node.type().is_float())) {
      sources.push_back(node);
    }
    return node.op() != Op::Reference && !node.type().is_bool() && !is_float_to_integer(node);
  });
  return sources;
}

} // namespace sylvite::ir::autodiff
