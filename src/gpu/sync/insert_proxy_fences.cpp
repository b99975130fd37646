#include "gpu/sync/insert_proxy_fences.h"

#include "gpu/instructions.h"
#include "gpu/sync/effects.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

class ProxyFencer {
public:
  explicit ProxyFencer(const Launch &launch) {
    for_each_access(launch.body, [&](const Access &access) {
      if (access.queue == AsyncQueue::Matrix || access.queue == AsyncQueue::TileStore) {
        read_by_engines_.insert(access.place->entity->id);
      }
      has_tile_loads_ = has_tile_loads_ || access.order == Access::Order::ByMbarrier;
    });
    for_each_access(launch.body, [&](const Access &access) {
      fences_copies_ = fences_copies_ || (access.queue == AsyncQueue::Copy && needs_fence(*access.place.array()));
    });
  }

  Stmt rewrite_stmt(const Stmt &s) const {
    Stmt result = map_children(s, [&](const Stmt &child) { return rewrite_stmt(child); });
    const auto *produce = s.as<Produce>();
    const auto *wait = s.as<Wait>();
    bool fences = wait != nullptr && wait->queue == AsyncQueue::Copy && fences_copies_;
    for (size_t i = 0; produce != nullptr && !produce->copy.requested && i < produce->arrays.size(); i++) {
      fences = fences || (produce->arrays[i]->memory == MemoryType::GPUShared && needs_fence(*produce->arrays[i]));
    }
    return fences ? block({result, proxy_fence()}) : result;
  }

private:
  /// A tile load may land on any bytes whose Array is no longer live.
  bool needs_fence(const Array &array) const {
    return is_shared(array.memory) && (has_tile_loads_ || read_by_engines_.contains(array.id));
  }

  ArraySet read_by_engines_;
  bool has_tile_loads_ = false, fences_copies_ = false;
};

} // namespace

void insert_proxy_fences(Module &module) {
  module.body = map_launches(module.body, [](Launch launch) {
    launch.body = ProxyFencer(launch).rewrite_stmt(launch.body);
    return launch;
  });
}

} // namespace sylvite::ir
