// A schedule as plain data. Loops are identified by name, as they are in the language.
#pragma once

#include <optional>

#include "ir/stmt.h"

namespace sylvite::ir {

/// One step from a stage's variables towards its loops. A result may take the name of what it was made from.
struct Split {
  enum class Kind : uint8_t {
    /// `whole` becomes `outer` and `inner`, which runs `factor` times.
    Split,
    /// `outer` and `inner` become `whole`.
    Fuse,
    /// `whole` becomes `outer`.
    Rename,
  };
  Kind kind = Kind::Split;
  std::string whole, outer, inner;
  Expr factor;
  /// Lowering resolves Auto, which depends on where the stage runs.
  TailStrategy tail = TailStrategy::Auto;
  /// Whether a Rename counts from the other end.
  bool reverses = false;
};

/// The name of Var::outermost(): a loop of one iteration that every stage has.
inline constexpr const char *outermost_loop = "__outermost";

struct Loop {
  std::string name;
  LoopKind kind = LoopKind::Serial;
  /// Whether it comes from an RVar.
  bool is_reduction = false;
  Partition partition = Partition::Auto;
};

/// From `prefetch`.
struct Prefetch {
  /// A read of any one point of the Func or the image.
  Expr source;
  std::string at, from;
  Expr offset;
};

/// From `compute_with`.
struct SharedLoops {
  /// The other stage, by its index in Program::functions and in that Function.
  int function = -1, stage = 0;
  /// The innermost loop that is shared.
  std::string loop;
  /// For the loops that `alignments` does not name.
  LoopAlignStrategy alignment = LoopAlignStrategy::Auto;
  std::vector<std::pair<std::string, LoopAlignStrategy>> alignments;
};

struct StageSchedule {
  std::vector<Split> splits;
  /// Innermost first.
  std::vector<Loop> loops;
  bool atomic = false;
  bool allow_race_conditions = false;
  CopyRequest copy;
  /// The loops that `gpu_copy` takes over; all of them if empty.
  std::vector<std::string> copy_loops;
  /// The loops that `tile_matmul` takes over, k first; empty without it.
  std::vector<std::string> matmul_loops;
  MatmulPrecision precision = MatmulPrecision::Exact;
  /// From `gpu_overlap`.
  bool overlaps = false;
  /// From `online`: the loop in which the followers take their steps. Empty without it.
  std::string online_loop;
  /// Set by `gpu_reduce`, whose lane loops may cover several warps.
  bool lanes_span_warps = false;
  /// From `host()`.
  bool stays_on_host = false;
  int blocks_per_sm = 0;
  int max_registers = 0;
  bool is_persistent = false;
  std::vector<Prefetch> prefetches;
  std::optional<SharedLoops> shared_loops;
};

/// A follower has no loops of its own: it runs in those of its leader, whose Vars and RVars it shares by name.
enum class Following : uint8_t {
  /// A reduction that `online` runs beside the leader.
  Reduction,
  /// Such reductions that give the centre: a maximum, or a sum and a count for a mean.
  Peak,
  Sum,
  Count,
  /// The value that the terms are measured from, now and in the step before. For a mean, the counts follow.
  Centre,
  /// The exponentials of one step.
  Weights,
  /// A copy of a follower, which is led by the like copy of that one's leader.
  Copy,
};

/// What `online` adds to an update. Any may be undefined.
struct OnlineParts {
  /// The new value of each point before a step's terms, and after the last step.
  Expr repair, finish;
  /// Of the leader: where this is false, no term of it or of a follower counts.
  Expr support;
};

/// A place in the loop nest.
struct Level {
  enum class Kind : uint8_t { Inlined, Root, Loop };
  Kind kind = Kind::Inlined;
  /// The index in Program::functions of the Func that owns the loop.
  int function = -1;
  /// -1 for every stage that has a loop of this name.
  int stage = -1;
  std::string loop;

  friend bool operator==(const Level &, const Level &) = default;
};

/// What the schedule says about one dimension of a Func. What it does not say is undefined.
struct DimensionSchedule {
  /// From `bound` and `bound_extent`.
  Expr min, extent;
  /// From `align_bounds` and `align_extent`. Without a remainder, only the extent is aligned.
  Expr modulus, remainder;
  /// From `align_storage`, `bound_storage` and `fold_storage`.
  Expr storage_alignment, storage_extent, fold_factor;
  /// From `pad_storage`: elements added after each run along this dimension, once it is aligned.
  int storage_padding = 0;
  bool folds_forward = true;
};

struct FunctionSchedule {
  /// Where the schedule gives none, the store level is the compute level, and the hoist level is the store level.
  Level compute, store, hoist;
  MemoryType memory = MemoryType::Auto;
  std::vector<DimensionSchedule> dimensions;
  /// The dimensions from the innermost in memory to the outermost.
  std::vector<int> storage_order;
  /// 0 without `ring_buffer`.
  int ring_slots = 0;
  bool async = false;
  /// From `copy_to_host`.
  bool is_host_copy = false;
  bool traces_loads = false, traces_stores = false, traces_realizations = false;
  /// From `define_extern`: whether the C function takes device memory.
  bool is_extern_on_device = false;
  bool is_memoized = false;
  /// May be undefined.
  Expr eviction_key;
  /// From `debug_to_file`; empty without it.
  std::string debug_file;
};

} // namespace sylvite::ir
