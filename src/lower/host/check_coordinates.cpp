#include "lower/host/check_coordinates.h"

#include <ranges>

#include "arith/context.h"
#include "arith/data.h"
#include "arith/linear.h"
#include "arith/widen.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/host/needed_stages.h"
#include "lower/host/saturate_limits.h"
#include "sylvite/runtime/abi.h"

namespace sylvite::ir {

namespace {

/// A sum inside a min, a comparison or a division trades terms with the other side, and needs room for them.
constexpr int64_t room_for_regrouping = int64_t{1} << 27;

/// Windows and rings shift a loop by some steps and back, and each step is a whole multiplier in a product.
constexpr int64_t largest_shifted_multiplier = int64_t{1} << 25;

/// Where a value stands in a coordinate.
enum class Role : uint8_t { Whole, Operand, Intermediate };

class CoordinateChecker {
public:
  CoordinateChecker(const Program &program, const Regions &regions, Analyzer &analyzer)
      : analyzer_(analyzer), named_(regions.lets.begin(), regions.lets.end()) {
    shifts_loops_ = std::ranges::any_of(program.functions, [](const Function &function) {
      const FunctionSchedule &schedule = function.schedule;
      return !is_inlined(function) && (schedule.ring_slots > 1 || !(schedule.store == schedule.compute));
    });
    for (const ScalarArgument &scalar : program.scalars) {
      parameters_.insert(scalar.variable);
      if (const Expr param = saturated_param(scalar); param.defined()) {
        saturated_.emplace_back(scalar.variable, param);
      }
    }
  }

  Stmt check(const Function &function, const std::vector<Box> &boxes) {
    for (int index = static_cast<int>(boxes.size()) - 1; index >= 0; index--) {
      const std::string name = stage_name(function, index);
      for (const Interval &range : boxes[index]) {
        note_limit(substitute(analyzer_.simplify(range.max - range.min + 1), named_), true);
      }
      flush(
          concat("The region of ", name, " that this call needs has more than ", INT32_MAX, " points in a dimension."));
      if (!function.is_extern) {
        check_stage(name, function.stages[index], stage_ranges(function, function.stages[index], boxes[index]));
      }
    }
    return block(std::exchange(checks_, {}));
  }

private:
  void check_stage(const std::string &name, const Stage &stage, const ExprMap<Interval> &ranges) {
    const std::string overflows = concat("With these arguments a coordinate in ", name, " overflows an int32.");
    done_ = {};
    for (const ReductionVariable &r : stage.reduction) {
      note_arithmetic(r.min + r.extent, {});
      note_arithmetic(r.extent, {});
    }
    flush(overflows);
    std::vector<Stmt> before = std::exchange(checks_, {});
    std::ranges::for_each(stage.args, [&](const Expr &coordinate) { note_arithmetic(coordinate, ranges); });
    for (const Expr &condition : conjuncts(stage.predicate)) {
      if (!condition->reads_memory) {
        note_arithmetic(condition, ranges);
      }
    }
    for_each_definition_expr(stage, [&](const Expr &e) {
      for (const Expr &read : find_all(e, Op::Load)) {
        std::ranges::for_each(indices_of(read), [&](const Expr &index) { note_arithmetic(index, ranges); });
      }
      note_comparisons(e, ranges);
    });
    flush(overflows);
    before.push_back(guarded(analyzer_.simplify(has_iterations(stage)), block(std::move(checks_))));
    checks_ = std::move(before);
  }

  /// Whether an operand may overflow on the way to a result that is checked, or that is marked as wrapping.
  static bool is_intermediate(const Expr &e, const Expr &operand) {
    if (is_data(operand)) {
      return ignores_wrapping(e) || is_wrap_mark(e);
    }
    auto is_sum = [](const Expr &node) { return node.op() == Op::Add || node.op() == Op::Sub; };
    return !is_data(e) && is_sum(e) && is_sum(operand);
  }

  void note_arithmetic(const Expr &e, const ExprMap<Interval> &ranges, Role role = Role::Whole) {
    if (e->operands.empty() || e.op() == Op::Load || !done_[static_cast<size_t>(role)].insert(e).second) {
      return;
    }
    for (const Expr &operand : e->operands) {
      const Role inner = ignores_wrapping(e) && role == Role::Whole ? Role::Whole : Role::Operand;
      note_arithmetic(operand, ranges, is_intermediate(e, operand) ? Role::Intermediate : inner);
    }
    if (e.op() == Op::Cast && e->payload != 0) {
      checks_.emplace_back(
          Assert{equal(cast(e[0].type(), e), e[0]) && (!e[0].type().is_uint() ? boolean(true) : e >= 0),
                 sylvite_error_code_constraint_violated,
                 {string_constant(concat("The bound ", e[0], " is ")), e[0],
                  string_constant(", which an int32 cannot hold.")}});
    }
    if (role != Role::Intermediate && can_overflow(e) && e.type() == Int(32)) {
      if (const Interval ends = analyzer_.bounds(e, ranges); ends.is_bounded()) {
        const int64_t room = role == Role::Operand && contains_op(e, Op::Variable) ? room_for_regrouping : 0;
        note_limit(ends.min, false, -room);
        note_limit(ends.max, true, room);
      }
    }
    if (shifts_loops_ && e.op() == Op::Mul && e.type() == Int(32) && !is_data(e)) {
      note_multiplier(e[0], e[1], ranges);
      note_multiplier(e[1], e[0], ranges);
    }
  }

  void note_multiplier(const Expr &multiplier, const Expr &coordinate, const ExprMap<Interval> &ranges) {
    const auto moves = [&](const Expr &side) {
      return std::ranges::any_of(find_all(side, Op::Variable), [&](const Expr &each) { return ranges.contains(each); });
    };
    if (moves(coordinate) && !moves(multiplier) && !as_int(multiplier)) {
      const int64_t room = INT32_MAX - largest_shifted_multiplier;
      note_limit(multiplier, false, -room);
      note_limit(multiplier, true, room);
    }
  }

  /// A Param that limits a coordinate may be anywhere in an int32, and bounds move terms over to its side.
  void note_comparisons(const Expr &e, const ExprMap<Interval> &ranges) {
    visit(e, [&](const Expr &node) {
      if (is_comparison(node)) {
        note_saturation(node, ranges);
        note_difference(node, ranges);
      } else if ((node.op() == Op::Add || node.op() == Op::Sub) && !as_int(node[0]) && !as_int(node[1])) {
        for (const Expr &term : node->operands) {
          if (is_extreme(term)) {
            note_difference(term, ranges);
          }
        }
      }
      return true;
    });
  }

  /// A limit that was pulled in must still lie beyond every point that is compared with it.
  void note_saturation(const Expr &e, const ExprMap<Interval> &ranges) {
    for (const auto &[limit, param] : saturated_) {
      if (e->reads_memory || !uses_variable(e, limit)) {
        continue;
      }
      // The user's own arithmetic must not overflow either.
      for (const Expr &side : e->operands) {
        const Interval ends = analyzer_.bounds(substitute(without_data_marks(side), {{limit, param}}), ranges);
        if (uses_variable(side, limit) && ends.is_bounded()) {
          note_limit(ends.min, false);
          note_limit(ends.max, true);
        }
      }
      const Expr excess = without_data_marks(without_likely(e[0] - e[1])) + (e.op() == Op::Less ? 1 : 0);
      const Interval ends = analyzer_.bounds(excess, ranges);
      const int64_t slope = linear_form(excess).coefficient_of(limit);
      Expr is_same = equal(limit, param);
      if (ends.is_bounded() && slope != 0) {
        const Expr zero = constant(Int(64), 0), is_more_true = slope < 0 ? limit < param : param < limit;
        is_same = is_same || select(is_more_true, widened_(ends.max) <= zero, widened_(ends.min) > zero);
      }
      conditions_ = conditions_ && is_same;
    }
  }

  void note_difference(const Expr &e, const ExprMap<Interval> &ranges) {
    if (e[0].type() != Int(32) || is_data(e) || !uses_any(e, parameters_)) {
      return;
    }
    Linear fixed = linear_form(without_likely(e[0] - e[1])) + (e.op() == Op::Less ? 1 : 0);
    const Expr whole = fixed.to_expr();
    auto moves = [&](const Linear::Term &term) { return !analyzer_.bounds(term.atom, ranges).is_point(); };
    if (!fixed.fits() || std::erase_if(fixed.terms, moves) == 0) {
      return;
    }
    for (const Expr &difference : {whole, fixed.to_expr()}) {
      // The opposite comparison has 1 minus this.
      if (const Interval ends = analyzer_.bounds(difference, ranges); ends.is_bounded()) {
        note_limit(ends.min, false, is_extreme(e) ? -1 : -2);
        note_limit(ends.max, true);
      }
    }
  }

  /// Of the ends that differ by a constant, as a stencil's do, only the furthest is kept.
  void note_limit(const Expr &end, bool is_upper, int64_t room = 0) {
    Linear form = linear_form(end);
    const int64_t offset = std::exchange(form.constant, 0) + room;
    const Expr base = form.to_expr();
    const bool is_harmless =
        base.op() == Op::Constant || (base.op() == Op::Variable && (is_upper ? offset <= 0 : offset >= 0));
    if (is_harmless) {
      return;
    }
    auto found = std::ranges::find_if(
        limits_, [&](const Limit &limit) { return limit.base == base && limit.is_upper == is_upper; });
    if (found == limits_.end()) {
      limits_.push_back({base, offset, is_upper});
    } else {
      found->offset = is_upper ? std::max(found->offset, offset) : std::min(found->offset, offset);
    }
  }

  void flush(const std::string &message) {
    Expr all = std::exchange(conditions_, boolean(true));
    for (const auto &[base, offset, is_upper] : std::exchange(limits_, {})) {
      const Expr limit = constant(Int(64), (is_upper ? INT32_MAX : INT32_MIN) - offset);
      const ConstantRange known = analyzer_.range(base);
      if (is_upper ? known.max.value_or(INT64_MAX) > *as_int(limit) : known.min.value_or(INT64_MIN) < *as_int(limit)) {
        all = all && (is_upper ? widened_(base) <= limit : widened_(base) >= limit);
      }
    }
    if (!is_true(all)) {
      checks_.emplace_back(Assert{all, sylvite_error_code_access_out_of_bounds, {string_constant(message)}});
    }
  }

  struct Limit {
    Expr base;
    int64_t offset;
    bool is_upper;
  };

  Analyzer &analyzer_;
  bool shifts_loops_ = false;
  ExprMap<Expr> named_;
  ExprSet parameters_;
  /// Each scalar from `saturate_limits`, with its Param.
  std::vector<std::pair<Expr, Expr>> saturated_;
  Widener widened_;
  /// The values of this stage that have been noted, by Role.
  std::array<ExprSet, 3> done_;
  std::vector<Limit> limits_;
  Expr conditions_ = boolean(true);
  std::vector<Stmt> checks_;
};

} // namespace

Stmt check_coordinates(const Program &program, const Regions &regions, const Needs &needs, Analyzer &analyzer) {
  CoordinateChecker checker(program, regions, analyzer);
  std::vector<Stmt> checks;
  // Consumers first: a producer's region is computed from their coordinates, and means nothing if those overflowed.
  for (const auto &[index, boxes] : std::views::reverse(regions.stages)) {
    checks.push_back(guarded(needs[index], checker.check(program.functions[index], boxes)));
  }
  Stmt all = block(std::move(checks));
  for (size_t i = regions.lets.size(); i-- > 0 && all.defined();) {
    all = Let{regions.lets[i].first, regions.lets[i].second, all};
  }
  return all;
}

} // namespace sylvite::ir
