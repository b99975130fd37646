// Programs that are far longer or deeper than usual. A pass that walked them as trees would never finish.
#include <pthread.h>

#include "support/pipelines.h"

namespace sylvite::test {
namespace {

class LongPrograms : public DeviceTest {
protected:
  Buffer<uint32_t> run(Func output) const {
    if (on_gpu) {
      output.gpu_tile(x, xi, 4);
    }
    return output.realize({4}, target);
  }

  Expr start = cast<uint32_t>(x);
};
SYLVITE_ON_BOTH_DEVICES(LongPrograms);

template <class Value>
Value mix(const Value &value, int step) {
  return (value ^ (value >> 3)) * 5 + step;
}

Reference mixed(int steps) {
  return [steps](int i, int) {
    auto value = static_cast<uint32_t>(i);
    for (int step = 0; step < steps; step++) {
      value = mix(value, step);
    }
    return value;
  };
}

TEST_P(LongPrograms, EachStepUsesTheLastTwice) {
  Expr value = start;
  for (int step = 0; step < 1000; step++) {
    value = mix(value, step);
  }
  out(x) = value;
  EXPECT_TRUE(holds<uint32_t>(run(out), mixed(1000)));
}

TEST_P(LongPrograms, EachStepTakesARemainder) {
  Expr value = cast<int>(start);
  for (int step = 0; step < 1000; step++) {
    value = (step - value * value) % 1009;
  }
  out(x) = cast<uint32_t>(value);
  EXPECT_TRUE(holds<uint32_t>(run(out), [](int i, int) {
    for (int step = 0; step < 1000; step++) {
      i = ((step - i * i) % 1009 + 1009) % 1009;
    }
    return i;
  }));
}

TEST_P(LongPrograms, EachInlinedFuncUsesTheLastTwice) {
  Func last = lambda(x, start);
  for (int step = 0; step < 200; step++) {
    last = lambda(x, mix<Expr>(last(x), step));
  }
  EXPECT_TRUE(holds<uint32_t>(run(last), mixed(200)));
}

TEST_P(LongPrograms, ASumOfThousandsOfTerms) {
  Expr total = start;
  for (int term = 0; term < 3000; term++) {
    total += start ^ term;
  }
  out(x) = total;
  EXPECT_TRUE(holds<uint32_t>(run(out), [](int i, int) { return i + sum_over(3000, [&](int k) { return i ^ k; }); }));
}

using LongPipelines = PipelineTest;

TEST_F(LongPipelines, AKernelOfOverAThousandGuards) {
  in.set(samples({37, 1100}));
  const RDom r(0, 1100);
  f(x) += in(x, r);
  out(x) = f(x);
  out.gpu_tile(x, xi, 32);
  f.compute_at(out, xi).update().unroll(r);
  EXPECT_TRUE(
      holds(out.realize({37}, gpu), [](int i, int) { return sum_over(1100, [&](int k) { return sample(i, k); }); }));
}

TEST_F(LongPipelines, StagesInFunctionsOfTheirOwnShareStorageAndPassOnFailures) {
  constexpr int stages = 200;
  for (const bool is_at_root : {true, false}) {
    Param<int> least("least", 0);
    Func last = lambda(x, y, require(x >= least, x + y, "too small"));
    Func result("result");
    std::vector<Func> producers;
    for (int stage = 0; stage < stages; stage++) {
      producers.push_back(last);
      last = lambda(x, y, last(x + 1, y) + 2);
    }
    result(x, y) = last(x, y);
    for (int stage = 0; stage < stages; stage++) {
      producers[stage].compute_at(is_at_root ? LoopLevel::root() : LoopLevel(result, y));
      producers[stage].store_in(stage % 50 == 0 ? MemoryType::Stack : MemoryType::Heap);
    }
    producers[7].parallel(x);
    EXPECT_TRUE(holds(result.realize({5, 2}, cpu), [](int i, int j) { return i + j + 3 * stages; }));
    least.set(stages + 1);
    EXPECT_THAT(call_error(result, {5, 2}, cpu), HasSubstr("too small"));
  }
}

/// Builds, compiles, runs and destroys its pipeline on a thread with 256 KB of stack.
void on_small_stack(std::function<void()> work) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{256} * 1024);
  auto enter = [](void *function) -> void * {
    EXPECT_NO_THROW((*static_cast<std::function<void()> *>(function))());
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, enter, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(SmallStack, SumsTwentyThousandTerms) {
  on_small_stack([] {
    const Var x("x");
    Expr total = cast<uint32_t>(0);
    for (int term = 0; term < 20000; term++) {
      total += cast<uint32_t>(x) ^ term;
    }
    EXPECT_TRUE(holds<uint32_t>(lambda(x, total).realize({3}, get_host_target()),
                                [](int i, int) { return sum_over(20000, [&](int term) { return i ^ term; }); }));
  });
}

TEST(SmallStack, UnrollsTenThousandWays) {
  on_small_stack([] {
    const Var x("x");
    const RDom r(0, 10000);
    Func total("total");
    total(x) = x;
    total(x) += r % 7;
    total.update().unroll(r);
    EXPECT_TRUE(holds(total.realize({3}, get_host_target()),
                      [](int i, int) { return i + sum_over(10000, [](int term) { return term % 7; }); }));
  });
}

TEST(SmallStack, ChainsFiveHundredStages) {
  on_small_stack([] {
    const Var x("x");
    Func last = lambda(x, x);
    for (int stage = 0; stage < 500; stage++) {
      last = lambda(x, last.compute_root()(x + 1) + 2);
    }
    EXPECT_TRUE(holds(last.realize({3}, get_host_target()), [](int i, int) { return i + 1500; }));
  });
}

using DeepNest = PipelineTest;

// Each guarded level would double the time of LLVM's loop analyses.
TEST_F(DeepNest, OfGuardedSplitsCompiles) {
  out(x) = x * 3;
  Var rest = x;
  for (int level = 29; level > 0; level--) {
    const Var outer, inner;
    out.split(rest, outer, inner, 2 * level + 1, TailStrategy::GuardWithIf);
    rest = inner;
  }
  EXPECT_TRUE(holds(out.realize({3}, cpu), [](int i, int) { return 3 * i; }));
  EXPECT_THAT(out.gpu_blocks(Var::outermost()).compile_to_ptx(gpu), HasSubstr("st.global"));
}

} // namespace
} // namespace sylvite::test
