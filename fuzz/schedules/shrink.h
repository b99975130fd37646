// Makes a failing script as small as it can be while it still fails.
#pragma once

#include <functional>

#include "schedules/script.h"

namespace sylvite::fuzz {

/// Drops statements, replaces terms by their parts or by small numbers, and inlines Funcs away, until nothing helps.
Script shrink(Script script, const std::function<bool(const Script &)> &still_fails);

} // namespace sylvite::fuzz
