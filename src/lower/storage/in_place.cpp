#include "lower/storage/in_place.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/nest/call_graph.h"
#include "lower/nest/lane_loops.h"
#include "lower/nest/shared_loops.h"
#include "lower/storage/loop_order.h"
#include "lower/storage/rows_in_place.h"

namespace sylvite::ir {

namespace {

/// Whether the tiles of a stage may reach into those of another block or thread.
bool has_tails_in_other_tiles(const Function &function) {
  const bool is_in_a_tile = function.schedule.compute.kind == Level::Kind::Loop;
  return std::ranges::any_of(function.stages, [&](const Stage &stage) {
    return any_version(stage, [&](const Stage &version) {
      return is_in_a_tile ? !version.schedule.splits.empty() : has_inner_tails(version);
    });
  });
}

bool starts_kernel(const Function &function) {
  return std::ranges::any_of(function.stages, [](const Stage &stage) {
    return any_version(stage, [](const Stage &version) { return has_blocks(version); });
  });
}

/// Whether a thread that computes it may read a point that another thread is free to overwrite. That is so if it covers
/// more than its consumer's own points, or hands them over by a shuffle, which orders no memory.
bool races_with_output(const Program &program, const Function &function) {
  if (function.schedule.compute.kind == Level::Kind::Inlined && function.stages.size() > 1) {
    // It is computed at each point of whichever stage reads it.
    return std::ranges::any_of(program.functions, starts_kernel) &&
           std::ranges::any_of(program.functions, has_tails_in_other_tiles);
  }
  // With a tree in its loops, each of the tree's threads computes a copy of it.
  bool is_in_kernel = false, strays = std::ranges::any_of(program.functions, [&](const Function &other) {
                               const Level &level = other.schedule.compute;
                               return level.kind == Level::Kind::Loop &&
                                      &program.functions[level.function] == &function && has_lane_loop(other);
                             });
  for (const Function *inner = &function; inner->schedule.compute.kind == Level::Kind::Loop;) {
    const Level &level = inner->schedule.compute;
    strays = strays || has_lane_loop(*inner) ||
             std::ranges::any_of(inner->schedule.dimensions, [](const DimensionSchedule &d) {
               return d.min.defined() || d.extent.defined() || d.modulus.defined();
             });
    inner = &program.functions[level.function];
    is_in_kernel = is_in_kernel || starts_kernel(*inner);
    strays = strays || has_tails_in_other_tiles(*inner);
    for (const Stage &stage : inner->stages) {
      strays = strays ||
               any_version(stage, [&](const Stage &version) { return !iterations_fill_boxes(version, level.loop); });
    }
  }
  return is_in_kernel && strays;
}

/// One Load in a Function's definitions.
struct Read {
  size_t function;
  /// Whether each point of the Function reads its own coordinates, and is not written before it does.
  bool is_own_point;
};
using Readers = std::unordered_map<uint64_t, std::vector<Read>>;

/// Whether an update reads its own Func anywhere but at the Vars, as a scan or a histogram does.
bool mixes_points(const Function &function, const Stage &stage) {
  bool mixes = false;
  for_each_definition_expr(stage, [&](const Expr &e) {
    for (const Expr &read : find_all(e, Op::Load)) {
      mixes = mixes || (std::ranges::count(function.arrays, read.array()) > 0 &&
                        !std::ranges::equal(indices_of(read), function.variables));
    }
  });
  return mixes;
}

/// Whether a point of it may depend on points of its sources that an output has already overwritten.
bool looks_at_other_points(const Function &function) {
  // A Func at root is complete before any of its consumers starts.
  const bool runs_in_pieces = function.schedule.compute.kind != Level::Kind::Root;
  return function.is_extern || (runs_in_pieces && std::ranges::any_of(function.stages, [&](const Stage &stage) {
                                  return mixes_points(function, stage);
                                }));
}

void note_reads(const Function &function, size_t index, const Stage &stage, bool may_be_pointwise, Readers &readers) {
  bool is_pointwise = may_be_pointwise && stage.args == function.variables;
  auto note = [&](const Expr &e, bool is_value) {
    for (const Expr &read : e.defined() ? find_all(e, Op::Load) : std::vector<Expr>()) {
      bool is_own_point = is_value && is_pointwise && std::ranges::equal(indices_of(read), function.variables);
      if (std::ranges::find(function.arrays, read.array()) == function.arrays.end()) {
        readers[read->entity->id].push_back({index, is_own_point});
      }
    }
  };
  for (const Expr &value : stage.values) {
    note(value, true);
  }
  for (const Expr &arg : stage.args) {
    note(arg, false);
  }
  for (const ReductionVariable &variable : stage.reduction) {
    note(variable.min, false);
    note(variable.extent, false);
  }
  note(stage.predicate, false);
  for (const Specialization &specialization : stage.specializations) {
    note(specialization.condition, false);
    note_reads(function, index, specialization.stage, may_be_pointwise, readers);
  }
}

/// The first of the outputs that this one goes through the same points with, in the same iterations.
const Function *pacesetter_of(const Program &program, const Function &output) {
  const StageSchedule &schedule = output.stages[0].schedule;
  if (!schedule.shared_loops) {
    return &output;
  }
  const Function &other = program.functions[schedule.shared_loops->function];
  const auto is_plain = [](const Function &each) {
    return each.is_output && each.stages.size() == 1 && each.stages[0].specializations.empty();
  };
  const auto shape_of = [&](const Function &each) {
    return std::ranges::find(program.buffers, each.arrays[0], &BufferArgument::array)->shape;
  };
  const auto have_same_bounds = [](const auto &a, const auto &b) { return a.min == b.min && a.extent == b.extent; };
  const auto are_same = [](const Split &a, const Split &b) {
    return std::tie(a.kind, a.whole, a.outer, a.inner, a.factor, a.tail, a.reverses) ==
           std::tie(b.kind, b.whole, b.outer, b.inner, b.factor, b.tail, b.reverses);
  };
  const auto name_of = [](const Expr &variable) { return variable->entity->name; };
  const bool keeps_pace =
      is_plain(output) && is_plain(other) && !other.stages[0].schedule.shared_loops &&
      std::ranges::equal(output.variables, other.variables, {}, name_of, name_of) &&
      std::ranges::equal(shape_of(output), shape_of(other), have_same_bounds) &&
      std::ranges::equal(schedule.splits, other.stages[0].schedule.splits, are_same) &&
      std::ranges::equal(schedule.loops, other.stages[0].schedule.loops, {}, &Loop::name, &Loop::name);
  return keeps_pace ? &other : &output;
}

/// Whether each iteration of the loops that these outputs share has computed the Funcs before it stores to any.
bool come_first(const Program &program, const std::set<size_t> &funcs, const std::set<const Function *> &outputs) {
  const Function &pacesetter = *pacesetter_of(program, **outputs.begin());
  return std::ranges::all_of(outputs, [&](const Function *output) {
    return pacesetter_of(program, *output) == &pacesetter && std::ranges::all_of(funcs, [&](size_t index) {
             const FunctionSchedule &schedule = program.functions[index].schedule;
             const Level &level = schedule.compute;
             return level.kind == Level::Kind::Loop && &program.functions[level.function] == &pacesetter &&
                    schedule.store == level && !schedule.async && schedule.ring_slots == 0 &&
                    (output == &pacesetter || level.loop == output->stages[0].schedule.shared_loops->loop);
           });
  });
}

/// The outputs that may overwrite the input.
std::set<const Function *> overwriters_of(const Program &program, const Readers &readers, const Array &input) {
  std::set<const Function *> outputs, direct_readers;
  bool is_read_early = false;
  std::set<size_t> reached;
  for (std::vector<uint64_t> waiting{input.id}; !waiting.empty();) {
    auto reads = readers.find(waiting.back());
    waiting.pop_back();
    if (reads == readers.end()) {
      continue;
    }
    for (const Read &read : reads->second) {
      const Function &function = program.functions[read.function];
      if (is_inlined(function)) {
        continue;
      }
      if (is_over_before_output(program, read.function)) {
        is_read_early = true;
        continue;
      }
      if (!read.is_own_point) {
        return {};
      }
      if (function.is_output) {
        outputs.insert(&function);
        if (reads->first == input.id) {
          direct_readers.insert(&function);
        }
      } else if (reached.insert(read.function).second) {
        for (const ArrayRef &array : function.arrays) {
          waiting.push_back(array->id);
        }
      }
    }
  }
  if (outputs.empty() && is_read_early) {
    return {&*std::ranges::find(program.functions, true, &Function::is_output)};
  }
  const auto repeats_points = [](const Function *output) {
    return any_version(output->stages[0], [](const Stage &version) { return may_repeat_points(version); });
  };
  if (std::ranges::any_of(outputs, repeats_points) || direct_readers.size() > 1 ||
      (outputs.size() > 1 && !come_first(program, reached, outputs))) {
    return {};
  }
  return direct_readers.empty() ? outputs : direct_readers;
}

} // namespace

InPlace::InPlace(const Program &program) {
  Readers readers;
  for (size_t index = 0; index < program.functions.size(); index++) {
    const Function &function = program.functions[index];
    const bool runs_late =
        joins_midway(program, {static_cast<int>(index), static_cast<int>(function.stages.size()) - 1});
    const bool keeps_points_apart =
        !runs_late && !looks_at_other_points(function) && !races_with_output(program, function);
    for (size_t stage = 0; stage < function.stages.size(); stage++) {
      note_reads(function, index, function.stages[stage], keeps_points_apart && !(function.is_output && stage > 0),
                 readers);
    }
  }
  for (const BufferArgument &buffer : program.buffers) {
    const Array &input = *buffer.array;
    if (input.role != Array::Role::Input) {
      continue;
    }
    std::set<const Function *> outputs = overwriters_of(program, readers, input);
    if (const Function *by_rows = outputs.empty() ? overwriter_of_rows(program, input) : nullptr) {
      outputs = {by_rows};
    }
    for (const Function *output : outputs) {
      if (output->arrays.size() == 1 && output->arrays[0]->type.bytes() == input.type.bytes()) {
        pairs_.emplace(output->arrays[0]->id, input.id);
        groups_[input.id] = groups_[output->arrays[0]->id] = pacesetter_of(program, *output)->arrays[0]->id;
      }
    }
  }
}

bool InPlace::allows(const Array &output, const Array &input) const {
  return pairs_.contains({output.id, input.id});
}

uint64_t InPlace::alias_group(const Array &array) const {
  auto found = groups_.find(array.id);
  return found == groups_.end() ? array.id : found->second;
}

bool overwrites(const Program &program, const Array &output) {
  auto leaves_gaps = [](const Stage &stage) {
    return std::ranges::any_of(stage.values, [](const Expr &value) { return contains_op(value, Op::Undefined); });
  };
  return std::ranges::any_of(program.functions, [&](const Function &function) {
    return std::ranges::any_of(function.arrays, [&](const ArrayRef &array) { return array->id == output.id; }) &&
           !any_version(function.stages[0], leaves_gaps);
  });
}

} // namespace sylvite::ir
