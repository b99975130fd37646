#include "schedules/run_script.h"

#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>

#include <unistd.h>

#include "schedules/arithmetic.h"
#include "schedules/built_pipeline.h"
#include "schedules/evaluator.h"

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

Callable compile(BuiltPipeline &built) {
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
  pipeline.set_compile_options(built.options);
  return pipeline.compile_to_callable(arguments, built.target);
}

TypeRef value_type_of(Type type) {
  return type_named(concat(type.is_bfloat() ? "bf" : type.is_float() ? "f" : type.is_int() ? "i" : "u", type.bits()));
}

/// Whether the schedule or the GPU may refuse a call with this error, although the bounds query has been followed.
bool is_fair_refusal(const RuntimeError &error) {
  switch (error.code()) {
  case sylvite_error_code_explicit_bounds_too_small:
  case sylvite_error_code_storage_bound_too_small:
  case sylvite_error_code_constraint_violated:
  case sylvite_error_code_unaligned_host_ptr:
  case sylvite_error_code_bad_fold:
  case sylvite_error_code_fold_factor_too_small:
  case sylvite_error_code_split_factor_not_positive:
    return true;
  default:
    return std::strstr(error.what(), "but this GPU allows") || std::strstr(error.what(), "does not fit in Constant");
  }
}

class OneCall {
public:
  OneCall(BuiltPipeline &built, const Callable &callable, int number)
      : built_(built), callable_(callable), number_(number) {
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

  Outcome check(Evaluator &evaluator) {
    // Two stages that each round an output up may never agree on its size.
    for (int round = 0; query_enlarges_outputs(); round++) {
      if (round == 3) {
        return {Outcome::Kind::RefusedAtCall, "Each bounds query asks for a larger output."};
      }
    }
    for (const auto &[name, input] : built_.inputs) {
      if (input.compiled_in) {
        fill(*input.compiled_in, name, input.type);
      }
    }
    std::deque<GuardedBuffer> memory;
    std::vector<Buffer<>> buffers;
    for (const Port &port : ports_) {
      GuardedBuffer &guarded =
          memory.emplace_back(port.type, widened(port), built_.arrangement_of(port.name), number_ % 2 == 0);
      buffers.push_back(guarded.buffer());
      if (port.input) {
        fill(guarded, port.name, port.type);
      }
    }
    auto compare = [&]() -> Outcome {
      for (size_t i = 0; i < ports_.size(); i++) {
        const Port &port = ports_[i];
        auto expected = [&](const Point &point) { return evaluator.value(port.name, port.element, point); };
        if (const std::string difference = port.input ? "" : memory[i].difference_from(expected); !difference.empty()) {
          return {Outcome::Kind::Failed,
                  concat("Wrong answer in call ", number_, ": ", port.name, '[', port.element, "] ", difference)};
        }
      }
      return {};
    };
    try {
      call(buffers);
    } catch (const RuntimeError &error) {
      // The evaluator throws if the algorithm itself reads outside an input.
      if (error.code() == sylvite_error_code_access_out_of_bounds) {
        compare();
      }
      throw;
    }
    return compare();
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

  void fill(GuardedBuffer &buffer, const std::string &name, TypeRef type) const {
    const uint64_t input = std::hash<std::string>()(name);
    buffer.fill([&](const Point &point) { return input_value(input, type, number_, point); });
  }

  void call(const std::vector<Buffer<>> &buffers) const {
    std::vector<Callable::Value> values;
    values.reserve(built_.parameter_values.size() + buffers.size());
    for (const auto &[name, value] : built_.parameter_values) {
      values.emplace_back(value);
    }
    values.insert(values.end(), buffers.begin(), buffers.end());
    JITUserContext context{checking_allocator()};
    callable_.call(&context, values.data(), values.size());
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
    call(buffers);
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
      int before = port.input->slack;
      if (built_.arrangement_of(port.name) == Arrangement::Aligned && d == 0) {
        before += static_cast<int>(remainder_of(box[d].min - before, 16));
      }
      box[d] = {box[d].min - before, box[d].extent + before + port.input->slack};
    }
    return box;
  }

  BuiltPipeline &built_;
  const Callable &callable_;
  int number_;
  std::vector<Port> ports_;
};

Outcome run_calls(const Script &script) {
  // Finds a malformed algorithm before Sylvite is asked about it.
  const Evaluator well_formed(script, 0);
  BuiltPipeline built(script);
  if (built.outputs.empty() || built.calls.empty()) {
    throw Invalid("A script needs an output and a call");
  }
  const Callable callable = compile(built);
  Outcome refusal;
  bool has_run = false;
  for (int number = 0; number < static_cast<int>(built.calls.size()); number++) {
    Outcome outcome;
    try {
      Evaluator evaluator(script, number);
      outcome = OneCall(built, callable, number).check(evaluator);
    } catch (const RuntimeError &error) {
      outcome = {is_fair_refusal(error) ? Outcome::Kind::RefusedAtCall : Outcome::Kind::Failed,
                 concat("RuntimeError ", error.code(), ": ", error.what())};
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
  return has_run ? Outcome{} : refusal;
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
