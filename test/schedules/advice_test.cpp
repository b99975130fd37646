// Where an error advises a schedule, following that advice compiles, and runs.
#include "support/pipelines.h"

namespace sylvite::test {
namespace {

using enum MemoryType;

/// out(x, y) = f(x, y) + f(x, y + 1), or its sum over r, where f(x, y) = in(x, y) unless a case says otherwise.
struct Sketch {
  Var x{"x"}, y{"y"}, xo{"xo"}, xi{"xi"}, yi{"yi"}, t{"t"};
  Func f{"f"}, g{"g"}, out{"out"};
  ImageParam in{Int(32), 2, "in"}, halves{UInt(16), 2, "halves"};
  Param<int> n{"n", 3};
  RDom r{0, 4, "r"};
  Target target = gpu_target();
  /// 0 for the schedule that is refused, and otherwise the number of the advice to follow.
  int advice = 0;

  /// The choice for `advice`, from those for the refused schedule and for each advice.
  template <class T>
  T pick(std::initializer_list<T> choices) const {
    return choices.begin()[advice];
  }

  Func &define(const Expr &value = {}) {
    f(x, y) = value.defined() ? value : in(x, y);
    out(x, y) = f(x, y) + f(x, y + 1);
    return f;
  }

  /// f at the block loop of out.
  Func &in_block(const Expr &value = {}) {
    define(value);
    out.gpu_tile(x, y, xi, yi, 32, 4);
    return f.compute_at(out, x);
  }

  /// f at the loop over r of a sum in a block.
  Func &in_step(const Expr &value = {}) {
    f(x, y) = value.defined() ? value : in(x, y);
    g(x, y) += f(x, y + r);
    out(x, y) = g(x, y);
    out.gpu_tile(x, y, xi, yi, 32, 4);
    g.compute_at(out, x).gpu_threads(x, y).update().reorder(x, y, r).gpu_threads(x, y);
    return f.compute_at(g, r);
  }

  Sketch &on_hopper() {
    target = Target("host-cuda-cuda_capability_90");
    return *this;
  }
};

struct Case {
  /// What the error says is wrong, and then each advice, in the error's words.
  std::vector<std::string> words;
  std::function<void(Sketch &)> schedule;
  /// Whether the call, with rows of an odd length, is what fails.
  bool fails_when_called = false;
};

std::vector<Case> levels_and_loops() {
  return {
      {{"reads it outside that loop", "f.compute_root();", "f.compute_at(out, y);"},
       [](Sketch &s) {
         s.f(s.x, s.y) = s.in(s.x, s.y);
         s.g(s.x, s.y) = s.f(s.x, s.y);
         s.out(s.x, s.y) = s.f(s.x, s.y) + s.g(s.x, s.y);
         s.g.compute_at(s.out, s.y);
         s.f.compute_at(s.pick({LoopLevel(s.g, s.x), LoopLevel::root(), LoopLevel(s.out, s.y)}));
       }},
      {{"f is inlined", "f.compute_root()"},
       [](Sketch &s) { s.define().vectorize(s.x, 4).compute_at(s.pick({LoopLevel::inlined(), LoopLevel::root()})); }},
      {{"would race on that storage", "Try f.store_at(out, y)"},
       [](Sketch &s) {
         s.define().compute_at(s.out, s.x).store_at(s.pick({LoopLevel::root(), LoopLevel(s.out, s.y)}));
         s.out.parallel(s.y);
       }},
      {{"would race on that storage", "Try f.hoist_storage(out, y)"},
       [](Sketch &s) {
         s.define().compute_at(s.out, s.x).hoist_storage(s.pick({LoopLevel::root(), LoopLevel(s.out, s.y)}));
         s.out.parallel(s.y);
       }},
      {{"does not enclose", "Give store_at that loop", "or one outside it"},
       [](Sketch &s) {
         s.define().compute_at(s.out, s.y);
         s.f.store_at(s.pick({LoopLevel(s.out, s.x), LoopLevel(s.out, s.y), LoopLevel::root()}));
       }},
      {{"must be stored where it is computed", "Use hoist_storage in place of store_at"},
       [](Sketch &s) {
         s.define().compute_at(s.out, s.y).ring_buffer(2);
         s.advice == 0 ? s.f.store_root() : s.f.hoist_storage_root();
       }},
      {{"has a ring_buffer, which moves on", "Compute it at a serial loop"},
       [](Sketch &s) {
         s.in_step().store_in(GPUShared).gpu_copy().ring_buffer(2);
         s.f.compute_at(s.pick({LoopLevel(s.out, s.x), LoopLevel(s.g, s.r)}));
       }},
      {{"RoundUp would store again", "Use GuardWithIf", "a factor that divides"},
       [](Sketch &s) {
         s.out(s.x, s.y) += s.in(s.x, s.y);
         s.out.update().split(s.x, s.x, s.xi, 8);
         s.out.update().split(s.xi, s.xi, s.t, s.pick({3, 3, 4}),
                              s.advice == 1 ? TailStrategy::GuardWithIf : TailStrategy::RoundUp);
       }},
      {{"Cannot unroll", "Give that unroll a factor", "bound()"},
       [](Sketch &s) {
         s.define();
         s.advice == 1 ? s.out.unroll(s.x, 4) : s.out.unroll(s.x);
         s.advice == 2 ? s.out.bound(s.x, 0, 32) : s.out;
       }},
      {{"Cannot vectorize", "Give that vectorize a factor"},
       [](Sketch &s) {
         s.out(s.x, s.y) += s.in(s.x, s.y);
         s.advice == 1 ? s.out.update().vectorize(s.x, 4) : s.out.update().vectorize(s.x);
       }},
      {{"unbounded coordinate", "Bound it with clamp()", "cast it to a narrow type"},
       [](Sketch &s) {
         const Expr index = s.in(s.x, s.y);
         s.g(s.x) = s.x;
         s.define(s.g(s.pick({index, clamp(index, 0, 9), cast<int>(cast<uint8_t>(index))})));
         s.g.compute_root();
       }},
      {{"it is an output", "Make its in() the output instead"},
       [](Sketch &s) {
         s.define();
         s.out.fold_storage(s.y, 2);
         if (s.advice == 1) {
           Func inner = std::exchange(s.out, s.out.in());
           inner.store_root().compute_at(s.out, s.y);
         }
       }},
      {{"cannot be folded", "Store it inside the thread loops", "use ring_buffer"},
       [](Sketch &s) {
         s.define();
         s.out.split(s.x, s.x, s.xi, 32).gpu_blocks(s.x).gpu_threads(s.xi);
         s.advice == 1 ? s.out.reorder(s.y, s.xi, s.x) : s.out.reorder(s.xi, s.y, s.x);
         s.f.compute_at(s.out, s.y);
         s.advice == 2 ? s.f.ring_buffer(2) : s.f.store_at(s.out, s.advice == 1 ? s.xi : s.x).fold_storage(s.y, 2);
       }},
      {{"must provably fit", "Raise the fold factor"},
       [](Sketch &s) {
         s.define().store_at(s.out, s.xi).compute_at(s.out, s.y).fold_storage(s.y, s.pick({1, 2}));
         s.out.gpu_tile(s.x, s.xi, 32).reorder(s.y, s.xi, s.x);
       }},
      {{"cannot prefetch", "Compute it further out"},
       [](Sketch &s) {
         s.define().compute_at(s.pick({LoopLevel(s.out, s.x), LoopLevel::root()}));
         s.out.prefetch(s.f, s.y, s.y);
       }},
      {{"cannot be computed with", "Share only the loops outside those"},
       [](Sketch &s) {
         s.g(s.x, s.y) = s.in(s.x, s.y);
         s.f(s.x, s.y) = s.in(s.x, s.y) + 1;
         s.out(s.x, s.y) = s.f(s.x, s.y) + s.g(s.x, s.y);
         s.out.gpu_tile(s.x, s.y, s.xi, s.yi, 32, 4);
         s.f.compute_at(s.out, s.x).split(s.y, s.t, s.y, 2).gpu_copy(s.x, s.y);
         s.g.compute_at(s.out, s.x).split(s.y, s.t, s.y, 2).gpu_copy(s.x, s.y).compute_with(s.f, s.pick({s.y, s.t}));
       }},
  };
}

std::vector<Case> blocks_and_threads() {
  return {
      {{"has no GPU", "host-cuda"},
       [](Sketch &s) {
         s.in_block();
         s.target = Target(s.pick({"host", "host-cuda"}));
       }},
      {{"inside another stage's block loops", "Use gpu_threads for it", "compute it outside that kernel"},
       [](Sketch &s) {
         s.in_block();
         s.advice == 1 ? s.f.gpu_threads(s.x) : s.f.gpu_blocks(s.x);
         s.advice == 2 ? s.f.compute_root() : s.f;
       }},
      {{"outside any gpu_block loop", "Add gpu_blocks", "compute it at a block loop of its consumer"},
       [](Sketch &s) {
         s.in_block().gpu_threads(s.x);
         s.advice == 2 ? s.f : s.f.compute_root();
         s.advice == 1 ? s.f.gpu_blocks(s.y) : s.f;
       }},
      {{"has gpu_copy outside any gpu_block loop", "Compute it at a block loop of its consumer"},
       [](Sketch &s) { s.in_block().gpu_copy().compute_at(s.pick({LoopLevel::root(), LoopLevel(s.out, s.x)})); }},
      {{"parallel loop", "Use gpu_threads", "a serial loop"},
       [](Sketch &s) {
         s.in_block();
         s.advice == 0 ? s.f.parallel(s.x) : s.advice == 1 ? s.f.gpu_threads(s.x) : s.f;
       }},
      {{"a warp has 32 lanes", "Split it by at most 32", "use gpu_threads"},
       [](Sketch &s) {
         s.define();
         s.out.split(s.x, s.x, s.xi, s.pick({64, 32, 64})).gpu_blocks(s.x, s.y);
         s.advice == 2 ? s.out.gpu_threads(s.xi) : s.out.gpu_lanes(s.xi);
       }},
      {{"has another thread loop inside it", "Reorder it inwards"},
       [](Sketch &s) {
         s.define();
         s.out.tile(s.x, s.y, s.xi, s.yi, 8, 4).gpu_blocks(s.x, s.y).gpu_threads(s.xi).gpu_lanes(s.yi);
         s.advice == 1 ? s.out.reorder(s.yi, s.xi) : s.out;
       }},
      {{"is inside another thread or warpgroup loop", "Reorder it outside the thread loops"},
       [](Sketch &s) {
         s.define();
         s.out.tile(s.x, s.y, s.xi, s.yi, 4, 4).gpu_blocks(s.x, s.y).gpu_warpgroups(s.xi).gpu_threads(s.yi);
         s.advice == 1 ? s.out.reorder(s.yi, s.xi) : s.out;
       }},
      {{"inside a warpgroup, which has 128", "Split them further"},
       [](Sketch &s) {
         s.define();
         s.out.tile(s.x, s.y, s.xi, s.yi, 256, 2).split(s.xi, s.t, s.xi, s.pick({256, 128}));
         s.out.gpu_blocks(s.x, s.y).gpu_warpgroups(s.yi).gpu_threads(s.xi);
       }},
      {{"needs a constant bound", "Split it by a constant"},
       [](Sketch &s) {
         s.define();
         s.out.split(s.x, s.x, s.xi, s.pick({Expr(s.n), Expr(3)})).gpu_blocks(s.x, s.y).gpu_warpgroups(s.xi);
       }},
      {{"needs a block of 2048 threads", "Use smaller tiles", "give each thread more points"},
       [](Sketch &s) {
         s.define();
         s.out.tile(s.x, s.y, s.xi, s.yi, 64, s.pick({32, 16, 32})).split(s.yi, s.yi, s.t, s.pick({1, 1, 2}));
         s.out.gpu_blocks(s.x, s.y).gpu_threads(s.xi, s.yi);
       }},
      {{"a different number of times", "Compute the Funcs inside it outside the thread loops"},
       [](Sketch &s) {
         s.f(s.x, s.y) = s.in(s.x, s.y);
         s.g(s.x, s.y) = s.f(s.x, s.y) + s.f(s.x + 1, s.y);
         s.out(s.x, s.y) = s.g(s.x, s.y / 2) + s.g(s.x, 0);
         s.out.gpu_tile(s.x, s.y, s.xi, s.yi, 8, 4);
         s.g.compute_at(s.out, s.yi).gpu_threads(s.x);
         s.f.compute_at(s.pick({LoopLevel(s.g, s.y), LoopLevel(s.out, s.x)})).gpu_threads(s.x);
       }},
      {{"has a prefetch in a GPU kernel", "GPUSharedAsync memory with a ring_buffer"},
       [](Sketch &s) {
         s.in_step();
         if (s.advice == 0) {
           s.g.update().prefetch(s.in, s.r, s.r);
         } else {
           s.f.store_in(GPUSharedAsync).gpu_copy().ring_buffer(2);
         }
       }},
  };
}

std::vector<Case> memory_types() {
  return {
      {{"kernels cannot write there", "Use f.compute_root()", "store it in GPUShared"},
       [](Sketch &s) {
         s.in_block().store_in(s.pick({Constant, Constant, GPUShared}));
         s.advice == 1 ? s.f.compute_root() : s.f;
       }},
      {{"its storage is outside any gpu_block loop", "at a block loop of its consumer"},
       [](Sketch &s) {
         s.in_block().store_in(GPUShared).compute_at(s.pick({LoopLevel::root(), LoopLevel(s.out, s.x)}));
       }},
      {{"its storage is on the host", "Use MemoryType::Global", "compute it inside the kernel"},
       [](Sketch &s) {
         s.in_block().store_in(s.pick({Stack, Global, Stack}));
         s.advice == 2 ? s.f.compute_at(s.out, s.xi) : s.f.compute_root();
       }},
      {{"its size has no constant bound", "Compute it at a tile of constant size", "use bound_storage"},
       [](Sketch &s) {
         s.define().store_in(Register).compute_at(s.out, s.pick({s.y, s.x, s.y}));
         s.advice == 2 ? s.f.bound_storage(s.x, 64) : s.f;
       }},
      {{"has a ring_buffer in a GPU kernel", "Store it in GPUShared", "or GPUSharedAsync"},
       [](Sketch &s) {
         s.in_step().gpu_threads(s.x, s.y).ring_buffer(2).store_in(s.pick({Global, GPUShared, GPUSharedAsync}));
       }},
      {{"copies it asynchronously", "Store it in Global", "stage it in GPUShared"},
       [](Sketch &s) {
         s.g(s.x, s.y) = s.x + s.y;
         s.in_block(s.g(s.x, s.y)).gpu_copy(4).store_in(s.pick({GPUSharedAsync, GPUSharedAsync, GPUShared}));
         s.g.compute_root().store_in(s.pick({Constant, Global, Constant}));
       }},
      {{"does not fit in Constant", "Store one of them in Global"},
       [](Sketch &s) {
         s.g(s.x) = s.x;
         s.in_block(s.g(clamp(s.in(s.x, s.y), 0, 20000)));
         s.g.compute_root().store_in(s.pick({Constant, Global}));
       }},
  };
}

std::vector<Case> copies() {
  return {
      {{"which gpu_copy cannot fill", "Store it in GPUShared"},
       [](Sketch &s) { s.in_block().gpu_copy().store_in(s.pick({Register, GPUShared})); }},
      {{"one of its elements takes 4 bytes", "Try gpu_copy()"},
       [](Sketch &s) { s.advice == 0 ? s.in_block().gpu_copy(2) : s.in_block().gpu_copy(); }},
      {{"needs a block of constant size", "constant extents"},
       [](Sketch &s) {
         s.define().compute_at(s.out, s.x).gpu_copy(4);
         s.out.split(s.x, s.x, s.xi, s.pick({Expr(s.n), Expr(32)})).gpu_blocks(s.x, s.y).gpu_threads(s.xi);
       }},
      {{"needs a tile of constant size", "at a loop whose tiles have a constant size"},
       [](Sketch &s) {
         s.define().compute_at(s.out, s.pick({s.y, s.x})).gpu_copy();
         s.out.split(s.x, s.x, s.xi, 32).gpu_blocks(s.y).gpu_threads(s.xi);
       }},
      {{"need sm_80 or later", "Add cuda_capability_80", "store it in GPUShared"},
       [](Sketch &s) {
         s.in_block().gpu_copy().store_in(s.pick({GPUSharedAsync, GPUSharedAsync, GPUShared}));
         s.target = s.advice == 1 ? s.target : Target("host-cuda-cuda_capability_75");
       }},
      {{"not a plain load", "Stage the input with in()", "store f in GPUShared"},
       [](Sketch &s) {
         s.in_block(s.in(s.x, s.y) + 1).gpu_copy().store_in(s.advice == 0 ? GPUSharedAsync : GPUShared);
         if (s.advice == 1) {
           s.in.in().compute_at(s.out, s.x).gpu_copy().store_in(GPUSharedAsync);
         }
       }},
      {{"is computed inside the kernel", "Try g.compute_root()", "store f in GPUShared"},
       [](Sketch &s) {
         s.g(s.x, s.y) = s.x + s.y;
         s.in_block(s.g(s.x, s.y)).gpu_copy(4).store_in(s.pick({GPUSharedAsync, GPUSharedAsync, GPUShared}));
         s.advice == 1 ? s.g.compute_root() : s.g.compute_at(s.out, s.x);
       }},
      {{"the source is not dense", "use gpu_copy(4)"},
       [](Sketch &s) { s.in_block(s.in(s.x / 2, s.y)).store_in(GPUSharedAsync).gpu_copy(s.pick({16, 4})); }},
      {{"the source is not dense", "store f in GPUShared with gpu_copy(2)"},
       [](Sketch &s) {
         s.in_block(s.halves(s.x / 2, s.y)).store_in(s.pick({GPUSharedAsync, GPUShared})).gpu_copy(s.pick({16, 2}));
       }},
      {{"the destination is not dense", "reorder_storage", "do not vectorize f"},
       [](Sketch &s) {
         s.in_block().store_in(GPUSharedAsync);
         s.advice == 1 ? s.f : s.f.reorder_storage(s.y, s.x);
         (s.advice == 2 ? s.f : s.f.vectorize(s.x, 4)).gpu_threads(s.x, s.y);
       }},
      {{"moves 4, 8 or 16", "Vectorize its rows by 8", "f.gpu_copy()"},
       [](Sketch &s) {
         s.in_block(s.halves(s.x, s.y)).store_in(GPUSharedAsync);
         s.advice == 2 ? s.f.gpu_copy() : (s.advice == 1 ? s.f.vectorize(s.x, 8) : s.f).gpu_threads(s.x, s.y);
       }},
      {{"misaligned in shared memory", "pad_storage", "use gpu_copy(4)"},
       [](Sketch &s) {
         s.in_block().store_in(GPUSharedAsync).pad_storage(s.x, s.pick({1, 4, 1})).gpu_copy(s.pick({16, 16, 4}));
       }},
      {{"misaligned in in", "align_bounds", "use gpu_copy(4)"},
       [](Sketch &s) {
         s.define().compute_at(s.out, s.x).store_in(GPUSharedAsync).gpu_copy(s.pick({16, 16, 4}));
         s.out.gpu_tile(s.x, s.y, s.xi, s.yi, 30, 4);
         s.advice == 1 ? s.f.align_bounds(s.x, 4) : s.f;
       }},
      {{"which is not a multiple of 8 elements", "use gpu_copy(2)"},
       [](Sketch &s) { s.in_block(s.halves(s.x, s.y)).gpu_copy(s.pick({16, 2})); },
       true},
      {{"which is not a multiple of 8 elements", "store f in GPUShared with gpu_copy(2)"},
       [](Sketch &s) {
         s.in_block(s.halves(s.x, s.y)).store_in(s.pick({GPUSharedAsync, GPUShared})).gpu_copy(s.pick({16, 2}));
       },
       true},
  };
}

std::vector<Case> tensor_copies() {
  using enum CopyEngine;
  return {
      {{"is copied by TMA, but the target", "cuda_capability_90", "gpu_copy()"},
       [](Sketch &s) {
         (s.advice == 1 ? s.on_hopper() : s).in_block().store_in(GPUSharedAsync).gpu_copy(s.pick({TMA, TMA, Threads}));
       }},
      {{"is async() in a GPU kernel", "Add gpu_copy(CopyEngine::TMA) and gpu_warpgroups", "remove async()"},
       [](Sketch &s) {
         s.on_hopper().define().compute_at(s.out, s.t).store_in(GPUSharedAsync);
         s.f.gpu_copy(s.pick({Threads, TMA, Threads})).ring_buffer(2);
         s.out.split(s.x, s.x, s.xi, 32).split(s.y, s.t, s.yi, 2).reorder(s.xi, s.yi, s.t, s.x);
         s.out.gpu_blocks(s.x).gpu_warpgroups(s.yi).gpu_threads(s.xi);
         s.advice == 2 ? s.f : s.f.async();
       }},
      {{"its value is not a plain load", "compute in another Func, and copy that"},
       [](Sketch &s) {
         s.g(s.x, s.y) = s.in(s.x, s.y) + 1;
         s.on_hopper().in_block(s.g(s.x, s.y)).store_in(GPUSharedAsync).gpu_copy(TMA);
         s.advice == 1 ? s.g.compute_root() : s.g;
       }},
      {{"does not run along one side of a box", "use gpu_copy(4)"},
       [](Sketch &s) {
         s.on_hopper().in_block(s.in(2 * s.x, s.y)).store_in(GPUSharedAsync);
         s.advice == 0 ? s.f.gpu_copy(TMA) : s.f.gpu_copy(4);
       }},
      {{"TMA cannot transpose", "the same storage order", "store f in GPUShared with gpu_copy(2)"},
       [](Sketch &s) {
         s.on_hopper().in_block(s.halves(s.x, s.y)).store_in(s.pick({GPUSharedAsync, GPUSharedAsync, GPUShared}));
         s.advice == 1 ? s.f : s.f.reorder_storage(s.y, s.x);
         s.advice == 2 ? s.f.gpu_copy(2) : s.f.gpu_copy(TMA);
       }},
      {{"do not start at multiples of 16 bytes", "Align them", "store f in GPUShared with gpu_copy(2)"},
       [](Sketch &s) {
         s.on_hopper().define(s.halves(s.x, s.y)).compute_at(s.out, s.x);
         s.out.gpu_tile(s.x, s.y, s.xi, s.yi, s.pick({31, 32, 31}), 32);
         s.advice == 2 ? s.f.store_in(GPUShared).gpu_copy(2) : s.f.store_in(GPUSharedAsync).gpu_copy(TMA);
       }},
      {{"only part of it at a time", "Give all of its loops to f.gpu_copy(CopyEngine::TMA)"},
       [](Sketch &s) {
         s.on_hopper().in_block().store_in(GPUSharedAsync);
         s.advice == 0 ? s.f.split(s.y, s.t, s.y, 5).split(s.x, s.xo, s.x, 32).reorder(s.x, s.y, s.xo, s.t) : s.f;
         s.advice == 0 ? s.f.bound_extent(s.y, 10).gpu_copy(s.x, s.y, TMA) : s.f.gpu_copy(TMA);
       }},
      {{"whole warps", "make those a multiple of 32 threads"},
       [](Sketch &s) {
         s.on_hopper().define().compute_at(s.out, s.x).store_in(GPUSharedAsync).gpu_copy(TMA);
         s.out.gpu_tile(s.x, s.y, s.xi, s.yi, 8, s.pick({3, 4}));
       }},
  };
}

/// Empty if all goes well.
std::string complaint(const Case &tried, int advice) {
  Sketch sketch;
  sketch.advice = advice;
  try {
    tried.schedule(sketch);
    if (tried.fails_when_called) {
      sketch.halves.set(samples<uint16_t>({33, 5}));
      const Reference expected = [](int x, int y) { return sample(x, y) + sample(x, y + 1); };
      EXPECT_TRUE(holds<uint16_t>(sketch.out.realize({33, 4}, sketch.target), expected));
    } else {
      // The constant bank is laid out after the other passes.
      sketch.g.defined() && sketch.target.has_feature(Target::CUDA) ? sketch.out.compile_to_ptx(sketch.target)
                                                                    : sketch.out.lowered_stmt(sketch.target);
    }
  } catch (const Error &error) {
    return error.what();
  }
  return {};
}

void expect_advice_to_work(const std::vector<Case> &cases) {
  for (const Case &tried : cases) {
    SCOPED_TRACE(tried.words[0]);
    const std::string message = complaint(tried, 0);
    EXPECT_THAT(message, HasSubstr(tried.words[0]));
    for (int advice = 1; advice < std::ssize(tried.words); advice++) {
      EXPECT_THAT(message, HasSubstr(tried.words[advice]));
      EXPECT_EQ(complaint(tried, advice), "") << "after: " << tried.words[advice];
    }
  }
}

TEST(Advice, OnLevelsAndLoops) {
  expect_advice_to_work(levels_and_loops());
}

TEST(Advice, OnBlocksAndThreads) {
  expect_advice_to_work(blocks_and_threads());
}

TEST(Advice, OnMemoryTypes) {
  expect_advice_to_work(memory_types());
}

TEST(Advice, OnCopies) {
  expect_advice_to_work(copies());
}

TEST(Advice, OnTensorCopies) {
  expect_advice_to_work(tensor_copies());
}

} // namespace
} // namespace sylvite::test
