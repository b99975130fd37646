// The autoscheduler's one measure of time: operations, each of which takes one lane for one cycle.
#pragma once

#include "lang/schedule/func_contents.h"
#include "tables/generations.h"

namespace sylvite::ir {

struct Machine {
  explicit Machine(const Target &target);

  /// What it costs to write this many bytes to main memory and to read them back, and to do so in a stage of their own.
  double traffic(double bytes) const { return 2 * bytes * operations_per_byte; }
  double round_trip(double bytes) const { return traffic(bytes) + operations_per_stage; }
  /// How many GPU threads keep memory busy.
  double enough_threads() const { return 1024.0 * gpu.usual_sm_count; }

  Target target;
  bool is_gpu;
  const Generation &gpu;
  double operations_per_byte;
  /// A launch, or the start of a parallel loop.
  double operations_per_stage;
};

/// Of a load from a cache.
inline constexpr double load_operations = 2;

/// For one iteration, without the Funcs that it reads.
double operations_in(const Definition &definition);

/// The distinct reads of a definition, with those in its indices.
std::vector<Expr> reads_in(const Definition &definition);

} // namespace sylvite::ir
