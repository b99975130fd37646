// Stubs: a header with a class through which one generator applies another, without seeing that one's source.
#include "sylvite/generator_stub.h"

#include "codegen/common/names.h"
#include "compile/aot/generator.h"
#include "lang/algorithm/access.h"

namespace sylvite {
namespace {

/// All of a generator's GeneratorParams but the target.
std::vector<detail::GeneratorParamBase *> own_parameters(detail::GeneratorBase &instance) {
  std::vector<detail::GeneratorParamBase *> parameters = ir::Access::contents(instance)->parameters;
  std::erase(parameters, &instance.target);
  return parameters;
}

std::vector<detail::Port *> ports_of(detail::GeneratorBase &instance, bool outputs) {
  std::vector<detail::Port *> ports = ir::Access::contents(instance)->ports;
  std::erase_if(ports, [&](const detail::Port *port) { return port->is_output != outputs; });
  return ports;
}

void set_from_stub(detail::GeneratorParamBase &parameter, const detail::StubParam &given) {
  auto *level = dynamic_cast<GeneratorParam<LoopLevel> *>(&parameter);
  if (given.text) {
    parameter.set_from_string(*given.text);
  } else if (given.level && level != nullptr) {
    level->set(*given.level);
  } else if (given.choice && *given.choice < parameter.enum_words().size()) {
    parameter.set_from_string(parameter.enum_words()[*given.choice]);
  } else if (given.level || given.choice) {
    ir::user_error("The GeneratorParam ", parameter.name(), " was given a value of another type through its stub.");
  }
}

std::string stub_text(const std::string &text) {
  std::ostringstream literal;
  literal << '"' << std::oct;
  for (const unsigned char c : text) {
    if (std::isalnum(c) != 0 || c == '_') {
      literal << c;
    } else {
      literal << '\\' << c / 64 << c / 8 % 8 << c % 8;
    }
  }
  return literal.str() + '"';
}

} // namespace

detail::StubOutputs::StubOutputs(const std::string &name, const GeneratorParamsMap &defaults, const Target &target,
                                 const std::vector<StubInput> &inputs, const std::vector<StubParam> &params)
    : generator_(ir::create_registered(name, defaults)) {
  generator_->target.set(target);
  const std::vector<GeneratorParamBase *> parameters = own_parameters(*generator_);
  if (parameters.size() != params.size()) {
    ir::user_error("The stub of ", name, " was written for other GeneratorParams than it now has. Generate it again.");
  }
  for (size_t i = 0; i < params.size(); i++) {
    set_from_stub(*parameters[i], params[i]);
  }
  std::vector<InputSource> sources;
  for (const StubInput &input : inputs) {
    if (!input.source) {
      ir::user_error("The stub of ", name, " was given nothing for its Input number ", sources.size() + 1, ".");
    }
    sources.push_back(*input.source);
  }
  generator_->apply_to_sources(sources);
}

std::vector<Func> detail::StubOutputs::funcs_of(size_t output) const {
  return ports_of(*generator_, true).at(output)->funcs;
}

std::string ir::stub_header(const std::string &name, const GeneratorParamsMap &values) {
  std::string qualified;
  const std::unique_ptr<detail::GeneratorBase> instance = create_registered(name, values, &qualified);
  const std::vector<detail::GeneratorParamBase *> parameters = own_parameters(*instance);
  configure_generator(*instance);
  qualified = qualified.empty() ? as_identifier(name) : qualified.substr(qualified.find_first_not_of(": "));
  const size_t last_colon = qualified.rfind("::");
  const bool has_namespace = last_colon != std::string::npos;

  std::ostringstream out;
  out << "// Written by Sylvite. It applies a generator, which the program must link.\n#pragma once\n\n"
      << "#include \"sylvite/sylvite.h\"\n\n"
      << (has_namespace ? concat("namespace ", qualified.substr(0, last_colon), " {\n\n") : "") << "class "
      << qualified.substr(has_namespace ? last_colon + 2 : 0) << " {\npublic:\n";
  std::vector<std::string> inputs, params, defaults;
  std::string members;
  for (const detail::GeneratorParamBase *parameter : parameters) {
    std::vector<std::string> words = parameter->enum_words();
    std::ranges::transform(words, words.begin(), as_identifier);
    out << (words.empty()
                ? ""
                : concat("  enum class Enum_", as_identifier(parameter->name()), " { ", join(words), " };\n"));
    members += concat("    sylvite::detail::StubParam ", as_identifier(parameter->name()), ";\n");
    params.push_back("params." + as_identifier(parameter->name()));
  }
  out << "  struct GeneratorParams {\n" << members << "  };\n\n  struct Inputs {\n";
  for (const detail::Port *port : ports_of(*instance, false)) {
    out << "    sylvite::detail::StubInput " << as_identifier(port->name) << ";\n";
    inputs.push_back("inputs." + as_identifier(port->name));
  }
  out << "  };\n\n  struct Outputs : sylvite::detail::StubOutputs {\n    using StubOutputs::StubOutputs;\n\n";
  const std::vector<detail::Port *> outputs = ports_of(*instance, true);
  for (size_t i = 0; i < outputs.size(); i++) {
    out << "    " << (outputs[i]->is_array ? "std::vector<sylvite::Func> " : "sylvite::Func ")
        << as_identifier(outputs[i]->name) << " = funcs_of(" << i << (outputs[i]->is_array ? ");\n" : ")[0];\n");
  }
  if (outputs.size() == 1 && !outputs[0]->is_array) {
    out << "\n    operator sylvite::Func() const { return funcs_of(0)[0]; }\n"
        << "    template <class... Args>\n"
        << "    sylvite::FuncRef operator()(const Args &...args) const { return funcs_of(0)[0](args...); }\n";
  }
  for (const auto &[key, text] : values) {
    defaults.push_back(concat('{', stub_text(key), ", ", stub_text(text), '}'));
  }
  out << "  };\n\n"
      << "  static Outputs generate(const sylvite::GeneratorContext &context, [[maybe_unused]] const Inputs &inputs,\n"
      << "                          [[maybe_unused]] const GeneratorParams &params = {}) {\n"
      << "    return {" << stub_text(name) << ", sylvite::GeneratorParamsMap{" << join(defaults)
      << "}, context.target(),\n"
      << "            {" << join(inputs) << "},\n            {" << join(params) << "}};\n  }\n"
      << "  template <class Context>\n"
      << "  static Outputs generate(const Context *outer, const Inputs &inputs, const GeneratorParams &params = {}) {\n"
      << "    return generate(*outer, inputs, params);\n  }\n"
      << "  static Outputs generate(const sylvite::detail::GeneratorBase &outer, const Inputs &inputs,\n"
      << "                          const GeneratorParams &params = {}) {\n"
      << "    return generate(outer.context(), inputs, params);\n  }\n};\n"
      << (has_namespace ? "\n} // namespace\n" : "");
  return out.str();
}

} // namespace sylvite
