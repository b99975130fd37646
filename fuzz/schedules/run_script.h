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
  /// The reason. For a script that was right, any of the notes below.
  std::string message = {};
};

inline constexpr const char *ran_in_place_note = "A call ran in place. ";
inline constexpr const char *mostly_open_note = "Most results could have been anything. ";

Outcome run_script(const std::string &source);

} // namespace sylvite::fuzz
