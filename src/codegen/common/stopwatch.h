// Times the steps of a compile by its thread's own processor time, which other work on the machine does not inflate.
#pragma once

#include <ctime>
#include <utility>

namespace sylvite::ir {

class Stopwatch {
public:
  /// The seconds since it was made, or since the last lap.
  double lap() {
    const double end = now();
    return end - std::exchange(start_, end);
  }

private:
  static double now() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
  }

  double start_ = now();
};

} // namespace sylvite::ir
