// Reads the two text files that steer constant placement: rules, and profiles.
#pragma once

#include "gpu/constants/pack_constants.h"

namespace sylvite::ir {

/// Nothing unless it is `pattern = constant` or `pattern = global`, in any spacing and any case of the keyword.
std::optional<PlacementRule> parse_rule(const std::string &text);

/// Those of a file's text. The path is for messages.
std::vector<SourcedRule> parse_rules(const std::string &text, const std::string &path);

/// All the rules that apply, weakest first: the options' own, their files', and those of $SYLVITE_PLACEMENT.
std::vector<SourcedRule> gather_rules(const Placement &placement);

/// A table's name, changed so that it is read back from a line of a profile as it was written.
std::string as_profile_key(std::string name);

/// The reads of each table.
std::map<std::string, uint64_t> parse_profile(const std::string &text, const std::string &path);

} // namespace sylvite::ir
