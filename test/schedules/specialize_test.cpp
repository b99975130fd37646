// What a specialization decides is not asked of the inputs, and a branch that cannot run is not checked.
#include "support/pipelines.h"

namespace sylvite::test {
namespace {

class Specialize : public DeviceTest {
protected:
  Func &placed(Func &func) { return on_gpu ? func.gpu_tile(x, y, xi, yi, 8, 4) : func; }

  Param<bool> flag{"flag", false};
};
SYLVITE_ON_BOTH_DEVICES(Specialize);

TEST_P(Specialize, AnInputCoversOnlyWhatTheTakenVersionReads) {
  ImageParam bias(Int(32), 1, "bias");
  bias.set(samples({1}));
  in.set(samples({17, 5}));
  for (const Expr &other : {in(x, y) + bias(x), Expr(in(y, x)), Expr(in(2 * x, y))}) {
    Func chosen("chosen");
    chosen(x, y) = select(flag, other, in(x, y));
    placed(chosen).specialize(flag);
    flag.set(false);
    EXPECT_TRUE(holds(chosen.realize({17, 5}, target), sample));
    flag.set(true);
    EXPECT_THAT(call_error(chosen, {17, 5}, target), HasSubstr("is accessed at"));
  }
}

TEST_P(Specialize, OneRowIsBroadcastThroughAProducer) {
  f(x, y) = in(x, y);
  out(x, y) = select(in.height() == 1, f(x, 0), f(x, y));
  placed(f).compute_root();
  placed(out).specialize(in.height() == 1);
  in.set(samples({9, 1}));
  EXPECT_TRUE(holds(out.realize({9, 6}, target), [](int i, int) { return sample(i); }));
}

TEST_P(Specialize, AWindowMayLieFarFromTheOrigin) {
  out(x, y) = x;
  placed(out).specialize(flag);
  Buffer<int> result(16, 4);
  result.set_min(-(1 << 30), 0);
  out.realize(result, target);
  EXPECT_TRUE(holds(result, [](int i, int) { return i; }));
}

TEST_P(Specialize, TheBranchThatOnlyFailsNeedsNoLoop) {
  f(x, y) = x + y;
  out(x, y) = f(x, y) * 2;
  for (const auto &[condition, size] : {std::pair<Expr, int>(flag, 8), {!flag, 2}}) {
    Stage version = out.specialize(condition);
    on_gpu ? version.gpu_tile(x, y, xi, yi, size, size) : version.tile(x, y, xi, yi, size, size);
  }
  out.specialize_fail("neither");
  f.compute_at(out, xi);
  EXPECT_TRUE(holds(out.realize({13, 9}, target), [](int i, int j) { return 2 * (i + j); }));
}

using Specializations = PipelineTest;

TEST_F(Specializations, OneParamChoosesTheDevice) {
  Param<bool> uses_gpu("uses_gpu");
  f(x) = 2 * x;
  out(x) = f(x) + f(x + 1);
  out.specialize(uses_gpu).split(x, t, xi, 32).gpu_blocks(t).gpu_threads(xi);
  out.split(x, t, xi, 8);
  f.compute_at(out, t).specialize(uses_gpu).gpu_threads(x);
  for (const bool value : {false, true}) {
    uses_gpu.set(value);
    EXPECT_TRUE(holds(out.realize({50}, gpu), [](int i, int) { return 4 * i + 2; }));
  }
}

TEST_F(Specializations, AllAnswerABoundsQueryThatNoneFits) {
  ImageParam row(Int(32), 1, "row");
  row.dim(0).set_stride(Expr());
  out(x) = row(x + 2);
  out.specialize(row.dim(0).stride() == 1);
  out.specialize_fail("The row must be dense.");
  Runtime::Buffer<int> query(nullptr, {sylvite_dimension_t{0, 0, 0}}), result(10);
  ASSERT_EQ(out.compile_to_callable({row}, cpu)(query, result), 0);
  EXPECT_EQ(query.dim(0).min(), 2);
  EXPECT_EQ(query.dim(0).extent(), 10);
}

TEST_F(Specializations, OneMayBeFactored) {
  Param<bool> is_factored("is_factored");
  const RDom r(2, 3, 0, 5);
  f(x) = 1;
  f(r.x) += r.x * r.y;
  f.update().specialize(is_factored).rfactor(r.y, y).compute_root().update().parallel(y);
  for (const bool value : {false, true}) {
    is_factored.set(value);
    EXPECT_TRUE(holds(f.realize({8}, cpu), [](int i, int) { return i >= 2 && i < 5 ? 1 + 10 * i : 1; }));
  }
}

} // namespace
} // namespace sylvite::test
