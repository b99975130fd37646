#include "gpu/sync/order_in_place_reads.h"

#include "gpu/sync/effects.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/storage/in_place.h"
#include "lower/storage/rows_in_place.h"

namespace sylvite::ir {

namespace {

/// The output, and the Arrays whose values reach it or steer the kernel.
ArraySet sources_of(const Array &output, const Stmt &kernel) {
  ArraySet sources{output.id};
  const auto add_reads = [&](const auto &self, const Stmt &s) -> void {
    ArraySet read, written;
    for_each_own_access(
        s, [&](const MemoryAccess &access) { (access.writes ? written : read).insert(access.place->entity->id); });
    if (written.empty() || std::ranges::any_of(written, [&](uint64_t id) { return sources.contains(id); })) {
      sources.merge(read);
    }
    for_each_child(s, [&](const Stmt &child) { self(self, child); });
  };
  for (size_t known = 0; known < sources.size();) {
    known = sources.size();
    add_reads(add_reads, kernel);
  }
  return sources;
}

class ReadOrder {
public:
  /// What is read on the way to an Array of `ordered` needs no barrier of its own.
  ReadOrder(const Array &input, const Array &output, ArraySet ordered)
      : input_(input.id), output_(output.id), ordered_(std::move(ordered)) {}

  Stmt order(const Stmt &s) {
    if (const auto *barrier = s.as<Barrier>()) {
      has_open_reads_ = has_open_reads_ && barrier->is_elided;
      return s;
    }
    if (const auto *sequence = s.as<Block>()) {
      std::vector<Stmt> steps;
      for (const Stmt &step : sequence->stmts) {
        // Fusion left a barrier between any two stages that different threads run.
        const auto *before = steps.empty() ? nullptr : steps.back().as<Barrier>();
        if (has_open_reads_ && before != nullptr && arrays_written(step).contains(output_)) {
          Barrier kept = *before;
          kept.is_elided = has_open_reads_ = false;
          steps.back() = kept;
        }
        steps.push_back(order(step));
      }
      return block(std::move(steps));
    }
    bool reads_input = false, is_ordered = false;
    for_each_own_access(s, [&](const MemoryAccess &access) {
      reads_input |= access.place->entity->id == input_;
      is_ordered |= access.writes && ordered_.contains(access.place->entity->id);
    });
    has_open_reads_ |= reads_input && !is_ordered;
    const bool had_open_reads = has_open_reads_, may_skip = s.kind() == StmtKind::For || s.kind() == StmtKind::If;
    bool is_left_open = may_skip && had_open_reads;
    Stmt result = map_children(s, [&](const Stmt &child) {
      has_open_reads_ = had_open_reads;
      Stmt ordered = order(child);
      is_left_open = is_left_open || has_open_reads_;
      return ordered;
    });
    has_open_reads_ = has_open_reads_ || is_left_open;
    return result;
  }

private:
  uint64_t input_, output_;
  ArraySet ordered_;
  /// Whether a thread may have read the input since the last barrier.
  bool has_open_reads_ = false;
};

} // namespace

void order_in_place_reads(Module &module) {
  if (!contains(module.body, StmtKind::Barrier)) {
    return;
  }
  const InPlace in_place(module.program);
  for (const BufferArgument &read : module.program.buffers) {
    for (const BufferArgument &written : module.program.buffers) {
      const Array &input = *read.array, &output = *written.array;
      if (!in_place.allows(output, input)) {
        continue;
      }
      // A point's own value orders the read that it came from. That leaves out the rest of a row, and unused values.
      const bool reads_rows = overwriter_of_rows(module.program, input) != nullptr;
      module.body = map_launches(module.body, [&](Launch launch) {
        launch.body = ReadOrder(input, output, reads_rows ? ArraySet{output.id} : sources_of(output, launch.body))
                          .order(launch.body);
        return Stmt(std::move(launch));
      });
    }
  }
}

} // namespace sylvite::ir
