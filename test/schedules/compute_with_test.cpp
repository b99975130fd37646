#include "schedule_test.h"

namespace sylvite {
namespace {

class ComputeWith : public ScheduleTest {
protected:
  ComputeWith() {
    order.clear();
    externs.emplace("note", JITExtern(&note));
  }

  static int note(int value) { return order.emplace_back(value); }
  static Expr noted(const Expr &value) { return call_extern(Int(32), "note", {value}); }

  static inline std::vector<int> order;
};

TEST_F(ComputeWith, AlignsLoopsAsAsked) {
  f(x, y) = noted(100 + y);
  g(x, y) = noted(200 + y);
  out(x, y) = f(x, y) + g(x, y + 1) + g(x, y + 2);
  f.compute_root();
  g.compute_root();
  const std::pair<LoopAlignStrategy, std::vector<int>> cases[] = {
      {LoopAlignStrategy::Auto, {100, 101, 201, 202, 203}},
      {LoopAlignStrategy::AlignStart, {100, 201, 101, 202, 203}},
      {LoopAlignStrategy::AlignEnd, {201, 100, 202, 101, 203}}};
  for (const auto &[alignment, expected] : cases) {
    g.compute_with(f, y, {{y, alignment}});
    order.clear();
    expect_output(1, 2, [](int, int y) { return 503 + 3 * y; });
    EXPECT_EQ(order, expected);
  }
}

TEST_F(ComputeWith, SharesAProducerThatSlides) {
  h(x, y) = counted(pattern(x, y));
  f(x, y) = h(x, y) + h(x, y + 1);
  g(x, y) = h(x, y) * 2;
  out(x, y) = f(x, y) - g(x, y);
  f.compute_root();
  g.compute_root().compute_with(f, y);
  h.compute_at(f, y);
  expect_output(5, 6, [](int, int) { return 1000; });
  EXPECT_EQ(calls.exchange(0), 5 * 6 * 2);
  h.store_root();
  expect_output(5, 6, [](int, int) { return 1000; });
  EXPECT_EQ(calls, 5 * 7);
}

TEST_F(ComputeWith, JoinsThreeStagesWithTailsAndUpdates) {
  RDom r(0, 3);
  f(x, y) = pattern(x, y);
  f(x, y) += y;
  g(x, y) = x;
  g(x, y) += sum(r * x);
  h(x, y) = counted(x - y);
  out(x, y) = f(x, y) + g(x + 2, y - 3) + h(2 * x, y);
  f.compute_root().update().split(y, yo, yi, 4, TailStrategy::GuardWithIf).parallel(yo);
  g.compute_root().update().split(y, yo, yi, 3, TailStrategy::GuardWithIf).parallel(yo).compute_with(f.update(), x);
  h.compute_root().split(y, yo, yi, 2, TailStrategy::GuardWithIf).parallel(yo).compute_with(g.update(), yi);
  expect_output(6, 11, [](int x, int y) { return pattern(x, y) + 4 * (x + 2) + 2 * x; });
  EXPECT_EQ(calls, 11 * 11);
}

TEST_F(ComputeWith, FillsTwoOutputsOfDifferentSizesInVectors) {
  Buffer<int> values(21, 5), first(21, 3), second(9, 5);
  values.for_each_element([&](int column, int row) { values(column, row) = pattern(column, row); });
  f(x, y) = values(x, y);
  g(x, y) = -values(x, y);
  f.split(x, xo, xi, 4).vectorize(xi);
  g.split(x, xo, xi, 4).vectorize(xi).compute_with(f, xi);
  Pipeline({f, g}).realize({first, second});
  expect_values(first, [](int x, int y) { return pattern(x, y); });
  expect_values(second, [](int x, int y) { return -pattern(x, y); });
}

TEST_F(ComputeWith, RefusesStagesThatDoNotMatch) {
  f(x, y) = x;
  g(x, y) = f(x, y);
  out(x, y) = g(x, y);
  g.compute_root().compute_with(f, y);
  expect_error("g cannot be computed with f, because f is inlined");
  f.compute_root();
  expect_error("f and g cannot share loops, because one of them needs another to be complete");
  f.parallel(y);
  expect_error("its loop y is");
  f.serial(y).reorder(y, x);
  expect_error("they have different numbers of loops outside y");
  f.compute_at(out, y);
  expect_error("Give both the same compute level");
}

TEST_F(ComputeWith, TwoStagesOfOneFuncJoinAThird) {
  const RDom r(1, 4);
  f(x, y) = x + y;
  f(x, y) += 0 * noted(100 + y);
  f(r, y) += f(r - 1, y) + 0 * noted(200 + y);
  g(x, y) = noted(300 + y);
  out(x, y) = f(x, y) + g(x, y);
  g.compute_root();
  f.compute_root().update(0).compute_with(g, y);
  f.update(1).compute_with(g, y);
  expect_output(5, 2, [](int x, int y) { return x * (x + 1) / 2 + (x + 1) * y + 300 + y; });
  order.erase(std::unique(order.begin(), order.end()), order.end());
  EXPECT_THAT(order, testing::ElementsAre(300, 100, 200, 301, 101, 201));
  g.split(y, y, yi, 2);
  f.update(0).split(y, y, yi, 2);
  f.update(1).split(y, y, yi, 4);
  expect_error("only in loops over Vars that both split alike");
}

} // namespace
} // namespace sylvite
