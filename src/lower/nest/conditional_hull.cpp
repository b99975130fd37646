#include "lower/nest/conditional_hull.h"

#include <algorithm>
#include <ranges>

#include "ir/build.h"

namespace sylvite::ir {

void ConditionalHull::add(const Expr &condition, const Box &box, Analyzer &analyzer) {
  const auto alike = std::ranges::find(parts_, condition, &Part::condition);
  if (alike == parts_.end()) {
    parts_.push_back({condition, box});
    return;
  }
  for (size_t d = 0; d < box.size(); d++) {
    Interval &known = alike->box[d];
    known = !known.is_bounded() ? box[d] : !box[d].is_bounded() ? known : analyzer.hull(known, box[d]);
  }
}

Expr ConditionalHull::condition() const {
  Expr any = boolean(false);
  for (const Part &part : parts_) {
    any = is_true(any) || is_true(part.condition) ? boolean(true) : any || part.condition;
  }
  return any;
}

Expr ConditionalHull::furthest(const std::vector<Part> &parts, size_t d, Expr Interval::*end) {
  // A part that does not count is replaced by one that does.
  const auto always = std::ranges::find_if(parts, [](const Part &part) { return is_true(part.condition); });
  Expr counted = (always != parts.end() ? *always : parts.back()).box[d].*end;
  for (const Part &part : std::views::reverse(parts)) {
    const Expr &own = part.box[d].*end;
    counted = always != parts.end() || own == counted ? counted : select(part.condition, own, counted);
  }
  ExprMap<Expr> conditions;
  for (const Part &part : parts) {
    Expr &known = conditions[part.box[d].*end];
    known = known.defined() ? known || part.condition : part.condition;
  }
  Expr all = counted;
  for (const Part &part : parts) {
    const Expr &own = part.box[d].*end;
    if (auto condition = conditions.extract(own); condition && own != counted) {
      all = binary(end == &Interval::min ? Op::Min : Op::Max, all, select(condition.mapped(), own, counted));
    }
  }
  return all;
}

Box ConditionalHull::box(Analyzer &analyzer) const {
  Box all = parts_[0].box;
  for (size_t d = 0; d < all.size() && parts_.size() > 1; d++) {
    std::vector<Part> bounded = parts_;
    std::erase_if(bounded, [&](const Part &part) { return !part.box[d].is_bounded(); });
    if (!bounded.empty()) {
      all[d] = {analyzer.simplify(furthest(bounded, d, &Interval::min)),
                analyzer.simplify(furthest(bounded, d, &Interval::max))};
    }
  }
  return all;
}

} // namespace sylvite::ir
