#include "schedules/formula.h"

#include <algorithm>
#include <cmath>

#include "schedules/arithmetic.h"

namespace sylvite::fuzz {

namespace {

/// Through double, since that is the faster.
int as_coordinate(Number number) {
  return static_cast<int>(static_cast<double>(number));
}

} // namespace

bool Domain::for_each(Variables &variables, const std::function<void()> &visit, int outer_dimensions) const {
  const int d = static_cast<int>(box.size()) - 1 - outer_dimensions;
  if (d >= 0) {
    bool is_sure = true;
    for (int i = 0; i < box[d].extent && is_sure; i++) {
      variables[most_dimensions + d] = box[d].min + i;
      is_sure = for_each(variables, visit, outer_dimensions + 1);
    }
    return is_sure;
  }
  for (const Formula &condition : conditions) {
    if (const Value holds = condition.at(variables); !holds.is_exact() || holds.number == 0) {
      return holds.is_exact();
    }
  }
  visit();
  return true;
}

Value read_at(const Reader &reader, const std::vector<Formula> &coordinates, size_t element, Variables &variables) {
  constexpr int widest_doubt = 64;
  Point point{};
  size_t doubtful = 0;
  int others = 0;
  for (size_t d = 0; d < coordinates.size(); d++) {
    const Value coordinate = coordinates[d].at(variables);
    if (coordinate.is_exact() && !coordinate.is_from_nan) {
      point[d] = as_coordinate(coordinate.number);
      continue;
    }
    if (coordinate.is_from_nan || others > 0 || 2 * coordinate.error > widest_doubt) {
      return Value::open();
    }
    doubtful = d;
    point[d] = as_coordinate(std::ceil(coordinate.least()));
    others = as_coordinate(std::floor(coordinate.greatest())) - point[d];
  }
  Value value = reader(point, element);
  for (; others > 0; others--) {
    point[doubtful]++;
    value = either(value, reader(point, element));
  }
  return value;
}

Value Definition::at(const Point &point, size_t element) {
  Variables variables{};
  Point slice{};
  for (size_t d = 0; d < is_pure.size(); d++) {
    variables[d] = slice[d] = is_pure[d] ? point[d] : 0;
  }
  const auto [entry, is_new] = slices_.try_emplace(slice, true);
  bool &is_sure = entry->second;
  if (is_new && !domain.for_each(variables, [&] { is_sure = is_sure && store_one(variables); })) {
    is_sure = false;
  }
  if (!is_sure) {
    return Value::open();
  }
  auto found = stored_.find(point);
  return found != stored_.end() ? found->second[element] : before(point, element);
}

bool Definition::store_one(Variables &variables) {
  Point point{};
  for (size_t d = 0; d < coordinates.size(); d++) {
    const Value coordinate = coordinates[d].at(variables);
    if (!coordinate.is_exact() || coordinate.is_from_nan) {
      return false;
    }
    point[d] = as_coordinate(coordinate.number);
  }
  Values result;
  for (size_t i = 0; i < values.size(); i++) {
    const Value value = values[i].at(variables);
    result[i] = i > 0 && is_search && std::isnan(result[0].number) ? Value::open()
                : value.is_undef                                   ? at(point, i)
                                                                   : value;
  }
  stored_[point].assign(result.begin(), result.begin() + values.size());
  return true;
}

} // namespace sylvite::fuzz
