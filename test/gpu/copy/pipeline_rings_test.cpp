// Rings run their copies ahead, and are right for any number of steps.
#include "gpu/kernel_outline.h"

namespace sylvite::test {
namespace {

/// Each thread sums a row, 8 columns a step, from tiles that the block copies together.
class StagedRings : public PipelineTest {
protected:
  StagedRings() {
    f(x, y) = in(x, y);
    g(x, y) = in(x, y + 1);
  }

  void sum_rows(const Expr &term) {
    total(y) += term;
    out(y) = total(y);
    out.split(y, y, yi, 32).split(y, y, yo, 2).gpu_blocks(y).gpu_threads(yi);
    total.compute_at(out, yo).store_in(MemoryType::Register).gpu_threads(y);
    total.update().split(r, ro, ri, 8).reorder(ri, y, ro).gpu_threads(y);
  }

  Func ring(Func tile, int slots, MemoryType memory = MemoryType::GPUSharedAsync) {
    return tile.compute_at(total, ro).store_in(memory).gpu_copy().ring_buffer(slots);
  }

  void check(const std::function<int(int, int)> &term = sample) {
    for (const int columns : {0, 5, 8, 16, 19, 61}) {
      in.set(strided_samples(columns, 101, 64));
      EXPECT_TRUE(holds(out.realize({100}, gpu),
                        [&](int row, int) { return sum_over(columns, [&](int k) { return term(k, row); }); }))
          << columns << " columns";
    }
  }

  static int product(int k, int row) { return sample(k, row) * sample(k, row + 1); }

  RDom r{0, in.width()};
  Func total{"total"};
};

TEST_F(StagedRings, TakeOneWaitAndOneBarrierAStep) {
  sum_rows(f(r, y) * g(r, y));
  ring(f, 3);
  ring(g, 3);
  check(product);
  EXPECT_THAT(outline(out), HasSubstr("copy:f copy:g commit copy:f copy:g commit "
                                      "{ wait1 | copy:f copy:g commit total }"));
}

TEST_F(StagedRings, OfMoreSlotsLeaveMoreInFlight) {
  sum_rows(f(r, y));
  for (const int slots : {2, 5}) {
    ring(f, slots);
    check();
    EXPECT_THAT(outline(out), HasSubstr("{ wait" + std::to_string(slots - 2) + " | copy:f commit total }"));
  }
}

TEST_F(StagedRings, MayBeHoistedJustOutsideTheirLoop) {
  sum_rows(f(r, y));
  ring(f, 3).hoist_storage(out, yo);
  check();
  EXPECT_THAT(outline(out), HasSubstr("{ wait1 | copy:f commit total }"));
}

TEST_F(StagedRings, RunOnAcrossTwoLoops) {
  sum_rows(f(r, y));
  ring(f, 4).hoist_storage(out, y);
  check();
  EXPECT_EQ(outline(out), "copy:f commit copy:f commit copy:f commit { total { wait2 | copy:f commit total } out }");
}

TEST_F(StagedRings, InPlainSharedRunAheadToo) {
  sum_rows(f(r, y));
  ring(f, 2, MemoryType::GPUShared);
  check();
  EXPECT_THAT(outline(out), HasSubstr("f { | f total }"));
  EXPECT_THAT(out.compile_to_ptx(gpu), Not(HasSubstr("cp.async")));
}

TEST_F(StagedRings, MayDifferInLengthAndLevel) {
  sum_rows(f(r, y) * g(r, y));
  ring(f, 2);
  ring(g, 4).hoist_storage(out, y);
  check(product);
}

TEST_F(StagedRings, MixWithAFuncThatIsNotOne) {
  sum_rows(f(r, y) * g(r, y));
  ring(f, 3);
  g.compute_at(total, ro).store_in(MemoryType::GPUSharedAsync).gpu_copy();
  check(product);
}

TEST_F(StagedRings, FeedARingThatCannotRunAhead) {
  h(x, y) = f(x, y) * 2 + 1;
  sum_rows(h(r, y));
  ring(f, 3);
  h.compute_at(total, ro).gpu_threads(x).ring_buffer(2);
  check([](int k, int row) { return sample(k, row) * 2 + 1; });
}

TEST_F(StagedRings, CarryTheirOwnProducersAhead) {
  h(x, y) = f(x, y) + f(x, y + 1);
  sum_rows(h(r, y));
  h.compute_at(total, ro).split(y, yo, y, 16).gpu_threads(y).ring_buffer(3);
  f.compute_at(h, yo).store_in(MemoryType::GPUSharedAsync).gpu_copy();
  check([](int k, int row) { return sample(k, row) + sample(k, row + 1); });
}

TEST_F(StagedRings, MayBelongToOneThread) {
  sum_rows(f(r, y));
  total.update().reorder(ri, ro, y);
  f.compute_at(total, ro).store_in(MemoryType::GPUSharedAsync).vectorize(x, 4).ring_buffer(3);
  check();
  EXPECT_THAT(outline(out), HasSubstr("{ copy:f commit wait2 total }"));
}

TEST_F(StagedRings, MayBeSpecialized) {
  sum_rows(f(r, y));
  f.compute_at(total, ro).store_in(MemoryType::GPUSharedAsync).ring_buffer(3);
  f.specialize(in.width() % 2 == 0).gpu_copy();
  f.gpu_copy(4);
  check();
  EXPECT_THAT(outline(out), HasSubstr("{ wait1 | copy:f commit total }"));
}

TEST_F(StagedRings, NeedASerialLoopAndSharedMemory) {
  sum_rows(f(r, y));
  f.compute_at(out, y).ring_buffer(2).gpu_copy();
  EXPECT_THAT(compile_error(out), HasSubstr("computed at out.y, which is not one"));
  f.compute_at(total, ro).store_in(MemoryType::Global);
  EXPECT_THAT(compile_error(out), HasSubstr("f has a ring_buffer in a GPU kernel, but it is stored in Global"));
  f.store_in(MemoryType::GPUShared).store_at(out, yo);
  EXPECT_THAT(compile_error(out), HasSubstr("Use hoist_storage in place of store_at"));
}

} // namespace
} // namespace sylvite::test
