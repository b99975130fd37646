#include "ir/support.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <exception>
#include <mutex>

#include "ir/c_string.h"
#include "ir/interrupt.h"
#include "ir/trial.h"
#include "sylvite/errors.h"

namespace sylvite::ir {

namespace {

std::atomic<CompileTimeErrorReporter *> error_reporter{nullptr};
thread_local int open_trials = 0;

} // namespace

Trial::Trial() {
  open_trials++;
}
Trial::~Trial() {
  open_trials--;
}

void report_warning(const std::string &message) {
  if (open_trials > 0) {
    return;
  }
  if (CompileTimeErrorReporter *reporter = error_reporter) {
    reporter->warning(as_c_string(message).c_str());
  } else {
    std::fprintf(stderr, "Warning: %s\n", as_c_string(message).c_str());
  }
}

void throw_compile_error(const std::string &message) {
  if (CompileTimeErrorReporter *reporter = error_reporter; reporter != nullptr && open_trials == 0) {
    reporter->error(as_c_string(message).c_str());
  }
  throw CompileError(as_c_string(message));
}

void throw_internal_error(const std::string &message) {
  throw InternalError("This is a fault in Sylvite, not in your program: " + as_c_string(message));
}

namespace {

struct Job {
  explicit Job(Callback<void()> work) : work(work) {}

  Callback<void()> work;
  int trials = open_trials;
  std::exception_ptr failure;
  std::atomic<bool> is_interrupted = false;
  std::mutex mutex;
  std::condition_variable ended;
  bool has_ended = false;
};

/// Null except on a large stack.
thread_local const Job *current_job = nullptr;
std::atomic<bool (*)()> interrupt_poll = nullptr;

void *run_job(void *argument) {
  auto &job = *static_cast<Job *>(argument);
  current_job = &job;
  open_trials = job.trials;
  try {
    job.work();
  } catch (...) {
    job.failure = std::current_exception();
  }
  const std::lock_guard lock(job.mutex);
  job.has_ended = true;
  job.ended.notify_one();
  return nullptr;
}

/// Returns once the job has ended or has been told to.
void watch(Job &job) {
  const auto ends_soon = [&job] {
    std::unique_lock lock(job.mutex);
    return job.ended.wait_for(lock, std::chrono::milliseconds(50), [&job] { return job.has_ended; });
  };
  const auto poll = interrupt_poll.load();
  while (poll != nullptr && !job.is_interrupted && !ends_soon()) {
    job.is_interrupted = poll();
  }
}

/// Address space only: pages are given as they are touched. The lowest ones are a guard.
class Stack {
public:
  static constexpr size_t guard_bytes = size_t{1} << 20;

  Stack() {
    // Under a limit on address space, one stack is the most that it can have, and those beside it leave room to work.
    if (rlimit space{}; count > 0 && getrlimit(RLIMIT_AS, &space) == 0) {
      bytes = std::clamp<size_t>(std::bit_floor(space.rlim_cur / 32), 16 * guard_bytes, bytes);
    }
    // MAP_GROWSDOWN marks it as a stack, which a limit on data does not count.
    constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK | MAP_GROWSDOWN;
    for (; bytes >= 16 * guard_bytes; bytes /= 2) {
      base = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
      if (base != MAP_FAILED) {
        mprotect(base, guard_bytes, PROT_NONE);
        count++;
        return;
      }
    }
    user_error("There is not enough memory for the compiler's stack.");
  }
  Stack(const Stack &) = delete;
  Stack &operator=(const Stack &) = delete;
  ~Stack() {
    munmap(base, bytes);
    count--;
  }

  static inline std::atomic<int> count = 0;
  void *base = nullptr;
  size_t bytes = size_t{1} << 30;
};

} // namespace

void set_interrupt_poll(bool (*poll)()) {
  interrupt_poll = poll;
}

bool is_interrupted() {
  return current_job != nullptr && current_job->is_interrupted.load(std::memory_order_relaxed);
}

void check_interrupt() {
  const auto poll = interrupt_poll.load();
  if (current_job != nullptr ? is_interrupted() : poll != nullptr && poll()) {
    throw Interrupted();
  }
}

void run_on_large_stack(Callback<void()> work) {
  if (current_job != nullptr) {
    work();
    return;
  }
  Stack stack;
  Job job(work);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack.base, stack.bytes);
  pthread_t thread;
  int status = pthread_create(&thread, &attributes, run_job, &job);
  pthread_attr_destroy(&attributes);
  if (status != 0) {
    user_error("The compiler could not start its thread (error ", status, ").");
  }
  watch(job);
  pthread_join(thread, nullptr);
  if (job.is_interrupted) {
    throw Interrupted();
  }
  if (job.failure) {
    std::rethrow_exception(job.failure);
  }
}

} // namespace sylvite::ir

void sylvite::set_custom_compile_time_error_reporter(CompileTimeErrorReporter *reporter) {
  ir::error_reporter = reporter;
}
