#include "arrays/gil.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace sylvite::python {
namespace {

/// The compiles and calls under way, less those that have stopped for good in a callback to Python.
std::atomic<int> working_threads = 0;
std::atomic<bool> has_exited = false;
thread_local int callback_depth = 0;

/// Runs after the interpreter has gone, and before the static objects of the compiler and the driver do.
void wait_for_working_threads() {
  has_exited = true;
  // A daemon thread must not keep the process alive for ever.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  while (working_threads > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

} // namespace

void sleep_until_exit() {
  working_threads -= callback_depth;
  while (true) {
    pause();
  }
}

ReleasedGil::ReleasedGil() {
  working_threads++;
  state_ = PyEval_SaveThread(); // NOLINT(cppcoreguidelines-prefer-member-initializer): the count must come first.
}

ReleasedGil::~ReleasedGil() {
  working_threads--;
  or_sleep_at_exit([this] { PyEval_RestoreThread(state_); });
}

HeldGil::HeldGil() {
  callback_depth++;
  // Once the interpreter has gone there is no GIL to ask for, and only the thread that ends the process may go on.
  if (has_exited) {
    working_threads--;
    sleep_until_exit();
  }
  state_ = or_sleep_at_exit(PyGILState_Ensure);
  // A thread that had the GIL already is in no call.
  callback_depth -= state_ == PyGILState_LOCKED ? 1 : 0;
}

HeldGil::~HeldGil() {
  callback_depth -= state_ == PyGILState_UNLOCKED ? 1 : 0;
  PyGILState_Release(state_);
}

void prepare_for_exit() {
  Py_AtExit(wait_for_working_threads);
  // A forked child has none of the other threads.
  pthread_atfork(nullptr, nullptr, [] { working_threads = 0; });
}

} // namespace sylvite::python
