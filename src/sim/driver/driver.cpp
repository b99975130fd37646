#include "sim/driver/driver.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>

namespace sylvite::sim {

namespace {

bool is_switched_on(const char *variable) {
  const char *value = std::getenv(variable);
  return value && *value && std::string_view(value) != "0";
}

/// Counts cover all work that has been queued.
Counts &current_counts(Driver &state) {
  finish_all_streams(state);
  return state.counts;
}

[[gnu::destructor]] void print_counts_at_exit() {
  if (is_switched_on("SYLVITE_SIM_COUNTS")) {
    const std::scoped_lock lock(driver().mutex);
    std::fputs(driver().counts.table().c_str(), stderr);
  }
}

} // namespace

uint64_t new_id() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

Driver &driver() {
  static auto *const instance = new Driver;
  return *instance;
}

ThreadState &Driver::thread() {
  // The state itself is not thread-local, since that of the main thread would die before static destructors run.
  thread_local const uint64_t id = new_id();
  return threads_[id];
}

Context &Driver::context() {
  if (thread().contexts.empty()) {
    fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  }
  if (!contexts.objects.contains(thread().contexts.back())) {
    fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "this thread's current context has been destroyed");
  }
  return context(thread().contexts.back());
}

Context &Driver::context(CUcontext handle) {
  if (!handle) {
    return context();
  }
  Context &found = *contexts.get(handle);
  if (!found.is_active) {
    fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the primary context has been released or reset");
  }
  return found;
}

CUresult api(const std::function<void(Driver &)> &body, Call kind) {
  Driver &state = driver();
  const std::scoped_lock lock(state.mutex);
  ThreadState &thread = state.thread();
  std::optional<Error> failure;
  try {
    if (!state.device && kind != Call::BeforeInit) {
      fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    }
    body(state);
  } catch (const Error &error) {
    failure = error;
  } catch (const std::bad_alloc &) {
    failure = Error(CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception &error) {
    failure = Error(CUDA_ERROR_UNKNOWN, error.what());
  }
  if (thread.deferred_fault) {
    failure = thread.deferred_fault;
    thread.deferred_fault.reset();
  }
  if (!failure) {
    if (kind != Call::Cleanup) {
      thread.last_error.clear();
    }
    return CUDA_SUCCESS;
  }
  thread.last_error = failure->what();
  if (kind != Call::Query && !state.is_quiet && !is_switched_on("SYLVITE_SIM_QUIET")) {
    std::fprintf(stderr, "sylvite simulator: %s\n", failure->what());
  }
  return failure->code();
}

} // namespace sylvite::sim

using namespace sylvite::sim;

const char *sylvite_sim_last_error() {
  const std::scoped_lock lock(driver().mutex);
  return driver().thread().last_error.c_str();
}

void sylvite_sim_set_quiet(int quiet) {
  const std::scoped_lock lock(driver().mutex);
  driver().is_quiet = quiet != 0;
}

uint64_t sylvite_sim_count(const char *kernel, const char *buffer, sylvite_sim_counter counter) {
  const std::scoped_lock lock(driver().mutex);
  return current_counts(driver()).sum(kernel, buffer, counter);
}

const char *sylvite_sim_counts_table() {
  const std::scoped_lock lock(driver().mutex);
  return (driver().thread().counts_table = current_counts(driver()).table()).c_str();
}

void sylvite_sim_print_counts() {
  std::fputs(sylvite_sim_counts_table(), stdout);
}

void sylvite_sim_reset_counts() {
  const std::scoped_lock lock(driver().mutex);
  current_counts(driver()).reset();
}
