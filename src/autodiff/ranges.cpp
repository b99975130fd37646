#include "autodiff/ranges.h"

#include <algorithm>

#include "arith/linear.h"
#include "ir/traverse.h"

namespace sylvite::ir::autodiff {

namespace {

/// Constraints may go round in a circle.
constexpr int longest_constraint_chain = 8;

/// The variable as a user's handle gives it. Inside a constraint it has another id.
Expr as_user_holds(const ParameterVariable &variable, const std::shared_ptr<ParameterContents> &parameter) {
  if (variable.field == Field::Value) {
    Param<> handle(variable.binding->type, variable.name);
    Access::parameter(static_cast<ParamBase &>(handle)) = parameter;
    return unwrap(handle);
  }
  OutputImageParam handle;
  Access::parameter(handle) = parameter;
  const Dimension dimension = handle.dim(variable.dimension);
  return unwrap(variable.field == Field::Min      ? dimension.min()
                : variable.field == Field::Extent ? dimension.extent()
                                                  : dimension.stride());
}

Expr apply_constraints(const Expr &e, int links_left) {
  return rewrite(e, Op::Variable, [&](const Expr &node) {
    const auto *variable = entity_as<ParameterVariable>(node);
    const std::shared_ptr<ParameterContents> parameter = variable ? variable->binding->parameter.lock() : nullptr;
    if (!parameter) {
      return node;
    }
    Expr own = as_user_holds(*variable, parameter);
    if (variable->field == Field::Value || links_left == 0) {
      return own;
    }
    const Expr &constraint = parameter->dimensions[variable->dimension].constraints[static_cast<int>(variable->field)];
    const bool says_what_it_is = constraint.defined() && !uses_variable(apply_constraints(constraint, 0), own);
    return says_what_it_is ? apply_constraints(constraint, links_left - 1) : own;
  });
}

/// Sums that are at most 0 exactly where the condition holds; none if it has no such form.
std::vector<Linear> as_inequalities(const Expr &condition) {
  if (!is_coordinate_arithmetic(condition)) {
    return {};
  }
  const bool holds = condition.op() != Op::Not;
  const Expr &e = holds ? condition : condition[0];
  if (e.op() < Op::Equal || e.op() > Op::LessEqual || e[0].type() != Int(32)) {
    return {};
  }
  const Linear difference = linear_form(Knowledge().simplify(e[0] - e[1]));
  if (e.op() == Op::Equal || e.op() == Op::NotEqual) {
    return (e.op() == Op::Equal) == holds ? std::vector{difference, difference * -1} : std::vector<Linear>();
  }
  return {difference * (holds ? 1 : -1) + ((e.op() == Op::Less) == holds ? 1 : 0)};
}

/// Narrows the one axis that `sum <= 0` speaks of. False if there is no such axis.
bool narrow_axis(Axes &axes, const Linear &sum) {
  for (Axis &axis : axes) {
    const int64_t coefficient = sum.coefficient_of(axis.variable);
    const Linear rest = combine(sum, -coefficient, single_term(axis.variable), 1);
    if (std::abs(coefficient) == 1 && rest.fits() && !uses_axes(rest.to_expr(), axes)) {
      Expr &end = coefficient > 0 ? axis.range.max : axis.range.min;
      end = Knowledge().simplify(binary(coefficient > 0 ? Op::Min : Op::Max, end, rest.to_expr()));
      return true;
    }
  }
  return false;
}

/// From sum <= 0 follow index <= index - sum and index >= index + sum. Each is of use if a variable cancels.
Expr with_promises(const Expr &index, const std::vector<Expr> &conditions) {
  if (index.op() == Op::Variable || conditions.empty() || !is_coordinate_arithmetic(index)) {
    return index;
  }
  const Linear form = linear_form(Knowledge().simplify(index));
  Expr promised = index;
  for (const Expr &condition : conditions) {
    for (const Linear &sum : as_inequalities(condition)) {
      for (const auto &[atom, coefficient] : sum.terms) {
        const int64_t scale = form.coefficient_of(atom) / coefficient;
        if (const Linear limit = combine(form, 1, sum, -scale); scale != 0 && limit.fits()) {
          promised =
              make_node(scale > 0 ? Op::PromiseAtMost : Op::PromiseAtLeast, Int(32), {promised, limit.to_expr()});
        }
      }
    }
  }
  return promised;
}

Expr new_variable(Type type) {
  return make_node(Op::Variable, type, {}, 0, std::make_shared<Entity>("axis", reserve_ids()));
}

} // namespace

Axis new_axis(const Interval &range, bool is_pure) {
  return {new_variable(Int(32)), range, is_pure};
}

Axes axes_over(const Box &box) {
  Axes axes;
  for (const Interval &range : box) {
    axes.push_back(new_axis(range, true));
  }
  return axes;
}

std::vector<Expr> variables_of(const Axes &axes) {
  std::vector<Expr> variables;
  variables.reserve(axes.size());
  for (const Axis &axis : axes) {
    variables.push_back(axis.variable);
  }
  return variables;
}

bool uses_axes(const Expr &e, const Axes &axes) {
  return std::ranges::any_of(axes, [&](const Axis &axis) { return uses_variable(e, axis.variable); });
}

ExprMap<Interval> ranges_of(const Axes &axes) {
  ExprMap<Interval> ranges;
  for (const Axis &axis : axes) {
    ranges[axis.variable] = axis.range;
  }
  return ranges;
}

ExprMap<Expr> pair_up(const std::vector<Expr> &variables, const std::vector<Expr> &values) {
  ExprMap<Expr> pairs;
  for (size_t i = 0; i < variables.size(); i++) {
    pairs[variables[i]] = values[i];
  }
  return pairs;
}

Expr with_constraints(const Expr &e) {
  return apply_constraints(e, longest_constraint_chain);
}

bool is_coordinate_arithmetic(const Expr &e) {
  // The language lets products with constants from here up wrap, as a hash needs.
  constexpr int64_t huge = 1 << 20;
  bool is_plain = !e->reads_memory && !e->has_effects;
  visit(e, [&](const Expr &node) {
    const auto is_huge = [](const Expr &operand) { return std::abs(as_int(operand).value_or(0)) >= huge; };
    is_plain = is_plain && (node.type() == Int(32) || node.type().is_bool()) && node.op() != Op::Call &&
               !(node.op() == Op::Mul && std::ranges::any_of(node->operands, is_huge)) &&
               std::abs(as_int(node).value_or(0)) < int64_t{1} << 30;
    return is_plain;
  });
  return is_plain;
}

Knowledge::Knowledge(const Axes &axes, Buffers buffers) : buffers_(buffers) {
  for (const Axis &axis : axes) {
    meet(axis.range.min);
    meet(axis.range.max);
    scopes_.scopes.push_back(analyzer_.bind(axis.variable, axis.range));
  }
}

void Knowledge::meet(const Expr &e) {
  for (const Expr &node : e.defined() ? find_all(e, Op::Variable) : std::vector<Expr>()) {
    const auto *variable = entity_as<ParameterVariable>(node);
    if (variable == nullptr || node.type() != Int(32) || !met_.insert(node).second) {
      continue;
    }
    if (variable->field == Field::Extent) {
      assume(node >= (buffers_ == Buffers::Any ? 0 : 1));
    } else if (const auto &param = variable->owner; variable->field == Field::Value && param) {
      assume(as_int(param->min_value) ? node >= param->min_value : boolean(true));
      assume(as_int(param->max_value) ? node <= param->max_value : boolean(true));
    }
  }
}

void Knowledge::assume(const Expr &condition) {
  meet(condition);
  scopes_.scopes.push_back(analyzer_.assume(condition));
}

Expr Knowledge::simplify(const Expr &e) {
  meet(e);
  return analyzer_.simplify(e);
}

bool Knowledge::proves(const Expr &condition) {
  meet(condition);
  return analyzer_.can_prove(condition);
}

Interval Knowledge::bounds(const Expr &e, const ExprMap<Interval> &ranges) {
  meet(e);
  for (const Expr &variable : find_all(e, Op::Variable)) {
    if (const auto found = ranges.find(variable); found != ranges.end()) {
      meet(found->second.min);
      meet(found->second.max);
    }
  }
  return analyzer_.bounds(e, ranges, Floats::Finite);
}

Box Knowledge::hull(const Box &a, const Box &b) {
  Box both;
  for (size_t d = 0; d < a.size(); d++) {
    for (const Expr &end : {a[d].min, a[d].max, b[d].min, b[d].max}) {
      meet(end);
    }
    both.push_back(analyzer_.hull(a[d], b[d]));
  }
  return both;
}

std::vector<Expr> split_conditions(const std::vector<Expr> &conditions) {
  std::vector<Expr> parts;
  for (const Expr &condition : conditions) {
    for (const Expr &part : conjuncts(condition.op() == Op::Likely ? condition[0] : condition)) {
      parts.push_back(part->reads_memory ? part : without_likely(part));
    }
  }
  return parts;
}

void narrow_axes(Axes &axes, std::vector<Expr> &conditions) {
  std::erase_if(conditions, [&](const Expr &condition) {
    const std::vector<Linear> sums = as_inequalities(condition);
    return !sums.empty() && std::ranges::all_of(sums, [&](const Linear &sum) { return narrow_axis(axes, sum); });
  });
}

Expr with_safe_reads(const Expr &e, const Axes &axes, const std::vector<Expr> &conditions) {
  if (std::ranges::all_of(conditions, [](const Expr &condition) { return condition->reads_memory; })) {
    return e;
  }
  Knowledge known;
  const ExprMap<Interval> ranges = ranges_of(axes);
  return rewrite(e, Op::Reference, [&](const Expr &read) {
    std::vector<Expr> indices = read->operands;
    for (Expr &index : indices) {
      if (const Expr promised = with_promises(index, conditions); promised != index) {
        const Interval loose = known.bounds(index, ranges), tight = known.bounds(promised, ranges);
        index = tight.max != loose.max ? min(index, tight.max) : index;
        index = tight.min != loose.min ? max(index, tight.min) : index;
      }
    }
    return with_operands(read, std::move(indices));
  });
}

Interval IndexBounds::of(const Expr &index, const Axes &axes, const std::vector<Expr> &conditions) {
  ExprMap<Interval> ranges = ranges_of(axes);
  ExprMap<Expr> reads;
  visit(index, [&](const Expr &node) {
    if (node.op() == Op::Reference) {
      const FuncContents *callee = callee_of(node);
      const bool has_range = callee != nullptr && !node.type().is_bool() && !node.type().is_handle();
      ranges[reads[node] = new_variable(node.type())] = has_range ? of_values(*callee, node->payload) : Interval();
    }
    return node->reads_memory && node.op() != Op::Reference;
  });
  const Expr closed = rewrite(
      with_promises(index, conditions), [](const Expr &node) { return node->reads_memory; },
      [](const Expr &node) { return node; }, &reads);
  return Knowledge({}, Knowledge::Buffers::NotEmpty).bounds(closed, ranges);
}

Interval IndexBounds::of_values(const FuncContents &func, size_t element) {
  // Until this is done, the Func's reads of itself may be anything.
  if (const auto [known, is_new] = values_.try_emplace({func.id, element}); !is_new) {
    return known->second;
  }
  Box all;
  for (const Definition &definition : func.definitions) {
    Axes axes;
    for (const Expr &variable : func.variables) {
      axes.push_back({variable, {}});
    }
    for (const auto &[variable, first, extent] : definition.reduction) {
      axes.push_back({variable, {with_constraints(first), with_constraints(first + extent - 1)}});
    }
    for (size_t i = element; i < definition.values.size(); i += func.types.size() + 1) {
      const Box range{of(with_constraints(definition.values[i]), axes)};
      all = all.empty() ? range : Knowledge().hull(all, range);
    }
  }
  return values_[{func.id, element}] = all[0];
}

} // namespace sylvite::ir::autodiff
