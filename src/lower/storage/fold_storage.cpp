#include "lower/storage/fold_storage.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

struct Fold {
  /// For each dimension: the factor, if there is one, and the coordinate that goes to index 0.
  std::vector<Expr> factors, origin;
};

/// A point that the first iteration reads. Counted from there, the indices of unrolled loops are constants, as those of
/// registers must be. Any origin gives the same values.
std::vector<Expr> first_point_read(const Realize &realize) {
  ExprMap<Expr> starts;
  ExprSet names;
  std::vector<Expr> point(realize.folds.size(), 0);
  visit(realize.body, [&](const Stmt &s) {
    if (const auto *loop = s.as<For>()) {
      starts.emplace(loop->variable, 0);
    } else if (const auto *let = s.as<Let>()) {
      names.insert(let->variable);
    } else if (const auto *store = s.as<Store>()) {
      for (const Expr &read : find_all(store->value, Op::Load)) {
        for (size_t d = 0; d < point.size() && read.array() == realize.arrays[0]; d++) {
          if (!read[d]->reads_memory && !read[d]->has_effects && !uses_any(read[d], names)) {
            point[d] = substitute(without(read[d], Op::Likely), starts);
          }
        }
      }
    }
    return true;
  });
  return point;
}

} // namespace

void fold_storage(Module &module) {
  std::unordered_map<uint64_t, Fold> folds;
  visit(module.body, [&](const Stmt &s) {
    if (const auto *realize = s.as<Realize>(); realize && std::ranges::any_of(realize->folds, &Expr::defined)) {
      Fold fold{realize->folds, std::vector<Expr>(realize->folds.size(), 0)};
      if (realize->arrays[0]->memory == MemoryType::Register) {
        fold.origin = first_point_read(*realize);
      }
      for (const ArrayRef &array : realize->arrays) {
        folds[array->id] = fold;
      }
    }
    return true;
  });
  if (folds.empty()) {
    return;
  }
  auto fold_access = [&](const Expr &access) {
    auto found = folds.find(access->entity->id);
    if (found == folds.end()) {
      return access;
    }
    const auto &[factors, origin] = found->second;
    std::vector<Expr> indices(indices_of(access).begin(), indices_of(access).end());
    for (size_t d = 0; d < indices.size(); d++) {
      indices[d] = factors[d].defined() ? (indices[d] - origin[d]) % factors[d] : indices[d];
    }
    return with_indices(access, std::move(indices));
  };
  module.body = rewrite(rewrite(module.body, Op::Load, fold_access), Op::Address, fold_access);
}

} // namespace sylvite::ir
