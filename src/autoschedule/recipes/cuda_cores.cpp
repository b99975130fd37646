// A matmul that the tensor cores would round, or that they lack the types for: each thread keeps a patch of sums, and
// reads its operands from shared memory.
#include <algorithm>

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

void stage_factor(Draft &draft, const Product &product, const Factor &factor, const Handle &holder, const Expr &own,
                  const ThreadTiling &tiling) {
  Writer &writer = draft.writer;
  const Term along = writer.loop(own), k = writer.var_of(holder, 0, holder.label() + "_k");
  holder.call("reorder_storage", {along, k});
  const bool is_plain = factor.is_copy && factor.opened.op() == Op::Reference && !draft.is_cautious &&
                        factor.value.type().bytes() >= 4 && (factor.dense == own || factor.dense == product.k);
  const bool is_dense_in_k = std::ranges::any_of(factor.reads, [&](const Read &read) {
    return !read.at.empty() && read.at[read.source->order[0]].slope(product.k) != 0;
  });
  if (is_dense_in_k) {
    // Transposed on the way in. The padding puts a warp's writes in distinct banks.
    holder.call("pad_storage", {along, 4});
  }
  if (!is_plain) {
    const Term turn = writer.var("turn"), thread = writer.var("thread");
    const Terms loops = is_dense_in_k ? Terms{k, along} : Terms{along, k};
    holder.store_in("GPUShared").reorder(loops).fuse_all(loops, turn).split(turn, turn, thread, tiling.threads());
    holder.reorder({turn, thread}).unroll({turn}).gpu_threads(thread);
    return;
  }
  const bool is_async = draft.machine.gpu.has(Generation::AsyncCopies);
  holder.store_in(is_async ? "GPUSharedAsync" : "GPUShared").call("gpu_copy");
  if (!is_dense_in_k) {
    holder.call("gpu_realign");
  }
  if (is_async) {
    holder.call("ring_buffer", {tiling.slots});
  }
}

} // namespace

bool multiply_on_cuda_cores(Draft &draft) {
  std::optional<ProductKernel> kernel = ProductKernel::gather(draft, 1);
  if (!kernel) {
    return false;
  }
  const Product &product = kernel->products[0];
  const Expr y = *std::ranges::max_element(product.rows, {}, [&](const Expr &row) { return product.extent(row); });
  const double rows = product.extent(y), columns = product.extent(product.x), depth = product.extent(product.k);
  if (product.update().rvars().size() > 1 || rows < 8 || columns < 24 || depth < 16) {
    return false;
  }
  const double batch = product.node->points() / rows / columns, sm_count = draft.machine.gpu.usual_sm_count;
  const auto count_tiles = [&](const ThreadTiling &each) {
    return std::ceil(rows / each.rows) * std::ceil(columns / each.columns) * batch;
  };
  // The largest that fits the registers and the sides, and that fills the GPU with the help of a deep k.
  const auto *usual =
      std::find_if(std::begin(thread_tilings), std::end(thread_tilings) - 1, [&](const ThreadTiling &each) {
        const double blocks = count_tiles(each) * std::max(depth / 2048, 1.0);
        return each.thread_rows * each.thread_columns * product.node->bytes <= 512 && each.rows < 1.5 * rows &&
               each.columns < 2 * columns + 64 && blocks >= sm_count * (each.thread_rows > 8 ? 3.5 : 0.9);
      });
  const int last = std::size(thread_tilings) - 1;
  const ThreadTiling &tiling = thread_tilings[std::clamp(
      draft.choose("tiling", static_cast<int>(usual - std::begin(thread_tilings)), {0, 1, 2, 3, 4}), 0, last)];
  const int filling = static_cast<int>(std::min(sm_count * tiling.blocks_per_sm / count_tiles(tiling), depth / 256));
  const int pieces = draft.choose(
      "pieces", count_tiles(tiling) < 0.9 * sm_count && !draft.is_cautious ? std::max(filling, 1) : 1, {1, 2, 4});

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
  const Term hx = kernel->head_loops.at(product.x), hy = kernel->head_loops.at(y), block = writer.var("block");
  const Term xi = writer.part_of(hx, "i"), yi = writer.part_of(hy, "i");
  const Terms tiles = Terms{hx, hy} + kernel->loops_besides({product.x, y});
  head.split(hx, hx, xi, tiling.columns).split(hy, hy, yi, tiling.rows).reorder(Terms{xi, yi} + tiles);
  head.fuse_all(tiles, block).call("gpu_blocks", {block}).call("gpu_blocks_per_sm", {tiling.blocks_per_sm});
  share_tile(head, xi, yi, tiling, {});

  const Term x = writer.loop(product.x), row = writer.loop(y), ko = writer.rvar("k_step"), ki = writer.rvar("k_inner");
  Terms others = kernel->pieces;
  for (const Expr &variable : product.node->vars()) {
    others.insert(others.end(), variable != product.x && variable != y ? 1 : 0, writer.loop(variable));
  }
  share_tile(sums.compute_at(head, block).store_in("Register").reorder(Terms{x, row} + others), x, row, tiling, {});
  sums.update().split(writer.loop(product.k), ko, ki, tiling.depth).reorder(Terms{ki, x, row, ko} + others);
  share_tile(sums.update(), x, row, tiling, {ki});
  for (const auto &[factor, holder] : holders) {
    stage_factor(draft, product, *factor, holder.compute_at(sums, ko),
                 factor->variables.contains(product.x) ? product.x : y, tiling);
  }
  draft.describe(concat("tiles of ", tiling.rows, " x ", tiling.columns,
                        ", without the tensor cores, which have no exact instruction for these types.",
                        pieces > 1 ? concat(" k is cut into ", pieces, " pieces, which a second kernel adds up.") : ""),
                 {{"Never stored", draft.members}});
  return true;
}

} // namespace sylvite::ir
