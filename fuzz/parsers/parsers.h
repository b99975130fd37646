// A check for each thing that Sylvite parses. It returns whether the input was accepted, and throws if the parser broke
// a promise: by an error of the wrong type, or by an answer that a round trip or a second parser contradicts.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "sylvite/errors.h"

namespace sylvite::fuzz {

bool check_ptx(const std::string &input);
bool check_linked_ptx(const std::string &input);
bool check_target(const std::string &input);
bool check_generator(const std::string &input);
bool check_placement(const std::string &input);
bool check_profile(const std::string &input);
bool check_cache(const std::string &input);

struct Parser {
  /// Also that of its folder of seeds.
  const char *name;
  bool (*check)(const std::string &input);
};

inline constexpr Parser parsers[] = {{"ptx", check_ptx},
                                     {"linked_ptx", check_linked_ptx},
                                     {"target", check_target},
                                     {"generator", check_generator},
                                     {"placement", check_placement},
                                     {"profile", check_profile},
                                     {"cache", check_cache}};

inline void expect(bool holds, const std::string &promise) {
  if (!holds) {
    throw std::logic_error("A parser broke this promise: " + promise);
  }
}

/// Lets any error but a CompileError through.
template <class Action>
bool is_accepted(const Action &action) {
  try {
    action();
    return true;
  } catch (const CompileError &error) {
    const std::string_view message = error.what();
    expect(message.ends_with('.'), "a refusal is a whole sentence");
    return false;
  }
}

} // namespace sylvite::fuzz
