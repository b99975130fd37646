// Each thread makes a patch of the head. A producer is computed for that patch in registers, for the block's tile in
// shared memory, or at root, whichever takes the fewest operations.
#include <algorithm>
#include <deque>

#include "autoschedule/analysis/accesses.h"
#include "autoschedule/recipes/gpu_loops.h"
#include "autoschedule/recipes/recipes.h"
#include "autoschedule/recipes/tile_shape.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

namespace {

constexpr double most_registers_of_one = 100, most_registers = 200, most_unrolled_operations = 8000;
/// Every GPU has this much, and leaves room for several blocks.
constexpr double usual_shared_bytes = 40 * 1024;
/// Funcs that are left out mostly go on to share kernels, and so make only this part of their trips through memory.
constexpr double trips_made = 0.4;
/// For a point in shared memory: finding its place, and storing it.
constexpr double shared_point_operations = 8, barrier_operations = 30;
/// The part of its loads that a patch is spared, since they are wide and its points share them.
constexpr double spared_loads = 0.7;

class TileKernel {
public:
  TileKernel(Draft &draft, TileShape shape, double eagerness, bool is_enlarged)
      : draft_(draft), writer_(draft.writer), head_(draft.head), shape_(std::move(shape)), group_(draft.graph, head_),
        eagerness_(eagerness), is_enlarged_(is_enlarged),
        most_shared_bytes_(is_enlarged ? draft.machine.gpu.shared_bytes_per_block() * 0.6 : usual_shared_bytes) {}

  /// Places the producers, and changes nothing.
  bool gather() {
    if (!draft_.is_cautious) {
      group_.admit_outputs(head_.order.size(), head_.order.size());
    }
    return group_.grow([&](const Member &member) { return place(member); });
  }

  bool uses_shared_memory() const { return !in_shared_.empty(); }
  size_t member_count() const { return group_.members().size(); }
  double saved_operations() const { return saved_operations_; }

  void write() {
    std::ranges::for_each(left_at_root_, [](FuncNode *node) { node->stays_at_root = true; });
    draft_.check = needs_lowering_ || is_enlarged_ ? Draft::Check::Lowering : draft_.check;
    draft_.adopt(group_);
    const Handle head = draft_.root();
    std::vector<Member> tables = group_.sources();
    std::erase_if(tables, [&](const Member &source) { return !takes_table(source); });
    const KernelLoops loops = arrange(head_);
    if (shape_.most_registers > 0) {
      const int blocks = draft_.machine.gpu.registers_per_sm / shape_.most_registers / shape_.thread_count();
      head.call("gpu_blocks_per_sm", {std::max(blocks, 1)});
    }
    for (size_t i = 1; i < draft_.heads.size(); i++) {
      arrange(*draft_.heads[i]);
      draft_.stored(*draft_.heads[i]).call("compute_with", {head, loops.thread});
    }
    for (const Member &member : group_.members()) {
      const Handle func = draft_.defining(*member.node);
      if (std::ranges::count(in_registers_, member.node) > 0) {
        keep_in_registers(func.compute_at(head, loops.thread), member);
        load_windows(member, loops.thread);
      } else if (std::ranges::count(in_shared_, member.node) > 0) {
        keep_in_shared(func.compute_at(head, loops.block), member);
      }
    }
    std::ranges::for_each(tables, [&](const Member &table) { copy_table(table, loops.block); });
    for (const Member &source : group_.sources()) {
      keep_in_constant_bank(source);
      repack_weights(source);
    }
    draft_.describe(concat("a thread makes ", patch_text(), '.'),
                    {{"Computed in its registers, which costs less than a trip through memory", in_registers_},
                     {"Computed for a block in shared memory, as neighbours read the same points", in_shared_},
                     {"Copied to shared memory, as threads look up scattered entries", tables_},
                     {"First copied, so that neighbouring threads read neighbouring entries", repacked_},
                     {"In the constant bank, as all threads read the same entry", in_bank_}});
  }

private:
  std::string patch_text() const {
    std::vector<int> sides;
    for (const Expr &variable : head_.vars()) {
      sides.insert(sides.end(), shape_.patch.at(variable) > 1 ? 1 : 0, shape_.patch.at(variable));
    }
    return sides.empty() ? "one point" : concat(join(sides, " x "), " points");
  }

  /// Whether the index is a constant of the patch, once the reader's loops are unrolled.
  bool is_constant_in_patch(const Read &use) const {
    const StageNode &reader = *use.reader;
    // The head's siblings are no members, unless they are copied out.
    const bool is_in_thread = std::ranges::count(in_shared_, reader.owner) == 0 && !inlined_.contains(reader.owner);
    return is_in_thread && std::ranges::all_of(use.at, [&](const Coordinate &index) {
             return index.is_affine &&
                    (has_small_domain(reader) || std::ranges::all_of(index.steps, [](const auto &step) {
                       return is_pure_variable(step.variable);
                     }));
           });
  }

  /// Along a chain of inlined stencils the repeats multiply.
  double repeats_of_readers(const FuncNode &node) const {
    double most = 1;
    for (const Read &use : node.uses) {
      const auto found = inlined_.find(use.reader->owner);
      most = found != inlined_.end() ? std::max(most, found->second) : most;
    }
    return most;
  }

  bool place(const Member &member) {
    const FuncNode &node = *member.node;
    const Point box = group_.footprint(member);
    const bool is_affine = std::ranges::all_of(box, &Coordinate::is_affine);
    const bool is_source = &node == &head_;
    if (!std::ranges::all_of(box, [](const auto &side) { return side.offset.is_fixed && side.offset.is_bounded(); }) ||
        (draft_.is_cautious && !is_source && member.head_vars().empty())) {
      return false;
    }
    const double of_thread = points_in(box, shape_.patch), of_block = points_in(box, shape_.tile);
    // A kernel with few threads takes as long as one with enough.
    const double threads = std::max(head_.points() / shape_.patch_points(), draft_.machine.enough_threads() / 2);
    double computed = 1, code = 0, loads = 0;
    std::ranges::for_each(node.computed, [&](const Span &side) { computed *= side.extent(); });
    for (const StageNode &stage : node.stages) {
      code += of_thread * stage.operations * (has_small_domain(stage) ? stage.domain() : 4);
      loads += stage.iterations * static_cast<double>(stage.reads.size());
    }
    // The compiler folds a table of constants, and leaves one of Params to the host.
    const bool is_uniform = loads == 0 && std::ranges::all_of(box, [](const auto &side) { return side.steps.empty(); });
    const double operations =
        std::max(node.operations() - spared_loads * load_operations * loads, node.operations() / 4);
    const double words = of_thread * std::ceil(node.bytes / 4.0), work = operations / computed;
    const bool fits_registers =
        is_affine && node.is_pointwise() && words <= most_registers_of_one && registers_ + words <= most_registers &&
        code_ + code <= most_unrolled_operations &&
        (is_source || std::ranges::all_of(node.uses, [&](const Read &use) { return is_constant_in_patch(use); }));
    const double in_registers = !fits_registers                     ? infinity
                                : is_uniform && !node.has_updates() ? 0
                                                                    : threads * of_thread * work;

    const bool is_small = of_block * node.bytes <= usual_shared_bytes;
    // The compiler finds no constant size for a tile whose coordinates are scaled as floats.
    const bool has_whole_slopes = std::ranges::all_of(box, [](const Coordinate &side) {
      return std::ranges::all_of(side.steps, [](const Coordinate::Step &step) {
        return std::abs(std::remainder(std::abs(step.slope) < 1 && step.slope != 0 ? 1 / step.slope : step.slope, 1)) <
               1e-6;
      });
    });
    const bool may_share = is_small && has_whole_slopes && (is_source || !draft_.is_cautious);
    double in_shared = may_share && shared_bytes_ + of_block * node.bytes <= most_shared_bytes_ ? 0 : infinity;
    for (const StageNode &stage : node.stages) {
      Point spread;
      // A thread takes all of a short side that the reads ignore, whose points share most of their work.
      double repeats = 1;
      for (const Expr &variable : stage.vars()) {
        const Coordinate &side = side_of(member, box, variable);
        const bool is_shared =
            side.steps.empty() && side.extent({}) <= 4 && !stage.reads.empty() &&
            std::ranges::none_of(stage.reads, [&](const Read &read) { return moves_with(read.at, variable); });
        repeats *= is_shared ? 1 + (side.extent({}) - 1) / 4 : 1;
        spread.insert(spread.end(), is_shared ? 0 : 1, side);
      }
      const double turns = std::ceil(points_in(spread, shape_.tile) / shape_.thread_count());
      const double of_point = repeats * stage.domain() * (stage.operations + static_cast<double>(stage.reads.size()));
      in_shared += threads * (turns * (of_point + shared_point_operations) + barrier_operations);
    }
    const auto trips = static_cast<double>(node.stages.size());
    const double at_root = operations + draft_.machine.round_trip(computed * node.bytes) * trips;
    const double if_left_out = operations + trips_made * trips * draft_.machine.traffic(computed * node.bytes);
    // One that is too large to keep may still lead to smaller ones.
    const double evaluations = node.evaluations() * repeats_of_readers(node);
    if (const double inlined = evaluations * node.stages[0].operations;
        is_enlarged_ && !fits_registers && !is_small && !node.has_updates() && inlined <= at_root) {
      inlined_[&node] = evaluations / node.points();
      saved_operations_ += if_left_out - inlined;
      return true;
    }
    const bool must_join = is_source && (fits_registers || in_shared < 4 * at_root);
    const double repeated = is_source ? 0 : repeated_traffic(node, box);
    const double least = std::min(in_registers, in_shared) + repeated;
    if (least > at_root * eagerness_ && repeated > at_root / 4) {
      // Inlining would fetch as much.
      left_at_root_.push_back(member.node);
    }
    if (!must_join && !(least <= at_root * eagerness_)) {
      return false;
    }
    if (in_registers <= in_shared || (is_source && fits_registers)) {
      in_registers_.push_back(member.node);
      registers_ += words;
      code_ += code;
    } else {
      in_shared_.push_back(member.node);
      shared_bytes_ += of_block * node.bytes;
    }
    needs_lowering_ = needs_lowering_ || !is_affine;
    saved_operations_ += if_left_out - least;
    return true;
  }

  /// What a Func's last stage reads of each source, while it is computed over `box`. `reads` are that stage's.
  std::vector<Member> windows_of(const FuncNode &node, const Point &box, const std::vector<Read> &reads) const {
    ExprMap<Coordinate> values;
    for (size_t d = 0; d < box.size(); d++) {
      values[node.func->variables[d]] = box[d];
    }
    std::vector<Member> windows;
    for (const Read &read : reads) {
      Point at = read.at;
      std::ranges::for_each(at, [&](Coordinate &index) { index = compose(index, values, read.reader->spans); });
      const auto same = std::ranges::find(windows, read.source, &Member::node);
      Point &reach = (same != windows.end() ? *same : windows.emplace_back(read.source, at)).reach;
      for (size_t d = 0; d < at.size(); d++) {
        reach[d] = hull(reach[d], at[d], group_.spans());
      }
    }
    // A gather's reads are few, however large their range.
    const auto is_gathered = [](const Coordinate &side) {
      return is_lookup(side) || !side.offset.is_bounded() || !side.offset.is_fixed;
    };
    std::erase_if(windows, [&](const Member &window) { return std::ranges::any_of(window.reach, is_gathered); });
    return windows;
  }

  /// What it costs that several blocks fetch the same points of a Func's sources, which its own kernel could avoid.
  double repeated_traffic(const FuncNode &node, const Point &box) const {
    const double blocks = head_.points() / shape_.patch_points() / shape_.thread_count();
    double bytes = 0;
    for (const auto &[source, reach] : windows_of(node, box, node.stages.back().reads)) {
      const double excess = blocks * points_in(reach, shape_.tile) - 2 * std::max(source->points(), node.points());
      bytes += source->points() * 8 >= head_.points() ? std::max(excess, 0.0) * source->bytes : 0;
    }
    // They come from L2, at twice the speed of memory.
    return bytes * draft_.machine.operations_per_byte / 2;
  }

  /// Has a thread load the window of an unrolled sum first. At an edge each point would otherwise guard its own loads.
  void load_windows(const Member &member, const Term &thread) {
    FuncNode &node = *member.node;
    StageNode &stage = node.stages.back();
    if (node.stages.size() != 2 || draft_.is_cautious || std::ranges::all_of(head_.region, &Span::is_fixed)) {
      return;
    }
    // Of a large window, one row is unrolled.
    const std::vector<Expr> rvars = stage.rvars();
    const bool is_by_rows = !has_small_domain(stage);
    if (is_by_rows && (rvars.size() < 2 || !unrolls_first_rvar(stage))) {
      return;
    }
    StageNode unrolled = stage;
    for (size_t i = 1; is_by_rows && i < rvars.size(); i++) {
      unrolled.spans[rvars[i]] = Span();
    }
    std::vector<Read> named;
    for (const Expr &read : reads_in(*stage.definition)) {
      named.push_back({&unrolled, &draft_.graph.source_of(*node.func, read), draft_.graph.point_of(read, stage.spans)});
    }
    for (const auto &[source, reach] : windows_of(node, member.reach, named)) {
      const double points = points_in(reach, shape_.patch);
      const bool is_affine = std::ranges::all_of(reach, &Coordinate::is_affine);
      const bool slides =
          std::ranges::any_of(reach, [](const Coordinate &side) { return !side.steps.empty() && side.extent({}) > 1; });
      if (source->func == nullptr || source->cannot_be_stored || group_.has(*source) || source->callers.size() != 1 ||
          !is_affine || !slides || (source->state == FuncNode::State::Inlined && source->has_updates()) ||
          std::ranges::any_of(reads_in(*node.stages[0].definition),
                              [&](const Expr &read) { return callee_of(read) == source->func; }) ||
          2 * points > points_in(member.reach, shape_.patch) * unrolled.domain() ||
          points * source->bytes > 4 * most_registers) {
        continue;
      }
      const Handle window =
          draft_.stored(*source).make(name_of(*source) + "_window", "in_each", {draft_.defining(node)});
      is_by_rows ? window.compute_at(draft_.defining(node), writer_.loop(rvars[1]))
                 : window.compute_at(draft_.stored(head_), thread);
      window.store_in("Register").unroll(writer_.loops(source->vars()));
      draft_.check = Draft::Check::Lowering;
    }
  }

  static const Coordinate &side_of(const Member &member, const Point &box, const Expr &variable) {
    const std::vector<Expr> &variables = member.node->func->variables;
    return box[std::ranges::find(variables, variable) - variables.begin()];
  }

  KernelLoops arrange(const FuncNode &output) {
    std::vector<Axis> axes;
    for (size_t i = 0; i < output.order.size(); i++) {
      const Expr of_head = head_.vars()[i];
      axes.push_back({writer_.loop(output.vars()[i]), shape_.patch.at(of_head), shape_.threads.at(of_head)});
    }
    const Handle stage = draft_.stored(output);
    return shape_.may_be_flat && in_shared_.empty() && tables_.empty() ? flat_loops(stage, axes, shape_.thread_count())
                                                                       : tile_loops(stage, axes);
  }

  void keep_in_registers(const Handle &func, const Member &member) {
    func.store_in("Register");
    for (const StageNode &stage : member.node->stages) {
      std::vector<Expr> vars = stage.vars();
      std::erase_if(vars,
                    [&](const Expr &own) { return side_of(member, member.reach, own).extent(shape_.patch) == 1; });
      unroll_reduction(func.stage(stage.definition->index), stage, writer_.loops(vars));
    }
  }

  void keep_in_shared(const Handle &func, const Member &member) {
    const FuncNode &node = *member.node;
    const Point box = group_.footprint(member);
    const auto is_unrolled = [&](const Expr &variable) {
      const Coordinate &side = side_of(member, box, variable);
      const double extent = side.extent(shape_.tile);
      // Neighbours that read the same coarser points share those loads.
      const auto is_coarser = [&](const Read &read) {
        return std::ranges::all_of(read.at,
                                   [&](const Coordinate &index) { return std::abs(index.slope(variable)) <= 0.25; });
      };
      return side.is_affine &&
             ((extent <= 4 && extent == side.extent(shape_.patch)) ||
              (extent <= 8 && !node.has_updates() && std::ranges::all_of(node.stages[0].reads, is_coarser) &&
               2 * points_in(box, shape_.tile) >= extent * shape_.thread_count()));
    };
    func.store_in("GPUShared");
    // Neighbouring threads then use neighbouring banks, wherever an update scatters to.
    std::vector<Expr> order = node.vars();
    const std::vector<Expr> last = node.stages.back().vars();
    std::ranges::stable_partition(order,
                                  [&](const Expr &v) { return std::ranges::count(last, v) > 0 && !is_unrolled(v); });
    // A short lookup's entries lie side by side instead, so that wide accesses can read them.
    std::vector<Expr> storage = order;
    const auto is_short_lookup = [&](const Expr &v) {
      return is_lookup(side_of(member, box, v)) && side_of(member, box, v).extent({}) <= warp_size;
    };
    if (node.is_pointwise() && std::ranges::any_of(order, is_short_lookup)) {
      std::ranges::stable_partition(storage, is_short_lookup);
      std::ranges::stable_partition(
          storage, [&](const Expr &v) { return side_of(member, box, v).steps.empty() && is_unrolled(v); });
    }
    if (storage != node.func->variables) {
      func.call("reorder_storage", writer_.loops(storage));
    }
    for (const StageNode &stage : node.stages) {
      const Handle handle = func.stage(stage.definition->index);
      Terms unrolled, spread;
      double points = 1;
      for (const Expr &variable : order) {
        if (std::ranges::count(stage.vars(), variable) > 0) {
          (is_unrolled(variable) ? unrolled : spread).push_back(writer_.loop(variable));
          points *= side_of(member, box, variable).extent(shape_.tile);
        }
      }
      if (!spread.empty()) {
        const Term turn =
            spread_over_threads(handle, spread, 1, shape_.thread_count(), unrolled + writer_.loops(stage.rvars()));
        constexpr double most_operations = 1500;
        const double code = points / shape_.thread_count() * stage.domain() * stage.operations;
        handle.unroll(code <= most_operations && !draft_.is_cautious ? Terms{turn} : Terms());
      }
      unroll_reduction(handle, stage, unrolled);
    }
  }

  bool takes_table(const Member &source) {
    FuncNode &node = *source.node;
    const double entries = points_in(source.reach, shape_.tile);
    const double lookups = node.reads() / head_.points() * shape_.patch_points() * shape_.thread_count();
    const auto is_read_here = [&](const FuncNode *caller) { return group_.has(*caller) && !caller->has_updates(); };
    if (draft_.is_cautious || !is_large_table(node, source.reach) || lookups < 4 * entries ||
        shared_bytes_ + entries * node.bytes >
            std::max(usual_shared_bytes, draft_.machine.gpu.shared_bytes_per_block() / 3.0) ||
        !std::ranges::all_of(node.callers, is_read_here) || draft_.choose("shared_tables", 1, {0}) == 0) {
      return false;
    }
    tables_.push_back(&node);
    shared_bytes_ += entries * node.bytes;
    return true;
  }

  void copy_table(const Member &table, const Term &block) {
    FuncNode &node = *table.node;
    const Handle copy = draft_.stored(node).make(name_of(node) + "_table", "in_each", handles_of(draft_, node.callers));
    copy.compute_at(draft_.stored(head_), block).store_in("GPUShared");
    spread_over_threads(copy, writer_.loops(node.vars()), 1, shape_.thread_count());
    draft_.check = Draft::Check::Lowering;
  }

  /// The table's copy costs a launch, so it takes a long kernel to gain.
  void keep_in_constant_bank(const Member &source) {
    FuncNode &node = *source.node;
    constexpr double fewest_entries = 32, most_bytes = 1024, launches = 50;
    const double entries = points_in(source.reach, {});
    if (node.func == nullptr || node.state != FuncNode::State::Input || node.callers.size() != 1 ||
        draft_.is_cautious || !group_.has(*node.callers[0]) || entries < fewest_entries ||
        entries * node.bytes > most_bytes || node.reads() < launches * draft_.machine.operations_per_stage ||
        !std::ranges::all_of(source.reach, [](const auto &side) {
          return side.steps.empty() && side.is_affine && side.offset.is_fixed;
        })) {
      return;
    }
    const Handle table =
        draft_.stored(node).make(name_of(node) + "_table", "in_each", {draft_.defining(*node.callers[0])});
    std::vector<Axis> axes;
    for (const Expr &variable : node.vars()) {
      axes.push_back({writer_.loop(variable)});
    }
    flat_loops(table.compute_root().store_in("Constant"), axes, usual_threads);
    in_bank_.push_back(&node);
  }

  /// Each thread would otherwise read a cache line of its own, in every step of a sum.
  void repack_weights(const Member &source) {
    FuncNode &node = *source.node;
    const Expr x = head_.vars()[0];
    const auto along = std::ranges::find(source.reach, x, &Coordinate::as_variable);
    constexpr double least_reuse = 256;
    if (node.func == nullptr || node.state != FuncNode::State::Input || node.callers.size() != 1 ||
        draft_.is_cautious || !group_.has(*node.callers[0]) || !node.callers[0]->has_updates() ||
        along == source.reach.end() || along - source.reach.begin() == node.order[0] || shape_.threads.at(x) < 4 ||
        !std::ranges::all_of(source.reach, &Coordinate::is_affine) || node.reads() < least_reuse * node.points() ||
        node.reads() < draft_.machine.operations_per_stage) {
      return;
    }
    std::vector<Expr> order = node.vars();
    const Expr first = node.func->variables[along - source.reach.begin()];
    std::ranges::stable_partition(order, [&](const Expr &variable) { return variable == first; });
    const Terms loops = writer_.loops(order);
    const Handle copy =
        draft_.stored(node).make(name_of(node) + "_repacked", "in_each", {draft_.defining(*node.callers[0])});
    copy.compute_root().call("reorder_storage", loops).call("align_storage", {loops[0], 16 / node.narrowest_bytes});
    std::vector<Axis> axes;
    std::ranges::for_each(loops, [&](const Term &loop) { axes.push_back({loop}); });
    flat_loops(copy, axes, usual_threads);
    repacked_.push_back(&node);
  }

  Draft &draft_;
  Writer &writer_;
  FuncNode &head_;
  TileShape shape_;
  Group group_;
  /// How many times its cost at root a Func may cost in this kernel.
  double eagerness_;
  bool is_enlarged_, needs_lowering_ = false;
  /// Of all the Funcs there, though those whose lifetimes do not overlap share their bytes.
  double most_shared_bytes_;
  std::vector<FuncNode *> in_registers_, in_shared_, left_at_root_, tables_, in_bank_, repacked_;
  /// With how many times each of their points is computed.
  std::unordered_map<const FuncNode *, double> inlined_;
  double registers_ = 0, shared_bytes_ = 0, code_ = 0, saved_operations_ = 0;
};

} // namespace

bool tile_with_producers(Draft &draft) {
  if (draft.head.order.empty()) {
    return false;
  }
  const TileShape shape = choose_tile_shape(draft);
  const double eagerness = std::exp2(draft.choose("fusion", 0, {-2, -1, 1, 2}));
  std::deque<TileKernel> kernels;
  if (!kernels.emplace_back(draft, shape, eagerness, false).gather()) {
    return false;
  }
  // A larger tile has relatively narrower margins, and so may take in more of a chain of stages.
  const double least_gain = draft.machine.traffic(draft.head.points() * draft.head.bytes) / 16;
  int best = 0;
  for (const int threads : {usual_threads, 2 * usual_threads}) {
    const std::optional<TileShape> large =
        kernels[0].uses_shared_memory() && !draft.head.has_updates() ? enlarged(shape, draft, threads) : std::nullopt;
    if (large && kernels.emplace_back(draft, *large, eagerness, true).gather() &&
        kernels.back().member_count() > kernels[0].member_count() &&
        kernels.back().saved_operations() > kernels[best].saved_operations() + least_gain) {
      best = static_cast<int>(kernels.size()) - 1;
    }
  }
  const int last = static_cast<int>(kernels.size()) - 1;
  kernels[last > 0 ? std::clamp(draft.choose("large_tiles", best, {0, 1, 2}), 0, last) : 0].write();
  return true;
}

} // namespace sylvite::ir
