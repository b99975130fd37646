// An output that is used after a graph has been replayed has that replay's result, though nobody told the runtime.
#include "runtime/harness.h"
#include "support/device.h"

namespace sylvite::test {
namespace {

class Replays : public testing::Test {
protected:
  Replays() {
    EXPECT_EQ(add(module, in.fill(0), out, 0, &stream.context), 0);
    EXPECT_EQ(out.fill(-1).keep_on_device(), 0);
    EXPECT_EQ(delay.device_malloc(), 0);
  }
  ~Replays() override {
    EXPECT_EQ(driver().cuStreamSynchronize(stream.handle), CUDA_SUCCESS);
    EXPECT_EQ(DRIVER_FUNCTION(cuGraphExecDestroy)(executable), CUDA_SUCCESS);
  }

  /// Captures a slow kernel, which a read that did not wait would overtake, and then `calls`.
  void capture(const std::function<int()> &calls) {
    const auto dawdle = [&](sylvite_rt_call *call) {
      int turns = on_simulator() ? 10 : 20000;
      void *arguments[] = {&delay.raw_buffer()->device, &turns};
      return sylvite_rt_launch(call, &module, slow_kernel, 1, 1, 1, 32, 1, 1, 0, arguments);
    };
    CUgraph graph = nullptr;
    ASSERT_EQ(DRIVER_FUNCTION(cuStreamBeginCapture)(stream.handle, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    EXPECT_EQ(run(dawdle, &stream.context), 0);
    EXPECT_EQ(calls(), 0) << sylvite_last_error();
    ASSERT_EQ(DRIVER_FUNCTION(cuStreamEndCapture)(stream.handle, &graph), CUDA_SUCCESS);
    ASSERT_EQ(DRIVER_FUNCTION(cuGraphInstantiate)(&executable, graph, 0), CUDA_SUCCESS);
    ASSERT_EQ(DRIVER_FUNCTION(cuGraphDestroy)(graph), CUDA_SUCCESS);
  }

  void replay_with(int value) {
    ASSERT_EQ(in.fill(value).keep_on_device(), 0);
    ASSERT_EQ(DRIVER_FUNCTION(cuGraphLaunch)(executable, stream.handle), CUDA_SUCCESS);
  }

  const CurrentContext primary;
  const TestStream stream;
  TestModule module;
  Buffer<int> in{32}, out{32}, delay{nullptr, 32};
  CUgraphExec executable = nullptr;
};

TEST_F(Replays, EveryKindOfReadGetsTheLatest) {
  capture([&] {
    TRY(add(module, in, out, 2, &stream.context));
    return add_in_two_steps(module, out, out, 3, &stream.context);
  });
  const std::function<int()> reads[] = {
      [&] { return out(3); },
      [&] { return out(3); },
      [&] {
        Buffer<int> next(32);
        EXPECT_EQ(add(module, out, next, 0, &stream.context), 0);
        return next(3);
      },
      [&] { return std::as_const(out)(3); },
      [&] { return out.cropped(0, 3, 1).copy()(3); },
      [&] { return out.device_dirty() ? out(3) : -1; },
      [&] { return out.data()[3]; },
      [&] { return out.device_free() == 0 ? out(3) : -1; },
  };
  int value = 0;
  for (const auto &read : reads) {
    replay_with(value += 10);
    EXPECT_EQ(read(), value + 5);
  }
}

TEST_F(Replays, AreCopiedBackOnceEachAndLeaveLaterWritesAlone) {
  capture([&] { return add(module, in, out, 1, &stream.context); });
  const Spy<&Driver::cuMemcpyDtoHAsync> downloads;
  for (int round = 1; round < 3; round++) {
    replay_with(round);
    for (int i = 0; i < 32; i++) {
      EXPECT_EQ(out(i)++, round + 1);
    }
    EXPECT_TRUE(out.all_equal(round + 2));
    EXPECT_EQ(downloads.calls(), round);
  }
}

TEST_F(Replays, OfACropKeepWhatTheHostWroteBesideIt) {
  capture([&] { return add(module, in.cropped(0, 8, 8), out.cropped(0, 8, 8), 1, &stream.context); });
  out.fill(100);
  replay_with(1);
  EXPECT_TRUE(out.cropped(0, 8, 8).all_equal(2));
  EXPECT_TRUE(out.cropped(0, 0, 8).all_equal(100) && out.cropped(0, 16, 16).all_equal(100));
}

} // namespace
} // namespace sylvite::test
