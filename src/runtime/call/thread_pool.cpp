// Parallel loops. The calling thread always works on its own loop, and idle workers join the newest one, so nested
// loops cannot deadlock and a loop finishes even with no workers at all.
#include "runtime/call/call.h"
#include "runtime/call/handlers.h"

#include <algorithm>
#include <charconv>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <pthread.h>
#include <sched.h>
#include <thread>

namespace sylvite::runtime {
namespace {

class Loop {
public:
  Loop(const Call &parent, sylvite_rt_task task, int min, int extent, void *closure, int threads)
      : parent_(parent), task_(task), closure_(closure), next_(min), end_(int64_t{min} + extent),
        batch_(std::max<int64_t>(1, extent / (int64_t{16} * threads))) {}

  /// Runs iterations until none is left.
  void work(bool is_helper) {
    Call call(parent_, is_helper);
    for (int64_t first = next_.fetch_add(batch_); first < end_; first = next_.fetch_add(batch_)) {
      for (int64_t index = first; index < std::min(first + batch_, end_) && code_ == 0; index++) {
        if (const int code = task_(call.handle(), static_cast<int32_t>(index), closure_); code != 0) {
          call.set_failed();
          record_failure(code);
        }
      }
    }
  }

  /// Leaves it to the user's handlers which threads run which iterations.
  int hand_over(const sylvite_context_t *context) {
    const auto through_handler = [](void *user_context, int index, uint8_t *self) {
      return task_handler(reinterpret_cast<Loop *>(self)->parent_.context())(user_context, run_one, index, self);
    };
    const int code = sylvite_do_par_for(context, through_handler, static_cast<int>(next_),
                                        static_cast<int>(end_ - next_), reinterpret_cast<uint8_t *>(this));
    if (code != 0 && code_ == 0) {
      fail(code, "The handler of a parallel loop or of its tasks returned %d.", code);
    }
    return result();
  }

  bool has_work() const { return next_ < end_; }

  /// Once every thread has left.
  int result() const {
    if (code_ != 0) {
      set_last_error(message_.c_str());
    }
    return code_;
  }

  int helpers = 0; ///< Workers now in work(). Guarded by the pool's lock.

private:
  static int run_one(void * /*user_context*/, int index, uint8_t *self) {
    Loop &loop = *reinterpret_cast<Loop *>(self);
    Call call(loop.parent_, true);
    const int code = loop.task_(call.handle(), index, loop.closure_);
    if (code != 0) {
      call.set_failed();
      loop.record_failure(code);
    }
    return code;
  }

  void record_failure(int code) {
    next_ = end_;
    int none = 0;
    if (code_.compare_exchange_strong(none, code)) {
      guarded([&] { message_ = sylvite_last_error(); });
    }
  }

  const Call &parent_;
  sylvite_rt_task task_;
  void *closure_;
  std::atomic<int64_t> next_;
  int64_t end_;
  int64_t batch_;
  std::atomic<int> code_{0};
  std::string message_;
};

class ThreadPool {
public:
  static ThreadPool &get() {
    // Never destroyed: its workers sleep until the process exits, and static destructors may still run pipelines.
    static ThreadPool *pool = [] {
      // A forked child has none of the workers, and may have inherited the lock held.
      pthread_atfork(nullptr, nullptr, [] { pool = new ThreadPool; });
      return new ThreadPool;
    }();
    return *pool;
  }

  void run(Loop &loop, int extent, int threads) {
    const int wanted = std::min(extent, threads) - 1;
    std::unique_lock lock(mutex_);
    loops_.push_back(&loop);
    allowed_workers_ = threads - 1;
    start_workers(std::min(allowed_workers_, busy_workers_ + wanted));
    lock.unlock();
    for (int i = 0; i < wanted; i++) {
      work_arrived_.notify_one();
    }

    loop.work(false);

    lock.lock();
    std::erase(loops_, &loop);
    helper_left_.wait(lock, [&] { return loop.helpers == 0; });
  }

private:
  void start_workers(int count) {
    // If the system refuses a thread, the loop runs on those that there are.
    pthread_t thread{};
    const auto main = [](void *pool) -> void * { static_cast<ThreadPool *>(pool)->serve(); };
    for (; workers_ < count && pthread_create(&thread, nullptr, main, this) == 0; workers_++) {
      pthread_detach(thread);
    }
  }

  Loop *find_work() const {
    const auto found = std::find_if(loops_.rbegin(), loops_.rend(), [](const Loop *loop) { return loop->has_work(); });
    return found != loops_.rend() && busy_workers_ < allowed_workers_ ? *found : nullptr;
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      Loop *loop = nullptr;
      work_arrived_.wait(lock, [&] { return (loop = find_work()) != nullptr; });
      loop->helpers++;
      busy_workers_++;
      lock.unlock();
      loop->work(true);
      lock.lock();
      busy_workers_--;
      if (--loop->helpers == 0) {
        helper_left_.notify_all();
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable helper_left_;
  std::vector<Loop *> loops_;
  int workers_ = 0;
  int busy_workers_ = 0;
  int allowed_workers_ = 0;
};

/// 0 until it is set or first needed.
std::atomic<int> chosen_threads{0};

int core_count() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
    return CPU_COUNT(&allowed);
  }
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

int default_thread_count() {
  for (const char *variable : {"SYLVITE_NUM_THREADS", "HL_NUM_THREADS"}) {
    const char *text = std::getenv(variable);
    if (!text || !*text) {
      continue;
    }
    const char *end = text + std::strlen(text);
    int count = -1;
    if (std::from_chars(text, end, count).ptr != end || count < 0) {
      fail(sylvite_error_code_generic_error, "%s is \"%s\", but must be a number of threads, or 0 for one a core.",
           variable, text);
    }
    return count > 0 ? count : core_count();
  }
  return core_count();
}

int thread_count() {
  int unset = 0;
  if (chosen_threads == unset) {
    chosen_threads.compare_exchange_strong(unset, default_thread_count());
  }
  return std::max(1, chosen_threads.load());
}

int run_on_pool(Call &call, sylvite_rt_task task, int min, int extent, void *closure) {
  const int threads = thread_count();
  Loop loop(call, task, min, extent, closure, threads);
  if (threads > 1 && extent > 1 && call.can_use_other_threads()) {
    ThreadPool::get().run(loop, extent, threads);
  } else {
    loop.work(false);
  }
  return loop.result();
}

} // namespace
} // namespace sylvite::runtime

using namespace sylvite::runtime;

int sylvite_rt_parallel_for(sylvite_rt_call *call, sylvite_rt_task task, int32_t min, int32_t extent, void *closure) {
  int result = 0;
  const int failure = guarded([&] {
    Call &parent = Call::from(call);
    const sylvite_context_t *context = parent.context();
    const bool has_handlers =
        par_for_handler(context) != sylvite_default_do_par_for || task_handler(context) != sylvite_default_do_task;
    result = has_handlers && extent > 0 && parent.can_use_other_threads()
                 ? Loop(parent, task, min, extent, closure, 1).hand_over(context)
                 : run_on_pool(parent, task, min, extent, closure);
  });
  return failure != 0 ? failure : result;
}

int sylvite_default_do_par_for(void *user_context, sylvite_task_t task, int min, int extent, uint8_t *closure) {
  auto run = [&](int index) { return task(user_context, index, closure); };
  const auto as_task = [](sylvite_rt_call *, int32_t index, void *work) {
    return (*static_cast<decltype(run) *>(work))(index);
  };
  int result = 0;
  const int failure = guarded([&] {
    Call call(nullptr);
    result = run_on_pool(call, as_task, min, extent, &run);
  });
  return failure != 0 ? failure : result;
}

int sylvite_get_num_threads() {
  int count = 0;
  const int code = run_as_call(nullptr, [&](Call &) { count = thread_count(); });
  return code != 0 ? code : count;
}

int sylvite_set_num_threads(int count) {
  if (count < 0) {
    return run_as_call(
        nullptr, [&](Call &) { fail(sylvite_error_code_generic_error, "The number of threads cannot be %d.", count); });
  }
  int previous = 0;
  guarded([&] { previous = thread_count(); });
  chosen_threads = count;
  return previous;
}
