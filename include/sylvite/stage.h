// Stage, one definition of a Func, and the directives that arrange its loops.
#pragma once

#include "sylvite/rdom.h"
#include "sylvite/schedule.h"

namespace sylvite {

namespace ir {
struct Definition;
struct FuncContents;
struct LevelContents;
} // namespace ir

class Func;
class Stage;

/// A place in the loop nest. Copies share their value, so a schedule can use one that is `set` later.
class LoopLevel {
public:
  /// Undefined until it is set.
  LoopLevel();
  /// The loop over `var` in one stage of `func`, the pure one being 0; with -1, in each stage that has it.
  LoopLevel(const Func &func, const VarOrRVar &var, int stage_index = -1);
  static LoopLevel inlined();
  static LoopLevel root();

  void set(const LoopLevel &other);
  bool defined() const;
  bool is_inlined() const;
  bool is_root() const;
  std::string func() const;
  VarOrRVar var() const;
  int stage_index() const;
  std::string func_name() const { return func(); }
  std::string var_name() const { return var().name(); }
  int get_stage_index() const { return stage_index(); }
  /// A level can be read at any time, so there is nothing to lock.
  LoopLevel &lock() { return *this; }
  std::string to_string() const;
  bool operator==(const LoopLevel &other) const;

private:
  friend struct ir::Access;
  std::shared_ptr<ir::LevelContents> contents_;
};

/// The directives that Stage and Func share. On a Func they apply to the pure definition.
/// Each throws CompileError, and changes nothing, if it is invalid or could change the result.
template <class Self>
class LoopDirectives {
  using Loop = const VarOrRVar &;
  using Loops = const std::vector<VarOrRVar> &;
  static constexpr TailStrategy auto_tail = TailStrategy::Auto;
  static constexpr DeviceAPI any_gpu = DeviceAPI::Default_GPU;

public:
  /// Replaces a loop by two, of which `inner` runs `factor` times. Either may take the old name.
  Self &split(Loop old, Loop outer, Loop inner, const Expr &factor, TailStrategy tail = auto_tail);
  /// Replaces two loops by one, in the place of `inner`.
  Self &fuse(Loop inner, Loop outer, Loop fused);
  Self &rename(Loop old_name, Loop new_name);
  /// Runs a loop over a pure Var from its end to its start.
  Self &reverse(Loop var);
  /// Puts these loops, innermost first, into the places that they now have between them.
  Self &reorder(Loops vars);
  template <class... Rest>
  Self &reorder(Loop first, Loop second, const Rest &...rest) {
    return reorder({first, second, rest...});
  }

  /// Splits each loop, and moves the inner halves inside the outer ones.
  Self &tile(Loop x, Loop y, Loop xo, Loop yo, Loop xi, Loop yi, const Expr &x_factor, const Expr &y_factor,
             TailStrategy tail = auto_tail);
  Self &tile(Loop x, Loop y, Loop xi, Loop yi, const Expr &x_factor, const Expr &y_factor,
             TailStrategy tail = auto_tail);
  Self &tile(Loops old, Loops outers, Loops inners, const std::vector<Expr> &factors,
             const std::vector<TailStrategy> &tails);
  Self &tile(Loops old, Loops outers, Loops inners, const std::vector<Expr> &factors, TailStrategy tail = auto_tail);
  Self &tile(Loops old, Loops inners, const std::vector<Expr> &factors, TailStrategy tail = auto_tail);

  Self &serial(Loop var);
  Self &parallel(Loop var);
  Self &vectorize(Loop var);
  Self &unroll(Loop var);
  /// These split first, and `var` becomes the outer loop. `parallel` applies to that, the others to the inner one.
  Self &parallel(Loop var, const Expr &task_size, TailStrategy tail = auto_tail);
  Self &vectorize(Loop var, const Expr &factor, TailStrategy tail = auto_tail);
  Self &unroll(Loop var, const Expr &factor, TailStrategy tail = auto_tail);

  /// Shares this stage's loops, from the outermost to `var`, with a stage that neither reads it nor is read by it.
  Self &compute_with(const Stage &other, Loop var, LoopAlignStrategy align = LoopAlignStrategy::Auto);
  Self &compute_with(const Stage &other, Loop var, const std::vector<std::pair<VarOrRVar, LoopAlignStrategy>> &align);
  Self &compute_with(const LoopLevel &level, LoopAlignStrategy align = LoopAlignStrategy::Auto);
  Self &compute_with(const LoopLevel &level, const std::vector<std::pair<VarOrRVar, LoopAlignStrategy>> &align);

  /// In each iteration of `at`, fetches into the cache what it would read of a Func or an image if the loop `from`
  /// were `offset` iterations further on.
  Self &prefetch(const Func &source, Loop at, Loop from, const Expr &offset = 1,
                 PrefetchBoundStrategy strategy = PrefetchBoundStrategy::GuardWithIf);
  template <class Image>
    requires(!std::is_convertible_v<Image, const Func &>)
  Self &prefetch(const Image &source, Loop at, Loop from, const Expr &offset = 1,
                 PrefetchBoundStrategy /*strategy*/ = PrefetchBoundStrategy::GuardWithIf) {
    return prefetch_source_of(source(std::vector<Expr>(source.dimensions(), 0)), at, from, offset);
  }

  Self &partition(Loop var, Partition policy);
  Self &never_partition(Loops vars);
  Self &always_partition(Loops vars);
  template <class... Rest>
  Self &never_partition(Loop first, const Rest &...rest) {
    return never_partition(std::vector<VarOrRVar>{first, rest...});
  }
  template <class... Rest>
  Self &always_partition(Loop first, const Rest &...rest) {
    return always_partition(std::vector<VarOrRVar>{first, rest...});
  }
  Self &never_partition_all();
  Self &always_partition_all();

  /// Makes each update one atomic step, so that RVars may run in parallel. The update must be associative and
  /// commutative; pass true to vouch for that yourself.
  Self &atomic(bool override_associativity_test = false);
  /// Vouches that the order of this update's iterations does not matter.
  Self &allow_race_conditions();

  /// A copy of the schedule so far, used when a condition on the Params holds. The first match wins.
  Stage specialize(const Expr &condition);
  /// Makes the call fail if no specialization matches.
  void specialize_fail(const std::string &message);

  Self &gpu_blocks(Loop x, DeviceAPI device = any_gpu);
  Self &gpu_blocks(Loop x, Loop y, DeviceAPI device = any_gpu);
  Self &gpu_blocks(Loop x, Loop y, Loop z, DeviceAPI device = any_gpu);
  Self &gpu_threads(Loop x, DeviceAPI device = any_gpu);
  Self &gpu_threads(Loop x, Loop y, DeviceAPI device = any_gpu);
  Self &gpu_threads(Loop x, Loop y, Loop z, DeviceAPI device = any_gpu);
  /// Spreads a loop of at most 32 iterations over the lanes of a warp, which may read each other's Register storage.
  Self &gpu_lanes(Loop x, DeviceAPI device = any_gpu);
  /// Gives each iteration a warpgroup: 128 threads that work on tiles together.
  Self &gpu_warpgroups(Loop var);
  Self &gpu_single_thread(DeviceAPI device = any_gpu);
  /// Says that the stage is meant to run on the host, though the pipeline has kernels.
  Self &host();
  /// `gpu_blocks` and `gpu_threads` together.
  Self &gpu(Loop bx, Loop tx, DeviceAPI device = any_gpu);
  Self &gpu(Loop bx, Loop by, Loop tx, Loop ty, DeviceAPI device = any_gpu);
  Self &gpu(Loop bx, Loop by, Loop bz, Loop tx, Loop ty, Loop tz, DeviceAPI device = any_gpu);

  /// Tiles into blocks and threads. Without names for the block loops, they keep the old ones.
  Self &gpu_tile(Loop x, Loop bx, Loop tx, const Expr &x_size, TailStrategy tail = auto_tail,
                 DeviceAPI device = any_gpu);
  Self &gpu_tile(Loop x, Loop tx, const Expr &x_size, TailStrategy tail = auto_tail, DeviceAPI device = any_gpu);
  Self &gpu_tile(Loop x, Loop y, Loop bx, Loop by, Loop tx, Loop ty, const Expr &x_size, const Expr &y_size,
                 TailStrategy tail = auto_tail, DeviceAPI device = any_gpu);
  Self &gpu_tile(Loop x, Loop y, Loop tx, Loop ty, const Expr &x_size, const Expr &y_size,
                 TailStrategy tail = auto_tail, DeviceAPI device = any_gpu);
  Self &gpu_tile(Loop x, Loop y, Loop z, Loop bx, Loop by, Loop bz, Loop tx, Loop ty, Loop tz, const Expr &x_size,
                 const Expr &y_size, const Expr &z_size, TailStrategy tail = auto_tail, DeviceAPI device = any_gpu);
  Self &gpu_tile(Loop x, Loop y, Loop z, Loop tx, Loop ty, Loop tz, const Expr &x_size, const Expr &y_size,
                 const Expr &z_size, TailStrategy tail = auto_tail, DeviceAPI device = any_gpu);

  /// Limits the kernel's registers so that this many blocks fit on one multiprocessor.
  Self &gpu_blocks_per_sm(int blocks);
  /// Limits each of the kernel's threads to this many registers. What does not fit is spilled.
  Self &gpu_max_registers(int registers);
  /// Launches only as many blocks as the GPU runs at once. Each takes the next iteration of the block loops from a
  /// counter, until none is left.
  Self &gpu_persistent();

  /// Hands the loops of a copy to the whole block: all of them, or the two given.
  Self &gpu_copy(CopyEngine engine = CopyEngine::Threads);
  Self &gpu_copy(Loop x, Loop y, CopyEngine engine = CopyEngine::Threads);
  /// Each thread moves this many bytes at a time, instead of as many as it can.
  Self &gpu_copy(int bytes);
  /// Lets that copy take an input or an output of any alignment and strides. A call whose buffer does not suit it goes
  /// through a padded copy of the buffer, which costs a kernel.
  Self &gpu_realign();

  /// Runs these three loops of `f(x, y) += a(k, y) * b(x, k)` on the tensor cores.
  Self &tile_matmul(Loop k, Loop x, Loop y, MatmulPrecision precision = MatmulPrecision::Exact);
  /// Puts that product off until the next iteration of the loop around it, so that it runs while the threads prepare
  /// that iteration's.
  Self &gpu_overlap();

  /// Always an error: Sylvite has no Hexagon back end.
  Self &hexagon(Loop x = Var::outermost());

private:
  friend Self;
  LoopDirectives() = default;

  Self &prefetch_source_of(const Expr &read, Loop at, Loop from, const Expr &offset);
};

class Stage : public LoopDirectives<Stage> {
public:
  /// As a schedule would say it: `f` or `f.update(0)`.
  std::string name() const;
  /// The names of the loops, innermost first.
  std::string dump_argument_list() const;
  /// The loops themselves, which are the places where a producer can be computed.
  std::vector<VarOrRVar> split_vars() const;

  /// Splits an associative update in two. The Func that is returned reduces over the other RVars, and has each of
  /// these as a new pure Var. This stage then combines its values.
  Func rfactor(const std::vector<std::pair<RVar, Var>> &preserved);
  Func rfactor(const RVar &r, const Var &v);

  /// Gives each iteration of `r`, which has a constant extent, a GPU thread that runs the other RVars of this
  /// associative update. A tree then combines their results: by shuffles in a warp, and shared memory across warps.
  /// Arrange the other RVars first.
  Stage &gpu_reduce(const RVar &r);
  /// Splits first, so that neighbouring threads take neighbouring iterations of `r`.
  Stage &gpu_reduce(const RVar &r, int threads);

  /// Runs these reductions, which are over the same domain, in this update's loops. Each iteration of `step` uses their
  /// running values, and first repairs the partial sums for how those have moved. With no list, it takes the ones that
  /// this update reads. See docs/guides/reductions.md.
  Stage &online(const RVar &step, const std::vector<Func> &reductions);
  Stage &online(const RVar &step);

  /// For an update that sums products: a new Func that holds one factor, before any cast that widens it, and which the
  /// update then reads. It has a dimension for each RVar and then each Var that the factor uses.
  Func cache_factor(int index);

  /// Gives this specialization copies of its own of the unscheduled Funcs that it reads, directly or through each
  /// other, so that they can be scheduled another way. Their names end in `suffix`.
  Stage &clone_producers(const std::string &suffix);

  /// Says that the default loops of this update are intended. It is an error if they have been scheduled.
  void unscheduled();

private:
  friend struct ir::Access;
  Stage() = default;

  std::shared_ptr<ir::FuncContents> func_;
  ir::Definition *definition_ = nullptr;
};

} // namespace sylvite
