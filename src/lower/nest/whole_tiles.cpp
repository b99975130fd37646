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
  ExprMap<Expr> promised;
  for (size_t d = 0; d < needed.size(); d++) {
    const Expr &variable = function.variables[d];
    if (stage.args[d] != variable) {
      continue;
    }
    Expr value = plain(values.at(variable));
    Expr inside = variable;
    if (!analyzer.can_prove(needed[d].min <= value)) {
      predicate = predicate && likely(needed[d].min <= value);
      inside = make_node(Op::PromiseAtLeast, Int(32), {inside, needed[d].min});
    }
    if (!analyzer.can_prove(value <= needed[d].max)) {
      predicate = predicate && likely(value <= needed[d].max);
      inside = make_node(Op::PromiseAtMost, Int(32), {inside, needed[d].max});
    }
    promised.emplace(variable, inside);
  }
  std::vector<Expr> indices;
  for (const Expr &index : indices_of(read)) {
    indices.push_back(substitute(index, promised));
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
