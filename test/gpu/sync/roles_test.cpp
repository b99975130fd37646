// An async() producer gets the values that its loads depend on, and hands over only registers that the block has.
#include "gpu/hopper_test.h"
#include "gpu/kernel_outline.h"

namespace sylvite::test {
namespace {

using TmaProducer = WithTma;

/// Gathers pages of 4 rows, one a step, in the order that a table computed in the kernel gives.
struct Pages {
  Pages() {
    page(y) = table(y) + 1;
    tile(x, y) = data(x, clamp(page(y / 4), 0, 7) * 4 + y % 4);
    out(x, y) = tile(31 - x, y) + 1;
    out.bound(x, 0, 32).bound(y, 0, 40).split(y, y, yi, 4).split(y, y, step, 5).split(yi, group, yi, 4);
    out.gpu_blocks(y).gpu_warpgroups(group).gpu_threads(x, yi);
    tile.compute_at(out, step).store_in(MemoryType::GPUSharedAsync).gpu_copy(CopyEngine::TMA).ring_buffer(2).async();
  }

  void expect_right() {
    Buffer<int> numbers(10);
    numbers.for_each_element([&](int i) { numbers(i) = i * 3 % 7; });
    table.set(numbers);
    data.set(samples({32, 32}));
    EXPECT_TRUE(holds(out.realize({32, 40}, device_target()),
                      [&](int i, int j) { return sample(31 - i, (numbers(j / 4) + 1) * 4 + j % 4) + 1; }));
  }

  int barriers_with_producer() const {
    return occurrences(ir::concat(kernel_after("elide_barriers", out, hopper).body), "barrier with the producer");
  }

  ImageParam data{Int(32), 2, "data"}, table{Int(32), 1, "table"};
  Var x{"x"}, y{"y"}, yi{"yi"}, step{"step"}, group{"group"};
  Func page{"page"}, tile{"tile"}, out{"out"};
};

TEST_F(TmaProducer, TheProducerReadsWhatWasComputedBeforeTheKernel) {
  Pages inlined, at_root;
  at_root.page.compute_root().gpu_single_thread();
  for (Pages *pages : {&inlined, &at_root}) {
    pages->expect_right();
    EXPECT_EQ(pages->barriers_with_producer(), 0);
  }
}

TEST_F(TmaProducer, TheProducerWaitsForWhatTheConsumersCompute) {
  for (const MemoryType memory : {MemoryType::GPUShared, MemoryType::Global}) {
    Pages once, each_step;
    once.page.compute_at(once.out, once.y).store_in(memory).gpu_threads(once.y);
    once.expect_right();
    EXPECT_EQ(once.barriers_with_producer(), 1);
    // Now the consumers must also wait until the producer has read the last one.
    each_step.page.compute_at(each_step.out, each_step.step).store_in(memory);
    each_step.expect_right();
    EXPECT_EQ(each_step.barriers_with_producer(), 2);
  }
}

TEST_F(TmaProducer, TheProducerComputesItsOwnRegisters) {
  Pages pages;
  pages.page.compute_at(pages.out, pages.step).store_in(MemoryType::Register).unroll(pages.y);
  pages.expect_right();
  EXPECT_EQ(pages.barriers_with_producer(), 0);
}

TEST_F(TmaProducer, AProducerCannotReadOtherThreadsRegisters) {
  Pages pages;
  pages.page.compute_at(pages.out, pages.y).store_in(MemoryType::Register).gpu_threads(pages.y);
  EXPECT_THAT(compile_error(pages.out, hopper),
              AllOf(HasSubstr("tile is async()"), HasSubstr("That takes page"), HasSubstr("Store it in GPUShared")));
  pages.page.store_in(MemoryType::GPUShared);
  pages.expect_right();
}

TEST(Roles, NoWarpgroupTakesMoreRegistersThanTheCap) {
  const auto ptx_under = [](int cap) {
    Pages pages;
    pages.out.gpu_blocks_per_sm(2).gpu_max_registers(cap);
    return pages.out.compile_to_ptx(hopper);
  };
  // Two blocks of 256 threads start with 128 registers a thread.
  EXPECT_THAT(ptx_under(96), Not(HasSubstr("setmaxnreg")));
  EXPECT_THAT(ptx_under(170), AllOf(HasSubstr("setmaxnreg.inc.sync.aligned.u32 168"), HasSubstr(".maxnreg 128")));
  EXPECT_THAT(ptx_under(255), HasSubstr("setmaxnreg.inc.sync.aligned.u32 224"));
}

TEST_F(TmaProducer, AProducerRunsUnderARegisterCap) {
  for (const int cap : {64, 168}) {
    Pages pages;
    pages.out.gpu_blocks_per_sm(2).gpu_max_registers(cap);
    pages.expect_right();
  }
}

} // namespace
} // namespace sylvite::test
