#include "arith/analyzer.h"

#include "arith/bounds.h"
#include "arith/learn.h"
#include "arith/range.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

struct Analyzer::State : Context {};

namespace {

Interval simplified(Context &context, const Interval &interval) {
  auto end = [&](const Expr &e) { return e.defined() ? simplify(context, e) : e; };
  return {end(interval.min), end(interval.max)};
}

/// Proves `a || b` by assuming that `a` is false.
bool proves(Context &context, const Expr &condition, int cases_left) {
  if (condition.op() != Op::And && condition.op() != Op::Or) {
    return is_true(condition);
  }
  if (cases_left == 0 || condition.type().is_vector()) {
    return false;
  }
  if (condition.op() == Op::And) {
    return proves(context, condition[1], cases_left - 1) && proves(context, condition[0], cases_left - 1);
  }
  InnerScope scope(context);
  learn_condition(context, !condition[0], Lifetime::Expression);
  return proves(context, simplify(context, condition[1]), cases_left - 1);
}

} // namespace

Analyzer::Scope::Scope(Scope &&other) noexcept : analyzer_(std::exchange(other.analyzer_, nullptr)) {}

Analyzer::Scope::~Scope() {
  if (analyzer_) {
    analyzer_->state_->end_scope();
  }
}

Analyzer::Analyzer() : state_(std::make_unique<State>()) {}
Analyzer::~Analyzer() = default;

Analyzer::Scope Analyzer::begin_scope() {
  state_->begin_scope();
  return Scope(this);
}

Analyzer::Scope Analyzer::bind(const Expr &variable, const Interval &range) {
  Interval ends = simplified(*state_, range);
  Scope scope = begin_scope();
  learn_interval(*state_, variable, ends);
  return scope;
}

Analyzer::Scope Analyzer::define(const Expr &variable, const Expr &value) {
  if (!variable.type().is_int_or_uint()) {
    return Scope(nullptr);
  }
  Expr simple = simplify(value);
  Scope scope = begin_scope();
  learn_definition(*state_, variable, simple);
  return scope;
}

Analyzer::Scope Analyzer::replace(const Expr &variable, const Expr &value) {
  Expr simple = simplify(value);
  Scope scope = begin_scope();
  state_->edit_facts(variable).replacement = simple;
  return scope;
}

Analyzer::Scope Analyzer::assume(const Expr &condition) {
  Scope scope = begin_scope();
  learn_condition(*state_, condition, Lifetime::Statement);
  return scope;
}

Analyzer::Scope Analyzer::enter(const Stmt &s) {
  if (const auto *let = s.as<Let>()) {
    return define(let->variable, let->value);
  }
  if (const auto *loop = s.as<For>()) {
    Scope scope = begin_scope();
    learn_loop(*state_, loop->variable, loop->extent);
    return scope;
  }
  const auto *launch = s.as<Launch>();
  if (!launch) {
    return Scope(nullptr);
  }
  Scope scope = begin_scope();
  for (const auto *axes : {&launch->blocks, &launch->threads}) {
    for (const Launch::Axis &axis : *axes) {
      if (axis.variable.defined() && axis.extent.defined()) {
        learn_loop(*state_, axis.variable, axis.extent);
      }
    }
  }
  return scope;
}

Expr Analyzer::simplify(const Expr &e) {
  return e.defined() ? ir::simplify(*state_, e) : e;
}

Expr Analyzer::simplify_speculated(const Expr &e) {
  Override speculation(state_->speculating, true);
  return simplify(e);
}

bool Analyzer::can_prove(const Expr &condition) {
  return proves(*state_, simplify(without_likely(condition)), 6);
}

ConstantRange Analyzer::range(const Expr &e) {
  Expr simple = simplify(without_likely(e));
  if (std::optional<int64_t> value = as_int(simple)) {
    return {value, value};
  }
  Range range = range_of(*state_, simple);
  return {range.has_min() ? std::optional(range.min) : std::nullopt,
          range.has_max() ? std::optional(range.max) : std::nullopt};
}

Alignment Analyzer::alignment(const Expr &e) {
  return alignment_of(*state_, simplify(without_likely(e)));
}

Interval Analyzer::bounds(const Expr &e, const ExprMap<Interval> &ranges, Floats floats) {
  return bounds_of(*state_, e, ranges, floats);
}

Interval Analyzer::hull(const Interval &a, const Interval &b) {
  return hull_of(*state_, a, b);
}

} // namespace sylvite::ir
