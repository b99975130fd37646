// The compile cache, as the compiler uses it.
#pragma once

#include "compile/compile.h"
#include "ir/support.h"

namespace sylvite::ir {

/// The code that an earlier compile of an equal request made, with its warnings printed again, or else what `compile`
/// returns. That may use up the request's programs.
Code cached_code(const CompileRequest &request, Callback<Code()> compile);

/// The same for any slow step whose answer depends only on `question`. Having none is not kept.
std::optional<std::string> cached_answer(const std::string &question, Callback<std::optional<std::string>()> ask);

} // namespace sylvite::ir
