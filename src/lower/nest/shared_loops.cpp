#include "lower/nest/shared_loops.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "ir/traverse.h"
#include "lower/nest/level_errors.h"
#include "lower/nest/schedule_checks.h"

namespace sylvite::ir {

namespace {

const Stage &stage_at(const Program &program, StageId id) {
  return program.functions[id.function].stages[id.stage];
}

std::string name_of(const Program &program, StageId id) {
  return stage_name(program.functions[id.function], id.stage);
}

/// The number of loops from the outermost to the one of this name; 0 if there is none. A kernel has one grid, so to
/// share one block loop is to share them all.
size_t depth_of(const Stage &stage, const std::string &loop) {
  const std::vector<Loop> &loops = stage.schedule.loops;
  const auto named = std::ranges::find(loops, loop, &Loop::name);
  const bool shares_grid = std::ranges::count(named, loops.end(), LoopKind::GPUBlock, &Loop::kind) > 0;
  return loops.end() -
         (shares_grid ? std::min(named, std::ranges::find(loops, LoopKind::GPUBlock, &Loop::kind)) : named);
}

/// The stage, and those of its specializations that can run.
std::vector<const Stage *> versions_of(const Stage &stage) {
  std::vector<const Stage *> versions{&stage};
  for (const Specialization &special : stage.specializations) {
    if (!special.failure) {
      std::ranges::copy(versions_of(special.stage), std::back_inserter(versions));
    }
  }
  return versions;
}

/// The Func is complete only once its partner has left the loops inside its level, so its readers must come after
/// those.
void check_joining_midway(const Program &program, StageId id, const Stage &theirs,
                          Callback<void(const std::string &)> refuse) {
  const Function &function = program.functions[id.function];
  const FunctionSchedule &schedule = function.schedule;
  const Stage &own = function.stages[id.stage];
  const SharedLoops &shared = *own.schedule.shared_loops;
  const std::string where = concat(function.name, " is computed at ", describe(program, schedule.compute));
  const size_t depth = depth_of(theirs, schedule.compute.loop);
  if (depth == 0 || depth >= depth_of(theirs, shared.loop)) {
    refuse(concat(where, ". Name a loop inside that one."));
  }
  if (id.stage + 1 != std::ssize(function.stages) || !own.specializations.empty() ||
      schedule.store != schedule.compute || schedule.is_memoized || !schedule.debug_file.empty()) {
    refuse(concat(where, ". Only the last stage of such a Func can join the loops inside, with no specialization, ",
                  "store_at, memoize or debug_to_file."));
  }
  const CallGraph graph(program);
  for (int reader = id.function + 1; reader < std::ssize(program.functions); reader++) {
    for (int stage = 0; stage < std::ssize(program.functions[reader].stages); stage++) {
      const auto comes_after = [&](const Stage *version) {
        const std::optional<SharedLoops> &its = version->schedule.shared_loops;
        return its && its->function == shared.function && its->stage == shared.stage &&
               depth_of(*version, its->loop) == depth;
      };
      if (!is_inlined(program.functions[reader]) &&
          std::ranges::count(graph.reads(reader, stage), id.function, &CallGraph::Read::function) > 0 &&
          !std::ranges::all_of(versions_of(stage_at(program, {reader, stage})), comes_after)) {
        refuse(concat(name_of(program, {reader, stage}), " would read it before those loops are over. Each reader of ",
                      function.name, " needs compute_with at ", describe(program, schedule.compute), '.'));
      }
    }
  }
}

void check_pair(const Program &program, StageId id, const Stage &own, const Stage &theirs) {
  const SharedLoops &shared = *own.schedule.shared_loops;
  const StageId other{shared.function, shared.stage};
  auto refuse = [&](const auto &...why) {
    user_error(name_of(program, id), " cannot be computed with ", name_of(program, other), ", because ", why...);
  };
  if (id.function == other.function) {
    refuse("the stages of one Func run in order. Name a stage of another Func.");
  }
  const std::optional<SharedLoops> &general = stage_at(program, id).schedule.shared_loops;
  if (!general || general->function != shared.function || general->stage != shared.stage) {
    refuse("only a specialization of it asks for that. Give compute_with to the stage itself, and then specialize.");
  }
  const bool is_midway = joins_midway(program, id);
  const size_t depth = depth_of(theirs, shared.loop);
  for (const auto &[each, stage] : {std::pair(id, &own), std::pair(other, &theirs)}) {
    const Function &function = program.functions[each.function];
    if (function.schedule.compute.kind == Level::Kind::Inlined) {
      refuse(function.name, " is inlined. Give both the same compute level.");
    }
    if (function.is_extern || function.schedule.async || function.schedule.ring_slots > 1) {
      refuse("sharing the loops of a stage that is extern, async or a ring buffer is unsupported.");
    }
    // A stage that joins midway pairs its loops by their places, since it may have an RVar where the other has a Var.
    const size_t own_depth = is_midway ? depth : depth_of(*stage, shared.loop);
    if (own_depth == 0 && !(is_midway && each == id)) {
      refuse(name_of(program, each), " has no loop ", shared.loop, ". Both need one of that name.");
    }
    if (own_depth > stage->schedule.loops.size()) {
      refuse("it has too few loops to share those down to ", shared.loop, ". Split and reorder both alike.");
    }
    const size_t own_loops = first_requested_loop({}, each.function, name_of(program, each), stage->schedule);
    if (own_depth > own_loops) {
      refuse(name_of(program, each), " gives its loop ", shared.loop, " to ",
             stage->schedule.copy.requested ? "gpu_copy" : "tile_matmul", ". Share only the loops outside those.");
    }
  }
  const Level &own_level = program.functions[id.function].schedule.compute;
  const Level &other_level = program.functions[other.function].schedule.compute;
  if (joins_midway(program, other)) {
    refuse("that one joins the loops of a third stage midway. Name the third.");
  }
  if (is_midway) {
    check_joining_midway(program, id, theirs, refuse);
  } else if (own_level != other_level) {
    refuse("one is computed at ", describe(program, own_level), " and the other at ", describe(program, other_level),
           ". Give both the same compute level.");
  }
  if (!is_midway && depth != depth_of(own, shared.loop)) {
    refuse("they have different numbers of loops outside ", shared.loop, ", or of block loops. Split and reorder both ",
           "alike.");
  }
  for (size_t i = 0; i < depth; i++) {
    const Loop &a = *(own.schedule.loops.rbegin() + static_cast<ptrdiff_t>(i));
    const Loop &b = *(theirs.schedule.loops.rbegin() + static_cast<ptrdiff_t>(i));
    if (is_midway && i < depth_of(theirs, own_level.loop)) {
      if (a.kind != LoopKind::Serial) {
        refuse("its loop ", a.name, " is ", a.kind, ", but stands for one outside its compute level. Leave it serial.");
      }
    } else if (a.kind != b.kind) {
      refuse("its loop ", a.name, " is ", a.kind, " and the other's is ", b.kind, ". Schedule both alike.");
    }
  }
}

/// The Functions that a stage reads, directly or not.
std::set<int> sources_of(const Program &program, const CallGraph &graph, StageId id) {
  std::set<int> sources;
  for (std::vector<StageId> waiting{id}; !waiting.empty();) {
    StageId reader = waiting.back();
    waiting.pop_back();
    for (const CallGraph::Read &read : graph.reads(reader.function, reader.stage)) {
      if (read.function != id.function && sources.insert(read.function).second) {
        for (int stage = 0; stage < std::ssize(program.functions[read.function].stages); stage++) {
          waiting.push_back({read.function, stage});
        }
      }
    }
  }
  return sources;
}

/// Whether an iteration of the loops that two stages of one Func share with a third covers the same points in both.
/// The later stage then reads only what the earlier has just stored.
bool keep_in_step(const Program &program, StageId earlier, StageId later) {
  const Function &function = program.functions[later.function];
  const Stage &first = stage_at(program, earlier), &second = stage_at(program, later);
  const std::optional<SharedLoops> &a = first.schedule.shared_loops, &b = second.schedule.shared_loops;
  const auto key = [](const SharedLoops &s) {
    return std::tie(s.function, s.stage, s.loop, s.alignment, s.alignments);
  };
  if (!a || !b || key(*a) != key(*b) || !first.specializations.empty() || !second.specializations.empty()) {
    return false;
  }
  // The splits that make the shared loops, last first, and then the variables that those are made from.
  const auto ancestry = [&](const Stage &stage) {
    std::vector<std::string> steps;
    std::set<std::string> names;
    for (const Loop &loop : std::span(stage.schedule.loops).last(depth_of(stage, a->loop))) {
      steps.push_back(*names.insert(loop.name).first);
    }
    for (const Split &split : std::views::reverse(stage.schedule.splits)) {
      const bool fuses = split.kind == Split::Kind::Fuse;
      if ((fuses ? names.erase(split.whole) : names.erase(split.outer) + names.erase(split.inner)) > 0) {
        names.insert({fuses ? split.outer : split.whole, fuses ? split.inner : split.whole});
        // Only a pure definition may shift its last piece back, over points that are already updated.
        const bool may_shift = split.kind == Split::Kind::Split && &stage == &function.stages[0] &&
                               (split.tail == TailStrategy::Auto || split.tail == TailStrategy::ShiftInwards);
        steps.push_back(concat(split.whole, ' ', split.outer, ' ', split.inner, ' ', split.reverses, ' ', may_shift));
        steps.push_back(split.factor.defined() ? concat(split.factor) : "");
      }
    }
    names.erase(outermost_loop);
    for (size_t d = 0; d < function.variables.size(); d++) {
      if (stage.args[d] == function.variables[d]) {
        names.erase(function.variables[d]->entity->name);
      }
    }
    return names.empty() ? steps : std::vector<std::string>();
  };
  return !ancestry(first).empty() && ancestry(first) == ancestry(second);
}

/// Puts each group after those that it needs.
std::vector<std::vector<StageId>> in_order(const Program &program, const CallGraph &graph,
                                           std::vector<std::vector<StageId>> groups) {
  std::map<StageId, std::set<int>> sources;
  for (const auto &group : groups) {
    for (StageId id : group) {
      sources[id] = sources_of(program, graph, id);
    }
  }
  auto is_ready = [&](const std::vector<StageId> &group) {
    return std::ranges::none_of(group, [&](StageId id) {
      return std::ranges::any_of(sources, [&](const auto &waiting) {
        const StageId &other = waiting.first;
        if (other.function != id.function) {
          return sources.at(id).contains(other.function);
        }
        return other.stage < id.stage && !(std::ranges::count(group, other) > 0 && keep_in_step(program, other, id));
      });
    });
  };
  std::vector<std::vector<StageId>> ordered;
  while (!groups.empty()) {
    auto next = std::ranges::find_if(groups, is_ready);
    if (next == groups.end()) {
      std::vector<std::string> names;
      for (StageId id : *std::ranges::find_if(groups, [](const auto &group) { return group.size() > 1; })) {
        names.push_back(name_of(program, id));
      }
      user_error(join(names, " and "), " cannot share loops, because one of them needs another to be complete. ",
                 "compute_with is for independent stages: use compute_at for a producer. Two stages of one Func can ",
                 "join a third only in loops over Vars that both split alike.");
    }
    for (StageId id : *next) {
      sources.erase(id);
    }
    ordered.push_back(std::move(*next));
    groups.erase(next);
  }
  return ordered;
}

/// The stage of the group whose loop at `position` this one shares; null if there is none.
Nest *partner_of(const Nest &nest, const std::vector<Nest *> &group, size_t position) {
  const std::optional<SharedLoops> &shared = nest.stage.schedule.shared_loops;
  auto found = std::ranges::find_if(group, [&](const Nest *other) {
    return shared && other->function == shared->function && other->stage_index == shared->stage &&
           depth_of(other->stage, shared->loop) > position;
  });
  return found == group.end() ? nullptr : *found;
}

/// The iteration of its partner's loop that a stage's first runs with.
Expr offset_from(const Nest &nest, const Nest &partner, size_t position) {
  const SharedLoops &shared = *nest.stage.schedule.shared_loops;
  const auto &own = nest.loops.loops()[position], &theirs = partner.loops.loops()[position];
  auto named = std::ranges::find(shared.alignments, own.loop.name, [](const auto &entry) { return entry.first; });
  switch (named != shared.alignments.end() ? named->second : shared.alignment) {
  case LoopAlignStrategy::AlignStart:
    return 0;
  case LoopAlignStrategy::AlignEnd:
    return theirs.extent - own.extent;
  default:
    // The pieces of a split have no coordinates, and start together.
    Expr first = nest.loops.first_coordinate(position), their_first = partner.loops.first_coordinate(position);
    return first.defined() && their_first.defined() ? first - their_first : 0;
  }
}

class SharedLoopBuilder {
public:
  SharedLoopBuilder(Program &program, const std::vector<Storage> &storage, Analyzer &analyzer, const NestSteps &steps)
      : program_(program), storage_(storage), analyzer_(analyzer), steps_(steps) {}

  /// Builds a group's loops from `position` inwards. `is_marked` tells whether a Produce for all of it is around them.
  Stmt build(const std::vector<Nest *> &group, size_t position, const Site &outer, bool is_marked) {
    std::vector<std::vector<Nest *>> parts;
    for (Nest *nest : group) {
      const Nest *partner = partner_of(*nest, group, position);
      auto part = std::ranges::find_if(parts, [&](const auto &in) { return std::ranges::count(in, partner) > 0; });
      (part != parts.end() ? *part : parts.emplace_back()).push_back(nest);
    }
    std::vector<Stmt> stmts;
    for (const std::vector<Nest *> &part : parts) {
      if (part.size() == 1) {
        stmts.push_back(steps_.build_alone(*part[0], position, outer));
      } else if (part[0]->loops.loops()[position].loop.kind == LoopKind::GPUBlock && outer.kernel_entry == nullptr) {
        Site entry{&outer,
                   {Level::Kind::Loop, part[0]->function, part[0]->stage_index, ""},
                   LoopKind::Serial,
                   outer.depth + 1};
        auto kernel = [&] { return build_loop(part, position, outer, &entry); };
        stmts.push_back(marked(part, steps_.start_kernel(part, position, entry, kernel)));
      } else {
        Stmt loop = build_loop(part, position, outer, outer.kernel_entry);
        stmts.push_back(outer.kernel_entry != nullptr && (!is_marked || parts.size() > 1) ? marked(part, loop) : loop);
      }
    }
    return block(std::move(stmts));
  }

private:
  /// The GPU passes take each loop to belong to the Produce around it.
  Stmt marked(const std::vector<Nest *> &group, const Stmt &loops) const {
    Produce all{.name = {}, .arrays = {}, .body = loops};
    for (const Nest *nest : group) {
      all.name += concat(all.name.empty() ? "" : " and ", name_of(program_, {nest->function, nest->stage_index}));
      std::ranges::copy(storage_[nest->function].arrays, std::back_inserter(all.arrays));
      all.is_update = all.is_update || nest->stage_index > 0;
      all.is_persistent = all.is_persistent || nest->stage.schedule.is_persistent;
      all.blocks_per_sm = std::max(all.blocks_per_sm, nest->stage.schedule.blocks_per_sm);
      if (const int most = nest->stage.schedule.max_registers; most != 0) {
        all.max_registers = all.max_registers != 0 ? std::min(all.max_registers, most) : most;
      }
    }
    return all;
  }

  /// One loop for all of `group`, in which each stage comes after its partner.
  Stmt build_loop(const std::vector<Nest *> &group, size_t position, const Site &outer, const Site *kernel_entry) {
    std::map<const Nest *, Expr> offsets;
    const auto &leading = group[0]->loops.loops()[position];
    Expr first = 0, end = leading.extent;
    for (const Nest *nest : group) {
      const Nest *partner = partner_of(*nest, group, position);
      Expr offset = partner != nullptr ? offsets.at(partner) + offset_from(*nest, *partner, position) : 0;
      first = min(first, offsets[nest] = offset);
      end = max(end, offset + nest->loops.loops()[position].extent);
    }
    const Level level{Level::Kind::Loop, group[0]->function, group[0]->stage_index, leading.loop.name};
    Site site{&outer, level, leading.loop.kind, outer.depth + 1, kernel_entry};
    site.variable = program_.symbols.variable(leading.variable->entity->name);
    site.extent = analyzer_.simplify(end - first);
    ScopeStack known;
    known.scopes.push_back(analyzer_.bind(site.variable, {0, site.extent - 1}));
    for (Nest *nest : group) {
      bind(*nest, position, site, site.variable + first - offsets.at(nest), known);
    }
    Stmt body = steps_.build_body(group, position, site, [&] { return build_inside(group, position, site); });
    for (const auto &[variable, value] : site.bindings) {
      // The GPU passes move code about, and follow only the variables of loops.
      const bool is_inline = group[0]->placement != Placement::Host;
      body = is_inline ? substitute(body, {{variable, value}}) : Let{variable, value, body};
    }
    return with_rings(For{site.variable, site.extent, leading.loop.kind, body, leading.loop.partition}, site);
  }

  /// The loops inside the one at `position`, which the stages that are computed there may join.
  Stmt build_inside(std::vector<Nest *> group, size_t position, Site &site) {
    ScopeStack known;
    for (Nest *nest : site.joining) {
      for (size_t outside = 0; outside <= position; outside++) {
        if (const auto &own = nest->loops.loops()[outside]; !analyzer_.can_prove(own.extent <= 1)) {
          user_error(name_of(program_, {nest->function, nest->stage_index}), " joins the loops inside ",
                     describe(program_, site.level), ", so its loop ", own.loop.name,
                     " must have one iteration there, ", "and not ", own.extent, ". Split it as its reader is split.");
        }
        bind(*nest, outside, site, 0, known);
      }
      group.push_back(nest);
    }
    return build(group, position + 1, site, true);
  }

  /// Gives the stage's own variable its value, and guards the stage to its own iterations.
  void bind(Nest &nest, size_t position, Site &site, Expr value, ScopeStack &known) {
    const auto &[loop, variable, extent] = nest.loops.loops()[position];
    site.other_levels.push_back({Level::Kind::Loop, nest.function, nest.stage_index, loop.name});
    value = analyzer_.simplify(value);
    const Expr is_own = analyzer_.simplify(value >= 0 && value < extent);
    if (is_true(is_own)) {
      known.scopes.push_back(analyzer_.replace(variable, value));
    } else {
      // Every thread must reach the barriers further in.
      if (loop.kind == LoopKind::GPUThread || loop.kind == LoopKind::GPULane) {
        nest.guards.back().push_back(is_own);
      } else {
        nest.runs = nest.runs && likely(is_own);
      }
      // Bounds do not see the guard. This stage may be empty where the others are not.
      value = clamp(likely(value), 0, extent - 1);
      known.scopes.push_back(analyzer_.bind(variable, {0, analyzer_.simplify(max(extent - 1, 0))}));
    }
    site.bindings.emplace_back(variable, value);
    for (const Expr &guard : nest.guards[position + 1]) {
      nest.runs = nest.runs && likely(guard);
    }
  }

  Program &program_;
  const std::vector<Storage> &storage_;
  Analyzer &analyzer_;
  const NestSteps &steps_;
};

} // namespace

bool joins_midway(const Program &program, StageId id) {
  const std::optional<SharedLoops> &shared = stage_at(program, id).schedule.shared_loops;
  const Level &level = program.functions[id.function].schedule.compute;
  return shared && level.kind == Level::Kind::Loop && level.function == shared->function &&
         (level.stage < 0 || level.stage == shared->stage);
}

void check_shared_loops(const Program &program) {
  for (int function = 0; function < std::ssize(program.functions); function++) {
    for (int stage = 0; stage < std::ssize(program.functions[function].stages); stage++) {
      for (const Stage *own : versions_of(stage_at(program, {function, stage}))) {
        if (const std::optional<SharedLoops> &shared = own->schedule.shared_loops) {
          for (const Stage *theirs : versions_of(stage_at(program, {shared->function, shared->stage}))) {
            check_pair(program, {function, stage}, *own, *theirs);
          }
        }
      }
    }
  }
}

std::vector<std::vector<StageId>> group_stages(const Program &program, const CallGraph &graph,
                                               const std::vector<int> &functions) {
  std::vector<std::vector<StageId>> groups;
  std::vector<StageId> followers;
  for (int function : functions) {
    for (int stage = 0; stage < std::ssize(program.functions[function].stages); stage++) {
      const std::optional<SharedLoops> &shared = stage_at(program, {function, stage}).schedule.shared_loops;
      if (shared && std::ranges::find(functions, shared->function) != functions.end()) {
        followers.push_back({function, stage});
      } else {
        groups.push_back({{function, stage}});
      }
    }
  }
  if (followers.empty()) {
    return groups;
  }
  auto joins_partner = [&](StageId id) {
    const SharedLoops &shared = *stage_at(program, id).schedule.shared_loops;
    for (std::vector<StageId> &group : groups) {
      if (std::ranges::find(group, StageId{shared.function, shared.stage}) != group.end()) {
        group.push_back(id);
        return true;
      }
    }
    return false;
  };
  while (!followers.empty()) {
    if (std::erase_if(followers, joins_partner) == 0) {
      user_error("The compute_with of ", name_of(program, followers[0]), " leads round in a circle. Remove one.");
    }
  }
  return in_order(program, graph, std::move(groups));
}

Stmt build_shared_loops(Program &program, const std::vector<Storage> &storage, const std::vector<Nest *> &group,
                        const Site &site, Analyzer &analyzer, const NestSteps &steps) {
  return SharedLoopBuilder(program, storage, analyzer, steps).build(group, 0, site, false);
}

} // namespace sylvite::ir
