#include "gpu/copy/pipeline_rings.h"

#include <algorithm>
#include <map>

#include "gpu/layout/layouts.h"
#include "gpu/sync/effects.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// The serial loops that a ring runs across, as one sequence of steps.
struct Steps {
  /// Outermost first.
  std::vector<const For *> loops;

  Expr current() const {
    Expr step = 0;
    for (const For *loop : loops) {
      step = step * loop->extent + loop->variable;
    }
    return step;
  }

  /// `fill` as it would run at `step`, if there is such a step.
  Stmt at(const Stmt &fill, const Expr &step) const {
    ExprMap<Expr> values;
    Expr rest = step;
    Expr exists = boolean(true);
    for (size_t i = loops.size(); i-- > 1;) {
      values[loops[i]->variable] = rest % loops[i]->extent;
      rest = rest / loops[i]->extent;
      exists = exists && loops[i]->extent > 0;
    }
    values[loops[0]->variable] = rest;
    return If{exists && rest < loops[0]->extent, substitute(fill, values)};
  }

  /// `fill` as it would run `distance` steps from now. Only a step that leaves the innermost loop pays for a division.
  Stmt ahead(const Stmt &fill, int distance) const {
    const For &inner = *loops.back();
    Expr later = inner.variable + distance;
    return If{later < inner.extent, substitute(fill, {{inner.variable, later}}),
              loops.size() > 1 ? at(fill, current() + distance) : Stmt()};
  }
};

struct Ring {
  ArrayRef array;
  int slots;
  /// How many statements enclose its Allocate.
  size_t depth;
  bool is_async;
  bool has_loop = false;
};

/// Rings that are filled together, at one place in a step.
struct Fill {
  Steps steps;
  int slots;
  std::vector<ArrayRef> arrays = {};

  std::vector<Stmt> stages = {};
  bool is_async = false;
};

Expr ring_slot(const Expr &step, int ahead, int slots) {
  return make_node(Op::RingSlot, Int(32), {step, ahead, slots});
}

class RingPipeliner {
public:
  explicit RingPipeliner(Symbols &symbols) : symbols_(symbols) {}

  Stmt rewrite_stmt(const Stmt &s) {
    // Prologues, fills and releases use a ring's extent again, so one that is loaded from memory gets a name.
    if (const auto *loop = s.as<For>(); loop != nullptr && loop->extent->reads_memory && fills_ring(s)) {
      For named = *loop;
      named.extent = symbols_.variable(loop->variable->entity->name + ".steps", loop->extent.type());
      return rewrite_stmt(Let{named.extent, loop->extent, named});
    }
    const auto *allocate = s.as<Allocate>();
    bool is_ring = allocate != nullptr && allocate->ring_slots > 0;
    if (is_ring) {
      rings_[allocate->array->id] = {allocate->array, allocate->ring_slots, enclosing_.size(), allocate->is_async};
    }
    enclosing_.push_back(s);
    Stmt result = map_children(s, [&](const Stmt &child) { return rewrite_stmt(child); });
    if (const auto *steps = result.as<Block>(); steps != nullptr && s.as<Block>() != nullptr) {
      result = pipeline(*steps);
    }
    enclosing_.pop_back();
    if (const auto *loop = s.as<For>()) {
      result = block({prologue_of(*loop), result, block(std::exchange(ends_[loop->variable], {}))});
    }
    if (is_ring) {
      Allocate ring = *result.as<Allocate>();
      if (rings_.extract(ring.array->id).mapped().has_loop) {
        add_copies(ring.layout, ring.array->type, ring.ring_slots);
      } else {
        ring.ring_slots = 0;
      }
      return ring;
    }
    return result;
  }

private:
  bool fills_ring(const Stmt &s) const {
    return std::ranges::any_of(arrays_written(s), [&](uint64_t array) { return rings_.contains(array); });
  }

  Steps steps_of(const Ring &ring) const {
    Steps steps;
    ExprSet varying;
    const For *irregular = nullptr;
    for (const Stmt &s : std::span(enclosing_).subspan(ring.depth)) {
      const auto *loop = s.as<For>();
      if (!steps.loops.empty() && (s.as<If>() != nullptr || (loop != nullptr && uses_any(loop->extent, varying)))) {
        irregular = steps.loops[0];
        steps = {};
        varying.clear();
      }
      if (loop != nullptr) {
        steps.loops.push_back(loop);
        varying.insert(loop->variable);
      } else if (const auto *let = s.as<Let>(); let != nullptr && !steps.loops.empty()) {
        varying.insert(let->variable); // A loaded extent. No other Let is left here.
      }
    }
    // A producer runs on from one run of the inner loops to the next without counting their steps as one sequence.
    if (irregular != nullptr && (!ring.is_async || steps.loops.empty())) {
      user_error("The ring of ", ring.array->name, " runs across the loop ", irregular->variable,
                 ", but the number of its steps differs from one iteration to the next. Hoist its storage only as ",
                 "far as that loop.");
    }
    return steps;
  }

  /// Whether the stage needs nothing that the ring's loops compute, but in storage that is its own and one thread's.
  static bool can_run_ahead(const Produce &stage, const Steps &steps) {
    ArraySet written = arrays_written(steps.loops[0]->body);
    for (const ArrayRef &array : stage.arrays) {
      written.erase(array->id);
    }
    visit(stage, [&](const Stmt &s) {
      if (const auto *allocate = s.as<Allocate>(); allocate != nullptr && allocate->is_thread_private) {
        written.erase(allocate->array->id);
      }
      return true;
    });
    ArraySet used = arrays_read(stage);
    used.merge(arrays_written(stage));
    return std::ranges::none_of(used, [&](uint64_t array) { return written.contains(array); });
  }

  Stmt pipeline(const Block &body) {
    std::vector<Stmt> stmts = body.stmts;
    std::map<size_t, std::vector<Fill>> fills;
    std::vector<RingStep> turns;
    for (size_t i = 0; i < stmts.size(); i++) {
      const auto *produce = body.stmts[i].as<Produce>();
      auto found = produce != nullptr && !produce->is_update ? rings_.find(produce->arrays[0]->id) : rings_.end();
      Steps steps = found != rings_.end() ? steps_of(found->second) : Steps{};
      if (steps.loops.empty()) {
        continue;
      }
      int slots = found->second.slots;
      for (const ArrayRef &array : produce->arrays) {
        Ring &ring = rings_.at(array->id);
        if (std::exchange(ring.has_loop, true)) {
          user_error(array->name, " has a ring_buffer, but it is computed at several places inside its storage. ",
                     "Remove its hoist_storage, or compute it at one stage's loop.");
        }
        turns.push_back({array, steps.current()});
        ends_[steps.loops[0]->variable].emplace_back(RingStep{array, 0, true});
      }
      size_t reader = first_use(body.stmts, i + 1, produce->arrays);
      bool is_updated = reader < stmts.size() && arrays_written(body.stmts[reader]).contains(produce->arrays[0]->id);
      // The tensor cores go on reading a slot while the next step starts. It is free only once that step's products are
      // under way, and refilling it any sooner would leave them idle.
      bool is_read_late = is_read_by(AsyncQueue::Matrix, body, *produce->arrays[0]);
      bool lets_stores_trail = is_read_by(AsyncQueue::TileStore, body, *produce->arrays[0]);
      if (!found->second.is_async && reader < stmts.size() && !is_updated && !lets_stores_trail &&
          can_run_ahead(*produce, steps)) {
        add_to_fill(fills[is_read_late ? stmts.size() : reader], steps, slots, *produce);
        stmts[i] = {};
      } else if (contains(stmts[i], StmtKind::AsyncCopy)) {
        stmts[i] = block({stmts[i], Commit{}});
      }
    }
    if (turns.empty()) {
      return body;
    }
    std::vector<Stmt> result;
    stmts.emplace_back();
    for (size_t i = 0; i < stmts.size(); i++) {
      for (const Fill &fill : fills[i]) {
        result.push_back(issue(fill, fill.steps.current(), fill.slots - 1, false));
        prologues_[fill.steps.loops[0]->variable].push_back(fill);
      }
      for (const RingStep &turn : turns) {
        stmts[i] = select_copy(stmts[i], turn.array, ring_slot(turn.step, 0, rings_.at(turn.array->id).slots));
      }
      result.push_back(stmts[i]);
    }
    result.insert(result.end(), turns.begin(), turns.end());
    return block(std::move(result));
  }

  static bool is_read_by(AsyncQueue queue, const Block &body, const Array &array) {
    bool found = false;
    for_each_access(body, [&](const MemoryAccess &access) {
      found = found || (access.queue == queue && access.place->entity->id == array.id);
    });
    return found;
  }

  static size_t first_use(const std::vector<Stmt> &stmts, size_t from, const std::vector<ArrayRef> &arrays) {
    for (; from < stmts.size(); from++) {
      ArraySet used = arrays_read(stmts[from]);
      used.merge(arrays_written(stmts[from]));
      if (std::ranges::any_of(arrays, [&](const ArrayRef &array) { return used.contains(array->id); })) {
        break;
      }
    }
    return from;
  }

  static void add_to_fill(std::vector<Fill> &fills, const Steps &steps, int slots, const Produce &stage) {
    auto fits = [&](const Fill &fill) { return fill.slots == slots && fill.steps.loops == steps.loops; };
    auto fill = std::ranges::find_if(fills, fits);
    if (fill == fills.end()) {
      fill = fills.insert(fill, {steps, slots});
    }
    fill->arrays.insert(fill->arrays.end(), stage.arrays.begin(), stage.arrays.end());
    fill->stages.emplace_back(stage);
    fill->is_async = fill->is_async || contains(stage, StmtKind::AsyncCopy);
  }

  /// Fills the slot `distance` steps after `step`. The group is committed even past the last step, so that the number
  /// of groups in flight is always the same.
  static Stmt issue(const Fill &fill, const Expr &step, int distance, bool is_prologue) {
    Stmt stages = block(fill.stages);
    // A prologue runs once, so a second version of it for the interior would only make the kernel longer.
    stages = is_prologue ? map_exprs(stages, [](const Expr &e) { return without_likely(e); }) : stages;
    stages = is_prologue ? fill.steps.at(stages, distance) : fill.steps.ahead(stages, distance);
    for (const ArrayRef &array : fill.arrays) {
      stages = select_copy(stages, array, ring_slot(step, distance, fill.slots));
    }
    return block({stages, fill.is_async ? Commit{} : Stmt()});
  }

  Stmt prologue_of(const For &loop) {
    auto fills = prologues_.extract(loop.variable);
    std::vector<Stmt> prologue;
    for (int distance = 0, issued = fills.empty() ? 0 : 1; issued > 0; distance++) {
      issued = 0;
      for (const Fill &fill : fills.mapped()) {
        if (distance < fill.slots - 1) {
          prologue.push_back(issue(fill, 0, distance, true));
          issued++;
        }
      }
    }
    return block(std::move(prologue));
  }

  Symbols &symbols_;
  std::vector<Stmt> enclosing_;
  std::map<uint64_t, Ring> rings_;
  /// By the variable of the ring's outermost loop.
  ExprMap<std::vector<Fill>> prologues_;
  ExprMap<std::vector<Stmt>> ends_;
};

Stmt without_ring_steps(const Stmt &s) {
  return s.kind() == StmtKind::RingStep ? Stmt() : map_children(s, [](const Stmt &c) { return without_ring_steps(c); });
}

} // namespace

void pipeline_rings(Module &module) {
  module.body = map_launches(module.body, [&](Launch launch) {
    launch.body = RingPipeliner(module.program.symbols).rewrite_stmt(launch.body);
    return launch;
  });
}

void resolve_ring_slots(Module &module) {
  module.body = map_launches(module.body, [](Launch launch) {
    auto arithmetic = [](const Expr &slot) { return (slot[0] + slot[1]) % slot[2]; };
    launch.body = rewrite(without_ring_steps(launch.body), Op::RingSlot, arithmetic);
    return launch;
  });
}

} // namespace sylvite::ir
