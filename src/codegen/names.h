// The user's names, made fit for PTX.
#pragma once

#include <string>
#include <unordered_map>

namespace sylvite::ir {

/// Renumbers generated names such as `f$12` in order of first use, since their numbers depend on what else the
/// process has defined. Other names stay as they are.
class StableNames {
public:
  std::string operator()(const std::string &name);

private:
  std::unordered_map<std::string, size_t> numbers_;
};

/// A short identifier that recalls the name. It starts with a letter, and has only letters, digits and underscores.
std::string as_identifier(const std::string &name);

/// A JSON string in ASCII, with its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string as_json(const std::string &text);

} // namespace sylvite::ir
