// What the variables and references in a user's expressions point to.
//
// An expression owns what it names. So that this makes no cycles, whatever stores an expression that could lead back to
// the store first swaps those names for ones that own less: see `bare_rvar`, `without_constraints` and `Relative`.
#pragma once

#include "lang/algorithm/access.h"
#include "lang/program/program.h"
#include "sylvite/buffer.h"

namespace sylvite::ir {

/// The first of `count` ids that nothing else in this process has.
uint64_t reserve_ids(uint64_t count = 1);

/// `name`, or if something else holds that, `name` with a `$` and a number. It is held for as long as the result lives.
std::shared_ptr<const std::string> claim_name(const std::string &name);

/// `f$12` becomes `f$`. Those numbers depend on what else the process has defined.
std::string without_generated_numbers(const std::string &name);

/// The entity of `e`, if that is a T.
template <class T>
const T *entity_as(const Expr &e) {
  return dynamic_cast<const T *>(e->entity.get());
}

struct PureVariable : Entity {
  using Entity::Entity;
};
Expr pure_variable(const std::string &name);
inline bool is_pure_variable(const Expr &e) {
  return entity_as<PureVariable>(e) != nullptr;
}

/// What an RDom handle points to.
struct Domain {
  /// The predicate and these use bare RVars.
  std::vector<ReductionVariable> variables;
  Expr predicate = boolean(true);
  std::string name;
  uint64_t first_id = 0;
  /// Whether a definition has copied it.
  std::atomic<bool> is_used = false;
};

struct DomainVariable : Entity {
  DomainVariable(std::shared_ptr<Domain> domain, int index);
  std::shared_ptr<Domain> domain;
  int index;
};
Expr domain_variable(const std::shared_ptr<Domain> &domain, int index);

/// An RVar as a Domain or a definition keeps it: known by name alone.
Expr bare_rvar(const std::string &name);
/// Replaces the RVars in `e` by bare ones.
Expr with_bare_rvars(const Expr &e);
std::shared_ptr<Domain> make_domain(std::string name, std::vector<ReductionVariable> variables, Expr predicate);
/// Replaces the bare RVars in `e` by those of `domain`.
Expr with_rvars_of(const std::shared_ptr<Domain> &domain, const Expr &e);

/// A Buffer that a Reference reads.
struct EmbeddedBuffer : Entity {
  explicit EmbeddedBuffer(Buffer<> buffer);
  Buffer<> buffer;
};

/// Expands a placeholder `_` among the coordinates, so that there are `dimensions` of them.
std::vector<Expr> expand_placeholder(std::vector<Expr> coordinates, int dimensions, const std::string &callee);
/// The coordinates of a read of, or a store to, `callee`: expanded, counted and converted to int32.
std::vector<Expr> checked_coordinates(std::vector<Expr> coordinates, int dimensions, const std::string &callee);

/// Refuses a value that is not fixed for a whole call: one that uses a Var, an RVar, a Func or an image.
/// `what` says what the value is for. With `may_read_buffers`, an element of a Buffer counts as fixed.
void check_uniform(const Expr &e, const std::string &what, bool may_read_buffers = false);
/// The same for an integer, which is converted to int32.
Expr uniform_int(const sylvite::Expr &e, const std::string &what, bool may_read_buffers = false);

/// The value of an integer expression that is made of constants.
std::optional<int64_t> constant_int(const Expr &e);

} // namespace sylvite::ir
