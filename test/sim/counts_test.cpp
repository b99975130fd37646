#include "gpu.h"

namespace sylvite::test {
namespace {

using Counts = Simulated;

uint64_t count_in(const TestKernel &kernel, const char *buffer, sylvite_sim_counter counter) {
  sylvite_sim_reset_counts();
  kernel.run();
  return sylvite_sim_count("test", buffer, counter);
}

TEST_F(Counts, SectorsPerRequest) {
  auto sectors = [](int stride, int offset) {
    return count_in({join("mad.wide.u32 %d0, %t, ", stride, ", %in; ld.global.b32 %r0, [%d0+", offset, "];")}, "in",
                    SYLVITE_SIM_GLOBAL_LOAD_SECTORS);
  };
  EXPECT_EQ(sectors(0, 0), 1U);
  EXPECT_EQ(sectors(4, 0), 4U);
  EXPECT_EQ(sectors(4, 4), 5U);
  EXPECT_EQ(sectors(128, 0), 32U);
}

TEST_F(Counts, BankConflicts) {
  auto conflicts = [](int stride, const char *store) {
    TestKernel kernel{join("mad.lo.u32 %r1, %t, ", stride, ", %tile; st.shared.", store, ";")};
    kernel.shared_bytes = 8192;
    return count_in(kernel, "tile", SYLVITE_SIM_BANK_CONFLICTS);
  };
  EXPECT_EQ(conflicts(1, "b8 [%r1], 0"), 0U);
  EXPECT_EQ(conflicts(8, "b32 [%r1], 0"), 1U);
  EXPECT_EQ(conflicts(128, "b32 [%r1], 0"), 31U);
  EXPECT_EQ(conflicts(132, "b32 [%r1], 0"), 0U);
  EXPECT_EQ(conflicts(16, "v2.b64 [%r1], {0, 0}"), 0U);
  EXPECT_EQ(conflicts(32, "v2.b64 [%r1], {0, 0}"), 4U);
}

TEST_F(Counts, DivergentConstantReads) {
  const TestKernel kernel{.body = R"(
    ld.const.b32 %r0, [taps+4];
    mov.u64 %d0, taps; mad.wide.u32 %d0, %t, 4, %d0; ld.const.b32 %r0, [%d0];)",
                          .declarations = ".const .b32 taps[32];"};
  EXPECT_EQ(count_in(kernel, "taps", SYLVITE_SIM_CONSTANT_REQUESTS), 2U);
  EXPECT_EQ(count_in(kernel, "taps", SYLVITE_SIM_DIVERGENT_CONSTANT_REQUESTS), 1U);
}

TEST_F(Counts, AWarpReconvergesWhereverItsBlocksArePlaced) {
  const TestKernel cold_arm{R"(
    @%first bra cold;
    join: st.global.b32 [%my_out], 0; ret;
    cold: add.u32 %r0, %t, 1; bra join;)"};
  EXPECT_EQ(count_in(cold_arm, "out", SYLVITE_SIM_GLOBAL_STORE_REQUESTS), 1U);
  const TestKernel exit_before_loop{R"(
    mov.b32 %r0, %t; bra again;
    done: st.global.b32 [%my_out], 0; ret;
    again: setp.eq.u32 %p0, %r0, 0; @%p0 bra done; sub.u32 %r0, %r0, 1; bra again;)"};
  EXPECT_EQ(count_in(exit_before_loop, "out", SYLVITE_SIM_GLOBAL_STORE_REQUESTS), 1U);
}

TEST_F(Counts, BuffersThatOverlapAreToldApartByTheirExtent) {
  const TestKernel kernel{.body = "st.shared.b32 [%my_tile+1024], 0; st.shared.b16 [%my_tile+1088], 0;",
                          .threads = 16,
                          .shared_bytes = 2048,
                          .declarations = R"(// @buffer test shared 1024 64 "caf\u00e9 \"1\"")"};
  EXPECT_EQ(count_in(kernel, "tile", SYLVITE_SIM_SHARED_STORE_REQUESTS), 1U);
  EXPECT_EQ(count_in(kernel, "caf\u00e9 \"1\"/tile", SYLVITE_SIM_SHARED_STORE_REQUESTS), 1U);
  EXPECT_EQ(count_in(kernel, "*tile", SYLVITE_SIM_SHARED_STORE_REQUESTS), 2U);
}

TEST_F(Counts, TheTable) {
  TestKernel kernel{R"(
    cp.async.ca.shared.global [%my_tile], [%my_in], 4; cp.async.wait_all;
    bar.sync 0;
    ld.shared.b32 %r0, [%tile]; st.global.b32 [%my_out], %r0;)",
                    64};
  kernel.blocks = 2;
  kernel.run();
  EXPECT_STREQ(sylvite_sim_counts_table(), "kernel test: launches 1, warp instructions 72, barriers 2\n"
                                           "  buffer  access          count  per request\n"
                                           "  in      global load         4         4.00  sectors\n"
                                           "  out     global store        4         4.00  sectors\n"
                                           "  tile    shared              8         0.00  bank conflicts\n"
                                           "  tile    cp.async bytes    512\n");
  EXPECT_EQ(sylvite_sim_count(nullptr, nullptr, SYLVITE_SIM_BARRIERS), 2U);
  EXPECT_EQ(sylvite_sim_count("other", nullptr, SYLVITE_SIM_BARRIERS), 0U);
  sylvite_sim_reset_counts();
  EXPECT_STREQ(sylvite_sim_counts_table(), "");
}

} // namespace
} // namespace sylvite::test
