// Buffers stay coherent between host and device, and move no more often than they must.
#include "runtime/harness.h"

#include <numeric>

extern "C" void describe_from_c(sylvite_buffer_t *buffer, sylvite_dimension_t *dimension, int *data, int count);

namespace sylvite::test {
namespace {

class Coherence : public testing::Test {
protected:
  TestModule module;
  Spy<&Driver::cuMemcpyHtoDAsync> uploads;
  Spy<&Driver::cuMemcpyDtoHAsync> downloads;
  sylvite_context_t quiet = quiet_context();
  Buffer<int> in = ramp(100);
  Buffer<int> out{100};
};

TEST_F(Coherence, EachSideIsCopiedOnceWhenNeeded) {
  ASSERT_EQ(add(module, in, out, 1), 0);
  ASSERT_EQ(add(module, in, out, 2), 0);
  EXPECT_TRUE(out.device_dirty() && !in.host_dirty() && in.has_device_allocation());
  EXPECT_EQ(downloads.calls(), 0);
  EXPECT_TRUE(is_ramp(out, 2));
  EXPECT_TRUE(is_ramp(in, 0));
  in.for_each_value([](int) {});
  ASSERT_EQ(add(module, in, out, 3), 0);
  EXPECT_EQ(uploads.calls(), 1);
  EXPECT_EQ(downloads.calls(), 1);
}

TEST_F(Coherence, EveryKindOfHostWriteIsSeen) {
  const std::function<void(int)> writes[] = {
      [&](int value) { in(7) = value; },
      [&](int value) { in.fill(value); },
      [&](int value) { in.cropped(0, 5, 5).fill(value); },
      [&](int value) { in.for_each_value([&](int &element) { element = value; }); },
      [&](int value) { in.copy_from(Buffer<int>(10).fill(value)); },
      [&](int value) { add_on_host(Buffer<int>(100).fill(0), in, value); },
  };
  int value = 1000;
  for (const auto &write : writes) {
    ASSERT_EQ(add(module, in, out, 0), 0);
    write(++value);
    ASSERT_EQ(add(module, in, out, 0), 0);
    EXPECT_EQ(out(7), value);
  }
}

TEST_F(Coherence, WrappedAndEscapedMemoryIsUploadedAtEveryCall) {
  int array[100] = {};
  for (const auto &[buffer, pointer] : {std::pair(Buffer<int>(array), &array[0]), std::pair(in, in.data())}) {
    for (int round = 0; round < 3; round++) {
      std::iota(pointer, pointer + 100, round);
      ASSERT_EQ(add(module, buffer.alias(), out, 0), 0);
      EXPECT_TRUE(is_ramp(out, round));
    }
  }
}

TEST_F(Coherence, EscapedMemoryIsUploadedOnlyOnceACall) {
  in.data();
  uint64_t address = 0;
  ASSERT_EQ(run([&](sylvite_rt_call *call) {
              TRY(sylvite_rt_device_address(call, in, "in", sylvite_rt_read, &address));
              return sylvite_rt_device_address(call, in, "in", sylvite_rt_read, &address);
            }),
            0);
  EXPECT_EQ(uploads.calls(), 1);
  EXPECT_EQ(address, in.raw_buffer()->device);
}

TEST_F(Coherence, TheUserCanTakeOver) {
  int *pointer = in.data();
  ASSERT_EQ(in.copy_to_device(), 0);
  ASSERT_EQ(add(module, in, out, 0), 0);
  EXPECT_EQ(uploads.calls(), 1);

  pointer[0] = 42;
  in.set_host_dirty();
  ASSERT_EQ(add(module, in, out, 0), 0);
  ASSERT_EQ(add(module, in, out, 0), 0);
  EXPECT_EQ(out(0), 42);
  EXPECT_EQ(uploads.calls(), 2);

  in.data()[0] = 43;
  ASSERT_EQ(add(module, in, out, 0), 0);
  EXPECT_EQ(out(0), 43);

  pointer[0] = 44;
  in.raw_buffer()->flags |= sylvite_buffer_flag_host_dirty;
  ASSERT_EQ(add(module, in, out, 0), 0);
  EXPECT_EQ(out(0), 44);
}

TEST_F(Coherence, CropsShareOneAllocation) {
  out.fill(-1);
  Buffer<int> middle = out.cropped(0, 40, 20);
  Buffer<int> end = out.cropped(0, 90, 10);
  ASSERT_EQ(add(module, in.cropped(0, 40, 20), middle, 5), 0);
  EXPECT_EQ(end.raw_buffer()->device, out.raw_buffer()->device + 360);
  ASSERT_EQ(add_on_host(in.cropped(0, 90, 10), end, 7), 0);
  EXPECT_TRUE(is_ramp(middle, 5));
  EXPECT_TRUE(is_ramp(end, 7));
  EXPECT_TRUE(out.cropped(0, 0, 40).all_equal(-1) && out.cropped(0, 60, 30).all_equal(-1));
}

TEST_F(Coherence, APipelineCanRunInPlace) {
  ASSERT_EQ(add(module, in, in, 1), 0);
  ASSERT_EQ(add_on_host(in, in, 1), 0);
  EXPECT_TRUE(is_ramp(in, 2));
}

TEST_F(Coherence, BytesBetweenWrappedElementsAreLeftAlone) {
  int memory[3][4][8];
  std::iota(&memory[0][0][0], &memory[0][0][0] + 96, 0);
  // Columns 2 to 4 of rows 2 and 1, in that order, of each plane.
  Buffer<int> window(&memory[0][2][2], {{0, 3, 1}, {0, 2, -8}, {0, 3, 32}});
  Buffer<int> row = window.sliced(2, 1).sliced(1, 1);
  ASSERT_EQ(add(module, row, row, 1000), 0);
  memory[1][1][5] = memory[1][3][2] = -1;
  ASSERT_EQ(window.copy_to_host(), 0);
  for (int i = 0; i < 96; i++) {
    const int expected = i >= 42 && i < 45 ? i + 1000 : i == 45 || i == 58 ? -1 : i;
    EXPECT_EQ(memory[i / 32][i / 8 % 4][i % 8], expected);
  }
}

TEST_F(Coherence, AFailedCallLeavesItsOutputAsItWas) {
  const auto fail_after_asking = [&](bool on_device) {
    return run([&](sylvite_rt_call *call) {
      uint64_t device = 0;
      void *host = nullptr;
      TRY(on_device ? sylvite_rt_device_address(call, out, "out", sylvite_rt_overwrite, &device)
                    : sylvite_rt_host_address(call, out, "out", sylvite_rt_overwrite, &host));
      return sylvite_rt_fail(call, -1, "late");
    });
  };
  out.fill(9);
  EXPECT_EQ(fail_after_asking(true), -1);
  EXPECT_TRUE(out.all_equal(9));
  ASSERT_EQ(add(module, in, out, 4), 0);
  EXPECT_EQ(fail_after_asking(false), -1);
  EXPECT_TRUE(is_ramp(out, 4));
}

TEST_F(Coherence, WrappedDeviceMemoryIsUsedAndNeverFreed) {
  ASSERT_EQ(in.copy_to_device(), 0);
  const uint64_t shifted = in.raw_buffer()->device + 4;
  const Spy<&Driver::cuMemFree> frees;
  Buffer<int> result = out.cropped(0, 0, 99);
  {
    Buffer<int> device_only(nullptr, 99);
    ASSERT_EQ(device_only.device_wrap_native(sylvite_cuda_device_interface(), shifted), 0);
    ASSERT_EQ(add(module, device_only.cropped(0, 9, 90), result.cropped(0, 9, 90), 0), 0);
    EXPECT_TRUE(is_ramp(result.cropped(0, 9, 90), 1));
    EXPECT_TRUE(throws([&] { device_only(0); }, sylvite_error_code_host_is_null, "only device memory"));
    EXPECT_TRUE(failed_with(add_on_host(device_only, result, 0), sylvite_error_code_host_is_null,
                            "needs in, but it has only device"));
    EXPECT_TRUE(failed_with(device_only.device_wrap_native(nullptr, shifted, &quiet),
                            sylvite_error_code_device_wrap_native_failed, "already has device memory"));

    Buffer<int> mirrored(99);
    ASSERT_EQ(mirrored.device_wrap_native(nullptr, shifted), 0);
    EXPECT_TRUE(is_ramp(mirrored, 1));
    ASSERT_EQ(mirrored.device_detach_native(), 0);
    EXPECT_FALSE(mirrored.has_device_allocation());

    mirrored = Buffer<int>(99);
    mirrored.raw_buffer()->device = shifted;
    ASSERT_EQ(add(module, mirrored, result, 1), 0);
    EXPECT_TRUE(is_ramp(result, 2));
  }
  EXPECT_EQ(frees.calls(), 0);
  EXPECT_TRUE(
      failed_with(in.device_detach_native(&quiet), sylvite_error_code_device_detach_native_failed, "not wrapped"));
  EXPECT_TRUE(failed_with(ramp(9).cropped(0, 1, 2).device_wrap_native(nullptr, shifted, &quiet),
                          sylvite_error_code_device_wrap_native_failed, "A crop cannot wrap"));
}

TEST_F(Coherence, DeviceMemoryIsFreedOnce) {
  const Spy<&Driver::cuMemFree> frees;
  {
    Buffer<int> device_only(nullptr, 100);
    ASSERT_EQ(device_only.device_malloc(), 0);
    Buffer<int> view = device_only;
    ASSERT_EQ(add(module, in, device_only, 1), 0);
    ASSERT_EQ(add(module, device_only, out, 1), 0);
    EXPECT_TRUE(is_ramp(out, 2));
    // The other view has no host copy to fall back on.
    EXPECT_TRUE(failed_with(sylvite_device_free(&quiet, view), sylvite_error_code_device_free_failed, "Other views"));
    ASSERT_EQ(device_only.device_free(), 0);
    EXPECT_FALSE(device_only.has_device_allocation());
    EXPECT_EQ(frees.calls(), 0);
    ASSERT_EQ(add(module, view, out, 1), 0);
  }
  EXPECT_EQ(frees.calls(), 1);
  ASSERT_EQ(out.device_free(), 0);
  in.reset();
  EXPECT_EQ(frees.successful_calls(), 3);
  EXPECT_TRUE(is_ramp(out, 2));
}

TEST_F(Coherence, ABareDescriptorObeysItsFlags) {
  int source[4] = {1, 2, 3, 4};
  int result[4] = {};
  sylvite_dimension_t shape;
  sylvite_buffer_t bare_in;
  sylvite_buffer_t bare_out;
  describe_from_c(&bare_in, &shape, source, 4);
  describe_from_c(&bare_out, &shape, result, 4);
  const auto last_result = [&] {
    EXPECT_EQ(add(module, &bare_in, &bare_out, 10), 0);
    EXPECT_EQ(bare_out.flags, sylvite_buffer_flag_device_dirty);
    EXPECT_EQ(sylvite_copy_to_host(nullptr, &bare_out), 0);
    EXPECT_EQ(bare_in.flags | bare_out.flags, 0);
    return result[3];
  };
  EXPECT_EQ(last_result(), 14);
  source[3] = 5;
  EXPECT_EQ(last_result(), 14);
  bare_in.flags = sylvite_buffer_flag_host_dirty;
  EXPECT_EQ(last_result(), 15);

  ASSERT_EQ(add_on_host(&bare_out, &bare_in, 0), 0);
  EXPECT_EQ(last_result(), 25);

  bare_in.flags = sylvite_buffer_flag_host_dirty | sylvite_buffer_flag_device_dirty;
  EXPECT_TRUE(
      failed_with(add(module, &bare_in, &bare_out, 0), sylvite_error_code_host_and_device_dirty, "are set on in"));

  const Spy<&Driver::cuMemFree> frees;
  EXPECT_EQ(sylvite_device_free(nullptr, &bare_in), 0);
  EXPECT_EQ(sylvite_device_free(nullptr, &bare_out), 0);
  EXPECT_EQ(frees.successful_calls(), 2);
  EXPECT_EQ(bare_in.device, 0);
  EXPECT_TRUE(failed_with(sylvite_device_free(&quiet, nullptr), sylvite_error_code_buffer_is_null, "is null"));
}

TEST_F(Coherence, ATemporaryPassesBetweenBothSides) {
  const auto pipeline = [&](sylvite_rt_call *call) {
    sylvite_buffer_t temporary;
    void *host = nullptr;
    uint64_t device = 0;
    TRY(sylvite_rt_buffer_malloc(call, "t", 400, &temporary));
    TRY(sylvite_rt_host_address(call, &temporary, "t", sylvite_rt_overwrite, &host));
    std::iota(static_cast<int *>(host), static_cast<int *>(host) + 100, 0);
    TRY(sylvite_rt_device_address(call, &temporary, "t", sylvite_rt_read_write, &device));
    TRY(launch_add(call, module, device, device, 100, 6));
    TRY(sylvite_rt_host_address(call, &temporary, "t", sylvite_rt_read, &host));
    out.copy_from(Buffer<int>(static_cast<int *>(host), 100));
    sylvite_rt_buffer_free(call, &temporary);
    return 0;
  };
  ASSERT_EQ(run(pipeline), 0);
  EXPECT_TRUE(is_ramp(out, 6));
  EXPECT_EQ(uploads.calls() + downloads.calls(), 2);
}

} // namespace
} // namespace sylvite::test
