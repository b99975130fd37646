#include "lower/storage/fold_storage.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/intrinsics.h"
#include "ir/traverse.h"
#include "sylvite/runtime/abi.h"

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

/// A C function takes the elements that it is given to be evenly spaced, which they are not across a fold.
Stmt with_checks_on_descriptors(const Stmt &s, const std::unordered_map<uint64_t, Fold> &folds) {
  const auto *evaluate = s.as<Evaluate>();
  if (evaluate == nullptr) {
    return map_children(s, [&](const Stmt &child) { return with_checks_on_descriptors(child, folds); });
  }
  std::vector<Stmt> steps;
  for (const Expr &operand : evaluate->value->operands) {
    const bool is_array = intrinsic_of(operand) == Intrinsic::Descriptor && operand[0].op() == Op::Address;
    const auto fold = is_array ? folds.find(operand[0]->entity->id) : folds.end();
    for (size_t d = 0; fold != folds.end() && d < fold->second.factors.size(); d++) {
      if (const Expr &factor = fold->second.factors[d]; factor.defined()) {
        const Expr &first = operand[2 + 3 * d], &extent = operand[3 + 3 * d];
        steps.emplace_back(Assert{
            (first - fold->second.origin[d]) % factor + extent <= factor,
            sylvite_error_code_bad_extern_fold,
            {string_constant(concat("An extern stage needs ", operand[0]->entity->name, " from ")), first,
             string_constant(" to "), first + extent - 1,
             string_constant(concat(" in dimension ", d, ", which crosses a multiple of its fold factor, ")), factor}});
      }
    }
  }
  steps.push_back(s);
  return block(std::move(steps));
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
  module.body =
      rewrite(rewrite(with_checks_on_descriptors(module.body, folds), Op::Load, fold_access), Op::Address, fold_access);
}

} // namespace sylvite::ir
