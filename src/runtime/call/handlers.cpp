// The error, print and allocation handlers: a call's own, else the process-wide ones, else those built in.
#include "sylvite/runtime/abi.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>

namespace {

void write_error(void * /*user_context*/, const char *message) {
  std::fprintf(stderr, "Sylvite: %s\n", message);
}

void write_text(void * /*user_context*/, const char *text) {
  std::fputs(text, stdout);
}

void *allocate_aligned(void * /*user_context*/, size_t bytes) {
  void *pointer = nullptr;
  return posix_memalign(&pointer, 64, bytes) == 0 ? pointer : nullptr;
}

void free_aligned(void * /*user_context*/, void *pointer) {
  std::free(pointer);
}

template <typename Function, Function BuiltIn, Function sylvite_context_t::*Field>
class Handler {
public:
  Function replace(Function handler) { return process_wide_.exchange(handler ? handler : BuiltIn); }

  template <typename Argument>
  auto operator()(const sylvite_context_t *context, Argument argument) const {
    const Function handler = context && context->*Field ? context->*Field : process_wide_.load();
    return handler(context ? context->user_context : nullptr, argument);
  }

private:
  std::atomic<Function> process_wide_{BuiltIn};
};

Handler<sylvite_error_handler_t, write_error, &sylvite_context_t::custom_error> error_handler;
Handler<sylvite_print_t, write_text, &sylvite_context_t::custom_print> print_handler;
Handler<sylvite_malloc_t, allocate_aligned, &sylvite_context_t::custom_malloc> malloc_handler;
Handler<sylvite_free_t, free_aligned, &sylvite_context_t::custom_free> free_handler;

} // namespace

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
