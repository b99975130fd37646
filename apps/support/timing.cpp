#include "support/timing.h"

#include "support/driver.h"

#include <algorithm>
#include <chrono>
#include <cstdio>

namespace sylvite::apps {
namespace {

constexpr double seconds_per_turn = 0.015;
constexpr double most_calls_per_turn = 500;

CUevent make_event() {
  CUevent event = nullptr;
  SYLVITE_CU(cuEventCreate, &event, CU_EVENT_DEFAULT);
  return event;
}

} // namespace

double device_seconds(const Launch &launch, int calls) {
  static CUevent start = make_event();
  static CUevent stop = make_event();
  SYLVITE_CU(cuEventRecord, start, nullptr);
  for (int i = 0; i < calls; i++) {
    launch();
  }
  SYLVITE_CU(cuEventRecord, stop, nullptr);
  SYLVITE_CU(cuEventSynchronize, stop);
  float milliseconds = 0;
  SYLVITE_CU(cuEventElapsedTime, &milliseconds, start, stop);
  return milliseconds * 1e-3 / calls;
}

double host_seconds(const Launch &launch, int calls) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; i++) {
    launch();
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values.at((values.size() - 1) / 2) + values.at(values.size() / 2)) / 2;
}

AlternatingRounds::Side::Side(const Launch &work, Clock clock) : launch(work), clock(clock) {
  if (launch) {
    launch();
    calls_per_round = static_cast<int>(std::clamp(seconds_per_turn / clock(launch, 1), 1.0, most_calls_per_turn));
  }
}

void AlternatingRounds::Side::run() {
  if (!launch) {
    return;
  }
  // An untimed call keeps the GPU busy while the first timed one is queued. A long kernel does not notice that gap.
  if (calls_per_round > 1) {
    launch();
  }
  seconds.push_back(clock(launch, calls_per_round));
}

AlternatingRounds::AlternatingRounds(const Launch &ours, const Launch &baseline, Clock clock)
    : ours_(ours, clock), baseline_(baseline, clock) {}

double AlternatingRounds::run() {
  ours_.run();
  baseline_.run();
  return ours_.seconds.back();
}

double AlternatingRounds::speed_ratio() const {
  std::vector<double> ratios(baseline_.seconds.size());
  std::transform(baseline_.seconds.begin(), baseline_.seconds.end(), ours_.seconds.begin(), ratios.begin(),
                 std::divides<>());
  return median(ratios);
}

void report_automatic(const char *name, const Launch &automatic, const Launch &by_hand, Clock clock) {
  AlternatingRounds rounds(automatic, by_hand, clock);
  for (int round = 0; round < AlternatingRounds::default_count; round++) {
    rounds.run();
  }
  std::printf("%s, autoscheduled: ok  %.1f us, %.3f times its own schedule's\n", name, rounds.our_seconds() * 1e6,
              1 / rounds.speed_ratio());
}

} // namespace sylvite::apps
