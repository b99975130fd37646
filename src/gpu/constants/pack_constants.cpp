#include "gpu/constants/pack_constants.h"

#include <algorithm>
#include <set>

#include <fnmatch.h>

#include "gpu/constants/choose_tables.h"
#include "gpu/constants/known_buffers.h"
#include "ir/c_string.h"
#include "ir/support.h"

namespace sylvite::ir {

namespace {

constexpr int widest_alignment = 16;

bool matches(const std::string &pattern, const Table &table) {
  for (const std::string &name : {table.array->name, table.pipeline + "/" + table.array->name}) {
    if (pattern == name || fnmatch(as_c_string(pattern).c_str(), as_c_string(name).c_str(), 0) == 0) {
      return true;
    }
  }
  return false;
}

bool are_known(const Table &a, const Table &b) {
  return a.known != nullptr && b.known != nullptr;
}

/// Tables that are stored once, or not at all.
struct TableGroup {
  std::vector<const Table *> members;
  /// Auto if nobody has asked and it could be placed.
  MemoryType wanted = MemoryType::Auto;
  std::string reason = {};
  int slot = -1;
  std::optional<int64_t> offset = {};

  const Table &first() const { return *members[0]; }
  const std::string &name() const { return first().array->name; }
  int alignment() const { return std::ranges::max(members, {}, &Table::alignment)->alignment; }
  /// With room to keep the first element aligned, wherever in the span that is.
  std::optional<int64_t> bytes() const {
    const Table &table = first();
    int slack = table.starts_at_origin ? 0 : alignment() - table.array->type.bytes();
    return table.bytes ? std::optional(std::max<int64_t>(*table.bytes + slack, 1)) : std::nullopt;
  }
  /// The first of the members' texts that is not empty.
  std::string any(std::string Table::*text) const {
    auto found = std::ranges::find_if(members, [&](const Table *table) { return !(table->*text).empty(); });
    return found == members.end() ? "" : (*found)->*text;
  }
};

class Packer {
public:
  explicit Packer(const PackRequest &request) : request_(request), placement_(request.placement) {}

  Bank pack() {
    check_options();
    for (const Table &table : request_.tables) {
      groups_.push_back({{&table}});
    }
    merge([](const TableGroup &a, const TableGroup &b) {
      return are_known(a.first(), b.first()) && are_one_buffer(*a.first().known, *b.first().known);
    });
    for (TableGroup &group : groups_) {
      decide(group);
    }
    merge([&](const TableGroup &a, const TableGroup &b) {
      return is_final(a) && is_final(b) && are_interchangeable(a, b);
    });
    place_linked();
    // Equal tables that may yet change are worth the risk of a failed call only if there is no other way.
    if (end_of_requests() > constant_bank_bytes) {
      merge([](const TableGroup &a, const TableGroup &b) {
        return a.wanted == MemoryType::Constant && are_interchangeable(a, b);
      });
    }
    place_requests();
    if (!place_pooled()) {
      place_automatically();
    }
    warn_of_unmatched_names();
    finish();
    return std::move(bank_);
  }

private:
  void check_options() const {
    if (placement_.strategy == PlacementStrategy::ProfileGuided && placement_.profile.empty()) {
      user_error("Profile-guided placement needs a profile. Write one with count_reads and write_profile().");
    }
    bool is_custom = placement_.strategy == PlacementStrategy::Custom;
    if (is_custom != static_cast<bool>(placement_.choose)) {
      user_error("PlacementStrategy::Custom and Placement::choose go together. Set both or neither.");
    }
    if (!placement_.profile.empty() && !is_custom && placement_.strategy != PlacementStrategy::ProfileGuided) {
      user_error("The profile ", placement_.profile,
                 " is given, but only profile-guided and custom placement use one.");
    }
    for (const auto &[rule, source] : request_.rules) {
      if (rule.memory != MemoryType::Constant && rule.memory != MemoryType::Global) {
        user_error("The placement rule for ", rule.pattern, " names ", rule.memory, ". Use Constant or Global.");
      }
    }
  }

  void merge(Callback<bool(const TableGroup &, const TableGroup &)> belong_together) {
    std::vector<TableGroup> merged;
    for (TableGroup &group : groups_) {
      auto home =
          std::ranges::find_if(merged, [&](const TableGroup &earlier) { return belong_together(earlier, group); });
      if (home == merged.end()) {
        merged.push_back(std::move(group));
      } else {
        home->members.insert(home->members.end(), group.members.begin(), group.members.end());
      }
    }
    groups_ = std::move(merged);
  }

  bool is_final(const Table &table) const {
    return table.request.is_immutable || (request_.is_ahead_of_time && table.known != nullptr);
  }
  bool is_final(const TableGroup &group) const {
    return std::ranges::all_of(group.members, [&](const Table *table) { return is_final(*table); });
  }

  static bool are_interchangeable(const TableGroup &a, const TableGroup &b) {
    return a.wanted != MemoryType::Global && a.wanted == b.wanted && are_known(a.first(), b.first()) &&
           have_equal_contents(*a.first().known, *b.first().known);
  }

  /// What the schedules and then the rules say.
  void decide(TableGroup &group) {
    for (const Table *table : group.members) {
      if (table->request.memory != MemoryType::Auto && group.wanted != MemoryType::Constant) {
        group.wanted = table->request.memory;
        group.reason = concat("store_in(", group.wanted, ")");
      }
    }
    for (const auto &[rule, source] : request_.rules) {
      if (std::ranges::any_of(group.members, [&](const Table *table) { return matches(rule.pattern, *table); })) {
        group.wanted = rule.memory;
        group.reason = concat("forced by \"", rule.pattern, "\" (", source, ")");
      }
    }
    const std::string obstacle = group.any(&Table::obstacle), stage = group.any(&Table::divergent_stage);
    if (group.wanted == MemoryType::Constant) {
      check_request(group, obstacle, stage);
    } else if (group.wanted == MemoryType::Auto) {
      group.reason = placement_.strategy == PlacementStrategy::Explicit ? "automatic placement is off"
                     : !obstacle.empty()                                ? obstacle
                     : !stage.empty() ? "its index differs across a warp in the kernel of " + stage
                     : !group.bytes() ? "its size is not known before the call"
                                      : "";
      group.wanted = group.reason.empty() ? MemoryType::Auto : MemoryType::Global;
    }
  }

  void check_request(const TableGroup &group, const std::string &obstacle, const std::string &divergent_stage) {
    const std::string start = concat(group.name(), " is stored in Constant (", group.reason, "), but ");
    if (!obstacle.empty()) {
      user_error(start, obstacle, ". Store it in Global, or stage it in GPUShared without an asynchronous copy.");
    }
    if (!group.bytes() && request_.is_ahead_of_time) {
      const bool is_input = group.first().array->role == Array::Role::Input;
      user_error(start, "its size is known only at run time, and ahead of time it needs a declared maximum. Call ",
                 group.name(),
                 is_input ? ".set_max_size_in_bytes(), or constrain its extents and strides."
                          : ".bound_storage() or bound_extent() for each dimension.");
    }
    if (!divergent_stage.empty()) {
      bank_.warnings.push_back(concat(start, "its index differs across a warp in the kernel of ", divergent_stage,
                                      ". A warp reads one constant address at a time, so Global is likely faster."));
    }
  }

  int64_t occupy(const std::string &label, int64_t bytes, int alignment) {
    const int64_t offset = aligned_up(bank_.bytes, alignment);
    bank_.occupants += concat("\n  ", label, ": ", bytes, " bytes");
    if (offset > bank_.bytes) {
      bank_.occupants += concat(", after ", offset - bank_.bytes, " of padding");
    }
    bank_.bytes = offset + bytes;
    return offset;
  }

  void refuse_if_full(const std::string &name, const std::string &advice) const {
    if (bank_.bytes > constant_bank_bytes) {
      user_error(name, " does not fit in Constant: it brings the constant bank to ", bank_.bytes,
                 " bytes, but the limit is ", constant_bank_bytes, ". Its occupants:", bank_.occupants, "\n", advice);
    }
  }

  void place_linked() {
    for (const LinkedConstant &constant : request_.linked) {
      const std::string label = concat(constant.name, " in ", constant.origin);
      const int64_t offset = occupy(label, constant.bytes, constant.alignment);
      refuse_if_full(label, "Make one of them a __device__ variable.");
      bank_.map.push_back(
          {constant.name, "", MemoryType::Constant, offset, constant.bytes, "linked from " + constant.origin});
    }
    // The linker starts the pipelines' own unit at a multiple of its widest alignment.
    bank_.bytes = aligned_up(bank_.bytes, widest_alignment);
  }

  int64_t end_of_requests() const {
    int64_t end = bank_.bytes;
    for (const TableGroup &group : groups_) {
      if (std::optional<int64_t> bytes = group.bytes(); bytes && group.wanted == MemoryType::Constant) {
        end = aligned_up(end, group.alignment()) + *bytes;
      }
    }
    return end;
  }

  void place(TableGroup &group, int64_t bytes) {
    group.offset = occupy(group.name(), bytes, group.alignment());
    group.slot = static_cast<int>(bank_.slots.size());
    bank_.slots.push_back({group.name(), bytes, group.alignment()});
  }

  void place_requests() {
    for (TableGroup &group : groups_) {
      if (std::optional<int64_t> bytes = group.bytes(); bytes && group.wanted == MemoryType::Constant) {
        place(group, *bytes);
        refuse_if_full(group.name(), concat("Store one of them in Global, or force it there with the rule \"",
                                            group.name(), " = global\" in the file that SYLVITE_PLACEMENT names."));
      }
    }
  }

  /// Returns whether the rest of the bank has gone to tables of unknown size.
  bool place_pooled() {
    const int64_t room = constant_bank_bytes - aligned_up(bank_.bytes, widest_alignment);
    std::string pooled;
    for (TableGroup &group : groups_) {
      if (group.wanted == MemoryType::Constant && !group.bytes()) {
        if (room == 0) {
          user_error(group.name(), " does not fit in Constant: the ", constant_bank_bytes, " bytes of the constant ",
                     "bank are full. Its occupants:", bank_.occupants, "\nStore one of them in Global.");
        }
        group.slot = static_cast<int>(bank_.slots.size());
        group.reason += concat("; each call places it in the last ", room, " bytes");
        bank_.slots.push_back({group.name(), room, group.alignment(), true});
        pooled = group.name();
      }
    }
    for (TableGroup &group : groups_) {
      if (!pooled.empty() && group.wanted == MemoryType::Auto) {
        group.reason = concat("the rest of the bank is kept for ", pooled, ", which has no declared maximum size");
      }
    }
    return !pooled.empty();
  }

  uint64_t reads_of(const TableGroup &group) {
    uint64_t reads = 0;
    for (const Table *table : group.members) {
      if (auto found = request_.profile.find(table->key); found != request_.profile.end()) {
        reads += std::min(found->second, UINT64_MAX - reads);
      } else if (!placement_.profile.empty()) {
        bank_.warnings.push_back(concat("The profile ", placement_.profile, " has no count for ", table->key,
                                        ", which is taken to be unread. Write the profile again."));
      }
    }
    return reads;
  }

  void place_automatically() {
    constexpr const char *strategy_names[] = {"explicit",       "first come",     "largest first",
                                              "smallest first", "profile-guided", "custom"};
    std::vector<TableCandidate> candidates;
    std::vector<TableGroup *> owners;
    for (TableGroup &group : groups_) {
      if (group.wanted == MemoryType::Auto) {
        candidates.push_back(
            {group.name(), group.first().pipeline, group.bytes().value_or(0), group.alignment(), reads_of(group)});
        owners.push_back(&group);
      }
    }
    auto explain = [&](size_t index, const std::string &outcome) {
      owners[index]->reason =
          concat(strategy_names[static_cast<int>(placement_.strategy)], ": ", outcome,
                 placement_.profile.empty() ? "" : concat(" (", candidates[index].reads, " reads)"));
    };
    for (size_t index = 0; index < candidates.size(); index++) {
      explain(index, "not chosen");
    }
    for (size_t index : choose_tables(placement_, candidates, bank_.bytes)) {
      const TableCandidate &candidate = candidates[index];
      const int64_t room = constant_bank_bytes - aligned_up(bank_.bytes, candidate.alignment);
      if (candidate.bytes <= room) {
        place(*owners[index], candidate.bytes);
      }
      explain(index, candidate.bytes <= room ? "chosen" : concat("spilled, with ", room, " bytes left"));
    }
  }

  void warn_of_unmatched_names() {
    std::vector<std::string> names;
    std::set<std::string> keys;
    for (const Table &table : request_.tables) {
      names.push_back(table.pipeline + "/" + table.array->name);
      keys.insert(table.key);
    }
    for (const SourcedRule &sourced : request_.rules) {
      auto is_matched = [&](const Table &table) { return matches(sourced.rule.pattern, table); };
      if (std::ranges::none_of(request_.tables, is_matched)) {
        bank_.warnings.push_back(concat("The placement pattern \"", sourced.rule.pattern, "\" (", sourced.source,
                                        ") matches no table. The tables are: ", names.empty() ? "none" : join(names),
                                        "."));
      }
    }
    for (const auto &[key, reads] : request_.profile) {
      if (!keys.contains(key)) {
        bank_.warnings.push_back(concat("The profile ", placement_.profile, " counts ", key,
                                        ", which matches no table. Write the profile again."));
      }
    }
  }

  void finish() {
    bank_.counts_reads = placement_.count_reads;
    for (const Table &table : request_.tables) {
      TablePlace &place = bank_.places[{table.module, table.array->id}];
      place.is_immutable = is_final(table);
      if (bank_.counts_reads) {
        place.counter = static_cast<int>(bank_.counted.size());
        bank_.counted.push_back(table.key);
      }
    }
    // As unsigned, the -1 of a table in global memory comes last.
    std::ranges::sort(groups_, {}, [](const TableGroup &group) {
      return std::pair(static_cast<unsigned>(group.slot), group.members[0]);
    });
    for (const TableGroup &group : groups_) {
      for (const Table *table : group.members) {
        TablePlace &place = bank_.places[{table->module, table->array->id}];
        place.slot = group.slot;
        place.is_at_symbol = group.offset && table->starts_at_origin;
        const bool is_repeat = table != group.members[0] && group.slot >= 0;
        bank_.map.push_back(
            {table->array->name, table->pipeline, group.slot >= 0 ? MemoryType::Constant : MemoryType::Global,
             group.offset, group.bytes(),
             is_repeat ? concat("stored once, as ", group.first().pipeline, "/", group.name()) : group.reason});
      }
    }
  }

  const PackRequest &request_;
  const Placement &placement_;
  std::vector<TableGroup> groups_;
  Bank bank_;
};

} // namespace

Bank pack_constants(const PackRequest &request) {
  return Packer(request).pack();
}

} // namespace sylvite::ir
