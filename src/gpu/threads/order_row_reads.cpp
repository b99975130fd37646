#include "gpu/threads/order_row_reads.h"

#include "gpu/sync/effects.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/storage/rows_in_place.h"

namespace sylvite::ir {

namespace {

class ReadOrder {
public:
  ReadOrder(const Array &input, const Array &output) : input_(input.id), output_(output.id) {}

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
    // A store to the output reads only the point that it replaces.
    if (const auto *store = s.as<Store>(); store == nullptr || store->target->entity->id != output_) {
      for_each_own_access(s,
                          [&](const MemoryAccess &access) { has_open_reads_ |= access.place->entity->id == input_; });
    }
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
  /// Whether a thread may have read the input since the last barrier.
  bool has_open_reads_ = false;
};

} // namespace

void order_row_reads(Module &module) {
  for (const BufferArgument &buffer : module.program.buffers) {
    const Array &input = *buffer.array;
    if (const Function *output =
            input.role == Array::Role::Input ? overwriter_of_rows(module.program, input) : nullptr) {
      module.body = map_launches(module.body, [&](Launch launch) {
        launch.body = ReadOrder(input, *output->arrays[0]).order(launch.body);
        return Stmt(std::move(launch));
      });
    }
  }
}

} // namespace sylvite::ir
