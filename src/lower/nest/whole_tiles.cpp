#include "lower/nest/whole_tiles.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

Expr plain(const Expr &e) {
  return without(without(without(e, Op::PromiseAtMost), Op::PromiseAtLeast), Op::Likely);
}

bool is_zero(const Expr &e) {
  return is_constant(e, 0) || as_float(e) == 0.0;
}

} // namespace

Expr read_only_within(const Expr &read, const Function &function, const Stage &stage, const Box &needed,
                      const ExprMap<Expr> &values, Analyzer &analyzer) {
  Expr predicate = predicate_of(read);
  ExprMap<Expr> promised, guarded_variables;
  auto require = [&](const Expr &condition, const Expr &variable) {
    predicate = predicate && likely(condition);
    guarded_variables.emplace(likely(condition), variable);
  };
  // A read inside an index needs only the guards of its own coordinates, so that a row's index stays one value.
  auto with_own_guards = [&](const Expr &inner) {
    Expr own = boolean(true);
    for (const Expr &guard : conjuncts(predicate_of(inner))) {
      const auto variable = guarded_variables.find(guard);
      auto uses_it = [&](const Expr &index) { return uses_variable(index, variable->second); };
      own = variable == guarded_variables.end() || std::ranges::any_of(indices_of(inner), uses_it) ? own && guard : own;
    }
    return load(inner.array(), {indices_of(inner).begin(), indices_of(inner).end()}, own);
  };
  for (size_t d = 0; d < needed.size(); d++) {
    const Expr &variable = function.variables[d];
    if (stage.args[d] != variable) {
      continue;
    }
    Expr value = plain(values.at(variable));
    Expr inside = variable;
    if (!analyzer.can_prove(needed[d].min <= value)) {
      require(needed[d].min <= value, variable);
      inside = make_node(Op::PromiseAtLeast, Int(32), {inside, needed[d].min});
    }
    if (!analyzer.can_prove(value <= needed[d].max)) {
      require(value <= needed[d].max, variable);
      inside = make_node(Op::PromiseAtMost, Int(32), {inside, needed[d].max});
    }
    promised.emplace(variable, inside);
  }
  std::vector<Expr> indices;
  for (const Expr &index : indices_of(read)) {
    indices.push_back(substitute(rewrite(index, Op::Load, with_own_guards), promised));
  }
  return load(read.array(), std::move(indices), predicate);
}

bool has_fixed_bounds(const Function &function) {
  return std::ranges::any_of(function.schedule.dimensions, [](const DimensionSchedule &d) { return d.min.defined(); });
}

bool is_zero_filled(const Expr &value, Analyzer &analyzer) {
  Expr filled = rewrite(value, Op::Load, [](const Expr &read) { return constant(read.type(), 0); });
  return is_zero(analyzer.simplify(plain(filled)));
}

bool adds_only_zero(const Expr &target, const Expr &value, const Expr &guard,
                    Callback<const Storage *(const Expr &)> storage_of, Callback<const Box &(const Expr &)> region_of,
                    Analyzer &analyzer) {
  Expr sum = plain(value);
  Expr old = plain(target);
  if ((sum.op() != Op::Add && sum.op() != Op::Sub) || sum->strict || sum->has_effects) {
    return false;
  }
  Expr term = sum[0] == old ? sum[1] : sum[1] == old && sum.op() == Op::Add ? sum[0] : Expr();
  if (!term.defined()) {
    return false;
  }
  for (const Expr &read : find_all(term, Op::Load)) {
    const Storage *storage = storage_of(read);
    if (storage == nullptr || !storage->zero_outside) {
      return false;
    }
    Expr is_filled = boolean(false);
    for (size_t d = 0; d < storage->zero_outside->size(); d++) {
      const Interval &staged = region_of(read)[d];
      if (!analyzer.can_prove(staged.min <= read[d] && read[d] <= staged.max)) {
        return false;
      }
      Analyzer::Scope past_the_end = analyzer.assume(!guard);
      is_filled = analyzer.can_prove(read[d] > (*storage->zero_outside)[d].max) ? boolean(true) : is_filled;
    }
    if (!is_true(is_filled)) {
      return false;
    }
  }
  return is_zero_filled(term, analyzer);
}

} // namespace sylvite::ir
