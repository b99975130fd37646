#include "compile/jit/compiled_pipeline.h"

#include "compile/compile.h"
#include "compile/quiet_call.h"
#include "compile/report/measure_kernels.h"
#include "compile/targets.h"
#include "ir/c_string.h"
#include "runtime/linkage.h"
#include "sylvite/errors.h"

namespace sylvite::ir {

ArgumentList::ArgumentList(const Snapshot &source) : buffer_count_(source.buffers.size()) {
  if (size_t count = buffer_count_ + source.scalars.size(); count > few_.size()) {
    many_.resize(count);
    pointers_ = many_.data();
  }
  for (size_t i = 0; i < buffer_count_; i++) {
    Binding &binding = *source.buffers[i];
    pointers_[i] = binding.kind == Binding::Kind::Embedded ? binding.buffer.raw_buffer() : nullptr;
  }
}

Call::Call(JITUserContext *context, const JITHandlers &fallback)
    : context_(context ? context : &own_context_), handlers_(context_->handlers) {
  handlers_.custom_print = handlers_.custom_print ? handlers_.custom_print : fallback.custom_print;
  handlers_.custom_error = handlers_.custom_error ? handlers_.custom_error : fallback.custom_error;
  handlers_.custom_malloc = handlers_.custom_malloc ? handlers_.custom_malloc : fallback.custom_malloc;
  handlers_.custom_free = handlers_.custom_free ? handlers_.custom_free : fallback.custom_free;
  handlers_.custom_trace = handlers_.custom_trace ? handlers_.custom_trace : fallback.custom_trace;

  runtime_context_.stream = context_->stream;
  runtime_context_.user_context = this;
  // The error is reported once the generated code has returned, so that a handler may throw.
  runtime_context_.custom_error = [](void *, const char *) {};
  if (handlers_.custom_print) {
    runtime_context_.custom_print = [](void *self, const char *text) {
      const auto &call = *static_cast<const Call *>(self);
      call.handlers_.custom_print(call.context_, text);
    };
  }
  if (handlers_.custom_trace) {
    runtime_context_.custom_trace = [](void *self, const sylvite_trace_event_t *event) {
      const auto &call = *static_cast<const Call *>(self);
      return call.handlers_.custom_trace(call.context_, event);
    };
  }
  if (handlers_.custom_malloc && handlers_.custom_free) {
    runtime_context_.custom_malloc = [](void *self, size_t bytes) {
      const auto &call = *static_cast<const Call *>(self);
      return call.handlers_.custom_malloc(call.context_, bytes);
    };
    runtime_context_.custom_free = [](void *self, void *pointer) {
      const auto &call = *static_cast<const Call *>(self);
      call.handlers_.custom_free(call.context_, pointer);
    };
  }
}

int Call::run(EntryPoint entry, const ArgumentList &arguments) {
  if (!handlers_.custom_malloc != !handlers_.custom_free) {
    return fail(sylvite_error_code_generic_error,
                "Only one of the handlers custom_malloc and custom_free is set. Set both or neither.");
  }
  return check(entry(&runtime_context_, arguments.data()));
}

int Call::fail(int code, const std::string &message) const {
  if (!handlers_.custom_error) {
    throw RuntimeError(as_c_string(message), code);
  }
  handlers_.custom_error(context_, as_c_string(message).c_str());
  return code;
}

JitModule::JitModule(std::vector<Program> programs, const Target &requested,
                     const std::map<std::string, JITExtern> &externs)
    : target(for_this_machine(requested)), code(compile(std::move(programs), target)), loaded(code, externs) {
  check_shared_memory(code, or_environment(requested));
  std::string().swap(code.object);
  // What only the driver's linker can find is still a fault of this compile. Other failures are the call's to report.
  sylvite_rt_module *kernels = loaded.kernels();
  if (kernels && kernels->linkage && kernels->linkage->input_count > 0 &&
      !quiet_call([&](sylvite_rt_call *call) { return sylvite_rt_load_module(call, kernels); }) &&
      std::string_view(sylvite_last_error()).starts_with("Could not link")) {
    user_error(sylvite_last_error());
  }
  check_spills(code, kernels);
}

CompiledPipeline::CompiledPipeline(Snapshot snapshot, const Target &requested,
                                   const std::map<std::string, JITExtern> &externs)
    : source(std::move(snapshot)), requested(requested) {
  std::vector<Program> programs;
  programs.push_back(std::move(source.program));
  module = std::make_shared<const JitModule>(std::move(programs), requested, externs);
  entry = module->loaded.entry();
}

CompiledPipeline::CompiledPipeline(Snapshot snapshot, const Target &requested, std::shared_ptr<const JitModule> linked,
                                   size_t index)
    : source(std::move(snapshot)), requested(requested), module(std::move(linked)), entry(module->loaded.entry(index)) {
}

} // namespace sylvite::ir
