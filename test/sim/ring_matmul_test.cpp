// A matmul through a ring of async copies: right as it stands, and caught when its synchronization is weakened.
#include "gpu.h"

#include <bit>

namespace sylvite::test {
namespace {

using RingMatmul = Portable;
using BrokenRingMatmul = Simulated;

int entry(uint32_t index) {
  return static_cast<int>(index * 2654435761U >> 28) - 8;
}

/// "in" holds A and then B. A block computes 16x16 outputs through three slots, each with a tile of both.
TestKernel ring_matmul(uint32_t n) {
  const std::string copy = join(R"(
    rem.u32 %r20, %r10, 3; mad.lo.u32 %r20, %r20, 2048, %my_tile; setp.lt.u32 %p0, %r10, )",
                                n / 16, R"(;
    @%p0 cp.async.ca.shared.global [%r20], [%d0], 4;
    @%p0 cp.async.ca.shared.global [%r20+1024], [%d1], 4;
    cp.async.commit_group;
    add.u32 %r10, %r10, 1; add.u64 %d0, %d0, 64; add.u64 %d1, %d1, )",
                                64 * n, ";\n");
  std::string products;
  for (int k = 0; k < 16; k++) {
    products += join("ld.shared.f32 %r30, [%r21+", 4 * k, "]; ld.shared.f32 %r31, [%r22+", 1024 + 64 * k,
                     "]; fma.rn.f32 %r0, %r30, %r31, %r0;\n");
  }
  TestKernel kernel;
  kernel.body = join("mov.u32 %r9, ", n, R"(; shr.u32 %r8, %r9, 4; mov.u32 %r7, %ctaid.x;
    and.b32 %r1, %t, 15; shr.u32 %r2, %t, 4;
    rem.u32 %r3, %r7, %r8; mad.lo.u32 %r3, %r3, 16, %r1;
    div.u32 %r4, %r7, %r8; mad.lo.u32 %r4, %r4, 16, %r2;
    mad.lo.u32 %r5, %r4, %r9, %r1; mad.wide.u32 %d0, %r5, 4, %in;
    add.u32 %r5, %r9, %r2; mad.lo.u32 %r5, %r5, %r9, %r3; mad.wide.u32 %d1, %r5, 4, %in;
    mov.b32 %r0, 0; mov.b32 %r10, 0; mov.b32 %r11, 0;)",
                     copy, copy, R"(
    step: cp.async.wait_group 1;
    bar.sync 0;)",
                     copy, R"(
    rem.u32 %r23, %r11, 3; mad.lo.u32 %r23, %r23, 2048, %tile;
    mad.lo.u32 %r21, %r2, 64, %r23; mad.lo.u32 %r22, %r1, 4, %r23;)",
                     products, R"(
    add.u32 %r11, %r11, 1; setp.lt.u32 %p1, %r11, %r8; @%p1 bra step;
    mad.lo.u32 %r5, %r4, %r9, %r3; mad.wide.u32 %d2, %r5, 4, %out; st.global.f32 [%d2], %r0;)");
  kernel.threads = 256;
  kernel.blocks = n * n / 256;
  kernel.input = tabulate(2 * n * n, [](uint32_t i) { return std::bit_cast<uint32_t>(static_cast<float>(entry(i))); });
  kernel.output_words = n * n;
  kernel.shared_bytes = 3 * 2048;
  return kernel;
}

TEST_F(RingMatmul, Multiplies256By256By256) {
  constexpr uint32_t n = 256;
  const Words expected = tabulate(n * n, [](uint32_t at) {
    int sum = 0;
    for (uint32_t k = 0; k < n; k++) {
      sum += entry(at / n * n + k) * entry((n + k) * n + at % n);
    }
    return std::bit_cast<uint32_t>(static_cast<float>(sum));
  });
  EXPECT_TRUE(ring_matmul(n).run() == expected);
}

TEST_F(BrokenRingMatmul, IsCaught) {
  const TestKernel kernel = ring_matmul(64);
  EXPECT_THAT(kernel.with("bar.sync 0;", "").fault(), HasSubstr("shared-memory race"));
  EXPECT_THAT(kernel.with("wait_group 1", "wait_group 2").fault(), HasSubstr("async copy that was not awaited"));
  // The barrier before the wait frees a slot, but publishes nothing.
  EXPECT_THAT(kernel.with("bar.sync 0;", "").with("step:", "step: bar.sync 0;").fault(),
              HasSubstr("with no barrier after its wait"));
}

} // namespace
} // namespace sylvite::test
