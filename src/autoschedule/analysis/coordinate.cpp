#include "autoschedule/analysis/coordinate.h"

#include <algorithm>
#include <bit>

namespace sylvite::ir {

namespace {

void add_step(Coordinate &sum, const Coordinate::Step &step) {
  const auto place = std::ranges::lower_bound(sum.steps, step.variable->fingerprint, {},
                                              [](const auto &each) { return each.variable->fingerprint; });
  if (place != sum.steps.end() && place->variable == step.variable) {
    place->slope += step.slope;
  } else {
    sum.steps.insert(place, step);
  }
}

Span operator+(const Span &a, const Span &b) {
  return {a.min + b.min, a.max + b.max, a.is_fixed && b.is_fixed, a.is_guess || b.is_guess,
          a.name.func != nullptr ? a.name : b.name};
}

Span operator*(const Span &a, double factor) {
  const double first = factor == 0 ? 0 : a.min * factor, second = factor == 0 ? 0 : a.max * factor;
  return {std::min(first, second), std::max(first, second), a.is_fixed, a.is_guess,
          std::abs(factor) == 1 ? a.name : ExtentName()};
}

bool is_one_number(const Coordinate &c) {
  return c.steps.empty() && c.offset.min == c.offset.max;
}

} // namespace

Span hull(const Span &a, const Span &b) {
  return {std::min(a.min, b.min), std::max(a.max, b.max), a.is_fixed && b.is_fixed, a.is_guess || b.is_guess,
          b.name.func == nullptr || (a.name.func != nullptr && a.extent() >= b.extent()) ? a.name : b.name};
}

double Coordinate::slope(const Expr &variable) const {
  const auto found = std::ranges::find(steps, variable, &Step::variable);
  return found != steps.end() ? found->slope : 0;
}

bool Coordinate::uses(const Expr &variable) const {
  return std::ranges::count(steps, variable, &Step::variable) > 0;
}

Expr Coordinate::as_variable() const {
  const bool is_plain = is_affine && offset.is_fixed && offset.min == 0 && offset.max == 0;
  return is_plain && steps.size() == 1 && steps[0].slope == 1 ? steps[0].variable : Expr();
}

Span Coordinate::span(const Spans &spans) const {
  Span all = offset;
  for (const auto &[variable, slope] : steps) {
    const auto known = spans.find(variable);
    all = slope == 0 ? all : all + (known != spans.end() ? known->second : Span{-infinity, infinity}) * slope;
  }
  all.min = std::min(std::max(all.min, floor), ceiling);
  all.max = std::min(std::max(all.max, floor), ceiling);
  all.is_fixed = all.is_fixed && (!is_clamped() || has_fixed_limits);
  return all;
}

double Coordinate::extent(const ExprMap<int> &tile) const {
  double width = offset.max - offset.min;
  for (const auto &[variable, slope] : steps) {
    const auto size = tile.find(variable);
    width += size != tile.end() ? std::abs(slope) * (size->second - 1) : 0;
  }
  return std::floor(width + 1e-9) + 1;
}

uint64_t Coordinate::hash() const {
  const auto bits = [](double number) { return std::bit_cast<uint64_t>(number + 0.0); };
  uint64_t code = hash_of({tag, bits(offset.min), bits(offset.max), bits(floor), bits(ceiling)});
  for (const auto &[variable, slope] : steps) {
    code = hash_of({code, variable->fingerprint.low, bits(slope)});
  }
  return code;
}

Coordinate operator+(const Coordinate &a, const Coordinate &b) {
  if (is_one_number(a) && !is_one_number(b)) {
    return b + a;
  }
  Coordinate sum = a;
  std::ranges::for_each(b.steps, [&](const auto &step) { add_step(sum, step); });
  sum.offset = a.offset + b.offset;
  sum.floor = b.steps.empty() ? a.floor + b.offset.min : a.steps.empty() ? b.floor + a.offset.min : a.floor + b.floor;
  sum.ceiling = b.steps.empty()   ? a.ceiling + b.offset.max
                : a.steps.empty() ? b.ceiling + a.offset.max
                                  : a.ceiling + b.ceiling;
  sum.is_affine = a.is_affine && b.is_affine;
  sum.has_fixed_limits = a.has_fixed_limits && b.has_fixed_limits;
  sum.tag = a.tag + b.tag;
  return sum;
}

Coordinate operator*(Coordinate a, double factor) {
  if (factor == 0) {
    return {};
  }
  std::ranges::for_each(a.steps, [&](auto &step) { step.slope *= factor; });
  a.offset = a.offset * factor;
  std::tie(a.floor, a.ceiling) = std::pair<double, double>(std::minmax(a.floor * factor, a.ceiling * factor));
  return a;
}

Coordinate somewhere_in(const Span &span, const Point &sources) {
  Coordinate result{.offset = span, .is_affine = false};
  for (const Coordinate &source : sources) {
    std::ranges::for_each(source.steps, [&](const auto &step) { add_step(result, {step.variable, 0}); });
    result.tag = hash_of({result.tag, source.hash()});
  }
  return result;
}

Coordinate compose(const Coordinate &outer, const ExprMap<Coordinate> &values, const Spans &spans) {
  Coordinate sum{.offset = outer.offset, .is_affine = outer.is_affine, .tag = outer.tag};
  for (const auto &[variable, slope] : outer.steps) {
    const auto value = values.find(variable);
    if (value == values.end()) {
      sum = sum + Coordinate{.offset = spans.at(variable)} * slope;
    } else {
      sum = sum + (slope != 0 ? value->second * slope : somewhere_in({}, {value->second}));
    }
  }
  sum.has_fixed_limits = sum.has_fixed_limits && outer.has_fixed_limits;
  sum.floor = std::max(sum.floor, outer.floor);
  sum.ceiling = std::min(sum.ceiling, outer.ceiling);
  return sum;
}

Coordinate hull(const Coordinate &a, const Coordinate &b, const Spans &spans) {
  const auto agrees_with = [](const Coordinate &one, const Coordinate &other) {
    return std::ranges::all_of(one.steps, [&](const auto &step) { return other.slope(step.variable) == step.slope; });
  };
  if (!agrees_with(a, b) || !agrees_with(b, a)) {
    return somewhere_in(hull(a.span(spans), b.span(spans)), {a, b});
  }
  Coordinate both = a;
  std::ranges::for_each(b.steps, [&](const auto &step) { add_step(both, {step.variable, 0}); });
  both.offset = hull(a.offset, b.offset);
  // One that is clamped may be any distance from one that is not.
  both.offset.is_fixed = both.offset.is_fixed && a.floor == b.floor && a.ceiling == b.ceiling;
  both.has_fixed_limits = a.has_fixed_limits && b.has_fixed_limits;
  both.floor = std::min(a.floor, b.floor);
  both.ceiling = std::max(a.ceiling, b.ceiling);
  both.is_affine = a.is_affine && b.is_affine;
  return both;
}

int period_of(const Coordinate &index) {
  constexpr double least_slope = 1e-6;
  if (index.steps.size() != 1 || index.steps[0].slope < least_slope || index.is_clamped() || !index.offset.is_fixed) {
    return 0;
  }
  const double slope = index.steps[0].slope, period = std::round(1 / slope);
  const bool is_quotient = std::abs(slope * period - 1) < least_slope && index.offset.max == 0 &&
                           std::abs(index.offset.min + 1 - slope) < least_slope;
  return is_quotient ? static_cast<int>(period) : 0;
}

bool slides(const Point &at) {
  const auto is_of_var = [](const Coordinate::Step &step) { return is_pure_variable(step.variable); };
  return std::ranges::any_of(at, [&](const Coordinate &index) {
    return std::ranges::any_of(index.steps, is_of_var) && !std::ranges::all_of(index.steps, is_of_var);
  });
}

bool moves_with(const Point &at, const Expr &variable) {
  return std::ranges::any_of(at, [&](const Coordinate &index) { return index.uses(variable); });
}

double points_in(const Point &box, const ExprMap<int> &tile) {
  double points = 1;
  for (const Coordinate &side : box) {
    points *= side.extent(tile);
  }
  return points;
}

} // namespace sylvite::ir
