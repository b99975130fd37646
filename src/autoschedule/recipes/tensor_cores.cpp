// A block keeps a tile of sums in its warpgroups' registers, and a ring of copies feeds it. The head is the epilogue.
#include <algorithm>
#include <numeric>

#include "autoschedule/analysis/accesses.h"
#include "autoschedule/recipes/gpu_loops.h"
#include "autoschedule/recipes/halo.h"
#include "autoschedule/recipes/product_kernel.h"
#include "autoschedule/recipes/recipes.h"
#include "autoschedule/recipes/tile_model.h"
#include "tables/matrix_instructions.h"

namespace sylvite::ir {

namespace {

/// A computed operand is not worth storing if the other side has no more rows than this.
constexpr double few_uses = 128;
constexpr double shortest_depth = 16, fewest_products = 1 << 18;

/// The sides of a tile along several Vars, which share a warpgroup's rows. One of them also runs over the warpgroups.
struct RowSides {
  std::vector<int> of_warpgroup;
  size_t shared = 0;
  double padded_rows = infinity;
};

void find_row_sides(const std::vector<double> &extents, int rows, int warpgroups, std::vector<int> sides,
                    RowSides &best) {
  if (sides.size() < extents.size()) {
    for (int side = rows; side >= 1; side /= 2) {
      sides.push_back(side);
      find_row_sides(extents, rows / side, warpgroups, sides, best);
      sides.pop_back();
    }
    return;
  }
  // The warpgroups' parts must each be one run of the tile's rows.
  for (size_t shared = sides.size(); rows == 1 && shared-- > 0;) {
    double padded = 1;
    for (size_t d = 0; d < sides.size(); d++) {
      const double side = sides[d] * (d == shared ? warpgroups : 1);
      padded *= std::ceil(extents[d] / side) * side;
    }
    best = padded < best.padded_rows * 0.97 || (padded <= best.padded_rows && sides == best.of_warpgroup)
               ? RowSides{sides, shared, padded}
               : best;
    if (sides[shared] > 1) {
      break;
    }
  }
}

class TensorKernel {
public:
  TensorKernel(Draft &draft, ProductKernel kernel)
      : draft_(draft), writer_(draft.writer), gpu_(draft.machine.gpu), kernel_(std::move(kernel)),
        product_(kernel_.products[0]), is_persistent_(gpu_.has(Generation::WarpgroupMatmul)) {}

  bool write() {
    if (product_.extent(product_.k) < shortest_depth || product_.update().iterations < fewest_products ||
        is_one_unaligned_row() || !choose_instruction() || !choose_tiling()) {
      return false;
    }
    for (size_t i = 0; i < kernel_.products.size(); i++) {
      hold_factors(kernel_.products[i], kernel_.sums[i]);
    }
    if (tiling_.pieces > 1) {
      kernel_.split_depth(draft_, tiling_.pieces, depth_);
    }
    const Term tile = arrange_head();
    const Term ko = writer_.rvar("k_step");
    for (const Handle &sums : kernel_.sums) {
      arrange_sums(sums.compute_at(kernel_.head, tile).store_in("Register"), ko);
      if (&sums != kernel_.sums.data()) {
        sums.update().call("compute_with", {kernel_.sums[0].update(), ko});
      }
    }
    for (const Operand &operand : operands_) {
      for (const Handle &copy : tiles_of(operand)) {
        const bool is_per_tap = halo_ && operand.side == Side::Columns;
        copy.compute_at(kernel_.sums[0], is_per_tap ? writer_.loop(halo_->taps[halo_->unrolled]) : ko);
        stage_tile(copy, gpu_, halo_ && !is_per_tap ? Halo::slots : tiling_.slots, !tiling_.is_alone);
        if (!is_persistent_ && product_.update().rvars().size() > 1) {
          copy.call("hoist_storage", {kernel_.head, tile});
        }
      }
    }
    draft_.describe(
        concat("tiles of ", tiling_.rows, " x ", tiling_.columns, " on the tensor cores",
               tiling_.is_swapped ? ", transposed so that the short side can be narrow" : "",
               product_.of_rows[0].is_repacked ? ", after a kernel has put each pixel's channels together" : "",
               tiling_.pieces > 1 ? concat(". Too few to fill the GPU, so k is cut into ", tiling_.pieces,
                                           " pieces, which a second kernel adds up")
                                  : "",
               '.'),
        {{"Never stored", draft_.members}});
    return true;
  }

private:
  enum class Side : uint8_t { Neither, Rows, Columns };

  struct Operand {
    const Product *product;
    const Factor *factor;
    Side side;
    std::vector<Handle> holders;
  };

  /// The other operand would have to be repacked, which moves three times the bytes that a row kernel reads.
  bool is_one_unaligned_row() const {
    const Factor &weights = product_.of_columns[0];
    return product_.row_count() == 1 && weights.is_copy && weights.dense == product_.k &&
           !product_.update().spans.at(product_.k).is_guess &&
           std::fmod(product_.extent(product_.k) * weights.value.type().bytes(), 16) != 0;
  }

  const MatrixInstruction *instruction_for(Type rows, Type columns) const {
    const bool is_allowed = precision_ != nullptr || (rows != Float(32) && columns != Float(32));
    const Type sum = product_.node->func->types[0], own = columns.is_float() ? Float(32) : Int(32);
    return is_allowed && (sum == own || sum == Float(32)) ? find_matrix_instruction(gpu_, rows, columns, own) : nullptr;
  }

  /// Takes in a Func that only computes a factor for this product.
  void open_factor(const Factor &factor) {
    FuncNode &source = *factor.reads[0].source;
    const auto is_own = [&](const Read &use) { return use.reader->owner == product_.node; };
    if (factor.is_copy && source.state == FuncNode::State::Open && !source.is_output && !source.stays_at_root &&
        !source.has_updates() && !source.needs_host && std::ranges::all_of(source.uses, is_own)) {
      if (std::optional<Product> opened = match_product(draft_.graph, *product_.node, product_.x, {&source})) {
        product_ = std::move(*opened);
        draft_.members.push_back(&source);
      }
    }
  }

  bool choose_instruction() {
    // The tuner is given no other value, so only the user can let float32 onto the tensor cores.
    const int given = product_.of_rows[0].value.type() == Float(32) ? draft_.choose("matmul_precision", 0) : 0;
    precision_ = given == static_cast<int>(MatmulPrecision::TF32)           ? "TF32"
                 : given == static_cast<int>(MatmulPrecision::SplitFloat32) ? "SplitFloat32"
                                                                            : nullptr;
    splits_operands_ = given == static_cast<int>(MatmulPrecision::SplitFloat32);
    const bool has_few_rows = product_.row_count() <= few_uses && !draft_.is_cautious && kernel_.products.size() == 1;
    if (has_few_rows) {
      open_factor(Factor(product_.of_columns[0]));
    }
    const Type rows = product_.of_rows[0].value.type(), columns = product_.of_columns[0].value.type();
    instruction_ = instruction_for(rows, columns);
    if (instruction_ != nullptr) {
      in_registers_ = has_few_rows && !product_.of_columns[0].is_copy ? Side::Columns : Side::Neither;
    } else if (rows.can_represent(columns) || columns.can_represent(rows)) {
      in_registers_ = rows.can_represent(columns) ? Side::Columns : Side::Rows;
      const Type wide = in_registers_ == Side::Rows ? columns : rows;
      instruction_ = instruction_for(wide, wide);
    }
    return instruction_ != nullptr && (in_registers_ == Side::Neither || draft_.choose("tensor_cores", 1, {0}) != 0);
  }

  bool choose_tiling() {
    const Type type = instruction_->b;
    const FuncNode &head = draft_.head;
    const Expr longest =
        *std::ranges::max_element(product_.rows, {}, [&](const Expr &row) { return product_.extent(row); });
    // A tile that lies along its columns needs whole swizzled panels.
    const auto step_of = [&](const Factor &factor) {
      return factor.is_copy && factor.dense != product_.k && instruction_->transposes ? 32 : instruction_->column_step;
    };
    MatmulProblem problem{
        product_.row_count(), product_.extent(product_.x), product_.update().domain(), 1, type.bytes(), head.bytes};
    problem.batch = product_.node->points() / problem.rows / problem.columns;
    problem.sums = static_cast<int>(kernel_.products.size() * product_.node->func->types.size());
    problem.row_operands = count_operands(&Product::of_rows);
    problem.column_operands = count_operands(&Product::of_columns);
    problem.passes = splits_operands_ ? 3 : 1;
    problem.adds_steps = splits_operands_ || instruction_->has_short_sums || product_.is_scaled ||
                         instruction_->sum != product_.node->func->types[0];
    problem.column_step = step_of(product_.of_columns[0]);
    problem.swapped_column_step = step_of(product_.of_rows[0]);
    problem.row_period = product_.row_period;
    problem.column_period = product_.column_period;
    problem.must_swap = in_registers_ == Side::Columns;
    problem.may_swap =
        problem.must_swap || (in_registers_ == Side::Neither && product_.extent(longest) == problem.rows);
    problem.may_split = kernel_.products.size() == 1 && product_.rvar_of_pieces().defined() && !draft_.is_cautious;
    problem.may_store_tiles =
        head.func->types.size() == 1 && !draft_.is_cautious && draft_.choose("stores_tiles", 1, {0}) != 0;
    std::vector<MatmulTiling> ranked = rank_tilings(problem, gpu_);
    charge_for_padding(ranked, problem);
    if (is_persistent_ && kernel_.products.size() == 1 && !problem.may_split && in_registers_ == Side::Neither &&
        !splits_operands_) {
      halo_ = find_halo(draft_, product_);
    }
    const auto is_cramped = [&](const MatmulTiling &each) { return halo_ && slots_beside_halo(each) < 3; };
    if (std::ranges::all_of(ranked, is_cramped)) {
      halo_.reset();
    }
    std::erase_if(ranked, is_cramped);
    if (ranked.empty()) {
      return false;
    }
    tiling_ = ranked[std::clamp<ptrdiff_t>(draft_.choose("tiling", 0, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}), 0,
                                           std::ssize(ranked) - 1)];
    tiling_ =
        completed({draft_.choose("tile_rows", tiling_.rows), draft_.choose("tile_columns", tiling_.columns),
                   draft_.choose("swaps", tiling_.is_swapped ? 1 : 0) != 0, draft_.choose("pieces", tiling_.pieces)},
                  problem, gpu_);
    is_persistent_ = is_persistent_ && !tiling_.is_alone;
    // Longer steps mean fewer waits, which counts where tiles are small or the threads work between steps.
    const bool is_deep = problem.depth * type.bytes() >= 8.0 * matmul_step_bytes * tiling_.pieces;
    const bool wants_long_steps = is_deep && !product_.is_scaled && product_.update().rvars().size() == 1 &&
                                  tiling_.slots >= (instruction_->has_short_sums ? 6 : 10);
    const int usual = !wants_long_steps                                                            ? 1
                      : in_registers_ == Side::Columns && type.bytes() == 2 && tiling_.slots >= 12 ? 4
                                                                                                   : 2;
    const int steps = std::clamp(draft_.choose("steps", usual, {1, 2, 4}), 1, std::clamp(tiling_.slots / 2, 1, 4));
    depth_ = steps * matmul_step_bytes / type.bytes();
    // The second halves of a split operand take a slot of their own.
    tiling_.slots = tiling_.slots / steps - (splits_operands_ ? 1 : 0);

    across_ = tiling_.is_swapped ? longest : product_.x;
    along_ = tiling_.is_swapped ? std::vector{product_.x} : product_.rows;
    tiling_.slots = halo_ && tiling_.slots > 0 ? slots_beside_halo(tiling_) : tiling_.slots;
    if (constexpr int most_under_taps = 6; !halo_ && product_.update().rvars().size() > 1) {
      // The compiler's time grows steeply with the slots of a ring that runs through several loops.
      tiling_.slots = std::min(tiling_.slots, most_under_taps);
    }
    if (tiling_.slots >= 2) {
      sides_ = sides_along(along_, tiling_);
    }
    return tiling_.slots >= 2;
  }

  RowSides sides_along(const std::vector<Expr> &vars, const MatmulTiling &tiling) const {
    std::vector<double> extents;
    std::ranges::transform(vars, std::back_inserter(extents), [&](const Expr &row) { return product_.extent(row); });
    RowSides sides;
    find_row_sides(extents, tiling.rows / tiling.warpgroups, tiling.warpgroups, {}, sides);
    return sides;
  }

  /// A tile whose rows run over several Vars overhangs each of them, which may cost a wave.
  void charge_for_padding(std::vector<MatmulTiling> &ranked, MatmulProblem problem) const {
    for (MatmulTiling &tiling : ranked) {
      if (product_.rows.size() > 1 && !tiling.is_swapped) {
        problem.rows = sides_along(product_.rows, tiling).padded_rows;
        tiling = completed(tiling, problem, gpu_);
      }
    }
    std::ranges::stable_sort(ranked, {}, &MatmulTiling::cycles);
  }

  int slots_beside_halo(const MatmulTiling &tiling) const {
    const RowSides sides = sides_along(product_.rows, tiling);
    ExprMap<int> patch;
    for (size_t d = 0; d < product_.rows.size(); d++) {
      patch[product_.rows[d]] = sides.of_warpgroup[d] * (d == sides.shared ? tiling.warpgroups : 1);
    }
    return tiling.is_swapped ? 0 : halo_->slots_of_weights(product_, patch, tiling);
  }

  int count_operands(std::vector<Factor> Product::*side) const {
    ExprSet distinct;
    for (const Product &product : kernel_.products) {
      std::ranges::for_each(product.*side, [&](const Factor &factor) { distinct.insert(factor.value); });
    }
    return static_cast<int>(distinct.size());
  }

  bool is_copied_as_it_is(const Factor &factor, Side side) const {
    const Expr &own = (side == Side::Columns) == tiling_.is_swapped ? along_[sides_.shared] : across_;
    return !(draft_.is_cautious && factor.opened.op() != Op::Reference) &&
           can_copy_tiles(factor, product_.k, own, instruction_->transposes);
  }

  void hold_factors(const Product &product, const Handle &sums) {
    for (const Side side : {Side::Rows, Side::Columns}) {
      for (const Factor &factor : side == Side::Rows ? product.of_rows : product.of_columns) {
        auto same = std::ranges::find_if(operands_, [&](const Operand &other) {
          return other.factor->value == factor.value && callee_of(factor.value) != nullptr &&
                 is_copied_as_it_is(factor, side);
        });
        same = same != operands_.end() ? same : operands_.insert(same, {&product, &factor, side, {}});
        same->holders.push_back(hold_factor(sums, factor));
      }
    }
  }

  std::vector<Handle> tiles_of(const Operand &operand) {
    const Factor &factor = *operand.factor;
    if (operand.side != in_registers_ || factor.is_copy) {
      std::vector<Expr> tile = (operand.side == Side::Columns) == tiling_.is_swapped ? along_ : std::vector{across_};
      tile.insert(tile.begin(), product_.k);
      return {tile_of(draft_, *operand.product, factor, operand.holders, tile,
                      is_copied_as_it_is(factor, operand.side) ? Staging::OfSource : Staging::OfStoredFactor)};
    }
    // What the threads compute it from is staged, but for the scales.
    std::vector<Handle> tiles;
    std::unordered_set<const FuncNode *> staged;
    for (const Read &read : factor.reads) {
      const FuncNode &source = *read.source;
      const auto runs_along = [&](const Expr &variable) {
        return std::ranges::any_of(read.at, [&](const Coordinate &index) { return index.slope(variable) >= 1.0 / 8; });
      };
      if (source.func != nullptr && runs_along(product_.k) && runs_along(along_[0]) && staged.insert(&source).second) {
        const Handle &copy =
            tiles.emplace_back(draft_.stored(source).make(name_of(source) + "_tile", "in_each", {operand.holders[0]}));
        if (source.order[0] != 0) {
          copy.call("reorder_storage", writer_.loops(source.vars()));
        }
      }
    }
    return tiles;
  }

  int side_of(size_t d) const { return sides_.of_warpgroup[d] * (d == sides_.shared ? tiling_.warpgroups : 1); }
  bool is_tiled(size_t d) const { return side_of(d) > 1 || d == sides_.shared; }

  /// Returns the loop over tiles.
  Term arrange_head() {
    const Handle head = kernel_.head;
    const std::optional<Handle> result =
        tiling_.stores_tiles ? std::optional(head.make(name_of(draft_.head) + "_panel", "cache_write")) : std::nullopt;
    const Term x = kernel_.head_loops.at(across_), xi = writer_.part_of(x, "i");
    head.split(x, x, xi, tiling_.columns);
    Terms inner, rows;
    for (size_t d = 0; d < along_.size(); d++) {
      const Term &y = rows.emplace_back(kernel_.head_loops.at(along_[d]));
      if (is_tiled(d)) {
        head.split(y, y, inner.emplace_back(writer_.part_of(y, "i")), side_of(d));
      }
    }
    std::vector<Expr> tiled = along_;
    tiled.push_back(across_);
    Terms tiles = Terms{x} + rows + kernel_.loops_besides(tiled);
    if (const int band = choose_band(); band > 1) {
      head.split(rows[0], rows[0], *tiles.insert(tiles.begin(), writer_.var("band")), band);
    }
    const Term block = writer_.var("block"), turn = writer_.var("turn");
    head.reorder(Terms{xi} + inner + tiles).fuse_all(tiles, block);
    if (is_persistent_) {
      head.split(block, turn, block, Term::call("gpu_sm_count")).reorder({turn, block});
    }
    head.call("gpu_blocks", {block});
    if (!is_persistent_ && tiling_.slots * (tiling_.rows + tiling_.columns) * matmul_step_bytes * 2 <
                               gpu_.shared_kilobytes_per_sm * 1024) {
      head.call("gpu_blocks_per_sm", {2});
    }
    if (result) {
      store_by_panels(*result, xi, inner);
    }
    return is_persistent_ ? turn : block;
  }

  /// Tiles are numbered down bands of rows, so that the blocks that run together share their operands in L2.
  int choose_band() {
    const double down = std::ceil(product_.extent(along_[0]) / side_of(0));
    const double across = std::ceil(product_.extent(across_) / tiling_.columns);
    constexpr int lowest = 6, highest = 16;
    int best = down <= highest ? static_cast<int>(down) : 8;
    for (int band = highest; band >= lowest && down > highest; band--) {
      const auto idle = [&](int rows) { return std::ceil(down / rows) * rows - down; };
      best = idle(band) < idle(best) ? band : best;
    }
    const bool is_needless = along_.size() > 1 || across <= highest || down * across <= gpu_.usual_sm_count;
    return draft_.choose("band", is_needless ? 1 : product_.row_period > 0 ? 4 : best, {1, 4, 8, 16});
  }

  void store_by_panels(const Handle &result, const Term &xi, const Terms &inner) {
    const Handle head = kernel_.head;
    const Term panel = writer_.var("panel"), group = writer_.var("warpgroup");
    // Each warpgroup's two panels take 16 KB.
    const int widest = 8192 / (tiling_.rows / tiling_.warpgroups) / draft_.head.bytes;
    head.split(xi, panel, xi, std::gcd(tiling_.columns, widest));
    head.split(inner.back(), group, inner.back(), sides_.of_warpgroup[sides_.shared]);
    head.reorder(Terms{xi} + inner + Terms{panel, group}).gpu_warpgroups(group).unroll({panel});
    head.call("gpu_copy_loops", {xi, inner.back(), Term::name("TMA")}).call("gpu_realign");
    result.compute_at(head, panel).call("hoist_storage", {head, group}).store_in("GPUShared").call("ring_buffer", {2});
    if (!std::ranges::is_sorted(draft_.head.order)) {
      result.call("reorder_storage", writer_.loops(draft_.head.vars()));
    }
  }

  void arrange_sums(const Handle &sums, const Term &ko) {
    const Handle update = sums.update();
    const Term x = writer_.loop(across_), ki = writer_.rvar("k_inner"), group = writer_.var("warpgroup"),
               row = writer_.var("row");
    const Term shared = writer_.loop(along_[sides_.shared]);
    update.split(writer_.loop(product_.k), ko, ki, depth_)
        .split(shared, group, shared, sides_.of_warpgroup[sides_.shared]);
    Terms rows, outer = kernel_.pieces;
    for (const Expr &variable : product_.node->vars()) {
      const size_t d = std::ranges::find(along_, variable) - along_.begin();
      if (variable != across_) {
        (d < along_.size() && is_tiled(d) ? rows : outer).push_back(writer_.loop(variable));
      }
    }
    std::vector<Expr> taps = product_.update().rvars();
    std::erase(taps, product_.k);
    Terms steps = Terms{group, ko} + writer_.loops(taps);
    if (halo_) {
      steps = writer_.loops(halo_->taps) + Terms{ko};
      update.unroll({steps.begin(), steps.begin() + halo_->unrolled});
      steps.insert(steps.begin() + halo_->unrolled, group);
    }
    update.reorder(Terms{x} + rows + Terms{ki} + steps + outer).fuse_all(rows, row);
    update.gpu_warpgroups(group).call(
        "tile_matmul", Terms{ki, x, row} + (precision_ != nullptr ? Terms{Term::name(precision_)} : Terms()));
  }

  Draft &draft_;
  Writer &writer_;
  const Generation &gpu_;
  ProductKernel kernel_;
  Product &product_;
  bool is_persistent_;
  const MatrixInstruction *instruction_ = nullptr;
  /// The name of a MatmulPrecision; null for Exact.
  const char *precision_ = nullptr;
  bool splits_operands_ = false;
  /// The side whose factor each thread computes or widens for itself.
  Side in_registers_ = Side::Neither;
  MatmulTiling tiling_ = {};
  int depth_ = 0;
  /// The Vars along the instruction's columns, and along its rows.
  Expr across_;
  std::vector<Expr> along_;
  RowSides sides_;
  std::optional<Halo> halo_;
  std::vector<Operand> operands_;
};

} // namespace

bool multiply_on_tensor_cores(Draft &draft) {
  std::optional<ProductKernel> kernel = ProductKernel::gather(draft, draft.is_cautious ? 1 : 2);
  if (kernel && kernel->products.size() == 1 && !draft.is_cautious) {
    kernel->products[0] = with_pixels_as_rows(draft.graph, kernel->products[0]);
  }
  return kernel && TensorKernel(draft, std::move(*kernel)).write();
}

} // namespace sylvite::ir
