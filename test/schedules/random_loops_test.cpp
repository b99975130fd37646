// Random scans and limited reductions give under a random schedule what plain loops give.
#include <climits>
#include <random>

#include "schedule_test.h"
#include "tensor_operands.h"

namespace sylvite {
namespace {

class RandomLoops : public ScheduleTest, public testing::WithParamInterface<int> {
protected:
  int between(int low, int high) { return low + static_cast<int>(generator() % (high - low + 1)); }

  /// Splits x of out, and returns its loops from the outermost in.
  std::vector<Var> schedule_consumer(bool on_gpu) {
    std::vector<Var> loops{x};
    if (between(0, 1) == 1) {
      const bool shifts = !on_gpu && between(0, 1) == 1;
      out.split(x, x, xi, between(2, 5), shifts ? TailStrategy::ShiftInwards : TailStrategy::GuardWithIf);
      loops.push_back(xi);
    }
    if (on_gpu) {
      out.gpu_tile(y, yi, 4);
      loops.insert(loops.begin(), yi);
    } else if (between(0, 2) == 0) {
      loops.push_back(y);
      loops.size() == 3 ? out.reorder(y, xi, x) : out.reorder(y, x);
    } else {
      loops.insert(loops.begin(), y);
    }
    return loops;
  }

  std::mt19937 generator{static_cast<unsigned>(GetParam())};
};

TEST_P(RandomLoops, Scan) {
  const bool on_gpu = GetParam() % 3 == 0;
  const int first = between(-3, 6), count = between(0, 25), reach = between(1, 3), direction = between(0, 1) * 2 - 1;
  const int stride = between(-1, 2), offset = between(-5, 8), other = between(-2, 2), rows = between(0, 1);
  const RDom r(first, count);
  h(x, y) = x * 3 + y;
  f(x, y) = h(x, y) % 5;
  f(direction * r, y) = (f(direction * (r - 1), y) + 2 * f(direction * (r - reach), y) + h(r, y)) % 1001;
  out(x, y) = f(direction * (stride * x + offset), y) * 1001 + f(direction * (stride * x + offset + other), y + rows);
  const std::vector<Var> loops = schedule_consumer(on_gpu);
  const int computed = between(1, static_cast<int>(loops.size()) - 1), stored = between(on_gpu ? 0 : -1, computed - 1);
  f.compute_at(out, loops[computed]).store_at(stored < 0 ? LoopLevel::root() : LoopLevel(out, loops[stored]));
  if (between(0, 1) == 1) {
    h.compute_at(out, loops[between(on_gpu ? 0 : std::max(stored, 0), computed)]);
  }
  if (between(0, 2) == 0) {
    f.update().split(r, RVar("ro"), RVar("ri"), 2);
  }
  const auto value = [&](int position, int row) {
    std::map<int, int> written;
    const auto at = [&](int p) { return written.contains(p) ? written[p] : ((direction * p * 3 + row) % 5 + 5) % 5; };
    for (int p = first; p < first + count; p++) {
      const int next = ((at(p - 1) + 2 * at(p - reach) + p * 3 + row) % 1001 + 1001) % 1001;
      written[p] = next;
    }
    return at(position);
  };
  expect_output(
      13, 5,
      [&](int x, int y) { return value(stride * x + offset, y) * 1001 + value(stride * x + offset + other, y + rows); },
      on_gpu ? gpu() : get_host_target());
}

TEST_P(RandomLoops, LimitedSum) {
  const bool on_gpu = GetParam() % 3 == 0, uses_select = between(0, 1) == 1;
  std::vector<int> bounds{INT_MIN, INT_MAX, between(-9, 50), between(-9, 50), between(-9, 50), between(-9, 50)};
  std::ranges::shuffle(bounds, generator);
  const Buffer<int> table = test::table_of(bounds);
  const int first = between(-7, 7), count = between(10, 40), scale = between(1, 3), slope = between(-2, 2);
  const int divisor = between(1, 4);
  RDom r(first, count);
  const Expr is_kept = table(y) <= r * scale && r / divisor < table(y + 1) + slope * x;
  if (!uses_select) {
    r.where(is_kept);
  }
  h(x, y) = pattern(x, y);
  const Expr term = h(r + x, y) + h(r + x + 1, y);
  f(x, y) += uses_select ? select(is_kept, term, 0) : term;
  out(x, y) = f(x, y);
  const std::vector<Var> loops = schedule_consumer(on_gpu);
  f.compute_at(out, loops[between(0, static_cast<int>(loops.size()) - 1)]);
  const RVar ro("ro"), ri("ri");
  f.update().split(r, ro, ri, between(1, 6));
  if (between(0, 1) == 1) {
    f.update().reorder(ri, x, ro);
  }
  if (between(0, 2) > 0) {
    h.compute_at(f, ro);
    between(0, 1) == 1 ? h.store_at(f, Var::outermost()) : h;
  }
  const auto expected = [&](int x, int y) {
    const auto end = static_cast<int>(static_cast<unsigned>(bounds[y + 1]) + static_cast<unsigned>(slope * x));
    int sum = 0;
    for (int k = first; k < first + count; k++) {
      const bool is_inside = bounds[y] <= k * scale && (k + 8 * divisor) / divisor - 8 < end;
      sum += is_inside ? pattern(k + x, y) + pattern(k + x + 1, y) : 0;
    }
    return sum;
  };
  expect_output(7, 5, expected, on_gpu ? gpu() : get_host_target());
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomLoops, testing::Range(0, 24));

} // namespace
} // namespace sylvite
