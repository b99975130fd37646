// The adjoint of an update that stores each point once, or only adds to it.
#include <algorithm>

#include "arith/linear.h"
#include "autodiff/copy_algorithm.h"
#include "autodiff/stage_reverser.h"
#include "ir/traverse.h"

namespace sylvite::ir::autodiff {

std::optional<std::pair<size_t, int>> StageReverser::coordinate_of(const Axis &step) const {
  for (size_t d = 0; d < args_.size(); d++) {
    if (is_coordinate_arithmetic(args_[d])) {
      const Linear form = linear_form(Knowledge().simplify(args_[d]));
      const int64_t slope = form.coefficient_of(step.variable);
      if (slope != 0 && !uses_axes(combine(form, 1, single_term(step.variable), -slope).to_expr(), steps_)) {
        return std::pair(d, slope > 0 ? 1 : -1);
      }
    }
  }
  return std::nullopt;
}

Sees StageReverser::sees(const Expr &read) const {
  if (read->operands == args_) {
    return Sees::OwnPoint;
  }
  Knowledge known(steps_);
  for (size_t i = steps_.size(); i-- > 0;) {
    const auto coordinate = coordinate_of(steps_[i]);
    if (!coordinate) {
      return Sees::Unknown;
    }
    const auto [d, sign] = *coordinate;
    const Expr ahead = (read[d] - args_[d]) * sign;
    if (known.proves(ahead < 0)) {
      return Sees::FinalValue;
    }
    if (known.proves(ahead > 0) || (i == 0 && known.proves(ahead >= 0) && stores_once())) {
      return Sees::OldValue;
    }
    if (!known.proves(equal(ahead, 0))) {
      return Sees::Unknown;
    }
  }
  return Sees::OldValue;
}

bool StageReverser::stores_once() const {
  return std::ranges::all_of(steps_, [&](const Axis &step) { return coordinate_of(step).has_value(); });
}

bool StageReverser::reverse_scan() {
  ExprMap<Sees> seen;
  for (const Expr &read : all_own_reads()) {
    seen[read] = sees(read);
  }
  const auto is_at_own_point = [&](const Expr &read) { return seen[read] == Sees::OwnPoint; };
  bool is_scan = std::ranges::none_of(seen, [](const auto &entry) { return entry.second == Sees::Unknown; }) &&
                 (steps_.empty() || std::ranges::none_of(args_, [&](const Expr &arg) { return reads_own(arg); }));
  for (size_t i = 0; i < values_.size() && !stores_once(); i++) {
    is_scan = is_scan && func_.types[i].is_float() && only_adds(i, is_at_own_point);
  }
  if (!is_scan) {
    return false;
  }
  const bool is_recurrent = std::ranges::any_of(all_own_reads(), [&](const Expr &e) { return is_final(e, seen); });
  const bool is_last = stage_ + 1 == func_.definitions.size();
  const Func finished = is_last || !is_recurrent
                            ? handle_to(func_)
                            : workspace_.funcs.emplace_back(copy_definitions(func_, stage_ + 1, func_.name + "_after"));
  reverse_steps(is_recurrent ? run_backwards(finished, seen) : after_, finished, seen);
  return true;
}

Expr StageReverser::with_states(const Expr &e, const Func &finished, const ExprMap<Sees> &seen) const {
  if (!is_own(e)) {
    ExprMap<Expr> done;
    visit(e, [&](const Expr &node) {
      if (is_own(node)) {
        done[node] = with_states(node, finished, seen);
      }
      return node->reads_memory && !is_own(node);
    });
    return rewrite(
        e, [](const Expr &node) { return node->reads_memory; }, [](const Expr &node) { return node; }, &done);
  }
  std::vector<Expr> point = e->operands;
  std::ranges::transform(point, point.begin(), [&](const Expr &index) { return with_states(index, finished, seen); });
  return call_func(nullptr, contents_of(is_final(e, seen) ? finished : before_), point, e->payload);
}

bool StageReverser::is_final(const Expr &source, const ExprMap<Sees> &seen) {
  const auto found = seen.find(source);
  return found != seen.end() && found->second == Sees::FinalValue;
}

Adjoints StageReverser::run_backwards(const Func &finished, const ExprMap<Sees> &seen) {
  Box region = joint_region();
  const Axes axes = axes_in(region);
  const auto widened = [&](const Box &box, const std::vector<Expr> &point) {
    Box reach;
    for (const Expr &index : point) {
      reach.push_back(workspace_.bounds.of(index, axes, conjuncts(predicate_)));
      is_bounded_ = is_bounded_ && reach.back().is_bounded();
    }
    return is_bounded_ ? Knowledge({}, Knowledge::Buffers::NotEmpty).hull(box, reach) : box;
  };
  for (const Expr &read : all_own_reads()) {
    region = is_final(read, seen) ? widened(region, read->operands) : region;
  }
  Axes everywhere;
  for (const Interval &range : widened(region, args_)) {
    everywhere.push_back({func_.variables[everywhere.size()], range});
  }
  std::vector<Expr> start;
  start.reserve(values_.size());
  for (size_t i = 0; i < values_.size(); i++) {
    start.push_back(after_[i].func ? value_of(after_[i].anywhere(func_.variables, everywhere, workspace_))
                                   : constant(seeds_[i].type(), 0));
  }
  FuncContents &scan = workspace_.define_func(concat("d_", func_.name, "_scan"), func_.variables, start);

  // By the point that is read, and then by its element.
  std::vector<std::vector<Expr>> points, terms;
  for (size_t i = 0; i < values_.size(); i++) {
    for (const auto &[source, flow] : flows_[i].arrivals) {
      if (!is_final(source, seen)) {
        continue;
      }
      const std::vector<Expr> point = with_states(source, finished, seen)->operands;
      const size_t place = std::ranges::find(points, point) - points.begin();
      if (place == points.size()) {
        points.push_back(point);
        terms.emplace_back(values_.size());
      }
      const Expr term =
          substitute(with_states(value_of(flow), finished, seen), {{seeds_[i], call_func(nullptr, scan, args_, i)}});
      Expr &total = terms[place][source->payload];
      total = total.defined() ? total + term : term;
    }
  }
  if (!points.empty()) {
    define_backward_steps(scan, points, terms, with_states(predicate_, finished, seen));
  }
  Adjoints adjoints(values_.size());
  for (size_t i = 0; i < values_.size(); i++) {
    adjoints[i] = func_.types[i].is_float() ? Adjoint{&scan, i, region} : Adjoint();
  }
  return adjoints;
}

void StageReverser::define_backward_steps(FuncContents &scan, const std::vector<std::vector<Expr>> &points,
                                          const std::vector<std::vector<Expr>> &terms, const Expr &predicate) const {
  Axes loops = steps_;
  const Axis which = new_axis({0, static_cast<int>(points.size()) - 1});
  if (points.size() > 1) {
    loops.insert(loops.begin(), which);
  }
  ExprMap<Expr> reversed;
  for (const Axis &step : steps_) {
    reversed[step.variable] = Knowledge().simplify(step.range.min + step.range.max - step.variable);
  }
  const auto backwards = [&](const Expr &e) { return at(substitute(e, reversed), func_.variables); };
  const auto column = [&](const std::vector<std::vector<Expr>> &rows, size_t index, Type type) {
    std::vector<Expr> choices;
    choices.reserve(rows.size());
    for (const std::vector<Expr> &row : rows) {
      choices.push_back(row[index].defined() ? row[index] : constant(type, 0));
    }
    return backwards(choose(which.variable, choices));
  };
  std::vector<Expr> args(args_.size()), values(values_.size());
  for (size_t d = 0; d < args.size(); d++) {
    args[d] = column(points, d, Int(32));
  }
  for (size_t i = 0; i < values.size(); i++) {
    values[i] = call_func(nullptr, scan, args, i) + column(terms, i, scan.types[i]);
  }
  define_update(scan, loops, args, values, backwards(predicate));
}

void StageReverser::reverse_steps(const Adjoints &stored, const Func &finished, const ExprMap<Sees> &seen) {
  const auto resolve = [&](const Expr &e) { return with_states(e, finished, seen); };
  for (size_t i = 0; i < values_.size(); i++) {
    const Adjoint &adjoint = stored[i];
    if (adjoint.func == nullptr) {
      continue;
    }
    const bool passes = passes_through(i);
    send(i, adjoint, resolve,
         [&](const Expr &source) { return !is_final(source, seen) && !(passes && source == old_value(i)); });
    if (passes) {
      keep(i, adjoint, [](const std::vector<Expr> &) { return boolean(true); });
    } else if (!steps_.empty()) {
      FuncContents &kept =
          workspace_.define_func(concat("d_", func_.name, "_kept"), func_.variables, {adjoint.inside(func_.variables)});
      define_update(kept, steps_, at_own_variables(args_), {constant(kept.types[0], 0)},
                    at(resolve(predicate_), func_.variables));
      keep(i, {&kept, 0, adjoint.region}, [](const std::vector<Expr> &) { return boolean(true); });
    } else if (args_ != pure_) {
      keep(i, adjoint, [&](const std::vector<Expr> &point) {
        Expr is_elsewhere = boolean(false);
        for (size_t d = 0; d < point.size(); d++) {
          is_elsewhere =
              pure_[d].defined() ? is_elsewhere : is_elsewhere || not_equal(point[d], at(resolve(args_[d]), point));
        }
        return is_elsewhere;
      });
    }
  }
}

} // namespace sylvite::ir::autodiff
