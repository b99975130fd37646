#include "lang/schedule/associativity.h"

#include <algorithm>
#include <cmath>

#include "arith/evaluate.h"
#include "arith/identities.h"
#include "ir/traverse.h"
#include "lang/algorithm/scatter.h"
#include "lang/schedule/races.h"
#include "sylvite/fixed_point.h"

namespace sylvite::ir {

namespace {

using Values = std::vector<Expr>;
/// Gives one element of the combined tuple.
using Combiner = std::function<Expr(const Values &total, const Values &partial)>;

/// Whether `e` is one of the usual ways to write the saturating sum of two unsigned values.
bool is_saturating_sum(const Expr &e, const Expr &a, const Expr &b) {
  const Type type = a.type();
  const Expr most = type_max(type);
  if (e == unwrap(saturating_add(wrap(a), wrap(b))) || e == select(a + b < a, most, a + b) ||
      e == select(most - b < a, most, a + b) || e == select(a <= most - b, a + b, most)) {
    return true;
  }
  for (int bits = 2 * type.bits(); bits <= 64 && !type.is_bool(); bits *= 2) {
    for (const Type wide : {UInt(bits), Int(bits)}) {
      const Expr sum = cast(wide, a) + cast(wide, b), limit = constant(wide, *as_int(most));
      if (e == unwrap(saturating_cast(type, wrap(sum))) || e == cast(type, min(sum, limit)) ||
          e == cast(type, clamp(sum, 0, limit))) {
        return true;
      }
    }
  }
  return false;
}

/// `e`, which is made of `left` and `right`, with others in their places.
Expr with_arguments(const Expr &e, const Expr &left, const Expr &a, const Expr &right, const Expr &b) {
  ExprMap<Expr> given{{left, a}, {right, b}};
  const auto is_literal = [](const Expr &node) { return node.op() == Op::Constant; };
  const auto folded = [&](const Expr &node) {
    const Expr value = std::ranges::all_of(node->operands, is_literal) ? fold(node) : Expr();
    return value.defined() ? value : node;
  };
  return rewrite(e, [](const Expr &) { return true; }, folded, &given);
}

class Prover {
public:
  Prover(const FuncContents &func, const Definition &definition) : definition_(definition) {
    for (size_t i = 0; i < definition.values.size(); i++) {
      olds_.push_back(call_func(&func, func, definition.args, i));
      values_.push_back(definition.values[i].op() == Op::Undefined ? olds_[i] : definition.values[i]);
    }
    for (const Expr &value : values_) {
      rewrite(
          value, [](const Expr &node) { return node->reads_memory; },
          [&](const Expr &node) {
            if (callee_of(node) == &func || std::any_of(node->operands.begin(), node->operands.end(),
                                                        [&](const Expr &operand) { return !is_new(operand); })) {
              uses_old_.insert(node);
            }
            return node;
          });
    }
    fold_.identities.resize(values_.size());
    combiners_.resize(values_.size());
  }

  std::optional<Fold> prove() {
    for (size_t i = 0; i < values_.size(); i++) {
      if (contains_op(values_[i], Op::Undefined) ||
          !(combiners_[i] || match_operator(i) || match_overwrite(i) || match_saturating_sum(i) || match_contest(i) ||
            match_selection(i) || match_complex_product(i))) {
        return std::nullopt;
      }
    }
    fold_.contest = sole_contest();
    // Its partial results must say whether any point won, and only a sole contest can.
    if (skips_nan_on_ties_ && !fold_.contest) {
      return std::nullopt;
    }
    fold_.combine = [combiners = combiners_](const Values &total, const Values &partial) {
      Values combined;
      for (const Combiner &combiner : combiners) {
        combined.push_back(combiner(total, partial));
      }
      return combined;
    };
    return fold_;
  }

private:
  bool is_new(const Expr &e) const { return !uses_old_.contains(e); }

  bool accept(size_t i, Expr identity, Combiner combiner) {
    fold_.identities[i] = std::move(identity);
    combiners_[i] = std::move(combiner);
    return true;
  }

  /// The old value, under any chain of one operator and of selects that choose how much to fold in.
  bool match_operator(size_t i) {
    std::optional<Op> found;
    bool has_casts = false;
    bool matches = !is_new(values_[i]);
    visit(values_[i], [&](const Expr &node) {
      if (is_new(node) || node == olds_[i]) {
        return false;
      }
      if (node.op() == Op::Select) {
        matches = matches && is_new(node[0]) && !is_new(node[1]) && !is_new(node[2]);
      } else if (node.op() == Op::Cast) {
        matches = matches && keeps(node.type(), olds_[i].type()) && keeps(node[0].type(), olds_[i].type());
        has_casts = true;
      } else {
        const Op op = node.op() == Op::Sub && is_new(node[1]) ? Op::Add : node.op();
        matches = matches && is_commutative(op) && found.value_or(op) == op && (is_new(node[0]) || is_new(node[1]));
        found = op;
      }
      return matches;
    });
    const Op op = found.value_or(Op::Add);
    if (has_casts && (op == Op::Min || op == Op::Max)) {
      return false;
    }
    return matches && accept(i, identity_of(op, olds_[i].type()), [i, op](const Values &total, const Values &partial) {
             return binary(op, total[i], partial[i]);
           });
  }

  /// Whether a sum or a product of a `type` may be computed in `wide`: integers wrap alike, and floats only round.
  static bool keeps(Type wide, Type type) {
    return wide.is_float() == type.is_float() && !type.is_bool() && wide.bits() >= type.bits();
  }

  /// The last iteration wins, which is any of them if they all store the same.
  bool match_overwrite(size_t i) {
    if (!is_new(values_[i])) {
      return false;
    }
    const auto &reduction = definition_.reduction;
    const bool varies = values_[i]->has_effects ||
                        std::any_of(reduction.begin(), reduction.end(),
                                    [&](const auto &rvar) { return uses_variable(values_[i], rvar.variable); });
    fold_.is_commutative = fold_.is_commutative && !varies;
    fold_.identities_are_neutral = false;
    return accept(i, constant(olds_[i].type(), 0), [i](const Values &, const Values &partial) { return partial[i]; });
  }

  /// Only unsigned: a signed sum that saturates depends on its grouping.
  bool match_saturating_sum(size_t i) {
    const auto add = [](const Expr &a, const Expr &b) { return unwrap(saturating_add(wrap(a), wrap(b))); };
    bool matches = false;
    visit(values_[i], [&](const Expr &node) {
      if (is_new(node) && node.type() == olds_[i].type() && node.type().is_uint()) {
        matches =
            matches || is_saturating_sum(values_[i], olds_[i], node) || is_saturating_sum(values_[i], node, olds_[i]);
      }
      return node != olds_[i] && node->depth + 6 > values_[i]->depth && node.op() != Op::Reference;
    });
    return matches && accept(i, constant(olds_[i].type(), 0), [i, add](const Values &total, const Values &partial) {
             return add(total[i], partial[i]);
           });
  }

  /// What a select holds, if it chooses between element i's old value and a new one by comparing a key.
  std::optional<std::pair<Contest, Expr>> as_contest(size_t i) const {
    const Expr &value = values_[i];
    if (value.op() != Op::Select || (value[1] != olds_[i] && value[2] != olds_[i])) {
      return std::nullopt;
    }
    const bool takes_if_true = value[2] == olds_[i];
    const Expr &taken = value[takes_if_true ? 1 : 2];
    const Expr is_taken = takes_if_true ? value[0] : !value[0];
    std::optional<Contest> contest = is_new(taken) ? contest_in(is_taken, i) : std::nullopt;
    return contest ? std::optional(std::pair(*contest, taken)) : std::nullopt;
  }

  /// The contest that `test` says the challenger has won, as element i sees it.
  std::optional<Contest> contest_in(Expr test, size_t i) const {
    Contest contest;
    for (size_t j = 0; j < olds_.size() && test.op() == Op::Or; j++) {
      if (olds_[j].type() == Int(32) && test[0] == equal(olds_[j], Contest::vacant)) {
        contest.vacancy = j;
        test = Expr(test[1]);
      }
    }
    const Expr whole = test;
    contest.nan_wins = test.op() == Op::And;
    test = contest.nan_wins ? whole[1] : whole;
    bool is_negated = false;
    for (; test.op() == Op::Not; test = Expr(test[0])) {
      is_negated = !is_negated;
    }
    if ((test.op() != Op::Less && test.op() != Op::LessEqual) || is_new(test[0]) == is_new(test[1])) {
      return std::nullopt;
    }
    const bool challenger_is_left = is_new(test[0]);
    const auto key = std::find(olds_.begin(), olds_.end(), test[challenger_is_left ? 1 : 0]);
    if (key == olds_.end()) {
      return std::nullopt;
    }
    contest.key = key - olds_.begin();
    contest.challenger = test[challenger_is_left ? 0 : 1];
    contest.least_wins = challenger_is_left != is_negated;
    contest.challenger_wins_ties = (test.op() == Op::LessEqual) != is_negated;
    if (contest.nan_wins) {
      return whole == contest.is_better(contest.challenger, *key) ? std::optional(contest) : std::nullopt;
    }
    // "Not >=" takes a NaN, and then takes whatever follows it. That is harmless only beside a key that stays NaN.
    const bool depends_on_order = is_negated && key->type().is_float() && (i == contest.key || !keeps_extreme(contest));
    return depends_on_order ? std::nullopt : std::optional(contest);
  }

  /// Whether the key's own element is a min or a max.
  bool keeps_extreme(const Contest &contest) const {
    const Expr &value = values_[contest.key];
    const Expr &old = olds_[contest.key];
    const Op extreme = contest.least_wins ? Op::Min : Op::Max;
    return value == binary(extreme, old, contest.challenger) || value == binary(extreme, contest.challenger, old);
  }

  /// Whether the key's own element keeps the winning key.
  bool key_follows(const Contest &contest) const {
    if (keeps_extreme(contest)) {
      return true;
    }
    const auto own = as_contest(contest.key);
    return own && own->first.key == contest.key && own->first.challenger == contest.challenger &&
           own->first.least_wins == contest.least_wins && own->first.nan_wins == contest.nan_wins &&
           own->second == contest.challenger;
  }

  bool match_contest(size_t i) {
    const auto found = as_contest(i);
    if (!found || !key_follows(found->first)) {
      return false;
    }
    const Contest contest = found->first;
    const Type type = olds_[i].type();
    if (i != contest.key) {
      // Which of two equal keys wins shows in the values that go with them.
      fold_.is_commutative = false;
      fold_.identities_are_neutral = fold_.identities_are_neutral && !contest.challenger_wins_ties;
      skips_nan_on_ties_ = skips_nan_on_ties_ || (contest.challenger_wins_ties &&
                                                  contest.challenger.type().is_float() && !keeps_extreme(contest));
    }
    const Expr identity = i == contest.key       ? identity_of(contest.least_wins ? Op::Min : Op::Max, type)
                          : i == contest.vacancy ? Expr(Contest::vacant)
                                                 : constant(type, 0);
    return accept(i, identity, [i, contest](const Values &total, const Values &partial) {
      return select(contest.is_won_by(partial[contest.key], total), partial[i], total[i]);
    });
  }

  std::optional<Contest> sole_contest() const {
    std::optional<Contest> sole;
    for (size_t i = 0; i < values_.size() && !sole; i++) {
      if (const auto found = as_contest(i); found && found->first.key != i && key_follows(found->first)) {
        sole = found->first;
      }
    }
    for (size_t i = 0; i < values_.size() && sole; i++) {
      if (const auto found = as_contest(i); i != sole->key && !(found && found->first == *sole)) {
        sole.reset();
      }
    }
    return sole;
  }

  /// The one new value, if the element only compares that with its old value and takes one of the two.
  Expr sole_rival(size_t i) const {
    Expr rival;
    bool only_chooses = !olds_[i].type().is_bool() && !olds_[i].type().is_handle();
    visit(values_[i], [&](const Expr &node) {
      if (node != olds_[i] && is_new(node) && node.type() == olds_[i].type()) {
        only_chooses = only_chooses && (!rival.defined() || rival == node);
        rival = node;
      } else if (node != olds_[i]) {
        only_chooses = only_chooses && (node.op() == Op::Select || (node.op() >= Op::Min && node.op() <= Op::Not));
        return only_chooses;
      }
      return false;
    });
    return only_chooses ? rival : Expr();
  }

  /// Such a choice depends only on how the values are ordered, so to try every order of three of them is a proof.
  bool match_selection(size_t i) {
    const Expr rival = sole_rival(i);
    if (!rival.defined()) {
      return false;
    }
    const Type type = rival.type();
    const auto choose = [value = values_[i], old = olds_[i], rival](const Expr &a, const Expr &b) {
      return with_arguments(value, old, a, rival, b);
    };
    const auto is_same = [](const Expr &a, const Expr &b) {
      return a == b || (std::isnan(as_float(a).value_or(0)) && std::isnan(as_float(b).value_or(0)));
    };
    Values samples{type_min(type), constant(type, 1), constant(type, 2), constant(type, 3), type_max(type)};
    if (type.is_float()) {
      samples.push_back(float_constant(type, NAN));
    }
    Expr identity;
    bool commutes = true;
    for (const Expr &a : samples) {
      bool is_identity = true;
      for (const Expr &b : samples) {
        is_identity = is_identity && is_same(choose(a, b), b) && is_same(choose(b, a), b);
        commutes = commutes && is_same(choose(a, b), choose(b, a));
        if (!std::ranges::all_of(
                samples, [&](const Expr &c) { return is_same(choose(choose(a, b), c), choose(a, choose(b, c))); })) {
          return false;
        }
      }
      identity = is_identity ? a : identity;
    }
    fold_.is_commutative = fold_.is_commutative && commutes;
    return identity.defined() && accept(i, identity, [i, choose](const Values &total, const Values &partial) {
             return choose(total[i], partial[i]);
           });
  }

  /// The new factor of a product with `old`; undefined if there is none.
  Expr factor_beside(const Expr &product, const Expr &old) const {
    for (size_t side = 0; product.op() == Op::Mul && side < 2; side++) {
      if (product[side] == old && is_new(product[1 - side])) {
        return product[1 - side];
      }
    }
    return {};
  }

  /// Elements i and i + 1 as the real and imaginary parts.
  bool match_complex_product(size_t i) {
    const size_t j = i + 1;
    if (j == values_.size() || values_[i].op() != Op::Sub || values_[j].op() != Op::Add) {
      return false;
    }
    const Expr real = factor_beside(values_[i][0], olds_[i]);
    const Expr imaginary = factor_beside(values_[i][1], olds_[j]);
    const auto is_cross_sum = [&](const Expr &a, const Expr &b) {
      return factor_beside(a, olds_[i]) == imaginary && factor_beside(b, olds_[j]) == real;
    };
    if (!real.defined() || !imaginary.defined() ||
        !(is_cross_sum(values_[j][0], values_[j][1]) || is_cross_sum(values_[j][1], values_[j][0]))) {
      return false;
    }
    accept(i, constant(real.type(), 1), [i, j](const Values &a, const Values &b) { return a[i] * b[i] - a[j] * b[j]; });
    return accept(j, constant(real.type(), 0),
                  [i, j](const Values &a, const Values &b) { return a[i] * b[j] + a[j] * b[i]; });
  }

  const Definition &definition_;
  /// For each element, its read at the point that is stored, and its new value.
  Values olds_, values_;
  ExprSet uses_old_;
  Fold fold_;
  bool skips_nan_on_ties_ = false;
  std::vector<Combiner> combiners_;
};

} // namespace

Expr Contest::is_better(const Expr &candidate, const Expr &held) const {
  if (nan_wins) {
    return equal(held, held) && !(least_wins ? held <= candidate : candidate <= held);
  }
  return least_wins ? candidate < held : held < candidate;
}

Expr Contest::is_won_by(const Expr &candidate, const std::vector<Expr> &holder) const {
  const Expr &held = holder[key];
  const Expr wins = !challenger_wins_ties ? is_better(candidate, held)
                    : least_wins          ? candidate <= held
                                          : held <= candidate;
  return vacancy ? equal(holder[*vacancy], vacant) || wins : wins;
}

std::optional<Fold> find_fold(const FuncContents &func, const Definition &definition) {
  // The Func may be read only in the values, and there only at the point that is stored.
  Definition addressing;
  addressing.args = definition.args;
  addressing.predicate = definition.predicate;
  const std::vector<Expr> reads = self_reads(func, definition);
  if (is_scatter(func, definition) || !self_reads(func, addressing).empty() ||
      std::any_of(reads.begin(), reads.end(), [&](const Expr &read) { return read->operands != definition.args; })) {
    return std::nullopt;
  }
  return Prover(func, definition).prove();
}

} // namespace sylvite::ir
