#include "schedules/built_pipeline.h"

#include <numeric>
#include <set>

#include "schedules/extern_stage.h"

namespace sylvite::fuzz {

namespace {

using Exprs = const std::vector<Expr> &;

struct Builder {
  size_t arity;
  Expr (*build)(Exprs operands);
};

const std::map<std::string, Builder> builders = {
    {"+", {2, [](Exprs e) { return e[0] + e[1]; }}},
    {"-", {2, [](Exprs e) { return e[0] - e[1]; }}},
    {"*", {2, [](Exprs e) { return e[0] * e[1]; }}},
    {"/", {2, [](Exprs e) { return e[0] / e[1]; }}},
    {"%", {2, [](Exprs e) { return e[0] % e[1]; }}},
    {"&", {2, [](Exprs e) { return e[0] & e[1]; }}},
    {"|", {2, [](Exprs e) { return e[0] | e[1]; }}},
    {"^", {2, [](Exprs e) { return e[0] ^ e[1]; }}},
    {">>", {2, [](Exprs e) { return e[0] >> e[1]; }}},
    {"<<", {2, [](Exprs e) { return e[0] << e[1]; }}},
    {"&&", {2, [](Exprs e) { return e[0] && e[1]; }}},
    {"||", {2, [](Exprs e) { return e[0] || e[1]; }}},
    {"==", {2, [](Exprs e) { return e[0] == e[1]; }}},
    {"!=", {2, [](Exprs e) { return e[0] != e[1]; }}},
    {"<", {2, [](Exprs e) { return e[0] < e[1]; }}},
    {"<=", {2, [](Exprs e) { return e[0] <= e[1]; }}},
    {">", {2, [](Exprs e) { return e[0] > e[1]; }}},
    {">=", {2, [](Exprs e) { return e[0] >= e[1]; }}},
    {"min", {2, [](Exprs e) { return min(e[0], e[1]); }}},
    {"max", {2, [](Exprs e) { return max(e[0], e[1]); }}},
    {"saturating_add", {2, [](Exprs e) { return saturating_add(e[0], e[1]); }}},
    {"saturating_sub", {2, [](Exprs e) { return saturating_sub(e[0], e[1]); }}},
    {"halving_add", {2, [](Exprs e) { return halving_add(e[0], e[1]); }}},
    {"sqrt", {1, [](Exprs e) { return sqrt(e[0]); }}},
    {"exp", {1, [](Exprs e) { return exp(e[0]); }}},
    {"abs", {1, [](Exprs e) { return abs(e[0]); }}},
    {"floor", {1, [](Exprs e) { return floor(e[0]); }}},
    {"ceil", {1, [](Exprs e) { return ceil(e[0]); }}},
    {"trunc", {1, [](Exprs e) { return trunc(e[0]); }}},
    {"round", {1, [](Exprs e) { return round(e[0]); }}},
    {"hypot", {2, [](Exprs e) { return hypot(e[0], e[1]); }}},
    {"select", {3, [](Exprs e) { return select(e[0], e[1], e[2]); }}},
    {"clamp", {3, [](Exprs e) { return clamp(e[0], e[1], e[2]); }}},
    {"likely", {1, [](Exprs e) { return likely(e[0]); }}},
    {"gpu_sm_count", {0, [](Exprs) { return gpu_sm_count(); }}}};

bool is_inline_reduction(const Term &term) {
  static const std::set<std::string> names = {"sum", "minimum", "maximum", "argmin", "argmax"};
  return term.kind == Term::Kind::Call && names.contains(term.name);
}

Box box_of(const Term &term, size_t first) {
  Box box;
  for (size_t i = first; i < term.parts.size(); i += 2) {
    box.push_back({term[i].as_number(), term[i + 1].as_number()});
    if (box.back().extent < 0 || box.size() > most_dimensions) {
      throw Invalid(concat(term, " is not a region"));
    }
  }
  return box;
}

} // namespace

BuiltPipeline::BuiltPipeline(const Script &script) {
  // A Buffer's shape is fixed when it is made.
  for (const Term &statement : script) {
    if (statement.is_call("layout")) {
      arrangements_[statement[0].name] =
          enumerator<Arrangement>(statement[1], {"dense", "padded", "aligned", "flipped", "transposed"});
    }
  }
  for (const Term &statement : script) {
    if (statement.is_assignment() && statement[0].kind == Term::Kind::Call) {
      const Term &left = statement[0], &right = statement[1];
      const Func &func = funcs.try_emplace(left.name, left.name).first->second;
      func(exprs_of(left.parts)) = tuple_of(right);
    } else if (statement.is_assignment()) {
      declare(statement[0].name, statement[1]);
    } else if (statement.kind == Term::Kind::Call) {
      configure(statement);
    } else if (statement.name == "where") {
      look_up(domains_, statement[0].name).where(expr_of(statement[1]));
    } else {
      schedule(statement);
    }
  }
}

Arrangement BuiltPipeline::arrangement_of(const std::string &buffer) const {
  return arrangements_.contains(buffer) ? arrangements_.at(buffer) : Arrangement::Dense;
}

void BuiltPipeline::declare(const std::string &name, const Term &value) {
  if (value.kind == Term::Kind::Method) {
    funcs.emplace(name, derived(value));
  } else if (value.is_call("rdom")) {
    const RDom &domain = domains_[name] = RDom(region_of(value, 0), name);
    for (int d = 0; d < domain.dimensions(); d++) {
      rvars_[name + "xyz"[d]] = domain[d];
    }
  } else if (value.is_call("param")) {
    parameters.emplace(name, Param<>(Int(32), name));
    parameter_values[name] = value[1].as_number();
  } else if (value.is_call("image") || value.is_call("buffer")) {
    BuiltInput &input = inputs[name];
    input.type = type_named(value[0].name);
    input.bounds = value.parts.size() > 2 ? box_of(value, 1) : Box();
    if (value.is_call("buffer")) {
      input.compiled_in = std::make_unique<GuardedBuffer>(input.type, input.bounds, arrangement_of(name), true);
      input.compiled_in->buffer().set_name(name);
    } else {
      const int dimensions = input.bounds.empty() ? value[1].as_number() : static_cast<int>(input.bounds.size());
      input.image = ImageParam(sylvite_type(input.type), dimensions, name);
    }
  } else {
    funcs.emplace(name, value.is_call("extern") ? extern_stage(name, value) : extended(value));
  }
}

void BuiltPipeline::configure(const Term &setting) {
  if (setting.is_call("target")) {
    for (const Term &feature : setting.parts) {
      target = Target(target.to_string() + "-" + feature.name);
    }
  } else if (setting.is_call("output")) {
    outputs.push_back(look_up(funcs, setting[0].name).name());
  } else if (setting.is_call("call")) {
    calls.push_back(box_of(setting, 0));
  } else if (setting.is_call("layout")) {
    lay_out(setting);
  } else if (setting.is_call("in_place")) {
    in_place_input = look_up(inputs, setting[0].name).compiled_in ? "" : setting[0].name;
  } else if (setting.is_call("slack")) {
    look_up(inputs, setting[0].name).slack = std::max(setting[1].as_number(), 0);
  } else if (setting.is_call("place")) {
    options.placement.rules.push_back({setting[0].name, memory_type_of(setting[1])});
  } else if (setting.is_call("placement")) {
    options.placement.strategy = enumerator<PlacementStrategy>(
        setting[0], {"Explicit", "FirstCome", "LargestFirst", "SmallestFirst", "ProfileGuided", "Custom"});
    if (options.placement.strategy == PlacementStrategy::Custom) {
      options.placement.choose = [](const std::vector<TableCandidate> &candidates, int64_t) {
        std::vector<size_t> last_first(candidates.size());
        std::iota(last_first.rbegin(), last_first.rend(), 0);
        return last_first;
      };
    }
  } else if (setting.is_call("autoschedule")) {
    estimates.emplace();
    std::ranges::transform(setting.parts, std::back_inserter(*estimates), &Term::as_number);
  } else if (setting.is_call("too_long_to_inline")) {
    compiles_plain = false;
  } else if (setting.is_call("estimate")) {
    look_up(parameters, setting[0].name).set_estimate(setting[1].as_number());
  } else if (setting.is_call("choose")) {
    choices[setting[0].name] = std::to_string(setting[1].as_number());
  } else if (!setting.is_call("data")) {
    throw Invalid(concat("Unknown statement ", setting));
  }
}

void BuiltPipeline::lay_out(const Term &statement) {
  const std::string &name = statement[0].name;
  std::vector<OutputImageParam> buffers;
  if (!inputs.contains(name)) {
    buffers = look_up(funcs, name).output_buffers();
  } else if (!inputs[name].compiled_in) {
    buffers.push_back(inputs[name].image);
  }
  for (OutputImageParam &buffer : buffers) {
    if (arrangement_of(name) == Arrangement::Transposed && buffer.dimensions() > 1) {
      buffer.dim(0).set_stride(Expr());
      buffer.dim(buffer.dimensions() - 1).set_stride(1);
    } else if (arrangement_of(name) == Arrangement::Aligned && statement.parts.size() > 2 && buffer.dimensions() > 0) {
      buffer.set_host_alignment(16).dim(0).set_min(buffer.dim(0).min() / 16 * 16);
      for (int d = 1; d < buffer.dimensions(); d++) {
        buffer.dim(d).set_stride(buffer.dim(d).stride() / 16 * 16);
      }
    }
  }
}

Func BuiltPipeline::extended(const Term &term) {
  const bool is_constant = term.is_call("constant_exterior");
  Region bounds = region_of(term, is_constant ? 2 : 1);
  Func source;
  if (auto input = inputs.find(term[0].name); input == inputs.end()) {
    source = look_up(funcs, term[0].name);
  } else if (const ImageParam &image = input->second.image; image.defined()) {
    source = image;
    bounds = bounds.empty() ? BoundaryConditions::detail::bounds_of(image) : bounds;
  } else {
    const Buffer<> &buffer = input->second.compiled_in->buffer();
    source = Func(buffer);
    bounds = bounds.empty() ? BoundaryConditions::detail::bounds_of(buffer) : bounds;
  }
  using namespace BoundaryConditions;
  return is_constant                    ? constant_exterior(source, Expr(term[1].as_number()), bounds)
         : term.is_call("repeat_edge")  ? repeat_edge(source, bounds)
         : term.is_call("repeat_image") ? repeat_image(source, bounds)
         : term.is_call("mirror_image") ? mirror_image(source, bounds)
                                        : mirror_interior(source, bounds);
}

Func BuiltPipeline::extern_stage(const std::string &name, const Term &term) {
  Func stage(name);
  auto define = [&](const auto &source) {
    stage.define_extern(mirror_stage_name, {source, term[1].as_number()}, source.type(), source.dimensions());
  };
  if (auto input = inputs.find(term[0].name); input != inputs.end() && !input->second.compiled_in) {
    define(input->second.image);
  } else {
    define(look_up(funcs, term[0].name));
  }
  return stage;
}

Tuple BuiltPipeline::tuple_of(const Term &term) {
  return is_inline_reduction(term) ? inline_reduction(term)
                                   : Tuple(exprs_of(term.is_call("tuple") ? term.parts : std::vector{term}));
}

/// A third argument names its Func, for the schedule.
Tuple BuiltPipeline::inline_reduction(const Term &term) {
  const RDom &domain = look_up(domains_, term[0].name);
  const Expr value = expr_of(term[1]);
  const Func func =
      term.parts.size() > 2 ? funcs.try_emplace(term[2].name, term[2].name).first->second : Func(term.name);
  return term.name == "argmin"    ? argmin(domain, value, func)
         : term.name == "argmax"  ? argmax(domain, value, func)
         : term.name == "minimum" ? Tuple(minimum(domain, value, func))
         : term.name == "maximum" ? Tuple(maximum(domain, value, func))
                                  : Tuple(sum(domain, value, func));
}

Func BuiltPipeline::derived(const Term &term) {
  if (term.name == "rfactor") {
    // A script's x, y and z stand for a Func's dimensions in order, whose own Vars may be any of the three.
    const std::string &var = term[2].name;
    return stage_of(term[0]).rfactor(loop_of(term[0], term[1]).rvar, Var(var.size() == 1 ? "kept_" + var : var));
  }
  const Func &consumer = look_up(funcs, term[1].name);
  if (inputs.contains(term[0].name)) {
    return inputs[term[0].name].image.in(consumer);
  }
  const Func &source = look_up(funcs, term[0].name);
  return term.name == "in" ? source.in(consumer) : source.clone_in(consumer);
}

Region BuiltPipeline::region_of(const Term &term, size_t first) {
  Region region;
  for (size_t i = first; i < term.parts.size(); i += 2) {
    region.emplace_back(expr_of(term[i]), expr_of(term[i + 1]));
  }
  return region;
}

std::vector<Expr> BuiltPipeline::exprs_of(const std::vector<Term> &terms) {
  std::vector<Expr> exprs;
  exprs.reserve(terms.size());
  for (const Term &term : terms) {
    exprs.push_back(expr_of(term));
  }
  return exprs;
}

Expr BuiltPipeline::expr_of(const Term &term) {
  const std::string &name = term.name;
  if (term.kind == Term::Kind::Number) {
    return term.number;
  }
  if (term.kind == Term::Kind::Real) {
    return term.as_real();
  }
  if (term.kind == Term::Kind::Name) {
    return parameters.contains(name) ? Expr(parameters.at(name))
           : rvars_.contains(name)   ? Expr(rvars_[name])
                                     : Expr(Var(name));
  }
  if (term.kind == Term::Kind::Element) {
    return is_inline_reduction(term[0]) ? inline_reduction(term[0])[term.number]
                                        : Expr(look_up(funcs, term[0].name)(exprs_of(term[0].parts))[term.number]);
  }
  if (is_inline_reduction(term)) {
    return inline_reduction(term)[0];
  }
  if (name == "undef") {
    return undef(sylvite_type(type_named(term[0].name)));
  }
  if (name == "extent") {
    const BuiltInput &input = look_up(inputs, term[0].name);
    return input.compiled_in ? Expr(input.bounds[0].extent) : input.image.dim(0).extent();
  }
  std::vector<Expr> operands = exprs_of(term.parts);
  if (TypeRef type = type_named(name)) {
    return cast(sylvite_type(type), expr_of(term[0]));
  }
  if (auto builder = builders.find(name); builder != builders.end() && builder->second.arity == operands.size()) {
    // A literal takes the other operand's type, as a C++ int does.
    for (size_t i = 0; i < 2 && operands.size() == 2; i++) {
      if (term[i].kind == Term::Kind::Number) {
        operands[i] = cast(operands[1 - i].type(), operands[i]);
      }
    }
    return builder->second.build(operands);
  }
  if (auto input = inputs.find(name); input != inputs.end()) {
    const BuiltInput &source = input->second;
    return source.compiled_in ? Expr(std::as_const(source.compiled_in->buffer())(operands)) : source.image(operands);
  }
  return look_up(funcs, name)(operands);
}

} // namespace sylvite::fuzz
