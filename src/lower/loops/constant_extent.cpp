#include "lower/loops/constant_extent.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "ir/support.h"

namespace sylvite::ir {

namespace {

std::optional<int64_t> constant_bound(const Expr &extent, Analyzer &analyzer) {
  // A bound this large comes from the type, not from the schedule.
  constexpr int64_t meaningful_limit = std::numeric_limits<int32_t>::max() / 256;
  const auto bound_by = [&](Analyzer &facts) {
    const std::optional<int64_t> bound = facts.range(extent).max;
    return bound && (*bound < meaningful_limit || extent.op() == Op::Constant) ? bound : std::nullopt;
  };
  if (const std::optional<int64_t> bound = bound_by(analyzer)) {
    return bound;
  }
  // Facts that do not help can use up the steps of a search.
  Analyzer without_facts;
  return bound_by(without_facts);
}

} // namespace

bool permits_failed_unroll() {
  const char *setting = std::getenv("HL_PERMIT_FAILED_UNROLL");
  return setting != nullptr && std::string_view(setting) == "1";
}

bool has_constant_bound(const Expr &extent, Analyzer &analyzer) {
  return constant_bound(extent, analyzer).has_value();
}

int64_t constant_extent_bound(const For &loop, const Expr &extent, Analyzer &analyzer) {
  if (const std::optional<int64_t> bound = constant_bound(extent, analyzer)) {
    return std::max<int64_t>(*bound, 0);
  }
  const std::string &name = loop.variable->entity->name;
  const char *directive = loop.kind == LoopKind::Unrolled ? "unroll" : "vectorize";
  user_error("Cannot ", directive, " the loop ", name, ": its extent, ", extent, ", has no constant bound. Give that ",
             directive, " a factor, such as 4, to ", directive, " pieces of it, or fix its extent with bound().");
}

} // namespace sylvite::ir
