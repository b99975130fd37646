#include "codegen/kernel/describe_kernel.h"

#include <algorithm>

#include "gpu/layout/merge_accesses.h"
#include "gpu/sync/effects.h"
#include "gpu/threads/block_shape.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// Unrolling and partitioning repeat an allocation, so a Func is listed with its largest.
void note_storage(std::vector<KernelReport::Storage> &list, const Allocate &allocate, Analyzer &analyzer) {
  const Array &array = *allocate.array;
  const std::optional<int64_t> bytes = as_int(analyzer.simplify(element_count(allocate.layout) * array.type.bytes()));
  const auto known = std::ranges::find(list, array.name, &KernelReport::Storage::func);
  if (known == list.end()) {
    list.push_back({array.name, bytes});
  } else {
    known->bytes = known->bytes && bytes ? std::max(known->bytes, bytes) : std::nullopt;
  }
}

void note_access(std::vector<KernelReport::Access> &list, const MemoryAccess &access, const Generation &gpu) {
  const Expr &place = access.place;
  if (place.op() != Op::Load || place.array()->memory != MemoryType::Global) {
    return;
  }
  const int bytes = place.type().bytes() * place.type().lanes();
  const char *reason = bytes == widest_access_bytes ? ""
                       : access.is_atomic && bytes >= widest_atomic_bytes(place.type(), gpu)
                           ? "the GPU has no wider atomic"
                       : place[0]->reads_memory                         ? "its index is loaded"
                       : place->payload <= static_cast<uint64_t>(bytes) ? "its address may not be aligned for more"
                                                                        : "no neighbour is used beside it";
  const auto known = std::ranges::find_if(list, [&](const KernelReport::Access &other) {
    return other.array == place->entity->name && other.writes == access.writes;
  });
  if (known == list.end() || known->bytes < bytes) {
    (known == list.end() ? list.emplace_back() : *known) =
        KernelReport::Access{place->entity->name, access.writes, bytes, reason};
  }
}

int register_limit(const Launch &launch, int64_t threads) {
  // Each quarter of a multiprocessor has 16,384 registers, which a warp's threads take 8 at a time.
  const int64_t warps = (std::clamp<int64_t>(threads, 1, 1024) + 31) / 32 * std::max(launch.blocks_per_sm, 1);
  const int64_t share = 16384 / 32 / ((warps + 3) / 4) / 8 * 8;
  return static_cast<int>(std::min<int64_t>(share, launch.max_registers > 0 ? launch.max_registers : 255));
}

} // namespace

KernelReport describe_kernel(const Launch &launch, const std::string &entry, const Generation &gpu,
                             Analyzer &analyzer) {
  KernelReport report;
  report.name = entry;
  report.stage = launch.name;
  report.shared_bytes = as_int(launch.shared_bytes);
  int64_t most_threads = 1;
  bool is_constant_block = true;
  for (size_t axis = 0; axis < 3; axis++) {
    const Expr &extent = launch.threads[axis].extent;
    report.grid[axis] = concat(launch.blocks[axis].extent);
    report.block[axis] = concat(extent);
    most_threads *= std::clamp<int64_t>(analyzer.range(extent).max.value_or(1024), 1, 1 << 20);
    is_constant_block = is_constant_block && as_int(extent);
  }
  report.threads = is_constant_block ? std::optional(most_threads) : std::nullopt;
  report.register_limit = register_limit(launch, most_threads);
  visit(launch.body, [&](const Stmt &s) {
    report.barriers += s.kind() == StmtKind::Barrier ? 1 : 0;
    if (const auto *allocate = s.as<Allocate>()) {
      if (is_shared(allocate->array->memory)) {
        note_storage(report.shared_storage, *allocate, analyzer);
      } else if (allocate->array->memory == MemoryType::Register) {
        note_storage(report.register_storage, *allocate, analyzer);
      }
    }
    return true;
  });
  for_each_access(launch.body, [&](const MemoryAccess &access) { note_access(report.accesses, access, gpu); });
  return report;
}

} // namespace sylvite::ir
