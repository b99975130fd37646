// Faults that users of GPU compilers report in calling a pipeline: stale data, contexts, streams and threads.
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <latch>
#include <thread>

#include "runtime/device/driver.h"
#include "support/pipelines.h"

namespace sylvite::test {
namespace {

using runtime::driver;

/// Calls a driver function that the runtime does not use.
template <class... Arguments>
void call_driver(const char *symbol, Arguments... arguments) {
  auto *function = reinterpret_cast<CUresult (*)(Arguments...)>(dlsym(driver().library, symbol));
  ASSERT_EQ(function(arguments...), CUDA_SUCCESS) << symbol;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  EXPECT_EQ(driver().cuCtxGetCurrent(&context), CUDA_SUCCESS);
  return context;
}

class Calls : public PipelineTest {
protected:
  Calls() {
    f(x) = row(x) * 2;
    out(x) = f(x) + amount;
    f.compute_root().gpu_tile(x, xi, 32);
    out.gpu_tile(x, xi, 32);
    double_and_add = out.compile_to_callable({row, amount}, gpu);
  }

  testing::AssertionResult sees(const Buffer<int> &input, int value) {
    double_and_add(input, 1, result);
    return holds(result, [&](int, int) { return value * 2 + 1; });
  }

  /// Whether each thread got its own answer, and was left with no context.
  bool eight_threads_agree() const {
    std::latch start(8);
    std::atomic<int> right = 0;
    std::vector<std::thread> threads;
    threads.reserve(8);
    for (int number = 0; number < 8; number++) {
      threads.emplace_back([&, number] {
        Buffer<int> input(size + number), output(size + number);
        input.fill(number * 100);
        start.arrive_and_wait();
        double_and_add(input, number, output);
        right += output.all_equal(number * 201) && current_context() == nullptr ? 1 : 0;
      });
    }
    for (std::thread &thread : threads) {
      thread.join();
    }
    return right == 8;
  }

  static constexpr int size = 50;
  ImageParam row{Int(32), 1, "row"};
  Param<int> amount{"amount"};
  Callable double_and_add;
  Buffer<int> result{size};
};

TEST_F(Calls, SeeAWrappedArrayChange) {
  std::vector<int> array(size);
  const Buffer<int> wrapped(array.data(), size);
  for (int value = 1; value <= 3; value++) {
    std::ranges::fill(array, value);
    EXPECT_TRUE(sees(wrapped, value));
  }
}

TEST_F(Calls, SeeWritesThroughAKeptPointer) {
  Buffer<int> input(size);
  int *data = input.data();
  for (int value = 1; value <= 3; value++) {
    std::fill_n(data, size, value);
    EXPECT_TRUE(sees(input, value));
  }
}

TEST_F(Calls, SeeWhatACpuPipelineRewrote) {
  g(x) = amount;
  const Callable fill = g.compile_to_callable({amount}, cpu);
  const Buffer<int> input(size);
  for (int value = 1; value <= 3; value++) {
    fill(value, input);
    EXPECT_TRUE(sees(input, value));
  }
}

TEST_F(Calls, RunInTheCallersContextAndLeaveItCurrent) {
  CUcontext a = nullptr, b = nullptr, popped = nullptr;
  for (CUcontext *context : {&a, &b}) {
    call_driver("cuCtxCreate_v2", context, 0U, CUdevice{0});
    ASSERT_EQ(driver().cuCtxPopCurrent(&popped), CUDA_SUCCESS);
  }
  int round = 0;
  for (CUcontext context : {a, b, a}) {
    const Buffer<int> input = samples({size}), output(size);
    ASSERT_EQ(driver().cuCtxPushCurrent(context), CUDA_SUCCESS);
    double_and_add(input, ++round, output);
    EXPECT_EQ(current_context(), context);
    EXPECT_TRUE(holds(output, [&](int i, int) { return sample(i) * 2 + round; }));
    ASSERT_EQ(driver().cuCtxPopCurrent(&popped), CUDA_SUCCESS);
  }
  call_driver("cuCtxDestroy_v2", a);
  call_driver("cuCtxDestroy_v2", b);
}

TEST_F(Calls, KeepTheirOrderOnANonBlockingStream) {
  const int turns = 20000;
  const RDom r(0, turns);
  g(x) = cast<uint32_t>(x);
  g(x) = g(x) * 1664525 + cast<uint32_t>(r);
  h(x) = cast<int>(g(x) >> 16);
  const Callable fill_slowly = h.gpu_tile(x, xi, 32).compile_to_callable({}, gpu);

  CUcontext primary = nullptr;
  CUstream stream = nullptr;
  ASSERT_EQ(driver().cuDevicePrimaryCtxRetain(&primary, 0), CUDA_SUCCESS);
  ASSERT_EQ(driver().cuCtxPushCurrent(primary), CUDA_SUCCESS);
  call_driver("cuStreamCreate", &stream, unsigned{CU_STREAM_NON_BLOCKING});
  {
    JITUserContext context;
    context.stream = stream;
    const Buffer<int> first(size), second(size), third(size);
    // Loading a module may wait for the GPU, which would hide a wrong order.
    double_and_add(&context, samples({size}), 0, second);
    fill_slowly(&context, first);
    double_and_add(&context, first, 1, second);
    double_and_add(&context, second, 2, third);
    ASSERT_EQ(driver().cuStreamSynchronize(stream), CUDA_SUCCESS);
    EXPECT_TRUE(holds(third, [&](int i, int) {
      auto value = static_cast<uint32_t>(i);
      for (uint32_t turn = 0; turn < turns; turn++) {
        value = value * 1664525 + turn;
      }
      return (value >> 16U) * 4 + 4;
    }));
  }
  call_driver("cuStreamDestroy_v2", stream);
  ASSERT_EQ(driver().cuCtxPopCurrent(&primary), CUDA_SUCCESS);
}

TEST_F(Calls, FromEightThreadsOfAFreshProcessGetTheirOwnAnswers) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // The fixture is still alive. At std::exit, LeakSanitizer would miss what only its compiled code points to.
  EXPECT_EXIT(std::_Exit(eight_threads_agree() ? 0 : 1), testing::ExitedWithCode(0), "");
}

} // namespace
} // namespace sylvite::test
