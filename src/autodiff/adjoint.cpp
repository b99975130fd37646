#include "autodiff/adjoint.h"

#include <algorithm>

#include "ir/traverse.h"

namespace sylvite::ir::autodiff {

namespace {

/// Each select in an index doubles its contributions.
constexpr int most_index_splits = 4;

Expr replaced(const Expr &e, const Expr &part, const Expr &replacement) {
  ExprMap<Expr> done{{part, replacement}};
  return rewrite(e, [](const Expr &) { return true; }, [](const Expr &node) { return node; }, &done);
}

/// The axes, as far as the conditions let them run.
Axes narrowed_axes(const Contribution &contribution) {
  Axes axes = contribution.axes;
  std::vector<Expr> conditions = split_conditions(contribution.conditions);
  narrow_axes(axes, conditions);
  return axes;
}

bool has_points(const Contribution &contribution) {
  return std::ranges::none_of(narrowed_axes(contribution),
                              [](const Axis &axis) { return Knowledge().proves(axis.range.max < axis.range.min); });
}

/// The coordinate that a boundary condition is applied to, and the range in which it seems to change nothing.
std::pair<Expr, Interval> unclamped(Expr index, const Axes &axes) {
  Interval interior;
  index = index.op() == Op::Select ? index[2] : index;
  while (index.op() == Op::Min || index.op() == Op::Max) {
    Expr &end = index.op() == Op::Min ? interior.max : interior.min;
    const size_t fixed = uses_axes(index[1], axes) ? 0 : 1;
    if (end.defined() || uses_axes(index[fixed], axes)) {
      break;
    }
    end = index[fixed];
    index = Expr(index[1 - fixed]);
  }
  return {index, interior};
}

Expr conjunction(const std::vector<Expr> &conditions) {
  Expr all = boolean(true);
  for (const Expr &condition : conditions) {
    all = all && condition;
  }
  return all;
}

bool is_scattered(const Contribution &term) {
  return std::ranges::any_of(term.index, [&](const Expr &index) { return uses_axes(index, term.axes); });
}

/// Puts together the terms that have the same loops, and the adjoint's own Vars in the same places.
std::vector<std::vector<Contribution>> group_by_loops(std::vector<Contribution> updates,
                                                      const std::vector<Expr> &variables,
                                                      bool (*may_join)(const Contribution &)) {
  std::vector<std::vector<Contribution>> groups;
  for (Contribution &update : updates) {
    const auto matches = [&](const std::vector<Contribution> &group) {
      const Contribution &other = group[0];
      bool is_alike = may_join(update) && may_join(other) &&
                      std::ranges::equal(update.axes, other.axes, [](const Axis &a, const Axis &b) {
                        return a.variable == b.variable && a.range.min == b.range.min && a.range.max == b.range.max;
                      });
      for (size_t d = 0; d < variables.size(); d++) {
        is_alike = is_alike && (update.index[d] == variables[d]) == (other.index[d] == variables[d]);
      }
      return is_alike;
    };
    const auto group = std::ranges::find_if(groups, matches);
    (group == groups.end() ? groups.emplace_back() : *group).push_back(std::move(update));
  }
  return groups;
}

/// Makes one update of the scatters that share their loops, such as the four taps of a bilinear sample.
std::vector<Contribution> merge_scatters(std::vector<Contribution> updates, const std::vector<Expr> &variables) {
  std::vector<Contribution> merged;
  for (const std::vector<Contribution> &group : group_by_loops(std::move(updates), variables, is_scattered)) {
    Contribution &all = merged.emplace_back(group[0]);
    if (group.size() == 1) {
      continue;
    }
    const Axis tap = new_axis({0, static_cast<int>(group.size()) - 1});
    const auto chosen = [&](Callback<Expr(const Contribution &)> part) {
      std::vector<Expr> parts(group.size());
      std::ranges::transform(group, parts.begin(), part);
      return choose(tap.variable, parts);
    };
    all.axes.insert(all.axes.begin(), tap);
    for (size_t d = 0; d < variables.size(); d++) {
      all.index[d] = chosen([d](const Contribution &term) { return term.index[d]; });
    }
    all.conditions = {chosen([](const Contribution &term) { return conjunction(term.conditions); })};
    all.value = chosen([](const Contribution &term) { return term.value; });
  }
  return merged;
}

/// Whether the term sums into one fixed point of each dimension that is not the adjoint's own Var, and those are short,
/// as the axis of a coordinate's x and y is.
bool sums_into_component(const Contribution &term, const Axes &own) {
  constexpr int most_components = 4;
  for (size_t d = 0; d < own.size(); d++) {
    if (term.index[d] != own[d].variable &&
        !(as_int(term.index[d]) && Knowledge().proves(own[d].range.max - own[d].range.min < most_components))) {
      return false;
    }
  }
  return !term.is_sparse;
}

/// Sums the terms, which have the same loops and Vars, as one Tuple, so that they share their reads. Returns each one's
/// part of the adjoint.
std::vector<Expr> sum_components(Workspace &workspace, const std::string &name, const std::vector<Contribution> &terms,
                                 const std::vector<Expr> &variables) {
  std::vector<Expr> point, totals, parts;
  std::ranges::copy_if(terms[0].index, std::back_inserter(point), [](const Expr &index) { return !as_int(index); });
  const Expr zero = constant(terms[0].value.type(), 0);
  FuncContents &sums = workspace.define_func(name, point, std::vector(terms.size(), zero));
  for (const Contribution &term : terms) {
    const Expr sum = call_func(nullptr, sums, point, totals.size());
    totals.push_back(sum + value_of({conjunction(term.conditions), term.value}));
    Expr is_here = boolean(true);
    for (size_t d = 0; d < variables.size(); d++) {
      is_here = term.index[d] == variables[d] ? is_here : is_here && equal(variables[d], term.index[d]);
    }
    parts.push_back(value_of({is_here, sum}));
  }
  define_update(sums, terms[0].axes, point, std::move(totals), boolean(true));
  return parts;
}

/// A product as two: one of the factors that change along the axes, and one of the others. Either may be undefined.
std::pair<Expr, Expr> split_product(const Expr &e, const Axes &axes, int depth_left = 16) {
  if (!uses_axes(e, axes)) {
    return {{}, e};
  }
  const bool is_negation = is_math(e, MathFunction::Negate);
  if (depth_left == 0 || (!is_negation && e.op() != Op::Mul && e.op() != Op::Div)) {
    return {e, {}};
  }
  const auto [moving, fixed] = split_product(e[0], axes, depth_left - 1);
  if (is_negation) {
    return {moving, with_operands(e, {fixed.defined() ? fixed : constant(e.type(), 1)})};
  }
  const auto [other_moving, other_fixed] = split_product(e[1], axes, depth_left - 1);
  const auto joined = [&](const Expr &a, const Expr &b) {
    return !b.defined() ? a : a.defined() ? binary(e.op(), a, b) : e.op() == Op::Mul ? b : constant(e.type(), 1) / b;
  };
  return {joined(moving, other_moving), joined(fixed, other_fixed)};
}

/// A condition on coordinates becomes a `where`, which can narrow a loop. One on data does too where it saves an atomic
/// addition, and is otherwise a select, which vectorizes.
void add_to(FuncContents &func, const Contribution &term) {
  Expr predicate = boolean(true), guard = boolean(true);
  for (const Expr &condition : term.conditions) {
    Expr &joined = term.axes.empty() || (condition->reads_memory && !is_scattered(term)) ? guard : predicate;
    joined = joined && condition;
  }
  const Expr total = call_func(nullptr, func, term.index, 0) + value_of({guard, term.value});
  define_update(func, term.axes, term.index, {total}, predicate);
}

} // namespace

FuncContents &Workspace::define_func(const std::string &name, const std::vector<Expr> &variables,
                                     std::vector<Expr> values) {
  FuncContents &func = contents_of(funcs.emplace_back(name));
  define(func, variables, std::move(values));
  return func;
}

void define_update(FuncContents &func, const Axes &axes, std::vector<Expr> args, std::vector<Expr> values,
                   const Expr &predicate) {
  if (axes.empty() && is_true(predicate)) {
    define(func, std::move(args), std::move(values));
    return;
  }
  // Only an RDom can have a predicate.
  const Axes loops = axes.empty() ? Axes{new_axis({0, 0})} : axes;
  Region region;
  for (const Axis &axis : loops) {
    region.emplace_back(wrap(axis.range.min), wrap(Knowledge().extent(axis.range)));
  }
  RDom domain(region, "adjoint");
  ExprMap<Expr> rvars;
  for (size_t i = 0; i < loops.size(); i++) {
    rvars[loops[i].variable] = unwrap(domain[static_cast<int>(i)]);
  }
  domain.where(wrap(substitute(predicate, rvars)));
  for (std::vector<Expr> *parts : {&args, &values}) {
    std::ranges::transform(*parts, parts->begin(), [&](const Expr &part) { return substitute(part, rvars); });
  }
  define(func, std::move(args), std::move(values), Access::domain(domain));
}

Expr choose(const Expr &which, const std::vector<Expr> &choices) {
  Expr result = choices.back();
  for (int i = static_cast<int>(choices.size()) - 1; i-- > 0;) {
    result = choices[i] == result ? result : select(equal(which, i), choices[i], result);
  }
  return result;
}

Expr Adjoint::inside(const std::vector<Expr> &point) const {
  return cast(working_type(func->types[element]), call_func(nullptr, *func, point, element));
}

Flow Adjoint::anywhere(const std::vector<Expr> &point, const Axes &axes, Workspace &workspace) const {
  Knowledge known;
  Expr guard = boolean(true);
  std::vector<Expr> safe = point;
  for (size_t d = 0; d < point.size(); d++) {
    const Interval reach = workspace.bounds.of(point[d], axes);
    if (!reach.max.defined() || !known.proves(reach.max <= region[d].max)) {
      guard = guard && point[d] <= region[d].max;
      safe[d] = min(safe[d], region[d].max);
    }
    if (!reach.min.defined() || !known.proves(reach.min >= region[d].min)) {
      guard = guard && point[d] >= region[d].min;
      safe[d] = max(safe[d], region[d].min);
    }
  }
  return {guard, inside(safe)};
}

Accumulator::Accumulator(Workspace &workspace, std::string name, std::vector<Expr> variables, Type type,
                         std::optional<Box> bounds)
    : workspace_(&workspace), name_(std::move(name)), variables_(std::move(variables)), type_(type),
      bounds_(std::move(bounds)) {}

bool Accumulator::add(Contribution contribution) {
  // Only a `where` makes the region smaller than what the pipeline reads, so that an empty range cannot lead outside
  // it.
  std::vector<Expr> predicate = split_conditions(std::exchange(contribution.predicate, {}));
  narrow_axes(contribution.axes, predicate);
  if (!has_points(contribution)) {
    return true;
  }
  Knowledge known;
  Box reach;
  for (const Expr &index : contribution.index) {
    Interval range = workspace_->bounds.of(index, contribution.axes, predicate);
    if (bounds_) {
      const Interval &limit = (*bounds_)[reach.size()];
      range = {range.min.defined() ? known.simplify(max(range.min, limit.min)) : limit.min,
               range.max.defined() ? known.simplify(min(range.max, limit.max)) : limit.max};
    }
    if (!range.is_bounded()) {
      return false;
    }
    reach.push_back(range);
  }
  region_ = region_ ? Knowledge({}, Knowledge::Buffers::NotEmpty).hull(*region_, reach) : reach;
  contribution.value = with_safe_reads(contribution.value, contribution.axes, predicate);
  for (Expr &condition : contribution.conditions) {
    condition = with_safe_reads(condition, contribution.axes, predicate);
  }
  std::ranges::copy(predicate, std::back_inserter(contribution.conditions));
  route(contribution, most_index_splits);
  return true;
}

void Accumulator::route(const Contribution &contribution, int splits_left) {
  for (size_t d = 0; d < variables_.size(); d++) {
    const Expr &index = contribution.index[d];
    if (!is_coordinate_arithmetic(index) || !uses_axes(index, contribution.axes)) {
      continue;
    }
    if (extend(contribution, d)) {
      return;
    }
    for (const Expr &choice : splits_left > 0 ? find_all(index, Op::Select) : std::vector<Expr>()) {
      if (!uses_axes(choice[0], contribution.axes)) {
        continue;
      }
      for (const bool holds : {true, false}) {
        Contribution arm = contribution;
        arm.index[d] = replaced(index, choice, choice[holds ? 1 : 2]);
        arm.conditions.push_back(holds ? choice[0] : !choice[0]);
        if (has_points(arm)) {
          route(arm, splits_left - 1);
        }
      }
      return;
    }
  }
  contributions_.push_back(contribution);
}

bool Accumulator::extend(const Contribution &contribution, size_t dimension) {
  const Expr index = without_likely(contribution.index[dimension]), &variable = variables_[dimension];
  const auto [coordinate, interior] = unclamped(index, contribution.axes);
  if (!interior.min.defined() && !interior.max.defined()) {
    return false;
  }
  const Expr remapped = replaced(index, coordinate, variable);
  Knowledge reader(narrowed_axes(contribution));
  if (uses_axes(remapped, contribution.axes) || reader.simplify(index) == reader.simplify(coordinate) ||
      Knowledge({{variable, interior}}).simplify(remapped) != variable) {
    return false;
  }
  auto extension = std::ranges::find_if(
      extensions_, [&](const Extension &other) { return other.dimension == dimension && other.remapped == remapped; });
  if (extension == extensions_.end()) {
    auto beyond = std::make_unique<Accumulator>(*workspace_, name_ + "_extended", variables_, working_type(type_));
    extension = extensions_.insert(extension, {dimension, remapped, interior, std::move(beyond)});
  }
  Contribution extended = contribution;
  extended.index[dimension] = coordinate;
  extended.read = {};
  return extension->beyond->add(std::move(extended));
}

void Accumulator::fold_in(const Extension &extension) {
  const Adjoint beyond = extension.beyond->finish();
  if (beyond.func == nullptr) {
    return;
  }
  const Axes axes = axes_over(beyond.region);
  const std::vector<Expr> point = variables_of(axes);
  const Expr &x = point[extension.dimension];
  const auto &[low, high] = extension.interior;
  const Expr is_below = low.defined() ? x < low : boolean(false), is_above = high.defined() ? x > high : boolean(false);
  Contribution within{axes, point, {}, beyond.inside(point)};
  within.conditions = {low.defined() ? x >= low : boolean(true), high.defined() ? x <= high : boolean(true)};
  // An empty interior leaves some points both below and above it.
  const Expr only_above = low.defined() ? is_above && x >= low : is_above;
  for (const Expr &side : {is_below, only_above}) {
    Contribution edge{axes, point, {side}, within.value, {}, {}, true};
    if (!is_false(conjuncts(side)[0]) && has_points(edge)) {
      edge.index[extension.dimension] = Knowledge(narrowed_axes(edge), Knowledge::Buffers::NotEmpty)
                                            .simplify(substitute(extension.remapped, pair_up(variables_, point)));
      contributions_.push_back(std::move(edge));
    }
  }
  if (has_points(within)) {
    contributions_.push_back(std::move(within));
  }
}

Adjoint Accumulator::finish() {
  for (const Extension &extension : extensions_) {
    fold_in(extension);
  }
  if (contributions_.empty()) {
    return {};
  }
  Axes own;
  for (size_t d = 0; d < variables_.size(); d++) {
    own.push_back({variables_[d], (*region_)[d], true});
  }
  Expr total;
  const auto add_term = [&](const Expr &term) { total = total.defined() ? total + term : term; };
  std::vector<Contribution> sums, components, updates;
  for (const Contribution &contribution : contributions_) {
    Contribution term = invert(contribution, own);
    if (term.axes.empty() && (!term.is_sparse || term.index == variables_)) {
      for (size_t d = 0; d < variables_.size(); d++) {
        term.conditions.push_back(term.index[d] == variables_[d] ? boolean(true) : equal(variables_[d], term.index[d]));
      }
      add_term(value_of({conjunction(term.conditions), term.value}));
    } else {
      (term.index == variables_         ? sums
       : sums_into_component(term, own) ? components
                                        : updates)
          .push_back(std::move(term));
    }
  }
  for (const auto &group : group_by_loops(std::move(components), variables_, [](const auto &) { return true; })) {
    std::ranges::for_each(sum_components(*workspace_, name_ + "_components", group, variables_), add_term);
  }

  // A sum that shares its Func with nothing else is a plain reduction, which a schedule can give to the tensor cores.
  const Type wide = working_type(type_), stored = type_.bits() == 16 ? type_ : wide;
  for (Contribution &term : sums) {
    // Under a condition, a factor may be infinite where nothing is added.
    const auto [moving, factor] =
        term.conditions.empty() ? split_product(term.value, term.axes) : std::pair<Expr, Expr>();
    const bool is_scaled = moving.defined() && factor.defined();
    const bool is_all = contributions_.size() == 1 && stored == wide && !is_scaled;
    FuncContents &sum = workspace_->define_func(is_all ? name_ : name_ + "_sum", variables_, {constant(wide, 0)});
    term.value = is_scaled ? moving : term.value;
    add_to(sum, term);
    if (is_all) {
      return {&sum, 0, *region_};
    }
    const Expr result = call_func(nullptr, sum, variables_, 0);
    add_term(is_scaled ? result * factor : result);
  }
  if (!updates.empty()) {
    FuncContents &sum = workspace_->define_func(stored == wide ? name_ : name_ + "_sum", variables_,
                                                {total.defined() ? total : constant(wide, 0)});
    for (const Contribution &term : merge_scatters(std::move(updates), variables_)) {
      add_to(sum, term);
    }
    if (stored == wide) {
      return {&sum, 0, *region_};
    }
    total = call_func(nullptr, sum, variables_, 0);
  }
  return {&workspace_->define_func(name_, variables_, {converted(stored, total)}), 0, *region_};
}

} // namespace sylvite::ir::autodiff
