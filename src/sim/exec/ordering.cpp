#include "sim/exec/ordering.h"

#include <algorithm>

namespace sylvite::sim {

void Clock::raise(Agent agent, Time time) {
  if (agent >= times_.size()) {
    times_.resize(agent + 1);
  }
  times_[agent] = std::max(times_[agent], time);
}

void Clock::join(const Clock &other) {
  times_.resize(std::max(times_.size(), other.times_.size()));
  for (size_t agent = 0; agent < other.times_.size(); agent++) {
    times_[agent] = std::max(times_[agent], other.times_[agent]);
  }
}

void Ordering::reset(int thread_count) {
  seen_.assign(thread_count, std::make_shared<const Clock>());
  now_ = 1;
  settled_ = 0;
  next_engine_ = 2 * thread_count;
}

void Ordering::release(Threads threads, Clock &into) {
  const Time time = tick();
  const Clock *joined = nullptr;
  for (const int lane : LanesOf(threads.lanes)) {
    const Clock *clock = seen_[threads.at(lane)].get();
    if (clock != joined) {
      into.join(*clock);
      joined = clock;
    }
    into.raise(threads.at(lane), time);
  }
}

/// Changes the clocks of some threads. Those that shared a clock before still share one afterwards.
template <class Change>
void Ordering::update(Threads threads, const Change &change) {
  for (Mask rest = threads.lanes; rest != 0;) {
    const std::shared_ptr<const Clock> before = seen_[threads.at(first_lane(rest))];
    const auto after = std::make_shared<Clock>(*before);
    change(*after);
    for (const int lane : LanesOf(rest)) {
      if (seen_[threads.at(lane)] == before) {
        seen_[threads.at(lane)] = after;
        rest &= ~lane_bit(lane);
      }
    }
  }
}

void Ordering::acquire(Threads threads, const Clock &from) {
  update(threads, [&](Clock &clock) { clock.join(from); });
}

void Ordering::acquire(Threads threads, Agent engine, Time time) {
  update(threads, [&](Clock &clock) { clock.raise(engine, time); });
}

void Ordering::adopt(Threads threads, const std::shared_ptr<const Clock> &clock) {
  for (const int lane : LanesOf(threads.lanes)) {
    seen_[threads.at(lane)] = clock;
  }
}

void Ordering::fence_async_proxy(Threads threads) {
  const Time time = tick();
  update(threads, [&](Clock &clock) {
    for (auto thread = static_cast<Agent>(seen_.size()); thread-- > 0;) {
      clock.raise(fenced(thread), clock[thread]);
    }
    for (const int lane : LanesOf(threads.lanes)) {
      clock.raise(fenced(threads.at(lane)), time);
    }
  });
}

} // namespace sylvite::sim
