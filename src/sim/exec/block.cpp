#include "sim/exec/block.h"

#include "sim/error.h"

#include <algorithm>

namespace sylvite::sim {

namespace {

constexpr uint64_t max_idle_polls = 1 << 20;

} // namespace

Block::Block(const Launch &shape, const DeviceMemory &device_memory)
    : launch(shape), memory(device_memory), counter(shape), shared(shape, ordering), global_races(shape, ordering) {
  for (int position = 0; position * warp_size < launch.thread_count(); position++) {
    warps.emplace_back(*this, position);
  }
}

void Block::run(const Dim3 &position) {
  index = position;
  ordering.reset(launch.thread_count());
  shared.reset();
  global_races.start_block(index);
  barriers.fill({});
  mbarriers.clear();
  released_at.clear();
  wgmma_engines.clear();
  for (Warp &warp : warps) {
    warp.reset();
    if (warp.index % warps_per_group == 0) {
      wgmma_engines.push_back(ordering.new_engine());
    }
  }
  try {
    run_warps();
    finish_bulk_stores();
  } catch (const Error &error) {
    fail(error.code(), "kernel ", quote(launch.kernel->name), ", block ", to_text(index), ": ", error.what(),
         current->unit->excerpt(current->line));
  }
}

void Block::run_warps() {
  std::string deadlock;
  const Instruction *blamed = nullptr;
  while (std::any_of(warps.begin(), warps.end(), [](const Warp &warp) { return warp.live != 0; })) {
    bool moved = false;
    for (Warp &warp : warps) {
      moved |= warp.run();
    }
    if (moved && idle_polls < max_idle_polls) {
      continue;
    }
    // Describe where the threads stopped before any wait timed out, which is what their author would look for.
    if (!waits_time_out) {
      deadlock = describe_deadlock();
      blamed = current;
    }
    if (waits_time_out || moved) {
      current = blamed;
      fail(CUDA_ERROR_LAUNCH_FAILED, deadlock);
    }
    waits_time_out = true;
    events++;
  }
}

void Block::exit(Warp &warp, Mask lanes) {
  warp.live &= ~lanes;
  complete_warp_barriers(warp);
  note_event();
}

void Block::finish_bulk_stores() {
  for (Warp &warp : warps) {
    for (size_t lane = 0; lane < warp.copies.size(); lane++) {
      ThreadCopies &thread = warp.copies[lane];
      if (thread.last_store_group > thread.bulk_groups_read) {
        current = thread.last_store;
        fail(CUDA_ERROR_LAUNCH_FAILED, "the block exits while a TMA store still reads its shared memory: ",
             warp.thread_name(static_cast<int>(lane)), " never awaits it with cp.async.bulk.wait_group");
      }
      thread.land_stores(UINT32_MAX);
    }
  }
}

std::string Block::describe_deadlock() {
  for (uint32_t id = 0; id < barriers.size(); id++) {
    if (std::string absence = barriers[id].describe_absence(*this, id); !absence.empty()) {
      current = barriers[id].first_instruction();
      return absence;
    }
  }
  struct Crowd {
    int first_thread = 0, count = 0;
  };
  std::map<const Instruction *, Crowd> crowds;
  for (const Warp &warp : warps) {
    for (const Path &path : warp.paths) {
      Crowd &crowd =
          crowds.try_emplace(&launch.kernel->code[path.pc], Crowd{warp.threads(path.lanes).first()}).first->second;
      crowd.count += std::popcount(path.lanes);
    }
  }
  std::string message = "deadlock: no thread can go on";
  for (const auto &[instruction, crowd] : crowds) {
    message += text("; ", launch.thread_name(crowd.first_thread),
                    crowd.count > 1 ? text(" and ", crowd.count - 1, " more wait") : " waits", " at ",
                    instruction->location());
  }
  for (const auto &[address, mbarrier] : mbarriers) {
    message += text("\n  the mbarrier at ", shared.describe(address), " ", mbarrier.describe());
  }
  current = crowds.begin()->first;
  return message;
}

} // namespace sylvite::sim
