// The statements that run in a leader's loops besides its own update: those of its followers, and the repairs.
#pragma once

#include <deque>

#include "lower/nest/call_graph.h"
#include "lower/nest/nest.h"
#include "lower/nest/regions.h"

namespace sylvite::ir {

class Followers {
public:
  /// Throws if the leader's loops do not suit its followers.
  Followers(const Program &program, const Nest &leader);

  /// Whether the stage has any.
  static bool are_led_by(const Program &program, StageId stage);

  /// The position of the outermost loop over an RVar, and of the loop that the steps are taken in. Both are the number
  /// of loops if the followers are copies.
  size_t outermost_rvar() const { return outermost_rvar_; }
  size_t step() const { return step_; }
  /// Producers first.
  const std::vector<int> &functions() const { return functions_; }

  // Each gives Nests whose loops from some position in are still to be built. They last as long as this does.

  /// Around the outermost loop over an RVar: the first values, and what follows the last step.
  std::vector<Nest *> starts();
  std::vector<Nest *> finishes();
  /// Inside the step's loop: the repair and the terms of a follower, or the repair of the leader.
  std::vector<Nest *> step_of(int function);
  /// Inside the loop at `position`.
  std::vector<Nest *> copies(size_t position);

  /// Asks for what the followers read as the leader's variables move over `ranges`.
  void require_reads(RegionFinder &finder, const ExprMap<Interval> &ranges) const;

private:
  /// The leader's variable for each of a follower's.
  ExprMap<Expr> shared_variables(int function, const Stage &stage) const;
  Nest *nest_for(int function, int stage_index, Stage stage, size_t first);
  /// Sets each point of an update's Function to `value`. Null if that is undefined.
  Nest *nest_setting(int function, const Expr &value, size_t first);
  const Stage &update_of(int function) const;

  const Program &program_;
  const Nest &leader_;
  std::vector<int> functions_;
  size_t outermost_rvar_, step_;
  std::deque<Stage> stages_;
  std::deque<Nest> nests_;
};

} // namespace sylvite::ir
