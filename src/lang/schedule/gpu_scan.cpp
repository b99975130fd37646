// Func::gpu_scan: a scan as ordinary Funcs that read their neighbours, so that shuffles and barriers are derived. Each
// thread scans its own points, shuffles scan a warp's totals, and a carry holds the total of the tiles before.
#include <algorithm>

#include "arith/analyzer.h"
#include "arith/linear.h"
#include "ir/traverse.h"
#include "lang/schedule/associativity.h"
#include "lang/schedule/gpu_sizes.h"
#include "lang/schedule/rfactor.h"

namespace sylvite {

namespace ir {
namespace {

/// What is scanned. Its other dimensions are Vars.
struct Sequence {
  std::string name;
  std::vector<Expr> others;
  /// The coordinates that have an element, and the result just before the first.
  Expr first, last;
  Values seed;
  std::function<Values(const Expr &)> element;
  std::function<Values(const Values &, const Values &)> combine;
  Values identities;
};

struct Tiling {
  LoopLevel level;
  int threads, points;
  Expr origin;

  int size() const { return threads * points; }
};

Values either(const Expr &condition, Values chosen, const Values &otherwise) {
  for (size_t i = 0; i < chosen.size(); i++) {
    chosen[i] = select(condition, chosen[i], otherwise[i]);
  }
  return chosen;
}

/// A Func over some coordinates of its own, and then the sequence's other dimensions.
class Part {
public:
  Part(const Sequence &sequence, const std::string &suffix, std::vector<Expr> own, Values values)
      : others_(sequence.others), contents_(make_func(sequence.name + suffix)) {
    define(*contents_, point(std::move(own)), std::move(values));
  }

  Values operator()(std::vector<Expr> own) const {
    Values values(contents_->types.size());
    const std::vector<Expr> at = point(std::move(own));
    for (size_t i = 0; i < values.size(); i++) {
      values[i] = call_func(nullptr, *contents_, at, i);
    }
    return values;
  }

  void update(std::vector<Expr> own, Values values, const ReductionVariable &r) const {
    define(*contents_, point(std::move(own)), std::move(values), make_domain(contents_->name, {r}, boolean(true)));
  }

  Func func() const { return handle_to(*contents_); }

private:
  std::vector<Expr> point(std::vector<Expr> own) const {
    own.insert(own.end(), others_.begin(), others_.end());
    return own;
  }

  std::vector<Expr> others_;
  std::shared_ptr<FuncContents> contents_;
};

const Var &point_var() {
  static const Var var("scan$point");
  return var;
}
const Var &thread_var() {
  static const Var var("scan$thread");
  return var;
}
const Var &tile_var() {
  static const Var var("scan$tile");
  return var;
}

/// The scan of each tile by itself.
class TileScan {
public:
  TileScan(const Sequence &sequence, const Tiling &tiling) : sequence_(sequence), tiling_(tiling) {
    const Expr point = unwrap(point_var()), thread = unwrap(thread_var()), tile = unwrap(tile_var());
    const Expr x = tiling.origin + (tile * tiling.threads + thread) * tiling.points + point;
    const Expr inside = min(max(likely(x), sequence.first), sequence.last);
    own_.emplace(sequence, "_of_thread", std::vector{point, thread, tile},
                 either(likely(sequence.first <= x) && likely(x <= sequence.last), sequence.element(inside),
                        sequence.identities));
    const Expr step = bare_rvar("scan$step");
    own_->update({step, thread, tile},
                 sequence.combine((*own_)({step - 1, thread, tile}), (*own_)({step, thread, tile})),
                 {step, 1, tiling.points - 1});
    own_->func().bound(point_var(), 0, tiling.points).unroll(point_var()).update().unroll(RVar("scan$step"));
    place(*own_, MemoryType::Register);

    std::optional<Part> below;
    const auto read_below = [&](const Expr &at) {
      return below ? (*below)({at, tile}) : (*own_)({tiling.points - 1, at, tile});
    };
    for (int distance = 1; distance < warp_size; distance *= 2) {
      const Expr lane = thread % warp_size, earlier = thread / warp_size * warp_size + max(lane - distance, 0);
      const Values own = read_below(thread);
      below = Part(sequence, concat("_of_", 2 * distance), {thread, tile},
                   either(lane >= distance, sequence.combine(read_below(earlier), own), own));
      place(*below, 2 * distance == warp_size ? MemoryType::GPUShared : MemoryType::Register);
    }
    of_warp_ = below;
  }

  /// `start`, and then the tile's elements up to this one.
  Values through(const Values &start, const Expr &point, const Expr &thread, const Expr &tile) const {
    Values before = start;
    for (int end = warp_size; end < tiling_.threads; end += warp_size) {
      before = sequence_.combine(before, either(thread >= end, (*of_warp_)({end - 1, tile}), sequence_.identities));
    }
    const Values of_lanes =
        either(thread % warp_size > 0, (*of_warp_)({max(thread - 1, 0), tile}), sequence_.identities);
    return sequence_.combine(sequence_.combine(before, of_lanes), (*own_)({point, thread, tile}));
  }

  Values total(const Expr &tile) const {
    Values all = (*of_warp_)({warp_size - 1, tile});
    for (int end = 2 * warp_size; end <= tiling_.threads; end += warp_size) {
      all = sequence_.combine(all, (*of_warp_)({end - 1, tile}));
    }
    return all;
  }

private:
  void place(const Part &part, MemoryType memory) const {
    Func func = part.func();
    func.bound(thread_var(), 0, tiling_.threads).compute_at(tiling_.level).store_in(memory);
    for (Definition &definition : contents_of(func).definitions) {
      handle_to(contents_of(func), definition).gpu_lanes(thread_var());
      definition.schedule.lanes_span_warps = true;
    }
  }

  const Sequence &sequence_;
  Tiling tiling_;
  std::optional<Part> own_, of_warp_;
};

/// Fuses the Func's loops over these Vars into `blocks`, which becomes its grid.
void over_blocks(Func func, std::span<const Expr> others, const Var &blocks) {
  for (const Expr &other : others) {
    func.fuse(blocks, Var(other->entity->name), blocks);
  }
  func.compute_root().gpu_blocks(blocks);
}

Values scanned(const Sequence &sequence, const Expr &x, const Tiling &tiling, const LoopLevel &row);

/// All that comes before each tile, for a block that takes the tiles in turn. It goes over the last tile again.
Part carry_in_block(const Sequence &sequence, const Tiling &tiling, const LoopLevel &row, const Expr &first,
                    const Expr &last) {
  const Part carry(sequence, "_carry", {unwrap(tile_var())}, sequence.seed);
  const RVar name("scan$next");
  const Expr next = bare_rvar(name.name());
  const TileScan previous(sequence, {LoopLevel(carry.func(), name, 1), tiling.threads, tiling.points, tiling.origin});
  carry.update({next}, sequence.combine(carry({next - 1}), previous.total(next - 1)), {next, first + 1, last - first});
  carry.func().store_at(row).compute_at(tiling.level).store_in(MemoryType::GPUShared);
  return carry;
}

/// The same where tiles are blocks: one kernel finds their totals, and another scans those.
Part carry_across_blocks(const Sequence &sequence, const Tiling &tiling, const Expr &first, const Expr &last) {
  const Expr tile = unwrap(tile_var());
  LoopLevel of_totals, of_carries, of_row;
  const Part totals(sequence, "_totals", {tile},
                    TileScan(sequence, {of_totals, tiling.threads, tiling.points, tiling.origin}).total(tile));
  over_blocks(totals.func(), sequence.others, tile_var());
  of_totals.set(LoopLevel(totals.func(), tile_var()));

  Sequence of_tiles = sequence;
  of_tiles.name += "_carry";
  of_tiles.first = first + 1;
  of_tiles.last = max(last, first + 1);
  of_tiles.element = [&](const Expr &at) { return totals({at - 1}); };
  const Tiling wide{of_carries, 256, 8, 0};
  const Part carry(sequence, "_carries", {tile}, scanned(of_tiles, tile, wide, of_row));
  const Var block("scan$row");
  Func func = carry.func();
  func.align_bounds(tile_var(), wide.size())
      .split(tile_var(), tile_var(), point_var(), wide.points)
      .unroll(point_var());
  func.split(tile_var(), tile_var(), thread_var(), wide.threads).gpu_threads(thread_var());
  if (sequence.others.empty()) {
    func.split(Var::outermost(), Var::outermost(), block, 1);
  } else {
    func.rename(Var(sequence.others[0]->entity->name), block);
  }
  over_blocks(func, std::span(sequence.others).subspan(sequence.others.empty() ? 0 : 1), block);
  of_carries.set(LoopLevel(func, tile_var()));
  of_row.set(LoopLevel(func, block));
  return carry;
}

/// The result at `x`. Before the first element it is the seed.
Values scanned(const Sequence &sequence, const Expr &x, const Tiling &tiling, const LoopLevel &row) {
  const Expr first = (sequence.first - tiling.origin) / tiling.size(),
             last = (sequence.last - tiling.origin) / tiling.size();
  const Part carry = row.defined() && row.is_root() ? carry_across_blocks(sequence, tiling, first, last)
                                                    : carry_in_block(sequence, tiling, row, first, last);
  const Expr place = x - tiling.origin, tile = place / tiling.size();
  return TileScan(sequence, tiling)
      .through(carry({tile}), place % tiling.points, place / tiling.points % tiling.threads, tile);
}

class ScanMatcher {
public:
  explicit ScanMatcher(FuncContents &func) : func_(func), update_(func.definitions.back()) {
    const auto moves = std::ranges::mismatch(update_.args, func.variables).in1;
    dimension_ = moves - update_.args.begin();
    if (update_.reduction.size() != 1 || moves == update_.args.end() || !find_direction(*moves) ||
        !std::equal(moves + 1, update_.args.end(), func.variables.begin() + dimension_ + 1) ||
        !is_true(update_.predicate) || update_.values.size() != func.types.size()) {
      refuse(
          "its last update must go along one dimension, a point for each step of its one RVar, and store at its Vars "
          "in the others, with no where().");
    }
    if (std::ranges::any_of(func.definitions, &Definition::is_scheduled) || func.role || !func.followers.empty()) {
      refuse("its loops have been scheduled. Call this first.");
    }
    start_ = func.definitions[0].values;
    for (size_t i = 1; i + 1 < func.definitions.size(); i++) {
      add_to_start(func.definitions[i]);
    }
  }

  Values result(Tiling tiling, const LoopLevel &row) {
    const Expr first = update_.reduction[0].min + shift_, &extent = update_.reduction[0].extent;
    const Expr x = onwards(func_.variables[dimension_]);
    tiling.origin = onwards(tiling.origin);
    Sequence sequence{func_.name, func_.variables, first, first + extent - 1, start_at(onwards(first - 1)), {}, {}, {}};
    sequence.others.erase(sequence.others.begin() + dimension_);
    // As a reduction of one point, which is what the last result is to the next.
    Definition folding = update_;
    folding.ordered.reset();
    folding.args = func_.variables;
    for (Expr &value : folding.values) {
      value = rewrite(value, Op::Reference,
                      [&](const Expr &read) { return callee_of(read) == &func_ ? own_read(read) : read; });
    }
    if (!as_fold(folding, sequence) && !as_segments(folding, sequence)) {
      as_affine(folding.values, sequence);
    }
    // What a Sequence carries besides the result comes first.
    Values values = scanned(sequence, x, tiling, row);
    values.erase(values.begin(), values.end() - std::ssize(start_));
    // A choice on the arguments alone, so that an empty scan asks for no input.
    return either(likely(extent > 0), either(likely(sequence.first <= x) && likely(x <= sequence.last), values, start_),
                  start_);
  }

private:
  [[noreturn]] void refuse(const char *why) const { user_error(func_.name, ".gpu_scan: ", why); }

  /// Between a coordinate and its place in the Sequence, which counts up whichever way the scan goes.
  Expr onwards(const Expr &at) const { return runs_backwards_ ? 0 - at : at; }

  bool find_direction(const Expr &stored_at) {
    const Expr &r = update_.reduction[0].variable;
    runs_backwards_ = linear_form(stored_at).coefficient_of(r) < 0;
    run_on_large_stack([&] { shift_ = Analyzer().simplify(onwards(stored_at) - r); });
    const auto moves_it = [&](const Expr &variable) { return uses_variable(shift_, variable); };
    return !shift_->reads_memory && !moves_it(r) && std::ranges::none_of(func_.variables, moves_it);
  }

  bool reads_own(const Expr &e) const { return std::ranges::count(find_all(e, Op::Reference), &func_, callee_of) > 0; }

  Values start_at(const Expr &at) const {
    Values values = start_;
    std::ranges::for_each(values, [&](Expr &value) { value = substitute(value, {{func_.variables[dimension_], at}}); });
    return values;
  }

  void add_to_start(const Definition &earlier) {
    std::vector<Expr> args = earlier.args;
    args[dimension_] = func_.variables[dimension_];
    if (args != func_.variables || !earlier.reduction.empty() || earlier.args[dimension_]->reads_memory ||
        std::ranges::any_of(earlier.values, [&](const Expr &value) { return reads_own(value); })) {
      refuse("each update before the scan may only set one point along it, as f(0, y) = in(0, y) does.");
    }
    start_ = either(equal(args[dimension_], earlier.args[dimension_]), earlier.values, start_);
  }

  Expr own_read(const Expr &read) const {
    const Expr &stored_at = update_.args[dimension_];
    std::optional<int64_t> distance;
    run_on_large_stack([&] { distance = as_int(Analyzer().simplify(onwards(stored_at - read[dimension_]))); });
    if (distance != 0 && distance != 1) {
      refuse("each step may read only the point before it, and its own.");
    }
    return distance == 0 ? start_at(stored_at)[read->payload] : with_operands(read, func_.variables);
  }

  /// `values` at a place in the Sequence, with `previous` for the result before.
  Values step_at(Values values, const Expr &at, const Values &previous) const {
    for (Expr &value : values) {
      value = rewrite(substitute(value, {{update_.reduction[0].variable, at - shift_}}), Op::Reference,
                      [&](const Expr &read) { return callee_of(read) == &func_ ? previous[read->payload] : read; });
    }
    return values;
  }

  bool as_fold(const Definition &folding, Sequence &sequence) const {
    const std::optional<Fold> fold = find_fold(func_, folding);
    if (fold && fold->identities_are_neutral) {
      sequence.combine = fold->combine;
      sequence.identities = fold->identities;
      sequence.element = [this, values = folding.values, start = fold->identities](const Expr &at) {
        return step_at(values, at, start);
      };
    }
    return fold && fold->identities_are_neutral;
  }

  /// A step may start afresh under some condition. Steps then carry whether any of them did.
  bool as_segments(Definition folding, Sequence &sequence) const {
    const std::vector<Expr> choices = find_all(folding.values[0], Op::Select);
    const auto choice = std::ranges::find_if(
        choices, [&](const Expr &each) { return !reads_own(each[0]) && reads_own(each[1]) != reads_own(each[2]); });
    if (folding.values.size() != 1 || choice == choices.end()) {
      return false;
    }
    const size_t goes_on = reads_own((*choice)[1]) ? 1 : 2;
    const auto with_arm = [&, value = folding.values[0]](size_t arm) {
      return rewrite(value, Op::Select, [&](const Expr &each) { return each == *choice ? each[arm] : each; });
    };
    const Values afresh{goes_on == 1 ? !(*choice)[0] : (*choice)[0], with_arm(3 - goes_on)};
    folding.values = {with_arm(goes_on)};
    if (reads_own(afresh[1])) {
      return false;
    }
    if (callee_of(folding.values[0]) == &func_) {
      // It only hands the last value on.
      sequence.identities = {constant(afresh[1].type(), 0)};
      sequence.element = [none = sequence.identities](const Expr &) { return none; };
      sequence.combine = [](const Values &earlier, const Values &) { return earlier; };
    } else if (!as_fold(folding, sequence)) {
      return false;
    }
    sequence.seed.insert(sequence.seed.begin(), boolean(false));
    sequence.identities.insert(sequence.identities.begin(), boolean(false));
    sequence.element = [this, afresh, within = sequence.element](const Expr &at) {
      const Values own = step_at(afresh, at, {});
      return Values{own[0], select(own[0], own[1], within(at)[0])};
    };
    sequence.combine = [within = sequence.combine](const Values &earlier, const Values &later) {
      return Values{earlier[0] || later[0], select(later[0], later[1], within({earlier[1]}, {later[1]})[0])};
    };
    return true;
  }

  /// A step of previous * a + b is the pair (a, b), and two such steps in a row are one.
  void as_affine(const Values &values, Sequence &sequence) const {
    const Expr &value = values[0];
    const size_t side = value.op() == Op::Add && reads_own(value[1]) ? 1 : 0;
    const bool is_sum =
        values.size() == 1 && value.op() == Op::Add && !reads_own(value[1 - side]) && value[side].op() == Op::Mul;
    const size_t old = is_sum && callee_of(value[side][1]) == &func_ ? 1 : 0;
    if (!is_sum || callee_of(value[side][old]) != &func_ || reads_own(value[side][1 - old])) {
      refuse(
          "its step is not known to be associative. It must combine the point before with +, *, min, max or a logical "
          "or bitwise operator, perhaps under a select that starts afresh, or be that point times one value plus "
          "another.");
    }
    sequence.identities = {constant(value.type(), 1), constant(value.type(), 0)};
    sequence.seed = {sequence.identities[0], sequence.seed[0]};
    sequence.element = [this, pair = Values{value[side][1 - old], value[1 - side]}](const Expr &at) {
      return step_at(pair, at, {});
    };
    sequence.combine = [](const Values &earlier, const Values &later) {
      return Values{earlier[0] * later[0], earlier[1] * later[0] + later[1]};
    };
  }

  FuncContents &func_;
  const Definition &update_;
  ptrdiff_t dimension_;
  bool runs_backwards_ = false;
  /// A step's place in the Sequence, less its RVar.
  Expr shift_;
  /// The values before the scan.
  Values start_;
};

} // namespace
} // namespace ir

Func &Func::gpu_scan(const LoopLevel &tile, int threads, int points, const LoopLevel &row, const Expr &origin) {
  check_defined(*contents_, "it is scanned");
  constexpr int most_points = 64;
  if (threads < 1 || threads > ir::most_threads || threads % ir::warp_size != 0 || points < 1 || points > most_points) {
    ir::user_error(given_name(), ".gpu_scan: a tile has whole warps, of up to ", ir::most_threads,
                   " threads in all, and each has from 1 to ", most_points, " points, not ", threads, " and ", points,
                   '.');
  }
  const ir::Tiling tiling{tile, threads, points,
                          ir::uniform_int(origin, "The origin of " + given_name() + ".gpu_scan")};
  ir::Values values = ir::ScanMatcher(*contents_).result(tiling, row);
  contents_->definitions.resize(1);
  contents_->definitions[0].values = std::move(values);
  contents_->frozen_because = "gpu_scan has rewritten it";
  contents_->edits.note();
  return *this;
}

} // namespace sylvite
