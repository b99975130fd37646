#include "lower/nest/pin_floats.h"

#include <algorithm>
#include <ranges>

#include "arith/context.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/nest/call_graph.h"

namespace sylvite::ir {

namespace {

/// How much of a value's arithmetic must be plain IEEE.
enum class Exactness : uint8_t { None, Quotients, Everything };

class FloatPinner {
public:
  explicit FloatPinner(Program &program) : program_(program) {
    for (const Function &function : program.functions) {
      bool is_formula = function.stages.size() == 1 && !function.is_extern;
      for (size_t i = 0; i < function.arrays.size() && is_formula; i++) {
        if (!depends_on_data(function.stages[0].values[i])) {
          formulas_.insert(function.arrays[i]->id);
        }
      }
      coordinates_.insert(function.variables.begin(), function.variables.end());
      for (const Stage &stage : function.stages) {
        std::ranges::for_each(stage.reduction, [&](const auto &r) { coordinates_.insert(r.variable); });
      }
    }
  }

  void run() {
    for (Function &function : std::views::reverse(program_.functions)) {
      for (Stage &stage : std::views::reverse(function.stages)) {
        demands_.clear();
        demand_in_stage(function, stage);
        ExprMap<Expr> done;
        map_definition(stage, [&](const Expr &e) { return pinned(e, done); });
        pin_schedule(stage);
      }
      for (DimensionSchedule &d : function.schedule.dimensions) {
        pin({&d.min, &d.extent, &d.modulus, &d.remainder, &d.storage_alignment, &d.storage_extent, &d.fold_factor});
      }
    }
    for (BufferArgument &buffer : program_.buffers) {
      std::ranges::for_each(buffer.shape, [&](auto &d) { pin({&d.min, &d.extent, &d.stride}); });
    }
  }

private:
  bool depends_on_data(const Expr &e) {
    if (!e->reads_memory) {
      return contains_op(e, Op::Call);
    }
    if (auto found = is_data_.find(e); found != is_data_.end()) {
      return found->second;
    }
    const bool is_data =
        (e.op() == Op::Load && !formulas_.contains(e->entity->id)) ||
        std::ranges::any_of(e->operands, [&](const Expr &operand) { return depends_on_data(operand); });
    return is_data_[e] = is_data;
  }

  /// For what the host and the kernels each work out from the arguments.
  void pin(std::initializer_list<Expr *> values) {
    for (Expr *value : values) {
      if (value->defined()) {
        ExprMap<Expr> done;
        demand(*value, Exactness::Everything);
        *value = pinned(*value, done);
      }
    }
  }

  void pin_schedule(Stage &stage) {
    std::ranges::for_each(stage.reduction, [&](ReductionVariable &r) { pin({&r.min, &r.extent}); });
    std::ranges::for_each(stage.schedule.splits, [&](Split &split) { pin({&split.factor}); });
    for (Specialization &specialization : stage.specializations) {
      pin({&specialization.condition});
      pin_schedule(specialization.stage);
    }
  }

  void demand_in_stage(const Function &function, const Stage &stage) {
    std::ranges::for_each(stage.args, [&](const Expr &coordinate) { demand(coordinate, Exactness::Everything); });
    for (const Expr &condition : conjuncts(stage.predicate)) {
      // Such a condition may narrow the bounds.
      demand(condition, condition->reads_memory ? Exactness::None : Exactness::Everything);
    }
    // A reduction's sums may be regrouped, so they have no one value anyway.
    const Exactness most = function.stages.size() == 1 ? Exactness::Everything : Exactness::Quotients;
    for (size_t i = 0; i < stage.values.size(); i++) {
      const size_t element = i % (function.arrays.size() + 1);
      const Exactness wanted =
          element < function.arrays.size() ? of_arrays_[function.arrays[element]->id] : Exactness::None;
      demand(stage.values[i], std::min(wanted, most));
    }
    for (const Specialization &specialization : stage.specializations) {
      demand_in_stage(function, specialization.stage);
    }
  }

  void demand(const Expr &e, Exactness level) {
    if (e->operands.empty()) {
      return;
    }
    const auto [known, is_new] = demands_.try_emplace(e, level);
    if (!is_new && known->second >= level) {
      return;
    }
    known->second = level;
    const bool rounds = is_float_to_integer(e) || is_math(e, MathFunction::Floor, MathFunction::Trunc);
    const bool compares = is_comparison(e) && e[0].type().is_float();
    if (e.op() == Op::Load) {
      Exactness &wanted = of_arrays_[e->entity->id];
      wanted = std::max(wanted, level);
      level = Exactness::Everything;
    } else if ((rounds || compares) && !e->reads_memory && !uses_any(e, coordinates_)) {
      // The host may decide by it what to compute.
      level = Exactness::Everything;
    } else if (rounds) {
      level = std::max(level, Exactness::Quotients);
    } else if (level == Exactness::Quotients && (compares || is_library_math(e) || is_fast_math(e))) {
      level = Exactness::None;
    }
    for (const Expr &operand : e->operands) {
      demand(operand, level);
    }
  }

  static bool is_fast_math(const Expr &e) { return is_math(e, MathFunction::FastSin, MathFunction::FastInverseSqrt); }

  Expr pinned(const Expr &e, ExprMap<Expr> &done) {
    if (e->operands.empty()) {
      return e;
    }
    if (auto found = done.find(e); found != done.end()) {
      return found->second;
    }
    std::vector<Expr> operands;
    operands.reserve(e->operands.size());
    for (const Expr &operand : e->operands) {
      operands.push_back(pinned(operand, done));
    }
    const auto demanded = demands_.find(e);
    const Exactness level = demanded != demands_.end() && e.type().is_float() ? demanded->second : Exactness::None;
    const bool is_everything = level == Exactness::Everything;
    Expr result = with_operands(e, operands);
    if ((level != Exactness::None && (e.op() == Op::Div || is_math(e, MathFunction::Sqrt))) ||
        (is_everything && ((e.op() >= Op::Add && e.op() <= Op::Mul) ||
                           (is_fast_math(e) && !e->reads_memory && !uses_any(e, coordinates_))))) {
      result = strictly(result);
    } else if (is_everything && is_library_math(e) && !depends_on_data(e)) {
      // Math libraries differ in the last bits of a float64, which rounding it to a float32 takes away.
      std::ranges::for_each(operands, [](Expr &operand) { operand = cast(Float(64), operand); });
      result = cast(e.type(), strictly(math(static_cast<MathFunction>(e->payload), std::move(operands))));
    }
    return done[e] = result;
  }

  Program &program_;
  /// The Arrays that are computed from their coordinates and the arguments alone.
  std::unordered_set<uint64_t> formulas_;
  ExprMap<bool> is_data_;
  ExprSet coordinates_;
  std::unordered_map<uint64_t, Exactness> of_arrays_;
  ExprMap<Exactness> demands_;
};

} // namespace

void pin_floats(Module &module) {
  FloatPinner(module.program).run();
}

} // namespace sylvite::ir
