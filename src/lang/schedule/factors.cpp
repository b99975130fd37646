#include "lang/schedule/factors.h"

#include <algorithm>

#include "ir/traverse.h"
#include "lang/online/terms.h"
#include "lang/program/copy_funcs.h"

namespace sylvite {

namespace ir {

namespace {

/// A product that is squared again and again would otherwise have no end of factors.
constexpr int deepest_factor = 6;

bool widens(const Expr &e) {
  return e.op() == Op::Cast && e.type() != e[0].type() && e.type().can_represent(e[0].type());
}

/// `e` with each factor replaced. Below a cast that widens, a product is rounded, and so is one factor.
Expr map_factors(const Expr &e, bool is_narrow, int depth, Callback<Expr(const Expr &)> on_factor) {
  const auto has_parts = [&](const Expr &node) {
    return widens(node) || (node.op() == Op::Mul && !node->strict && !is_narrow);
  };
  if (depth < deepest_factor && has_parts(e)) {
    std::vector<Expr> operands;
    for (const Expr &operand : e->operands) {
      operands.push_back(map_factors(operand, is_narrow || widens(e), depth + 1, on_factor));
    }
    return with_operands(e, std::move(operands));
  }
  const Expr opened = depth < deepest_factor ? definition_of(e) : Expr();
  const bool opens = opened.defined() && !has_schedule(*callee_of(e)) && callee_of(e)->global_wrapper == nullptr &&
                     (widens(opened) || (depth == 0 && has_parts(opened)));
  return opens ? map_factors(opened, is_narrow, depth + 1, on_factor) : on_factor(e);
}

size_t side_of_term(const FuncContents &func, const Expr &value) {
  return value.op() == Op::Add && callee_of(value[1]) == &func ? 0 : 1;
}

} // namespace

std::vector<Expr> summed_terms(const FuncContents &func, const Definition &update) {
  std::vector<Expr> terms;
  for (const Expr &value : update.values) {
    if ((value.op() != Op::Add && value.op() != Op::Sub) || value->strict) {
      return {};
    }
    const size_t side = side_of_term(func, value);
    const Expr &old = value[1 - side];
    if (callee_of(old) != &func || old->payload != terms.size() || old->operands != update.args ||
        std::ranges::count(find_all(value[side], Op::Reference), &func, callee_of) > 0) {
      return {};
    }
    terms.push_back(value[side]);
  }
  return terms;
}

std::vector<Expr> factors_of(const FuncContents &func, const Definition &update) {
  std::vector<Expr> factors;
  for (const Expr &term : summed_terms(func, update)) {
    map_factors(term, false, 0, [&](const Expr &factor) {
      return std::ranges::count(factors, factor) > 0 ? factor : factors.emplace_back(factor);
    });
  }
  return factors;
}

std::vector<Expr> variables_in(const Expr &e, const FuncContents &func, const Definition &update) {
  std::vector<Expr> variables;
  std::ranges::transform(update.reduction, std::back_inserter(variables), &ReductionVariable::variable);
  std::ranges::copy(func.variables, std::back_inserter(variables));
  std::erase_if(variables, [&](const Expr &variable) { return !uses_variable(e, variable); });
  return variables;
}

} // namespace ir

Func Stage::cache_factor(int index) {
  const std::vector<ir::Expr> factors = factors_of(*func_, *definition_);
  if (factors.empty() || definition_->online.support.defined() || func_->role) {
    ir::user_error(name(), ".cache_factor: it takes an update that adds a product to the old value, before online.");
  }
  if (index < 0 || index >= std::ssize(factors)) {
    ir::user_error(name(), ".cache_factor: there is no factor ", index, ". Counted from 0, they are: ", join(factors),
                   '.');
  }
  const ir::Expr &chosen = factors[index];
  if (chosen->has_effects || contains_op(chosen, ir::Op::Undefined)) {
    ir::user_error(name(), ".cache_factor: ", chosen, " has effects or is undefined, so it must stay where it is.");
  }
  const std::vector<ir::Expr> point = variables_in(chosen, *func_, *definition_);
  std::vector<ir::Expr> variables;
  ir::ExprMap<ir::Expr> renamed;
  for (const ir::Expr &variable : point) {
    const std::string &own = variable->entity->name;
    variables.push_back(renamed[variable] = is_pure_variable(variable) ? variable : ir::pure_variable(own + "$held"));
  }
  const std::shared_ptr<ir::FuncContents> held = ir::make_func(ir::concat(func_->name, "_factor", index));
  const auto as_is = [](ir::FuncContents *callee) { return callee; };
  define(*held, variables, {substitute(redirect_calls(nullptr, chosen, as_is), renamed)});
  held->frozen_because = "it holds a factor";
  for (ir::Expr &value : definition_->values) {
    std::vector<ir::Expr> operands = value->operands;
    ir::Expr &term = operands[ir::side_of_term(*func_, value)];
    term = ir::map_factors(term, false, 0, [&](const ir::Expr &factor) {
      return factor == chosen ? call_func(func_.get(), *held, point, 0) : factor;
    });
    value = redirect_calls(func_.get(), with_operands(value, std::move(operands)), as_is);
  }
  definition_->domain.reset();
  func_->edits.note();
  return handle_to(*held);
}

} // namespace sylvite
