#include "codegen/kernel/unchain_extremes.h"

#include <gmock/gmock.h>

#include "support/pipelines.h"

namespace sylvite::test {
namespace {

using ir::unchain_extremes;

TEST(UnchainExtremes, HidesAnExtremeOfANegationThatFeedsAnother) {
  EXPECT_EQ(unchain_extremes("\tneg.s32 \t%r1, %r0;\n\tmin.s32 \t%r2, %r1, -5;\n\tmin.s32 \t%r3, %r2, %r9;\n"),
            "\tneg.s32 \t%r1, %r0;\n"
            "\tmin.s32 \t%r2, %r1, -5;\n"
            "\tprmt.b32 %r2, %r2, 0, 0x3210;\n"
            "\tmin.s32 \t%r3, %r2, %r9;\n");
}

TEST(UnchainExtremes, FollowsAValueAroundALoop) {
  EXPECT_THAT(unchain_extremes("\tsub.s16 %rs1, %rs7, %rs0;\n\tmax.u16 %rs2, %rs3, %rs1;\n\tmov.b16 %rs3, %rs2;\n"),
              testing::HasSubstr("prmt.b32 %wide, %wide, 0, 0x3210; cvt.u16.u32 %rs2, %wide;"));
}

TEST(UnchainExtremes, FollowsANegationThroughAConversion) {
  const std::string rest = "\tcvt.s32.s16 %r1, %rs1;\n\tmin.s32 %r2, %r1, 5;\n\tmin.s32 %r3, %r2, %r9;\n";
  EXPECT_THAT(unchain_extremes("\tneg.s16 %rs1, %rs0;\n" + rest), testing::HasSubstr("0x3210"));
  EXPECT_THAT(unchain_extremes("\tld.global.b16 %rs1, [%rd1];\n" + rest), testing::Not(testing::HasSubstr("0x3210")));
}

TEST(UnchainExtremes, LeavesWhatCannotBeFusedWrongly) {
  for (const char *ptx : {"\tld.global.b32 %r1, [%rd1];\n\tmin.s32 %r2, %r1, 5;\n\tmin.s32 %r3, %r2, %r9;\n",
                          "\tneg.s32 %r1, %r0;\n\tmin.s32 %r2, %r1, 5;\n\tmax.s32 %r3, %r2, %r9;\n",
                          "\tneg.f32 %r1, %r0;\n\tmin.f32 %r2, %r1, %r8;\n\tmin.f32 %r3, %r2, %r9;\n",
                          "\tneg.s32 %r1, %r0;\n\tmin.s32 %r2, %r1, 5;\n}\n\tmin.s32 %r3, %r2, %r9;\n"}) {
    EXPECT_EQ(unchain_extremes(ptx), ptx);
  }
}

using ChainedExtremes = PipelineTest;

// Only a real GPU can get this wrong.
TEST_F(ChainedExtremes, KeepTheirNegations) {
  out(x, y) = min(min(in(x, y), -in(x + 1, y)), in(x + 2, y));
  out.gpu_tile(x, y, xi, yi, 8, 8);
  in.set(samples({34, 8}));
  EXPECT_THAT(out.compile_to_ptx(gpu), testing::HasSubstr("0x3210"));
  EXPECT_TRUE(holds(out.realize({32, 8}, gpu),
                    [&](int i, int j) { return std::min({sample(i, j), -sample(i + 1, j), sample(i + 2, j)}); }));
}

TEST_F(ChainedExtremes, OfBytesAreTakenInWholeRegistersWithEitherSign) {
  const Expr low = min(min(cast<int8_t>(in(x, y) * 37), -cast<int8_t>(in(x + 1, y) * 91)), cast<int8_t>(in(x + 2, y)));
  out(x, y) = cast<int>(max(cast<uint8_t>(low), cast<uint8_t>(in(x, y) * 11)));
  out.gpu_tile(x, y, xi, yi, 8, 8);
  in.set(samples({34, 8}));
  EXPECT_THAT(out.compile_to_ptx(gpu), testing::Not(testing::ContainsRegex("(min|max)\\.[su]16")));
  EXPECT_TRUE(holds(out.realize({32, 8}, gpu), [&](int i, int j) {
    const auto byte = [](int value) { return static_cast<int8_t>(value); };
    const int8_t least =
        std::min({byte(sample(i, j) * 37), byte(-byte(sample(i + 1, j) * 91)), byte(sample(i + 2, j))});
    return int{std::max(static_cast<uint8_t>(least), static_cast<uint8_t>(sample(i, j) * 11))};
  }));
}

} // namespace
} // namespace sylvite::test
