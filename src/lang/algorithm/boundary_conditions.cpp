#include "sylvite/boundary_conditions.h"

#include "lang/algorithm/coercion.h"
#include "lang/schedule/func_contents.h"
#include "sylvite/math_functions.h"
#include "sylvite/operators.h"

namespace sylvite::BoundaryConditions {

namespace {

/// Maps any coordinate into the range from `low` to `high`.
using Remap = Expr (*)(const Expr &x, const Expr &low, const Expr &high);

/// Calls `on_bounded(d, low, high)` for each dimension that has bounds.
void for_each_bound(const Func &source, const Region &bounds, const char *name,
                    ir::Callback<void(size_t, const Expr &, const Expr &)> on_bounded) {
  check_defined(ir::contents_of(source), "it is given a boundary condition");
  if (static_cast<int>(bounds.size()) > source.dimensions()) {
    ir::user_error(name, " was given ", bounds.size(), " bounds, but ", source.given_name(), " has only ",
                   source.dimensions(), " dimensions.");
  }
  for (size_t d = 0; d < bounds.size(); d++) {
    const auto &[min, extent] = bounds[d];
    if (min.defined() != extent.defined()) {
      ir::user_error(name, " was given half of the bounds for dimension ", d, " of ", source.given_name(),
                     ". Give both a min and an extent, or neither.");
    }
    if (min.defined()) {
      const std::string where = ir::concat(" that ", name, " was given for dimension ", d);
      const Expr low = ir::wrap(ir::checked_int(min, "The min" + where));
      on_bounded(d, low, low + ir::wrap(ir::checked_int(extent, "The extent" + where)) - 1);
    }
  }
}

FuncRef read_remapped(const Func &source, const Region &bounds, const char *name, Remap remap) {
  const std::vector<Var> vars = source.args();
  std::vector<Expr> coordinates(vars.begin(), vars.end());
  for_each_bound(source, bounds, name,
                 [&](size_t d, const Expr &low, const Expr &high) { coordinates[d] = remap(vars[d], low, high); });
  return source(coordinates);
}

Func extend(const Func &source, const Region &bounds, const char *name, Remap remap) {
  Func extended(name);
  extended(source.args()) = read_remapped(source, bounds, name, remap);
  return extended;
}

Expr nearest(const Expr &x, const Expr &low, const Expr &high) {
  return clamp(likely(x), low, high);
}

/// Uses `outside` only outside, so that the interior of a loop need not compute it.
Expr unless_inside(const Expr &x, const Expr &low, const Expr &high, const Expr &outside) {
  return select(x < low || x > high, clamp(outside, low, high), likely(nearest(x, low, high)));
}

/// (x - low) % period, without a difference that could overflow.
Expr phase_of(const Expr &x, const Expr &low, const Expr &period) {
  if (ir::constant_int(ir::unwrap(low)) == 0) {
    return x % period;
  }
  const Expr phase = x % period - low % period;
  return select(phase < 0, phase + period, phase);
}

Expr repeated(const Expr &x, const Expr &low, const Expr &high) {
  return unless_inside(x, low, high, low + phase_of(x, low, high - low + 1));
}

Expr mirrored(const Expr &x, const Expr &low, const Expr &high) {
  const Expr period = 2 * (high - low + 1);
  const Expr phase = phase_of(x, low, period);
  return unless_inside(x, low, high, low + min(phase, period - 1 - phase));
}

Expr mirrored_about_edges(const Expr &x, const Expr &low, const Expr &high) {
  const Expr period = 2 * (high - low);
  const Expr phase = phase_of(x, low, period);
  return unless_inside(x, low, high, low + min(phase, period - phase));
}

} // namespace

Func repeat_edge(const detail::Source &source, const Region &bounds) {
  return extend(source, bounds, "repeat_edge", nearest);
}
Func repeat_image(const detail::Source &source, const Region &bounds) {
  return extend(source, bounds, "repeat_image", repeated);
}
Func mirror_image(const detail::Source &source, const Region &bounds) {
  return extend(source, bounds, "mirror_image", mirrored);
}
Func mirror_interior(const detail::Source &source, const Region &bounds) {
  return extend(source, bounds, "mirror_interior", mirrored_about_edges);
}

Func constant_exterior(const detail::Source &source, const Expr &value, const Region &bounds) {
  return constant_exterior(source, Tuple(value), bounds);
}

Func constant_exterior(const detail::Source &source, const Tuple &values, const Region &bounds) {
  constexpr const char *name = "constant_exterior";
  const std::vector<Var> vars = source.args();
  Expr inside = cast<bool>(true);
  for_each_bound(source, bounds, name, [&](size_t d, const Expr &low, const Expr &high) {
    inside = inside && vars[d] >= low && vars[d] <= high;
  });
  if (static_cast<int>(values.size()) != source.outputs()) {
    ir::user_error(name, " was given ", values.size(), " values, but ", source.given_name(), " has ", source.outputs(),
                   " tuple elements.");
  }
  Func extended(name);
  const Tuple read = read_remapped(source, bounds, name, nearest);
  Tuple exterior = values;
  for (size_t i = 0; i < exterior.size(); i++) {
    const ir::Expr value = ir::unwrap(values[i], name);
    exterior[i] = ir::wrap(value.op() == ir::Op::Constant ? ir::constant_as(read[i].type(), value, name)
                                                          : ir::match_constants(read[i], values[i], name).second);
  }
  extended(vars) = select(likely(inside), read, exterior);
  return extended;
}

} // namespace sylvite::BoundaryConditions
