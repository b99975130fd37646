// compute_with for a stage whose Func is computed at a loop of its partner.
#include "schedule_test.h"
#include "support/simulator.h"

namespace sylvite {
namespace {

/// `f` scales each row by its first point, and `out` sums the columns of the same product, in strips of 4 rows.
class JoiningMidway : public ScheduleTest {
protected:
  JoiningMidway() {
    h(y) = pattern(0, y) % 5;
    f(x, y) = pattern(x, y) * h(y);
    out(x) += pattern(x, r) * h(r);
    f.output_buffer().dim(1).set_bounds(0, rows);
    f.split(y, yo, yi, 4, TailStrategy::GuardWithIf);
    partial = out.update().split(r, ro, ri, 4).rfactor(ro, yo);
    stored = partial.in().compute_root();
  }

  Realization run(int width, const Target &target) {
    Realization both({Buffer<int>(width, rows), Buffer<int>(width)});
    Pipeline({f, out}).realize(both, target);
    return both;
  }

  void expect_results(int width, const Target &target) {
    const Realization both = run(width, target);
    const auto product = [](int x, int y) { return pattern(x, y) * (pattern(0, y) % 5); };
    expect_values(both[0], product);
    const Buffer<int> sums = both[1];
    for (int column = 0; column < width; column++) {
      int sum = 0;
      for (int row = 0; row < rows; row++) {
        sum += product(column, row);
      }
      ASSERT_EQ(sums(column), sum) << "in column " << column;
    }
  }

  void join_on_host() {
    stored.compute_with(f, yo);
    partial.compute_at(f, yo).update().reorder(x, ri, yo).compute_with(f, yi);
  }

  void expect_refusal(const std::string &text) {
    EXPECT_THAT([&] { run(8, get_host_target()); }, testing::ThrowsMessage<CompileError>(testing::HasSubstr(text)));
  }

  static constexpr int rows = 11;
  RDom r{0, rows, "r"};
  RVar ro{"ro"}, ri{"ri"};
  Func partial, stored;
};

TEST_F(JoiningMidway, AProducerServesBothOnTheHost) {
  join_on_host();
  h.compute_at(f, yi);
  expect_results(13, get_host_target());
  f.parallel(yo);
  stored.parallel(yo);
  expect_results(13, get_host_target());
}

TEST_F(JoiningMidway, ABlockKeepsItsSumsInRegisters) {
  f.split(x, xo, xi, 32).reorder(xi, yi, xo, yo).gpu_blocks(xo, yo).gpu_threads(xi);
  stored.split(x, xo, xi, 32).gpu_blocks(xo, yo).gpu_threads(xi).compute_with(f, xo);
  partial.compute_at(f, xo).store_in(MemoryType::Register).split(x, xo, xi, 32).gpu_threads(xi);
  partial.update().split(x, xo, xi, 32).reorder(xi, ri, xo, yo).gpu_threads(xi);
  h.compute_at(f, yi).store_in(MemoryType::Register);
  out.gpu_tile(x, xi, 32).update().gpu_tile(x, xi, 32);
  for (const Var &level : {yi, xi}) {
    partial.update().compute_with(f, level);
    const test::SimulatorCounts counts;
    expect_results(45, gpu());
    if (test::on_simulator()) {
      EXPECT_EQ(counts.of(SYLVITE_SIM_LAUNCHES), 3);
    }
  }
}

TEST_F(JoiningMidway, NeedsALoopInsideItsLevel) {
  join_on_host();
  partial.update().compute_with(f, yo);
  expect_refusal("Name a loop inside that one");
}

TEST_F(JoiningMidway, NeedsItsReaderToWait) {
  join_on_host();
  f.reorder(x, yi, yo);
  stored.split(x, yi, x, 4).compute_with(f, yi);
  expect_refusal("would read it before those loops are over");
}

TEST_F(JoiningMidway, MustBeTheLastStage) {
  join_on_host();
  partial.split(x, xo, x, 4).compute_with(f, yi);
  expect_refusal("Only the last stage");
}

TEST_F(JoiningMidway, HasOneIterationOfTheLoopsOutside) {
  join_on_host();
  partial.update().reorder(x, yo, ri);
  expect_refusal("must have one iteration there");
}

} // namespace
} // namespace sylvite
