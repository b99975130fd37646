// A stencil's neighbouring points read the same addresses. If each read past a tile's edge were predicated on its own
// point, no two could be merged there. So a stencil's reads are predicated on their addresses instead.
#pragma once

#include "lower/nest/nest.h"

namespace sylvite::ir {

class WindowReads {
public:
  WindowReads(const Function &function, const Stage &stage, const ExprMap<Expr> &values, Analyzer &analyzer);

  /// Whether neighbouring points read the same element of any Array.
  bool is_stencil() const { return is_stencil_; }
  /// `read`, a Load of `source` under any name, made only within the box that the points in `needed` read. Undefined if
  /// the stage is no stencil, or that box is not known.
  Expr only_within(const Expr &read, const Array &source, const Box &needed);

private:
  bool slides(const Expr &index, const Expr &other) const;
  /// Whether it is no data, and has at most one of the Vars.
  bool is_plain(const Expr &index) const;
  /// Empty unless all their indices are plain and bounded.
  Box box_of(const std::vector<Expr> &reads, const Box &needed) const;

  const Function &function_;
  const Stage &stage_;
  /// The stage's variables in terms of its loops.
  const ExprMap<Expr> &values_;
  Analyzer &analyzer_;
  ExprSet vars_, rvars_;
  /// By the Array's id.
  std::unordered_map<uint64_t, std::vector<Expr>> reads_;
  bool is_stencil_ = false;
  /// What is read of each Array for a region.
  std::map<std::pair<uint64_t, const Box *>, Box> boxes_;
};

} // namespace sylvite::ir
