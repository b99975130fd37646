// The loop directives of Stage and Func, each as a few steps of a LoopEditor.
#include <bit>

#include "lang/schedule/loop_editor.h"

#include "lang/program/limits.h"

namespace sylvite {

using ir::LoopEditor;
using ir::LoopKind;

namespace {

using List = std::vector<VarOrRVar>;

constexpr int most_blocks_per_sm = 32;

template <class Self>
Self &edit(LoopDirectives<Self> &directives, const char *directive, ir::Callback<void(LoopEditor &)> steps) {
  auto &self = static_cast<Self &>(directives);
  LoopEditor loops(self, directive);
  steps(loops);
  loops.commit();
  return self;
}

void put_on_gpu(LoopEditor &loops, const List &vars, LoopKind kind, DeviceAPI device) {
  if (device != DeviceAPI::Default_GPU && device != DeviceAPI::CUDA) {
    loops.refuse("DeviceAPI::", device, " is unsupported as a GPU. Use DeviceAPI::CUDA or DeviceAPI::Default_GPU.");
  }
  loops.set_kind(vars, kind);
}

void tile_on_gpu(LoopEditor &loops, const List &old, const List &blocks, const List &threads,
                 const std::vector<Expr> &sizes, TailStrategy tail, DeviceAPI device) {
  loops.tile(old, blocks, threads, sizes, std::vector(old.size(), tail));
  put_on_gpu(loops, blocks, LoopKind::GPUBlock, device);
  put_on_gpu(loops, threads, LoopKind::GPUThread, device);
}

void request_copy(LoopEditor &loops, const List &vars, CopyEngine engine, int bytes) {
  loops.schedule().copy_loops = loops.distinct_loops(vars);
  loops.schedule().copy = {true, engine, bytes, loops.schedule().copy.realigns};
}

int count_specializations(const ir::Definition &definition) {
  int count = 0;
  for (const ir::SpecializedDefinition &specialization : definition.specializations) {
    count += 1 + count_specializations(specialization.definition);
  }
  return count;
}

Stage add_specialization(const Stage &stage, const ir::Expr &condition, const std::optional<std::string> &failure) {
  ir::FuncContents &func = *ir::Access::func(stage);
  ir::Definition &definition = *ir::Access::definition(stage);
  const std::string what = "The condition of " + stage.name() + ".specialize";
  if (!condition.type().is_bool()) {
    ir::user_error(what, " is a ", condition.type(), ", but must be a bool.");
  }
  check_uniform(condition, what);
  for (ir::SpecializedDefinition &earlier : definition.specializations) {
    if (earlier.failure) {
      ir::user_error(stage.name(), " already ends in specialize_fail(), so no later specialization could be reached.");
    }
    if (earlier.condition == condition && !failure) {
      return handle_to(func, earlier.definition);
    }
  }
  if (count_specializations(func.definitions[definition.index]) >= ir::limits::specializations) {
    ir::user_error(stage.name(), " cannot have another specialization. The limit is ", ir::limits::specializations,
                   " for a stage, nested ones included.");
  }
  std::list<ir::SpecializedDefinition> siblings = std::exchange(definition.specializations, {});
  siblings.push_back({condition, definition, failure});
  definition.specializations = std::move(siblings);
  definition.is_scheduled = true;
  func.edits.note();
  return handle_to(func, definition.specializations.back().definition);
}

using Alignments = std::vector<std::pair<VarOrRVar, LoopAlignStrategy>>;

void share_loops(const Stage &stage, const LoopLevel &level, LoopAlignStrategy usual, const Alignments &alignments) {
  LoopEditor loops(stage, "compute_with");
  ir::SharedLoops shared;
  shared.alignment = usual;
  for (const auto &[var, alignment] : alignments) {
    shared.alignments.emplace_back(loops.loop(var).name, alignment);
  }
  loops.schedule().shared_loops = std::move(shared);
  loops.commit();
  ir::Access::definition(stage)->computed_with = ir::Access::contents(level);
}

LoopLevel level_in(const Stage &stage, const VarOrRVar &var) {
  return {ir::handle_to(*ir::Access::func(stage)), var, ir::Access::definition(stage)->index};
}

} // namespace

template <class Self>
Self &LoopDirectives<Self>::split(Loop old, Loop outer, Loop inner, const Expr &factor, TailStrategy tail) {
  return edit(*this, "split", [&](LoopEditor &loops) { loops.split(old, outer, inner, factor, tail); });
}

template <class Self>
Self &LoopDirectives<Self>::fuse(Loop inner, Loop outer, Loop fused) {
  return edit(*this, "fuse", [&](LoopEditor &loops) { loops.fuse(inner, outer, fused); });
}

template <class Self>
Self &LoopDirectives<Self>::rename(Loop old_name, Loop new_name) {
  return edit(*this, "rename", [&](LoopEditor &loops) { loops.rename(old_name, new_name); });
}

template <class Self>
Self &LoopDirectives<Self>::reverse(Loop var) {
  return edit(*this, "reverse", [&](LoopEditor &loops) {
    if (loops.loop(var).is_reduction) {
      loops.refuse(var.name(), " comes from an RVar, whose order is part of the algorithm. Reverse a pure Var.");
    }
    loops.rename(var, var);
    loops.schedule().splits.back().reverses = true;
  });
}

template <class Self>
Self &LoopDirectives<Self>::reorder(Loops vars) {
  return edit(*this, "reorder", [&](LoopEditor &loops) { loops.reorder(vars); });
}

template <class Self>
Self &LoopDirectives<Self>::tile(Loop x, Loop y, Loop xo, Loop yo, Loop xi, Loop yi, const Expr &x_factor,
                                 const Expr &y_factor, TailStrategy tail) {
  return tile(List{x, y}, List{xo, yo}, List{xi, yi}, {x_factor, y_factor}, tail);
}

template <class Self>
Self &LoopDirectives<Self>::tile(Loop x, Loop y, Loop xi, Loop yi, const Expr &x_factor, const Expr &y_factor,
                                 TailStrategy tail) {
  return tile(x, y, x, y, xi, yi, x_factor, y_factor, tail);
}

template <class Self>
Self &LoopDirectives<Self>::tile(Loops old, Loops outers, Loops inners, const std::vector<Expr> &factors,
                                 const std::vector<TailStrategy> &tails) {
  return edit(*this, "tile", [&](LoopEditor &loops) { loops.tile(old, outers, inners, factors, tails); });
}

template <class Self>
Self &LoopDirectives<Self>::tile(Loops old, Loops outers, Loops inners, const std::vector<Expr> &factors,
                                 TailStrategy tail) {
  return tile(old, outers, inners, factors, std::vector(old.size(), tail));
}

template <class Self>
Self &LoopDirectives<Self>::tile(Loops old, Loops inners, const std::vector<Expr> &factors, TailStrategy tail) {
  return tile(old, old, inners, factors, tail);
}

template <class Self>
Self &LoopDirectives<Self>::serial(Loop var) {
  return edit(*this, "serial", [&](LoopEditor &loops) { loops.set_kind({var}, LoopKind::Serial); });
}

template <class Self>
Self &LoopDirectives<Self>::parallel(Loop var) {
  return edit(*this, "parallel", [&](LoopEditor &loops) { loops.set_kind({var}, LoopKind::Parallel); });
}

template <class Self>
Self &LoopDirectives<Self>::vectorize(Loop var) {
  return edit(*this, "vectorize", [&](LoopEditor &loops) { loops.set_kind({var}, LoopKind::Vectorized); });
}

template <class Self>
Self &LoopDirectives<Self>::unroll(Loop var) {
  return edit(*this, "unroll", [&](LoopEditor &loops) { loops.set_kind({var}, LoopKind::Unrolled); });
}

template <class Self>
Self &LoopDirectives<Self>::parallel(Loop var, const Expr &task_size, TailStrategy tail) {
  return edit(*this, "parallel", [&](LoopEditor &loops) {
    loops.split_off(var, task_size, tail);
    loops.set_kind({var}, LoopKind::Parallel);
  });
}

template <class Self>
Self &LoopDirectives<Self>::vectorize(Loop var, const Expr &factor, TailStrategy tail) {
  return edit(*this, "vectorize",
              [&](LoopEditor &loops) { loops.set_kind({loops.split_off(var, factor, tail)}, LoopKind::Vectorized); });
}

template <class Self>
Self &LoopDirectives<Self>::unroll(Loop var, const Expr &factor, TailStrategy tail) {
  return edit(*this, "unroll",
              [&](LoopEditor &loops) { loops.set_kind({loops.split_off(var, factor, tail)}, LoopKind::Unrolled); });
}

template <class Self>
Self &LoopDirectives<Self>::compute_with(const Stage &other, Loop var, LoopAlignStrategy align) {
  return compute_with(level_in(other, var), align);
}

template <class Self>
Self &LoopDirectives<Self>::compute_with(const Stage &other, Loop var, const Alignments &align) {
  return compute_with(level_in(other, var), align);
}

template <class Self>
Self &LoopDirectives<Self>::compute_with(const LoopLevel &level, LoopAlignStrategy align) {
  share_loops(static_cast<Self &>(*this), level, align, {});
  return static_cast<Self &>(*this);
}

template <class Self>
Self &LoopDirectives<Self>::compute_with(const LoopLevel &level, const Alignments &align) {
  share_loops(static_cast<Self &>(*this), level, LoopAlignStrategy::Auto, align);
  return static_cast<Self &>(*this);
}

template <class Self>
Self &LoopDirectives<Self>::prefetch(const Func &source, Loop at, Loop from, const Expr &offset,
                                     PrefetchBoundStrategy /*strategy*/) {
  const ir::FuncContents &func = ir::contents_of(source);
  check_defined(func, "it is prefetched");
  const Stage stage = static_cast<Self &>(*this);
  const ir::Expr read = call_func(ir::Access::func(stage).get(), func, std::vector<ir::Expr>(func.dimensions, 0), 0);
  return prefetch_source_of(ir::wrap(read), at, from, offset);
}

template <class Self>
Self &LoopDirectives<Self>::prefetch_source_of(const Expr &read, Loop at, Loop from, const Expr &offset) {
  return edit(*this, "prefetch", [&](LoopEditor &loops) {
    loops.schedule().prefetches.push_back({ir::unwrap(read), loops.loop(at).name, loops.loop(from).name,
                                           ir::uniform_int(offset, "The offset of a prefetch")});
  });
}

template <class Self>
Self &LoopDirectives<Self>::partition(Loop var, Partition policy) {
  return edit(*this, "partition", [&](LoopEditor &loops) { loops.loop(var).partition = policy; });
}

template <class Self>
Self &LoopDirectives<Self>::never_partition(Loops vars) {
  return edit(*this, "never_partition", [&](LoopEditor &loops) {
    for (Loop var : vars) {
      loops.loop(var).partition = Partition::Never;
    }
  });
}

template <class Self>
Self &LoopDirectives<Self>::never_partition_all() {
  return edit(*this, "never_partition_all", [&](LoopEditor &loops) {
    for (ir::Loop &loop : loops.schedule().loops) {
      loop.partition = Partition::Never;
    }
  });
}

template <class Self>
Self &LoopDirectives<Self>::always_partition(Loops vars) {
  return edit(*this, "always_partition", [&](LoopEditor &loops) {
    for (Loop var : vars) {
      loops.loop(var).partition = Partition::Always;
    }
  });
}

template <class Self>
Self &LoopDirectives<Self>::always_partition_all() {
  return edit(*this, "always_partition_all", [&](LoopEditor &loops) {
    for (ir::Loop &loop : loops.schedule().loops) {
      loop.partition = Partition::Always;
    }
  });
}

template <class Self>
Self &LoopDirectives<Self>::atomic(bool override_associativity_test) {
  return edit(*this, "atomic", [&](LoopEditor &loops) {
    loops.schedule().atomic = true;
    if (override_associativity_test) {
      loops.vouch();
    }
  });
}

template <class Self>
Self &LoopDirectives<Self>::allow_race_conditions() {
  return edit(*this, "allow_race_conditions",
              [&](LoopEditor &loops) { loops.schedule().allow_race_conditions = true; });
}

template <class Self>
Self &LoopDirectives<Self>::host() {
  return edit(*this, "host", [&](LoopEditor &loops) { loops.schedule().stays_on_host = true; });
}

template <class Self>
Stage LoopDirectives<Self>::specialize(const Expr &condition) {
  return add_specialization(static_cast<Self &>(*this), ir::unwrap(condition, "specialize"), std::nullopt);
}

template <class Self>
void LoopDirectives<Self>::specialize_fail(const std::string &message) {
  add_specialization(static_cast<Self &>(*this), ir::boolean(true), message);
}

template <class Self>
Self &LoopDirectives<Self>::gpu_blocks(Loop x, DeviceAPI device) {
  return edit(*this, "gpu_blocks", [&](LoopEditor &loops) { put_on_gpu(loops, {x}, LoopKind::GPUBlock, device); });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_blocks(Loop x, Loop y, DeviceAPI device) {
  return edit(*this, "gpu_blocks", [&](LoopEditor &loops) { put_on_gpu(loops, {x, y}, LoopKind::GPUBlock, device); });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_blocks(Loop x, Loop y, Loop z, DeviceAPI device) {
  return edit(*this, "gpu_blocks",
              [&](LoopEditor &loops) { put_on_gpu(loops, {x, y, z}, LoopKind::GPUBlock, device); });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_threads(Loop x, DeviceAPI device) {
  return edit(*this, "gpu_threads", [&](LoopEditor &loops) { put_on_gpu(loops, {x}, LoopKind::GPUThread, device); });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_threads(Loop x, Loop y, DeviceAPI device) {
  return edit(*this, "gpu_threads", [&](LoopEditor &loops) { put_on_gpu(loops, {x, y}, LoopKind::GPUThread, device); });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_threads(Loop x, Loop y, Loop z, DeviceAPI device) {
  return edit(*this, "gpu_threads",
              [&](LoopEditor &loops) { put_on_gpu(loops, {x, y, z}, LoopKind::GPUThread, device); });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_lanes(Loop x, DeviceAPI device) {
  return edit(*this, "gpu_lanes", [&](LoopEditor &loops) { put_on_gpu(loops, {x}, LoopKind::GPULane, device); });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_warpgroups(Loop var) {
  return edit(*this, "gpu_warpgroups", [&](LoopEditor &loops) { loops.set_kind({var}, LoopKind::GPUWarpgroup); });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_single_thread(DeviceAPI device) {
  return edit(*this, "gpu_single_thread", [&](LoopEditor &loops) {
    for (const LoopKind kind : {LoopKind::GPUThread, LoopKind::GPUBlock}) {
      put_on_gpu(loops, {loops.split_off(Var::outermost(), 1, auto_tail)}, kind, device);
    }
  });
}

template <class Self>
Self &LoopDirectives<Self>::gpu(Loop bx, Loop tx, DeviceAPI device) {
  return edit(*this, "gpu", [&](LoopEditor &loops) {
    put_on_gpu(loops, {bx}, LoopKind::GPUBlock, device);
    put_on_gpu(loops, {tx}, LoopKind::GPUThread, device);
  });
}

template <class Self>
Self &LoopDirectives<Self>::gpu(Loop bx, Loop by, Loop tx, Loop ty, DeviceAPI device) {
  return edit(*this, "gpu", [&](LoopEditor &loops) {
    put_on_gpu(loops, {bx, by}, LoopKind::GPUBlock, device);
    put_on_gpu(loops, {tx, ty}, LoopKind::GPUThread, device);
  });
}

template <class Self>
Self &LoopDirectives<Self>::gpu(Loop bx, Loop by, Loop bz, Loop tx, Loop ty, Loop tz, DeviceAPI device) {
  return edit(*this, "gpu", [&](LoopEditor &loops) {
    put_on_gpu(loops, {bx, by, bz}, LoopKind::GPUBlock, device);
    put_on_gpu(loops, {tx, ty, tz}, LoopKind::GPUThread, device);
  });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_tile(Loop x, Loop bx, Loop tx, const Expr &x_size, TailStrategy tail,
                                     DeviceAPI device) {
  return edit(*this, "gpu_tile",
              [&](LoopEditor &loops) { tile_on_gpu(loops, {x}, {bx}, {tx}, {x_size}, tail, device); });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_tile(Loop x, Loop tx, const Expr &x_size, TailStrategy tail, DeviceAPI device) {
  return gpu_tile(x, x, tx, x_size, tail, device);
}

template <class Self>
Self &LoopDirectives<Self>::gpu_tile(Loop x, Loop y, Loop bx, Loop by, Loop tx, Loop ty, const Expr &x_size,
                                     const Expr &y_size, TailStrategy tail, DeviceAPI device) {
  return edit(*this, "gpu_tile", [&](LoopEditor &loops) {
    tile_on_gpu(loops, {x, y}, {bx, by}, {tx, ty}, {x_size, y_size}, tail, device);
  });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_tile(Loop x, Loop y, Loop tx, Loop ty, const Expr &x_size, const Expr &y_size,
                                     TailStrategy tail, DeviceAPI device) {
  return gpu_tile(x, y, x, y, tx, ty, x_size, y_size, tail, device);
}

template <class Self>
Self &LoopDirectives<Self>::gpu_tile(Loop x, Loop y, Loop z, Loop bx, Loop by, Loop bz, Loop tx, Loop ty, Loop tz,
                                     const Expr &x_size, const Expr &y_size, const Expr &z_size, TailStrategy tail,
                                     DeviceAPI device) {
  return edit(*this, "gpu_tile", [&](LoopEditor &loops) {
    tile_on_gpu(loops, {x, y, z}, {bx, by, bz}, {tx, ty, tz}, {x_size, y_size, z_size}, tail, device);
  });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_tile(Loop x, Loop y, Loop z, Loop tx, Loop ty, Loop tz, const Expr &x_size,
                                     const Expr &y_size, const Expr &z_size, TailStrategy tail, DeviceAPI device) {
  return gpu_tile(x, y, z, x, y, z, tx, ty, tz, x_size, y_size, z_size, tail, device);
}

template <class Self>
Self &LoopDirectives<Self>::gpu_blocks_per_sm(int blocks) {
  return edit(*this, "gpu_blocks_per_sm", [&](LoopEditor &loops) {
    if (blocks < 1 || blocks > most_blocks_per_sm) {
      loops.refuse("a multiprocessor holds from 1 to ", most_blocks_per_sm, " blocks, not ", blocks, ".");
    }
    loops.schedule().blocks_per_sm = blocks;
  });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_max_registers(int registers) {
  return edit(*this, "gpu_max_registers", [&](LoopEditor &loops) {
    // The assembler raises a lower limit to this by itself.
    constexpr int fewest = 24, most = 255;
    if (registers < fewest || registers > most) {
      loops.refuse("a thread can be limited to between ", fewest, " and ", most, " registers, not ", registers, ".");
    }
    loops.schedule().max_registers = registers;
  });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_persistent() {
  return edit(*this, "gpu_persistent", [&](LoopEditor &loops) {
    if (std::ranges::count(loops.schedule().loops, ir::LoopKind::GPUBlock, &ir::Loop::kind) == 0) {
      loops.refuse("this stage has no block loops. Call gpu_blocks first.");
    }
    loops.schedule().is_persistent = true;
  });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_copy(CopyEngine engine) {
  return edit(*this, "gpu_copy", [&](LoopEditor &loops) { request_copy(loops, {}, engine, 0); });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_copy(Loop x, Loop y, CopyEngine engine) {
  return edit(*this, "gpu_copy", [&](LoopEditor &loops) { request_copy(loops, {x, y}, engine, 0); });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_copy(int bytes) {
  return edit(*this, "gpu_copy", [&](LoopEditor &loops) {
    if (bytes < 1 || bytes > 16 || !std::has_single_bit(static_cast<unsigned>(bytes))) {
      loops.refuse("a thread moves 1, 2, 4, 8 or 16 bytes at a time, not ", bytes, ".");
    }
    request_copy(loops, {}, CopyEngine::Threads, bytes);
  });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_realign() {
  return edit(*this, "gpu_realign", [&](LoopEditor &loops) {
    if (!loops.schedule().copy.requested) {
      loops.refuse("this stage is no copy. Call gpu_copy first.");
    }
    loops.schedule().copy.realigns = true;
  });
}

template <class Self>
Self &LoopDirectives<Self>::tile_matmul(Loop k, Loop x, Loop y, MatmulPrecision precision) {
  return edit(*this, "tile_matmul", [&](LoopEditor &loops) {
    if (!loops.is_update()) {
      loops.refuse("this is a pure definition. Call it on the update that sums the products, through update().");
    }
    if (!loops.loop(k).is_reduction) {
      loops.refuse("the first loop is the one that is summed over, but ", k.name(), " is not an RVar.");
    }
    loops.schedule().matmul_loops = loops.distinct_loops({k, x, y});
    loops.schedule().precision = precision;
  });
}

template <class Self>
Self &LoopDirectives<Self>::gpu_overlap() {
  return edit(*this, "gpu_overlap", [&](LoopEditor &loops) {
    if (loops.schedule().matmul_loops.empty()) {
      loops.refuse("this stage has no product on the tensor cores. Call tile_matmul first.");
    }
    loops.schedule().overlaps = true;
  });
}

template <class Self>
Self &LoopDirectives<Self>::hexagon(Loop x) {
  return edit(*this, "hexagon", [&](LoopEditor &loops) {
    loops.refuse("running ", x.name(), " on Hexagon is unsupported. Sylvite compiles for the host CPU and for CUDA.");
  });
}

template class LoopDirectives<Stage>;
template class LoopDirectives<Func>;

std::string Stage::name() const {
  return stage_name(*func_, *definition_);
}

std::string Stage::dump_argument_list() const {
  return "Vars: " + ir::join(loop_names(definition_->schedule), " ");
}

std::vector<VarOrRVar> Stage::split_vars() const {
  std::vector<VarOrRVar> loops;
  loops.reserve(definition_->schedule.loops.size());
  for (const ir::Loop &loop : definition_->schedule.loops) {
    loops.emplace_back(loop.name, loop.is_reduction);
  }
  return loops;
}

void Stage::unscheduled() {
  if (definition_->is_scheduled) {
    ir::user_error(name(), " is said to be unscheduled, but its loops have been scheduled.");
  }
}

} // namespace sylvite
