// On the host, each task makes a tile of the head from producers that stay in the cache, and rows are vectors.
#include <algorithm>

#include "autoschedule/analysis/accesses.h"
#include "autoschedule/analysis/scans.h"
#include "autoschedule/recipes/product_kernel.h"
#include "autoschedule/recipes/recipes.h"
#include "ir/traverse.h"
#include "lang/schedule/associativity.h"
#include "lang/schedule/factors.h"

namespace sylvite::ir {

namespace {

/// Less work is not worth waking the threads for, or handing out as a task.
constexpr double least_parallel_operations = 2e5, least_task_operations = 3e4, usual_task_operations = 1e6;
constexpr double enough_tasks = 64;
/// What a core's cache holds of a tile's producers.
constexpr double cached_bytes = 1 << 20;
/// Starting on another row of a tile costs as much as moving this many bytes, as the prefetcher must find it first.
constexpr double bytes_lost_at_a_row = 512;

int vector_lanes(const Machine &machine, const StageNode &stage) {
  int bytes = stage.owner->narrowest_bytes;
  for (const Read &read : stage.reads) {
    bytes = std::min(bytes, read.source->narrowest_bytes);
  }
  // Narrow values are mostly widened for their arithmetic.
  return machine.target.natural_vector_size<uint8_t>() / std::max(bytes, stage.owner->narrowest_bytes > 2 ? 4 : 2);
}

bool can_be_vectorized(const StageNode &stage) {
  const FuncNode &node = *stage.owner;
  return !node.has_effects && !node.needs_host && std::ranges::none_of(node.func->types, &Type::is_handle);
}

/// The first Var that is long enough for a vector; undefined if none is.
Expr vector_var(const StageNode &stage) {
  const std::vector<Expr> vars = stage.vars();
  const auto found =
      std::ranges::find_if(vars, [&](const Expr &variable) { return !is_short(stage.spans.at(variable)); });
  return found != vars.end() && can_be_vectorized(stage) ? *found : Expr();
}

/// Whether a Var is short, and its points are best made together, since they share cache lines or reads.
bool are_channels(const StageNode &stage, const Expr &variable) {
  const Span &span = stage.spans.at(variable);
  const auto is_shared = [&](const Read &read) {
    return !moves_with(read.at, variable) && 2 * span.extent() * read.source->points() >= stage.iterations;
  };
  return is_short(span) && span.extent() > 1 &&
         (variable == stage.vars()[0] || std::ranges::any_of(stage.reads, is_shared));
}

/// Each lane folds its own share of a row. `point` is the innermost loop over the Func's Vars.
void fold_by_lanes(Draft &draft, const Handle &func, const StageNode &stage, const Term &point) {
  Writer &writer = draft.writer;
  const Terms rvars = writer.loops(rvars_by_density(stage));
  const Term r_lane = writer.rvar("r_lane"), lane = writer.var("lane");
  const Handle update = func.stage(stage.definition->index);
  // Two vectors, since each step of one must wait for the last.
  update.split(rvars[0], rvars[0], r_lane, 2 * vector_lanes(draft.machine, stage));
  const Handle partial = update.make(name_of(*stage.owner) + "_of_lane", "rfactor", {r_lane, lane});
  partial.compute_at(func, point).vectorize(lane);
  partial.update().reorder(Terms{lane} + rvars).vectorize(lane);
}

bool suits_lanes(const Draft &draft, const StageNode &stage) {
  // The points of a filter share their reads, and need no sum across lanes.
  const Expr x = vector_var(stage);
  if (x.defined() && stage.spans.at(x).extent() >= 4 * vector_lanes(draft.machine, stage) &&
      std::ranges::any_of(stage.reads, [&](const Read &read) {
        return slides(read.at) && dense_slope(*read.source, read.at, x) == 1;
      })) {
    return false;
  }
  return !draft.is_cautious && is_reduction(*stage.owner) && stage.definition->index == 1 && can_be_vectorized(stage) &&
         reduces_along_rows(stage) &&
         stage.spans.at(rvars_by_density(stage)[0]).extent() >= 8 * vector_lanes(draft.machine, stage) &&
         find_fold(*stage.owner->func, *stage.definition)->is_commutative;
}

/// A patch of sums stays in registers, and the columns' operand is packed for the rows that share it.
void multiply_in_registers(Draft &draft, const Handle &func, const Product &product) {
  Writer &writer = draft.writer;
  const int lanes = draft.machine.target.natural_vector_size(product.node->func->types[0]);
  const bool has_32_registers =
      draft.machine.target.natural_vector_size<float>() >= 16 || draft.machine.target.arch == Target::ARM;
  const Term x = writer.loop(product.x), y = writer.loop(product.rows[0]), xv = writer.part_of(x, "v");
  const Term xp = writer.part_of(x, "p"), yp = writer.part_of(y, "p");
  std::vector<Expr> rows = product.rows, others = product.node->vars();
  std::erase_if(others, [&](const Expr &v) { return v == product.x || std::ranges::count(rows, v) > 0; });
  const int vectors = power_of_two_for(product.extent(product.x) / lanes, 1, has_32_registers ? 4 : 2);
  const bool packs = !draft.is_cautious && product.row_count() >= 16;
  // A guard would keep a short row's sums out of registers. Lanes past its end must touch only the task's own storage.
  const bool rounds_up =
      packs && product.extent(product.x) < 4 * lanes * vectors &&
      std::fmod(product.extent(product.x), lanes * vectors) != 0 && !product.is_scaled &&
      std::ranges::count(draft.members, product.node) > 0 && is_true(product.update().definition->predicate) &&
      std::ranges::none_of(product.of_rows,
                           [&](const Factor &factor) { return uses_variable(factor.value, product.x); });
  const Term packed_at = !rounds_up ? x : others.empty() ? Term::call("outermost") : writer.loop(others[0]);
  for (const Factor &factor : packs ? product.of_columns : std::vector<Factor>()) {
    const Handle holder = hold_factor(func, factor);
    const std::vector<Expr> variables = variables_in(factor.value, *product.node->func, *product.update().definition);
    Terms loops{x};
    for (int d = 0; d < std::ssize(variables) && !is_pure_variable(variables[d]); d++) {
      loops.push_back(writer.var_of(holder, d, holder.label() + "_k"));
    }
    holder.compute_at(func, packed_at)
        .call("reorder_storage", loops)
        .reorder(loops)
        .split(x, x, xv, lanes)
        .vectorize(xv);
  }
  func.update().call("split", {x, x, xp, lanes * vectors, Term::name(rounds_up ? "RoundUp" : "GuardWithIf")});
  func.update().split(xp, xp, xv, lanes).split(y, y, yp, product.node->func->types.size() > 1 ? 2 : 4);
  func.update().reorder(Terms{xv, xp, yp} + writer.loops(product.update().rvars()) + writer.loops(rows) + Terms{x} +
                        writer.loops(others));
  func.update().vectorize(xv).unroll({xp, yp});
}

/// For a stage whose Vars nothing else has split.
void vectorize_stage(Draft &draft, const Handle &func, const StageNode &stage) {
  Writer &writer = draft.writer;
  const Handle handle = func.stage(stage.definition->index);
  const Expr x = vector_var(stage);
  std::vector<Expr> vars = stage.vars();
  if (x.defined() && stage.definition->index == 1) {
    if (const std::optional<Product> product = match_product(draft.graph, *stage.owner, x);
        product && product->row_count() >= 4 && stage.domain() >= 8) {
      return multiply_in_registers(draft, func, *product);
    }
  }
  if (suits_lanes(draft, stage)) {
    const Term outermost = Term::call("outermost");
    const std::vector<Expr> &own = stage.owner->func->variables;
    return fold_by_lanes(draft, func, stage, own.empty() ? outermost : writer.loop(own[0]));
  }
  if (!x.defined()) {
    return;
  }
  Terms unrolled;
  for (; vars[0] != x; vars.erase(vars.begin())) {
    unrolled.insert(unrolled.end(), stage.spans.at(vars[0]).is_fixed ? 1 : 0, writer.loop(vars[0]));
  }
  const Term loop = writer.loop(x), lane = writer.part_of(loop, "v");
  const Terms rvars = writer.loops(stage.rvars());
  const Point written =
      draft.graph.point_of(call_func(nullptr, *stage.owner->func, stage.definition->args, 0), stage.spans);
  const bool lanes_lie_apart = std::ranges::any_of(written, [&](const Coordinate &index) {
    return (index.uses(x) && index.slope(x) == 0) ||
           (&index == &written[stage.owner->order[0]] && !index.uses(x) && unrolled.empty() && !rvars.empty());
  });
  if (lanes_lie_apart) {
    // Neighbouring rows of a recurrence then hide each other's waits.
    handle.split(loop, loop, lane, 4).reorder(unrolled + Terms{lane} + rvars + writer.loops(vars)).unroll({lane});
    return;
  }
  const int vectors = rvars.empty() || has_small_domain(stage) ? 1 : 4;
  handle.split(
      loop, loop, lane,
      std::min(vectors * vector_lanes(draft.machine, stage), power_of_two_for(stage.spans.at(x).extent(), 4, 256)));
  if (!rvars.empty() || vars[0] != stage.owner->func->variables[0]) {
    const bool is_scan = !stage.owner->is_pointwise();
    handle.reorder(
        Terms{lane} + unrolled +
        (is_scan ? Terms{loop} + rvars + writer.loops({vars.begin() + 1, vars.end()}) : rvars + writer.loops(vars)));
  }
  handle.vectorize(lane).unroll(has_small_domain(stage) && stage.owner->is_pointwise() ? rvars : Terms());
}

void keep_on_host(const Draft &draft, const Handle &func, size_t stages) {
  for (size_t i = 0; draft.machine.is_gpu && i < stages; i++) {
    func.stage(static_cast<int>(i)).call("host");
  }
}

/// One way to tile the head, with the producers that it takes in.
struct HostTiling {
  /// By the head's Vars. One that is missing is not tiled, and lies within the task.
  ExprMap<int> tile;
  Group group;
  double operations = 0, tasks = 1;
};

std::optional<HostTiling> try_tiling(const Draft &draft, const ExprMap<int> &sides) {
  FuncNode &head = draft.head;
  HostTiling tiling{sides, Group(draft.graph, head)};
  ExprMap<int> whole = sides;
  double tasks = 1, bytes = 0;
  for (const Expr &variable : head.func->variables) {
    const double extent = head.span_of(variable).extent();
    whole.try_emplace(variable, static_cast<int>(std::min<double>(extent, INT32_MAX)));
    tasks *= std::ceil(extent / whole[variable]);
    whole[variable] = static_cast<int>(std::min<double>(whole[variable], extent));
  }
  const auto at_root = [&](const FuncNode &node) {
    return node.operations() +
           draft.machine.traffic(node.points() * node.bytes * static_cast<double>(node.stages.size()));
  };
  const bool has_grown = tiling.group.grow([&](const Member &member) {
    const FuncNode &node = *member.node;
    const Point box = tiling.group.footprint(member);
    const double points = points_in(box, whole);
    double computed = 1;
    std::ranges::for_each(node.computed, [&](const Span &side) { computed *= side.extent(); });
    const double repeats = std::max(tasks * points / computed, 1.0);
    const bool is_cached = bytes + points * node.bytes <= cached_bytes;
    // Few tasks leave cores idle, which a stage of its own need not.
    const double idleness = node.operations() > least_parallel_operations ? std::max(8 / tasks, 1.0) : 1;
    const double inside = repeats * idleness * (is_cached ? node.operations() : at_root(node));
    if (&node == &head ? !head.is_pointwise() && !(inside <= at_root(node) && is_cached)
                       : draft.is_cautious || !(inside <= at_root(node))) {
      return false;
    }
    bytes += is_cached ? points * node.bytes : 0;
    tiling.operations += inside - at_root(node);
    return true;
  });
  tiling.tasks = tasks;
  return has_grown ? std::optional(std::move(tiling)) : std::nullopt;
}

std::optional<HostTiling> choose_host_tiling(Draft &draft) {
  const FuncNode &head = draft.head;
  std::vector<Expr> vars = head.vars();
  std::erase_if(vars, [&](const Expr &variable) { return is_short(head.span_of(variable)); });
  const int rows = std::max(draft.choose("rows", 32, {8, 16, 64, 128}), 1);
  const int columns = std::max(draft.choose("columns", 512, {128, 256, 1024}), 1);
  const double row_operations = vars.empty() ? 1 : head.operations() / head.points() * head.span_of(vars[0]).extent();
  const int plain_rows = power_of_two_for(least_task_operations / row_operations, 1, rows);
  // Strips for plain stages, tiles for stencils, single rows for reductions along them, tall tiles for products, and
  // whole columns for scans.
  std::vector<std::pair<int, int>> shapes{{0, plain_rows},         {0, rows},        {columns, rows}, {0, 4},
                                          {columns / 8, 4 * rows}, {columns / 8, 0}, {0, 4 * rows}};
  if (vars.size() == 1) {
    // A task has whole vectors, unless that would leave too few tasks.
    const int least = head.span_of(vars[0]).extent() < enough_tasks ? 1 : vector_lanes(draft.machine, head.stages[0]);
    shapes = {{power_of_two_for(head.span_of(vars[0]).extent() / enough_tasks, least, 16384), 0}};
  }
  // A product's rows are the ones to have together.
  bool has_product = false;
  Group(draft.graph, draft.head).grow([&](const Member &member) {
    // The rows of one that a softmax follows are read whole.
    const Expr own = vars.size() < 2 ? Expr() : member.own_var(vars[0]);
    const Expr x = own.defined() || member.node->order.empty() ? own : member.node->vars()[0];
    const bool is_whole = vars.size() >= 2 && !has_product && x.defined() && member.node->points() == head.points();
    if (const std::optional<Product> product = is_whole ? match_product(draft.graph, *member.node, x) : std::nullopt) {
      has_product = true;
      std::stable_partition(vars.begin() + 1, vars.end(), [&](const Expr &variable) {
        return std::ranges::count(product->rows, member.own_var(variable)) > 0;
      });
    }
    return (is_whole || (is_reduction(*member.node) && member.node->points() < head.points())) && !has_product;
  });
  std::optional<HostTiling> best;
  for (const auto &[width, height] : shapes) {
    ExprMap<int> sides;
    for (size_t i = width == 0 ? 1 : 0; i < vars.size(); i++) {
      // The rows that the second Var lacks come from the third.
      const double lacking = i == 2 ? std::max(height / head.span_of(vars[1]).extent(), 1.0) : 1;
      if (i != 1 || height > 0) {
        sides[vars[i]] = i == 0 ? width : i == 1 ? height : static_cast<int>(lacking);
      }
    }
    std::optional<HostTiling> tiling = try_tiling(draft, sides);
    if (tiling && vars.size() > 1 && width > 0 && width < head.span_of(vars[0]).extent()) {
      tiling->operations += draft.machine.traffic(head.points() / width * bytes_lost_at_a_row);
    }
    // A product packs one operand for each tile, which pays off over its rows.
    if (tiling && has_product) {
      tiling->operations += head.points() * 1e4 / (height > 0 ? height : 4 * rows);
    }
    if (tiling && (!best || tiling->operations < best->operations - 1e-3 * std::abs(best->operations))) {
      best = std::move(tiling);
    }
  }
  return best;
}

} // namespace

bool tile_on_host(Draft &draft) {
  FuncNode &node = draft.head;
  const std::optional<HostTiling> tiling =
      node.has_effects || node.order.empty() || (draft.is_cautious && !node.is_pointwise()) ? std::nullopt
                                                                                            : choose_host_tiling(draft);
  if (!tiling) {
    return false;
  }
  draft.adopt(tiling->group);
  Writer &writer = draft.writer;
  const Handle head = draft.root();
  const Expr x = vector_var(node.stages[0]);
  Terms front, channels, inner, outer;
  for (const Expr &variable : node.vars()) {
    const Term loop = writer.loop(variable);
    const auto side = tiling->tile.find(variable);
    if (const Span &span = node.span_of(variable); x.defined() && are_channels(node.stages[0], variable)) {
      head.split(loop, loop, channels.emplace_back(writer.part_of(loop, "p")), static_cast<int>(span.extent()));
      outer.push_back(loop);
    } else if (side == tiling->tile.end()) {
      inner.push_back(loop);
    } else if (outer.push_back(loop); side->second > 1) {
      head.split(loop, loop, inner.emplace_back(writer.part_of(loop, "i")), side->second);
    }
    if (variable == x && (side == tiling->tile.end() || side->second > 1)) {
      const int lanes =
          std::min(vector_lanes(draft.machine, node.stages[0]), side == tiling->tile.end() ? INT32_MAX : side->second);
      head.split(inner.back(), inner.back(), front.emplace_back(writer.part_of(loop, "v")), lanes).vectorize(front[0]);
    }
  }
  const Term task = outer.empty() ? Term::call("outermost") : writer.var("task");
  head.reorder(front + channels + inner + outer).unroll(channels).fuse_all(outer, task);
  double operations = node.operations();
  for (const Member &member : tiling->group.members()) {
    const Handle func = draft.defining(*member.node).compute_at(head, task);
    if (member.node->order != member.node->func->schedule.storage_order) {
      func.call("reorder_storage", writer.loops(member.node->vars()));
    }
    std::ranges::for_each(member.node->stages, [&](const StageNode &stage) { vectorize_stage(draft, func, stage); });
    operations += member.node->operations();
  }
  const bool is_parallel = !outer.empty() && operations >= least_parallel_operations;
  if (is_parallel) {
    // Handing out a task takes longer than a small tile does.
    const int tiles =
        power_of_two_for(tiling->tasks / std::max(operations / usual_task_operations, 4 * enough_tasks) / 2, 1, 1024);
    const Term batch = tiles > 1 ? writer.var("batch") : task;
    (tiles > 1 ? head.split(task, batch, task, tiles) : head).parallel(batch);
  }
  keep_on_host(draft, head, 1);
  draft.describe(is_parallel ? "each task makes a tile, a vector at a time." : "too small to share among threads.",
                 {{"Computed for each tile, so that it stays in the cache", draft.members}});
  return true;
}

bool scan_on_host(Draft &draft) {
  FuncNode &node = draft.head;
  const std::vector<Expr> vars = node.vars();
  std::optional<ScanMember> scan;
  bool takes_rows = false;
  Group group(draft.graph, node);
  const auto joins = [&](const Member &member) {
    const FuncNode &own = *member.node;
    if (!scan) {
      scan = own.order.size() == vars.size() ? match_scan(draft.graph, member) : std::nullopt;
      scan = scan && scan->along != vars[0] && !scan->runs_backwards && scan->state.empty() ? scan : std::nullopt;
      return scan.has_value();
    }
    // A producer is computed for each step. One that scans the row needs all of it, which must leave some tasks.
    const auto is_read_once = [&](const Read &use) {
      return use.reader == &scan->member.node->stages.back() &&
             std::ranges::all_of(use.at, [](const Coordinate &index) { return index.as_variable().defined(); });
    };
    const double planes = node.points() / node.span_of(vars[0]).extent() / node.span_of(scan->along).extent();
    const bool fits = own.uses.size() == 1 && is_read_once(own.uses[0]) &&
                      own.points() == scan->member.node->points() &&
                      (own.is_pointwise() || (planes >= 4 && own.stages.back().vars().size() + 1 == vars.size() &&
                                              vector_var(own.stages.back()) != own.vars()[0]));
    takes_rows = takes_rows || (fits && !own.is_pointwise());
    return fits;
  };
  if (vars.size() < 2 || draft.is_cautious || vector_var(node.stages[0]) != vars[0] || !group.grow(joins) || !scan) {
    return false;
  }
  draft.adopt(group);
  draft.check = Draft::Check::Lowering;
  Writer &writer = draft.writer;
  const Handle head = draft.root();
  const Term x = writer.loop(vars[0]), xi = writer.part_of(x, "i"), lane = writer.part_of(x, "v");
  const Term step = writer.loop(scan->along), task = writer.var("task");
  Terms outer = writer.loops(vars);
  std::erase(outer, step);
  if (takes_rows) {
    head.call("rename", {x, xi});
    outer.erase(outer.begin());
  } else {
    const double columns = node.points() / node.span_of(scan->along).extent();
    head.split(x, x, xi, std::max(draft.choose("columns", power_of_two_for(columns / 16, 64, 1024), {128, 512}), 64));
  }
  head.split(xi, xi, lane, vector_lanes(draft.machine, node.stages[0])).vectorize(lane);
  head.reorder(Terms{lane, xi, step} + outer).fuse_all(outer, task);
  for (const Member &member : group.members()) {
    const Handle func = draft.defining(*member.node).compute_at(head, step);
    if (member.node == scan->member.node) {
      func.call("store_at", {head, task});
    }
    for (const StageNode &stage : member.node->stages) {
      if (vector_var(stage) == member.node->vars()[0]) {
        vectorize_stage(draft, func, stage);
      }
    }
  }
  if (scan->member.node->operations() >= least_parallel_operations) {
    head.parallel(task);
  }
  keep_on_host(draft, head, 1);
  draft.describe("each task goes down a strip of columns once.", {{"Advanced a row at a time", draft.members}});
  return true;
}

bool split_reduction_on_host(Draft &draft) {
  FuncNode &node = draft.head;
  const StageNode &stage = node.stages.back();
  double computed = 1;
  std::ranges::for_each(node.computed, [&](const Span &side) { computed *= side.extent(); });
  const bool has_few_tasks = stage.iterations / stage.domain() < (reduces_along_rows(stage) ? 8 : 1024);
  if (node.stages.size() != 2 || !is_fold(stage) || node.needs_host || !has_few_tasks ||
      node.operations() < 8 * least_parallel_operations || stage.iterations < 4 * enough_tasks * computed) {
    return false;
  }
  Writer &writer = draft.writer;
  const Handle head = draft.root();
  const Expr cut = longest_rvar(stage);
  const Term r_piece = writer.rvar("r_piece"), piece = writer.var("piece");
  const int step = cut == rvars_by_density(stage)[0] ? 64 : 1;
  head.update().split(writer.loop(cut), r_piece, writer.loop(cut),
                      draft.piece_length(stage.spans.at(cut), enough_tasks, step, node));
  const Handle partial = head.update().make(name_of(node) + "_of_piece", "rfactor", {r_piece, piece});
  // Each task has its own until it is done, since neighbouring pieces would share cache lines.
  const Handle stored = partial.make(name_of(node) + "_stored", "in");
  partial.compute_at(stored.compute_root().parallel(piece), piece);
  if (suits_lanes(draft, stage)) {
    fold_by_lanes(draft, partial, stage, node.order.empty() ? piece : writer.loop(node.func->variables[0]));
  } else if (const Expr x = vector_var(stage); x.defined() && node.is_pointwise()) {
    const Term loop = writer.loop(x), lane = writer.part_of(loop, "v");
    partial.update().split(loop, loop, lane, vector_lanes(draft.machine, stage));
    partial.update().reorder(Terms{lane, loop} + writer.loops(stage.rvars())).vectorize(lane);
  }
  draft.describe("each task reduces a piece, and the pieces are then combined in order.");
  return true;
}

bool run_each_stage_on_host(Draft &draft) {
  const Handle head = draft.root();
  Writer &writer = draft.writer;
  for (const StageNode &stage : draft.head.stages) {
    if (stage.definition->is_scheduled) {
      continue;
    }
    const Handle handle = head.stage(stage.definition->index);
    const std::vector<Expr> vars = stage.vars();
    const Expr x = vector_var(stage);
    const bool is_parallel = !vars.empty() && !draft.head.has_effects && !draft.is_cautious &&
                             stage.iterations * stage.operations >= least_parallel_operations;
    const auto length = [&](const Expr &variable) {
      return variable == x ? stage.spans.at(x).extent() / 256 : stage.spans.at(variable).extent();
    };
    const Term task = writer.var("task");
    if (is_parallel) {
      const Expr longest = *std::ranges::max_element(vars, {}, length);
      const int piece = power_of_two_for(stage.spans.at(longest).extent() / enough_tasks, longest == x ? 64 : 1, 4096);
      handle.split(writer.loop(longest), task, writer.loop(longest), piece);
      handle.reorder(writer.loops(stage.rvars()) + writer.loops(vars) + Terms{task}).parallel(task);
    }
    if (!draft.is_cautious && !draft.head.is_pointwise()) {
      vectorize_stage(draft, head, stage);
    }
    if (draft.machine.is_gpu) {
      handle.call("host");
    }
  }
  draft.describe("its stages run one after another.");
  return true;
}

} // namespace sylvite::ir
