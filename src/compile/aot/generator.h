// Runs registered generators.
#pragma once

#include "compile/aot/library.h"
#include "sylvite/generator.h"

namespace sylvite::ir {

struct GeneratorContents {
  using Step = detail::GeneratorBase::GeneratorStep;

  detail::GeneratorBase::GeneratorStepFunction run_step = nullptr;
  std::string name;
  /// In the order of their declarations.
  std::vector<detail::GeneratorParamBase *> parameters;
  std::vector<detail::Port *> ports;
  /// Owns those that `configure` added.
  std::vector<std::shared_ptr<void>> added_ports;
  bool is_configuring = false;
  /// Whether it is part of another pipeline.
  bool is_applied = false;
  std::vector<std::pair<sylvite::Expr, std::vector<sylvite::Expr>>> requirements;
  Pipeline pipeline;
  /// Its name is empty without `autoscheduler=`.
  AutoschedulerParams autoscheduler;
};

/// The generator that new GeneratorParams, Inputs and Outputs of this thread join. It may be null.
GeneratorContents *&open_generator();

/// In alphabetical order.
std::vector<std::string> generator_names();
/// A line for each of its GeneratorParams, Inputs and Outputs.
std::string describe_generator(const std::string &name);
/// Makes a new instance, and takes it through all its steps.
Variant run_generator(const std::string &name, const Target &target, const GeneratorParamsMap &values);

/// A new instance, with `values` set and none of its steps run. `stub_name` gets the third argument of its
/// registration.
std::unique_ptr<detail::GeneratorBase> create_registered(const std::string &name, const GeneratorParamsMap &values,
                                                         std::string *stub_name = nullptr);

void configure_generator(detail::GeneratorBase &instance);

// generator_stub.cpp

/// A header with a class that applies the generator. `values` become its defaults.
std::string stub_header(const std::string &name, const GeneratorParamsMap &values);

// generator_command.cpp
/// `generate_filter_main`, but it throws its errors.
void run_generator_command(int argc, char **argv);

// generator_ports.cpp
std::string describe(const detail::Port &port);
/// Sets `type`, `dim` or `size` from the command line. False if the field is none of these.
bool set_field(detail::Port &port, const std::string &field, const std::string &text);
/// Throws unless everything about an Input is known.
std::vector<Argument> arguments_of(const detail::Port &input);
/// Throws unless each element of an Output is defined as it was declared.
std::vector<Func> defined_funcs(const detail::Port &output);

} // namespace sylvite::ir
