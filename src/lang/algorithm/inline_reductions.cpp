#include "sylvite/inline_reductions.h"

#include <algorithm>

#include "ir/traverse.h"
#include "lang/algorithm/coercion.h"
#include "lang/schedule/associativity.h"
#include "sylvite/fixed_point.h"
#include "sylvite/operators.h"

namespace sylvite {

using ir::unwrap;
using ir::user_error;
using ir::wrap;

namespace {

using Start = Expr (*)(Type);
using Operator = Expr (*)(const Expr &, const Expr &);

/// Splits the variables of a term into those that are reduced and those that become dimensions of the hidden Func.
class Reduction {
public:
  Reduction(const RDom &r, const Expr &e, const Func &func) : domain_(ir::Access::domain(r)), func_(func) {
    if (func.defined()) {
      user_error("An inline reduction defines the Func that it is given, but ", func.given_name(),
                 " is already defined.");
    }
    const ir::Expr body = unwrap(e, func.given_name());
    std::vector<ir::Expr> variables = find_all(body, ir::Op::Variable);
    if (!domain_) {
      infer_domain(variables);
    }
    const std::vector<ir::Expr> in_predicate = find_all(domain_->predicate, ir::Op::Variable);
    variables.insert(variables.end(), in_predicate.begin(), in_predicate.end());

    ir::ExprMap<ir::Expr> free;
    for (const ir::Expr &variable : variables) {
      const auto *rvar = ir::entity_as<ir::DomainVariable>(variable);
      if ((is_pure_variable(variable) || (rvar != nullptr && rvar->domain != domain_)) && !free.contains(variable)) {
        arguments_.push_back(wrap(variable));
        dimensions_.push_back(rvar != nullptr ? Var(ir::concat(rvar->name, "$", dimensions_.size()))
                                              : arguments_.back());
        free.emplace(variable, unwrap(dimensions_.back()));
      }
    }
    term_ = wrap(substitute(body, free));
  }

  bool skips_points() const { return !is_true(domain_->predicate); }
  const Expr &term() const { return term_; }
  /// The hidden Func at its own Vars, and as the user's expression reads it.
  FuncRef inside() const { return func_(dimensions_); }
  FuncRef outside() const { return func_(arguments_); }

  std::vector<Expr> rvars() const {
    std::vector<Expr> found;
    found.reserve(domain_->variables.size());
    for (size_t d = 0; d < domain_->variables.size(); d++) {
      found.push_back(wrap(domain_variable(domain_, static_cast<int>(d))));
    }
    return found;
  }

  /// Loops over the RDom even if the values do not use it.
  void update(const Tuple &values) const {
    define(ir::contents_of(func_), unwrap(dimensions_, func_.given_name()),
           unwrap(values.as_vector(), func_.given_name()), domain_);
  }

private:
  void infer_domain(const std::vector<ir::Expr> &variables) {
    for (const ir::Expr &variable : variables) {
      if (const auto *rvar = ir::entity_as<ir::DomainVariable>(variable)) {
        if (domain_ && domain_ != rvar->domain) {
          user_error(func_.given_name(), " is given two RDoms, ", domain_->name, " and ", rvar->domain->name,
                     ". Pass the one to reduce over as the first argument.");
        }
        domain_ = rvar->domain;
      }
    }
    if (!domain_) {
      user_error(func_.given_name(), " has nothing to reduce over, because its argument uses no RDom.");
    }
  }

  std::shared_ptr<ir::Domain> domain_;
  Func func_;
  Expr term_;
  std::vector<Expr> dimensions_, arguments_;
};

Expr fold(const RDom &r, const Expr &e, const Func &func, Start start, Operator op) {
  const Reduction reduction(r, e, func);
  reduction.inside() = start(e.type());
  reduction.update(Tuple(op(reduction.inside(), reduction.term())));
  return reduction.outside();
}

Tuple locate(const RDom &r, const Expr &e, const Func &func, bool least_wins) {
  const Reduction reduction(r, e, func);
  std::vector<Expr> candidate = reduction.rvars();
  // If no value beats the start, they all equal it, and the first point is the answer.
  std::vector<Expr> first;
  for (const Expr &rvar : candidate) {
    const auto *variable = ir::entity_as<ir::DomainVariable>(unwrap(rvar));
    first.push_back(wrap(variable->domain->variables[variable->index].min));
  }
  ir::Contest contest{.key = first.size(), .challenger = unwrap(reduction.term()), .least_wins = least_wins};
  contest.nan_wins = e.type().is_float();
  const Expr first_x = first[0];
  // Under a `where`, the first point is not known beforehand, so the place starts vacant.
  if (reduction.skips_points()) {
    contest.vacancy = 0;
    first[0] = ir::Contest::vacant;
  }
  first.push_back(least_wins ? e.type().max() : e.type().min());
  candidate.push_back(reduction.term());
  reduction.inside() = Tuple(first);
  const Tuple best = reduction.inside();
  const Expr is_won = wrap(contest.is_won_by(contest.challenger, unwrap(best.as_vector(), func.given_name())));
  reduction.update(select(is_won, Tuple(candidate), best));
  Tuple result = reduction.outside();
  if (contest.vacancy) {
    const Expr is_vacant = result[0] == ir::Contest::vacant;
    for (size_t d = 0; d < contest.key; d++) {
      result[d] = select(is_vacant, d == 0 ? first_x : first[d], result[d]);
    }
  }
  return result;
}

} // namespace

Expr sum(const Expr &e, const std::string &name) {
  return sum(RDom(), e, Func(name));
}
Expr sum(const Expr &e, const Func &func) {
  return sum(RDom(), e, func);
}
Expr sum(const RDom &r, const Expr &e, const std::string &name) {
  return sum(r, e, Func(name));
}
Expr sum(const RDom &r, const Expr &e, const Func &func) {
  return fold(r, e, func, [](Type type) { return cast(ir::counting_type(type), 0); }, operator+);
}

Expr saturating_sum(const Expr &e, const std::string &name) {
  return saturating_sum(RDom(), e, Func(name));
}
Expr saturating_sum(const Expr &e, const Func &func) {
  return saturating_sum(RDom(), e, func);
}
Expr saturating_sum(const RDom &r, const Expr &e, const std::string &name) {
  return saturating_sum(r, e, Func(name));
}
Expr saturating_sum(const RDom &r, const Expr &e, const Func &func) {
  return fold(r, e, func, [](Type type) { return cast(type, 0); }, saturating_add);
}

Expr product(const Expr &e, const std::string &name) {
  return product(RDom(), e, Func(name));
}
Expr product(const Expr &e, const Func &func) {
  return product(RDom(), e, func);
}
Expr product(const RDom &r, const Expr &e, const std::string &name) {
  return product(r, e, Func(name));
}
Expr product(const RDom &r, const Expr &e, const Func &func) {
  return fold(r, e, func, [](Type type) { return cast(type, 1); }, operator*);
}

Expr minimum(const Expr &e, const std::string &name) {
  return minimum(RDom(), e, Func(name));
}
Expr minimum(const Expr &e, const Func &func) {
  return minimum(RDom(), e, func);
}
Expr minimum(const RDom &r, const Expr &e, const std::string &name) {
  return minimum(r, e, Func(name));
}
Expr minimum(const RDom &r, const Expr &e, const Func &func) {
  return fold(r, e, func, [](Type type) { return type.max(); }, min);
}

Expr maximum(const Expr &e, const std::string &name) {
  return maximum(RDom(), e, Func(name));
}
Expr maximum(const Expr &e, const Func &func) {
  return maximum(RDom(), e, func);
}
Expr maximum(const RDom &r, const Expr &e, const std::string &name) {
  return maximum(r, e, Func(name));
}
Expr maximum(const RDom &r, const Expr &e, const Func &func) {
  return fold(r, e, func, [](Type type) { return type.min(); }, max);
}

Tuple argmin(const Expr &e, const std::string &name) {
  return argmin(RDom(), e, Func(name));
}
Tuple argmin(const Expr &e, const Func &func) {
  return argmin(RDom(), e, func);
}
Tuple argmin(const RDom &r, const Expr &e, const std::string &name) {
  return argmin(r, e, Func(name));
}
Tuple argmin(const RDom &r, const Expr &e, const Func &func) {
  return locate(r, e, func, true);
}

Tuple argmax(const Expr &e, const std::string &name) {
  return argmax(RDom(), e, Func(name));
}
Tuple argmax(const Expr &e, const Func &func) {
  return argmax(RDom(), e, func);
}
Tuple argmax(const RDom &r, const Expr &e, const std::string &name) {
  return argmax(r, e, Func(name));
}
Tuple argmax(const RDom &r, const Expr &e, const Func &func) {
  return locate(r, e, func, false);
}

} // namespace sylvite
