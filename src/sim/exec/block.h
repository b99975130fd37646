// One thread block while it runs: its warps, which take turns, and all that they share.
#pragma once

#include "sim/exec/access_counter.h"
#include "sim/exec/barriers.h"
#include "sim/exec/global_races.h"
#include "sim/exec/mbarrier.h"
#include "sim/exec/shared_memory.h"

#include <map>

namespace sylvite::sim {

struct Block {
  Block(const Launch &shape, const DeviceMemory &device_memory);
  Block(const Block &) = delete;
  Block &operator=(const Block &) = delete;

  /// Runs one block of the grid to its end. The same object serves for all of them in turn.
  void run(const Dim3 &position);
  void exit(Warp &warp, Mask lanes);

  /// Something happened that waiting lanes may care about.
  void note_event() {
    events++;
    note_progress();
  }
  /// Something changed, so whoever spins may yet get out.
  void note_progress() {
    idle_polls = 0;
    waits_time_out = false;
  }

  const Launch &launch;
  const DeviceMemory &memory;
  Dim3 index{};
  AccessCounter counter;
  Ordering ordering;
  SharedMemory shared;
  GlobalRaces global_races;
  std::deque<Warp> warps;
  std::array<NamedBarrier, 16> barriers;
  std::map<uint32_t, MBarrier> mbarriers;
  std::map<const uint8_t *, Clock> released_at; // What strong accesses have released, by location.
  std::vector<Agent> wgmma_engines;             // For each warpgroup.

  const Instruction *current = nullptr; // To blame for a fault.
  uint64_t events = 0;
  uint64_t idle_polls = 0;
  bool waits_time_out = false; // Set while nothing else can move, in case a failed mbarrier wait leads somewhere.

private:
  void run_warps();
  void finish_bulk_stores();
  std::string describe_deadlock();
};

} // namespace sylvite::sim
