#include "gpu/sync/timeline.h"

#include <algorithm>

#include "gpu/instructions.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// Comparing more pairs of accesses than this costs more than a barrier would.
constexpr size_t most_compared_pairs = 256;

bool orders_accesses(const Stmt &s) {
  using Kind = Instruction::Kind;
  if (const auto *instruction = s.as<Instruction>()) {
    return instruction->kind >= Kind::AwaitFill || instruction->queue == AsyncQueue::Matrix || is_wgmma_fence(s);
  }
  return s.kind() == StmtKind::Barrier || s.kind() == StmtKind::Commit || s.kind() == StmtKind::Wait ||
         s.kind() == StmtKind::RingStep;
}

/// Whether it is wgmma instructions and nothing else.
bool only_multiplies(const Stmt &s) {
  return !contains(s, [](const Stmt &inner) {
    if (const auto *instruction = inner.as<Instruction>()) {
      return instruction->queue != AsyncQueue::Matrix;
    }
    return inner.kind() != StmtKind::Block && inner.kind() != StmtKind::For && inner.kind() != StmtKind::Let;
  });
}

bool is_stage(const Produce *produce) {
  return produce != nullptr && !produce->copy.requested;
}

} // namespace

ThreadGroup group_of(const Barrier &barrier) {
  return barrier.threads != 0        ? ThreadGroup::Warpgroup
         : barrier.includes_producer ? ThreadGroup::BlockAndProducer
                                     : ThreadGroup::Block;
}

class Timeline::Builder {
public:
  Builder(Timeline &timeline, const Launch &launch, std::span<const Stmt> enclosing) : timeline_(timeline) {
    // Memory that is only read has no hazards, and neither have registers that no engine uses.
    for_each_access(launch.body, [&](const MemoryAccess &access) {
      MemoryType memory = access.place.array()->memory;
      if (memory == MemoryType::Register ? access.queue.has_value()
                                         : access.writes && (is_shared(memory) || memory == MemoryType::Global)) {
        timeline_.storage_.try_emplace(access.place->entity->id);
      }
    });
    for (const Stmt &s : enclosing) {
      note_storage(s);
      if (is_stage(s.as<Produce>())) {
        stages_.push_back({s.as<Produce>(), -1});
      }
    }
    visit(launch.body, [&](const Stmt &s) {
      note_storage(s);
      return true;
    });
  }

  int build(const Stmt &s, int parent, bool is_batch = false) {
    std::vector<Event> &events = timeline_.events_;
    const int number = static_cast<int>(events.size());
    events.push_back({s, parent});
    events[number].first_effect = first_effect_ = effect_count();
    const bool is_leaf = is_batch || is_one_piece(s);
    if (is_leaf) {
      gather(s, number);
    } else {
      add_own_accesses(s);
    }
    events[number].own_end = effect_count();
    std::vector<int> children;
    if (const auto *steps = s.as<Block>(); steps != nullptr && !is_leaf) {
      // Nothing may come between a wgmma fence and the products that follow it, so they are one Event.
      for (auto step = steps->stmts.begin(); step != steps->stmts.end();) {
        const bool starts_batch = is_wgmma_fence(*step) || only_multiplies(*step);
        const auto end = starts_batch ? std::find_if_not(step + 1, steps->stmts.end(), only_multiplies) : step + 1;
        children.push_back(build(block({step, end}), number, starts_batch));
        step = end;
      }
    } else if (!is_leaf) {
      within(s, number, [&](const Stmt &child) { children.push_back(build(child, number)); });
    }
    events[number].children = std::move(children);
    events[number].effects_end = effect_count();
    return number;
  }

private:
  struct OpenStage {
    const Produce *produce;
    int event;
  };

  int effect_count() const { return static_cast<int>(timeline_.effects_.size()); }

  void note_storage(const Stmt &s) {
    const auto *allocate = s.as<Allocate>();
    if (allocate != nullptr && timeline_.storage_.contains(allocate->array->id)) {
      timeline_.storage_[allocate->array->id] = {.offset = allocate->offset,
                                                 .bytes = allocate->packed_bytes,
                                                 .ring_slots = allocate->ring_slots,
                                                 .is_per_warpgroup = allocate->is_per_warpgroup,
                                                 .is_thread_private = allocate->is_thread_private,
                                                 .is_async = allocate->is_async,
                                                 .layout = allocate->layout};
    } else if (const auto *ring = s.as<RingStep>(); ring != nullptr && !ring->is_end) {
      timeline_.storage_[ring->array->id].step = ring->step;
    }
  }

  /// Stages that threads share are kept apart even with nothing between them, so that a missing barrier shows.
  bool is_one_piece(const Stmt &s) const {
    return !contains(s, [&](const Stmt &inner) {
      const auto *produce = inner.as<Produce>();
      if (!is_stage(produce) || inner.same_as(s) || s.kind() == StmtKind::For) {
        return orders_accesses(inner);
      }
      const auto storage = timeline_.storage_.find(produce->arrays[0]->id);
      return storage != timeline_.storage_.end() && !storage->second.is_thread_private;
    });
  }

  void gather(const Stmt &s, int event) {
    add_own_accesses(s);
    within(s, event, [&](const Stmt &child) { gather(child, event); });
  }

  void within(const Stmt &s, int event, Callback<void(const Stmt &)> on_child) {
    const auto *loop = s.as<For>();
    const auto *branch = s.as<If>();
    const Expr outer_guard = guard_;
    const For *outer_nest = nest_;
    const size_t outer_loops = loops_.size(), outer_stages = stages_.size();
    if (loop != nullptr) {
      loops_.push_back({loop->variable, loop->extent});
      nest_ = nest_ != nullptr || contains(s, StmtKind::Barrier) ? nest_ : loop;
    } else if (is_stage(s.as<Produce>())) {
      stages_.push_back({s.as<Produce>(), event});
    }
    for_each_child(s, [&](const Stmt &child) {
      guard_ = branch != nullptr && child.same_as(branch->then_case) && !child.same_as(branch->else_case)
                   ? outer_guard && branch->condition
                   : outer_guard;
      on_child(child);
    });
    guard_ = outer_guard;
    nest_ = outer_nest;
    loops_.resize(outer_loops);
    stages_.resize(outer_stages);
  }

  void add_own_accesses(const Stmt &s) {
    const auto *instruction = s.as<Instruction>();
    if (instruction != nullptr && instruction->kind == Instruction::Kind::AwaitFill) {
      add({instruction->operands[0].value, false, false, std::nullopt, 0}, false, instruction->kind);
    } else if (instruction != nullptr && instruction->kind == Instruction::Kind::ReleaseSlot) {
      add({instruction->operands[0].value, true, false, AsyncQueue::TileLoad, 0}, false, instruction->kind);
    }
    if (is_wgmma_fence(s)) {
      return;
    }
    const Roles &roles = timeline_.roles_;
    for_each_own_access(s, [&](const MemoryAccess &access) {
      if (timeline_.storage_.contains(access.place->entity->id)) {
        add(access, false);
        if (!access.writes && roles.producer_reads(*access.place.array()) && roles.producer_runs(s)) {
          add(access, true);
        }
      }
    });
  }

  void add(const MemoryAccess &access, bool is_producers, Instruction::Kind mark = Instruction::Kind::Other) {
    Effect::Kind kind{access.place.array(), access.writes, access.is_atomic, access.queue, mark, is_producers};
    kind.nest = nest_;
    if (std::span<const Expr> indices = indices_of(access.place);
        !indices.empty() && indices.back().op() == Op::RingSlot) {
      kind.slot = static_cast<int>(*as_int(indices.back()[1]));
    }
    const auto makes_it = [&](const OpenStage &open) {
      return std::ranges::any_of(open.produce->arrays, [&](const ArrayRef &own) { return own->id == kind.array->id; });
    };
    if (const auto stage = std::ranges::find_if(stages_.rbegin(), stages_.rend(), makes_it); stage != stages_.rend()) {
      kind.stage = stage->produce->name;
      // Pure stages that share their loops are each one run through all of those.
      const OpenStage &group = *std::ranges::find_if(stages_, makes_it);
      const OpenStage &run =
          group.produce->is_update || group.produce->arrays == stage->produce->arrays ? *stage : group;
      kind.pure_stage = stage->produce->is_update ? std::nullopt : std::optional(run.event);
    }
    std::vector<Effect> &effects = timeline_.effects_;
    auto same = std::ranges::find(effects.begin() + first_effect_, effects.end(), kind, &Effect::is);
    (same == effects.end() ? effects.emplace_back(kind) : *same).accesses.push_back(placed(access));
  }

  /// An access to several elements is a loop over them.
  PlacedAccess placed(const MemoryAccess &access) {
    PlacedAccess result{access, loops_, guard_};
    if (access.elements > 1) {
      const auto &dimensions = timeline_.storage(access.place.array()).layout.dimensions;
      auto dense = std::ranges::find_if(dimensions, [](const auto &d) { return is_constant(d.stride, 1); });
      std::vector<Expr> indices(indices_of(access.place).begin(), indices_of(access.place).end());
      Expr &index = indices.at(dense - dimensions.begin());
      index = index + element_;
      result.access.place = with_indices(access.place, std::move(indices));
      result.loops.push_back({element_, access.elements});
    }
    return result;
  }

  Timeline &timeline_;
  std::vector<Launch::Axis> loops_;
  std::vector<OpenStage> stages_;
  const For *nest_ = nullptr;
  Expr guard_ = boolean(true);
  Expr element_ = make_node(Op::Variable, Int(32), {}, 0, std::make_shared<Entity>("element", id_of_text("element")));
  /// Of the newest Event.
  int first_effect_ = 0;
};

Timeline::Timeline(const Launch &launch, std::span<const Stmt> enclosing) : roles_(launch), privacy_(launch) {
  Builder(*this, launch, enclosing).build(launch.body, -1);
}

Expr Timeline::slot_address(const ArrayRef &array, int ahead) const {
  const Storage &where = storage(array);
  std::vector<Expr> indices(where.layout.dimensions.size(), 0);
  if (where.ring_slots > 0) {
    indices.back() = make_node(Op::RingSlot, Int(32), {where.step, ahead, where.ring_slots});
  }
  return address(array, std::move(indices));
}

bool Timeline::are_private(int a, int b) const {
  // The first states the Distribution that both are held to.
  if (!effects_[a].is.writes) {
    std::swap(a, b);
  }
  const Effect &first = effects_[a], &second = effects_[b];
  // A narrow atomic swaps the whole word around its element.
  const bool takes_words = (first.is.is_atomic || second.is.is_atomic) && first.is.array->type.bytes() < 4;
  if (first.is.array->id != second.is.array->id || first.is.is_producers || second.is.is_producers || takes_words ||
      first.accesses.size() * second.accesses.size() > most_compared_pairs) {
    return false;
  }
  auto [known, is_new] = are_private_.try_emplace({a, b});
  if (is_new) {
    known->second = std::ranges::all_of(first.accesses, [&](const PlacedAccess &one) {
      return std::ranges::all_of(second.accesses,
                                 [&](const PlacedAccess &other) { return privacy_.are_private(one, other); });
    });
  }
  return known->second;
}

std::vector<int> Timeline::innermost_first(Callback<bool(const Stmt &)> matches) const {
  std::vector<int> depths(events_.size()), found;
  for (int event = 0; event < std::ssize(events_); event++) {
    const int parent = events_[event].parent;
    depths[event] = parent < 0 ? 0 : depths[parent] + (events_[parent].stmt.kind() == StmtKind::For ? 1 : 0);
    if (matches(events_[event].stmt)) {
      found.push_back(event);
    }
  }
  std::ranges::sort(found, {}, [&](int event) { return std::pair(-depths[event], event); });
  return found;
}

Stmt Timeline::apply(int number, const SyncPlan &plan) const {
  const Event &event = events_[number];
  auto added = [&](bool is_after) {
    const auto found = plan.added.find({number, is_after});
    return found == plan.added.end() ? Stmt() : block(found->second);
  };
  std::vector<Stmt> children;
  children.reserve(event.children.size());
  for (int child : event.children) {
    children.push_back(apply(child, plan));
  }
  const auto replaced = plan.replaced.find(number);
  Stmt result = replaced != plan.replaced.end() ? replaced->second : event.stmt;
  if (size_t next = 0; !children.empty()) {
    result = result.kind() == StmtKind::Block ? block(std::move(children))
                                              : map_children(result, [&](const Stmt &) { return children[next++]; });
  }
  return block({added(false), result, added(true)});
}

namespace {

Stmt map_kernels_within(const Stmt &s, std::vector<Stmt> &enclosing,
                        Callback<Stmt(const Launch &, std::span<const Stmt>)> on_kernel) {
  if (const auto *launch = s.as<Launch>()) {
    return launch->body.defined() ? on_kernel(*launch, enclosing) : s;
  }
  enclosing.push_back(s);
  Stmt result = map_children(s, [&](const Stmt &child) { return map_kernels_within(child, enclosing, on_kernel); });
  enclosing.pop_back();
  return result;
}

} // namespace

Stmt map_kernels(const Stmt &s, Callback<Stmt(const Launch &, std::span<const Stmt>)> on_kernel) {
  std::vector<Stmt> enclosing;
  return map_kernels_within(s, enclosing, on_kernel);
}

} // namespace sylvite::ir
