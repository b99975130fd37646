// Ways to look at a kernel between two passes.
#pragma once

#include "compile/passes.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/program/snapshot.h"
#include "support/pipelines.h"

namespace sylvite::test {

/// The pipeline's last kernel, as it is after a pass.
inline ir::Launch kernel_after(const std::string &pass, const Func &output, const Target &target = gpu_target()) {
  const ir::Module module = ir::lower(ir::snapshot(output.pipeline()).program, target, nullptr, pass);
  ir::Launch last;
  ir::visit(module.body, [&](const ir::Stmt &s) {
    last = s.kind() == ir::StmtKind::Launch ? *s.as<ir::Launch>() : last;
    return true;
  });
  return last;
}

inline bool is_kept_barrier(const ir::Stmt &s) {
  return s.kind() == ir::StmtKind::Barrier && !s.as<ir::Barrier>()->is_elided;
}

inline void add_to_outline(const ir::Stmt &s, std::vector<std::string> &words) {
  auto add_once = [&](const std::string &word) {
    if (words.empty() || words.back() != word) {
      words.push_back(word);
    }
  };
  if (const auto *store = s.as<ir::Store>()) {
    add_once(store->target->entity->name);
  } else if (const auto *copy = s.as<ir::AsyncCopy>()) {
    add_once("copy:" + copy->destination->entity->name);
  } else if (const auto *wait = s.as<ir::Wait>()) {
    words.push_back("wait" + std::to_string(wait->pending));
  } else if (s.kind() == ir::StmtKind::Commit || is_kept_barrier(s)) {
    words.emplace_back(s.kind() == ir::StmtKind::Commit ? "commit" : "|");
  }
  const bool is_shown =
      s.kind() == ir::StmtKind::For &&
      (contains(s, [](const ir::Stmt &inner) { return is_kept_barrier(inner); }) || contains(s, ir::StmtKind::Commit));
  if (is_shown) {
    words.emplace_back("{");
  }
  ir::for_each_child(s, [&](const ir::Stmt &child) { add_to_outline(child, words); });
  if (is_shown) {
    words.emplace_back("}");
  }
}

/// A kernel's synchronization on one line, such as "copy:f commit wait0 | out": the Funcs that are stored to, a bar
/// for each barrier, and braces around each loop that synchronizes.
inline std::string outline(const Func &output, const Target &target = gpu_target(),
                           const std::string &pass = "elide_barriers") {
  std::vector<std::string> words;
  add_to_outline(kernel_after(pass, output, target).body, words);
  return ir::join(words, " ");
}

/// Undefined if the kernel allocates nothing of that name.
inline ir::Allocate allocation_of(const ir::Launch &kernel, const std::string &name) {
  ir::Allocate found;
  ir::visit(kernel.body, [&](const ir::Stmt &s) {
    const auto *allocate = s.as<ir::Allocate>();
    found = allocate != nullptr && allocate->array->name == name ? *allocate : found;
    return true;
  });
  return found;
}

} // namespace sylvite::test
