#include "ir/build.h"

#include <bit>
#include <limits>

#include "ir/support.h"
#include "tables/float_formats.h"

namespace sylvite::ir {

namespace {

double round_to(Type type, double value) {
  const FloatFormat *format = float_format(type);
  if (format == nullptr) {
    user_error("There is no type ", type, ". A float has 16, 32 or 64 bits, or is Float8E4M3() or Float8E5M2().");
  }
  return format->rounded(value);
}

const Expr &without_broadcast(Expr &&e) = delete;
const Expr &without_broadcast(const Expr &e) {
  return e.op() == Op::Broadcast ? e[0] : e;
}

/// Gives an integer constant the type of the operand beside it.
Expr matched(const Expr &e, Type type) {
  std::optional<int64_t> value = e.type() == type ? std::nullopt : as_int(e);
  return value && e.type() == Int(32) ? constant(type, *value) : e;
}

/// The operand that an identity such as x + 0 leaves, if there is one.
Expr identity_operand(Op op, const Expr &a, const Expr &b) {
  switch (op) {
  case Op::Add:
  case Op::Or:
    return is_constant(b, 0) ? a : is_constant(a, 0) ? b : Expr();
  case Op::Mul:
  case Op::And:
    return is_constant(b, 1) ? a : is_constant(a, 1) ? b : Expr();
  case Op::Sub:
    return is_constant(b, 0) ? a : Expr();
  case Op::Div:
    return is_constant(b, 1) ? a : Expr();
  default:
    return {};
  }
}

} // namespace

Expr constant(Type type, int64_t value) {
  if (type.is_float()) {
    return float_constant(type, static_cast<double>(value));
  }
  int spare = 64 - type.bits();
  uint64_t shifted = static_cast<uint64_t>(value) << spare;
  uint64_t bits = type.is_int() ? static_cast<uint64_t>(static_cast<int64_t>(shifted) >> spare) : shifted >> spare;
  return broadcast(make_node(Op::Constant, type.element_of(), {}, bits), type.lanes());
}

Expr float_constant(Type type, double value) {
  auto bits = std::bit_cast<uint64_t>(round_to(type, value));
  return broadcast(make_node(Op::Constant, type.element_of(), {}, bits), type.lanes());
}

Expr boolean(bool value) {
  return constant(Bool(), value ? 1 : 0);
}

Expr string_constant(const std::string &text) {
  return make_node(Op::String, Handle(), {}, 0, std::make_shared<Entity>(text, id_of_text(text)));
}

Expr type_min(Type type) {
  if (type.is_float()) {
    return float_constant(type, -std::numeric_limits<double>::infinity());
  }
  return constant(type, type.is_int() ? std::numeric_limits<int64_t>::min() >> (64 - type.bits()) : 0);
}

Expr type_max(Type type) {
  if (type.is_float()) {
    return float_constant(type, std::numeric_limits<double>::infinity());
  }
  return constant(type, type.is_int() ? std::numeric_limits<int64_t>::max() >> (64 - type.bits()) : -1);
}

std::optional<int64_t> as_int(const Expr &e) {
  if (!e.defined()) {
    return std::nullopt;
  }
  const Expr &scalar = without_broadcast(e);
  auto value = static_cast<int64_t>(scalar->payload);
  if (scalar.op() != Op::Constant || !(scalar.type().is_int() || (scalar.type().is_uint() && value >= 0))) {
    return std::nullopt;
  }
  return value;
}

std::optional<double> as_float(const Expr &e) {
  if (!e.defined() || without_broadcast(e).op() != Op::Constant || !e.type().is_float()) {
    return std::nullopt;
  }
  return std::bit_cast<double>(without_broadcast(e)->payload);
}

bool is_constant(const Expr &e, int64_t value) {
  return as_int(e) == value;
}

Expr binary(Op op, const Expr &a, const Expr &b) {
  internal_check(a.defined() && b.defined(), "an operator has an undefined operand");
  Expr left = matched(a, b.type());
  Expr right = matched(b, left.type());
  if (left.type() != right.type()) {
    internal_error("the operands ", a, " and ", b, " have the types ", a.type(), " and ", b.type());
  }
  if (Expr same = identity_operand(op, left, right); same.defined()) {
    return same;
  }
  bool compares = op >= Op::Equal && op <= Op::LessEqual;
  Type type = compares ? Bool(left.type().lanes()) : left.type();
  return make_node(op, type, {std::move(left), std::move(right)});
}

Expr operator!(const Expr &a) {
  return make_node(Op::Not, a.type(), {a});
}

Expr cast(Type type, const Expr &e) {
  if (e.type() == type) {
    return e;
  }
  std::optional<int64_t> value = as_int(e);
  if (value && type.can_represent(*value)) {
    return constant(type, *value);
  }
  return make_node(Op::Cast, type, {e});
}

Expr reinterpret(Type type, const Expr &e) {
  return e.type() == type ? e : make_node(Op::Reinterpret, type, {e});
}

Expr select(const Expr &condition, const Expr &if_true, const Expr &if_false) {
  Expr a = matched(if_true, if_false.type());
  Expr b = matched(if_false, a.type());
  internal_check(a.type() == b.type() && condition.type().is_bool(), "a select has mismatched types");
  return make_node(Op::Select, a.type(), {condition, a, b});
}

Expr likely(const Expr &e) {
  return e.op() == Op::Constant ? e : make_node(Op::Likely, e.type(), {e});
}

Expr math(MathFunction function, std::vector<Expr> operands) {
  Type type = operands.at(0).type();
  if (function == MathFunction::Abs && type.is_int()) {
    type = type.with_code(Type::UInt);
  }
  return make_node(Op::Math, type, std::move(operands), static_cast<uint64_t>(function));
}

Expr builtin(Builtin which) {
  return make_node(Op::Builtin, Int(32), {}, static_cast<uint64_t>(which));
}

Expr strictly(const Expr &e) {
  return make_node(e.op(), e.type(), e->operands, e->payload, e->entity, true);
}

Expr ramp(const Expr &base, const Expr &stride, int lanes) {
  return make_node(Op::Ramp, base.type().with_lanes(base.type().lanes() * lanes), {base, matched(stride, base.type())});
}

Expr broadcast(const Expr &e, int lanes) {
  return lanes == 1 ? e : make_node(Op::Broadcast, e.type().with_lanes(e.type().lanes() * lanes), {e});
}

Expr concat_lanes(std::vector<Expr> parts) {
  if (parts.size() == 1) {
    return parts[0];
  }
  int lanes = 0;
  for (const Expr &part : parts) {
    lanes += part.type().lanes();
  }
  Type type = parts.at(0).type().with_lanes(lanes);
  return make_node(Op::Concat, type, std::move(parts));
}

Expr slice_lanes(const Expr &vector, int first, int lanes) {
  if (lanes == vector.type().lanes()) {
    return vector;
  }
  return make_node(Op::Slice, vector.type().with_lanes(lanes), {vector}, static_cast<uint64_t>(first));
}

Expr load(const ArrayRef &array, std::vector<Expr> indices, const Expr &predicate, int alignment) {
  int lanes = predicate.defined() ? predicate.type().lanes() : 1;
  for (const Expr &index : indices) {
    lanes = std::max(lanes, index.type().lanes());
  }
  indices.push_back(predicate.defined() ? predicate : constant(Bool(lanes), 1));
  return make_node(Op::Load, array->type.with_lanes(lanes), std::move(indices), static_cast<uint64_t>(alignment),
                   array);
}

Expr address(const ArrayRef &array, std::vector<Expr> indices) {
  return make_node(Op::Address, Handle(), std::move(indices), 0, array);
}

std::span<const Expr> indices_of(const Expr &access) {
  return {access->operands.data(), access->operands.size() - (access.op() == Op::Load ? 1 : 0)};
}

Expr with_indices(const Expr &access, std::vector<Expr> indices) {
  if (access.op() == Op::Load) {
    indices.push_back(predicate_of(access));
  }
  return with_operands(access, std::move(indices));
}

Expr only_where(const Expr &read, const Expr &condition) {
  return load(read.array(), {indices_of(read).begin(), indices_of(read).end()}, predicate_of(read) && condition);
}

Stmt guarded(const Expr &condition, const Stmt &body) {
  return is_true(condition) || !body.defined() ? body : If{condition, body};
}

std::vector<Expr> conjuncts(const Expr &condition) {
  std::vector<Expr> found;
  ExprSet seen;
  for (std::vector<Expr> waiting{condition}; !waiting.empty();) {
    Expr next = std::move(waiting.back());
    waiting.pop_back();
    if (is_true(next) || !seen.insert(next).second) {
      continue;
    }
    if (next.op() == Op::And) {
      waiting.push_back(next[1]);
      waiting.push_back(next[0]);
    } else {
      found.push_back(next);
    }
  }
  return found;
}

Expr outer_of_fused(const Expr &fused, const Expr &inner_extent, const Expr &outer_extent) {
  if (as_int(inner_extent) || !as_int(outer_extent)) {
    return fused / inner_extent;
  }
  const Expr from_zero = make_node(Op::PromiseAtLeast, Int(32), {fused / inner_extent, 0});
  return make_node(Op::PromiseAtMost, Int(32), {from_zero, outer_extent - 1});
}

} // namespace sylvite::ir
