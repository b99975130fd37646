#include "gpu/sync/verify_kernels.h"

#include <algorithm>

#include "gpu/instructions.h"
#include "gpu/sync/timeline.h"
#include "ir/build.h"

namespace sylvite::ir {

namespace {

/// What has happened to one Effect along one path.
struct Trail {
  Position at;
  std::optional<int> slot;
  /// Whether its engine may be at work, and how many groups have been committed since it began.
  bool is_running;
  int commits = 0;
  /// Whether it still has its slot or its registers, which a release or a wait that names them hands over.
  bool holds = false;
  bool is_in_stage = true;
  /// The widest barrier since it began, elided or not; and the widest real one since it ended, and since a fence.
  ThreadGroup crossed = ThreadGroup::Thread, ordered = ThreadGroup::Thread;
  std::optional<ThreadGroup> fenced = std::nullopt;

  friend auto operator<=>(const Trail &, const Trail &) = default;
};

class KernelVerifier {
public:
  KernelVerifier(const Launch &launch, std::span<const Stmt> enclosing)
      : name_(launch.name), timeline_(launch, enclosing), events_(timeline_.events()),
        has_engines_(std::ranges::any_of(timeline_.effects(), &Effect::uses_async_proxy)) {
    for (const Event &event : events_) {
      const auto *wait = event.stmt.as<Wait>();
      most_commits_ = std::max(most_commits_, wait != nullptr ? wait->pending + 1 : 0);
    }
  }

  void verify() {
    for (int event = 0; event < std::ssize(events_); event++) {
      for (source_ = events_[event].first_effect; source_ < events_[event].own_end; source_++) {
        follow(event);
      }
    }
  }

private:
  using Mark = Instruction::Kind;

  const Effect &source() const { return timeline_.effects()[source_]; }
  bool is_source(const ArrayRef &array) const { return array->id == source().is.array->id; }
  bool is_load(const Effect &effect) const {
    return effect.is.queue == AsyncQueue::TileLoad && effect.is.mark == Mark::Other;
  }
  bool is_async(const Effect &effect) const { return timeline_.storage(effect.is.array).is_async; }

  void require(bool holds, const char *fault) const {
    internal_check(holds, "in the kernel of ", name_, ", ", source().is.writes ? "a write to " : "a read of ",
                   source().is.array->name, " ", fault);
  }

  void follow(int event) {
    const Effect::Kind &kind = source().is;
    Trail start{{event}, kind.slot, kind.queue && kind.mark == Mark::Other};
    start.holds = start.is_running && kind.writes && (source().is_in_registers() || is_async(source()));
    std::set<Trail> seen;
    std::vector<Trail> open;
    const auto move_on = [&](Trail trail) {
      for (Position next : successors(trail.at)) {
        trail.at = next;
        if (seen.insert(trail).second) {
          open.push_back(trail);
        }
      }
    };
    move_on(start);
    while (!open.empty()) {
      Trail trail = open.back();
      open.pop_back();
      if (trail.at.is_after) {
        leave(trail);
      }
      if ((trail.at.is_after || enter(trail)) && !is_settled(trail)) {
        move_on(trail);
      }
    }
  }

  std::vector<Position> successors(Position position) const {
    const int number = position.is_after ? events_[position.event].parent : position.event;
    if (number < 0) {
      return {};
    }
    const std::vector<int> &children = events_[number].children;
    const Stmt &s = events_[number].stmt;
    const Position end{number, true};
    if (children.empty() || (s.kind() == StmtKind::If && position.is_after)) {
      return {end};
    }
    if (s.kind() == StmtKind::If) {
      return {{children[0]}, children.size() > 1 ? Position{children[1]} : end};
    }
    if (const auto *loop = s.as<For>(); loop != nullptr && (position.is_after || !(as_int(loop->extent) > 0))) {
      return {{children[0]}, end};
    }
    const auto next = position.is_after ? std::ranges::upper_bound(children, position.event) : children.begin();
    return {next == children.end() ? end : Position{*next}};
  }

  bool is_settled(const Trail &trail) const {
    if (trail.is_running || trail.holds || source().is.mark == Mark::ReleaseSlot) {
      return false;
    }
    if (source().is_in_registers() || is_load(source())) {
      return source().is.queue || trail.fenced;
    }
    const bool is_producers_too = timeline_.roles().producer_reads(*source().is.array);
    const ThreadGroup all = is_producers_too ? ThreadGroup::BlockAndProducer : ThreadGroup::Block;
    return trail.ordered >= all && (!has_engines_ || source().uses_async_proxy() || trail.fenced >= all);
  }

  void leave(Trail &trail) const {
    const Event &event = events_[trail.at.event];
    trail.is_in_stage = trail.is_in_stage && source().is.pure_stage != trail.at.event;
    if (const auto *allocate = event.stmt.as<Allocate>(); allocate != nullptr && is_source(allocate->array)) {
      require(!trail.is_running || !is_load(source()), "by TMA is never awaited");
    }
    if (event.parent < 0 && source().uses_async_proxy() && is_shared(source().is.array->memory)) {
      require(!trail.is_running, "may outlast the block");
    }
  }

  /// False where the path need not be followed further.
  bool enter(Trail &trail) const {
    const Event &event = events_[trail.at.event];
    const Stmt &s = event.stmt;
    if (!trail.is_running && !trail.fenced && fences_source(event)) {
      trail.fenced = ThreadGroup::Thread;
    }
    for (int index = event.first_effect; index < event.own_end; index++) {
      if (overlaps(trail, timeline_.effects()[index]) && !meet(trail, index)) {
        return false;
      }
    }
    const Effect::Kind &kind = source().is;
    if (const auto *barrier = s.as<Barrier>()) {
      trail.crossed = std::max(trail.crossed, group_of(*barrier));
      if (!barrier->is_elided && !trail.is_running) {
        trail.ordered = std::max(trail.ordered, group_of(*barrier));
        trail.fenced = trail.fenced ? std::optional(std::max(*trail.fenced, group_of(*barrier))) : std::nullopt;
      }
    } else if (const auto *commit = s.as<Commit>(); commit != nullptr && commit->queue == kind.queue) {
      trail.commits = std::min(trail.commits + 1, most_commits_);
    } else if (const auto *wait = s.as<Wait>(); wait != nullptr && wait->queue == kind.queue) {
      const bool is_only_read = wait->queue == AsyncQueue::TileStore && kind.writes && !wait->ends_writes;
      trail.is_running = trail.is_running && (trail.commits <= wait->pending || is_only_read);
      if (std::ranges::any_of(wait->registers, [&](const ArrayRef &array) { return is_source(array); })) {
        require(!trail.is_running || !kind.writes, "by wgmma goes on past a wait that hands back its registers");
        trail.holds = false;
      }
    } else if (const auto *ring = s.as<RingStep>(); ring != nullptr && is_source(ring->array) && trail.slot) {
      const bool is_loading = trail.is_running && is_load(source());
      require(!is_loading || ring->is_end || trail.slot != 0, "by TMA is not awaited in its step");
      const int slots = timeline_.storage(ring->array).ring_slots;
      trail.slot = ring->is_end ? std::nullopt : std::optional((*trail.slot + slots - 1) % slots);
      // A load for a step that does not exist was never started.
      return !(is_loading && ring->is_end);
    }
    return true;
  }

  bool fences_source(const Event &event) const {
    if (source().is_in_registers()) {
      // A wgmma fence is one Event with the products that follow it.
      const auto *batch = event.children.empty() ? event.stmt.as<Block>() : nullptr;
      return is_wgmma_fence(batch != nullptr ? batch->stmts[0] : event.stmt);
    }
    const auto *fence = event.stmt.as<Instruction>();
    return fence != nullptr &&
           fence->kind == (is_shared(source().is.array->memory) ? Mark::SharedFence : Mark::GlobalFence);
  }

  bool overlaps(const Trail &trail, const Effect &other) const {
    if (is_source(other.is.array)) {
      return !trail.slot || !other.is.slot || trail.slot == other.is.slot;
    }
    if (!is_shared(source().is.array->memory) || !is_shared(other.is.array->memory) ||
        source().is.mark != Mark::Other || other.is.mark != Mark::Other) {
      return false;
    }
    const Timeline::Storage &a = timeline_.storage(source().is.array), &b = timeline_.storage(other.is.array);
    if (a.bytes && b.bytes) {
      const int64_t start_a = *as_int(a.offset), start_b = *as_int(b.offset);
      return std::max(start_a, start_b) < std::min(start_a + *a.bytes, start_b + *b.bytes);
    }
    return !a.bytes && !b.bytes && a.offset == b.offset;
  }

  /// Checks a later Effect on the same bytes. False if it takes over from the source.
  bool meet(Trail &trail, int index) const {
    const Effect &later = timeline_.effects()[index];
    const Effect::Kind &first = source().is, &second = later.is;
    if (first.mark == Mark::ReleaseSlot) {
      require(is_load(later) || second.mark == Mark::ReleaseSlot,
              "by the producer may meet a use of the released slot");
      return !is_load(later);
    }
    if (second.mark == Mark::AwaitFill) {
      trail.is_running = trail.is_running && !is_load(source());
      return true;
    }
    if (is_load(later) && is_async(later) && is_source(second.array)) {
      require(!trail.holds, "by TMA is not released before the next, so the producer would wait forever");
      return true;
    }
    if (second.mark == Mark::ReleaseSlot && !trail.is_running) {
      trail.holds = false;
    }
    const bool both_write = first.writes && second.writes;
    if ((!first.writes && !second.writes) || (first.mark == Mark::AwaitFill && !is_load(later)) ||
        (both_write && first.queue == AsyncQueue::Matrix && second.queue == first.queue) ||
        (both_write && index == source_ && first.is_atomic) ||
        (both_write && first.pure_stage && first.pure_stage == second.pure_stage && trail.is_in_stage)) {
      return true;
    }
    require(!trail.is_running, "is not waited for before the next use of its bytes");
    if (source().is_in_registers()) {
      require(second.queue || !trail.holds, "by wgmma is used before a wait hands back its registers");
      require(first.queue || !second.queue || trail.fenced, "has no wgmma fence before the next product");
    } else if (!is_load(source())) {
      const bool changes_proxy = later.uses_async_proxy() && !source().uses_async_proxy() && first.mark == Mark::Other;
      require(!changes_proxy || trail.fenced, "has no proxy fence before TMA or wgmma uses its bytes");
      require((changes_proxy ? trail.fenced : trail.ordered) >= sharers(trail, second) ||
                  timeline_.are_private(source_, index),
              "has no barrier before another thread uses its bytes");
    }
    return true;
  }

  ThreadGroup sharers(const Trail &trail, const Effect::Kind &second) const {
    const Effect::Kind &first = source().is;
    const Timeline::Storage &storage = timeline_.storage(first.array);
    if (first.is_producers || second.is_producers) {
      return ThreadGroup::BlockAndProducer;
    }
    if (second.mark == Mark::ReleaseSlot || !is_source(second.array)) {
      return second.mark == Mark::ReleaseSlot ? ThreadGroup::Thread : ThreadGroup::Block;
    }
    const bool is_one_threads = storage.is_thread_private || (first.nest != nullptr && first.nest == second.nest);
    const bool is_schedules_promise =
        (first.stage && first.stage == second.stage) || (is_one_threads && trail.crossed == ThreadGroup::Thread);
    return std::min(storage.is_per_warpgroup ? ThreadGroup::Warpgroup : ThreadGroup::Block,
                    is_schedules_promise ? trail.crossed : ThreadGroup::Block);
  }

  std::string name_;
  Timeline timeline_;
  const std::vector<Event> &events_;
  bool has_engines_;
  /// No wait tells more commits than this apart.
  int most_commits_ = 0;
  /// The Effect that is being followed.
  int source_ = 0;
};

} // namespace

void verify_kernels(Module &module) {
  map_kernels(module.body, [](const Launch &launch, std::span<const Stmt> enclosing) {
    KernelVerifier(launch, enclosing).verify();
    return launch;
  });
}

} // namespace sylvite::ir
