#include "compile/passes.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "codegen/common/stopwatch.h"
#include "gpu/copy/inline_ring_lets.h"
#include "gpu/copy/lower_copies.h"
#include "gpu/copy/lower_tensor_copies.h"
#include "gpu/copy/pipeline_rings.h"
#include "gpu/copy/realign_copies.h"
#include "gpu/copy/spread_copies.h"
#include "gpu/layout/add_dense_versions.h"
#include "gpu/layout/distribute_registers.h"
#include "gpu/layout/load_early.h"
#include "gpu/layout/merge_accesses.h"
#include "gpu/layout/pack_shared.h"
#include "gpu/layout/scalarize_registers.h"
#include "gpu/layout/swizzle.h"
#include "gpu/layout/unroll_register_loops.h"
#include "gpu/matmul/lower_tile_matmuls.h"
#include "gpu/matmul/overlap_products.h"
#include "gpu/matmul/separate_partial_sums.h"
#include "gpu/matmul/share_mask_distances.h"
#include "gpu/sync/bind_mbarriers.h"
#include "gpu/sync/elide_barriers.h"
#include "gpu/sync/order_in_place_reads.h"
#include "gpu/sync/place_waits.h"
#include "gpu/sync/roles.h"
#include "gpu/sync/verify_kernels.h"
#include "gpu/threads/evaluate_on_host.h"
#include "gpu/threads/fuse_thread_loops.h"
#include "gpu/threads/persistent_blocks.h"
#include "gpu/threads/report_requirements.h"
#include "gpu/threads/skip_idle_threads.h"
#include "gpu/threads/unswitch_loops.h"
#include "lower/host/check_arguments.h"
#include "lower/host/check_promises.h"
#include "lower/host/entry_values.h"
#include "lower/host/extern_stages.h"
#include "lower/host/fork_tasks.h"
#include "lower/host/hoist_pure_calls.h"
#include "lower/host/memoize.h"
#include "lower/host/place_unscheduled.h"
#include "lower/host/require_positive_factors.h"
#include "lower/host/saturate_limits.h"
#include "lower/host/target_queries.h"
#include "lower/host/trace_funcs.h"
#include "lower/loops/partition_loops.h"
#include "lower/loops/unroll_loops.h"
#include "lower/loops/vectorize_loops.h"
#include "lower/nest/bound_indices.h"
#include "lower/nest/build_loop_nests.h"
#include "lower/nest/fuse_exponentials.h"
#include "lower/nest/inline_functions.h"
#include "lower/nest/mark_data.h"
#include "lower/nest/pin_floats.h"
#include "lower/nest/settle_choices.h"
#include "lower/storage/flatten.h"
#include "lower/storage/fold_storage.h"
#include "lower/storage/size_storage.h"
#include "lower/verify_module.h"

namespace sylvite::ir {

namespace {

struct Pass {
  const char *name;
  void (*run)(Module &);
};

constexpr Pass passes[] = {
    // From the algorithm to loops over sized storage.
    {"resolve_target_queries", resolve_target_queries},
    {"check_promises", check_promises},
    {"find_memo_keys", find_memo_keys},
    {"load_reduction_bounds", load_reduction_bounds},
    {"pin_floats", pin_floats},
    {"require_positive_factors", require_positive_factors},
    {"place_extern_stages", place_extern_stages},
    {"inline_functions", inline_functions},
    {"fuse_exponentials", fuse_exponentials},
    {"settle_choices", settle_choices},
    {"place_unscheduled", place_unscheduled},
    {"saturate_limits", saturate_limits},
    {"bound_indices", bound_indices},
    {"mark_data", mark_data},
    {"settle_constant_choices", settle_constant_choices},
    {"build_loop_nests", build_loop_nests},
    {"trace_funcs", trace_funcs},
    {"fold_storage", fold_storage},
    {"size_storage", size_storage},
    {"fork_tasks", fork_tasks},
    // From GPU loops to synchronized kernels. These need loops and coordinates.
    {"inline_ring_lets", inline_ring_lets},
    {"separate_partial_sums", separate_partial_sums},
    {"lower_tile_matmuls", lower_tile_matmuls},
    {"fuse_thread_loops", fuse_thread_loops},
    {"realign_copies", realign_copies},
    {"spread_copies", spread_copies},
    {"lower_tensor_copies", lower_tensor_copies},
    {"lower_copies", lower_copies},
    {"make_blocks_persistent", make_blocks_persistent},
    {"pipeline_rings", pipeline_rings},
    {"overlap_products", overlap_products},
    {"assign_roles", assign_roles},
    {"pack_shared", pack_shared},
    {"place_waits", place_waits},
    {"elide_barriers", elide_barriers},
    {"order_in_place_reads", order_in_place_reads},
    {"verify_kernels", verify_kernels},
    {"resolve_ring_slots", resolve_ring_slots},
    {"bind_mbarriers", bind_mbarriers},
    {"distribute_registers", distribute_registers},
    {"apply_swizzles", apply_swizzles},
    // From loops to straight-line code over addresses.
    {"report_requirements", report_requirements},
    {"check_arguments", check_arguments},
    {"hoist_pure_calls", hoist_pure_calls},
    {"unroll_register_loops", unroll_register_loops},
    {"skip_idle_threads", skip_idle_threads},
    {"add_dense_versions", add_dense_versions},
    {"partition_loops", partition_loops},
    {"unswitch_loops", unswitch_loops},
    {"unroll_loops", unroll_loops},
    {"scalarize_registers", scalarize_registers},
    {"load_early", load_early},
    {"vectorize_loops", vectorize_loops},
    {"flatten", flatten},
    {"merge_accesses", merge_accesses},
    {"evaluate_on_host", evaluate_on_host},
    {"share_mask_distances", share_mask_distances},
};

} // namespace

Module lower(Program program, const Target &target, std::vector<PassTime> *times, const std::string &last_pass) {
  const char *verifies = std::getenv("SYLVITE_VERIFY");
  Module module;
  module.program = std::move(program);
  module.target = target;
  for (const Pass &pass : passes) {
    Stopwatch stopwatch;
    pass.run(module);
    if (times != nullptr) {
      times->push_back({pass.name, stopwatch.lap()});
    }
    if (verifies != nullptr && std::strcmp(verifies, "1") == 0) {
      verify(module);
    }
    if (last_pass == pass.name) {
      break;
    }
  }
  return module;
}

void finish_lowering(Module &module, const std::string &last_pass) {
  const Pass *last = std::ranges::find(passes, last_pass, &Pass::name);
  internal_check(last != std::end(passes), "there is no pass called ", last_pass);
  std::for_each(last + 1, std::end(passes), [&](const Pass &pass) { pass.run(module); });
}

} // namespace sylvite::ir
