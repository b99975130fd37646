#include "lang/online/terms.h"

#include <algorithm>

#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// A chain of Funcs that is longer than this hides its mask.
constexpr int deepest_look = 16;

bool is_minus_infinity(const Expr &e) {
  return e.type().is_float() && (e == type_min(e.type()) || (e.op() == Op::Cast && is_minus_infinity(e[0])) ||
                                 (is_math(e, MathFunction::Negate) && e[0] == type_max(e.type())));
}

bool is_fixed_for_call(const Expr &e) {
  return !e->reads_memory && !e->has_effects && !uses_rvars(e) &&
         std::ranges::none_of(find_all(e, Op::Variable), is_pure_variable);
}

bool is_exponential(const Expr &e) {
  return is_math(e, MathFunction::Exp) || is_math(e, MathFunction::Exp2) || is_math(e, MathFunction::FastExp) ||
         is_math(e, MathFunction::FastExp2);
}

/// A Select with one arm for which `is_off` holds: the condition for the other, and that one's place.
std::optional<std::pair<Expr, size_t>> as_mask(const Expr &e, bool (*is_off)(const Expr &)) {
  if (e.op() != Op::Select || is_off(e[1]) == is_off(e[2])) {
    return std::nullopt;
  }
  return is_off(e[2]) ? std::pair(e[0], size_t{1}) : std::pair(!e[0], size_t{2});
}

void append(std::vector<Expr> &all, const std::vector<Expr> &more) {
  all.insert(all.end(), more.begin(), more.end());
}

bool is_at_most(const Expr &a, const Expr &b, std::vector<Expr> known, int depth = 0) {
  if (a == b || depth > deepest_look) {
    return a == b;
  }
  if (const auto mask = as_mask(a, is_minus_infinity)) {
    append(known, conjuncts(mask->first));
    return is_at_most(a[mask->second], b, std::move(known), depth + 1);
  }
  const auto is_known = [&](const Expr &part) { return std::ranges::count(known, part) > 0; };
  if (const auto mask = as_mask(b, is_minus_infinity); mask && std::ranges::all_of(conjuncts(mask->first), is_known)) {
    return is_at_most(a, b[mask->second], known, depth + 1);
  }
  // A Func is newer than those that it reads, as a rule, so opening the newer one brings the two closer.
  const Expr left = definition_of(a), right = definition_of(b);
  if (left.defined() && (!right.defined() || a->entity->id > b->entity->id) && is_at_most(left, b, known, depth + 1)) {
    return true;
  }
  return (right.defined() && is_at_most(a, right, known, depth + 2)) ||
         (left.defined() && right.defined() && is_at_most(left, right, known, depth + 4));
}

void find_masks(const Expr &e, int depth, std::vector<Expr> &masks) {
  if (depth > deepest_look) {
    return;
  }
  const bool scales = e.op() == Op::Mul || e.op() == Op::Div;
  if (const auto mask = as_mask(e, is_minus_infinity)) {
    append(masks, conjuncts(mask->first));
    find_masks(e[mask->second], depth + 1, masks);
  } else if (e.op() == Op::Add) {
    find_masks(e[0], depth + 2, masks);
    find_masks(e[1], depth + 2, masks);
  } else if (e.op() == Op::Sub || (scales && as_float(e[1]) > 0) || (e.op() == Op::Cast && e.type().bits() > 8)) {
    find_masks(e[0], depth + 1, masks);
  } else if (const Expr opened = definition_of(e); opened.defined()) {
    find_masks(opened, depth + 1, masks);
  }
}

Expr product_of(const Expr &a, const Expr &b) {
  return !a.defined() ? b : !b.defined() ? a : a * cast(a.type(), b);
}

class TermParser {
public:
  TermParser(std::vector<Expr> known, const RunningValues &running, bool moves_every_factor)
      : running_(running), moves_every_factor_(moves_every_factor) {
    term_.support = std::move(known);
  }

  OnlineTerm parse(const Expr &e) {
    term_.value = or_one(factors(e), e.type());
    if (term_.repair.kind == Repair::Kind::Squares && moves_every_factor_ && term_.value != square_) {
      running_.refuse("a weighted or masked square. Leave points out with where() instead");
    }
    return term_;
  }

private:
  static Expr or_one(const Expr &e, Type type) { return e.defined() ? e : constant(type, 1); }

  bool moves_out(const Expr &e) const { return !uses_rvars(e) && (moves_every_factor_ || running_.are_read_by(e)); }

  /// What stays in the loop of a product; undefined for 1.
  Expr factors(const Expr &e) {
    if (moves_out(e)) {
      term_.factor = product_of(term_.factor, e);
      return {};
    }
    if (!running_.are_read_by(e)) {
      return e;
    }
    if (e.op() == Op::Mul) {
      if (e[0] == e[1] && e[0].op() == Op::Sub) {
        return square(e[0]);
      }
      const Expr left = factors(e[0]);
      return product_of(left, factors(e[1]));
    }
    if (e.op() == Op::Div && (moves_out(e[1]) || !running_.are_read_by(e[1]))) {
      const Expr dividend = factors(e[0]);
      term_.divisor = moves_out(e[1]) ? product_of(term_.divisor, e[1]) : term_.divisor;
      return moves_out(e[1]) ? dividend : or_one(dividend, e.type()) / e[1];
    }
    if (e.op() == Op::Cast && e.type().is_float() && e[0].type().is_float()) {
      const Expr inner = or_one(factors(e[0]), e[0].type());
      // Before its repair a term may be larger than it ever is in the plain order, unless it is at most 1.
      if (e.type().bits() < 32 && !e.type().is_bfloat() && !is_exponential(inner)) {
        running_.refuse(concat("a ", e.type(), " that could overflow before it is repaired. Use bfloat16 or float32"));
      }
      return cast(e.type(), inner);
    }
    if (const auto mask = as_mask(e, [](const Expr &arm) { return as_float(arm) == 0.0; });
        mask && !running_.are_read_by(e[0])) {
      append(term_.support, conjuncts(mask->first));
      std::vector<Expr> operands = e->operands;
      operands[mask->second] = or_one(factors(e[mask->second]), e.type());
      return with_operands(e, std::move(operands));
    }
    if (is_exponential(e)) {
      return exponential(e);
    }
    refuse_form(e);
    return e;
  }

  void refuse_form(const Expr &e) const {
    running_.refuse(concat(e,
                           ", for which no repair is known. Those are exp(c * (a - top)) with top the maximum of a, ",
                           "the square of a - mean, and a factor that does not depend on the RVars"));
  }

  void set_repair(const Expr &e, const Repair &repair) {
    if (term_.repair.kind != Repair::Kind::None) {
      running_.refuse(concat("a second factor that moves with a running value: ", e));
    }
    term_.repair = repair;
  }

  Expr square(const Expr &difference) {
    const size_t side = running_.are_read_by(difference[0]) ? 1 : 0;
    if (running_.are_read_by(difference[side]) || uses_rvars(difference[1 - side])) {
      refuse_form(difference);
    }
    set_repair(difference, {Repair::Kind::Squares});
    term_.pivot = difference[side];
    term_.origin = difference[1 - side];
    const Expr distance = difference[side] - centre_placeholder(difference.type());
    return square_ = distance * distance;
  }

  /// A sum without its terms that read running values, which go to `removed`, negated if they are added.
  Expr without_running(const Expr &e, bool is_subtracted, std::vector<Expr> &removed) {
    if (!running_.are_read_by(e)) {
      return e;
    }
    if (e.op() != Op::Add && e.op() != Op::Sub) {
      if (uses_rvars(e)) {
        refuse_form(e);
      }
      removed.push_back(is_subtracted ? e : math(MathFunction::Negate, {e}));
      return {};
    }
    const Expr left = without_running(e[0], is_subtracted, removed);
    const Expr right = without_running(e[1], is_subtracted != (e.op() == Op::Sub), removed);
    return !right.defined()    ? left
           : left.defined()    ? binary(e.op(), left, right)
           : e.op() == Op::Add ? right
                               : math(MathFunction::Negate, {right});
  }

  Expr exponential(const Expr &e) {
    Expr gap = e[0], rate = constant(e.type(), 1);
    while ((gap.op() == Op::Mul || gap.op() == Op::Div) &&
           (is_fixed_for_call(gap[1]) || (gap.op() == Op::Mul && is_fixed_for_call(gap[0])))) {
      const size_t side = is_fixed_for_call(gap[1]) ? 1 : 0;
      const Expr next = binary(gap.op(), rate, gap[side]);
      const double first = as_float(rate).value_or(0), second = as_float(gap[side]).value_or(0);
      rate = first > 0 && second > 0 ? float_constant(e.type(), gap.op() == Op::Mul ? first * second : first / second)
                                     : next;
      gap = Expr(gap[1 - side]);
    }
    std::vector<Expr> subtracted;
    const Expr value = without_running(gap, false, subtracted);
    const auto peak =
        std::ranges::find_if(subtracted, [&](const Expr &part) { return running_.peak_term(part).defined(); });
    if (peak == subtracted.end() || !value.defined()) {
      refuse_form(e);
    }
    term_.pivot = *peak;
    subtracted.erase(peak);
    if (!is_at_most(value, running_.peak_term(term_.pivot), term_.support)) {
      running_.refuse(concat("the exponential of ", value, ", but ", term_.pivot->entity->name,
                             " is the maximum of something else, so that it could overflow"));
    }
    if (as_float(rate) > 0) {
      append(term_.support, finite_only_if(value));
    }
    // What is left of the exponent is small where it matters, so the hardware's instruction is as good as any.
    const bool is_binary = is_math(e, MathFunction::Exp2);
    const auto function = e.type() != Float(32) ? static_cast<MathFunction>(e->payload)
                          : is_binary           ? MathFunction::FastExp2
                                                : MathFunction::FastExp;
    for (const Expr &rest : subtracted) {
      term_.divisor = product_of(term_.divisor, with_operands(e, {rest * rate}));
    }
    set_repair(e, {Repair::Kind::Exponential, function, rate});
    const Expr distance = strictly(value - centre_placeholder(e.type()));
    return math(function, {as_float(rate) == 1.0 ? distance : distance * rate});
  }

  const RunningValues &running_;
  bool moves_every_factor_;
  OnlineTerm term_;
  Expr square_;
};

} // namespace

Expr centre_placeholder(Type type) {
  return make_node(Op::Variable, type, {}, 0, std::make_shared<Entity>("centre", id_of_text("online centre")));
}

OnlineTerm take_apart(const Expr &term, std::vector<Expr> known, const RunningValues &running) {
  OnlineTerm parsed = TermParser(known, running, false).parse(term);
  return parsed.repair.kind == Repair::Kind::Squares ? TermParser(std::move(known), running, true).parse(term) : parsed;
}

std::vector<Expr> finite_only_if(const Expr &value) {
  std::vector<Expr> masks;
  find_masks(value, 0, masks);
  return masks;
}

Expr repaired(const Repair &repair, const Expr &sum, const Expr &from, const Expr &to, const Expr &count) {
  const Expr distance = strictly(from - to), zero = constant(sum.type(), 0);
  if (repair.kind == Repair::Kind::Squares) {
    return sum + select(count > 0, cast(sum.type(), count) * distance * distance, zero);
  }
  const Expr exponent = as_float(repair.rate) == 1.0 ? distance : distance * repair.rate;
  const Expr scaled = sum * cast(sum.type(), math(repair.function, {exponent}));
  // Under a rate that is not positive, the first step's factor is not finite.
  return as_float(repair.rate) > 0 ? scaled : select(equal(sum, zero), zero, scaled);
}

Expr definition_of(const Expr &read) {
  const FuncContents *func = callee_of(read);
  if (func == nullptr || func->definitions.size() != 1 || func->is_image || !func->extern_name.empty()) {
    return {};
  }
  ExprMap<Expr> point;
  for (size_t d = 0; d < func->variables.size(); d++) {
    point[func->variables[d]] = read[d];
  }
  const Expr value = func->definitions[0].values[read->payload];
  return substitute(redirect_calls(nullptr, value, [](FuncContents *callee) { return callee; }), point);
}

bool uses_rvars(const Expr &e) {
  return std::ranges::any_of(find_all(e, Op::Variable),
                             [](const Expr &variable) { return variable == bare_rvar(variable->entity->name); });
}

} // namespace sylvite::ir
