// What the runtime's tests share: hand-written pipelines that call the entry points as generated code does, and ways
// to watch or break the driver.
#pragma once

#include "runtime/entry_points.h"
#include "support/driver_calls.h"
#include "sylvite/runtime/buffer.h"

#include <gmock/gmock.h>

#include <atomic>
#include <functional>
#include <string>

namespace sylvite::test {

using Runtime::Buffer;
using runtime::Driver;
using testing::HasSubstr;

/// A context on `stream` that keeps errors off stderr.
sylvite_context_t quiet_context(CUstream stream = nullptr);

/// Runs `body` between begin and end. Without a context, quietly.
int run(const std::function<int(sylvite_rt_call *)> &body, const sylvite_context_t *context = nullptr);

/// Whether `code` is `expected`, and the last error contains `text`.
testing::AssertionResult failed_with(int code, int expected, const std::string &text);
/// The same for a function that throws RuntimeError.
testing::AssertionResult throws(const std::function<void()> &function, int expected, const std::string &text);

enum Kernel : int {
  /// (in, out, count, amount): out[i] = in[i] + amount.
  add_kernel,
  /// (out, offset): passes 77 to *out through dynamic shared memory at that byte offset.
  shared_kernel,
  /// (out, turns): counts to `turns` the slow way, and stores that in out[thread].
  slow_kernel,
};

/// A fresh, unloaded module with those kernels, and a variable `counter` of 8 bytes. Released on destruction.
struct TestModule : sylvite_rt_module {
  TestModule();
  ~TestModule() { sylvite_rt_release_module(this); }
  TestModule(const TestModule &) = delete;
  TestModule &operator=(const TestModule &) = delete;
};

int launch_add(sylvite_rt_call *call, sylvite_rt_module &module, uint64_t in, uint64_t out, int count, int amount);

/// out = in + amount on the GPU, for one dense dimension of int32. It may run in place.
int add(sylvite_rt_module &module, sylvite_buffer_t *in, sylvite_buffer_t *out, int amount,
        const sylvite_context_t *context = nullptr);
/// The same in two kernels, with a device temporary between them.
int add_in_two_steps(sylvite_rt_module &module, sylvite_buffer_t *in, sylvite_buffer_t *out, int amount,
                     const sylvite_context_t *context = nullptr);
/// The same on the host.
int add_on_host(sylvite_buffer_t *in, sylvite_buffer_t *out, int amount);

/// 0, 1, 2...
Buffer<int> ramp(int count);
/// Whether element i is i + offset.
testing::AssertionResult is_ramp(const Buffer<const int> &buffer, int offset);

/// Counts the calls of one driver function while it lives, and can make one of them fail.
template <auto Member>
class Spy {
public:
  Spy() {
    original = driver().*Member;
    count = successes = 0;
    failing_call = -1;
    driver().*Member = &intercept;
  }
  ~Spy() { driver().*Member = original; }
  Spy(const Spy &) = delete;
  Spy &operator=(const Spy &) = delete;

  int calls() const { return count; }
  int successful_calls() const { return successes; }
  /// The call after the next `skipped` fails with `result`.
  void fail_after(int skipped, CUresult result) {
    failing_call = count + skipped;
    failure = result;
  }

private:
  template <typename... Arguments>
  static CUresult intercept(Arguments... arguments) {
    const CUresult result = count++ == failing_call ? failure : original(arguments...);
    successes += result == CUDA_SUCCESS;
    return result;
  }

  static inline std::remove_reference_t<decltype(driver().*Member)> original;
  static inline std::atomic<int> count, successes;
  static inline int failing_call;
  static inline CUresult failure;
};

/// A new CUDA context, not left current.
class TestContext {
public:
  TestContext();
  ~TestContext();
  TestContext(const TestContext &) = delete;
  TestContext &operator=(const TestContext &) = delete;

  CUcontext handle = nullptr;
};

/// Makes a context current while it lives: by default the primary one.
class CurrentContext {
public:
  explicit CurrentContext(CUcontext context = nullptr);
  ~CurrentContext();
  CurrentContext(const CurrentContext &) = delete;
  CurrentContext &operator=(const CurrentContext &) = delete;
};

CUcontext current_context();

/// A non-blocking stream of the current context.
class TestStream {
public:
  TestStream();
  ~TestStream();
  TestStream(const TestStream &) = delete;
  TestStream &operator=(const TestStream &) = delete;

  CUstream handle = nullptr;
  sylvite_context_t context{};
};

} // namespace sylvite::test
