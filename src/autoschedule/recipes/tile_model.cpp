#include "autoschedule/recipes/tile_model.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "tables/matrix_instructions.h"

namespace sylvite::ir {

namespace {

// In cycles of a multiprocessor, fitted to an H100.
constexpr double cached_bytes_per_cycle = 60, memory_bytes_per_cycle_of_each = 13.6, memory_latency = 2300;
constexpr double start_cycles = 3300, second_kernel_cycles = 3000, partial_bytes_per_cycle_of_each = 9;
/// A thread of the second kernel loads this many pieces at once, and waits for those before the next.
constexpr int pieces_in_flight = 16;
constexpr double cycles_per_round_of_pieces = 1200;
constexpr double cycles_between_tiles = 500;
/// To store a point by TMA or as a swapped tile's partial sum, and in any other way.
constexpr double cycles_per_quick_point = 0.046, cycles_per_stored_point = 0.3;
/// In rows of an odd length a thread cannot store its pairs whole, and each sector is written in four parts.
constexpr double cycles_per_unpaired_point = 1.3;
/// The share of the memory's bandwidth that a copy into unaligned rows gets.
constexpr double unaligned_copy_share = 0.8;
/// One warpgroup leaves the tensor cores idle between its steps.
constexpr double lone_warpgroup_cycles = 160;
/// TMA takes longer to fill a row with zeros than to load it, and twice as long over one that starts inside a sector.
constexpr double cycles_per_missing_row = 4.4, sector_bytes = 32;
/// The share of the shorter of two tasks that the longer does not hide.
constexpr double unhidden_in_step = 0.03, unhidden_in_all = 0.37;

/// For each warpgroup that stores its result by TMA.
constexpr int panel_bytes = 16 * 1024;
constexpr int most_slots = 12;

double cycles_per_point_by_threads(const MatmulProblem &problem, bool is_swapped) {
  return std::fmod(problem.columns, 2) == 0 ? cycles_per_stored_point
                                            : cycles_per_unpaired_point / (is_swapped ? 2 : 1);
}

/// TMA stores rows that are not multiples of 16 bytes into an aligned array, which another kernel copies.
double realigning_cycles(const MatmulProblem &problem, const Generation &gpu) {
  const double bytes = 2 * problem.rows * problem.columns * problem.batch * problem.result_bytes;
  return std::fmod(problem.columns * problem.result_bytes, 16) == 0
             ? 0
             : second_kernel_cycles +
                   bytes / (unaligned_copy_share * memory_bytes_per_cycle_of_each * gpu.usual_sm_count);
}

bool gains_by_tma_stores(const MatmulProblem &problem, const Generation &gpu) {
  const double saving = cycles_per_point_by_threads(problem, false) - cycles_per_quick_point;
  return realigning_cycles(problem, gpu) < saving * problem.rows * problem.columns * problem.batch / gpu.usual_sm_count;
}

bool splits_sectors(const MatmulProblem &problem) {
  return std::fmod(problem.depth * problem.operand_bytes, sector_bytes) == sector_bytes / 2;
}

double cycles_of(const MatmulTiling &tiling, const MatmulProblem &problem, const Generation &gpu) {
  const double tall = tiling.is_swapped ? problem.columns : problem.rows;
  const double wide = tiling.is_swapped ? problem.rows : problem.columns;
  const double tiles = std::ceil(tall / tiling.rows) * std::ceil(wide / tiling.columns) * problem.batch * tiling.pieces;
  const double steps = std::ceil(problem.depth * problem.operand_bytes / matmul_step_bytes / tiling.pieces);
  const double rows = std::min<double>(tiling.rows, tall), columns = std::min<double>(tiling.columns, wide);

  // Each instruction takes 32 bytes of k, and is bound by its sums or by reading shared memory.
  const int bands = tiling.rows / Fragment::rows;
  const double instructions = bands * (matmul_step_bytes / 32.0) * problem.sums * problem.passes;
  const double products = instructions * std::max(tiling.columns / 2.0, 16 + tiling.columns / 4.0) +
                          (tiling.warpgroups == 1 ? lone_warpgroup_cycles : 0);
  const auto of_both = [&](double down, double across) {
    return tiling.is_swapped ? down * problem.column_operands + across * problem.row_operands
                             : down * problem.row_operands + across * problem.column_operands;
  };
  const double loads =
      of_both(rows, columns) * matmul_step_bytes / cached_bytes_per_cycle * (splits_sectors(problem) ? 2 : 1) +
      of_both(tiling.rows - rows, tiling.columns - columns) * cycles_per_missing_row;
  const double step =
      std::max({products, loads, memory_latency / (tiling.slots - 1)}) + unhidden_in_step * std::min(products, loads);
  const bool stores_quickly = tiling.stores_tiles || (tiling.is_swapped && tiling.pieces > 1);
  const double per_point = stores_quickly      ? cycles_per_quick_point
                           : tiling.pieces > 1 ? cycles_per_stored_point
                                               : cycles_per_point_by_threads(problem, tiling.is_swapped);
  const double ending = cycles_between_tiles + rows * columns * per_point + (tiling.is_alone ? memory_latency : 0);
  const double waves = std::ceil(tiles / gpu.usual_sm_count);

  const double points = problem.rows * problem.columns * problem.batch;
  const double bytes = (problem.rows * problem.row_operands + problem.columns * problem.column_operands) *
                           problem.depth * problem.batch * problem.operand_bytes +
                       points * problem.result_bytes;
  const double bandwidth = memory_bytes_per_cycle_of_each * gpu.usual_sm_count;
  const double partial_bytes = points * tiling.pieces * problem.sums * sizeof(float);
  const int later_rounds = (tiling.pieces - 1) / pieces_in_flight;
  const double second_pass = tiling.pieces == 1
                                 ? 0
                                 : second_kernel_cycles + later_rounds * cycles_per_round_of_pieces +
                                       partial_bytes / (partial_bytes_per_cycle_of_each * gpu.usual_sm_count);
  const double on_chip = waves * (steps * step + ending), off_chip = bytes / bandwidth;
  return start_cycles + std::max(on_chip, off_chip) + unhidden_in_all * std::min(on_chip, off_chip) + second_pass +
         (tiling.stores_tiles ? realigning_cycles(problem, gpu) : 0);
}

/// Only those that fill whole waves of blocks, or whole rounds of the second kernel, can be best.
std::set<int> counts_of_pieces(double tiles, double steps, const Generation &gpu) {
  std::set<int> counts;
  for (int waves = 0; waves <= 3; waves++) {
    const int pieces = static_cast<int>(std::max(std::min(waves * gpu.usual_sm_count / tiles, steps / 2), 1.0));
    counts.insert({pieces, waves == 0 ? 1 : std::min(pieces, waves * pieces_in_flight)});
  }
  return counts;
}

} // namespace

MatmulTiling completed(MatmulTiling tiling, const MatmulProblem &problem, const Generation &gpu) {
  const bool has_wgmma = gpu.has(Generation::WarpgroupMatmul);
  const int bands = tiling.rows / Fragment::rows;
  // The largest tile of all loads the least for its work, which repays the wait at its start only if loads are slow.
  tiling.is_alone = has_wgmma && bands == 4 && tiling.columns > 128 && !tiling.is_swapped && tiling.pieces == 1 &&
                    problem.may_swap && problem.may_split && problem.may_store_tiles && splits_sectors(problem);
  tiling.warpgroups = !has_wgmma ? (bands + 1) / 2 : bands == 4 && !tiling.is_alone ? 2 : bands;
  const int registers =
      bands / std::max(tiling.warpgroups, 1) * tiling.columns / 2 * problem.sums * (problem.adds_steps ? 2 : 1);
  // The stores of a swapped result need an address for each column.
  const int most_registers = tiling.warpgroups <= 2 ? 128 : tiling.is_swapped && tiling.pieces == 1 ? 64 : 96;
  if (bands < 1 || tiling.pieces < 1 || bands % tiling.warpgroups != 0 || registers > most_registers) {
    return tiling;
  }
  tiling.stores_tiles = has_wgmma && problem.may_store_tiles && !tiling.is_swapped && tiling.pieces == 1 &&
                        tiling.columns * problem.result_bytes % 32 == 0 && gains_by_tma_stores(problem, gpu);
  const int step_bytes =
      matmul_step_bytes * (tiling.is_swapped
                               ? tiling.rows * problem.column_operands + tiling.columns * problem.row_operands
                               : tiling.rows * problem.row_operands + tiling.columns * problem.column_operands);
  constexpr int mbarrier_bytes = 1024;
  const int room = gpu.shared_bytes_per_block() - mbarrier_bytes -
                   (tiling.stores_tiles && !tiling.is_alone ? tiling.warpgroups * panel_bytes : 0);
  // Without a producer, a second block on the multiprocessor hides more than a longer ring would.
  const int slots = std::min(room / step_bytes, has_wgmma ? most_slots : 3);
  if (slots >= 3 && (tiling.stores_tiles || !tiling.is_alone)) {
    tiling.slots = slots;
    tiling.ring_bytes = room;
    tiling.cycles = cycles_of(tiling, problem, gpu);
  }
  return tiling;
}

std::vector<MatmulTiling> rank_tilings(const MatmulProblem &problem, const Generation &gpu) {
  std::vector<MatmulTiling> all;
  const bool has_wgmma = gpu.has(Generation::WarpgroupMatmul);
  for (const bool is_swapped : {false, true}) {
    if (is_swapped ? !problem.may_swap : problem.must_swap) {
      continue;
    }
    const double tall = is_swapped ? problem.columns : problem.rows, wide = is_swapped ? problem.rows : problem.columns;
    for (const int rows : {128, 64, 192, 256}) {
      for (const int columns : {256, 192, 160, 128, 96, 64, 48, 32, 16, 8}) {
        if (columns % (is_swapped ? problem.swapped_column_step : problem.column_step) != 0 ||
            problem.row_period % (is_swapped ? columns : rows) != 0 ||
            problem.column_period % (is_swapped ? rows : columns) != 0 ||
            (!has_wgmma && (rows > 128 || columns > 128))) {
          continue;
        }
        const double tiles = std::ceil(tall / rows) * std::ceil(wide / columns) * problem.batch;
        const double steps = problem.depth * problem.operand_bytes / matmul_step_bytes;
        for (const int pieces : problem.may_split ? counts_of_pieces(tiles, steps, gpu) : std::set{1}) {
          if (const MatmulTiling tiling = completed({rows, columns, is_swapped, pieces}, problem, gpu);
              tiling.slots > 0) {
            all.push_back(tiling);
          }
        }
      }
    }
  }
  std::ranges::stable_sort(all, {}, &MatmulTiling::cycles);
  return all;
}

} // namespace sylvite::ir
