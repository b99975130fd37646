#include "gpu/threads/evaluate_on_host.h"

#include <algorithm>

#include "arith/data.h"
#include "arith/linear.h"
#include "gpu/threads/call_checks.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// Each is a parameter, and those make a launch slower. Exact floats go to the host however many there are.
constexpr size_t most_host_values = 48;

class HostEvaluator {
public:
  HostEvaluator(const Launch &launch, Symbols &symbols, Analyzer &analyzer)
      : symbols_(symbols), analyzer_(analyzer), varying_(kernel_variables(launch)) {
    for (const TensorMap &map : launch.tensor_maps) {
      varying_.insert(map.variable);
    }
  }

  Stmt evaluate(Launch launch) {
    {
      Analyzer::Scope known = analyzer_.enter(launch);
      launch.body = in_stmt(launch.body);
    }
    Stmt result = std::move(launch);
    for (size_t i = lets_.size(); i-- > 0;) {
      result = Let{lets_[i].first, lets_[i].second, result};
    }
    return result;
  }

private:
  Stmt in_stmt(const Stmt &s) {
    const Stmt own =
        map_children(s, [](const Stmt &child) { return child; }, [&](const Expr &e) { return in_expr(e); });
    Analyzer::Scope known = analyzer_.enter(s);
    return map_children(own, [&](const Stmt &child) { return in_stmt(child); });
  }

  bool is_uniform(const Expr &e) {
    if (e->operands.empty()) {
      return !varying_.contains(e);
    }
    if (e->reads_memory || e->has_effects || e.op() == Op::Address || e.op() == Op::Call) {
      return false;
    }
    if (const auto known = is_uniform_.find(e); known != is_uniform_.end()) {
      return known->second;
    }
    const bool all = std::ranges::all_of(e->operands, [&](const Expr &operand) { return is_uniform(operand); });
    return is_uniform_[e] = all;
  }

  /// Not what one instruction does as well, such as a comparison or a sum with a constant.
  static bool is_worth_passing(const Expr &e) {
    if (e.type().is_vector() || e.type().is_bool() || e.type().is_handle() || e->operands.empty()) {
      return false;
    }
    const bool is_cheap =
        e.op() == Op::Reinterpret || ((e.op() == Op::Add || e.op() == Op::Sub || e.op() == Op::Mul) && as_int(e[1]));
    return !is_cheap;
  }

  Expr on_host(const Expr &e) {
    const auto [known, is_new] = variables_.try_emplace(e);
    if (is_new) {
      known->second = lets_.emplace_back(symbols_.variable("uniform", e.type()), e).first;
    }
    // Without a mark, the variable would pass for a coordinate, which never overflows.
    return is_data(e) && is_index_type(e.type()) ? data_mark(known->second) : known->second;
  }

  bool has_room() const { return lets_.size() < most_host_values; }

  Expr in_expr(const Expr &e) {
    if (e->operands.empty()) {
      return e;
    }
    if (const auto known = done_.find(e); known != done_.end()) {
      return known->second;
    }
    const bool is_exact_float = e->strict && e.type().is_float() && (e.op() == Op::Div || e.op() == Op::Math);
    if (is_uniform(e) && is_worth_passing(e) && (has_room() || is_exact_float || variables_.contains(e))) {
      return done_[e] = on_host(e);
    }
    Expr result = e.type() != Int(32) || is_uniform(e) ? Expr() : is_sum(e) ? in_sum(e) : in_division(e);
    if (!result.defined()) {
      std::vector<Expr> operands = e->operands;
      std::ranges::for_each(operands, [&](Expr &operand) { operand = in_expr(operand); });
      result = with_operands(e, std::move(operands));
    }
    return done_[e] = result;
  }

  /// Gathers a sum's uniform terms. The constant stays, so that neighbours share the rest.
  Expr in_sum(const Expr &e) {
    Linear rest = is_data(e) ? Linear() : short_form(e), uniform;
    std::erase_if(rest.terms, [&](const Linear::Term &term) {
      return is_uniform(term.atom) && (uniform.terms.push_back(term), true);
    });
    if (uniform.terms.size() < 2 || !(has_room() || variables_.contains(uniform.to_expr()))) {
      return {};
    }
    const int64_t offset = std::exchange(rest.constant, 0);
    return on_host(uniform.to_expr()) + in_expr(rest.to_expr()) + constant(Int(32), offset);
  }

  /// With 2^(s - 31) the least power of two that is not below d, n / d is n * ceil(2^s / d) >> s for each n below 2^31.
  Expr in_division(const Expr &e) {
    if ((e.op() != Op::Div && e.op() != Op::Mod) || as_int(e[1]) || !is_uniform(e[1]) || !has_room() ||
        !(analyzer_.range(e[0]).min >= 0)) {
      return {};
    }
    const bool is_positive = analyzer_.can_prove(e[1] > 0);
    const Expr wide = cast(Int(64), e[1]);
    const Expr divisor = cast(UInt(64), max(is_positive ? wide : max(wide, 0 - wide), 1));
    const Expr shift = 95 - math(MathFunction::CountLeadingZeros, {divisor - 1});
    const Expr factor = (binary(Op::ShiftLeft, constant(UInt(64), 1), shift) + divisor - 1) / divisor;
    const Expr dividend = in_expr(e[0]);
    const Expr product = cast(UInt(64), cast(UInt(32), dividend)) * cast(UInt(64), on_host(cast(UInt(32), factor)));
    Expr quotient = cast(Int(32), binary(Op::ShiftRight, product, binary(Op::BitAnd, on_host(shift), 63)));
    quotient = is_positive ? quotient : quotient * on_host(clamp(e[1], -1, 1));
    const Expr remainder = dividend - quotient * in_expr(e[1]);
    return e.op() == Op::Div ? quotient : is_positive ? remainder : select(equal(in_expr(e[1]), 0), 0, remainder);
  }

  Symbols &symbols_;
  Analyzer &analyzer_;
  ExprSet varying_;
  ExprMap<bool> is_uniform_;
  ExprMap<Expr> done_, variables_;
  std::vector<std::pair<Expr, Expr>> lets_;
};

Stmt with_host_values(const Stmt &s, Symbols &symbols, Analyzer &analyzer) {
  if (const auto *launch = s.as<Launch>()) {
    return HostEvaluator(*launch, symbols, analyzer).evaluate(*launch);
  }
  if (!contains(s, StmtKind::Launch)) {
    return s;
  }
  const auto *branch = s.as<If>();
  const bool is_guard = branch != nullptr && !branch->else_case.defined();
  Analyzer::Scope known = is_guard ? analyzer.assume(branch->condition) : analyzer.enter(s);
  return map_children(s, [&](const Stmt &child) { return with_host_values(child, symbols, analyzer); });
}

} // namespace

void evaluate_on_host(Module &module) {
  Analyzer analyzer;
  module.body = with_host_values(module.body, module.program.symbols, analyzer);
}

} // namespace sylvite::ir
