// Races on global memory, planted between threads and between blocks.
#include "gpu.h"

namespace sylvite::test {
namespace {

using GlobalRaces = Simulated;

const std::string peek = "ld.global.b32 %r0, [%out]", write_1 = "st.global.b32 [%out], 1",
                  write_2 = "st.global.b32 [%out], 2", add = "red.global.add.u32 [%out], 1";

/// Some accesses in turn, each guarded by %p0 (the one who runs first) or %p1.
std::string between_warps(const std::string &body) {
  return TestKernel{"setp.eq.u32 %p0, %t, 0; setp.eq.u32 %p1, %t, 32; " + body, 64}.fault();
}

std::string between_blocks(const std::string &body) {
  return TestKernel{.body = "mov.u32 %r9, %ctaid.x; setp.eq.u32 %p0, %r9, 1; setp.eq.u32 %p1, %r9, 0; " + body,
                    .threads = 1,
                    .output_words = 64,
                    .blocks = 2}
      .fault();
}

TEST_F(GlobalRaces, EveryPairOfKinds) {
  for (const auto between : {between_warps, between_blocks}) {
    auto race = [&](const std::string &a, const std::string &b) {
      return between(join("@%p0 ", a, "; @%p1 ", b, ";"));
    };
    EXPECT_THAT(race(peek, write_1), HasSubstr("global-memory race (write after read)"));
    EXPECT_THAT(race(write_1, peek), HasSubstr("global-memory race (read after write)"));
    EXPECT_THAT(race(write_1, write_2), HasSubstr("global-memory race (write after write)"));
    EXPECT_THAT(race(add, peek), HasSubstr("global-memory race"));
    EXPECT_THAT(race(peek, add), HasSubstr("global-memory race"));
    EXPECT_THAT(race(add, write_1), HasSubstr("global-memory race"));
    EXPECT_THAT(race(write_1, add), HasSubstr("global-memory race"));
    EXPECT_EQ(race(peek, peek), "no fault");
    EXPECT_EQ(race(add, add), "no fault");
    EXPECT_EQ(race(write_1, write_1), "no fault");
    // Neither an equal write nor a thread's own later access hides the other's.
    EXPECT_THAT(race(write_1, join(write_1, "; @%p1 ", write_2)), HasSubstr("write after write"));
    EXPECT_THAT(race(peek, join(peek, "; @%p1 ", write_1)), HasSubstr("write after read"));
    EXPECT_THAT(race(join(write_1, "; @%p0 ", peek), peek), HasSubstr("read after write"));
  }
}

TEST_F(GlobalRaces, ABarrierOrdersThreadsButNotBlocks) {
  const std::string body = "@%p0 " + write_1 + "; bar.sync 0; @%p1 " + peek + "; bar.sync 0; @%p0 " + write_2 + ";";
  EXPECT_EQ(between_warps(body), "no fault");
  EXPECT_THAT(between_blocks(body),
              AllOf(HasSubstr("block (0, 0, 0): global-memory race (read after write): thread (0, 0, 0) reads offset 0 "
                              "of \"out\", which thread (0, 0, 0) of block (1, 0, 0) wrote at PTX line"),
                    HasSubstr("no barrier orders blocks")));
}

TEST_F(GlobalRaces, LanesOfOneWarpRaceByTheByte) {
  EXPECT_THAT(TestKernel{"st.global.b32 [%out], %t;"}.fault(),
              HasSubstr("thread (1, 0, 0) writes offset 0 of \"out\", which thread (0, 0, 0) wrote"));
  const TestKernel kernel{"cvt.u64.u32 %d0, %t; add.u64 %d0, %d0, %out; st.b8 [%d0], %t; ld.u8 %r0, [%d0];"};
  EXPECT_EQ(kernel.fault(), "no fault");
  const TestKernel wider = kernel.with("ld.u8", "@%first ld.u16");
  EXPECT_THAT(wider.fault(), HasSubstr("reads offset 1 of \"out\", which thread (1, 0, 0) wrote"));
  EXPECT_EQ(wider.with("@%first", "bar.warp.sync -1; @%first").fault(), "no fault");
}

TEST_F(GlobalRaces, WritesAgreeByteForByteWhateverTheirWidth) {
  const std::string wide = "@%p0 st.global.v2.b32 [%out], {0, 0x04030201}; ";
  EXPECT_EQ(between_blocks(wide + "@%p1 st.global.b8 [%out+6], 3;"), "no fault");
  EXPECT_THAT(between_blocks(wide + "@%p1 st.global.b8 [%out+6], 4;"), HasSubstr("writes offset 6"));
}

TEST_F(GlobalRaces, CopyEnginesTakePart) {
  EXPECT_THAT(between_blocks("@%p0 st.b32 [%out+12], 1; @%p1 cp.async.cg.shared.global [%tile], [%out], 16;"),
              HasSubstr("(read after write): thread (0, 0, 0) reads offset 12"));
  EXPECT_THAT(between_blocks(R"(
    @%p0 st.b32 [%out+12], 1; mbarrier.init.shared.b64 [%tile+128], 1;
    @%p1 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%tile], [%out], 16, [%tile+128];)"),
              HasSubstr("(read after write): thread (0, 0, 0) reads offset 12"));
  auto store = [](const char *value) {
    return between_blocks(join("st.shared.v4.b32 [%tile], {0, 0, ", value, R"(, 0}; fence.proxy.async;
      cp.async.bulk.global.shared::cta.bulk_group [%out], [%tile], 16;
      cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;)"));
  };
  EXPECT_EQ(store("7"), "no fault");
  EXPECT_THAT(store("%r9"), HasSubstr("(write after write): thread (0, 0, 0) writes offset 8"));
}

TEST_F(GlobalRaces, ABlockCanHandOverByReleaseAndAcquire) {
  auto last_block_reads = [](const char *ordering) {
    return between_blocks(join("@%p0 ", write_1, "; atom.", ordering, ".gpu.global.add.u32 %r1, [%out+4], 1; ",
                               "setp.eq.u32 %p2, %r1, 1; @%p2 ", peek, ";"));
  };
  EXPECT_EQ(last_block_reads("acq_rel"), "no fault");
  EXPECT_THAT(last_block_reads("relaxed"), HasSubstr("global-memory race"));
}

TEST_F(GlobalRaces, TheReadOnlyCacheMissesTheLaunchsOwnWrites) {
  const std::string load = "ld.global.nc.b32 %r0, [%my_out];", store = "st.global.b32 [%my_out], 1; bar.sync 0;";
  EXPECT_EQ(TestKernel{load + store}.fault(), "no fault");
  EXPECT_THAT(TestKernel{store + load}.fault(), HasSubstr("non-coherent read of written memory"));
}

TEST_F(GlobalRaces, AreFoundHoweverFarApart) {
  constexpr unsigned blocks = 1100, threads = 1024;
  const TestKernel kernel{.body = R"(
    mov.u32 %r1, %ctaid.x; mad.lo.u32 %r2, %r1, 1024, %t; mad.wide.u32 %d0, %r2, 16, %out;
    st.global.v4.b32 [%d0], {%t, %t, %t, %t};
    setp.eq.u32 %p0, %r1, 0; @%p0 ld.global.b32 %r0, [%out+16384];)",
                          .threads = threads,
                          .output_words = size_t{4} * blocks * threads,
                          .blocks = blocks};
  EXPECT_THAT(kernel.fault(), HasSubstr("which thread (0, 0, 0) of block (1, 0, 0) wrote"));
  // The last block of the grid runs first.
  const std::string far = join("[%out+", 16384 * (blocks - 1) + 16 * 40, "]");
  EXPECT_THAT(kernel.with("[%out+16384]", far).fault(), HasSubstr("which warp 1 of block (1099, 0, 0) wrote"));
  const TestKernel rewrites = kernel.with("ld.global.b32 %r0, [%out+16384]", "st.global.b32 " + far + ", 40");
  EXPECT_EQ(rewrites.fault(), "no fault");
  EXPECT_THAT(rewrites.with("], 40", "], 41").fault(), HasSubstr("write after write"));
}

TEST_F(GlobalRaces, ATmaLoadEndsAtItsMbarrier) {
  const TestKernel kernel{R"(
    @%first mbarrier.init.shared.b64 [%tile+128], 1; fence.proxy.async; bar.sync 0;
    @%first mbarrier.arrive.expect_tx.shared.b64 _, [%tile+128], 128;
    @%first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%tile], [%out], 128, [%tile+128];
    wait: mbarrier.try_wait.parity.shared.b64 %p0, [%tile+128], 0; @!%p0 bra wait;
    st.global.b32 [%my_out], 1;)"};
  EXPECT_EQ(kernel.fault(), "no fault");
  EXPECT_THAT(
      kernel.with("wait: mbarrier.try_wait.parity.shared.b64 %p0, [%tile+128], 0; @!%p0 bra wait;", "bar.sync 0;")
          .fault(),
      HasSubstr("with no wait for that TMA copy to end"));
}

TEST_F(GlobalRaces, ATmaStoreEndsAtAWaitForMoreThanItsReads) {
  const TestKernel kernel{R"(
    st.shared.b32 [%my_tile], %t; fence.proxy.async; bar.sync 0;
    @%first cp.async.bulk.global.shared::cta.bulk_group [%out], [%tile], 128;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; bar.sync 0;
    ld.global.b32 %r0, [%my_out];)"};
  EXPECT_EQ(kernel.fault(), "no fault");
  EXPECT_THAT(kernel.with("wait_group 0", "wait_group.read 0").fault(),
              HasSubstr("with no wait for that TMA copy to end"));
}

} // namespace
} // namespace sylvite::test
