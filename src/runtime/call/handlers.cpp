#include "runtime/call/handlers.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>

using namespace sylvite::runtime;

void sylvite_default_error(void * /*user_context*/, const char *message) {
  std::fprintf(stderr, "Sylvite: %s\n", message);
}

void sylvite_default_print(void * /*user_context*/, const char *text) {
  std::fputs(text, stdout);
}

void *sylvite_default_malloc(void * /*user_context*/, size_t bytes) {
  void *pointer = nullptr;
  return posix_memalign(&pointer, 64, bytes) == 0 ? pointer : nullptr;
}

void sylvite_default_free(void * /*user_context*/, void *pointer) {
  std::free(pointer);
}

int sylvite_default_do_task(void *user_context, sylvite_task_t task, int index, uint8_t *closure) {
  return task(user_context, index, closure);
}

namespace {

template <typename Function, Function sylvite_context_t::*Field, Function BuiltIn = nullptr>
class Handler {
public:
  Function replace(Function handler) { return process_wide_.exchange(handler ? handler : BuiltIn); }

  Function of(const sylvite_context_t *context) const {
    return context && context->*Field ? context->*Field : process_wide_.load();
  }

  template <typename... Arguments>
  auto operator()(const sylvite_context_t *context, Arguments... arguments) const {
    return of(context)(user_context_of(context), arguments...);
  }

private:
  std::atomic<Function> process_wide_{BuiltIn};
};

Handler<sylvite_error_handler_t, &sylvite_context_t::custom_error, sylvite_default_error> error_handler;
Handler<sylvite_print_t, &sylvite_context_t::custom_print, sylvite_default_print> print_handler;
Handler<sylvite_malloc_t, &sylvite_context_t::custom_malloc, sylvite_default_malloc> malloc_handler;
Handler<sylvite_free_t, &sylvite_context_t::custom_free, sylvite_default_free> free_handler;
Handler<sylvite_do_par_for_t, &sylvite_context_t::custom_do_par_for, sylvite_default_do_par_for> loop_runner;
Handler<sylvite_do_task_t, &sylvite_context_t::custom_do_task, sylvite_default_do_task> task_runner;
Handler<sylvite_acquire_context_t, &sylvite_context_t::custom_acquire_context> context_acquirer;
Handler<sylvite_release_context_t, &sylvite_context_t::custom_release_context> context_releaser;
Handler<sylvite_get_stream_t, &sylvite_context_t::custom_get_stream> stream_getter;

} // namespace

sylvite_do_par_for_t sylvite::runtime::par_for_handler(const sylvite_context_t *context) {
  return loop_runner.of(context);
}

sylvite_do_task_t sylvite::runtime::task_handler(const sylvite_context_t *context) {
  return task_runner.of(context);
}

sylvite_acquire_context_t sylvite::runtime::acquire_context_handler(const sylvite_context_t *context) {
  return context_acquirer.of(context);
}

sylvite_release_context_t sylvite::runtime::release_context_handler(const sylvite_context_t *context) {
  return context_releaser.of(context);
}

sylvite_get_stream_t sylvite::runtime::get_stream_handler(const sylvite_context_t *context) {
  return stream_getter.of(context);
}

sylvite_error_handler_t sylvite_set_error_handler(sylvite_error_handler_t handler) {
  return error_handler.replace(handler);
}

sylvite_print_t sylvite_set_custom_print(sylvite_print_t handler) {
  return print_handler.replace(handler);
}

sylvite_malloc_t sylvite_set_custom_malloc(sylvite_malloc_t handler) {
  return malloc_handler.replace(handler);
}

sylvite_free_t sylvite_set_custom_free(sylvite_free_t handler) {
  return free_handler.replace(handler);
}

sylvite_do_par_for_t sylvite_set_custom_do_par_for(sylvite_do_par_for_t handler) {
  return loop_runner.replace(handler);
}

sylvite_do_task_t sylvite_set_custom_do_task(sylvite_do_task_t handler) {
  return task_runner.replace(handler);
}

sylvite_acquire_context_t sylvite_set_cuda_acquire_context(sylvite_acquire_context_t handler) {
  return context_acquirer.replace(handler);
}

sylvite_release_context_t sylvite_set_cuda_release_context(sylvite_release_context_t handler) {
  return context_releaser.replace(handler);
}

sylvite_get_stream_t sylvite_set_cuda_get_stream(sylvite_get_stream_t handler) {
  return stream_getter.replace(handler);
}

void sylvite_error(const sylvite_context_t *context, const char *message) {
  error_handler(context, message);
}

void sylvite_print(const sylvite_context_t *context, const char *text) {
  print_handler(context, text);
}

void *sylvite_malloc(const sylvite_context_t *context, size_t bytes) {
  return malloc_handler(context, bytes);
}

void sylvite_free(const sylvite_context_t *context, void *pointer) {
  free_handler(context, pointer);
}

int sylvite_do_par_for(const sylvite_context_t *context, sylvite_task_t task, int min, int extent, uint8_t *closure) {
  return loop_runner(context, task, min, extent, closure);
}
