// A schedule that is drawn at random gives the right answer, with no race.
#include <algorithm>
#include <random>

#include "support/pipelines.h"

namespace sylvite::test {
namespace {

class StagedRandomSchedules : public PipelineTest, public testing::WithParamInterface<int> {
protected:
  template <class Choice>
  Choice pick(std::initializer_list<Choice> choices) {
    const size_t index = random() % choices.size();
    drawn += std::to_string(index);
    return choices.begin()[index];
  }

  void schedule_loops(Stage stage, bool has_threads) {
    const int shape = pick({0, 1, 2, 3, 4});
    if (shape == 1) {
      stage.tile(x, y, xi, yi, pick({3, 8}), pick({2, 5}));
    } else if (shape == 2) {
      stage.fuse(x, y, t).split(t, xo, xi, pick({7, 32}));
    } else if (shape == 3) {
      stage.split(x, x, xi, pick({2, 4})).vectorize(xi);
    }
    if (has_threads && shape == 1) {
      stage.gpu_threads(xi, yi);
    } else if (has_threads && shape != 4) {
      stage.gpu_threads(shape == 2 ? xi : x);
    }
  }

  void draw_schedule() {
    out.tile(x, y, xi, yi, pick({8, 12}), pick({6, 8}), TailStrategy::GuardWithIf);
    out.split(yi, yo, yi, pick({2, 4})).split(x, x, xo, 2, TailStrategy::GuardWithIf);
    if (on_gpu) {
      out.gpu_blocks(x, y).gpu_threads(xi, yi);
    } else {
      out.parallel(y).vectorize(xi, 4, TailStrategy::GuardWithIf);
    }
    // From the outermost in. Each Func is computed at or outside its consumer's level.
    const Var levels[] = {x, xo, yo, yi};
    int level = 3;
    for (Func func : {h, g, f}) {
      level = std::max(level - pick({0, 0, 1, 2}), 0);
      func.compute_at(out, levels[level]);
      if (level == 1 || level == 2) {
        const int storage = pick({0, 1, 2, 3});
        if (storage == 1) {
          func.store_at(out, x);
        } else if (storage >= 2 && on_gpu) {
          func.hoist_storage(out, levels[storage == 2 ? 0 : level]).ring_buffer(pick({2, 3}));
        }
      }
      if (pick({false, false, true})) {
        func.reorder_storage(y, x);
      }
      if (pick({false, false, true})) {
        func.align_bounds(x, 4);
      }
      if (on_gpu && func.same_as(f) && pick({false, true})) {
        f.store_in(MemoryType::GPUSharedAsync).gpu_copy(4);
        continue;
      }
      schedule_loops(func, on_gpu);
    }
    g.update().split(r, ro, ri, 2).reorder(ri, x, y, ro);
    if (on_gpu) {
      g.update().gpu_threads(pick({x, y}));
    }
  }

  bool on_gpu = GetParam() % 4 != 0;
  std::mt19937 random{static_cast<unsigned>(GetParam())};
  std::string drawn;
  RDom r{0, 3};
};

TEST_P(StagedRandomSchedules, GiveTheRightAnswer) {
  f(x, y) = BoundaryConditions::constant_exterior(in, 0)(x, y);
  g(x, y) = f(x, y) - 1;
  g(x, y) += f(x + r, y - 1) * (r + 2);
  h(x, y) = g(x - 1, y) * 3 + g(x, y + 1);
  out(x, y) = h(x, y) + h(x + 1, y) * 2 + f(x, y);
  draw_schedule();

  const int width = 29, height = 13;
  in.set(samples({width, height}));
  auto first = [&](int i, int j) { return i >= 0 && i < width && j >= 0 && j < height ? sample(i, j) : 0; };
  auto second = [&](int i, int j) {
    return first(i, j) - 1 + sum_over(3, [&](int k) { return first(i + k, j - 1) * (k + 2); });
  };
  auto third = [&](int i, int j) { return second(i - 1, j) * 3 + second(i, j + 1); };
  SCOPED_TRACE("The choices were " + drawn);
  EXPECT_TRUE(holds(out.realize({width, height}, on_gpu ? gpu : cpu),
                    [&](int i, int j) { return third(i, j) + third(i + 1, j) * 2 + first(i, j); }));
}

INSTANTIATE_TEST_SUITE_P(, StagedRandomSchedules, testing::Range(0, 16));

} // namespace
} // namespace sylvite::test
