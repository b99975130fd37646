#include "schedules/schedule_test.h"

namespace sylvite {
namespace {

class WindowReads : public ScheduleTest {
protected:
  static constexpr int taps = 9, depth = 8;

  /// The input is no larger than the output needs, so a read for a point past the edge would leave it.
  void expect_sums(int width, int height) {
    Buffer<int> values(width, height + taps - 1);
    values.fill([](int column, int row) { return pattern(column, row); });
    in.set(values);
    expect_output(width, height, [](int x, int y) { return taps * pattern(x, y + taps / 2); }, gpu());
  }

  /// In the kernel that has most, with its versions for the interior and for the edge.
  int most_loads() const {
    const std::string ptx = pipeline_of(out).compile_to_ptx(gpu());
    int most = 0, loads = 0;
    for (size_t at = 0; at < ptx.size(); at++) {
      loads = ptx.compare(at, 6, ".entry") == 0 ? 0 : loads + (ptx.compare(at, 9, "ld.global") == 0 ? 1 : 0);
      most = std::max(most, loads);
    }
    return most;
  }

  void make_columns() {
    const Var yp("yp");
    out(x, y) = f(x, y);
    out.split(y, y, yp, depth).reorder(yp, x, y).unroll(yp).gpu_tile(x, y, xi, yi, 32, 2);
    f.compute_at(out, xi).store_in(MemoryType::Register).unroll(y);
  }

  ImageParam in{Int(32), 2, "in"};
};

TEST_F(WindowReads, ASumsPointsShareTheirLoadsAtTheEdgeToo) {
  const RDom r(0, taps, "r");
  f(x, y) += in(x, y + r);
  make_columns();
  f.update().unroll(y).unroll(r);
  EXPECT_LE(most_loads(), 2 * (taps + depth - 1));
  expect_sums(33, 19);
  expect_sums(1, 1);
}

TEST_F(WindowReads, SoDoThoseOfTapsThatAreWrittenOut) {
  Expr total = 0;
  for (int tap = 0; tap < taps; tap++) {
    total += in(x, y + tap);
  }
  f(x, y) = total;
  make_columns();
  EXPECT_LE(most_loads(), 2 * (taps + depth - 1));
  expect_sums(33, 19);
  expect_sums(1, 1);
}

} // namespace
} // namespace sylvite
