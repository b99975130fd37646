// Stage::online: finds the reductions that are to follow an update, and rewrites their terms to use running values.
#include <algorithm>

#include "ir/traverse.h"
#include "lang/online/group.h"
#include "lang/online/terms.h"
#include "lang/schedule/loop_editor.h"

namespace sylvite {

namespace ir {
namespace {

/// A reduction of the group, in the leader's Vars and RVars. Nothing is changed until all have been accepted.
struct Member {
  FuncContents *func;
  /// One for each of its dimensions; empty until they are known.
  std::optional<std::vector<Expr>> variables = std::nullopt;
  /// With the Funcs between it and the other members inlined.
  std::vector<Expr> values = {};
  Expr predicate = {};
  std::optional<OnlineTerm> term = std::nullopt;
  ExprMap<Expr> renamed = {};
};

class OnlineBuilder {
public:
  OnlineBuilder(const sylvite::Stage &stage, const RVar &step)
      : leader_(*Access::func(stage)), update_(*Access::definition(stage)), editor_(stage, "online") {
    if (!editor_.is_update() || !editor_.loop(step).is_reduction) {
      editor_.refuse("it takes a loop over an RVar of an update, and ", step.name(), " is none.");
    }
    if (online_update(leader_) != nullptr) {
      editor_.refuse(leader_.name, " is online already. List all the reductions in one call.");
    }
    if (&update_ != &leader_.definitions[update_.index] || !update_.specializations.empty()) {
      editor_.refuse("it changes the update for all of its specializations. Call it before specialize.");
    }
    if (update_.index != 1 || update_.args != leader_.variables || update_.values.size() != leader_.types.size()) {
      editor_.refuse("it takes a Func's first update, which must store at the pure Vars.");
    }
    editor_.schedule().online_loop = step.name();
  }

  void build(const std::vector<Func> &listed) {
    for (const Func &func : listed) {
      check_defined(contents_of(func), "it is run online");
      looked_at_.clear();
      if (add_listed(at_own_point(nullptr, contents_of(func)), false) == 0) {
        editor_.refuse(func.name(), " is no reduction over the same domain with one update at its pure Vars.");
      }
    }
    if (listed.empty()) {
      std::ranges::for_each(update_.values, [&](const Expr &value) { add_listed(value, true); });
    }
    if (members_.empty()) {
      editor_.refuse("it reads no other reduction over the same domain. List the ones to run with it.");
    }
    members_.push_front({&leader_, leader_.variables});
    place_members();
    std::ranges::for_each(members_, [&](Member &member) { take_term(member); });
    check_pivots();
    editor_.commit();
    install();
  }

private:
  bool has_same_domain(const FuncContents &func) const {
    if (&func == &leader_ || func.definitions.size() != 2 || func.definitions[1].args != func.variables) {
      return false;
    }
    return std::ranges::equal(func.definitions[1].reduction, update_.reduction,
                              [](const auto &a, const auto &b) { return a.min == b.min && a.extent == b.extent; });
  }

  Member *member_of(const FuncContents *func) {
    const auto found = std::ranges::find(members_, func, &Member::func);
    return found != members_.end() && func != &leader_ ? &*found : nullptr;
  }

  void add_member(FuncContents &func) {
    if (func.role || !func.followers.empty()) {
      editor_.refuse(func.name, " already runs online with ", leader_of(func).name, '.');
    }
    if (!func.definitions[0].specializations.empty() || func.definitions[0].is_scheduled ||
        func.definitions[1].is_scheduled || func.compute) {
      editor_.refuse(func.name,
                     " will run in these loops, so it can have no loops or level of its own. Remove its schedule.");
    }
    members_.push_back({&func});
    depends_.clear();
  }

  /// Adds the reductions that `e` reads, directly or through Funcs with no updates, and counts them. With `all`, it
  /// adds those that they read too.
  int add_listed(const Expr &e, bool all) {
    int count = 0;
    for (const Expr &read : find_all(e, Op::Reference)) {
      FuncContents *func = callee_of(read);
      if (func != nullptr && has_same_domain(*func) && !uses_rvars(read) && !(all && func->compute)) {
        count++;
        if (member_of(func) == nullptr) {
          add_member(*func);
          count += all ? add_listed(func->definitions[1].values[0], all) : 0;
        }
      } else if (const Expr opened = definition_of(read); opened.defined() && looked_at_.insert(read).second) {
        count += add_listed(opened, all);
      }
    }
    return count;
  }

  bool depends_on_members(FuncContents &func) {
    if (auto known = depends_.find(&func); known != depends_.end()) {
      return known->second;
    }
    const bool depends =
        member_of(&func) != nullptr ||
        std::ranges::any_of(callees_of(func), [&](FuncContents *callee) { return depends_on_members(*callee); });
    return depends_[&func] = depends;
  }

  /// Inlines all that lies between `e` and the members. A reduction that does so becomes one.
  Expr expand(const FuncContents &reader, const Expr &e) {
    return rewrite(e, Op::Reference, [&](const Expr &read) {
      FuncContents *func = callee_of(read);
      if (func == nullptr || func == &reader || !depends_on_members(*func)) {
        return read;
      }
      if (const Expr opened = definition_of(read); opened.defined()) {
        const auto known = expanded_.find(read);
        return known != expanded_.end() ? known->second : expanded_[read] = expand(reader, opened);
      }
      if (member_of(func) == nullptr) {
        if (!has_same_domain(*func) || uses_rvars(read)) {
          editor_.refuse(reader.name, " reads ", func->name, ", which needs the final value of one of the reductions.");
        }
        add_member(*func);
      }
      return read;
    });
  }

  void set_variables(Member &member, const std::vector<Expr> &variables) {
    const auto is_own = [&](const Expr &index) {
      return std::ranges::count(leader_.variables, index) == 1 && std::ranges::count(variables, index) == 1;
    };
    if (!std::ranges::all_of(variables, is_own) || member.variables.value_or(variables) != variables) {
      editor_.refuse(member.func->name, " is used at (", join(variables), "). It must be used at one point, whose ",
                     "coordinates are different Vars of ", leader_.name, '.');
    }
    member.variables = variables;
  }

  /// A member's dimensions follow from how another reads it, or else from how it reads another, or else by name.
  void place_members() {
    for (auto next = members_.begin(); next != members_.end();
         next = std::ranges::find_if(members_, [](const Member &m) { return m.values.empty(); })) {
      const auto known =
          std::ranges::find_if(members_, [](const Member &m) { return m.variables && m.values.empty(); });
      Member &member = known != members_.end() ? *known : *next;
      const Definition &update = member.func->definitions[1];
      for (const Expr &value : update.values) {
        member.values.push_back(expand(*member.func, value));
      }
      if (!member.variables) {
        set_variables(member, variables_by_reads(member));
      }
      for (size_t d = 0; d < member.variables->size(); d++) {
        member.renamed[member.func->variables[d]] = (*member.variables)[d];
      }
      for (size_t d = 0; d < update.reduction.size(); d++) {
        member.renamed[update.reduction[d].variable] = update_.reduction[d].variable;
      }
      member.predicate = substitute(expand(*member.func, update.predicate), member.renamed);
      for (Expr &value : member.values) {
        value = substitute(value, member.renamed);
        for (const Expr &read : find_all(value, Op::Reference)) {
          if (Member *other = member_of(callee_of(read))) {
            set_variables(*other, read->operands);
          }
        }
      }
    }
  }

  std::vector<Expr> variables_by_reads(const Member &member) {
    std::vector<Expr> variables = member.func->variables;
    for (const Expr &read : find_all(member.values[0], Op::Reference)) {
      const Member *other = member_of(callee_of(read));
      for (size_t d = 0; other != nullptr && other->variables && d < read->operands.size(); d++) {
        const auto own = std::ranges::find(member.func->variables, read[d]);
        if (own != member.func->variables.end()) {
          variables[own - member.func->variables.begin()] = (*other->variables)[d];
        }
      }
    }
    return variables;
  }

  bool reads_others(const Member &member, const Expr &e) {
    return std::ranges::any_of(find_all(e, Op::Reference), [&](const Expr &read) {
      return callee_of(read) != member.func && member_of(callee_of(read)) != nullptr;
    });
  }

  /// The other operand, if the member's one value is its old one under `op`.
  static Expr term_under(const Member &member, Op op) {
    const Expr &value = member.values[0];
    const auto reads_own = [&](const Expr &e) {
      return std::ranges::count(find_all(e, Op::Reference), member.func, callee_of) > 0;
    };
    for (size_t side = 0; side < 2 && member.values.size() == 1 && value.op() == op && !value->strict; side++) {
      if (callee_of(value[side]) == member.func && !reads_own(value[1 - side])) {
        return value[1 - side];
      }
    }
    return {};
  }

  void take_term(Member &member) {
    const std::string &name = member.func->name;
    const auto reads_running = [&](const Expr &e) { return reads_others(member, e); };
    const Definition &start = member.func->definitions[0];
    if (reads_running(member.predicate) || std::ranges::any_of(start.values, [&](const Expr &value) {
          return reads_running(expand(*member.func, value));
        })) {
      editor_.refuse("the first value or the where() of ", name, " needs the final value of one of the reductions.");
    }
    if (std::ranges::none_of(member.values, reads_running)) {
      return;
    }
    const Expr term = term_under(member, Op::Add);
    const Expr first = start.values[0].op() == Op::Cast ? start.values[0][0] : start.values[0];
    if (!term.defined() || !term.type().is_float() || term->has_effects ||
        !(as_float(first) == 0.0 || is_constant(first, 0))) {
      editor_.refuse(name, " reads a running value, so it must be a sum of floats that starts from 0.");
    }
    const auto peak_term = [&](const Expr &read) {
      const Member *peak = member_of(callee_of(read));
      const Expr value = peak != nullptr ? term_under(*peak, Op::Max) : Expr();
      if (!value.defined() || reads_others(*peak, value) || value.type().bits() < 32) {
        return Expr();
      }
      return is_true(peak->predicate) ? value : select(peak->predicate, value, type_min(value.type()));
    };
    const auto refuse = [&](const std::string &why) { editor_.refuse("the term of ", name, " has ", why, '.'); };
    member.term = take_apart(term, conjuncts(member.predicate), {reads_running, peak_term, refuse});
  }

  void check_pivots() {
    for (Member &member : members_) {
      if (!member.term || !member.term->pivot.defined()) {
        continue;
      }
      measured_ = measured_ != nullptr ? measured_ : &member;
      const bool is_mean = member.term->repair.kind == Repair::Kind::Squares;
      if (member.term->pivot != measured_->term->pivot || member.term->repair.kind != measured_->term->repair.kind ||
          (is_mean && (member.variables != measured_->variables || member.predicate != measured_->predicate))) {
        editor_.refuse(member.func->name, " and ", measured_->func->name,
                       " are measured from different running values, and there can be only one.");
      }
    }
  }

  /// What all the members need to hold if a term is to count.
  Expr common_support() const {
    std::optional<std::vector<Expr>> common;
    for (const Member &member : members_) {
      std::vector<Expr> own = member.term ? member.term->support : conjuncts(member.predicate);
      if (const Expr peak = term_under(member, Op::Max); peak.defined()) {
        std::ranges::copy(finite_only_if(peak), std::back_inserter(own));
      }
      common = common.value_or(own);
      std::erase_if(*common, [&](const Expr &part) { return std::ranges::count(own, part) == 0; });
    }
    Expr all = boolean(true);
    for (const Expr &part : *common) {
      all = std::ranges::count(conjuncts(all), part) > 0 ? all : all && part;
    }
    return all;
  }

  void add_mean() {
    for (const Following role : {Following::Sum, Following::Count}) {
      const std::shared_ptr<FuncContents> func = make_func(leader_.name + (role == Following::Sum ? "_sum" : "_count"));
      const Expr term = role == Following::Sum ? measured_->term->pivot : 1;
      define(*func, *measured_->variables, {constant(term.type(), 0)});
      add_update(*func, {at_own_point(nullptr, *func) + term}, update_.reduction, measured_->predicate);
      add_follower(leader_, *func, role);
    }
  }

  Expr finish_of(const Member &member) const {
    const OnlineTerm &term = *member.term;
    const Expr own = at_own_point(member.func, *member.func), zero = constant(own.type(), 0);
    Expr sum = own;
    if (term.repair.kind == Repair::Kind::Squares) {
      const Centre mean = centre_of(leader_, [](const FuncContents &func) { return at_own_point(nullptr, func); });
      sum = repaired(term.repair, own, mean.value, term.origin, mean.count);
    }
    Expr scale = term.factor.defined() ? cast(own.type(), term.factor) : constant(own.type(), 1);
    scale = term.divisor.defined() ? scale / cast(own.type(), term.divisor) : scale;
    // With no terms the plain sum is 0, whatever its factor.
    return term.factor.defined() || term.divisor.defined() ? select(equal(sum, zero), zero, sum * scale)
           : sum != own                                    ? sum
                                                           : Expr();
  }

  void install() {
    update_.online.support = common_support();
    const bool has_mean = measured_ != nullptr && measured_->term->repair.kind == Repair::Kind::Squares;
    const FuncContents *peak = measured_ != nullptr && !has_mean ? callee_of(measured_->term->pivot) : nullptr;
    if (has_mean) {
      add_mean();
    }
    for (Member &member : members_) {
      FuncContents &func = *member.func;
      Definition &update = func.definitions[1];
      if (&func != &leader_) {
        for_each_part(func.definitions[0], [&](Expr &part) { part = substitute(part, member.renamed); });
        func.variables = update.args = *member.variables;
        update.reduction = update_.reduction;
        for (Definition &definition : func.definitions) {
          definition.schedule.loops = default_loops(func, definition);
        }
        add_follower(leader_, func, &func == peak ? Following::Peak : Following::Reduction);
      }
      update.values = member.values;
      update.predicate = member.predicate;
      update.domain.reset();
      update.ordered.reset();
      if (member.term) {
        update.values = {at_own_point(&func, func) + member.term->value};
        update.repair = member.term->repair;
        update.online.finish = finish_of(member);
      }
    }
    add_centre(leader_);
    add_weights(leader_);
  }

  FuncContents &leader_;
  Definition &update_;
  LoopEditor editor_;
  /// The leader is the first.
  std::deque<Member> members_;
  /// One whose terms are measured from a centre, if any is.
  const Member *measured_ = nullptr;
  std::unordered_map<const FuncContents *, bool> depends_;
  ExprMap<Expr> expanded_;
  ExprSet looked_at_;
};

} // namespace
} // namespace ir

Stage &Stage::online(const RVar &step, const std::vector<Func> &reductions) {
  ir::run_on_large_stack([&] { ir::OnlineBuilder(*this, step).build(reductions); });
  return *this;
}

Stage &Stage::online(const RVar &step) {
  return online(step, {});
}

} // namespace sylvite
