// A product whose weights come from other products, of queries and keys. The loop over keys computes those a tile at a
// time, and any softmax runs online in it, so that nothing of size queries x keys is stored.
#include <algorithm>
#include <numeric>

#include "autoschedule/analysis/accesses.h"
#include "autoschedule/recipes/gpu_loops.h"
#include "autoschedule/recipes/product_kernel.h"
#include "autoschedule/recipes/recipes.h"
#include "ir/traverse.h"
#include "tables/matrix_instructions.h"

namespace sylvite::ir {

namespace {

constexpr double largest_head = 256, guessed_head = 128;
/// With fewer queries, the scores are small beside the keys, and separate kernels can split the keys.
constexpr double fewest_queries = 24;
/// With more in flight, too few blocks would share each head's keys in L2.
constexpr double most_heads_together = 32;

class AttentionKernel {
public:
  AttentionKernel(Draft &draft, bool has_tensor_cores)
      : draft_(draft), has_tensor_cores_(has_tensor_cores), writer_(draft.writer), gpu_(draft.machine.gpu),
        head_(draft.head), group_(draft.graph, head_) {}

  bool write() {
    if (head_.order.size() < 2) {
      return false;
    }
    group_.admit_outputs(head_.order.size() - 1, head_.order.size() - 1);
    if (!group_.grow([&](const Member &member) { return takes(member); }) || scores_.empty() ||
        (followers_.empty() && is_guess_)) {
      return false;
    }
    // What is left outside would have to be stored whole.
    if (std::ranges::any_of(group_.sources(), [&](const Member &source) {
          return source.node->state == FuncNode::State::Open && source.node->points() >= scores_[0].node->points() &&
                 !is_guess_;
        })) {
      return false;
    }
    if (has_tensor_cores_ && !suits_tensor_cores()) {
      return false;
    }
    draft_.adopt(group_);
    draft_.check = Draft::Check::Lowering;
    draft_.needs_stored_sources = true;
    takes_heads_first_ = chooses_heads_first();
    has_tensor_cores_ ? on_tensor_cores() : in_threads();
    draft_.describe(concat("one loop over the keys computes the scores and mixes the values, ",
                           has_tensor_cores_ ? "on the tensor cores." : "a few queries to a thread."),
                    {{"Never stored", draft_.members}, {"Online in that loop", followers_}});
    return true;
  }

private:
  using Finder = Callback<Handle(const FuncNode &)>;

  double head_size(const Span &span) {
    is_guess_ = is_guess_ || span.is_guess;
    return span.is_guess ? guessed_head : span.extent();
  }

  bool takes(const Member &member) {
    FuncNode &node = *member.node;
    if (!node.has_updates()) {
      // Those on the way to the scores are inlined. The others are operands.
      return !mixed_ ? member.head_vars().size() == node.order.size() : leads_to_sums(node, member);
    }
    if (!mixed_ && member.head_vars().size() == head_.order.size()) {
      return take_mixed(member);
    }
    const bool is_for_each_query =
        member.head_vars().size() == node.order.size() && !member.own_var(head_.vars()[0]).defined();
    if (is_for_each_query && node.order.size() + 1 == head_.order.size() && is_reduction(node) &&
        node.stages[1].rvars().size() == 1 && (!mixed_ || node.stages[1].domain() == mixed_->update().domain())) {
      followers_.push_back(&node);
      return true;
    }
    return mixed_ && take_scores(member);
  }

  /// Whether it has a point for each query and key, or one for each query.
  bool leads_to_sums(const FuncNode &node, const Member &member) const {
    return member.own_var(query_).defined() &&
           std::ranges::any_of(node.stages[0].reads,
                               [](const Read &read) { return read.source->state == FuncNode::State::Open; }) &&
           std::ranges::none_of(node.uses, [&](const Read &use) {
             return std::ranges::count(scores_, use.reader->owner, &Product::node) > 0;
           });
  }

  bool take_mixed(const Member &member) {
    std::optional<Product> product = match_product(draft_.graph, *member.node, member.own_var(head_.vars()[0]));
    if (!product || product->update().rvars().size() != 1 || member.node->func->types.size() != 1) {
      return false;
    }
    own_query_ = *std::ranges::max_element(product->rows, {}, [&](const Expr &row) { return product->extent(row); });
    query_ = member.head_vars()[std::ranges::find(member.node->func->variables, own_query_) -
                                member.node->func->variables.begin()];
    width_ = head_size(member.node->span_of(product->x));
    const double queries = product->extent(own_query_);
    const double planes = member.node->points() / queries / product->extent(product->x);
    // Then the keys' bytes set the pace, so a tile's idle rows cost nothing.
    const bool fills_gpu = has_tensor_cores_ && planes >= gpu_.usual_sm_count / 2.0;
    if (width_ > largest_head || (queries < fewest_queries && !fills_gpu)) {
      return false;
    }
    mixed_ = std::move(product);
    return true;
  }

  bool take_scores(const Member &member) {
    FuncNode &node = *member.node;
    const auto key = std::ranges::find_if(member.reach, [](const Coordinate &side) { return side.steps.empty(); });
    const Expr query = member.own_var(query_);
    if (key == member.reach.end() || !query.defined() || node.order.size() != head_.order.size()) {
      return false;
    }
    std::optional<Product> product =
        match_product(draft_.graph, node, node.func->variables[key - member.reach.begin()]);
    if (!product || product->update().rvars().size() != 1 || std::ranges::count(product->rows, query) == 0 ||
        head_size(product->update().spans.at(product->k)) > largest_head) {
      return false;
    }
    product->rows = {query};
    scores_.push_back(std::move(*product));
    return true;
  }

  bool suits_tensor_cores() const {
    const auto has_instruction = [&](const Product &product) {
      const Type a = product.of_rows[0].value.type(), b = product.of_columns[0].value.type();
      return a.bits() == 16 && !product.is_scaled && product.node->func->types.size() == 1 &&
             find_matrix_instruction(gpu_, a, b, product.node->func->types[0]) != nullptr;
    };
    return has_instruction(*mixed_) && std::ranges::all_of(scores_, has_instruction);
  }

  Terms vars_besides(const FuncNode &node, const Expr &first, const Expr &second) {
    std::vector<Expr> vars = node.vars();
    std::erase_if(vars, [&](const Expr &variable) { return variable == first || variable == second; });
    return writer_.loops(vars);
  }

  void run_online(const Handle &update, const Term &step, Finder find) {
    Terms listed{step};
    std::ranges::for_each(followers_, [&](const FuncNode *node) { listed.push_back(find(*node)); });
    if (!followers_.empty()) {
      update.call("online", listed);
    }
  }

  /// Then all the heads' longest tiles start before their short ones, and the last wave is even.
  bool chooses_heads_first() {
    for (size_t i = 1; i < head_.order.size(); i++) {
      if (head_.vars()[i] != query_) {
        const Span &heads = head_.region[head_.order[i]];
        return draft_.choose("heads_first", heads.extent() <= most_heads_together ? 1 : 0, {0, 1}) != 0;
      }
    }
    return false;
  }

  /// Tiles the queries of the head or of a sibling. The last tiles come first, since a causal mask leaves them most to
  /// do.
  Term tile_queries(const Handle &stage, const FuncNode &output, int width, int queries, const Term &xi,
                    const Term &yi) {
    const std::vector<Expr> vars = head_.vars(), own = output.vars();
    const Expr query = own[own.size() - (vars.end() - std::ranges::find(vars, query_))];
    const Term y = writer_.loop(query), x = &output == &head_ ? writer_.loop(vars[0]) : writer_.var("columns");
    stage.split(y, y, yi, queries).call("reverse", {y});
    Terms blocks = vars_besides(output, query, &output == &head_ ? vars[0] : query);
    blocks.insert(blocks.begin() + (takes_heads_first_ ? 1 : 0), y);
    blocks.insert(blocks.begin(), &output == &head_ ? 1 : 0, x);
    if (&output == &head_) {
      stage.split(x, x, xi, width);
    }
    // The two versions' sums are computed at loops of their own.
    const Term block = writer_.var(stage.label() == draft_.stored(output).label() ? "block" : "other_block");
    stage.reorder((&output == &head_ ? Terms{xi, yi} : Terms{yi}) + blocks).fuse_all(blocks, block);
    return block;
  }

  /// All threads read the same keys and values, so each load serves only the thread's own queries.
  void in_threads() {
    constexpr int threads = 64;
    const int width = power_of_two_for(width_, 4, 256 / mixed_->node->bytes);
    const bool has_many = mixed_->node->points() / width >= draft_.machine.enough_threads() / 2 &&
                          mixed_->extent(own_query_) >= 2 * threads && !draft_.is_cautious;
    const int queries = std::clamp(draft_.choose("queries", has_many ? 2 : 1, {1, 2}), 1, 4);
    const int keys = std::clamp(draft_.choose("keys", 8, {4, 16}), 1, 32);
    const int depth = draft_.is_cautious ? 4 : 16;
    const Term xi = writer_.var("column"), thread = writer_.var("thread"), own = writer_.var("query");
    const Term step = writer_.rvar("key_step"), ri = writer_.rvar("key_inner"), x = writer_.loop(mixed_->x);
    const Term y = writer_.loop(own_query_);
    const Handle head = draft_.root(), mixed = draft_.defining(*mixed_->node);
    for (const FuncNode *output : draft_.heads) {
      const Handle stage = draft_.stored(*output);
      stage.call("gpu_blocks", {tile_queries(stage, *output, width, queries * threads, xi, thread)});
      stage.split(thread, thread, own, queries).unroll({own}).gpu_threads(thread);
      output == &head_ ? stage.unroll({xi}) : stage.call("compute_with", {head, thread});
    }
    mixed.compute_at(head, thread).store_in("Register").unroll({x, y});
    mixed.update().split(writer_.loop(mixed_->k), step, ri, keys).reorder({y, x, ri, step}).unroll({y, x, ri});
    run_online(mixed.update(), step, [&](const FuncNode &node) { return draft_.defining(node); });
    for (const Product &product : scores_) {
      const Term key = writer_.loop(product.x), k = writer_.loop(product.k), ki = writer_.rvar("k_inner");
      const Term query = writer_.loop(product.rows[0]);
      const Handle scores = draft_.defining(*product.node);
      if (!draft_.is_cautious) {
        // Neighbouring threads then read neighbouring elements.
        const Factor &factor = product.of_rows[0];
        tile_of(draft_, product, factor, {hold_factor(scores, factor)}, {product.rows[0], product.k},
                Staging::OfStoredFactor);
      }
      scores.compute_at(mixed, step).store_in("Register").unroll({key, query});
      scores.update().split(k, k, ki, depth).reorder({query, key, ki, k}).unroll({query, key, ki});
    }
  }

  struct Tiles {
    int width, warpgroups, keys, slots;
    /// The head size of each of the scores, if the queries stay in shared memory. Otherwise each step copies them
    /// again.
    std::vector<int> depths;
    bool is_persistent;
    /// With two, the next tile's queries load during this one's steps.
    int query_slots = 1;
    bool overlaps = false;
  };

  /// Whether there are many keys, and nothing between the scores and the weights could mask some.
  bool has_long_tiles() const {
    const auto may_mask = [&](const FuncContents *func) {
      const FuncNode &node = draft_.graph.node(*func);
      return node.index > scores_[0].node->index && std::ranges::any_of(node.stages, [](const StageNode &stage) {
               return !is_true(stage.definition->predicate) || contains_op(stage.definition->values[0], Op::Select);
             });
    };
    constexpr double many_keys = 4096;
    return mixed_->extent(mixed_->k) >= many_keys &&
           std::ranges::none_of(producers_first({mixed_->node->func}), may_mask);
  }

  void on_tensor_cores() {
    const bool has_wgmma = gpu_.has(Generation::WarpgroupMatmul);
    const int width = width_ <= 32 ? 32 : static_cast<int>(std::ceil(width_ / 64)) * 64;
    const Tiles general{width, 2, 64, 2, {}, false};
    const auto own = [&](const FuncNode &node) { return draft_.defining(node); };
    const Handle head = draft_.root();
    Tiles tiles = general;
    std::optional<Term> differs;
    for (const Product &product : scores_) {
      const Span &span = product.update().spans.at(product.k);
      tiles.depths.push_back(static_cast<int>(head_size(span)));
      const Term own_differs =
          span.is_fixed ? Term() : Term::call("differ", {draft_.size_of(span), tiles.depths.back()});
      differs = span.is_fixed ? differs : differs ? Term::call("either", {*differs, own_differs}) : own_differs;
    }
    if (draft_.is_cautious || (differs && draft_.heads.size() > 1) ||
        std::ranges::any_of(tiles.depths, [](int depth) { return depth % 16 != 0; })) {
      return write_tiles(head, general, own, std::nullopt);
    }

    const double queries = mixed_->extent(own_query_),
                 planes = mixed_->node->points() / queries / mixed_->extent(mixed_->x);
    const auto waves = [&](int groups) {
      return std::ceil(std::ceil(queries / (Fragment::rows * groups)) * planes / gpu_.usual_sm_count);
    };
    // A third warpgroup hides the softmax of the other two. That pays most where the head is small, and otherwise only
    // in long tiles, since no second slot fits for the next tile's queries.
    const double time_with_three = width <= 64 ? 0.85 : has_long_tiles() ? 0.95 : infinity;
    const bool is_narrow = has_wgmma && width <= 128 && scores_.size() == 1;
    const int usual = waves(1) == 1 || queries <= Fragment::rows || !has_wgmma     ? 1
                      : is_narrow && waves(3) * 3 * time_with_three < waves(2) * 2 ? 3
                                                                                   : 2;
    tiles.warpgroups = std::clamp(draft_.choose("warpgroups", usual, {1, 2, 3}), 1, 4);
    tiles.slots = std::max(draft_.choose("slots", 2, {3}), 1);
    const bool stores_tiles = has_wgmma && head_.func->types.size() == 1 && draft_.choose("stores_tiles", 1, {0}) != 0;
    const int depth = std::accumulate(tiles.depths.begin(), tiles.depths.end(), 0);
    const int room = gpu_.shared_bytes_per_block() - 1024 -
                     tiles.warpgroups * (2 * Fragment::rows * depth + (stores_tiles ? 8192 : 0));
    for (tiles.keys = is_narrow ? 128 : 64; tiles.keys > 16 && tiles.keys * 2 * (depth + width) * tiles.slots > room;) {
      tiles.keys /= 2;
    }
    tiles.keys = draft_.choose("keys", tiles.keys, {64, 96, 128, 160});
    // With a single wave of tiles, the counter would only add its own kernel.
    tiles.is_persistent = draft_.choose("persistent", has_wgmma && waves(tiles.warpgroups) > 1 ? 1 : 0, {0, 1}) != 0;
    // Wide heads leave room for so few keys that the warpgroups alone cannot keep the tensor cores busy.
    tiles.overlaps = has_wgmma && draft_.choose("overlap", width > 128 && scores_.size() == 1 ? 1 : 0, {0, 1}) != 0;
    const int spare = room - tiles.keys * 2 * (depth + width) * tiles.slots;
    tiles.query_slots = tiles.is_persistent && spare >= tiles.warpgroups * 2 * Fragment::rows * depth ? 2 : 1;

    const std::optional<Handle> result =
        stores_tiles ? std::optional(head.make(name_of(head_) + "_panel", "cache_write")) : std::nullopt;
    if (differs) {
      const Handle other = head.make(name_of(head_) + "_of_any_size", "specialize", {*differs});
      const std::unordered_map<const FuncNode *, Handle> clones = clone_sums(other);
      write_tiles(other, general, [&](const FuncNode &node) { return clones.at(&node); }, std::nullopt);
    }
    write_tiles(head, tiles, own, result);
  }

  std::unordered_map<const FuncNode *, Handle> clone_sums(const Handle &specialization) {
    const Handle head = draft_.stored(head_);
    const std::string suffix = "_for_" + head.label();
    specialization.call("clone_producers", {Term::quoted(suffix)});
    std::unordered_map<const FuncNode *, Handle> clones;
    std::unordered_map<std::string, int> ranks;
    for (const FuncContents *func : producers_first({head_.func})) {
      const FuncNode &node = draft_.graph.node(*func);
      const bool is_member = std::ranges::count(draft_.members, &node) > 0;
      const std::string name = without_generated_numbers(func->name) + (func == head_.func ? "_source" : "") + suffix;
      const int rank = is_member ? ranks[name]++ : 0;
      if (is_member && node.has_updates()) {
        clones.emplace(&node, head.make(name_of(node) + "_of_any_size", "producer", {Term::quoted(name), rank}));
      }
    }
    return clones;
  }

  /// `version` is the head, or a specialization of it.
  void write_tiles(const Handle &version, const Tiles &tiles, Finder find, const std::optional<Handle> &result) {
    const Handle head = draft_.stored(head_), mixed = find(*mixed_->node);
    const Term tile = arrange_outputs(version, tiles, result);
    const Term step = writer_.rvar("key_step"), ri = writer_.rvar("key_inner"), group = writer_.var("warpgroup");
    const auto stage = [&](const Product &product, const Factor &factor, const Expr &along, const Handle &at,
                           const Term &loop, int slots) {
      const Handle holder = hold_factor(find(*product.node), factor);
      const Staging staging = !can_copy_tiles(factor, product.k, along, true) ? Staging::OfStoredFactor
                              : version.label() == head.label()               ? Staging::OfSource
                                                                              : Staging::OfHolder;
      stage_tile(tile_of(draft_, product, factor, {holder}, {product.k, along}, staging).compute_at(at, loop), gpu_,
                 slots);
    };
    stage(*mixed_, mixed_->of_columns[0], mixed_->x, mixed, step, tiles.slots);
    const Term x = writer_.loop(mixed_->x), y = writer_.loop(own_query_);
    mixed.compute_at(head, tile).store_in("Register");
    mixed.update().split(writer_.loop(mixed_->k), step, ri, tiles.keys).split(y, group, y, Fragment::rows);
    mixed.update().reorder(Terms{x, y, ri, group, step} + vars_besides(*mixed_->node, mixed_->x, own_query_));
    mixed.update().gpu_warpgroups(group).call("tile_matmul", {ri, x, y});
    run_online(mixed.update(), step, find);
    if (tiles.overlaps) {
      mixed.update().call("gpu_overlap");
    }
    for (size_t i = 0; i < scores_.size(); i++) {
      const Product &product = scores_[i];
      const Handle scores = find(*product.node);
      const Term key = writer_.loop(product.x), query = writer_.loop(product.rows[0]);
      const Term ko = writer_.rvar("k_step"), ki = writer_.rvar("k_inner");
      const bool keeps_queries = !tiles.depths.empty();
      keeps_queries ? stage(product, product.of_rows[0], product.rows[0], head, tile, tiles.query_slots)
                    : stage(product, product.of_rows[0], product.rows[0], scores, ko, tiles.slots);
      stage(product, product.of_columns[0], product.x, keeps_queries ? mixed : scores, keeps_queries ? step : ko,
            tiles.slots);
      scores.compute_at(mixed, step).store_in("Register");
      scores.update()
          .split(writer_.loop(product.k), ko, ki, keeps_queries ? tiles.depths[i] : 64)
          .split(query, group, query, Fragment::rows);
      scores.update().reorder(Terms{key, query, ki, group, ko} +
                              vars_besides(*product.node, product.x, product.rows[0]));
      scores.update().gpu_warpgroups(group).call("tile_matmul", {ki, key, query});
    }
  }

  /// Returns the loop over tiles.
  Term arrange_outputs(const Handle &head, const Tiles &tiles, const std::optional<Handle> &result) {
    const Term xi = writer_.var("column"), yi = writer_.var("row");
    Term tile;
    for (const FuncNode *output : draft_.heads) {
      const Handle stage = output == &head_ ? head : draft_.stored(*output);
      tile = tile_queries(stage, *output, tiles.width, tiles.warpgroups * Fragment::rows, xi, yi);
      stage.call("gpu_blocks", {tile});
      if (output != &head_) {
        stage.call("compute_with", {head, tile});
      }
    }
    if (tiles.is_persistent) {
      head.call("gpu_persistent");
    }
    if (result) {
      const Term panel = writer_.var("panel"), group = writer_.var("warpgroup");
      head.split(xi, panel, xi, std::min(tiles.width, 128 / head_.bytes)).split(yi, group, yi, Fragment::rows);
      head.reorder({xi, yi, panel, group}).gpu_warpgroups(group).unroll({panel});
      head.call("gpu_copy_loops", {xi, yi, Term::name("TMA")}).call("gpu_realign");
      result->compute_at(head, panel).call("hoist_storage", {head, group}).store_in("GPUShared");
      const std::vector<Expr> order{head_.vars()[0], query_};
      if (order != std::vector(head_.func->variables.begin(), head_.func->variables.begin() + 2)) {
        result->call("reorder_storage", writer_.loops(order) + vars_besides(head_, order[0], order[1]));
      }
    }
    return tile;
  }

  Draft &draft_;
  bool has_tensor_cores_;
  Writer &writer_;
  const Generation &gpu_;
  FuncNode &head_;
  Group group_;
  std::optional<Product> mixed_;
  std::vector<Product> scores_;
  std::vector<FuncNode *> followers_;
  /// The Var over queries, of the head and of `mixed_`.
  Expr query_, own_query_;
  double width_ = 0;
  bool is_guess_ = false, takes_heads_first_ = false;
};

} // namespace

bool fuse_attention(Draft &draft) {
  return AttentionKernel(draft, true).write();
}

bool fuse_attention_in_threads(Draft &draft) {
  return AttentionKernel(draft, false).write();
}

} // namespace sylvite::ir
