#include "ir/support.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <exception>

#include "ir/c_string.h"
#include "sylvite/errors.h"

namespace sylvite::ir {

void throw_compile_error(const std::string &message) {
  throw CompileError(as_c_string(message));
}

void throw_internal_error(const std::string &message) {
  throw InternalError("This is a fault in Sylvite, not in your program: " + as_c_string(message));
}

namespace {

thread_local bool on_large_stack = false;

struct Job {
  Callback<void()> work;
  std::exception_ptr failure;
};

void *run_job(void *argument) {
  auto &job = *static_cast<Job *>(argument);
  on_large_stack = true;
  try {
    job.work();
  } catch (...) {
    job.failure = std::current_exception();
  }
  return nullptr;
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

void run_on_large_stack(Callback<void()> work) {
  if (on_large_stack) {
    work();
    return;
  }
  Stack stack;
  Job job{work, nullptr};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack.base, stack.bytes);
  pthread_t thread;
  int status = pthread_create(&thread, &attributes, run_job, &job);
  pthread_attr_destroy(&attributes);
  if (status != 0) {
    user_error("The compiler could not start its thread (error ", status, ").");
  }
  pthread_join(thread, nullptr);
  if (job.failure) {
    std::rethrow_exception(job.failure);
  }
}

} // namespace sylvite::ir
