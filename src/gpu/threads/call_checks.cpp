#include "gpu/threads/call_checks.h"

#include "arith/linear.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

ExprSet kernel_variables(const Launch &launch) {
  ExprSet variables;
  for (size_t axis = 0; axis < 3; axis++) {
    variables.insert({launch.blocks[axis].variable, launch.threads[axis].variable});
  }
  visit(launch.body, [&](const Stmt &s) {
    if (s.kind() == StmtKind::For || s.kind() == StmtKind::Let) {
      variables.insert(s.kind() == StmtKind::For ? s.as<For>()->variable : s.as<Let>()->variable);
    }
    return true;
  });
  return variables;
}

CallChecks::CallChecks(const Launch &launch, const Layouts &layouts, Analyzer &analyzer)
    : layouts_(layouts), analyzer_(analyzer), kernel_variables_(kernel_variables(launch)), condition_(boolean(true)),
      checks_{launch.checks} {}

bool CallChecks::is_uniform(const Expr &e) const {
  return !e->reads_memory && !uses_any(e, kernel_variables_);
}

std::pair<Expr, Expr> CallChecks::split(const Expr &value) const {
  Linear uniform = linear_form(analyzer_.simplify(without_likely(value)));
  Linear varying{uniform.type, 0, {}};
  std::erase_if(uniform.terms, [&](const Linear::Term &term) {
    if (!is_uniform(term.atom)) {
      varying.terms.push_back(term);
    }
    return !is_uniform(term.atom);
  });
  return {uniform.to_expr(), varying.to_expr()};
}

void CallChecks::require(const Expr &condition, std::vector<Expr> message) {
  Expr holds = is_true(condition_) ? condition : !condition_ || condition;
  if (!analyzer_.can_prove(condition) && checked_.insert(holds).second) {
    checks_.emplace_back(Assert{holds, sylvite_error_code_constraint_violated, std::move(message)});
  }
}

bool CallChecks::require_multiple(const Expr &value, int n, const std::string &message) {
  auto [uniform, varying] = split(value);
  if (!analyzer_.alignment(varying).is_multiple_of(n) || analyzer_.can_prove(not_equal(uniform % n, 0))) {
    return false;
  }
  require(equal(uniform % n, 0), {string_constant(message)});
  return true;
}

bool CallChecks::require_aligned(const Expr &access, int bytes, const std::string &why) {
  const Layout &layout = layouts_.of(access);
  const std::string &name = access->entity->name;
  int lanes = bytes / access.array()->type.bytes();
  // Nothing is copied from an empty buffer, whatever its strides.
  Expr is_empty = boolean(false);
  for (const Layout::Dimension &dimension : layout.dimensions) {
    is_empty = is_uniform(dimension.extent) ? is_empty || dimension.extent <= 0 : is_empty;
  }
  std::vector<Expr> first;
  for (size_t d = 0; d < layout.dimensions.size(); d++) {
    const auto &[extent, stride] = layout.dimensions[d];
    auto [uniform, varying] = split(access[d]);
    first.push_back(uniform);
    if (analyzer_.alignment(varying * stride).is_multiple_of(lanes)) {
      continue;
    }
    if (as_int(stride) || !is_uniform(stride)) {
      return false;
    }
    require(equal(stride % lanes, 0) || extent <= 1 || is_empty,
            {string_constant(concat("The stride of ", name, " in dimension ", d, " is ")), stride,
             string_constant(concat(", which is not a multiple of ", lanes, " elements. ", why))});
  }
  Expr start = address(access.array(), first);
  if (layout.alignment % bytes == 0) {
    Alignment offset = analyzer_.alignment(analyzer_.simplify(layouts_.offset(start)));
    if (offset.modulus % lanes == 0) {
      return offset.remainder % lanes == 0;
    }
  }
  require(
      equal(reinterpret(UInt(64), start) % bytes, 0) || is_empty,
      {string_constant(concat("The part of ", name, " that is copied is not aligned to ", bytes, " bytes. ", why))});
  return true;
}

Expr CallChecks::narrow(const Expr &condition) {
  Expr outer = condition_;
  for (const Expr &part : conjuncts(without_likely(condition))) {
    condition_ = is_uniform(part) ? condition_ && part : condition_;
  }
  return outer;
}

} // namespace sylvite::ir
