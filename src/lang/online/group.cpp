#include "lang/online/group.h"

#include <algorithm>

#include "ir/traverse.h"
#include "lang/online/terms.h"
#include "tables/float_formats.h"

namespace sylvite::ir {

namespace {

/// The elements of a centre.
enum CentreElement : size_t { Now, Before, CountNow, CountBefore };

Expr lowest_finite(Type type) {
  const FloatFormat &format = *float_format(type);
  return float_constant(type, format.from_bits(format.to_bits(-INFINITY) - 1));
}

void replace_in_terms(FuncContents &leader, Callback<Expr(FuncContents &, const Expr &)> replace) {
  for (const auto &[func, update] : reductions_of(leader)) {
    update->values[0] = replace(*func, update->values[0]);
    func->edits.note();
  }
}

/// The factor of a term that is measured from the centre; undefined if it has none.
Expr exponential_in(const Definition &update, const FuncContents &centre) {
  for (const Expr &node : find_all(update.values[0], Op::Math)) {
    if (update.repair.kind == Repair::Kind::Exponential && is_math(node, update.repair.function) &&
        std::ranges::count(find_all(node, Op::Reference), &centre, callee_of) > 0) {
      return node;
    }
  }
  return {};
}

} // namespace

FuncContents *follower_of(const FuncContents &leader, Following role) {
  const auto found = std::ranges::find_if(leader.followers, [&](const auto &each) { return each->role == role; });
  return found != leader.followers.end() ? found->get() : nullptr;
}

Definition *online_update(FuncContents &func) {
  const auto found =
      std::ranges::find_if(func.definitions, [](const auto &d) { return !d.schedule.online_loop.empty(); });
  return found != func.definitions.end() ? &*found : nullptr;
}

std::vector<std::pair<FuncContents *, Definition *>> reductions_of(FuncContents &leader) {
  std::vector<std::pair<FuncContents *, Definition *>> all;
  for (const auto &follower : leader.followers) {
    if (follower->role < Following::Centre) {
      all.emplace_back(follower.get(), &follower->definitions[1]);
    }
  }
  all.emplace_back(&leader, online_update(leader));
  return all;
}

void add_follower(FuncContents &leader, const FuncContents &follower, Following role) {
  FuncContents &added = *leader.followers.emplace_back(share(follower));
  added.role = role;
  added.leader = share(leader);
  added.frozen_because = "it runs online";
  added.edits.note();
  leader.edits.note();
}

Definition &add_update(FuncContents &func, std::vector<Expr> values, const std::vector<ReductionVariable> &rvars,
                       const Expr &predicate) {
  return define(func, func.variables, std::move(values),
                rvars.empty() ? nullptr : make_domain(func.name, rvars, predicate));
}

Centre centre_of(const FuncContents &leader, Callback<Expr(const FuncContents &)> read) {
  if (const FuncContents *peak = follower_of(leader, Following::Peak)) {
    // While every value so far is masked the peak is minus infinity, and a distance from that would be NaN.
    return {max(read(*peak), lowest_finite(peak->types[0])), {}};
  }
  const Expr sum = read(*follower_of(leader, Following::Sum)), count = read(*follower_of(leader, Following::Count));
  return {sum / cast(sum.type(), max(count, 1)), count};
}

void add_centre(FuncContents &leader) {
  const FuncContents *peak = follower_of(leader, Following::Peak);
  const FuncContents *pivot = peak != nullptr ? peak : follower_of(leader, Following::Sum);
  if (pivot == nullptr) {
    return;
  }
  const auto [value, count] = centre_of(leader, [](const FuncContents &func) { return at_own_point(nullptr, func); });
  const std::shared_ptr<FuncContents> centre = make_func(leader.name + "_centre");
  const Expr start = peak != nullptr ? lowest_finite(value.type()) : constant(value.type(), 0);
  const auto element = [&](size_t which) { return at_own_point(nullptr, *centre, which); };
  define(*centre, pivot->variables,
         peak != nullptr ? std::vector{start, start} : std::vector<Expr>{start, start, 0, 0});
  add_update(*centre,
             peak != nullptr ? std::vector{value, element(Now)}
                             : std::vector{value, element(Now), count, element(CountNow)},
             {}, {});
  add_follower(leader, *centre, Following::Centre);
  for (const auto &[func, update] : reductions_of(leader)) {
    if (update->repair.kind != Repair::Kind::None) {
      update->values[0] = substitute(update->values[0], {{centre_placeholder(value.type()), element(Now)}});
      update->online.repair = repaired(update->repair, at_own_point(func, *func), element(Before), element(Now),
                                       peak != nullptr ? Expr() : element(CountBefore));
    }
  }
}

void add_weights(FuncContents &leader) {
  const FuncContents *centre = follower_of(leader, Following::Centre);
  const Definition &update = *online_update(leader);
  const Expr exponential = centre != nullptr ? exponential_in(update, *centre) : Expr();
  const auto has_it = [&](const auto &each) {
    return exponential_in(*each.second, *centre) == exponential && each.second->predicate == update.predicate;
  };
  if (!exponential.defined()) {
    return;
  }
  // It runs along the RVars, and along the Vars that the exponential has.
  std::vector<Expr> point, variables;
  ExprMap<Expr> as_variable;
  for (const ReductionVariable &r : update.reduction) {
    point.push_back(r.variable);
    variables.push_back(as_variable[r.variable] = pure_variable(r.variable->entity->name));
  }
  for (const Expr &variable : leader.variables) {
    if (uses_variable(exponential, variable)) {
      point.push_back(variable);
      variables.push_back(variable);
    }
  }
  const auto is_covered = [&](const auto &each) {
    return has_it(each) || exponential_in(*each.second, *centre) != exponential;
  };
  const bool is_repeated = variables.size() < update.reduction.size() + leader.variables.size() ||
                           std::ranges::count_if(reductions_of(leader), has_it) > 1;
  if (!is_repeated || !std::ranges::all_of(reductions_of(leader), is_covered)) {
    return;
  }
  const std::shared_ptr<FuncContents> weights = make_func(leader.name + "_weights");
  define(*weights, variables, {substitute(exponential, as_variable)});
  ExprMap<Expr> shared{{exponential, call_func(nullptr, *weights, point, 0)}};
  replace_in_terms(leader, [&](FuncContents &, const Expr &value) {
    return rewrite(value, [](const Expr &) { return true; }, [](const Expr &node) { return node; }, &shared);
  });
  add_follower(leader, *weights, Following::Weights);
}

void remove_centre(FuncContents &leader) {
  for (const Following role : {Following::Weights, Following::Centre}) {
    const FuncContents *hidden = follower_of(leader, role);
    const auto replace = [&](const Expr &read) {
      return hidden == nullptr || callee_of(read) != hidden ? read
             : role == Following::Weights                   ? definition_of(read)
                                                            : centre_placeholder(read.type());
    };
    replace_in_terms(leader, [&](FuncContents &, const Expr &value) { return rewrite(value, Op::Reference, replace); });
    std::erase_if(leader.followers, [&](const auto &each) { return each.get() == hidden; });
  }
  for (const auto &[func, update] : reductions_of(leader)) {
    update->online.repair = {};
  }
}

void wrap_followers(const FuncContents &func, FuncContents &wrapper) {
  for (const auto &follower : func.followers) {
    if (follower->role < Following::Centre && follower->global_wrapper == nullptr) {
      add_follower(wrapper, contents_of(handle_to(*follower).in()), Following::Copy);
    }
  }
}

} // namespace sylvite::ir
