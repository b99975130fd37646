// matmul_bench's command line, and the list of things to run that it stands for.
#pragma once

#include "matmul/schedules.h"

#include <string>
#include <vector>

namespace sylvite::apps::matmul {

// One schedule with one choice of knobs.
struct Candidate {
  const NamedSchedule *schedule = nullptr;
  Knobs knobs;
  bool is_default = true; // No knob came from the command line.
  std::string name;       // Such as "ring/f32/4096/block_k:32", with the knobs that did.
};

struct Sweep {
  Problem problem;
  std::vector<Candidate> candidates;
};

struct Options {
  std::vector<Sweep> sweeps;
  std::vector<Problem> surveyed; // If there are any, they run in place of the sweeps.
  bool check_only = false;
  bool show_counts = false;
  bool ahead_of_time = false; // Run the built-in function, against the same schedule compiled just in time.
  bool tunes = false;
  std::vector<std::string> benchmark_flags;
  std::string help; // If not empty, print this and stop.
};

// The flags that choose it.
std::string flags_of(const Candidate &candidate);

// Throws UsageError.
Options parse_options(int argc, char **argv);

} // namespace sylvite::apps::matmul
