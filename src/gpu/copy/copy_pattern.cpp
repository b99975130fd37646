#include "gpu/copy/copy_pattern.h"

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// -0.0 is not what zero fill writes.
bool is_all_zero_bits(const Expr &e) {
  return e.op() == Op::Constant && e->payload == 0;
}

} // namespace

std::string copy_by_elements(const Array &target, bool is_spread) {
  const int bytes = target.type.bytes();
  const std::string copy = concat("gpu_copy(", bytes, ")");
  if (target.memory == MemoryType::GPUSharedAsync && bytes < 4) {
    return concat("store ", target.name, " in GPUShared", is_spread ? " with " + copy : "");
  }
  return is_spread ? "use " + copy : concat("do not vectorize ", target.name);
}

GuardedStore match_store(const Stmt &s) {
  GuardedStore match{nullptr, boolean(true)};
  const Stmt *inner = &s;
  while (inner->as<If>() != nullptr && !inner->as<If>()->else_case.defined()) {
    match.guard = match.guard && inner->as<If>()->condition;
    inner = &inner->as<If>()->then_case;
  }
  match.store = inner->as<Store>();
  return match;
}

Expr match_copy_source(const Expr &value, Analyzer &analyzer) {
  Expr condition = boolean(true);
  Expr source = value;
  while (source.op() != Op::Load) {
    bool chooses = source.op() == Op::Select && !source[0]->reads_memory;
    bool keeps_bits = source.op() == Op::Likely || source.op() == Op::Reinterpret ||
                      (source.op() == Op::Cast && source.type().is_int_or_uint() && source[0].type().is_int_or_uint() &&
                       source.type().bits() == source[0].type().bits());
    if (chooses && is_all_zero_bits(source[2])) {
      condition = condition && source[0];
      source = Expr(source[1]);
    } else if (chooses && is_all_zero_bits(source[1])) {
      condition = condition && !source[0];
      source = Expr(source[2]);
    } else if (keeps_bits) {
      source = Expr(source[0]);
    } else {
      return {};
    }
  }
  // Where the condition holds, the clamps of a boundary condition do nothing. An address is computed either
  // way, so a read inside it keeps its own guard.
  condition = analyzer.simplify(predicate_of(source) && condition);
  Analyzer::Scope holds = analyzer.assume(without_likely(condition));
  std::vector<Expr> indices;
  for (const Expr &index : indices_of(source)) {
    Expr plain = analyzer.simplify_speculated(without_likely(index));
    indices.push_back(contains_op(plain, Op::Min) || contains_op(plain, Op::Max) ? analyzer.simplify_speculated(index)
                                                                                 : plain);
  }
  return load(source.array(), std::move(indices), condition);
}

} // namespace sylvite::ir
