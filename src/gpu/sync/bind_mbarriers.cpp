#include "gpu/sync/bind_mbarriers.h"

#include <algorithm>
#include <map>

#include "gpu/instructions.h"
#include "gpu/threads/block_shape.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/program/limits.h"

namespace sylvite::ir {

namespace {

using Kind = Instruction::Kind;

constexpr int mbarrier_bytes = 8;
static_assert(limits::ring_slots <= 32, "each thread keeps the next parity of every slot in one word");
/// Warpgroups have the numbers from 1 up, and 0 is the whole block's.
constexpr int consumers_barrier = 15;
constexpr int registers_per_sm = 65536, most_registers = 240, producer_registers = 40;

/// The mbarriers of one Array.
struct Channel {
  int slots;
  bool is_ring, is_per_warpgroup, is_async;
  /// Where its full barriers start. Its empty ones follow them.
  int first = 0, count = 0;
};

class MbarrierBinder {
public:
  MbarrierBinder(const Launch &launch, Symbols &symbols)
      : launch_(launch), barriers_(symbols.array("mbarriers", UInt(64), Array::Role::Temporary, MemoryType::GPUShared)),
        parities_(symbols.array("parities", UInt(32), Array::Role::Temporary, MemoryType::Register)) {
    std::map<uint64_t, const Allocate *> allocates;
    visit(launch_.body, [&](const Stmt &s) {
      if (const auto *allocate = s.as<Allocate>()) {
        allocates[allocate->array->id] = allocate;
      } else if (const Instruction *fill = mark(s, Kind::BeginFill)) {
        add_channel(*allocates.at(fill->operands[0].value->entity->id));
      }
      return true;
    });
  }

  Launch bind() {
    if (channels_.empty()) {
      return launch_;
    }
    Stmt start = initialize();
    Stmt body = has_producer_ ? split_roles() : lower_marks(launch_.body);
    Allocate parities{parities_, {{{barrier_count_, 1}}}, block({start, body})};
    parities.is_thread_private = true;
    Expr offset = ceil_div(launch_.shared_bytes, mbarrier_bytes) * mbarrier_bytes;
    launch_.body = Allocate{barriers_, {{{barrier_count_, 1}}, mbarrier_bytes}, parities, offset};
    launch_.shared_bytes = offset + barrier_count_ * mbarrier_bytes;
    return launch_;
  }

private:
  static const Instruction *mark(const Stmt &s, Kind kind) {
    const auto *instruction = s.as<Instruction>();
    return instruction != nullptr && instruction->kind == kind ? instruction : nullptr;
  }

  int warpgroups() const { return static_cast<int>(as_int(launch_.threads[1].extent).value_or(0)); }
  const Expr &thread(size_t axis) const { return launch_.threads[axis].variable; }

  void add_channel(const Allocate &allocate) {
    const std::string &name = allocate.array->name;
    Channel channel{std::max(allocate.ring_slots, 1), allocate.ring_slots > 0, allocate.is_per_warpgroup,
                    allocate.is_async, barrier_count_};
    bool has_room = is_constant(launch_.threads[0].extent, warpgroup_size) &&
                    is_constant(launch_.threads[2].extent, 1) && warpgroups() > 0 &&
                    warpgroups() < most_threads / warpgroup_size;
    if (channel.is_async && (channel.is_per_warpgroup || !has_room)) {
      user_error(name, " is async(), which adds a warpgroup to the block. That needs a block of at most 7 warpgroups, ",
                 "from gpu_warpgroups, with ", name, " computed outside that loop.");
    }
    channel.count = channel.slots * (channel.is_per_warpgroup ? warpgroups() : 1);
    if (channels_.emplace(allocate.array->id, channel).second) {
      barrier_count_ += channel.count * (channel.is_async ? 2 : 1);
      has_producer_ = has_producer_ || channel.is_async;
    }
  }

  Expr parity_word(const Channel &channel, bool of_empty) const {
    return load(parities_, {channel.first + (of_empty ? channel.count : 0)});
  }

  Stmt initialize() const {
    std::vector<Stmt> barriers;
    std::vector<Stmt> steps;
    for (const auto &[id, channel] : channels_) {
      for (int i = 0; i < channel.count * (channel.is_async ? 2 : 1); i++) {
        int arrivals = i < channel.count ? 1 : warpgroups() * (warpgroup_size / warp_size);
        barriers.push_back(mbarrier_init(address(barriers_, {channel.first + i}), arrivals));
      }
      steps.emplace_back(Store{parity_word(channel, false), constant(UInt(32), 0)});
      // A wait for the phase before the first passes at once, so every slot starts out empty.
      steps.push_back(channel.is_async ? Store{parity_word(channel, true), constant(UInt(32), -1)} : Stmt());
    }
    barriers.push_back(proxy_fence());
    steps.emplace_back(If{thread(0) + thread(1) + thread(2) < 1, block(std::move(barriers))});
    steps.emplace_back(Barrier{});
    return block(std::move(steps));
  }

  Stmt lower_marks(const Stmt &s) const {
    const auto *instruction = s.as<Instruction>();
    if (instruction == nullptr || instruction->kind == Kind::Other) {
      return map_children(s, [&](const Stmt &child) { return lower_marks(child); });
    }
    const Expr &tile = instruction->operands[0].value;
    const Channel &channel = channels_.at(tile->entity->id);
    Expr slot = channel.is_ring ? tile->operands.back() : Expr(0);
    Expr index = slot + (channel.is_per_warpgroup ? thread(1) * channel.slots : Expr(0)) + channel.first;
    Expr full = address(barriers_, {index});
    Expr empty = address(barriers_, {index + channel.count});
    auto await = [&](const Expr &mbarrier, const Expr &word) {
      Expr place = cast(UInt(32), slot);
      Expr flipped = binary(Op::BitXor, word, binary(Op::ShiftLeft, constant(UInt(32), 1), place));
      return block(
          {mbarrier_wait(mbarrier, binary(Op::BitAnd, binary(Op::ShiftRight, word, place), 1)), Store{word, flipped}});
    };
    switch (instruction->kind) {
    case Kind::BeginFill:
      return block({channel.is_async ? await(empty, parity_word(channel, true)) : Stmt(),
                    mbarrier_arrive_expecting(full, instruction->operands[1].value)});
    case Kind::TileLoad:
      return with_mbarrier(*instruction, full);
    case Kind::AwaitFill:
      return await(full, parity_word(channel, false));
    default:
      return block({warp_barrier(), If{equal(thread(0) % warp_size, 0), mbarrier_arrive(empty)}});
    }
  }

  /// The statements that one thread issues for an `async()` load, if `s` is the If that elects it.
  Stmt async_fill(const Stmt &s) const {
    const auto *steps = s.kind() == StmtKind::If ? s.as<If>()->then_case.as<Block>() : nullptr;
    const Instruction *fill = steps != nullptr ? mark(steps->stmts[0], Kind::BeginFill) : nullptr;
    return fill != nullptr && channels_.at(fill->operands[0].value->entity->id).is_async ? s.as<If>()->then_case
                                                                                         : Stmt();
  }

  Stmt producer_part(const Stmt &s) const {
    if (Stmt fill = async_fill(s); fill.defined()) {
      return fill;
    }
    bool has_fills = false;
    Stmt result = map_children(s, [&](const Stmt &child) {
      Stmt part = producer_part(child);
      has_fills = has_fills || part.defined();
      return part;
    });
    if (const auto *allocate = result.as<Allocate>(); allocate != nullptr && !allocate->is_async) {
      return allocate->body;
    }
    return has_fills ? result : Stmt();
  }

  Stmt consumer_part(const Stmt &s) const {
    if (const auto *barrier = s.as<Barrier>(); barrier != nullptr && barrier->threads == 0) {
      return Barrier{consumers_barrier, warpgroups() * warpgroup_size};
    }
    return async_fill(s).defined() ? Stmt() : map_children(s, [&](const Stmt &child) { return consumer_part(child); });
  }

  Stmt split_roles() {
    int consumers = warpgroups();
    Stmt consumer = lower_marks(consumer_part(launch_.body));
    Stmt producer = If{thread(0) < 1, lower_marks(producer_part(launch_.body))};
    launch_.threads[1].extent = consumers + 1;
    launch_.blocks_per_sm = std::max(launch_.blocks_per_sm, 1);
    // Registers come in eights. The block starts with an even share, and the producer passes on what it does not need.
    int share = registers_per_sm / launch_.blocks_per_sm / (warpgroup_size * (consumers + 1)) / 8 * 8;
    int raised = std::min((share * (consumers + 1) - producer_registers) / consumers / 8 * 8, most_registers);
    if (raised > share) {
      consumer = block({set_register_count(raised, true), consumer});
      producer = block({set_register_count(producer_registers, false), producer});
    }
    return If{thread(1) < consumers, consumer, producer};
  }

  Launch launch_;
  ArrayRef barriers_, parities_;
  /// By the Array's id.
  std::map<uint64_t, Channel> channels_;
  int barrier_count_ = 0;
  bool has_producer_ = false;
};

} // namespace

void bind_mbarriers(Module &module) {
  module.body = map_launches(
      module.body, [&](const Launch &launch) { return MbarrierBinder(launch, module.program.symbols).bind(); });
}

} // namespace sylvite::ir
