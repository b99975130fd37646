#include "gpu/threads/fuse_thread_loops.h"

#include <algorithm>

#include "arith/simplify_stmt.h"
#include "gpu/layout/layouts.h"
#include "gpu/threads/block_shape.h"
#include "gpu/threads/grid_pieces.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/storage/size_storage.h"

namespace sylvite::ir {

namespace {

/// A number made of digits, the least significant first, and how many such numbers there are.
struct Numbering {
  Expr number = 0, count = 1;

  void append(const Expr &digit, const Expr &base) {
    number = number + digit * count;
    count = count * base;
  }
};

/// The threads that reach a statement.
struct Threads {
  /// The thread's place on each axis, and the axis's size.
  std::array<Launch::Axis, 3> axes;
  /// Which axes an enclosing loop runs over.
  std::array<bool, 3> is_bound = {};
  /// Whether the thread is inside the extents of those loops.
  Expr is_active = boolean(true);
  /// Makes them wait for each other.
  Barrier barrier = {};
  /// The enclosing warpgroup loop's.
  Numbering warpgroup = {};
  /// Whether threads that no loop tells apart each compute a copy of their own.
  bool replicates = false;
  bool in_update = false;

  bool any_bound() const { return is_bound[0] || is_bound[1] || is_bound[2]; }
};

bool is_private_global(const Stmt &s) {
  const auto *allocate = s.as<Allocate>();
  return allocate != nullptr && allocate->array->memory == MemoryType::Global && !is_cooperative(s);
}

/// Whether it is just stages of Funcs that are not in registers, perhaps under a guard or in a loop that catches up.
bool only_fills_memory(const Stmt &s) {
  if (const auto *produce = s.as<Produce>()) {
    return is_shared(produce->arrays[0]->memory) || produce->arrays[0]->memory == MemoryType::Global;
  }
  bool all = s.as<If>() != nullptr || s.as<For>() != nullptr || s.as<Let>() != nullptr || s.as<Block>() != nullptr;
  for_each_child(s, [&](const Stmt &child) { all = all && (!child.defined() || only_fills_memory(child)); });
  return all;
}

class KernelFuser {
public:
  KernelFuser(Module &module, Analyzer &analyzer, const Produce &stage)
      : symbols_(module.program.symbols), analyzer_(analyzer), maximum_(symbols_), stage_(stage) {}

  Stmt fuse_kernel(const Stmt &kernel) {
    shape_ = find_block_shape(stage_.name, kernel, analyzer_, maximum_, symbols_);
    Launch launch{.name = stage_.name, .blocks = shape_.blocks, .threads = {}, .body = {}};
    launch.resource_summary = shape_.summary;
    launch.blocks_per_sm = stage_.blocks_per_sm;
    launch.max_registers = stage_.max_registers;
    launch.is_persistent = stage_.is_persistent;
    const std::optional<GridPieces> pieces = contains(kernel, [](const Stmt &s) { return is_private_global(s); })
                                                 ? std::optional(GridPieces(shape_.blocks, symbols_))
                                                 : std::nullopt;
    for (size_t axis = 0; axis < 3; axis++) {
      launch.threads[axis] = {symbols_.variable(concat("thread.", "xyz"[axis])), shape_.threads[axis]};
      thread_variables_.insert(launch.threads[axis].variable);
      const Launch::Axis &place = (pieces ? pieces->places() : shape_.blocks)[axis];
      block_.append(place.variable, place.extent);
    }
    launch.body = fuse(hoist_asserts(kernel, boolean(true)), {.axes = launch.threads, .in_update = stage_.is_update});
    launch.checks = block(std::move(checks_));
    Stmt result = pieces ? pieces->launch_each(std::move(launch)) : std::move(launch);
    for (Allocate &allocate : global_allocates_) {
      allocate.body = result;
      result = std::move(allocate);
    }
    return maximum_.wrap(pieces ? pieces->with_sizes(result, global_block_bytes_) : result);
  }

private:
  /// A kernel cannot fail, so the host checks for all of its blocks beforehand.
  Stmt hoist_asserts(const Stmt &s, const Expr &is_reached) {
    if (const auto *check = s.as<Assert>()) {
      Expr failures = maximum_.over(cast(Int(32), is_reached && !check->condition), enclosing_);
      checks_.emplace_back(Assert{failures <= 0, check->code, check->message});
      return {};
    }
    if (const auto *branch = s.as<If>(); branch != nullptr && !branch->condition->reads_memory) {
      Expr condition = without_likely(branch->condition);
      return If{branch->condition, hoist_asserts(branch->then_case, is_reached && condition),
                hoist_asserts(branch->else_case, is_reached && !condition)};
    }
    enclosing_.push_back(s);
    Stmt result = map_children(s, [&](const Stmt &child) { return hoist_asserts(child, is_reached); });
    enclosing_.pop_back();
    return result;
  }

  static bool has_gpu_loops(const Stmt &s) { return contains(s, LoopKind::GPUBlock) || is_cooperative(s); }

  Stmt fuse(const Stmt &s, Threads threads) {
    if (const auto *produce = s.as<Produce>()) {
      return fuse_stage(*produce, std::move(threads));
    }
    if (!has_gpu_loops(s)) {
      threads.replicates = threads.replicates && !only_fills_memory(s);
      return guarded(guard_for(threads, 0), place_private_storage(s, threads));
    }
    if (const auto *steps = s.as<Block>()) {
      std::vector<Stmt> fused;
      for (const Stmt &step : steps->stmts) {
        fused.push_back(fused.empty() ? Stmt() : threads.barrier);
        fused.push_back(fuse(step, threads));
      }
      return block(std::move(fused));
    }
    if (const auto *loop = s.as<For>()) {
      Analyzer::Scope known = analyzer_.enter(s);
      return is_thread_loop(loop->kind) ? fuse_threads(s, std::move(threads)) : fuse_loop(*loop, threads);
    }
    if (const auto *branch = s.as<If>()) {
      check_uniform(branch->condition);
    }
    if (const auto *let = s.as<Let>()) {
      if (uses_any(let->value, thread_variables_)) {
        thread_variables_.insert(let->variable);
      }
      // Threads beyond the loops' extents come this way too, to reach the barriers.
      auto if_active = [&](const Expr &read) { return only_where(read, threads.is_active); };
      return Let{let->variable, rewrite(let->value, Op::Load, if_active), fuse(let->body, threads)};
    }
    Stmt result = map_children(s, [&](const Stmt &child) { return fuse(child, threads); });
    if (result.kind() != StmtKind::Allocate) {
      return result;
    }
    Allocate allocate = *result.as<Allocate>();
    const bool is_each_threads = computed_by_each_.contains(allocate.array->id);
    allocate.is_thread_private = is_each_threads;
    return give_copies(std::move(allocate), threads, is_each_threads);
  }

  Stmt fuse_stage(Produce produce, Threads threads) {
    if (!produce.copy.requested) {
      threads.replicates = std::ranges::all_of(
          produce.arrays, [](const ArrayRef &array) { return array->memory == MemoryType::Register; });
      threads.in_update = produce.is_update;
      produce.body = fuse(produce.body, threads);
      return produce;
    }
    if (produce.arrays[0]->memory == MemoryType::Register) {
      user_error(produce.name, " is stored in Register, which gpu_copy cannot fill. Store it in GPUShared.");
    }
    if (is_cooperative(produce.body)) {
      user_error(produce.name,
                 " has gpu_copy, so each thread computes the Funcs that it reads for itself, but one of them ",
                 "has thread loops or gpu_copy. Compute that one outside ", produce.name, ", or remove those.");
    }
    threads.replicates = true;
    produce.body = place_private_storage(produce.body, threads);
    threads.replicates = false;
    Numbering team;
    size_t axis = 0;
    for (; axis < 3 && !threads.is_bound[axis]; axis++) {
      team.append(threads.axes[axis].variable, threads.axes[axis].extent);
    }
    produce.team = {team.number, static_cast<int>(as_int(analyzer_.simplify(team.count)).value_or(0))};
    return guarded(guard_for(threads, axis), produce);
  }

  /// A stage with no loop over an axis runs at that axis's first thread.
  static Expr guard_for(const Threads &threads, size_t first_axis) {
    Expr guard = threads.is_active;
    for (size_t axis = first_axis; axis < 3 && !threads.replicates; axis++) {
      guard = threads.is_bound[axis] ? guard : guard && threads.axes[axis].variable < 1;
    }
    return guard;
  }

  Stmt fuse_loop(For loop, const Threads &threads) {
    if (loop.kind == LoopKind::GPUBlock) {
      Stmt body = fuse(loop.body, threads);
      return loop.partition == Partition::Never ? map_exprs(body, [](const Expr &e) { return without_likely(e); })
                                                : body;
    }
    // The iterations of a pure stage touch distinct points, unless something is computed in them.
    bool has_producers = false;
    visit(loop.body, [&](const Stmt &s) {
      const auto *produce = s.as<Produce>();
      has_producers = has_producers || (produce != nullptr && !produce->copy.requested);
      return has_gpu_loops(s);
    });
    bool needs_barrier = has_producers || threads.in_update;
    if (needs_barrier) {
      check_uniform(loop.extent);
    }
    loop.body = block({fuse(loop.body, threads), needs_barrier ? threads.barrier : Stmt()});
    return loop;
  }

  Stmt fuse_threads(const Stmt &s, Threads threads) {
    const For &loop = *s.as<For>();
    if (loop.kind == LoopKind::GPUWarpgroup) {
      auto [group, groups] = threads.axes[1];
      threads.axes[1] = {0, 1};
      threads.barrier = {group + 1, warpgroup_size};
      threads.warpgroup = {group, groups};
      return If{group < loop.extent, substitute(fuse(loop.body, threads), {{loop.variable, group}})};
    }
    if (shape_.has_warpgroups && !threads.any_bound()) {
      auto [x, y, z] = constant_thread_extents(s, analyzer_);
      Expr thread = threads.axes[0].variable + threads.axes[1].variable * warpgroup_size;
      Expr layers = ceil_div(threads.axes[1].extent * warpgroup_size, x * y);
      threads.axes = {{{thread % x, x}, {thread / x % y, y}, {thread / (x * y), layers}}};
    }
    int axis = axis_of(loop);
    threads.is_bound[axis] = true;
    threads.is_active = threads.is_active && threads.axes[axis].variable < loop.extent;
    thread_variables_.insert(loop.variable);
    return substitute(fuse(loop.body, threads), {{loop.variable, threads.axes[axis].variable}});
  }

  void check_uniform(const Expr &e) const {
    if (uses_any(e, thread_variables_)) {
      user_error("In the kernel of ", stage_.name, ", the threads of a block would reach a barrier a different number ",
                 "of times, since that depends on ", e, ". Compute the Funcs inside it outside the thread loops.");
    }
  }

  Stmt place_private_storage(const Stmt &s, const Threads &threads) {
    if (const auto *inner = s.as<Produce>(); inner != nullptr && threads.replicates) {
      for (const ArrayRef &array : inner->arrays) {
        if (is_shared(array->memory) || array->memory == MemoryType::Global) {
          computed_by_each_.insert(array->id);
        }
      }
    }
    Stmt result = map_children(s, [&](const Stmt &child) { return place_private_storage(child, threads); });
    if (result.kind() != StmtKind::Allocate) {
      return result;
    }
    Allocate allocate = *result.as<Allocate>();
    allocate.is_thread_private = true;
    return give_copies(std::move(allocate), threads, threads.replicates);
  }

  Stmt give_copies(Allocate allocate, const Threads &threads, bool for_every_thread) {
    bool is_global = allocate.array->memory == MemoryType::Global;
    if (!is_global && !is_shared(allocate.array->memory)) {
      return allocate;
    }
    Numbering owner;
    for (size_t axis = 0; axis < 3; axis++) {
      if (threads.is_bound[axis] || for_every_thread) {
        owner.append(threads.axes[axis].variable, threads.axes[axis].extent);
      }
    }
    owner.append(threads.warpgroup.number, threads.warpgroup.count);
    allocate.is_per_warpgroup = threads.barrier.threads != 0;
    if (is_global) {
      global_block_bytes_ = global_block_bytes_ +
                            element_count(allocate.layout) * cast(Int(64), owner.count) * allocate.array->type.bytes();
      owner.append(block_.number, max(block_.count, 0));
    }
    if (!is_constant(owner.count, 1)) {
      add_copies(allocate.layout, allocate.array->type, Analyzer().simplify(owner.count));
      allocate.body = select_copy(allocate.body, allocate.array, owner.number);
    }
    if (!is_global) {
      return allocate;
    }
    global_allocates_.push_back(allocate);
    return allocate.body;
  }

  Symbols &symbols_;
  Analyzer &analyzer_;
  HostMaximum maximum_;
  const Produce &stage_;
  BlockShape shape_;
  Numbering block_;
  ExprSet thread_variables_;
  /// The ids of Arrays that every thread computes for itself, which need a copy each wherever they are stored.
  std::unordered_set<uint64_t> computed_by_each_;
  std::vector<Stmt> enclosing_, checks_;
  std::vector<Allocate> global_allocates_;
  Expr global_block_bytes_ = constant(Int(64), 0);
};

Stmt fuse_kernels(const Stmt &s, const Produce *stage, Module &module, Analyzer &analyzer) {
  if (const auto *loop = s.as<For>(); loop != nullptr && loop->kind == LoopKind::GPUBlock) {
    internal_check(stage != nullptr, "a block loop is outside any stage");
    return KernelFuser(module, analyzer, *stage).fuse_kernel(s);
  }
  Analyzer::Scope known = analyzer.enter(s);
  stage = s.kind() == StmtKind::Produce ? s.as<Produce>() : stage;
  return map_children(s, [&](const Stmt &child) { return fuse_kernels(child, stage, module, analyzer); });
}

} // namespace

void fuse_thread_loops(Module &module) {
  Analyzer analyzer;
  Stmt fused = fuse_kernels(module.body, nullptr, module, analyzer);
  module.body = fused.same_as(module.body) ? fused : simplify(fused);
}

} // namespace sylvite::ir
