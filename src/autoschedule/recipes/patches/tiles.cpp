// Each thread makes a patch of the head. A producer is computed for that patch in registers, for the block's tile in
// shared memory, or at root, whichever takes the fewest operations.
#include <algorithm>
#include <deque>

#include "autoschedule/analysis/accesses.h"
#include "autoschedule/recipes/gpu_loops.h"
#include "autoschedule/recipes/patches/shared_stages.h"
#include "autoschedule/recipes/patches/tables.h"
#include "autoschedule/recipes/patches/tile_shape.h"
#include "autoschedule/recipes/patches/windows.h"
#include "autoschedule/recipes/recipes.h"

namespace sylvite::ir {

namespace {

constexpr double most_registers_of_one = 100, most_registers = 200, most_unrolled_operations = 8000;
/// Every GPU has this much, and leaves room for several blocks.
constexpr double usual_shared_bytes = 40 * 1024;
constexpr double largest_staged_bytes = 48 * 1024;
/// For each byte that is copied to shared memory.
constexpr double staging_operations = 4;
/// In points.
constexpr int largest_usual_tile = 2048;
/// Funcs that are left out mostly go on to share kernels, and so make only this part of their trips through memory.
constexpr double trips_made = 0.4;
/// The part of its loads that a patch is spared, since they are wide and its points share them.
constexpr double spared_loads = 0.7;

class TileKernel {
public:
  TileKernel(Draft &draft, TileShape shape, double eagerness)
      : draft_(draft), writer_(draft.writer), head_(draft.head), shape_(std::move(shape)), group_(draft.graph, head_),
        eagerness_(eagerness), is_enlarged_(shape_.tile_points() > largest_usual_tile && shape_.is_for_sharing),
        most_shared_bytes_(is_enlarged_ ? draft.machine.gpu.shared_bytes_per_block() * 0.6 : usual_shared_bytes) {}

  /// Places the producers, and changes nothing.
  bool gather() {
    if (!draft_.is_cautious) {
      group_.admit_outputs(head_.order.size(), head_.order.size());
    }
    if (!group_.grow([&](const Member &member) { return place(member); })) {
      return false;
    }
    stages_.settle_runs();
    weigh_loads();
    return true;
  }

  bool uses_shared_memory() const { return !stages_.shared().empty() || !staged_.empty(); }

  /// A larger or a squarer tile has narrower margins, and so may take in more of a chain. But it leaves room for fewer
  /// blocks, which no count of operations shows.
  bool should_replace(const TileKernel &best, const TileKernel &usual) const {
    constexpr double light_patch_bytes = 64, light_registers = 64;
    const double unit = draft_.machine.traffic(head_.points() * head_.bytes) / 16;
    const auto merit = [&](const TileKernel &kernel) {
      const double doublings = std::max(std::log2(1.0 * kernel.shape_.tile_points() / largest_usual_tile), 0.0);
      return kernel.saved_operations_ + unit * (&kernel == &usual && usual.uses_shared_memory() ? 4 : -doublings);
    };
    const bool is_light = shape_.thread_count() <= usual_threads &&
                          shape_.patch_points() * head_.bytes <= light_patch_bytes &&
                          registers_ <= std::max(light_registers, usual.registers_);
    const bool may_gain = taken_in() > best.taken_in() || (is_light && best.uses_shared_memory());
    return may_gain && merit(*this) > merit(best);
  }

  void write() {
    std::ranges::for_each(left_at_root_, [](FuncNode *node) { node->stays_at_root = true; });
    draft_.check = needs_lowering_ || !inlined_.empty() ? Draft::Check::Lowering : draft_.check;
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
      if (std::ranges::count(in_registers_, member.node) > 0) {
        keep_in_registers(draft_.defining(*member.node).compute_at(head, loops.thread), *member.node, member.reach,
                          shape_.patch);
      } else if (stages_.has(*member.node)) {
        stages_.write(member, loops.block);
      }
    }
    std::ranges::for_each(
        tables, [&](const Member &table) { copy_table(draft_, *table.node, loops.block, shape_.thread_count()); });
    std::vector<FuncNode *> staged, in_bank, repacked;
    for (const auto &[reader, window] : staged_) {
      stage_window(draft_, *reader, window, shape_, loops.block);
      staged.push_back(window.node);
    }
    for (const Member &source : group_.sources()) {
      in_bank.insert(in_bank.end(), keep_in_constant_bank(draft_, group_, source) ? 1 : 0, source.node);
      repacked.insert(repacked.end(), repack_weights(draft_, group_, shape_, source) ? 1 : 0, source.node);
    }
    draft_.describe(concat("a thread makes ", patch_text(), '.'),
                    {{"Computed in its registers, which costs less than a trip through memory", in_registers_},
                     {"Computed for a block in shared memory, as neighbours read the same points", stages_.shared()},
                     {"Computed in registers on the way there", stages_.in_runs()},
                     {"Copied to shared memory with its margin, as many taps read each point", staged},
                     {"Copied to shared memory, as threads look up scattered entries", tables_},
                     {"First copied, so that neighbouring threads read neighbouring entries", repacked},
                     {"In the constant bank, as all threads read the same entry", in_bank}});
  }

private:
  size_t taken_in() const { return group_.members().size() + staged_.size(); }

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
    const bool is_in_thread = !stages_.has(*reader.owner) && !inlined_.contains(reader.owner);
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
    const bool has_room = may_share && shared_bytes_ + of_block * node.bytes <= most_shared_bytes_;
    const double in_run = threads * stages_.operations_if_in_run(member);
    const double in_shared = std::min(in_run, has_room ? threads * stages_.operations_if_shared(member) : infinity);
    const auto trips = static_cast<double>(node.stages.size());
    const double at_root = operations + draft_.machine.round_trip(computed * node.bytes) * trips;
    const double if_left_out = operations + trips_made * trips * draft_.machine.traffic(computed * node.bytes);
    // One that is too large to keep may still lead to smaller ones.
    const double evaluations = node.evaluations() * repeats_of_readers(node);
    if (const double inlined = evaluations * node.stages[0].operations; is_enlarged_ && !fits_registers && !is_small &&
                                                                        in_run == infinity && !node.has_updates() &&
                                                                        inlined <= at_root) {
      inlined_[&node] = evaluations / node.points();
      saved_operations_ += if_left_out - inlined;
      return true;
    }
    const bool must_join = is_source && (fits_registers || in_shared < 4 * at_root);
    const double repeated = is_source ? 0 : repeated_traffic(node, box);
    // A patch shares its loads as a run does, and needs no barrier, so runs alone do not outweigh it.
    constexpr double few_repeats = 1.6;
    const bool is_in_registers =
        fits_registers &&
        (is_source || in_registers <= in_shared || of_thread * shape_.thread_count() <= few_repeats * of_block ||
         in_registers <= std::min(threads * stages_.operations_without_runs(member), at_root));
    const double least = std::min(in_registers, in_shared) + repeated;
    if (least > at_root * eagerness_ && repeated > at_root / 4) {
      // Inlining would fetch as much.
      left_at_root_.push_back(member.node);
    }
    if (!must_join && !(least <= at_root * eagerness_)) {
      return false;
    }
    if (is_in_registers) {
      in_registers_.push_back(member.node);
      registers_ += words;
      code_ += code;
    } else if (in_run == in_shared) {
      stages_.add_to_run(member);
    } else {
      stages_.add_shared(member);
      shared_bytes_ += of_block * node.bytes;
    }
    needs_lowering_ = needs_lowering_ || !is_affine;
    saved_operations_ += if_left_out - least;
    return true;
  }

  /// What it costs that several blocks fetch the same points of a Func's sources, which its own kernel could avoid.
  double repeated_traffic(const FuncNode &node, const Point &box) const {
    const double blocks = head_.points() / shape_.patch_points() / shape_.thread_count();
    double bytes = 0;
    for (const auto &[source, reach] : windows_of(node, box, node.stages.back().reads, group_.spans())) {
      const double excess = blocks * points_in(reach, shape_.tile) - 2 * std::max(source->points(), node.points());
      bytes += source->points() * 8 >= head_.points() ? std::max(excess, 0.0) * source->bytes : 0;
    }
    // They come from L2, at twice the speed of memory.
    return bytes * draft_.machine.operations_per_byte / 2;
  }

  /// Counts the loads of the Funcs that a thread computes, and the threads past the edges, which differ with the shape.
  void weigh_loads() {
    double threads = shape_.thread_count();
    for (const Expr &variable : head_.vars()) {
      threads *= std::ceil(head_.span_of(variable).extent() / shape_.tile.at(variable));
    }
    std::vector<Member> readers = group_.members();
    std::erase_if(readers, [&](const Member &member) { return std::ranges::count(in_registers_, member.node) == 0; });
    if (!head_.has_updates()) {
      readers.push_back({&head_, own_point(head_)});
    }
    const double idle = threads * shape_.patch_points() / head_.points() - 1;
    for (const Member &reader : readers) {
      saved_operations_ -= idle * reader.node->operations() / 2;
      const StageNode &stage = reader.node->stages.back();
      const Patch patch{reader.reach, shape_.patch, group_.spans()};
      for (const auto &[source, loads] : loads_of(stage, patch)) {
        saved_operations_ -= std::ranges::count(in_registers_, source) > 0 ? 0 : threads * loads * load_operations;
      }
      if (std::ranges::none_of(stage.reads, [&](const Read &read) { return group_.has(*read.source); })) {
        place_windows(*reader.node, patch, threads / shape_.thread_count());
      }
    }
  }

  void place_windows(FuncNode &reader, const Patch &patch, double blocks) {
    for (const Member &window : windows_to_stage(draft_, reader.stages.back(), patch, shape_)) {
      const double bytes = points_in(window.reach, shape_.tile) * window.node->bytes;
      if (shared_bytes_ + bytes <= std::min(most_shared_bytes_, largest_staged_bytes)) {
        staged_.emplace_back(&reader, window);
        shared_bytes_ += bytes;
        // Addresses and tests for the edge were about half of the reader's work.
        saved_operations_ += (reader.operations() - blocks * bytes * staging_operations) / 2;
      }
    }
  }

  KernelLoops arrange(const FuncNode &output) {
    std::vector<Axis> axes;
    for (size_t i = 0; i < output.order.size(); i++) {
      const Expr of_head = head_.vars()[i];
      axes.push_back({writer_.loop(output.vars()[i]), shape_.patch.at(of_head), shape_.threads.at(of_head)});
    }
    const Handle stage = draft_.stored(output);
    return shape_.may_be_flat && !uses_shared_memory() && tables_.empty()
               ? flat_loops(stage, axes, shape_.thread_count())
               : tile_loops(stage, axes);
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

  Draft &draft_;
  Writer &writer_;
  FuncNode &head_;
  TileShape shape_;
  Group group_;
  SharedStages stages_{draft_, group_, shape_};
  /// How many times its cost at root a Func may cost in this kernel.
  double eagerness_;
  bool is_enlarged_, needs_lowering_ = false;
  /// Of all the Funcs there, though those whose lifetimes do not overlap share their bytes.
  double most_shared_bytes_;
  std::vector<FuncNode *> in_registers_, left_at_root_, tables_;
  /// Each reader with a window of its that is copied to shared memory.
  std::vector<std::pair<FuncNode *, Member>> staged_;
  /// With how many times each of their points is computed.
  std::unordered_map<const FuncNode *, double> inlined_;
  double registers_ = 0, shared_bytes_ = 0, code_ = 0, saved_operations_ = 0;
};

} // namespace

bool tile_with_producers(Draft &draft) {
  if (draft.head.order.empty()) {
    return false;
  }
  TileShape shape = choose_tile_shape(draft);
  shape.has_runs = draft.choose("runs", 1, {0}) != 0;
  shape.stages_windows = draft.choose("staged", 1, {0}) != 0;
  const double eagerness = std::exp2(draft.choose("fusion", 0, {-2, -1, 1, 2}));
  std::deque<TileKernel> kernels;
  if (!kernels.emplace_back(draft, shape, eagerness).gather()) {
    return false;
  }
  int best = 0;
  std::vector<int> options{0};
  for (const TileShape &other : shapes_for_sharing(shape, draft)) {
    if (!kernels.emplace_back(draft, other, eagerness).gather() || !kernels.back().uses_shared_memory()) {
      kernels.pop_back();
      continue;
    }
    options.push_back(static_cast<int>(options.size()));
    best = kernels.back().should_replace(kernels[best], kernels[0]) ? options.back() : best;
  }
  kernels[options.size() > 1 ? std::clamp(draft.choose("tile", best, options), 0, options.back()) : 0].write();
  return true;
}

} // namespace sylvite::ir
