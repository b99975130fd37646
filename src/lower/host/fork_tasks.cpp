#include "lower/host/fork_tasks.h"

#include <algorithm>
#include <set>

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

using ArraySet = std::set<uint64_t>;

bool overlap(const ArraySet &a, const ArraySet &b) {
  return std::ranges::any_of(a, [&](uint64_t id) { return b.contains(id); });
}

/// What some statements do to the Arrays from outside them.
struct Effects {
  ArraySet uses, writes;
  bool has_kernel = false;

  void add(const Stmt &s) {
    visit(s, [&](const Stmt &inner) {
      if (const auto *produce = inner.as<Produce>()) {
        for (const ArrayRef &array : produce->arrays) {
          writes.insert(array->id);
        }
      } else if (const auto *store = inner.as<Store>()) {
        writes.insert(store->target->entity->id);
      } else if (const auto *loop = inner.as<For>()) {
        has_kernel = has_kernel || is_gpu_loop(loop->kind);
      }
      return true;
    });
    for_each_expr(s, [&](const Expr &e) {
      for (Op op : {Op::Load, Op::Address}) {
        for (const Expr &access : find_all(e, op)) {
          uses.insert(access->entity->id);
        }
      }
    });
    visit(s, [&](const Stmt &inner) {
      if (const auto *allocate = inner.as<Allocate>()) {
        uses.erase(allocate->array->id);
        writes.erase(allocate->array->id);
      }
      return true;
    });
  }

  bool conflicts_with(const Effects &other) const { return overlap(writes, other.uses) || overlap(uses, other.writes); }
};

Effects effects_of(const Stmt &s) {
  Effects effects;
  effects.add(s);
  return effects;
}

const Produce *as_task(const Stmt &s) {
  const auto *produce = s.as<Produce>();
  return produce != nullptr && produce->is_task ? produce : nullptr;
}

/// Gives each access to the Array that has `dimensions` indices one more.
Stmt with_slot(const Stmt &s, uint64_t array, size_t dimensions, const Expr &slot) {
  auto extend = [&](const Expr &access) {
    std::span<const Expr> indices = indices_of(access);
    if (access->entity->id != array || indices.size() != dimensions) {
      return access;
    }
    std::vector<Expr> operands = access->operands;
    operands.insert(operands.begin() + static_cast<ptrdiff_t>(dimensions), slot);
    return with_operands(access, std::move(operands));
  };
  return rewrite(rewrite(s, Op::Load, extend), Op::Address, extend);
}

/// The body of a loop as a list of steps, with the Lets, Allocates and guards around them set aside.
class LoopBody {
public:
  explicit LoopBody(const Stmt &body) : body_(body) {
    filter(body, [&](const Stmt &step) {
      steps.push_back(step);
      return step;
    });
  }

  Stmt with_only(const std::vector<bool> &is_kept) {
    size_t index = 0;
    return filter(body_, [&](const Stmt &step) { return is_kept[index++] ? step : Stmt(); });
  }

  std::vector<Stmt> steps;
  /// What each iteration allocates for itself.
  ArraySet local;

private:
  Stmt filter(const Stmt &s, Callback<Stmt(const Stmt &)> on_step) {
    auto is_repeatable = [](const Expr &e) { return !e->has_effects && !e->reads_memory; };
    const auto *let = s.as<Let>();
    const auto *guard = s.as<If>();
    const auto *allocate = s.as<Allocate>();
    if (allocate != nullptr) {
      local.insert(allocate->array->id);
    }
    bool encloses = allocate != nullptr || s.kind() == StmtKind::Block || (let && is_repeatable(let->value)) ||
                    (guard && !guard->else_case.defined() && is_repeatable(guard->condition));
    if (!s.defined()) {
      return s;
    }
    return encloses ? map_children(s, [&](const Stmt &child) { return filter(child, on_step); }) : on_step(s);
  }

  Stmt body_;
};

class Forker {
public:
  explicit Forker(Module &module) : module_(module) {}

  Stmt fork(const Stmt &s) {
    if (const auto *loop = s.as<For>()) {
      return is_gpu_loop(loop->kind) ? s : fork_loop(*loop);
    }
    if (const auto *allocate = s.as<Allocate>(); allocate != nullptr && allocate->ring_slots > 1) {
      return add_slots(*allocate);
    }
    if (const auto *sequence = s.as<Block>(); sequence != nullptr && std::ranges::any_of(sequence->stmts, as_task)) {
      return fork_sequence(sequence->stmts);
    }
    return map_children(s, [&](const Stmt &child) { return fork(child); });
  }

private:
  struct Ring {
    size_t dimensions;
    int slots;
  };
  struct Task {
    /// The async Func's first Array, or 0 for the statements that are not async.
    uint64_t owner;
    std::vector<Stmt> steps = {};
    Effects effects = {};
  };

  Stmt add_slots(Allocate allocate) {
    const Ring ring = rings_[allocate.array->id] = {allocate.layout.dimensions.size(), allocate.ring_slots};
    // A loop of one iteration is gone by now, and its accesses take the first slot.
    allocate.body = with_slot(fork(allocate.body), allocate.array->id, ring.dimensions, 0);
    Expr stride = 1;
    for (const Layout::Dimension &dimension : allocate.layout.dimensions) {
      stride = stride * dimension.extent;
    }
    allocate.layout.dimensions.push_back({ring.slots, stride});
    allocate.ring_slots = 0;
    return allocate;
  }

  Stmt in_parallel(const std::vector<Stmt> &tasks) {
    if (tasks.size() < 2) {
      return block(tasks);
    }
    Expr task = module_.program.symbols.variable("task");
    Stmt body = tasks.back();
    for (int i = static_cast<int>(tasks.size()) - 2; i >= 0; i--) {
      body = If{equal(task, i), tasks[i], body};
    }
    return For{task, static_cast<int>(tasks.size()), LoopKind::Parallel, body, Partition::Never};
  }

  /// Gathers statements into tasks until one depends on another task, and then starts afresh.
  Stmt fork_sequence(const std::vector<Stmt> &stmts) {
    std::vector<Stmt> done;
    std::vector<Task> open;
    auto join_all = [&] {
      std::vector<Stmt> tasks;
      for (const Task &task : std::exchange(open, {})) {
        tasks.push_back(block(task.steps));
      }
      done.push_back(in_parallel(tasks));
    };
    for (const Stmt &s : stmts) {
      const Effects effects = effects_of(s);
      const uint64_t owner = as_task(s) != nullptr ? as_task(s)->arrays[0]->id : 0;
      // A task with a kernel runs in line, since a launch does not wait for its kernel in any case.
      if (effects.has_kernel || s.kind() == StmtKind::Assert) {
        join_all();
        done.push_back(fork(s));
        continue;
      }
      if (std::ranges::any_of(open,
                              [&](const Task &t) { return t.owner != owner && t.effects.conflicts_with(effects); })) {
        join_all();
      }
      auto found = std::ranges::find(open, owner, &Task::owner);
      Task &task = found != open.end() ? *found : open.emplace_back(Task{owner});
      task.steps.push_back(fork(s));
      task.effects.add(s);
    }
    join_all();
    return block(std::move(done));
  }

  Stmt fork_loop(For loop) {
    const Produce *first_task = nullptr;
    const Stmt original = loop.body;
    visit(original, [&](const Stmt &s) {
      if (const auto *mark = s.as<Produce>(); mark != nullptr && mark->leads_loop == loop.variable) {
        first_task = first_task == nullptr && mark->is_task ? mark : first_task;
        for (const ArrayRef &array : mark->arrays) {
          if (auto ring = rings_.find(array->id); ring != rings_.end()) {
            loop.body = with_slot(loop.body, array->id, ring->second.dimensions, loop.variable % ring->second.slots);
          }
        }
      }
      return true;
    });
    if (first_task != nullptr) {
      if (Stmt overlapped = run_ahead(loop); overlapped.defined()) {
        return overlapped;
      }
      module_.warnings.push_back(
          concat(first_task->name, " is async, but cannot run ahead of the loop ", loop.variable->entity->name,
                 ", because that loop has a GPU kernel, traces ",
                 "realizations, or computes a producer of it that is neither async nor stored there."));
    }
    loop.body = fork(loop.body);
    return loop;
  }

  /// Each step computes the tasks of one iteration and the rest of the one before. Undefined if that cannot be done.
  Stmt run_ahead(const For &loop) {
    LoopBody body(loop.body);
    const size_t count = body.steps.size();
    std::vector<bool> is_early(count), is_late(count);
    Effects early, late;
    bool has_task = false;
    for (size_t i = count; i-- > 0;) {
      const Stmt &step = body.steps[i];
      const Effects effects = effects_of(step);
      const bool leads = as_task(step) != nullptr && as_task(step)->leads_loop == loop.variable;
      // Each side computes for itself what it needs of the Funcs that are stored inside the loop.
      const bool is_local = !effects.writes.empty() && std::ranges::includes(body.local, effects.writes);
      const bool feeds_task = overlap(effects.writes, early.uses);
      if (effects.has_kernel || (feeds_task && !leads && !is_local)) {
        return {};
      }
      has_task = has_task || leads;
      is_early[i] = leads || feeds_task || step.kind() == StmtKind::Assert;
      is_late[i] = !leads && (!feeds_task || overlap(effects.writes, late.uses));
      if (is_early[i]) {
        early.add(step);
      }
      if (is_late[i]) {
        late.add(step);
      }
    }
    if (!has_task) {
      return {};
    }
    Expr step = module_.program.symbols.variable(loop.variable->entity->name + ".step");
    Stmt ahead = If{step < loop.extent, Let{loop.variable, step, fork(body.with_only(is_early))}};
    Stmt behind = If{step > 0, Let{loop.variable, step - 1, fork(body.with_only(is_late))}};
    return For{step, loop.extent + 1, loop.kind, in_parallel({behind, ahead}), Partition::Never};
  }

  Module &module_;
  /// By the Array's id.
  std::unordered_map<uint64_t, Ring> rings_;
};

} // namespace

void fork_tasks(Module &module) {
  auto has_tasks = [](const Function &function) { return function.schedule.async || function.schedule.ring_slots > 1; };
  if (module.body.defined() && std::ranges::any_of(module.program.functions, has_tasks)) {
    module.body = Forker(module).fork(module.body);
  }
}

} // namespace sylvite::ir
