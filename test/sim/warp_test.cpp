// Control flow, calls, and what the threads of a warp or block do together.
#include "gpu.h"

namespace sylvite::test {
namespace {

using Warps = Portable;
using FairWarps = Simulated;

/// Runs code that leaves each thread's result in %r0.
Words results_of(const std::string &code, unsigned threads = 32) {
  return TestKernel{code + "; st.global.b32 [%my_out], %r0;", threads}.run();
}

TEST_F(Warps, Shuffles) {
  EXPECT_EQ(results_of("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1"), tabulate(32, [](uint32_t t) { return t ^ 5; }));
  EXPECT_EQ(results_of("shfl.sync.up.b32 %r0, %t, 3, 0x1800, -1"),
            tabulate(32, [](uint32_t t) { return t % 8 < 3 ? t : t - 3; }));
  EXPECT_EQ(results_of("shfl.sync.down.b32 %r0|%p0, %t, 3, 0x101f, -1; @!%p0 mov.b32 %r0, 99"),
            tabulate(32, [](uint32_t t) { return t % 16 < 13 ? t + 3 : 99; }));
  EXPECT_EQ(results_of("mov.b32 %r0, %t; shfl.sync.idx.b32 %r0, %r0, 9, 0x181f, -1"),
            tabulate(32, [](uint32_t t) { return t / 8 * 8 + 1; }));
}

TEST_F(Warps, VotesAndReductions) {
  EXPECT_THAT(results_of("setp.lt.u32 %p0, %t, 4; vote.sync.ballot.b32 %r0, !%p0, -1"), Each(0xfffffff0));
  EXPECT_THAT(results_of("vote.sync.any.pred %p0, %first, -1; selp.b32 %r0, 1, 0, %p0"), Each(1));
  EXPECT_THAT(results_of("vote.sync.all.pred %p0, %first, -1; selp.b32 %r0, 1, 0, %p0"), Each(0));
  EXPECT_THAT(results_of("redux.sync.add.u32 %r0, %t, -1"), Each(496));
  EXPECT_THAT(results_of("sub.s32 %r1, %t, 3; redux.sync.min.s32 %r0, %r1, -1"), Each(0xfffffffd));
  EXPECT_EQ(results_of("shr.u32 %r1, %t, 3; match.any.sync.b32 %r0, %r1, -1"),
            tabulate(32, [](uint32_t t) { return 0xffU << (t / 8 * 8); }));
  EXPECT_THAT(results_of("elect.sync _|%p0, -1; vote.sync.ballot.b32 %r0, %p0, -1; popc.b32 %r0, %r0"), Each(1));
}

TEST_F(Warps, DivergedLanesMeetAtAShuffle) {
  EXPECT_EQ(results_of(R"(
    mov.b32 %r1, 0; mov.b32 %r2, %t;
    again: setp.eq.u32 %p0, %r2, 0; @%p0 bra done;
    add.u32 %r1, %r1, %r2; sub.u32 %r2, %r2, 1; bra again;
    done: shfl.sync.bfly.b32 %r0, %r1, 31, 31, -1)"),
            tabulate(32, [](uint32_t t) { return (31 - t) * (32 - t) / 2; }));
}

TEST_F(Warps, LanesReconvergeAfterABlockThatIsPlacedLast) {
  EXPECT_THAT(TestKernel{R"(
    @%first bra cold;
    join: bar.warp.sync -1; activemask.b32 %r0; st.global.b32 [%my_out], %r0; ret;
    cold: st.global.b32 [%in], %t; bra join;)"}
                  .run(),
              Each(0xffffffff));
}

TEST_F(Warps, CallsPassArgumentsAndHaveTheirOwnLocalMemory) {
  const TestKernel kernel{.body = R"(
    mov.b32 %r0, 0; setp.lt.u32 %p0, %t, 8;
    { .param .b32 argument; .param .b32 result;
      st.param.b32 [argument], %t;
      @!%p0 bra skip;
      call (result), pick, (argument);
      ld.param.b32 %r0, [result];
      skip: }
    st.global.b32 [%my_out], %r0;)",
                          .declarations = R"(
    .global .align 4 .u32 table[2] = {100, 200};
    .func (.param .b32 picked) pick(.param .b32 index) {
      .local .align 8 .b8 depot[8];
      .reg .b32 %r<4>; .reg .b64 %d<2>; .reg .pred %p;
      ld.param.b32 %r0, [index];
      ld.global.u32 %r1, [table]; ld.global.u32 %r2, [table+4];
      st.local.v2.b32 [depot], {%r1, %r2};
      setp.gt.u32 %p, %r0, 1; st.param.b32 [picked], 7; @%p ret;
      cvta.local.u64 %d0, depot; mad.wide.u32 %d0, %r0, 4, %d0; ld.b32 %r3, [%d0];
      st.param.b32 [picked], %r3; ret;
    })"};
  EXPECT_EQ(kernel.run(), tabulate(32, [](uint32_t t) { return t < 2 ? 100 * (t + 1) : t < 8 ? 7 : 0; }));
}

TEST_F(Warps, BarrierReductions) {
  EXPECT_THAT(results_of("bar.red.popc.u32 %r0, 0, !%low", 80), Each(48));
  EXPECT_THAT(results_of("bar.red.or.pred %p0, 0, %first; selp.b32 %r0, 1, 0, %p0", 64), Each(1));
  EXPECT_THAT(results_of("bar.red.and.pred %p0, 0, %low; selp.b32 %r0, 1, 0, %p0", 64), Each(0));
}

TEST_F(Warps, NamedBarriersHandOverBetweenWarps) {
  const TestKernel kernel{R"(
    @!%low bra producer;
    bar.sync 1, 64; ld.shared.b32 %r0, [%my_tile+128]; st.global.b32 [%my_out], %r0; ret;
    producer: st.shared.b32 [%my_tile], %t; bar.arrive 1, 64;)",
                          64};
  EXPECT_EQ(kernel.run(), tabulate(64, [](uint32_t t) { return t < 32 ? t + 32 : 0; }));
}

// On hardware, the lanes that spin can starve the one that holds the lock.
TEST_F(FairWarps, ALockInSharedMemoryOrdersItsHolders) {
  EXPECT_THAT(results_of(R"(
    @%first st.shared.v2.b32 [%tile], {0, 0};
    bar.sync 0;
    spin: atom.acquire.cta.shared.cas.b32 %r1, [%tile], 0, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra spin;
    ld.shared.b32 %r2, [%tile+4]; add.u32 %r2, %r2, 1; st.shared.b32 [%tile+4], %r2;
    st.release.cta.shared.b32 [%tile], 0;
    barrier.sync 0;
    ld.shared.b32 %r0, [%tile+4])",
                         64),
              Each(64));
}

TEST_F(Warps, ACompareAndSwapLoopMayStartWithAPlainLoad) {
  EXPECT_THAT(results_of(R"(
    @%first st.shared.b32 [%tile], 0;
    bar.sync 0;
    ld.shared.b32 %r1, [%tile];
    retry: add.u32 %r2, %r1, %t; atom.shared.cas.b32 %r3, [%tile], %r1, %r2;
    setp.ne.u32 %p0, %r3, %r1; mov.b32 %r1, %r3; @%p0 bra retry;
    bar.sync 0;
    ld.shared.b32 %r0, [%tile])",
                         64),
              Each(2016));
}

TEST_F(Warps, AnAsyncCopyFillsWithZerosPastItsSource) {
  const TestKernel kernel{R"(
    mad.lo.u32 %r1, %t, 16, %tile; mad.wide.u32 %d0, %t, 16, %in; mul.lo.u32 %r2, %t, 6;
    cp.async.cg.shared.global [%r1], [%d0], 16, %r2;
    cp.async.wait_all;
    ld.shared.v4.b32 {%r4, %r5, %r6, %r7}, [%r1];
    mad.wide.u32 %d1, %t, 16, %out; st.global.v4.b32 [%d1], {%r4, %r5, %r6, %r7};)",
                          3, Words(11, 0x01010101), 12};
  EXPECT_THAT(kernel.run(), ElementsAre(0, 0, 0, 0, 0x01010101, 0x0101, 0, 0, 0x01010101, 0x01010101, 0x01010101, 0));
}

TEST_F(Warps, AsyncCopiesCanCompleteOnAnMbarrier) {
  const TestKernel kernel{R"(
    @%first mbarrier.init.shared.b64 [%tile+512], 64;
    bar.sync 0;
    cp.async.ca.shared.global [%my_tile], [%my_in], 4;
    cp.async.mbarrier.arrive.noinc.shared.b64 [%tile+512];
    wait: mbarrier.test_wait.parity.shared.b64 %p0, [%tile+512], 0; @!%p0 bra wait;
    xor.b32 %r1, %my_tile, 128; ld.shared.b32 %r0, [%r1]; st.global.b32 [%my_out], %r0;)",
                          64, iota(64)};
  EXPECT_EQ(kernel.run(), tabulate(64, [](uint32_t t) { return t ^ 32; }));
}

TEST_F(Warps, AWaitThatCannotSucceedYetFails) {
  EXPECT_THAT(results_of(R"(
    mbarrier.init.shared.b64 [%tile], 2;
    mbarrier.arrive.shared.b64 %d0, [%tile];
    mbarrier.test_wait.shared.b64 %p0, [%tile], %d0;
    mbarrier.arrive.shared.b64 _, [%tile];
    mbarrier.test_wait.shared.b64 %p1, [%tile], %d0;
    mbarrier.inval.shared.b64 [%tile];
    selp.b32 %r0, 1, 0, %p0; @%p1 add.u32 %r0, %r0, 2)",
                         1),
              ElementsAre(2));
}

} // namespace
} // namespace sylvite::test
