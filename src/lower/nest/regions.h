// Bounds inference: the region of each Func that is needed at one place in the loop nest. Regions follow from the
// algorithm alone, consumers first, so one stage's tail never makes its producers compute or read more.
#pragma once

#include <map>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "lower/nest/call_graph.h"
#include "lower/nest/conditional_hull.h"

namespace sylvite::ir {

struct StageId {
  int function, stage;
  friend auto operator<=>(const StageId &, const StageId &) = default;
};

class Needs;

struct Regions {
  /// For each Function that is needed, by index, what each of its stages must compute.
  std::map<int, std::vector<Box>> stages;
  /// The ranges of the variables of each stage that reads anything here.
  std::map<StageId, ExprMap<Interval>> ranges;
  /// Names for large bounds and for loaded values, in order. They must be bound before any of the rest is used.
  std::vector<std::pair<Expr, Expr>> lets;
  /// Asserts that the schedule's explicit bounds suffice.
  std::vector<Stmt> checks;
};

/// The ranges of a stage's variables as it computes `region`.
ExprMap<Interval> stage_ranges(const Function &function, const Stage &stage, const Box &region);

[[noreturn]] void refuse_unbounded(const std::string &reader, const std::string &array, size_t dimension,
                                   const Expr &index);

class RegionFinder {
public:
  struct Place {
    /// Whether a Function is computed further out, which ends the search.
    Callback<bool(int)> is_available;
    /// Whether a Function is computed right here.
    Callback<bool(int)> is_computed_here;
    /// What the nearest place further out needs of a Function; null if none does.
    Callback<const Box *(int)> outer_region;
    /// An index of a stage, with variables for the loaded parts that are one value over these ranges.
    Callback<Expr(StageId, const Expr &index, const ExprMap<Interval> &)> fix_index;
    /// May narrow the ranges of a Function's stages, once its boxes are known, to what is really computed.
    Callback<void(int, std::vector<ExprMap<Interval>> &)> narrow_ranges;
    bool is_root = false;
    /// In a kernel, what is needed at its entry.
    const Regions *kernel_entry = nullptr;
    bool names_bounds = true;
  };

  RegionFinder(Program &program, const CallGraph &graph, const Needs &needs, Analyzer &analyzer, const Place &place,
               Regions &regions)
      : program_(program), graph_(graph), needs_(needs), analyzer_(analyzer), place_(place), regions_(regions) {}

  /// Asks for a region of a Function, in the calls that meet the condition.
  void require(int function, const Box &region, const Expr &condition = boolean(true));
  /// Asks for all that a stage reads, but for its own Function, as its variables move over `ranges`.
  void require_reads(int function, int stage, ExprMap<Interval> ranges);
  /// Follows the requests through to the first producers. The names in `lets` stay known for as long as `scopes` lives.
  void finish(std::vector<Analyzer::Scope> &scopes);

private:
  bool in_kernel() const { return place_.kernel_entry != nullptr; }
  Box box_of(const Expr &load, int function, int stage, const ExprMap<Interval> &ranges);
  Expr counts_if(StageId stage, int producer) const;
  void apply_explicit_bounds(int index, Box &region);
  /// Asks for what a bounds query says that an extern stage needs. It is in extern_stages.cpp.
  void ask_extern_stage(int index, Box &region, std::vector<Analyzer::Scope> &scopes);
  void name_large_bounds(const Function &function, Box &region, std::vector<Analyzer::Scope> &scopes);

  Program &program_;
  const CallGraph &graph_;
  const Needs &needs_;
  Analyzer &analyzer_;
  Place place_;
  std::map<int, ConditionalHull> waiting_;
  Regions &regions_;
};

} // namespace sylvite::ir
