#include "schedules/evaluator.h"

#include <algorithm>
#include <functional>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "schedules/arithmetic.h"

namespace sylvite::fuzz {

namespace {

constexpr size_t most_elements = 3;
using Values = std::array<Value, most_elements>;

/// The Vars x, y and z, and then the RVars.
using Variables = std::array<int, 2 * most_dimensions>;

struct Formula {
  /// Null for a literal, which takes the type of what it meets.
  TypeRef type = nullptr;
  std::function<Value(Variables &)> at;
};

struct Domain {
  Box box;
  std::vector<Formula> conditions = {};

  /// Visits the points that meet the conditions, in order.
  void for_each(Variables &variables, const std::function<void()> &visit, int outer_dimensions = 0) const {
    const int d = static_cast<int>(box.size()) - 1 - outer_dimensions;
    if (d >= 0) {
      for (int i = 0; i < box[d].extent; i++) {
        variables[most_dimensions + d] = box[d].min + i;
        for_each(variables, visit, outer_dimensions + 1);
      }
    } else if (std::ranges::all_of(conditions, [&](const Formula &holds) { return holds.at(variables) != 0; })) {
      visit();
    }
  }
};

uint64_t key_of(const Point &point) {
  uint64_t key = 0;
  for (int coordinate : point) {
    if (std::abs(coordinate) >= 1 << 20) {
      throw Invalid("A coordinate is too large");
    }
    key = key << 21 | static_cast<uint64_t>(coordinate + (1 << 20));
  }
  return key;
}

struct Source {
  std::vector<TypeRef> types;
  size_t dimensions = 0;
  Box bounds = {};
  std::function<Values(const Point &)> at = {};
};

Point point_at(const std::vector<Formula> &coordinates, Variables &variables) {
  Point point{};
  for (size_t d = 0; d < coordinates.size(); d++) {
    point[d] = static_cast<int>(coordinates[d].at(variables));
  }
  return point;
}

/// One definition of a Func. The points that agree in its pure Vars make a slice, which runs when one is first read.
struct Definition {
  std::vector<Formula> coordinates, values;
  std::vector<bool> is_pure;
  Domain domain;
  std::function<Values(const Point &)> before;
  std::unordered_set<uint64_t> started_slices;
  std::unordered_map<uint64_t, Values> stored;

  Values at(const Point &point) {
    Variables variables{};
    Point slice{};
    for (size_t d = 0; d < is_pure.size(); d++) {
      variables[d] = slice[d] = is_pure[d] ? point[d] : 0;
    }
    if (started_slices.insert(key_of(slice)).second) {
      domain.for_each(variables, [&] {
        Values result{};
        std::ranges::transform(values, result.begin(), [&](const Formula &value) { return value.at(variables); });
        stored[key_of(point_at(coordinates, variables))] = result;
      });
    }
    auto found = stored.find(key_of(point));
    return found != stored.end() ? found->second : before(point);
  }
};

/// Where a boundary condition reads for the offset `i` into a range of `n`.
using Folding = Value (*)(Value i, Value n);

const std::map<std::string, Folding> foldings = {
    {"repeat_edge", [](Value i, Value n) { return std::clamp<Value>(i, 0, n - 1); }},
    {"constant_exterior", [](Value i, Value) { return i; }},
    {"repeat_image", remainder_of},
    {"mirror_image", [](Value i, Value n) { return std::min(remainder_of(i, 2 * n), remainder_of(-1 - i, 2 * n)); }},
    {"mirror_interior",
     [](Value i, Value n) { return std::min(remainder_of(i, 2 * n - 2), remainder_of(-i, 2 * n - 2)); }}};

bool contains(const Box &box, const Point &point) {
  for (size_t d = 0; d < box.size(); d++) {
    if (point[d] < box[d].min || point[d] >= box[d].min + box[d].extent) {
      return false;
    }
  }
  return true;
}

void require(bool holds, const Term &term) {
  if (!holds) {
    throw Invalid(concat("The evaluator cannot read ", term));
  }
}

Formula constant(TypeRef type, Value value) {
  return {type, [value](Variables &) { return value; }};
}

TypeRef shared_type(const Formula &a, const Formula &b, const Term &term) {
  require(!a.type || !b.type || a.type == b.type, term);
  return a.type ? a.type : b.type ? b.type : type_named("i32");
}

Formula combine(const std::string &name, const Formula &a, const Formula &b, const Term &term) {
  const Operation operation = *operation_named(name);
  TypeRef type = shared_type(a, b, term), result = operation.compares ? type_named("bool") : type;
  return {result, [=](Variables &v) { return fit(*result, operation.apply(*type, a.at(v), b.at(v))); }};
}

} // namespace

class Evaluator::Definitions {
public:
  explicit Definitions(int call) : call_(call) {}

  void read(const Term &statement) {
    if (statement.kind == Term::Kind::Method && statement.name == "where") {
      look_up(domains_, statement[0].name).conditions.push_back(formula(statement[1]));
    } else if (statement.is_assignment() && statement[0].kind == Term::Kind::Call) {
      define(statement[0], statement[1]);
    } else if (statement.is_assignment() && statement[1].kind == Term::Kind::Call) {
      declare(statement[0].name, statement[1]);
    }
  }

  std::map<std::string, Source> sources;

private:
  Box box_from(const Term &term, size_t first) {
    Box box;
    Variables none{};
    for (size_t i = first; i < term.parts.size(); i += 2) {
      box.push_back({static_cast<int>(formula(term[i]).at(none)), static_cast<int>(formula(term[i + 1]).at(none))});
    }
    require(box.size() <= most_dimensions, term);
    return box;
  }

  void declare(const std::string &name, const Term &value) {
    if (value.is_call("rdom")) {
      domains_[name] = {box_from(value, 0)};
    } else if (foldings.contains(value.name)) {
      sources[name] = extended(value);
    } else {
      TypeRef type = type_named(value[0].name);
      require(type != nullptr, value);
      if (value.is_call("param")) {
        parameters_[name] = constant(type, value[1].as_number());
        return;
      }
      const Box bounds = value.parts.size() > 2 ? box_from(value, 1) : Box();
      sources[name] = {{type}, bounds.empty() ? value[1].as_number() : bounds.size(), bounds};
      sources[name].at = [=, input = std::hash<std::string>()(name), call = call_](const Point &point) {
        if (!contains(bounds, point)) {
          throw Invalid(name + " is read outside its bounds");
        }
        return Values{input_value(input, type, call, point)};
      };
    }
  }

  Source extended(const Term &term) {
    const Source inner = look_up(sources, term[0].name);
    const size_t first_bound = term.is_call("constant_exterior") ? 2 : 1;
    const Box bounds = term.parts.size() > first_bound ? box_from(term, first_bound) : inner.bounds;
    require(!bounds.empty() && std::ranges::all_of(bounds, [](Span span) { return span.extent > 0; }), term);
    const Values exterior{first_bound == 2 ? term[1].as_number() : 0};
    return {inner.types, inner.dimensions, {}, [=, fold = foldings.at(term.name)](Point point) {
              for (size_t d = 0; d < bounds.size(); d++) {
                point[d] = bounds[d].min + static_cast<int>(fold(point[d] - bounds[d].min, bounds[d].extent));
              }
              return contains(bounds, point) ? inner.at(point) : exterior;
            }};
  }

  void define(const Term &left, const Term &right) {
    Definition &definition = *definitions_.emplace_back(std::make_unique<Definition>());
    const std::vector<Term> values = right.is_call("tuple") ? right.parts : std::vector{right};
    require(values.size() <= most_elements && left.parts.size() <= most_dimensions, left);
    Source &func = sources[left.name];
    definition.before = std::exchange(func.at, [&definition](const Point &point) { return definition.at(point); });
    func.dimensions = left.parts.size();
    used_domain_ = nullptr;
    for (size_t d = 0; d < left.parts.size(); d++) {
      definition.coordinates.push_back(formula(left[d]));
      definition.is_pure.push_back(left[d].kind == Term::Kind::Name && left[d].name == std::string(1, "xyz"[d]));
      require(definition.before || definition.is_pure.back(), left);
    }
    for (const Term &element : values) {
      const Formula &value = definition.values.emplace_back(formula(element));
      if (!definition.before) {
        func.types.push_back(shared_type(value, {}, right));
      }
    }
    if (used_domain_) {
      definition.domain = *used_domain_;
    }
  }

  Formula variable(const Term &term) {
    const std::string &name = term.name;
    if (parameters_.contains(name)) {
      return parameters_[name];
    }
    size_t index = name.back() - 'x';
    require(index < most_dimensions, term);
    if (name.size() > 1) {
      used_domain_ = &look_up(domains_, name.substr(0, name.size() - 1));
      index += most_dimensions;
    }
    return {type_named("i32"), [index](Variables &v) { return Value(v[index]); }};
  }

  Formula load(const Term &call, size_t element) {
    const Source &source = look_up(sources, call.name);
    require(element < source.types.size() && call.parts.size() == source.dimensions, call);
    std::vector<Formula> coordinates;
    coordinates.reserve(call.parts.size());
    for (const Term &coordinate : call.parts) {
      coordinates.push_back(formula(coordinate));
    }
    return {source.types[element], [=, at = source.at](Variables &v) { return at(point_at(coordinates, v))[element]; }};
  }

  Formula inline_reduction(const Term &term) {
    const Domain *outer = used_domain_;
    const Formula value = formula(term[1]);
    const Domain domain = look_up(domains_, term[0].name);
    used_domain_ = outer;
    const bool is_sum = term.name == "sum";
    require(value.type && (is_sum || !value.type->is_float()), term);
    const Operation operation = *operation_named(is_sum ? "+" : "max");
    return {value.type, [=, type = *value.type](Variables &outside) {
              Variables v = outside;
              Value result = is_sum ? 0 : type.least();
              domain.for_each(v, [&] { result = fit(type, operation.apply(type, result, value.at(v))); });
              return result;
            }};
  }

  Formula formula(const Term &term) {
    const std::string &name = term.name;
    if (term.kind == Term::Kind::Number) {
      return constant(nullptr, term.number);
    }
    if (term.kind == Term::Kind::Name) {
      return variable(term);
    }
    if (term.kind == Term::Kind::Element) {
      return load(term[0], term.number);
    }
    if (operation_named(name)) {
      return combine(name, formula(term[0]), formula(term[1]), term);
    }
    if (TypeRef to = type_named(name)) {
      const Formula value = formula(term[0]);
      return {to, [=, from = shared_type(value, {}, term)](Variables &v) { return convert(*from, *to, value.at(v)); }};
    }
    if (name == "select") {
      const Formula condition = formula(term[0]), a = formula(term[1]), b = formula(term[2]);
      return {shared_type(a, b, term), [=](Variables &v) { return condition.at(v) ? a.at(v) : b.at(v); }};
    }
    if (name == "clamp") {
      require(term[1].as_number() <= term[2].as_number(), term);
      return combine("max", combine("min", formula(term[0]), formula(term[2]), term), formula(term[1]), term);
    }
    if (name == "likely") {
      return formula(term[0]);
    }
    return name == "sum" || name == "maximum" ? inline_reduction(term) : load(term, 0);
  }

  int call_;
  std::map<std::string, Formula> parameters_;
  std::map<std::string, Domain> domains_;
  std::vector<std::unique_ptr<Definition>> definitions_;
  const Domain *used_domain_ = nullptr;
};

Evaluator::Evaluator(const Script &script, int call) : definitions_(std::make_unique<Definitions>(call)) {
  for (const Term &statement : script) {
    definitions_->read(statement);
  }
}

Evaluator::~Evaluator() = default;

Value Evaluator::value(const std::string &func, int element, const Point &point) {
  return look_up(definitions_->sources, func).at(point)[element];
}

} // namespace sylvite::fuzz
