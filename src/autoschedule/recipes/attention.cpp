// A product whose weights come from other products, of queries and keys. The loop over keys computes those a tile at a
// time, and any softmax runs online in it, so that nothing of size queries x keys is stored.
#include <algorithm>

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

class AttentionKernel {
public:
  explicit AttentionKernel(Draft &draft)
      : draft_(draft), writer_(draft.writer), gpu_(draft.machine.gpu), head_(draft.head), group_(draft.graph, head_) {}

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
    draft_.adopt(group_);
    draft_.check = Draft::Check::Lowering;
    draft_.needs_stored_sources = true;
    const bool has_tensor_cores = !draft_.is_cautious && suits_tensor_cores();
    if (has_tensor_cores) {
      on_tensor_cores();
    } else {
      in_threads(draft_.root(), [&](const FuncNode &node) { return draft_.defining(node); }, true);
    }
    draft_.describe(concat("one loop over the keys computes the scores and mixes the values, ",
                           has_tensor_cores ? "on the tensor cores." : "in a thread for each query."),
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
    if (width_ > largest_head || product->extent(own_query_) < fewest_queries) {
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
    const auto is_fixed = [](const Product &each) { return each.update().spans.at(each.k).is_fixed; };
    return has_instruction(*mixed_) && std::ranges::all_of(scores_, has_instruction) &&
           (draft_.heads.size() == 1 || std::ranges::all_of(scores_, is_fixed));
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

  /// Tiles the queries of the head or of a sibling. The last tiles come first, since a causal mask leaves them most to
  /// do.
  Term tile_queries(const Handle &stage, const FuncNode &output, int width, int queries, const Term &xi,
                    const Term &yi) {
    const std::vector<Expr> vars = head_.vars(), own = output.vars();
    const Expr query = own[own.size() - (vars.end() - std::ranges::find(vars, query_))];
    const Term y = writer_.loop(query), x = &output == &head_ ? writer_.loop(vars[0]) : writer_.var("columns");
    stage.split(y, y, yi, queries).call("reverse", {y});
    const Terms others = vars_besides(output, query, &output == &head_ ? vars[0] : query);
    const Terms blocks = (&output == &head_ ? Terms{x, y} : Terms{y}) + others;
    if (&output == &head_) {
      stage.split(x, x, xi, width);
    }
    const Term block = writer_.var("block");
    stage.reorder((&output == &head_ ? Terms{xi, yi} : Terms{yi}) + blocks).fuse_all(blocks, block);
    return block;
  }

  void in_threads(const Handle &head, Finder find, bool is_usual) {
    const int width = !is_usual ? 8 : power_of_two_for(width_, 4, 256 / mixed_->node->bytes);
    const int keys = is_usual ? std::clamp(draft_.choose("keys", 8, {4, 16}), 1, 32) : 2;
    const Term xi = writer_.var("column"), thread = writer_.var("thread");
    const Term step = writer_.rvar("key_step"), ri = writer_.rvar("key_inner"), x = writer_.loop(mixed_->x);
    const Handle mixed = find(*mixed_->node);
    std::vector<Handle> scores;
    std::ranges::for_each(scores_, [&](const Product &each) { scores.push_back(find(*each.node)); });
    for (const FuncNode *output : draft_.heads) {
      const Handle stage = output == &head_ ? head : draft_.stored(*output);
      stage.call("gpu_blocks", {tile_queries(stage, *output, width, 64, xi, thread)}).gpu_threads(thread);
      output == &head_ ? stage.unroll({xi}) : stage.call("compute_with", {head, thread});
    }
    mixed.compute_at(head, thread).store_in("Register").unroll({x});
    mixed.update().split(writer_.loop(mixed_->k), step, ri, keys).reorder({x, ri, step}).unroll({x, ri});
    run_online(mixed.update(), step, find);
    for (size_t i = 0; i < scores.size(); i++) {
      const Term key = writer_.loop(scores_[i].x), k = writer_.loop(scores_[i].k), ki = writer_.rvar("k_inner");
      scores[i].compute_at(mixed, step).store_in("Register").unroll({key});
      scores[i].update().split(k, k, ki, is_usual ? 4 : 1).reorder({key, ki, k}).unroll({key, ki});
    }
  }

  /// The queries stay in shared memory, which takes a bound on the head size. A larger one gets a plain version.
  void serve_larger_heads(const Handle &head, const std::vector<int> &depths) {
    std::optional<Term> is_smaller;
    for (size_t i = 0; i < scores_.size(); i++) {
      if (const Span &span = scores_[i].update().spans.at(scores_[i].k); !span.is_fixed) {
        const Term own = Term::call("at_most", {draft_.size_of(span), depths[i]});
        is_smaller = is_smaller ? Term::call("both", {*is_smaller, own}) : own;
      }
    }
    if (!is_smaller) {
      return;
    }
    const std::string suffix = "_for_" + head.label();
    const Handle general = head.make(name_of(head_) + "_if_wider", "specialize", {Term::call("not", {*is_smaller})});
    general.call("clone_producers", {Term::quoted(suffix)});
    const auto copied_name = [&](const FuncContents &func) {
      return without_generated_numbers(func.name) + (&func == head_.func ? "_source" : "") + suffix;
    };
    std::unordered_map<const FuncNode *, Handle> clones;
    std::unordered_map<std::string, int> ranks;
    for (const FuncContents *func : producers_first({head_.func})) {
      FuncNode &node = draft_.graph.node(*func);
      if (std::ranges::count(draft_.members, &node) > 0 && node.has_updates()) {
        clones.emplace(&node, head.make(name_of(node) + "_if_wider", "producer",
                                        {Term::quoted(copied_name(*func)), ranks[copied_name(*func)]++}));
      }
    }
    in_threads(general, [&](const FuncNode &node) { return clones.at(&node); }, false);
  }

  void on_tensor_cores() {
    const bool has_wgmma = gpu_.has(Generation::WarpgroupMatmul);
    const auto padded = [](double size) { return size <= 32 ? 32 : static_cast<int>(std::ceil(size / 64)) * 64; };
    const int width = padded(width_);
    std::vector<int> depths;
    int depth_sum = 0;
    for (const Product &each : scores_) {
      depth_sum += depths.emplace_back(padded(head_size(each.update().spans.at(each.k))));
    }
    const double queries = mixed_->extent(own_query_),
                 planes = mixed_->node->points() / queries / mixed_->extent(mixed_->x);
    const auto waves = [&](int groups) {
      return std::ceil(std::ceil(queries / (64 * groups)) * planes / gpu_.usual_sm_count);
    };
    // A third warpgroup hides the softmax of the other two, if it has the registers.
    int usual = !has_wgmma ? 2 : width <= 128 && scores_.size() == 1 && waves(3) * 3 * 0.85 < waves(2) * 2 ? 3 : 2;
    usual = waves(1) == 1 || queries <= 64 ? 1 : usual;
    const int groups = std::clamp(draft_.choose("warpgroups", usual, {1, 2, 3}), 1, 4);
    const bool stores_tiles = has_wgmma && head_.func->types.size() == 1 && draft_.choose("stores_tiles", 1, {0}) != 0;
    const int room = gpu_.shared_bytes_per_block() - 1024 - groups * (128 * depth_sum + (stores_tiles ? 8192 : 0));
    const int key_bytes = 2 * (depth_sum + width), slots = std::max(draft_.choose("slots", 2, {3}), 1);
    int most_keys = has_wgmma && width <= 128 && scores_.size() == 1 ? 128 : 64;
    while (most_keys > 16 && most_keys * key_bytes * slots > room) {
      most_keys /= 2;
    }
    const int keys = draft_.choose("keys", most_keys, {64, 96, 128});

    const Handle head = draft_.root();
    const std::optional<Handle> result =
        stores_tiles ? std::optional(head.make(name_of(head_) + "_panel", "cache_write")) : std::nullopt;
    serve_larger_heads(head, depths);
    const Term tile = arrange_outputs(head, result, width, groups);

    const Term step = writer_.rvar("key_step"), ri = writer_.rvar("key_inner"), group = writer_.var("warpgroup");
    const Handle mixed = draft_.defining(*mixed_->node);
    const auto stage = [&](const Product &product, const Factor &factor, const Expr &own, const Handle &at,
                           const Term &loop, int own_slots) {
      const Handle holder = hold_factor(draft_.defining(*product.node), factor);
      const bool is_as_it_is = can_copy_tiles(factor, product.k, own, true);
      stage_tile(tile_of(draft_, product, factor, {holder}, {product.k, own}, is_as_it_is).compute_at(at, loop), gpu_,
                 own_slots);
    };
    stage(*mixed_, mixed_->of_columns[0], mixed_->x, mixed, step, slots);
    const Term x = writer_.loop(mixed_->x), y = writer_.loop(own_query_);
    mixed.compute_at(head, tile).store_in("Register");
    mixed.update().split(writer_.loop(mixed_->k), step, ri, keys).split(y, group, y, Fragment::rows);
    mixed.update().reorder(Terms{x, y, ri, group, step} + vars_besides(*mixed_->node, mixed_->x, own_query_));
    mixed.update().gpu_warpgroups(group).call("tile_matmul", {ri, x, y});
    run_online(mixed.update(), step, [&](const FuncNode &node) { return draft_.defining(node); });
    for (size_t i = 0; i < scores_.size(); i++) {
      const Product &product = scores_[i];
      stage(product, product.of_rows[0], product.rows[0], head, tile, 1);
      stage(product, product.of_columns[0], product.x, mixed, step, slots);
      const Handle scores = draft_.defining(*product.node);
      const Term key = writer_.loop(product.x), query = writer_.loop(product.rows[0]);
      const Term k = writer_.loop(product.k), ki = writer_.rvar("k_inner");
      scores.compute_at(mixed, step).store_in("Register");
      scores.update().split(k, k, ki, depths[i]).split(query, group, query, Fragment::rows);
      scores.update().reorder(Terms{key, query, ki, group, k} +
                              vars_besides(*product.node, product.x, product.rows[0]));
      scores.update().gpu_warpgroups(group).call("tile_matmul", {ki, key, query});
    }
  }

  /// Returns the loop over tiles.
  Term arrange_outputs(const Handle &head, const std::optional<Handle> &result, int width, int groups) {
    const bool is_masked =
        contains_op(mixed_->of_rows[0].opened, Op::Select) || !is_true(mixed_->update().definition->predicate);
    // Masked tiles are uneven, so the hardware deals those out better than a fixed order would.
    const bool is_persistent =
        draft_.choose("persistent", gpu_.has(Generation::WarpgroupMatmul) && !is_masked ? 1 : 0, {0, 1}) != 0;
    const Term xi = writer_.var("column"), yi = writer_.var("row"), turn = writer_.var("turn");
    Term tile;
    for (const FuncNode *output : draft_.heads) {
      const Handle stage = draft_.stored(*output);
      const Term block = tile_queries(stage, *output, width, groups * Fragment::rows, xi, yi);
      if (is_persistent) {
        stage.split(block, turn, block, Term::call("gpu_sm_count")).reorder({turn, block});
      }
      stage.call("gpu_blocks", {block});
      tile = is_persistent ? turn : block;
      if (output != &head_) {
        stage.call("compute_with", {head, tile});
      }
    }
    if (result) {
      const Term panel = writer_.var("panel"), group = writer_.var("warpgroup");
      head.split(xi, panel, xi, std::min(width, 128 / head_.bytes)).split(yi, group, yi, Fragment::rows);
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
  bool is_guess_ = false;
};

} // namespace

bool fuse_attention(Draft &draft) {
  return AttentionKernel(draft).write();
}

} // namespace sylvite::ir
