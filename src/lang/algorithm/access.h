// The way into the public handles, and between the public Expr and the IR's.
#pragma once

#include "ir/build.h"
#include "ir/support.h"
#include "sylvite/expr.h"

namespace sylvite::ir {

/// Reaches the private members of any handle. These are templates so that this header need not include them all.
struct Access {
  static auto &node(auto &expr) { return expr.node_; }
  static auto &contents(auto &handle) { return handle.contents_; }
  static auto &domain(auto &handle) { return handle.domain_; }
  static auto &parameter(auto &handle) { return handle.parameter_; }
  static auto &func(auto &handle) { return handle.func_; }
  static auto &definition(auto &stage) { return stage.definition_; }
  static auto &coordinates(auto &call) { return call.coordinates_; }
  static auto &index(auto &rvar) { return rvar.index_; }

  template <class Handle, class... Args>
  static Handle make(Args &&...args) {
    return Handle(std::forward<Args>(args)...);
  }
};

inline sylvite::Expr wrap(const Expr &e) {
  sylvite::Expr handle;
  Access::node(handle) = e.node();
  return handle;
}

inline Expr unwrap(const sylvite::Expr &e) {
  return Expr(Access::node(e));
}

/// `user` names what takes the Expr, for the error if it is undefined.
inline Expr unwrap(const sylvite::Expr &e, std::string_view user) {
  if (!e.defined()) {
    user_error(user, " was given an undefined Expr.");
  }
  return unwrap(e);
}

std::vector<sylvite::Expr> wrap(const std::vector<Expr> &exprs);
std::vector<Expr> unwrap(const std::vector<sylvite::Expr> &exprs, std::string_view user);

} // namespace sylvite::ir
