#include "lang/algorithm/coercion.h"

#include <algorithm>

#include "arith/analyzer.h"
#include "arith/evaluate.h"

namespace sylvite::ir {

namespace {

Type common_type(Type a, Type b) {
  if (a.is_float() != b.is_float()) {
    return a.is_float() ? a : b;
  }
  const int bits = std::max(a.bits(), b.bits());
  if (a.is_float()) {
    // Neither 16-bit float holds the other.
    return Float(std::max(bits, 32));
  }
  return a.is_uint() && b.is_uint() ? UInt(bits) : Int(bits);
}

bool is_signed_constant(const Expr &e) {
  return e.op() == Op::Constant && e.type().is_int();
}

bool is_proved_to_fit(Type type, const Expr &e) {
  ConstantRange range;
  run_on_large_stack([&] { range = Analyzer().range(e); });
  if (!range.min || !range.max) {
    return false;
  }
  // A float that holds both ends must also hold what lies between.
  const int64_t limit = type.is_bfloat()    ? 1 << 8
                        : type.bits() == 16 ? 1 << 11
                        : type.bits() == 32 ? 1 << 24
                                            : int64_t{1} << 53;
  return type.is_float() ? *range.min >= -limit && *range.max <= limit
                         : type.can_represent(*range.min) && type.can_represent(*range.max);
}

} // namespace

Expr convert(Type type, const Expr &e) {
  if (e.op() == Op::Undefined) {
    return make_node(Op::Undefined, type, {});
  }
  const Expr converted = cast(type, e);
  const Expr folded = converted.op() == Op::Cast && e.op() == Op::Constant ? fold(converted) : Expr();
  return folded.defined() ? folded : converted;
}

Expr literal_beside(const sylvite::Expr &other, int value, std::string_view user) {
  const Type type = unwrap(other, user).type();
  if (type.is_handle() ? value != 0 : !type.can_represent(int64_t{value})) {
    user_error("The constant ", value, " in ", user, " takes the type of the other operand, and a ", type,
               " cannot hold it. Cast that operand to a wider type.");
  }
  return type.is_handle() ? reinterpret(type, constant(UInt(64), 0)) : constant(type, value);
}

std::pair<Expr, Expr> match_types(const sylvite::Expr &a, const sylvite::Expr &b, std::string_view user) {
  const Expr left = unwrap(a, user);
  const Expr right = unwrap(b, user);
  if (left.type().is_handle() || right.type().is_handle()) {
    user_error(user, " takes numbers, but was given a handle. Use reinterpret<uint64_t>() for its address.");
  }
  if (left.type() == right.type()) {
    return {left, right};
  }
  const Type type = common_type(left.type(), right.type());
  return {convert(type, left), convert(type, right)};
}

std::pair<Expr, Expr> match_constants(const sylvite::Expr &a, const sylvite::Expr &b, std::string_view user) {
  Expr left = unwrap(a, user);
  Expr right = unwrap(b, user);
  if (is_signed_constant(left) && !right.type().is_handle()) {
    left = convert(right.type(), left);
  } else if (is_signed_constant(right) && !left.type().is_handle()) {
    right = convert(left.type(), right);
  }
  if (left.type() != right.type()) {
    user_error("The values in ", user, " must have one type, but are a ", left.type(), " and a ", right.type(),
               ". Cast one of them.");
  }
  return {left, right};
}

std::vector<Expr> match_constants(const std::vector<sylvite::Expr> &values, std::string_view user) {
  std::vector<Expr> matched = unwrap(values, user);
  const auto typed = std::find_if_not(matched.begin(), matched.end(), is_signed_constant);
  for (size_t i = 0; i < matched.size(); i++) {
    matched[i] = match_constants(values[i], typed != matched.end() ? wrap(*typed) : values.back(), user).first;
  }
  return matched;
}

Expr lossless_cast(Type type, const Expr &e) {
  if (type.can_represent(e.type())) {
    return convert(type, e);
  }
  if (e.op() == Op::Cast && e.type().can_represent(e[0].type()) && type.can_represent(e[0].type())) {
    return convert(type, e[0]);
  }
  if (e.op() == Op::Constant) {
    const std::optional<double> real = as_float(e);
    const bool fits = real                ? type.can_represent(*real)
                      : e.type().is_int() ? type.can_represent(*as_int(e))
                                          : type.can_represent(e->payload);
    return fits ? convert(type, e) : Expr();
  }
  return e.type().is_int_or_uint() && is_proved_to_fit(type, e) ? convert(type, e) : Expr();
}

Expr integer_operand(const sylvite::Expr &e, std::string_view user) {
  Expr operand = unwrap(e, user);
  if (!operand.type().is_int_or_uint()) {
    user_error(user, " takes integers, but was given a ", operand.type(), ".");
  }
  return operand;
}

Expr bool_operand(const sylvite::Expr &e, std::string_view user) {
  Expr operand = unwrap(e, user);
  if (!operand.type().is_bool()) {
    user_error(user, " takes a bool, but was given a ", operand.type(), ". Compare it with 0.");
  }
  return operand;
}

} // namespace sylvite::ir
