#include "gpu/copy/lower_tensor_copies.h"

#include "gpu/copy/match_tensor_copy.h"
#include "gpu/instructions.h"
#include "gpu/sync/effects.h"
#include "gpu/threads/block_shape.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "tables/generations.h"

namespace sylvite::ir {

namespace {

bool is_tensor_copy(const Produce *produce) {
  return produce != nullptr && produce->copy.requested && produce->copy.engine == CopyEngine::TMA;
}

class TensorCopyLowering {
public:
  TensorCopyLowering(Module &module, const Launch &launch, const Layouts &layouts, Analyzer &analyzer)
      : module_(module), launch_(launch), layouts_(layouts), analyzer_(analyzer), checks_(launch, layouts, analyzer),
        written_(arrays_written(launch.body)) {}

  Launch lower() {
    launch_.body = rewrite_stmt(launch_.body);
    launch_.checks = checks_.all();
    return launch_;
  }

private:
  Stmt rewrite_stmt(const Stmt &s) {
    const auto *produce = s.as<Produce>();
    if (is_tensor_copy(produce)) {
      Produce result = *produce;
      result.body = lower_copy(*produce);
      return result;
    }
    const auto *allocate = s.as<Allocate>();
    if (allocate != nullptr && allocate->is_per_warpgroup) {
      per_warpgroup_.insert(allocate->array->id);
    }
    Analyzer::Scope known = analyzer_.enter(s);
    Stmt result = map_children(s, [&](const Stmt &child) { return rewrite_stmt(child); });
    if (allocate != nullptr && allocate->is_async && !loaded_.contains(allocate->array->id)) {
      user_error(
          allocate->array->name, " is async() in a GPU kernel, where a producer of its own can only issue TMA ",
          "loads. Add gpu_copy(CopyEngine::TMA) and gpu_warpgroups, or remove async(): a ring_buffer runs ahead ",
          "without it.");
    }
    // An mbarrier counts the bytes of one fill.
    if (produce != nullptr && just_loaded_.erase(produce->arrays[0]->id) != 0 &&
        !is_tensor_copy(produce->body.as<Produce>())) {
      user_error(produce->name, " is copied by TMA, but only part of it at a time. Give all of its loops to ",
                 produce->name, ".gpu_copy(CopyEngine::TMA), and leave them unsplit.");
    }
    return result;
  }

  /// The threads that share an Array's mbarriers.
  std::optional<int64_t> sharers(const Array &array) {
    const auto &[x, y, z] = launch_.threads;
    return per_warpgroup_.contains(array.id) ? warpgroup_size
                                             : as_int(analyzer_.simplify(x.extent * y.extent * z.extent));
  }

  Stmt lower_copy(const Produce &request) {
    if (const Generation &gpu = generation_of(module_.target); !gpu.has(Generation::TensorCopies)) {
      const int oldest = oldest_with(Generation::TensorCopies).capability;
      user_error(request.name, " is copied by TMA, but the target is sm_", gpu.capability, ", and that needs sm_",
                 oldest, " or later. Use cuda_capability_", oldest, ", or gpu_copy().");
    }
    if (request.team.size % warp_size != 0 || request.team.size == 0) {
      user_error(request.name, " is copied by TMA, which needs a block or a warpgroup of whole warps and of constant ",
                 "size around it. Compute it outside the thread loops, and make those a multiple of 32 threads.");
    }
    TensorCopy copy = match_tensor_copy(request, layouts_, checks_, analyzer_);
    const Expr &base = copy.map.base;
    if (!copy.map.is_written && written_.contains(base->entity->id)) {
      user_error(request.name, " is copied by TMA, but its source, ", base->entity->name, ", is computed inside the ",
                 "kernel. Try ", base->entity->name, ".compute_root().");
    }
    Expr map = copy.map.variable = module_.program.symbols.variable(base->entity->name + ".map", Handle());
    launch_.tensor_maps.push_back(copy.map);

    const Expr &tile = copy.pieces[0].tile;
    const Expr tensor = address(base.array(), std::vector<Expr>(indices_of(base).size(), 0));
    const Expr is_issuer = request.team.thread < 1 && copy.condition;
    std::vector<Stmt> steps;
    steps.reserve(copy.pieces.size());
    for (const TensorCopy::Piece &piece : copy.pieces) {
      steps.push_back((copy.map.is_written ? tile_store : tile_load)(piece.tile, tensor, map, piece.coordinates));
    }
    const Stmt issue = If{is_issuer, block(std::move(steps))};
    if (copy.map.is_written) {
      return block({issue, Commit{AsyncQueue::TileStore}});
    }
    if (sharers(*tile.array()) != request.team.size) {
      user_error(request.name, " is loaded by TMA, which fills it for a whole block or warpgroup, but it is computed ",
                 "inside a thread loop. Compute it outside the thread loops, or use gpu_copy().");
    }
    just_loaded_.insert(tile->entity->id);
    loaded_.insert(tile->entity->id);
    return block({begin_fill(tile, copy.bytes, is_issuer), issue});
  }

  Module &module_;
  Launch launch_;
  const Layouts &layouts_;
  Analyzer &analyzer_;
  CallChecks checks_;
  ArraySet written_, per_warpgroup_, loaded_;
  /// Those of `loaded_` whose stage has yet to end.
  ArraySet just_loaded_;
};

} // namespace

void lower_tensor_copies(Module &module) {
  Layouts layouts(module);
  module.body = map_launches(module.body, [&](const Launch &launch) {
    Analyzer analyzer;
    Analyzer::Scope known = analyzer.enter(launch);
    return TensorCopyLowering(module, launch, layouts, analyzer).lower();
  });
}

} // namespace sylvite::ir
