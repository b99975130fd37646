// Releasing and taking the GIL, safely even in a daemon thread while the interpreter exits.
//
// Before 3.14, Python ends such a thread with pthread_exit when it next wants the GIL. That unwinds its stack, which
// aborts the process at the first destructor or `catch (...)`. These stop the thread where it is instead, as 3.14 does.
#pragma once

#include <nanobind/nanobind.h>

#include <cxxabi.h>

namespace sylvite::python {

[[noreturn]] void sleep_until_exit();

/// Returns body(), which may wait for the GIL: any Python code can.
template <class Body>
auto or_sleep_at_exit(const Body &body) {
  try {
    return body();
  } catch (const abi::__forced_unwind &) {
    sleep_until_exit();
  }
}

/// Other threads run while this lives. An exiting process waits for it to end, so that static objects outlive it.
class ReleasedGil {
public:
  ReleasedGil();
  ~ReleasedGil();
  ReleasedGil(const ReleasedGil &) = delete;
  ReleasedGil &operator=(const ReleasedGil &) = delete;

private:
  PyThreadState *state_;
};

/// For any thread, whether or not it has the GIL.
class HeldGil {
public:
  HeldGil();
  ~HeldGil();
  HeldGil(const HeldGil &) = delete;
  HeldGil &operator=(const HeldGil &) = delete;

private:
  PyGILState_STATE state_;
};

/// Call it once, when the module is imported.
void prepare_for_exit();

} // namespace sylvite::python
