#include "gpu/layout/reduce_sweep.h"

#include <algorithm>

#include "arith/identities.h"
#include "gpu/layout/match_stores.h"
#include "gpu/sync/effects.h"
#include "gpu/threads/shuffles.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

namespace {

class Reducer {
public:
  Reducer(const Sweep &sweep, const std::vector<const For *> &reduced, const std::string &stage, Symbols &symbols)
      : sweep_(sweep), reduced_(reduced), stage_(stage), symbols_(symbols) {
    std::ranges::copy_if(sweep.shared_loops, std::back_inserter(kept_),
                         [&](const For *loop) { return !is_reduced(loop); });
    for (const Sweep::Step &step : sweep.steps) {
      if (is_reduced(step) && !std::ranges::all_of(step.serves, [&](const For *loop) { return is_reduced(loop); })) {
        user_error(stage_, " reduces over one of several loops that tile_matmul counts through together. Make the "
                           "tile's inner sides powers of two.");
      }
      const Digit &digit = step.digit;
      const bool is_among_these_threads = sweep.threads.has_own_loop || digit.unit < warpgroup_size;
      if (is_reduced(step) && digit.unit >= warp_size && is_among_these_threads) {
        warp_ = warp_ + sweep.threads.space().own(digit) * warps_;
        warps_ *= digit.radix;
      }
    }
  }

  Stmt reduce(const Stmt &body) {
    const GuardedStores match = match_stores(body);
    if (match.stores.empty()) {
      refuse();
    }
    Expr takes_term = sweep_.is_inside(sweep_.shared_loops) && match.guard;
    is_stored_ = sweep_.is_inside(kept_);
    for (const Expr &condition : conjuncts(match.guard)) {
      const bool varies =
          std::ranges::any_of(reduced_, [&](const For *loop) { return uses_variable(condition, loop->variable); });
      // A later condition may read what only an earlier one makes safe to read.
      is_stored_ = varies || condition->reads_memory ? is_stored_ : is_stored_ && condition;
    }
    const ArraySet written = arrays_written(body);
    if (reads_any(match.guard, written)) {
      refuse();
    }
    std::vector<Stmt> each;
    each.reserve(match.stores.size());
    for (const Store &store : match.stores) {
      each.push_back(reduce_one(store, takes_term, written));
    }
    return sweep_.inside_other_loops(block(std::move(each)));
  }

private:
  [[noreturn]] void refuse() const {
    user_error(stage_, " reduces over ", reduced_[0]->variable,
               " values that tile_matmul has spread over several threads. ",
               "That needs each value to be the old one and a new one under +, -, *, min, max or a logical or bitwise ",
               "operator. Otherwise store its source in GPUShared, and use gpu_reduce.");
  }

  bool is_reduced(const For *loop) const { return std::ranges::count(reduced_, loop) > 0; }
  bool is_reduced(const Sweep::Step &step) const {
    return std::ranges::any_of(step.serves, [&](const For *loop) { return is_reduced(loop); });
  }

  static bool reads_any(const Expr &e, const ArraySet &arrays) {
    return std::ranges::any_of(find_all(e, Op::Load),
                               [&](const Expr &read) { return arrays.contains(read->entity->id); });
  }

  /// `value` with `partial` for the old value, if it is that under one operator, which is left in `op`.
  Expr with_partial(const Expr &value, const Expr &old, const Expr &partial, const ArraySet &written,
                    std::optional<Op> &op) const {
    if (value == old) {
      return partial;
    }
    const Op own = value.op() == Op::Sub ? Op::Add : value.op();
    if (!is_commutative(own) || value->strict || op.value_or(own) != own) {
      refuse();
    }
    op = own;
    const size_t side = reads_any(value[0], written) || value.op() == Op::Sub ? 0 : 1;
    if (reads_any(value[1 - side], written)) {
      refuse();
    }
    std::vector<Expr> operands = value->operands;
    operands[side] = with_partial(value[side], old, partial, written, op);
    return with_operands(value, std::move(operands));
  }

  Stmt reduce_one(const Store &store, const Expr &takes_term, const ArraySet &written) {
    const Expr &target = store.target;
    const ArrayRef array =
        symbols_.array(target->entity->name + ".partial", target.type(), Array::Role::Temporary, MemoryType::Register);
    const Expr partial = load(array, {0});
    std::optional<Op> found;
    const Expr step = with_partial(store.value, target, partial, written, found);
    const Op op = found.value_or(Op::Add);

    auto is_kept = [&](const Sweep::Step &each) { return !is_reduced(each); };
    std::vector<Stmt> steps{Store{partial, identity_of(op, target.type())},
                            sweep_.over_registers(If{takes_term, Store{partial, step}},
                                                  [&](const auto &each) { return is_reduced(each); })};
    for (const Sweep::Step &each : sweep_.steps) {
      for (int unit = each.digit.unit;
           is_reduced(each) && each.digit.is_lane() && unit < each.digit.unit * each.digit.radix; unit *= 2) {
        std::vector<Shuffle> shuffles;
        const Expr other = shuffled(partial, unit, symbols_, shuffles);
        std::ranges::for_each(shuffles, [](Shuffle &shuffle) { shuffle.is_relative = true; });
        steps.push_back(after_shuffles(shuffles, Store{partial, binary(op, partial, other)}));
      }
    }
    const Expr stores =
        target.array()->memory == MemoryType::Register ? is_stored_ : is_stored_ && sweep_.is_first_copy(is_kept);
    auto fold_in = [&](const Expr &total) {
      return If{stores, Store{target, binary(op, target, total), store.atomic}};
    };
    auto for_each_kept = [&](const Stmt &s) {
      return sweep_.threads.run(substitute(sweep_.over_registers(s, is_kept), sweep_.values));
    };
    auto ending_with = [&](const Stmt &last) {
      return for_each_kept(Allocate{array, {{{1, 1}}}, block({block(steps), last})});
    };
    if (warps_ == 1) {
      return ending_with(fold_in(partial));
    }

    const ArrayRef shared = symbols_.array(target->entity->name + ".of_warps", target.type(), Array::Role::Temporary,
                                           MemoryType::GPUShared);
    Layout layout{{}, target.type().bytes()};
    std::vector<Expr> point;
    int size = 1;
    for (const For *loop : kept_) {
      layout.dimensions.push_back({loop->extent, std::exchange(size, size * static_cast<int>(*as_int(loop->extent)))});
      point.push_back(loop->variable);
    }
    layout.dimensions.push_back({warps_, size});
    auto of_warp = [&](const Expr &warp) {
      std::vector<Expr> indices = point;
      indices.push_back(warp);
      return load(shared, std::move(indices));
    };
    const Expr leads_warp =
        sweep_.is_first_copy([&](const Sweep::Step &each) { return is_kept(each) || !each.digit.is_lane(); });
    Expr total = of_warp(0);
    for (int warp = 1; warp < warps_; warp++) {
      total = binary(op, total, of_warp(warp));
    }
    return Allocate{shared, layout,
                    block({ending_with(If{sweep_.is_inside(kept_) && leads_warp, Store{of_warp(warp_), partial}}),
                           for_each_kept(fold_in(total))})};
  }

  const Sweep &sweep_;
  const std::vector<const For *> &reduced_;
  const std::string &stage_;
  Symbols &symbols_;
  std::vector<const For *> kept_;
  Expr is_stored_;
  /// How many warps hold parts of one result, and which of them the thread is in.
  int warps_ = 1;
  Expr warp_ = 0;
};

} // namespace

Stmt reduce_sweep(const Sweep &sweep, const Stmt &body, const std::vector<const For *> &reduced,
                  const std::string &stage, Symbols &symbols) {
  return Reducer(sweep, reduced, stage, symbols).reduce(body);
}

} // namespace sylvite::ir
