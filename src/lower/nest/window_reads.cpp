#include "lower/nest/window_reads.h"

#include <algorithm>

#include "arith/data.h"
#include "ir/traverse.h"
#include "lang/schedule/func_contents.h"
#include "lower/nest/regions.h"

namespace sylvite::ir {

WindowReads::WindowReads(const Function &function, const Stage &stage, const ExprMap<Expr> &values, Analyzer &analyzer)
    : function_(function), stage_(stage), values_(values), analyzer_(analyzer) {
  // The tensor cores and online reductions count on the zeros that a point past the edge reads. Under a `where`, the
  // points that are read need not fill their box.
  if (!is_true(stage.predicate) || !stage.schedule.matmul_loops.empty() || function.leader >= 0 ||
      !stage.schedule.online_loop.empty()) {
    return;
  }
  for (size_t d = 0; d < function.variables.size(); d++) {
    if (stage.args[d] == function.variables[d]) {
      vars_.insert(function.variables[d]);
    }
  }
  std::ranges::for_each(stage.reduction, [&](const ReductionVariable &r) { rvars_.insert(r.variable); });
  for_each_part(stage, [&](const Expr &part) {
    for (const Expr &read : find_all(part, Op::Load)) {
      std::vector<Expr> &alike = reads_[read->entity->id];
      alike.push_back(read);
      for (size_t d = 0; d < indices_of(read).size(); d++) {
        is_stencil_ = is_stencil_ || slides(read[d], alike[0][d]);
      }
    }
  });
}

bool WindowReads::slides(const Expr &index, const Expr &other) const {
  return is_plain(index) && uses_any(index, vars_) &&
         (uses_any(index, rvars_) || (index != other && is_plain(other) && uses_any(other, vars_)));
}

bool WindowReads::is_plain(const Expr &index) const {
  const auto is_var = [&](const Expr &variable) { return vars_.contains(variable); };
  return !is_data(index) && std::ranges::count_if(find_all(index, Op::Variable), is_var) <= 1;
}

Box WindowReads::box_of(const std::vector<Expr> &reads, const Box &needed) const {
  const ExprMap<Interval> ranges = stage_ranges(function_, stage_, needed);
  Box box(indices_of(reads[0]).size());
  for (const Expr &read : reads) {
    for (size_t d = 0; d < box.size(); d++) {
      const Interval own = is_plain(read[d]) ? analyzer_.bounds(read[d], ranges) : Interval();
      if (!own.is_bounded()) {
        return {};
      }
      box[d] = box[d].is_bounded() ? analyzer_.hull(box[d], own) : own;
    }
  }
  return box;
}

Expr WindowReads::only_within(const Expr &read, const Array &source, const Box &needed) {
  const auto alike = reads_.find(source.id);
  if (!is_stencil_ || alike == reads_.end()) {
    return {};
  }
  const auto [known, is_new] = boxes_.try_emplace({source.id, &needed});
  if (is_new) {
    known->second = box_of(alike->second, needed);
  }
  const Box &box = known->second;
  if (box.empty()) {
    return {};
  }
  Expr predicate = predicate_of(read);
  const auto require = [&](const Expr &condition) {
    const bool holds = analyzer_.can_prove(condition);
    predicate = holds ? predicate : predicate && likely(condition);
    return holds;
  };
  ExprSet overshooting;
  for (size_t d = 0; d < needed.size(); d++) {
    if (const Expr &variable = function_.variables[d]; vars_.contains(variable)) {
      const Expr value = without_hints(values_.at(variable));
      if (!analyzer_.can_prove(needed[d].min <= value) || !analyzer_.can_prove(value <= needed[d].max)) {
        overshooting.insert(variable);
        require(needed[d].min <= needed[d].max);
      }
    }
  }
  std::vector<Expr> indices(indices_of(read).begin(), indices_of(read).end());
  for (size_t d = 0; d < indices.size(); d++) {
    if (!uses_any(indices[d], overshooting)) {
      continue;
    }
    const Expr value = without_hints(substitute(indices[d], values_));
    if (!require(box[d].min <= value)) {
      indices[d] = make_node(Op::PromiseAtLeast, Int(32), {indices[d], box[d].min});
    }
    if (!require(value <= box[d].max)) {
      indices[d] = make_node(Op::PromiseAtMost, Int(32), {indices[d], box[d].max});
    }
  }
  return load(read.array(), std::move(indices), predicate);
}

} // namespace sylvite::ir
