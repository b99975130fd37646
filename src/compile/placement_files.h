// Reads the two text files that steer constant placement: rules, and profiles.
#pragma once

#include "gpu/pack_constants.h"

namespace sylvite::ir {

/// Nothing unless it is `pattern = constant` or `pattern = global`, in any spacing and any case of the keyword.
std::optional<PlacementRule> parse_rule(const std::string &text);

/// All the rules that apply, weakest first: the options' own, their files', and those of $SYLVITE_PLACEMENT.
std::vector<SourcedRule> gather_rules(const Placement &placement);

/// The reads of each table.
std::map<std::string, uint64_t> read_profile(const std::string &path);

/// `what` is for the CompileError if it cannot be read: "The profile".
std::string read_whole_file(const std::string &path, const std::string &what);

} // namespace sylvite::ir
