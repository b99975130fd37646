// What the constant bank of one loaded module holds. Every stream shares the bank, so a stream that changes it first
// waits, on the GPU, for the kernels that read it, and one that reads it waits for the last change.
#pragma once

#include "runtime/call/call.h"
#include "runtime/linkage.h"

#include <mutex>
#include <span>
#include <vector>

namespace sylvite::runtime {

/// A number that has never been returned before, and is above 1.
uint64_t fresh_stamp();

class ConstantBank {
public:
  ConstantBank(CUmodule module, const sylvite_rt_linkage &linkage);

  /// Holds the bank, with these tables in it, until `unlock` or the end of the call.
  void lock(Call &call, std::span<const sylvite_rt_table_use> uses);
  void unlock(Call &call) { call.release(reinterpret_cast<uintptr_t>(this)); }

  /// Needs the module's context to be current.
  void destroy_events();

private:
  struct Slot {
    CUdeviceptr symbol = 0;
    /// Where it lies in the symbol, and for a pooled slot the serial of the last call that used it.
    int64_t offset = 0, bytes = 0;
    uint64_t last_call = 0;
    /// What was last copied into it.
    CUdeviceptr source = 0;
    int64_t source_bytes = 0;
    uint64_t stamp = 0;
  };
  /// A stream that may have work under way on the bank. The event follows that work.
  struct User {
    uint64_t stream_id = 0;
    CUevent event = nullptr;
  };

  int64_t lead_of(const sylvite_rt_table_use &use) const;
  void make_room(Call &call, std::span<const sylvite_rt_table_use> uses);
  void join(Call &call);
  void wait_for_others(Call &call);
  void fill(Call &call, const sylvite_rt_table_use &use);
  void finish(Call &call);

  const sylvite_rt_linkage &linkage_;
  std::mutex mutex_;
  std::vector<Slot> slots_;
  /// The first is the last to have changed the bank, and all the others have waited for that change.
  std::vector<User> users_;
  std::vector<CUevent> spare_events_;
  /// The place in users_ of the stream that holds the lock; none while it is being captured.
  static constexpr size_t none = SIZE_MAX;
  size_t holder_ = none;
  /// The pooled slots' sizes have changed since their offsets were last set, perhaps in a call that failed.
  bool needs_layout_ = false;
  /// A graph's replays fill the bank unseen.
  bool was_captured_ = false;
};

} // namespace sylvite::runtime
