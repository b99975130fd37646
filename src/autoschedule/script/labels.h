// Names that C++, Python and a schedule file all take for a variable.
#pragma once

#include <string>

namespace sylvite::ir {

/// It recalls the name, and is the same in every process.
std::string label_for(const std::string &name);

} // namespace sylvite::ir
