// CUDA contexts, streams and graph capture.
#include "runtime/harness.h"
#include "support/device.h"

#include <barrier>
#include <thread>

namespace sylvite::test {
namespace {

TEST(Contexts, OnePipelineAndOneInputServeSeveral) {
  const TestContext a;
  const TestContext b;
  TestModule module;
  Buffer<int> in = ramp(100);
  Buffer<int> total = ramp(100);
  const Spy<&Driver::cuModuleLoadDataEx> loads;
  int round = 0;
  for (CUcontext context : {a.handle, b.handle, a.handle}) {
    const CurrentContext current(context);
    Buffer<int> out(100);
    ASSERT_EQ(add_in_two_steps(module, in, out, ++round), 0) << sylvite_last_error();
    ASSERT_EQ(add(module, total, total, 10), 0) << sylvite_last_error();
    EXPECT_EQ(current_context(), context);
    EXPECT_TRUE(is_ramp(out, round));
  }
  EXPECT_EQ(loads.calls(), 2);
  EXPECT_TRUE(is_ramp(total, 30));
  EXPECT_EQ(current_context(), nullptr);
}

TEST(Contexts, AThreadWithNoneIsLeftWithNone) {
  TestModule module;
  Buffer<int> buffer = ramp(10);
  ASSERT_EQ(add(module, buffer, buffer, 1), 0);
  EXPECT_EQ(current_context(), nullptr);
  const CurrentContext primary;
  const Spy<&Driver::cuModuleLoadDataEx> loads;
  ASSERT_EQ(add(module, buffer, buffer, 1), 0);
  EXPECT_EQ(loads.calls(), 0);
}

TEST(Contexts, BuffersAndModulesOutliveThem) {
  TestModule module;
  Buffer<int> in = ramp(100);
  Buffer<int> out(100);
  for (int round = 0; round < 2; round++) {
    const TestContext context;
    const CurrentContext current(context.handle);
    ASSERT_EQ(add_in_two_steps(module, in, out, round), 0) << sylvite_last_error();
  }
  EXPECT_TRUE(throws([&] { out(0); }, sylvite_error_code_copy_to_host_failed, "CUDA context that has been destroyed"));
  ASSERT_EQ(add(module, in, out, 9), 0);
  EXPECT_TRUE(is_ramp(out, 9));
}

TEST(Contexts, DeviceOnlyMemoryCannotMoveBetweenThem) {
  TestModule module;
  Buffer<int> buffer(nullptr, 10);
  ASSERT_EQ(buffer.device_malloc(), 0);
  const TestContext other;
  const CurrentContext current(other.handle);
  EXPECT_TRUE(failed_with(add(module, ramp(10), buffer, 1), sylvite_error_code_incompatible_device_interface,
                          "memory of out belongs to another CUDA context"));
}

class Streams : public testing::Test {
protected:
  Streams() {
    in.fill(0);
    EXPECT_EQ(add_in_two_steps(module, in, out, 0, &stream.context), 0);
    EXPECT_EQ(out.device_sync(), 0);
  }

  /// Fills `buffer` with `turns`, taking long enough that work not ordered after it would overtake it.
  int fill_slowly(Buffer<int> &buffer, const sylvite_context_t &context) {
    const auto body = [&](sylvite_rt_call *call) {
      uint64_t address = 0;
      void *arguments[] = {&address, &turns};
      TRY(sylvite_rt_device_address(call, buffer, "filled", sylvite_rt_overwrite, &address));
      return sylvite_rt_launch(call, &module, slow_kernel, 1, 1, 1, 32, 1, 1, 0, arguments);
    };
    return run(body, &context);
  }

  const CurrentContext primary;
  const TestStream stream;
  TestModule module;
  int turns = on_simulator() ? 100 : 100000;
  Buffer<int> in{32};
  Buffer<int> out{32};
};

TEST_F(Streams, ACallIsOrderedOnItsStreamAndDoesNotWait) {
  {
    const Spy<&Driver::cuStreamSynchronize> stream_waits;
    const Spy<&Driver::cuCtxSynchronize> context_waits;
    ASSERT_EQ(fill_slowly(in, stream.context), 0);
    ASSERT_EQ(add_in_two_steps(module, in, out, 5, &stream.context), 0);
    ASSERT_EQ(add(module, out, out, 1, &stream.context), 0);
    EXPECT_EQ(stream_waits.calls() + context_waits.calls(), 0);
    ASSERT_EQ(out.copy_to_host(&stream.context), 0);
    EXPECT_EQ(context_waits.calls(), 0);
  }
  EXPECT_TRUE(out.all_equal(turns + 6));
}

TEST_F(Streams, AHostReadWaitsEvenForADestroyedStream) {
  ASSERT_EQ(fill_slowly(out, TestStream().context), 0);
  EXPECT_TRUE(out.all_equal(turns));
}

TEST_F(Streams, ANewStreamWithTheHandleOfADestroyedOneIsAnother) {
  for (int round = 0; round < 4; round++) {
    Buffer<int> filled(32);
    ASSERT_EQ(fill_slowly(filled, TestStream().context), 0);
    const TestStream successor;
    ASSERT_EQ(filled.copy_to_host(&successor.context), 0);
    EXPECT_TRUE(filled.all_equal(turns));
  }
}

TEST_F(Streams, WorkersKeepToTheOrderOfTheCallersPerThreadStream) {
  const sylvite_context_t own = quiet_context(CU_STREAM_PER_THREAD);
  struct Work {
    TestModule &module;
    uint64_t address = 0;
    std::barrier<> both{2};
  } work{module};
  const auto task = [](sylvite_rt_call *call, int32_t half, void *closure) {
    Work &shared = *static_cast<Work *>(closure);
    shared.both.arrive_and_wait();
    return launch_add(call, shared.module, shared.address + half * 64, shared.address + half * 64, 16, 1);
  };
  const auto body = [&](sylvite_rt_call *call) {
    TRY(sylvite_rt_device_address(call, out, "out", sylvite_rt_read_write, &work.address));
    return sylvite_rt_parallel_for(call, task, 0, 2, &work);
  };
  const int previous = sylvite_set_num_threads(2);
  EXPECT_EQ(fill_slowly(out, own), 0);
  EXPECT_EQ(run(body, &own), 0);
  sylvite_set_num_threads(previous);
  EXPECT_EQ(out.copy_to_host(&own), 0);
  EXPECT_TRUE(out.all_equal(turns + 1));
}

TEST_F(Streams, ACaptureOfThePerThreadStreamKeepsALoopOnItsThread) {
  const sylvite_context_t own = quiet_context(CU_STREAM_PER_THREAD);
  std::thread::id caller = std::this_thread::get_id();
  const auto task = [](sylvite_rt_call *, int32_t, void *id) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    return *static_cast<std::thread::id *>(id) == std::this_thread::get_id() ? 0 : -1;
  };
  const auto body = [&](sylvite_rt_call *call) {
    TRY(sylvite_rt_load_module(call, &module));
    return sylvite_rt_parallel_for(call, task, 0, 8, &caller);
  };
  const int previous = sylvite_set_num_threads(2);
  CUgraph graph = nullptr;
  ASSERT_EQ(DRIVER_FUNCTION(cuStreamBeginCapture)(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  EXPECT_EQ(run(body, &own), 0);
  EXPECT_EQ(DRIVER_FUNCTION(cuStreamEndCapture)(CU_STREAM_PER_THREAD, &graph), CUDA_SUCCESS);
  EXPECT_EQ(DRIVER_FUNCTION(cuGraphDestroy)(graph), CUDA_SUCCESS);
  sylvite_set_num_threads(previous);
}

TEST_F(Streams, AnUploadWaitsForReadersOnOtherStreams) {
  Buffer<int> delay(32);
  Buffer<int> later(32);
  ASSERT_EQ(later.device_malloc(), 0);
  ASSERT_EQ(fill_slowly(delay, stream.context), 0);
  ASSERT_EQ(add(module, in, out, 1, &stream.context), 0);
  in.fill(50);
  const TestStream other;
  ASSERT_EQ(add(module, in, later, 1, &other.context), 0);
  EXPECT_TRUE(out.all_equal(1));
  EXPECT_TRUE(later.all_equal(51));
}

TEST_F(Streams, ReleasingAModuleLetsItsKernelsFinish) {
  ASSERT_EQ(fill_slowly(out, stream.context), 0);
  const Spy<&Driver::cuModuleUnload> unloads;
  sylvite_rt_release_module(&module);
  EXPECT_EQ(unloads.calls(), 0);
  EXPECT_EQ(out.device_sync(), 0);
  EXPECT_EQ(unloads.successful_calls(), 1);
  EXPECT_TRUE(out.all_equal(turns));

  ASSERT_EQ(fill_slowly(in, quiet_context()), 0);
  const Spy<&Driver::cuStreamSynchronize> waits;
  sylvite_rt_release_module(&module);
  EXPECT_EQ(waits.calls(), 1);
  EXPECT_EQ(unloads.successful_calls(), 2);
}

TEST_F(Streams, ReleasedModulesDoNotPileUp) {
  const Spy<&Driver::cuModuleUnload> unloads;
  for (int i = 0; i < 40; i++) {
    TestModule brief;
    ASSERT_EQ(add(brief, out, out, 1, &stream.context), 0);
  }
  EXPECT_EQ(unloads.successful_calls(), 32);
  EXPECT_TRUE(out.all_equal(40));
}

TEST_F(Streams, DeviceSyncWaits) {
  const Spy<&Driver::cuStreamSynchronize> stream_waits;
  const Spy<&Driver::cuCtxSynchronize> context_waits;
  EXPECT_EQ(out.device_sync(&stream.context), 0);
  EXPECT_EQ(stream_waits.calls(), 1);
  EXPECT_EQ(out.device_sync(), 0);
  EXPECT_EQ(context_waits.calls(), 1);
}

TEST_F(Streams, OnlyAWarmResidentCallCanBeCaptured) {
  constexpr int refused = sylvite_error_code_not_capturable;
  const auto is_capturing = std::exchange(driver().cuStreamIsCapturing, [](CUstream, CUstreamCaptureStatus *status) {
    *status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
  });
  TestModule cold;
  EXPECT_TRUE(failed_with(add(cold, in, out, 1, &stream.context), refused, "would have to load its kernels"));
  EXPECT_TRUE(
      failed_with(add(module, in, Buffer<int>(32), 1, &stream.context), refused, "allocate device memory for out"));
  EXPECT_TRUE(failed_with(out.copy_to_host(&stream.context), refused, "would have to copy back"));
  in(0) = 1;
  EXPECT_TRUE(failed_with(add(module, in, out, 1, &stream.context), refused, "would have to upload in"));
  int values[32];
  Buffer<int> wrapped(values);
  ASSERT_EQ(wrapped.device_malloc(), 0);
  EXPECT_TRUE(failed_with(add(module, in, wrapped, 1, &stream.context), refused, "would have to copy back out"));
  driver().cuStreamIsCapturing = is_capturing;
}

TEST_F(Streams, AGraphReplaysAPipelineWithATemporary) {
  const TestStream captured;
  TestModule dropped;
  ASSERT_EQ(add(dropped, in, out, 0, &stream.context), 0);
  ASSERT_EQ(DRIVER_FUNCTION(cuStreamBeginCapture)(captured.handle, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  EXPECT_EQ(add_in_two_steps(module, in, out, 5, &captured.context), 0) << sylvite_last_error();
  // No refused call, allocation elsewhere or dropped pipeline may break the capture.
  EXPECT_TRUE(failed_with(add(module, ramp(32), out, 1, &captured.context), sylvite_error_code_not_capturable,
                          "device memory for in"));
  EXPECT_EQ(Buffer<int>(32).device_malloc(), 0);
  sylvite_rt_release_module(&dropped);
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  ASSERT_EQ(DRIVER_FUNCTION(cuStreamEndCapture)(captured.handle, &graph), CUDA_SUCCESS);
  ASSERT_EQ(DRIVER_FUNCTION(cuGraphInstantiate)(&executable, graph, 0), CUDA_SUCCESS);
  for (int round = 0; round < 3; round++) {
    ASSERT_EQ(in.fill(round).copy_to_device(), 0);
    ASSERT_EQ(DRIVER_FUNCTION(cuGraphLaunch)(executable, stream.handle), CUDA_SUCCESS);
    EXPECT_TRUE(out.all_equal(round + 5));
  }
  EXPECT_EQ(DRIVER_FUNCTION(cuGraphExecDestroy)(executable), CUDA_SUCCESS);
  EXPECT_EQ(DRIVER_FUNCTION(cuGraphDestroy)(graph), CUDA_SUCCESS);
}

} // namespace
} // namespace sylvite::test
