// What Func, Stage and LoopLevel handles point to.
#pragma once

#include <deque>
#include <list>
#include <set>

#include "lang/program/parameter.h"
#include "lang/program/pipeline_contents.h"
#include "sylvite/func.h"

namespace sylvite::ir {

struct LevelContents {
  /// Empty until it is set.
  std::optional<Level::Kind> kind;
  /// By id, since a producer must not own its consumer.
  uint64_t func_id = 0;
  std::string func_name, loop;
  bool is_rvar = false;
  int stage = -1;
  Edits edits;
};

struct SpecializedDefinition;

/// How an online sum changes when the centre that its terms are measured from moves.
struct Repair {
  enum class Kind : uint8_t { None, Exponential, Squares };
  Kind kind = Kind::None;
  /// Its terms have the factor function((value - centre) * rate).
  MathFunction function = MathFunction::Exp;
  Expr rate = {};
};

/// Like a Program's Stage, but with References in place of Loads. Its RVars are bare, and its References to members of
/// its Func's own family are Relatives.
struct Definition {
  /// 0 for the pure definition.
  int index = 0;
  std::vector<Expr> args, values;
  std::vector<ReductionVariable> reduction;
  Expr predicate = boolean(true);
  /// The RDom that those two were copied from, so that `update_value` can give its RVars back.
  std::weak_ptr<Domain> domain;
  StageSchedule schedule;
  /// From `compute_with`: the stage and the loop that go into the schedule's `shared_loops`.
  std::shared_ptr<LevelContents> computed_with;
  /// From `online`.
  OnlineParts online;
  Repair repair;
  /// From `atomic(true)`.
  bool is_vouched_for = false;
  bool is_scheduled = false;
  /// A list, since Stage handles point into it.
  std::list<SpecializedDefinition> specializations;
  /// A cache for `ordered_rvars`.
  mutable std::optional<std::set<std::string>> ordered;
};

struct SpecializedDefinition {
  Expr condition;
  Definition definition;
  std::optional<std::string> failure;
};

/// A Func and its wrappers and clones are one family. They refer to each other, so the first owns the rest, and any
/// handle or Reference to a member keeps the whole family alive.
struct FuncContents : Entity {
  using Entity::Entity;

  /// What `Func::name` gives. Only a Func that the user named has one.
  std::shared_ptr<const std::string> claimed_name;

  /// Before the definition, what it is required to have, if anything.
  std::vector<Type> types;
  int dimensions = AnyDims;
  std::vector<Expr> variables;
  std::deque<Definition> definitions;
  std::vector<std::shared_ptr<ParameterContents>> output_buffers;
  /// Why it can take no more updates; null while it can.
  std::atomic<const char *> frozen_because = nullptr;
  /// Whether it only reads an ImageParam.
  bool is_image = false;
  /// The C function that computes it, if one does.
  std::string extern_name;

  /// The levels in here are not used: those below are, and null means the default.
  FunctionSchedule schedule;
  std::shared_ptr<LevelContents> compute, store, hoist;
  std::vector<std::string> trace_tags;

  std::vector<std::shared_ptr<FuncContents>> followers;
  /// Set for a follower, whose leader has it among its `followers`.
  std::optional<Following> role;
  std::weak_ptr<FuncContents> leader;

  FuncContents *head = nullptr;
  /// These two are set in the head only.
  std::weak_ptr<FuncContents> self;
  std::vector<std::unique_ptr<FuncContents>> family;
  EntityRef relative;
  /// What a wrapper reads.
  FuncContents *wrapped = nullptr;
  FuncContents *global_wrapper = nullptr;
  /// Wrappers and clones, by the id of their consumer.
  std::map<uint64_t, FuncContents *> custom_wrappers;

  Edits edits;
  PipelineContents pipeline;
};

/// Names a Func without owning it.
struct Relative : Entity {
  explicit Relative(FuncContents *func) : Entity(func->name, func->id + 1), func(func) {}
  FuncContents *func;
};

std::shared_ptr<FuncContents> make_func(const std::string &name);
/// An undefined Func in the family of `member`.
FuncContents &add_to_family(FuncContents &member, const std::string &name);
std::shared_ptr<FuncContents> share(const FuncContents &func);

inline FuncContents &contents_of(const Func &func) {
  return *Access::contents(func);
}
inline Func handle_to(const FuncContents &func) {
  return Access::make<Func>(share(func));
}
sylvite::Stage handle_to(const FuncContents &func, Definition &definition);

/// Throws unless the Func is defined. `action` completes "f must be defined before ...".
void check_defined(const FuncContents &func, const char *action);
/// The index of the dimension that has this Var.
int dimension_of(const FuncContents &func, const Var &var, const char *directive);
/// `f` or `f.update(0)`.
std::string stage_name(const FuncContents &func, const Definition &definition);
std::vector<std::string> loop_names(const StageSchedule &schedule);

/// Gives the Func its `output_buffers`, once its types and dimensions are known.
void make_output_buffers(FuncContents &func);

/// The Func that a node reads; null unless it is a Reference to a Func.
FuncContents *callee_of(const Expr &node);
/// A Reference to `callee`, as `caller` may store it; with a null `caller`, as a user may hold it.
Expr call_func(const FuncContents *caller, const FuncContents &callee, std::vector<Expr> coordinates, size_t element);
/// Makes each Reference to a Func read `choose(callee)` instead, in the form that `caller` may store.
Expr redirect_calls(const FuncContents *caller, const Expr &e, Callback<const FuncContents *(FuncContents *)> choose);

/// Calls `on_expr` on the arguments, values, predicate and online parts, without those of the specializations.
template <class AnyDefinition, class OnExpr>
void for_each_part(AnyDefinition &definition, const OnExpr &on_expr) {
  for (auto &arg : definition.args) {
    on_expr(arg);
  }
  for (auto &value : definition.values) {
    on_expr(value);
  }
  on_expr(definition.predicate);
  for (auto *part : {&definition.online.repair, &definition.online.finish, &definition.online.support}) {
    if (part->defined()) {
      on_expr(*part);
    }
  }
}

/// Each definition of the Func, and each specialization of one.
std::vector<Definition *> all_definitions(FuncContents &func);
/// The other Funcs that the definitions name, in order of first use and before any global wrapper is applied.
std::vector<FuncContents *> callees_of(FuncContents &func);
/// What `caller` reads when it names `callee`: that, or the last of its chain of global wrappers.
FuncContents *resolve_call(const FuncContents &caller, FuncContents *callee);
/// The leader of a follower, and otherwise the Func itself.
FuncContents &leader_of(const FuncContents &func);
/// These Funcs and all that they read, through their wrappers, each after its producers. A leader comes after its
/// followers, and before all else that reads them.
std::vector<FuncContents *> producers_first(const std::vector<FuncContents *> &outputs);

/// Checks and adds the pure definition, or else an update. `args` has no placeholder.
/// An update loops over the RDom that it uses, or over `domain` even if it does not use it.
Definition &define(FuncContents &func, std::vector<Expr> args, std::vector<Expr> values,
                   const std::shared_ptr<Domain> &domain = nullptr);
/// The loops that a definition starts with: its RVars, inside its pure Vars.
std::vector<Loop> default_loops(const FuncContents &func, const Definition &definition);

} // namespace sylvite::ir
