#include "gpu/sync/bind_mbarriers.h"

#include <algorithm>
#include <map>

#include "gpu/instructions.h"
#include "gpu/sync/bind_claims.h"
#include "gpu/sync/roles.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/program/limits.h"
#include "lang/schedule/gpu_sizes.h"
#include "tables/generations.h"

namespace sylvite::ir {

namespace {

constexpr int mbarrier_bytes = 8;
static_assert(limits::ring_slots <= 32, "each thread keeps a bit for every slot in one word");
/// Warpgroups have the numbers from 1 up, and 0 is the whole block's.
constexpr int both_roles_barrier = 14, consumers_barrier = 15;
constexpr int most_registers = 240, fewest_producer_registers = 32;

/// The mbarriers of one Array.
struct Channel {
  int slots;
  bool is_ring, is_per_warpgroup, is_async;
  /// Words of each thread, with a bit for each slot: the parity of its latest fill, and whether that has yet to be
  /// released. So it does no harm to await or release a slot twice, or one that was never filled.
  Expr parities, held;
  /// Channels share those words. This is the bit of the first slot.
  int first_bit;
  /// Where its full barriers start. Its empty ones follow them.
  int first = 0, count = 0;
};

Stmt without_elided_barriers(const Stmt &s) {
  const auto *barrier = s.as<Barrier>();
  return barrier != nullptr && barrier->is_elided
             ? Stmt()
             : map_children(s, [](const Stmt &child) { return without_elided_barriers(child); });
}

class MbarrierBinder {
public:
  MbarrierBinder(const Launch &launch, Module &module)
      : launch_(launch), gpu_(generation_of(module.target)), roles_(launch),
        barriers_(module.program.symbols.array("mbarriers", UInt(64), Array::Role::Temporary, MemoryType::GPUShared)),
        words_(module.program.symbols.array("slot_bits", UInt(32), Array::Role::Temporary, MemoryType::Register)) {
    launch_.body = without_elided_barriers(launch_.body);
    std::map<uint64_t, const Allocate *> allocates;
    visit(launch_.body, [&](const Stmt &s) {
      if (const auto *allocate = s.as<Allocate>()) {
        allocates[allocate->array->id] = allocate;
      } else if (const auto *fill = s.as<Instruction>(); fill != nullptr && fill->kind == Mark::BeginFill) {
        add_channel(*allocates.at(fill->operands[0].value->entity->id));
        issuers_.insert(fill->operands[2].value);
      }
      return true;
    });
  }

  Launch bind() {
    if (channels_.empty()) {
      return launch_;
    }
    Stmt start = initialize();
    Stmt body = roles_.has_producer() ? split_roles() : lower_marks(launch_.body, false);
    Allocate words{words_, {{{(bits_ + 31) / 32 * 2, 1}}}, block({start, body})};
    words.is_thread_private = true;
    Expr offset = ceil_div(launch_.shared_bytes, mbarrier_bytes) * mbarrier_bytes;
    launch_.body = Allocate{barriers_, {{{barrier_count_, 1}}, mbarrier_bytes}, words, offset};
    launch_.shared_bytes = offset + barrier_count_ * mbarrier_bytes;
    return launch_;
  }

  int producer_threads() const { return producer_threads_; }

private:
  using Mark = Instruction::Kind;

  int warpgroups() const { return static_cast<int>(as_int(launch_.threads[1].extent).value_or(0)); }
  const Expr &thread(size_t axis) const { return launch_.threads[axis].variable; }

  void add_channel(const Allocate &allocate) {
    if (channels_.contains(allocate.array->id)) {
      return;
    }
    const int slots = std::max(allocate.ring_slots, 1);
    bits_ = bits_ % 32 + slots > 32 ? (bits_ / 32 + 1) * 32 : bits_;
    Channel channel{slots,
                    allocate.ring_slots > 0,
                    allocate.is_per_warpgroup,
                    allocate.is_async,
                    load(words_, {bits_ / 32 * 2}),
                    load(words_, {bits_ / 32 * 2 + 1}),
                    bits_ % 32,
                    barrier_count_};
    bits_ += slots;
    channel.count = channel.slots * (channel.is_per_warpgroup ? warpgroups() : 1);
    channels_.emplace(allocate.array->id, channel);
    barrier_count_ += channel.count * (channel.is_async ? 2 : 1);
  }

  Stmt initialize() const {
    std::vector<Stmt> barriers;
    std::vector<Stmt> steps;
    for (const auto &[id, channel] : channels_) {
      for (int i = 0; i < channel.count * (channel.is_async ? 2 : 1); i++) {
        int arrivals = i < channel.count ? 1 : warpgroups() * (warpgroup_size / warp_size);
        barriers.push_back(mbarrier_init(address(barriers_, {channel.first + i}), arrivals));
      }
      // A wait for the phase before the first passes at once.
      steps.emplace_back(Store{channel.parities, constant(UInt(32), -1)});
      steps.push_back(channel.is_async ? Store{channel.held, constant(UInt(32), 0)} : Stmt());
    }
    barriers.push_back(proxy_fence(MemoryType::GPUShared));
    steps.emplace_back(If{thread(0) + thread(1) + thread(2) < 1, block(std::move(barriers))});
    steps.emplace_back(Barrier{});
    return block(std::move(steps));
  }

  Stmt lower_marks(const Stmt &s, bool is_producer) const {
    if (const auto *barrier = s.as<Barrier>(); barrier != nullptr && barrier->threads == 0 && roles_.has_producer()) {
      const int consumers = warpgroups() * warpgroup_size;
      return barrier->includes_producer ? Barrier{both_roles_barrier, consumers + warp_size}
                                        : Barrier{consumers_barrier, consumers};
    }
    if (const auto *fill = s.as<Produce>(); fill != nullptr && channels_.contains(fill->arrays[0]->id)) {
      return lower_marks(fill->body, is_producer);
    }
    const auto *mark = s.as<Instruction>();
    if (mark == nullptr || mark->kind < Mark::BeginFill || mark->kind > Mark::ReleaseSlot) {
      const Stmt result = map_children(s, [&](const Stmt &child) { return lower_marks(child, is_producer); });
      return result.as<Block>() != nullptr ? join_fills(*result.as<Block>()) : result;
    }
    const Expr &tile = mark->operands[0].value;
    const Channel &channel = channels_.at(tile->entity->id);
    const Expr slot = channel.is_ring ? tile->operands.back() : Expr(0);
    const Expr index = slot + (channel.is_per_warpgroup ? thread(1) * channel.slots : Expr(0)) + channel.first;
    const Expr full = address(barriers_, {index}), empty = address(barriers_, {index + channel.count});
    const Expr place = cast(UInt(32), slot + channel.first_bit);
    const Expr bit = binary(Op::ShiftLeft, constant(UInt(32), 1), place);
    const Expr parity = binary(Op::BitAnd, binary(Op::ShiftRight, channel.parities, place), 1);
    switch (mark->kind) {
    case Mark::BeginFill: {
      const Stmt flip = Store{channel.parities, binary(Op::BitXor, channel.parities, bit)};
      if (channel.is_async && !is_producer) {
        return block({flip, Store{channel.held, binary(Op::BitOr, channel.held, bit)}});
      }
      const Stmt await_release = is_producer ? mbarrier_wait(empty, binary(Op::BitXor, parity, 1)) : Stmt();
      return block({flip, If{mark->operands[2].value,
                             block({await_release, mbarrier_arrive_expecting(full, mark->operands[1].value)})}});
    }
    case Mark::TileLoad:
      return with_mbarrier(*mark, full, gpu_.has(Generation::BlockTensorLoads));
    case Mark::AwaitFill:
      return mbarrier_wait(full, parity);
    default: {
      const Expr held = binary(Op::BitAnd, channel.held, bit);
      return block({warp_barrier(), If{not_equal(held, 0) && equal(thread(0) % warp_size, 0), mbarrier_arrive(empty)},
                    Store{channel.held, binary(Op::BitXor, channel.held, held)}});
    }
    }
  }

  /// Puts fills that follow each other under one branch, after all their flips, so that they share their arithmetic.
  Stmt join_fills(const Block &steps) const {
    std::vector<Stmt> result;
    for (const Stmt &step : steps.stmts) {
      const If *last = result.empty() ? nullptr : result.back().as<If>();
      const auto *flip = step.as<Store>();
      const auto *next = step.as<If>();
      const bool follows_fill = last != nullptr && issuers_.contains(last->condition) && !last->else_case.defined() &&
                                !contains(result.back(), StmtKind::Store);
      if (follows_fill && flip != nullptr && flip->target.array() == words_) {
        result.insert(result.end() - 1, step);
      } else if (follows_fill && next != nullptr && next->condition == last->condition && !next->else_case.defined()) {
        result.back() = If{last->condition, block({last->then_case, next->then_case})};
      } else {
        result.push_back(step);
      }
    }
    return block(std::move(result));
  }

  Stmt split_roles() {
    const int consumers = warpgroups();
    Stmt consumer = lower_marks(roles_.consumer_part(launch_.body), false);
    // Its first thread takes the place of the consumers' first, which would have started the loads. One thread is
    // enough, but only a whole warp can meet at a barrier.
    Stmt producer = substitute(lower_marks(roles_.producer_part(launch_.body), true), {{thread(1), 0}});
    producer_threads_ = contains(producer, StmtKind::Barrier) ? warp_size : 1;
    producer = If{thread(0) < producer_threads_, producer};
    launch_.threads[1].extent = consumers + 1;
    launch_.blocks_per_sm = std::max(launch_.blocks_per_sm, 1);
    // Registers come in eights. The block starts with an even share, and the producer passes on what it does not need.
    // Under a cap that is below that share the block starts with less, and nobody may have more.
    const int share = Generation::registers_per_sm / launch_.blocks_per_sm / (warpgroup_size * (consumers + 1)) / 8 * 8;
    const int cap = launch_.max_registers > 0 ? std::min(launch_.max_registers, most_registers) : most_registers;
    const int raised = std::min((share * (consumers + 1) - fewest_producer_registers) / consumers, cap) / 8 * 8;
    const int producer_registers =
        std::min(share * (consumers + 1) - raised * consumers, fewest_producer_registers + 8);
    if (raised > share && gpu_.has(Generation::RegisterHandover)) {
      consumer = block({set_register_count(raised, true), consumer});
      producer = block({set_register_count(producer_registers, false), producer});
    }
    return If{thread(1) < consumers, consumer, producer};
  }

  Launch launch_;
  const Generation &gpu_;
  Roles roles_;
  ArrayRef barriers_, words_;
  /// By the Array's id.
  std::map<uint64_t, Channel> channels_;
  /// The conditions that pick the threads that start loads.
  ExprSet issuers_;
  int barrier_count_ = 0, bits_ = 0, producer_threads_ = 0;
};

} // namespace

void bind_mbarriers(Module &module) {
  module.body = map_launches(module.body, [&](const Launch &launch) {
    MbarrierBinder binder(launch, module);
    const Launch bound = binder.bind();
    return bound.is_persistent ? bind_claims(bound, binder.producer_threads(), module.program.symbols) : bound;
  });
}

} // namespace sylvite::ir
