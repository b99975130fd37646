// One pass over the rows for both the head and the sums of columns beside it, as in the backward pass of a norm. A
// block takes a strip of rows, and its threads keep their columns' sums in registers. Another kernel adds up the
// strips.
#include <algorithm>
#include <unordered_set>

#include "autoschedule/analysis/accesses.h"
#include "autoschedule/recipes/recipes.h"
#include "autoschedule/recipes/row_parts.h"
#include "lang/program/copy_funcs.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

namespace {

/// Of a thread: those that may hold sums, and those that the rest of its work takes.
constexpr int most_sum_registers = 64, other_registers = 96;
/// Every generation holds this many.
constexpr int most_blocks_per_sm = 16;
/// In columns. No thread could hold its share of the wider.
constexpr double narrow_tile = 1024, widest_tile = 1 << 20;
/// Shorter strips would make their sums a good part of the traffic.
constexpr double shortest_strip = 4;

struct ColumnSum {
  FuncNode *node;
  /// Its RVars, in the order of the head's outer Vars.
  std::vector<Expr> rvars;
};

bool depends_on(const FuncNode &consumer, const FuncNode &producer) {
  std::unordered_set<const FuncNode *> seen;
  for (std::vector<const FuncNode *> waiting{&producer}; !waiting.empty();) {
    const FuncNode *next = waiting.back();
    waiting.pop_back();
    std::ranges::copy_if(next->callers, std::back_inserter(waiting),
                         [&](const FuncNode *caller) { return seen.insert(caller).second; });
  }
  return seen.contains(&consumer);
}

bool is_free_to_place(const FuncNode &node) {
  return node.state == FuncNode::State::Open && !node.stays_at_root && !node.needs_host && !has_schedule(*node.func);
}

/// The reader, if it folds the head's rows of a source into one row.
std::optional<ColumnSum> as_column_sum(const Read &use, const Member &source, const FuncNode &head) {
  const StageNode &stage = *use.reader;
  FuncNode &node = *stage.owner;
  const std::vector<Expr> vars = head.vars(), own = Member{source.node, use.at}.head_vars();
  if (!is_free_to_place(node) || node.order.size() != 1 || own.size() != vars.size() ||
      stage.rvars().size() + 1 != vars.size() || !is_reduction(node)) {
    return std::nullopt;
  }
  const std::vector<Expr> theirs = source.head_vars();
  ColumnSum sum{&node, {}};
  for (const Expr &variable : vars) {
    const Expr &loop = own[std::ranges::find(theirs, variable) - theirs.begin()];
    if (is_pure_variable(loop) != (variable == vars[0]) ||
        stage.spans.at(loop).extent() != head.span_of(variable).extent()) {
      return std::nullopt;
    }
    sum.rvars.insert(sum.rvars.end(), variable != vars[0] ? 1 : 0, loop);
  }
  return depends_on(head, node) || depends_on(node, head) ? std::nullopt : std::optional(sum);
}

std::vector<ColumnSum> find_column_sums(const Draft &draft) {
  Group pointwise(draft.graph, draft.head);
  pointwise.grow([&](const Member &member) { return !member.node->has_updates() && pointwise.has_room_to_inline(); });
  std::vector<ColumnSum> sums;
  for (const Member &source : pointwise.sources()) {
    if (source.head_vars().size() != draft.head.order.size()) {
      continue;
    }
    for (const Read &use : source.node->uses) {
      const auto is_tied = [&](const ColumnSum &other) {
        const FuncNode &node = *use.reader->owner;
        return other.node == &node || depends_on(*other.node, node) || depends_on(node, *other.node);
      };
      if (const auto sum = as_column_sum(use, source, draft.head); sum && std::ranges::none_of(sums, is_tied)) {
        sums.push_back(*sum);
      }
    }
  }
  return sums;
}

class StripKernel {
public:
  StripKernel(Draft &draft, std::vector<ColumnSum> sums)
      : draft_(draft), writer_(draft.writer), head_(draft.head), sums_(std::move(sums)), rows_(draft, 1) {}

  bool gather() {
    for (const ColumnSum &sum : sums_) {
      ExprMap<Coordinate> values{{sum.node->vars()[0], Coordinate::of(head_.vars()[0])}};
      for (size_t i = 0; i < sum.rvars.size(); i++) {
        values[sum.rvars[i]] = Coordinate::of(rows_.outer[i]);
      }
      rows_.group.admit_beside(*sum.node, values);
    }
    if (!draft_.is_cautious) {
      rows_.group.admit_outputs(head_.order.size(), head_.order.size());
    }
    return rows_.grow() && choose_shape();
  }

  void write() {
    draft_.adopt(rows_.group);
    draft_.check = Draft::Check::Lowering;
    Term rows = 1;
    for (const Expr &variable : rows_.outer) {
      rows = arithmetic("mul", rows, draft_.size_of(head_.span_of(variable)));
    }
    const Term tiles = pieces_of(draft_.size_of(head_.span_of(head_.vars()[0])), tile_width());
    length_ = pieces_of(rows, arithmetic("max", arithmetic("div", blocks(), tiles), 1));
    length_ = length_.kind == Term::Kind::Number ? length_ : writer_.named("strip_length", length_);

    const Handle head = draft_.root();
    for (const FuncNode *output : draft_.heads) {
      const Handle stage = draft_.stored(*output);
      const Terms loops = writer_.loops(output->vars());
      stage.reorder(loops).fuse_all({loops.begin() + 1, loops.end()}, strip_).split(strip_, strip_, row_, length_);
      spread_row(stage, loops[0], {row_}).call("gpu_blocks", {tile_, strip_});
      output == &head_ ? stage.call("gpu_blocks_per_sm", {blocks_per_sm_}) : stage.call("compute_with", {head, row_});
    }
    for (FuncNode *node : rows_.reductions) {
      const StageNode &stage = node->stages[1];
      const std::vector<Expr> rvars = rvars_by_density(stage);
      const Handle func = draft_.defining(*node).compute_at(head, row_).store_in("Register");
      reduce_over_threads(func.update(), writer_.loops(rvars),
                          {std::min(lanes_along(stage, rvars[0]), shape_.lanes), shape_.threads, shape_.turns});
    }
    std::vector<FuncNode *> summed;
    for (const ColumnSum &sum : sums_) {
      write_sum(sum, head);
      summed.push_back(sum.node);
    }
    draft_.describe(concat(shape_.threads, " threads take a strip of rows, so that they are read once. Another kernel ",
                           "combines the strips' sums in a fixed order."),
                    {{"Reduced along each row", rows_.reductions}, {"Summed over the strip, in registers", summed}});
  }

private:
  static Term pieces_of(const Term &whole, const Term &piece) {
    return arithmetic("max", arithmetic("add", arithmetic("div", arithmetic("sub", whole, 1), piece), 1), 1);
  }

  /// A wider row than this takes several blocks, which each repeat its reductions.
  int tile_width() const { return shape_.lanes * shape_.threads * shape_.turns; }
  /// They all run at once.
  int blocks() const { return blocks_per_sm_ * draft_.machine.gpu.usual_sm_count; }

  bool choose_shape() {
    const Span &row = head_.span_of(head_.vars()[0]);
    int words = 0;
    for (const ColumnSum &sum : sums_) {
      words += (sum.node->bytes + 3) / 4;
      shape_.lanes = std::max(shape_.lanes, std::min(lanes_along(sum.node->stages[1], sum.node->vars()[0]), 8));
    }
    const bool lies_along_rows = shape_.lanes > 1;
    // Few threads with many points each spend least on their trees. Without those, a row may as well be cut up.
    const double width = std::min(row.extent(), rows_.reductions.empty() ? narrow_tile : widest_tile);
    const int points = std::clamp(most_sum_registers / words, 1, 4 * shape_.lanes);
    const int usual = power_of_two_for(width / (rows_.reductions.empty() ? shape_.lanes : points), warp_size, 512);
    shape_.threads = power_of_two_for(draft_.choose("threads", usual, {64, 128, 256, 512}), warp_size, most_threads);
    shape_.lanes = whole_lanes(shape_.lanes, row);
    shape_.turns = static_cast<int>(std::ceil(width / (shape_.lanes * shape_.threads)));
    const int registers = words * shape_.lanes * shape_.turns;
    const int fitting =
        std::min(Generation::registers_per_sm / (shape_.threads * (registers + other_registers)), most_blocks_per_sm);
    blocks_per_sm_ = std::max(draft_.choose("blocks_per_sm", fitting, {1, 2, 3, 4, 6, 8}), 1);
    const double strips = std::max(blocks() / std::ceil(row.extent() / tile_width()), 1.0);
    const bool pays = row.extent() >= shortest_row * shape_.lanes / 2 && rows_.count >= shortest_strip * strips;
    return draft_.choose("strips", pays ? 1 : 0, {0, 1}) != 0 && lies_along_rows && fitting > 0 &&
           registers <= most_sum_registers;
  }

  /// Leaves the loops `strip_`, `tile_` and those `between`, around the threads and each one's own points.
  const Handle &spread_row(const Handle &stage, const Term &x, const Terms &between) const {
    stage.split(x, tile_, x, tile_width()).reorder(Terms{x} + between + Terms{tile_, strip_});
    return stage.unroll({spread_over_threads(stage, {x}, shape_.lanes, shape_.threads)});
  }

  void write_sum(const ColumnSum &sum, const Handle &head) {
    FuncNode &node = *sum.node, &consumer = consumer_of(node);
    const Handle total =
        &consumer == &node ? draft_.stored(node).make(name_of(node) + "_value", "cache_write") : draft_.stored(node);
    draft_.heads.push_back(&consumer);
    draft_.members.push_back(&node);
    if (!consumer.is_output) {
      draft_.stored(consumer).compute_root();
    }
    const Term x = writer_.loop(node.vars()[0]), r_strip = writer_.rvar("r_strip"), r_row = writer_.rvar("r_row");
    const Terms rvars = writer_.loops(sum.rvars);
    total.update().reorder(rvars).fuse_all(rvars, r_strip).split(r_strip, r_strip, r_row, length_);
    const Handle partial = total.update().make(name_of(node) + "_of_strip", "rfactor", {r_strip, strip_});
    const Handle stored = partial.make(name_of(node) + "_stored", "in");
    stored.compute_root().call("align_storage", {x, 8});
    spread_row(stored, x, {}).call("gpu_blocks", {tile_, strip_}).call("compute_with", {head, tile_});
    spread_row(partial.compute_at(head, tile_).store_in("Register"), x, {});
    spread_row(partial.update(), x, {r_row}).call("compute_with", {head, row_});
    combine_pieces(draft_, consumer, node, total, r_strip, blocks(), true);
  }

  /// The Func in whose kernel the strips are added up: one that reads the sum point for point, or else the sum itself.
  FuncNode &consumer_of(FuncNode &node) const {
    if (node.is_output || node.uses.empty()) {
      return node;
    }
    FuncNode &reader = *node.uses[0].reader->owner;
    const bool can_take_it = is_free_to_place(reader) && !reader.has_updates() && reader.order.size() == 1 &&
                             std::ranges::count(draft_.heads, &reader) == 0 &&
                             std::ranges::all_of(node.uses, [&](const Read &use) {
                               return use.reader->owner == &reader && use.at[0].as_variable() == reader.vars()[0];
                             });
    return can_take_it ? reader : node;
  }

  Draft &draft_;
  Writer &writer_;
  FuncNode &head_;
  std::vector<ColumnSum> sums_;
  RowGroup rows_;
  TreeShape shape_{1, 1};
  int blocks_per_sm_ = 1;
  Term strip_ = writer_.var("strip"), tile_ = writer_.var("tile"), row_ = writer_.var("row"), length_;
};

} // namespace

bool sum_columns_in_strips(Draft &draft) {
  std::vector<ColumnSum> sums = draft.head.order.size() > 1 ? find_column_sums(draft) : std::vector<ColumnSum>();
  if (sums.empty()) {
    return false;
  }
  StripKernel kernel(draft, std::move(sums));
  return kernel.gather() && (kernel.write(), true);
}

} // namespace sylvite::ir
