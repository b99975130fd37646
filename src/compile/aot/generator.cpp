#include "compile/aot/generator.h"

#include <set>

#include "compile/targets.h"
#include "lang/algorithm/access.h"

namespace sylvite {

using detail::GeneratorBase;
using detail::Port;
using ir::GeneratorContents;
using ir::user_error;

namespace {

struct Registration {
  /// Null for an alias.
  detail::GeneratorFactory factory = nullptr;
  std::string original;
  GeneratorParamsMap values;
  std::string stub_name = {};
};

/// It is filled before main, where nothing may throw, so a name that comes twice is refused only when it is used.
std::multimap<std::string, Registration> &registry() {
  static std::multimap<std::string, Registration> registrations;
  return registrations;
}

const Registration &find_registration(const std::string &name) {
  if (const size_t count = registry().count(name); count > 1) {
    user_error("The name ", name, " is registered for ", count, " generators. Give each its own.");
  } else if (count == 0) {
    const std::vector<std::string> names = ir::generator_names();
    user_error("There is no generator called ", name, ". ",
               names.empty() ? "None is registered: use SYLVITE_REGISTER_GENERATOR"
                             : "The generators are: " + ir::join(names),
               ".");
  }
  return registry().find(name)->second;
}

/// Closes, on leaving its scope, any generator that was opened in it.
class OpenScope {
public:
  OpenScope() : outer_(std::exchange(ir::open_generator(), nullptr)) {}
  ~OpenScope() { ir::open_generator() = outer_; }
  OpenScope(const OpenScope &) = delete;
  OpenScope &operator=(const OpenScope &) = delete;

private:
  GeneratorContents *outer_;
};

void check_names(const GeneratorContents &generator) {
  std::set<std::string> seen;
  const auto check = [&](const std::string &name) {
    if (name.empty() || name.find_first_of("=. ") != std::string::npos) {
      user_error("The generator ", generator.name, " has a member called \"", name,
                 "\", which a command line could not name. Use letters, digits and underscores.");
    }
    if (!seen.insert(name).second) {
      user_error("The generator ", generator.name, " has two members called ", name, ". Give each its own name.");
    }
  };
  for (const detail::GeneratorParamBase *parameter : generator.parameters) {
    check(parameter->name());
  }
  for (const Port *port : generator.ports) {
    check(port->name);
  }
}

/// False if the generator has nothing of that name.
bool try_to_set(GeneratorContents &generator, const std::string &key, const std::string &text) {
  if (key == "autoscheduler") {
    generator.autoscheduler.name = text;
    return true;
  }
  if (constexpr std::string_view prefix = "autoscheduler."; key.starts_with(prefix)) {
    generator.autoscheduler.extra[key.substr(prefix.size())] = text;
    return true;
  }
  for (detail::GeneratorParamBase *parameter : generator.parameters) {
    if (parameter->name() == key) {
      parameter->set_from_string(text);
      return true;
    }
  }
  for (Port *port : generator.ports) {
    if (key.starts_with(port->name + ".")) {
      return ir::set_field(*port, key.substr(port->name.size() + 1), text);
    }
  }
  return false;
}

[[noreturn]] void refuse_key(const GeneratorContents &generator, const std::string &key) {
  std::vector<std::string> names;
  names.reserve(generator.parameters.size());
  for (const detail::GeneratorParamBase *parameter : generator.parameters) {
    names.push_back(parameter->name());
  }
  user_error("The generator ", generator.name, " has no parameter ", key, ". It has: ", ir::join(names),
             "; and NAME.type, NAME.dim and NAME.size for each Input and Output.");
}

/// Leaves in `values` those that name nothing yet.
std::unique_ptr<GeneratorBase> create(const std::string &name, GeneratorParamsMap &values) {
  const Registration *registration = &find_registration(name);
  for (size_t steps = 0; !registration->factory; steps++) {
    if (steps > registry().size()) {
      user_error("The generator alias ", name, " leads round in a circle. Make it an alias of a generator class.");
    }
    values.insert(registration->values.begin(), registration->values.end());
    registration = &find_registration(registration->original);
  }
  const OpenScope scope;
  std::unique_ptr<GeneratorBase> instance = registration->factory();
  GeneratorContents &generator = *ir::Access::contents(*instance);
  generator.name = name;
  check_names(generator);
  std::erase_if(values, [&](const auto &pair) { return try_to_set(generator, pair.first, pair.second); });
  return instance;
}

ir::Variant generate_and_schedule(GeneratorBase &instance) {
  const GeneratorContents &generator = *ir::Access::contents(instance);
  const auto inputs = [&] {
    std::vector<Argument> all;
    for (const Port *port : generator.ports) {
      if (!port->is_output) {
        const std::vector<Argument> arguments = ir::arguments_of(*port);
        all.insert(all.end(), arguments.begin(), arguments.end());
      }
    }
    return all;
  };
  inputs(); // Says what is unknown before generate() trips over it.
  generator.run_step(instance, GeneratorContents::Step::Generate);
  const Pipeline pipeline = instance.get_pipeline();
  generator.run_step(instance, GeneratorContents::Step::Schedule);
  ir::Variant variant{instance.get_target(), pipeline, inputs()};
  if (instance.using_autoscheduler()) {
    variant.schedule_source = pipeline.apply_autoscheduler(variant.target, generator.autoscheduler).schedule_source;
  }
  return variant;
}

std::shared_ptr<GeneratorContents> open_new_generator(GeneratorBase::GeneratorStepFunction run_step) {
  auto contents = std::make_shared<GeneratorContents>();
  contents->run_step = run_step;
  ir::open_generator() = contents.get();
  return contents;
}

} // namespace

void ir::configure_generator(GeneratorBase &instance) {
  GeneratorContents &generator = *ir::Access::contents(instance);
  const OpenScope scope;
  generator.is_configuring = true;
  generator.run_step(instance, GeneratorContents::Step::Configure);
  generator.is_configuring = false;
  check_names(generator);
}

GeneratorContents *&ir::open_generator() {
  thread_local GeneratorContents *generator = nullptr;
  return generator;
}

GeneratorBase::GeneratorBase(GeneratorStepFunction run_step) : contents_(open_new_generator(run_step)) {}

GeneratorBase::~GeneratorBase() {
  if (ir::open_generator() == contents_.get()) {
    ir::open_generator() = nullptr;
  }
}

bool GeneratorBase::using_autoscheduler() const {
  return !contents_->autoscheduler.name.empty();
}

std::shared_ptr<void> &GeneratorBase::room_for_port(const std::string &name) {
  if (!contents_->is_configuring) {
    user_error("The generator ", contents_->name, " adds ", name,
               " outside configure(), the only place for add_input and add_output.");
  }
  ir::open_generator() = contents_.get();
  return contents_->added_ports.emplace_back();
}

void GeneratorBase::apply_to_sources(const std::vector<InputSource> &sources) {
  if (std::exchange(contents_->is_applied, true)) {
    user_error("A generator can be applied only once. Create another for other inputs.");
  }
  ir::configure_generator(*this);
  std::vector<Port *> inputs = contents_->ports;
  std::erase_if(inputs, [](const Port *port) { return port->is_output; });
  if (inputs.size() != sources.size()) {
    user_error("apply was given ", sources.size(), " arguments, but the generator has ", inputs.size(), " Inputs.");
  }
  for (size_t i = 0; i < inputs.size(); i++) {
    inputs[i]->bind(sources[i]);
  }
  contents_->run_step(*this, GeneratorStep::Generate);
  get_pipeline(); // Checks the outputs.
  contents_->run_step(*this, GeneratorStep::Schedule);
}

void GeneratorBase::add_requirement(const Expr &condition, const std::vector<Expr> &message) {
  if (contents_->is_applied) {
    user_error("add_requirement is unsupported in a generator that is applied. Call it in the outer one.");
  }
  if (contents_->pipeline.defined()) {
    contents_->pipeline.add_requirement(condition, message);
  } else {
    contents_->requirements.emplace_back(condition, message);
  }
}

Pipeline GeneratorBase::get_pipeline() {
  if (!contents_->pipeline.defined()) {
    std::vector<Func> outputs;
    for (const Port *port : contents_->ports) {
      if (port->is_output) {
        const std::vector<Func> funcs = ir::defined_funcs(*port);
        outputs.insert(outputs.end(), funcs.begin(), funcs.end());
      }
    }
    if (outputs.empty()) {
      user_error("The generator ", contents_->name,
                 " has no output. Add a member such as Output<Buffer<float, 2>> output{\"output\"}.");
    }
    contents_->pipeline = Pipeline(outputs);
    for (const auto &[condition, message] : contents_->requirements) {
      contents_->pipeline.add_requirement(condition, message);
    }
  }
  return contents_->pipeline;
}

std::unique_ptr<GeneratorBase> detail::create_generator(GeneratorFactory factory, const Target &target) {
  const OpenScope scope;
  std::unique_ptr<GeneratorBase> instance = factory();
  ir::Access::contents(*instance)->name = "that is applied";
  instance->target.set(target);
  return instance;
}

bool detail::register_generator(const char *name, GeneratorFactory factory, const char *stub_name) {
  registry().emplace(name, Registration{factory, {}, {}, stub_name});
  return true;
}

bool detail::register_generator_alias(const char *name, const char *original, const GeneratorParamsMap &values) {
  registry().emplace(name, Registration{nullptr, original, values});
  return true;
}

std::vector<std::string> ir::generator_names() {
  std::vector<std::string> names;
  for (const auto &[name, registration] : registry()) {
    names.push_back(name);
  }
  return names;
}

std::string ir::describe_generator(const std::string &name) {
  GeneratorParamsMap values;
  const std::unique_ptr<GeneratorBase> instance = create(name, values);
  const GeneratorContents &generator = *Access::contents(*instance);
  std::string text;
  for (const detail::GeneratorParamBase *parameter : generator.parameters) {
    if (parameter != &instance->target) {
      text += ir::concat("  parameter  ", parameter->name(), "=", parameter->describe(), "\n");
    }
  }
  for (const Port *port : generator.ports) {
    text += ir::concat(port->is_output ? "  output     " : "  input      ", describe(*port), "\n");
  }
  return text;
}

ir::Variant ir::run_generator(const std::string &name, const Target &target, const GeneratorParamsMap &values) {
  GeneratorParamsMap remaining = values;
  const std::unique_ptr<GeneratorBase> instance = create(name, remaining);
  GeneratorContents &generator = *Access::contents(*instance);
  instance->target.set(target);
  ir::configure_generator(*instance);
  for (const auto &[key, text] : remaining) {
    if (!try_to_set(generator, key, text)) {
      refuse_key(generator, key);
    }
  }
  return generate_and_schedule(*instance);
}

std::unique_ptr<GeneratorBase> ir::create_registered(const std::string &name, const GeneratorParamsMap &values,
                                                     std::string *stub_name) {
  GeneratorParamsMap remaining = values;
  std::unique_ptr<GeneratorBase> instance = create(name, remaining);
  if (!remaining.empty()) {
    refuse_key(*Access::contents(*instance), remaining.begin()->first);
  }
  if (stub_name != nullptr) {
    *stub_name = find_registration(name).stub_name;
  }
  return instance;
}

Callable GeneratorBase::compile_to_callable() {
  if (contents_->is_applied || contents_->pipeline.defined()) {
    user_error("A generator that has already run cannot compile_to_callable. Create another.");
  }
  ir::configure_generator(*this);
  ir::Variant variant = generate_and_schedule(*this);
  return variant.pipeline.compile_to_callable(variant.inputs, variant.target);
}

Callable create_callable_from_generator(const Target &target, const std::string &name,
                                        const GeneratorParamsMap &values) {
  ir::Variant variant = ir::run_generator(name, ir::for_this_machine(target), values);
  return variant.pipeline.compile_to_callable(variant.inputs, variant.target);
}

} // namespace sylvite
