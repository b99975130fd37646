// The scheduling statements of a script.
#include "schedules/built_pipeline.h"

namespace sylvite::fuzz {

namespace {

/// `f` in `f.update(0).specialize(c)`.
const std::string &func_name_in(const Term &term) {
  return term.kind == Term::Kind::Method ? func_name_in(term[0]) : term.name;
}

TailStrategy tail_at(const Term &statement, size_t index) {
  if (index >= statement.parts.size()) {
    return TailStrategy::Auto;
  }
  return enumerator<TailStrategy>(statement[index],
                                  {"RoundUp", "GuardWithIf", "Predicate", "PredicateLoads", "PredicateStores",
                                   "ShiftInwards", "ShiftInwardsAndBlend", "RoundUpAndBlend", "Auto"});
}

/// Runs the action that has the directive's name, if there is one.
using Actions = std::map<std::string, std::function<void()>>;
bool perform(const Term &statement, const Actions &actions) {
  auto found = actions.find(statement.name);
  if (found != actions.end()) {
    found->second();
  }
  return found != actions.end();
}

} // namespace

MemoryType memory_type_of(const Term &term) {
  return enumerator<MemoryType>(term,
                                {"Auto", "Global", "Stack", "Register", "GPUShared", "GPUSharedAsync", "Constant"});
}

void BuiltPipeline::schedule(const Term &statement) {
  const Term &subject = statement[0];
  bool is_known = false;
  if (parameters.contains(subject.name) && statement.name == "set_range") {
    parameters.at(subject.name).set_range(statement[1].as_number(), statement[2].as_number());
    is_known = true;
  } else if (inputs.contains(subject.name)) {
    is_known = schedule_input(inputs[subject.name], statement);
  } else {
    is_known = (subject.kind == Term::Kind::Name && schedule_func(look_up(funcs, subject.name), statement)) ||
               schedule_stage(stage_of(subject), statement);
  }
  if (!is_known) {
    throw Invalid(concat("Unknown directive ", statement));
  }
}

bool BuiltPipeline::schedule_input(BuiltInput &input, const Term &statement) {
  if (statement.name == "store_in" && input.compiled_in) {
    input.compiled_in->buffer().store_in(memory_type_of(statement[1]));
    return true;
  }
  return perform(statement,
                 {{"store_in", [&] { input.image.store_in(memory_type_of(statement[1])); }},
                  {"set_max_size_in_bytes", [&] { input.image.set_max_size_in_bytes(statement[1].as_number()); }}});
}

bool BuiltPipeline::schedule_func(Func &func, const Term &statement) {
  auto var = [&](size_t index) { return loop_of(statement[0], statement[index]).var; };
  auto number = [&](size_t index) { return statement[index].as_number(); };
  return perform(statement,
                 {{"compute_root", [&] { func.compute_root(); }},
                  {"compute_at", [&] { func.compute_at(level_of(statement)); }},
                  {"store_root", [&] { func.store_root(); }},
                  {"store_at", [&] { func.store_at(level_of(statement)); }},
                  {"hoist_storage_root", [&] { func.hoist_storage_root(); }},
                  {"hoist_storage", [&] { func.hoist_storage(level_of(statement)); }},
                  {"store_in", [&] { func.store_in(memory_type_of(statement[1])); }},
                  {"ring_buffer", [&] { func.ring_buffer(number(1)); }},
                  {"async", [&] { func.async(); }},
                  {"bound", [&] { func.bound(var(1), number(2), number(3)); }},
                  {"set_min", [&] { func.output_buffer().dim(statement[1].name[0] - 'x').set_min(number(2)); }},
                  {"bound_extent", [&] { func.bound_extent(var(1), number(2)); }},
                  {"align_bounds", [&] { func.align_bounds(var(1), number(2), number(3)); }},
                  {"align_extent", [&] { func.align_extent(var(1), number(2)); }},
                  {"reorder_storage", [&] { func.reorder_storage(var(1), var(2)); }},
                  {"align_storage", [&] { func.align_storage(var(1), number(2)); }},
                  {"pad_storage", [&] { func.pad_storage(var(1), number(2)); }},
                  {"bound_storage", [&] { func.bound_storage(var(1), number(2)); }},
                  {"fold_storage", [&] { func.fold_storage(var(1), number(2)); }}});
}

bool BuiltPipeline::schedule_stage(Stage stage, const Term &statement) {
  const size_t count = statement.parts.size() - 1;
  auto loop = [&](size_t index) { return loop_of(statement[0], statement[index]); };
  auto number = [&](size_t index) { return statement[index].as_number(); };
  auto reorder = [&] {
    std::vector<VarOrRVar> loops;
    for (size_t i = 1; i <= count; i++) {
      loops.push_back(loop(i));
    }
    stage.reorder(loops);
  };
  auto blocks = [&] {
    count == 1   ? stage.gpu_blocks(loop(1))
    : count == 2 ? stage.gpu_blocks(loop(1), loop(2))
                 : stage.gpu_blocks(loop(1), loop(2), loop(3));
  };
  auto threads = [&] {
    count == 1   ? stage.gpu_threads(loop(1))
    : count == 2 ? stage.gpu_threads(loop(1), loop(2))
                 : stage.gpu_threads(loop(1), loop(2), loop(3));
  };
  auto copy = [&] {
    const CopyEngine engine = statement.parts.back().name == "TMA" ? CopyEngine::TMA : CopyEngine::Threads;
    count >= 2                                    ? stage.gpu_copy(loop(1), loop(2), engine)
    : count == 1 && engine == CopyEngine::Threads ? stage.gpu_copy(number(1))
                                                  : stage.gpu_copy(engine);
  };
  auto share_loops = [&] {
    stage.compute_with(stage_of(statement[1]), loop(2),
                       enumerator<LoopAlignStrategy>(statement[3], {"AlignStart", "AlignEnd", "NoAlign"}));
  };
  const MatmulPrecision precision = count > 3 ? MatmulPrecision::TF32 : MatmulPrecision::Exact;
  return perform(
      statement,
      {{"split", [&] { stage.split(loop(1), loop(2), loop(3), expr_of(statement[4]), tail_at(statement, 5)); }},
       {"fuse", [&] { stage.fuse(loop(1), loop(2), loop(3)); }},
       {"reorder", reorder},
       {"parallel", [&] { stage.parallel(loop(1)); }},
       {"vectorize", [&] { stage.vectorize(loop(1)); }},
       {"unroll", [&] { stage.unroll(loop(1)); }},
       {"never_partition", [&] { stage.never_partition(loop(1)); }},
       {"always_partition", [&] { stage.always_partition(loop(1)); }},
       {"atomic", [&] { stage.atomic(); }},
       {"specialize", [&] { stage.specialize(expr_of(statement[1])); }},
       {"compute_with", share_loops},
       {"prefetch", [&] { stage.prefetch(look_up(funcs, statement[1].name), loop(2), loop(3), number(4)); }},
       {"gpu_blocks", blocks},
       {"gpu_threads", threads},
       {"gpu_lanes", [&] { stage.gpu_lanes(loop(1)); }},
       {"gpu_warpgroups", [&] { stage.gpu_warpgroups(loop(1)); }},
       {"gpu_single_thread", [&] { stage.gpu_single_thread(); }},
       {"gpu_blocks_per_sm", [&] { stage.gpu_blocks_per_sm(number(1)); }},
       {"gpu_max_registers", [&] { stage.gpu_max_registers(number(1)); }},
       {"gpu_persistent", [&] { stage.gpu_persistent(); }},
       {"gpu_overlap", [&] { stage.gpu_overlap(); }},
       {"gpu_reduce", [&] { stage.gpu_reduce(loop(1).rvar, number(2)); }},
       {"gpu_copy", copy},
       {"tile_matmul", [&] { stage.tile_matmul(loop(1), loop(2), loop(3), precision); }}});
}

Stage BuiltPipeline::stage_of(const Term &term) {
  if (term.kind != Term::Kind::Method || term.name == "pure") {
    return look_up(funcs, func_name_in(term));
  }
  if (term.name == "specialize") {
    return stage_of(term[0]).specialize(expr_of(term[1]));
  }
  return look_up(funcs, func_name_in(term)).update(term[1].as_number());
}

VarOrRVar BuiltPipeline::loop_of(const Term &owner, const Term &loop) {
  const std::string &name = loop.name;
  if (loop.kind != Term::Kind::Name) {
    throw Invalid(concat(loop, " is not a loop"));
  }
  if (name.starts_with('r')) {
    return rvars_.contains(name) ? rvars_[name] : RVar(name);
  }
  if (name == "outermost") {
    return Var::outermost();
  }
  // The Vars of a wrapper or a boundary condition have other names.
  const std::vector<Var> vars = look_up(funcs, func_name_in(owner)).args();
  const size_t dimension = name[0] - 'x';
  return name.size() == 1 && dimension < vars.size() ? vars[dimension] : Var(name);
}

LoopLevel BuiltPipeline::level_of(const Term &statement) {
  const Term &owner = statement[1];
  const int stage = owner.kind != Term::Kind::Method ? -1 : owner.name == "pure" ? 0 : owner[1].as_number() + 1;
  return {look_up(funcs, func_name_in(owner)), loop_of(owner, statement[2]), stage};
}

} // namespace sylvite::fuzz
