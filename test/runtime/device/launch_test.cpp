// Modules, launches, device temporaries and tensor maps.
#include "runtime/harness.h"

#include <array>

namespace sylvite::test {
namespace {

class Launch : public testing::Test {
protected:
  Launch() { EXPECT_EQ(sylvite_get_device_info(nullptr, &device), 0); }

  int launch_shared(std::array<int64_t, 3> grid, std::array<int64_t, 3> block, int bytes) {
    return run([&](sylvite_rt_call *call) {
      uint64_t address = 0;
      int offset = bytes - 4;
      void *arguments[] = {&address, &offset};
      TRY(sylvite_rt_device_address(call, out, "out", sylvite_rt_read_write, &address));
      return sylvite_rt_launch(call, &module, shared_kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                               bytes, arguments);
    });
  }

  int load(const std::vector<sylvite_rt_ptx> &versions) {
    sylvite_rt_module other{versions.data(), module.kernels, static_cast<int32_t>(versions.size()), module.kernel_count,
                            nullptr};
    const int code = run([&](sylvite_rt_call *call) { return sylvite_rt_load_module(call, &other); });
    sylvite_rt_release_module(&other);
    return code;
  }

  sylvite_device_info_t device{};
  TestModule module;
  Buffer<int> out = ramp(1);
};

TEST_F(Launch, OptsIntoLargeSharedMemory) {
  for (const int bytes : {40 * 1024, 50 * 1024, device.max_shared_bytes_per_block, 4}) {
    out(0) = 0;
    ASSERT_EQ(launch_shared({1, 1, 1}, {1, 1, 1}, bytes), 0) << sylvite_last_error();
    EXPECT_EQ(out(0), 77);
  }
}

TEST_F(Launch, NamesTheRequestTheLimitAndTheFuncs) {
  constexpr int refused = sylvite_error_code_device_run_failed;
  EXPECT_TRUE(failed_with(launch_shared({1, 1, 1}, {1, 1, 1}, 307200), refused,
                          "needs 307200 bytes of shared memory a block, but this GPU allows " +
                              std::to_string(device.max_shared_bytes_per_block) +
                              ". It computes f, with tile in GPUShared."));
  EXPECT_TRUE(failed_with(launch_shared({1, 1, 1}, {64, 32, 1}, 4), refused,
                          "a block of 64x32x1 = 2048 threads, but this GPU allows 1024"));
  EXPECT_TRUE(failed_with(launch_shared({1, 1, 1}, {1, 1, 65}, 4), refused, "allows 64 along z"));
  EXPECT_TRUE(failed_with(launch_shared({1, 65536, 1}, {1, 1, 1}, 4), refused,
                          "a grid of 1x65536x1 blocks, but this GPU allows 65535 along y"));
  EXPECT_TRUE(failed_with(launch_shared({(int64_t{1} << 32) + 1, 1, 1}, {1, 1, 1}, 4), refused, "4294967297x1x1"));
  EXPECT_EQ(out(0), 0);
  ASSERT_EQ(launch_shared({1, 1, 1}, {1, 1, 1}, 4), 0);
  EXPECT_EQ(out(0), 77);
}

TEST_F(Launch, AnEmptyGridLaunchesNothing) {
  const Spy<&Driver::cuLaunchKernel> launches;
  EXPECT_EQ(launch_shared({5, 0, 1}, {1, 1, 1}, 4), 0);
  EXPECT_EQ(add(module, Buffer<int>(0), Buffer<int>(0), 1), 0);
  EXPECT_EQ(launches.calls(), 0);
}

TEST_F(Launch, LoadsTheNewestPtxThatTheGpuRuns) {
  const char *good = module.versions[0].text;
  const char *bad = "not PTX";
  const int capability = device.compute_capability;
  EXPECT_EQ(load({{bad, 70, 0}, {bad, capability, 0}, {good, capability, 1}, {bad, capability + 1, 0}}), 0);
  EXPECT_EQ(load({{bad, capability - 1, 1}, {good, 61, 0}, {bad, 52, 0}}), 0);
  EXPECT_TRUE(
      failed_with(load({{good, 70, 1}, {good, 990, 0}}), sylvite_error_code_gpu_device_error,
                  "compiled for sm_70a, sm_990, which this GPU (sm_" + std::to_string(capability) + ") cannot run"));
  EXPECT_TRUE(failed_with(load({{bad, 70, 0}}), sylvite_error_code_gpu_device_error,
                          "Could not load the pipeline's PTX: CUDA_ERROR_"));
  if (device.is_simulated != 0) {
    EXPECT_THAT(sylvite_last_error(), HasSubstr("PTX line 1: not PTX"));
  }
}

TEST_F(Launch, DescribesKernelsVariablesAndTheGpu) {
  sylvite_rt_kernel_resources resources{};
  uint64_t address = 0;
  int64_t bytes = 0;
  int32_t sm_count = 0;
  int32_t capability = 0;
  const auto body = [&](sylvite_rt_call *call) {
    TRY(sylvite_rt_query_kernel(call, &module, add_kernel, &resources));
    TRY(sylvite_rt_sm_count(call, &sm_count));
    TRY(sylvite_rt_compute_capability(call, &capability));
    TRY(sylvite_rt_find_variable(call, &module, "counter", &address, &bytes));
    return sylvite_rt_find_variable(call, &module, "absent", &address, &bytes);
  };
  EXPECT_TRUE(failed_with(run(body), sylvite_error_code_gpu_device_error, "find the device variable absent"));
  EXPECT_EQ(resources.local_bytes + resources.static_shared_bytes, 0);
  EXPECT_EQ(resources.max_threads, 1024);
  EXPECT_EQ(bytes, 8);
  EXPECT_TRUE(sm_count > 0 && sm_count == device.sm_count);
  EXPECT_TRUE(capability >= 75 && capability == device.compute_capability);
}

TEST_F(Launch, AWarmCallNeitherAllocatesLoadsCopiesNorWaits) {
  Buffer<int> in = ramp(1000);
  Buffer<int> result(1000);
  ASSERT_EQ(add_in_two_steps(module, in, result, 1), 0);
  {
    const Spy<&Driver::cuMemAlloc> allocations;
    const Spy<&Driver::cuModuleLoadDataEx> loads;
    const Spy<&Driver::cuStreamSynchronize> stream_waits;
    const Spy<&Driver::cuCtxSynchronize> context_waits;
    ASSERT_EQ(add_in_two_steps(module, in, result, 5), 0);
    EXPECT_EQ(allocations.calls() + loads.calls() + stream_waits.calls() + context_waits.calls(), 0);
  }
  EXPECT_TRUE(is_ramp(result, 5));
}

class Pool : public testing::Test {
protected:
  Pool() { EXPECT_EQ(sylvite_release_unused_device_allocations(nullptr), 0); }

  static uint64_t borrow(int64_t bytes, const sylvite_context_t *context = nullptr) {
    uint64_t address = 0;
    EXPECT_EQ(run([&](sylvite_rt_call *call) { return sylvite_rt_device_malloc(call, "t", bytes, &address); }, context),
              0);
    return address;
  }

  const CurrentContext primary;
};

TEST_F(Pool, NeverWaitsAsSizesGrowAndStreamsComeAndGo) {
  const Spy<&Driver::cuMemAllocFromPoolAsync> allocations;
  const Spy<&Driver::cuMemFreeAsync> frees;
  const Spy<&Driver::cuMemFree> waiting_frees;
  const Spy<&Driver::cuCtxSynchronize> waits;
  for (int i = 1; i <= 100; i++) {
    const TestStream stream;
    EXPECT_EQ(borrow(1000 * i, &stream.context) % 256, 0);
  }
  EXPECT_EQ(allocations.successful_calls(), 100);
  EXPECT_EQ(frees.successful_calls(), 100);
  EXPECT_EQ(waiting_frees.calls() + waits.calls(), 0);
}

TEST_F(Pool, IsEmptiedWhenMemoryRunsOut) {
  borrow(1000);
  Spy<&Driver::cuMemAlloc> allocations;
  const Spy<&Driver::cuMemPoolTrimTo> trims;
  allocations.fail_after(0, CUDA_ERROR_OUT_OF_MEMORY);
  Buffer<int> buffer(10);
  EXPECT_EQ(buffer.device_malloc(), 0);
  EXPECT_EQ(trims.successful_calls(), 1);

  uint64_t address = 0;
  EXPECT_TRUE(failed_with(
      run([&](sylvite_rt_call *call) { return sylvite_rt_device_malloc(call, "vast", int64_t{1} << 50, &address); }),
      sylvite_error_code_device_malloc_failed,
      "1125899906842624 bytes of device memory for vast: CUDA_ERROR_OUT_OF_MEMORY"));
}

int encode(CUtensorMap &map, uint64_t address, std::array<int64_t, 2> extents, std::array<int64_t, 2> strides) {
  const sylvite_rt_tensor_tile tile{"A", 2, 2, 128, {64, 8}};
  return run([&](sylvite_rt_call *call) {
    return sylvite_rt_encode_tensor_map(call, &map, &tile, address, extents.data(), strides.data());
  });
}

TEST(TensorMap, NamesTheRuleThatABufferBreaks) {
  constexpr int violated = sylvite_error_code_constraint_violated;
  CUtensorMap map{};
  EXPECT_TRUE(failed_with(encode(map, 4098, {64, 8}, {1, 64}), sylvite_error_code_unaligned_host_ptr,
                          "A is copied by TMA, which needs an address that is a multiple of 16"));
  EXPECT_TRUE(failed_with(encode(map, 4096, {64, 8}, {2, 128}), violated, "innermost stride of 1, but it is 2"));
  EXPECT_TRUE(
      failed_with(encode(map, 4096, {64, 8}, {1, 65}), violated, "stride in dimension 1 is 65 elements of 2 bytes"));
  EXPECT_TRUE(failed_with(encode(map, 4096, {64, 8}, {1, -64}), violated, "stride in dimension 1 is -64"));
  EXPECT_EQ(encode(map, 0, {0, 8}, {1, 0}), 0);
}

TEST(TensorMap, IsWhatTheDriverMakesOfTheShape) {
  const CurrentContext primary;
  Buffer<uint16_t> matrix(104, 50);
  ASSERT_EQ(matrix.device_malloc(), 0);
  const uint64_t address = matrix.raw_buffer()->device;
  CUtensorMap map{};
  sylvite_device_info_t device{};
  ASSERT_EQ(sylvite_get_device_info(nullptr, &device), 0);
  if (device.compute_capability < 90) {
    EXPECT_TRUE(failed_with(encode(map, address, {100, 50}, {1, 104}), sylvite_error_code_gpu_device_error,
                            "or its driver lacks"));
    return;
  }
  EXPECT_EQ(encode(map, address, {99, 1}, {1, 99}), 0) << sylvite_last_error();
  ASSERT_EQ(encode(map, address, {100, 50}, {1, 104}), 0) << sylvite_last_error();

  CUtensorMap expected{};
  const cuuint64_t sizes[] = {100, 50};
  const cuuint64_t pitch = 208;
  const cuuint32_t box[] = {64, 8};
  const cuuint32_t steps[] = {1, 1};
  ASSERT_EQ(driver().cuTensorMapEncodeTiled(&expected, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2,
                                            reinterpret_cast<void *>(address), sizes, &pitch, box, steps,
                                            CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                            CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
            CUDA_SUCCESS);
  EXPECT_THAT(map.opaque, testing::ElementsAreArray(expected.opaque));
}

} // namespace
} // namespace sylvite::test
