// Each store that GPUSharedAsync refuses gets an error that names the Func, that one rule and a fix.
#include "support/pipelines.h"

namespace sylvite::test {
namespace {

enum Rule : uint8_t { PlainLoad, DenseSource, OuterSource, DenseDestination, Width, Aligned, NotAtomic, Ampere, Once };

constexpr const char *words_of_rules[] = {
    "its value is not a plain load", "the source is not dense", "is computed inside the kernel",
    "the destination is not dense",  "moves 4, 8 or 16",        "would be misaligned",
    "it is updated atomically",      "need sm_80 or later",     "it has an update"};

class AsyncErrors : public PipelineTest {
protected:
  Func &stage(const Expr &value) {
    f(x, y) = value;
    return stage();
  }

  Func &stage() {
    out(x, y) = f(x, y);
    out.gpu_tile(x, y, xi, yi, 32, 4);
    return f.compute_at(out, x).store_in(MemoryType::GPUSharedAsync);
  }

  void expect_broken(Rule broken, const std::string &fix) {
    const std::string message = compile_error(out, gpu);
    EXPECT_THAT(message, AllOf(testing::StartsWith("f is stored in GPUSharedAsync, but "), HasSubstr(fix)));
    for (int rule = 0; rule < std::ssize(words_of_rules); rule++) {
      EXPECT_EQ(occurrences(message, words_of_rules[rule]), rule == broken ? 1 : 0) << message;
    }
  }

  void expect_mended() { EXPECT_THAT(out.compile_to_ptx(gpu), HasSubstr("cp.async.c")); }
};

TEST_F(AsyncErrors, Arithmetic) {
  stage(in(x, y) + 1).gpu_threads(x, y);
  expect_broken(PlainLoad, "in()");
}

TEST_F(AsyncErrors, PaddingThatIsNotZero) {
  stage(BoundaryConditions::constant_exterior(in, 1)(x, y)).gpu_copy();
  expect_broken(PlainLoad, "store f in GPUShared");
}

TEST_F(AsyncErrors, AStridedSource) {
  stage(in(2 * x, y)).vectorize(x, 4).gpu_threads(x, y);
  expect_broken(DenseSource, "do not vectorize f");
}

TEST_F(AsyncErrors, ASourceFromTheSameKernel) {
  g(x, y) = x + y;
  stage(g(x, y)).gpu_threads(x, y);
  g.compute_at(out, x);
  expect_broken(OuterSource, "g.compute_root()");
  g.store_in(MemoryType::Global);
  expect_broken(OuterSource, "g.compute_root()");
  g.compute_root();
  expect_mended();
}

TEST_F(AsyncErrors, AStridedDestination) {
  stage(in(x, y)).reorder_storage(y, x).vectorize(x, 4).gpu_threads(x, y);
  expect_broken(DenseDestination, "reorder_storage");
  f.reorder_storage(x, y);
  expect_mended();
}

TEST_F(AsyncErrors, TooFewBytes) {
  stage(ImageParam(UInt(8), 2, "bytes")(x, y)).split(x, x, xi, 2).vectorize(xi).gpu_threads(x, y);
  expect_broken(Width, "2 bytes (2 x uint8).\nAn asynchronous copy moves 4, 8 or 16. Vectorize its rows by 16");
}

TEST_F(AsyncErrors, TooManyBytes) {
  stage(in(x, y)).vectorize(x, 8).gpu_threads(x, y);
  expect_broken(Width, "f.gpu_copy()");
}

TEST_F(AsyncErrors, MisalignedRowsInSharedMemory) {
  stage(in(x, y)).pad_storage(x, 1).gpu_copy();
  expect_broken(Aligned, "in shared memory. Make its rows a multiple of 4 elements");
  f.gpu_copy(4);
  expect_mended();
}

TEST_F(AsyncErrors, MisalignedTilesInTheSource) {
  stage(in(x + y, y)).gpu_copy();
  expect_broken(Aligned, "use gpu_copy(4)");
}

TEST_F(AsyncErrors, AnAtomicUpdate) {
  const RDom r(0, 8);
  f(x, y) = in(x, y);
  f(x, y) += in(r, y);
  stage().gpu_threads(x, y).update().atomic().gpu_threads(r);
  expect_broken(NotAtomic, "Store it in GPUShared");
}

TEST_F(AsyncErrors, AnOldGpu) {
  stage(in(x, y)).gpu_copy();
  gpu = cpu.with_feature(Target::CUDA).with_feature(Target::CUDACapability75);
  expect_broken(Ampere, "Add cuda_capability_80");
}

TEST_F(AsyncErrors, AnUpdateWhoseCopiesWouldLandInAnyOrder) {
  const RDom r(0, 8);
  f(x, y) = in(x, y);
  f(x, y) = in(x, r);
  stage().gpu_threads(x, y).update().gpu_threads(x, y);
  expect_broken(Once, "Give it one definition");
}

} // namespace
} // namespace sylvite::test
