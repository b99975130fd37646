// Recognises a scan: an update in which each point builds on those just before it.
#pragma once

#include "autoschedule/analysis/group.h"

namespace sylvite::ir {

struct ScanMember {
  Member member;
  /// The head's Var that it runs along, and its own.
  Expr along, own;
  bool runs_backwards;
  /// How far back a step reads.
  int reach;
  /// Its own Vars of which each point of the head needs one fixed range.
  std::vector<Expr> state;
};

std::optional<ScanMember> match_scan(Graph &graph, const Member &member);

} // namespace sylvite::ir
