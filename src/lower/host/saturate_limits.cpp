#include "lower/host/saturate_limits.h"

#include "arith/context.h"
#include "arith/linear.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/nest/call_graph.h"

namespace sylvite::ir {
namespace {

/// A limit beyond the first becomes the second.
constexpr int furthest_exact_limit = INT32_MAX - (1 << 20), saturated_limit = INT32_MAX - (1 << 28);

/// Whether `e` compares coordinates with `param`, and rises or falls with it.
bool is_limited_by(const Expr &e, const Expr &param, const ExprSet &arguments) {
  if ((e.op() != Op::Less && e.op() != Op::LessEqual) || e[0].type() != Int(32) || e->reads_memory) {
    return false;
  }
  const Linear form = linear_form(e[0] - e[1]);
  const auto hides_it = [&](const Linear::Term &term) { return term.atom != param && uses_variable(term.atom, param); };
  return std::abs(form.coefficient_of(param)) == 1 && std::ranges::none_of(form.terms, hides_it) &&
         !std::ranges::all_of(find_all(e, Op::Variable), [&](const Expr &v) { return arguments.contains(v); });
}

/// Replaces each condition, coordinate and index of a stage.
void map_coordinates(Stage &stage, Callback<Expr(const Expr &)> on_expr) {
  const auto in_indices = [&](const Expr &e) {
    return rewrite(e, Op::Load, [&](const Expr &read) {
      std::vector<Expr> indices;
      std::ranges::transform(indices_of(read), std::back_inserter(indices), on_expr);
      return with_indices(read, std::move(indices));
    });
  };
  std::ranges::transform(stage.args, stage.args.begin(), on_expr);
  std::ranges::transform(stage.values, stage.values.begin(), in_indices);
  stage.predicate = on_expr(stage.predicate);
  for (Specialization &special : stage.specializations) {
    if (!special.failure) {
      map_coordinates(special.stage, on_expr);
    }
  }
}

void map_coordinates(Program &program, Callback<Expr(const Expr &)> on_expr) {
  for (Function &function : program.functions) {
    for (size_t stage = 0; stage < function.stages.size() && !is_inlined(function) && !function.is_extern; stage++) {
      map_coordinates(function.stages[stage], on_expr);
    }
  }
}

/// The variables outside the definitions, and in those of online reductions. Proofs need them as they are.
ExprSet variables_of_schedules(Program program) {
  for (Function &function : program.functions) {
    for (Stage &stage : function.stages) {
      if (!stage.online.support.defined() && function.leader < 0) {
        map_definition(stage, [](const Expr &) { return Expr(0); });
      }
    }
  }
  program.requirements.clear();
  ExprSet variables;
  map_program(program, [&](const Expr &e) {
    std::ranges::copy(find_all(e, Op::Variable), std::inserter(variables, variables.end()));
    return e;
  });
  return variables;
}

} // namespace

void saturate_limits(Module &module) {
  Program &program = module.program;
  const ExprSet arguments = argument_variables(program);
  ExprSet limits, others;
  map_coordinates(program, [&](const Expr &e) {
    visit(e, [&](const Expr &node) {
      const bool compares = is_comparison(node) && !node->reads_memory;
      for (const Expr &variable :
           compares || node.op() == Op::Variable ? find_all(node, Op::Variable) : std::vector<Expr>()) {
        (is_limited_by(node, variable, arguments) ? limits : others).insert(variable);
      }
      return !compares;
    });
    return e;
  });
  std::vector<ScalarArgument> params = program.scalars;
  std::erase_if(params, [&](const ScalarArgument &scalar) {
    const bool is_moderate = as_int(scalar.min).value_or(INT32_MIN) >= -furthest_exact_limit &&
                             as_int(scalar.max).value_or(INT32_MAX) <= furthest_exact_limit;
    return is_moderate || !limits.contains(scalar.variable) || others.contains(scalar.variable);
  });
  if (params.empty()) {
    return;
  }
  const ExprSet scheduled = variables_of_schedules(program);
  ExprMap<Expr> replacements;
  for (const auto &[param, least, greatest, source] : params) {
    if (!scheduled.contains(param)) {
      replacements[param] = program.symbols.variable(param->entity->name);
      program.scalars.push_back({replacements[param], as_int(least) ? min(least, saturated_limit) : Expr(),
                                 as_int(greatest) ? max(greatest, -saturated_limit) : Expr(),
                                 select(param > furthest_exact_limit, saturated_limit,
                                        select(param < -furthest_exact_limit, -saturated_limit, param))});
    }
  }
  map_coordinates(program, [&](const Expr &e) { return substitute(e, replacements); });
}

Expr saturated_param(const ScalarArgument &scalar) {
  return scalar.source.defined() && scalar.source.op() == Op::Select ? find_all(scalar.source, Op::Variable)[0]
                                                                     : Expr();
}

} // namespace sylvite::ir
