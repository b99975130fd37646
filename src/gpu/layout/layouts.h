// The layouts of the Arrays in a Module, and the ways in which the GPU passes extend them.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

class Layouts {
public:
  explicit Layouts(const Module &module);

  const Layout &of(const Expr &access) const { return layouts_.at(access->entity->id); }
  /// How many elements a Load or an Address is from index 0.
  Expr offset(const Expr &access) const;
  /// By how many elements the access moves when `variable` goes up by one, if that is constant.
  std::optional<int64_t> step(const Expr &access, const Expr &variable, Analyzer &analyzer) const;

private:
  std::unordered_map<uint64_t, Layout> layouts_;
};

/// The one dimension of `access` that moves with `variable`, and in step with it.
std::optional<size_t> dimension_along(const Expr &access, const Expr &variable, Analyzer &analyzer);

/// Makes room for `count` copies of the Array, along a new last dimension. Each copy keeps the alignment.
void add_copies(Layout &layout, Type type, const Expr &count);

/// Appends `index` to each access to `array`.
Stmt select_copy(const Stmt &s, const ArrayRef &array, const Expr &index);

} // namespace sylvite::ir
