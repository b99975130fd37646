#include "gpu/layout/swizzle.h"

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

std::optional<Plane> innermost_plane(const Layout &layout) {
  auto with_stride = [&](int64_t stride) -> std::optional<size_t> {
    for (size_t d = 0; d < layout.dimensions.size(); d++) {
      if (is_constant(layout.dimensions[d].stride, stride) && as_int(layout.dimensions[d].extent) > 1) {
        return d;
      }
    }
    return std::nullopt;
  };
  auto extent = [&](size_t d) { return static_cast<int>(*as_int(layout.dimensions[d].extent)); };
  std::optional<size_t> dense = with_stride(1);
  std::optional<size_t> rows = dense ? with_stride(extent(*dense)) : std::nullopt;
  return rows ? std::optional(Plane{*dense, *rows, extent(*dense), extent(*rows)}) : std::nullopt;
}

int widest_swizzle(int64_t bytes) {
  for (int swizzle : {128, 64, 32}) {
    if (bytes % swizzle == 0) {
      return swizzle;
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
  Plane plane = *innermost_plane(allocate.layout);
  int bytes = allocate.layout.swizzle_bytes;
  int panel = bytes / allocate.array->type.bytes();
  int piece = 16 / allocate.array->type.bytes();
  auto place = [&](const Expr &access) {
    if (access->entity->id != allocate.array->id) {
      return access;
    }
    std::vector<Expr> indices(indices_of(access).begin(), indices_of(access).end());
    Expr column = indices[plane.dense];
    Expr row = indices[plane.rows];
    // The hardware XORs address bits 4 and up with as many bits from bit 7 up.
    Expr key = row / (128 / bytes) % (bytes / 16);
    indices[plane.dense] = binary(Op::BitXor, column % panel / piece, key) * piece + column % piece;
    indices[plane.rows] = row + column / panel * plane.height;
    return with_indices(access, std::move(indices));
  };
  allocate.body = rewrite(rewrite(allocate.body, Op::Load, place), Op::Address, place);
  allocate.layout.dimensions[plane.dense].extent = panel;
  allocate.layout.dimensions[plane.rows] = {plane.height * (plane.width / panel), panel};
  return allocate;
}

} // namespace

void apply_swizzles(Module &module) {
  module.body = swizzle_storage(module.body);
}

} // namespace sylvite::ir
