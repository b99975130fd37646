#include "gpu/constants/choose_tables.h"

#include <algorithm>
#include <numeric>

#include "ir/support.h"

namespace sylvite::ir {

namespace {

/// Equal keys keep their order.
void sort_by(std::vector<size_t> &order, Callback<int64_t(size_t)> key) {
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(key(i), i); });
}

/// A knapsack, solved exactly over the offset at which the tables so far end, so that padding counts. The most aligned
/// go first.
std::vector<size_t> most_reads(const std::vector<TableCandidate> &candidates, std::vector<size_t> order, int64_t used) {
  sort_by(order, [&](size_t i) { return -candidates[i].alignment; });
  // The most reads that the tables from each one on can have, given where they start. Reads can sum past 64 bits.
  std::vector<long double> best(constant_bank_bytes + 1, 0);
  std::vector<std::vector<bool>> is_taken(order.size(), std::vector<bool>(best.size()));
  auto end_of = [&](size_t step, int64_t start) {
    return aligned_up(start, candidates[order[step]].alignment) + candidates[order[step]].bytes;
  };
  for (size_t step = order.size(); step-- > 0;) {
    const uint64_t reads = candidates[order[step]].reads;
    for (int64_t start = used; reads > 0 && end_of(step, start) <= constant_bank_bytes; start++) {
      if (const long double with = best[end_of(step, start)] + reads; with >= best[start]) {
        best[start] = with;
        is_taken[step][start] = true;
      }
    }
  }
  std::vector<size_t> chosen;
  for (size_t step = 0; step < order.size(); step++) {
    if (is_taken[step][used]) {
      chosen.push_back(order[step]);
      used = end_of(step, used);
    }
  }
  return chosen;
}

std::vector<size_t> ask_callback(const Placement &placement, const std::vector<TableCandidate> &candidates,
                                 int64_t used) {
  std::vector<size_t> chosen = placement.choose(candidates, constant_bank_bytes - used);
  std::vector<bool> is_chosen(candidates.size());
  for (size_t index : chosen) {
    if (index >= candidates.size()) {
      user_error("Placement::choose returned the index ", index, ", but there are ", candidates.size(), " candidates.");
    }
    if (is_chosen[index]) {
      user_error("Placement::choose returned the index ", index, " (", candidates[index].name, ") twice.");
    }
    is_chosen[index] = true;
  }
  return chosen;
}

} // namespace

std::vector<size_t> choose_tables(const Placement &placement, const std::vector<TableCandidate> &candidates,
                                  int64_t used_bytes) {
  std::vector<size_t> order(candidates.size());
  std::iota(order.begin(), order.end(), 0);
  switch (placement.strategy) {
  case PlacementStrategy::Explicit:
    return {};
  case PlacementStrategy::FirstCome:
    break;
  case PlacementStrategy::LargestFirst:
    sort_by(order, [&](size_t i) { return -candidates[i].bytes; });
    break;
  case PlacementStrategy::SmallestFirst:
    sort_by(order, [&](size_t i) { return candidates[i].bytes; });
    break;
  case PlacementStrategy::ProfileGuided:
    return most_reads(candidates, std::move(order), used_bytes);
  case PlacementStrategy::Custom:
    return ask_callback(placement, candidates, used_bytes);
  }
  return order;
}

} // namespace sylvite::ir
