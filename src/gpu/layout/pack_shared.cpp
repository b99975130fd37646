#include "gpu/layout/pack_shared.h"

#include <algorithm>
#include <limits>
#include <map>

#include "gpu/sync/roles.h"
#include "gpu/threads/host_maximum.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

constexpr int least_alignment = 16;
/// Far more than any GPU has, and small enough that sums of sizes fit an int32.
constexpr int64_t largest_size = 1 << 26;

/// Time is counted in barriers passed. Both ends are included.
struct Lifetime {
  int first = std::numeric_limits<int>::max(), last = -1;

  void include(int time) {
    first = std::min(first, time);
    last = std::max(last, time);
  }
  bool overlaps(const Lifetime &other) const { return first <= other.last && other.first <= last; }
};

struct Allocation {
  uint64_t id;
  std::string name;
  Expr bytes;
  int alignment;
  /// How many statements enclose it.
  size_t depth;
  Lifetime lifetime = {};
  Expr offset = {};
};

class SharedPacker {
public:
  SharedPacker(const Launch &launch, Analyzer &analyzer, Symbols &symbols)
      : launch_(launch), roles_(launch), analyzer_(analyzer), maximum_(symbols) {
    for (size_t axis = 3; axis-- > 0;) {
      enclosing_.emplace_back(For{launch.blocks[axis].variable, launch.blocks[axis].extent, LoopKind::Serial, {}});
    }
    measure(launch.body);
  }

  Stmt pack() {
    Launch launch = launch_;
    // An atomic update of a narrow element takes the whole word around it.
    launch.shared_bytes = Analyzer().simplify(ceil_div(place_variable_sizes(place_constant_sizes()), 4) * 4);
    launch.body = with_offsets(launch.body);
    std::vector<std::string> sizes;
    sizes.reserve(allocations_.size());
    for (const auto &[id, allocation] : allocations_) {
      sizes.push_back(as_int(allocation.bytes) ? concat(allocation.name, " (", allocation.bytes, " bytes)")
                                               : allocation.name);
    }
    launch.resource_summary += sizes.empty() ? "" : concat(" Shared memory holds ", join(sizes), '.');
    return maximum_.wrap(launch);
  }

private:
  void measure(const Stmt &s) {
    if (const auto *barrier = s.as<Barrier>(); barrier != nullptr && barrier->threads == 0) {
      time_++;
    }
    if (const auto *allocate = s.as<Allocate>(); allocate != nullptr && is_shared(allocate->array->memory)) {
      // Copies of a statement allocate the same Array, which has one place.
      const Lifetime so_far = allocations_[allocate->array->id].lifetime;
      allocations_[allocate->array->id] = {allocate->array->id, allocate->array->name,
                                           size_of(*allocate),  std::max(allocate->layout.alignment, least_alignment),
                                           enclosing_.size(),   so_far};
      // The producer runs ahead of the barriers that count the time.
      if (allocate->is_async || roles_.producer_reads(*allocate->array)) {
        allocations_[allocate->array->id].lifetime = {0, std::numeric_limits<int>::max()};
      }
    }
    for_each_own_access(s, [&](const MemoryAccess &access) {
      if (auto found = allocations_.find(access.place->entity->id); found != allocations_.end()) {
        found->second.lifetime.include(time_);
      }
    });
    int start = time_;
    Analyzer::Scope known = analyzer_.enter(s);
    enclosing_.push_back(as_host_sees(s));
    for_each_child(s, [&](const Stmt &child) { measure(child); });
    enclosing_.pop_back();
    // What a loop uses of storage from outside it, the next iteration may need too.
    if (s.kind() == StmtKind::For && time_ > start) {
      for (auto &[id, allocation] : allocations_) {
        if (allocation.depth < enclosing_.size() && allocation.lifetime.last >= start && is_open(id)) {
          allocation.lifetime.include(start);
          allocation.lifetime.include(time_);
        }
      }
    }
  }

  bool is_open(uint64_t id) const {
    const auto *allocate = enclosing_[allocations_.at(id).depth].as<Allocate>();
    return allocate != nullptr && allocate->array->id == id;
  }

  /// The first thing that a persistent block loads is its tile, which the host can loop over.
  Stmt as_host_sees(const Stmt &s) {
    const auto *let = s.as<Let>();
    if (!launch_.is_persistent || has_tile_ || let == nullptr || !let->value->reads_memory) {
      return s;
    }
    has_tile_ = true;
    return For{let->variable, Analyzer().bounds(let->value, {}).max + 1, LoopKind::Serial, {}};
  }

  Expr size_of(const Allocate &allocate) {
    Expr bytes = element_count(allocate.layout) * allocate.array->type.bytes();
    bytes = analyzer_.simplify(cast(Int(32), min(bytes, constant(Int(64), largest_size))));
    return as_int(bytes) ? bytes : min(maximum_.over(bytes, enclosing_), constant(Int(32), largest_size));
  }

  /// Largest first, each at the lowest offset that is free for all of its lifetime. Returns the end.
  int64_t place_constant_sizes() {
    std::vector<Allocation *> order;
    for (auto &[id, allocation] : allocations_) {
      if (as_int(allocation.bytes)) {
        order.push_back(&allocation);
      }
    }
    std::ranges::sort(order, {}, [](const Allocation *a) { return std::pair(-*as_int(a->bytes), a->id); });
    std::multimap<int64_t, const Allocation *> placed;
    int64_t end = 0;
    for (Allocation *allocation : order) {
      int64_t bytes = *as_int(allocation->bytes);
      int64_t offset = 0;
      for (const auto &[start, other] : placed) {
        if (allocation->lifetime.overlaps(other->lifetime) && start < offset + bytes) {
          offset = std::max(offset, round_up(start + *as_int(other->bytes), allocation->alignment));
        }
      }
      allocation->offset = constant(Int(32), std::min(offset, 8 * largest_size));
      placed.emplace(offset, allocation);
      end = std::max(end, offset + bytes);
    }
    return std::min(end, 8 * largest_size);
  }

  /// After the others, in bays whose occupants are never live together. Returns the end.
  Expr place_variable_sizes(int64_t start) {
    std::vector<std::vector<Allocation *>> bays;
    for (auto &[id, allocation] : allocations_) {
      if (as_int(allocation.bytes)) {
        continue;
      }
      const Lifetime &lifetime = allocation.lifetime;
      auto clashes = [&](const Allocation *other) { return other->lifetime.overlaps(lifetime); };
      auto bay =
          std::ranges::find_if(bays, [&](const auto &occupants) { return std::ranges::none_of(occupants, clashes); });
      (bay == bays.end() ? bays.emplace_back() : *bay).push_back(&allocation);
    }
    Expr end = constant(Int(32), start);
    for (const std::vector<Allocation *> &bay : bays) {
      int alignment = (*std::ranges::max_element(bay, {}, &Allocation::alignment))->alignment;
      Expr offset = Analyzer().simplify(ceil_div(min(end, constant(Int(32), 8 * largest_size)), alignment) * alignment);
      for (Allocation *allocation : bay) {
        allocation->offset = offset;
        end = max(end, offset + allocation->bytes);
      }
    }
    return end;
  }

  static int64_t round_up(int64_t value, int alignment) { return (value + alignment - 1) / alignment * alignment; }

  Stmt with_offsets(const Stmt &s) const {
    Stmt result = map_children(s, [&](const Stmt &child) { return with_offsets(child); });
    if (const auto *allocate = result.as<Allocate>(); allocate != nullptr && is_shared(allocate->array->memory)) {
      Allocate placed = *allocate;
      placed.offset = allocations_.at(allocate->array->id).offset;
      placed.packed_bytes = as_int(allocations_.at(allocate->array->id).bytes);
      return placed;
    }
    return result;
  }

  const Launch &launch_;
  Roles roles_;
  Analyzer &analyzer_;
  HostMaximum maximum_;
  bool has_tile_ = false;
  std::vector<Stmt> enclosing_;
  std::map<uint64_t, Allocation> allocations_;
  int time_ = 0;
};

} // namespace

void pack_shared(Module &module) {
  module.body = map_launches(module.body, [&](const Launch &launch) {
    Analyzer analyzer;
    return SharedPacker(launch, analyzer, module.program.symbols).pack();
  });
}

} // namespace sylvite::ir
