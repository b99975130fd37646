#include "schedules/schedule_test.h"

namespace sylvite {
namespace {

using testing::HasSubstr;
using testing::Not;

class SkipIdleThreads : public ScheduleTest {
protected:
  SkipIdleThreads() {
    in.fill([](int column, int row) { return pattern(column, row); });
    f(x, y) = in(x, y) * 2;
    out(x, y) = f(x, y) + f(x + 1, y);
    out.gpu_tile(x, y, xi, yi, 32, 4);
  }

  /// The kernel, once its values have been checked at a size that leaves threads idle.
  std::string checked_kernel() const {
    expect_output(37, 5, [](int x, int y) { return 2 * (pattern(x, y) + pattern(x + 1, y)); }, gpu());
    const std::string text = pipeline_of(out).lowered_stmt(gpu());
    return text.substr(text.find("launch out"));
  }

  Buffer<int> in{38, 5};
};

TEST_F(SkipIdleThreads, AThreadsOwnFuncNeedsNoVersionForTheEdge) {
  f.compute_at(out, xi).store_in(MemoryType::Register).unroll(x);
  EXPECT_THAT(checked_kernel(), Not(HasSubstr("else")));
}

TEST_F(SkipIdleThreads, IdleThreadsStillFillWhatTheBlockShares) {
  f.compute_at(out, x).gpu_threads(x, y);
  EXPECT_THAT(checked_kernel(), HasSubstr("else"));
}

} // namespace
} // namespace sylvite
