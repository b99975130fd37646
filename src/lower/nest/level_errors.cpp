#include "lower/nest/level_errors.h"

#include <algorithm>

namespace sylvite::ir {

namespace {

/// Loops by their Function and name, from the outermost in.
using Path = std::vector<std::pair<int, std::string>>;

/// The loops around a stage's loop `last`, and that loop; all of them if it has no such loop.
Path path_into(const Program &program, int function, int stage, const std::string &last) {
  const Function &owner = program.functions[function];
  const Level &level = owner.schedule.compute;
  Path path;
  if (level.kind == Level::Kind::Loop && level.function > function) {
    path = path_into(program, level.function, std::max(level.stage, 0), level.loop);
  }
  const std::vector<Loop> &loops = owner.stages[stage].schedule.loops;
  for (size_t i = loops.size(); i-- > 0;) {
    path.emplace_back(function, loops[i].name);
    if (loops[i].name == last) {
      break;
    }
  }
  return path;
}

Path loops_around_every_use(const Program &program, const CallGraph &graph, int function) {
  std::optional<Path> common;
  for (int reader = function + 1; reader < std::ssize(program.functions); reader++) {
    const Function &candidate = program.functions[reader];
    for (int stage = 0; stage < std::ssize(candidate.stages) && !is_inlined(candidate); stage++) {
      auto is_use = [&](const CallGraph::Read &read) { return read.function == function; };
      if (std::ranges::any_of(graph.reads(reader, stage), is_use)) {
        Path path = path_into(program, reader, stage, "");
        if (common) {
          path.erase(std::ranges::mismatch(path, *common).in1, path.end());
        }
        common = std::move(path);
      }
    }
  }
  return common.value_or(Path{});
}

} // namespace

std::string describe(const Program &program, const Level &level) {
  if (level.kind != Level::Kind::Loop) {
    return level.kind == Level::Kind::Root ? "the root" : "its uses";
  }
  return concat(stage_name(program.functions[level.function], std::max(level.stage, 0)), '.', level.loop);
}

void refuse_compute_level(const Program &program, const CallGraph &graph, int function, const std::string &reader) {
  const std::string &name = program.functions[function].name;
  const Level &level = program.functions[function].schedule.compute;
  std::string reason = concat(reader, " reads it outside that loop");
  if (level.kind == Level::Kind::Loop) {
    const Function &owner = program.functions[level.function];
    auto has_loop = [&](const Stage &stage) {
      return std::ranges::find(stage.schedule.loops, level.loop, &Loop::name) != stage.schedule.loops.end();
    };
    if (is_inlined(owner)) {
      reason = concat(owner.name, " is inlined, and so has no loops");
    } else if (std::ranges::none_of(owner.stages, has_loop)) {
      reason = concat(owner.name, " has no loop of that name");
    }
  }
  std::string options = concat("  ", name, ".compute_root();");
  for (const auto &[owner, loop] : loops_around_every_use(program, graph, function)) {
    if (loop != outermost_loop) {
      options += concat("\n  ", name, ".compute_at(", program.functions[owner].name, ", ", loop, ");");
    }
  }
  user_error(name, " is computed at ", describe(program, level), ", but ", reason, ". These would work:\n", options);
}

} // namespace sylvite::ir
