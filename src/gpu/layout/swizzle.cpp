#include "gpu/layout/swizzle.h"

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

std::optional<Plane> plane_of(const Layout &layout) {
  std::optional<Plane> plane;
  for (size_t d = 0; d < layout.dimensions.size(); d++) {
    const auto &[extent, stride] = layout.dimensions[d];
    if (!as_int(extent) || !as_int(stride)) {
      return std::nullopt;
    }
    if (is_constant(stride, 1) && as_int(extent) > 1) {
      plane = {d, static_cast<int>(*as_int(extent)), layout.panel_rows};
    }
  }
  if (plane && plane->height == 0) {
    plane->height = static_cast<int>(*as_int(Analyzer().simplify(element_count(layout))) / plane->width);
  }
  return plane;
}

namespace {

bool numbers_rows(const Plane &plane, const Layout::Dimension &dimension) {
  const int64_t stride = *as_int(dimension.stride);
  return stride >= plane.width && stride < int64_t{plane.width} * plane.height;
}

} // namespace

Expr row_in(const Plane &plane, const Layout &layout, const Expr &access) {
  Expr row = 0;
  for (size_t d = 0; d < layout.dimensions.size(); d++) {
    const Layout::Dimension &dimension = layout.dimensions[d];
    row = numbers_rows(plane, dimension) ? row + access[d] * constant(Int(32), *as_int(dimension.stride) / plane.width)
                                         : row;
  }
  return row;
}

void swizzle(Layout &layout, int bytes) {
  layout.panel_rows = plane_of(layout)->height;
  layout.swizzle_bytes = bytes;
  layout.alignment = std::max(layout.alignment, swizzle_rows * bytes);
}

int widest_swizzle(int64_t bytes) {
  for (int width : {128, 64, 32}) {
    if (bytes % width == 0) {
      return width;
    }
  }
  return 0;
}

namespace {

Stmt swizzle_storage(const Stmt &s) {
  Stmt result = map_children(s, [](const Stmt &child) { return swizzle_storage(child); });
  if (result.kind() != StmtKind::Allocate || result.as<Allocate>()->layout.swizzle_bytes == 0) {
    return result;
  }
  Allocate allocate = *result.as<Allocate>();
  const Layout layout = allocate.layout;
  const Plane plane = *plane_of(layout);
  // The first of the dimensions that number the rows takes over from them all.
  std::vector<size_t> rows;
  for (size_t d = 0; d < layout.dimensions.size(); d++) {
    if (numbers_rows(plane, layout.dimensions[d])) {
      rows.push_back(d);
    }
  }
  int bytes = allocate.layout.swizzle_bytes;
  int panel = bytes / allocate.array->type.bytes();
  int piece = 16 / allocate.array->type.bytes();
  auto place = [&](const Expr &access) {
    if (access->entity->id != allocate.array->id) {
      return access;
    }
    std::vector<Expr> indices(indices_of(access).begin(), indices_of(access).end());
    Expr column = indices[plane.dense];
    Expr row = row_in(plane, layout, access);
    for (const size_t d : rows) {
      indices[d] = 0;
    }
    // The hardware XORs address bits 4 and up with as many bits from bit 7 up.
    Expr key = row / (128 / bytes) % (bytes / 16);
    indices[plane.dense] = binary(Op::BitXor, column % panel / piece, key) * piece + column % piece;
    indices[rows[0]] = row + column / panel * plane.height;
    return with_indices(access, std::move(indices));
  };
  allocate.body = rewrite(rewrite(allocate.body, Op::Load, place), Op::Address, place);
  allocate.layout.dimensions[plane.dense].extent = panel;
  for (const size_t d : rows) {
    allocate.layout.dimensions[d] = {1, panel};
  }
  allocate.layout.dimensions[rows[0]] = {plane.height * (plane.width / panel), panel};
  return allocate;
}

} // namespace

void apply_swizzles(Module &module) {
  module.body = swizzle_storage(module.body);
}

} // namespace sylvite::ir
