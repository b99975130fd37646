// Kernels: what their PTX says, and what they compute.
#include <gmock/gmock.h>

#include "codegen/common/names.h"
#include "codegen/hand_built.h"
#include "support/ptxas.h"
#include "sylvite/errors.h"

namespace sylvite::ir {
namespace {

using Runtime::Buffer;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

/// Reverses each block of 32 floats through asynchronous shared memory, with zeros from `valid` on.
Stmt staged_reverse(HandBuilt &test, const ArrayRef &in, const ArrayRef &out, const Expr &valid) {
  ArrayRef tile = test.temporary(Int(32), MemoryType::GPUSharedAsync, "tile");
  Launch launch = test.launch(2, 32, [&](const Expr &b, const Expr &t) {
    Expr x = b * 32 + t;
    Stmt body = block({AsyncCopy{address(tile, {t}), address(in, {x}), 4, select(x < valid, 4, 0)}, Commit{}, Wait{},
                       Barrier{}, store(out, x, load(tile, {31 - t}))});
    return allocate(tile, 32, body, 64);
  });
  launch.shared_bytes = 192;
  launch.blocks_per_sm = 3;
  return launch;
}

TEST(Kernels, CopyAsynchronouslyWithZeroFill) {
  Buffer<int> result(64);
  HandBuilt test(Where::GPU);
  ArrayRef in = test.input(counting(40)), out = test.output(result);
  ASSERT_EQ(test.run(staged_reverse(test, in, out, test.scalar(40))), 0);
  for (int x = 0; x < 64; x++) {
    EXPECT_EQ(result(x), (x ^ 31) < 40 ? x ^ 31 : 0);
  }
}

TEST(Kernels, CarryBoundsAndBufferLabels) {
  HandBuilt test(Where::GPU);
  ArrayRef in = test.input(counting(64), "a \"b\"\n\xc3\xa9\xff"), out = test.output(counting(64), ".entry");
  std::string ptx = test.generate(staged_reverse(test, in, out, 64)).ptx;
  EXPECT_THAT(ptx, HasSubstr(".maxntid 32"));
  EXPECT_THAT(ptx, HasSubstr(".minnctapersm 3"));
  EXPECT_THAT(ptx, HasSubstr(R"(// @buffer kernel0_stage param 0 "a \"b\"\n\u00e9\ufffd")"));
  EXPECT_THAT(ptx, HasSubstr(R"(// @buffer kernel0_stage param 1 ".entry")"));
  EXPECT_THAT(ptx, HasSubstr(R"(// @buffer kernel0_stage shared 64 128 "tile")"));
  test::Assembly assembly = test::assemble_ptx(ptx);
  EXPECT_TRUE(assembly.ok) << assembly.log;
}

TEST(Kernels, RefuseAsynchronousCopiesOnAnOldGPU) {
  HandBuilt test(Where::OldestGPU);
  ArrayRef in = test.input(counting(64)), out = test.output(counting(64));
  EXPECT_THAT([&] { test.generate(staged_reverse(test, in, out, 64)); },
              ThrowsMessage<CompileError>(HasSubstr("needs sm_80 or later, but the target is sm_75")));
}

TEST(Kernels, FuseAndApproximateOnlyWhatIsNotStrict) {
  for (bool strict : {false, true}) {
    HandBuilt test(Where::GPU);
    test.module.target.set_feature(Target::StrictFloat, strict);
    ArrayRef in = test.input(Buffer<float>(64)), out = test.output(Buffer<float>(32));
    auto body = [&](const Expr &x) {
      Expr a = load(in, {x}), b = load(in, {x + 32});
      return store(out, x, math(MathFunction::Sqrt, {load(out, {x}) - a * b}) / b);
    };
    std::string ptx = test.generate(test.for_each(32, body)).ptx;
    for (const char *instruction : {"fma.rn.f32", "div.full.f32", "sqrt.approx.f32"}) {
      EXPECT_EQ(occurrences(ptx, instruction), strict ? 0 : 1) << instruction;
    }
    for (const char *instruction : {"mul.rn.f32", "sub.rn.f32", "div.rn.f32", "sqrt.rn.f32"}) {
      EXPECT_EQ(occurrences(ptx, instruction), strict ? 1 : 0) << instruction;
    }
    EXPECT_THAT(ptx, Not(HasSubstr(".ftz")));
    EXPECT_THAT(ptx, HasSubstr("+128]"));
    EXPECT_EQ(occurrences(ptx, "ld.global"), 3);
    EXPECT_EQ(occurrences(ptx, "ld.global.nc"), 2);
  }
}

TEST(Kernels, KeepRegistersInRegistersAndLoopsWithBarriersRolled) {
  HandBuilt test(Where::GPU);
  ArrayRef in = test.input(Buffer<float>(4096)), out = test.output(Buffer<float>(4096));
  ArrayRef sums = test.temporary(Float(32), MemoryType::Register);
  Expr steps = test.scalar(4);
  Launch launch = test.launch(1, 32, [&](const Expr &, const Expr &t) {
    std::vector<Stmt> stores;
    for (int i = 0; i < 128; i += 4) {
      Expr four = concat_lanes({load(sums, {i}), load(sums, {i + 1}), load(sums, {i + 2}), load(sums, {i + 3})});
      stores.emplace_back(Store{load(out, {ramp(t * 128 + i, 1, 4)}, {}, 16), four});
    }
    auto step = [&](const Expr &k) {
      Expr wide = test.variable(Float(32, 4));
      std::vector<Stmt> updates = {Barrier{}};
      for (int i = 0; i < 128; i++) {
        updates.push_back(
            store(sums, i, load(sums, {i}) + slice_lanes(wide, i % 4) * float_constant(Float(32), i + 2)));
      }
      return Let{wide, load(in, {ramp(k * 128 + t * 4, 1, 4)}, {}, 16), block(updates)};
    };
    return allocate(sums, 128, block({test.loop(steps, step), block(stores)}));
  });
  std::string ptx = test.generate(launch).ptx;
  EXPECT_EQ(occurrences(ptx, "fma.rn.f32"), 128);
  EXPECT_EQ(occurrences(ptx, "ld.global.nc.v4"), 1);
  EXPECT_EQ(occurrences(ptx, "st.global.v"), 32);
  EXPECT_THAT(ptx, HasSubstr("nounroll"));
  test::Assembly assembly = test::assemble_ptx(ptx);
  EXPECT_TRUE(assembly.ok) << assembly.log;
  EXPECT_EQ(assembly.stack_bytes + assembly.spill_bytes, 0);
}

TEST(Kernels, ScaleAnIntegerExactlyInFewSteps) {
  for (const auto &[divisor, corrections] : {std::pair(256.0, 0), {255.0, 1}, {65535.0, 1}, {0x1.fffffep5, 2}}) {
    HandBuilt test(Where::GPU);
    ArrayRef in = test.input(counting(32)), out = test.output(Buffer<float>(32));
    auto body = [&](const Expr &x) {
      return store(out, x, strictly(cast(Float(32), load(in, {x})) / float_constant(Float(32), divisor)));
    };
    const std::string ptx = test.generate(test.for_each(32, body)).ptx;
    EXPECT_EQ(occurrences(ptx, "mul.rn.f32"), 1) << divisor;
    EXPECT_EQ(occurrences(ptx, "fma.rn.f32"), corrections) << divisor;
  }
}

TEST(Kernels, HaveInnerLoopsThatTheAssemblerCanUnroll) {
  const auto registers_for = [](int steps) {
    HandBuilt test(Where::GPU);
    ArrayRef in = test.input(Buffer<float>(256 * steps)), out = test.output(Buffer<float>(32));
    ArrayRef sum = test.temporary(Float(32), MemoryType::Register);
    auto body = [&](const Expr &x) {
      auto add = [&](const Expr &i) { return store(sum, 0, load(sum, {0}) + load(in, {x + i * 256})); };
      return allocate(sum, 1, block({test.loop(steps, add), store(out, x, load(sum, {0}))}));
    };
    return test::assemble_ptx(test.generate(test.for_each(32, body)).ptx).registers;
  };
  // Each load in flight holds a register. A loop that stayed rolled would have one, whatever its length.
  EXPECT_GE(registers_for(32), registers_for(2) + 8);
}

TEST(Kernels, IndexTheirOwnStackAtRunTime) {
  Buffer<int> result(32);
  HandBuilt test(Where::GPU);
  ArrayRef out = test.output(result), squares = test.temporary(Int(32), MemoryType::Stack);
  auto body = [&](const Expr &x) {
    Stmt fill = test.loop(8, [&](const Expr &i) { return store(squares, i, i * i); });
    return allocate(squares, 8, block({fill, store(out, x, load(squares, {x % 8}))}));
  };
  ASSERT_EQ(test.run(test.for_each(32, body)), 0);
  EXPECT_EQ(result(15), 49);
}

TEST(Kernels, TakeSeveralLaunchesForATallGrid) {
  for (int axis : {1, 2}) {
    constexpr int rows = 65537;
    Buffer<int> result(rows);
    HandBuilt test(Where::GPU);
    ArrayRef out = test.output(result);
    Launch launch = test.launch(test.scalar(rows), 1, [&](const Expr &b, const Expr &) { return store(out, b, b); });
    std::swap(launch.blocks[0], launch.blocks[axis]);
    ASSERT_EQ(test.run(launch), 0);
    EXPECT_TRUE(contents(result) == contents(counting(rows)));
  }
}

TEST(Kernels, AssembleWithEveryLibraryFunctionAndPrint) {
  for (Where where : {Where::OldestGPU, Where::GPU}) {
    HandBuilt test(where);
    ArrayRef out = test.output(Buffer<double>(32));
    auto body = [&](const Expr &x) {
      Expr sum = load(out, {x});
      for (Type type : {Float(32), Float(64)}) {
        Expr a = cast(type, load(out, {x}));
        for (int i = 0; i <= static_cast<int>(MathFunction::Erf); i++) {
          auto function = static_cast<MathFunction>(i);
          bool is_binary = function == MathFunction::Atan2 || function == MathFunction::Pow;
          sum = sum + cast(Float(64), math(function, std::vector<Expr>(is_binary ? 2 : 1, a)));
        }
      }
      return store(out, x, make_node(Op::Print, Float(64), {sum, string_constant("at "), x, sum}, 1));
    };
    std::string ptx = test.generate(test.for_each(32, body)).ptx;
    EXPECT_EQ(occurrences(ptx, "call.uni"), 1);
    EXPECT_THAT(ptx, HasSubstr("vprintf"));
    test::Assembly assembly = test::assemble_ptx(ptx);
    EXPECT_TRUE(assembly.ok) << assembly.log;
  }
}

TEST(Kernels, RefuseWhatOnlyTheHostCanDo) {
  auto generate = [](const Expr &value) {
    HandBuilt test(Where::GPU);
    ArrayRef out = test.output(counting(32));
    test.generate(test.for_each(32, [&](const Expr &x) { return store(out, x, value); }));
  };
  EXPECT_THAT([&] { generate(make_node(Op::Call, Int(32), {}, 1, std::make_shared<Entity>("rand", 99))); },
              ThrowsMessage<CompileError>(HasSubstr("cannot call the host's C function rand")));
}

TEST(Names, GeneratedOnesAreRenumbered) {
  StableNames stable;
  EXPECT_EQ(stable("f$41.update(0)"), "f$0.update(0)");
  EXPECT_EQ(stable("p$7_in_f$41"), "p$1_in_f$0");
  EXPECT_EQ(stable("f1 b2"), "f1 b2");
  EXPECT_EQ(as_identifier("9 lives.update(0)"), "lives_update_0");
  EXPECT_EQ(as_identifier("\n"), "unnamed");
}

} // namespace
} // namespace sylvite::ir
