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
    alike->box[d] = analyzer.hull(alike->box[d], box[d]);
  }
}

Expr ConditionalHull::condition() const {
  Expr any = boolean(false);
  for (const Part &part : parts_) {
    any = is_true(any) || is_true(part.condition) ? boolean(true) : any || part.condition;
  }
  return any;
}

Box ConditionalHull::box(Analyzer &analyzer) const {
  Box all = parts_[0].box;
  const auto always = std::ranges::find_if(parts_, [](const Part &part) { return is_true(part.condition); });
  for (size_t d = 0; d < all.size() && parts_.size() > 1; d++) {
    for (const auto &[end, op] : {std::pair(&Interval::min, Op::Min), std::pair(&Interval::max, Op::Max)}) {
      // A part that does not count is replaced by one that does.
      Expr counted = (always != parts_.end() ? *always : parts_.back()).box[d].*end;
      for (const Part &part : std::views::reverse(parts_)) {
        const Expr &own = part.box[d].*end;
        counted = always != parts_.end() || own == counted ? counted : select(part.condition, own, counted);
      }
      Expr furthest = counted;
      ExprMap<Expr> conditions;
      for (const Part &part : parts_) {
        Expr &known = conditions[part.box[d].*end];
        known = known.defined() ? known || part.condition : part.condition;
      }
      for (const Part &part : parts_) {
        const Expr &own = part.box[d].*end;
        if (auto condition = conditions.extract(own); condition && own != counted) {
          furthest = binary(op, furthest, select(condition.mapped(), own, counted));
        }
      }
      all[d].*end = analyzer.simplify(furthest);
    }
  }
  return all;
}

} // namespace sylvite::ir
