#include "autoschedule/recipes/draft.h"

#include <algorithm>

namespace sylvite::ir {

namespace {

std::string listed(const std::vector<FuncNode *> &nodes) {
  std::string text;
  for (size_t i = nodes.size(); i-- > 0;) {
    text += name_of(*nodes[i]) + (i == 0 ? "" : i == 1 ? " and " : ", ");
  }
  return text;
}

} // namespace

std::string name_of(const FuncNode &node) {
  std::string name = without_generated_numbers(node.func->name);
  std::erase(name, '$');
  return name;
}

Terms handles_of(Draft &draft, const std::vector<FuncNode *> &nodes) {
  Terms handles;
  std::ranges::for_each(nodes, [&](const FuncNode *node) { handles.push_back(draft.defining(*node)); });
  return handles;
}

Draft::Draft(Graph &graph, FuncNode &head, Prelude &prelude, const Machine &machine, const Settings &settings,
             bool is_cautious)
    : graph(graph), head(head), machine(machine), is_cautious(is_cautious),
      writer(prelude, machine.is_gpu && !head.needs_host), heads{&head}, settings_(settings) {}

int Draft::choose(const char *name, int usual, std::vector<int> options) {
  const std::string key = concat(writer.prelude().label(*head.func), '.', name);
  auto given = settings_.find(key);
  given = given != settings_.end() ? given : settings_.find(name);
  const int value = given != settings_.end() && (!is_cautious || options.empty()) ? given->second : usual;
  if (value != usual) {
    check = std::max(check, Check::Lowering);
  }
  options.push_back(usual);
  knobs.push_back({key, value, std::move(options)});
  return value;
}

void Draft::adopt(const Group &group) {
  for (const Member &sibling : group.siblings()) {
    heads.push_back(sibling.node);
    check = std::max(check, Check::Lowering);
  }
  for (const Member &member : group.members()) {
    FuncNode &node = *member.node;
    members.push_back(&node);
    if (std::ranges::count(heads, &node) == 0) {
      continue;
    }
    Terms callers;
    for (const FuncNode *caller : &node != &head ? node.callers : std::vector<FuncNode *>()) {
      if (node.is_output || group.has(*caller)) {
        callers.push_back(defining(*caller));
      } else if (caller->state == FuncNode::State::Inlined) {
        // Readers in other kernels keep the original.
        std::vector<FuncNode *> inside = caller->callers;
        std::erase_if(inside, [&](const FuncNode *reader) { return !group.has(*reader); });
        if (!inside.empty()) {
          callers.push_back(stored(*caller).make(name_of(*caller) + "_here", "clone_in", handles_of(*this, inside)));
        }
      }
    }
    sources_.emplace(&node, stored(node).make(name_of(node) + "_value", "cache_write"));
    // The copies can share loops only if none reads another.
    if (!callers.empty()) {
      stored(node).call("clone_in", callers);
    }
  }
}

Handle Draft::defining(const FuncNode &node) {
  const auto source = sources_.find(&node);
  return source != sources_.end() ? Handle(writer, source->second) : stored(node);
}

Handle Draft::root() {
  const Handle handle = stored(head);
  if (!head.is_output && !head.func->compute) {
    handle.compute_root();
  }
  if (!head.is_output && head.order != head.func->schedule.storage_order) {
    handle.call("reorder_storage", writer.loops(head.vars()));
  }
  // Rows that start at whole sectors can be read and written by the widest accesses.
  constexpr int sector_bytes = 32;
  const int elements = sector_bytes / head.narrowest_bytes;
  if (!head.is_output && head.order.size() > 1 && head.region[head.order[0]].extent() >= 4 * elements &&
      !head.func->schedule.dimensions[head.order[0]].storage_alignment.defined()) {
    handle.call("align_storage", {writer.loop(head.vars()[0]), elements});
  }
  return handle;
}

Term Draft::size_of(const Span &span) {
  const ExtentName &name = span.name;
  if (span.is_fixed || name.func == nullptr) {
    return static_cast<int64_t>(std::min<double>(span.extent(), INT32_MAX));
  }
  return name.update < 0 ? writer.prelude().size(*name.func, "output_extent", {name.index})
                         : writer.prelude().size(*name.func, "rvar_extent", {name.update, name.index});
}

Term Draft::piece_length(const Span &span, int wanted, int step, const FuncNode &result) {
  // The budget is a little more than the estimates need, so that sizes near them are cut alike.
  constexpr double slack = 1.25, largest_budget = 1 << 30;
  Term pieces = static_cast<int64_t>(std::min(wanted * result.points() * slack, largest_budget));
  for (const Span &side : result.region) {
    pieces = arithmetic("div", pieces, arithmetic("max", size_of(side), 1));
  }
  pieces = arithmetic("max", arithmetic("min", pieces, wanted), 1);
  const Term steps = arithmetic("div", arithmetic("sub", size_of(span), 1), arithmetic("mul", pieces, step));
  const Term length = arithmetic("mul", arithmetic("max", arithmetic("add", steps, 1), 1), step);
  return length.kind == Term::Kind::Number ? length : writer.named("piece_length", length);
}

void Draft::describe(const std::string &what,
                     const std::vector<std::pair<const char *, std::vector<FuncNode *>>> &places) {
  description = concat(listed({heads.rbegin(), heads.rend()}), ": ", what);
  for (auto [place, nodes] : places) {
    std::erase_if(nodes, [&](const FuncNode *node) { return std::ranges::count(heads, node) > 0; });
    description += nodes.empty() ? "" : concat(' ', place, ": ", listed(nodes), '.');
  }
}

} // namespace sylvite::ir
