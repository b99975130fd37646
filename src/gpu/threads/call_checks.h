// What a kernel needs of its arguments and that only the call can tell, such as the alignment of a row.
#pragma once

#include "arith/analyzer.h"
#include "gpu/layout/layouts.h"

namespace sylvite::ir {

/// Those that the launch and its body bind. The host knows all the others.
ExprSet kernel_variables(const Launch &launch);

class CallChecks {
public:
  CallChecks(const Launch &launch, const Layouts &layouts, Analyzer &analyzer);

  /// Whether `e` has one value for the whole launch, which the host can find.
  bool is_uniform(const Expr &e) const;

  /// Makes sure that `value` is a multiple of `n`, by proof or by a check. False if some thread may break that,
  /// whatever the call.
  bool require_multiple(const Expr &value, int n, const std::string &message);
  /// The same for the address of a Load or an Address in global memory. `why` names what needs it and a way out.
  bool require_aligned(const Expr &access, int bytes, const std::string &why);
  void require(const Expr &condition, std::vector<Expr> message);

  /// The checks that follow apply only to calls for which `condition` holds, if it is uniform. Returns the old one.
  Expr narrow(const Expr &condition);
  void restore(const Expr &condition) { condition_ = condition; }

  /// The launch's own checks, then these.
  Stmt all() const { return block(checks_); }

  /// `value` as a uniform part plus a part that varies in the kernel.
  std::pair<Expr, Expr> split(const Expr &value) const;

private:
  const Layouts &layouts_;
  Analyzer &analyzer_;
  ExprSet kernel_variables_;
  Expr condition_;
  ExprSet checked_;
  std::vector<Stmt> checks_;
};

} // namespace sylvite::ir
