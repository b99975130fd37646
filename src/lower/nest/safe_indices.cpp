#include "lower/nest/safe_indices.h"

#include <algorithm>

#include "arith/finite.h"
#include "arith/linear.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/host/entry_values.h"
#include "lower/nest/regions.h"

namespace sylvite::ir {

namespace {

/// A hash's multiplier overflows within a few thousand points. A stride or a fixed-point step is smaller than this.
constexpr int64_t huge_factor = 1 << 20;
constexpr int64_t huge_term = 1 << 30;

Expr clamped(const Expr &value, const Interval &range) {
  const Type type = value.type();
  const Expr below = range.max.defined() && range.max != type_max(type) ? min(value, range.max) : value;
  return range.min.defined() && range.min != type_min(type) ? max(below, range.min) : below;
}

/// Whether the result may have bounds though an operand has none.
bool limits_operand(const Expr &e) {
  return is_extreme(e) || e.op() == Op::Mod || e.op() == Op::BitAnd || (e.op() == Op::Cast && e.type().bits() < 32);
}

} // namespace

bool overflows_easily(const Expr &e, Callback<bool(const Expr &)> varies) {
  if (!ignores_wrapping(e) || !is_index_type(e.type())) {
    return false;
  }
  const bool is_product = e.op() == Op::Mul;
  const int64_t huge = is_product ? huge_factor : huge_term;
  auto is_risky = [&](const Expr &a, const Expr &b) {
    const std::optional<int64_t> number = as_int(b);
    return number ? *number >= huge || *number <= -huge : is_product && (a->reads_memory || (varies(a) && varies(b)));
  };
  return is_risky(e[0], e[1]) || is_risky(e[1], e[0]);
}

ExprMap<Interval> ranges_everywhere(const Function &function, const Stage &stage) {
  return stage_ranges(function, stage, Box(function.variables.size()));
}

SafeIndices::SafeIndices(Program &program) : program_(program), graph_(program) {
  for (const ScalarArgument &scalar : program.scalars) {
    marker_.add_parameter(scalar.variable, {scalar.min, scalar.max});
  }
}

Expr SafeIndices::make_safe(const Expr &index, const ExprMap<Interval> &everywhere) {
  Expr safe = keep_to_bounds(index, everywhere);
  if ((!index->reads_memory && !contains_op(index, Op::Cast)) || has_bounds(safe, everywhere)) {
    return safe;
  }
  // Only an index that would be refused gets the rest, since it reads early, and does not wrap.
  auto narrow_casts = [&](const Expr &e) {
    return rewrite(
        e, [](const Expr &node) { return node.op() != Op::Load; },
        [&](const Expr &node) {
          const bool narrows = node.op() == Op::Cast && node.type() == Int(32) && node[0].type().is_int_or_uint();
          return narrows ? as_coordinate(node[0], everywhere) : node;
        });
  };
  if (const Expr narrowed = keep_to_bounds(narrow_casts(index), everywhere); has_bounds(narrowed, everywhere)) {
    return narrowed;
  }
  const size_t known_scalars = program_.scalars.size();
  const Expr fixed = with_entry_values(program_, index);
  for (const ScalarArgument &scalar : std::span(program_.scalars).subspan(known_scalars)) {
    marker_.add_parameter(scalar.variable, {});
  }
  return fixed == index ? safe : make_safe(fixed, everywhere);
}

bool SafeIndices::has_bounds(const Expr &e, const ExprMap<Interval> &everywhere) {
  ExprMap<Interval> ranges = everywhere;
  for (auto &[variable, range] : ranges) {
    auto end = [&](const char *which) {
      const std::string name = concat(variable->entity->id, which);
      return make_node(Op::Variable, Int(32), {}, 0, std::make_shared<Entity>(name, id_of_text(name)));
    };
    range = range.is_bounded() ? range : Interval{end(".min"), end(".max")};
  }
  return analyzer_.bounds(e, ranges).is_bounded();
}

Expr SafeIndices::as_coordinate(const Expr &value, const ExprMap<Interval> &everywhere) {
  const Type type = value.type();
  if (Int(32).can_represent(type) || value.op() == Op::Constant) {
    return cast(Int(32), value);
  }
  if (value.op() == Op::Cast && value[0].type().is_int_or_uint()) {
    return as_coordinate(value[0], everywhere);
  }
  if (value.op() == Op::Add || value.op() == Op::Sub || value.op() == Op::Mul) {
    const Expr a = as_coordinate(value[0], everywhere), b = as_coordinate(value[1], everywhere);
    // This is absd, whose two halves move together.
    if (value.op() == Op::Sub && a.op() == Op::Max && b.op() == Op::Min && a->operands == b->operands) {
      return as_coordinate(math(MathFunction::Abs, {a[0] - a[1]}), everywhere);
    }
    return binary(value.op(), a, b);
  }
  if (!has_bounds(value, everywhere)) {
    return cast(Int(32), value);
  }
  const Expr below = min(value, constant(type, INT32_MAX));
  return cast(Int(32), type.is_int() ? max(below, constant(type, INT32_MIN)) : below);
}

Expr SafeIndices::keep_to_bounds(const Expr &index, const ExprMap<Interval> &everywhere) {
  Expr safe = withdraw_assumptions(clamp_loads(index, Overflow::Wraps), everywhere);
  if (!index->reads_memory || analyzer_.bounds(safe, {}).is_bounded()) {
    return safe;
  }
  return keep_bounded(safe, analyzer_.bounds(clamp_loads(index, Overflow::Never), {}, Floats::Finite), {});
}

Expr SafeIndices::clamp_loads(const Expr &index, Overflow overflow) {
  // The Loads in a Load's own index have been seen to.
  ExprMap<Expr> loads;
  visit(index, [&](const Expr &node) {
    if (node.op() == Op::Load) {
      loads[node] = clamped(node, range_of(node, overflow));
    }
    return node->reads_memory && node.op() != Op::Load;
  });
  return rewrite(
      index, [](const Expr &node) { return node->reads_memory; }, [](const Expr &node) { return node; }, &loads);
}

Interval SafeIndices::range_of(const Expr &load, Overflow overflow) {
  auto &ranges = ranges_[static_cast<size_t>(overflow)];
  if (auto known = ranges.find(load->entity->id); known != ranges.end()) {
    return known->second;
  }
  const Element element = graph_.element_of(load);
  const bool has_range = element.function >= 0 && !load.type().is_bool() && !load.type().is_handle();
  Interval range = has_range ? range_of(program_.functions[element.function], element, overflow) : Interval();
  for (Expr *end : {&range.min, &range.max}) {
    *end = end->defined() ? analyzer_.simplify(without_data_marks(*end)) : Expr();
  }
  return ranges[load->entity->id] = range;
}

Interval SafeIndices::range_of(const Function &function, Element element, Overflow overflow) {
  auto &ranges = ranges_[static_cast<size_t>(overflow)];
  // Its own value, as an update reads it, may be anything.
  for (const ArrayRef &array : function.arrays) {
    ranges.try_emplace(array->id);
  }
  std::optional<Interval> all;
  for (const Stage &stage : function.stages) {
    // A scatter has a value for each of its points.
    for (size_t i = element.index; i < stage.values.size(); i += function.arrays.size() + 1) {
      Interval range;
      if (!contains_op(stage.values[i], Op::Undefined)) {
        const Expr value = clamp_loads(stage.values[i], overflow);
        range = analyzer_.bounds(overflow == Overflow::Wraps ? marker_.mark_operand(value) : value,
                                 ranges_everywhere(function, stage), Floats::Finite);
      }
      all = all ? analyzer_.hull(*all, range) : range;
    }
  }
  for (const ArrayRef &array : function.arrays) {
    ranges.erase(array->id);
  }
  return *all;
}

Expr SafeIndices::withdraw_assumptions(const Expr &index, const ExprMap<Interval> &everywhere) {
  auto varies = [&](const Expr &e) { return !analyzer_.bounds(e, everywhere).is_point(); };
  // Those that hold an operation which may overflow, and nothing yet that makes up for it.
  ExprSet risky;
  // The first half of a clamp is left to the second, which gives the side that it lacks.
  ExprSet half_clamps;
  visit(index, [&](const Expr &node) {
    if (is_extreme(node) && is_extreme(node[0]) && node.op() != node[0].op() && as_int(node[1])) {
      half_clamps.insert(node[0]);
    }
    return node.op() != Op::Load;
  });
  auto leave = [&](const Expr &node) {
    std::vector<Expr> operands = node->operands;
    bool is_risky = false;
    for (Expr &operand : operands) {
      is_risky = is_risky || risky.contains(operand);
      if (!ignores_wrapping(node) && can_overflow(operand) && operand->reads_memory &&
          !analyzer_.bounds(operand, {}).is_bounded()) {
        operand = wrap_mark(operand);
      }
    }
    Expr result = with_operands(node, std::move(operands));
    if (is_float_to_integer(result) && !is_always_finite(result[0])) {
      result = clamp_conversion(result, everywhere);
    }
    if (is_risky && limits_operand(node) && !half_clamps.contains(node) && !node.type().is_float()) {
      if (const Interval assumed = analyzer_.bounds(node, everywhere, Floats::Finite); assumed.is_bounded()) {
        return keep_bounded(marker_.mark(result), assumed, everywhere);
      }
    }
    if (is_risky || overflows_easily(node, varies)) {
      risky.insert(result);
    }
    return result;
  };
  return rewrite(index, [](const Expr &node) { return node.op() != Op::Load && !node->operands.empty(); }, leave);
}

/// A NaN converts to 0, which need not lie between the conversions of the float's bounds.
Expr SafeIndices::clamp_conversion(const Expr &conversion, const ExprMap<Interval> &everywhere) {
  // Data stays near the point that reads it. Without data, only a clamp of the user's gives other bounds.
  const Interval assumed =
      analyzer_.bounds(conversion, conversion->reads_memory ? ExprMap<Interval>() : everywhere, Floats::Finite);
  return assumed.is_point() && !conversion->reads_memory ? conversion : clamped(conversion, assumed);
}

Expr SafeIndices::keep_bounded(const Expr &value, const Interval &assumed, const ExprMap<Interval> &ranges) {
  const Interval known = analyzer_.bounds(value, ranges);
  return clamped(value, {known.min.defined() ? Expr() : assumed.min, known.max.defined() ? Expr() : assumed.max});
}

} // namespace sylvite::ir
