#include "gpu/copy/match_tensor_copy.h"

#include <algorithm>

#include "gpu/copy/copy_pattern.h"
#include "gpu/layout/index_program.h"
#include "gpu/layout/swizzle.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

constexpr size_t most_dimensions = 5;
constexpr int longest_box_side = 256;

/// One dimension of the tensor map.
struct Side {
  /// The loop along it, if any, and its extent.
  Expr variable;
  int extent;
  /// Its dimensions in the global and the shared Array.
  size_t global, shared;
  /// The indices of the global Array that may be touched.
  Expr first = 0, end = {};
  int box = 1;
};

class TensorCopyMatcher {
public:
  TensorCopyMatcher(const Produce &request, const Layouts &layouts, CallChecks &checks, Analyzer &analyzer)
      : request_(request), layouts_(layouts), checks_(checks), analyzer_(analyzer) {}

  TensorCopy match() {
    std::vector<const For *> loops;
    const Stmt *body = &request_.body;
    ScopeStack known;
    for (; body->kind() == StmtKind::For; body = &loops.back()->body) {
      known.scopes.push_back(analyzer_.enter(*body));
      loops.push_back(body->as<For>());
    }
    GuardedStore guarded = match_store(*body);
    Expr source = guarded.store != nullptr ? match_copy_source(guarded.store->value, analyzer_) : Expr();
    if (!source.defined() || guarded.store->atomic) {
      refuse("its value is not a plain load. TMA only moves bytes: compute in another Func, and copy that.");
    }
    choose_direction(guarded.store->target, source);
    find_sides(loops);
    if (!is_true(copy_.map.is_written ? predicate_of(source) : guarded.guard)) {
      refuse(copy_.map.is_written ? "it fills some points with zeros, which a TMA store cannot do."
                                  : "its tile is cut short in shared memory. Leave its loops unsplit.");
    }
    find_limits(copy_.map.is_written ? guarded.guard : predicate_of(source));
    choose_box();
    describe_map();
    cut_pieces();
    return std::move(copy_);
  }

private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts &...why) const {
    user_error(request_.name, " is copied by TMA, but ", why...);
  }

  std::string by_elements() const {
    return copy_by_elements(*(copy_.map.is_written ? global_ : shared_).array(), true);
  }

  void choose_direction(const Expr &target, const Expr &source) {
    MemoryType to = target.array()->memory;
    MemoryType from = source.array()->memory;
    copy_.map.is_written = to == MemoryType::Global && is_shared(from);
    if (!copy_.map.is_written && (to != MemoryType::GPUSharedAsync || from != MemoryType::Global)) {
      refuse("it goes from ", from, " to ", to, ". TMA copies from Global to GPUSharedAsync, and from GPUShared to ",
             "Global.");
    }
    global_ = copy_.map.is_written ? target : source;
    shared_ = copy_.map.is_written ? source : target;
  }

  /// In the order of shared memory, then the global dimensions that the copy does not run along.
  void find_sides(const std::vector<const For *> &loops) {
    const auto &shared = layouts_.of(shared_).dimensions;
    for (const For *loop : loops) {
      std::optional<size_t> in_global = dimension_along(global_, loop->variable, analyzer_);
      std::optional<size_t> in_shared = dimension_along(shared_, loop->variable, analyzer_);
      auto is_taken = [&](const Side &side) { return side.global == in_global || side.shared == in_shared; };
      if (!in_global || !in_shared || std::ranges::any_of(sides_, is_taken) || !as_int(loop->extent) ||
          !as_int(shared[*in_shared].stride)) {
        refuse("its loop ", loop->variable, " does not run along one side of a box of constant size, in ", global_,
               ". For such a tile, ", by_elements(), '.');
      }
      sides_.push_back({loop->variable, static_cast<int>(*as_int(loop->extent)), *in_global, *in_shared});
    }
    std::ranges::sort(sides_, {}, [&](const Side &side) { return *as_int(shared[side.shared].stride); });
    const auto &global = layouts_.of(global_).dimensions;
    if (sides_.empty() || !is_constant(shared[sides_[0].shared].stride, 1) ||
        !analyzer_.can_prove(equal(global[sides_[0].global].stride, 1))) {
      refuse(global_->entity->name, " and ", shared_->entity->name,
             " are not dense along the same loop, and TMA cannot ", "transpose. Give them the same storage order, or ",
             by_elements(), '.');
    }
    for (size_t d = 0; d < global.size(); d++) {
      if (std::ranges::find(sides_, d, &Side::global) == sides_.end()) {
        sides_.push_back({{}, 1, d, 0});
      }
    }
    if (sides_.size() > most_dimensions) {
      refuse(global_->entity->name, " has ", sides_.size(), " dimensions, and TMA knows at most ", most_dimensions,
             '.');
    }
  }

  /// The hardware clips to the tensor map, so each condition must be an edge of it.
  void find_limits(const Expr &condition) {
    copy_.condition = boolean(true);
    for (Side &side : sides_) {
      side.end = layouts_.of(global_).dimensions[side.global].extent;
    }
    Expr plain = analyzer_.simplify(without_likely(condition));
    // The indices were simplified where the condition holds, so they cancel against it only there.
    Analyzer::Scope holds = analyzer_.assume(plain);
    for (const Expr &part : conjuncts(plain)) {
      auto runs_along = [&](const Side &side) { return side.variable.defined() && uses_variable(part, side.variable); };
      if (std::ranges::any_of(sides_, [&](Side &side) { return take_as_edge(side, part); })) {
        continue;
      }
      if (!copy_.map.is_written || std::ranges::any_of(sides_, runs_along)) {
        refuse("it copies only where ", part, ", which is not an edge of ", global_->entity->name,
               " that is the same for the whole kernel. Use gpu_copy().");
      }
      copy_.condition = copy_.condition && part;
    }
  }

  bool take_as_edge(Side &side, const Expr &condition) {
    if ((condition.op() != Op::Less && condition.op() != Op::LessEqual) || condition[0].type() != Int(32)) {
      return false;
    }
    Expr excess = condition[0] - condition[1] + (condition.op() == Op::Less ? 1 : 0);
    Expr index = without(global_[side.global], Op::Likely);
    if (copy_.map.is_written && checks_.is_uniform(index)) {
      return false;
    }
    if (Expr last = analyzer_.simplify(index - excess); checks_.is_uniform(last)) {
      // The rows of a stand-in have room for whole copies.
      const bool is_padded = copy_.map.is_written && request_.copy.realigns && &side == &sides_[0];
      side.end = is_padded ? side.end : min(side.end, last + 1);
      return true;
    }
    Expr first = analyzer_.simplify(index + excess);
    side.first = checks_.is_uniform(first) ? max(side.first, first) : side.first;
    return checks_.is_uniform(first);
  }

  /// A box is dense in shared memory, so it spans whole rows, or whole panels of a swizzled Array.
  void choose_box() {
    const Layout &layout = layouts_.of(shared_);
    int bytes = shared_.type().bytes();
    Side &dense = sides_[0];
    int row = static_cast<int>(as_int(layout.dimensions[dense.shared].extent).value_or(0));
    // A load may as well fill a row's padding.
    dense.extent = copy_.map.is_written ? dense.extent : std::max(dense.extent, row);
    dense.box = layout.swizzle_bytes != 0 ? layout.swizzle_bytes / bytes : dense.extent;
    if (dense.extent % dense.box != 0 || dense.box * bytes % 16 != 0 || dense.box > longest_box_side) {
      refuse("its rows have ", dense.extent, " elements. They must be a multiple of ",
             std::max(layout.swizzle_bytes, 16), " bytes",
             layout.swizzle_bytes != 0 ? "." : ", and at most 256 elements.");
    }
    int64_t spanned = layout.swizzle_bytes != 0 ? row : dense.box;
    for (size_t i = 1; i < sides_.size() && sides_[i].variable.defined(); i++) {
      Side &side = sides_[i];
      if (is_constant(layout.dimensions[side.shared].stride, spanned)) {
        for (side.box = std::min(side.extent, longest_box_side); side.extent % side.box != 0;) {
          side.box--;
        }
      }
      spanned = side.box == side.extent ? spanned * side.box : 0;
    }
  }

  void describe_map() {
    const auto &dimensions = layouts_.of(global_).dimensions;
    std::vector<Expr> corner(dimensions.size());
    for (const Side &side : sides_) {
      corner[side.global] = side.first;
      copy_.map.extents.push_back(side.end - side.first);
      copy_.map.strides.push_back(dimensions[side.global].stride);
      copy_.map.box.push_back(side.box);
    }
    copy_.map.base = address(global_.array(), std::move(corner));
    if (copy_.map.is_written) {
      const Expr &length = copy_.map.extents[0];
      checks_.require(equal(length % (16 / global_.type().bytes()), 0),
                      {string_constant(concat(
                           global_->entity->name,
                           " is written by TMA, which clips a row only at a multiple of 16 bytes, but its rows have ")),
                       length, string_constant(concat(" elements. Pad them, or ", by_elements(), '.'))});
    }
    copy_.map.swizzle_bytes = layouts_.of(shared_).swizzle_bytes;
  }

  void cut_pieces() {
    std::vector<int64_t> counts;
    int bytes = shared_.type().bytes();
    copy_.bytes = bytes;
    for (const Side &side : sides_) {
      counts.push_back(side.extent / side.box);
      copy_.bytes *= side.extent;
    }
    for_each_point(counts, [&](std::span<const int64_t> piece) {
      ExprMap<Expr> corner;
      for (size_t i = 0; i < sides_.size() && sides_[i].variable.defined(); i++) {
        corner[sides_[i].variable] = constant(Int(32), piece[i] * sides_[i].box);
      }
      Expr tile = substitute(shared_, corner);
      TensorCopy::Piece &added = copy_.pieces.emplace_back();
      added.tile = address(tile.array(), {indices_of(tile).begin(), indices_of(tile).end()});
      for (const Side &side : sides_) {
        added.coordinates.push_back(without(substitute(global_[side.global], corner), Op::Likely) - side.first);
      }
      check_alignment(added);
      return true;
    });
  }

  void check_alignment(const TensorCopy::Piece &piece) {
    const Layout &layout = layouts_.of(shared_);
    int bytes = shared_.type().bytes();
    auto is_multiple = [&](const Expr &e, int n) {
      return analyzer_.alignment(analyzer_.simplify(e)).is_multiple_of(n);
    };
    std::optional<Plane> plane = layout.swizzle_bytes != 0 ? plane_of(layout) : std::nullopt;
    if (plane ? !is_multiple(piece.tile[plane->dense], sides_[0].box) ||
                    !is_multiple(row_in(*plane, layout, piece.tile), swizzle_rows)
              : !is_multiple(layouts_.offset(piece.tile), 128 / bytes)) {
      refuse("its tile is not whole rows of ", shared_->entity->name, ", from a multiple of 128 bytes. Compute ",
             shared_->entity->name, " for each copied tile, without padding.");
    }
    std::string misaligned = concat("its tiles do not start at multiples of 16 bytes in the rows of ",
                                    global_->entity->name, ". Align them, or ", by_elements(), '.');
    if (!checks_.require_multiple(piece.coordinates[0], 16 / bytes,
                                  request_.name + " is copied by TMA, but " + misaligned)) {
      refuse(misaligned);
    }
  }

  const Produce &request_;
  const Layouts &layouts_;
  CallChecks &checks_;
  Analyzer &analyzer_;
  Expr global_, shared_;
  std::vector<Side> sides_;
  TensorCopy copy_;
};

} // namespace

TensorCopy match_tensor_copy(const Produce &request, const Layouts &layouts, CallChecks &checks, Analyzer &analyzer) {
  return TensorCopyMatcher(request, layouts, checks, analyzer).match();
}

} // namespace sylvite::ir
