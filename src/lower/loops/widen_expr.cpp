#include "lower/loops/widen_expr.h"

#include <algorithm>

#include "arith/linear.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// The integer sum or product, folded if both are constants: a Ramp is dense only if its stride is a plain 1.
Expr folded(Op op, const Expr &a, const Expr &b) {
  Expr result = binary(op, a, b);
  return as_int(a) && as_int(b) ? linear_form(result).to_expr() : result;
}

} // namespace

LaneWidener::LaneWidener(const Expr &lane, int lanes) : lanes_(lanes) {
  bind(lane, ramp(0, 1, lanes));
}

void LaneWidener::bind(const Expr &variable, const Expr &value) {
  values_[variable] = value;
}

void LaneWidener::unbind(const Expr &variable) {
  values_.erase(variable);
}

Expr LaneWidener::as_vector(const Expr &e) const {
  return e.type().is_scalar() ? broadcast(e, lanes_) : e;
}

ExprMap<Expr> LaneWidener::values_in_lane(int lane) const {
  ExprMap<Expr> scalars;
  for (const auto &[variable, value] : values_) {
    scalars[variable] = value.op() == Op::Ramp ? value[0] + value[1] * lane : slice_lanes(value, lane);
  }
  return scalars;
}

Expr LaneWidener::widen(const Expr &e, const Expr &mask) const {
  ExprMap<Expr> done;
  return e->has_effects ? lane_by_lane(e, mask) : widen(e, mask, done);
}

Expr LaneWidener::widen(const Expr &e, const Expr &mask, ExprMap<Expr> &done) const {
  if (e->operands.empty()) {
    auto found = values_.find(e);
    return found == values_.end() ? e : found->second;
  }
  if (auto known = done.find(e); known != done.end()) {
    return known->second;
  }
  std::vector<Expr> operands;
  operands.reserve(e->operands.size());
  for (const Expr &operand : e->operands) {
    operands.push_back(widen(operand, mask, done));
  }
  return done[e] = widen_node(e, std::move(operands), mask);
}

Expr LaneWidener::widen_node(const Expr &e, std::vector<Expr> operands, const Expr &mask) const {
  if (std::all_of(operands.begin(), operands.end(), [](const Expr &operand) { return operand.type().is_scalar(); })) {
    return with_operands(e, std::move(operands));
  }
  Op op = e.op();
  if (op == Op::Call || op == Op::Branch || op == Op::Address) {
    return lane_by_lane(e, mask);
  }
  if (Expr evenly_spaced = as_ramp(e, operands); evenly_spaced.defined()) {
    return evenly_spaced;
  }
  for (size_t i = op == Op::Select ? 1 : 0; i < operands.size(); i++) {
    operands[i] = as_vector(operands[i]);
  }
  if (op == Op::Load && mask.defined()) {
    operands.back() = mask && operands.back();
  }
  return make_node(op, e.type().with_lanes(lanes_), std::move(operands), e->payload, e->entity, e->strict);
}

Expr LaneWidener::as_ramp(const Expr &e, const std::vector<Expr> &operands) const {
  auto is_regular = [](const Expr &operand) { return operand.type().is_scalar() || operand.op() == Op::Ramp; };
  if (!is_index_type(e.type()) || !std::all_of(operands.begin(), operands.end(), is_regular)) {
    return {};
  }
  auto base = [&](size_t i) { return operands[i].op() == Op::Ramp ? operands[i][0] : operands[i]; };
  auto stride = [&](size_t i) { return operands[i].op() == Op::Ramp ? operands[i][1] : constant(e.type(), 0); };
  auto make = [&](const Expr &first, const Expr &step) {
    return is_constant(step, 0) ? first : ramp(first, step, lanes_);
  };
  switch (e.op()) {
  case Op::Add:
  case Op::Sub:
    return make(binary(e.op(), base(0), base(1)), folded(e.op(), stride(0), stride(1)));
  case Op::Mul: {
    size_t factor = operands[0].type().is_scalar() ? 0 : 1;
    return operands[factor].type().is_scalar()
               ? make(base(0) * base(1), folded(Op::Mul, stride(1 - factor), base(factor)))
               : Expr();
  }
  case Op::Cast:
    return e.type() == Int(64) ? make(cast(e.type(), base(0)), cast(e.type(), stride(0))) : Expr();
  default:
    return {};
  }
}

Expr LaneWidener::lane_by_lane(const Expr &e, const Expr &mask) const {
  std::vector<Expr> parts;
  for (int lane = 0; lane < lanes_; lane++) {
    Expr part = substitute(e, values_in_lane(lane));
    if (e->has_effects) {
      // Lanes that are alike must still each have their effect.
      auto set_apart = [&](const Expr &node) {
        bool is_effect = node.op() == Op::Print || (node.op() == Op::Call && node->payload != 0);
        uint64_t number = node->payload + (static_cast<uint64_t>(lane) << 48);
        return is_effect ? make_node(node.op(), node.type(), node->operands, number, node->entity) : node;
      };
      part = rewrite(part, [](const Expr &node) { return node->has_effects; }, set_apart);
    }
    if (mask.defined()) {
      Expr zero = e.type().is_handle() ? reinterpret(e.type(), constant(UInt(64), 0)) : constant(e.type(), 0);
      part = make_node(Op::Branch, e.type(), {slice_lanes(mask, lane), part, zero});
    }
    parts.push_back(part);
  }
  return concat_lanes(std::move(parts));
}

Expr reduce_lanes(Op op, const Expr &vector) {
  int lanes = vector.type().lanes();
  if (lanes == 1) {
    return vector;
  }
  int half = lanes / 2;
  Expr reduced = reduce_lanes(op, binary(op, slice_lanes(vector, 0, half), slice_lanes(vector, half, half)));
  return lanes % 2 == 0 ? reduced : binary(op, reduced, slice_lanes(vector, lanes - 1));
}

} // namespace sylvite::ir
