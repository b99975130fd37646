// A whole script from a seed.
#pragma once

#include <cstdint>
#include <string>

namespace sylvite::fuzz {

enum class Targets : uint8_t { Both, Cpu, Gpu };

std::string random_script(uint64_t seed, Targets targets, int percent_large, int percent_autoscheduled);

} // namespace sylvite::fuzz
