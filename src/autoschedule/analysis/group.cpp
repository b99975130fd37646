#include "autoschedule/analysis/group.h"

#include <algorithm>

#include "ir/traverse.h"
#include "lang/program/copy_funcs.h"

namespace sylvite::ir {

namespace {

/// Its dimensions, from the dense one on, stand for the last of the head's.
Member aligned_with(FuncNode &node, const FuncNode &head) {
  Member member{&node, Point(node.order.size())};
  const std::vector<Expr> vars = head.vars();
  for (size_t i = 0; i < node.order.size(); i++) {
    member.reach[node.order[i]] = Coordinate::of(vars[vars.size() - node.order.size() + i]);
  }
  return member;
}

bool can_be_copied_out(const FuncContents &func) {
  return !func.is_image && func.wrapped == nullptr &&
         std::ranges::none_of(func.definitions, &Definition::is_scheduled) &&
         std::ranges::none_of(func.definitions[0].values, [](const Expr &e) { return contains_op(e, Op::Undefined); });
}

bool have_a_source_in_common(const FuncNode &a, const FuncNode &b) {
  return std::ranges::any_of(a.stages.back().reads, [&](const Read &read) {
    return (read.source->state == FuncNode::State::Open || read.source->points() >= a.points() / 2) &&
           std::ranges::count(b.stages.back().reads, read.source, &Read::source) > 0;
  });
}

} // namespace

std::vector<Expr> Member::head_vars() const {
  std::vector<Expr> vars;
  for (const Coordinate &side : reach) {
    const Expr variable = side.as_variable();
    if (!variable.defined() || std::ranges::count(vars, variable) > 0) {
      return {};
    }
    vars.push_back(variable);
  }
  return vars;
}

Expr Member::own_var(const Expr &of_head) const {
  const auto found = std::ranges::find(reach, of_head, &Coordinate::as_variable);
  return found != reach.end() ? node->func->variables[found - reach.begin()] : Expr();
}

Group::Group(const Graph &graph, FuncNode &head) : graph_(&graph), head_(&head) {
  for (int d = 0; d < head.func->dimensions; d++) {
    spans_[head.func->variables[d]] = head.region[d];
  }
}

void Group::admit_outputs(size_t fewest, size_t most) {
  // One that others read might be needed before a sibling could be.
  if (head_->is_output && head_->uses.empty()) {
    sibling_ranks_ = {fewest, most};
  }
}

void Group::admit_beside(FuncNode &node, const ExprMap<Coordinate> &values) {
  values_[&node] = values;
  note_reads(node);
}

bool Group::can_share_loops(const Member &output) const {
  return std::ranges::count(sibling_ranks_, output.node->order.size()) > 0 && has_shape_of_head(output);
}

bool Group::can_be_kept_for_others(const Member &producer) const {
  const FuncNode &node = *producer.node;
  const auto is_inlined = [](const FuncNode *caller) { return caller->state == FuncNode::State::Inlined; };
  if (node.state != FuncNode::State::Open || node.is_output || node.order.size() != shared_rank_ ||
      !has_shape_of_head(producer)) {
    return false;
  }
  // One inlined Func may lie between it and its readers, as one does around an inline reduction.
  std::vector<const FuncNode *> waiting;
  for (FuncNode *caller : node.callers) {
    for (const FuncNode *reader : is_inlined(caller) ? caller->callers : std::vector{caller}) {
      if (is_inlined(reader) || (is_inlined(caller) && caller->has_updates())) {
        return false;
      }
      waiting.insert(waiting.end(), has(*reader) ? 0 : 1, reader);
    }
  }
  // Its other readers run after this kernel, so none of them may be needed by it.
  for (std::unordered_set<const FuncNode *> seen; !waiting.empty();) {
    const FuncNode &next = *waiting.back();
    waiting.pop_back();
    if (has(next)) {
      return false;
    }
    if (next.index < head_->index && seen.insert(&next).second) {
      waiting.insert(waiting.end(), next.callers.begin(), next.callers.end());
    }
  }
  return true;
}

bool Group::has_shape_of_head(const Member &member) const {
  const FuncNode &node = *member.node;
  if (node.order.empty() || has_schedule(*node.func) || !can_be_copied_out(*node.func)) {
    return false;
  }
  const Member aligned = aligned_with(*member.node, *head_);
  for (size_t d = 0; d < node.region.size(); d++) {
    const Expr variable = aligned.reach[d].as_variable();
    if (member.reach[d].as_variable() != variable || node.region[d].extent() != spans_.at(variable).extent()) {
      return false;
    }
  }
  return true;
}

bool Group::grow(Judge judge) {
  const Member own = aligned_with(*head_, *head_);
  if (head_->has_updates()) {
    if (!can_be_copied_out(*head_->func) || !judge(own)) {
      return false;
    }
    members_.push_back(own);
  }
  join(own);
  const auto is_open = [](const FuncNode &node) { return node.state == FuncNode::State::Open && !node.stays_at_root; };
  for (FuncNode *output : sibling_ranks_.empty() ? std::vector<FuncNode *>() : graph_->outputs()) {
    if (output == head_ || !is_open(*output) || !output->uses.empty() || output->order.size() > head_->order.size() ||
        output->needs_host != head_->needs_host || !have_a_source_in_common(*output, *head_)) {
      continue;
    }
    const Member sibling = aligned_with(*output, *head_);
    if (can_share_loops(sibling) && (!output->has_updates() || judge(sibling))) {
      siblings_.push_back(sibling);
      members_.insert(members_.end(), output->has_updates() ? 1 : 0, sibling);
      join(sibling);
    }
  }
  // Joining adds only Funcs that come later in this order.
  // NOLINTNEXTLINE(modernize-loop-convert): the map grows meanwhile.
  for (auto next = read_.begin(); next != read_.end(); ++next) {
    const Member candidate = next->second;
    const FuncNode &node = *candidate.node;
    const auto is_inside = [&](const Read &use) { return has(*use.reader->owner); };
    const auto is_given = [](const DimensionSchedule &side) {
      return side.extent.defined() || side.modulus.defined() || side.storage_extent.defined() ||
             side.fold_factor.defined();
    };
    const bool is_own = is_open(node) && std::ranges::all_of(node.uses, is_inside);
    const bool is_shared = !std::ranges::all_of(node.uses, is_inside) && can_be_kept_for_others(candidate);
    if (!(is_own || is_shared) || node.needs_host != head_->needs_host || node.has_effects ||
        (node.is_output ? !can_share_loops(candidate)
                        : std::ranges::any_of(node.func->schedule.dimensions, is_given)) ||
        !judge(candidate)) {
      continue;
    }
    members_.push_back(candidate);
    siblings_.insert(siblings_.end(), node.is_output || is_shared ? 1 : 0, candidate);
    join(candidate);
  }
  return true;
}

Point Group::footprint(const Member &member) const {
  const FuncContents &func = *member.node->func;
  Point box = member.reach;
  for (int d = 0; d < func.dimensions; d++) {
    if (std::ranges::any_of(func.definitions, [&](const auto &each) { return each.args[d] != func.variables[d]; })) {
      box[d] = {.offset = member.node->computed[d], .is_affine = false};
    }
  }
  return box;
}

void Group::join(const Member &member) {
  ExprMap<Coordinate> &values = values_[member.node];
  const Point box = footprint(member);
  for (size_t d = 0; d < box.size(); d++) {
    values[member.node->func->variables[d]] = box[d];
  }
  note_reads(*member.node);
}

void Group::note_reads(const FuncNode &node) {
  const ExprMap<Coordinate> &values = values_.at(&node);
  for (const StageNode &stage : node.stages) {
    for (const Read &read : stage.reads) {
      Point at = read.at;
      std::ranges::for_each(at, [&](Coordinate &index) { index = compose(index, values, stage.spans); });
      if (read.source->func == nullptr && std::ranges::count(buffers_, read.source) == 0) {
        buffers_.push_back(read.source);
      }
      const std::pair key(read.source->index, std::ranges::find(buffers_, read.source) - buffers_.begin());
      const auto [place, is_new] =
          read_.try_emplace(read.source->func != nullptr ? std::pair(key.first, ptrdiff_t{0}) : key, read.source, at);
      for (size_t d = 0; d < at.size() && !is_new; d++) {
        place->second.reach[d] = hull(place->second.reach[d], at[d], spans_);
      }
    }
  }
}

std::vector<Member> Group::sources() const {
  std::vector<Member> all;
  for (const auto &[key, member] : read_) {
    if (!has(*member.node)) {
      all.push_back(member);
    }
  }
  return all;
}

} // namespace sylvite::ir
