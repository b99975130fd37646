#include <bit>

#include "schedules/schedule_test.h"

namespace sylvite {
namespace {

using testing::HasSubstr;
using testing::Not;

class LoadEarly : public ScheduleTest {
protected:
  static constexpr int width = 37, height = 21;

  LoadEarly() { out(x, y) = pattern(x, y); }

  std::string unrolled_update() {
    const RVar step("step");
    out.gpu_tile(x, y, xi, yi, 32, 4);
    out.update().split(r.x, r.x, step, 8).unroll(step).gpu_tile(x, xi, 32);
    return out.lowered_stmt(gpu());
  }

  RDom r{1, height - 1, "r"};
};

TEST_F(LoadEarly, AColumnsOwnValuesAreLoadedBeforeItsSteps) {
  out(x, r) += out(x, r - 1);
  const std::string text = unrolled_update();
  EXPECT_THAT(text, HasSubstr("let early"));
  // The last block takes the same path as the others, and its idle threads none.
  EXPECT_THAT(text, Not(testing::ContainsRegex("steady_end = select")));
  expect_output(width, height, [](int x, int y) { return (y + 1) * (pattern(x, 0) + pattern(x, y)) / 2; }, gpu());
}

TEST_F(LoadEarly, NoLoadPassesAStoreThatMayBeToItsPoint) {
  out(x, r) = out(x, r / 2) + 1;
  unrolled_update();
  expect_output(
      width, height, [](int x, int y) { return pattern(x, 0) + static_cast<int>(std::bit_width<unsigned>(y)); }, gpu());
}

TEST_F(LoadEarly, NoLoadPassesAStoreToAPointThatDataChooses) {
  Buffer<int> next(height);
  next.fill([](int row) { return std::min(row + 1, height - 1); });
  out(x, clamp(next(r), 0, height - 1)) = out(x, r) + 1;
  EXPECT_THAT(unrolled_update(), Not(HasSubstr("let early")));
  const auto expected = [](int x, int y) {
    return y == 0 ? pattern(x, 0) : pattern(x, 1) + y - (y == height - 1 ? 0 : 1);
  };
  expect_output(width, height, expected, gpu());
}

} // namespace
} // namespace sylvite
