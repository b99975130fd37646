#include "lower/nest/settle_choices.h"

#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/schedule/func_contents.h"
#include "lower/nest/call_graph.h"

namespace sylvite::ir {
namespace {

/// The condition with a constant for each part that is decided.
Expr with_decided_parts(const Expr &condition, const ExprSet &deciding, Analyzer &analyzer) {
  auto is_logical = [](const Expr &e) {
    return e.op() == Op::And || e.op() == Op::Or || e.op() == Op::Not || e.op() == Op::Likely;
  };
  ExprMap<Expr> decided;
  visit(condition, [&](const Expr &part) {
    if (uses_any(part, deciding) && !part->reads_memory && !part->has_effects) {
      if (const bool holds = analyzer.can_prove(part); holds || analyzer.can_prove(!part)) {
        decided[part] = boolean(holds);
        return false;
      }
    }
    return is_logical(part);
  });
  return decided.empty() ? condition
                         : analyzer.simplify(without_likely(
                               rewrite(condition, is_logical, [](const Expr &e) { return e; }, &decided)));
}

Expr settled(const Expr &e, Callback<Expr(const Expr &)> decide) {
  return rewrite(e, Op::Select, [&](const Expr &choice) {
    const Expr condition = choice[0]->has_effects ? choice[0] : decide(choice[0]);
    const bool is_first = is_true(condition);
    // A select has the effects of both arms.
    return (is_first || is_false(condition)) && !choice[is_first ? 2 : 1]->has_effects ? choice[is_first ? 1 : 2]
                                                                                       : choice;
  });
}

void settle_versions(Stage &stage, const ExprSet &deciding, Analyzer &analyzer) {
  ScopeStack none_so_far;
  for (Specialization &special : stage.specializations) {
    if (special.failure) {
      return;
    }
    {
      const Analyzer::Scope holds = analyzer.assume(special.condition);
      settle_versions(special.stage, deciding, analyzer);
    }
    none_so_far.scopes.push_back(analyzer.assume(!special.condition));
  }
  settle_choices_in(stage, deciding, analyzer);
}

} // namespace

void settle_choices_in(Stage &version, const ExprSet &deciding, Analyzer &analyzer) {
  const auto decide = [&](const Expr &condition) { return with_decided_parts(condition, deciding, analyzer); };
  for_each_part(version, [&](Expr &part) { part = settled(part, decide); });
}

ExprSet deciding_variables(const Program &program) {
  ExprSet variables;
  for (const Function &function : program.functions) {
    for (const Stage &stage : function.stages) {
      for_each_version(stage, [&](const Stage &, const Expr &runs) {
        std::ranges::copy(find_all(runs, Op::Variable), std::inserter(variables, variables.end()));
      });
    }
  }
  return variables;
}

void settle_choices(Module &module) {
  const ExprSet deciding = deciding_variables(module.program);
  Analyzer analyzer;
  for (Function &function : module.program.functions) {
    for (Stage &stage : function.stages) {
      if (!stage.specializations.empty()) {
        settle_versions(stage, deciding, analyzer);
      }
    }
  }
}

void settle_constant_choices(Module &module) {
  Analyzer analyzer;
  const auto decide = [&](const Expr &condition) { return analyzer.simplify(without_likely(condition)); };
  for (Function &function : module.program.functions) {
    for (size_t stage = 0; stage < function.stages.size() && !is_inlined(function); stage++) {
      map_definition(function.stages[stage], [&](const Expr &e) { return settled(e, decide); });
    }
  }
}

} // namespace sylvite::ir
