// Generator: a pipeline with named inputs, outputs and settings, which a small program compiles to a library.
// See docs/guides/generators.md.
#pragma once

#include "sylvite/callable.h"
#include "sylvite/generator_ports.h"

namespace sylvite {

namespace ir {
struct GeneratorContents;
} // namespace ir

/// Values by name, as a generator's command line gives them.
using GeneratorParamsMap = std::map<std::string, std::string>;

namespace detail {

class GeneratorBase;
class StubOutputs;
using GeneratorFactory = std::unique_ptr<GeneratorBase> (*)();

template <class T>
std::unique_ptr<GeneratorBase> make_generator() {
  return std::make_unique<T>();
}
std::unique_ptr<GeneratorBase> create_generator(GeneratorFactory factory, const Target &target);

} // namespace detail

/// Makes generators that are part of a larger pipeline.
class GeneratorContext {
public:
  explicit GeneratorContext(const Target &target) : target_(target) {}
  const Target &target() const { return target_; }
  GeneratorContext with_target(const Target &target) const { return GeneratorContext(target); }

  /// Set its GeneratorParams, and then call its `apply`.
  template <class T>
  std::unique_ptr<T> create() const {
    return std::unique_ptr<T>(static_cast<T *>(detail::create_generator(detail::make_generator<T>, target_).release()));
  }
  template <class T, class... Inputs>
  std::unique_ptr<T> apply(const Inputs &...inputs) const {
    std::unique_ptr<T> generator = create<T>();
    generator->apply(inputs...);
    return generator;
  }

private:
  Target target_;
};

namespace detail {

class GeneratorBase {
  // First, so that it is there when the members below and those of the generator join it.
  friend struct ir::Access;
  friend class StubOutputs;
  std::shared_ptr<ir::GeneratorContents> contents_;

public:
  // A generator can use these without naming the namespace.
  template <class T>
  using Input = GeneratorInput<T>;
  template <class T>
  using Output = GeneratorOutput<T>;
  template <class T>
  using GeneratorParam = sylvite::GeneratorParam<T>;
  template <class T = void, int Dims = AnyDims>
  using Buffer = sylvite::Buffer<T, Dims>;
  template <class T = void>
  using Param = sylvite::Param<T>;
  using Expr = sylvite::Expr;
  using Func = sylvite::Func;
  using GeneratorContext = sylvite::GeneratorContext;
  using ImageParam = sylvite::ImageParam;
  using LoopLevel = sylvite::LoopLevel;
  using MemoryType = sylvite::MemoryType;
  using Partition = sylvite::Partition;
  using Pipeline = sylvite::Pipeline;
  using RDom = sylvite::RDom;
  using RVar = sylvite::RVar;
  using TailStrategy = sylvite::TailStrategy;
  using Target = sylvite::Target;
  using Tuple = sylvite::Tuple;
  using Type = sylvite::Type;
  using Var = sylvite::Var;
  template <class T>
  static Expr cast(const Expr &e) {
    return sylvite::cast<T>(e);
  }
  static Expr cast(Type type, const Expr &e) { return sylvite::cast(type, e); }
  static Type Bool(int lanes = 1) { return sylvite::Bool(lanes); }
  static Type Int(int bits, int lanes = 1) { return sylvite::Int(bits, lanes); }
  static Type UInt(int bits, int lanes = 1) { return sylvite::UInt(bits, lanes); }
  static Type Float(int bits, int lanes = 1) { return sylvite::Float(bits, lanes); }

  virtual ~GeneratorBase();
  GeneratorBase(const GeneratorBase &) = delete;
  GeneratorBase &operator=(const GeneratorBase &) = delete;

  GeneratorParam<Target> target{"target", Target()};
  Target get_target() const { return target.value(); }
  int natural_vector_size(const Type &type) const { return target.value().natural_vector_size(type); }
  template <class T>
  int natural_vector_size() const {
    return natural_vector_size(type_of<T>());
  }
  /// Whether `autoscheduler=` was given, so that what the generator leaves unscheduled will be scheduled for it.
  bool using_autoscheduler() const;

  /// Makes each call fail, with this message, unless a condition on the inputs holds.
  void add_requirement(const Expr &condition, const std::vector<Expr> &message);
  template <Printable... Parts>
  void add_requirement(const Expr &condition, const Parts &...message) {
    add_requirement(condition, std::vector<Expr>{printable(message)...});
  }
  /// The outputs, once `generate` has defined them all.
  Pipeline get_pipeline();
  /// These are its Pipeline's, for the generator's target.
  Realization realize(const std::vector<int32_t> &sizes) { return get_pipeline().realize(sizes, get_target()); }
  Realization realize(std::initializer_list<int32_t> sizes) { return realize(std::vector<int32_t>(sizes)); }
  void realize(const Pipeline::RealizationArg &outputs) { get_pipeline().realize(outputs, get_target()); }
  void trace_pipeline() { get_pipeline().trace_pipeline(); }
  /// Runs a generator that has only been created, and compiles a function of its Inputs and Outputs just in time.
  Callable compile_to_callable();

  /// For `configure`: these take what an Input's or Output's constructor does. The generator owns the result.
  template <class T, class... Rest>
  GeneratorInput<T> *add_input(const std::string &name, const Rest &...rest) {
    return add_port<GeneratorInput<T>>(name, rest...);
  }
  template <class T>
  GeneratorOutput<T> *add_output(const std::string &name, int dimensions = Port::unknown) {
    return add_port<GeneratorOutput<T>>(name, dimensions);
  }
  template <class T>
  GeneratorOutput<T> *add_output(const std::string &name, const Types &types, int dimensions = Port::unknown) {
    return add_port<GeneratorOutput<T>>(name, types, dimensions);
  }

  /// For using another generator inside this one.
  GeneratorContext context() const { return GeneratorContext(get_target()); }
  template <class T>
  std::unique_ptr<T> create() const {
    return context().template create<T>();
  }

  enum class GeneratorStep { Configure, Generate, Schedule };
  using GeneratorStepFunction = void (*)(GeneratorBase &, GeneratorStep);

protected:
  explicit GeneratorBase(GeneratorStepFunction run_step);
  void apply_to_sources(const std::vector<InputSource> &sources);

private:
  template <class NewPort, class... Rest>
  NewPort *add_port(const std::string &name, const Rest &...rest) {
    std::shared_ptr<void> &owner = room_for_port(name);
    owner = std::make_shared<NewPort>(name, rest...);
    return static_cast<NewPort *>(owner.get());
  }
  std::shared_ptr<void> &room_for_port(const std::string &name);
};

/// These return true, so that they can initialize a static variable.
bool register_generator(const char *name, GeneratorFactory factory, const char *stub_name = "");
bool register_generator_alias(const char *name, const char *original, const GeneratorParamsMap &values);

} // namespace detail

/// T derives from this. It has Inputs, Outputs and GeneratorParams as members, and a public `void generate()` that
/// defines the outputs. A `void configure()` runs before that, and a `void schedule()` after it.
template <class T>
class Generator : public detail::GeneratorBase {
public:
  using GeneratorBase::create;
  static std::unique_ptr<T> create(const sylvite::GeneratorContext &context) { return context.create<T>(); }

  /// Runs this generator on Funcs, ImageParams and Exprs, one for each Input. Its Outputs are then Funcs like any
  /// other.
  template <int = 0, class... Inputs> // The int keeps apply<Other>() from naming this one.
  void apply(const Inputs &...inputs) {
    apply_to_sources({detail::InputSource(inputs)...});
  }
  template <class Other, class... Inputs>
    requires std::is_base_of_v<GeneratorBase, Other>
  std::unique_ptr<Other> apply(const Inputs &...inputs) const {
    return context().template apply<Other>(inputs...);
  }

protected:
  Generator() : GeneratorBase(run_generator_step) {} // NOLINT(bugprone-crtp-constructor-accessibility): as in Halide.

private:
  static void run_generator_step(GeneratorBase &base, GeneratorStep step) {
    T &generator = static_cast<T &>(base);
    if constexpr (requires { generator.configure(); }) {
      if (step == GeneratorStep::Configure) {
        generator.configure();
      }
    }
    if (step == GeneratorStep::Generate) {
      generator.generate();
    }
    if constexpr (requires { generator.schedule(); }) {
      if (step == GeneratorStep::Schedule) {
        generator.schedule();
      }
    }
  }
};

/// Runs a registered generator, and compiles its pipeline just in time.
Callable create_callable_from_generator(const Target &target, const std::string &name,
                                        const GeneratorParamsMap &values = {});
inline Callable create_callable_from_generator(const GeneratorContext &context, const std::string &name,
                                               const GeneratorParamsMap &values = {}) {
  return create_callable_from_generator(context.target(), name, values);
}

/// The whole of a generator program, which the library sylvite::generator calls from its main. Returns the exit code.
int generate_filter_main(int argc, char **argv);

} // namespace sylvite

/// Makes a generator class known to the command line under a name. A third argument names the class of its stub.
#define SYLVITE_REGISTER_GENERATOR(Class, name, ...)                                                                   \
  [[maybe_unused]] static const bool sylvite_generator_##name =                                                        \
      ::sylvite::detail::register_generator(#name, ::sylvite::detail::make_generator<Class>, "" #__VA_ARGS__);

/// Another name, with other defaults: `SYLVITE_REGISTER_GENERATOR_ALIAS(wide_blur, blur, {{"radius", "8"}})`.
#define SYLVITE_REGISTER_GENERATOR_ALIAS(name, original, ...)                                                          \
  [[maybe_unused]] static const bool sylvite_generator_##name =                                                        \
      ::sylvite::detail::register_generator_alias(#name, #original, __VA_ARGS__);
