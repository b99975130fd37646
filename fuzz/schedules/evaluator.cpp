#include "schedules/evaluator.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "schedules/arithmetic.h"
#include "schedules/formula.h"

namespace sylvite::fuzz {

namespace {

struct Source {
  std::vector<TypeRef> types;
  size_t dimensions = 0;
  Box bounds = {};
  Reader at = {};
  /// Whether it has one definition, so that a reader's need for exact arithmetic reaches it.
  bool is_pure = false;
};

/// Where a boundary condition reads for the offset `i` into a range of `n`.
using Folding = Whole (*)(Whole i, Whole n);

const std::map<std::string, Folding> foldings = {
    {"repeat_edge", [](Whole i, Whole n) { return std::clamp<Whole>(i, 0, n - 1); }},
    {"constant_exterior", [](Whole i, Whole) { return i; }},
    {"repeat_image", remainder_of},
    {"mirror_image", [](Whole i, Whole n) { return std::min(remainder_of(i, 2 * n), remainder_of(-1 - i, 2 * n)); }},
    {"mirror_interior",
     [](Whole i, Whole n) { return std::min(remainder_of(i, 2 * n - 2), remainder_of(-i, 2 * n - 2)); }}};

const std::set<std::string> unary_functions = {"sqrt", "exp", "abs", "floor", "ceil", "trunc", "round"};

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

Formula constant(TypeRef type, const Value &value) {
  return {type, [value](Variables &) { return value; }};
}

TypeRef shared_type(const Formula &a, const Formula &b, const Term &term) {
  require(!a.type || !b.type || a.type == b.type, term);
  return a.type ? a.type : b.type ? b.type : type_named("i32");
}

Formula cast_to(TypeRef to, const Formula &value) {
  TypeRef from = value.type ? value.type : type_named("i32");
  return {to, [=](Variables &v) { return convert(*from, *to, value.at(v)); }};
}

Operation operation_on(TypeRef type, const std::string &name, bool is_regrouped) {
  return !type->is_float() ? integer_operation(name)
         : is_regrouped    ? regrouped_float_operation(name)
                           : float_operation(name);
}

Formula combine(const std::string &name, Formula a, Formula b, const Term &term, bool is_regrouped = false) {
  // Integers of two types compare by value.
  const bool is_mixed = comparison(name) && a.type && b.type && !a.type->is_float() && !b.type->is_float();
  TypeRef type = is_mixed ? a.type : shared_type(a, b, term);
  Variables none{};
  for (Formula *operand : {&a, &b}) {
    *operand = operand->type ? *operand : constant(type, cast_to(type, *operand).at(none));
  }
  const Operation operation = comparison(name) ? comparison(name) : operation_on(type, name, is_regrouped);
  // Arithmetic on bools is that of another type.
  require(operation != nullptr && (type->bits > 1 || comparison(name) || name == "&&" || name == "||"), term);
  return {comparison(name) ? type_named("bool") : type,
          [=](Variables &v) { return perform(operation, *type, a.at(v), b.at(v)); }};
}

/// What a search for the greatest value, or else the least, starts from.
Value worst_value(TypeRef type, bool seeks_greatest) {
  return {type->is_float() ? (seeks_greatest ? -infinity : infinity)
                           : static_cast<Number>(seeks_greatest ? type->least() : type->greatest())};
}

/// The arithmetic of a reduction is not made strict by what its reader does.
Value as_stored(Value value) {
  value.can_be_strict = value.is_exact();
  return value;
}

/// The coordinates of the first best point, and then its value. A NaN is better than any number.
Values best_point(const Domain &domain, const Formula &value, bool seeks_greatest, Variables variables) {
  const size_t dimensions = domain.box.size();
  const Operation beats = comparison(seeks_greatest ? ">" : "<");
  Values best;
  std::ranges::transform(domain.box, best.begin(), [](Span span) { return Value{static_cast<Number>(span.min)}; });
  best[dimensions] = worst_value(value.type, seeks_greatest);
  bool is_first = true, is_sure = true;
  const bool knows_points = domain.for_each(variables, [&] {
    const Value candidate = value.at(variables), is_better = beats(*value.type, candidate, best[dimensions]);
    is_sure = is_sure && is_better.is_exact();
    if (std::exchange(is_first, false) || is_better.number != 0 ||
        (std::isnan(candidate.number) && !std::isnan(best[dimensions].number))) {
      for (size_t d = 0; d < dimensions; d++) {
        best[d].number = variables[most_dimensions + d];
      }
      best[dimensions] = as_stored(candidate);
    }
  });
  return is_sure && knows_points ? best : Values{Value::open(), Value::open(), Value::open()};
}

bool is_search(const Term &term) {
  return term.is_call("argmax") || term.is_call("argmin");
}

} // namespace

class Evaluator::Definitions {
public:
  Definitions(const Script &script, int call) : script_(script), call_(call) {
    for (const Term &statement : script) {
      if (statement.is_call("data")) {
        data_[statement[0].name] = enumerator<Data>(statement[1], {"small", "fractions", "special", "large"});
      }
    }
    for (const Term &statement : script) {
      read(statement);
    }
  }

  Reader initial_contents(const std::string &name) const {
    return [types = look_up(sources, name).types, hash = std::hash<std::string>()(name), call = call_,
            data = data_.contains(name) ? data_.at(name) : Data::Small](const Point &point, size_t element) {
      return Value{.number = input_value(hash + 7 * element, types[element], data, call, point), .is_data = true};
    };
  }

  std::map<std::string, Source> sources;

private:
  void read(const Term &statement) {
    if (statement.kind == Term::Kind::Method && statement.name == "where") {
      look_up(domains_, statement[0].name).conditions.push_back(formula(statement[1]));
    } else if (statement.is_assignment() && statement[0].kind == Term::Kind::Call) {
      define(statement[0], statement[1]);
    } else if (statement.is_assignment() && statement[1].kind == Term::Kind::Call) {
      declare(statement[0].name, statement[1]);
    }
  }

  Box box_from(const Term &term, size_t first) {
    Box box;
    Variables none{};
    for (size_t i = first; i < term.parts.size(); i += 2) {
      box.push_back(
          {static_cast<int>(formula(term[i]).at(none).number), static_cast<int>(formula(term[i + 1]).at(none).number)});
    }
    require(box.size() <= most_dimensions, term);
    return box;
  }

  void declare(const std::string &name, const Term &value) {
    if (value.is_call("rdom")) {
      domains_[name] = {box_from(value, 0)};
    } else if (foldings.contains(value.name)) {
      sources[name] = extended(value);
    } else if (value.is_call("extern")) {
      sources[name] = mirrored(value);
    } else {
      TypeRef type = type_named(value[0].name);
      require(type != nullptr, value);
      if (value.is_call("param")) {
        parameters_[name] = constant(type, {static_cast<Number>(value[1].as_number())});
        return;
      }
      const Box bounds = value.parts.size() > 2 ? box_from(value, 1) : Box();
      sources[name] = {{type}, bounds.empty() ? value[1].as_number() : bounds.size(), bounds};
      sources[name].at = [=, contents = initial_contents(name)](const Point &point, size_t element) {
        if (!contains(bounds, point)) {
          throw Invalid(name + " is read outside its bounds");
        }
        return contents(point, element);
      };
    }
  }

  Source extended(const Term &term) {
    const Source inner = look_up(sources, term[0].name);
    const size_t first_bound = term.is_call("constant_exterior") ? 2 : 1;
    const Box bounds = term.parts.size() > first_bound ? box_from(term, first_bound) : inner.bounds;
    require(!bounds.empty() && std::ranges::all_of(bounds, [](Span span) { return span.extent > 0; }), term);
    const Value exterior{static_cast<Number>(first_bound == 2 ? term[1].as_number() : 0)};
    return {inner.types, inner.dimensions, {}, [=, fold = foldings.at(term.name)](Point point, size_t element) {
              for (size_t d = 0; d < bounds.size(); d++) {
                point[d] = static_cast<int>(bounds[d].min + fold(Whole{point[d]} - bounds[d].min, bounds[d].extent));
              }
              return contains(bounds, point) ? inner.at(point, element) : exterior;
            }};
  }

  /// What the extern stage computes.
  Source mirrored(const Term &term) {
    const Source inner = look_up(sources, term[0].name);
    require(inner.types.size() == 1 && inner.dimensions > 0, term);
    return {inner.types, inner.dimensions, {}, [=, pivot = term[1].as_number()](Point point, size_t element) {
              point[0] = pivot - point[0];
              return inner.at(point, element);
            }};
  }

  bool is_output(const std::string &name) const {
    return std::ranges::any_of(script_,
                               [&](const Term &line) { return line.is_call("output") && line[0].name == name; });
  }

  std::vector<Term> elements_of(const Term &right) {
    std::vector<Term> elements = right.is_call("tuple") ? right.parts : std::vector{right};
    if (is_search(right)) {
      elements.resize(look_up(domains_, right[0].name).box.size() + 1);
      for (size_t i = 0; i < elements.size(); i++) {
        elements[i] = {Term::Kind::Element, "", static_cast<int>(i), {right}};
      }
    }
    return elements;
  }

  void define(const Term &left, const Term &right) {
    Definition &definition = *definitions_.emplace_back(std::make_unique<Definition>());
    const std::vector<Term> values = elements_of(right);
    require(!values.empty() && values.size() <= most_elements && left.parts.size() <= most_dimensions, left);
    Source &func = sources[left.name];
    definition.before = std::exchange(
        func.at, [&definition](const Point &point, size_t element) { return definition.at(point, element); });
    const bool is_update = definition.before != nullptr;
    require(!is_update || (values.size() == func.types.size() && left.parts.size() == func.dimensions), left);
    func.dimensions = left.parts.size();
    func.is_pure = !is_update;
    used_domain_ = nullptr;
    for (size_t d = 0; d < left.parts.size(); d++) {
      definition.coordinates.push_back(index_formula(left[d]));
      definition.is_pure.push_back(left[d].kind == Term::Kind::Name && left[d].name == std::string(1, "xyz"[d]));
      require(is_update || definition.is_pure.back(), left);
    }
    for (size_t i = 0; i < values.size(); i++) {
      const Formula &value = definition.values.emplace_back(formula(values[i], is_update));
      if (!is_update) {
        func.types.push_back(shared_type(value, {}, right));
      }
      require(!value.type || value.type == func.types[i], right);
    }
    if (!is_update) {
      definition.before =
          is_output(left.name) ? initial_contents(left.name) : [](const Point &, size_t) { return Value::open(); };
    }
    definition.is_search = values[0].is_call("select") && values[0][0].mentions(left.name);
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
    return {type_named("i32"), [index](Variables &v) { return Value{static_cast<Number>(v[index])}; }};
  }

  Formula load(const Term &call, size_t element) {
    const Source &source = look_up(sources, call.name);
    require(element < source.types.size() && call.parts.size() == source.dimensions, call);
    std::vector<Formula> coordinates;
    coordinates.reserve(call.parts.size());
    for (const Term &coordinate : call.parts) {
      coordinates.push_back(index_formula(coordinate));
    }
    return {source.types[element], [=, at = source.at, is_pure = source.is_pure](Variables &v) {
              const Value value = read_at(at, coordinates, element, v);
              return is_pure ? value : as_stored(value);
            }};
  }

  /// `element` is that of an argmin or argmax.
  Formula inline_reduction(const Term &term, size_t element) {
    const Domain *outer = used_domain_;
    const Formula value = formula(term[1], term.name == "sum");
    const Domain domain = look_up(domains_, term[0].name);
    used_domain_ = outer;
    TypeRef type = value.type;
    require(type != nullptr, term);
    const bool is_sum = term.name == "sum", seeks_greatest = term.name == "maximum" || term.name == "argmax";
    if (is_search(term)) {
      require(element <= domain.box.size() && domain.box.size() < most_elements, term);
      return {element == domain.box.size() ? type : type_named("i32"),
              [=](Variables &v) { return best_point(domain, value, seeks_greatest, v)[element]; }};
    }
    const Operation operation = operation_on(type, is_sum ? "+" : seeks_greatest ? "max" : "min", true);
    return {type, [=](Variables &outside) {
              Variables v = outside;
              Value result = is_sum ? Value() : worst_value(type, seeks_greatest);
              const bool is_sure = domain.for_each(v, [&] { result = perform(operation, *type, result, value.at(v)); });
              return is_sure ? as_stored(result) : Value::open();
            }};
  }

  /// A literal keeps its value here even if the other type cannot hold it, so that only a refusal is right.
  Formula choice(const Term &term, bool is_regrouped) {
    const Formula condition = formula(term[0]), a = formula(term[1], is_regrouped), b = formula(term[2], is_regrouped);
    return {shared_type(a, b, term), [=](Variables &v) {
              const Value holds = condition.at(v);
              Value chosen = !holds.is_exact() ? Value::open() : holds.number != 0 ? a.at(v) : b.at(v);
              chosen.is_from_nan = chosen.is_from_nan || holds.is_from_nan;
              return chosen;
            }};
  }

  Formula clamped(const Term &term) {
    const Formula least = formula(term[1]), greatest = formula(term[2]);
    Variables none{};
    require(least.at(none).number <= greatest.at(none).number, term);
    return combine("max", combine("min", formula(term[0]), greatest, term), least, term);
  }

  Formula index_formula(const Term &term) {
    const bool was_in_index = std::exchange(is_in_index_, true);
    Formula index = formula(term);
    is_in_index_ = was_in_index;
    return index;
  }

  /// `is_regrouped` says that it is part of a sum whose terms may be added in any order.
  Formula formula(const Term &term, bool is_regrouped = false) {
    Formula result = operation_formula(term, is_regrouped);
    if (is_in_index_ && result.type && result.type->is_float()) {
      result.at = [at = result.at](Variables &v) {
        Value value = at(v);
        value.may_have_fused = false;
        return value;
      };
    }
    return result;
  }

  Formula operation_formula(const Term &term, bool is_regrouped) {
    const std::string &name = term.name;
    switch (term.kind) {
    case Term::Kind::Number:
      return constant(nullptr, {static_cast<Number>(term.number)});
    case Term::Kind::Real:
      return constant(type_named("f32"), {term.as_real()});
    case Term::Kind::Name:
      return variable(term);
    case Term::Kind::Element:
      return is_search(term[0]) ? inline_reduction(term[0], term.number) : load(term[0], term.number);
    default:
      break;
    }
    if (unary_functions.contains(name)) {
      const Formula value = formula(term[0]);
      require(value.type && value.type->is_float(), term);
      return {value.type, [=, operation = float_operation(name)](Variables &v) {
                const Value operand = value.at(v);
                return perform(operation, *value.type, operand, operand);
              }};
    }
    if (integer_operation(name) || float_operation(name) || comparison(name)) {
      is_regrouped = is_regrouped && (name == "+" || name == "-");
      return combine(name, formula(term[0], is_regrouped), formula(term[1], is_regrouped), term, is_regrouped);
    }
    if (TypeRef to = type_named(name)) {
      return cast_to(to, formula(term[0]));
    }
    if (name == "undef") {
      require(type_named(term[0].name) != nullptr, term);
      return constant(type_named(term[0].name), {.is_undef = true});
    }
    if (name == "extent") {
      const Box &bounds = look_up(sources, term[0].name).bounds;
      require(!bounds.empty(), term);
      return constant(type_named("i32"), {static_cast<Number>(bounds[0].extent)});
    }
    return name == "select"                                          ? choice(term, is_regrouped)
           : name == "clamp"                                         ? clamped(term)
           : name == "likely"                                        ? formula(term[0])
           : name == "sum" || name == "maximum" || name == "minimum" ? inline_reduction(term, 0)
                                                                     : load(term, 0);
  }

  const Script &script_;
  int call_;
  std::map<std::string, Data> data_;
  std::map<std::string, Formula> parameters_;
  std::map<std::string, Domain> domains_;
  std::vector<std::unique_ptr<Definition>> definitions_;
  const Domain *used_domain_ = nullptr;
  bool is_in_index_ = false;
};

Evaluator::Evaluator(const Script &script, int call) : definitions_(std::make_unique<Definitions>(script, call)) {}

Evaluator::~Evaluator() = default;

Value Evaluator::value(const std::string &func, int element, const Point &point) {
  return look_up(definitions_->sources, func).at(point, element);
}

std::function<Number(const Point &)> Evaluator::initial_contents(const std::string &buffer, int element) const {
  return
      [element, at = definitions_->initial_contents(buffer)](const Point &point) { return at(point, element).number; };
}

} // namespace sylvite::fuzz
