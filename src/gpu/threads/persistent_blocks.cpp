#include "gpu/threads/persistent_blocks.h"

#include <ranges>

#include "arith/analyzer.h"
#include "gpu/instructions.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

bool fills_each_time(const Stmt &s, const ArrayRef &array) {
  const auto *produce = s.as<Produce>();
  bool found = produce != nullptr && produce->arrays[0]->id == array->id;
  if (s.kind() != StmtKind::For && s.kind() != StmtKind::If) {
    for_each_child(s, [&](const Stmt &child) { found = found || fills_each_time(child, array); });
  }
  return found;
}

/// Takes out the rings that a producer fills once a tile, so that it can load the next tile's slot ahead.
Stmt without_tile_rings(const Stmt &s, std::vector<Allocate> &rings) {
  const auto *allocate = s.as<Allocate>();
  if (allocate == nullptr) {
    return s;
  }
  if (allocate->is_async && allocate->ring_slots > 1 && fills_each_time(allocate->body, allocate->array)) {
    rings.push_back(*allocate);
    return without_tile_rings(allocate->body, rings);
  }
  return map_children(s, [&](const Stmt &body) { return without_tile_rings(body, rings); });
}

Launch launch_of_one_thread(const std::string &name, Symbols &symbols) {
  Launch launch{.name = name, .blocks = {}, .threads = {}, .body = {}};
  for (size_t axis = 0; axis < 3; axis++) {
    launch.blocks[axis] = {symbols.variable(concat("block.", "xyz"[axis])), 1};
    launch.threads[axis] = {symbols.variable(concat("thread.", "xyz"[axis])), 1};
  }
  return launch;
}

Stmt persistent(Launch launch, Symbols &symbols) {
  const Expr tile = symbols.variable("tile"), turn = symbols.variable("turn"), tiles = symbols.variable("tiles");
  const ArrayRef counter = symbols.array("tile_counter", Int(32), Array::Role::Temporary, MemoryType::Global);
  const ArrayRef claimed = symbols.array("claimed", Int(32), Array::Role::Temporary, MemoryType::Register);

  // Tiles go in the order in which the GPU would have started their blocks.
  ExprMap<Expr> places;
  Expr count = 1, wide_count = float_constant(Float(64), 1), has_tiles = boolean(true), rest = tile;
  for (const auto &[variable, extent] : launch.blocks) {
    places[variable] = rest % extent;
    rest = rest / extent;
    count = count * extent;
    wide_count = wide_count * cast(Float(64), extent);
    has_tiles = has_tiles && extent > 0;
  }
  const auto last = std::ranges::find_if(launch.blocks | std::views::reverse,
                                         [](const Launch::Axis &axis) { return !is_constant(axis.extent, 1); });
  if (last != launch.blocks.rend() && !is_constant(places[last->variable], 0)) {
    places[last->variable] = clamp(places[last->variable][0], 0, last->extent - 1);
  }

  std::vector<Allocate> rings;
  const Stmt work = substitute(without_tile_rings(launch.body, rings), places);
  const Stmt claim = claim_tile({load(claimed, {0}), address(counter, {0}), turn, tiles});
  const Stmt step = block({claim, Let{tile, clamp(load(claimed, {0}), 0, tiles - 1), block({work, Barrier{}})}});
  Allocate own{claimed, {{{1, 1}}}, For{turn, INT32_MAX, LoopKind::Serial, step}};
  own.is_thread_private = true;
  launch.body = own;
  for (Allocate &ring : rings | std::views::reverse) {
    ring.body = launch.body;
    launch.body = ring;
  }

  Launch clearing = launch_of_one_thread(counter->name, symbols);
  clearing.body = Store{load(counter, {0}), 0};
  launch.blocks = launch_of_one_thread({}, symbols).blocks;
  launch.blocks[0].extent = min(tiles, builtin(Builtin::MultiprocessorCount) * std::max(launch.blocks_per_sm, 1));
  const Stmt check = Assert{wide_count <= float_constant(Float(64), INT32_MAX),
                            sylvite_error_code_constraint_violated,
                            {string_constant(launch.name + " has gpu_persistent, and more than 2147483647 tiles.")}};
  const Stmt launches = Allocate{counter, {{{1, 1}}, 4}, block({clearing, launch})};
  return If{has_tiles, block({check, Let{tiles, count, launches}})};
}

} // namespace

void make_blocks_persistent(Module &module) {
  module.body = map_launches(module.body, [&](const Launch &launch) {
    return launch.is_persistent ? persistent(launch, module.program.symbols) : launch;
  });
}

} // namespace sylvite::ir
