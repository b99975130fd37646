#include "matmul/cuda_core_schedules.h"

#include "matmul/algorithm.h"

namespace sylvite::apps::matmul {
namespace {

Matmul naive(const Problem &problem, const Knobs &knobs, const Target &) {
  Algorithm m(problem);
  const Var xi("xi"), yi("yi");
  m.c.gpu_tile(m.x, m.y, xi, yi, knobs.at("block_n"), knobs.at("block_m"));
  if (problem.batch > 1) {
    m.c.gpu_blocks(_0);
  }
  return {m.a, m.b, m.c};
}

// Shares a block's tile among its threads. A warp is 4 x 8 threads, and a thread's points come in 4 x 4 pieces, so
// that it reads both operands 16 bytes at a time with no bank conflict. `inner` goes between the thread and its points.
void tile_threads(Stage stage, const Var &x, const Var &y, const Knobs &knobs, const std::vector<VarOrRVar> &inner) {
  const Var xv("xv"), yv("yv"), xp("xp"), yp("yp"), xl("xl"), yl("yl"), pair("pair"), thread("thread");
  stage.split(x, x, xv, 4).split(x, x, xl, 8).split(x, x, xp, knobs.at("thread_n") / 4);
  stage.split(y, y, yv, 4).split(y, y, yl, 4).split(y, y, yp, knobs.at("thread_m") / 4).split(yl, yl, pair, 2);
  std::vector<VarOrRVar> order{xv, xp, yv, yp};
  order.insert(order.end(), inner.begin(), inner.end());
  for (const VarOrRVar &loop : order) {
    stage.unroll(loop);
  }
  order.insert(order.end(), {pair, xl, yl, x, y});
  stage.reorder(order).fuse(pair, xl, thread).fuse(thread, yl, thread).fuse(thread, x, thread).fuse(thread, y, thread);
  stage.gpu_threads(thread);
}

Matmul staged(const Problem &problem, const Knobs &knobs, const Target &target, MemoryType memory) {
  const int block_m = knobs.at("block_m"), block_n = knobs.at("block_n");
  if (knobs.at("thread_m") % 4 != 0 || knobs.at("thread_n") % 4 != 0 || block_m % (4 * knobs.at("thread_m")) != 0 ||
      block_n % (8 * knobs.at("thread_n")) != 0) {
    throw Unsuitable("a thread takes multiples of 4 x 4 points, and a block whole warps of 4 x 8 threads");
  }
  if (memory == MemoryType::GPUSharedAsync && target.get_cuda_capability_lower_bound() < 80) {
    throw Unsuitable("asynchronous copies need sm_80 or later");
  }
  Algorithm m(problem);
  const Var xi("xi"), yi("yi");
  const RVar ko("ko"), ki("ki");
  m.align_result();
  m.c.tile(m.x, m.y, xi, yi, block_n, block_m).gpu_blocks(m.x, m.y).gpu_blocks_per_sm(knobs.at("blocks_per_sm"));
  if (problem.batch > 1) {
    m.c.gpu_blocks(_0);
  }
  tile_threads(m.c, xi, yi, knobs, {});

  m.product.compute_at(m.c, m.x).store_in(MemoryType::Register);
  tile_threads(m.product, m.x, m.y, knobs, {});
  m.product.update().split(m.k, ko, ki, knobs.at("block_k")).reorder(ki, m.x, m.y, ko);
  tile_threads(m.product.update(), m.x, m.y, knobs, {ki});

  auto stage_operand = [&](Func tile, bool is_dense_in_k, int row_length) {
    tile.compute_at(m.product, ko).store_in(memory);
    if (is_dense_in_k) {
      // Transposed on the way in. The padding puts a warp's writes in distinct banks.
      tile.reorder_storage(_1, _0).pad_storage(_1, 4).gpu_copy();
    } else {
      tile.gpu_copy(Algorithm::row_alignment(row_length, Float(32)));
    }
    if (knobs.contains("stages")) {
      tile.ring_buffer(knobs.at("stages"));
    }
  };
  stage_operand(m.a.in(), !problem.transpose_a, problem.m);
  stage_operand(m.b.in(), problem.transpose_b, problem.n);
  return {m.a, m.b, m.c};
}

Matmul through_shared(const Problem &problem, const Knobs &knobs, const Target &target) {
  return staged(problem, knobs, target, MemoryType::GPUShared);
}

Matmul through_async(const Problem &problem, const Knobs &knobs, const Target &target) {
  return staged(problem, knobs, target, MemoryType::GPUSharedAsync);
}

Knobs naive_knobs(const Problem &) {
  return {{"block_m", 8}, {"block_n", 32}};
}

Knobs staged_knobs(const Problem &) {
  return {{"block_m", 64}, {"block_n", 128}, {"block_k", 16}, {"thread_m", 8}, {"thread_n", 8}, {"blocks_per_sm", 3}};
}

// Twice the points a thread halve its reads of shared memory, but leave too few warps for a small product.
Knobs ring_knobs(const Problem &problem) {
  Knobs knobs = staged_knobs(problem);
  knobs["stages"] = 3;
  if (int64_t{problem.m} * problem.n * problem.batch >= 2048 * 2048) {
    knobs["thread_m"] = 16;
    knobs["block_k"] = 8;
    knobs["stages"] = 2;
    knobs["blocks_per_sm"] = 4;
  }
  return knobs;
}

std::vector<Knobs> ring_tunings() {
  std::vector<Knobs> tunings;
  for (int block_m : {64, 128}) {
    for (int thread_m : {8, 16}) {
      for (int block_k : {8, 16}) {
        for (int stages : {2, 3}) {
          tunings.push_back({{"block_m", block_m},
                             {"thread_m", thread_m},
                             {"block_k", block_k},
                             {"stages", stages},
                             {"blocks_per_sm", (thread_m == 16 ? 256 : 192) / block_m}});
        }
      }
    }
  }
  return tunings;
}

} // namespace

std::vector<NamedSchedule> cuda_core_schedules() {
  return {
      {"naive", "A thread an element, reading global memory.", all_precisions(), naive_knobs, naive},
      {"shared", "Register tiles, fed through GPUShared.", {Precision::F32}, staged_knobs, through_shared},
      {"async", "The same through GPUSharedAsync.", {Precision::F32}, staged_knobs, through_async},
      {"ring",
       "The same with copies that run ahead in a ring.",
       {Precision::F32},
       ring_knobs,
       through_async,
       ring_tunings()},
  };
}

} // namespace sylvite::apps::matmul
