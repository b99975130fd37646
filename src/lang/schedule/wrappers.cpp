// Func::in, Func::clone_in and Func::cache_write.
#include <algorithm>

#include "lang/online/group.h"
#include "lang/schedule/func_contents.h"

namespace sylvite {

using ir::contents_of;
using ir::Definition;
using ir::FuncContents;
using ir::user_error;

namespace {

enum class WrapperKind { Wrapper, Clone };

void redirect(FuncContents &func, ir::Callback<const FuncContents *(FuncContents *)> choose) {
  for (Definition *definition : all_definitions(func)) {
    for_each_part(*definition, [&](ir::Expr &part) { part = redirect_calls(&func, part, choose); });
    definition->domain.reset();
  }
  func.edits.note();
}

FuncContents &make_wrapper(FuncContents &func, const std::string &name) {
  FuncContents &wrapper = add_to_family(func, name);
  std::vector<ir::Expr> values;
  values.reserve(func.types.size());
  for (size_t i = 0; i < func.types.size(); i++) {
    values.push_back(call_func(nullptr, func, func.variables, i));
  }
  define(wrapper, func.variables, std::move(values));
  wrapper.wrapped = &func;
  wrapper.frozen_because = "it is a wrapper";
  return wrapper;
}

FuncContents &make_clone(FuncContents &func, const std::string &name) {
  FuncContents &clone = add_to_family(func, name);
  clone.types = func.types;
  clone.dimensions = func.dimensions;
  clone.variables = func.variables;
  clone.definitions = func.definitions;
  clone.schedule = func.schedule;
  clone.compute = func.compute;
  clone.store = func.store;
  clone.hoist = func.hoist;
  clone.wrapped = func.wrapped;
  clone.extern_name = func.extern_name;
  clone.frozen_because = "it is a clone";
  make_output_buffers(clone);
  redirect(clone, [&](FuncContents *callee) { return callee == &func ? &clone : callee; });
  return clone;
}

/// Whether a call that names `callee` would read `func`, were it not for the global wrappers of `func`.
bool reaches(const FuncContents &caller, const FuncContents *callee, const FuncContents &func) {
  while (callee != &func && callee != &caller && callee != caller.wrapped && callee->global_wrapper != nullptr) {
    callee = callee->global_wrapper;
  }
  return callee == &func && &caller != &func;
}

/// On each path down from the consumer, the first Func that reads `func`.
std::vector<FuncContents *> nearest_callers(FuncContents &consumer, const FuncContents &func) {
  std::vector<FuncContents *> found;
  std::unordered_set<const FuncContents *> seen{&consumer, &func};
  for (std::vector<FuncContents *> waiting{&consumer}; !waiting.empty();) {
    FuncContents &caller = *waiting.back();
    waiting.pop_back();
    for (const auto &follower : caller.followers) {
      if (seen.insert(follower.get()).second) {
        waiting.push_back(follower.get());
      }
    }
    const std::vector<FuncContents *> callees = callees_of(caller);
    if (std::any_of(callees.begin(), callees.end(),
                    [&](FuncContents *callee) { return reaches(caller, callee, func); })) {
      found.push_back(&caller);
      continue;
    }
    for (FuncContents *callee : callees) {
      if (FuncContents *next = resolve_call(caller, callee); seen.insert(next).second) {
        waiting.push_back(next);
      }
    }
  }
  return found;
}

/// What an earlier call made for exactly these consumers; null if none of them has anything yet.
FuncContents *existing_wrapper(const FuncContents &func, const std::vector<Func> &consumers, WrapperKind kind,
                               const char *directive) {
  const auto wrapper_for = [&](const Func &consumer) {
    const auto found = func.custom_wrappers.find(contents_of(consumer).id);
    return found == func.custom_wrappers.end() ? nullptr : found->second;
  };
  FuncContents *wrapper = wrapper_for(consumers[0]);
  for (const Func &consumer : consumers) {
    if (wrapper_for(consumer) != wrapper) {
      user_error(func.name, ".", directive, " cannot give ", consumers[0].name(), " and ", consumer.given_name(),
                 " one wrapper, because an earlier call gave one of them another. List them together the first time.");
    }
  }
  if (wrapper != nullptr && (wrapper->wrapped == &func) != (kind == WrapperKind::Wrapper)) {
    user_error(func.name, ".", directive, " cannot apply to ", consumers[0].name(), ", which already reads ",
               wrapper->name, " instead. Call ", directive, " on that.");
  }
  return wrapper;
}

Func wrap_for(FuncContents &func, const std::vector<Func> &consumers, WrapperKind kind) {
  const char *directive = kind == WrapperKind::Wrapper ? "in" : "clone_in";
  check_defined(func, "it is wrapped or cloned");
  if (func.role || (kind == WrapperKind::Clone && !func.followers.empty())) {
    user_error(func.name, " is part of an online reduction, and cannot take ", directive,
               " for some consumers. Use in().");
  }
  if (consumers.empty()) {
    user_error(func.name, ".", directive, " was given an empty list of consumers.");
  }
  if (FuncContents *existing = existing_wrapper(func, consumers, kind, directive)) {
    return handle_to(*existing);
  }
  std::vector<FuncContents *> callers;
  for (const Func &consumer : consumers) {
    const std::vector<FuncContents *> found = nearest_callers(contents_of(consumer), func);
    if (found.empty()) {
      user_error(func.name, ".", directive, "(", consumer.given_name(), ") has nothing to apply to, because ",
                 consumer.given_name(), " does not read ", func.name,
                 ". Define the consumer first, and name one that does.");
    }
    callers.insert(callers.end(), found.begin(), found.end());
  }

  const std::string name = ir::concat(func.name, "_", directive, "_", consumers[0].name());
  FuncContents &wrapper = kind == WrapperKind::Wrapper ? make_wrapper(func, name) : make_clone(func, name);
  for (FuncContents *caller : callers) {
    redirect(*caller, [&](FuncContents *callee) { return reaches(*caller, callee, func) ? &wrapper : callee; });
  }
  for (const Func &consumer : consumers) {
    callers.push_back(&contents_of(consumer));
  }
  for (FuncContents *caller : callers) {
    func.custom_wrappers.emplace(caller->id, &wrapper);
    if (caller->frozen_because == nullptr) {
      caller->frozen_because = "in() or clone_in() has already rewritten its reads";
    }
  }
  return handle_to(wrapper);
}

} // namespace

Func Func::in() const {
  check_defined(*contents_, "it is wrapped or cloned");
  if (contents_->global_wrapper == nullptr) {
    contents_->global_wrapper = &make_wrapper(*contents_, given_name() + "_in");
    wrap_followers(*contents_, *contents_->global_wrapper);
    contents_->edits.note();
  }
  return handle_to(*contents_->global_wrapper);
}

Func Func::cache_write() {
  FuncContents &func = *contents_;
  check_defined(func, "its definitions are moved");
  if (func.is_image || !func.extern_name.empty() || func.role || !func.followers.empty() || func.wrapped != nullptr) {
    user_error(func.name, ".cache_write: an image, an extern stage, a wrapper or an online reduction has no ",
               "definitions that could move. Use in(), or call this before online.");
  }
  if (std::ranges::any_of(func.definitions, &Definition::is_scheduled)) {
    user_error(func.name, ".cache_write: its loops have been scheduled. Call this first.");
  }
  if (std::ranges::any_of(func.definitions[0].values,
                          [](const auto &e) { return contains_op(e, ir::Op::Undefined); })) {
    user_error(func.name, ".cache_write: it starts from undef, so a copy would overwrite the points that it keeps.");
  }
  const std::shared_ptr<FuncContents> source = ir::make_func(func.name + "_source");
  define(*source, func.variables, ir::unwrap(values().as_vector(), func.name));
  source->definitions = func.definitions;
  source->frozen_because = "cache_write has made it";
  redirect(*source, [&](FuncContents *callee) { return callee == &func ? source.get() : callee; });
  func.definitions.resize(1);
  for (size_t i = 0; i < func.types.size(); i++) {
    func.definitions[0].values[i] = call_func(&func, *source, func.variables, i);
  }
  func.frozen_because = "cache_write has moved its definitions";
  func.edits.note();
  return handle_to(*source);
}

Func Func::in(const Func &consumer) const {
  return in(std::vector<Func>{consumer});
}
Func Func::in(const std::vector<Func> &consumers) const {
  return wrap_for(*contents_, consumers, WrapperKind::Wrapper);
}
Func Func::clone_in(const Func &consumer) const {
  return clone_in(std::vector<Func>{consumer});
}
Func Func::clone_in(const std::vector<Func> &consumers) const {
  return wrap_for(*contents_, consumers, WrapperKind::Clone);
}

} // namespace sylvite
