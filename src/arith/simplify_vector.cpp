// Vectors. Arithmetic on Ramps and Broadcasts moves to their scalars, where the other rules apply.
#include "arith/range.h"
#include "arith/simplify.h"
#include "ir/build.h"

namespace sylvite::ir {

namespace {

bool is_scalar_broadcast(const Expr &e) {
  return e.op() == Op::Broadcast && e[0].type().is_scalar();
}

/// An integer vector whose lanes are evenly spaced.
struct Line {
  Expr base, stride;

  Expr lane(int index) const { return base + stride * constant(base.type(), index); }
};

std::optional<Line> as_line(const Expr &e) {
  if (!e.type().is_int_or_uint() || e.type().is_bool()) {
    return std::nullopt;
  }
  if (is_scalar_broadcast(e)) {
    return Line{e[0], constant(e[0].type(), 0)};
  }
  if (e.op() == Op::Ramp && e[0].type().is_scalar()) {
    return Line{e[0], e[1]};
  }
  return std::nullopt;
}

Expr make_line(Context &context, const Expr &base, const Expr &stride, int lanes) {
  return simplify(context, lanes == 1 ? base : ramp(base, stride, lanes));
}

Expr simplify_slice(Context &context, const Expr &e) {
  const Expr &vector = e[0];
  int first = static_cast<int>(e->payload);
  int lanes = e.type().lanes();
  if (is_scalar_broadcast(vector)) {
    return broadcast(vector[0], lanes);
  }
  if (std::optional<Line> line = as_line(vector)) {
    return make_line(context, line->lane(first), line->stride, lanes);
  }
  if (vector.op() == Op::Slice) {
    return simplify(context, slice_lanes(vector[0], first + static_cast<int>(vector->payload), lanes));
  }
  if (vector.op() == Op::Concat) {
    for (const Expr &part : vector->operands) {
      if (first >= 0 && first + lanes <= part.type().lanes()) {
        return simplify(context, slice_lanes(part, first, lanes));
      }
      first -= part.type().lanes();
    }
  }
  return {};
}

Expr divide_line(Context &context, Op op, const Line &line, const Expr &divisor, int lanes) {
  int64_t number = as_int(divisor).value_or(0);
  if (number <= 0) {
    return {};
  }
  if (alignment_of(context, line.stride).is_multiple_of(number)) {
    return make_line(context, binary(op, line.base, divisor), binary(op, line.stride, divisor), lanes);
  }
  Expr first = simplify(context, line.base / divisor);
  if (first != simplify(context, line.lane(lanes - 1) / divisor)) {
    return {};
  }
  return op == Op::Div ? broadcast(first, lanes) : make_line(context, line.base % divisor, line.stride, lanes);
}

/// Whether a comparison holds in all lanes or in none. It is enough to look at the first and the last.
std::optional<int64_t> compare_lines(Context &context, Op op, const Line &a, const Line &b, int lanes) {
  std::optional<int64_t> first = as_int(simplify(context, binary(op, a.base, b.base)));
  bool agree = first && first == as_int(simplify(context, binary(op, a.lane(lanes - 1), b.lane(lanes - 1))));
  return agree ? first : std::nullopt;
}

/// The rules that need lanes which never wrap around.
Expr combine_index_lines(Context &context, const Expr &e, const Line &a, const Line &b) {
  int lanes = e.type().lanes();
  switch (e.op()) {
  case Op::Div:
  case Op::Mod:
    return is_constant(b.stride, 0) ? divide_line(context, e.op(), a, b.base, lanes) : Expr();
  case Op::Less:
  case Op::LessEqual: {
    std::optional<int64_t> known = compare_lines(context, e.op(), a, b, lanes);
    return known ? constant(e.type(), *known) : Expr();
  }
  case Op::Min:
  case Op::Max:
    if (compare_lines(context, Op::LessEqual, a, b, lanes) == 1) {
      return e[e.op() == Op::Min ? 0 : 1];
    }
    return compare_lines(context, Op::LessEqual, b, a, lanes) == 1 ? e[e.op() == Op::Min ? 1 : 0] : Expr();
  default:
    return {};
  }
}

Expr combine_lines(Context &context, const Expr &e, const Line &a, const Line &b) {
  int lanes = e.type().lanes();
  if (e.op() == Op::Add || e.op() == Op::Sub) {
    return make_line(context, binary(e.op(), a.base, b.base), binary(e.op(), a.stride, b.stride), lanes);
  }
  if (e.op() == Op::Mul && (is_constant(a.stride, 0) || is_constant(b.stride, 0))) {
    return make_line(context, a.base * b.base, is_constant(b.stride, 0) ? a.stride * b.base : b.stride * a.base, lanes);
  }
  return is_index_type(a.base.type()) ? combine_index_lines(context, e, a, b) : Expr();
}

} // namespace

Expr simplify_vector(Context &context, const Expr &e) {
  int lanes = e.type().lanes();
  if (e.op() == Op::Slice) {
    return simplify_slice(context, e);
  }
  if (e.op() == Op::Ramp) {
    return is_constant(e[1], 0) && e[0].type().is_scalar() ? broadcast(e[0], lanes) : e;
  }
  bool is_lanewise =
      (e.op() >= Op::Math && e.op() <= Op::ShiftRight) || (e.op() >= Op::Likely && e.op() <= Op::PromiseAtMost);
  if (!is_lanewise || e[0].type().lanes() != lanes) {
    return {};
  }
  if (std::all_of(e->operands.begin(), e->operands.end(), is_scalar_broadcast)) {
    std::vector<Expr> scalars;
    scalars.reserve(e->operands.size());
    for (const Expr &operand : e->operands) {
      scalars.push_back(operand[0]);
    }
    Expr scalar = make_node(e.op(), e.type().element_of(), std::move(scalars), e->payload, e->entity, e->strict);
    return broadcast(simplify(context, scalar), lanes);
  }
  std::optional<Line> a = as_line(e[0]);
  if (a && e.op() == Op::Cast && a->base.type() == Int(32) && e.type().element_of() == Int(64)) {
    return make_line(context, cast(Int(64), a->base), cast(Int(64), a->stride), lanes);
  }
  std::optional<Line> b = e->operands.size() == 2 ? as_line(e[1]) : std::nullopt;
  return a && b ? combine_lines(context, e, *a, *b) : Expr();
}

} // namespace sylvite::ir
