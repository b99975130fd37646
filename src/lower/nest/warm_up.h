// Chains of sliding Funcs. If each computed its whole window in the first iteration, its producers would need windows
// that wide too, and theirs wider still. So the loop starts early instead, and every Func only ever takes its usual
// step. Here `a` and `b` each have three taps, and each keeps three rows:
//
//   iteration   -4  -3  -2  -1   0   1
//   a           -2  -1   0   1   2   3
//   b                   -1   0   1   2
//   consumer                     0   1
#pragma once

#include <optional>

#include "lower/host/needed_stages.h"
#include "lower/nest/nest.h"
#include "lower/nest/site.h"

namespace sylvite::ir {

struct WarmUp {
  /// What a Function that is computed at the loop does in one iteration.
  struct Step {
    /// What each stage computes, if `runs` holds.
    std::vector<Box> boxes;
    Expr runs;
    /// The dimensions in which that may be only part of what is needed at once.
    std::vector<size_t> cut_dimensions = {};
    std::optional<size_t> sliding_dimension = std::nullopt;
  };

  /// The variable of the longer loop, in terms of which all the rest is. The first `lead` iterations are the early
  /// ones.
  Expr counter;
  int lead = 0;
  /// What the steps read, which is all that has to be kept.
  Regions regions;
  std::map<int, Step> steps;
};

/// Empty unless a sliding Func that is computed at `site` has a producer there too, and all of them provably move one
/// way. `site` is the body of the Nest's loop at `position`, whose variable the Analyzer must not know yet.
std::optional<WarmUp> plan_warm_up(Program &program, const CallGraph &graph, const Needs &needs,
                                   const std::vector<Storage> &storage, const Nest &nest, size_t position,
                                   const Site &site, Analyzer &analyzer);

} // namespace sylvite::ir
