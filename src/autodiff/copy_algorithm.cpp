#include "autodiff/copy_algorithm.h"

#include <numeric>

namespace sylvite::ir {

namespace {

/// `copies` says what to read in the place of a Func, by its id.
Func copy_func(const FuncContents &func, size_t count, const std::string &name,
               const std::unordered_map<uint64_t, Func> &copies) {
  Func handle(func.types, func.dimensions, name);
  FuncContents &copy = contents_of(handle);
  copy.variables = func.variables;
  copy.is_image = func.is_image;
  copy.extern_name = func.extern_name;
  copy.frozen_because = "it is a copy";
  copy.schedule.dimensions.resize(func.dimensions);
  copy.schedule.storage_order.resize(func.dimensions);
  std::iota(copy.schedule.storage_order.begin(), copy.schedule.storage_order.end(), 0);
  const auto replacement = [&](const FuncContents *callee) -> const FuncContents * {
    const auto found = copies.find(callee->id);
    return callee == &func ? &copy : found != copies.end() ? &contents_of(found->second) : callee;
  };
  for (size_t i = 0; i < count; i++) {
    const Definition &original = func.definitions[i];
    Definition &definition = copy.definitions.emplace_back();
    definition.index = original.index;
    definition.args = original.args;
    definition.values = original.values;
    definition.reduction = original.reduction;
    definition.predicate = original.predicate;
    definition.schedule.loops = default_loops(copy, definition);
    for_each_part(definition, [&](Expr &part) { part = redirect_calls(&copy, part, replacement); });
  }
  return handle;
}

} // namespace

Func copy_definitions(const FuncContents &func, size_t count, const std::string &name) {
  return copy_func(func, count, name, {});
}

std::vector<Func> copy_algorithm(const std::vector<Func> &outputs) {
  std::vector<FuncContents *> originals;
  originals.reserve(outputs.size());
  for (const Func &output : outputs) {
    originals.push_back(&contents_of(output));
  }
  std::unordered_map<uint64_t, Func> copies;
  for (const FuncContents *func : producers_first(originals)) {
    copies.emplace(func->id, copy_func(*func, func->definitions.size(), func->name, copies));
  }
  std::vector<Func> copied;
  copied.reserve(outputs.size());
  for (const FuncContents *output : originals) {
    copied.push_back(copies.at(output->id));
  }
  return copied;
}

} // namespace sylvite::ir
