#include "gpu/copy/realign_copies.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "gpu/layout/layouts.h"
#include "gpu/sync/effects.h"
#include "gpu/threads/block_shape.h"
#include "gpu/threads/call_checks.h"
#include "ir/build.h"
#include "ir/intrinsics.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// The rows of a temporary start at cache lines.
constexpr int padded_row_bytes = 128;
constexpr int repacking_block[] = {32, 4, 1}, repacked_per_thread = 8;

class StandIn {
public:
  /// `access` is the copy's.
  StandIn(const Expr &access, bool is_written, const Layout &layout, const CallChecks &checks, Symbols &symbols)
      : symbols_(symbols), buffer_(access.array()), shape_(layout.dimensions), is_written_(is_written),
        array_(symbols.array(buffer_->name + ".aligned", buffer_->type, Array::Role::Temporary, MemoryType::Global)) {
    const auto dense = std::ranges::find_if(shape_, [](const auto &each) { return is_constant(each.stride, 1); });
    dense_ = dense != shape_.end() ? dense - shape_.begin() : 0;
    const int lanes = widest_access_bytes / buffer_->type.bytes(), row = padded_row_bytes / buffer_->type.bytes();
    const auto &[width, step] = shape_[dense_];
    // Tiles must start at whole copies, so a row may start a few elements into its place.
    shift_ = Analyzer().simplify((0 - checks.split(access[dense_]).first) % lanes);
    shift_ = as_int(shift_) ? shift_ : named("shift", shift_);
    start_ = named("start", device_address(buffer_, shape_.size(), is_written));
    Expr suits = equal(start_ % widest_access_bytes, 0) && equal(shift_, 0) && equal(step, 1) &&
                 (is_written ? equal(width % lanes, 0) : boolean(true));
    for (size_t d = 0; d < shape_.size(); d++) {
      const auto &[extent, stride] = shape_[d];
      suits = d == dense_ ? suits : suits && ((equal(stride % lanes, 0) && stride > 0) || extent <= 1);
    }
    suits_ = named("suits", suits);
    layout_ = {shape_, widest_access_bytes};
    layout_.dimensions[dense_] = {is_written ? ceil_div(width + shift_, lanes) * lanes : width + shift_, 1};
    Expr runs = ceil_div(width + shift_, row) * (row / lanes);
    for (size_t d = 0; d < shape_.size(); d++) {
      if (d != dense_) {
        layout_.dimensions[d].stride = named("stride", select(suits_, max(shape_[d].stride / lanes, 0), runs)) * lanes;
        runs = runs * shape_[d].extent;
      }
    }
  }

  Stmt redirect(const Stmt &s) const {
    return rewrite(with_owner_changed(s), Op::Load, [&](const Expr &access) {
      return access.array() != buffer_
                 ? access
                 : in_stand_in({indices_of(access).begin(), indices_of(access).end()}, predicate_of(access));
    });
  }

  Stmt around(const Stmt &kernel) const {
    const Stmt repack = If{!suits_, repacking_kernel()};
    Allocate allocate{array_, layout_,
                      is_written_ ? block({Produce{array_->name, {array_}, kernel}, repack}) : block({repack, kernel})};
    allocate.borrowed = select(suits_, start_, constant(UInt(64), 0));
    Stmt result = std::move(allocate);
    for (size_t i = lets_.size(); i-- > 0;) {
      result = Let{lets_[i].first, lets_[i].second, result};
    }
    return result;
  }

private:
  Stmt with_owner_changed(const Stmt &s) const {
    Stmt result = map_children(s, [&](const Stmt &child) { return with_owner_changed(child); });
    if (const auto *produce = result.as<Produce>(); produce != nullptr && is_written_) {
      Produce changed = *produce;
      std::ranges::replace(changed.arrays, buffer_, array_);
      return changed;
    }
    return result;
  }

  Expr named(const char *what, const Expr &value) {
    return lets_.emplace_back(symbols_.variable(concat(array_->name, '.', what), value.type()), value).first;
  }

  Expr in_stand_in(std::vector<Expr> indices, const Expr &predicate = {}) const {
    indices[dense_] = indices[dense_] + shift_;
    return load(array_, std::move(indices), predicate);
  }

  /// A warp takes a piece of one row, and its lanes take neighbouring elements.
  Stmt repacking_kernel() const {
    Launch launch{.name = array_->name, .blocks = {}, .threads = {}, .body = {}};
    for (size_t axis = 0; axis < 3; axis++) {
      launch.blocks[axis] = {symbols_.variable(concat("block.", "xyz"[axis])), 1};
      launch.threads[axis] = {symbols_.variable(concat("thread.", "xyz"[axis])), repacking_block[axis]};
    }
    const Expr &width = shape_[dense_].extent;
    const Expr pieces_of_row = ceil_div(width, repacking_block[0] * repacked_per_thread);
    const Expr piece = launch.blocks[0].variable * repacking_block[1] + launch.threads[1].variable;
    Expr row = piece / pieces_of_row, pieces = pieces_of_row;
    std::vector<Expr> point(shape_.size());
    const size_t last = shape_.size() - (dense_ + 1 == shape_.size() ? 2 : 1);
    for (size_t d = 0; d < shape_.size(); d++) {
      if (d != dense_) {
        point[d] = d == last ? row : row % shape_[d].extent;
        row = row / shape_[d].extent;
        pieces = pieces * shape_[d].extent;
      }
    }
    launch.blocks[0].extent = ceil_div(pieces, repacking_block[1]);
    // All the loads come first, so that they are in flight together.
    std::vector<Stmt> stores;
    std::vector<Let> loads;
    for (int i = 0; i < repacked_per_thread; i++) {
      point[dense_] =
          (piece % pieces_of_row * repacked_per_thread + i) * repacking_block[0] + launch.threads[0].variable;
      const Expr is_inside = point[dense_] < width;
      const Expr outer = load(buffer_, point, is_inside), inner = in_stand_in(point, is_inside);
      loads.push_back({symbols_.variable("element", buffer_->type), is_written_ ? inner : outer, {}});
      stores.emplace_back(Store{is_written_ ? outer : inner, loads.back().variable});
    }
    launch.body = block(std::move(stores));
    for (const Let &let : std::views::reverse(loads)) {
      launch.body = Let{let.variable, let.value, launch.body};
    }
    launch.body = If{piece < pieces, launch.body};
    return launch;
  }

  Symbols &symbols_;
  ArrayRef buffer_;
  std::vector<Layout::Dimension> shape_;
  bool is_written_;
  ArrayRef array_;
  Layout layout_;
  size_t dense_;
  Expr shift_, start_, suits_;
  std::vector<std::pair<Expr, Expr>> lets_;
};

Stmt with_stand_ins(Launch launch, bool is_in_loop, const Layouts &layouts, Symbols &symbols) {
  Analyzer analyzer;
  const CallChecks checks(launch, layouts, analyzer);
  std::map<uint64_t, StandIn> stand_ins;
  visit(launch.body, [&](const Stmt &s) {
    const auto *copy = s.as<Produce>();
    if (copy == nullptr || !copy->copy.realigns) {
      return true;
    }
    const bool stores = copy->arrays[0]->memory == MemoryType::Global;
    std::optional<MemoryAccess> chosen;
    for_each_access(s, [&](const MemoryAccess &access) {
      const bool is_index = chosen && indices_of(access.place).size() < indices_of(chosen->place).size();
      if (access.place.array()->memory == MemoryType::Global && access.writes == stores && !is_index) {
        chosen = access;
      }
    });
    const ArraySet others = stores ? arrays_read(launch.body) : arrays_written(launch.body);
    if (!chosen || indices_of(chosen->place).empty() || others.contains(chosen->place->entity->id) ||
        (stores && is_in_loop)) {
      user_error(copy->name,
                 " has gpu_realign, which takes a copy from what was written before the kernel, or to what ",
                 "one launch writes whole. Remove it, and align the rows with align_storage.");
    }
    stand_ins.try_emplace(chosen->place->entity->id, chosen->place, stores, layouts.of(chosen->place), checks, symbols);
    return false;
  });
  for (const auto &[id, stand_in] : stand_ins) {
    launch.body = stand_in.redirect(launch.body);
  }
  Stmt result = std::move(launch);
  for (const auto &[id, stand_in] : stand_ins) {
    result = stand_in.around(result);
  }
  return result;
}

Stmt realign_in(const Stmt &s, bool is_in_loop, const Layouts &layouts, Symbols &symbols) {
  if (const auto *launch = s.as<Launch>()) {
    return with_stand_ins(*launch, is_in_loop, layouts, symbols);
  }
  is_in_loop = is_in_loop || s.as<For>() != nullptr || (s.as<Produce>() != nullptr && s.as<Produce>()->is_update);
  return map_children(s, [&](const Stmt &child) { return realign_in(child, is_in_loop, layouts, symbols); });
}

} // namespace

void realign_copies(Module &module) {
  if (contains(module.body,
               [](const Stmt &s) { return s.as<Produce>() != nullptr && s.as<Produce>()->copy.realigns; })) {
    module.body = realign_in(module.body, false, Layouts(module), module.program.symbols);
  }
}

} // namespace sylvite::ir
