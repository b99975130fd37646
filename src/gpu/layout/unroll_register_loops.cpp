#include "gpu/layout/unroll_register_loops.h"

#include <ranges>

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {
namespace {

class RegisterLoopMarker {
public:
  Stmt mark(const Stmt &s) {
    if (const auto *allocate = s.as<Allocate>();
        allocate != nullptr && allocate->array->memory == MemoryType::Register) {
      is_shared_by_lanes_[allocate->array->id] = allocate->is_shared_by_lanes;
    }
    for_each_child(s, [](const Stmt &) {}, [&](const Expr &e) { note_accesses(e, s); });
    const Analyzer::Scope known = analyzer_.enter(s);
    Stmt result = map_children(s, [&](const Stmt &child) { return mark(child); });
    if (const auto *let = s.as<Let>(); let != nullptr && indexing_.contains(let->variable)) {
      note_index(let->value);
    }
    const auto *loop = result.as<For>();
    if (loop == nullptr || indexing_.erase(loop->variable) == 0 || loop->kind != LoopKind::Serial ||
        analyzer_.range(loop->extent).max.value_or(INT32_MAX) > most_steps) {
      return result;
    }
    return For{loop->variable, loop->extent, LoopKind::Unrolled, loop->body};
  }

private:
  /// A thread has no more registers than this for a loop to visit.
  static constexpr int most_steps = 256;

  void note_accesses(const Expr &e, const Stmt &s) {
    for (const Expr &access : is_shared_by_lanes_.empty() ? std::vector<Expr>() : find_all(e, Op::Load)) {
      // A shuffle can read at any index.
      const bool is_write = s.as<Store>() != nullptr && access == s.as<Store>()->target;
      if (const auto found = is_shared_by_lanes_.find(access->entity->id);
          found != is_shared_by_lanes_.end() && (is_write || !found->second)) {
        std::ranges::for_each(indices_of(access), [&](const Expr &index) { note_index(index); });
      }
    }
  }

  void note_index(const Expr &index) {
    std::ranges::copy(find_all(index, Op::Variable), std::inserter(indexing_, indexing_.end()));
  }

  Analyzer analyzer_;
  /// For each Register Array, by id.
  std::unordered_map<uint64_t, bool> is_shared_by_lanes_;
  /// The variables that the indices of those depend on.
  ExprSet indexing_;
};

} // namespace

void unroll_register_loops(Module &module) {
  module.body = map_launches(module.body, [](const Launch &launch) { return RegisterLoopMarker().mark(launch); });
}

} // namespace sylvite::ir
