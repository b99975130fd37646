// A Func in Register becomes values of the threads that compute it, and no thread may touch another's.
#include "gpu/kernel_outline.h"
#include "support/ptxas.h"

namespace sylvite::test {
namespace {

class Registers : public PipelineTest {
protected:
  Registers() {
    f(x, y) = in(x, y) * 2;
    in.set(samples({22, 12}));
  }

  void tile_by_eight() {
    out.gpu_tile(x, y, xi, yi, 8, 8);
    f.compute_at(out, x).store_in(MemoryType::Register);
  }

  void expect(int registers, const Reference &values) {
    const ir::Allocate file = allocation_of(kernel_after("scalarize_registers", out), "f");
    EXPECT_EQ(ir::as_int(file.layout.dimensions.at(0).extent), registers);
    EXPECT_TRUE(holds(out.realize({21, 11}, gpu), values));
    EXPECT_THAT(out.compile_to_ptx(gpu), AllOf(Not(HasSubstr(".local")), Not(HasSubstr("bar."))));
  }

  static int doubled(int i, int j) { return sample(i, j) * 2; }
};

TEST_F(Registers, EachThreadReadsItsOwnPoint) {
  out(x, y) = f(x, y);
  tile_by_eight();
  f.gpu_threads(x, y);
  expect(1, doubled);
}

TEST_F(Registers, ALoopMayFusePartOfADimension) {
  const Var part("part"), point("point"), turn("turn");
  out(x, y) = f(x, y);
  out.tile(x, y, xi, yi, 12, 6).gpu_blocks(x, y).split(xi, part, xi, 3).fuse(part, yi, point);
  f.compute_at(out, x).store_in(MemoryType::Register).split(x, part, xi, 3).fuse(part, y, point);
  for (Func stage : {f, out}) {
    stage.split(point, turn, point, 5).gpu_threads(point).unroll(turn).unroll(xi);
  }
  expect(15, doubled);
}

TEST_F(Registers, ANeighboursPointIsRefused) {
  out(x, y) = f(x, y) + f(x + 1, y);
  tile_by_eight();
  f.gpu_threads(x, y);
  EXPECT_THAT(compile_error(out),
              AllOf(HasSubstr("f is stored in Register, but out reads an element that another thread computed"),
                    HasSubstr("store f in GPUShared")));
}

TEST_F(Registers, OwnershipMayBeStrided) {
  f(x, y) += y;
  out(x, y) = f(x, y);
  out.tile(x, y, xi, yi, 16, 2).gpu_blocks(x, y).split(xi, t, xi, 4).reorder(t, yi, xi).unroll(t).unroll(yi);
  out.gpu_threads(xi);
  f.compute_at(out, x).store_in(MemoryType::Register);
  for (Stage stage : {Stage(f), f.update()}) {
    stage.split(x, t, xi, 4).unroll(t).unroll(y).gpu_threads(xi);
  }
  expect(8, [](int i, int j) { return doubled(i, j) + j; });
}

TEST_F(Registers, AnElementMayBeInEveryThreadThatComputesIt) {
  f(x, y) += 1;
  out(x, y) = f(x, 0) + y;
  tile_by_eight();
  f.gpu_threads(x).update().gpu_threads(x);
  expect(1, [](int i, int j) { return doubled(i, 0) + 1 + j; });
}

TEST_F(Registers, AnUpdateByOtherThreadsIsRefused) {
  f(x, y) = 1;
  out(x, y) = f(x, y);
  tile_by_eight();
  f.gpu_threads(x, y).update().unroll(y).gpu_threads(x);
  EXPECT_THAT(compile_error(out), HasSubstr("f is stored in Register, but f.update(0) writes an element that another"));
}

TEST_F(Registers, AnAtomicUpdateAcrossThreadsIsRefused) {
  const RDom r(0, 8);
  g() += in(r, 0);
  out(x) = g();
  out.gpu_tile(x, xi, 8);
  g.compute_at(out, x).store_in(MemoryType::Register).update().atomic().gpu_threads(r);
  EXPECT_THAT(compile_error(out), HasSubstr("g is stored in Register, but g.update(0) is atomic"));
}

TEST_F(Registers, AnIndexMustBeConstant) {
  out(x, y) = f(x + clamp(in(x, y), 0, 1), y) + f(x + 1, y);
  tile_by_eight();
  f.compute_at(out, xi);
  EXPECT_THAT(compile_error(out), AllOf(HasSubstr("f is stored in Register"), HasSubstr("not constant after unroll")));
}

TEST_F(Registers, ASerialLoopOverThemIsUnrolled) {
  out(x, y) = f(x, y) + f(x, y + 1);
  out.tile(x, y, xi, yi, 8, 8).gpu_blocks(x, y).gpu_threads(xi);
  f.compute_at(out, yi).store_in(MemoryType::Register).gpu_threads(x);
  expect(2, [](int i, int j) { return doubled(i, j) + doubled(i, j + 1); });
  f.compute_at(out, x);
  expect(9, [](int i, int j) { return doubled(i, j) + doubled(i, j + 1); });
}

TEST_F(Registers, ManyStayOutOfLocalMemory) {
  const RDom r(0, 100);
  g(x, y) = x * y + in(x % 4, 0);
  h(x) += g(r, x) * g(99 - r, x);
  out(x) = h(x);
  out.gpu_tile(x, xi, 32);
  h.update().unroll(r);
  g.compute_at(out, xi).store_in(MemoryType::Register).unroll(x);
  auto element = [](int k, int i) { return k * i + sample(k % 4); };
  EXPECT_TRUE(holds(out.realize({40}, gpu), [&](int i, int) {
    return sum_over(100, [&](int k) { return element(k, i) * element(99 - k, i); });
  }));
  const Assembly assembly = assemble_ptx(out.compile_to_ptx(gpu));
  EXPECT_TRUE(assembly.ok) << assembly.log;
  EXPECT_EQ(assembly.stack_bytes, 0);
}

TEST_F(Registers, ABlocksStackIsRefusedByItsOwnName) {
  g(x) = x;
  out(x) = g(x) + g(x + 1);
  out.gpu_tile(x, xi, 8);
  g.compute_at(out, x).store_in(MemoryType::Stack).gpu_threads(x);
  EXPECT_THAT(compile_error(out), AllOf(HasSubstr("g is stored in Stack"), HasSubstr("another thread computed")));
}

} // namespace
} // namespace sylvite::test
