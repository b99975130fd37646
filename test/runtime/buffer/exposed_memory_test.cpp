// Host memory that the program can point to gets each result, and nothing drops a result that only the GPU has.
#include "runtime/buffer/allocation.h"
#include "runtime/harness.h"

#include <optional>
#include <thread>

namespace sylvite::test {
namespace {

using testing::Each;

class ExposedMemory : public testing::Test {
protected:
  int transfers() const { return uploads.calls() + downloads.calls(); }

  TestModule module;
  Spy<&Driver::cuMemcpyHtoDAsync> uploads;
  Spy<&Driver::cuMemcpyDtoHAsync> downloads;
  std::vector<int> mine = std::vector<int>(64);
  Buffer<int> wrapped{mine.data(), 64};
  Buffer<int> ones = Buffer<int>(64).fill(1);
  Buffer<int> out{64};
};

TEST_F(ExposedMemory, HasTheResultWhenTheCallReturnsAndALaterWriteIsSeen) {
  Buffer<int> owned(64);
  for (auto [buffer, pointer] : {std::pair(wrapped, mine.data()), std::pair(owned, owned.data())}) {
    for (int round = 1; round < 3; round++) {
      ASSERT_EQ(add(module, ones, buffer, round), 0);
      EXPECT_EQ(pointer[63], 1 + round);
      pointer[63] = 100;
      ASSERT_EQ(add(module, buffer, buffer, round), 0);
      EXPECT_EQ(pointer[63], 100 + round);
      buffer.set_host_dirty(); // It promises nothing about the next round.
    }
  }
}

TEST_F(ExposedMemory, APointerToConstGetsResultsAndCausesNoUploads) {
  const int *pointer = out.as_const().data();
  ASSERT_EQ(add(module, ones, out, 1), 0);
  EXPECT_EQ(pointer[5], 2);
  const int before = transfers();
  ASSERT_EQ(add(module, out, ones, 1), 0);
  EXPECT_EQ(transfers(), before);
  ASSERT_EQ(add(module, out, out, 2), 0);
  EXPECT_EQ(pointer[5], 4);
}

TEST_F(ExposedMemory, ThreadsFillTheirOwnCropsInPlace) {
  std::vector<std::jthread> threads(4);
  for (int id = 0; id < 4; id++) {
    threads[id] = std::jthread([&, id] {
      Buffer<int> part = wrapped.cropped(0, 16 * id, 16);
      for (int round = 0; round < 50; round++) {
        std::fill_n(&mine[16 * id], 16, round);
        EXPECT_EQ(add(module, part, part, id), 0);
        EXPECT_EQ(mine[16 * id + 15], round + id);
      }
    });
  }
}

TEST_F(ExposedMemory, StagesOnBothSidesTakeTurns) {
  const auto pipeline = [&](sylvite_rt_call *call) {
    uint64_t device = 0;
    void *host = nullptr;
    for (int turn = 0; turn < 2; turn++) {
      TRY(sylvite_rt_device_address(call, wrapped, "out", sylvite_rt_read_write, &device));
      TRY(launch_add(call, module, device, device, 64, 1));
      TRY(sylvite_rt_host_address(call, wrapped, "out", sylvite_rt_read_write, &host));
      static_cast<int *>(host)[0] *= 10;
    }
    return 0;
  };
  ASSERT_EQ(run(pipeline), 0);
  EXPECT_EQ(mine[0], 110);
  EXPECT_EQ(transfers(), 4);
}

TEST_F(ExposedMemory, MovesBetweenContexts) {
  const TestContext other;
  ASSERT_EQ(add(module, wrapped, out, 1), 0);
  mine.assign(64, 7);
  {
    const CurrentContext current(other.handle);
    ASSERT_EQ(add(module, wrapped, wrapped, 1), 0);
    EXPECT_THAT(mine, Each(8));
    mine.assign(64, 20);
    ASSERT_EQ(wrapped.keep_on_device(), 0);
  }
  ASSERT_EQ(add(module, wrapped, out, 1), 0);
  EXPECT_TRUE(out.all_equal(21));
}

TEST_F(ExposedMemory, AFailedCopyBackFailsTheCall) {
  downloads.fail_after(0, CUDA_ERROR_UNKNOWN);
  EXPECT_TRUE(failed_with(add(module, ones, wrapped, 1), sylvite_error_code_copy_to_host_failed, "copy back out"));
}

TEST_F(ExposedMemory, AViewCostsNothingOnceItHasGone) {
  int *pointer = reinterpret_cast<int *>(out.raw_buffer()->host);
  std::optional<runtime::HostView> view(out);
  ASSERT_EQ(add(module, ones, out, 1), 0);
  EXPECT_EQ(pointer[0], 2);
  pointer[0] = 50;
  view.reset();
  ASSERT_EQ(add(module, out, out, 1), 0);
  const int before = transfers();
  ASSERT_EQ(add(module, out, out, 1), 0);
  EXPECT_EQ(transfers(), before);
  EXPECT_EQ(out(0), 52);
}

TEST_F(ExposedMemory, CanBeKeptOnTheDevice) {
  ASSERT_EQ(ones.keep_on_device(), 0);
  for (const bool by_copying : {false, true}) {
    mine.assign(64, 3);
    ASSERT_EQ(by_copying ? wrapped.copy_to_device() : wrapped.keep_on_device(), 0);
    const int before = transfers();
    {
      const Spy<&Driver::cuStreamSynchronize> waits;
      ASSERT_EQ(add(module, wrapped, wrapped, 1), 0);
      ASSERT_EQ(add(module, wrapped, wrapped, 1), 0);
      EXPECT_EQ(transfers() + waits.calls(), before);
    }
    EXPECT_THAT(mine, Each(3));
    ASSERT_EQ(wrapped.keep_on_device(false), 0);
    EXPECT_THAT(mine, Each(5));
    ASSERT_EQ(add(module, ones, wrapped, 8), 0);
    EXPECT_THAT(mine, Each(9));
  }
}

TEST_F(ExposedMemory, NothingDropsTheOnlyCopy) {
  const std::function<void()> actions[] = {
      [&] { EXPECT_EQ(out.device_free(), 0); },
      [&] { EXPECT_EQ(out.cropped(0, 0, 1).device_free(), 0); },
      [&] { out.set_host_dirty(); },
      [&] { out.raw_buffer()->set_host_dirty(); },
      [&] { out.raw_buffer()->flags |= sylvite_buffer_flag_host_dirty; },
  };
  int amount = 0;
  for (const auto &action : actions) {
    ASSERT_EQ(add(module, ones, out, ++amount), 0);
    action();
    ASSERT_EQ(add(module, out, wrapped, 0), 0);
    EXPECT_THAT(mine, Each(1 + amount));
  }
  ASSERT_EQ(add(module, ones, out, 30), 0);
  downloads.fail_after(0, CUDA_ERROR_UNKNOWN);
  const sylvite_context_t quiet = quiet_context();
  EXPECT_EQ(out.device_free(&quiet), sylvite_error_code_copy_to_host_failed);
  EXPECT_TRUE(out.all_equal(31));
}

TEST_F(ExposedMemory, AWriteThatCompetesWithAResultIsRefused) {
  ASSERT_EQ(wrapped.keep_on_device(), 0);
  ASSERT_EQ(add(module, ones, wrapped, 1), 0);
  mine.assign(64, 40);
  EXPECT_TRUE(throws([&] { wrapped.set_host_dirty(); }, sylvite_error_code_host_and_device_dirty, "copy_to_host()"));
  EXPECT_THAT(mine, Each(40));
  wrapped.set_device_dirty(false);
  wrapped.set_host_dirty();
  ASSERT_EQ(add(module, wrapped, wrapped, 1), 0);
  ASSERT_EQ(wrapped.device_free(), 0);
  EXPECT_THAT(mine, Each(41));
}

TEST_F(ExposedMemory, CanFillDeviceMemoryThatWasJustWrapped) {
  ASSERT_EQ(out.device_malloc(), 0);
  mine.assign(64, 6);
  ASSERT_EQ(wrapped.device_wrap_native(nullptr, out.raw_buffer()->device), 0);
  wrapped.set_host_dirty();
  ASSERT_EQ(add(module, wrapped, wrapped, 1), 0);
  ASSERT_EQ(wrapped.device_detach_native(), 0);
  EXPECT_THAT(mine, Each(7));
}

} // namespace
} // namespace sylvite::test
