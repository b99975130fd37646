#include "lang/schedule/func_contents.h"

#include <algorithm>

#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

// A Func's id is followed by that of its Relative.
constexpr int ids_per_func = 2;

void join_family(FuncContents &func, FuncContents *head) {
  func.head = head;
  func.relative = std::make_shared<Relative>(&func);
  func.pipeline.outputs = {&func};
}

} // namespace

std::shared_ptr<FuncContents> make_func(const std::string &name) {
  auto func = std::make_shared<FuncContents>(name, reserve_ids(ids_per_func));
  func->self = func;
  join_family(*func, func.get());
  return func;
}

FuncContents &add_to_family(FuncContents &member, const std::string &name) {
  FuncContents &func =
      *member.head->family.emplace_back(std::make_unique<FuncContents>(name, reserve_ids(ids_per_func)));
  join_family(func, member.head);
  return func;
}

std::shared_ptr<FuncContents> share(const FuncContents &func) {
  return {func.head->self.lock(), const_cast<FuncContents *>(&func)};
}

sylvite::Stage handle_to(const FuncContents &func, Definition &definition) {
  auto stage = Access::make<sylvite::Stage>();
  Access::func(stage) = share(func);
  Access::definition(stage) = &definition;
  return stage;
}

void check_defined(const FuncContents &func, const char *action) {
  if (func.definitions.empty()) {
    user_error(func.name, " must be defined before ", action, ".");
  }
}

int dimension_of(const FuncContents &func, const Var &var, const char *directive) {
  check_defined(func, "its dimensions are scheduled");
  std::vector<std::string> names;
  for (const Expr &variable : func.variables) {
    if (variable == unwrap(var)) {
      return static_cast<int>(names.size());
    }
    names.push_back(variable->entity->name);
  }
  user_error(func.name, ".", directive, " names ", var.name(),
             ", which is not one of its dimensions. Those are: ", join(names), ".");
}

std::string stage_name(const FuncContents &func, const Definition &definition) {
  return definition.index == 0 ? func.name : concat(func.name, ".update(", definition.index - 1, ")");
}

std::vector<std::string> loop_names(const StageSchedule &schedule) {
  std::vector<std::string> names;
  names.reserve(schedule.loops.size());
  for (const Loop &loop : schedule.loops) {
    names.push_back(loop.name == outermost_loop ? "Var::outermost()" : loop.name);
  }
  return names;
}

void make_output_buffers(FuncContents &func) {
  if (func.dimensions == AnyDims) {
    return;
  }
  for (size_t i = func.output_buffers.size(); i < func.types.size(); i++) {
    const std::string name = func.types.size() == 1 ? func.name : concat(func.name, ".", i);
    func.output_buffers.push_back(make_parameter(Binding::Kind::Output, name, func.types[i], func.dimensions));
  }
}

FuncContents *callee_of(const Expr &node) {
  if (node.op() != Op::Reference) {
    return nullptr;
  }
  const auto *relative = entity_as<Relative>(node);
  return relative != nullptr ? relative->func : const_cast<FuncContents *>(entity_as<FuncContents>(node));
}

Expr call_func(const FuncContents *caller, const FuncContents &callee, std::vector<Expr> coordinates, size_t element) {
  const bool is_related = caller != nullptr && caller->head == callee.head;
  return make_node(Op::Reference, callee.types[element], std::move(coordinates), element,
                   is_related ? callee.relative : share(callee));
}

Expr redirect_calls(const FuncContents *caller, const Expr &e, Callback<const FuncContents *(FuncContents *)> choose) {
  return rewrite(e, Op::Reference, [&](const Expr &node) {
    FuncContents *callee = callee_of(node);
    return callee != nullptr ? call_func(caller, *choose(callee), node->operands, node->payload) : node;
  });
}

std::vector<Definition *> all_definitions(FuncContents &func) {
  std::vector<Definition *> found;
  found.reserve(func.definitions.size());
  for (Definition &definition : func.definitions) {
    found.push_back(&definition);
  }
  for (size_t i = 0; i < found.size(); i++) {
    for (SpecializedDefinition &specialization : found[i]->specializations) {
      found.push_back(&specialization.definition);
    }
  }
  return found;
}

std::vector<FuncContents *> callees_of(FuncContents &func) {
  std::vector<FuncContents *> callees;
  std::unordered_set<FuncContents *> seen{&func, nullptr};
  for (Definition *definition : all_definitions(func)) {
    for_each_part(*definition, [&](const Expr &part) {
      for (const Expr &reference : find_all(part, Op::Reference)) {
        if (FuncContents *callee = callee_of(reference); seen.insert(callee).second) {
          callees.push_back(callee);
        }
      }
    });
  }
  return callees;
}

FuncContents &leader_of(const FuncContents &func) {
  if (func.role && func.leader.expired()) {
    user_error(func.name, " runs online in the loops of a Func that no longer exists. Keep a handle to that one.");
  }
  return func.role ? *func.leader.lock() : const_cast<FuncContents &>(func);
}

FuncContents *resolve_call(const FuncContents &caller, FuncContents *callee) {
  // A running value cannot pass through a wrapper.
  if (callee->role && &leader_of(*callee) == &leader_of(caller)) {
    return callee;
  }
  while (callee != &caller && callee != caller.wrapped && callee->global_wrapper != nullptr) {
    callee = callee->global_wrapper;
  }
  return callee;
}

std::vector<FuncContents *> producers_first(const std::vector<FuncContents *> &outputs) {
  struct Step {
    FuncContents *func;
    bool producers_are_done;
  };
  std::vector<Step> waiting;
  for (size_t i = outputs.size(); i-- > 0;) {
    waiting.push_back({outputs[i], false});
  }
  std::vector<FuncContents *> order;
  std::unordered_set<FuncContents *> seen;
  while (!waiting.empty()) {
    const auto [func, producers_are_done] = waiting.back();
    waiting.pop_back();
    if (producers_are_done) {
      order.push_back(func);
    } else if (seen.insert(func).second) {
      waiting.push_back({func, true});
      const std::vector<FuncContents *> callees = callees_of(*func);
      for (size_t i = callees.size(); i-- > 0;) {
        FuncContents *callee = resolve_call(*func, callees[i]);
        waiting.push_back({&leader_of(*callee) == &leader_of(*func) ? callee : &leader_of(*callee), false});
      }
      for (size_t i = func->followers.size(); i-- > 0;) {
        waiting.push_back({func->followers[i].get(), false});
      }
    }
  }
  return order;
}

} // namespace sylvite::ir
