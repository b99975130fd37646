// Where Funcs are computed and stored, and the errors for places that cannot work.
#include <algorithm>

#include "support/pipelines.h"

namespace sylvite::test {
namespace {

class StagedNests : public DeviceTest {
protected:
  StagedNests() { in.set(samples({40, 20})); }

  /// Tiles `out` by 16, and on the GPU gives each of `stages` threads along x.
  void tile(const std::vector<Stage> &stages) {
    out.split(x, x, xi, 16, TailStrategy::GuardWithIf);
    if (on_gpu) {
      out.gpu_blocks(x).gpu_threads(xi);
      for (Stage stage : stages) {
        stage.gpu_threads(x);
      }
    }
  }
};
SYLVITE_ON_BOTH_DEVICES(StagedNests);

TEST_P(StagedNests, ATupleIsUpdatedAllAtOnce) {
  const RDom r(0, 5);
  f(x) = Tuple(in(x, 0), cast<uint8_t>(1));
  f(x) = Tuple(f(x)[1] + r, cast<uint8_t>(f(x)[0]));
  out(x) = Tuple(f(x + 1)[0], cast<float>(f(x)[1]));
  tile({f.compute_at(out, x), f.update()});
  auto swapped = [](int i) {
    std::pair<int, int> value{sample(i), 1};
    for (int k = 0; k < 5; k++) {
      value = {value.second + k, value.first};
    }
    return value;
  };
  const Realization result = out.realize({39}, target);
  EXPECT_TRUE(holds(result[0], [&](int i, int) { return swapped(i + 1).first; }));
  EXPECT_TRUE(holds<float>(result[1], [&](int i, int) { return swapped(i).second; }));
}

TEST_P(StagedNests, AScanReadsItsOwnEarlierPoints) {
  const RDom r(1, 19);
  f(x, y) = in(x, y);
  f(x, r) += f(x, r - 1);
  out(x) = f(x, 19) - f(x + 1, 4);
  tile({f.compute_at(out, x), f.update().reorder(x, r)});
  EXPECT_TRUE(holds(out.realize({39}, target), [](int i, int) {
    return sum_over(20, [&](int k) { return sample(i, k); }) - sum_over(5, [&](int k) { return sample(i + 1, k); });
  }));
}

TEST_P(StagedNests, APredicateLimitsWhatIsRead) {
  RDom r(0, 100);
  r.where(r <= x);
  f(x) += in(r, 0);
  out(x) = f(x);
  tile({f.compute_at(out, x), f.update()});
  EXPECT_TRUE(
      holds(out.realize({40}, target), [](int i, int) { return sum_over(i + 1, [](int k) { return sample(k); }); }));
}

TEST_P(StagedNests, InlineReductionsNestInsideAStagedFunc) {
  const RDom r(0, 3), s(0, 4);
  f(x) = sum(maximum(s, in(x + r, s)));
  out(x) = f(x) * 2;
  tile({f.compute_at(out, x)});
  auto greatest = [](int i) { return std::max({sample(i, 0), sample(i, 1), sample(i, 2), sample(i, 3)}); };
  EXPECT_TRUE(holds(out.realize({38}, target),
                    [&](int i, int) { return 2 * sum_over(3, [&](int k) { return greatest(i + k); }); }));
}

TEST_P(StagedNests, ABoundIsNotOverrunByAWholeTile) {
  f(x) = in(x, 0);
  g(x) = f(x) + 1;
  out(x) = g(x);
  tile({f.compute_at(out, x).bound(x, 0, 20), g.compute_at(out, x)});
  EXPECT_TRUE(holds(out.realize({20}, target), [](int i, int) { return sample(i) + 1; }));
  EXPECT_THAT(call_error(out, {21}, target),
              HasSubstr("bounds given for f in x do not cover what is needed: they are 0 to 19"));
}

TEST_P(StagedNests, AnExtentThatIsTooSmallFailsTheCall) {
  Param<int> reach("reach", 4);
  f(x) = x;
  out(x) = f(x) + f(x + reach);
  tile({f.compute_at(out, x).bound_extent(x, 20)});
  EXPECT_TRUE(holds(out.realize({40}, target), [](int i, int) { return 2 * i + 4; }));
  reach.set(5);
  EXPECT_THAT(call_error(out, {40}, target), HasSubstr("bounds given for f in x do not cover what is needed"));
}

TEST_P(StagedNests, StorageThatIsTooSmallFailsTheCall) {
  Param<int> reach("reach", 4);
  f(x) = x;
  out(x) = f(x) + f(x + reach);
  tile({f.compute_at(out, x).bound_storage(x, 20)});
  EXPECT_TRUE(holds(out.realize({40}, target), [](int i, int) { return 2 * i + 4; }));
  reach.set(5);
  EXPECT_THAT(call_error(out, {40}, target), HasSubstr("storage bound of f in x is less than what is touched"));
}

TEST_P(StagedNests, EachSpecializationHasItsOwnLoopsAndNeeds) {
  Param<int> mode("mode", 0);
  f(x) = select(mode == 1, in(x, 1), in(x, 2));
  out(x) = f(x) + f(x + 1);
  f.compute_at(out, x);
  Stage narrow = out.specialize(mode == 1).split(x, x, xi, 4);
  f.specialize(mode == 2).unroll(x, 2);
  if (on_gpu) {
    narrow.gpu_blocks(x).gpu_threads(xi);
  }
  tile({f});
  for (const int chosen : {0, 1, 2}) {
    mode.set(chosen);
    const int row = chosen == 1 ? 1 : 2;
    EXPECT_TRUE(holds(out.realize({39}, target), [&](int i, int) { return sample(i, row) + sample(i + 1, row); }));
  }
}

TEST_P(StagedNests, ASpecializationMayBeFactored) {
  Param<bool> factored("factored", true);
  const RDom r(0, 20);
  f(x) += in(x, r);
  out(x) = f(x);
  Func partial = f.update().specialize(factored).split(r, ro, ri, 8).rfactor(ro, y);
  partial.compute_at(out, x);
  tile({f.compute_at(out, x), partial, partial.update()});
  for (const bool chosen : {true, false}) {
    factored.set(chosen);
    EXPECT_TRUE(
        holds(out.realize({40}, target), [](int i, int) { return sum_over(20, [&](int k) { return sample(i, k); }); }));
  }
}

TEST_P(StagedNests, OneOutputFeedsAnother) {
  f(x) = in(x, 0) * 2;
  out(x) = f(x) + f(x + 1);
  tile({});
  const Buffer<int> first(40), second(39);
  Pipeline({f, out}).realize({first, second}, target);
  EXPECT_TRUE(holds(first, [](int i, int) { return sample(i) * 2; }));
  EXPECT_TRUE(holds(second, [](int i, int) { return (sample(i) + sample(i + 1)) * 2; }));
}

class Levels : public PipelineTest {
protected:
  Levels() {
    f(x, y) = x + y;
    g(x, y) = f(x, y) * 2;
    out(x, y) = g(x, y) + f(x + 1, y);
  }
};

TEST_F(Levels, AUseOutsideTheComputeLevelListsThoseThatWork) {
  g.compute_at(out, y);
  f.compute_at(g, y);
  EXPECT_EQ(compile_error(out), "f is computed at g.y, but out reads it outside that loop. These would work:\n"
                                "  f.compute_root();\n  f.compute_at(out, y);");
  f.compute_at(out, y);
  EXPECT_TRUE(holds(out.realize({4, 3}, cpu), [](int i, int j) { return 3 * (i + j) + 1; }));
}

TEST_F(Levels, ALoopThatDoesNotExist) {
  f.compute_at(out, xi);
  EXPECT_THAT(compile_error(out), HasSubstr("f.compute_at(out, xi) names a loop that does not exist: out has x, y"));
}

TEST_F(Levels, ALoopOfAnInlinedFunc) {
  f.compute_at(g, x);
  EXPECT_THAT(compile_error(out), HasSubstr("g is inlined, and so has no loops"));
}

TEST_F(Levels, AnInlinedFuncHasNoStorageOrLoops) {
  f.store_in(MemoryType::GPUShared);
  EXPECT_THAT(compile_error(out), AllOf(HasSubstr("f is inlined"), HasSubstr("store_in(MemoryType::GPUShared)")));
  f.store_in(MemoryType::Auto).parallel(y);
  EXPECT_THAT(compile_error(out), AllOf(HasSubstr("a parallel loop over y"), HasSubstr("f.compute_root()")));
}

TEST_F(Levels, StorageInsideTheComputeLevel) {
  f.compute_at(out, y).store_at(out, x);
  EXPECT_THAT(compile_error(out), HasSubstr("f is stored at out.x, which does not enclose out.y"));
  f.store_at(out, y).hoist_storage(out, x);
  EXPECT_THAT(compile_error(out), HasSubstr("f's storage is hoisted to out.x, which does not enclose out.y"));
}

TEST_F(Levels, StorageOutsideALoopThatRunsAtOnce) {
  f.compute_at(out, x).store_root();
  out.parallel(y);
  EXPECT_THAT(compile_error(out), AllOf(HasSubstr("would race on that storage"), HasSubstr("f.store_at(out, y)")));
  out.gpu_blocks(y).gpu_threads(x);
  f.store_at(out, x).hoist_storage(out, y);
  EXPECT_THAT(compile_error(out), AllOf(HasSubstr("would race"), HasSubstr("f.hoist_storage(out, x)")));
}

TEST_F(Levels, GpuLoopsOutOfPlace) {
  f.compute_root().gpu_threads(x);
  out.gpu_tile(x, xi, 8);
  EXPECT_THAT(compile_error(out, cpu), HasSubstr("has no GPU"));
  EXPECT_THAT(compile_error(out), HasSubstr("f has the gpu_thread loop x outside any gpu_block loop"));
  f.compute_at(out, x).gpu_blocks(y);
  EXPECT_THAT(compile_error(out), HasSubstr("f has the gpu_block loop y, but it is computed inside another stage's"));
}

TEST_F(Levels, MemoryTypesOutOfPlace) {
  out.gpu_tile(x, xi, 8);
  f.compute_root().store_in(MemoryType::GPUShared);
  EXPECT_THAT(compile_error(out), HasSubstr("f is stored in GPUShared, but its storage is outside any gpu_block loop"));
  f.store_in(MemoryType::Stack);
  EXPECT_THAT(compile_error(out), HasSubstr("its storage is on the host, and a GPU kernel uses it"));
  f.store_in(MemoryType::Register);
  EXPECT_THAT(compile_error(out), HasSubstr("f is stored in Register, but its size has no constant bound"));
}

TEST_F(Levels, ACallThatNoSpecializationTakesCanFail) {
  const Param<int> mode("mode", 1);
  out.specialize(mode == 0);
  out.specialize_fail("Only mode 0 is built.");
  EXPECT_THAT(call_error(out, {2, 2}, cpu), HasSubstr("Only mode 0 is built."));
}

} // namespace
} // namespace sylvite::test
