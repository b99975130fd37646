// The Funcs that are computed within the loops of one Func at root, its head. A recipe grows it from there.
#pragma once

#include <map>

#include "autoschedule/analysis/graph.h"

namespace sylvite::ir {

struct Member {
  FuncNode *node;
  /// What one point of the head needs of it, in the head's Vars.
  Point reach;

  /// For each of its dimensions the head's Var that it is read at; empty unless they are all so plain, and distinct.
  std::vector<Expr> head_vars() const;
  /// Its own Var that one of the head's stands for.
  Expr own_var(const Expr &of_head) const;
};

class Group {
public:
  /// Says whether a Func joins. All that read it have joined already.
  using Judge = Callback<bool(const Member &)>;

  Group(const Graph &graph, FuncNode &head);

  /// Lets other outputs share the head's loops, if they have the size of the last `fewest` or `most` of its dimensions.
  void admit_outputs(size_t fewest, size_t most);
  /// Lets producers join that other kernels read too, if they have the size of the head's last `rank` dimensions. They
  /// become siblings, which are copied out.
  void admit_shared_producers(size_t rank) { shared_rank_ = rank; }
  /// Lets a Func that the head does not read run in its loops, where its Vars and RVars have these values.
  void admit_beside(FuncNode &node, const ExprMap<Coordinate> &values);
  /// Offers producers to the judge, consumers first. A head with updates is offered first: it joins as the source of
  /// a plain copy, which takes its place. Returns false if that is refused.
  bool grow(Judge judge);

  FuncNode &head() const { return *head_; }
  const Spans &spans() const { return spans_; }
  /// Consumers first.
  const std::vector<Member> &members() const { return members_; }
  /// The other Funcs at root that share its loops. Those that are members too are copied out.
  const std::vector<Member> &siblings() const { return siblings_; }
  /// Whether it may take in another Func that it inlines. The limit keeps the search of a long pipeline linear.
  bool has_room_to_inline() const { return members_.size() < 48; }
  /// What is read of inputs, and of Funcs that did not join.
  std::vector<Member> sources() const;
  bool has(const FuncNode &node) const { return values_.contains(&node); }
  /// The reach, with all that the Func's own updates touch.
  Point footprint(const Member &member) const;

private:
  void join(const Member &member);
  void note_reads(const FuncNode &node);
  bool can_share_loops(const Member &output) const;
  bool has_shape_of_head(const Member &member) const;
  bool can_be_kept_for_others(const Member &producer) const;

  const Graph *graph_;
  FuncNode *head_;
  Spans spans_;
  std::vector<size_t> sibling_ranks_;
  size_t shared_rank_ = 0;
  std::vector<Member> members_, siblings_;
  /// For each Func in the group, what its Vars stand for.
  std::unordered_map<const FuncNode *, ExprMap<Coordinate>> values_;
  /// What they read, with consumers first. A Buffer has no index, so those go by first sight.
  std::map<std::pair<int, size_t>, Member, std::greater<>> read_;
  std::vector<const FuncNode *> buffers_;
};

} // namespace sylvite::ir
