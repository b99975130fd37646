// The matrix product in Sylvite, and its named schedules. matmul_bench takes its --schedule names, its tuning flags
// and their --help text from the table here.
#pragma once

#include "matmul/problem.h"

#include <sylvite/sylvite.h>

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace sylvite::apps::matmul {

// A schedule's tuning values by name. The knob block_k is the flag --block-k.
using Knobs = std::map<std::string, int>;

// Dimension 0 runs along a row in memory. So c(n, m) sums a(k, m) * b(n, k), and a transposed operand is a(m, k) or
// b(k, n). Where the batch is above 1, all three have it as a third dimension. Sizes arrive at run time.
struct Matmul {
  ImageParam a;
  ImageParam b;
  Func c;
};

// Thrown by a schedule that does not apply to this problem, GPU or choice of knobs. The message says why.
struct Unsuitable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct NamedSchedule {
  std::string name;
  std::string summary;
  std::vector<Precision> precisions;
  // The values may depend on the problem, but the names must not.
  Knobs (*default_knobs)(const Problem &problem);
  // Builds the pipeline afresh. It is called from several threads at once.
  Matmul (*define)(const Problem &problem, const Knobs &knobs, const Target &target);
  // What --tune tries, as changes to the defaults.
  std::vector<Knobs> tunings = {};
};

const std::vector<NamedSchedule> &schedules();

} // namespace sylvite::apps::matmul
