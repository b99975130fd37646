#include "lower/nest/bound_indices.h"

#include <algorithm>

#include "arith/linear.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/nest/safe_indices.h"

namespace sylvite::ir {

namespace {

/// What a stage's predicate says, as sums that are at most 0.
class Limits {
public:
  explicit Limits(const Expr &predicate) {
    for (const Expr &condition : conjuncts(without_likely(predicate))) {
      bool compares = condition.op() == Op::Less || condition.op() == Op::LessEqual || condition.op() == Op::Equal;
      if (!compares || condition[0].type() != Int(32) || condition->reads_memory) {
        continue;
      }
      sums_.push_back(analyzer_.simplify(condition[0] - condition[1] + (condition.op() == Op::Less ? 1 : 0)));
      if (condition.op() == Op::Equal) {
        sums_.push_back(analyzer_.simplify(condition[1] - condition[0]));
      }
    }
  }

  /// From sum <= 0 follow index <= index - sum and index >= index + sum. Each is of use if a term cancels.
  Expr promise(const Expr &index) {
    Expr promised = index;
    // `rfactor` has promised that a guarded tail stays in its RDom, which must not hide the terms. A load keeps its
    // own.
    const bool has_end = index.op() == Op::PromiseAtMost;
    const Expr value = !index->reads_memory ? without_promises(index) : has_end ? index[0] : index;
    Linear form = sums_.empty() ? Linear{} : linear_form(analyzer_.simplify(value));
    const Linear as_promised = sums_.empty() ? Linear{} : linear_form(analyzer_.simplify(index));
    for (const Expr &sum : sums_) {
      const std::vector<Linear::Term> terms = linear_form(sum).terms;
      const bool is_beside_promises = std::ranges::all_of(terms, [&](const Linear::Term &term) {
        return as_promised.coefficient_of(term.atom) == form.coefficient_of(term.atom);
      });
      for (const Linear::Term &term : terms) {
        int64_t coefficient = form.coefficient_of(term.atom);
        if (coefficient != 0 && coefficient % term.coefficient == 0) {
          int64_t scale = coefficient / term.coefficient;
          Expr limit = analyzer_.simplify((is_beside_promises ? index : value) - sum * constant(Int(32), scale));
          if (has_end && scale > 0 && limit == analyzer_.simplify(index[1])) {
            continue;
          }
          promised = make_node(scale > 0 ? Op::PromiseAtMost : Op::PromiseAtLeast, Int(32), {promised, limit});
        }
      }
    }
    return promised;
  }

private:
  Analyzer analyzer_;
  std::vector<Expr> sums_;
};

void bound_stage(const Function &function, Stage &stage, SafeIndices &indices) {
  const ExprMap<Interval> everywhere = ranges_everywhere(function, stage);
  // A condition that reads no data may narrow the bounds, so it is held to the rules of a coordinate.
  for (const Expr &condition : conjuncts(std::exchange(stage.predicate, boolean(true)))) {
    stage.predicate =
        stage.predicate && (condition->reads_memory ? condition : indices.make_safe(condition, everywhere));
  }
  // The tensor cores read whole tiles, whatever the predicate.
  Limits limits(stage.schedule.matmul_loops.empty() ? stage.predicate : boolean(true));
  auto bound_coordinates = [&](std::span<const Expr> coordinates, bool is_own, bool predicate_holds) {
    std::vector<Expr> bounded(coordinates.begin(), coordinates.end());
    for (size_t d = 0; d < bounded.size(); d++) {
      if (!is_own || bounded[d] != function.variables[d]) {
        bounded[d] = indices.make_safe(bounded[d], everywhere);
        bounded[d] = predicate_holds ? limits.promise(bounded[d]) : bounded[d];
      }
    }
    return bounded;
  };
  auto bound_loads = [&](const Expr &e, bool predicate_holds) {
    return rewrite(e, Op::Load, [&](const Expr &load) {
      bool is_own = std::ranges::find(function.arrays, load.array()) != function.arrays.end();
      return with_indices(load, bound_coordinates(indices_of(load), is_own, predicate_holds));
    });
  };
  for (std::vector<Expr> *exprs : {&stage.args, &stage.values}) {
    for (Expr &e : *exprs) {
      e = bound_loads(e, true);
    }
  }
  stage.args = bound_coordinates(stage.args, true, true);
  for (Expr *e : {&stage.predicate, &stage.online.repair, &stage.online.finish, &stage.online.support}) {
    *e = e->defined() ? bound_loads(*e, false) : *e;
  }
  for (Specialization &specialization : stage.specializations) {
    if (!specialization.failure) {
      bound_stage(function, specialization.stage, indices);
    }
  }
}

} // namespace

void bound_indices(Module &module) {
  SafeIndices indices(module.program);
  for (Function &function : module.program.functions) {
    if (!is_inlined(function)) {
      for (Stage &stage : function.stages) {
        bound_stage(function, stage, indices);
      }
    }
  }
}

} // namespace sylvite::ir
