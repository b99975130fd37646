// The read-only registers, such as %tid.x.
#pragma once

#include "sim/exec/lanes.h"

#include <optional>
#include <string_view>

namespace sylvite::sim {

std::optional<int> find_special_register(std::string_view name);
void read_special_register(int index, const Warp &warp, Lanes &into);

} // namespace sylvite::sim
