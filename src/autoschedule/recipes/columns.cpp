// Reductions down columns, with what uses their results, as in a softmax over planar channels. A thread takes a column.
#include <algorithm>

#include "autoschedule/analysis/accesses.h"
#include "autoschedule/recipes/gpu_loops.h"
#include "autoschedule/recipes/recipes.h"

namespace sylvite::ir {

namespace {

/// The columns of all resident threads then stay in L2 between their passes.
constexpr double cached_bytes_of_a_thread = 128;

/// Returns the reductions, of which each folds a whole column of what the head reads.
std::vector<FuncNode *> gather_columns(const Draft &draft, Group &group, const Expr &down) {
  const double length = draft.head.span_of(down).extent();
  std::vector<FuncNode *> reductions;
  group.grow([&](const Member &member) {
    FuncNode &node = *member.node;
    const bool is_one_for_each_column =
        member.head_vars().size() + 1 == draft.head.order.size() && !moves_with(member.reach, down);
    if (!node.has_updates()) {
      // It is inlined.
      const double operations = node.stages[0].operations;
      return is_one_for_each_column ||
             (group.has_room_to_inline() && node.uses.size() <= 4 &&
              node.reads() * operations <= node.points() * (operations + draft.machine.traffic(node.bytes)));
    }
    const bool folds_column = is_one_for_each_column && is_reduction(node) && node.stages[1].domain() == length &&
                              !reduces_along_rows(node.stages[1]);
    reductions.insert(reductions.end(), folds_column ? 1 : 0, &node);
    return folds_column;
  });
  return reductions;
}

void write_walk(Draft &draft, const Group &group, const std::vector<FuncNode *> &reductions, const Expr &down) {
  Writer &writer = draft.writer;
  const FuncNode &node = draft.head;
  const Expr x = node.vars()[0];
  const double length = node.span_of(down).extent(), columns = node.points() / length;
  const int widest = lanes_along(node.stages[0], x), word = std::max(widest / 4, 1);
  const double most = std::min(cached_bytes_of_a_thread * word / 4 / length, columns / draft.machine.enough_threads());
  const int usual = whole_lanes(power_of_two_for(most / 2, word, std::max(widest, word)), node.span_of(x));
  const int lanes = std::clamp(draft.choose("lanes", usual, {1, 2, 4, 8}), 1, 16);
  const int steps = std::clamp(draft.choose("steps", 8, {4, 16, 32}), 1, 64);
  const bool runs_online = draft.choose("online", length * 4 > 4 * cached_bytes_of_a_thread ? 1 : 0, {0, 1}) != 0;

  draft.adopt(group);
  draft.check = Draft::Check::Lowering;
  const Handle head = draft.root();
  const Term y = writer.loop(down), step = writer.part_of(y, "p");
  std::vector<Axis> axes;
  for (const Expr &variable : node.vars()) {
    axes.insert(axes.end(), variable != down ? 1 : 0, {writer.loop(variable), variable == x ? lanes : 1});
  }
  const Term thread =
      flat_loops(head.split(y, y, step, steps).unroll({step}), axes, usual_threads / 2, {step, y}).thread;
  std::vector<FuncNode *> online;
  for (const Member &member : group.members()) {
    if (std::ranges::count(reductions, member.node) == 0 || std::ranges::count(online, member.node) > 0) {
      continue;
    }
    const Handle func = draft.defining(*member.node);
    const Terms rvars = writer.loops(member.node->stages[1].rvars());
    const Term lane = writer.loop(member.own_var(x)), together = writer.rvar("r_together");
    func.update().split(rvars[0], rvars[0], together, steps).unroll({together});
    std::vector<FuncNode *> followers = followers_of(*member.node).reductions;
    std::erase_if(followers, [&](const FuncNode *other) { return !group.has(*other); });
    if (runs_online && !draft.is_cautious && !followers.empty()) {
      func.update().call("online", Terms{rvars[0]} + handles_of(draft, followers));
      online.insert(online.end(), followers.begin(), followers.end());
    }
    func.compute_at(head, thread).store_in("Register").unroll({lane});
    func.update().reorder(Terms{lane, together} + rvars).unroll({lane});
  }
  draft.describe("a thread takes a column, which later passes find in the cache.",
                 {{"Reduced by that thread", reductions}, {"Online, which saves a pass over a long column", online}});
}

} // namespace

bool walk_columns(Draft &draft) {
  const FuncNode &head = draft.head;
  const std::vector<Expr> vars = head.vars();
  for (size_t i = 1; i < vars.size() && !head.has_updates(); i++) {
    const Span &span = head.span_of(vars[i]);
    if (is_short(span) || head.points() / span.extent() < draft.machine.enough_threads() / 4) {
      continue;
    }
    Group group(draft.graph, draft.head);
    if (const std::vector<FuncNode *> reductions = gather_columns(draft, group, vars[i]); !reductions.empty()) {
      write_walk(draft, group, reductions, vars[i]);
      return true;
    }
  }
  return false;
}

} // namespace sylvite::ir
