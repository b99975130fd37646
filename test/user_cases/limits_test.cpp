// Programs past each limit of docs/reference/limits.md are refused by name, and those at it still work.
#include "support/pipelines.h"

namespace sylvite::test {
namespace {

class Limits : public PipelineTest {
protected:
  static std::vector<Var> vars(int count) { return std::vector<Var>(count); }
  static std::string refusal(const std::function<void()> &action) { return message_of<CompileError>(action); }

  /// A value of about twice this many operations.
  Expr long_value(int terms) const {
    Expr value = cast<uint32_t>(x);
    for (int term = 1; term < terms; term++) {
      value = (value ^ term) * 3;
    }
    return value;
  }
};

TEST_F(Limits, Dimensions) {
  const auto names_the_limit = HasSubstr("cannot have 5000 dimensions. The limit is 64");
  EXPECT_THAT(refusal([&] { f(vars(5000)) = 0; }), names_the_limit);
  EXPECT_THAT(refusal([] { return ImageParam(Int(32), 5000); }), names_the_limit);
  EXPECT_THAT(refusal([] { return Func(Int(32), 5000, "declared"); }), names_the_limit);
  EXPECT_THAT(refusal([] { return RDom(Region(5000, Range(0, 1))); }), names_the_limit);
  EXPECT_THAT(refusal([&] { g(_) = Var::implicit(1'000'000'000); }), HasSubstr("The limit is 64"));

  const std::vector<Var> all = vars(64);
  h(all) = all[0] + 10 * all[63];
  std::vector<int> sizes(64, 1), point(64, 0);
  sizes[0] = sizes[63] = 3;
  point[0] = 1;
  point[63] = 2;
  const Buffer<int> result = h.realize(sizes, cpu);
  EXPECT_EQ(result(point.data()), 21);
}

TEST_F(Limits, TupleElements) {
  EXPECT_THAT(refusal([&] { f(x) = Tuple(std::vector<Expr>(1025, x)); }),
              HasSubstr("f cannot have 1025 tuple elements. The limit is 1024"));
  f(x) = Tuple(std::vector<Expr>(1024, x));
  out(x) = f(x)[1023];
  EXPECT_TRUE(holds(out.realize({3}, cpu), [](int i, int) { return i; }));
}

TEST_F(Limits, SpecializationsSideBySideOrNested) {
  const Param<int> mode("mode");
  f(x) = x;
  g(x) = x;
  Stage nested = g;
  for (int i = 0; i < 256; i++) {
    f.specialize(mode == i);
    nested = nested.specialize(mode > i);
  }
  EXPECT_THAT(refusal([&] { f.specialize(mode < 0); }), HasSubstr("The limit is 256 for a stage"));
  EXPECT_THAT(refusal([&] { nested.specialize(mode < 0); }), HasSubstr("The limit is 256 for a stage"));
}

TEST_F(Limits, SpecializationsThatCompound) {
  Func producer = lambda(x, x);
  for (int level = 0; level < 40; level++) {
    Func consumer = lambda(x, producer(x) + 1);
    consumer.specialize(Param<bool>());
    producer.compute_at(consumer, x);
    producer = consumer;
  }
  EXPECT_THAT(compile_error(producer, cpu), AllOf(HasSubstr("limit of 20000 loop nests"), HasSubstr("compute_root()")));
}

TEST_F(Limits, Splits) {
  f(x) = x;
  for (int i = 0; i < 256; i++) {
    f.split(x, x, Var(), 1);
  }
  EXPECT_THAT(refusal([&] { f.split(x, x, xi, 1); }), HasSubstr("f.split: the limit is 256 splits"));
}

TEST_F(Limits, SplitFactorsThatOverflow) {
  f(x) = x;
  f.split(x, xo, xi, INT32_MAX, TailStrategy::GuardWithIf);
  g(x) = x;
  g.split(x, x, xi, 1 << 16).split(x, x, xo, 1 << 16);
  h(x, y) = x;
  h.tile(x, y, xi, yi, 1 << 16, 1 << 16).fuse(xi, yi, t);
  for (const Func &func : {f, g, h}) {
    EXPECT_THAT(compile_error(func, cpu), HasSubstr("The splits and fuses of " + func.name()));
  }
}

TEST_F(Limits, LoopsThatOverflowAtTheCall) {
  Param<int> size("size");
  f(x) = x;
  f.split(x, xo, xi, size, TailStrategy::GuardWithIf);
  size.set(INT32_MAX);
  EXPECT_THAT(call_error(f, {5}, cpu), HasSubstr("loop of f would count past 2147483647"));

  const RDom r(0, size, 0, size);
  g() += cast<int64_t>(1) + r.x * 0;
  g.update().fuse(r.x, r.y, ro);
  size.set(1 << 16);
  EXPECT_THAT(call_error(g, {}, cpu), HasSubstr("loop of g.update(0) would count past"));
  size.set(100);
  EXPECT_EQ(Buffer<int64_t>(g.realize({}, cpu))(), 10000);
}

TEST_F(Limits, UnrollingByABillion) {
  f(x) = x;
  f.unroll(x, 1'000'000'000);
  EXPECT_THAT(compile_error(f, cpu), AllOf(HasSubstr("Unrolling the loop f.x"), HasSubstr("5000000 operations")));
  g(x) = x;
  g.vectorize(x, 1'000'000'000).gpu_tile(x, xi, 1);
  EXPECT_THAT(compile_error(g), HasSubstr("5000000 operations"));
}

TEST_F(Limits, NestedLoopsThatMultiply) {
  f(x, y, t) = x;
  f.unroll(x, 1000).unroll(y, 1000).unroll(t, 1000);
  g(x, y, t) = x;
  g.vectorize(x, 1000).vectorize(y, 1000).vectorize(t, 1000);
  EXPECT_THAT(compile_error(f, cpu), HasSubstr("Unrolling the loop f.t"));
  EXPECT_THAT(compile_error(g, cpu), HasSubstr("Vectorizing the loop g.t"));
}

TEST_F(Limits, ALongBodyCountsInFull) {
  f(x) = long_value(2000);
  f.unroll(x, 2000);
  g(x) = long_value(2000);
  g.vectorize(x, 2000);
  EXPECT_THAT(compile_error(f, cpu), HasSubstr("2000 ways takes the pipeline past the limit of 5000000 operations"));
  EXPECT_THAT(compile_error(g, cpu), HasSubstr("2000 ways takes the pipeline past the limit of 5000000 operations"));
}

TEST_F(Limits, VectorLanes) {
  f(x) = x;
  f.vectorize(x, 4097);
  EXPECT_THAT(compile_error(f, cpu), HasSubstr("across 4097 lanes: the limit is 4096"));
}

TEST_F(Limits, InliningThatDoublesAtEachLevel) {
  Func last = lambda(x, in(x, 0));
  for (int level = 0; level < 30; level++) {
    last = lambda(x, last(2 * x) + last(2 * x + 1));
  }
  EXPECT_THAT(compile_error(last, cpu), AllOf(HasSubstr("100000 inlined calls"), HasSubstr("compute_root()")));
}

TEST_F(Limits, ExpressionDepth) {
  EXPECT_THAT(refusal([&] { long_value(130'000); }), HasSubstr("nested past the limit of 250000 operations"));
}

TEST_F(Limits, RingSlots) {
  f(x) = x;
  EXPECT_THAT(refusal([&] { f.ring_buffer(1'000'000'000); }), HasSubstr("of f is 1000000000, but the limit is 32"));
}

TEST_F(Limits, AThreadsOwnStorage) {
  const RDom r(0, 1'000'000'000);
  f(x) = x;
  out(x) = sum(f(x + r));
  out.gpu_tile(x, xi, 32);
  f.compute_at(out, xi).store_in(MemoryType::Stack);
  EXPECT_THAT(message_of<CompileError>([&] { out.compile_to_ptx(gpu); }), HasSubstr("the limit is 524288"));
  f.store_in(MemoryType::Register).unroll(x);
  EXPECT_THAT(compile_error(out), HasSubstr("5000000 operations"));
}

TEST_F(Limits, ABlocksRegisters) {
  f(x, y) = x + y;
  out(x, y) = f(x, y);
  out.bound(x, 0, 1024).bound(y, 0, 20000).gpu_tile(x, xi, 1024).reorder(y, xi, x);
  f.compute_at(out, x).store_in(MemoryType::Register).reorder(y, x).gpu_threads(x).unroll(y);
  EXPECT_THAT(compile_error(out), HasSubstr("more than the limit of 1048576 elements"));
}

TEST_F(Limits, StorageWhoseSizeOverflows) {
  for (const MemoryType memory : {MemoryType::Stack, MemoryType::Heap}) {
    Func cube("cube");
    cube(x, y, t) = x;
    for (const Var &var : {x, y, t}) {
      cube.bound(var, 0, 1 << 22);
    }
    cube.compute_root().store_in(memory);
    for (const Target &target : {cpu, cpu.with_feature(Target::LargeBuffers)}) {
      EXPECT_THAT(call_error(lambda(x, cube(x, x, x)), {2}, target), HasSubstr("The storage for cube is too large"));
    }
  }
}

TEST_F(Limits, AnOutputWhoseSizeOverflows) {
  f(x, y, t) = x;
  EXPECT_THAT(call_error(f, {1 << 22, 1 << 22, 1 << 22}, cpu), HasSubstr("4194304"));
}

} // namespace
} // namespace sylvite::test
