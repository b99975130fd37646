#include "autodiff/reverse_stage.h"

#include <algorithm>

#include "autodiff/copy_algorithm.h"
#include "autodiff/stage_reverser.h"
#include "ir/traverse.h"
#include "lang/algorithm/scatter.h"

namespace sylvite::ir::autodiff {

Reversed StageReverser::run(bool is_output) {
  if (is_scatter(func_, definition_)) {
    return refuse("it stores to several points at once. Write an update for each point");
  }
  localize();
  if (stage_ > 0 && std::ranges::any_of(values_, [](const Expr &e) { return contains_op(e, Op::Undefined); })) {
    return refuse("it computes with undef. Use undef only as a whole value, or as an arm of a select");
  }
  for (size_t i = 0; i < values_.size(); i++) {
    seeds_.push_back(
        make_node(Op::Variable, working_type(func_.types[i]), {}, 0, std::make_shared<Entity>("seed", reserve_ids())));
    flows_.push_back(func_.types[i].is_float() ? find_flows(values_[i], seeds_[i]) : Flows());
  }
  if (stage_ == 0 || is_plain_sum()) {
    for (size_t i = 0; i < values_.size(); i++) {
      send(i, after_[i], [](const Expr &e) { return e; }, [&](const Expr &source) { return !is_own(source); });
    }
    return {stage_ == 0 ? Adjoints() : after_};
  }
  if (is_output &&
      std::ranges::any_of(func_.definitions[0].values, [](const Expr &e) { return contains_op(e, Op::Undefined); })) {
    return refuse("it overwrites the contents of its buffer, which its derivative needs. Pass them as an input");
  }
  before_ = copy_definitions(func_, stage_, func_.name + "_before");
  workspace_.funcs.push_back(before_);
  for (size_t i = 0; i < values_.size(); i++) {
    previous_.emplace_back(workspace_, concat("d_", func_.name, "_before"), func_.variables, func_.types[i]);
  }
  if (!reverse_scan() && !reverse_choice() && !reverse_recurrence()) {
    return refuse("its steps overwrite values that their derivatives need. Give the Func a dimension for the steps, "
                  "so that each point is stored once");
  }
  if (!is_bounded_) {
    return refuse("it reads its Func at an unbounded coordinate. Bound that with clamp()");
  }
  Adjoints before;
  for (Accumulator &accumulator : previous_) {
    before.push_back(accumulator.finish());
  }
  return {before, obstacle_};
}

Reversed StageReverser::refuse(const std::string &why) const {
  return {{}, concat(stage_name(func_, definition_), " has no derivative, because ", why)};
}

void StageReverser::localize() {
  ExprMap<Expr> renamed;
  for (const auto &[variable, first, extent] : definition_.reduction) {
    Knowledge known;
    steps_.push_back(
        new_axis({known.simplify(with_constraints(first)), known.simplify(with_constraints(first + extent - 1))}));
    renamed[variable] = steps_.back().variable;
  }
  for (size_t d = 0; d < func_.variables.size(); d++) {
    const bool is_pure = definition_.args[d] == func_.variables[d];
    pure_.push_back(is_pure ? renamed[func_.variables[d]] = new_axis({}).variable : Expr());
  }
  const auto local = [&](const Expr &e) {
    const Expr owning = redirect_calls(nullptr, e, [](FuncContents *callee) { return callee; });
    return with_constraints(substitute(owning, renamed));
  };
  std::ranges::transform(definition_.args, std::back_inserter(args_), local);
  predicate_ = local(definition_.predicate);
  for (const Expr &value : definition_.values) {
    values_.push_back(stage_ > 0 ? without_undef(local(value), old_value(values_.size())) : local(value));
  }
}

Expr StageReverser::without_undef(const Expr &e, const Expr &old) {
  if (e.op() == Op::Select && contains_op(e, Op::Undefined)) {
    return select(e[0], without_undef(e[1], old), without_undef(e[2], old));
  }
  return e.op() == Op::Undefined ? old : e;
}

std::vector<Expr> StageReverser::own_reads(const Expr &e) const {
  std::vector<Expr> reads = find_all(e, Op::Reference);
  std::erase_if(reads, [&](const Expr &read) { return !is_own(read); });
  return reads;
}

std::vector<Expr> StageReverser::all_own_reads() const {
  std::vector<Expr> reads = own_reads(predicate_);
  for (const Expr &value : values_) {
    std::ranges::copy(own_reads(value), std::back_inserter(reads));
  }
  return reads;
}

Axes StageReverser::axes_in(const Box &region) const {
  Axes axes = steps_;
  for (size_t d = 0; d < pure_.size(); d++) {
    if (pure_[d].defined()) {
      axes.push_back({pure_[d], region[d], true});
    }
  }
  return axes;
}

bool StageReverser::passes_through(size_t element) const {
  return std::ranges::any_of(flows_[element].arrivals, [&](const Flows::Arrival &arrival) {
    return arrival.source == old_value(element) && is_true(arrival.flow.guard) && arrival.flow.value == seeds_[element];
  });
}

bool StageReverser::only_adds(size_t element, Callback<bool(const Expr &)> matters) const {
  const auto is_clear = [&](const Expr &e) { return std::ranges::none_of(own_reads(e), matters); };
  const auto is_independent = [&](const Flows::Arrival &arrival) {
    return arrival.source == old_value(element) ||
           (is_clear(arrival.source) && is_clear(arrival.flow.guard) && is_clear(arrival.flow.value));
  };
  return passes_through(element) && is_clear(predicate_) && std::ranges::all_of(args_, is_clear) &&
         std::ranges::all_of(flows_[element].arrivals, is_independent) &&
         std::ranges::all_of(flows_[element].obstacles, is_clear, &Flows::Obstacle::operand);
}

bool StageReverser::is_plain_sum() const {
  for (size_t i = 0; i < values_.size(); i++) {
    if (after_[i].func != nullptr && !only_adds(i, [](const Expr &) { return true; })) {
      return false;
    }
  }
  return true;
}

void StageReverser::deliver(Contribution contribution) {
  const FuncContents *callee = callee_of(contribution.read);
  if (callee == nullptr || callee != &contents_of(before_)) {
    return producers_.add(std::move(contribution));
  }
  is_bounded_ = previous_[contribution.read->payload].add(std::move(contribution)) && is_bounded_;
}

void StageReverser::block(const Expr &operand, const std::string &reason) {
  const std::vector<Expr> sources = smooth_sources(operand);
  if (std::ranges::any_of(sources, [&](const Expr &e) { return is_own(e) || callee_of(e) == &contents_of(before_); })) {
    obstacle_ = reason;
  }
  producers_.block(operand, reason);
}

void StageReverser::send(size_t element, const Adjoint &adjoint, Callback<Expr(const Expr &)> resolve,
                         Callback<bool(const Expr &)> wanted, const Expr &condition) {
  if (adjoint.func == nullptr) {
    return;
  }
  const Axes axes = axes_in(adjoint.region);
  std::vector<Expr> point = args_;
  std::ranges::transform(point, point.begin(), resolve);
  const Flow seed = adjoint.anywhere(point, axes, workspace_);
  const ExprMap<Expr> seeded{{seeds_[element], seed.value}};
  for (const auto &[source, flow] : flows_[element].arrivals) {
    if (wanted(source)) {
      const Expr read = resolve(source);
      deliver({axes,
               read->operands,
               {seed.guard, condition, resolve(flow.guard)},
               substitute(resolve(flow.value), seeded),
               read,
               {resolve(predicate_)}});
    }
  }
  for (const auto &[operand, reason] : flows_[element].obstacles) {
    block(operand, concat("in ", stage_name(func_, definition_), ", ", reason));
  }
}

void StageReverser::keep(size_t element, const Adjoint &adjoint, Callback<Expr(const std::vector<Expr> &)> holds) {
  const Axes axes = axes_over(adjoint.region);
  const std::vector<Expr> point = variables_of(axes);
  deliver(
      {axes, point, {holds(point)}, adjoint.inside(point), call_func(nullptr, contents_of(before_), point, element)});
}

Expr StageReverser::at(const Expr &e, const std::vector<Expr> &point) const {
  ExprMap<Expr> values;
  for (size_t d = 0; d < pure_.size(); d++) {
    if (pure_[d].defined()) {
      values[pure_[d]] = point[d];
    }
  }
  return substitute(e, values);
}

std::vector<Expr> StageReverser::at_own_variables(std::vector<Expr> exprs) const {
  std::ranges::transform(exprs, exprs.begin(), [&](const Expr &e) { return at(e, func_.variables); });
  return exprs;
}

Box StageReverser::joint_region() const {
  std::optional<Box> region;
  for (const Adjoint &adjoint : after_) {
    if (adjoint.func != nullptr) {
      region = region ? Knowledge().hull(*region, adjoint.region) : adjoint.region;
    }
  }
  return *region;
}

Reversed reverse_stage(const FuncContents &func, size_t stage, bool is_output, const Adjoints &after,
                       Producers &producers, Workspace &workspace) {
  if (std::ranges::all_of(after, [](const Adjoint &adjoint) { return adjoint.func == nullptr; })) {
    return {after};
  }
  return StageReverser(func, stage, after, producers, workspace).run(is_output);
}

} // namespace sylvite::ir::autodiff
