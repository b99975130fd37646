#include "schedules/run_script.h"

#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <utility>

#include <unistd.h>

#include "schedules/arithmetic.h"
#include "schedules/built_pipeline.h"
#include "schedules/evaluator.h"
#include "schedules/extern_stage.h"

namespace sylvite::fuzz {

namespace {

/// A profile with made-up counts of the inputs.
class ProfileFile {
public:
  explicit ProfileFile(BuiltPipeline &pipeline) {
    if (pipeline.options.placement.strategy != PlacementStrategy::ProfileGuided) {
      return;
    }
    path_ = std::filesystem::temp_directory_path() / concat("sylvite-fuzz-", getpid(), ".profile");
    pipeline.options.placement.profile = path_;
    std::ofstream file(path_);
    file << "sylvite-profile 1\n";
    for (const auto &[name, input] : pipeline.inputs) {
      file << std::hash<std::string>()(name + input.type->name) % 1000 << ' ' << name << '\n';
    }
  }
  ProfileFile(const ProfileFile &) = delete;
  ProfileFile &operator=(const ProfileFile &) = delete;
  ~ProfileFile() { std::remove(path_.c_str()); }

private:
  std::string path_;
};

void autoschedule(Pipeline &pipeline, BuiltPipeline &built, const std::vector<int> &estimates) {
  for (Func output : pipeline.outputs()) {
    for (int d = 0; d < std::min<int>(output.dimensions(), static_cast<int>(estimates.size())); d++) {
      output.set_estimate(output.args()[d], 0, estimates[d]);
    }
  }
  built.automatic_schedule = pipeline.apply_autoscheduler(built.target, {"Sylvite", built.choices}).schedule_source;
}

Callable compile(BuiltPipeline &built, bool autoschedules) {
  std::vector<Func> outputs;
  outputs.reserve(built.outputs.size());
  for (const std::string &name : built.outputs) {
    outputs.push_back(built.funcs.at(name));
  }
  std::vector<Argument> arguments;
  arguments.reserve(built.parameters.size() + built.inputs.size());
  for (const auto &[name, parameter] : built.parameters) {
    arguments.push_back(parameter);
  }
  for (const auto &[name, input] : built.inputs) {
    if (!input.compiled_in) {
      arguments.push_back(input.image);
    }
  }
  const ProfileFile profile(built);
  Pipeline pipeline(outputs);
  pipeline.set_jit_externs({{mirror_stage_name, mirror_stage}});
  pipeline.set_compile_options(built.options);
  if (autoschedules && built.estimates) {
    autoschedule(pipeline, built, *built.estimates);
  }
  return pipeline.compile_to_callable(arguments, built.target);
}

TypeRef value_type_of(Type type) {
  return type_named(concat(type.is_bfloat() ? "bf" : type.is_float() ? "f" : type.is_int() ? "i" : "u", type.bits()));
}

/// Whether some index does arithmetic with a large number, and has no clamp or remainder around that.
bool index_may_overflow(const Term &term, const BuiltPipeline &built, bool is_in_index = false) {
  if (term.is_call("clamp") || term.name == "%" || (term.is_call("min") && term[0].is_call("max"))) {
    is_in_index = false;
  } else if (term.name == "where" || built.funcs.contains(term.name) || built.inputs.contains(term.name)) {
    is_in_index = true;
  }
  return std::ranges::any_of(term.parts, [&](const Term &part) {
    const int64_t number =
        built.parameter_values.contains(part.name) ? built.parameter_values.at(part.name) : part.number;
    return (is_in_index && term.kind == Term::Kind::Infix && std::abs(number) > 1000) ||
           index_may_overflow(part, built, is_in_index);
  });
}

/// Whether the schedule or the GPU may refuse a call with this error, although the bounds query has been followed.
bool is_fair_refusal(const RuntimeError &error, const Script &script, const BuiltPipeline &built) {
  auto is_huge = [](const auto &parameter) { return std::abs(int64_t{parameter.second}) >= 1 << 30; };
  auto says = [&](const char *words) { return std::strstr(error.what(), words) != nullptr; };
  if (says("but this GPU allows") || says("does not fit in Constant") ||
      (says("overflows an int32") && std::ranges::any_of(built.parameter_values, is_huge))) {
    return true;
  }
  switch (error.code()) {
  case sylvite_error_code_access_out_of_bounds:
  case sylvite_error_code_buffer_allocation_too_large:
  case sylvite_error_code_buffer_extents_too_large:
    return std::ranges::any_of(script, [&](const Term &statement) { return index_may_overflow(statement, built); });
  case sylvite_error_code_explicit_bounds_too_small:
  case sylvite_error_code_storage_bound_too_small:
  case sylvite_error_code_constraint_violated:
  case sylvite_error_code_unaligned_host_ptr:
  case sylvite_error_code_bad_fold:
  case sylvite_error_code_fold_factor_too_small:
  case sylvite_error_code_split_factor_not_positive:
    return true;
  default:
    return false;
  }
}

Box hull(Box a, const Box &b) {
  for (size_t d = 0; d < a.size(); d++) {
    const int min = std::min(a[d].min, b[d].min);
    const int64_t extent = std::max(int64_t{a[d].min} + a[d].extent, int64_t{b[d].min} + b[d].extent) - min;
    a[d] = {min, std::in_range<int>(extent) ? static_cast<int>(extent) : throw Invalid("A buffer is too large")};
  }
  return a;
}

/// What the calls of a script have shown.
struct Coverage {
  int64_t results = 0, open_results = 0;
  bool ran_in_place = false;
};

class OneCall {
public:
  /// `asked` answers the bounds queries.
  OneCall(const Script &script, BuiltPipeline &built, const Callable &callable, const Callable &asked, int number,
          Coverage &coverage)
      : script_(script), built_(built), callable_(callable), asked_(asked), number_(number), evaluator_(script, number),
        coverage_(coverage),
        has_undef_(std::ranges::any_of(script, [](const Term &statement) { return statement.mentions("undef"); })) {
    for (const auto &[name, input] : built.inputs) {
      if (!input.compiled_in) {
        Box box = input.bounds;
        box.resize(input.image.dimensions());
        ports_.push_back({name, input.type, box, &input});
      }
    }
    for (const std::string &name : built.outputs) {
      const Func &func = built.funcs.at(name);
      Box box = built.calls[number];
      box.resize(func.dimensions(), {0, 1});
      for (int element = 0; element < func.outputs(); element++) {
        ports_.push_back({name, value_type_of(func.types()[element]), box, nullptr, element});
        if (!ports_.back().type) {
          throw Invalid("An output is of bools");
        }
      }
    }
  }

  Outcome check() {
    if (!settle_bounds()) {
      return {Outcome::Kind::RefusedAtCall, "Each bounds query asks for a larger output."};
    }
    const Outcome outcome = call_and_compare(nullptr);
    return outcome.kind == Outcome::Kind::Right && !built_.in_place_input.empty() ? check_in_place() : outcome;
  }

private:
  struct Port {
    std::string name;
    TypeRef type;
    Box box;
    /// Null for an output.
    const BuiltInput *input;
    int element = 0;

    bool is_fixed() const { return input && !input->bounds.empty(); }
  };

  /// Two stages that each round an output up may never agree on its size.
  bool settle_bounds() {
    for (int round = 0; round < 4; round++) {
      if (!query_enlarges_outputs()) {
        return true;
      }
    }
    return false;
  }

  /// Calls again with one buffer as both the input and the output, if some region suits both.
  Outcome check_in_place() {
    Port &output = ports_.back(), &input = *std::ranges::find(ports_, built_.in_place_input, &Port::name);
    if (!ports_.end()[-2].input || input.type != output.type || input.box.size() != output.box.size() || has_undef_) {
      return {};
    }
    output.box = input.is_fixed() ? input.box : hull(input.box, output.box);
    try {
      if (!settle_bounds() || (input.is_fixed() ? input.box : hull(input.box, output.box)) != output.box) {
        return {};
      }
      const Outcome outcome = call_and_compare(&input);
      coverage_.ran_in_place = true;
      return outcome;
    } catch (const RuntimeError &error) {
      if (error.code() != sylvite_error_code_buffers_overlap && !is_fair_refusal(error, script_, built_)) {
        throw;
      }
      return {};
    }
  }

  void fill_input(GuardedBuffer &buffer, const std::string &name) const {
    buffer.fill(evaluator_.initial_contents(name, 0));
    buffer.make_read_only();
  }

  /// `shared` is the input that is in the output's memory, if any.
  Outcome call_and_compare(const Port *shared) {
    for (const auto &[name, input] : built_.inputs) {
      if (input.compiled_in) {
        fill_input(*input.compiled_in, name);
      }
    }
    std::deque<GuardedBuffer> memory;
    std::vector<Buffer<>> buffers;
    for (const Port &port : ports_) {
      GuardedBuffer &guarded =
          memory.emplace_back(port.type, widened(port), built_.arrangement_of(port.name), number_ % 2 == 0);
      buffers.push_back(guarded.buffer());
      if (port.input) {
        fill_input(guarded, port.name);
      } else if (shared) {
        guarded.fill(evaluator_.initial_contents(shared->name, 0));
        buffers[shared - ports_.data()] = guarded.buffer();
      } else if (has_undef_) {
        guarded.fill(evaluator_.initial_contents(port.name, port.element));
      }
    }
    try {
      call(callable_, buffers);
    } catch (const RuntimeError &error) {
      // The evaluator throws if the algorithm itself reads outside an input.
      if (error.code() == sylvite_error_code_access_out_of_bounds) {
        first_difference(memory);
      }
      throw;
    }
    const std::string difference = first_difference(memory);
    return difference.empty() ? Outcome{}
                              : Outcome{Outcome::Kind::Failed, concat("Wrong answer in call ", number_,
                                                                      shared ? " in place: " : ": ", difference)};
  }

  std::string first_difference(std::deque<GuardedBuffer> &memory) {
    for (size_t i = 0; i < ports_.size(); i++) {
      const Port &port = ports_[i];
      auto expected = [&](const Point &point) {
        const Value value = evaluator_.value(port.name, port.element, point);
        coverage_.results++;
        coverage_.open_results += value.is_open();
        return value;
      };
      if (const std::string difference = port.input ? "" : memory[i].difference_from(expected); !difference.empty()) {
        return concat(port.name, '[', port.element, "] ", difference);
      }
    }
    return "";
  }

  void call(const Callable &callable, const std::vector<Buffer<>> &buffers) const {
    std::vector<Callable::Value> values;
    values.reserve(built_.parameter_values.size() + buffers.size());
    for (const auto &[name, value] : built_.parameter_values) {
      values.emplace_back(value);
    }
    values.insert(values.end(), buffers.begin(), buffers.end());
    JITUserContext context{checking_allocator()};
    callable.call(&context, values.data(), values.size());
  }

  bool query_enlarges_outputs() {
    std::deque<GuardedBuffer> memory;
    std::vector<Buffer<>> buffers;
    for (const Port &port : ports_) {
      if (port.is_fixed()) {
        buffers.push_back(memory.emplace_back(port.type, port.box, built_.arrangement_of(port.name), true).buffer());
        continue;
      }
      std::vector<sylvite_dimension_t> shape;
      for (const Span &span : port.box) {
        shape.push_back(port.input ? sylvite_dimension_t{} : sylvite_dimension_t{span.min, span.extent, 0});
      }
      buffers.emplace_back(sylvite_type(port.type), static_cast<void *>(nullptr), shape);
    }
    call(asked_, buffers);
    // An input that only dead code reads is needed again once that code has a stage of its own.
    if (std::ranges::any_of(buffers, [](const Buffer<> &buffer) { return buffer.number_of_elements() == 0; })) {
      call(callable_, buffers);
    }
    bool enlarges = false;
    for (size_t i = 0; i < ports_.size(); i++) {
      for (size_t d = 0; d < ports_[i].box.size() && !ports_[i].is_fixed(); d++) {
        const Span asked{buffers[i].min(d), buffers[i].extent(d)};
        enlarges = (std::exchange(ports_[i].box[d], asked) != asked && !ports_[i].input) || enlarges;
      }
    }
    return enlarges;
  }

  /// An input may be larger than it need be.
  Box widened(const Port &port) const {
    Box box = port.box;
    for (size_t d = 0; d < box.size() && port.input && !port.is_fixed(); d++) {
      if (std::abs(int64_t{box[d].min}) >= 1 << 30 || box[d].extent >= 1 << 30) {
        continue;
      }
      int before = port.input->slack;
      if (built_.arrangement_of(port.name) == Arrangement::Aligned && d == 0) {
        before += static_cast<int>(remainder_of(box[d].min - before, 16));
      }
      box[d] = {box[d].min - before, box[d].extent + before + port.input->slack};
    }
    return box;
  }

  const Script &script_;
  BuiltPipeline &built_;
  const Callable &callable_, &asked_;
  int number_;
  Evaluator evaluator_;
  Coverage &coverage_;
  bool has_undef_;
  std::vector<Port> ports_;
};

Outcome run_calls(const Script &script) {
  // Finds a malformed algorithm before Sylvite is asked about it.
  const Evaluator well_formed(script, 0);
  BuiltPipeline built(script);
  if (built.outputs.empty() || built.calls.empty()) {
    throw Invalid("A script needs an output and a call");
  }
  // The autoscheduler must accept all that its input does, and ask no more of any buffer.
  Callable plain = built.compiles_plain || !built.estimates ? compile(built, false) : Callable();
  Callable callable;
  try {
    callable = built.estimates ? compile(built, true) : plain;
    plain = plain.defined() ? plain : callable;
  } catch (const CompileError &error) {
    return {Outcome::Kind::Failed, concat("Refused once autoscheduled: ", error.what())};
  }
  const auto attempt = [&](const Callable &tried, int number, Coverage &coverage) -> Outcome {
    try {
      return OneCall(script, built, tried, plain, number, coverage).check();
    } catch (const RuntimeError &error) {
      return {is_fair_refusal(error, script, built) ? Outcome::Kind::RefusedAtCall : Outcome::Kind::Failed,
              concat("RuntimeError ", error.code(), ": ", error.what())};
    }
  };
  Outcome refusal;
  Coverage coverage;
  bool has_run = false;
  for (int number = 0; number < static_cast<int>(built.calls.size()); number++) {
    Outcome outcome = attempt(callable, number, coverage);
    if (outcome.kind != Outcome::Kind::Right && built.estimates &&
        attempt(plain, number, coverage).kind == Outcome::Kind::Right) {
      return {Outcome::Kind::Failed, "Only once autoscheduled: " + outcome.message};
    }
    if (outcome.kind == Outcome::Kind::Failed) {
      return outcome;
    }
    if (outcome.kind == Outcome::Kind::RefusedAtCall) {
      refusal = outcome;
    } else {
      // An empty call proves nothing by itself.
      has_run = has_run || std::ranges::none_of(built.calls[number], [](Span span) { return span.extent == 0; });
    }
  }
  const std::string notes = concat(built.automatic_schedule, coverage.ran_in_place ? ran_in_place_note : "",
                                   2 * coverage.open_results > coverage.results ? mostly_open_note : "");
  return has_run ? Outcome{Outcome::Kind::Right, notes} : refusal;
}

} // namespace

Outcome run_script(const std::string &source) {
  try {
    return run_calls(parse_script(source));
  } catch (const Invalid &error) {
    return {Outcome::Kind::Invalid, error.what()};
  } catch (const CompileError &error) {
    return {Outcome::Kind::Refused, error.what()};
  } catch (const InternalError &error) {
    return {Outcome::Kind::Failed, concat("InternalError: ", error.what())};
  } catch (const std::exception &error) {
    return {Outcome::Kind::Failed, concat("Exception: ", error.what())};
  }
}

} // namespace sylvite::fuzz
