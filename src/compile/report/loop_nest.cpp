// Pipeline::print_loop_nest: an outline of the statement that `build_loop_nests` makes.
#include <cstdio>

#include "compile/passes.h"
#include "ir/build.h"
#include "ir/intrinsics.h"
#include "ir/traverse.h"
#include "lang/program/snapshot.h"

namespace sylvite {

namespace ir {
namespace {

/// The line that a statement adds; empty if it adds none.
std::string heading_of(const Program &program, const Stmt &s) {
  if (const auto *realize = s.as<Realize>()) {
    const Function &function = program.functions[realize->function];
    return function.schedule.store == function.schedule.compute ? "" : concat("store ", function.name, ":");
  }
  if (const auto *produce = s.as<Produce>()) {
    return concat("produce ", produce->name, ":");
  }
  if (const auto *loop = s.as<For>()) {
    const std::string &name = loop->variable->entity->name;
    if (name.ends_with(outermost_loop) && loop->kind == LoopKind::Serial) {
      return {};
    }
    // The names of Funcs and of Vars may both have dots.
    size_t start = 0;
    for (const Function &function : program.functions) {
      start = name.starts_with(function.name + '.') ? std::max(start, function.name.size() + 1) : start;
    }
    std::optional<int64_t> extent = as_int(loop->extent);
    return concat(loop->kind == LoopKind::Serial ? "for" : concat(loop->kind), ' ', name.substr(start),
                  extent ? concat(" in [0, ", *extent - 1, "]") : "", ":");
  }
  if (const auto *store = s.as<Store>()) {
    return store->target->entity->name + "(...) = ...";
  }
  if (const auto *evaluate = s.as<Evaluate>(); evaluate && intrinsic_of(evaluate->value) == Intrinsic::ExternCall) {
    return evaluate->value[0]->entity->name + "(...)";
  }
  if (const auto *evaluate = s.as<Evaluate>(); evaluate && intrinsic_of(evaluate->value) == Intrinsic::Prefetch) {
    return concat("prefetch ", evaluate->value[0]->entity->name);
  }
  return {};
}

/// `above` is the line that the statement stands under.
void outline(const Program &program, const Stmt &s, size_t depth, const std::string &above, std::string &text) {
  if (const auto *branch = s.as<If>(); branch != nullptr && branch->else_case.defined()) {
    text += concat(std::string(2 * depth, ' '), "if ", branch->condition, ":\n");
    outline(program, branch->then_case, depth + 1, above, text);
    text += std::string(2 * depth, ' ') + "else:\n";
    outline(program, branch->else_case, depth + 1, above, text);
    return;
  }
  const std::string heading = heading_of(program, s);
  const bool is_new = !heading.empty() && (heading != above || s.kind() != StmtKind::Produce);
  if (is_new) {
    text += std::string(2 * depth, ' ') + heading + "\n";
  }
  for_each_child(
      s, [&](const Stmt &child) { outline(program, child, depth + (is_new ? 1 : 0), is_new ? heading : above, text); });
}

} // namespace
} // namespace ir

void Pipeline::print_loop_nest() const {
  ir::Snapshot source = ir::snapshot(*this);
  std::string text;
  ir::run_on_large_stack([&] {
    const Target any_schedule = get_host_target().with_feature(Target::CUDA);
    const ir::Module module = ir::lower(std::move(source.program), any_schedule, nullptr, "build_loop_nests");
    ir::outline(module.program, module.body, 0, "", text);
  });
  std::fputs(text.c_str(), stdout);
}

} // namespace sylvite
