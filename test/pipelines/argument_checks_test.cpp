// What a call refuses, and what a bounds query answers.
#include <gmock/gmock.h>

#include "sylvite/sylvite.h"

namespace sylvite {
namespace {

using testing::AllOf;
using testing::HasSubstr;

auto fails_with(int code, const char *message) {
  return testing::Throws<RuntimeError>(
      AllOf(testing::Property(&RuntimeError::code, code), testing::Property(&RuntimeError::what, HasSubstr(message))));
}

class ArgumentChecks : public testing::Test {
protected:
  ArgumentChecks() {
    out(x, y) = in(x - 1, y) + in(x + radius, y);
    image.fill(1);
    image.set_min(-1, 0);
    in.set(image);
  }

  /// As a callable, for the matchers.
  auto call() {
    return [this] { out.realize(result); };
  }

  ImageParam in{Int(32), 2, "in"};
  Param<int> radius{"radius", 1};
  Var x{"x"}, y{"y"};
  Func out{"out"};
  Buffer<int> image{12, 5}, result{10, 5};
};

TEST_F(ArgumentChecks, AnInputThatIsTooSmallIsRefusedAndTheOutputKept) {
  call()();
  EXPECT_EQ(result(9, 4), 2);
  result.fill(-1);
  radius.set(2);
  EXPECT_THAT(call(), fails_with(sylvite_error_code_access_out_of_bounds,
                                 "in is accessed at 11 in dimension 0, which is beyond its max of 10"));
  EXPECT_EQ(result(0, 0), -1);
}

TEST_F(ArgumentChecks, AnOutputTooSmallForItsScheduleNamesAFix) {
  out.vectorize(x, 16);
  EXPECT_THAT(call(), fails_with(sylvite_error_code_access_out_of_bounds,
                                 "Output buffer out is accessed at -6 in dimension 0, which is before its min of 0. "
                                 "Pass a larger buffer, or split with TailStrategy::GuardWithIf."));
}

TEST_F(ArgumentChecks, ParametersStayInTheirRange) {
  radius.set_range(0, 1);
  radius.set(-1);
  EXPECT_THAT(call(), fails_with(sylvite_error_code_param_too_small, "radius is -1, but must be at least 0"));
  radius.set(2);
  EXPECT_THAT(call(), fails_with(sylvite_error_code_param_too_large, "radius is 2, but must be at most 1"));
}

TEST_F(ArgumentChecks, TheFirstStrideIsOneUnlessThatIsLifted) {
  result = Buffer<int>(5, 10).transposed(0, 1);
  EXPECT_THAT(call(), fails_with(sylvite_error_code_constraint_violated, "out has stride 5 in dimension 0"));
  out.output_buffer().dim(0).set_stride(Expr());
  call()();
  EXPECT_EQ(result(9, 4), 2);
}

TEST_F(ArgumentChecks, AConstraintMayNameAnotherBuffer) {
  out.output_buffer().dim(0).set_extent(in.width() - 4);
  EXPECT_THAT(call(), fails_with(sylvite_error_code_constraint_violated,
                                 "out has extent 10 in dimension 0, but it is constrained to be 8"));
}

TEST_F(ArgumentChecks, ATuplesBuffersMustAgree) {
  Func pair("pair");
  pair(x) = {x, x + 1};
  Buffer<int> first(4), second(5);
  EXPECT_THAT(
      [&] { pair.realize({first, second}); },
      fails_with(sylvite_error_code_constraint_violated, "has extent 5 in dimension 0, but it is constrained to be 4"));
}

TEST_F(ArgumentChecks, DeclaredAlignmentHolds) {
  in.set_host_alignment(16);
  Buffer<int> wider(16, 5);
  wider.set_min(-2, 0);
  in.set(wider.cropped(0, -1, 12));
  EXPECT_THAT(call(), fails_with(sylvite_error_code_unaligned_host_ptr, "in must be aligned to 16 bytes"));
}

TEST_F(ArgumentChecks, RequirementsHold) {
  Pipeline pipeline(out);
  pipeline.add_requirement(radius < 1, "the radius was", radius);
  EXPECT_THAT([&] { pipeline.realize(result); }, fails_with(sylvite_error_code_requirement_failed, "the radius was 1"));
}

TEST_F(ArgumentChecks, AnEmptyOutputNeedsNoInput) {
  out.vectorize(x, 16);
  radius.set(1000);
  for (const std::vector<int> &sizes : {std::vector{0, 5}, std::vector{5, 0}}) {
    Buffer<int> empty = out.realize(sizes);
    EXPECT_EQ(empty.width(), sizes[0]);
    EXPECT_EQ(empty.height(), sizes[1]);
  }
}

TEST_F(ArgumentChecks, AQueryGivesTheRegionThatIsRead) {
  in.reset();
  in.dim(1).set_stride((in.dim(1).stride() + 7) / 8 * 8);
  radius.set(3);
  out.infer_input_bounds({10, 5});
  EXPECT_EQ(in.get().dim(0).min(), -1);
  EXPECT_EQ(in.get().dim(0).extent(), 14);
  EXPECT_EQ(in.get().dim(1).extent(), 5);
  EXPECT_EQ(in.get().dim(1).stride(), 16);
}

TEST_F(ArgumentChecks, RealizeMakesRoomForARoundedUpOutput) {
  Func f("f");
  f(x) = x;
  f.vectorize(x, 8, TailStrategy::RoundUp);
  Buffer<int> values = f.realize({13});
  EXPECT_EQ(values.width(), 13);
  EXPECT_EQ(values(12), 12);
}

TEST_F(ArgumentChecks, ATemporaryTooLargeToIndexIsRefused) {
  Func big("big"), corners("corners");
  Var z("z");
  big(x, y, z) = cast<uint8_t>(x + y + z);
  corners() = big(0, 0, 0) + big(radius, radius, 128);
  big.compute_root();
  radius.set(4095);
  EXPECT_THAT([&] { corners.realize(); },
              fails_with(sylvite_error_code_buffer_allocation_too_large, "big is too large: 4096 x 4096 x 129"));
}

} // namespace
} // namespace sylvite
