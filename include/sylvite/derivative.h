// Reverse-mode derivatives. See docs/guides/derivatives.md.
#pragma once

#include <map>

#include "sylvite/func.h"

namespace sylvite {

namespace ir {
struct DerivativeContents;
} // namespace ir

/// The adjoints that `propagate_adjoints` found. The adjoint of a value is the derivative, with respect to that value,
/// of the sum of the outputs' points, each weighted by the adjoint that was given for it.
class Derivative {
public:
  /// A name, and the index of an update or -1 for the pure definition.
  using FuncKey = std::pair<std::string, int>;

  explicit Derivative(const std::map<FuncKey, Func> &adjoints);

  /// The adjoint of what a definition leaves in a Func, or of an input. It is 0 at points that nothing reads; an
  /// input's is defined within that input's bounds. The Func is undefined if no gradient arrives at all. If some would
  /// arrive through an operation that has no derivative, these throw.
  Func operator()(const Func &func, int update = -1) const;
  Func operator()(const Buffer<> &buffer) const;
  Func operator()(const Param<> &param) const;
  Func operator()(const std::string &name) const;

  /// A box outside which the adjoint is 0.
  Region region(const Func &func, int update = -1) const;
  /// The same adjoint, for use inside `region` only. It has no test of that box, and is what other adjoints read.
  Func unpadded(const Func &func, int update = -1) const;
  /// Every Func that was made, with producers first. None has a schedule.
  const std::vector<Func> &funcs() const;

private:
  friend struct ir::Access;
  explicit Derivative(std::shared_ptr<const ir::DerivativeContents> contents) : contents_(std::move(contents)) {}

  std::shared_ptr<const ir::DerivativeContents> contents_;
};

/// Takes the adjoint of an output, over these bounds, back to every Func, buffer and Param that the output depends on.
Derivative propagate_adjoints(const Func &output, const Func &adjoint, const Region &output_bounds);
/// The same over the bounds of the buffer.
Derivative propagate_adjoints(const Func &output, const Buffer<> &adjoint);
/// The gradient of an output that has one point: with no dimensions, or at the origin.
Derivative propagate_adjoints(const Func &output);
/// The same for several outputs at once, each with its adjoint and its bounds.
Derivative propagate_adjoints(const std::vector<Func> &outputs, const std::vector<Func> &adjoints,
                              const std::vector<Region> &output_bounds);

/// `value`, which derivatives take for a constant.
Expr stop_gradient(const Expr &value);
/// `value`, whose derivative is given by hand: each pair is an operand, and the derivative of `value` with respect to
/// it.
Expr custom_gradient(const Expr &value, const std::vector<std::pair<Expr, Expr>> &partials);

} // namespace sylvite
