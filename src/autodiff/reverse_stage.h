// Takes an adjoint back through one definition of a Func.
#pragma once

#include "autodiff/adjoint.h"

namespace sylvite::ir::autodiff {

/// One for each tuple element.
using Adjoints = std::vector<Adjoint>;

/// Where a definition sends what it finds for the other Funcs and the inputs that it reads.
class Producers {
public:
  virtual ~Producers() = default;

  /// `contribution.read` says whose it is.
  virtual void add(Contribution contribution) = 0;
  /// No gradient can be given for anything that `value` depends on.
  virtual void block(const Expr &value, const std::string &reason) = 0;
};

struct Reversed {
  /// Of the Func as it was before the definition.
  Adjoints before;
  /// Set if those are unknown. Then what was sent to the producers is incomplete too.
  std::string failure = {};
};

/// `after` are the adjoints of the Func as this definition leaves it. An output's old contents are lost to a backward
/// pass, so `is_output` matters if it is updated in place.
Reversed reverse_stage(const FuncContents &func, size_t stage, bool is_output, const Adjoints &after,
                       Producers &producers, Workspace &workspace);

} // namespace sylvite::ir::autodiff
