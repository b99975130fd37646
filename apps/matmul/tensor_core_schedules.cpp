#include "matmul/tensor_core_schedules.h"

#include "matmul/algorithm.h"

#include <numeric>

namespace sylvite::apps::matmul {
namespace {

enum class Step { Copies, TensorCopies, StagedResult, Persistent };

int blocks(int extent, int side) {
  return (extent + side - 1) / side;
}

// The tensor cores transpose 16-bit operands themselves. Others must be transposed on the way in, an element at a time,
// which is too little for an asynchronous copy unless it has 32 bits.
void stage_operand(Algorithm &m, Func tile, const RVar &ko, bool is_dense_in_k, int row_length, Step step, int stages) {
  const Type type = input_type(m.problem.precision);
  const int alignment = Algorithm::row_alignment(row_length, type);
  const bool transposes = !is_dense_in_k && type.bits() != 16;
  const bool is_async = transposes ? type.bytes() == 4 : alignment >= 4;
  tile.compute_at(m.product, ko).store_in(is_async ? MemoryType::GPUSharedAsync : MemoryType::GPUShared);
  tile.ring_buffer(stages);
  if (step != Step::Copies && (transposes || alignment < 16)) {
    throw Unsuitable("TMA needs rows of a multiple of 16 bytes, and 8-bit and 32-bit operands dense in k");
  }
  if (step != Step::Copies) {
    tile.gpu_copy(CopyEngine::TMA);
  } else if (transposes) {
    (m.problem.batch > 1 ? tile.reorder_storage(_1, _0, _2) : tile.reorder_storage(_1, _0)).gpu_copy();
  } else {
    tile.gpu_copy(alignment);
  }
  if (step == Step::Persistent) {
    tile.async();
  }
}

Matmul on_tensor_cores(const Problem &problem, const Knobs &knobs, const Target &target, Step step) {
  if (target.get_cuda_capability_lower_bound() < (step == Step::Copies ? 80 : 90)) {
    throw Unsuitable(step == Step::Copies ? "it needs sm_80 or later" : "it needs sm_90 or later");
  }
  const int block_m = knobs.at("block_m"), block_n = knobs.at("block_n"), rows = block_m / knobs.at("warpgroups");
  const Type result_type = output_type(problem.precision);
  if (step >= Step::StagedResult && Algorithm::row_alignment(problem.n, result_type) < 16) {
    throw Unsuitable("TMA needs rows of a multiple of 16 bytes");
  }
  // From sm_120 on a block has 99 KB of shared memory, and a persistent one keeps 16 KB for each warpgroup's result.
  const int ring_bytes =
      knobs.at("stages") * (block_m + block_n) * knobs.at("block_k") * input_type(problem.precision).bytes();
  if (target.get_cuda_capability_lower_bound() >= 120 &&
      ring_bytes + (step == Step::Persistent ? knobs.at("warpgroups") * 16384 : 0) > 98 * 1024) {
    throw Unsuitable("its ring is too large for this GPU");
  }
  Algorithm m(problem);
  const Var x = m.x, y = m.y, xi("xi"), yi("yi"), yw("yw"), panel("panel"), band("band"), turn("turn");
  const RVar ko("ko"), ki("ki");
  m.align_result();

  // Tiles are numbered down bands of rows, so that the blocks that run together share their operands in L2.
  m.c.tile(x, y, xi, yi, block_n, block_m).split(y, y, band, std::gcd(knobs.at("band"), blocks(problem.m, block_m)));
  m.c.reorder(xi, yi, band, x, y).fuse(band, x, x).fuse(x, y, x);
  if (problem.batch > 1) {
    m.c.fuse(x, _0, x);
  }
  if (step == Step::Persistent) {
    m.c.split(x, turn, x, gpu_sm_count() * knobs.at("blocks_per_sm")).reorder(turn, x);
  }
  const Var tile = step == Step::Persistent ? turn : x;
  m.c.gpu_blocks(x).gpu_blocks_per_sm(knobs.at("blocks_per_sm"));
  if (step >= Step::StagedResult) {
    // Each warpgroup's two panels take 16 KB.
    const int panel_bytes = 8192 / rows;
    m.c.tile(xi, yi, panel, yw, xi, yi, std::gcd(block_n, panel_bytes / result_type.bytes()), rows);
    m.c.gpu_warpgroups(yw).unroll(panel).gpu_copy(xi, yi, CopyEngine::TMA);
    m.result.compute_at(m.c, panel).hoist_storage(m.c, yw).store_in(MemoryType::GPUShared).ring_buffer(2);
  }

  m.product.compute_at(m.c, tile).store_in(MemoryType::Register);
  m.product.update().split(m.k, ko, ki, knobs.at("block_k")).split(y, yw, yi, rows).reorder(x, yi, ki, yw, ko);
  m.product.update().gpu_warpgroups(yw).tile_matmul(ki, x, yi, MatmulPrecision::TF32);
  stage_operand(m, m.a.in(), ko, !problem.transpose_a, problem.transpose_a ? problem.m : problem.k, step,
                knobs.at("stages"));
  stage_operand(m, m.b.in(), ko, problem.transpose_b, problem.transpose_b ? problem.k : problem.n, step,
                knobs.at("stages"));
  return {m.a, m.b, m.c};
}

template <Step step>
Matmul define(const Problem &problem, const Knobs &knobs, const Target &target) {
  return on_tensor_cores(problem, knobs, target, step);
}

int64_t wide_tiles(const Problem &problem) {
  return int64_t{blocks(problem.m, 128)} * blocks(problem.n, 256) * problem.batch;
}

// Wide tiles need the least memory traffic, but only if there are enough of them to fill the GPU.
bool is_large(const Problem &problem) {
  return wide_tiles(problem) >= 100;
}

Knobs tile_knobs(const Problem &problem) {
  const bool is_wide = is_large(problem);
  return {{"block_m", is_wide ? 128 : 64},
          {"block_n", is_wide ? 256 : 128},
          {"block_k", 128 / input_type(problem.precision).bytes()},
          {"warpgroups", is_wide ? 2 : 1},
          {"stages", 4},
          {"band", 8},
          {"blocks_per_sm", is_wide ? 1 : 2}};
}

// Small enough for the shared memory of every GPU from sm_80 up.
Knobs copy_knobs(const Problem &problem) {
  Knobs knobs = tile_knobs(problem);
  knobs["block_m"] = 128;
  knobs["block_n"] = 128;
  knobs["stages"] = 3;
  knobs["warpgroups"] = 1;
  knobs["blocks_per_sm"] = 2;
  return knobs;
}

std::vector<Knobs> tile_tunings() {
  struct Shape {
    int block_m, block_n, warpgroups, stages, blocks_per_sm;
  };
  std::vector<Knobs> tunings;
  for (const Shape &shape : std::initializer_list<Shape>{{128, 256, 2, 4, 1},
                                                         {256, 128, 2, 4, 1},
                                                         {256, 192, 4, 4, 1},
                                                         {192, 192, 3, 3, 1},
                                                         {128, 192, 2, 4, 1},
                                                         {128, 128, 2, 6, 1},
                                                         {128, 128, 1, 3, 2},
                                                         {64, 128, 1, 4, 2}}) {
    tunings.push_back({{"block_m", shape.block_m},
                       {"block_n", shape.block_n},
                       {"warpgroups", shape.warpgroups},
                       {"stages", shape.stages},
                       {"blocks_per_sm", shape.blocks_per_sm}});
  }
  return tunings;
}

} // namespace

std::vector<NamedSchedule> tensor_core_schedules() {
  const std::vector<Precision> types{Precision::TF32, Precision::BF16, Precision::F16, Precision::I8};
  return {
      {"tensor", "tile_matmul, fed by a ring of the threads' own copies.", types, copy_knobs, define<Step::Copies>,
       tile_tunings()},
      {"tma", "The same, fed by TMA.", types, tile_knobs, define<Step::TensorCopies>},
      {"staged", "The same, with the result staged and written by TMA.", types, tile_knobs, define<Step::StagedResult>,
       tile_tunings()},
      {"persistent", "The same, with producer warps and persistent blocks.", types, tile_knobs,
       define<Step::Persistent>, tile_tunings()},
  };
}

} // namespace sylvite::apps::matmul
