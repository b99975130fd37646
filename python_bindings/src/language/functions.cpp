// The free functions of the language.
#include <algorithm>

#include "bindings.h"
#include "language/operators.h"
#include "sylvite/boundary_conditions.h"
#include "sylvite/effects.h"
#include "sylvite/fixed_point.h"
#include "sylvite/inline_reductions.h"
#include "sylvite/math_functions.h"
#include "sylvite/operators.h"

namespace sylvite::python {
namespace {

template <class Function>
struct Entry {
  const char *name;
  Function function;
  const char *doc;
};
#define SYLVITE_NAMED(function) #function, sylvite::function

void bind_unary_functions(nb::module_ &module) {
  const Entry<Expr (*)(const Expr &)> functions[] = {
      {SYLVITE_NAMED(sqrt), "The square root."},
      {SYLVITE_NAMED(exp), "e to the power x."},
      {SYLVITE_NAMED(log), "The natural logarithm."},
      {SYLVITE_NAMED(rsqrt), "1 / sqrt(x)."},
      {SYLVITE_NAMED(exp2), "2 to the power x."},
      {SYLVITE_NAMED(log2), "The logarithm to base 2."},
      {SYLVITE_NAMED(expm1), "exp(x) - 1, with no loss near 0."},
      {SYLVITE_NAMED(log1p), "log(1 + x), with no loss near 0."},
      {SYLVITE_NAMED(sigmoid), "1 / (1 + exp(-x))."},
      {SYLVITE_NAMED(erf), "The error function."},
      {SYLVITE_NAMED(sin), "The sine."},
      {SYLVITE_NAMED(cos), "The cosine."},
      {SYLVITE_NAMED(tan), "The tangent."},
      {SYLVITE_NAMED(asin), "The inverse sine."},
      {SYLVITE_NAMED(acos), "The inverse cosine."},
      {SYLVITE_NAMED(atan), "The inverse tangent."},
      {SYLVITE_NAMED(sinh), "The hyperbolic sine."},
      {SYLVITE_NAMED(cosh), "The hyperbolic cosine."},
      {SYLVITE_NAMED(tanh), "The hyperbolic tangent."},
      {SYLVITE_NAMED(asinh), "The inverse hyperbolic sine."},
      {SYLVITE_NAMED(acosh), "The inverse hyperbolic cosine."},
      {SYLVITE_NAMED(atanh), "The inverse hyperbolic tangent."},
      {SYLVITE_NAMED(fast_sin), "A faster and less exact sin, for float32."},
      {SYLVITE_NAMED(fast_cos), "A faster and less exact cos, for float32."},
      {SYLVITE_NAMED(fast_tanh), "A faster and less exact tanh, for float32."},
      {SYLVITE_NAMED(fast_exp), "A faster and less exact exp, for float32."},
      {SYLVITE_NAMED(fast_log), "A faster and less exact log, for float32."},
      {SYLVITE_NAMED(fast_inverse), "A faster and less exact 1 / x, for float32."},
      {SYLVITE_NAMED(fast_inverse_sqrt), "A faster and less exact 1 / sqrt(x), for float32."},
      {SYLVITE_NAMED(floor), "Rounds down, to a float."},
      {SYLVITE_NAMED(ceil), "Rounds up, to a float."},
      {SYLVITE_NAMED(trunc), "Rounds towards 0, to a float."},
      {SYLVITE_NAMED(round), "Rounds to a float. Ties go to the even neighbour."},
      {SYLVITE_NAMED(fract), "x - trunc(x)."},
      {SYLVITE_NAMED(is_nan), "Whether a float is NaN."},
      {SYLVITE_NAMED(is_inf), "Whether a float is infinite."},
      {SYLVITE_NAMED(is_finite), "Whether a float is neither NaN nor infinite."},
      {SYLVITE_NAMED(abs), "The magnitude. For an integer it is unsigned."},
      {SYLVITE_NAMED(popcount), "How many bits of an integer are 1."},
      {SYLVITE_NAMED(count_leading_zeros), "How many bits stand above an integer's highest 1."},
      {SYLVITE_NAMED(count_trailing_zeros), "How many bits stand below an integer's lowest 1."},
      {SYLVITE_NAMED(likely), "Marks the usual side of a min, max or select, so that loops run it without the test."},
      {SYLVITE_NAMED(likely_if_innermost), "The same as likely."},
      {SYLVITE_NAMED(strict_float), "Makes all the float arithmetic in x plain IEEE: never fused or approximated."},
      {"logical_not", [](const Expr &x) { return !x; }, "The opposite of a bool."},
  };
  for (const auto &[name, function, doc] : functions) {
    add_function(module, name, doc, function, "x"_a);
  }
}

void bind_binary_functions(nb::module_ &module) {
#define SYLVITE_OF_TWO(function) #function, SYLVITE_BINARY(sylvite::function(a, b))
  const Entry<BinaryFunction> functions[] = {
      {SYLVITE_OF_TWO(atan2), "The angle of the point whose y is a and whose x is b."},
      {SYLVITE_OF_TWO(hypot), "sqrt(a * a + b * b), without overflow on the way."},
      {SYLVITE_OF_TWO(pow), "a to the power b. A constant integer exponent multiplies, and keeps the type of a."},
      {SYLVITE_OF_TWO(fast_pow), "A faster and less exact pow, for float32."},
      {SYLVITE_OF_TWO(absd), "The distance between a and b. For integers it is unsigned."},
      {SYLVITE_OF_TWO(div_round_to_zero), "Division as in C."},
      {SYLVITE_OF_TWO(mod_round_to_zero), "The remainder as in C."},
      {SYLVITE_OF_TWO(saturating_add), "a + b, clamped to the range of the type."},
      {SYLVITE_OF_TWO(saturating_sub), "a - b, clamped to the range of the type."},
      {SYLVITE_OF_TWO(widening_add), "a + b in twice the width."},
      {SYLVITE_OF_TWO(widening_sub), "a - b, signed, in twice the width."},
      {SYLVITE_OF_TWO(widening_mul), "a * b in twice the width."},
      {SYLVITE_OF_TWO(widening_shift_left), "a << b in twice the width."},
      {SYLVITE_OF_TWO(widening_shift_right), "a >> b in twice the width."},
      {SYLVITE_OF_TWO(widen_right_add), "a + b, for a b of half the width of a."},
      {SYLVITE_OF_TWO(widen_right_sub), "a - b, for a b of half the width of a."},
      {SYLVITE_OF_TWO(widen_right_mul), "a * b, for a b of half the width of a."},
      {SYLVITE_OF_TWO(halving_add), "(a + b) / 2, without overflow on the way."},
      {SYLVITE_OF_TWO(halving_sub), "(a - b) / 2, without overflow on the way."},
      {SYLVITE_OF_TWO(rounding_halving_add), "(a + b + 1) / 2, without overflow on the way."},
      {SYLVITE_OF_TWO(rounding_shift_left), "a << b. Bits that leave on the right round it, with halves going up."},
      {SYLVITE_OF_TWO(rounding_shift_right), "a >> b, rounded with halves going up."},
  };
  for (const auto &[name, function, doc] : functions) {
    add_function(
        module, name, doc, [f = function](const Operand &a, const Operand &b) { return f(a, b); }, "a"_a, "b"_a);
  }

  const Entry<BinaryFunction> extremes[] = {{SYLVITE_OF_TWO(min), "The least of the values."},
                                            {SYLVITE_OF_TWO(max), "The greatest of the values."}};
  for (const auto &[name, function, doc] : extremes) {
    const auto fold = [f = function](const Operand &a, const Operand &b, const nb::args &rest) {
      std::vector<nb::handle> values = items_of(rest);
      values.insert(values.begin(), {a, b});
      // Numbers take the type of the first Expr, so start from that.
      const auto first = std::ranges::find_if_not(values, is_real);
      if (first - values.begin() > 1 && first != values.end()) {
        std::rotate(values.begin(), first, first + 1);
      }
      Expr result = f(values[0], values[1]);
      for (size_t i = 2; i < values.size(); i++) {
        result = f(nb::cast(result), values[i]);
      }
      return result;
    };
    add_function(module, name, doc, fold, "a"_a, "b"_a, "rest"_a);
  }
#undef SYLVITE_OF_TWO
}

void bind_ternary_functions(nb::module_ &module) {
  using Ternary = Expr (*)(const Expr &, const Expr &, const Expr &);
  const auto bind = [&](const char *name, Ternary function, const char *doc, const nb::arg &first,
                        const nb::arg &second, const nb::arg &third) {
    const auto apply = [function](const Operand &a, const Operand &b, const Operand &c) {
      const std::vector<Expr> operands = to_exprs({a, b, c});
      return function(operands[0], operands[1], operands[2]);
    };
    add_function(module, name, doc, apply, first, second, third);
  };
  bind(SYLVITE_NAMED(fma), "a * b + c, rounded once.", "a"_a, "b"_a, "c"_a);
  bind(SYLVITE_NAMED(clamp), "The nearest value within the bounds, which must convert to its type without loss.",
       "value"_a, "low"_a, "high"_a);
  bind(SYLVITE_NAMED(lerp), "Runs from zero to one as the weight runs from 0 to 1, or to an unsigned type's maximum.",
       "zero"_a, "one"_a, "weight"_a);
  add_function(
      module, "unsafe_promise_clamped", "Promises that a value is within the bounds, without checking it.",
      [](const Expr &value, const OptionalExpr &low, const OptionalExpr &high) {
        return unsafe_promise_clamped(value, low, high);
      },
      "value"_a, "low"_a.none(), "high"_a.none());

  const auto bind_shift = [&](const char *name, Ternary by_expr, Expr (*by_int)(const Expr &, const Expr &, int),
                              const char *doc) {
    add_function(module, name, doc, by_int, "a"_a, "b"_a, "count"_a);
    add_function(module, name, doc, by_expr, "a"_a, "b"_a, "count"_a);
  };
  bind_shift(SYLVITE_NAMED(mul_shift_right), mul_shift_right, "The wide product, shifted right and saturated.");
  bind_shift(SYLVITE_NAMED(rounding_mul_shift_right), rounding_mul_shift_right,
             "The wide product, shifted right with rounding, and saturated.");
}

void bind_casts(nb::module_ &module) {
  using Cast = Expr (*)(Type, const Expr &);
  const Entry<Cast> casts[] = {
      {SYLVITE_NAMED(cast), "Converts a value. From a float to an integer it truncates and saturates."},
      {SYLVITE_NAMED(saturating_cast), "Clamps a value to the range of the type, and then converts it."}};
  for (const auto &[name, function, doc] : casts) {
    add_function(
        module, name, doc, [f = function](Type type, const Operand &value) { return f(type, to_wide_expr(value)); },
        "type"_a, "value"_a);
  }
  const auto bind_concise = [&](const std::string &name, const Entry<Cast> &conversion, Type type) {
    const std::string doc = "The same as " + std::string(conversion.name) + " to " + to_text(type) + ".";
    add_function(
        module, name.c_str(), doc.c_str(),
        [f = conversion.function, type](const Operand &value) { return f(type, to_wide_expr(value)); }, "value"_a);
  };
  bind_concise("bf16", casts[0], BFloat(16));
  for (const int bits : {8, 16, 32, 64}) {
    if (bits > 8) {
      bind_concise("f" + std::to_string(bits), casts[0], Float(bits));
    }
    for (const Type type : {Int(bits), UInt(bits)}) {
      const std::string name = (type.is_int() ? "i" : "u") + std::to_string(bits);
      bind_concise(name, casts[0], type);
      bind_concise(name + "_sat", casts[1], type);
    }
  }
  add_function(module, "reinterpret", "The same bits as another type of the same size.", Cast(reinterpret), "type"_a,
               "value"_a);
  add_function(
      module, "extract_bits", "As many bits as the type has, from bit `lowest` up.",
      +[](Type type, const Expr &value, const Expr &lowest) { return extract_bits(type, value, lowest); }, "type"_a,
      "value"_a, "lowest"_a);
  add_function(module, "concat_bits", "The bits of 1, 2, 4 or 8 values of one type, the first being the lowest.",
               concat_bits, "parts"_a);
}

Any select_first(const nb::args &arguments) {
  const std::vector<nb::handle> items = items_of(arguments);
  if (items.size() < 3 || items.size() % 2 == 0) {
    throw nb::type_error("select takes pairs of a condition and a value, and then the value if none holds.");
  }
  std::vector<nb::handle> values;
  for (size_t i = 1; i < items.size(); i += 2) {
    values.push_back(items[i]);
  }
  values.push_back(items.back());
  if (std::ranges::any_of(values, is_tuple)) {
    Tuple result = to_tuple(values.back());
    for (size_t i = values.size() - 1; i-- > 0;) {
      result = is_tuple(items[2 * i]) ? select(to_tuple(items[2 * i]), to_tuple(values[i]), result)
                                      : select(convert<Expr>(items[2 * i]), to_tuple(values[i]), result);
    }
    return nb::borrow<Any>(nb::cast(result));
  }
  const std::vector<Expr> exprs = to_exprs(values);
  Expr result = exprs.back();
  for (size_t i = exprs.size() - 1; i-- > 0;) {
    result = select(convert<Expr>(items[2 * i]), exprs[i], result);
  }
  return nb::borrow<Any>(nb::cast(result));
}

Any choose_by_index(const Expr &index, const nb::object &choices) {
  const std::vector<nb::handle> values = subscripts_of(choices);
  if (!is_list(choices)) {
    return nb::borrow<Any>(nb::cast(mux(index, to_tuple(choices))));
  }
  if (std::ranges::none_of(values, is_tuple)) {
    return nb::borrow<Any>(nb::cast(mux(index, to_exprs(values))));
  }
  std::vector<Tuple> tuples;
  tuples.reserve(values.size());
  for (const nb::handle value : values) {
    tuples.push_back(to_tuple(value));
  }
  return nb::borrow<Any>(nb::cast(mux(index, tuples)));
}

void bind_choices_and_effects(nb::module_ &module) {
  add_function(module, "select",
               "Takes c0, v0, c1, v1, ..., otherwise: the value after the first condition that holds. All the "
               "values are evaluated, and they may be tuples.",
               select_first);
  add_function(module, "mux", "The value at an index, or the last one if there is none.", choose_by_index, "index"_a,
               "values"_a);
  add_function(module, "gpu_sm_count", "The number of multiprocessors of the GPU that the pipeline runs on.",
               gpu_sm_count);
  add_function(
      module, "print", "The first value. Each time it is computed, prints all the values on one line.",
      +[](const nb::args &values) { return print(to_printable(spread(values))); });
  add_function(
      module, "print_when", "The first value, printed with the others only where the condition holds.",
      +[](const Expr &condition, const nb::args &values) {
        return print_when(condition, to_printable(spread(values)));
      },
      "condition"_a, "values"_a);
  add_function(
      module, "memoize_tag", "The result. A memoized Func is keyed on the keys, in place of what the result reads.",
      [](const Expr &result, const nb::args &keys) { return memoize_tag(result, to_printable(spread(keys))); },
      "result"_a, "keys"_a);
  add_function(module, "user_context_value", "A handle to the call's user context, for C functions.",
               user_context_value);
  add_function(
      module, "require",
      "The first value. Where the condition is false, the call fails with the others as its message.",
      +[](const Expr &condition, const nb::args &values) { return require(condition, to_printable(spread(values))); },
      "condition"_a, "values"_a);
  add_function(
      module, "scatter", "Makes an update stand for one update for each value. All are computed before any is stored.",
      +[](const nb::args &values) { return scatter(to_exprs(items_of(spread(values)))); });
  add_function(
      module, "gather", "The same as scatter, for the right-hand side.",
      +[](const nb::args &values) { return gather(to_exprs(items_of(spread(values)))); });
  add_function(
      module, "undef", "A store of this, or of anything computed from it, does not happen.",
      +[](Type type) { return undef(type); }, "type"_a);
  add_function(module, "call_extern", "Calls a C function of the process, or a function of linked device code.",
               call_extern, "type"_a, "name"_a, "arguments"_a, "purity"_a = Purity::Impure);

  const Entry<Expr (*)(const Expr &)> streams[] = {
      {SYLVITE_NAMED(random_uint), "A random uint32 for each point, whatever the schedule."},
      {SYLVITE_NAMED(random_int), "A random int32 for each point, never negative."},
      {SYLVITE_NAMED(random_float), "A random float32 for each point, at least 0 and below 1."}};
  for (const auto &[name, function, doc] : streams) {
    add_function(
        module, name, doc, [f = function](const OptionalExpr &seed) { return f(seed); }, "seed"_a = nb::none());
  }
}

template <class Result>
void bind_reduction(nb::module_ &module, const char *name, Result (*named)(const Expr &, const std::string &),
                    Result (*into)(const Expr &, const Func &),
                    Result (*named_over)(const RDom &, const Expr &, const std::string &),
                    Result (*into_over)(const RDom &, const Expr &, const Func &), const char *doc) {
  add_function(module, name, doc, named, "value"_a, "name"_a = name);
  add_function(module, name, "Defines this Func as the reduction, so that it can be scheduled.", into, "value"_a,
               "func"_a);
  add_function(module, name, "Reduces over this RDom alone.", named_over, "domain"_a, "value"_a, "name"_a = name);
  add_function(module, name, "Both.", into_over, "domain"_a, "value"_a, "func"_a);
}

void bind_reductions(nb::module_ &module) {
#define SYLVITE_REDUCTION(name, doc) bind_reduction(module, #name, name, name, name, name, doc)
  SYLVITE_REDUCTION(sum, "The sum over the RVars in a value, which gives it its type.");
  SYLVITE_REDUCTION(saturating_sum, "The sum over the RVars in a value, clamped to its type.");
  SYLVITE_REDUCTION(product, "The product over the RVars in a value.");
  SYLVITE_REDUCTION(minimum, "The least value over its RVars.");
  SYLVITE_REDUCTION(maximum, "The greatest value over its RVars.");
  SYLVITE_REDUCTION(argmin, "The coordinates of the first least value, and then that value.");
  SYLVITE_REDUCTION(argmax, "The coordinates of the first greatest value, and then that value.");
#undef SYLVITE_REDUCTION
}

const Region &own_bounds(const Source &source) {
  if (!source.bounds) {
    throw CompileError(source.func.name() +
                       " is a Func, which has no bounds of its own. Pass them: [(0, width), ...].");
  }
  return *source.bounds;
}

void bind_boundary_conditions(nb::module_ &module) {
  struct Scope {};
  const nb::class_<Scope> scope(module, "BoundaryConditions",
                                "Funcs that extend a source to every point. Bounds are a min and an extent for each "
                                "leading dimension; (None, None) leaves one unbounded.");
  namespace bc = BoundaryConditions;
  const Entry<Func (*)(const bc::detail::Source &, const Region &)> conditions[] = {
      {"repeat_edge", bc::repeat_edge, "a a | a b c | c c"},
      {"repeat_image", bc::repeat_image, "b c | a b c | a b"},
      {"mirror_image", bc::mirror_image, "b a | a b c | c b"},
      {"mirror_interior", bc::mirror_interior, "c b | a b c | b a"}};
  for (const auto &[name, function, doc] : conditions) {
    add_function(
        scope, name, doc, [f = function](const Source &source) { return f(source.func, own_bounds(source)); },
        "source"_a);
    add_function(
        scope, name, doc, [f = function](const Source &source, const Region &bounds) { return f(source.func, bounds); },
        "source"_a, "bounds"_a);
  }
  const auto constant_outside = [](const Source &source, const nb::object &value, const Region &bounds) {
    return bc::constant_exterior(source.func, to_tuple(value, source.func.types()), bounds);
  };
  const char *doc = "Outside, the given value.";
  add_function(
      scope, "constant_exterior", doc,
      [=](const Source &source, const nb::object &value) {
        return constant_outside(source, value, own_bounds(source));
      },
      "source"_a, "value"_a);
  add_function(scope, "constant_exterior", doc, constant_outside, "source"_a, "value"_a, "bounds"_a);
}

#undef SYLVITE_NAMED

} // namespace

void bind_functions(nb::module_ &module) {
  bind_unary_functions(module);
  bind_binary_functions(module);
  bind_ternary_functions(module);
  bind_casts(module);
  bind_choices_and_effects(module);
  bind_reductions(module);
  bind_boundary_conditions(module);
}

} // namespace sylvite::python
