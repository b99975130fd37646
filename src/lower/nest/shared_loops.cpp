#include "lower/nest/shared_loops.h"

#include <algorithm>
#include <set>

#include "lower/nest/level_errors.h"

namespace sylvite::ir {

namespace {

const Stage &stage_at(const Program &program, StageId id) {
  return program.functions[id.function].stages[id.stage];
}

std::string name_of(const Program &program, StageId id) {
  return stage_name(program.functions[id.function], id.stage);
}

/// The number of loops from the outermost to the one of this name; 0 if there is none.
size_t depth_of(const Stage &stage, const std::string &loop) {
  const std::vector<Loop> &loops = stage.schedule.loops;
  return loops.end() - std::ranges::find(loops, loop, &Loop::name);
}

void check_pair(const Program &program, StageId id, const SharedLoops &shared) {
  const StageId other{shared.function, shared.stage};
  auto refuse = [&](const auto &...why) {
    user_error(name_of(program, id), " cannot be computed with ", name_of(program, other), ", because ", why...);
  };
  if (id.function == other.function) {
    refuse("the stages of one Func run in order. Name a stage of another Func.");
  }
  for (StageId each : {id, other}) {
    const Function &function = program.functions[each.function];
    const Stage &stage = stage_at(program, each);
    if (function.schedule.compute.kind == Level::Kind::Inlined) {
      refuse(function.name, " is inlined. Give both the same compute level.");
    }
    if (function.is_extern || function.schedule.async || function.schedule.ring_slots > 1 ||
        !stage.specializations.empty()) {
      refuse("sharing the loops of a stage that is extern, async, a ring buffer or specialized is unsupported.");
    }
    if (depth_of(stage, shared.loop) == 0) {
      refuse(name_of(program, each), " has no loop ", shared.loop, ". Both need one of that name.");
    }
  }
  const Level &own_level = program.functions[id.function].schedule.compute;
  const Level &other_level = program.functions[other.function].schedule.compute;
  if (own_level != other_level) {
    refuse("one is computed at ", describe(program, own_level), " and the other at ", describe(program, other_level),
           ". Give both the same compute level.");
  }
  const Stage &own = stage_at(program, id), &theirs = stage_at(program, other);
  size_t depth = depth_of(own, shared.loop);
  if (depth != depth_of(theirs, shared.loop)) {
    refuse("they have different numbers of loops outside ", shared.loop, ". Split and reorder both alike.");
  }
  for (size_t i = 0; i < depth; i++) {
    const Loop &a = *(own.schedule.loops.rbegin() + static_cast<ptrdiff_t>(i));
    const Loop &b = *(theirs.schedule.loops.rbegin() + static_cast<ptrdiff_t>(i));
    if (a.kind != b.kind) {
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
        return other.function == id.function ? other.stage < id.stage : sources.at(id).contains(other.function);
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
                 "compute_with is for independent stages: use compute_at for a producer.");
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
  if (!shared || depth_of(nest.stage, shared->loop) <= position) {
    return nullptr;
  }
  auto found = std::ranges::find_if(group, [&](const Nest *other) {
    return other->function == shared->function && other->stage_index == shared->stage;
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

/// One loop for all of `group`, in which each stage comes after its partner.
Stmt build_one_loop(Program &program, const std::vector<Nest *> &group, size_t position, const Site &outer,
                    Analyzer &analyzer, const NestSteps &steps) {
  std::map<const Nest *, Expr> offsets;
  const auto &leading = group[0]->loops.loops()[position];
  Expr first = 0, end = leading.extent;
  for (const Nest *nest : group) {
    const Nest *partner = partner_of(*nest, group, position);
    Expr offset = offsets[nest] = partner != nullptr ? offsets.at(partner) + offset_from(*nest, *partner, position) : 0;
    first = min(first, offset);
    end = max(end, offset + nest->loops.loops()[position].extent);
  }
  const Level level{Level::Kind::Loop, group[0]->function, group[0]->stage_index, leading.loop.name};
  Site site{&outer, level, leading.loop.kind, outer.depth + 1};
  site.variable = program.symbols.variable(leading.variable->entity->name);
  site.extent = analyzer.simplify(end - first);
  ScopeStack known;
  known.scopes.push_back(analyzer.bind(site.variable, {0, site.extent - 1}));
  for (Nest *nest : group) {
    const auto &[loop, variable, extent] = nest->loops.loops()[position];
    site.other_levels.push_back({Level::Kind::Loop, nest->function, nest->stage_index, loop.name});
    Expr value = analyzer.simplify(site.variable + first - offsets.at(nest));
    if (Expr is_own = analyzer.simplify(value >= 0 && value < extent); !is_true(is_own)) {
      nest->runs = nest->runs && likely(is_own);
      // Bounds do not see the guard.
      value = clamp(likely(value), 0, extent - 1);
    }
    site.bindings.emplace_back(variable, value);
    known.scopes.push_back(analyzer.bind(variable, {0, extent - 1}));
    for (const Expr &guard : nest->guards[position + 1]) {
      nest->runs = nest->runs && likely(guard);
    }
  }
  Stmt body = steps.build_body(group, position, site,
                               [&] { return build_shared_loops(program, group, position + 1, site, analyzer, steps); });
  for (const auto &[variable, value] : site.bindings) {
    body = Let{variable, value, body};
  }
  return with_rings(For{site.variable, site.extent, leading.loop.kind, body, leading.loop.partition}, site);
}

} // namespace

void check_shared_loops(const Program &program) {
  for (int function = 0; function < std::ssize(program.functions); function++) {
    for (int stage = 0; stage < std::ssize(program.functions[function].stages); stage++) {
      const Stage &definition = stage_at(program, {function, stage});
      if (definition.schedule.shared_loops) {
        check_pair(program, {function, stage}, *definition.schedule.shared_loops);
      }
      for (const Specialization &special : definition.specializations) {
        if (special.stage.schedule.shared_loops) {
          check_pair(program, {function, stage}, *special.stage.schedule.shared_loops);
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

Stmt build_shared_loops(Program &program, const std::vector<Nest *> &group, size_t position, const Site &outer,
                        Analyzer &analyzer, const NestSteps &steps) {
  std::vector<std::vector<Nest *>> parts;
  for (Nest *nest : group) {
    const Nest *partner = partner_of(*nest, group, position);
    auto part = std::ranges::find_if(parts, [&](const auto &in) { return std::ranges::find(in, partner) != in.end(); });
    (part != parts.end() ? *part : parts.emplace_back()).push_back(nest);
  }
  std::vector<Stmt> stmts;
  stmts.reserve(parts.size());
  for (const std::vector<Nest *> &part : parts) {
    stmts.push_back(part.size() == 1 ? steps.build_alone(*part[0], position, outer)
                                     : build_one_loop(program, part, position, outer, analyzer, steps));
  }
  return block(std::move(stmts));
}

} // namespace sylvite::ir
