#include "lower/host/extern_stages.h"

#include <algorithm>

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

void give_storage(FunctionSchedule &schedule) {
  for (Level *level : {&schedule.compute, &schedule.store, &schedule.hoist}) {
    level->kind = level->kind == Level::Kind::Inlined ? Level::Kind::Root : level->kind;
  }
}

} // namespace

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
    for (Level *level : {&function.schedule.compute, &function.schedule.store, &function.schedule.hoist}) {
      if (level->kind != Level::Kind::Loop || !program.functions[level->function].is_extern) {
        continue;
      }
      const Function &owner = program.functions[level->function];
      if (level->loop != outermost_loop) {
        user_error(function.name, " is placed at the loop ", level->loop, " of ", owner.name, ", but an extern stage ",
                   "has no loops. Use Var::outermost(), or the level that ", owner.name, " is computed at.");
      }
      *level = owner.schedule.compute;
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
  if (place_.in_kernel) {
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
    const std::string excess = concat("The extern stage ", function.name, " asks for more of ", name,
                                      " to compute a part of its region than to compute all of it.");
    int source = graph_.element_of(argument).function;
    if (source < 0) {
      regions_.checks.push_back(place_.is_root
                                    ? touch(argument.array(), named(needed, name))
                                    : check_within(needed, whole(argument_of(program_, argument.array())), excess));
      continue;
    }
    if (const Box *outer = place_.outer_region(source)) {
      regions_.checks.push_back(check_within(needed, *outer, excess));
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
      operands.push_back(describe_part(program, argument.array(), whole(argument_of(program, argument.array()))));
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
  steps.emplace_back(Evaluate{intrinsic(Intrinsic::ExternCall, Int(32), operands, program.symbols.next_id())});
  return block(std::move(steps));
}

} // namespace sylvite::ir
