// The adjoint of any other update that reads only the point that it stores.
#include <algorithm>

#include "autodiff/stage_reverser.h"
#include "ir/traverse.h"

namespace sylvite::ir::autodiff {

std::pair<FuncContents *, Expr> StageReverser::make_history() {
  Axes axes = axes_in(joint_region());
  std::vector<Expr> conditions = conjuncts(without_likely(predicate_));
  narrow_axes(axes, conditions);
  Knowledge known;
  Expr count = 1;
  for (size_t k = 0; k < steps_.size(); k++) {
    count = known.simplify(count * max(known.extent(axes[k].range), 0));
  }
  const Axis time = new_axis({0, known.simplify(count - 1)});
  ExprMap<Expr> rvars;
  Expr rest = time.variable;
  for (size_t k = 0; k < steps_.size(); k++) {
    const Expr extent = known.simplify(max(known.extent(axes[k].range), 1));
    rvars[steps_[k].variable] = axes[k].range.min + (steps_.size() == 1 ? rest : rest % extent);
    rest = rest / extent;
  }
  std::vector<Expr> variables = func_.variables, start, now = args_, values;
  variables.push_back(pure_variable(concat("step$", variables.size())));
  now.push_back(time.variable);
  for (size_t i = 0; i < values_.size(); i++) {
    start.push_back(call_func(nullptr, contents_of(before_), func_.variables, i));
  }
  FuncContents &history = workspace_.define_func(func_.name + "_history", variables, start);
  for (size_t i = 0; i < values_.size(); i++) {
    const Expr step = is_true(predicate_) ? values_[i] : select(predicate_, values_[i], old_value(i));
    const Expr recorded = rewrite(with_safe_reads(step, axes, conditions), Op::Reference, [&](const Expr &read) {
      return is_own(read) ? call_func(nullptr, history, now, read->payload) : read;
    });
    values.push_back(substitute(recorded, rvars));
  }
  now.back() = time.variable + 1;
  define_update(history, {time}, at_own_variables(now), at_own_variables(values), boolean(true));
  return {&history, count};
}

bool StageReverser::reverse_recurrence() {
  if (!reads_only_own_point() || std::ranges::any_of(args_, [&](const Expr &arg) { return uses_axes(arg, steps_); })) {
    return false;
  }
  const auto [history, count] = make_history();
  Adjoints last(values_.size());
  for (size_t i = 0; i < values_.size(); i++) {
    if (after_[i].func != nullptr) {
      last[i] = {
          &workspace_.define_func(concat("d_", history->name), history->variables, {after_[i].inside(func_.variables)}),
          0, after_[i].region};
      last[i].region.push_back(Interval::point(count));
    }
  }
  Interceptor interceptor(*this);
  const Reversed steps = reverse_stage(*history, 1, false, last, interceptor, workspace_);
  if (steps.failure.empty()) {
    reverse_stage(*history, 0, false, steps.before, interceptor, workspace_);
  } else {
    obstacle_ = steps.failure;
  }
  return true;
}

} // namespace sylvite::ir::autodiff
