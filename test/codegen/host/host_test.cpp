// Host code: vector accesses, allocations, parallel loops, failures, and moving arrays to and from the GPU.
#include <algorithm>

#include <gmock/gmock.h>

#include "codegen/hand_built.h"
#include "sylvite/errors.h"

namespace sylvite::ir {
namespace {

using Runtime::Buffer;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Keeps what a call prints, and counts its heap memory.
struct Recorder {
  Recorder() {
    context.user_context = this;
    context.custom_error =
        context.custom_print = [](void *self, const char *text) { static_cast<Recorder *>(self)->text += text; };
    context.custom_malloc = [](void *self, size_t bytes) {
      auto &recorder = *static_cast<Recorder *>(self);
      recorder.most_live = std::max(recorder.most_live, ++recorder.live);
      return sylvite_malloc(nullptr, bytes);
    };
    context.custom_free = [](void *self, void *memory) {
      static_cast<Recorder *>(self)->live--;
      sylvite_free(nullptr, memory);
    };
  }

  sylvite_context_t context{};
  std::string text;
  int live = 0, most_live = 0;
};

TEST(HostCode, LoadsAndStoresAtAnyStride) {
  for (int stride : {-3, -1, 0, 1, 2, 3, 4, 5}) {
    Buffer<int> result(64);
    result.fill(-1);
    HandBuilt test;
    ArrayRef in = test.input(counting(64)), out = test.output(result);
    ASSERT_EQ(test.run(store(out, ramp(25, stride, 7), load(in, {ramp(26, stride, 7)}))), 0);
    std::vector<int> want(64, -1);
    for (int lane = 0; lane < 7; lane++) {
      want[25 + lane * stride] = 26 + lane * stride;
    }
    EXPECT_EQ(contents(result), want) << stride;
  }
}

TEST(HostCode, FalseLanesTouchNothing) {
  Buffer<int> result(12);
  result.fill(-1);
  HandBuilt test;
  ArrayRef in = test.input(counting(3)), out = test.output(result);
  Expr lanes = ramp(0, 1, 4), mask = lanes < broadcast(test.scalar(3), 4);
  Expr gather = select(mask, 2 - lanes, 1 << 29);
  ASSERT_EQ(test.run(block({store(out, lanes, load(in, {lanes}, mask) + 10),
                            Store{load(out, {ramp(4, 1, 4)}, mask), load(in, {gather}, mask)},
                            Store{load(out, {gather + 8}, mask), lanes}})),
            0);
  EXPECT_THAT(contents(result), ElementsAre(10, 11, 12, 10, 2, 1, 0, -1, 2, 1, 0, -1));
}

TEST(HostCode, ALoadIsNotReusedAcrossAStore) {
  Buffer<int> result = counting(2);
  HandBuilt test;
  ArrayRef out = test.output(result);
  Stmt bump = store(out, 1, load(out, {1}) * 3);
  ASSERT_EQ(test.run(block({bump, bump, bump})), 0);
  EXPECT_EQ(result(1), 27);
}

TEST(HostCode, RunsVeryLongStraightLineCode) {
  for (int count : {1000, 6000}) {
    Buffer<int> result(count);
    HandBuilt test;
    ArrayRef in = test.input(counting(count)), out = test.output(result);
    std::vector<Stmt> stores;
    stores.reserve(count);
    for (int i = 0; i < count; i++) {
      stores.push_back(store(out, i, load(in, {count - 1 - i}) + (2 * i - count + 1)));
    }
    ASSERT_EQ(test.run(Produce{"out", {out}, block(stores)}), 0);
    EXPECT_TRUE(contents(result) == contents(counting(count)));
  }
}

TEST(HostCode, AChainOfTemporariesHoldsTwoAtATime) {
  Buffer<int> result(32);
  HandBuilt test;
  std::vector<ArrayRef> arrays = {test.input(counting(32))};
  for (int i = 0; i < 10; i++) {
    arrays.push_back(test.temporary(Int(32), MemoryType::Global));
  }
  arrays.push_back(test.output(result));
  Stmt body;
  for (size_t i = arrays.size() - 1; i > 0; i--) {
    body = block(
        {test.for_each(32, [&](const Expr &x) { return store(arrays[i], x, load(arrays[i - 1], {x}) + 1); }), body});
    body = i + 1 < arrays.size() ? allocate(arrays[i], 32, body) : body;
  }
  Recorder recorder;
  ASSERT_EQ(test.run(body, recorder.context), 0);
  EXPECT_EQ(result(31), 31 + 11);
  EXPECT_EQ(recorder.most_live, 2);
  EXPECT_EQ(recorder.live, 0);
}

TEST(HostCode, AStackArrayMovesToTheHeapOnlyWhenItIsLarge) {
  for (int size : {100, 1 << 24}) {
    Buffer<int> result(1);
    HandBuilt test;
    ArrayRef out = test.output(result), scratch = test.temporary(Int(32), MemoryType::Stack);
    Expr count = test.scalar(size), last = test.scalar(size - 1);
    Recorder recorder;
    Stmt body = block({store(scratch, count - 1, 5), store(out, 0, load(scratch, {last}))});
    ASSERT_EQ(test.run(allocate(scratch, count, body), recorder.context), 0);
    EXPECT_EQ(result(0), 5);
    EXPECT_EQ(recorder.most_live, size == 100 ? 0 : 1);
    EXPECT_EQ(recorder.live, 0);
  }
}

TEST(HostCode, AnImpossibleAllocationFailsCleanly) {
  HandBuilt test;
  ArrayRef out = test.output(counting(1)), huge = test.temporary(Int(32), MemoryType::Global, "huge");
  Expr side = test.scalar(INT32_MAX);
  Recorder recorder;
  Stmt body = Allocate{huge, Layout{{{side, 1}, {side, side}}}, store(out, 0, load(huge, {0}))};
  EXPECT_EQ(test.run(body, recorder.context), sylvite_error_code_out_of_memory);
  EXPECT_THAT(recorder.text, HasSubstr("huge"));
}

TEST(HostCode, AFailureInAParallelLoopFreesEverythingAndKeepsItsMessage) {
  HandBuilt test;
  ArrayRef scratch = test.temporary(Int(32), MemoryType::Global);
  auto body = [&](const Expr &i) {
    std::vector<Expr> message = {string_constant("100%s of "), i, string_constant(" "), float_constant(Float(32), 1.5)};
    return block({Assert{not_equal(i, 7), -27, message}, store(scratch, i, i)});
  };
  Recorder recorder;
  EXPECT_EQ(test.run(allocate(scratch, 16, test.loop(16, body, LoopKind::Parallel)), recorder.context), -27);
  EXPECT_EQ(recorder.text, "100%s of 7 1.500000");
  EXPECT_EQ(recorder.most_live, 1);
  EXPECT_EQ(recorder.live, 0);
}

TEST(HostCode, ABranchEvaluatesOnlyTheSideThatItTakes) {
  Buffer<int> result(3);
  HandBuilt test;
  ArrayRef out = test.output(result);
  Recorder recorder;
  auto body = [&](const Expr &i) {
    Expr printed = make_node(Op::Print, Int(32), {i * 2, i, string_constant(";")}, 1);
    return store(out, i, make_node(Op::Branch, Int(32), {i > 0, printed + printed, -1}));
  };
  ASSERT_EQ(test.run(test.loop(3, body), recorder.context), 0);
  EXPECT_EQ(recorder.text, "1;2;");
  EXPECT_THAT(contents(result), ElementsAre(-1, 4, 8));
}

TEST(HostCode, NamesACFunctionThatIsMissing) {
  HandBuilt test;
  Expr call = make_node(Op::Call, Int(32), {1}, 0, std::make_shared<Entity>("no_such_function", 99));
  Stmt body = store(test.output(counting(1)), 0, call);
  EXPECT_THAT([&] { test.run(body); },
              ThrowsMessage<CompileError>(HasSubstr("no_such_function, which is not in the running program")));
}

template <class T>
void counts_atomically(Where where) {
  Buffer<T> bins(4);
  bins.fill(T(0));
  HandBuilt test(where);
  ArrayRef out = test.output(bins);
  Expr one = constant(out->type, 1);
  auto body = [&](const Expr &i) {
    Expr value = cast(out->type, i % 100);
    return block({store(out, 0, load(out, {0}) + one, true), store(out, 1, max(value, load(out, {1})), true),
                  store(out, 2, min(load(out, {2}) + one, constant(out->type, 120)), true),
                  store(out, 3, load(out, {3}) + one + one - one, true)});
  };
  ASSERT_EQ(test.run(where == Where::Scalar ? test.loop(128, body, LoopKind::Parallel) : test.for_each(128, body)), 0);
  EXPECT_THAT(contents(bins), ElementsAre(T(128), T(99), T(120), T(128))) << out->type << " " << where;
}

TEST(Atomics, LoseNoUpdate) {
  for (Where where : {Where::Scalar, Where::OldestGPU, Where::GPU}) {
    counts_atomically<uint8_t>(where);
    counts_atomically<int>(where);
    counts_atomically<int64_t>(where);
    counts_atomically<float16_t>(where);
    counts_atomically<bfloat16_t>(where);
    counts_atomically<float>(where);
    counts_atomically<double>(where);
  }
}

TEST(MixedPipelines, AnArrayMovesBackAndForthInAHostLoop) {
  Buffer<int> result(32);
  HandBuilt test(Where::GPU);
  ArrayRef out = test.output(result), both = test.temporary(Int(32), MemoryType::Global);
  auto round = [&](const Expr &) {
    return block({test.for_each(32, [&](const Expr &x) { return store(both, x, load(both, {x}) * 2); }),
                  test.loop(32, [&](const Expr &x) { return store(both, x, load(both, {x}) + 1); })});
  };
  Stmt body = block({test.loop(32, [&](const Expr &x) { return store(both, x, x); }), test.loop(3, round),
                     test.for_each(32, [&](const Expr &x) { return store(out, x, load(both, {x})); }),
                     store(out, 0, load(out, {0}) + 100)});
  ASSERT_EQ(test.run(allocate(both, 32, body)), 0);
  EXPECT_EQ(result(0), 107);
  EXPECT_EQ(result(31), 31 * 8 + 7);
}

TEST(MixedPipelines, AParallelLoopMayLaunchKernels) {
  Buffer<int> result(4 * 32);
  HandBuilt test(Where::GPU);
  ArrayRef in = test.input(counting(32)), out = test.output(result), row = test.temporary(Int(32), MemoryType::Global);
  auto body = [&](const Expr &y) {
    return allocate(row, 32,
                    block({test.for_each(32, [&](const Expr &x) { return store(row, x, load(in, {x}) + y * 32); }),
                           test.loop(32, [&](const Expr &x) { return store(out, y * 32 + x, load(row, {x})); })}));
  };
  ASSERT_EQ(test.run(test.loop(4, body, LoopKind::Parallel)), 0);
  EXPECT_EQ(contents(result), contents(counting(4 * 32)));
}

TEST(MixedPipelines, AnArrayCannotMoveInsideAParallelLoop) {
  HandBuilt test(Where::GPU);
  ArrayRef out = test.output(counting(64));
  auto body = [&](const Expr &y) {
    return block({test.for_each(32, [&](const Expr &x) { return store(out, y * 32 + x, x); }), store(out, y * 32, 1)});
  };
  EXPECT_THAT([&] { test.generate(test.loop(2, body, LoopKind::Parallel)); },
              ThrowsMessage<CompileError>(HasSubstr("out would have to move between the host and the GPU")));
}

TEST(MixedPipelines, AFailedLaunchCheckLeavesTheOutputAlone) {
  Buffer<int> result(32);
  result.fill(9);
  HandBuilt test(Where::GPU);
  ArrayRef in = test.input(counting(32)), out = test.output(result);
  Launch launch = test.launch(1, 32, [&](const Expr &, const Expr &x) { return store(out, x, load(in, {x})); });
  launch.checks = Assert{equal(reinterpret(UInt(64), address(in, {1})) % 16, 0), -24, {string_constant("unaligned")}};
  Recorder recorder;
  EXPECT_EQ(test.run(launch, recorder.context), -24);
  EXPECT_THAT(contents(result), Each(9));
}

} // namespace
} // namespace sylvite::ir
