#include "lang/algorithm/coercion.h"

#include <algorithm>

#include "arith/analyzer.h"
#include "arith/evaluate.h"
#include "tables/float_formats.h"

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
  const int64_t limit = type.is_float() ? int64_t{1} << float_format(type)->significand_bits : 0;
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

Expr constant_as(Type type, const Expr &value, std::string_view user) {
  Expr converted = type.is_handle() ? Expr() : lossless_cast(type, value);
  if (!converted.defined()) {
    user_error("The constant ", value, " in ", user, " takes the type of the other operand, and a ", type,
               " cannot hold it. Cast that operand to a wider type.");
  }
  return converted;
}

Expr literal_beside(const sylvite::Expr &other, int value, std::string_view user) {
  const Type type = unwrap(other, user).type();
  return type.is_handle() && value == 0 ? reinterpret(type, constant(UInt(64), 0)) : constant_as(type, value, user);
}

Expr checked_int(const sylvite::Expr &e, const std::string &what) {
  const Expr value = unwrap(e, what);
  if (Int(32).can_represent(value.type())) {
    return convert(Int(32), value);
  }
  if (value.op() != Op::Constant && !value.type().is_handle()) {
    return make_node(Op::Cast, Int(32), {value}, 1);
  }
  Expr converted = value.type().is_handle() ? Expr() : lossless_cast(Int(32), value);
  if (!converted.defined()) {
    user_error(what, " is ", value, ", which an int32 cannot hold.");
  }
  return converted;
}

Expr compare(Op op, const sylvite::Expr &a, const sylvite::Expr &b, std::string_view user) {
  const auto [left, right] = match_types(a, b, user);
  const bool is_left_unsigned = a.type().is_uint();
  const Expr natural = unwrap(is_left_unsigned ? a : b), other = unwrap(is_left_unsigned ? b : a);
  if (!left.type().is_int() || !natural.type().is_uint() || left.type().can_represent(natural.type())) {
    return binary(op, left, right);
  }
  // A negative number is less than any unsigned one, and the others compare as unsigned.
  const Type type = natural.type();
  const Expr as_unsigned = binary(op, convert(type, unwrap(a)), convert(type, unwrap(b)));
  const bool holds_if_negative = op == Op::NotEqual || (op != Op::Equal && !is_left_unsigned);
  return holds_if_negative ? other < 0 || as_unsigned : other >= 0 && as_unsigned;
}

Type counting_type(Type type) {
  return type.is_bool() ? Int(32) : type;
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
  const bool left_gives_way =
      is_signed_constant(left) && (!is_signed_constant(right) || right.type().can_represent(*as_int(left)));
  if (left_gives_way && !right.type().is_handle()) {
    left = constant_as(right.type(), left, user);
  } else if (is_signed_constant(right) && !left.type().is_handle()) {
    right = constant_as(left.type(), right, user);
  }
  if (left.type() != right.type()) {
    user_error("The values in ", user, " must have one type, but are a ", left.type(), " and a ", right.type(),
               ". Cast one of them.");
  }
  return {left, right};
}

std::vector<Expr> match_constants(const std::vector<sylvite::Expr> &values, std::string_view user) {
  std::vector<Expr> matched = unwrap(values, user);
  Expr typed;
  for (const Expr &value : matched) {
    const bool outranks =
        !typed.defined() ||
        (is_signed_constant(typed) && (!is_signed_constant(value) || value.type().bits() >= typed.type().bits()));
    typed = outranks ? value : typed;
  }
  for (size_t i = 0; i < matched.size(); i++) {
    matched[i] = match_constants(values[i], wrap(typed), user).first;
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
