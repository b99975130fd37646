#include "sylvite/callable.h"

#include <algorithm>

#include "compile/jit/callable_contents.h"
#include "compile/targets.h"
#include "ir/support.h"
#include "lang/algorithm/access.h"
#include "sylvite/compiled_module.h"
#include "sylvite/func.h"

namespace sylvite {

ir::CallableContents::CallableContents(CompiledPipeline pipeline, const JITHandlers &handlers)
    : compiled(std::move(pipeline)), handlers(handlers) {
  for (Snapshot::Slot slot : compiled.source.signature) {
    const Binding &binding = compiled.binding(slot);
    Argument::Kind kind = binding.kind == Binding::Kind::Output ? Argument::OutputBuffer
                          : slot.is_buffer                      ? Argument::InputBuffer
                                                                : Argument::InputScalar;
    arguments.emplace_back(binding.name, kind, binding.type, binding.dimensions);
  }
}

namespace {

bool fits(const Callable::Value &value, const Argument &argument) {
  if (argument.is_scalar()) {
    return value.kind == Callable::Value::Scalar ? value.type == argument.type && value.address
                                                 : argument.type.is_handle() && !value.address;
  }
  return value.kind == Callable::Value::WritableBuffer ||
         (value.kind == Callable::Value::ReadOnlyBuffer && argument.is_input());
}

std::string mismatch(size_t index, const Callable::Value &value, const Argument &argument) {
  std::string wanted = argument.is_scalar()  ? ir::concat("a scalar of type ", argument.type)
                       : argument.is_input() ? "a buffer"
                                             : "a buffer that can be written";
  std::string given = value.kind == Callable::Value::Scalar           ? ir::concat("a scalar of type ", value.type)
                      : value.kind == Callable::Value::WritableBuffer ? "a buffer"
                                                                      : "a buffer of const elements";
  return ir::concat("Argument ", index + 1, " of the call, ", argument.name, ", must be ", wanted, ", but is ", given,
                    ".");
}

std::string wrong_count(size_t count, const std::vector<Argument> &arguments) {
  std::vector<std::string> names;
  names.reserve(arguments.size());
  for (const Argument &argument : arguments) {
    names.push_back(argument.name);
  }
  return ir::concat("The call has ", count, " arguments, but the pipeline takes ", names.size(), ": ", ir::join(names),
                    ".");
}

/// Whether they are the same elements at the same coordinates.
bool is_one_buffer(const sylvite_buffer_t &a, const sylvite_buffer_t &b) {
  return a.host == b.host && (a.host != nullptr || a.device == b.device) &&
         std::equal(a.dim, a.dim + a.dimensions, b.dim, b.dim + b.dimensions);
}

} // namespace

Callable Pipeline::compile_to_callable(const std::vector<Argument> &arguments, const Target &target) {
  ir::CompiledPipeline compiled(ir::snapshot(*this, &arguments), ir::or_environment(target), contents().externs);
  return Callable(std::make_shared<const ir::CallableContents>(std::move(compiled), contents().handlers));
}

Callable Func::compile_to_callable(const std::vector<Argument> &arguments, const Target &target) const {
  return pipeline().compile_to_callable(arguments, target);
}

const ir::CallableContents &Callable::contents() const {
  if (!contents_) {
    ir::user_error("This Callable is undefined. Make one with compile_to_callable().");
  }
  return *contents_;
}

int Callable::call(JITUserContext *context, const Value *values, size_t count) const {
  const ir::CallableContents &callable = contents();
  const ir::Snapshot &source = callable.compiled.source;
  ir::Call call(context, callable.handlers);
  if (count != callable.arguments.size()) {
    return call.fail(sylvite_error_code_generic_error, wrong_count(count, callable.arguments));
  }
  static void *const null_handle = nullptr;
  ir::ArgumentList arguments(source);
  for (size_t i = 0; i < count; i++) {
    const Argument &argument = callable.arguments[i];
    if (!fits(values[i], argument)) {
      return call.fail(sylvite_error_code_bad_type, mismatch(i, values[i], argument));
    }
    bool is_null_handle = argument.is_scalar() && !values[i].address;
    arguments.set(source.signature[i], is_null_handle ? static_cast<const void *>(&null_handle) : values[i].address);
  }
  for (const auto &[place, table] : callable.shared) {
    const auto *given = static_cast<const sylvite_buffer_t *>(values[place].address);
    if (given != nullptr && !given->is_bounds_query() && !is_one_buffer(*given, *table.raw_buffer())) {
      return call.fail(
          sylvite_error_code_constraint_violated,
          ir::concat(callable.arguments[place].name, " is the shared table ", table.name(),
                     ", but the call gives another buffer. Pass the one that was given to Linker::share."));
    }
  }
  return call.run(callable.compiled.entry, arguments);
}

int Callable::call_argv_fast(size_t argc, const void *const *argv) const {
  if (argc != arguments().size() + 1) {
    throw RuntimeError(wrong_count(argc - 1, arguments()));
  }
  std::vector<Value> values;
  values.reserve(arguments().size());
  for (const Argument &argument : arguments()) {
    const void *address = argv[values.size() + 1];
    values.push_back(argument.is_scalar() ? Value(argument.type, address)
                                          : Value(static_cast<const sylvite_buffer_t *>(address)));
  }
  return call(*static_cast<JITUserContext *const *>(argv[0]), values.data(), values.size());
}

const std::vector<Argument> &Callable::arguments() const {
  return contents().arguments;
}

const Target &Callable::target() const {
  return contents().compiled.module->target;
}

const std::string &Callable::ptx() const {
  return contents().compiled.module->code.ptx;
}

CompiledModule Callable::compiled_module() const {
  return ir::Access::make<CompiledModule>(contents().compiled.module);
}

} // namespace sylvite
