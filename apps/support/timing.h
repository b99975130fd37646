// Times GPU work against a baseline. A card's clock drifts by a fifth as it heats, so the two take turns, and the
// figure to trust is the median of the rounds' ratios.
#pragma once

#include <functional>
#include <vector>

namespace sylvite::apps {

// Queues work on the default stream.
using Launch = std::function<void()>;

// Device seconds per call, over `calls` calls in a row.
double device_seconds(const Launch &launch, int calls);
// The same by the host's clock, for work that is over when its call returns.
double host_seconds(const Launch &launch, int calls);
using Clock = double (*)(const Launch &launch, int calls);

double median(std::vector<double> values);

class AlternatingRounds {
public:
  // This many take about a quarter of a second.
  static constexpr int default_count = 7;

  // Warms both up. `baseline` may be empty.
  AlternatingRounds(const Launch &ours, const Launch &baseline, Clock clock = device_seconds);

  // Runs one round, and returns our seconds per call in it.
  double run();

  // Medians over the rounds so far.
  double our_seconds() const { return median(ours_.seconds); }
  double baseline_seconds() const { return median(baseline_.seconds); }
  double speed_ratio() const; // Above 1 where ours is the faster.

private:
  struct Side {
    Side(const Launch &work, Clock clock);
    void run();

    Launch launch;
    Clock clock;
    int calls_per_round = 0;
    std::vector<double> seconds;
  };
  Side ours_;
  Side baseline_;
};

// Times an autoscheduled pipeline, whose result has been checked, in turns with its hand schedule. It prints the line
// that autoscheduler_benchmark.py reads.
void report_automatic(const char *name, const Launch &automatic, const Launch &by_hand, Clock clock = device_seconds);

} // namespace sylvite::apps
