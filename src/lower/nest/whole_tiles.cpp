#include "lower/nest/whole_tiles.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

bool is_constant_zero(const Expr &e) {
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
    // A factor of tile_matmul is read once for a whole row or column, so no guard may tie it to one point of that.
    if (!stage.schedule.matmul_loops.empty() && !uses_variable(read, variable)) {
      const bool has_tile = is_shared(read.array()->memory) || read.array()->memory == MemoryType::Register;
      if (!has_tile && !analyzer.can_prove(needed[d].min <= needed[d].max)) {
        require(needed[d].min <= needed[d].max, variable);
      }
      continue;
    }
    Expr value = without_hints(values.at(variable));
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

Expr clamped_within(const Expr &read, const Function &function, const ExprMap<Interval> &needed) {
  ExprMap<Expr> inside;
  for (const Expr &variable : function.variables) {
    if (const auto range = needed.find(variable); range != needed.end()) {
      inside.emplace(variable, clamp(variable, range->second.min, range->second.max));
    }
  }
  return substitute(read, inside);
}

Expr clamped_if_diagonal(const Expr &read, int source, StageId stage, const Program &program, const CallGraph &graph,
                         const Regions &entry) {
  const Function &reader = program.functions[stage.function], &producer = program.functions[source];
  const auto needed = entry.ranges.find(stage);
  if (producer.schedule.compute.kind != Level::Kind::Inlined || producer.leader >= 0 || reader.leader >= 0 ||
      source == stage.function || needed == entry.ranges.end()) {
    return read;
  }
  // The graph decides, since regions and stores see a read in different forms, and must agree.
  bool is_diagonal = false;
  for (const CallGraph::Read &each : graph.reads(stage.function, stage.stage)) {
    ExprSet seen;
    for (const Expr &index : each.function == source ? indices_of(each.load) : std::span<const Expr>()) {
      if (index->reads_memory) {
        return read;
      }
      for (const Expr &variable : find_all(index, Op::Variable)) {
        is_diagonal = !seen.insert(variable).second || is_diagonal;
      }
    }
  }
  return is_diagonal ? clamped_within(read, reader, needed->second) : read;
}

bool has_fixed_bounds(const Function &function) {
  return std::ranges::any_of(function.schedule.dimensions, [](const DimensionSchedule &d) { return d.min.defined(); });
}

bool is_zero_filled(const Expr &value, Analyzer &analyzer) {
  Expr filled = rewrite(value, Op::Load, [](const Expr &read) { return constant(read.type(), 0); });
  return is_constant_zero(analyzer.simplify(without_hints(filled)));
}

bool PastTheEnd::is_covered(const Expr &read) const {
  const Box *staged = staged_region(read);
  for (size_t d = 0; staged != nullptr && d < staged->size(); d++) {
    if (!analyzer.can_prove((*staged)[d].min <= read[d] && read[d] <= (*staged)[d].max)) {
      return false;
    }
  }
  return staged != nullptr;
}

bool PastTheEnd::is_zero(const Expr &term) const {
  const Expr plain_term = without_hints(term);
  for (const Expr &read : find_all(plain_term, Op::Load)) {
    const Box *filled = filled_region(read);
    if (filled == nullptr || !is_covered(read)) {
      return false;
    }
    Analyzer::Scope past_the_end = analyzer.assume(!guard);
    bool is_outside = false;
    for (size_t d = 0; d < filled->size(); d++) {
      is_outside = is_outside || analyzer.can_prove(read[d] > (*filled)[d].max);
    }
    if (!is_outside) {
      return false;
    }
  }
  return is_zero_filled(plain_term, analyzer);
}

Expr PastTheEnd::masked(const Expr &value, const Expr &otherwise) const {
  const Expr safe = rewrite(value, Op::Load, [&](const Expr &read) {
    return read == otherwise || is_covered(without_hints(read)) ? read : only_where(read, likely(guard));
  });
  return select(likely(guard), safe, otherwise);
}

/// A scale is the same for all of a tile's terms, so it is read for the first.
void PastTheEnd::sort_factors(const Expr &e, Expr &moving, Expr &scale) const {
  if (!uses_variable(analyzer.simplify(without_hints(e)), depth)) {
    const ExprMap<Expr> first{{depth, 0}};
    const Expr has_terms = analyzer.simplify(substitute(guard, first));
    Expr own = substitute(e, first);
    own = is_true(has_terms)
              ? own
              : PastTheEnd{has_terms, staged_region, filled_region, analyzer, depth}.masked(own, constant(e.type(), 0));
    scale = scale.defined() ? scale * own : own;
  } else if (e.op() == Op::Mul && !e->strict) {
    sort_factors(e[0], moving, scale);
    sort_factors(e[1], moving, scale);
  } else {
    moving = moving.defined() ? moving * e : e;
  }
}

Expr PastTheEnd::without_guard(const Expr &target, const Expr &value) const {
  if ((value.op() != Op::Add && value.op() != Op::Sub) || value->strict || value->has_effects) {
    return {};
  }
  auto reads_target = [&](const Expr &e) { return std::ranges::count(find_all(e, Op::Load), target) > 0; };
  const size_t side = value.op() == Op::Add && reads_target(value[1]) ? 1 : 0;
  Expr old = value[side], term = value[1 - side];
  if (old == target && is_zero(term)) {
    return value;
  }
  if (!depth.defined() || term.op() != Op::Mul || reads_target(term)) {
    return {};
  }
  Expr moving, scale;
  sort_factors(term, moving, scale);
  const bool is_scaled = scale.defined() && moving.defined() && moving.op() == Op::Mul;
  term = is_scaled ? moving : term;
  if (!is_zero(term)) {
    // Zero times a factor that is not finite would not be zero.
    const size_t other = is_zero(term[0]) ? 1 : 0;
    if (!is_zero(term[1 - other])) {
      return {};
    }
    std::vector<Expr> factors = term->operands;
    const bool is_cast = term[other].op() == Op::Cast;
    const Expr &factor = is_cast ? term[other][0] : term[other];
    factors[other] = cast(term.type(), masked(factor, constant(factor.type(), 0)));
    term = with_operands(term, std::move(factors));
  }
  term = is_scaled ? term * scale : term;
  old = old == target ? old : masked(old, target);
  return with_operands(value, side == 0 ? std::vector{old, term} : std::vector{term, old});
}

} // namespace sylvite::ir
