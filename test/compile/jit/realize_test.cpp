// Running pipelines from the language: realize, handlers, bounds queries and computing in place.
#include <gmock/gmock.h>

#include <thread>

#include "sylvite/generator.h"
#include "sylvite/sylvite.h"

namespace sylvite {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

Buffer<int> counting(int count) {
  Buffer<int> buffer(count);
  for (int i = 0; i < count; i++) {
    buffer(i) = i;
  }
  return buffer;
}

struct Recorder : JITUserContext {
  static void record(JITUserContext *self, const char *message) { static_cast<Recorder *>(self)->text += message; }
  std::string text;
};

class Realize : public testing::Test {
protected:
  Var x{"x"}, y{"y"}, xi{"xi"};
  ImageParam in{Int(32), 1, "in"};
  Func f{"f"};
  const Target cpu = get_host_target(), gpu{"host-cuda"};
};

TEST_F(Realize, SeesNewParamsAndNewDefinitions) {
  Param<int> offset("offset");
  f(x) = x + offset;
  offset.set(10);
  EXPECT_EQ(Buffer<int>(f.realize({4}, cpu))(3), 13);
  offset.set(20);
  EXPECT_EQ(Buffer<int>(f.realize({4}, cpu))(3), 23);
  f(x) *= 2;
  EXPECT_EQ(Buffer<int>(f.realize({4}, cpu))(3), 46);
}

TEST_F(Realize, WithNoTargetUsesThatOfTheLastCompileJit) {
  f(x) = in(x) + 1;
  f.gpu_tile(x, xi, 32);
  f.compile_jit(gpu);
  f.infer_input_bounds({8});
  in.get().as<int>().fill(1);
  Buffer<int> out(8);
  f.realize(out);
  EXPECT_TRUE(out.device_dirty() && out.all_equal(2));
  EXPECT_EQ(f.compiled_module().report().kernels.size(), 1);

  Func g("g");
  g(x) = x;
  g.compile_jit(gpu);
  g.realize({8}, cpu);
  g.gpu_tile(x, xi, 32);
  EXPECT_EQ(Buffer<int>(g.realize({8}))(7), 7);
}

TEST_F(Realize, RefusesAParamThatWasNeverSet) {
  Param<int> offset("offset");
  f(x) = in(x + offset);
  const auto names_it = ThrowsMessage<RuntimeError>(HasSubstr("The Param offset has no value"));
  EXPECT_THAT([&] { f.infer_input_bounds({4}, cpu); }, names_it);
  in.set(counting(4));
  EXPECT_THAT([&] { f.realize({4}, cpu); }, names_it);
  EXPECT_THAT([&] { f.realize(Buffer<int>(4), cpu); }, names_it);
  EXPECT_THAT([&] { evaluate<int>(offset); }, names_it);
  EXPECT_THAT([&] { offset.get(); }, names_it);
  offset.set(0);
  EXPECT_EQ(Buffer<int>(f.realize({4}, cpu))(3), 3);
}

struct WithDefaults : Generator<WithDefaults> {
  Input<float> gain{"gain", 2.5F, 0, 4};
  Input<int[2]> steps{"steps", 7};
  Input<int> bias{"bias"};
  Output<Func> out{"out"};
  void generate() { out() = gain; }
};

TEST_F(Realize, GivesAGeneratorsInputItsDefault) {
  const auto generator = GeneratorContext(cpu).create<WithDefaults>();
  EXPECT_EQ(evaluate<float>(generator->gain + generator->steps[1]), 9.5F);
  EXPECT_THAT([&] { evaluate<int>(generator->bias); }, ThrowsMessage<RuntimeError>(HasSubstr("bias has no value")));
}

TEST_F(Realize, KeepsTheInputsThatItBeganWith) {
  constexpr int size = 1 << 16;
  Param<int> offset("offset", 0);
  f(x) = in(x) + offset;
  f.compile_jit(cpu);
  std::vector<std::jthread> threads(4);
  for (int id = 0; id < 4; id++) {
    threads[id] = std::jthread([&, id] {
      for (int round = 0; round < 200; round++) {
        in.set(Buffer<int>(size).fill(1 + id));
        offset.set(10 * id);
        const Buffer<int> out = f.realize({size}, cpu);
        ASSERT_TRUE(out(0) % 10 >= 1 && out(0) % 10 <= 4 && out(0) / 10 < 4 && out.all_equal(out(0)));
      }
    });
  }
}

TEST_F(Realize, AllocatesWhatAnUpdateRoundsUpToAndCropsIt) {
  f(x) = x;
  f(x) += 1;
  f.update().split(x, x, xi, 8, TailStrategy::RoundUp);
  Buffer<int> result = f.realize({11}, cpu);
  EXPECT_EQ(result.width(), 11);
  EXPECT_EQ(result(10), 11);
}

TEST_F(Realize, FillsEachTupleElementOfEachOutput) {
  Func g("g");
  f(x) = Tuple(x, cast<float>(x) / 2);
  g(x) = f(x)[0] > 1;
  Realization results = Pipeline({f, g}).realize({3}, cpu);
  ASSERT_EQ(results.size(), 3);
  EXPECT_EQ(results[1].as<float>()(1), 0.5f);
  EXPECT_TRUE(results[2].as<bool>()(2));
  EXPECT_THAT([&] { f.realize(counting(3), cpu); }, ThrowsMessage<CompileError>(HasSubstr("fills 2 buffers")));
}

TEST_F(Realize, CopiesToTheHostOnlyWhatItAllocated) {
  f(x) = x * 3;
  f.gpu_tile(x, xi, 32);
  Buffer<int> allocated = f.realize({40}, gpu), given(40);
  f.realize(given, gpu);
  EXPECT_FALSE(allocated.device_dirty());
  EXPECT_TRUE(given.device_dirty());
  EXPECT_EQ(allocated(39), 117);
  EXPECT_EQ(given(39), 117);
}

TEST_F(Realize, NamesWhatIsWrongWithACall) {
  f(x) = in(x + 1);
  EXPECT_THAT([&] { f.realize({4}, cpu); }, ThrowsMessage<RuntimeError>(HasSubstr("ImageParam in is not bound")));
  in.set(counting(4));
  EXPECT_THAT([&] { f.realize({4, 4}, cpu); }, ThrowsMessage<CompileError>(HasSubstr("f has 1 dimensions")));
  EXPECT_THAT([&] { f.realize({-4}, cpu); }, ThrowsMessage<CompileError>(HasSubstr("must not be negative")));
  Buffer<int> out = counting(4);
  try {
    f.realize(out, cpu);
    FAIL();
  } catch (const RuntimeError &error) {
    EXPECT_EQ(error.code(), sylvite_error_code_access_out_of_bounds);
  }
  EXPECT_EQ(out(0), 0);
}

TEST_F(Realize, PrefersTheContextsHandlersToThePipelines) {
  f(x) = require(x < 2, print(x, "seen"), "too far:", x);
  f.jit_handlers().custom_error = Recorder::record;
  f.jit_handlers().custom_print = [](JITUserContext *, const char *) { FAIL(); };
  Recorder recorder;
  recorder.handlers.custom_print = Recorder::record;
  f.realize(&recorder, {3}, cpu);
  EXPECT_THAT(recorder.text, AllOf(testing::StartsWith("0 seen\n1 seen\n"), HasSubstr("too far: 2")));
}

TEST_F(Realize, PrintsFromTheGPUToStdout) {
  f(x) = print_when(x == 3, x, "is 100%d of", cast<float>(x) / 2, -x);
  f.gpu_tile(x, xi, 32);
  testing::internal::CaptureStdout();
  Buffer<int> result = f.realize({8}, gpu);
  result.device_sync();
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "3 is 100%d of 1.500000 -3\n");
  EXPECT_EQ(result(3), 3);
}

TEST_F(Realize, CallsASuppliedCFunctionOnEachLane) {
  f(x) = call_extern(Int(32), "twice", {x});
  f.vectorize(x, 4);
  Pipeline pipeline(f);
  pipeline.set_jit_externs({{"twice", +[](int value) { return 2 * value; }}});
  EXPECT_EQ(Buffer<int>(pipeline.realize({8}, cpu))(7), 14);
}

TEST_F(Realize, InfersTheRegionOfAnUnboundInput) {
  f(x) = in(2 * x - 1) + in(2 * x + 3);
  f.infer_input_bounds({10}, cpu);
  EXPECT_EQ(in.get().dim(0).min(), -1);
  EXPECT_EQ(in.get().dim(0).max(), 21);
}

TEST_F(Realize, ComputesInPlaceWhereEachPointReadsItselfOnce) {
  for (const Target &target : {cpu, gpu}) {
    Func doubled, g;
    doubled(x) = in(x) * 2;
    g(x) = doubled(x) + in(x);
    if (target == gpu) {
      g.gpu_tile(x, xi, 32);
      EXPECT_THAT(g.compile_to_ptx(target), testing::Not(HasSubstr("ld.global.nc")));
    } else {
      g.vectorize(x, 8, TailStrategy::GuardWithIf);
    }
    Buffer<int> data = counting(37);
    in.set(data);
    g.realize(data, target);
    g.realize(data, target);
    for (int i = 0; i < 37; i++) {
      EXPECT_EQ(data(i), 9 * i);
    }
  }
}

TEST_F(Realize, RefusesOtherOverlap) {
  Func reversed, shifted_inwards, updated;
  reversed(x) = in(36 - x);
  shifted_inwards(x) = in(x) + 1;
  shifted_inwards.vectorize(x, 8);
  updated(x) = 0;
  updated(x) += in(x);
  Buffer<int> data = counting(37);
  in.set(data);
  for (const Func &func : {reversed, shifted_inwards, updated}) {
    EXPECT_THAT([&] { func.realize(data, cpu); }, testing::Throws<RuntimeError>(testing::Property(
                                                      &RuntimeError::code, sylvite_error_code_buffers_overlap)));
    EXPECT_EQ(data(36), 36);
  }
}

TEST_F(Realize, KeepsTheOutputWhereItIsUndefined) {
  f(x) = undef<int>();
  f(x) += 1;
  f.update().gpu_tile(x, xi, 32);
  Buffer<int> data = counting(32);
  f.realize(data, gpu);
  EXPECT_EQ(data(31), 32);
}

TEST_F(Realize, EvaluatesAnExpression) {
  EXPECT_EQ(evaluate<int>(Expr(-7) / 2), -4);
  EXPECT_EQ(evaluate_may_gpu<float>(sqrt(Expr(16.f))), 4.f);
  EXPECT_THAT([] { evaluate<float>(Expr(1)); }, ThrowsMessage<CompileError>(HasSubstr("an expression of type int32")));
}

TEST_F(Realize, EvaluatesATuple) {
  int whole = 0;
  float half = 0;
  evaluate(Tuple(Expr(7) / 2, Expr(7) / 2.f), &whole, &half);
  EXPECT_EQ(whole, 3);
  EXPECT_EQ(half, 3.5f);
  EXPECT_THAT([&] { evaluate(Tuple(1, 2), &whole); },
              ThrowsMessage<CompileError>(HasSubstr("2 values and 1 pointers")));
}

} // namespace
} // namespace sylvite
