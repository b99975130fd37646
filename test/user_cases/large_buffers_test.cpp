// Sizes and strides past 32 bits are exact with large_buffers, refused without it, and never wrapped.
#include <sys/mman.h>

#include <cstring>

#include "support/pipelines.h"

namespace sylvite::test {
namespace {

class LargeBuffers : public PipelineTest {
protected:
  LargeBuffers() {
    // Only the pages that are touched cost anything.
    context.handlers.custom_malloc = [](JITUserContext *, size_t) { return address_space(); };
    context.handlers.custom_free = [](JITUserContext *, void *) {};
  }

  static void *address_space() {
    static void *const start =
        mmap(nullptr, size_t{9} << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start != MAP_FAILED ? start : throw std::bad_alloc();
  }

  Func volume() {
    out(x, y, z) = cast<uint8_t>(x + y * 3 + z * 7);
    return out.gpu_tile(x, y, xi, yi, 64, 4).gpu_blocks(z);
  }

  /// The two planes of f lie 2^32 bytes apart.
  Func through_far_planes(const Target &target) {
    f(x, y, z) = cast<uint8_t>(x + y + z * 100);
    out(x) = f(x, 0, 0) + f(x, 1, 1);
    f.compute_root().align_storage(x, 65536).align_storage(y, 65536);
    if (target.has_gpu_feature()) {
      f.gpu_tile(x, xi, 4).gpu_blocks(y, z);
      out.gpu_tile(x, xi, 4);
    }
    return out;
  }

  void expect_far_planes(const Target &target) {
    const Func sum = through_far_planes(target);
    EXPECT_THAT(call_error(sum, {4}, target), AllOf(HasSubstr(" f "), HasSubstr("large_buffers")));
    EXPECT_TRUE(holds<uint8_t>(sum.realize(&context, {4}, target.with_feature(Target::LargeBuffers)),
                               [](int i, int) { return 2 * i + 101; }));
  }

  /// The rows of the output lie 2^32 bytes apart.
  void expect_far_rows(const Target &target) {
    out(x, y) = x + y * 10;
    if (target.has_gpu_feature()) {
      out.gpu_tile(x, xi, 4).gpu_blocks(y);
    }
    const Buffer<int> rows(static_cast<int *>(address_space()), {{0, 4, 1}, {0, 3, 1 << 30}});
    EXPECT_THAT(message_of<RuntimeError>([&] { out.realize(rows, target); }), HasSubstr("large_buffers"));
    out.realize(rows, target.with_feature(Target::LargeBuffers));
    EXPECT_TRUE(holds(rows, [](int i, int j) { return i + j * 10; }));
  }

  Var z{"z"};
  JITUserContext context;
};

TEST_F(LargeBuffers, AVolumeNeedsTheFeature) {
  const Buffer<uint8_t> large(static_cast<uint8_t *>(address_space()), 4096, 4096, 129);
  EXPECT_THAT(message_of<RuntimeError>([&] { volume().realize(large, gpu); }),
              AllOf(HasSubstr("2164260864 bytes"), HasSubstr("large_buffers")));
}

TEST_F(LargeBuffers, NoBufferHasAStrideThatDoesNotFit) {
  EXPECT_THAT(message_of<RuntimeError>([] { return Buffer<uint8_t>(65536, 65536, 2); }), HasSubstr("stride"));
}

TEST_F(LargeBuffers, AFuncWhoseStrideOverflowsAtRunTimeIsRefused) {
  const Param<int> side("side", 65536);
  f(x, y, z) = cast<uint8_t>(x + y + z);
  out(x) = f(0, 0, 0) + f(side, side, x);
  f.compute_root().gpu_tile(x, xi, 64).gpu_blocks(y, z);
  out.gpu_tile(x, xi, 2);
  EXPECT_THAT(call_error(out, {2}), AllOf(HasSubstr(" f "), HasSubstr("large_buffers")));
}

TEST_F(LargeBuffers, AFuncsPlanesLieFarApartOnTheCpu) {
  expect_far_planes(cpu);
}

TEST_F(LargeBuffers, AnOutputsRowsLieFarApartOnTheCpu) {
  expect_far_rows(cpu);
}

using HardwareLargeBuffers = LargeBuffers;

TEST_F(HardwareLargeBuffers, AVolumeIsFilledExactly) {
  const Buffer<uint8_t> large(4096, 4096, 129);
  volume().realize(large, gpu.with_feature(Target::LargeBuffers));
  std::vector<uint8_t> ramp(4096 + 256);
  for (size_t i = 0; i < ramp.size(); i++) {
    ramp[i] = static_cast<uint8_t>(i);
  }
  for (int row = 0; row < 4096 * 129; row++) {
    const int j = row % 4096, k = row / 4096;
    ASSERT_EQ(std::memcmp(&large(0, j, k), &ramp[(j * 3 + k * 7) % 256], 4096), 0) << j << ", " << k;
  }
}

TEST_F(HardwareLargeBuffers, AFuncsPlanesLieFarApart) {
  expect_far_planes(gpu);
}

TEST_F(HardwareLargeBuffers, AnOutputsRowsLieFarApart) {
  expect_far_rows(gpu);
}

} // namespace
} // namespace sylvite::test
