// What the evaluator makes of a script's expressions, RDoms and definitions.
#pragma once

#include <functional>
#include <unordered_map>

#include "schedules/values.h"

namespace sylvite::fuzz {

inline constexpr size_t most_elements = 3;
using Values = std::array<Value, most_elements>;

/// The Vars x, y and z, and then the RVars.
using Variables = std::array<int, 2 * most_dimensions>;

struct Formula {
  /// Null for an integer literal, which takes the type of what it meets.
  TypeRef type = nullptr;
  std::function<Value(Variables &)> at;
};

struct Domain {
  Box box;
  std::vector<Formula> conditions = {};

  /// Visits the points that meet the conditions, in order. Returns false if a condition was in doubt.
  bool for_each(Variables &variables, const std::function<void()> &visit, int outer_dimensions = 0) const;
};

/// An element of a Func or an input.
using Reader = std::function<Value(const Point &, size_t element)>;

/// Where a coordinate is in doubt, the result allows the value at every point that it may mean.
Value read_at(const Reader &reader, const std::vector<Formula> &coordinates, size_t element, Variables &variables);

/// One definition of a Func. The points that agree in its pure Vars make a slice, which runs when one is first read.
class Definition {
public:
  Value at(const Point &point, size_t element);

  std::vector<Formula> coordinates, values;
  std::vector<bool> is_pure;
  Domain domain;
  /// What the Func held until now.
  Reader before;
  /// An argmax written with select. Once its value, element 0, is NaN, its index may be any.
  bool is_search = false;

private:
  struct PointHash {
    size_t operator()(const Point &point) const {
      return (static_cast<size_t>(point[2]) * 1021 + point[1]) * 1021 + point[0];
    }
  };

  /// Returns false if it is in doubt where it stored.
  bool store_one(Variables &variables);

  /// For each slice that has started: whether it is sure which points it has stored.
  std::unordered_map<Point, bool, PointHash> slices_;
  std::unordered_map<Point, std::vector<Value>, PointHash> stored_;
};

} // namespace sylvite::fuzz
