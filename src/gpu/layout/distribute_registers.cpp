#include "gpu/layout/distribute_registers.h"

#include "gpu/layout/distribution.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

class RegisterDistributor {
public:
  explicit RegisterDistributor(const ThreadSpace &threads) : threads_(threads) {}

  Stmt rewrite_stmt(const Stmt &s) {
    const auto *allocate = s.as<Allocate>();
    const bool is_open = allocate != nullptr && allocate->array->memory == MemoryType::Register &&
                         !allocate->is_thread_private && !allocate->distribution;
    if (is_open) {
      open_[allocate->array->id] = {&allocate->layout, nullptr};
    } else if (const auto *store = s.as<Store>()) {
      if (auto found = open_.find(store->target->entity->id); found != open_.end() && !found->second.distribution) {
        found->second.distribution = std::make_shared<Distribution>(
            infer_distribution(indices_of(store->target), found->second.layout, threads_, analyzer));
      }
    }
    Analyzer::Scope known = analyzer.enter(s);
    Stmt result = map_children(s, [&](const Stmt &child) { return rewrite_stmt(child); });
    if (!is_open) {
      return result;
    }
    Allocate distributed = *result.as<Allocate>();
    distributed.distribution = open_.extract(allocate->array->id).mapped().distribution;
    return distributed;
  }

  Analyzer analyzer;

private:
  struct Open {
    const Layout *layout;
    std::shared_ptr<const Distribution> distribution;
  };

  const ThreadSpace &threads_;
  std::unordered_map<uint64_t, Open> open_;
};

} // namespace

void distribute_registers(Module &module) {
  module.body = map_launches(module.body, [](Launch launch) {
    if (const std::optional<ThreadSpace> threads = ThreadSpace::of(launch.threads)) {
      RegisterDistributor distributor(*threads);
      Analyzer::Scope known = distributor.analyzer.enter(launch);
      launch.body = distributor.rewrite_stmt(launch.body);
    }
    return launch;
  });
}

} // namespace sylvite::ir
