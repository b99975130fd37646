// Assembles PTX with NVIDIA's ptxas, which needs no GPU, to check that it is valid and to see what it costs.
#pragma once

#include <string>

namespace sylvite::test {

struct Assembly {
  bool ok = false;
  // The largest over the module's functions.
  int registers = 0;
  int spill_bytes = 0; // Stores plus loads.
  int stack_bytes = 0;
  std::string notes; // Errors, warnings and numbered notes such as C7517: empty for a clean module.
  std::string log;   // All that ptxas printed.
};

// `architecture` is a name such as "sm_80" or "sm_90a"; by default, the one on the PTX's .target line.
// The program is $SYLVITE_PTXAS, else the one found when the build was configured, else the one on PATH.
// If $SYLVITE_OLDEST_PTXAS names the ptxas of CUDA 12.0, that one must accept the PTX too, up to sm_90a.
// Throws std::runtime_error if it cannot be run.
Assembly assemble_ptx(const std::string &ptx, const std::string &architecture = "");

} // namespace sylvite::test
