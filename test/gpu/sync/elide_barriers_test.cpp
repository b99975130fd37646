// The barriers that must go, and those that must stay. On the simulator, a run also proves that there is no race.
#include "gpu/kernel_outline.h"

namespace sylvite::test {
namespace {

class StagedBarriers : public PipelineTest {
protected:
  StagedBarriers() {
    f(x, y) = x * 3 + y;
    g(x, y) = x - y;
  }

  /// A block takes 64 columns of 3 rows, one row after another.
  void stage_at(const Var &level, const std::vector<Func> &stages) {
    out.split(x, x, xi, 64).split(y, y, yi, 3).reorder(xi, yi, x, y).gpu_blocks(x, y).gpu_threads(xi);
    for (Func stage : stages) {
      stage.compute_at(out, level).reorder(y, x).gpu_threads(x);
    }
  }

  void expect(const std::string &barriers, const Reference &values) {
    EXPECT_EQ(outline(out, gpu), barriers);
    EXPECT_TRUE(holds(out.realize({100, 5}, gpu), values));
  }
};

TEST_F(StagedBarriers, GoWhereEachThreadReadsItsOwn) {
  out(x, y) = f(x, y) + f(x, y + 1);
  stage_at(x, {f});
  expect("f out", [](int i, int j) { return i * 6 + j * 2 + 1; });
}

TEST_F(StagedBarriers, StayWhereAThreadReadsItsNeighbours) {
  out(x, y) = f(x, y) + f(x + 1, y);
  stage_at(x, {f});
  expect("f | out", [](int i, int j) { return i * 6 + j * 2 + 3; });
}

TEST_F(StagedBarriers, StayWhereTheDataChooses) {
  out(x, y) = f(clamp(in(x, y), 0, 63), y);
  stage_at(x, {f});
  in.set(samples({100, 5}));
  expect("f | out", [](int i, int j) { return sample(i, j) * 3 + j; });
}

TEST_F(StagedBarriers, StayWhereAParamChooses) {
  const Param<int> shift("shift", 1, 0, 1);
  out(x, y) = f(x, y) + f(x + shift, y);
  stage_at(x, {f});
  expect("f | out", [](int i, int j) { return i * 6 + j * 2 + 3; });
}

TEST_F(StagedBarriers, StayWhereTheAxesAreSwapped) {
  out(x, y) = f(x, y);
  out.gpu_tile(x, y, xi, yi, 8, 8);
  f.compute_at(out, x).reorder(y, x).gpu_threads(y, x);
  expect("f | out", [](int i, int j) { return i * 3 + j; });
}

TEST_F(StagedBarriers, OneServesTwoIndependentStages) {
  out(x, y) = f(x, y) + f(x + 1, y) + g(x, y) + g(x + 1, y);
  stage_at(x, {f, g});
  expect("f g | out", [](int i, int) { return i * 8 + 4; });
}

TEST_F(StagedBarriers, AllStayWithoutElision) {
  out(x, y) = f(x, y) + g(x, y);
  stage_at(yi, {f, g});
  expect("f g out", [](int i, int) { return i * 4; });
  gpu = gpu.with_feature(Target::NoBarrierElision);
  expect("{ f | g | out | }", [](int i, int) { return i * 4; });
}

TEST_F(StagedBarriers, StayBeforeALoopWritesAgain) {
  out(x, y) = f(x, y) + f(x + 1, y);
  stage_at(yi, {f});
  expect("{ f | out | }", [](int i, int j) { return i * 6 + j * 2 + 3; });
}

TEST_F(StagedBarriers, ALaterOneCoversTheLoopsBackEdge) {
  h(x, y) = f(x, y) + f(x + 1, y);
  out(x, y) = h(x, y) + h(x + 1, y);
  stage_at(yi, {f, h});
  expect("{ f | h | out }", [](int i, int j) { return i * 12 + j * 4 + 12; });
}

TEST_F(StagedBarriers, StayBeforeBytesAreReused) {
  // Each thread reads only its own points, but `wide` lies over the bytes of other threads' f.
  Func wide("wide");
  h(x, y) = f(x, y) + 1;
  wide(x, y) = cast<int64_t>(h(x, y));
  out(x, y) = cast<int>(wide(x, y));
  stage_at(x, {f, h, wide});
  expect("f h | wide out", [](int i, int j) { return i * 3 + j + 1; });
}

TEST_F(StagedBarriers, StayForGlobalMemoryToo) {
  out(x, y) = f(x, y) + f(x + 1, y);
  stage_at(yi, {f.store_in(MemoryType::Global)});
  expect("{ f | out | }", [](int i, int j) { return i * 6 + j * 2 + 3; });
}

TEST_F(StagedBarriers, StayBetweenAnUpdateAndAnotherThreadsWrite) {
  const RDom r(0, 32);
  f(r * 2, y) = -1;
  out(x, y) = f(x % 64, y);
  stage_at(x, {f.bound(x, 0, 64)});
  f.update().reorder(y, r).allow_race_conditions().gpu_threads(r);
  expect("f | f | out", [](int i, int j) { return i % 2 == 0 ? -1 : i % 64 * 3 + j; });
}

TEST_F(StagedBarriers, GoOnlyIfRowsKeepTheirPlacesFromStepToStep) {
  // Each thread has a row of its own, which grows with each step of the loop.
  const Param<int> growth("growth", 2);
  h(x, y) = x + y;
  out(x, y) = h(0, x) + h(y * growth, x);
  out.split(x, x, xi, 64).reorder(xi, y, x).gpu_blocks(x).gpu_threads(xi);
  h.compute_at(out, y).store_in(MemoryType::GPUShared).gpu_threads(y);
  expect("h out", [](int i, int j) { return i * 2 + j * 2; });
}

} // namespace
} // namespace sylvite::test
