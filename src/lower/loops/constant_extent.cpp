#include "lower/loops/constant_extent.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "ir/support.h"

namespace sylvite::ir {

bool permits_failed_unroll() {
  const char *setting = std::getenv("HL_PERMIT_FAILED_UNROLL");
  return setting != nullptr && std::string_view(setting) == "1";
}

bool has_constant_bound(const Expr &extent, Analyzer &analyzer) {
  // A bound this large comes from the type, not from the schedule.
  constexpr int64_t meaningful_limit = std::numeric_limits<int32_t>::max() / 256;
  std::optional<int64_t> bound = analyzer.range(extent).max;
  return bound && (*bound < meaningful_limit || extent.op() == Op::Constant);
}

int64_t constant_extent_bound(const For &loop, const Expr &extent, Analyzer &analyzer) {
  if (has_constant_bound(extent, analyzer)) {
    return std::max<int64_t>(*analyzer.range(extent).max, 0);
  }
  const std::string &name = loop.variable->entity->name;
  const char *directive = loop.kind == LoopKind::Unrolled ? "unroll" : "vectorize";
  user_error("Cannot ", directive, " the loop ", name, ": its extent, ", extent, ", has no constant bound. Give that ",
             directive, " a factor, such as 4, to ", directive, " pieces of it, or fix its extent with bound().");
}

} // namespace sylvite::ir
