// The state of the loop nest while it is being built: the places that enclose the current one, and the Funcs that
// have storage and values there.
#pragma once

#include "lower/regions.h"

namespace sylvite::ir {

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

  bool is_at(const Level &wanted) const {
    return wanted.kind == level.kind && wanted.function == level.function && wanted.loop == level.loop &&
           (wanted.stage < 0 || wanted.stage == level.stage);
  }
};

/// The storage that a Function has at the current Site.
struct Storage {
  std::vector<ArrayRef> arrays;
  /// Each is null until its level has been reached.
  const Site *hoisted_at = nullptr, *stored_at = nullptr, *computed_at = nullptr;
  /// For a staged copy in a kernel: it holds zeros outside this region.
  std::optional<Box> zero_outside;
};

/// Gives back the Analyzer's Scopes in the order that it needs.
struct ScopeStack {
  std::vector<Analyzer::Scope> scopes;

  ~ScopeStack() {
    while (!scopes.empty()) {
      scopes.pop_back();
    }
  }
};

} // namespace sylvite::ir
