// Each fault, planted. Where a race is planted, the same kernel with its synchronization is clean.
#include "gpu.h"

namespace sylvite::test {
namespace {

using Faults = Simulated;

/// Two warps exchange words twice.
const TestKernel exchange{R"(
  xor.b32 %r1, %my_tile, 128;
  st.shared.b32 [%my_tile], %t;
  bar.sync 0; // publish
  ld.shared.b32 %r0, [%r1];
  bar.sync 0; // reuse
  st.shared.b32 [%my_tile], %r0;)",
                          64};

TEST_F(Faults, ARaceNamesKernelThreadsBufferAndLines) {
  EXPECT_EQ(exchange.fault(), "no fault");
  EXPECT_EQ(exchange.with("bar.sync 0; // reuse", "").fault(),
            join("CUDA_ERROR_LAUNCH_FAILED: kernel \"test\", block (0, 0, 0): shared-memory race (read after write): "
                 "thread (0, 0, 0) reads shared offset 128 (\"tile\"), which thread (32, 0, 0) wrote at ",
                 exchange.line_of("[%my_tile], %r0"), ", with no barrier between them\n  ",
                 exchange.line_of("ld.shared"), ": ld.shared.b32 %r0, [%r1];"));
}

TEST_F(Faults, ARaceIsFoundWhicheverWarpRunsFirst) {
  const TestKernel kernel{"st.shared.b32 [%my_tile], 0; bar.sync 0; setp.eq.u32 %p0, %t, 32; FIRST; SECOND;", 64};
  const std::string read = "ld.shared.b32 %r0, [%tile]", write = "st.shared.b32 [%tile], 1";
  auto race = [&](const std::string &by_thread_0, const std::string &by_thread_32) {
    return kernel.with("FIRST", "@%first " + by_thread_0).with("SECOND", "@%p0 " + by_thread_32).fault();
  };
  EXPECT_THAT(race(read, write), HasSubstr("shared-memory race"));
  EXPECT_THAT(race(write, read), HasSubstr("shared-memory race"));
  EXPECT_THAT(race(write, write), HasSubstr("shared-memory race (write after write)"));
  EXPECT_THAT(race("red.shared.add.u32 [%tile], 1", read), HasSubstr("shared-memory race"));
  EXPECT_THAT(race(read, "red.shared.add.u32 [%tile], 1"), HasSubstr("shared-memory race"));
  EXPECT_EQ(race(read, read), "no fault");
  EXPECT_EQ(race("red.shared.add.u32 [%tile], 1", "red.shared.add.u32 [%tile], 1"), "no fault");
}

TEST_F(Faults, LanesOfOneWarpRaceToo) {
  const TestKernel kernel{R"(
    xor.b32 %r1, %my_tile, 4;
    st.shared.b32 [%my_tile], %t;
    bar.warp.sync -1;
    ld.shared.b32 %r0, [%r1];
    bar.warp.sync 0xffffffff;
    st.shared.b32 [%my_tile], %r0;)"};
  EXPECT_EQ(kernel.fault(), "no fault");
  EXPECT_THAT(kernel.with("bar.warp.sync -1", "shfl.sync.idx.b32 %r0, %t, 0, 31, -1").fault(),
              HasSubstr("race (read after write): thread (0, 0, 0) reads shared offset 4"));
  EXPECT_THAT(kernel.with("bar.warp.sync 0xffffffff;", "").fault(),
              HasSubstr("race (write after read): thread (0, 0, 0) writes shared offset 0"));
  EXPECT_THAT(TestKernel{"st.shared.b32 [%tile], 5;"}.fault(), HasSubstr("race (write after write)"));
}

TEST_F(Faults, RacesAreByTheByte) {
  const TestKernel kernel{"add.u32 %r1, %tile, %t; st.shared.b8 [%r1], %t; ld.shared.u8 %r0, [%r1];"};
  EXPECT_EQ(kernel.fault(), "no fault");
  EXPECT_THAT(kernel.with("ld.shared.u8", "@%first ld.shared.u16").fault(),
              HasSubstr("reads shared offset 1 (\"tile\"), which thread (1, 0, 0) wrote"));
}

TEST_F(Faults, AnOldReaderIsRememberedBehindManyNewerOnes) {
  const TestKernel kernel{R"(
    @%first st.shared.b32 [%tile], 0;
    bar.sync 0;
    setp.eq.u32 %p0, %t, 63;
    @%p0 ld.shared.b32 %r0, [%tile];
    @!%low ret;
    mov.b32 %r1, 1000;
    again: ld.shared.b32 %r0, [%tile]; bar.warp.sync -1; sub.u32 %r1, %r1, 1; setp.ne.u32 %p1, %r1, 0; @%p1 bra again;
    @%first st.shared.b32 [%tile], 1;)",
                          64};
  EXPECT_EQ(kernel.with("@%p0 ld.shared.b32 %r0, [%tile];", "").fault(), "no fault");
  EXPECT_THAT(kernel.fault(), AllOf(HasSubstr("race (write after read)"), HasSubstr("thread (63, 0, 0) read")));
}

TEST_F(Faults, ANamedBarrierOrdersOnlyItsOwnThreads) {
  const TestKernel kernel{R"(
    shr.u32 %r2, %t, 6; add.u32 %r2, %r2, 1; xor.b32 %r1, %my_tile, 128;
    st.shared.b32 [%my_tile], 0; bar.sync 0;
    st.shared.b32 [%my_tile], %t;
    bar.sync %r2, 64;
    ld.shared.b32 %r0, [%r1];)",
                          128};
  EXPECT_EQ(kernel.fault(), "no fault");
  EXPECT_THAT(kernel.with("%my_tile, 128", "%my_tile, 256").fault(), HasSubstr("shared-memory race"));
  EXPECT_THAT((TestKernel{"bar.sync 1, 64;", 128}.fault()), HasSubstr("barrier 1 is shared by unrelated threads"));
}

TEST_F(Faults, AnAsyncCopyMustBeAwaitedByItsThreadAndThenPublished) {
  const TestKernel kernel{R"(
    cp.async.ca.shared.global [%my_tile], [%my_in], 4;
    cp.async.commit_group;
    cp.async.commit_group;
    cp.async.wait_group 1;
    bar.sync 0;
    xor.b32 %r1, %my_tile, 4; ld.shared.b32 %r0, [%r1];)"};
  EXPECT_EQ(kernel.fault(), "no fault");
  EXPECT_THAT(kernel.with("wait_group 1", "wait_group 2").fault(),
              AllOf(HasSubstr("read of an async copy that was not awaited: thread (0, 0, 0) reads shared offset 4"),
                    HasSubstr("thread (1, 0, 0) started at " + kernel.line_of("cp.async.ca"))));
  EXPECT_THAT(kernel.with("cp.async.wait_group", "@%first cp.async.wait_group").fault(), HasSubstr("not awaited"));
  EXPECT_THAT(kernel.with("bar.sync 0;", "").fault(), HasSubstr("with no barrier after its wait"));
  EXPECT_THAT(kernel.with("cp.async.wait_group 1", "st.shared.b32 [%my_tile], 0").fault(),
              HasSubstr("write of an async copy that was not awaited"));
}

TEST_F(Faults, UnwrittenSharedMemory) {
  EXPECT_THAT(TestKernel{"st.shared.b16 [%my_tile], %h0; ld.shared.b32 %r0, [%my_tile];"}.fault(),
              HasSubstr("read of unwritten shared memory: thread (0, 0, 0) reads shared offset 2 (\"tile\")"));
  EXPECT_THAT(TestKernel{"red.shared.add.u32 [%tile], 1;"}.fault(), HasSubstr("read of unwritten shared memory"));
  TestKernel after_another_block{R"(
    mov.u32 %r1, %ctaid.x; setp.ne.u32 %p0, %r1, 1;
    @%p0 st.shared.b32 [%my_tile], 0;
    ld.shared.b32 %r0, [%my_tile];)"};
  after_another_block.blocks = 3;
  EXPECT_THAT(after_another_block.fault(), HasSubstr("block (1, 0, 0): read of unwritten shared memory"));
}

TEST_F(Faults, OutOfBounds) {
  auto fault = [](const char *body) {
    return TestKernel{.body = body, .declarations = ".const .align 4 .b8 taps[16], more[16];"}.fault();
  };
  EXPECT_THAT(fault("st.global.b32 [%my_out+4], 0;"),
              AllOf(HasSubstr("CUDA_ERROR_ILLEGAL_ADDRESS"),
                    HasSubstr("out-of-bounds access: thread (31, 0, 0) accesses 4 bytes at offset 128 of \"out\""),
                    HasSubstr("which has 128 bytes")));
  EXPECT_THAT(fault("ld.b32 %r0, [%in+-4];"), HasSubstr("at offset -4 of \"in\""));
  EXPECT_THAT(fault("ld.global.b32 %r0, [0];"), HasSubstr("address 0x0, which is in no live allocation"));
  EXPECT_THAT(fault("st.shared.b32 [%tile+1024], 0;"), HasSubstr("at offset 1024 of shared memory"));
  EXPECT_THAT(fault("st.shared.b32 [%tile+-4], 0;"), HasSubstr("at offset -4 of shared memory"));
  EXPECT_THAT(fault(".local .b32 depot[2]; st.local.b32 [depot+8], 0;"), HasSubstr("at offset 8 of local memory"));
  EXPECT_THAT(fault("ld.const.b32 %r0, [taps+16];"), HasSubstr("at offset 16 of \"taps\""));
  EXPECT_THAT(fault("ld.param.b32 %r0, [map+128];"), HasSubstr("of the kernel's parameters"));
  EXPECT_THAT(fault("cp.async.ca.shared.global [%my_tile], [%my_out+4], 4;"), HasSubstr("offset 128 of \"out\""));
  EXPECT_THAT(fault("st.b32 [%map], 0;"), HasSubstr("write to read-only memory"));
}

TEST_F(Faults, Misaligned) {
  EXPECT_THAT(TestKernel{"ld.global.v2.b32 {%r0, %r1}, [%my_in];"}.fault(),
              AllOf(HasSubstr("CUDA_ERROR_MISALIGNED_ADDRESS"),
                    HasSubstr("misaligned access: thread (1, 0, 0) accesses 8 bytes at offset 4 of \"in\"")));
  EXPECT_THAT(TestKernel{"st.shared.b32 [%my_tile+2], 0;"}.fault(),
              AllOf(HasSubstr("misaligned access"), HasSubstr("\"tile\""), HasSubstr("aligned to 4 bytes")));
  EXPECT_THAT(TestKernel{"@%first cp.async.cg.shared.global [%tile], [%in+8], 16;"}.fault(),
              HasSubstr("aligned to 16 bytes"));
}

TEST_F(Faults, ABarrierThatNotAllThreadsReach) {
  const std::string not_reached = "a barrier is not reached by all threads";
  const TestKernel guarded{"@%low bar.sync 0;", 64};
  EXPECT_THAT(guarded.fault(),
              AllOf(HasSubstr(not_reached + ": thread (0, 0, 0) waits at barrier 0, but thread (32, 0, 0) has exited"),
                    HasSubstr(guarded.line_of("bar.sync"))));
  EXPECT_THAT(TestKernel{"@%first ret; bar.sync 0;"}.fault(), HasSubstr(not_reached));
  const TestKernel split{"@%low bar.sync 0;\n@!%low bar.sync 0;", 64};
  EXPECT_THAT(split.fault(), AllOf(HasSubstr(not_reached), HasSubstr("is at another")));
  EXPECT_EQ(split.with("bar.", "barrier.").with("bar.", "barrier.").fault(), "no fault");
  EXPECT_THAT(TestKernel{"bar.sync 1, 48;"}.fault(), HasSubstr("must be a multiple of 32"));
}

TEST_F(Faults, Deadlocks) {
  const TestKernel crossed{"@%low bar.sync 1, 64;\n@!%low bar.sync 2, 64;", 64};
  EXPECT_THAT(crossed.fault(), HasSubstr("deadlock: no thread can go on; thread (0, 0, 0) and 31 more wait at " +
                                         crossed.line_of("bar.sync 1")));
  EXPECT_THAT(TestKernel{"@%first bar.sync 0; @!%first shfl.sync.idx.b32 %r0, %t, 0, 31, -1;"}.fault(),
              HasSubstr("deadlock"));
  EXPECT_THAT(
      (TestKernel{"spin: ld.volatile.global.b32 %r0, [%in]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;", 1}.fault()),
      HasSubstr("deadlock"));
  EXPECT_THAT(TestKernel{R"(
    @%first mbarrier.init.shared.b64 [%tile], 33;
    bar.sync 0;
    mbarrier.arrive.shared.b64 _, [%tile];
    wait: mbarrier.try_wait.parity.shared.b64 %p0, [%tile], 0; @!%p0 bra wait;)"}
                  .fault(),
              AllOf(HasSubstr("deadlock"), HasSubstr("is in phase 0 and lacks 1 of 33 arrivals")));
}

TEST_F(Faults, MbarrierMisuse) {
  EXPECT_THAT(TestKernel{"mbarrier.arrive.shared.b64 _, [%tile];"}.fault(),
              HasSubstr("use of an mbarrier that is not initialized"));
  EXPECT_THAT(
      TestKernel{"@%first mbarrier.init.shared.b64 [%tile], 32; mbarrier.arrive.shared.b64 _, [%tile];"}.fault(),
      HasSubstr("shared-memory race"));
  EXPECT_THAT((TestKernel{"mbarrier.init.shared.b64 [%tile], 1; mbarrier.arrive.shared.b64 _, [%tile], 2;", 1}.fault()),
              HasSubstr("too many arrivals"));
}

TEST_F(Faults, ALaunchPastTheLimits) {
  TestKernel kernel{"", 1025};
  EXPECT_THAT(kernel.fault(), HasSubstr("kernel \"test\" is launched past the device's limits: the block is (1025, 1, "
                                        "1), but x must be from 1 to 1024"));
  kernel.threads = 32;
  kernel.blocks = 0;
  EXPECT_THAT(kernel.fault(), HasSubstr("the grid is (0, 1, 1)"));
  kernel.blocks = 1;
  kernel.shared_bytes = 49153;
  EXPECT_THAT(kernel.fault(), HasSubstr("49153 bytes of dynamic shared memory, but may have 49152"));

  const LoadedPtx loaded(ptx_header + ".entry test() .maxntid 64 { ret; }");
  auto launch = [&](unsigned grid_y, unsigned threads, unsigned shared_bytes) {
    return cuLaunchKernel(loaded.function(), 1, grid_y, 1, threads, 1, 1, shared_bytes, nullptr, nullptr, nullptr);
  };
  EXPECT_EQ(launch(65536, 1, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch(1, 65, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_THAT(sylvite_sim_last_error(), HasSubstr("a block has 65 threads, but at most 64"));
  const auto opt_in = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  EXPECT_EQ(cuFuncSetAttribute(loaded.function(), opt_in, 232449), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuFuncSetAttribute(loaded.function(), opt_in, 232448), CUDA_SUCCESS);
  EXPECT_EQ(launch(1, 64, 232448), CUDA_SUCCESS);
}

TEST_F(Faults, AFaultLeavesLaterLaunchesAlone) {
  EXPECT_THAT(TestKernel{"trap;"}.fault(), HasSubstr("thread (0, 0, 0) executed a trap"));
  EXPECT_EQ(TestKernel{"st.global.b32 [%my_out], %t;"}.run(), iota(32));
  EXPECT_STREQ(sylvite_sim_last_error(), "");
}

TEST_F(Faults, FreshRegistersAndLocalMemoryArePoisoned) {
  EXPECT_THAT(TestKernel{"st.global.b32 [%my_out], %r0;"}.run(), Each(0xfff7ffa5));
  EXPECT_THAT(TestKernel{".local .b32 x; ld.local.b32 %r0, [x]; st.global.b32 [%my_out], %r0;"}.run(),
              Each(0xfff7ffa5));
}

} // namespace
} // namespace sylvite::test
