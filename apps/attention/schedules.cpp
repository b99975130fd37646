// The schedules. From sm_90 on, TMA feeds wgmma; before that, the threads' own copies feed mma.sync.
#include "attention/algorithm.h"

namespace sylvite::apps::attention {
namespace {

const Var row("row"), warpgroup("warpgroup"), block("block"), panel("panel");
const RVar step("step"), inner("inner");

bool has_wgmma(const Target &target) {
  return target.get_cuda_capability_lower_bound() == 90;
}

void stage(Func tile, const LoopLevel &level, int slots, const Target &target) {
  tile.compute_at(level).store_in(MemoryType::GPUSharedAsync);
  has_wgmma(target) ? tile.gpu_copy(CopyEngine::TMA).async() : tile.gpu_copy();
  if (slots > 1) {
    tile.ring_buffer(slots);
  }
}

// Keeps a tile of sums in registers, with 64 of its rows in each warpgroup.
void multiply(Func sums, const LoopLevel &level, const RVar &k, const Var &x, const Var &y) {
  sums.compute_at(level).store_in(MemoryType::Register);
  sums.update()
      .split(y, warpgroup, row, 64)
      .reorder(x, row, k, warpgroup)
      .gpu_warpgroups(warpgroup)
      .tile_matmul(k, x, row);
}

void schedule_forward(Forward &a, const Target &target) {
  const Problem &p = a.problem;
  const bool is_narrow = p.head_size <= 128, on_hopper = has_wgmma(target);
  const int queries = 64 * p.knob("warpgroups", !on_hopper ? 1 : p.head_size <= 64 ? 3 : 2);
  // In long sequences, longer steps gain more than loading the next tile's queries ahead does.
  const bool is_long = on_hopper && p.head_size == 128 && p.keys >= 8192;
  const int keys = p.knob("keys", is_long ? 160 : on_hopper && is_narrow ? 128 : is_narrow || on_hopper ? 64 : 32);
  const bool is_persistent = p.knob("persistent", on_hopper) != 0, is_staged = p.knob("staged", on_hopper) != 0;
  const Func result = is_staged ? a.out.cache_write() : Func();

  // A block takes a tile of queries. Every head's last tiles go first, since a causal mask leaves them the most keys.
  for (Func output : {a.out, a.log_total}) {
    output.split(a.i, a.i, row, queries).reverse(a.i).reorder(a.h, a.i);
    output.fuse(a.h, a.i, block).fuse(block, a.b, block).gpu_blocks(block);
  }
  a.log_total.compute_with(a.out, block);
  if (is_persistent) {
    a.out.gpu_persistent();
  }
  const LoopLevel tile(a.out, block), keys_step(a.mixed, step);

  // The scores of one step feed the product with the values, and the softmax runs online between the two.
  a.mixed.update().split(a.key, step, inner, keys).reorder(inner, a.i, step);
  multiply(a.mixed, tile, inner, a.d, a.i);
  a.mixed.update().online(step, {a.top, a.total});
  if (p.knob("overlap", on_hopper && !is_narrow) != 0) {
    a.mixed.update().gpu_overlap();
  }
  multiply(a.dot, keys_step, a.feature, a.j, a.i);
  stage(a.q.in(), tile, p.knob("query_slots", is_persistent && is_narrow && queries + keys <= 256 ? 2 : 1), target);
  stage(a.k.in(), keys_step, p.knob("slots", 2), target);
  stage(a.v.in(), keys_step, p.knob("slots", 2), target);

  if (is_staged) {
    a.out.tile(a.d, row, panel, warpgroup, a.d, row, 64, 64).gpu_warpgroups(warpgroup).unroll(panel);
    a.out.gpu_copy(a.d, row, CopyEngine::TMA);
    Func(result).compute_at(a.out, panel).hoist_storage(a.out, warpgroup).store_in(MemoryType::GPUShared);
  }
}

// Blocks share out the pages, as many as it takes to fill the GPU, and a second kernel merges their results.
void schedule_decoding(Forward &a, const Target &target) {
  const RVar r_piece("r_piece");
  const Var piece("piece");
  const OutputImageParam out = a.out.output_buffer();
  const Expr pieces =
      max(gpu_sm_count() * a.problem.knob("waves", 1) / max(out.dim(2).extent() * out.dim(3).extent(), 1), 1);
  const Expr pages = max((a.pages.width() + pieces - 1) / pieces, 1);
  const int keys = a.problem.knob("keys", a.problem.head_size <= 128 && has_wgmma(target) ? 128 : 32);
  a.mixed.update().split(a.key, step, inner, keys).split(step, r_piece, step, pages * (page_size / keys));
  a.mixed.update().reorder(a.d, inner, a.i, step, r_piece).online(step, {a.top, a.total});
  const Func partial = a.mixed.update().rfactor(r_piece, piece);

  Func stored = partial.in().compute_root().split(a.i, a.i, row, 64).reorder(a.d, row, a.i, a.h, piece, a.b);
  stored.fuse(a.i, a.h, block).fuse(block, piece, block).fuse(block, a.b, block).gpu_blocks(block);
  const LoopLevel tile(stored, block), keys_step(partial, step);
  multiply(partial, tile, inner, a.d, a.i);
  multiply(a.dot, keys_step, a.feature, a.j, a.i);
  stage(a.q.in(), tile, 1, target);
  stage(a.k.in(), keys_step, a.problem.knob("slots", 3), target);
  stage(a.v.in(), keys_step, a.problem.knob("slots", 3), target);

  a.out.gpu_threads(a.d).gpu_blocks(a.i, a.h, a.b);
  a.mixed.compute_at(a.out, a.d).update().unroll(r_piece, 4);
}

// One kernel goes over the keys of each query, and one over the queries of each key. Both compute the scores again.
void schedule_backward(Backward &a, const Target &target) {
  const Problem &p = a.problem;
  const RVar lanes("lanes"), lane("lane");
  Func shifts = a.shift.in().compute_root().align_storage(a.i, 8).gpu_tile(a.i, row, 16).gpu_blocks(a.h, a.b);
  a.shift.compute_at(shifts, row).store_in(MemoryType::Register);
  a.shift.update().split(a.feature, lanes, lane, 8).unroll(lane).gpu_reduce(lanes, p.head_size / 8);

  const bool is_roomy = has_wgmma(target) && p.head_size <= 128;
  const int slots = p.knob("slots", is_roomy ? 3 : 2), length = p.knob("keys", is_roomy ? 64 : 32);
  const auto tile_tokens = [&](Func gradient, const Var &token, int warpgroups, int width) {
    gradient.tile(a.d, token, panel, token, a.d, row, width, 64 * warpgroups);
    gradient.fuse(panel, token, block).fuse(block, a.h, block).fuse(block, a.b, block).gpu_blocks(block);
    return LoopLevel(gradient, block);
  };
  const LoopLevel queries = tile_tokens(a.d_q, a.i, p.knob("warpgroups", is_roomy ? 3 : 1), p.head_size),
                  keys_step(a.q_sums, step);
  a.q_sums.update().split(a.key, step, inner, length).reorder(inner, a.i, step);
  multiply(a.q_sums, queries, inner, a.d, a.i);
  for (const Func &scores : {a.for_q.dot, a.for_q.d_weight}) {
    multiply(scores, keys_step, a.feature, a.j, a.i);
  }
  stage(a.q.in(a.for_q.dot), queries, 1, target);
  stage(a.d_out.in(a.for_q.d_weight), queries, 1, target);
  stage(a.k.in({a.for_q.dot, a.q_sums}), keys_step, slots, target);
  stage(a.v.in(a.for_q.d_weight), keys_step, slots, target);

  const LoopLevel keys = tile_tokens(a.d_kv, a.j, is_roomy ? 2 : 1, std::min(p.head_size, 128)),
                  queries_step(a.kv_sums, step);
  a.kv_sums.update().split(a.query.x, step, inner, length).reorder(inner, a.d, a.j, step, a.query.y);
  multiply(a.kv_sums, keys, inner, a.d, a.j);
  for (const Func &scores : {a.for_kv.dot, a.for_kv.d_weight}) {
    multiply(scores, queries_step, a.feature, a.i, a.j);
  }
  stage(a.k.in(a.for_kv.dot), keys, 1, target);
  stage(a.v.in(a.for_kv.d_weight), keys, 1, target);
  for (const auto &[rows, scores] : {std::pair(a.q, a.for_kv.dot), {a.d_out, a.for_kv.d_weight}}) {
    // A block that has only some of the features needs other tiles for its two products.
    for (const std::vector<Func> &readers : p.head_size <= 128
                                                ? std::vector<std::vector<Func>>{{scores, a.kv_sums}}
                                                : std::vector<std::vector<Func>>{{scores}, {a.kv_sums}}) {
      stage(ImageParam(rows).in(readers), queries_step, slots, target);
    }
  }
  for (Func column : {a.log_total.in(a.for_kv.weight), shifts.in(a.for_kv.d_dot)}) {
    stage(column, queries_step, slots, target);
    column.gpu_realign();
  }
}

} // namespace

Callable compile(const Problem &problem, const Target &target) {
  if (problem.pass == Pass::Backward) {
    Backward a(problem);
    schedule_backward(a, target);
    return Pipeline({a.d_q, a.d_kv}).compile_to_callable({a.q, a.k, a.v, a.marks, a.out, a.log_total, a.d_out}, target);
  }
  Forward a(problem);
  if (problem.pass == Pass::Decoding) {
    schedule_decoding(a, target);
    return a.out.compile_to_callable({a.q, a.k, a.v, a.marks, a.pages}, target);
  }
  schedule_forward(a, target);
  return Pipeline({a.out, a.log_total}).compile_to_callable({a.q, a.k, a.v, a.marks}, target);
}

} // namespace sylvite::apps::attention
