#include "lower/nest/mask_operands.h"

#include <map>

#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// The term of old + term or old - term; undefined for any other value.
Expr term_of(const Expr &value, const Expr &old) {
  if ((value.op() != Op::Add && value.op() != Op::Sub) || value->strict) {
    return {};
  }
  return value[0] == old ? value[1] : value[1] == old && value.op() == Op::Add ? value[0] : Expr();
}

Expr with_value(const Expr &e, const Expr &condition, bool holds) {
  ExprMap<Expr> known{{condition, boolean(holds)}};
  auto leave = [](const Expr &node) {
    return node.op() == Op::Select && as_int(node[0]) ? node[is_true(node[0]) ? 1 : 2] : node;
  };
  return rewrite(e, [](const Expr &node) { return node.op() != Op::Load; }, leave, &known);
}

/// Whether the Function is computed for this one read, inside the loop of the Nest that fixes the limit.
bool serves_only(const Program &program, const CallGraph &graph, int index, const Nest &nest, size_t fixed_at) {
  const Function &operand = program.functions[index];
  const Level &level = operand.schedule.compute;
  const auto loops = std::span(nest.loops.loops()).subspan(fixed_at);
  if (operand.stages.size() != 1 || operand.is_extern || level != operand.schedule.store ||
      level.function != nest.function ||
      std::ranges::none_of(loops, [&](const auto &each) { return each.loop.name == level.loop; })) {
    return false;
  }
  ptrdiff_t reads = 0;
  for (int reader = index + 1; reader < std::ssize(program.functions); reader++) {
    const Function &function = program.functions[reader];
    for (int stage = 0; stage < std::ssize(function.stages) && !is_inlined(function); stage++) {
      reads += std::ranges::count(graph.reads(reader, stage), index, &CallGraph::Read::function);
    }
  }
  return reads == 1;
}

/// For each operand that can carry the condition of `limit`, its mask. Empty unless together they all can.
std::map<int, Expr> operand_masks(const Program &program, const CallGraph &graph, const Nest &nest,
                                  const LoopLimit &limit, Analyzer &analyzer) {
  const Function &function = program.functions[nest.function];
  const ExprSet pure(function.variables.begin(), function.variables.end());
  Expr mask = boolean(true);
  size_t fixed_at = 0;
  for (const LoopLimit &part : nest.limits) {
    if (part.condition == limit.condition) {
      if (!part.is_complete || !part.excess.defined() || !is_true(part.is_exact) || uses_any(part.excess, pure)) {
        return {};
      }
      mask = mask && likely(part.excess <= 0);
      fixed_at = std::max(fixed_at, part.fixed_at);
    }
  }
  auto is_limited = [&](const ReductionVariable &r) { return uses_variable(mask, r.variable); };
  if (std::ranges::count_if(nest.stage.reduction, is_limited) != 1) {
    return {};
  }
  const Expr &r = std::ranges::find_if(nest.stage.reduction, is_limited)->variable;
  std::map<int, Expr> masks;
  auto as_masked = [&](const Expr &read) {
    const int operand = graph.element_of(read).function;
    const auto along = std::ranges::find(indices_of(read), r);
    if (operand < 0 || operand == nest.function || along == indices_of(read).end() ||
        !serves_only(program, graph, operand, nest, fixed_at)) {
      return read;
    }
    masks[operand] = substitute(mask, {{r, program.functions[operand].variables[along - indices_of(read).begin()]}});
    return constant(read.type(), 0);
  };
  for (size_t i = 0; i < function.arrays.size(); i++) {
    const Expr term = term_of(with_value(nest.stage.values[i], limit.condition, limit.holds),
                              load(function.arrays[i], nest.stage.args));
    const Expr outside = term.defined() ? analyzer.simplify(rewrite(term, Op::Load, as_masked)) : Expr();
    if (!outside.defined() || !(is_constant(outside, 0) || as_float(outside) == 0.0)) {
      return {};
    }
  }
  return masks;
}

} // namespace

void drop_operand_masks(const Program &program, const CallGraph &graph, const Nest &nest, Stage &definition,
                        Analyzer &analyzer) {
  for (const LoopLimit &limit : nest.limits) {
    if (!nest.stage.schedule.matmul_loops.empty() && !operand_masks(program, graph, nest, limit, analyzer).empty()) {
      auto dropped = [&](const Expr &e) { return with_value(e, limit.condition, limit.holds); };
      std::ranges::transform(definition.values, definition.values.begin(), dropped);
      Expr rest = boolean(true);
      for (const Expr &part : conjuncts(definition.predicate)) {
        rest = part == limit.condition ? rest : rest && part;
      }
      definition.predicate = rest;
    }
  }
}

void add_operand_masks(const Program &program, const CallGraph &graph, int function, const Site &site,
                       Stage &definition, Analyzer &analyzer) {
  if (site.nest == nullptr || site.nest->stage.schedule.matmul_loops.empty()) {
    return;
  }
  ExprSet added;
  for (const LoopLimit &limit : site.nest->limits) {
    const std::map<int, Expr> masks = operand_masks(program, graph, *site.nest, limit, analyzer);
    if (masks.contains(function) && added.insert(limit.condition).second) {
      for (Expr &value : definition.values) {
        value = select(masks.at(function), value, constant(value.type(), 0));
      }
    }
  }
}

} // namespace sylvite::ir
