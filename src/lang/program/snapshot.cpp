#include "lang/program/snapshot.h"

#include <algorithm>

#include "ir/traverse.h"
#include "lang/program/func_arrays.h"
#include "lang/program/snapshot_arguments.h"
#include "lang/schedule/func_contents.h"

namespace sylvite::ir {

namespace {

bool is_inlined(const std::shared_ptr<LevelContents> &level) {
  return !level || level->kind == Level::Kind::Inlined;
}

bool has_loop(const Definition &definition, const std::string &name) {
  const auto &loops = definition.schedule.loops;
  const auto &specializations = definition.specializations;
  return std::any_of(loops.begin(), loops.end(), [&](const Loop &loop) { return loop.name == name; }) ||
         std::any_of(specializations.begin(), specializations.end(),
                     [&](const auto &s) { return has_loop(s.definition, name); });
}

class Snapshotter {
public:
  explicit Snapshotter(Snapshot &snapshot) : snapshot_(snapshot), program_(snapshot.program), arguments_(snapshot) {}

  void take(const PipelineContents &pipeline, const std::vector<Argument> *listed) {
    snapshot_.observers.emplace_back(pipeline.edits);
    program_.options = pipeline.options;
    program_.is_traced = pipeline.is_traced;
    for (const FuncContents *output : pipeline.outputs) {
      check_defined(*output, "it is compiled or realized");
    }
    declare(pipeline.outputs);
    for (size_t i = 0; i < funcs_.size(); i++) {
      convert_function(*funcs_[i], program_.functions[i]);
    }
    for (size_t i = 0; i < funcs_.size(); i++) {
      if (funcs_[i]->role) {
        place_follower(*funcs_[i], program_.functions[i]);
      }
    }
    for (const Requirement &requirement : pipeline.requirements) {
      Requirement converted{arguments_.convert(requirement.condition), {}};
      for (const Expr &part : requirement.message) {
        converted.message.push_back(arguments_.convert(part));
      }
      program_.requirements.push_back(std::move(converted));
    }
    arguments_.finish(listed);
  }

private:
  /// Gives each Func its place, name and Arrays.
  void declare(const std::vector<FuncContents *> &outputs) {
    const std::unordered_set<const FuncContents *> is_output(outputs.begin(), outputs.end());
    for (FuncContents *func : producers_first(outputs)) {
      observe(*func);
      // An ImageParam's Func that nobody has scheduled is just the image.
      const bool is_plain_image = func->is_image && is_inlined(func->compute) && is_inlined(func->store) &&
                                  is_inlined(func->hoist) && func->schedule.memory == MemoryType::Auto &&
                                  !func->definitions[0].is_scheduled;
      if (!is_plain_image || is_output.contains(func)) {
        index_of_.emplace(func->id, static_cast<int>(funcs_.size()));
        funcs_.push_back(func);
      }
    }
    program_.functions.resize(funcs_.size());
    UniqueNames names;
    for (const FuncContents *output : outputs) {
      Function &function = program_.functions[index_of_.at(output->id)];
      function.is_output = true;
      function.name = names(output->name);
      function.arrays = arguments_.add_output(output->output_buffers);
    }
    program_.name = outputs[0]->name;
    for (size_t i = 0; i < funcs_.size(); i++) {
      const FuncContents &func = *funcs_[i];
      Function &function = program_.functions[i];
      if (function.is_output) {
        continue;
      }
      function.name = names(func.name);
      for (size_t element = 0; element < func.types.size(); element++) {
        const std::string name = func.types.size() == 1 ? function.name : concat(function.name, ".", element);
        function.arrays.push_back(std::make_shared<FuncArray>(name, program_.symbols.next_id(), func.types[element],
                                                              func.schedule.memory, static_cast<int>(i)));
      }
    }
  }

  /// A follower is stored where its leader is computed, but for the weights, which last one step.
  void place_follower(const FuncContents &func, Function &function) {
    const FuncContents &head = leader_of(func);
    if (function.is_output || func.compute || func.store || func.hoist) {
      user_error(func.name, " runs online in the loops of ", head.name, ", so it can be no output and have no level. ",
                 "Give that to a Func that reads it.");
    }
    const int index = index_of_.at(head.id);
    const Function &leader = program_.functions[index];
    Level level = leader.schedule.compute;
    if (func.role == Following::Copy) {
      // Unless its source ends with one iteration of the leader, that can be read where it is.
      if (program_.functions[index_of_.at(head.wrapped->id)].schedule.compute.function != index) {
        return;
      }
    } else if (func.role == Following::Weights) {
      level = {Level::Kind::Loop, index, 1, leader.stages[1].schedule.online_loop};
    }
    function.leader = index;
    function.role = *func.role;
    function.schedule.compute = function.schedule.store = function.schedule.hoist = level;
    const bool has_fragments = leader.stages.size() > 1 && !leader.stages[1].schedule.matmul_loops.empty();
    const bool has_same_threads = func.variables == head.variables && leader.schedule.memory == MemoryType::Register;
    if (function.schedule.memory == MemoryType::Auto && (has_fragments || has_same_threads)) {
      function.schedule.memory = MemoryType::Register;
    }
  }

  /// Making a global wrapper edits the Func at the end of the chain, which is in the pipeline, so this is enough.
  void observe(const FuncContents &func) {
    snapshot_.observers.emplace_back(func.edits);
    for (const auto &level : {func.compute, func.store, func.hoist}) {
      if (level) {
        snapshot_.observers.emplace_back(level->edits);
      }
    }
  }

  Level convert_level(const FuncContents &func, const std::shared_ptr<LevelContents> &level, const char *directive,
                      const Level &otherwise) const {
    if (is_inlined(level)) {
      return otherwise;
    }
    if (!level->kind) {
      user_error(func.name, ".", directive, " was given a LoopLevel that has never been set.");
    }
    if (level->kind == Level::Kind::Root) {
      return {Level::Kind::Root, -1, -1, {}};
    }
    const std::string call = concat(func.name, ".", directive, "(", level->func_name, ", ", level->loop, ")");
    const auto owner = index_of_.find(level->func_id);
    if (owner == index_of_.end()) {
      user_error(call, " names ", level->func_name, ", which is not part of the pipeline that computes ", program_.name,
                 ". Name a Func that reads ", func.name, ", or use compute_root().");
    }
    const FuncContents &consumer = *funcs_[owner->second];
    if (level->stage < -1 || level->stage >= static_cast<int>(consumer.definitions.size())) {
      user_error(call, " names stage ", level->stage, ", but ", consumer.name, " has ", consumer.definitions.size(),
                 " stages.");
    }
    std::vector<std::string> choices;
    for (const Definition &definition : consumer.definitions) {
      if (level->stage == -1 || level->stage == definition.index) {
        if (has_loop(definition, level->loop)) {
          return {Level::Kind::Loop, owner->second, level->stage, level->loop};
        }
        choices.push_back(concat(stage_name(consumer, definition), " has ", join(loop_names(definition.schedule))));
      }
    }
    user_error(call, " names a loop that does not exist: ", join(choices, "; "), ".");
  }

  FunctionSchedule convert_schedule(const FuncContents &func, bool is_output) {
    FunctionSchedule schedule = func.schedule;
    if (is_output) {
      for (const auto &level : {func.compute, func.store, func.hoist}) {
        if (level && level->kind == Level::Kind::Loop) {
          user_error(func.name, " is an output, so it is computed and stored at root, not in the loop ", level->loop,
                     " of ", level->func_name, ". Remove that directive, or realize ", level->func_name, " instead.");
        }
      }
      if (schedule.memory != MemoryType::Auto && schedule.memory != MemoryType::Global) {
        user_error(func.name, " is an output, so it is stored in the buffer that the caller passes, not in ",
                   schedule.memory, ". Make its in() the output instead.");
      }
    }
    schedule.compute = convert_level(func, func.compute, "compute_at",
                                     {is_output ? Level::Kind::Root : Level::Kind::Inlined, -1, -1, {}});
    schedule.store = convert_level(func, func.store, "store_at", schedule.compute);
    schedule.hoist = convert_level(func, func.hoist, "hoist_storage", schedule.store);
    schedule.eviction_key = arguments_.convert(schedule.eviction_key);
    for (DimensionSchedule &dimension : schedule.dimensions) {
      for (Expr *e : {&dimension.min, &dimension.extent, &dimension.modulus, &dimension.remainder,
                      &dimension.storage_alignment, &dimension.storage_extent, &dimension.fold_factor}) {
        *e = arguments_.convert(*e);
      }
    }
    return schedule;
  }

  Expr convert_node(const FuncContents &caller, const Expr &node) {
    FuncContents *named = callee_of(node);
    if (named == nullptr) {
      return arguments_.convert_node(node);
    }
    const FuncContents &callee = *resolve_call(caller, named);
    if (const auto index = index_of_.find(callee.id); index != index_of_.end()) {
      return load(program_.functions[index->second].arrays[node->payload], node->operands);
    }
    const Expr &image_read = callee.definitions[0].values[0];
    Expr read = arguments_.convert_node(with_operands(image_read, node->operands));
    if (callee.schedule.traces_loads) {
      program_.traced_inputs.push_back(read.array());
    }
    return read;
  }

  void convert_prefetch(const FuncContents &func, Prefetch &prefetch) {
    if (FuncContents *named = callee_of(prefetch.source)) {
      const FuncContents &source = *resolve_call(func, named);
      if (!source.is_image && !index_of_.contains(source.id)) {
        user_error(func.name, " prefetches ", source.name, ", which is not part of the pipeline.");
      }
    }
    prefetch.source = convert_node(func, prefetch.source);
    prefetch.offset = arguments_.convert(prefetch.offset);
  }

  void convert_shared_loops(const FuncContents &func, const Definition &definition, SharedLoops &shared) {
    snapshot_.observers.emplace_back(definition.computed_with->edits);
    const Level level = convert_level(func, definition.computed_with, "compute_with", {});
    if (level.kind != Level::Kind::Loop) {
      user_error(stage_name(func, definition), ".compute_with must name a loop of another stage.");
    }
    shared.function = level.function;
    shared.stage = level.stage >= 0 ? level.stage : static_cast<int>(funcs_[level.function]->definitions.size()) - 1;
    shared.loop = level.loop;
  }

  /// `converted` has the pure variables. Versions of a stage share an RVar if it has the same range in them.
  Stage convert_stage(const FuncContents &func, const Definition &definition, ExprMap<Expr> converted) {
    const ExprMap<Expr> pure_variables = converted;
    Stage stage;
    for (const auto &[variable, min, extent] : definition.reduction) {
      Expr &symbol = rvars_[{variable->fingerprint, min->fingerprint, extent->fingerprint}];
      symbol = symbol.defined() ? symbol : program_.symbols.variable(variable->entity->name);
      converted.emplace(variable, symbol);
      stage.reduction.push_back({symbol, arguments_.convert(min), arguments_.convert(extent)});
    }
    stage.args = definition.args;
    stage.values = definition.values;
    stage.predicate = definition.predicate;
    stage.online = definition.online;
    for_each_part(stage, [&](Expr &part) {
      part = rewrite(
          part, [](const Expr &) { return true; }, [&](const Expr &node) { return convert_node(func, node); },
          &converted);
    });
    stage.schedule = definition.schedule;
    for (Split &split : stage.schedule.splits) {
      split.factor = arguments_.convert(split.factor);
    }
    for (Prefetch &prefetch : stage.schedule.prefetches) {
      convert_prefetch(func, prefetch);
    }
    if (stage.schedule.shared_loops) {
      convert_shared_loops(func, definition, *stage.schedule.shared_loops);
    }
    for (const auto &[condition, specialized, failure] : definition.specializations) {
      stage.specializations.push_back(
          {arguments_.convert(condition), convert_stage(func, specialized, pure_variables), failure});
    }
    return stage;
  }

  void convert_function(const FuncContents &func, Function &function) {
    ExprMap<Expr> variables;
    for (const Expr &variable : func.variables) {
      function.variables.push_back(program_.symbols.variable(variable->entity->name));
      variables.emplace(variable, function.variables.back());
    }
    for (const Definition &definition : func.definitions) {
      rvars_.clear();
      function.stages.push_back(convert_stage(func, definition, variables));
    }
    function.schedule = convert_schedule(func, function.is_output);
    function.is_extern = !func.extern_name.empty();
    function.trace_tags = func.trace_tags;
  }

  Snapshot &snapshot_;
  Program &program_;
  SnapshotArguments arguments_;
  /// One for each of Program::functions.
  std::vector<FuncContents *> funcs_;
  std::unordered_map<uint64_t, int> index_of_;
  /// Those of the current stage, by name, min and extent.
  std::map<std::array<Fingerprint, 3>, Expr> rvars_;
};

bool has_shape(const Buffer<> &buffer, const std::vector<sylvite_dimension_t> &shape) {
  const sylvite_buffer_t &now = *buffer.raw_buffer();
  return std::equal(shape.begin(), shape.end(), now.dim, now.dim + now.dimensions, [](const auto &a, const auto &b) {
    return a.min == b.min && a.extent == b.extent && a.stride == b.stride;
  });
}

} // namespace

bool Snapshot::is_current() const {
  return std::all_of(observers.begin(), observers.end(), [](const auto &observer) { return observer.unchanged(); }) &&
         std::all_of(embedded_shapes.begin(), embedded_shapes.end(),
                     [](const auto &embedded) { return has_shape(embedded.first, embedded.second); }) &&
         std::all_of(embedded_requests.begin(), embedded_requests.end(),
                     [](const auto &embedded) { return table_request_of(embedded.first) == embedded.second; });
}

Snapshot snapshot(const Pipeline &pipeline, const std::vector<Argument> *arguments) {
  Snapshot result;
  Snapshotter(result).take(contents_of(pipeline), arguments);
  return result;
}

} // namespace sylvite::ir
