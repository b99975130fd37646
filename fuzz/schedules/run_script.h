// Compiles a script, makes its calls, and compares each result with the evaluator's.
#pragma once

#include <string>

namespace sylvite::fuzz {

struct Outcome {
  enum class Kind : char {
    Right = 'r',
    /// A CompileError.
    Refused = 'c',
    /// A call breaks a requirement that the schedule states, such as an alignment, or a limit of the GPU.
    RefusedAtCall = 'a',
    /// The script's own fault.
    Invalid = 'i',
    Failed = 'f',
  };
  Kind kind = Kind::Right;
  std::string message = {};
};

Outcome run_script(const std::string &source);

} // namespace sylvite::fuzz
