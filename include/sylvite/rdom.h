// RDom, the box that an update loops over, and its variables.
#pragma once

#include "sylvite/var.h"

namespace sylvite {

namespace ir {
struct Domain;
} // namespace ir

/// One dimension of an RDom. One made by name belongs to no RDom: it names a loop that a schedule creates.
class RVar {
public:
  RVar();
  explicit RVar(std::string name);

  const std::string &name() const { return name_; }
  /// Undefined without an RDom.
  Expr min() const;
  Expr extent() const;
  operator Expr() const;

private:
  friend struct ir::Access;
  std::string name_;
  std::shared_ptr<ir::Domain> domain_;
  int index_ = 0;
};

class RDom {
public:
  RDom() = default;
  /// The first dimension is the innermost loop.
  RDom(const Region &region, const std::string &name = "");
  /// A min and an extent for each dimension, and optionally a name.
  template <class... Rest>
  RDom(const Expr &min, const Expr &extent, Rest &&...rest) {
    collect({}, min, extent, std::forward<Rest>(rest)...);
  }
  /// Every point of a Buffer or an ImageParam.
  template <class Image>
    requires requires(const Image &image) {
      image.dim(0).extent();
      image.name();
    }
  RDom(const Image &image) {
    Region region;
    for (int d = 0; d < image.dimensions(); d++) {
      region.emplace_back(image.dim(d).min(), image.dim(d).extent());
    }
    collect(region, image.name());
  }

  bool defined() const { return domain_ != nullptr; }
  bool same_as(const RDom &other) const { return domain_ == other.domain_; }
  int dimensions() const;
  RVar operator[](int index) const;
  /// For an RDom of one dimension.
  operator RVar() const;
  operator Expr() const;

  /// Leaves out the points where `predicate` is false. Call it before the RDom is used in a definition.
  void where(const Expr &predicate);

  RVar x, y, z, w;

private:
  friend struct ir::Access;

  void collect(const Region &region, const std::string &name = "") { *this = RDom(region, name); }
  template <class... Rest>
  void collect(Region region, const Expr &min, const Expr &extent, Rest &&...rest) {
    region.emplace_back(min, extent);
    collect(region, std::forward<Rest>(rest)...);
  }

  std::shared_ptr<ir::Domain> domain_;
};

/// Names a loop.
struct VarOrRVar {
  VarOrRVar(const std::string &name, bool is_rvar) : var(name), rvar(name), is_rvar(is_rvar) {}
  VarOrRVar(const Var &v) : var(v), rvar(v.name()), is_rvar(false) {}
  VarOrRVar(const RVar &r) : var(r.name()), rvar(r), is_rvar(true) {}
  VarOrRVar(const RDom &r) : VarOrRVar(r.operator RVar()) {}
  template <int Index>
  VarOrRVar(const ImplicitVar<Index> &v) : VarOrRVar(v.to_var()) {}

  const std::string &name() const { return var.name(); }

  Var var;
  RVar rvar;
  bool is_rvar;
};

std::ostream &operator<<(std::ostream &stream, const RVar &r);
std::ostream &operator<<(std::ostream &stream, const RDom &r);

} // namespace sylvite
