#include "schedules/random_loops.h"

#include <algorithm>
#include <map>

namespace sylvite::fuzz {

namespace {

std::string names_of(const std::vector<DraftLoop> &loops) {
  std::vector<std::string> names(loops.size());
  std::ranges::transform(loops, names.begin(), &DraftLoop::name);
  return join(names);
}

} // namespace

LoopDrawer::LoopDrawer(Draft &draft, const DraftFunc &func, size_t stage, const Site &site)
    : draft_(draft), stage_(func.stages[stage]), site_(site), is_update_(stage > 0),
      allows_atomic_(stage_.freedom == DraftStage::Freedom::Commutative && site.side != Site::Side::Thread),
      owner_(is_update_ ? concat(func.name, ".update(", stage - 1, ")") : func.name + ".pure()"),
      subject_(is_update_ ? owner_ : func.name), loops_(stage_.loops) {}

std::vector<DraftLoop> LoopDrawer::nest() const {
  std::vector<DraftLoop> nest = loops_;
  bool is_constant = true;
  for (DraftLoop &loop : nest) {
    loop.owner = owner_;
    loop.has_constant_body = is_constant;
    is_constant = is_constant && ((loop.extent > 0 && !loop.is_fused) || (site_.is_small && !loop.is_reduction));
  }
  std::ranges::reverse(nest);
  return nest;
}

DraftLoop &LoopDrawer::loop_named(const std::string &name) {
  return *std::ranges::find(loops_, name, &DraftLoop::name);
}

std::string LoopDrawer::split(const std::string &name, int factor) {
  DraftLoop &outer = loop_named(name);
  const DraftLoop inner{draft_.fresh(outer.is_reduction ? "ri" : "v"), factor, outer.is_reduction, Kind::Serial,
                        outer.is_fused};
  const char *guard =
      draft_.pick({", GuardWithIf", ", GuardWithIf", ", Predicate", ", PredicateLoads", ", PredicateStores"});
  const char *tail =
      outer.is_reduction || (name.size() > 1 && draft_.chance(85)) ? draft_.pick({"", ", GuardWithIf", ", Predicate"})
      // A tail that repeats points rules out a call in place.
      : draft_.themes.in_place && draft_.chance(85) ? guard
      : is_update_
          ? draft_.pick({"", "", guard, guard, guard, ", RoundUp", ", RoundUpAndBlend", ", ShiftInwardsAndBlend"})
          : draft_.pick({"", "", "", guard, guard, guard, ", RoundUp", ", ShiftInwards"});
  say("split(", name, ", ", name, ", ", inner.name, ", ", factor > 0 ? concat(factor) : "p0 + 1", tail, ")");
  outer.extent = factor > 0 ? (outer.extent + factor - 1) / factor : 0;
  loops_.insert(loops_.begin() + (&outer - loops_.data()), inner);
  return inner.name;
}

/// Keeps the RVars in their order where that matters.
void LoopDrawer::reorder(const std::vector<DraftLoop> &order) {
  std::vector<DraftLoop> result = order;
  if (stage_.freedom < DraftStage::Freedom::Commutative) {
    auto next = loops_.begin();
    for (DraftLoop &loop : result) {
      if (loop.is_reduction) {
        next = std::ranges::find(next, loops_.end(), true, &DraftLoop::is_reduction);
        loop = *next++;
      }
    }
  }
  if (names_of(result) != names_of(loops_)) {
    say("reorder(", names_of(result), ")");
  }
  loops_ = result;
}

void LoopDrawer::reshape(int steps) {
  for (; steps > 0 && !loops_.empty(); steps--) {
    const int kind = draft_.between(0, 9), first = draft_.between(0, static_cast<int>(loops_.size()) - 1);
    const bool has_next = first + 1 < static_cast<int>(loops_.size());
    if (kind < 5) {
      split(loops_[first].name, draft_.pick({0, 1, 2, 2, 3, 3, 4, 4, 4, 5, 7, 8, 8, 16}));
    } else if (kind < 7 && has_next && loops_[first].is_reduction == loops_[first + 1].is_reduction) {
      const DraftLoop fused{draft_.fresh(loops_[first].is_reduction ? "rf" : "v"),
                            loops_[first].extent * loops_[first + 1].extent, loops_[first].is_reduction};
      say("fuse(", loops_[first].name, ", ", loops_[first + 1].name, ", ", fused.name, ")");
      loops_[first] = fused;
      loops_[first].is_fused = true;
      loops_.erase(loops_.begin() + first + 1);
    } else {
      std::vector<DraftLoop> order = loops_;
      std::swap(order[first], order[draft_.between(0, static_cast<int>(order.size()) - 1)]);
      reorder(order);
    }
  }
}

bool LoopDrawer::allow_concurrency(const DraftLoop &loop) {
  if (!loop.is_reduction || stage_.freedom == DraftStage::Freedom::Independent || is_atomic_) {
    return true;
  }
  is_atomic_ = allows_atomic_ && draft_.chance(40);
  if (is_atomic_) {
    say("atomic()");
  }
  return is_atomic_;
}

void LoopDrawer::mark(DraftLoop &loop, Kind kind) {
  if (kind == Kind::Unrolled || allow_concurrency(loop)) {
    say(kind == Kind::Unrolled ? "unroll(" : kind == Kind::Vectorized ? "vectorize(" : "parallel(", loop.name, ")");
    loop.kind = kind;
  }
}

void LoopDrawer::straighten_inner_loops() {
  int copies = site_.copies;
  for (DraftLoop &loop : loops_) {
    const int extent = loop.extent > 0                                                ? loop.extent
                       : site_.is_small && loop.name.size() == 1 && draft_.chance(15) ? 8
                                                                                      : 0;
    if (loop.kind != Kind::Serial || extent == 0 || copies * extent > (draft_.is_large ? 16 : 8) ||
        !draft_.chance(copies == 1 ? 45 : 20)) {
      continue;
    }
    const bool is_vector = draft_.chance(&loop == loops_.data() ? 70 : 10);
    mark(loop, is_vector ? Kind::Vectorized : Kind::Unrolled);
    copies *= extent;
  }
}

void LoopDrawer::arrange_on_host() {
  if (loops_.size() >= 2 && !loops_.end()[-2].is_reduction && draft_.chance(35)) {
    split(loops_.end()[-2].name, draft_.pick({2, 3, 4, 8}));
    split(loops_.back().name, draft_.pick({2, 3, 4, 5}));
    std::vector<DraftLoop> order = loops_;
    std::swap(order.end()[-2], order.end()[-3]);
    reorder(order);
  }
  reshape(draft_.pick({0, 0, 1, 1, 2, draft_.is_large ? 4 : 2}));
  straighten_inner_loops();
  if (!loops_.empty() && loops_.back().kind == Kind::Serial && site_.side == Site::Side::Host &&
      draft_.chance(site_.is_small ? 3 : 20)) {
    mark(loops_.back(), Kind::Parallel);
  }
}

bool LoopDrawer::arrange_as_tree() {
  if (stage_.freedom < DraftStage::Freedom::Associative || !stage_.stores_at_vars || loops_.empty() ||
      !loops_[0].is_reduction) {
    return false;
  }
  const std::string rvar =
      draft_.pick(std::vector(loops_.begin(), std::ranges::find(loops_, false, &DraftLoop::is_reduction))).name;
  say("gpu_reduce(", rvar, ", ", draft_.pick({1, 2, 7, 32, 32, 48, 64}), ")");
  std::erase_if(loops_, [](const DraftLoop &loop) { return loop.is_reduction; });
  if (site_.side == Site::Side::Host) {
    say("gpu_blocks(", loops_.empty() ? "outermost" : names_of(loops_), ")");
    for (DraftLoop &loop : loops_) {
      loop.kind = Kind::Block;
    }
  }
  return true;
}

void LoopDrawer::arrange_on_gpu(bool is_kernel) {
  enum Place : uint8_t { InThread, Threads, InBlock, Blocks, OnHost };
  reshape(draft_.pick({0, 0, 0, 1, 2}));
  std::map<std::string, Place> places;
  int axes = 0, block_axes = 0;
  for (const DraftLoop &loop : std::vector(loops_)) {
    if (axes == most_dimensions || (loop.is_reduction && (draft_.chance(60) || !allow_concurrency(loop))) ||
        (axes > 0 && draft_.chance(10))) {
      places[loop.name] =
          loop.is_reduction ? draft_.pick({InThread, InThread, InBlock}) : draft_.pick({InThread, InBlock});
      if (loop.is_reduction && draft_.chance(50)) {
        places[split(loop.name, draft_.pick({2, 3, 4}))] = InThread;
        places[loop.name] = InBlock;
      }
      continue;
    }
    if (draft_.chance(20)) {
      places[split(loop.name, draft_.pick({2, 2, 3, 4}))] = InThread;
    }
    // Each axis of a block is as long as the longest of any stage.
    const int threads = axes == 0 ? draft_.pick({3, 4, 8, 8, 16, 32}) : axes == 1 ? draft_.pick({1, 2, 3, 4, 8}) : 2;
    if (!is_kernel && site_.is_small && loop.name.size() == 1 && axes < 2 && draft_.chance(35)) {
      places[loop.name] = Threads;
    } else {
      places[split(loop.name, threads)] = Threads;
      if (is_kernel && draft_.chance(axes == 2 ? 10 : 40)) {
        places[split(loop.name, draft_.pick({2, 3, 5}))] = InBlock;
      }
      places[loop.name] = !is_kernel || (block_axes > 0 && draft_.chance(15)) ? InBlock
                          : block_axes > 0 && draft_.chance(4)                ? OnHost
                                                                              : Blocks;
      block_axes += places[loop.name] == Blocks;
    }
    axes++;
  }
  std::vector<DraftLoop> order = loops_;
  std::ranges::sort(order, {},
                    [&](const DraftLoop &loop) { return std::pair(places[loop.name], &loop_named(loop.name)); });
  reorder(order);
  std::vector<DraftLoop> blocks, threads;
  for (size_t i = 0; i < order.size(); i++) {
    if (const Place place = places[order[i].name]; place == Blocks || place == Threads) {
      loops_[i].kind = place == Blocks ? Kind::Block : Kind::Thread;
      (place == Blocks ? blocks : threads).push_back(loops_[i]);
    }
  }
  if (is_kernel) {
    say("gpu_blocks(", blocks.empty() ? "outermost" : names_of(blocks), ")");
    if (draft_.chance(8)) {
      say("gpu_persistent()");
    }
    if (blocks.empty()) {
      loops_.push_back({"outermost", 1, false, Kind::Block});
    }
  }
  if (!threads.empty() && threads[0].extent > 0 && draft_.chance(6)) {
    say("gpu_lanes(", threads[0].name, ")");
    threads.erase(threads.begin());
  }
  if (!threads.empty()) {
    say("gpu_threads(", names_of(threads), ")");
  }
  straighten_inner_loops();
}

/// Other loops where a condition holds. The outer loop keeps its name, for the Funcs computed at it.
void LoopDrawer::specialize() {
  if (loops_.empty() || loops_[0].kind != Kind::Serial) {
    return;
  }
  const std::vector<DraftLoop> general = loops_;
  subject_ += concat(".specialize(p0", draft_.pick({" > 2", " == 3", " < 4", " % 2 == 1"}), ")");
  mark(loop_named(split(loops_[0].name, draft_.pick({2, 3, 4}))), draft_.pick({Kind::Unrolled, Kind::Vectorized}));
  loops_ = general;
}

void LoopDrawer::arrange() {
  const bool is_kernel = draft_.uses_gpu && site_.side == Site::Side::Host && site_.may_launch && draft_.chance(90);
  if (is_kernel || site_.side == Site::Side::Block) {
    if (draft_.chance(12) && arrange_as_tree()) {
      return;
    }
    arrange_on_gpu(is_kernel);
  } else {
    arrange_on_host();
  }
  if (!loops_.empty() && draft_.chance(6)) {
    say(draft_.pick({"never_partition(", "always_partition("}), draft_.pick(loops_).name, ")");
  }
  if (draft_.chance(6)) {
    specialize();
  }
}

void LoopDrawer::arrange_for_registers() {
  std::vector<DraftLoop> vars, order;
  std::ranges::partition_copy(loops_, std::back_inserter(order), std::back_inserter(vars), &DraftLoop::is_reduction);
  order.insert(draft_.chance(50) ? order.end() : order.begin(), vars.begin(), vars.end());
  reorder(order);
  const bool has_threads = site_.side == Site::Side::Block;
  if (has_threads && !vars.empty()) {
    say("gpu_threads(", names_of(vars), ")");
  }
  for (const DraftLoop &var : vars) {
    if (has_threads) {
      loop_named(var.name).kind = Kind::Thread;
    } else {
      mark(loop_named(var.name), Kind::Unrolled);
    }
  }
}

} // namespace sylvite::fuzz
