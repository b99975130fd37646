#include "sylvite/rdom.h"

#include "ir/traverse.h"
#include "lang/algorithm/coercion.h"
#include "lang/program/limits.h"

namespace sylvite {

using ir::unwrap;
using ir::user_error;
using ir::wrap;

namespace {

std::string rvar_name(const std::string &domain, int index) {
  return index < 4 ? ir::concat(domain, "$", "xyzw"[index]) : ir::concat(domain, "$", index);
}

ir::Domain &checked(const std::shared_ptr<ir::Domain> &domain) {
  if (!domain) {
    user_error("This RDom is undefined. Give it a min and an extent, as in RDom r(0, 10).");
  }
  return *domain;
}

} // namespace

RVar::RVar() : RVar(std::string()) {}

RVar::RVar(std::string name) : name_(name.empty() ? detail::unique_name("rv") : std::move(name)) {}

Expr RVar::min() const {
  return domain_ ? wrap(domain_->variables[index_].min) : Expr();
}
Expr RVar::extent() const {
  return domain_ ? wrap(domain_->variables[index_].extent) : Expr();
}

RVar::operator Expr() const {
  if (!domain_) {
    user_error("The RVar ", name_,
               " is not a dimension of an RDom, so it has no value. It can only name a loop in a schedule.");
  }
  return wrap(ir::domain_variable(domain_, index_));
}

RDom::RDom(const Region &region, const std::string &name) {
  const std::string prefix = name.empty() ? detail::unique_name("r") : name;
  ir::limits::check_dimensions("The RDom " + prefix, std::ssize(region));
  std::vector<ir::ReductionVariable> variables;
  for (const Range &range : region) {
    const std::string rvar = rvar_name(prefix, static_cast<int>(variables.size()));
    const auto bound = [&](const Expr &e, const char *which) {
      const std::string what = ir::concat("The ", which, " of ", rvar);
      return ir::uniform_int(e.defined() ? wrap(ir::checked_int(e, what)) : e, what, true);
    };
    variables.push_back({ir::bare_rvar(rvar), bound(range.min, "min"), bound(range.extent, "extent")});
  }
  domain_ = ir::make_domain(prefix, std::move(variables), ir::boolean(true));
  int index = 0;
  for (RVar *member : {&x, &y, &z, &w}) {
    *member = index < dimensions() ? (*this)[index] : RVar(rvar_name(prefix, index));
    index++;
  }
}

int RDom::dimensions() const {
  return static_cast<int>(checked(domain_).variables.size());
}

RVar RDom::operator[](int index) const {
  if (index < 0 || index >= dimensions()) {
    user_error("The RDom ", domain_->name, " has ", dimensions(), " dimensions, so it has no dimension ", index, ".");
  }
  RVar rvar(domain_->variables[index].variable->entity->name);
  ir::Access::domain(rvar) = domain_;
  ir::Access::index(rvar) = index;
  return rvar;
}

RDom::operator RVar() const {
  if (dimensions() != 1) {
    user_error("The RDom ", domain_->name, " has ", dimensions(),
               " dimensions, so it is not one variable. Use its .x, .y or [i].");
  }
  return x;
}

RDom::operator Expr() const {
  return operator RVar();
}

void RDom::where(const Expr &predicate) {
  ir::Domain &domain = checked(domain_);
  const ir::Expr condition = unwrap(predicate, "RDom::where");
  if (domain.is_used) {
    user_error("The RDom ", domain.name,
               " is already used in a definition, so it cannot get another predicate. Call where() first.");
  }
  if (!condition.type().is_bool()) {
    user_error("The predicate of the RDom ", domain.name, " is a ", condition.type(), ", but must be a bool.");
  }
  for (const ir::Expr &variable : find_all(condition, ir::Op::Variable)) {
    const auto *rvar = ir::entity_as<ir::DomainVariable>(variable);
    if (rvar != nullptr && rvar->domain != domain_) {
      user_error("The predicate of the RDom ", domain.name, " uses ", rvar->name, ", which belongs to another RDom.");
    }
  }
  domain.predicate = domain.predicate && with_bare_rvars(condition);
}

std::ostream &operator<<(std::ostream &stream, const RVar &r) {
  return stream << r.name() << "(" << r.min() << ", " << r.extent() << ")";
}

std::ostream &operator<<(std::ostream &stream, const RDom &r) {
  stream << "RDom(";
  for (int d = 0; r.defined() && d < r.dimensions(); d++) {
    stream << (d == 0 ? "" : ", ") << r[d];
  }
  stream << ")";
  if (r.defined() && !is_true(ir::Access::domain(r)->predicate)) {
    stream << " where " << ir::Access::domain(r)->predicate;
  }
  return stream;
}

} // namespace sylvite
