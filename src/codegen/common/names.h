// The user's names, made fit for generated code.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "ir/support.h"

namespace sylvite::ir {

/// Replaces each generated name in a text: letters, a `$` and a number, such as `f$12`.
std::string replace_generated_names(const std::string &text, Callback<std::string(const std::string &)> replacement);
bool has_generated_name(const std::string &text);

/// Renumbers generated names in order of first use, since their numbers depend on what else the process has defined.
/// Other names stay as they are.
class StableNames {
public:
  std::string operator()(const std::string &name);
  /// By their new numbers.
  const std::vector<std::string> &originals() const { return originals_; }

private:
  std::unordered_map<std::string, size_t> numbers_;
  std::vector<std::string> originals_;
};

/// A short identifier that recalls the name. It starts with a letter, and has only letters, digits and underscores.
std::string as_identifier(const std::string &name);

/// Whether it is an identifier, and not one that generated code uses for something else.
bool may_name_c_function(const std::string &name);
bool may_name_device_function(const std::string &name);

/// A JSON string in ASCII, with its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string as_json(const std::string &text);

} // namespace sylvite::ir
