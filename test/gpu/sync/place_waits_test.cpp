// A wait stands as late as it can, and leaves in flight all that is not read next.
#include "gpu/kernel_outline.h"

namespace sylvite::test {
namespace {

class StagedWaits : public PipelineTest {
protected:
  StagedWaits() {
    f(x) = in(x, 0);
    g(x) = in(x, 1);
    in.set(samples({80, 4}));
  }

  void copy_for_each_block(const std::vector<Func> &tiles) {
    out.gpu_tile(x, xi, 32);
    for (Func tile : tiles) {
      tile.compute_at(out, x).store_in(MemoryType::GPUSharedAsync).gpu_threads(x);
    }
  }
};

TEST_F(StagedWaits, TwoInputsAreInFlightTogether) {
  out(x) = f(x + 1) * g(x + 2) + f(x) + g(x);
  copy_for_each_block({f, g});
  EXPECT_EQ(outline(out), "copy:f commit copy:g commit wait0 | out");
  EXPECT_TRUE(holds(out.realize({70}, gpu),
                    [](int i, int) { return sample(i + 1, 0) * sample(i + 2, 1) + sample(i, 0) + sample(i, 1); }));
}

TEST_F(StagedWaits, AFuncThatIsReadLaterStaysInFlight) {
  h(x) = f(x) + f(x + 1);
  out(x) = g(x) + g(x + 1) + h(x + 1) + h(x);
  copy_for_each_block({f, g});
  h.compute_at(out, x).gpu_threads(x);
  EXPECT_EQ(outline(out), "copy:f commit copy:g commit wait1 | h wait0 | out");
  EXPECT_TRUE(holds(out.realize({70}, gpu), [](int i, int) {
    return sample(i, 1) + sample(i + 1, 1) + sample(i, 0) + 2 * sample(i + 1, 0) + sample(i + 2, 0);
  }));
}

TEST_F(StagedWaits, ALaterCopyStartsBeforeAnEarlierOneIsAwaited) {
  h(x) = f(x) + f(x + 1);
  out(x) = h(x + 1) + h(x) + g(x) + g(x + 1);
  copy_for_each_block({f, g});
  h.compute_at(out, x).gpu_threads(x);
  EXPECT_EQ(outline(out), "copy:f commit copy:g commit wait1 | h wait0 | out");
}

TEST_F(StagedWaits, EveryThreadWaitsThoughFewerRead) {
  out(x) = f(4 * x) + f(4 * x + 3);
  out.gpu_tile(x, xi, 16);
  f.compute_at(out, x).store_in(MemoryType::GPUSharedAsync).gpu_threads(x);
  const ir::Launch kernel = kernel_after("elide_barriers", out);
  ir::visit(kernel.body, [](const ir::Stmt &s) {
    EXPECT_FALSE(s.kind() == ir::StmtKind::If && contains(s, ir::StmtKind::Wait));
    return true;
  });
  EXPECT_TRUE(holds(out.realize({20}, gpu), [](int i, int) { return sample(4 * i) + sample(4 * i + 3); }));
}

TEST_F(StagedWaits, AThreadThatReadsItsOwnCopyNeedsNoBarrier) {
  out(x) = f(x) * 2;
  copy_for_each_block({f});
  EXPECT_EQ(outline(out), "copy:f commit wait0 out");
  EXPECT_TRUE(holds(out.realize({70}, gpu), [](int i, int) { return sample(i) * 2; }));
}

TEST_F(StagedWaits, ALoopThatMayNotRunStillEndsItsCopies) {
  // With no steps nothing reads f, and `later` takes over its bytes.
  Param<int> steps("steps");
  const RDom r(0, steps);
  Func later("later");
  h(x) += f(x + r % 2);
  later(x) = h(x) + x;
  out(x) = later(x) + later(x + 1);
  copy_for_each_block({f});
  h.compute_at(out, x).gpu_threads(x).update().reorder(x, r).gpu_threads(x);
  later.compute_at(out, x).gpu_threads(x);
  for (const int count : {0, 3}) {
    steps.set(count);
    auto total = [&](int i) { return i + sum_over(count, [&](int k) { return sample(i + k % 2); }); };
    EXPECT_TRUE(holds(out.realize({70}, gpu), [&](int i, int) { return total(i) + total(i + 1); }));
  }
}

} // namespace
} // namespace sylvite::test
