#include "sim/exec/access_counter.h"

#include <algorithm>

namespace sylvite::sim {

namespace {

constexpr uint32_t sector_bytes = 32, bank_bytes = 4, bank_count = 32;

/// The most distinct units (words, or wider aligned pieces) that these lanes want from any one bank.
uint32_t passes_over_banks(const Lanes &addresses, Mask lanes, int unit_shift) {
  const uint32_t banks = bank_count * bank_bytes >> unit_shift;
  std::array<std::array<uint32_t, warp_size>, bank_count> units;
  std::array<uint8_t, bank_count> depth{};
  uint32_t passes = 1;
  for (const int lane : LanesOf(lanes)) {
    const auto unit = static_cast<uint32_t>(addresses[lane] >> unit_shift);
    const uint32_t bank = unit & (banks - 1);
    uint32_t at = 0;
    while (at < depth[bank] && units[bank][at] != unit) {
      at++;
    }
    if (at == depth[bank]) {
      units[bank][at] = unit;
      passes = std::max<uint32_t>(passes, ++depth[bank]);
    }
  }
  return passes;
}

} // namespace

void AccessCounter::count_global(const Allocation &allocation, const Lanes &addresses, Mask lanes, bool is_store) {
  Lanes sectors;
  auto end = sectors.begin();
  Value highest = 0;
  for (const int lane : LanesOf(lanes)) {
    const Value sector = addresses[lane] / sector_bytes;
    if (sector > highest || (sector < highest && std::find(sectors.begin(), end, sector) == end)) {
      *end++ = sector;
      highest = std::max(highest, sector);
    }
  }
  Counters &counters = of(allocation);
  counters[is_store ? SYLVITE_SIM_GLOBAL_STORE_REQUESTS : SYLVITE_SIM_GLOBAL_LOAD_REQUESTS]++;
  counters[is_store ? SYLVITE_SIM_GLOBAL_STORE_SECTORS : SYLVITE_SIM_GLOBAL_LOAD_SECTORS] += end - sectors.begin();
}

void AccessCounter::count_shared(const Instruction &instruction, const Lanes &addresses, Mask lanes, uint32_t size,
                                 bool is_store) {
  SharedSite &site = shared_sites_[instruction.site];
  site.counters[is_store ? SYLVITE_SIM_SHARED_STORE_REQUESTS : SYLVITE_SIM_SHARED_LOAD_REQUESTS]++;
  for (const int lane : {first_lane(lanes), warp_size - 1 - std::countl_zero(lanes)}) {
    site.first = std::min(site.first, static_cast<uint32_t>(addresses[lane]));
    site.last = std::max(site.last, static_cast<uint32_t>(addresses[lane]));
  }
  // The banks serve 128 bytes at a time: a whole warp of words, a half of 8-byte accesses, a quarter of 16-byte ones.
  const int unit_shift = std::countr_zero(std::max(size, bank_bytes));
  const int group_size = bank_count * bank_bytes >> unit_shift;
  for (int start = 0; start < warp_size; start += group_size) {
    const Mask group = all_lanes >> (warp_size - group_size) << start;
    site.counters[SYLVITE_SIM_BANK_CONFLICTS] += passes_over_banks(addresses, lanes & group, unit_shift) - 1;
  }
}

void AccessCounter::add_to(Counts &counts) {
  auto add = [&](const std::string &name, const char *unnamed, const Counters &counters) {
    if (counters != Counters{}) {
      counts.add(launch_.kernel->name, name.empty() ? unnamed : name, counters);
    }
  };
  kernel_[SYLVITE_SIM_LAUNCHES] = 1;
  add("", "", kernel_);
  add("", "(local)", local_);
  for (const auto &[allocation, counters] : allocations_) {
    add(launch_.buffer_name(*allocation), "(global)", counters);
  }
  for (const SharedSite &site : shared_sites_) {
    if (site.first <= site.last) {
      add(launch_.shared_name(site.first, site.last), "(shared)", site.counters);
    }
  }
}

} // namespace sylvite::sim
