#include "autoschedule/recipes/product_kernel.h"

#include <algorithm>
#include <numeric>

#include "autoschedule/analysis/accesses.h"
#include "autoschedule/recipes/gpu_loops.h"
#include "lang/schedule/factors.h"

namespace sylvite::ir {

namespace {

bool have_one_shape(const Product &a, const Product &b) {
  return a.node->func->variables == b.node->func->variables && a.update().rvars() == b.update().rvars() && a.x == b.x &&
         a.k == b.k && a.rows == b.rows && a.node->func->types == b.node->func->types;
}

/// The loops of a holder, by the variables of the update that they stand for.
std::vector<std::pair<Expr, Term>> loops_of_holder(const Handle &holder, const Product &product, const Factor &factor) {
  Writer &writer = holder.writer();
  std::vector<std::pair<Expr, Term>> loops;
  for (const Expr &variable : variables_in(factor.value, *product.node->func, *product.update().definition)) {
    const int index = static_cast<int>(loops.size());
    loops.emplace_back(variable, is_pure_variable(variable) ? writer.loop(variable)
                                                            : writer.var_of(holder, index, holder.label() + "_k"));
  }
  return loops;
}

/// Those that the tile runs along come first, in its order.
template <class Item>
void sort_by_tile(std::vector<Item> &items, const std::vector<Expr> &tile,
                  Callback<bool(const Item &, const Expr &)> runs_along) {
  std::ranges::stable_sort(items, {}, [&](const Item &item) {
    return std::ranges::find_if(tile, [&](const Expr &variable) { return runs_along(item, variable); }) - tile.begin();
  });
}

Terms ordered_loops(const Handle &holder, const Product &product, const Factor &factor, const std::vector<Expr> &tile,
                    std::vector<Expr> &variables) {
  using Loop = std::pair<Expr, Term>;
  std::vector<Loop> loops = loops_of_holder(holder, product, factor);
  sort_by_tile<Loop>(loops, tile, [](const Loop &loop, const Expr &variable) { return loop.first == variable; });
  Terms terms;
  for (const auto &[variable, term] : loops) {
    variables.push_back(variable);
    terms.push_back(term);
  }
  if (terms.size() > 1) {
    holder.call("reorder_storage", terms);
  }
  return terms;
}

/// Writes a Func out whole, in rows along the first of its loops that start at cache lines, and returns a copy of it.
/// What it reads is dense along the loop at `across`, if there is one.
Handle write_out(const Handle &holder, const Terms &loops, size_t across, int bytes) {
  holder.compute_root().call("align_storage", {loops[0], 128 / bytes});
  std::vector<Axis> axes;
  std::ranges::for_each(loops, [&](const Term &loop) { axes.push_back({loop}); });
  axes[0].patch = 16 / bytes;
  if (across == 0 || across >= loops.size()) {
    flat_loops(holder, axes, usual_threads);
  } else {
    axes[0].threads = 8;
    axes[across] = {loops[across], std::min(16 / bytes, 4), 16};
    tile_loops(holder, axes);
  }
  const Handle copy = holder.make(holder.label() + "_tile", "in");
  return loops.size() > 1 ? copy.call("reorder_storage", loops) : copy;
}

} // namespace

std::optional<ProductKernel> ProductKernel::gather(Draft &draft, size_t most) {
  const FuncNode &head = draft.head;
  std::vector<Product> products;
  std::optional<Member> first;
  Group group(draft.graph, draft.head);
  const auto takes = [&](const Member &member) {
    if (member.head_vars().size() != head.order.size()) {
      return false;
    }
    if (!member.node->has_updates()) {
      return products.empty() && member.node->uses.size() <= 2;
    }
    std::optional<Product> product = match_product(draft.graph, *member.node, member.own_var(head.vars()[0]));
    if (!product || products.size() == most ||
        (first && !(have_one_shape(products[0], *product) && member.head_vars() == first->head_vars()))) {
      return false;
    }
    first = first.value_or(member);
    products.push_back(std::move(*product));
    return true;
  };
  if (head.order.size() < 2 || !group.grow(takes) || !first) {
    return std::nullopt;
  }
  draft.adopt(group);
  draft.check = Draft::Check::Lowering;
  draft.needs_stored_sources = true;
  ProductKernel kernel{products, draft.root(), {}, {}, {}};
  for (const Expr &variable : head.func->variables) {
    kernel.head_loops[first->own_var(variable)] = draft.writer.loop(variable);
  }
  std::ranges::for_each(products, [&](const Product &each) { kernel.sums.push_back(draft.defining(*each.node)); });
  return kernel;
}

void ProductKernel::split_depth(Draft &draft, int count, int step) {
  Writer &writer = draft.writer;
  const Product &product = products[0];
  const Handle total = sums[0];
  const Expr cut = product.rvar_of_pieces().defined() ? product.rvar_of_pieces() : product.k;
  const Term k = writer.loop(cut), x = writer.loop(product.x), r_piece = writer.rvar("r_piece");
  total.update().split(
      k, r_piece, k,
      draft.piece_length(product.update().spans.at(cut), count, cut == product.k ? step : 1, *product.node));
  pieces = {writer.var("piece")};
  sums[0] = total.update().make(name_of(*product.node) + "_of_piece", "rfactor", {r_piece, pieces[0]});

  std::vector<Axis> axes;
  std::ranges::for_each(draft.head.vars(), [&](const Expr &variable) { axes.push_back({writer.loop(variable)}); });
  axes[0].patch = draft.head.points() >= draft.machine.enough_threads() / 2 ? 4 : 1;
  const int threads = draft.head.points() / axes[0].patch >= draft.machine.enough_threads() / 4 ? usual_threads : 64;
  total.compute_at(head, flat_loops(head, axes, threads).thread).store_in("Register").unroll({x});
  const Term together = writer.rvar("r_together");
  total.update().split(r_piece, r_piece, together, power_of_two_for(count, 2, axes[0].patch > 1 ? 8 : 16));
  total.update().reorder({x, together, r_piece}).unroll({x, together});

  head = sums[0].make(name_of(*product.node) + "_stored", "in");
  head.compute_root().call("align_storage", {x, 8});
  // The last round's loads are guarded. Were each followed by its addition, the thread would wait for them one by one.
  const Handle loaded = head.make(name_of(*product.node) + "_loaded", "in");
  loaded.compute_at(total, r_piece).store_in("Register").unroll({x, pieces[0]});
  std::vector<Expr> order = product.node->func->variables;
  std::ranges::stable_partition(order, [&](const Expr &variable) { return variable == product.x; });
  if (order != product.node->func->variables) {
    head.call("reorder_storage", writer.loops(order));
  }
  std::ranges::for_each(order, [&](const Expr &variable) { head_loops[variable] = writer.loop(variable); });
}

Terms ProductKernel::loops_besides(const std::vector<Expr> &vars) const {
  Terms loops = pieces;
  for (const Expr &variable : products[0].node->vars()) {
    if (std::ranges::count(vars, variable) == 0) {
      loops.push_back(head_loops.at(variable));
    }
  }
  return loops;
}

Handle hold_factor(const Handle &sums, const Factor &factor) {
  const Read *read = factor.reads.empty() ? nullptr : factor.reads.data();
  const bool is_named = read != nullptr && read->source->func != nullptr;
  return sums.update().make((is_named ? name_of(*read->source) : "operand") + "_factor", "cache_factor",
                            {factor.index});
}

Terms order_holder(const Handle &holder, const Product &product, const Factor &factor, const std::vector<Expr> &tile) {
  std::vector<Expr> variables;
  return ordered_loops(holder, product, factor, tile, variables);
}

bool can_copy_tiles(const Factor &factor, const Expr &k, const Expr &across, bool may_transpose) {
  if (!factor.is_copy || !(factor.dense == k || (factor.dense == across && may_transpose))) {
    return false;
  }
  return std::ranges::all_of(factor.reads[0].at,
                             [&](const Coordinate &index) { return index.slope(k) == 0 || index.slope(k) == 1; });
}

Handle tile_of(Draft &draft, const Product &product, const Factor &factor, const std::vector<Handle> &holders,
               const std::vector<Expr> &tile, Staging staging) {
  if (staging == Staging::OfStoredFactor) {
    std::vector<Expr> variables;
    const Terms loops = ordered_loops(holders[0], product, factor, tile, variables);
    return write_out(holders[0], loops, std::ranges::find(variables, factor.dense) - variables.begin(),
                     factor.value.type().bytes());
  }
  std::vector<Expr> dense_first = tile;
  std::ranges::stable_partition(dense_first, [&](const Expr &variable) { return variable == factor.dense; });
  if (staging == Staging::OfHolder || callee_of(factor.value) == nullptr) {
    order_holder(holders[0], product, factor, dense_first);
    return holders[0];
  }
  const FuncNode &named = draft.graph.source_of(*product.node->func, factor.value);
  const Handle copy =
      draft.stored(named).make(name_of(factor.reads[0].source->func != nullptr ? *factor.reads[0].source : named) +
                                   (factor.is_repacked ? "_repacked" : "_tile"),
                               "in_each", Terms(holders.begin(), holders.end()));
  const Point at = draft.graph.point_of(factor.value, product.update().spans);
  std::vector<int> order(at.size());
  std::iota(order.begin(), order.end(), 0);
  sort_by_tile<int>(order, dense_first, [&](const int &d, const Expr &variable) { return at[d].slope(variable) != 0; });
  Terms loops;
  std::ranges::for_each(order, [&](int d) { loops.push_back(draft.writer.loop(named.func->variables[d])); });
  if (!std::ranges::is_sorted(order)) {
    copy.call("reorder_storage", loops);
  }
  return factor.is_repacked
             ? write_out(copy, loops, std::ranges::find(order, named.order[0]) - order.begin(), named.bytes)
             : copy;
}

void stage_tile(const Handle &tile, const Generation &gpu, int slots, bool may_run_ahead) {
  const bool has_producer = gpu.has(Generation::WarpgroupMatmul);
  tile.store_in("GPUSharedAsync")
      .call("gpu_copy", has_producer ? Terms{Term::name("TMA")} : Terms())
      .call("gpu_realign");
  if (slots > 1) {
    tile.call("ring_buffer", {slots});
  }
  if (has_producer && may_run_ahead) {
    tile.call("async");
  }
}

} // namespace sylvite::ir
