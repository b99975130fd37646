// A matmul that the tensor cores would round, or that they lack the types for: each thread keeps a patch of sums, and
// reads its operands from shared memory.
#include <algorithm>

#include "autoschedule/analysis/accesses.h"
#include "autoschedule/recipes/gpu_loops.h"
#include "autoschedule/recipes/product_kernel.h"
#include "autoschedule/recipes/recipes.h"
#include "lang/schedule/factors.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

namespace {

struct ThreadTiling {
  /// Of a block, and of a thread.
  int rows, columns, thread_rows, thread_columns;
  int depth, slots, blocks_per_sm;

  int threads() const { return rows / thread_rows * (columns / thread_columns); }
};

/// The largest first. Twice the points of a thread halve its reads of shared memory, but leave fewer warps.
constexpr ThreadTiling thread_tilings[] = {{64, 128, 16, 8, 8, 2, 4},
                                           {64, 128, 8, 8, 16, 3, 3},
                                           {64, 64, 8, 4, 16, 3, 4},
                                           {32, 64, 4, 4, 16, 3, 4},
                                           {16, 64, 4, 4, 32, 3, 4}};

/// A tile's rows, or its columns. They may run over several Vars, as over a patch of pixels.
struct TileSide {
  std::vector<Expr> vars;
  std::vector<int> lengths;
  /// How many tiles cover all of the Vars that it might have run over.
  double tiles = infinity;
};

void find_side(const Product &product, std::span<const Expr> vars, int points, const TileSide &start, TileSide &best) {
  if (vars.empty()) {
    best = points == 1 && start.tiles < best.tiles * 0.97 ? start : best;
    return;
  }
  for (int length = points; length >= 1; length /= 2) {
    TileSide side = start;
    side.tiles *= std::ceil(product.extent(vars[0]) / length);
    if (length > 1) {
      side.vars.push_back(vars[0]);
      side.lengths.push_back(length);
    }
    // A thread reads four neighbours at a time.
    if (side.vars.empty() ? vars[0] != product.x : side.lengths[0] >= 4) {
      find_side(product, vars.subspan(1), points / length, side, best);
    }
  }
}

/// The one of this many points that wastes the least at the edges.
TileSide side_of(const Product &product, const std::vector<Expr> &vars, int points) {
  TileSide best;
  find_side(product, vars, points, {{}, {}, 1}, best);
  return best;
}

/// The Vars that only the factors of columns use, x first.
std::vector<Expr> column_vars(const Product &product) {
  const auto is_used_by = [](const std::vector<Factor> &factors, const Expr &variable) {
    return std::ranges::any_of(factors, [&](const Factor &factor) { return factor.variables.contains(variable); });
  };
  std::vector<Expr> vars{product.x};
  std::ranges::copy_if(product.node->vars(), std::back_inserter(vars), [&](const Expr &variable) {
    return variable != product.x && is_used_by(product.of_columns, variable) && !is_used_by(product.of_rows, variable);
  });
  return vars;
}

double count_points(const Product &product, const std::vector<Expr> &vars) {
  double count = 1;
  std::ranges::for_each(vars, [&](const Expr &variable) { count *= product.extent(variable); });
  return count;
}

/// A warp is 4 x 8 threads, and a thread's points come in pieces of 4 x 4, so that it reads both operands 16 bytes at a
/// time with no bank conflict. `inner` goes between the thread and its points.
void share_tile(const Handle &stage, const Term &x, const Term &y, const ThreadTiling &tiling, const Terms &inner) {
  Writer &writer = stage.writer();
  const Term xv = writer.var("xv"), yv = writer.var("yv"), xp = writer.var("xp"), yp = writer.var("yp");
  const Term xl = writer.var("xl"), yl = writer.var("yl"), pair = writer.var("pair"), thread = writer.var("thread");
  stage.split(x, x, xv, 4).split(x, x, xl, 8).split(x, x, xp, tiling.thread_columns / 4);
  stage.split(y, y, yv, 4).split(y, y, yl, 4).split(y, y, yp, tiling.thread_rows / 4).split(yl, yl, pair, 2);
  const Terms unrolled = Terms{xv, xp, yv, yp} + inner, threads{pair, xl, yl, x, y};
  stage.reorder(unrolled + threads).unroll(unrolled).fuse_all(threads, thread).gpu_threads(thread);
}

/// Returns the Func that holds the factor's tile.
Handle stage_factor(Draft &draft, const Product &product, const Factor &factor, const Handle &holder,
                    const TileSide &side, const ThreadTiling &tiling) {
  std::vector<Expr> tile = side.vars;
  tile.push_back(product.k);
  const bool is_dense_in_k = std::ranges::any_of(
      factor.reads, [&](const Read &read) { return dense_slope(*read.source, read.at, product.k) != 0; });
  const bool is_strided =
      factor.is_copy && !is_dense_in_k && dense_slope(*factor.reads[0].source, factor.reads[0].at, tile[0]) == 0;
  // A small factor that a warp would read at scattered places is first written out in the tile's order.
  const bool is_repacked =
      is_strided && !draft.is_cautious && factor.value.type().bytes() >= 4 &&
      8 * count_points(product, {factor.variables.begin(), factor.variables.end()}) < product.node->points();
  const Handle copy = is_repacked ? tile_of(draft, product, factor, {holder}, tile, Staging::OfStoredFactor) : holder;
  const Terms order = order_holder(holder, product, factor, tile);
  const Terms along(order.begin(), order.begin() + std::ssize(side.vars)), k{order[along.size()]};
  if (is_dense_in_k) {
    // Transposed on the way in. The padding spreads a warp's writes over the banks.
    copy.call("pad_storage", {along.back(), along.size() == 1 ? 4 : 1});
  }
  const bool is_copy = factor.is_copy && !draft.is_cautious && factor.value.type().bytes() >= 4;
  if (is_repacked ||
      (is_copy && factor.opened.op() == Op::Reference && (factor.dense == tile[0] || factor.dense == product.k))) {
    copy.call("gpu_copy");
    if (!is_dense_in_k && !is_repacked) {
      copy.call("gpu_realign");
    }
  } else {
    copy.unroll({spread_over_threads(copy, is_dense_in_k ? k + along : along + k, 1, tiling.threads())});
  }
  if (!is_copy || !draft.machine.gpu.has(Generation::AsyncCopies)) {
    return copy.store_in("GPUShared");
  }
  return copy.store_in("GPUSharedAsync").call("ring_buffer", {tiling.slots});
}

} // namespace

bool multiply_on_cuda_cores(Draft &draft) {
  std::optional<ProductKernel> kernel = ProductKernel::gather(draft, 1);
  if (!kernel) {
    return false;
  }
  const Product &product = kernel->products[0];
  const std::vector<Expr> columns_vars = column_vars(product);
  const double rows = product.row_count(), columns = count_points(product, columns_vars);
  const double depth = product.extent(product.k);
  std::vector<Expr> taps = product.update().rvars();
  std::erase(taps, product.k);
  if (product.column_period % thread_tilings[0].columns != 0 || rows < 8 || columns < 24 ||
      product.extent(product.x) < 4 || depth < 3 || product.update().domain() < 16) {
    return false;
  }
  // A few taps of a few channels, as in a network's first layer, could also be taken in patches.
  if (depth < 16 && draft.choose("cuda_cores", 1, {0}) == 0) {
    return false;
  }
  const double batch = product.node->points() / rows / columns, sm_count = draft.machine.gpu.usual_sm_count;
  const auto count_tiles = [&](const ThreadTiling &each) {
    return side_of(product, product.rows, each.rows).tiles * side_of(product, columns_vars, each.columns).tiles * batch;
  };
  // The largest that fits the registers and the sides, and that fills the GPU with the help of a deep k.
  // The first has too few warps and slots to hide a convolution's guarded copies.
  const auto *usual = std::find_if(
      std::begin(thread_tilings) + (taps.empty() ? 0 : 1), std::end(thread_tilings) - 1, [&](const ThreadTiling &each) {
        const double blocks = count_tiles(each) * std::max(depth / 2048, 1.0);
        return each.thread_rows * each.thread_columns * product.node->bytes <= 512 && each.rows < 1.5 * rows &&
               each.columns <= std::max(1.5 * columns + 16, 64.0) &&
               blocks >= sm_count * (each.thread_rows > 8 ? 3.5 : 0.9);
      });
  const int last = std::size(thread_tilings) - 1;
  ThreadTiling tiling = thread_tilings[std::clamp(
      draft.choose("tiling", static_cast<int>(usual - std::begin(thread_tilings)), {0, 1, 2, 3, 4}), 0, last)];
  tiling.depth = power_of_two_for(depth, 4, tiling.depth);
  const int filling = static_cast<int>(std::min(sm_count * tiling.blocks_per_sm / count_tiles(tiling), depth / 256));
  const int usual_pieces = count_tiles(tiling) < 0.9 * sm_count && !draft.is_cautious ? std::max(filling, 1) : 1;
  const int pieces = taps.empty() ? draft.choose("pieces", usual_pieces, {1, 2, 4}) : 1;
  const TileSide across = side_of(product, columns_vars, tiling.columns),
                 down = side_of(product, product.rows, tiling.rows);

  Writer &writer = draft.writer;
  std::vector<std::pair<const Factor *, Handle>> holders;
  for (const std::vector<Factor> *side : {&product.of_rows, &product.of_columns}) {
    for (const Factor &factor : *side) {
      holders.emplace_back(&factor, hold_factor(kernel->sums[0], factor));
    }
  }
  if (pieces > 1) {
    kernel->split_depth(draft, pieces, tiling.depth);
  }
  const Handle &head = kernel->head, &sums = kernel->sums[0];
  const Term block = writer.var("block"), column = writer.var("column"), row = writer.var("row");
  std::vector<Expr> tiled;
  Terms inner, outer;
  for (const TileSide *side : {&across, &down}) {
    for (size_t i = 0; i < side->vars.size(); i++) {
      const Term &loop = outer.emplace_back(kernel->head_loops.at(tiled.emplace_back(side->vars[i])));
      head.split(loop, loop, inner.emplace_back(writer.part_of(loop, "i")), side->lengths[i]);
    }
  }
  // These take a loop for each of the tiled Vars.
  const auto share = [&](const Handle &stage, const Terms &loops, const Terms &steps) {
    const auto middle = loops.begin() + std::ssize(across.vars);
    stage.fuse_all({loops.begin(), middle}, column).fuse_all({middle, loops.end()}, row);
    share_tile(stage, column, row, tiling, steps);
  };
  const Terms tiles = outer + kernel->loops_besides(tiled);
  head.reorder(inner + tiles).fuse_all(tiles, block);
  share(head.call("gpu_blocks", {block}).call("gpu_blocks_per_sm", {tiling.blocks_per_sm}), inner, {});

  const Term ko = writer.rvar("k_step"), ki = writer.rvar("k_inner");
  const Terms own = writer.loops(tiled);
  Terms others = kernel->pieces;
  for (const Expr &variable : product.node->vars()) {
    others.insert(others.end(), std::ranges::count(tiled, variable) == 0 ? 1 : 0, writer.loop(variable));
  }
  share(sums.compute_at(head, block).store_in("Register").reorder(own + others), own, {});
  sums.update().split(writer.loop(product.k), ko, ki, tiling.depth);
  share(sums.update().reorder(Terms{ki} + own + Terms{ko} + writer.loops(taps) + others), own, {ki});
  for (const auto &[factor, holder] : holders) {
    const Handle copy =
        stage_factor(draft, product, *factor, holder, factor->variables.contains(product.x) ? across : down, tiling);
    copy.compute_at(sums, ko);
    if (!taps.empty()) {
      copy.call("hoist_storage", {head, block});
    }
  }
  draft.describe(concat("tiles of ", tiling.rows, " x ", tiling.columns,
                        ", without the tensor cores, which have no exact instruction for these types.",
                        pieces > 1 ? concat(" k is cut into ", pieces, " pieces, which a second kernel adds up.") : ""),
                 {{"Never stored", draft.members}});
  return true;
}

} // namespace sylvite::ir
