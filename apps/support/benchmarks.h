// Runs the registered Google Benchmarks, and prints a short line for each.
#pragma once

#include <string>
#include <vector>

namespace sylvite::apps {

// `flags` are Google Benchmark's own; --benchmark_format brings back its layouts. Throws UsageError for one that it
// does not know, or if its filter matches nothing.
void run_benchmarks(std::vector<std::string> flags);

} // namespace sylvite::apps
