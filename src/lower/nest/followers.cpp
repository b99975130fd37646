#include "lower/nest/followers.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

bool Followers::are_led_by(const Program &program, StageId stage) {
  return std::any_of(program.functions.begin(), program.functions.begin() + stage.function, [&](const Function &each) {
    return each.leader == stage.function && stage.stage == (each.role == Following::Copy ? 0 : 1);
  });
}

Followers::Followers(const Program &program, const Nest &leader)
    : program_(program), leader_(leader), outermost_rvar_(leader.loops.loops().size()), step_(outermost_rvar_) {
  const Function &function = program.functions[leader.function];
  const std::string name = stage_name(function, leader.stage_index);
  const std::string &step = leader.stage.schedule.online_loop;
  for (int index = 0; index < leader.function; index++) {
    if (program.functions[index].leader == leader.function) {
      functions_.push_back(index);
    }
  }
  const FunctionSchedule &schedule = function.schedule;
  if (schedule.store != schedule.compute || schedule.async || schedule.ring_slots > 1 ||
      leader.stage.schedule.shared_loops) {
    user_error(name, " computes ", program.functions[functions_[0]].name, " in its loops, so it cannot slide, share ",
               "its loops, be async() or have a ring. Remove that directive.");
  }
  if (step.empty()) {
    return;
  }
  const auto &loops = leader.loops.loops();
  outermost_rvar_ =
      std::ranges::find_if(loops, [](const auto &each) { return each.loop.is_reduction; }) - loops.begin();
  step_ = std::ranges::find(loops, step, [](const auto &each) { return each.loop.name; }) - loops.begin();
  if (step_ >= leader.first_requested || step_ == loops.size()) {
    user_error(name, " is online in ", step,
               ", which is no longer a loop of its own. Keep that name for the outer loop ",
               "when you split it, and give tile_matmul the inner one.");
  }
  for (const auto &[loop, variable, extent] : std::span(loops).first(step_ + 1)) {
    if (loop.is_reduction && loop.kind != LoopKind::Serial && loop.kind != LoopKind::Unrolled) {
      user_error(name, " is online, so its steps come one after another, but ", loop.name, " is a ", loop.kind,
                 " loop. Use rfactor or gpu_reduce.");
    }
    for (const int index : functions_) {
      for (const Expr &own : function.variables) {
        if (!dimension_named(program.functions[index], own) && uses_variable(leader.loops.values().at(own), variable)) {
          user_error(name, " is online in ", step, ", but its loop ", loop.name, " is outside that, and ",
                     program.functions[index].name, " has no dimension ", own, ". Reorder ", loop.name, " inside ",
                     step, '.');
        }
      }
    }
  }
}

ExprMap<Expr> Followers::shared_variables(int function, const Stage &stage) const {
  std::vector<Expr> own = program_.functions[function].variables,
                    leaders = program_.functions[leader_.function].variables;
  std::ranges::transform(stage.reduction, std::back_inserter(own), &ReductionVariable::variable);
  std::ranges::transform(leader_.stage.reduction, std::back_inserter(leaders), &ReductionVariable::variable);
  ExprMap<Expr> shared;
  for (const Expr &variable : own) {
    shared[variable] =
        *std::ranges::find(leaders, variable->entity->name, [](const Expr &e) { return e->entity->name; });
  }
  return shared;
}

const Stage &Followers::update_of(int function) const {
  return function == leader_.function ? leader_.stage : program_.functions[function].stages.back();
}

Nest *Followers::nest_for(int function, int stage_index, Stage stage, size_t first) {
  const ExprMap<Expr> shared = shared_variables(function, stage);
  std::optional<StageLoops> loops = leader_.loops.shared_with(shared, first);
  if (!loops) {
    user_error(stage_name(program_.functions[leader_.function], leader_.stage_index), " computes ",
               program_.functions[function].name,
               " in its loops, but fuses a loop that this has with one that it lacks. ", "Leave those two apart.");
  }
  ExprMap<Expr> own;
  for (const auto &[variable, leaders] : shared) {
    own[leaders] = variable;
  }
  if (program_.functions[function].role == Following::Weights && program_.functions[function].leader >= 0) {
    // It is read only where the leader's terms count. The tensor cores count them all.
    stage.predicate =
        leader_.stage.schedule.matmul_loops.empty() ? substitute(leader_.stage.predicate, own) : stage.predicate;
  }
  stage.schedule = {};
  stage.schedule.lanes_span_warps = leader_.stage.schedule.lanes_span_warps;
  stage.online = {};
  Nest &nest = nests_.emplace_back(Nest{function,
                                        stage_index,
                                        stages_.emplace_back(std::move(stage)),
                                        leader_.placement,
                                        std::move(*loops),
                                        0,
                                        leader_.runs,
                                        {},
                                        leader_.limits});
  for (LoopLimit &limit : nest.limits) {
    limit.condition = substitute(limit.condition, own);
  }
  return &nest;
}

Nest *Followers::nest_setting(int function, const Expr &value, size_t first) {
  if (!value.defined()) {
    return nullptr;
  }
  return nest_for(function, 1, {update_of(function).args, {value}, {}, boolean(true), {}, {}}, first);
}

std::vector<Nest *> Followers::starts() {
  std::vector<Nest *> nests;
  for (const int function : functions_) {
    if (program_.functions[function].role != Following::Weights) {
      nests.push_back(nest_for(function, 0, program_.functions[function].stages[0], outermost_rvar_));
    }
  }
  return nests;
}

std::vector<Nest *> Followers::finishes() {
  std::vector<Nest *> nests;
  nests.reserve(functions_.size());
  for (const int function : functions_) {
    nests.push_back(nest_setting(function, update_of(function).online.finish, outermost_rvar_));
  }
  nests.push_back(nest_setting(leader_.function, leader_.stage.online.finish, outermost_rvar_));
  std::erase(nests, nullptr);
  return nests;
}

std::vector<Nest *> Followers::step_of(int function) {
  std::vector<Nest *> nests{nest_setting(function, update_of(function).online.repair, step_ + 1)};
  if (function != leader_.function) {
    const int last = static_cast<int>(program_.functions[function].stages.size()) - 1;
    nests.push_back(nest_for(function, last, update_of(function), step_ + 1));
  }
  std::erase(nests, nullptr);
  return nests;
}

std::vector<Nest *> Followers::copies(size_t position) {
  const Function &leader = program_.functions[leader_.function];
  const ExprMap<Interval> all = leader_.loops.ranges(0, false), here = leader_.loops.ranges(position + 1, true);
  std::vector<Nest *> nests;
  for (const int function : functions_) {
    nests.push_back(nest_for(function, 0, program_.functions[function].stages[0], position + 1));
    // Of the tiles that differ only in a dimension that it lacks, the first makes the copy.
    for (const Expr &variable : leader.variables) {
      if (!dimension_named(program_.functions[function], variable)) {
        nests.back()->runs = nests.back()->runs && here.at(variable).min <= all.at(variable).min;
      }
    }
  }
  return nests;
}

void Followers::require_reads(RegionFinder &finder, const ExprMap<Interval> &ranges) const {
  for (const int function : functions_) {
    const Function &follower = program_.functions[function];
    for (int stage = 0; stage < std::ssize(follower.stages) && follower.role != Following::Weights; stage++) {
      ExprMap<Interval> own;
      for (const auto &[variable, leaders] : shared_variables(function, follower.stages[stage])) {
        own[variable] = ranges.at(leaders);
      }
      finder.require_reads(function, stage, std::move(own));
    }
  }
}

} // namespace sylvite::ir
