#include "lower/host/extern_stages.h"

#include <algorithm>
#include <set>

#include "ir/build.h"
#include "ir/intrinsics.h"
#include "lower/nest/level_errors.h"
#include "sylvite/runtime/abi.h"

namespace sylvite::ir {

namespace {

using Shape = std::vector<BufferArgument::Dimension>;

const Expr &call_of(const Function &function) {
  return function.stages[0].values[0];
}

/// The operands that every call of the stage starts with.
std::vector<Expr> names_of(const Function &function) {
  return {string_constant(call_of(function)->entity->name), string_constant(function.name)};
}

const BufferArgument &argument_of(const Program &program, const ArrayRef &array) {
  return *std::ranges::find(program.buffers, array, &BufferArgument::array);
}

Shape shape_of(const Box &region) {
  Shape shape;
  for (const Interval &interval : region) {
    shape.push_back({interval.min, interval.max - interval.min + 1, 0});
  }
  return shape;
}

std::vector<Expr> corner(const Box &box, Expr Interval::*end) {
  std::vector<Expr> point;
  for (const Interval &interval : box) {
    point.push_back(interval.*end);
  }
  return point;
}

/// Tells `size_storage` that all of the box is touched.
Stmt touch(const ArrayRef &array, const Box &box) {
  return block(
      {Evaluate{address(array, corner(box, &Interval::min))}, Evaluate{address(array, corner(box, &Interval::max))}});
}

Expr descriptor(const Expr &first_element, Type type, const Shape &shape) {
  std::vector<Expr> operands{first_element, static_cast<int>(type.code()) | type.bits() << 8};
  for (const auto &[min, extent, stride] : shape) {
    operands.insert(operands.end(), {min, extent, stride});
  }
  return intrinsic(Intrinsic::Descriptor, Handle(), std::move(operands));
}

Box whole(const BufferArgument &buffer) {
  Box box;
  for (const auto &dimension : buffer.shape) {
    box.push_back({dimension.min, dimension.min + dimension.extent - 1});
  }
  return box;
}

Stmt check_within(const Box &inner, const Box &outer, const std::string &message) {
  Expr is_within = boolean(true), is_empty = boolean(false);
  for (size_t d = 0; d < inner.size(); d++) {
    is_within = is_within && outer[d].min <= inner[d].min && inner[d].max <= outer[d].max;
    is_empty = is_empty || inner[d].max < inner[d].min;
  }
  return Assert{is_within || is_empty, sylvite_error_code_access_out_of_bounds, {string_constant(message)}};
}

Box clamped(Box box, const Box &outer) {
  for (size_t d = 0; d < box.size(); d++) {
    box[d] = {clamp(box[d].min, outer[d].min, outer[d].max), clamp(box[d].max, outer[d].min, outer[d].max)};
  }
  return box;
}

void prepare_own_loops(Function &function) {
  const Stage &stage = function.stages[0];
  auto is_unfit = [](const Loop &loop) { return is_gpu_loop(loop.kind) || loop.kind == LoopKind::Vectorized; };
  if (std::ranges::any_of(stage.schedule.loops, is_unfit) || !stage.specializations.empty() ||
      stage.schedule.shared_loops || stage.schedule.copy.requested) {
    user_error(function.name, " is an extern stage, for which vectorized and GPU loops, specialize and compute_with "
                              "are unsupported. Its loops may be split, reordered, unrolled and made parallel.");
  }
  // The last tile is only smaller.
  for (Split &split : function.stages[0].schedule.splits) {
    split.tail = TailStrategy::GuardWithIf;
  }
}

void give_storage(FunctionSchedule &schedule) {
  for (Level *level : {&schedule.compute, &schedule.store, &schedule.hoist}) {
    level->kind = level->kind == Level::Kind::Inlined ? Level::Kind::Root : level->kind;
  }
}

} // namespace

Expr describe_part(const Program &program, const ArrayRef &array, const Box &region) {
  Shape shape = shape_of(region);
  for (int d = 0; d < std::ssize(shape); d++) {
    shape[d].stride =
        array->role != Array::Role::Temporary
            ? argument_of(program, array).shape[d].stride
            : intrinsic(Intrinsic::Stride, Int(32), {constant(Int(64), static_cast<int64_t>(array->id)), d});
  }
  return descriptor(address(array, corner(region, &Interval::min)), array->type, shape);
}

Expr describe_input(const Program &program, const ArrayRef &array) {
  return describe_part(program, array, whole(argument_of(program, array)));
}

size_t count_loops_around_extern(const Stage &stage) {
  // The outer piece of a split, and what is fused, become loops of the pipeline's.
  std::set<std::string> own{outermost_loop};
  for (const Split &split : stage.schedule.splits) {
    const bool was_own = own.erase(split.whole) != 0;
    if (split.kind == Split::Kind::Fuse) {
      own.erase(split.inner);
      own.erase(split.outer);
      own.insert(split.whole);
    } else if (was_own || split.kind == Split::Kind::Split) {
      own.insert({split.outer, was_own ? split.inner : split.outer});
    }
  }
  auto is_own = [&](const Loop &loop) { return own.contains(loop.name) || loop.kind != LoopKind::Serial; };
  return stage.schedule.loops.end() - std::ranges::find_if(stage.schedule.loops, is_own);
}

void place_extern_stages(Module &module) {
  Program &program = module.program;
  if (std::ranges::none_of(program.functions, &Function::is_extern)) {
    return;
  }
  CallGraph graph(program);
  for (int index = static_cast<int>(program.functions.size()) - 1; index >= 0; index--) {
    Function &function = program.functions[index];
    if (function.is_extern || is_passed_to_extern(program, graph, index)) {
      give_storage(function.schedule);
    }
    if (function.is_extern) {
      prepare_own_loops(function);
      function.schedule.is_extern_on_device &= module.target.has_feature(Target::CUDA);
    }
    // The stack is no place for what the GPU touches.
    for (const CallGraph::Read &read :
         function.schedule.is_extern_on_device ? graph.reads(index, 0) : std::vector<CallGraph::Read>()) {
      program.functions[read.function].schedule.memory = MemoryType::Global;
    }
    function.schedule.memory = function.schedule.is_extern_on_device ? MemoryType::Global : function.schedule.memory;
    for (Level *level : {&function.schedule.compute, &function.schedule.store, &function.schedule.hoist}) {
      if (level->kind != Level::Kind::Loop || !program.functions[level->function].is_extern) {
        continue;
      }
      const Function &owner = program.functions[level->function];
      const std::vector<Loop> &loops = owner.stages[0].schedule.loops;
      if (level->loop == outermost_loop) {
        *level = owner.schedule.compute;
      } else if (std::cmp_greater(loops.end() - std::ranges::find(loops, level->loop, &Loop::name),
                                  count_loops_around_extern(owner.stages[0]))) {
        user_error(function.name, " is placed at the loop ", level->loop, " of ", owner.name,
                   ", but that is inside the C function of an extern stage. Use the outer loop of a split, or "
                   "Var::outermost().");
      }
    }
  }
}

bool is_passed_to_extern(const Program &program, const CallGraph &graph, int function) {
  auto is_use = [&](const CallGraph::Read &read) { return read.function == function; };
  for (int reader = function + 1; reader < std::ssize(program.functions); reader++) {
    if (program.functions[reader].is_extern && std::ranges::any_of(graph.reads(reader, 0), is_use)) {
      return true;
    }
  }
  return false;
}

void RegionFinder::ask_extern_stage(int index, Box &region, std::vector<Analyzer::Scope> &scopes) {
  const Function &function = program_.functions[index];
  if (in_kernel()) {
    user_error(function.name, " is an extern stage, which runs on the host, but it is computed inside a GPU kernel. ",
               "Try ", function.name, ".compute_root().");
  }
  // A consumer's tail may overshoot what the inputs further out are computed for.
  if (const Box *outer = place_.outer_region(index)) {
    region = clamped(region, *outer);
    for (Interval &interval : region) {
      interval = {analyzer_.simplify(interval.min), analyzer_.simplify(interval.max)};
    }
  }
  const Expr none = constant(Handle(), 0);
  std::vector<Expr> operands = names_of(function);
  for (const Expr &argument : call_of(function)->operands) {
    if (argument.op() != Op::Load) {
      operands.push_back(argument);
    } else if (graph_.element_of(argument).function < 0) {
      operands.push_back(descriptor(none, argument.type(), argument_of(program_, argument.array()).shape));
    } else {
      operands.push_back(descriptor(none, argument.type(), Shape(indices_of(argument).size(), {0, 0, 0})));
    }
  }
  for (const ArrayRef &array : function.arrays) {
    operands.push_back(descriptor(none, array->type, shape_of(region)));
  }
  const Expr query = intrinsic(Intrinsic::BoundsQuery, Handle(), std::move(operands));

  int position = 0;
  auto next_answer = [&](size_t dimensions) {
    Box box;
    for (size_t d = 0; d < dimensions; d++, position += sizeof(sylvite_dimension_t) / sizeof(int32_t)) {
      Expr first = intrinsic(Intrinsic::QueryAnswer, Int(32), {query, position});
      box.push_back({first, first + intrinsic(Intrinsic::QueryAnswer, Int(32), {query, position + 1}) - 1});
    }
    return box;
  };
  auto named = [&](Box box, const std::string &name) {
    for (Interval &interval : box) {
      for (Expr *end : {&interval.min, &interval.max}) {
        Expr variable = program_.symbols.variable(name + (end == &interval.min ? ".min" : ".max"));
        regions_.lets.emplace_back(variable, *end);
        scopes.push_back(analyzer_.define(variable, *end));
        *end = variable;
      }
    }
    return box;
  };
  for (const Expr &argument : call_of(function)->operands) {
    if (argument.op() != Op::Load) {
      continue;
    }
    Box needed = next_answer(indices_of(argument).size());
    const std::string &name = argument->entity->name;
    int source = graph_.element_of(argument).function;
    if (source < 0) {
      if (place_.is_root) {
        regions_.checks.push_back(touch(argument.array(), named(needed, name)));
      }
      continue;
    }
    if (const Box *outer = place_.outer_region(source)) {

      needed = clamped(needed, *outer);
    }
    if (!place_.is_available(source)) {
      require(source, named(needed, name));
    }
  }
  if (!place_.is_computed_here(index)) {
    return;
  }
  // The stage may ask to compute more than is needed, if its storage is sized here.
  Box wanted = next_answer(region.size());
  if (function.schedule.hoist != function.schedule.compute) {
    regions_.checks.push_back(check_within(wanted, region,
                                           concat("The extern stage ", function.name, " enlarges its result, so it ",
                                                  "must be stored where it is computed.")));
    return;
  }
  for (size_t d = 0; d < region.size(); d++) {
    wanted[d] = {min(wanted[d].min, region[d].min), max(wanted[d].max, region[d].max)};
  }
  region = named(wanted, function.name);
}

Stmt call_extern_stage(Program &program, const CallGraph &graph, int index, const Box &region,
                       const std::vector<Storage> &storage) {
  const Function &function = program.functions[index];
  std::vector<Expr> operands = names_of(function);
  for (const Expr &argument : call_of(function)->operands) {
    if (argument.op() != Op::Load) {
      operands.push_back(argument);
    } else if (Element element = graph.element_of(argument); element.function < 0) {
      operands.push_back(describe_input(program, argument.array()));
    } else if (const Storage &source = storage[element.function]; source.computed_at != nullptr) {
      const Box &computed = source.computed_at->regions.stages.at(element.function).back();
      operands.push_back(describe_part(program, source.arrays[element.index], computed));
    } else {
      refuse_compute_level(program, graph, element.function, function.name);
    }
  }
  std::vector<Stmt> steps;
  for (const ArrayRef &array : storage[index].arrays) {
    steps.push_back(touch(array, region));
    operands.push_back(describe_part(program, array, region));
  }
  steps.emplace_back(
      Evaluate{intrinsic(function.schedule.is_extern_on_device ? Intrinsic::DeviceExternCall : Intrinsic::ExternCall,
                         Int(32), operands, program.symbols.next_id())});
  return block(std::move(steps));
}

} // namespace sylvite::ir
