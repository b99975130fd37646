#include "schedule_test.h"

namespace sylvite {
namespace {

int &at(sylvite_buffer_t *buffer, int x, int y) {
  const int point[] = {x, y};
  for (int d = 0; d < 2; d++) {
    EXPECT_TRUE(point[d] >= buffer->dim[d].min && point[d] < buffer->dim[d].min + buffer->dim[d].extent);
  }
  return *reinterpret_cast<int *>(buffer->address_of(point));
}

class ExternStage : public ScheduleTest {
protected:
  ExternStage() { externs.insert({{"add_rows", &add_rows}, {"whole_tens", &whole_tens}, {"swap_pair", &swap_pair}}); }

  static void for_each_point(sylvite_buffer_t *result, const std::function<void(int, int)> &visit) {
    for (int y = result->dim[1].min; y < result->dim[1].min + result->dim[1].extent; y++) {
      for (int x = result->dim[0].min; x < result->dim[0].min + result->dim[0].extent; x++) {
        visit(x, y);
        calls++;
      }
    }
  }

  /// Adds each row to the one `distance` below. A negative distance is an error.
  static int add_rows(sylvite_buffer_t *source, int distance, sylvite_buffer_t *result) {
    if (source->is_bounds_query()) {
      source->dim[0] = result->dim[0];
      source->dim[1] = result->dim[1];
      source->dim[1].extent += std::abs(distance);
      return 0;
    }
    if (distance < 0) {
      return -77;
    }
    for_each_point(result, [&](int x, int y) { at(result, x, y) = at(source, x, y) + at(source, x, y + distance); });
    return 0;
  }

  static int whole_tens(sylvite_buffer_t *result) {
    if (result->is_bounds_query()) {
      result->dim[0].extent = (result->dim[0].extent + 9) / 10 * 10;
      return 0;
    }
    for_each_point(result, [&](int x, int y) { at(result, x, y) = pattern(x, y); });
    return 0;
  }

  static int swap_pair(sylvite_buffer_t *a, sylvite_buffer_t *b, sylvite_buffer_t *first, sylvite_buffer_t *second) {
    if (a->is_bounds_query()) {
      std::copy_n(first->dim, 2, a->dim);
      std::copy_n(first->dim, 2, b->dim);
      return 0;
    }
    for_each_point(first, [&](int x, int y) {
      at(first, x, y) = at(b, x, y);
      at(second, x, y) = at(a, x, y);
    });
    return 0;
  }

  static int rows_added(int x, int y) { return pattern(x, y) + pattern(x, y + 2); }
};

TEST_F(ExternStage, IsAnOutput) {
  f(x, y) = pattern(x, y);
  out.define_extern("add_rows", {f, 2}, Int(32), 2);
  EXPECT_TRUE(out.is_extern());
  EXPECT_EQ(out.extern_function_name(), "add_rows");
  expect_output(7, 5, rows_added);
  EXPECT_EQ(calls, 35);
}

TEST_F(ExternStage, RunsOnTilesAndBoundsItsInputs) {
  ImageParam input(Int(32), 2, "input");
  Param<int> distance("distance", 2);
  f(x, y) = input(x, y);
  g.define_extern("add_rows", {f, distance}, Int(32), {x, y});
  out(x, y) = g(x, y);
  out.tile(x, y, xo, yo, xi, yi, 4, 4, TailStrategy::GuardWithIf).parallel(yo);
  g.compute_at(out, xo);
  for (const LoopLevel &level : {LoopLevel(g, Var::outermost()), LoopLevel(out, yo), LoopLevel::root()}) {
    f.compute_at(level).reorder_storage(y, x);
    input.reset();
    pipeline_of(out).infer_input_bounds({10, 9});
    Buffer<int> values = input.get();
    ASSERT_EQ(values.width(), 10);
    ASSERT_EQ(values.height(), 11);
    values.for_each_element([&](int column, int row) { values(column, row) = pattern(column, row); });
    calls = 0;
    expect_output(10, 9, rows_added);
    EXPECT_EQ(calls, 90);
  }
}

TEST_F(ExternStage, ChecksTheImagesThatItIsPassed) {
  Buffer<int> values(8, 9);
  values.for_each_element([&](int column, int row) { values(column, row) = pattern(column, row); });
  g.define_extern("add_rows", {values, 2}, Int(32), 2);
  out(x, y) = g(x, y);
  g.compute_at(out, y);
  expect_output(8, 7, rows_added);
  expect_error<RuntimeError>("is accessed at 9 in dimension 1");
}

TEST_F(ExternStage, FollowsAnotherAndSlides) {
  f(x, y) = pattern(x, y);
  g.define_extern("add_rows", {f, 2}, Int(32), 2);
  h.define_extern("add_rows", {g, 0}, Int(32), 2);
  out(x, y) = h(x, y) + h(x, y + 1);
  h.store_root().compute_at(out, y);
  expect_output(4, 6, [](int x, int y) { return 2 * (rows_added(x, y) + rows_added(x, y + 1)); });
  EXPECT_EQ(calls, 2 * 4 * 7);
}

TEST_F(ExternStage, MayEnlargeItsResult) {
  f.define_extern("whole_tens", {}, Int(32), 2);
  out(x, y) = f(x, y);
  f.compute_at(out, y);
  expect_output(13, 3, [](int x, int y) { return pattern(x, y); });
  EXPECT_EQ(calls, 20 * 3);
  f.store_root();
  expect_error<RuntimeError>("The extern stage f enlarges its result");
}

TEST_F(ExternStage, TakesAndGivesTuples) {
  f(x, y) = Tuple(x, y);
  g.define_extern("swap_pair", {f}, {Int(32), Int(32)}, 2);
  out(x, y) = g(x, y)[0] * 100 + g(x, y)[1];
  expect_output(5, 4, [](int x, int y) { return y * 100 + x; });
}

TEST_F(ExternStage, StandsBetweenKernels) {
  f(x, y) = pattern(x, y);
  g.define_extern("add_rows", {f, 2}, Int(32), 2);
  out(x, y) = g(x, y);
  f.compute_root().gpu_tile(x, y, xi, yi, 4, 4);
  out.gpu_tile(x, y, xi, yi, 4, 4);
  expect_output(9, 6, rows_added, gpu());
  g.compute_at(out, x);
  expect_error("g is an extern stage, which runs on the host", gpu());
}

TEST_F(ExternStage, ReportsFailuresAndMisuse) {
  f(x, y) = pattern(x, y);
  g.define_extern("add_rows", {f, -1}, Int(32), {x, y});
  out(x, y) = g(x, y);
  expect_error<RuntimeError>("The extern stage g failed: add_rows returned -77.");
  out.split(x, xo, xi, 4).vectorize(xi);
  g.compute_at(out, xi);
  expect_error("computing one inside the vectorized loop out.xi is unsupported");
  g.compute_root();
  f.compute_root().fold_storage(y, 4);
  expect_error<RuntimeError>("The fold factor of f in y is 4, but 9 are needed at once");
  g.vectorize(x, 4);
  expect_error("g is an extern stage, for which vectorized and GPU loops");
  auto mangled = [&] { h.define_extern("add_rows", {}, Int(32), 2, NameMangling::CPlusPlus); };
  EXPECT_THAT(mangled, testing::ThrowsMessage<CompileError>(testing::HasSubstr("CPlusPlus is unsupported")));
}

TEST_F(ExternStage, HasTilesOfItsOwn) {
  f(x, y) = counted(pattern(x, y));
  out.define_extern("add_rows", {f, 2}, Int(32), {x, y});
  out.tile(x, y, xo, yo, xi, yi, 4, 4).parallel(yo);
  f.compute_at(out, xo);
  expect_output(10, 8, rows_added);
  EXPECT_EQ(calls, 10 * 8 + 10 * 2 * 6);
}

TEST_F(ExternStage, TakesAndGivesFoldedStorage) {
  f(x, y) = pattern(x, y);
  g.define_extern("add_rows", {f, 0}, Int(32), {x, y});
  out(x, y) = g(x, y);
  Param<int> rows("rows", 4);
  out.split(y, yo, yi, rows, TailStrategy::GuardWithIf);
  f.store_root().compute_at(out, yo).fold_storage(y, 4);
  g.store_root().compute_at(out, yo).fold_storage(y, 4);
  expect_output(100, 64, [](int x, int y) { return 2 * pattern(x, y); });
  EXPECT_LE(largest_allocation, 100 * 4 * sizeof(int) + 64);
  rows.set(3);
  expect_error<RuntimeError>("crosses a multiple of its fold factor");
}

TEST_F(ExternStage, ATileThatAsksForMoreThanTheWholeIsClipped) {
  // It works in blocks of 6, and reads only what it is given.
  externs.emplace(
      "in_sixes", +[](sylvite_buffer_t *source, sylvite_buffer_t *result) {
        if (source->is_bounds_query()) {
          result->dim[0].extent = (result->dim[0].extent + 5) / 6 * 6;
          std::copy_n(result->dim, 2, source->dim);
          return 0;
        }
        const int end = source->dim[0].min + source->dim[0].extent;
        for_each_point(result, [&](int x, int y) { at(result, x, y) = x < end ? at(source, x, y) : 0; });
        return 0;
      });
  f(x, y) = pattern(x, y);
  g.define_extern("in_sixes", {f}, Int(32), 2);
  out(x, y) = g(x, y);
  out.split(x, xo, xi, 4);
  g.compute_at(out, xo);
  expect_output(12, 2, [](int x, int y) { return pattern(x, y); });
}

TEST_F(ExternStage, RunsOnTheDevice) {
  externs.emplace(
      "device_copy", +[](sylvite_buffer_t *source, sylvite_buffer_t *result) {
        if (source->is_bounds_query()) {
          std::copy_n(result->dim, 2, source->dim);
          return 0;
        }
        calls += source->host == nullptr && result->host == nullptr ? 1 : 0;
        return sylvite_buffer_copy(nullptr, source, result, true);
      });
  f(x, y) = pattern(x, y);
  g.define_extern("device_copy", {f}, Int(32), 2, NameMangling::C, DeviceAPI::CUDA);
  out(x, y) = g(x, y) + 1;
  f.compute_root().gpu_tile(x, y, xi, yi, 4, 4);
  out.host();
  expect_output(9, 6, [](int x, int y) { return pattern(x, y) + 1; }, gpu());
  EXPECT_EQ(calls, 1);
}

TEST_F(ExternStage, MayBeAnotherPipeline) {
  ImageParam source(Int(32), 2, "source");
  h(x, y) = source(x, y) + source(x, y + 2);
  externs.emplace("inner", JITExtern(h));
  f(x, y) = pattern(x, y);
  out.define_extern("inner", {f}, Int(32), 2);
  expect_output(7, 5, rows_added);
}

} // namespace
} // namespace sylvite
