#include "lower/nest/stage_order.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace sylvite::ir {

std::vector<int> order_of_computing(const Program &program, const CallGraph &graph, const Regions &regions,
                                    Callback<bool(int)> is_computed_here) {
  // The first Func here whose loops read each Func. Those that only the owner of this place reads are left out.
  std::map<int, int> first_readers;
  auto first_reader = [&](int function) {
    auto found = first_readers.find(function);
    return found != first_readers.end() ? found->second : static_cast<int>(program.functions.size());
  };
  std::set<int> has_producers_inside;
  std::vector<int> order;
  for (auto entry = regions.stages.rbegin(); entry != regions.stages.rend(); ++entry) {
    int function = entry->first;
    int reader = is_computed_here(function) ? function : first_reader(function);
    for (int stage = 0; stage < std::ssize(entry->second); stage++) {
      for (const CallGraph::Read &read : graph.reads(function, stage)) {
        if (read.function != function && regions.stages.contains(read.function)) {
          first_readers[read.function] = std::min(first_reader(read.function), reader);
          has_producers_inside.insert(function);
        }
      }
    }
    if (is_computed_here(function)) {
      order.push_back(function);
    }
  }
  std::ranges::sort(order, {}, [&](int function) {
    bool starts_early = program.functions[function].schedule.memory == MemoryType::GPUSharedAsync &&
                        !has_producers_inside.contains(function);
    return std::tuple(!starts_early, starts_early ? first_reader(function) : 0, function);
  });
  return order;
}

} // namespace sylvite::ir
