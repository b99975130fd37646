// Division and remainder. One routine finds both, so that they always agree and can be put together again.
#include <numeric>

#include "arith/prove.h"
#include "arith/range.h"
#include "arith/simplify.h"
#include "ir/build.h"

namespace sylvite::ir {

namespace {

/// How many times one division may be restated as a simpler one.
constexpr int most_restatements = 8;

/// Is `quotient` * divisor + `rest`.
struct Split {
  Linear quotient, rest;
};

Linear number(Type type, int64_t value) {
  return {type, value, {}};
}

bool is_by_positive_constant(const Expr &e, Op op) {
  return e.op() == op && as_int(e[1]) > 0;
}

/// Takes the multiples of `divisor` out of `form`, and leaves a constant in [0, divisor).
Split split_multiples(const Linear &form, int64_t divisor) {
  Split split{number(form.type, floor_div(form.constant, divisor)),
              number(form.type, floor_mod(form.constant, divisor))};
  for (const auto &[atom, coefficient] : form.terms) {
    if (coefficient % divisor == 0) {
      split.quotient.terms.push_back({atom, coefficient / divisor});
    } else {
      split.rest.terms.push_back({atom, coefficient});
    }
  }
  return split;
}

class ConstantDivision {
public:
  ConstantDivision(Context &context, Op op) : context_(context), op_(op) {}

  /// The quotient or the remainder, for a positive divisor.
  Linear apply(const Linear &numerator, int64_t divisor) {
    if (!numerator.fits()) {
      return {numerator.type, 0, {}, true};
    }
    Split split = split_multiples(numerator, divisor);
    if (settle(split, divisor)) {
      return op_ == Op::Div ? split.quotient : split.rest;
    }
    Linear result = apply_to_rest(split.rest, divisor);
    return op_ == Op::Div ? split.quotient + result : result;
  }

private:
  /// Whether the rest always lies between the same two multiples. If so, it is moved to [0, divisor).
  bool settle(Split &split, int64_t divisor) {
    Range range = range_of(context_, split.rest);
    if (!range.is_bounded() || floor_div(range.min, divisor) != floor_div(range.max, divisor)) {
      return false;
    }
    int64_t whole = floor_div(range.min, divisor);
    split.quotient = std::move(split.quotient) + whole;
    split.rest = combine(split.rest, 1, number(split.rest.type, whole), -divisor);
    return true;
  }

  /// (g * a + b) / (g * k) = a / k where b is in [0, g). The remainder is g * (a % k) + b.
  std::optional<Linear> cancel_factor(const Linear &rest, int64_t divisor) {
    std::vector<int64_t> factors{std::gcd(rest.common_factor(), divisor)};
    for (const Linear::Term &term : rest.terms) {
      factors.push_back(std::gcd(term.coefficient, divisor));
    }
    std::sort(factors.begin(), factors.end(), std::greater());
    factors.erase(std::unique(factors.begin(), factors.end()), factors.end());
    for (int64_t factor : factors) {
      if (factor == 1) {
        break;
      }
      if (Split split = split_multiples(rest, factor); settle(split, factor)) {
        Linear inner = apply(split.quotient, divisor / factor);
        return op_ == Op::Div ? inner : combine(inner, factor, split.rest, 1);
      }
    }
    return std::nullopt;
  }

  /// A constant that is too small to carry an aligned value past a multiple is left out.
  std::optional<Linear> use_alignment(const Linear &rest, int64_t divisor) {
    Linear varying = rest + -rest.constant;
    Alignment alignment = alignment_of(context_, varying);
    if (const Facts *facts = varying.terms.size() > 1 ? context_.facts_of(varying.to_expr()) : nullptr) {
      alignment = intersect(alignment, facts->alignment);
    }
    int64_t step = std::gcd(alignment.modulus, divisor);
    int64_t remainder = floor_mod(Wide{alignment.remainder} + rest.constant, step);
    if (step == divisor && op_ == Op::Mod) {
      return number(rest.type, remainder);
    }
    int64_t spare = std::min(remainder, rest.constant);
    if (spare == 0) {
      return std::nullopt;
    }
    return apply(rest + -spare, divisor) + (op_ == Op::Mod ? spare : 0);
  }

  std::optional<Linear> merge_nested(const Linear &rest, int64_t divisor) {
    if (rest.terms.size() != 1 || rest.terms[0].coefficient != 1) {
      return std::nullopt;
    }
    const Expr &atom = rest.terms[0].atom;
    bool is_quotient = is_by_positive_constant(atom, Op::Div);
    if (!is_quotient && !is_by_positive_constant(atom, Op::Mod)) {
      return std::nullopt;
    }
    int64_t inner = *as_int(atom[1]);
    Linear value = short_form(atom[0]);
    if (!may_rearrange(context_, value)) {
      return std::nullopt;
    }
    if (is_quotient && op_ == Op::Div && Wide{inner} * divisor <= 1 << 30) {
      return apply(value + rest.constant * inner, inner * divisor);
    }
    if (is_quotient || inner % divisor != 0 || (op_ == Op::Div && rest.constant != 0)) {
      return std::nullopt;
    }
    Linear result = apply(value + rest.constant, divisor);
    return op_ == Op::Mod ? result : ConstantDivision(context_, Op::Mod).apply(result, inner / divisor);
  }

  Linear apply_to_rest(const Linear &rest, int64_t divisor) {
    if (restatements_++ < most_restatements) {
      for (auto rule :
           {&ConstantDivision::cancel_factor, &ConstantDivision::use_alignment, &ConstantDivision::merge_nested}) {
        if (std::optional<Linear> result = (this->*rule)(rest, divisor)) {
          return *result;
        }
      }
    }
    Expr numerator = rest.to_expr();
    Expr atom = binary(op_, finish_sum(context_, rest, numerator), constant(rest.type, divisor));
    if (atom[0] != numerator && restatements_ < most_restatements) {
      return apply(short_form(atom[0]), divisor);
    }
    const Facts *facts = context_.facts_of(atom);
    return short_form(facts && facts->replacement.defined() ? facts->replacement : atom);
  }

  Context &context_;
  Op op_;
  int restatements_ = 0;
};

/// `atom` divided by the product of `divisors`, if they are all among its factors.
std::optional<Linear> without_factors(const Expr &atom, const std::vector<Expr> &divisors) {
  std::vector<Expr> factors = factors_of(atom);
  for (const Expr &divisor : divisors) {
    auto found = std::find(factors.begin(), factors.end(), divisor);
    if (found == factors.end()) {
      return std::nullopt;
    }
    factors.erase(found);
  }
  return factors.empty() ? number(atom.type(), 1) : short_form(product_of(std::move(factors)));
}

/// How many times `divisor` seems to go into `numerator`, going by the factors of its terms.
Linear guess_quotient(const Linear &numerator, const Linear &divisor) {
  Linear varying = divisor + -divisor.constant;
  int64_t scale = varying.common_factor() * (varying.terms[0].coefficient < 0 ? -1 : 1);
  for (Linear::Term &term : varying.terms) {
    term.coefficient /= scale;
  }
  std::vector<Expr> factors = factors_of(varying.to_expr());
  Expr whole = divisor.to_expr();
  Linear quotient = number(numerator.type, 0);
  for (const auto &[atom, coefficient] : numerator.terms) {
    if (divisor.constant != 0 && atom.op() == Op::Mul && (atom[0] == whole || atom[1] == whole)) {
      quotient = combine(quotient, 1, short_form(atom[atom[0] == whole ? 1 : 0]), coefficient);
    } else if (std::optional<Linear> rest = coefficient % scale == 0 ? without_factors(atom, factors) : std::nullopt) {
      quotient = combine(quotient, 1, *rest, coefficient / scale);
    }
  }
  // A multiple of a divisor with several terms is spread over as many terms.
  if (const Linear::Term &last = divisor.terms.back(); divisor.terms.size() > 1) {
    Linear left = numerator - multiply(quotient, divisor);
    quotient = std::move(quotient) + left.coefficient_of(last.atom) / last.coefficient;
  }
  return quotient;
}

/// (a * s + b) / s = a where b is in [0, s).
Expr divide_by_variable(Context &context, const Expr &e) {
  Linear numerator = short_form(e[0]);
  Linear divisor = short_form(e[1]);
  if (divisor.terms.empty() || is_data(e) || !proves_at_most_zero(context, divisor * -1 + 1)) {
    return e;
  }
  Linear guess = guess_quotient(numerator, divisor);
  Linear rest = numerator - multiply(guess, divisor);
  for (int correction : {0, -1}) {
    Linear remainder = combine(rest, 1, divisor, -correction);
    if (proves_at_most_zero(context, remainder * -1) && proves_at_most_zero(context, remainder - divisor + 1)) {
      return finish_sum(context, e.op() == Op::Div ? guess + correction : remainder, e);
    }
  }
  return e;
}

/// Whether `form` has each term of `factor * part` that divides, of which there must be one.
bool has_divisions_of(const Linear &form, const Linear &part, int64_t factor) {
  bool found = false;
  for (const auto &[atom, coefficient] : part.terms) {
    if (contains_op(atom, Op::Div)) {
      if (Wide{coefficient} * factor != form.coefficient_of(atom)) {
        return false;
      }
      found = true;
    }
  }
  return found && !part.overflowed;
}

/// What to add to `form`, though it equals 0, to merge the term x % k with the digits above it.
std::optional<Linear> merge_digits(Context &context, const Linear &form, const Linear::Term &term) {
  const Expr &value = term.atom[0];
  const Expr &divisor = term.atom[1];
  Linear low = single_term(term.atom);
  Linear quotient = short_form(simplify(context, value / divisor));
  Linear multiple = multiply(quotient, short_form(divisor));
  if (has_divisions_of(form, multiple, term.coefficient)) {
    return (short_form(value) - multiple - low) * term.coefficient;
  }
  std::optional<int64_t> base = as_int(divisor);
  for (const auto &[atom, coefficient] : form.terms) {
    if (base && is_by_positive_constant(atom, Op::Mod) && Wide{term.coefficient} * *base == coefficient &&
        Wide{*base} * *as_int(atom[1]) <= 1 << 30) {
      ConstantDivision remainder(context, Op::Mod);
      if (Linear digit = remainder.apply(quotient, *as_int(atom[1])); digit.fits() && digit.is_written_as(atom)) {
        Linear both = remainder.apply(short_form(value), *base * *as_int(atom[1]));
        return (combine(both, 1, digit, -*base) - low) * term.coefficient;
      }
    }
  }
  return std::nullopt;
}

} // namespace

Expr simplify_division(Context &context, const Expr &e) {
  if (e.op() != Op::Div && e.op() != Op::Mod) {
    return e;
  }
  std::optional<int64_t> divisor = as_int(e[1]);
  if (is_constant(e[0], 0) || divisor == 0) {
    return constant(e.type(), 0);
  }
  if (!divisor) {
    return divide_by_variable(context, e);
  }
  Linear numerator = short_form(e[0]);
  if (divisor == 1 && e.op() == Op::Div) {
    return e[0];
  }
  if (*divisor <= -INT32_MAX || !may_rearrange(context, numerator)) {
    return e;
  }
  Linear result = ConstantDivision(context, e.op()).apply(numerator, std::abs(*divisor));
  return finish_sum(context, e.op() == Op::Div && *divisor < 0 ? result * -1 : result, e);
}

bool recombine_divisions(Context &context, Linear &form) {
  auto divides = [](const Linear::Term &term) { return contains_op(term.atom, Op::Div); };
  if (form.terms.size() < 2 || context.nested_rewrites >= most_restatements ||
      std::none_of(form.terms.begin(), form.terms.end(), divides)) {
    return false;
  }
  Override nesting(context.nested_rewrites, context.nested_rewrites + 1);
  for (const Linear::Term &term : form.terms) {
    const Expr &atom = term.atom;
    std::optional<Linear> change;
    if (atom.op() == Op::Mod && !is_data(atom) && range_of(context, atom[1]).min > 0) {
      auto may_be_above = [&](const Linear::Term &other) {
        return other.atom != atom && divides(other) && (mask_of(other.atom) & mask_of(atom)) != 0 &&
               other.coefficient % term.coefficient == 0;
      };
      if (std::any_of(form.terms.begin(), form.terms.end(), may_be_above)) {
        change = merge_digits(context, form, term);
      }
    }
    if (change && !change->terms.empty() && (form + *change).fits()) {
      form = form + *change;
      return true;
    }
  }
  return false;
}

} // namespace sylvite::ir
