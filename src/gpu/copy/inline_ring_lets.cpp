#include "gpu/copy/inline_ring_lets.h"

#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// The rings that are allocated around a statement, by id.
struct OpenRings {
  std::unordered_set<uint64_t> all = {};
  /// Those with a loop in between.
  std::unordered_set<uint64_t> stepping = {};
  bool in_kernel = false;
};

Stmt without_ring_lets(const Stmt &s, OpenRings rings) {
  if (const auto *allocate = s.as<Allocate>(); allocate != nullptr && rings.in_kernel) {
    if (allocate->ring_slots > 0 || allocate->is_async) {
      rings.all.insert(allocate->array->id);
    }
  } else if (const auto *loop = s.as<For>()) {
    rings.in_kernel = rings.in_kernel || loop->kind == LoopKind::GPUBlock;
    rings.stepping = rings.all;
  } else if (const auto *let = s.as<Let>(); let != nullptr && !rings.stepping.empty()) {
    auto fills_ring = [&](const Stmt &inner) {
      return inner.as<Produce>() != nullptr && rings.stepping.contains(inner.as<Produce>()->arrays[0]->id);
    };
    if (contains(let->body, fills_ring)) {
      return without_ring_lets(substitute(let->body, {{let->variable, let->value}}), std::move(rings));
    }
  }
  return map_children(s, [&](const Stmt &child) { return without_ring_lets(child, rings); });
}

} // namespace

void inline_ring_lets(Module &module) {
  module.body = without_ring_lets(module.body, {});
}

} // namespace sylvite::ir
