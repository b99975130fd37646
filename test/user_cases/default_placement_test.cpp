// Where stages and storage go when the schedule does not say.
#include "support/pipelines.h"

namespace sylvite::test {
namespace {

class DefaultPlacement : public PipelineTest {
protected:
  std::vector<std::string> warnings() { return out.compiled_module(gpu).report().warnings; }
};

TEST_F(DefaultPlacement, AnInitializationJoinsItsUpdateOnTheDevice) {
  const RDom r(0, in.width());
  out(x, y) = x + 100 * y;
  out(x, y) += in(r, y);
  out.update().gpu_reduce(r, 32).gpu_blocks(x, y);
  EXPECT_EQ(occurrences(out.lowered_stmt(gpu), "launch "), 2);
  EXPECT_THAT(warnings(), testing::IsEmpty());
  in.set(samples({40, 3}));
  EXPECT_TRUE(holds(out.realize({259, 3}, gpu),
                    [](int i, int j) { return i + 100 * j + sum_over(40, [&](int k) { return sample(k, j); }); }));
  out.host();
  EXPECT_EQ(occurrences(out.lowered_stmt(gpu), "launch "), 1);
}

TEST_F(DefaultPlacement, AnyOtherStageOnTheHostIsWarnedOf) {
  f(x) = x;
  g(x) = f(x) + 1;
  out(x) = g(x) * 2;
  f.compute_root().gpu_tile(x, xi, 32);
  g.compute_root();
  out.gpu_tile(x, xi, 32);
  EXPECT_THAT(warnings(), testing::ElementsAre(AllOf(HasSubstr("g has no GPU schedule"), HasSubstr("g.host()"))));
  g.host();
  EXPECT_THAT(warnings(), testing::IsEmpty());
  out.host();
  EXPECT_THAT(compile_error(out), HasSubstr("out has host(), but it is computed in a GPU kernel"));
}

TEST_F(DefaultPlacement, AThreadsLargeFuncsStayOutOfLocalMemory) {
  const RDom r(0, 700);
  f(x, y) = x + y;
  g(x, y) = x - y;
  out(y) = sum(f(r, y) + f(699 - r, y) + g(r, y) + g(699 - r, y));
  out.gpu_tile(y, yi, 8);
  f.compute_at(out, yi);
  g.compute_at(out, yi);
  const std::string lowered = out.lowered_stmt(gpu);
  EXPECT_THAT(lowered, testing::ContainsRegex("allocate int32 [fg].[^\n]* in Global"));
  EXPECT_THAT(lowered, testing::ContainsRegex("allocate int32 [fg].[^\n]* in Stack"));
  EXPECT_TRUE(holds(out.realize({20}, gpu), [](int, int) { return 2 * 699 * 700; }));
}

TEST_F(DefaultPlacement, TheRoomForThemDoesNotGrowWithTheOutput) {
  f(x, y, t) = x + y + 1000 * t;
  out(y, t) = f(y, y, t);
  out.gpu_tile(y, yi, 2).gpu_blocks(t);
  // 128 MB a block, of which a thread touches one element. All the blocks together would pass any index.
  f.compute_at(out, yi).bound_storage(x, 1 << 24);
  EXPECT_TRUE(holds(out.realize({21, 9}, gpu), [](int i, int j) { return 2 * i + 1000 * j; }));
}

} // namespace
} // namespace sylvite::test
