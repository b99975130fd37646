// The state of the loop nest while it is being built: the places that enclose the current one, and the Funcs that
// have storage and values there.
#pragma once

#include <algorithm>

#include "ir/build.h"
#include "lower/nest/regions.h"

namespace sylvite::ir {

struct Nest;
struct WarmUp;

/// The root, or the body of one loop.
struct Site {
  /// Null for the root.
  const Site *parent = nullptr;
  /// With the stage that owns the loop.
  Level level = {Level::Kind::Root, -1, -1, ""};
  LoopKind kind = LoopKind::Serial;
  int depth = 0;
  /// The last Site on the host, if this one is in a kernel.
  const Site *kernel_entry = nullptr;
  /// Empty unless a Func is computed here or a kernel starts here.
  Regions regions = {};
  /// Rings that move on with this loop, and so are allocated just outside it.
  std::vector<Allocate> rings = {};
  /// The loop's, and the condition under which an iteration runs.
  Expr variable = {}, extent = {}, runs = boolean(true);
  /// For a loop that stages share: what each of them calls it, and their own variables in terms of `variable`.
  std::vector<Level> other_levels = {};
  std::vector<std::pair<Expr, Expr>> bindings = {};
  /// The stages that are computed here, but run in the shared loops further in.
  std::vector<Nest *> joining = {};
  /// For each stage, the loaded parts of its indices that are one value here, and the variables that hold them.
  std::map<StageId, ExprMap<Expr>> stands_for = {};
  /// The values that the limits of the loop's own stage compare its RVars with, and the variables that hold them.
  std::vector<std::pair<Expr, Expr>> limits = {};
  /// That stage, unless the loop is shared.
  const Nest *nest = nullptr;
  /// Variables for the values, known only at run time, that say which Funcs are skipped here.
  std::vector<std::pair<Expr, Expr>> decisions = {};
  /// Set if the loop starts early for a chain of sliding Funcs.
  const WarmUp *warm_up = nullptr;

  bool is_at(const Level &wanted) const {
    auto matches = [&](const Level &own) {
      return wanted.kind == own.kind && wanted.function == own.function && wanted.loop == own.loop &&
             (wanted.stage < 0 || wanted.stage == own.stage);
    };
    return matches(level) || std::ranges::any_of(other_levels, matches);
  }

  /// What the nearest Site further out needs of a Function; null if none does.
  const Box *outer_region(int function) const {
    for (const Site *outer = parent; outer != nullptr; outer = outer->parent) {
      if (auto found = outer->regions.stages.find(function); found != outer->regions.stages.end()) {
        return &found->second.back();
      }
    }
    return nullptr;
  }
};

/// The Site's loop, inside the rings that move on with it.
inline Stmt with_rings(Stmt loop, const Site &site) {
  for (Allocate ring : site.rings) {
    ring.body = loop;
    loop = std::move(ring);
  }
  return loop;
}

/// The storage that a Function has at the current Site.
struct Storage {
  std::vector<ArrayRef> arrays;
  /// Each is null until its level has been reached.
  const Site *hoisted_at = nullptr, *stored_at = nullptr, *computed_at = nullptr;
  /// Those of the Site that it is hoisted to.
  std::vector<Allocate> *allocates = nullptr;
  /// For a staged copy in a kernel: it holds zeros outside this region.
  std::optional<Box> zero_outside;
};

} // namespace sylvite::ir
