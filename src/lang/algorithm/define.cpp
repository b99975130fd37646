// Checks a definition and adds it to its Func.
#include <algorithm>
#include <numeric>

#include "ir/traverse.h"
#include "lang/algorithm/random.h"
#include "lang/algorithm/scatter.h"
#include "lang/program/limits.h"
#include "lang/schedule/func_contents.h"

namespace sylvite::ir {

namespace {

/// The variables and Funcs that a definition uses.
struct Uses {
  std::vector<Expr> pure_variables, calls;
  std::shared_ptr<Domain> domain;

  void add(const Expr &e, const std::string &stage) {
    visit(e, [&](const Expr &node) {
      if (is_pure_variable(node)) {
        pure_variables.push_back(node);
      } else if (callee_of(node) != nullptr) {
        calls.push_back(node);
      } else if (const auto *rvar = entity_as<DomainVariable>(node)) {
        if (domain && domain != rvar->domain) {
          user_error(stage, " uses two RDoms, ", domain->name, " and ", rvar->domain->name,
                     ". Make them one RDom with the dimensions of both, or reduce over one with sum(r, ...).");
        }
        domain = rvar->domain;
      }
      return node->entity_mask != 0;
    });
  }
};

std::vector<Type> types_of(const std::vector<Expr> &values) {
  std::vector<Type> types;
  types.reserve(values.size());
  for (const Expr &value : values) {
    types.push_back(value.type());
  }
  return types;
}

void check_pure_signature(const FuncContents &func, const std::vector<Expr> &args, const std::vector<Expr> &values) {
  limits::check_dimensions(func.name, std::ssize(args));
  if (values.size() > limits::tuple_elements) {
    user_error(func.name, " cannot have ", values.size(), " tuple elements. The limit is ", limits::tuple_elements,
               ". Make them the points of one more dimension.");
  }
  for (auto arg = args.begin(); arg != args.end(); ++arg) {
    if (!is_pure_variable(*arg)) {
      user_error("Coordinate ", arg - args.begin(), " in the first definition of ", func.name, " is not a Var. Define ",
                 func.name, " over Vars first; an update may then store at any coordinates.");
    }
    if (std::find(args.begin(), arg, *arg) != arg) {
      user_error("The first definition of ", func.name, " has the Var ", (*arg)->entity->name,
                 " twice. Each dimension needs a Var of its own.");
    }
    if ((*arg)->entity->name == outermost_loop) {
      user_error(func.name, " cannot be defined over Var::outermost(), which only names a loop.");
    }
  }
  if (func.dimensions != AnyDims && func.dimensions != static_cast<int>(args.size())) {
    user_error(func.name, " was declared with ", func.dimensions, " dimensions, but is defined with ", args.size(),
               ".");
  }
  if (!func.types.empty() && func.types != types_of(values)) {
    user_error(func.name, " was declared as (", join(func.types), "), but is defined as (", join(types_of(values)),
               ").");
  }
}

void check_update_signature(const FuncContents &func, const std::string &stage, const std::vector<Expr> &values) {
  if (const char *reason = func.frozen_because) {
    user_error(func.name, " cannot be updated, because ", reason, ". Add the update before that, or make a new Func.");
  }
  if (func.types != types_of(values)) {
    user_error(stage, " has the type (", join(types_of(values)), "), but ", func.name, " was first defined as (",
               join(func.types), "). Cast one to the other's type.");
  }
}

/// Each point along a pure dimension must be updated apart from the others.
void check_pure_variables(const FuncContents &func, const std::vector<Expr> &variables, const Definition &definition,
                          const Uses &uses) {
  const std::string stage = stage_name(func, definition);
  for (const Expr &variable : uses.pure_variables) {
    const auto d = static_cast<size_t>(std::find(variables.begin(), variables.end(), variable) - variables.begin());
    const std::string &name = variable->entity->name;
    if (d == variables.size()) {
      user_error("The definition of ", stage, " uses the Var ", name, ", which is not one of the dimensions of ",
                 func.name, " (", join(variables), ").",
                 Var::is_implicit(name) ? " Put the placeholder _ on the left too." : "");
    }
    if (definition.args[d] != variable) {
      user_error(stage, " uses the Var ", name, ", so its coordinate ", d, " on the left must be ", name,
                 " alone. To loop over other coordinates, use an RDom.");
    }
  }
  for (const Expr &call : uses.calls) {
    for (size_t d = 0; callee_of(call) == &func && d < variables.size(); d++) {
      if (definition.args[d] == variables[d] && call[d] != variables[d]) {
        user_error(stage, " is pure in ", variables[d], ", so each read of ", func.name, " in it must have ",
                   variables[d], " alone as coordinate ", d,
                   ". To read other points, loop over that dimension with an RDom.");
      }
    }
  }
}

void check_loop_names(const std::string &stage, const std::vector<Loop> &loops) {
  std::set<std::string> names;
  for (const Loop &loop : loops) {
    if (!names.insert(loop.name).second) {
      user_error(stage, " has both a Var and an RVar called ", loop.name, ". Rename one of them.");
    }
  }
}

void set_signature(FuncContents &func, const Definition &definition) {
  func.variables = definition.args;
  func.types = types_of(definition.values);
  func.dimensions = static_cast<int>(definition.args.size());
  func.schedule.dimensions.resize(func.dimensions);
  func.schedule.storage_order.resize(func.dimensions);
  std::iota(func.schedule.storage_order.begin(), func.schedule.storage_order.end(), 0);
  make_output_buffers(func);
}

} // namespace

std::vector<Loop> default_loops(const FuncContents &func, const Definition &definition) {
  std::vector<Loop> loops;
  loops.reserve(definition.reduction.size() + definition.args.size() + 1);
  for (const ReductionVariable &rvar : definition.reduction) {
    loops.push_back({.name = rvar.variable->entity->name, .is_reduction = true});
  }
  for (size_t d = 0; d < definition.args.size(); d++) {
    if (definition.index == 0 || definition.args[d] == func.variables[d]) {
      loops.push_back({.name = definition.args[d]->entity->name});
    }
  }
  loops.push_back({.name = outermost_loop});
  return loops;
}

Definition &define(FuncContents &func, std::vector<Expr> args, std::vector<Expr> values,
                   const std::shared_ptr<Domain> &domain) {
  Definition definition;
  definition.index = static_cast<int>(func.definitions.size());
  const bool is_pure = definition.index == 0;
  const std::string stage = stage_name(func, definition);
  if (is_pure) {
    check_pure_signature(func, args, values);
  } else {
    check_update_signature(func, stage, values);
    args = checked_coordinates(std::move(args), func.dimensions, func.name);
  }
  definition.args = std::move(args);
  definition.values = std::move(values);
  expand_scatter(func, definition);

  Uses uses;
  uses.domain = domain;
  for_each_part(definition, [&](const Expr &part) { uses.add(part, stage); });
  if (uses.domain) {
    if (is_pure) {
      user_error("The first definition of ", func.name, " uses the RDom ", uses.domain->name,
                 ". Only an update can: write += or sum(), or define a starting value first.");
    }
    definition.domain = uses.domain;
    definition.reduction = uses.domain->variables;
    definition.predicate = uses.domain->predicate;
    uses.add(definition.predicate, stage);
    if (has_scatter(definition.predicate)) {
      user_error("The predicate of the RDom ", uses.domain->name,
                 " uses scatter or gather, which only an update's coordinates and values can.");
    }
  }
  check_pure_variables(func, is_pure ? definition.args : func.variables, definition, uses);
  definition.schedule.loops = default_loops(func, definition);
  check_loop_names(stage, definition.schedule.loops);

  // Nothing fails from here on. Freezing what is read keeps the graph of Funcs free of cycles.
  bool reads_family = false;
  for (const Expr &call : uses.calls) {
    FuncContents *callee = callee_of(call);
    reads_family = reads_family || callee->head == func.head;
    if (callee != &func && callee->frozen_because == nullptr) {
      callee->frozen_because = "the definition of another Func already uses it";
    }
  }
  if (uses.domain) {
    uses.domain->is_used = true;
  }
  for_each_part(definition, [&](Expr &part) {
    part = uses.domain ? with_bare_rvars(part) : part;
    part = reads_family ? redirect_calls(&func, part, [](FuncContents *callee) { return callee; }) : part;
  });
  draw_random_numbers(definition);
  if (is_pure) {
    set_signature(func, definition);
  }
  func.edits.note();
  return func.definitions.emplace_back(std::move(definition));
}

} // namespace sylvite::ir
