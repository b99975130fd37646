// The adjoint of an update that keeps one step's value.
#include <algorithm>

#include "autodiff/stage_reverser.h"
#include "ir/traverse.h"
#include "lang/schedule/associativity.h"

namespace sylvite::ir::autodiff {

std::optional<Choice> StageReverser::as_choice(const Expr &e, const Expr &old) const {
  if (!reads_own(e)) {
    return Choice{boolean(true), e};
  }
  const bool is_extreme = e.op() == Op::Min || e.op() == Op::Max;
  for (size_t side = 0; side < 2 && (is_extreme || e.op() == Op::Select); side++) {
    const size_t first = is_extreme ? 0 : 1;
    const Expr &other = e[first + 1 - side];
    const std::optional<Choice> inner = e[first + side] == old ? as_choice(other, old) : std::nullopt;
    if (inner && !is_extreme) {
      return Choice{(side == 1 ? e[0] : !e[0]) && inner->condition, inner->value};
    }
    if (inner && !reads_own(other)) {
      const Contest contest{.challenger = other, .least_wins = e.op() == Op::Min, .nan_wins = true};
      return Choice{contest.is_better(other, old), other};
    }
  }
  return e == old ? std::optional(Choice{boolean(false), constant(e.type(), 0)}) : std::nullopt;
}

FuncContents &StageReverser::find_winners(size_t element, const Choice &choice) {
  const bool replays = reads_own(choice.condition) || reads_own(predicate_);
  std::vector<Expr> start;
  for (const Axis &step : steps_) {
    start.push_back(Knowledge().simplify(step.range.min - (start.empty() ? 1 : 0)));
  }
  for (size_t i = 0; replays && i < values_.size(); i++) {
    start.push_back(call_func(nullptr, contents_of(before_), func_.variables, i));
  }
  FuncContents &winners = workspace_.define_func(func_.name + "_winner", func_.variables, start);
  const auto replayed = [&](const Expr &e) {
    return at(rewrite(e, Op::Reference,
                      [&](const Expr &read) {
                        return is_own(read) ? call_func(nullptr, winners, args_, steps_.size() + read->payload) : read;
                      }),
              func_.variables);
  };
  std::vector<Expr> values;
  values.reserve(start.size());
  for (const Axis &step : steps_) {
    values.push_back(select(choice.condition, step.variable, call_func(nullptr, winners, args_, values.size())));
  }
  for (size_t i = 0; replays && i < values_.size(); i++) {
    values.push_back(i == element ? select(choice.condition, choice.value, old_value(i)) : values_[i]);
  }
  for (size_t i = 0; i < values.size(); i++) {
    values[i] = replayed(is_true(choice.condition) && i < steps_.size() ? steps_[i].variable : values[i]);
  }
  define_update(winners, steps_, at_own_variables(args_), values, replayed(predicate_));
  return winners;
}

bool StageReverser::reads_only_own_point() const {
  return std::ranges::none_of(args_, [&](const Expr &arg) { return reads_own(arg); }) &&
         std::ranges::all_of(all_own_reads(), [&](const Expr &read) { return read->operands == args_; });
}

bool StageReverser::reverse_choice() {
  std::vector<std::optional<Choice>> choices(values_.size());
  for (size_t i = 0; i < values_.size(); i++) {
    choices[i] = as_choice(values_[i], old_value(i));
    if (!reads_only_own_point() || (after_[i].func != nullptr && !choices[i])) {
      return false;
    }
  }
  std::vector<const FuncContents *> all_winners(values_.size());
  for (size_t i = 0; i < values_.size(); i++) {
    all_winners[i] = after_[i].func != nullptr ? &find_winners(i, *choices[i]) : nullptr;
  }
  // The winner passed the predicate, of which only the part that bounds the reads is still of use.
  for (const Expr &condition : conjuncts(std::exchange(predicate_, boolean(true)))) {
    predicate_ = condition->reads_memory ? predicate_ : predicate_ && condition;
  }
  for (size_t i = 0; i < values_.size(); i++) {
    if (all_winners[i] == nullptr) {
      continue;
    }
    const FuncContents &winners = *all_winners[i];
    std::vector<Expr> point = args_;
    for (size_t d = 0; d < point.size(); d++) {
      const Interval &range = after_[i].region[d];
      point[d] = pure_[d].defined() ? point[d] : clamp(point[d], range.min, range.max);
    }
    Expr has_won = boolean(true);
    for (size_t k = 0; k < steps_.size(); k++) {
      has_won = has_won && equal(call_func(nullptr, winners, point, k), steps_[k].variable);
    }
    flows_[i] = find_flows(choices[i]->value, seeds_[i]);
    send(i, after_[i], [](const Expr &e) { return e; }, [](const Expr &) { return true; }, has_won);
    keep(i, after_[i],
         [&](const std::vector<Expr> &own) { return call_func(nullptr, winners, own, 0) < steps_[0].range.min; });
  }
  return true;
}

} // namespace sylvite::ir::autodiff
