#include "gpu/sync/bind_claims.h"

#include "gpu/instructions.h"
#include "gpu/threads/shuffles.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

namespace {

class ClaimBinder {
public:
  ClaimBinder(const Launch &launch, int producer_threads, Symbols &symbols)
      : launch_(launch), producer_threads_(producer_threads), symbols_(symbols),
        mailbox_(symbols.array("next_tile", Int(32), Array::Role::Temporary, MemoryType::GPUShared)),
        barriers_(symbols.array("next_tile.mbarriers", UInt(64), Array::Role::Temporary, MemoryType::GPUShared)) {}

  Launch bind() {
    launch_.body = lower(launch_.body);
    if (producer_threads_ > 0) {
      const int readers = static_cast<int>(*as_int(launch_.threads[1].extent) - 1) * warpgroup_size + producer_threads_;
      const Stmt start = If{is_first_thread(), block({mbarrier_init(full(), 1), mbarrier_init(empty(), readers)})};
      launch_.body = block({start, Barrier{}, launch_.body});
      allocate_pair(barriers_);
    }
    allocate_pair(mailbox_);
    return launch_;
  }

private:
  const Expr &thread(size_t axis) const { return launch_.threads[axis].variable; }
  Expr is_first_thread() const { return thread(0) + thread(1) + thread(2) < 1; }
  Expr full() const { return address(barriers_, {0}); }
  Expr empty() const { return address(barriers_, {1}); }

  void allocate_pair(const ArrayRef &array) {
    const int bytes = array->type.bytes();
    const Expr offset = ceil_div(launch_.shared_bytes, bytes) * bytes;
    launch_.body = Allocate{array, {{{2, 1}}, bytes}, launch_.body, offset};
    launch_.shared_bytes = offset + 2 * bytes;
  }

  Stmt lower(const Stmt &s) {
    const std::optional<TileClaim> claim = as_claim(s);
    if (!claim) {
      return map_children(s, [&](const Stmt &child) { return lower(child); });
    }
    const auto &[result, counter, turn, tiles] = *claim;
    const Launch::Axis &blocks = launch_.blocks[0];
    // The sum may pass what an int32 holds.
    const Expr next = min(result, tiles - blocks.extent) + blocks.extent;
    const Stmt ask =
        If{turn < 1, Store{result, blocks.variable}, block({count_up(result, counter), Store{result, next}})};
    return block({producer_threads_ > 0 ? from_producer(*claim, ask) : from_first_thread(*claim, ask),
                  leave_loop(result >= tiles)});
  }

  /// With two slots, one barrier both publishes this tile and frees the slot of the next.
  Stmt from_first_thread(const TileClaim &claim, const Stmt &ask) const {
    const Expr slot = load(mailbox_, {claim.turn % 2});
    return block(
        {If{is_first_thread(), block({ask, Store{slot, claim.result}})}, Barrier{}, Store{claim.result, slot}});
  }

  Stmt from_producer(const TileClaim &claim, const Stmt &ask) {
    const Expr slot = load(mailbox_, {0}), is_producer = thread(1) >= launch_.threads[1].extent - 1;
    const auto parity = [&](int ahead) { return cast(UInt(32), (claim.turn + ahead) % 2); };
    const Stmt post =
        block({ask, mbarrier_wait(empty(), parity(1)), Store{slot, claim.result}, mbarrier_arrive(full())});
    // From a shuffle ptxas learns that the tile is the same in all lanes.
    std::vector<Shuffle> shuffles;
    const Stmt share = Store{claim.result, shuffled(claim.result, 0, symbols_, shuffles)};
    return block({If{is_producer && thread(0) < 1, post}, mbarrier_wait(full(), parity(0)), Store{claim.result, slot},
                  mbarrier_arrive(empty()), If{!is_producer, after_shuffles(shuffles, share)}});
  }

  Launch launch_;
  int producer_threads_;
  Symbols &symbols_;
  ArrayRef mailbox_, barriers_;
};

} // namespace

Launch bind_claims(const Launch &launch, int producer_threads, Symbols &symbols) {
  return ClaimBinder(launch, producer_threads, symbols).bind();
}

} // namespace sylvite::ir
