// Collects the contributions to the adjoint of one array, and defines that adjoint as Funcs.
#pragma once

#include "autodiff/flows.h"
#include "autodiff/invert.h"

namespace sylvite::ir::autodiff {

/// What all the adjoints of one pipeline share.
struct Workspace {
  IndexBounds bounds;
  /// In the order of their making.
  std::vector<Func> funcs;

  FuncContents &define_func(const std::string &name, const std::vector<Expr> &variables, std::vector<Expr> values);
};

/// Adds an update that loops over the axes.
void define_update(FuncContents &func, const Axes &axes, std::vector<Expr> args, std::vector<Expr> values,
                   const Expr &predicate);

/// `choices[which]`.
Expr choose(const Expr &which, const std::vector<Expr> &choices);

struct Adjoint {
  /// Null if the adjoint is 0 everywhere.
  const FuncContents *func = nullptr;
  size_t element = 0;
  /// The adjoint is 0 outside this. The Func is not, and may not be read there.
  Box region = {};

  /// In the working type, at a point that must be in the region.
  Expr inside(const std::vector<Expr> &point) const;
  /// The same at any point, which may depend on the axes.
  Flow anywhere(const std::vector<Expr> &point, const Axes &axes, Workspace &workspace) const;
};

class Accumulator {
public:
  /// The adjoint of `type` over these Vars. An input has `bounds`, outside which nothing is asked of it.
  Accumulator(Workspace &workspace, std::string name, std::vector<Expr> variables, Type type,
              std::optional<Box> bounds = std::nullopt);

  /// Adds nothing and returns false if an index is unbounded.
  [[nodiscard]] bool add(Contribution contribution);
  Adjoint finish();

private:
  /// The adjoint of the array as a boundary condition extends it along one dimension. That one is a gather, and only
  /// what lies past the edges has to be folded back in.
  struct Extension {
    size_t dimension;
    /// The index that the boundary condition reads, in terms of that dimension's Var.
    Expr remapped;
    /// Where it changes nothing. One end may be undefined.
    Interval interior;
    std::unique_ptr<Accumulator> beyond;
  };

  void route(const Contribution &contribution, int splits_left);
  bool extend(const Contribution &contribution, size_t dimension);
  void fold_in(const Extension &extension);

  Workspace *workspace_;
  std::string name_;
  std::vector<Expr> variables_;
  Type type_;
  std::optional<Box> bounds_, region_;
  std::vector<Contribution> contributions_;
  std::vector<Extension> extensions_;
};

} // namespace sylvite::ir::autodiff
