// The directives that arrange a stage's loops. Func and Stage share one implementation of each.
#include "bindings.h"

namespace sylvite::python {
namespace {

using Loop = const VarOrRVar &;
using Loops = const std::vector<VarOrRVar> &;
using Size = const Expr &;
using Sizes = const std::vector<Expr> &;
using Tail = TailStrategy;
using Device = DeviceAPI;

/// The arguments choose among the overloads.
template <class... Args>
auto directive(std::type_identity_t<Stage &(LoopDirectives<Stage>::*)(Args...)> method) {
  return [method](Scheduled self, Args... args) {
    (self.stage.*method)(args...);
    return nb::borrow<Self>(self.object);
  };
}

/// Takes any number of loops, or a list of them.
auto variadic(Stage &(LoopDirectives<Stage>::*method)(Loops)) {
  return [method](Scheduled self, const nb::args &vars) {
    (self.stage.*method)(convert<std::vector<VarOrRVar>>(spread(vars)));
    return nb::borrow<Self>(self.object);
  };
}

/// Where C++ takes an RVar, an RDom of one dimension does too.
RVar to_rvar(Loop loop) {
  if (!loop.is_rvar) {
    throw nb::type_error((loop.name() + " is a Var, but an RVar is needed here.").c_str());
  }
  return loop.rvar;
}

void bind_splits(nb::handle type) {
  const auto tail = "tail"_a = Tail::Auto;
  add_method(type, "split", "Replaces a loop by two, of which `inner` runs `factor` times.",
             directive<Loop, Loop, Loop, Size, Tail>(&Stage::split), "old"_a, "outer"_a, "inner"_a, "factor"_a, tail);
  add_method(type, "fuse", "Replaces two loops by one, in the place of `inner`.",
             directive<Loop, Loop, Loop>(&Stage::fuse), "inner"_a, "outer"_a, "fused"_a);
  add_method(type, "rename", "Gives a loop another name.", directive<Loop, Loop>(&Stage::rename), "old_name"_a,
             "new_name"_a);
  add_method(type, "reorder", "Puts these loops, innermost first, into the places that they now have between them.",
             variadic(&Stage::reorder), "vars"_a);

  const char *tiles = "Splits each loop, and moves the inner halves inside the outer ones.";
  add_method(type, "tile", tiles, directive<Loop, Loop, Loop, Loop, Loop, Loop, Size, Size, Tail>(&Stage::tile), "x"_a,
             "y"_a, "xo"_a, "yo"_a, "xi"_a, "yi"_a, "xfactor"_a, "yfactor"_a, tail);
  add_method(type, "tile", tiles, directive<Loop, Loop, Loop, Loop, Size, Size, Tail>(&Stage::tile), "x"_a, "y"_a,
             "xi"_a, "yi"_a, "xfactor"_a, "yfactor"_a, tail);
  add_method(type, "tile", tiles, directive<Loops, Loops, Loops, Sizes, const std::vector<Tail> &>(&Stage::tile),
             "old"_a, "outers"_a, "inners"_a, "factors"_a, "tails"_a);
  add_method(type, "tile", tiles, directive<Loops, Loops, Loops, Sizes, Tail>(&Stage::tile), "old"_a, "outers"_a,
             "inners"_a, "factors"_a, tail);
  add_method(type, "tile", tiles, directive<Loops, Loops, Sizes, Tail>(&Stage::tile), "old"_a, "inners"_a, "factors"_a,
             tail);

  add_method(type, "serial", "Runs a loop's iterations in order.", directive<Loop>(&Stage::serial), "var"_a);
  add_method(type, "parallel", "Runs a loop on the host's threads.", directive<Loop>(&Stage::parallel), "var"_a);
  add_method(type, "parallel", "Splits first, and applies to the outer loop, which keeps the name.",
             directive<Loop, Size, Tail>(&Stage::parallel), "var"_a, "task_size"_a, tail);
  const char *splits = "Splits first, and applies to the inner loop. The outer one keeps the name.";
  add_method(type, "vectorize", "Makes a loop of constant extent a vector.", directive<Loop>(&Stage::vectorize),
             "var"_a);
  add_method(type, "vectorize", splits, directive<Loop, Size, Tail>(&Stage::vectorize), "var"_a, "factor"_a, tail);
  add_method(type, "unroll", "Writes out a loop of constant extent.", directive<Loop>(&Stage::unroll), "var"_a);
  add_method(type, "unroll", splits, directive<Loop, Size, Tail>(&Stage::unroll), "var"_a, "factor"_a, tail);
}

void bind_compute_with(nb::handle type) {
  using Alignments = std::vector<std::pair<nb::object, LoopAlignStrategy>>;
  static constexpr auto by_loop = [](const Alignments &given) {
    std::vector<std::pair<VarOrRVar, LoopAlignStrategy>> alignments;
    for (const auto &[var, alignment] : given) {
      alignments.emplace_back(convert<VarOrRVar>(var), alignment);
    }
    return alignments;
  };
  const char *doc = "Shares the loops, from the outermost to this one, with a stage that is independent of this one.";
  const auto align = "align"_a = LoopAlignStrategy::Auto;
  add_method(
      type, "compute_with", doc,
      [](Scheduled self, const Scheduled &other, Loop var, LoopAlignStrategy alignment) {
        self.stage.compute_with(other.stage, var, alignment);
        return nb::borrow<Self>(self.object);
      },
      "stage"_a, "var"_a, align);
  add_method(
      type, "compute_with", doc,
      [](Scheduled self, const Scheduled &other, Loop var, const Alignments &alignments) {
        self.stage.compute_with(other.stage, var, by_loop(alignments));
        return nb::borrow<Self>(self.object);
      },
      "stage"_a, "var"_a, "align"_a);
  add_method(type, "compute_with", doc, directive<const LoopLevel &, LoopAlignStrategy>(&Stage::compute_with),
             "level"_a, align);
  add_method(
      type, "compute_with", doc,
      [](Scheduled self, const LoopLevel &level, const Alignments &alignments) {
        self.stage.compute_with(level, by_loop(alignments));
        return nb::borrow<Self>(self.object);
      },
      "level"_a, "align"_a);
}

void bind_other_host_directives(nb::handle type) {
  add_method(type, "split_vars", "The loops, innermost first.",
             [](const Scheduled &self) { return self.stage.split_vars(); });
  add_method(
      type, "prefetch", "In each iteration of `at`, fetches what it would read if `from_` were `offset` further on.",
      [](Scheduled self, const Source &source, Loop at, Loop from, Size offset, PrefetchBoundStrategy strategy) {
        if (source.buffer.defined()) {
          self.stage.prefetch(source.buffer, at, from, offset, strategy);
        } else {
          self.stage.prefetch(source.func, at, from, offset, strategy);
        }
        return nb::borrow<Self>(self.object);
      },
      "source"_a, "at"_a, "from_"_a, "offset"_a = 1, "strategy"_a = PrefetchBoundStrategy::GuardWithIf);
  add_method(type, "partition", "Whether a loop is split into an interior without edge handling and its edges.",
             directive<Loop, Partition>(&Stage::partition), "var"_a, "policy"_a);
  add_method(type, "never_partition", "Partition.Never for these loops.", variadic(&Stage::never_partition), "vars"_a);
  add_method(type, "always_partition", "Partition.Always for these loops.", variadic(&Stage::always_partition),
             "vars"_a);
  add_method(type, "never_partition_all", "Partition.Never for every loop.", directive<>(&Stage::never_partition_all));
  add_method(type, "always_partition_all", "Partition.Always for every loop.",
             directive<>(&Stage::always_partition_all));
  add_method(type, "atomic", "Makes each update one atomic step, so that RVars may run in parallel.",
             directive<bool>(&Stage::atomic), "override_associativity_test"_a = false);
  add_method(type, "allow_race_conditions", "Vouches that the order of this update's iterations does not matter.",
             directive<>(&Stage::allow_race_conditions));
  add_method(
      type, "specialize", "A copy of the schedule so far, used when a condition on the Params holds.",
      [](Scheduled self, Size condition) { return self.stage.specialize(condition); }, "condition"_a);
  add_method(
      type, "specialize_fail", "Makes the call fail if no specialization matches.",
      [](Scheduled self, const std::string &message) { self.stage.specialize_fail(message); }, "message"_a);
}

void bind_gpu_loops(nb::handle type) {
  const auto tail = "tail"_a = Tail::Auto;
  const auto device = "device"_a = Device::Default_GPU;
  const char *blocks = "Gives each iteration of these loops a GPU block.";
  add_method(type, "gpu_blocks", blocks, directive<Loop, Device>(&Stage::gpu_blocks), "x"_a, device);
  add_method(type, "gpu_blocks", blocks, directive<Loop, Loop, Device>(&Stage::gpu_blocks), "x"_a, "y"_a, device);
  add_method(type, "gpu_blocks", blocks, directive<Loop, Loop, Loop, Device>(&Stage::gpu_blocks), "x"_a, "y"_a, "z"_a,
             device);
  const char *threads = "Gives each iteration of these loops a thread of the block.";
  add_method(type, "gpu_threads", threads, directive<Loop, Device>(&Stage::gpu_threads), "x"_a, device);
  add_method(type, "gpu_threads", threads, directive<Loop, Loop, Device>(&Stage::gpu_threads), "x"_a, "y"_a, device);
  add_method(type, "gpu_threads", threads, directive<Loop, Loop, Loop, Device>(&Stage::gpu_threads), "x"_a, "y"_a,
             "z"_a, device);
  add_method(type, "gpu_lanes", "Spreads at most 32 iterations over a warp's lanes, which may share Register storage.",
             directive<Loop, Device>(&Stage::gpu_lanes), "x"_a, device);
  add_method(type, "gpu_warpgroups", "Gives each iteration a warpgroup: 128 threads that work on tiles together.",
             directive<Loop>(&Stage::gpu_warpgroups), "var"_a);
  add_method(type, "gpu_single_thread", "Runs the stage in one GPU thread.",
             directive<Device>(&Stage::gpu_single_thread), device);
  add_method(type, "host", "Says that the stage is meant to run on the host, though the pipeline has kernels.",
             directive<>(&Stage::host));

  const char *both = "gpu_blocks and gpu_threads together.";
  add_method(type, "gpu", both, directive<Loop, Loop, Device>(&Stage::gpu), "bx"_a, "tx"_a, device);
  add_method(type, "gpu", both, directive<Loop, Loop, Loop, Loop, Device>(&Stage::gpu), "bx"_a, "by"_a, "tx"_a, "ty"_a,
             device);
  add_method(type, "gpu", both, directive<Loop, Loop, Loop, Loop, Loop, Loop, Device>(&Stage::gpu), "bx"_a, "by"_a,
             "bz"_a, "tx"_a, "ty"_a, "tz"_a, device);

  const char *tiles = "Tiles into blocks and threads. Without names for the block loops, they keep the old ones.";
  add_method(type, "gpu_tile", tiles, directive<Loop, Loop, Loop, Size, Tail, Device>(&Stage::gpu_tile), "x"_a, "bx"_a,
             "tx"_a, "x_size"_a, tail, device);
  add_method(type, "gpu_tile", tiles, directive<Loop, Loop, Size, Tail, Device>(&Stage::gpu_tile), "x"_a, "tx"_a,
             "x_size"_a, tail, device);
  add_method(type, "gpu_tile", tiles,
             directive<Loop, Loop, Loop, Loop, Loop, Loop, Size, Size, Tail, Device>(&Stage::gpu_tile), "x"_a, "y"_a,
             "bx"_a, "by"_a, "tx"_a, "ty"_a, "x_size"_a, "y_size"_a, tail, device);
  add_method(type, "gpu_tile", tiles, directive<Loop, Loop, Loop, Loop, Size, Size, Tail, Device>(&Stage::gpu_tile),
             "x"_a, "y"_a, "tx"_a, "ty"_a, "x_size"_a, "y_size"_a, tail, device);
  add_method(
      type, "gpu_tile", tiles,
      directive<Loop, Loop, Loop, Loop, Loop, Loop, Loop, Loop, Loop, Size, Size, Size, Tail, Device>(&Stage::gpu_tile),
      "x"_a, "y"_a, "z"_a, "bx"_a, "by"_a, "bz"_a, "tx"_a, "ty"_a, "tz"_a, "x_size"_a, "y_size"_a, "z_size"_a, tail,
      device);
  add_method(type, "gpu_tile", tiles,
             directive<Loop, Loop, Loop, Loop, Loop, Loop, Size, Size, Size, Tail, Device>(&Stage::gpu_tile), "x"_a,
             "y"_a, "z"_a, "tx"_a, "ty"_a, "tz"_a, "x_size"_a, "y_size"_a, "z_size"_a, tail, device);
}

void bind_gpu_hardware(nb::handle type) {
  add_method(type, "gpu_blocks_per_sm", "Limits the kernel's registers so that this many blocks fit a multiprocessor.",
             directive<int>(&Stage::gpu_blocks_per_sm), "blocks"_a);
  add_method(type, "gpu_max_registers", "Limits each thread to this many registers. What does not fit is spilled.",
             directive<int>(&Stage::gpu_max_registers), "registers"_a);
  add_method(type, "gpu_persistent",
             "Launches only the blocks that run at once, which take their tiles from a counter.",
             directive<>(&Stage::gpu_persistent));
  const auto engine = "engine"_a.noconvert() = CopyEngine::Threads;
  add_method(type, "gpu_copy", "Hands all the loops of a copy to the whole block.",
             directive<CopyEngine>(&Stage::gpu_copy), engine);
  add_method(type, "gpu_copy", "The same for two of them.", directive<Loop, Loop, CopyEngine>(&Stage::gpu_copy), "x"_a,
             "y"_a, engine);
  add_method(type, "gpu_copy", "Each thread moves this many bytes at a time, instead of as many as it can.",
             directive<int>(&Stage::gpu_copy), "bytes"_a);
  add_method(type, "gpu_realign", "Lets that copy take a buffer of any alignment, through a padded copy if need be.",
             directive<>(&Stage::gpu_realign));
  add_method(type, "reverse", "Runs a loop over a pure Var from its end to its start.",
             directive<Loop>(&Stage::reverse), "var"_a);
  add_method(type, "tile_matmul", "Runs these three loops of `f[x, y] += a[k, y] * b[x, k]` on the tensor cores.",
             directive<Loop, Loop, Loop, MatmulPrecision>(&Stage::tile_matmul), "k"_a, "x"_a, "y"_a,
             "precision"_a = MatmulPrecision::Exact);
  add_method(type, "gpu_overlap", "Puts that product off until the next iteration of the loop around it.",
             directive<>(&Stage::gpu_overlap));
}

void bind_update_directives(nb::class_<Stage> &stage) {
  stage.def("__repr__", [](const Stage &self) { return "<Stage " + self.name() + ">"; });
  add_method(stage, "name", "As a schedule would say it: f or f.update(0).", &Stage::name);
  add_method(stage, "dump_argument_list", "The names of the loops, innermost first.", &Stage::dump_argument_list);
  add_method(stage, "unscheduled", "Says that the default loops of this update are intended.", &Stage::unscheduled);
  const char *factors = "Splits an associative update in two. The Func that is returned reduces over the other RVars, "
                        "and has each of these as a pure Var. This stage then combines its values.";
  add_method(
      stage, "rfactor", factors, [](Stage &self, Loop r, const Var &v) { return self.rfactor(to_rvar(r), v); }, "r"_a,
      "v"_a);
  add_method(
      stage, "rfactor", factors,
      [](Stage &self, const std::vector<std::pair<nb::object, Var>> &preserved) {
        std::vector<std::pair<RVar, Var>> pairs;
        pairs.reserve(preserved.size());
        for (const auto &[r, v] : preserved) {
          pairs.emplace_back(to_rvar(convert<VarOrRVar>(r)), v);
        }
        return self.rfactor(pairs);
      },
      "preserved"_a);
  add_method(
      stage, "gpu_reduce",
      "Gives each iteration of r a GPU thread, and combines their results in a tree. With `threads`, splits r first.",
      [](Scheduled self, Loop r, std::optional<int> threads) {
        threads ? self.stage.gpu_reduce(to_rvar(r), *threads) : self.stage.gpu_reduce(to_rvar(r));
        return nb::borrow<Self>(self.object);
      },
      "r"_a, "threads"_a = nb::none());
  add_method(
      stage, "online",
      "Runs these reductions, or else those that this update reads, in its loops. Each step uses their running values.",
      [](Scheduled self, Loop step, const std::vector<Func> &reductions) {
        self.stage.online(to_rvar(step), reductions);
        return nb::borrow<Self>(self.object);
      },
      "step"_a, "reductions"_a = std::vector<Func>());
  add_method(stage, "cache_factor", "A new Func that holds one factor of the products that this update sums.",
             &Stage::cache_factor, "index"_a);
  add_method(
      stage, "clone_producers", "Gives this specialization copies of its own of the unscheduled Funcs that it reads.",
      [](Scheduled self, const std::string &suffix) {
        self.stage.clone_producers(suffix);
        return nb::borrow<Self>(self.object);
      },
      "suffix"_a);
}

} // namespace

void bind_directives(nb::module_ &module) {
  nb::class_<Stage> stage(module, "Stage", "One definition of a Func, whose loops its methods arrange.");
  bind_update_directives(stage);
  for (const nb::handle type : {nb::handle(stage), nb::type<Func>()}) {
    bind_splits(type);
    bind_compute_with(type);
    bind_other_host_directives(type);
    bind_gpu_loops(type);
    bind_gpu_hardware(type);
  }
}

} // namespace sylvite::python
