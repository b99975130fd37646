// Values from memory that are the same throughout one iteration of a loop, such as the page of a step or the expert of
// a tile. Each is loaded once, at the top of that iteration, into a variable. Bounds inference then sees one value
// where it would see a whole range, and the variable cancels out of a tile's size like any other coordinate.
#pragma once

#include "lower/host/needed_stages.h"
#include "lower/nest/site.h"

namespace sylvite::ir {

/// Whether a stage of the Function may run in a kernel.
bool may_run_on_gpu(const Program &program, int function);

class FixedValues {
public:
  /// `storage` is the builder's, by Function.
  FixedValues(Program &program, const CallGraph &graph, const std::vector<Storage> &storage, const Needs &needs,
              Analyzer &analyzer)
      : program_(program), graph_(graph), storage_(storage), needs_(needs), analyzer_(analyzer) {}

  /// What the integer `e` of a stage is throughout `site`, where the stage's variables move over `ranges`. Undefined if
  /// it is not one value there, or cannot be loaded there.
  /// One that no region depends on `may_load_at_root`.
  Expr value_at(const Site &site, StageId stage, const Expr &e, const ExprMap<Interval> &ranges,
                bool may_load_at_root = false);

  /// `index` with a variable for each bounded part that is loaded and is one value throughout `site`. New variables
  /// join the Site's, and stay known for as long as `scopes` lives.
  Expr fix_index(Site &site, StageId stage, const Expr &index, const ExprMap<Interval> &ranges, ScopeStack &scopes);

  /// Whether a Func on the host is a task or a ring across the iterations of the Site's loop, and so runs them ahead.
  bool runs_ahead_on_host(const Site &site) const;

private:
  bool keeps_values_across(const Site &site) const;
  /// The Site whose regions say what may be read of this Load's Array at `site`; null if it cannot be read there.
  const Site *source_of(const Expr &load, const Site &site) const;
  Expr load_at(const Site &site, StageId stage, const Expr &original, std::vector<Expr> point);
  Expr name(Site &site, const Expr &value, ScopeStack &scopes);

  Program &program_;
  const CallGraph &graph_;
  const std::vector<Storage> &storage_;
  const Needs &needs_;
  Analyzer &analyzer_;
};

/// Puts the variables of the Sites from `site` outwards into the indices of `definition`, which is that of `stage`.
void use_fixed_values(const Site &site, StageId stage, Stage &definition);

} // namespace sylvite::ir
