// Loops that a `where`, or a select of the reduction's identity, narrows.
#include <climits>

#include "schedule_test.h"
#include "support/simulator.h"
#include "tensor_operands.h"

namespace sylvite {
namespace {

using test::table_of;

class Narrowing : public ScheduleTest {
protected:
  static constexpr int size = 200;

  /// The sum of pattern(r + x, y) over the r that are kept.
  static std::function<int(int, int)> sum_where(const std::function<bool(int r, int x, int y)> &is_kept) {
    return [=](int x, int y) {
      int sum = 0;
      for (int r = 0; r < size; r++) {
        sum += is_kept(r, x, y) ? pattern(r + x, y) : 0;
      }
      return sum;
    };
  }

  const std::vector<int> starts{0, 37, 64, INT_MIN, INT_MAX, 150, -3, 199};
  const std::vector<int> ends{200, 70, 64, 17, INT_MAX, 20, INT_MIN, INT_MAX};
  Buffer<int> start = table_of(starts), end = table_of(ends);
  RDom r{0, size, "r"};
  RVar ro{"ro"}, ri{"ri"};
};

TEST_F(Narrowing, ALoadedRangeTakesOnlyItsSteps) {
  r.where(start(y) <= r && r < end(y));
  f(x, y) = counted(pattern(x, y));
  out(x, y) += f(r + x, y);
  f.compute_at(out, r);
  const auto expected = sum_where([&](int r, int, int y) { return starts[y] <= r && r < ends[y]; });
  expect_output(1, 8, expected);
  EXPECT_EQ(calls.exchange(0), 200 + 33 + 17 + 1);

  out.update().split(r, ro, ri, 16);
  f.compute_at(out, ro);
  expect_output(1, 8, expected);
  EXPECT_LE(calls, 200 + 48 + 32 + 8 + 8);
}

TEST_F(Narrowing, EachFormOfSelectNarrows) {
  f(x, y) = pattern(x, y);
  const Expr term = f(r + x, y);
  const std::function<Expr(const Expr &)> forms[] = {
      [&](const Expr &old) { return old + select(r < end(y), term, 0); },
      [&](const Expr &old) { return select(r >= end(y), old, old + term); },
      [&](const Expr &old) { return old + select(r < end(y) && x >= 0, term, 0); },
      [&](const Expr &old) { return old + select(cast<int64_t>(r) < cast<int64_t>(end(y)), 1, 0) * term; }};
  for (const auto &form : forms) {
    out = Func("out");
    out(x, y) = 0;
    out(x, y) = form(out(x, y));
    f.compute_at(out, r).trace_stores();
    Pipeline pipeline = pipeline_of(out);
    pipeline.jit_handlers().custom_trace = [](JITUserContext *, const sylvite_trace_event_t *event) {
      calls += event->event == sylvite_trace_store ? 1 : 0;
      return 0;
    };
    expect_values(pipeline.realize({1, 8}), sum_where([&](int r, int, int y) { return r < ends[y]; }));
    EXPECT_EQ(calls.exchange(0), 200 + 70 + 64 + 17 + 200 + 20 + 200);
  }
}

TEST_F(Narrowing, ASelectOfAnythingElseDoesNot) {
  out(x, y) += select(r < end(y), 0, 1) + select(r < start(y), 2, 0) + 1;
  expect_output(1, 8,
                [&](int, int y) { return 400 - std::clamp(ends[y], 0, 200) + 2 * std::clamp(starts[y], 0, 200); });
}

TEST_F(Narrowing, AMaximumOverACausalWindow) {
  f(x, y) = cast<float>(counted(x * 37 % 101));
  g(x, y) = Float(32).min();
  g(x, y) = max(g(x, y), select(r <= y && r > y - 5, f(r, 0), Float(32).min()));
  out(x, y) = cast<int>(g(x, y));
  f.compute_at(g, r);
  expect_output(1, 30, [](int, int y) {
    int most = 0;
    for (int r = std::max(y - 4, 0); r <= y; r++) {
      most = std::max(most, r * 37 % 101);
    }
    return most;
  });
  EXPECT_EQ(calls, 30 * 5 - 10);
}

TEST_F(Narrowing, SumsThatWrapKeepTheirMeaning) {
  const auto wrapped = [](int a, int b) {
    return static_cast<int>(static_cast<unsigned>(a) + static_cast<unsigned>(b));
  };
  r.where(r <= x + end(y) && r / 4 >= min(start(y), 10));
  out(x, y) += pattern(r + x, y);
  const auto expected =
      sum_where([&](int r, int x, int y) { return r <= wrapped(x, ends[y]) && r / 4 >= std::min(starts[y], 10); });
  expect_output(8, 8, expected);
  out.update().split(r, ro, ri, 16).vectorize(x, 4);
  expect_output(8, 8, expected);
}

TEST_F(Narrowing, AParamMayLieFarOutsideTheRange) {
  Param<int> limit;
  r.where(r < limit);
  out(x, y) += pattern(r + x, y);
  out.update().split(r, ro, ri, 16);
  for (int value : {70, 0, -5, 1 << 30, -(1 << 30)}) {
    limit.set(value);
    expect_output(2, 2, sum_where([&](int r, int, int) { return r < value; }));
  }
}

TEST_F(Narrowing, AnEmptyReductionNeedsNoInput) {
  ImageParam in(Int(32), 1, "in");
  const Param<int> count("count", 0);
  RDom none(0, count);
  none.where(none <= y);
  out(x, y) += in(x)*none;
  in.set(Buffer<int>(1));
  expect_output(5, 2, [](int, int) { return 0; });
}

TEST_F(Narrowing, AWindowSlidesAlongTheNarrowedLoop) {
  r.where(start(y) <= r && r < end(y));
  f(x, y) = counted(pattern(x, y));
  out(x, y) += f(r + x + 1, y) - 7 + f(r + x, y) * 0 + (f(r + x + 2, y) - f(r + x, y) - 14);
  f.store_root().compute_at(out, r);
  expect_output(1, 8, sum_where([&](int r, int, int y) { return starts[y] <= r && r < ends[y]; }));
  EXPECT_EQ(calls, 202 + 35 + 19 + 3);
}

TEST_F(Narrowing, ABlockStagesOnlyTheStepsOfItsRange) {
  ImageParam in(Int(32), 2, "in");
  f(x, y) = pattern(x, y);
  in.set(f.realize({size + 32, 8}));
  r.where(start(y) <= r && r < end(y));
  g(x, y) += in(r + x, y);
  out(x, y) = g(x, y);
  out.split(x, x, xi, 32).gpu_blocks(x, y).gpu_threads(xi);
  g.compute_at(out, x).gpu_threads(x).update().split(r, ro, ri, 32).reorder(ri, x, ro).gpu_threads(x);
  for (int slots : {1, 3}) {
    in.in().compute_at(g, ro).store_in(MemoryType::GPUSharedAsync).gpu_copy(4).ring_buffer(slots);
    const test::SimulatorCounts counts;
    expect_output(32, 8, sum_where([&](int r, int, int y) { return starts[y] <= r && r < ends[y]; }), gpu());
    if (test::on_simulator()) {
      // Of 8 x 7 steps. A range that starts past the end may take the last.
      EXPECT_LE(counts.of(SYLVITE_SIM_ASYNC_COPY_BYTES), (7 + 2 + 1 + 1 + 1) * 63 * 4);
    }
  }
}

TEST_F(Narrowing, ThreadsThatMeetAtBarriersTakeTheSameSteps) {
  r.where(r < end(y) && r <= y * 20);
  f(x, y) = pattern(x, y);
  out(x, y) += f(r + x, y);
  out.update().tile(x, y, xi, yi, 8, 4).split(r, ro, ri, 16).reorder(ri, xi, ro, yi, x, y);
  out.update().gpu_blocks(x, y).gpu_threads(xi, yi);
  f.compute_at(out, ro).gpu_threads(x);
  expect_output(11, 7, sum_where([&](int r, int, int y) { return r < ends[y] && r <= y * 20; }), gpu());
}

TEST_F(Narrowing, EachThreadHasItsOwnRange) {
  r.where(start(y) <= r && r < end(y));
  out(x, y) += pattern(r + x, y);
  out.update().gpu_tile(x, y, xi, yi, 8, 4);
  expect_output(11, 7, sum_where([&](int r, int, int y) { return starts[y] <= r && r < ends[y]; }), gpu());
}

TEST_F(Narrowing, AWarpReducesOnlyItsRow) {
  ImageParam in(Int(32), 2, "in");
  f(x, y) = pattern(x, y);
  in.set(f.realize({size, 8}));
  r.where(r < end(y));
  g(y) += in(r, y);
  out(x, y) = g(y);
  out.gpu_blocks(x, y);
  g.compute_at(out, x).update().gpu_reduce(r);
  const test::SimulatorCounts counts;
  expect_output(1, 8, sum_where([&](int r, int, int y) { return r < ends[y]; }), gpu());
  if (test::on_simulator()) {
    EXPECT_EQ(counts.of(SYLVITE_SIM_GLOBAL_LOAD_REQUESTS, "in"), 7 + 3 + 2 + 1 + 7 + 1 + 7);
  }
}

TEST_F(Narrowing, ARingAcrossTilesKeepsAllItsSteps) {
  ImageParam in(Int(32), 2, "in");
  f(x, y) = pattern(x, y);
  in.set(f.realize({size + 32, 8}));
  r.where(r < end(y));
  g(x, y) += in(r + x, y);
  out(x, y) = g(x, y);
  out.bound(y, 0, 8).split(x, x, xi, 32).reorder(xi, y, x).gpu_blocks(x).gpu_threads(xi);
  g.compute_at(out, y).gpu_threads(x).update().split(r, ro, ri, 32).reorder(ri, x, ro).gpu_threads(x);
  in.in().compute_at(g, ro).hoist_storage(out, x).store_in(MemoryType::GPUSharedAsync).gpu_copy(4).ring_buffer(3);
  expect_output(32, 8, sum_where([&](int r, int, int y) { return r < ends[y]; }), gpu());
}

TEST_F(Narrowing, OnlyTheBoundaryPaysForTheMask) {
  r.where(r < end(y));
  out(x, y) += pattern(r + x, y);
  out.update().split(r, ro, ri, 8).unroll(ri);
  const std::string code = out.lowered_stmt(get_host_target());
  const size_t steady = code.find("for out.ro"), edge = code.find("for out.ro", steady + 1);
  ASSERT_NE(edge, std::string::npos) << code;
  EXPECT_THAT(code.substr(steady, edge - steady), testing::Not(testing::HasSubstr("if "))) << code;
  EXPECT_THAT(code.substr(edge), testing::HasSubstr("if "));
}

using RaggedProduct = test::StagedProduct;

TEST_P(RaggedProduct, SumsOnlyTheRowsOfItsGroup) {
  using test::small_number;
  const std::vector<int> starts{INT_MIN, 50, 50, 140, INT_MAX};
  ImageParam a(BFloat(16), 2, "a"), b(BFloat(16), 2, "b");
  const Buffer<int> start = table_of(starts);
  RDom k(0, a.height(), "k");
  k.where(start(z) <= k && k < start(z + 1));
  product(x, y, z) += cast<float>(a(y, k)) * cast<float>(b(x, k));
  out(x, y, z) = product(x, y, z);
  out.tile(x, y, xi, yi, 32, 64).gpu_blocks(x, y, z);
  product.compute_at(out, x).update().split(k, ko, ki, 32).split(y, yw, yi, 64).reorder(x, yi, ki, yw, ko);
  product.update().gpu_warpgroups(yw).tile_matmul(ki, x, yi);
  GetParam().apply(a.in(), product, ko);
  GetParam().apply(b.in(), product, ko);
  if (GetParam().engine == CopyEngine::TMA) {
    EXPECT_THAT([&] { out.lowered_stmt(GetParam().target()); },
                testing::ThrowsMessage<CompileError>(testing::HasSubstr("Use gpu_copy()")));
    return;
  }
  a.set(test::small_numbers({64, 200}, 1));
  b.set(test::small_numbers({32, 200}, 2));
  const test::SimulatorCounts counts;
  const Buffer<float> got = out.realize({32, 64, 4}, GetParam().target());
  if (test::on_simulator()) {
    // The groups touch 2, 1, 4 and 3 of the 7 steps. Each takes 4 warps through 2 depths of 4 instructions.
    EXPECT_EQ(counts.of(SYLVITE_SIM_TENSOR_INSTRUCTIONS), 10 * 4 * 2 * 4);
  }
  got.for_each_element([&](int i, int j, int group) {
    int sum = 0;
    for (int r = std::max(starts[group], 0); r < std::min(starts[group + 1], 200); r++) {
      sum += small_number(j, r, 1) * small_number(i, r, 2);
    }
    ASSERT_EQ(got(i, j, group), sum) << "at " << i << ", " << j << ", " << group;
  });
}

INSTANTIATE_TEST_SUITE_P(Stagings, RaggedProduct, testing::ValuesIn(test::stagings), testing::PrintToStringParamName());

} // namespace
} // namespace sylvite
