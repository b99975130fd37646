#include "gpu/layout/layouts.h"

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

Layouts::Layouts(const Module &module) {
  for (const BufferArgument &buffer : module.program.buffers) {
    layouts_[buffer.array->id] = layout_of(buffer);
  }
  visit(module.body, [&](const Stmt &s) {
    if (const auto *allocate = s.as<Allocate>()) {
      layouts_[allocate->array->id] = allocate->layout;
    }
    return true;
  });
}

Expr Layouts::offset(const Expr &access) const {
  Expr sum = 0;
  const Layout &layout = of(access);
  for (size_t d = 0; d < layout.dimensions.size(); d++) {
    sum = sum + access[d] * layout.dimensions[d].stride;
  }
  return sum;
}

std::optional<int64_t> Layouts::step(const Expr &access, const Expr &variable, Analyzer &analyzer) const {
  Expr sum = 0;
  const Layout &layout = of(access);
  for (size_t d = 0; d < layout.dimensions.size(); d++) {
    Expr index = without(access[d], Op::Likely);
    sum = sum + analyzer.simplify(substitute(index, {{variable, variable + 1}}) - index) * layout.dimensions[d].stride;
  }
  return as_int(analyzer.simplify(sum));
}

std::optional<size_t> dimension_along(const Expr &access, const Expr &variable, Analyzer &analyzer) {
  std::optional<size_t> found;
  for (size_t d = 0; d < indices_of(access).size(); d++) {
    if (!uses_variable(access[d], variable)) {
      continue;
    }
    Expr rest = analyzer.simplify(without(access[d], Op::Likely) - variable);
    if (found || uses_variable(rest, variable)) {
      return std::nullopt;
    }
    found = d;
  }
  return found;
}

void add_copies(Layout &layout, Type type, const Expr &count) {
  int unit = std::max(layout.alignment / type.bytes(), 1);
  Expr stride = ceil_div(cast(Int(32), element_count(layout)), unit) * unit;
  layout.dimensions.push_back({count, Analyzer().simplify(stride)});
}

Stmt select_copy(const Stmt &s, const ArrayRef &array, const Expr &index) {
  auto extend = [&](const Expr &access) {
    if (access->entity->id != array->id) {
      return access;
    }
    std::vector<Expr> indices(indices_of(access).begin(), indices_of(access).end());
    indices.push_back(index);
    return with_indices(access, std::move(indices));
  };
  return rewrite(rewrite(s, Op::Load, extend), Op::Address, extend);
}

} // namespace sylvite::ir
