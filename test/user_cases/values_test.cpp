// Faults that users of GPU compilers report in plain values: misaligned vectors, empty sums and strict floats.
#include <cmath>

#include "support/pipelines.h"

namespace sylvite::test {
namespace {

using Values = DeviceTest;
SYLVITE_ON_BOTH_DEVICES(Values);

TEST_P(Values, HalfPrecisionVectorsFromAnOddPlace) {
  ImageParam halves(Float(16), 2, "halves");
  halves.set(samples<float16_t>({71, 5}));
  for (const int lanes : {2, 8}) {
    Func copy("copy");
    copy(x, y) = halves(x + 3, y);
    copy.vectorize(x, lanes);
    if (on_gpu) {
      copy.gpu_tile(x, xi, 4).gpu_blocks(y);
    }
    EXPECT_TRUE(holds<float16_t>(copy.realize({67, 5}, target), [](int i, int j) { return sample(i + 3, j); }));
  }
}

TEST_P(Values, AnEmptyReductionGivesTheInitialValue) {
  Param<int> length("length", 0);
  const RDom r(0, length);
  f(x, y) = in(x, y) * 2;
  out(x) = 7;
  out(x) += f(r, x);
  f.compute_root();
  out.update().split(r, ro, ri, 4);
  if (on_gpu) {
    f.gpu_tile(x, y, xi, yi, 4, 4);
    out.gpu_tile(x, xi, 8).update().gpu_tile(x, xi, 8);
  }
  for (const int terms : {0, 5}) {
    length.set(terms);
    in.set(samples({terms, 10}));
    EXPECT_TRUE(holds(out.realize({10}, target),
                      [&](int i, int) { return 7 + sum_over(terms, [&](int k) { return sample(k, i) * 2; }); }));
  }
}

TEST_P(Values, AnEmptyOutputNeedsNoInput) {
  out(x, y) = in(x + 100, y);
  if (on_gpu) {
    out.gpu_tile(x, y, xi, yi, 8, 8);
  } else {
    out.vectorize(x, 8);
  }
  in.set(samples({1, 1}));
  EXPECT_EQ(out.realize({0, 5}, target)[0].number_of_elements(), 0U);
  EXPECT_EQ(out.realize({5, 0}, target)[0].number_of_elements(), 0U);
}

TEST_P(Values, StrictFloatsAndDivisionByZeroAreIeee) {
  const Param<float> a("a", 1e8F), b("b", 1.0F), negative("negative", -3.0F);
  const Expr both = a + b;
  out(x) = Tuple(strict_float(both - a), both, negative / 0.0F, Expr(-3.0F) / 0.0F);
  if (on_gpu) {
    out.gpu_tile(x, xi, 1);
  }
  const Realization result = out.realize({1}, target);
  EXPECT_EQ(result[0].as<float>()(0), 0.0F);
  EXPECT_EQ(result[1].as<float>()(0), 1e8F);
  EXPECT_EQ(result[2].as<float>()(0), -INFINITY);
  EXPECT_EQ(result[3].as<float>()(0), -INFINITY);
}

class ShiftedPointer : public PipelineTest {
protected:
  ShiftedPointer() {
    out(x) = halves(x);
    out.split(x, x, t, 8).vectorize(t).gpu_tile(x, xi, 4);
    memory.copy_to_device();
  }

  void wrap_from(int first) {
    Buffer<float16_t> wrapped(static_cast<float16_t *>(nullptr), 64);
    wrapped.device_wrap_native(DeviceAPI::CUDA, memory.raw_buffer()->device + first * sizeof(float16_t));
    halves.set(wrapped);
  }

  ImageParam halves{Float(16), 1, "halves"};
  Buffer<float16_t> memory = samples<float16_t>({80});
};

TEST_F(ShiftedPointer, IsReadWithoutAMisalignedAccess) {
  wrap_from(1);
  EXPECT_TRUE(holds<float16_t>(out.realize({64}, gpu), [](int i, int) { return sample(i + 1); }));
}

TEST_F(ShiftedPointer, IsRefusedOnceAlignmentBuysWideLoads) {
  halves.set_host_alignment(16).dim(0).set_min(0);
  out.output_buffer().dim(0).set_min(0);
  EXPECT_THAT(out.compile_to_ptx(gpu), testing::ContainsRegex("ld\\.global[.a-z]*\\.(v4\\..32|v2\\..64)"));
  wrap_from(8);
  EXPECT_TRUE(holds<float16_t>(out.realize({64}, gpu), [](int i, int) { return sample(i + 8); }));
  wrap_from(1);
  EXPECT_THAT(call_error(out, {64}), HasSubstr("halves must be aligned to 16 bytes"));
}

TEST_P(Values, IntegersThatFitAsWrittenAreNotRegroupedIntoOverflow) {
  const Param<int> a("a", 2'000'000'000), b("b", 1'999'999'990), c("c", 1'000'000'000), most("most", INT32_MAX);
  const Expr terms[] = {select(a - b + x < c, 1, 0), select(most < x - 3, 0, 1),
                        select((a / 4 + c / 2 + x) / 2 > 0, 1, 0), select(min(a - b, c - b + x) + c < 3000, 1, 0),
                        select((x - y) * 1'000'000 < c, 1, 0)};
  Expr bits = 0;
  for (const Expr &term : terms) {
    bits = 2 * bits + term;
  }
  out(x, y) = bits;
  if (on_gpu) {
    out.gpu_tile(x, y, xi, yi, 4, 2);
  }
  Buffer<int> result(4, 2);
  result.set_min(2100, 2100);
  out.realize(result, target);
  EXPECT_TRUE(holds(result, [](int, int) { return 0b11111; }));
}

} // namespace
} // namespace sylvite::test
