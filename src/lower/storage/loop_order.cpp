#include "lower/storage/loop_order.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "ir/build.h"

namespace sylvite::ir {

bool any_version(const Stage &stage, Callback<bool(const Stage &)> test) {
  return test(stage) || std::ranges::any_of(stage.specializations, [&](const Specialization &specialization) {
           return !specialization.failure && any_version(specialization.stage, test);
         });
}

bool has_blocks(const Stage &stage) {
  return std::ranges::count(stage.schedule.loops, LoopKind::GPUBlock, &Loop::kind) > 0;
}

bool may_repeat_points(const Stage &stage) {
  const bool on_gpu = has_blocks(stage);
  return std::ranges::any_of(stage.schedule.splits, [&](const Split &split) {
    bool shifts = split.tail == TailStrategy::ShiftInwards || (split.tail == TailStrategy::Auto && !on_gpu);
    return split.kind == Split::Kind::Split && shifts && !is_constant(split.factor, 1);
  });
}

bool has_inner_tails(const Stage &stage) {
  // Of the pieces that end inside the region; 0 if it is not a constant.
  std::map<std::string, int64_t> extents;
  for (const Split &split : stage.schedule.splits) {
    if (split.kind == Split::Kind::Fuse) {
      const auto inner = extents.extract(split.inner), outer = extents.extract(split.outer);
      if (outer) {
        extents[split.whole] = inner ? inner.mapped() * outer.mapped() : 0;
      }
      continue;
    }
    const int64_t factor = split.kind == Split::Kind::Rename ? 1 : as_int(split.factor).value_or(0);
    if (split.reverses) {
      extents.try_emplace(split.whole, 0);
    }
    if (const auto whole = extents.extract(split.whole)) {
      if (factor != 1 && (factor == 0 || whole.mapped() == 0 || whole.mapped() % factor != 0)) {
        return true;
      }
      extents[split.outer] = whole.mapped() / factor;
    }
    if (split.kind == Split::Kind::Split) {
      extents[split.inner] = factor;
    }
  }
  return false;
}

bool iterations_fill_boxes(const Stage &stage, const std::string &loop) {
  enum Span : uint8_t { Point, Run, All };
  std::map<std::string, Span> spans;
  bool is_inside = true;
  for (const Loop &each : stage.schedule.loops) {
    is_inside = is_inside && each.name != loop;
    spans[each.name] = is_inside ? All : Point;
  }
  for (const Split &split : std::views::reverse(stage.schedule.splits)) {
    if (split.kind == Split::Kind::Fuse) {
      const Span whole = spans[split.whole];
      if (whole == Run) {
        return false;
      }
      spans[split.outer] = spans[split.inner] = whole;
      continue;
    }
    const Span outer = spans[split.outer], inner = split.kind == Split::Kind::Rename ? outer : spans[split.inner];
    if (split.kind == Split::Kind::Split && outer != Point && inner != All) {
      return false;
    }
    spans[split.whole] = outer == Point && inner != Point ? Run : outer;
  }
  return true;
}

bool is_over_before_output(const Program &program, size_t index) {
  const Function *outermost = &program.functions[index];
  while (outermost->schedule.compute.kind == Level::Kind::Loop) {
    outermost = &program.functions[outermost->schedule.compute.function];
  }
  auto may_reorder = [](const Function &function) {
    return function.schedule.async || std::ranges::any_of(function.stages, [](const Stage &stage) {
             return stage.schedule.shared_loops.has_value();
           });
  };
  return outermost->schedule.compute.kind == Level::Kind::Root && !outermost->is_output &&
         std::ranges::count(program.functions, true, &Function::is_output) == 1 &&
         std::ranges::none_of(program.functions, may_reorder);
}

} // namespace sylvite::ir
