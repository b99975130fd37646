#include "lang/algorithm/entities.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "arith/evaluate.h"
#include "ir/traverse.h"
#include "lang/program/limits.h"

namespace sylvite::ir {

std::vector<sylvite::Expr> wrap(const std::vector<Expr> &exprs) {
  std::vector<sylvite::Expr> handles;
  handles.reserve(exprs.size());
  for (const Expr &e : exprs) {
    handles.push_back(wrap(e));
  }
  return handles;
}

std::vector<Expr> unwrap(const std::vector<sylvite::Expr> &exprs, std::string_view user) {
  std::vector<Expr> nodes;
  nodes.reserve(exprs.size());
  for (const sylvite::Expr &e : exprs) {
    nodes.push_back(unwrap(e, user));
  }
  return nodes;
}

uint64_t reserve_ids(uint64_t count) {
  // Far above those of any Program, so that a snapshot never takes a node of one for a node of the other.
  static std::atomic<uint64_t> next = uint64_t{1} << 56;
  return next.fetch_add(count);
}

std::shared_ptr<const std::string> claim_name(const std::string &name) {
  struct Holders {
    int count = 0, next_number = 0;
  };
  struct Claims {
    std::mutex mutex;
    std::map<std::string, Holders> holders;
  };
  static auto *claims = new Claims; // Static Funcs outlive anything else that is static.
  std::unique_lock lock(claims->mutex);
  const auto entry = claims->holders.try_emplace(name).first;
  entry->second.count++;
  const int number = entry->second.next_number++;
  lock.unlock();
  return {new std::string(number == 0 ? name : concat(name, '$', number)), [entry](const std::string *claimed) {
            delete claimed;
            const std::lock_guard releasing(claims->mutex);
            if (--entry->second.count == 0) {
              claims->holders.erase(entry);
            }
          }};
}

std::string without_generated_numbers(const std::string &name) {
  std::string result;
  for (const char c : name) {
    if (c < '0' || c > '9' || !result.ends_with('$')) {
      result += c;
    }
  }
  return result;
}

Expr pure_variable(const std::string &name) {
  return make_node(Op::Variable, Int(32), {}, 0, std::make_shared<PureVariable>(name, id_of_text("Var " + name)));
}

DomainVariable::DomainVariable(std::shared_ptr<Domain> domain, int index)
    : Entity(domain->variables[index].variable->entity->name, domain->first_id + index), domain(std::move(domain)),
      index(index) {}

Expr domain_variable(const std::shared_ptr<Domain> &domain, int index) {
  return make_node(Op::Variable, Int(32), {}, 0, std::make_shared<DomainVariable>(domain, index));
}

Expr bare_rvar(const std::string &name) {
  return make_node(Op::Variable, Int(32), {}, 0, std::make_shared<Entity>(name, id_of_text("RVar " + name)));
}

Expr with_bare_rvars(const Expr &e) {
  return rewrite(e, Op::Variable, [](const Expr &variable) {
    const auto *rvar = entity_as<DomainVariable>(variable);
    return rvar != nullptr ? rvar->domain->variables[rvar->index].variable : variable;
  });
}

std::shared_ptr<Domain> make_domain(std::string name, std::vector<ReductionVariable> variables, Expr predicate) {
  auto domain = std::make_shared<Domain>();
  domain->name = std::move(name);
  domain->first_id = reserve_ids(variables.size());
  domain->variables = std::move(variables);
  domain->predicate = std::move(predicate);
  return domain;
}

Expr with_rvars_of(const std::shared_ptr<Domain> &domain, const Expr &e) {
  ExprMap<Expr> rvars;
  for (size_t i = 0; i < domain->variables.size(); i++) {
    rvars.emplace(domain->variables[i].variable, domain_variable(domain, static_cast<int>(i)));
  }
  return substitute(e, rvars);
}

EmbeddedBuffer::EmbeddedBuffer(Buffer<> buffer)
    : Entity(buffer.name(), Access::contents(buffer)->id), buffer(std::move(buffer)) {}

std::vector<Expr> expand_placeholder(std::vector<Expr> coordinates, int dimensions, const std::string &callee) {
  const auto is_placeholder = [](const Expr &e) { return is_pure_variable(e) && Var::is_placeholder(e->entity->name); };
  auto place = std::find_if(coordinates.begin(), coordinates.end(), is_placeholder);
  if (place == coordinates.end()) {
    return coordinates;
  }
  if (std::any_of(place + 1, coordinates.end(), is_placeholder)) {
    user_error("The coordinates of ", callee, " have the placeholder _ twice. Keep one, or use _0, _1... by name.");
  }
  limits::check_dimensions(callee, dimensions);
  place = coordinates.erase(place);
  for (int index = dimensions - static_cast<int>(coordinates.size()); index-- > 0;) {
    place = coordinates.insert(place, unwrap(Var::implicit(index)));
  }
  return coordinates;
}

std::vector<Expr> checked_coordinates(std::vector<Expr> coordinates, int dimensions, const std::string &callee) {
  coordinates = expand_placeholder(std::move(coordinates), dimensions, callee);
  if (static_cast<int>(coordinates.size()) != dimensions) {
    user_error(callee, " has ", dimensions, " dimensions, but was given ", coordinates.size(), " coordinates.");
  }
  for (size_t d = 0; d < coordinates.size(); d++) {
    if (coordinates[d].type() == Int(64)) {
      // One that does not fit stays outside any array, and so fails the call.
      coordinates[d] = clamp(coordinates[d], INT32_MIN, INT32_MAX);
    } else if (!Int(32).can_represent(coordinates[d].type())) {
      user_error("Coordinate ", d, " of ", callee, " is a ", coordinates[d].type(),
                 ", which does not always fit an int32. Convert it with cast<int>().");
    }
    coordinates[d] = cast(Int(32), coordinates[d]);
  }
  return coordinates;
}

void check_uniform(const Expr &e, const std::string &what, bool may_read_buffers) {
  visit(e, [&](const Expr &node) {
    if (node.op() == Op::Reference && !(may_read_buffers && entity_as<EmbeddedBuffer>(node) != nullptr)) {
      user_error(what, " reads ", node->entity->name,
                 ", but may use only constants, Params and the shapes of buffers.");
    }
    if (is_pure_variable(node) || entity_as<DomainVariable>(node) != nullptr) {
      user_error(what, " depends on the variable ", node->entity->name,
                 ", but may use only constants, Params and the shapes of buffers.");
    }
    if (node.op() == Op::Undefined || (node.op() == Op::Call && node->payload != 0)) {
      user_error(what, " uses undef, a random number or an impure function, but must have one value for a whole call.");
    }
    return true;
  });
}

Expr uniform_int(const sylvite::Expr &e, const std::string &what, bool may_read_buffers) {
  if (!e.defined()) {
    user_error(what, " is an undefined Expr.");
  }
  const Expr value = unwrap(e);
  check_uniform(value, what, may_read_buffers);
  const std::optional<int64_t> known = constant_int(value);
  if (known && Int(32).can_represent(*known)) {
    return static_cast<int>(*known);
  }
  if (!Int(32).can_represent(value.type())) {
    user_error(what, " is a ", value.type(), ", which does not always fit an int32. Convert it with cast<int>().");
  }
  return cast(Int(32), value);
}

std::optional<int64_t> constant_int(const Expr &e) {
  if (e.op() == Op::Constant || e->entity_mask != 0) {
    return as_int(e);
  }
  const auto is_literal = [](const Expr &node) { return node.op() == Op::Constant; };
  return as_int(rewrite(
      e, [&](const Expr &node) { return !is_literal(node); },
      [&](const Expr &node) {
        const Expr value = std::all_of(node->operands.begin(), node->operands.end(), is_literal) ? fold(node) : Expr();
        return value.defined() ? value : node;
      }));
}

} // namespace sylvite::ir
