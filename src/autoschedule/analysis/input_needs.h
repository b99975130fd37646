// A stored Func is computed over a box, with all its Tuple elements, while an inlined one is computed only where it is
// read. This tells when the difference would reach an input, which a caller would then have to make larger.
#pragma once

#include <set>

#include "arith/analyzer.h"
#include "autoschedule/analysis/estimator.h"

namespace sylvite::ir {

struct FuncNode;

class InputNeeds {
public:
  explicit InputNeeds(Estimator &estimator) : estimator_(estimator) {}

  /// Pass producers first.
  void learn(const FuncContents &func);
  /// Ask for consumers first, once the Func's uses are known.
  bool grow_if_stored(const FuncNode &node);
  /// Likewise. A call skips a Func with updates that only untaken arms of selects read, but a kernel cannot.
  bool grow_if_fused(const FuncNode &node);

private:
  /// A set of a Func's dimensions.
  using Dimensions = uint64_t;

  /// An index into an input that nothing keeps within that input.
  struct Index {
    /// And its dimension.
    const Entity *input;
    int position;
    /// Those that move it, and those of them that do not move it steadily one way.
    Dimensions moving, erratic;

    friend auto operator<=>(const Index &, const Index &) = default;
  };

  /// Of one Tuple element, through all the Funcs that it reads.
  struct Summary {
    std::set<Index> indices;
    Dimensions used = 0;
  };

  Summary summary_of(const FuncContents &caller, const Expr &read) const;
  void add_reads(const FuncContents &func, const Expr &value, Summary &summary);
  void note_untaken_arms(const FuncContents &func);
  bool is_read_in_parts(const FuncNode &node) const;

  Estimator &estimator_;
  std::unordered_map<const FuncContents *, std::vector<Summary>> summaries_;
  std::unordered_set<const FuncNode *> read_in_parts_, optional_, partly_dead_;
  /// Callers with their callees: where the arguments may turn off all the reads, and where some are never made.
  std::set<std::pair<const FuncContents *, const FuncContents *>> optional_calls_, dead_calls_;
  Analyzer analyzer_;
};

} // namespace sylvite::ir
