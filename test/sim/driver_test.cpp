// Contexts, memory, streams and graphs.
#include "gpu.h"

#include <cstdlib>
#include <thread>

namespace sylvite::test {
namespace {

using Driver = Portable;
using HostileDriver = Simulated;

class Stream {
public:
  explicit Stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
    check(cuStreamCreate(&handle, flags));
    check(cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING));
  }
  Stream(const Stream &) = delete;
  Stream &operator=(const Stream &) = delete;
  ~Stream() {
    cuStreamDestroy(handle);
    cuEventDestroy(event_);
  }

  void wait_for(const Stream &other) const {
    check(cuEventRecord(event_, other.handle));
    check(cuStreamWaitEvent(handle, event_, 0));
  }

  CUstream handle = nullptr;

private:
  CUevent event_ = nullptr;
};

const std::string increment =
    ptx_header + ".entry test(.param .u64 p) { .reg .b64 %d; ld.param.u64 %d, [p]; red.global.add.u32 [%d], 1; }";

CUresult launch(const LoadedPtx &loaded, CUdeviceptr pointer, CUstream stream) {
  void *arguments[] = {&pointer};
  return cuLaunchKernel(loaded.function(), 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr);
}

TEST_F(Driver, EachThreadHasItsOwnStackOfContexts) {
  CUcontext primary = nullptr, created = nullptr, current = nullptr;
  unsigned long long primary_id = 0, created_id = 0;
  check(cuCtxGetCurrent(&primary));
  check(cuCtxCreate(&created, nullptr, 0, 0));
  check(cuCtxGetId(primary, &primary_id));
  check(cuCtxGetId(nullptr, &created_id));
  EXPECT_NE(primary_id, created_id);
  std::thread([] {
    CUdeviceptr pointer = 0;
    EXPECT_EQ(cuMemAlloc(&pointer, 4), CUDA_ERROR_INVALID_CONTEXT);
  }).join();
  check(cuCtxPushCurrent(primary));
  check(cuCtxPopCurrent(&current));
  EXPECT_EQ(current, primary);
  check(cuCtxDestroy(created));
  check(cuCtxGetCurrent(&current));
  EXPECT_EQ(current, primary);
}

TEST_F(Driver, ThreadsLaunchAtOnce) {
  CUcontext context = nullptr;
  check(cuCtxGetCurrent(&context));
  const LoadedPtx loaded(increment);
  const DeviceWords counter({0});
  std::vector<std::thread> threads(4);
  for (std::thread &thread : threads) {
    thread = std::thread([&] {
      check(cuCtxSetCurrent(context));
      for (int i = 0; i < 100; i++) {
        check(launch(loaded, counter.address, CU_STREAM_PER_THREAD));
      }
    });
  }
  for (std::thread &thread : threads) {
    thread.join();
  }
  EXPECT_THAT(counter.read(), ElementsAre(400));
}

TEST_F(Driver, CopiesRectangles) {
  const Words host = iota(12);
  const DeviceWords device(Words(6, 99));
  CUDA_MEMCPY2D copy{}; // NOLINT(bugprone-invalid-enum-default-initialization)
  copy.srcMemoryType = CU_MEMORYTYPE_HOST;
  copy.srcHost = host.data();
  copy.srcPitch = 16;
  copy.srcXInBytes = 4;
  copy.srcY = 1;
  copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.dstDevice = device.address;
  copy.dstPitch = 12;
  copy.WidthInBytes = 8;
  copy.Height = 2;
  check(cuMemcpy2D(&copy));
  EXPECT_THAT(device.read(), ElementsAre(5, 6, 99, 9, 10, 99));
}

TEST_F(Driver, KnowsItsPointers) {
  const DeviceWords device(Words(4));
  void *pinned = nullptr;
  check(cuMemAllocHost(&pinned, 4));
  unsigned type = 0;
  check(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, device.address + 8));
  EXPECT_EQ(type, CU_MEMORYTYPE_DEVICE);
  check(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, reinterpret_cast<CUdeviceptr>(pinned)));
  EXPECT_EQ(type, CU_MEMORYTYPE_HOST);
  EXPECT_EQ(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, reinterpret_cast<CUdeviceptr>(&type)),
            CUDA_ERROR_INVALID_VALUE);
  *static_cast<uint32_t *>(pinned) = 6;
  check(launch(LoadedPtx(increment), reinterpret_cast<CUdeviceptr>(pinned), nullptr));
  check(cuCtxSynchronize());
  EXPECT_EQ(*static_cast<uint32_t *>(pinned), 7U);
  check(cuMemFreeHost(pinned));
}

TEST_F(Driver, AGraphRunsOnlyWhenReplayed) {
  const LoadedPtx loaded(increment);
  const DeviceWords counter({0});
  const Stream origin, fork;
  check(cuStreamBeginCapture(origin.handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CUdeviceptr scratch = 0;
  check(cuMemAllocAsync(&scratch, 4, origin.handle));
  check(cuMemcpyDtoDAsync(scratch, counter.address, 4, origin.handle));
  fork.wait_for(origin);
  check(launch(loaded, scratch, fork.handle));
  origin.wait_for(fork);
  check(cuMemcpyDtoDAsync(counter.address, scratch, 4, origin.handle));
  check(cuMemFreeAsync(scratch, origin.handle));
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  check(cuStreamEndCapture(origin.handle, &graph));
  check(cuGraphInstantiate(&executable, graph, 0));
  check(cuGraphDestroy(graph));
  check(cuCtxSynchronize());
  EXPECT_THAT(counter.read(), ElementsAre(0));
  check(cuGraphLaunch(executable, origin.handle));
  check(cuGraphLaunch(executable, origin.handle));
  check(cuStreamSynchronize(origin.handle));
  EXPECT_THAT(counter.read(), ElementsAre(2));
  check(cuGraphExecDestroy(executable));
}

TEST_F(Driver, WhatACaptureForbidsSpoilsIt) {
  const Stream stream(CU_STREAM_DEFAULT), fork;
  const DeviceWords words({0});
  CUgraph graph = nullptr;
  CUdeviceptr pointer = 0;
  auto during_capture = [&](CUresult expected_end, const std::function<CUresult()> &call) {
    check(cuStreamBeginCapture(stream.handle, CU_STREAM_CAPTURE_MODE_GLOBAL));
    const CUresult result = call();
    EXPECT_EQ(cuStreamEndCapture(stream.handle, &graph), expected_end);
    return result;
  };
  constexpr CUresult spoiled = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  EXPECT_EQ(during_capture(spoiled, [&] { return cuMemAlloc(&pointer, 4); }), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(during_capture(spoiled, [&] { return cuStreamSynchronize(stream.handle); }),
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(during_capture(spoiled, [&] { return cuMemsetD32(words.address, 0, 1); }),
            CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  check(during_capture(CUDA_SUCCESS, [&] {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    check(cuThreadExchangeStreamCaptureMode(&mode));
    check(cuMemAlloc(&pointer, 4));
    return cuThreadExchangeStreamCaptureMode(&mode);
  }));
  check(cuGraphDestroy(graph));
  check(cuMemFree(pointer));
  check(during_capture(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, [&] {
    fork.wait_for(stream);
    return cuMemsetD32Async(words.address, 0, 1, fork.handle);
  }));
}

TEST_F(HostileDriver, AMissingDependencyAlwaysShows) {
  const DeviceWords first({0}), second({0});
  const Stream producer, consumer;
  auto hand_over = [&](uint32_t value, bool waits) {
    check(cuMemsetD32Async(first.address, value, 1, producer.handle));
    if (waits) {
      consumer.wait_for(producer);
    }
    check(cuMemcpyDtoDAsync(second.address, first.address, 4, consumer.handle));
    check(cuCtxSynchronize());
    return second.read()[0];
  };
  EXPECT_EQ(hand_over(1, true), 1U);
  EXPECT_EQ(hand_over(2, false), 1U);

  uint32_t value = 0;
  check(cuMemcpyDtoHAsync(&value, first.address, 4, consumer.handle));
  EXPECT_EQ(value, 0U);
  check(cuStreamSynchronize(consumer.handle));
  EXPECT_EQ(value, 2U);
}

TEST_F(HostileDriver, AFaultOnAStreamIsReturnedOnceByItsWait) {
  const LoadedPtx loaded(increment);
  const Stream stream;
  check(launch(loaded, 0, stream.handle));
  EXPECT_EQ(cuStreamSynchronize(stream.handle), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_THAT(sylvite_sim_last_error(), HasSubstr("kernel \"test\""));
  std::thread([] { EXPECT_STREQ(sylvite_sim_last_error(), ""); }).join();
  EXPECT_EQ(cuStreamSynchronize(stream.handle), CUDA_SUCCESS);
}

TEST_F(HostileDriver, MemoryIsPoisonedBoundedAndNeverReused) {
  CUdeviceptr pointer = 0;
  uint32_t words[2] = {};
  check(cuMemAlloc(&pointer, 4));
  check(cuMemcpyDtoH(words, pointer, 4));
  EXPECT_EQ(words[0], 0xfff7ffa5);
  EXPECT_EQ(cuMemcpyDtoH(words, pointer, 8), CUDA_ERROR_INVALID_VALUE);
  EXPECT_THAT(sylvite_sim_last_error(), HasSubstr("8 bytes at offset 0 do not fit in an allocation of 4 bytes"));
  check(cuMemFree(pointer));
  const DeviceWords next({0});
  EXPECT_EQ(launch(LoadedPtx(increment), pointer, nullptr), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(cuMemFree(pointer), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemAlloc(&pointer, size_t{1} << 40), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(Driver, AnAtomicWordMayHoldTheLastByteOfABuffer) {
  CUdeviceptr pointer = 0;
  uint8_t byte = 0;
  check(cuMemAlloc(&pointer, 1));
  check(cuMemsetD8(pointer, 4, 1));
  check(launch(LoadedPtx(increment), pointer, nullptr));
  check(cuMemcpyDtoH(&byte, pointer, 1));
  EXPECT_EQ(byte, 5);
  check(cuMemFree(pointer));
}

TEST_F(HostileDriver, NothingWaitsForAKernelUnlessTheDriverPromisesTo) {
  const LoadedPtx loaded(increment);
  const Stream stream;
  CUdeviceptr temporary = 0;
  check(cuMemAllocAsync(&temporary, 4, stream.handle));
  check(launch(loaded, temporary, stream.handle));
  EXPECT_EQ(cuModuleUnload(loaded.module), CUDA_ERROR_ILLEGAL_STATE);
  EXPECT_THAT(sylvite_sim_last_error(), HasSubstr("may still run"));
  check(cuMemFree(temporary));
  EXPECT_EQ(cuStreamSynchronize(stream.handle), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(HostileDriver, ALinkedFunctionMustFitItsCallersRegisters) {
  const std::string head = ".version 7.0\n.target sm_75\n.address_size 64\n";
  std::string callee = head + ".visible .func hungry() { .reg .b32 %r<100>; ret; }",
              caller = head + ".extern .func hungry();\n.visible .entry test() .maxntid 1024 { call hungry; ret; }";
  const auto link_with = [&](uintptr_t registers) {
    CUjit_option option = CU_JIT_MAX_REGISTERS;
    void *value = reinterpret_cast<void *>(registers), *image = nullptr;
    CUlinkState link = nullptr;
    check(cuLinkCreate(0, nullptr, nullptr, &link));
    check(cuLinkAddData(link, CU_JIT_INPUT_PTX, callee.data(), callee.size(), "", registers != 0, &option, &value));
    check(cuLinkAddData(link, CU_JIT_INPUT_PTX, caller.data(), caller.size(), "", 0, nullptr, nullptr));
    const CUresult result = cuLinkComplete(link, &image, nullptr);
    check(cuLinkDestroy(link));
    return result;
  };
  EXPECT_EQ(link_with(0), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(link_with(72), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(link_with(64), CUDA_SUCCESS);
}

TEST_F(HostileDriver, ADestroyedContextTakesItsResourcesAlong) {
  const LoadedPtx elsewhere(increment);
  CUcontext context = nullptr;
  CUdeviceptr pointer = 0;
  unsigned long long id = 0;
  check(cuCtxCreate(&context, nullptr, 0, 0));
  check(cuMemAlloc(&pointer, 4));
  EXPECT_EQ(launch(elsewhere, pointer, nullptr), CUDA_ERROR_INVALID_HANDLE);
  check(cuCtxDestroy(context));
  EXPECT_EQ(cuCtxGetId(context, &id), CUDA_ERROR_ILLEGAL_STATE);
  EXPECT_EQ(cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, pointer), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD32(pointer, 0, 1), CUDA_ERROR_INVALID_VALUE);
}

/// The environment is read once, so each of these starts a process of its own.
class Environment : public testing::Test {
protected:
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  [[noreturn]] static void exit_with_attribute(const char *variable, const char *value, CUdevice_attribute attribute) {
    setenv(variable, value, 1);
    int result = 0;
    std::exit(cuInit(0) == CUDA_SUCCESS && cuDeviceGetAttribute(&result, attribute, 0) == CUDA_SUCCESS
                  ? (result < 1024 ? result : result / 1024)
                  : 255);
  }

  [[noreturn]] static void exit_after_a_launch() {
    setenv("SYLVITE_SIM_COUNTS", "1", 1);
    CUcontext context = nullptr;
    check(cuInit(0));
    check(cuCtxCreate(&context, nullptr, 0, 0));
    TestKernel{"st.global.b32 [%my_out], 0;"}.run();
    std::exit(0);
  }
};

TEST_F(Environment, ChoosesTheDevice) {
  constexpr auto shared = CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
  EXPECT_EXIT(exit_with_attribute("SYLVITE_SIM_CAPABILITY", "8.6", shared), testing::ExitedWithCode(99), "");
  EXPECT_EXIT(exit_with_attribute("SYLVITE_SIM_CAPABILITY", "42", shared), testing::ExitedWithCode(255),
              "SYLVITE_SIM_CAPABILITY is \"42\"; it must be one of 70, 75");
  EXPECT_EXIT(exit_with_attribute("SYLVITE_SIM_SM_COUNT", "3", CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
              testing::ExitedWithCode(3), "");
}

TEST_F(Environment, PrintsTheCountsAtExit) {
  EXPECT_EXIT(exit_after_a_launch(), testing::ExitedWithCode(0), "out +global store +1 +4.00 +sectors");
}

} // namespace
} // namespace sylvite::test
