// Happens-before among the agents of one block, kept as vector clocks. An agent is a thread, or an engine: the copies
// that complete on one mbarrier, the reads or the writes of one thread's bulk stores, or the wgmma operations of one
// warpgroup. Threads that last synchronized together share one clock, so a barrier costs time in proportion to its
// threads.
#pragma once

#include "sim/exec/lanes.h"

#include <memory>
#include <vector>

namespace sylvite::sim {

using Time = uint32_t;
using Agent = uint32_t;

/// For each agent, the time up to which its accesses are known to be done.
class Clock {
public:
  Time operator[](Agent agent) const { return agent < times_.size() ? times_[agent] : 0; }
  void raise(Agent agent, Time time);
  void join(const Clock &other);

private:
  std::vector<Time> times_;
};

class Ordering {
public:
  void reset(int thread_count);

  /// The time to stamp an access with. It moves on whenever something is released.
  Time now() const { return now_; }
  Time tick() { return now_++; }
  /// Whatever any thread did up to this time, every thread has seen.
  Time settled() const { return settled_; }

  Agent new_engine() { return next_engine_++; }
  bool is_engine(Agent agent) const { return agent >= seen_.size(); }

  bool sees(int thread, Agent agent, Time time) const {
    return agent == static_cast<Agent>(thread) || time <= (*seen_[thread])[agent];
  }
  /// Whether a proxy fence lies between another thread's access and what `thread` does next.
  bool sees_fenced(int thread, Agent other, Time time) const { return time <= (*seen_[thread])[fenced(other)]; }

  /// Adds all that these threads have done or seen to a clock.
  void release(Threads threads, Clock &into);
  void acquire(Threads threads, const Clock &from);
  void acquire(Threads threads, Agent engine, Time time);
  /// A faster acquire, of a clock that these threads have just released into.
  void adopt(Threads threads, const std::shared_ptr<const Clock> &clock);
  /// Notes that all threads have just met at a barrier.
  void settle() { settled_ = tick(); }
  void fence_async_proxy(Threads threads);

private:
  /// A second entry for each thread says how far its accesses have been fenced for the async proxy.
  Agent fenced(Agent thread) const { return thread + static_cast<Agent>(seen_.size()); }
  template <class Change>
  void update(Threads threads, const Change &change);

  std::vector<std::shared_ptr<const Clock>> seen_;
  Time now_ = 1;
  Time settled_ = 0;
  Agent next_engine_ = 0;
};

} // namespace sylvite::sim
