#include "gpu/copy/lower_tensor_copies.h"

#include <algorithm>
#include <map>

#include "gpu/copy/match_tensor_copy.h"
#include "gpu/instructions.h"
#include "gpu/sync/effects.h"
#include "gpu/threads/block_shape.h"
#include "ir/build.h"
#include "ir/traverse.h"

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
    Stmt body = rewrite_stmt(launch_.body);
    if (!unawaited_.empty()) {
      refuse_partial_load(unawaited_.begin()->second->entity->name);
    }
    // A block's shared memory must outlive the stores that read it.
    bool stores = std::ranges::any_of(launch_.tensor_maps, &TensorMap::is_written);
    launch_.body = block({body, stores ? Wait{AsyncQueue::TileStore, 0} : Stmt()});
    launch_.checks = checks_.all();
    return launch_;
  }

private:
  [[noreturn]] static void refuse_partial_load(const std::string &name) {
    user_error(name, " is copied by TMA, but only part of it at a time. Give all of its loops to ", name,
               ".gpu_copy(CopyEngine::TMA), and leave them unsplit.");
  }

  Stmt rewrite_stmt(const Stmt &s) {
    const auto *produce = s.as<Produce>();
    if (is_tensor_copy(produce)) {
      Produce result = *produce;
      result.body = lower_copy(*produce);
      return result;
    }
    const auto *allocate = s.as<Allocate>();
    if (allocate != nullptr && allocate->is_async) {
      async_.insert(allocate->array->id);
    }
    Analyzer::Scope known = analyzer_.enter(s);
    Stmt result = map_children(s, [&](const Stmt &child) { return rewrite_stmt(child); });
    if (allocate != nullptr && allocate->is_async && !loaded_.contains(allocate->array->id)) {
      user_error(allocate->array->name, " is async() in a GPU kernel, where a producer of its own can only issue TMA ",
                 "loads. Add gpu_copy(CopyEngine::TMA), or remove async(): a ring_buffer runs ahead without it.");
    }
    if (produce != nullptr && unawaited_.contains(produce->arrays[0]->id) &&
        !is_tensor_copy(produce->body.as<Produce>())) {
      refuse_partial_load(produce->name);
    }
    return result.as<Block>() != nullptr ? await_loads(result.as<Block>()->stmts) : result;
  }

  Stmt lower_copy(const Produce &request) {
    if (int capability = module_.target.get_cuda_capability_lower_bound(); capability != 90) {
      user_error(request.name, " is copied by TMA, but the target is sm_", capability, ", and that needs sm_90. Use ",
                 "cuda_capability_90, or gpu_copy().");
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
    std::vector<Stmt> steps{copy.map.is_written ? Stmt() : begin_fill(tile, copy.bytes)};
    for (const TensorCopy::Piece &piece : copy.pieces) {
      steps.push_back((copy.map.is_written ? tile_store : tile_load)(piece.tile, map, piece.coordinates));
    }
    Stmt issue = If{request.team.thread < 1 && copy.condition, block(std::move(steps))};
    if (copy.map.is_written) {
      return block({issue, Commit{AsyncQueue::TileStore}});
    }
    unawaited_[tile->entity->id] = tile;
    loaded_.insert(tile->entity->id);
    return issue;
  }

  Stmt await_loads(const std::vector<Stmt> &stmts) {
    std::vector<Stmt> result;
    std::vector<Stmt> releases;
    std::vector<Expr> in_flight;
    for (const Stmt &s : stmts) {
      ArraySet read = in_flight.empty() ? ArraySet() : arrays_read(s);
      std::erase_if(in_flight, [&](const Expr &tile) {
        result.push_back(read.contains(tile->entity->id) ? await_fill(tile) : Stmt());
        return result.back().defined();
      });
      result.push_back(s);
      const auto *produce = s.as<Produce>();
      if (auto load = unawaited_.extract(produce != nullptr ? produce->arrays[0]->id : 0)) {
        in_flight.push_back(load.mapped());
        releases.push_back(async_.contains(load.key()) ? release_slot(load.mapped()) : Stmt());
      }
    }
    for (const Expr &tile : in_flight) {
      result.push_back(await_fill(tile));
    }
    result.push_back(block(std::move(releases)));
    return block(std::move(result));
  }

  Module &module_;
  Launch launch_;
  const Layouts &layouts_;
  Analyzer &analyzer_;
  CallChecks checks_;
  ArraySet written_, async_, loaded_;
  /// The tiles whose stages have been lowered, until the Block that holds them is.
  std::map<uint64_t, Expr> unawaited_;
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
