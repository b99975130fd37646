#include "compile/jit/compiled_pipeline.h"

#include "compile/compile.h"
#include "compile/quiet_call.h"
#include "compile/report/measure_kernels.h"
#include "compile/targets.h"
#include "ir/c_string.h"
#include "runtime/linkage.h"
#include "sylvite/errors.h"
#include <atomic>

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

namespace {

/// Gives `handlers` those of `fallback` that it lacks.
void fill_in(JITHandlers &handlers, const JITHandlers &fallback) {
  const auto fill = [&](auto... members) {
    ((handlers.*members = handlers.*members ? handlers.*members : fallback.*members), ...);
  };
  fill(&JITHandlers::custom_print, &JITHandlers::custom_error, &JITHandlers::custom_malloc, &JITHandlers::custom_free,
       &JITHandlers::custom_trace, &JITHandlers::custom_do_par_for, &JITHandlers::custom_do_task,
       &JITHandlers::custom_cuda_acquire_context, &JITHandlers::custom_cuda_release_context,
       &JITHandlers::custom_cuda_get_stream);
}

Guarded<JITHandlers> default_handlers;
/// Spares the calls of most programs that lock.
std::atomic<bool> has_default_handlers = false;

/// A task of the runtime's, in the form that a JIT handler takes.
struct RuntimeTask {
  static int run(JITUserContext * /*context*/, int index, uint8_t *self) {
    const auto &work = *reinterpret_cast<const RuntimeTask *>(self);
    return work.task(work.user_context, index, work.closure);
  }

  sylvite_task_t task;
  void *user_context;
  uint8_t *closure;
};

} // namespace

template <auto Handler, class Result, class... Arguments>
void Call::forward(Result (*&runtime_handler)(void *, Arguments...)) {
  if (handlers_.*Handler) {
    runtime_handler = [](void *self, Arguments... arguments) -> Result {
      const auto &call = *static_cast<const Call *>(self);
      return (call.handlers_.*Handler)(call.context_, arguments...);
    };
  }
}

Call::Call(JITUserContext *context, const JITHandlers &fallback)
    : context_(context ? context : &own_context_), handlers_(context_->handlers) {
  fill_in(handlers_, fallback);
  if (has_default_handlers) {
    fill_in(handlers_, default_handlers.get());
  }

  runtime_context_.stream = context_->stream;
  runtime_context_.user_context = this;
  runtime_context_.pipeline_context = context_;
  // The error is reported once the generated code has returned, so that a handler may throw.
  runtime_context_.custom_error = [](void *, const char *) {};
  forward<&JITHandlers::custom_print>(runtime_context_.custom_print);
  forward<&JITHandlers::custom_trace>(runtime_context_.custom_trace);
  forward<&JITHandlers::custom_cuda_acquire_context>(runtime_context_.custom_acquire_context);
  forward<&JITHandlers::custom_cuda_release_context>(runtime_context_.custom_release_context);
  forward<&JITHandlers::custom_cuda_get_stream>(runtime_context_.custom_get_stream);
  if (handlers_.custom_malloc && handlers_.custom_free) {
    forward<&JITHandlers::custom_malloc>(runtime_context_.custom_malloc);
    forward<&JITHandlers::custom_free>(runtime_context_.custom_free);
  }
  if (handlers_.custom_do_par_for) {
    runtime_context_.custom_do_par_for = [](void *self, sylvite_task_t task, int min, int extent, uint8_t *closure) {
      const auto &call = *static_cast<const Call *>(self);
      RuntimeTask work{task, self, closure};
      return call.handlers_.custom_do_par_for(call.context_, RuntimeTask::run, min, extent,
                                              reinterpret_cast<uint8_t *>(&work));
    };
  }
  if (handlers_.custom_do_task) {
    runtime_context_.custom_do_task = [](void *self, sylvite_task_t task, int index, uint8_t *closure) {
      const auto &call = *static_cast<const Call *>(self);
      RuntimeTask work{task, self, closure};
      return call.handlers_.custom_do_task(call.context_, RuntimeTask::run, index, reinterpret_cast<uint8_t *>(&work));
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

void Call::report_errors_at_once() {
  runtime_context_.custom_error = nullptr;
  forward<&JITHandlers::custom_error>(runtime_context_.custom_error);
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
    : target(for_this_machine(requested)), code(compile(std::move(programs), target)),
      loaded(code, externs, requested) {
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

namespace sylvite {

JITHandlers set_default_jit_handlers(const JITHandlers &handlers) {
  const JITHandlers previous = ir::default_handlers.get();
  ir::default_handlers.set(handlers);
  ir::has_default_handlers = true;
  return previous;
}

detail::DeviceCall::DeviceCall(JITUserContext *context) {
  if (context != nullptr || ir::has_default_handlers) {
    const auto call = std::make_shared<ir::Call>(context, JITHandlers());
    call->report_errors_at_once();
    context_ = call->runtime_context();
    call_ = call;
  }
}

} // namespace sylvite
