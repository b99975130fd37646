// What the real driver does that a runtime could easily forget: it reuses handles and addresses, resets contexts, keeps
// errors, and does not survive a fork.
#include "runtime/harness.h"
#include "runtime/linkage.h"

#include <array>
#include <optional>
#include <set>
#include <sys/wait.h>
#include <unistd.h>

namespace sylvite::test {
namespace {

TEST(DriverRules, OnlyFunctionsOfCuda12AreAskedFor) {
  // A newer cuda.h may turn any name into a version that older drivers lack. These are the versions that 12.0 has.
  const std::set<std::string> versioned{"cuCtxPushCurrent_v2", "cuCtxPopCurrent_v2",   "cuMemAlloc_v2",
                                        "cuMemFree_v2",        "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2",
                                        "cuMemcpy2DAsync_v2",  "cuMemcpyDtoDAsync_v2", "cuEventDestroy_v2",
                                        "cuLinkCreate_v2",     "cuLinkAddData_v2",     "cuModuleGetGlobal_v2"};
#define SYMBOL_AND_COMMA(function) TEST_SYMBOL_OF(function),
  for (const std::string symbol : {SYLVITE_DRIVER_FUNCTIONS(SYMBOL_AND_COMMA)}) {
    EXPECT_TRUE(symbol.find('_') == std::string::npos || versioned.contains(symbol)) << symbol;
  }
}

TEST(DriverRules, ACurrentPrimaryContextIsRestartedAfterAReset) {
  const CurrentContext primary;
  TestModule module;
  Buffer<int> in = ramp(10), out(10);
  ASSERT_EQ(add_in_two_steps(module, in, out, 1), 0);
  ASSERT_EQ(DRIVER_FUNCTION(cuDevicePrimaryCtxReset)(0), CUDA_SUCCESS);
  ASSERT_EQ(add_in_two_steps(module, in, out, 2), 0) << sylvite_last_error();
  EXPECT_TRUE(is_ramp(out, 2));
}

TEST(DriverRules, ADescriptorOfADestroyedContextLeavesItsAddressToTheNextOwner) {
  const sylvite_context_t quiet = quiet_context();
  sylvite_dimension_t shape(0, 4, 1);
  std::array<int, 4> old_values{}, new_values{1, 2, 3, 4};
  const auto describe = [&](std::array<int, 4> &values) {
    return sylvite_buffer_t{0,      nullptr, reinterpret_cast<uint8_t *>(values.data()), 0, sylvite_type_of<int>(), 1,
                            &shape, nullptr};
  };
  sylvite_buffer_t stale = describe(old_values), fresh = describe(new_values);
  // The driver reuses addresses by itself. The simulator must be made to, with memory that outlives the first context.
  static Buffer<int> *memory;
  Buffer<int> backing(nullptr, 4);
  ASSERT_EQ(backing.device_malloc(), 0);
  memory = &backing;
  const auto allocate = std::exchange(driver().cuMemAlloc, [](CUdeviceptr *address, size_t) {
    *address = memory->raw_buffer()->device;
    return CUDA_SUCCESS;
  });
  {
    const TestContext context;
    const CurrentContext current(context.handle);
    EXPECT_EQ(sylvite_device_malloc(&quiet, &stale, nullptr), 0);
  }
  EXPECT_EQ(sylvite_copy_to_device(&quiet, &fresh, nullptr), 0);
  driver().cuMemAlloc = allocate;

  Spy<&Driver::cuMemFree> frees;
  stale.set_device_dirty();
  EXPECT_TRUE(failed_with(sylvite_copy_to_host(&quiet, &stale), sylvite_error_code_copy_to_host_failed,
                          "context that has been destroyed"));
  EXPECT_EQ(sylvite_device_free(&quiet, &stale), 0);
  EXPECT_EQ(frees.calls(), 0);
  frees.fail_after(0, CUDA_SUCCESS); // The memory is still `backing`'s to free.
  EXPECT_EQ(sylvite_device_free(&quiet, &fresh), 0);
  EXPECT_EQ(frees.calls(), 1);
}

TEST(DriverRules, ADestroyedContextIsNeverPassedToTheDriver) {
  std::optional<TestModule> module(std::in_place);
  Buffer<int> in = ramp(10), out(10);
  {
    const TestContext context;
    const CurrentContext current(context.handle);
    ASSERT_EQ(add_in_two_steps(*module, in, out, 1), 0);
  }
  const Spy<&Driver::cuCtxGetId> questions;
  const Spy<&Driver::cuCtxPushCurrent> entries;
  const Spy<&Driver::cuMemFree> frees;
  const Spy<&Driver::cuModuleUnload> unloads;
  const sylvite_context_t quiet = quiet_context();
  EXPECT_TRUE(failed_with(out.device_free(&quiet), sylvite_error_code_copy_to_host_failed, "has been destroyed"));
  EXPECT_FALSE(out.has_device_allocation());
  in.reset();
  module.reset();
  EXPECT_EQ(questions.calls() + entries.calls() + frees.calls() + unloads.calls(), 0);
}

TEST(DriverRules, TheLegacyStreamsHandleNeedsNoCurrentContext) {
  const sylvite_context_t legacy = quiet_context(CU_STREAM_LEGACY);
  ASSERT_EQ(current_context(), nullptr);
  EXPECT_EQ(sylvite_device_sync(&legacy, nullptr), 0) << sylvite_last_error();
  TestModule module;
  int values[10] = {};
  Buffer<int> out(10);
  ASSERT_EQ(add_in_two_steps(module, ramp(10), out, 1, &legacy), 0) << sylvite_last_error();
  EXPECT_EQ(out.device_sync(&legacy), 0);
  EXPECT_EQ(out.copy_to_host(&legacy), 0);
  ASSERT_EQ(add(module, out, Buffer<int>(values), 1, &legacy), 0) << sylvite_last_error();
  EXPECT_EQ(values[9], 11);
  EXPECT_EQ(current_context(), nullptr);
}

/// A function that stores at `data` the sum of products of its first 120 words, all of which it holds at once.
std::string hungry_function() {
  std::string text = ".version 7.0\n.target sm_75\n.address_size 64\n"
                     ".visible .func hungry(.param .u64 data) {\n.reg .b32 %r<121>;\n.reg .b64 %rd;\n"
                     "ld.param.u64 %rd, [data];\nmov.u32 %r120, 0;\n";
  for (int i = 0; i < 120; i++) {
    text += "ld.volatile.global.u32 %r" + std::to_string(i) + ", [%rd+" + std::to_string(4 * i) + "];\n";
  }
  for (int i = 120; i-- > 0;) {
    text += "mad.lo.s32 %r120, %r120, 3, %r" + std::to_string(i) + ";\n";
  }
  return text + "st.global.u32 [%rd], %r120;\nret;\n}\n";
}

TEST(DriverRules, LinkedCodeGetsTheRegisterLimitOfItsCallers) {
  uint32_t expected = 0;
  for (int i = 120; i-- > 0;) {
    expected = 3 * expected + i;
  }
  const std::string callee = hungry_function();
  for (const std::string bounds : {".maxntid 1024", ".maxntid 256\n.minnctapersm 4", ".maxntid 32\n.maxnreg 40"}) {
    const std::string caller =
        ".version 7.0\n.target sm_75\n.address_size 64\n.extern .func hungry(.param .u64 data);\n"
        ".visible .entry caller(.param .u64 data)\n" +
        bounds +
        "\n{\n.reg .b64 %rd;\nld.param.u64 %rd, [data];\n{\n.param .u64 argument;\n"
        "st.param.u64 [argument], %rd;\n\tcall.uni hungry, (argument);\n}\nret;\n}\n";
    const sylvite_rt_ptx version{caller.c_str(), 75, 0};
    const sylvite_rt_kernel kernel{"caller", nullptr};
    const sylvite_rt_link_input input{"hungry", callee.c_str(), std::ssize(callee), sylvite_rt_link_ptx};
    const sylvite_rt_linkage linkage{&input, 1, nullptr, 0, nullptr, 0, ""};
    sylvite_rt_module module{&version, &kernel, 1, 1, nullptr, &linkage};
    Buffer<int> data = ramp(120);
    const auto body = [&](sylvite_rt_call *call) {
      uint64_t address = 0;
      void *arguments[] = {&address};
      TRY(sylvite_rt_device_address(call, data, "data", sylvite_rt_read_write, &address));
      return sylvite_rt_launch(call, &module, 0, 1, 1, 1, 1, 1, 1, 0, arguments);
    };
    EXPECT_EQ(run(body), 0) << bounds << ": " << sylvite_last_error();
    EXPECT_EQ(static_cast<uint32_t>(data(0)), expected);
    sylvite_rt_release_module(&module);
  }
}

std::string message_for(CUresult result) {
  const sylvite_context_t quiet = quiet_context();
  Spy<&Driver::cuCtxSynchronize> waits;
  waits.fail_after(0, result);
  const bool is_simulator = std::exchange(driver().is_simulator, false);
  EXPECT_EQ(sylvite_device_sync(&quiet, nullptr), sylvite_error_code_device_sync_failed);
  driver().is_simulator = is_simulator;
  return sylvite_last_error();
}

TEST(DriverRules, AnErrorThatNeverGoesAwaySaysSo) {
  EXPECT_THAT(message_for(CUDA_ERROR_ILLEGAL_ADDRESS), HasSubstr("until the process is restarted"));
  EXPECT_THAT(message_for(CUDA_ERROR_NOT_INITIALIZED), HasSubstr("forked"));
  EXPECT_THAT(message_for(CUDA_ERROR_OUT_OF_MEMORY), testing::EndsWith("CUDA_ERROR_OUT_OF_MEMORY."));
}

/// Whether `body` returns true in a forked child.
bool holds_after_fork(const std::function<bool()> &body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(body() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(Fork, ParallelLoopsRunInTheChild) {
  const auto counts_in_parallel = [] {
    std::atomic<int> count = 0;
    const auto task = [](sylvite_rt_call *, int32_t, void *total) {
      return ++*static_cast<std::atomic<int> *>(total), 0;
    };
    return run([&](sylvite_rt_call *call) { return sylvite_rt_parallel_for(call, task, 0, 1000, &count); }) == 0 &&
           count == 1000;
  };
  const int previous = sylvite_set_num_threads(4);
  EXPECT_TRUE(counts_in_parallel());
  EXPECT_TRUE(holds_after_fork(counts_in_parallel));
  sylvite_set_num_threads(previous);
}

TEST(HardwareFork, TheChildIsToldWhyItHasNoGpuAndHarmsNothing) {
  TestModule module;
  std::optional<Buffer<int>> out(10);
  ASSERT_EQ(add(module, ramp(10), *out, 1), 0);
  EXPECT_TRUE(holds_after_fork([&] {
    const bool is_told = failed_with(add(module, ramp(10), *out, 2), sylvite_error_code_gpu_device_error, "forked") &&
                         throws([&] { (*out)(0); }, sylvite_error_code_copy_to_host_failed, "forked");
    out.reset();
    return is_told;
  }));
  EXPECT_TRUE(is_ramp(*out, 1));
}

void exit_after_a_kernel_fault() {
  TestModule module;
  const sylvite_context_t loud{};
  run([&](sylvite_rt_call *call) { return launch_add(call, module, 64, 64, 1, 1); });
  sylvite_device_sync(&loud, nullptr);
  std::exit(-add(module, ramp(10), Buffer<int>(10), 1, &loud));
}

TEST(HardwareFault, IsReportedByEveryLaterCall) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_after_a_kernel_fault(), testing::ExitedWithCode(-sylvite_error_code_device_malloc_failed),
              "wait for the GPU: CUDA_ERROR_ILLEGAL_ADDRESS.*restarted.*allocate.*restarted");
}

} // namespace
} // namespace sylvite::test
