#include "arith/interval.h"

#include <cmath>

#include "arith/bounds.h"
#include "arith/range.h"
#include "arith/simplify.h"
#include "ir/build.h"

namespace sylvite::ir {

namespace {

/// Applies the operation of one node to the ends of Intervals.
class Operation {
public:
  Operation(Context &context, const Expr &e) : context_(context), e_(e), type_(e.type()) {}

  Interval of_binary(const Interval &a, const Interval &b) {
    switch (e_.op()) {
    case Op::Min:
    case Op::And:
      return {at(a.min, b.min), either(a.max, b.max)};
    case Op::Max:
    case Op::Or:
      return {either(a.min, b.min), at(a.max, b.max)};
    case Op::Less:
    case Op::LessEqual:
      // A NaN lies in no Interval, and makes any comparison false.
      return e_[0].type().is_float() ? anything() : filled({at(a.max, b.min), at(a.min, b.max)});
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Div:
      return of_arithmetic(a, b);
    case Op::Mod:
      return of_remainder(a, b);
    case Op::ShiftRight:
      if (b.is_point()) {
        return filled({at(a.min, b.min), at(greatest(a), b.min)});
      }
      break;
    case Op::ShiftLeft:
      if (int64_t count = as_int(b.min).value_or(-1);
          b.is_point() && count >= 0 && count < 62 && (range(a) * Range::point(int64_t{1} << count)).fits(type_)) {
        return filled({at(a.min, b.min), at(a.max, b.min)});
      }
      break;
    case Op::BitAnd:
      if (range(a).min >= 0 || range(b).min >= 0) {
        Expr greatest = either(Op::Min, range(a).min >= 0 ? a.max : Expr(), range(b).min >= 0 ? b.max : Expr());
        return {constant(type_, 0), greatest};
      }
      break;
    default:
      break;
    }
    return is_comparison(e_) ? anything() : interval_of_range(constant_result(a, b), type_);
  }

  Interval of_cast(const Interval &a) {
    Type source = e_[0].type();
    if (type_.is_handle() || source.is_handle()) {
      return {};
    }
    if (source.is_float()) {
      return type_.is_bool() ? anything() : filled({at(a.min), at(a.max)});
    }
    Range values = range_of_interval(context_, a, source);
    if (!type_.is_float() && !values.fits(type_, source)) {
      return anything();
    }
    Interval result{at(a.min), at(a.max)};
    return type_.is_float() ? result : filled(result);
  }

  Interval of_math(const Interval &a) {
    auto number = [&](double value) { return float_constant(type_, value); };
    switch (static_cast<MathFunction>(e_->payload)) {
    case MathFunction::Floor:
    case MathFunction::Ceil:
    case MathFunction::Round:
    case MathFunction::Trunc:
      return {at(a.min), at(a.max)};
    case MathFunction::Negate:
      return {at(a.max), at(a.min)};
    case MathFunction::Sqrt:
      return {either(Op::Max, at(both(Op::Max, a.min, number(0))), number(0)), at(a.max)};
    case MathFunction::Exp:
      return with_slack({a.min.defined() ? at(a.min) : number(0), at(a.max)});
    case MathFunction::Log: {
      const Expr least = both(Op::Max, a.min, number(0));
      return with_slack({as_float(least) == 0.0 ? Expr() : at(least), at(a.max)});
    }
    case MathFunction::Sin:
    case MathFunction::Cos:
    case MathFunction::Tanh:
    case MathFunction::Erf:
      return {number(-1), number(1)};
    case MathFunction::Abs: {
      Sign sign = sign_of(a, e_[0].type());
      Expr least = sign == Sign::Unknown ? Expr() : at(sign == Sign::NotNegative ? a.min : a.max);
      if (const Type source = e_[0].type(); sign == Sign::Unknown && is_index_type(source) && a.is_bounded()) {
        least = at(clamp(constant(source, 0), a.min, a.max));
      }
      return filled({least.defined() ? least : constant(type_, 0), both(Op::Max, at(a.min), at(a.max))});
    }
    case MathFunction::Popcount:
    case MathFunction::CountLeadingZeros:
    case MathFunction::CountTrailingZeros:
      return interval_of_range({0, e_[0].type().bits()}, type_);
    default:
      return anything();
    }
  }

  Interval of_hypot(const Interval &a, const Interval &b) {
    const Interval x = magnitudes(a), y = magnitudes(b);
    return with_slack({at(x.min, y.min), at(x.max, y.max)});
  }

  Interval of_not(const Interval &a) { return type_.is_bool() ? filled({at(a.max), at(a.min)}) : anything(); }

private:
  enum class Sign : uint8_t { Unknown, NotNegative, NotPositive };

  /// A math library's results differ by a few last bits between machines, and need not rise with the operand.
  Interval with_slack(const Interval &a) {
    const double slack = type_.bits() == 64 ? 0x1p-48 : type_.bits() == 32 ? 0x1p-20 : 0x1p-9;
    auto end = [&](Op op, const Expr &value) {
      auto scaled = [&](double factor) { return strictly(value * float_constant(type_, factor)); };
      return value.defined() ? both(op, scaled(1 - slack), scaled(1 + slack)) : Expr();
    };
    return {end(Op::Min, a.min), end(Op::Max, a.max)};
  }

  Interval magnitudes(const Interval &a) {
    auto negated = [&](const Expr &end) { return end.defined() ? math(MathFunction::Negate, {end}) : Expr(); };
    return {either(Op::Max, either(Op::Max, a.min, negated(a.max)), constant(type_, 0)),
            both(Op::Max, a.max, negated(a.min))};
  }

  Interval anything() const { return interval_of_type(type_); }
  Range range(const Interval &a) { return range_of_interval(context_, a, type_); }

  /// Wide unsigned types count as unbounded, but a division can bring their greatest value into view.
  Expr greatest(const Interval &a) const { return !a.max.defined() && type_.is_uint() ? type_max(type_) : a.max; }

  Interval filled(const Interval &a) const {
    Interval all = anything();
    return {a.min.defined() ? a.min : all.min, a.max.defined() ? a.max : all.max};
  }

  /// An end that overflowed is no end.
  Expr checked(const Expr &raw) {
    bool is_arithmetic = raw.op() >= Op::Add && raw.op() <= Op::Div;
    if (is_index_type(raw.type()) && is_arithmetic && as_int(raw[0]) && as_int(raw[1]) &&
        !range_of(context_, raw).fits(raw.type())) {
      return {};
    }
    Expr end = simplify(context_, raw);
    return std::isfinite(as_float(end).value_or(0)) ? end : Expr();
  }

  Expr at(const Expr &a) { return a.defined() ? checked(with_operands(e_, {a})) : Expr(); }
  Expr at(const Expr &a, const Expr &b) {
    return a.defined() && b.defined() ? checked(with_operands(e_, {a, b})) : Expr();
  }
  Expr both(Op op, const Expr &a, const Expr &b) {
    return a.defined() && b.defined() ? checked(binary(op, a, b)) : Expr();
  }
  Expr either(Op op, const Expr &a, const Expr &b) { return !a.defined() ? b : !b.defined() ? a : both(op, a, b); }
  Expr either(const Expr &a, const Expr &b) { return either(e_.op(), a, b); }

  Sign sign_of(const Interval &a, Type type) {
    if (type.is_float()) {
      return as_float(a.min) >= 0               ? Sign::NotNegative
             : as_float(a.max).value_or(1) <= 0 ? Sign::NotPositive
                                                : Sign::Unknown;
    }
    Range values = range_of_interval(context_, a, type);
    return values.min >= 0 ? Sign::NotNegative : values.max <= 0 ? Sign::NotPositive : Sign::Unknown;
  }

  /// The range of the operation on any values in the constant ranges of its operands.
  Range constant_result(const Interval &a, const Interval &b) {
    return range_of_binary(e_.op(), range(a), range(b), type_);
  }

  bool may_wrap(const Interval &a, const Interval &b) {
    if (type_.is_float() || is_index_type(type_) || (e_.op() == Op::Div && type_.is_uint())) {
      return false;
    }
    Range x = range(a);
    Range y = range(b);
    Op op = e_.op();
    return !(op == Op::Add ? x + y : op == Op::Sub ? x + -y : op == Op::Mul ? x * y : x / y).fits(type_);
  }

  /// Of a product or a quotient, which rises or falls with `a` for any one `b`.
  Interval scaled(const Interval &a, const Expr &b) {
    Interval ends{at(a.min, b), at(a.max, b)};
    if (e_.op() == Op::Mul && is_constant(b, 0)) {
      return Interval::point(b);
    }
    switch (sign_of(Interval::point(b), type_)) {
    case Sign::NotNegative:
      return ends;
    case Sign::NotPositive:
      return {ends.max, ends.min};
    default:
      return {both(Op::Min, ends.min, ends.max), both(Op::Max, ends.min, ends.max)};
    }
  }

  Interval corners(const Interval &a, const Interval &b) {
    return b.is_bounded() ? hull_of(context_, scaled(a, b.min), scaled(a, b.max)) : Interval();
  }

  Interval of_product(const Interval &a, const Interval &b) {
    if (b.is_point() || a.is_point()) {
      return b.is_point() ? scaled(a, b.min) : scaled(b, a.min);
    }
    if (sign_of(a, type_) == Sign::NotNegative && sign_of(b, type_) == Sign::NotNegative) {
      return {at(a.min, b.min), at(a.max, b.max)};
    }
    Interval result = b.is_bounded() ? corners(a, b) : corners(b, a);
    if (e_[0] == e_[1]) {
      const Expr zero = constant(type_, 0);
      const Expr nearest = is_index_type(type_) && a.is_bounded() ? checked(clamp(zero, a.min, a.max)) : Expr();
      result.min = either(Op::Max, at(nearest, nearest), zero);
    }
    return result;
  }

  Interval of_quotient(const Interval &a, const Interval &b) {
    if (b.is_point()) {
      return scaled(a, b.min);
    }
    bool is_positive = type_.is_float() ? as_float(b.min) > 0 : range(b).min > 0;
    bool is_negative = type_.is_float() ? as_float(b.max).value_or(0) < 0 : range(b).max < 0;
    Expr zero = constant(type_, 0);
    if (is_positive && sign_of(a, type_) == Sign::NotNegative) {
      return {b.max.defined() ? at(a.min, b.max) : zero, at(a.max, b.min)};
    }
    if ((is_positive || is_negative) && b.is_bounded()) {
      return corners(a, b);
    }
    if (type_.is_float()) {
      return {};
    }
    // No quotient of integers is further from 0 than its numerator.
    if (sign_of(b, type_) == Sign::NotNegative) {
      return {both(Op::Min, a.min, zero), both(Op::Max, a.max, zero)};
    }
    if (!is_index_type(type_)) {
      return interval_of_range(constant_result(a, b), type_);
    }
    Expr greatest = both(Op::Max, a.max, both(Op::Sub, zero, a.min));
    return {both(Op::Sub, zero, greatest), greatest};
  }

  Interval of_arithmetic(const Interval &a, const Interval &b) {
    if (may_wrap(a, b)) {
      return anything();
    }
    switch (e_.op()) {
    case Op::Add:
      return filled({at(a.min, b.min), at(a.max, b.max)});
    case Op::Sub:
      return filled({at(a.min, b.max), at(a.max, b.min)});
    case Op::Mul:
      return filled(of_product(a, b));
    default:
      return filled(of_quotient({a.min, greatest(a)}, b));
    }
  }

  Interval of_remainder(const Interval &a, const Interval &b) {
    Expr zero = constant(type_, 0);
    if (type_.is_float()) {
      // A tiny negative dividend rounds up to the divisor itself.
      return as_float(b.min) > 0 ? Interval{zero, b.max} : Interval();
    }
    Range divisor = range(b);
    if (b.is_point() && divisor.min > 0) {
      Expr first = both(Op::Div, a.min, b.min);
      if (first.defined() && first == both(Op::Div, a.max, b.min)) {
        return {at(a.min, b.min), at(a.max, b.min)};
      }
    }
    Expr one = constant(type_, 1);
    Expr magnitude = b.max;
    if (divisor.min < 0) {
      if (!is_index_type(type_)) {
        return interval_of_range(constant_result(a, b), type_);
      }
      magnitude = both(Op::Max, b.max, both(Op::Sub, zero, b.min));
    }
    Expr greatest = both(Op::Sub, both(Op::Max, magnitude, one), one);
    // A constant is of more use than a slightly better bound that is not.
    bool use_numerator = range(a).min >= 0 && (!greatest.defined() || as_int(a.max));
    return filled({zero, use_numerator ? either(Op::Min, greatest, a.max) : greatest});
  }

  Context &context_;
  const Expr &e_;
  Type type_;
};

} // namespace

Interval interval_of_type(Type type) {
  if (!type.is_int_or_uint()) {
    return {};
  }
  if (type.bits() < 32) {
    return {type_min(type), type_max(type)};
  }
  return {type.is_uint() ? type_min(type) : Expr(), Expr()};
}

Range range_of_interval(Context &context, const Interval &interval, Type type) {
  Range all = is_index_type(type) ? Range() : Range::of(type);
  return {interval.min.defined() ? range_of(context, interval.min).min : all.min,
          interval.max.defined() ? range_of(context, interval.max).max : all.max};
}

Interval interval_of_range(Range range, Type type) {
  Interval all = interval_of_type(type);
  Range limits = Range::of(type);
  auto is_inside = [&](int64_t end) { return end > limits.min && end < limits.max; };
  return {is_inside(range.min) ? constant(type, range.min) : all.min,
          is_inside(range.max) || range.max == 0 ? constant(type, range.max) : all.max};
}

Interval overlap(Context &context, const Interval &a, const Interval &b) {
  auto either = [&](Op op, const Expr &x, const Expr &y) {
    return !x.defined() ? y : !y.defined() ? x : simplify(context, binary(op, x, y));
  };
  return {either(Op::Max, a.min, b.min), either(Op::Min, a.max, b.max)};
}

Interval hull_of(Context &context, const Interval &a, const Interval &b) {
  auto both = [&](Op op, const Expr &x, const Expr &y) {
    return x.defined() && y.defined() ? simplify(context, binary(op, x, y)) : Expr();
  };
  return {both(Op::Min, a.min, b.min), both(Op::Max, a.max, b.max)};
}

Interval interval_of_operation(Context &context, const Expr &e, const std::vector<Interval> &operands) {
  Operation operation(context, e);
  switch (e.op()) {
  case Op::Math:
    return is_math(e, MathFunction::Hypot) ? operation.of_hypot(operands[0], operands[1])
                                           : operation.of_math(operands[0]);
  case Op::Cast:
    return operation.of_cast(operands[0]);
  case Op::Reinterpret: {
    Type source = e[0].type();
    bool keeps_value = e.type().is_int_or_uint() && source.is_int_or_uint() && source.is_scalar() && !is_wrap_mark(e);
    return keeps_value ? operation.of_cast(operands[0]) : interval_of_type(e.type());
  }
  case Op::Not:
    return operation.of_not(operands[0]);
  default:
    return operation.of_binary(operands[0], operands[1]);
  }
}

} // namespace sylvite::ir
