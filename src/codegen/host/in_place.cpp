#include "codegen/host/in_place.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/nest/call_graph.h"

namespace sylvite::ir {

namespace {

bool any_version(const Stage &stage, Callback<bool(const Stage &)> test) {
  return test(stage) || std::ranges::any_of(stage.specializations, [&](const Specialization &specialization) {
           return !specialization.failure && any_version(specialization.stage, test);
         });
}

bool may_repeat_points(const Stage &stage) {
  bool on_gpu =
      std::ranges::any_of(stage.schedule.loops, [](const Loop &loop) { return loop.kind == LoopKind::GPUBlock; });
  return std::ranges::any_of(stage.schedule.splits, [&](const Split &split) {
    bool shifts = split.tail == TailStrategy::ShiftInwards || (split.tail == TailStrategy::Auto && !on_gpu);
    return split.kind == Split::Kind::Split && shifts && !is_constant(split.factor, 1);
  });
}

/// One Load in a Function's definitions.
struct Read {
  size_t function;
  /// Whether each point of the Function reads its own coordinates, and is not written before it does.
  bool is_own_point;
};
using Readers = std::unordered_map<uint64_t, std::vector<Read>>;

/// Whether an update reads another point of its own Func than the one that it stores, as a scan does.
bool mixes_points(const Function &function, const Stage &stage) {
  bool mixes = false;
  for_each_definition_expr(stage, [&](const Expr &e) {
    for (const Expr &read : find_all(e, Op::Load)) {
      mixes = mixes || (std::ranges::count(function.arrays, read.array()) > 0 &&
                        !std::ranges::equal(indices_of(read), stage.args));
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

/// The only output that depends on the input, if it does so point by point.
const Function *pointwise_consumer(const Program &program, const Readers &readers, const Array &input) {
  const Function *output = nullptr;
  std::unordered_set<size_t> reached;
  for (std::vector<uint64_t> waiting{input.id}; !waiting.empty();) {
    auto reads = readers.find(waiting.back());
    waiting.pop_back();
    if (reads == readers.end()) {
      continue;
    }
    for (const Read &read : reads->second) {
      const Function &function = program.functions[read.function];
      if (!read.is_own_point || (function.is_output && output && output != &function)) {
        return nullptr;
      }
      if (function.is_output) {
        output = &function;
      } else if (reached.insert(read.function).second) {
        for (const ArrayRef &array : function.arrays) {
          waiting.push_back(array->id);
        }
      }
    }
  }
  return output;
}

} // namespace

InPlace::InPlace(const Program &program) {
  Readers readers;
  for (size_t index = 0; index < program.functions.size(); index++) {
    const Function &function = program.functions[index];
    const bool keeps_points_apart = !looks_at_other_points(function);
    for (size_t stage = 0; stage < function.stages.size(); stage++) {
      note_reads(function, index, function.stages[stage], keeps_points_apart && !(function.is_output && stage > 0),
                 readers);
    }
  }
  for (const BufferArgument &buffer : program.buffers) {
    const Array &input = *buffer.array;
    const Function *output = input.role == Array::Role::Input ? pointwise_consumer(program, readers, input) : nullptr;
    if (output && output->arrays.size() == 1 && output->arrays[0]->type.bytes() == input.type.bytes() &&
        !any_version(output->stages[0], [](const Stage &version) { return may_repeat_points(version); })) {
      outputs_[input.id] = output->arrays[0]->id;
    }
  }
}

bool InPlace::allows(const Array &output, const Array &input) const {
  return output.id != input.id && alias_group(input) == output.id;
}

uint64_t InPlace::alias_group(const Array &array) const {
  auto found = outputs_.find(array.id);
  return found == outputs_.end() ? array.id : found->second;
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
