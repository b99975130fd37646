// Params, buffers and targets, and the rules for calls and kernels that programs rely on.
#include "lang/lang_test.h"

namespace sylvite::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Arguments : public LangTest {
protected:
  Target gpu{"host-cuda-cuda_capability_80"};
};

TEST_F(Arguments, ParamsConvertWithoutLossAndCheckTheirRange) {
  Param<uint8_t> level("level", 7, 1, 200);
  Param<> half(Float(16), "half");
  half.set(1.5);
  f(x) = cast<float>(half) * level;
  EXPECT_THAT(values_of<float>(f, {1}), ElementsAre(10.5f));
  level.set(201);
  EXPECT_EQ(level.get(), 201);
  EXPECT_FAILS(RuntimeError, f.realize({1}), "level");
  EXPECT_REFUSED(level.set(256), "a uint8, which cannot hold 256");
  EXPECT_REFUSED(level.set(-1), "cannot hold -1");
  EXPECT_REFUSED(level.set(0.5f), "cannot hold 0.5");
  EXPECT_REFUSED(Param<int>{half}, "The Param half is a float16, not a int32");
}

TEST_F(Arguments, BufferHandlesShareTheirShape) {
  Buffer<int> original(4, 3, "original");
  original.fill([](int i, int j) { return i + 10 * j; });
  Buffer<> alias = original;
  alias.translate({1, 0});
  EXPECT_EQ(original(1, 2), 20);
  EXPECT_EQ(alias.name(), "original");
  const Buffer<int> column = original.sliced(0, 2);
  EXPECT_THAT(values_of(Func(column), {3}), ElementsAre(1, 11, 21));
  EXPECT_FALSE(Buffer<float>::can_convert_from(alias));
  EXPECT_FAILS(RuntimeError, Buffer<int>().width(), "This Buffer is undefined");
  EXPECT_REFUSED(ImageParam(Float(32), 2, "image").set(original),
                 "image has 2 dimensions of float32, but the Buffer original has 2 of int32");
}

TEST_F(Arguments, APipelineFillsSeveralOutputs) {
  f(x) = x;
  g(x, y) = {f(x) + y, cast<float>(y)};
  const Buffer<int> first(3);
  const Buffer<int> second(2, 2);
  const Buffer<float> third(2, 2);
  Pipeline({f, g}).realize({first, second, third});
  EXPECT_THAT(elements(first), ElementsAre(0, 1, 2));
  EXPECT_THAT(elements(second), ElementsAre(0, 1, 1, 2));
  EXPECT_THAT(elements(third), ElementsAre(0, 0, 1, 1));
  EXPECT_REFUSED(Pipeline({f, f}), "f is listed twice");
}

TEST_F(Arguments, ABufferWithoutMemoryIsABoundsQuery) {
  ImageParam image(Int(32), 1, "image");
  f(x) = image(x - 1) + image(2 * x);
  const Buffer<int> query(nullptr, 0);
  const Buffer<int> output = buffer_of<int>({7, 7, 7});
  image.set(query);
  f.realize(output);
  EXPECT_EQ(query.min(0), -1);
  EXPECT_EQ(query.extent(0), 6);
  EXPECT_THAT(elements(output), ::testing::Each(7));
}

TEST_F(Arguments, TheFirstDimensionIsDenseUnlessThatIsLifted) {
  ImageParam image(Int(32), 1, "image");
  Buffer<int> grid(2, 3);
  image.set(grid.fill([](int i, int j) { return i + 10 * j; }).sliced(0, 1));
  f(x) = image(x);
  EXPECT_FAILS(RuntimeError, f.realize({3}), "stride");
  image.dim(0).set_stride(Expr());
  EXPECT_THAT(values_of(f, {3}), ElementsAre(1, 11, 21));
}

TEST_F(Arguments, ResultsStayOnTheDeviceOnlyInABufferThatIsPassed) {
  f(x) = x;
  f.gpu_tile(x, xi, 4);
  const Buffer<int> made = f.realize({6}, gpu);
  EXPECT_FALSE(made.device_dirty());
  Buffer<int> passed(6);
  f.realize(passed, gpu);
  EXPECT_TRUE(passed.device_dirty());
  passed(0) = 9;
  EXPECT_TRUE(passed.host_dirty());
  EXPECT_THAT(elements(passed), ElementsAre(9, 1, 2, 3, 4, 5));
}

TEST_F(Arguments, ABlockIsAsLargeAsItsLargestStage) {
  f(x, y) = x + 100 * y;
  h(y) = y * 1000;
  g(x, y) = f(x, y) + f(x + 2, y) + h(y);
  g.gpu_tile(x, y, xi, yi, 8, 4);
  f.compute_at(g, x).gpu_threads(x, y);
  h.compute_at(g, x).gpu_threads(y);
  expect_image(g, 19, 6, [](int i, int j) { return 2 * i + 2 + 1200 * j; }, gpu);
  const std::string ptx = g.compile_to_ptx(gpu);
  EXPECT_THAT(ptx, HasSubstr("ntid 40"));
  EXPECT_THAT(ptx, HasSubstr("st.shared"));
}

TEST_F(Arguments, AThreadKeepsItsOwnValuesOutOfSharedMemory) {
  for (const Expr &length : {Expr(3), hidden(3)}) {
    const RDom r(0, length);
    const Func inner = lambda(x, y, x * y);
    Func out;
    out(x, y) = sum(inner(x + r, y));
    out.gpu_tile(x, y, xi, yi, 4, 4);
    Func(inner).compute_at(out, xi);
    expect_image(out, 9, 5, [](int i, int j) { return (3 * i + 3) * j; }, gpu);
    EXPECT_THAT(out.compile_to_ptx(gpu), Not(HasSubstr("st.shared")));
  }
}

TEST_F(Arguments, OneThreadRunsAScan) {
  const RDom r(1, 4);
  f(x) = x;
  f(r) += f(r - 1);
  f.gpu_single_thread().update().gpu_single_thread();
  EXPECT_THAT(values_of(f, {5}, gpu), ElementsAre(0, 1, 3, 6, 10));
}

TEST(Targets, ParseAndPrint) {
  const Target target("x86-64-linux-cuda_capability_90-cuda-avx2-cuda_capability_100");
  EXPECT_EQ(target.to_string(), "x86-64-linux-avx2-cuda-cuda_capability_100-cuda_capability_90");
  EXPECT_EQ(target.get_cuda_capability_lower_bound(), 90);
  EXPECT_EQ(target.without_feature(Target::CUDA).get_cuda_capability_lower_bound(), -1);
  EXPECT_EQ(target.natural_vector_size<float>(), 8);
  EXPECT_TRUE(target.has_gpu_feature() && target.supported());
  EXPECT_FALSE(target.with_feature(Target::HVX).supported());
  EXPECT_EQ(Target("host-strict_float"), get_host_target().with_feature(Target::StrictFloat));
  for (int feature = 0; feature < Target::FeatureEnd; feature++) {
    const Target with = target.with_feature(static_cast<Target::Feature>(feature));
    EXPECT_EQ(Target(with.to_string()), with);
  }
  EXPECT_REFUSED(Target("host-cdua"), "the unknown word \"cdua\"");
  EXPECT_REFUSED(Target("x86-arm-64"), "more than one architecture");
  EXPECT_FALSE(Target::validate_target_string("cuda-host"));
}

} // namespace
} // namespace sylvite::test
