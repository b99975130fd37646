// TMA's layouts and edges, and the hazards of a ring that it fills and wgmma reads.
#include "gpu.h"

namespace sylvite::test {
namespace {

using Tma = Portable;
using TmaHazards = Simulated;

struct MapShape {
  std::vector<cuuint64_t> extents, strides;
  std::vector<cuuint32_t> box;
  uint32_t swizzle = 0;
  CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_UINT32;
  CUtensorMapFloatOOBfill fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  std::vector<cuuint32_t> steps = {1, 1, 1, 1, 1};

  CUresult encode(CUtensorMap &map, CUdeviceptr address) const {
    const auto mode = static_cast<CUtensorMapSwizzle>(swizzle == 128 ? 3 : swizzle / 32);
    return cuTensorMapEncodeTiled(&map, type, extents.size(), reinterpret_cast<void *>(address), extents.data(),
                                  strides.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, mode,
                                  CU_TENSOR_MAP_L2_PROMOTION_NONE, fill);
  }
  CUtensorMap of(const DeviceWords &tensor) const {
    CUtensorMap map;
    check(encode(map, tensor.address));
    return map;
  }
};

constexpr uint32_t untouched = 77777;

/// Copies into a tile of 256 words, and returns all of it.
TestKernel tile_load(const std::string &copy, uint32_t bytes) {
  return {join("st.shared.b32 [%my_tile], ", untouched, R"(;
    @%first mbarrier.init.shared.b64 [%tile+1024], 1;
    fence.proxy.async; bar.sync 0;
    @%first mbarrier.arrive.expect_tx.shared.b64 _, [%tile+1024], )",
               bytes, ";\n@%first ", copy, R"(, [%tile+1024];
    wait: mbarrier.try_wait.parity.shared.b64 %p0, [%tile+1024], 0; @!%p0 bra wait;
    ld.shared.b32 %r0, [%my_tile]; st.global.b32 [%my_out], %r0;)"),
          256, iota(256), 256, 2048};
}

TestKernel box_load(const MapShape &shape, const DeviceWords &tensor, const char *start, uint32_t bytes) {
  TestKernel kernel =
      tile_load(join("cp.async.bulk.tensor.", shape.extents.size(),
                     "d.shared::cluster.global.mbarrier::complete_tx::bytes [%tile], [%map, {", start, "}]"),
                bytes);
  kernel.map = shape.of(tensor);
  return kernel;
}

/// The word of an unswizzled tile that word i of a swizzled one holds.
uint32_t unswizzled(uint32_t i, uint32_t swizzle) {
  return swizzle == 0 ? i : i ^ (i / 32 % (swizzle / 16) * 4);
}

TEST_F(Tma, LoadsWithEachSwizzle) {
  const DeviceWords tensor(iota(64 * 64));
  for (const uint32_t swizzle : {0, 32, 64, 128}) {
    const uint32_t width = swizzle == 0 ? 4 : swizzle / 4;
    const MapShape shape{{64, 64}, {256}, {width, 256 / width}, swizzle};
    EXPECT_EQ(
        box_load(shape, tensor, "8, 0", 1024).run(),
        tabulate(256,
                 [&](uint32_t i) { return unswizzled(i, swizzle) / width * 64 + unswizzled(i, swizzle) % width + 8; }))
        << swizzle;
  }
}

TEST_F(Tma, PadsRowsToTheSwizzle) {
  const DeviceWords tensor(iota(64 * 64));
  EXPECT_EQ(box_load({{64, 64}, {256}, {8, 8}, 128}, tensor, "0, 0", 256).run(), tabulate(256, [](uint32_t i) {
              const uint32_t word = unswizzled(i, 128);
              return word % 32 < 8 ? word / 32 * 64 + word % 32 : untouched;
            }));
}

TEST_F(Tma, FillsOutsideTheTensor) {
  const DeviceWords tensor(iota(2 * 3 * 8));
  MapShape shape{{6, 3, 2}, {32, 96}, {16, 4, 4}};
  auto expected = [](uint32_t fill) {
    return tabulate(256, [&](uint32_t i) {
      const uint32_t x = i % 16 - 4, y = i / 16 % 4 + 1, z = i / 64 - 1;
      return x < 6 && y < 3 && z < 2 ? z * 24 + y * 8 + x : fill;
    });
  };
  EXPECT_EQ(box_load(shape, tensor, "-4, 1, -1", 1024).run(), expected(0));
  shape.type = CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  shape.fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA;
  EXPECT_EQ(box_load(shape, tensor, "-4, 1, -1", 1024).run(), expected(0x7ff77ff7));
}

TEST_F(Tma, StepsOverRows) {
  const DeviceWords tensor(iota(4 * 16));
  MapShape shape{{4, 16}, {16}, {4, 7}};
  shape.steps = {1, 3};
  EXPECT_EQ(box_load(shape, tensor, "0, 1", 48).run(),
            tabulate(256, [](uint32_t i) { return i < 12 ? (1 + i / 4 * 3) * 4 + i % 4 : untouched; }));
}

TEST_F(Tma, RoundsTf32) {
  const DeviceWords tensor({0x3f800fff, 0x3f801000, 0x3f803000, 0x3f801001});
  Words tile = box_load({{4, 1}, {16}, {4, 1}, 0, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32}, tensor, "0, 0", 16).run();
  tile.resize(4);
  EXPECT_THAT(tile, ElementsAre(0x3f800000, 0x3f800000, 0x3f804000, 0x3f802000));
}

TEST_F(Tma, CopiesPlainBytes) {
  EXPECT_EQ(
      tile_load("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%tile], [%in+16], 32", 32).run(),
      tabulate(256, [](uint32_t i) { return i < 8 ? i + 4 : untouched; }));
}

TestKernel box_store(const DeviceWords &tensor, cuuint64_t width = 28) {
  TestKernel kernel{R"(
    st.shared.b32 [%my_tile], %t;
    fence.proxy.async.shared::cta;
    bar.sync 0;
    @%first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {4, 2}], [%tile];
    cp.async.bulk.commit_group;
    cp.async.bulk.wait_group.read 0;
    bar.sync 1;
    st.shared.b32 [%my_tile], 0;)",
                    256};
  kernel.map = MapShape{{width, 6}, {128}, {32, 8}, 128}.of(tensor);
  return kernel;
}

TEST_F(Tma, ClipsAStore) {
  const DeviceWords tensor(Words(32 * 8, untouched));
  box_store(tensor).run();
  EXPECT_EQ(tensor.read(), tabulate(256, [](uint32_t i) {
              const uint32_t x = i % 32, y = i / 32;
              return x >= 4 && x < 28 && y >= 2 && y < 6 ? unswizzled((y - 2) * 32 + x - 4, 128) : untouched;
            }));
}

TEST_F(Tma, RefusesBadMaps) {
  const DeviceWords tensor(Words(4));
  CUtensorMap map;
  for (const MapShape &shape : std::vector<MapShape>{{{0, 8}, {32}, {4, 4}},
                                                     {{8, 8}, {40}, {4, 4}},
                                                     {{8, 8}, {32}, {3, 4}},
                                                     {{8, 8}, {32}, {4, 257}},
                                                     {{16, 8}, {64}, {16, 4}, 32}}) {
    EXPECT_EQ(shape.encode(map, tensor.address), CUDA_ERROR_INVALID_VALUE);
  }
  const MapShape good{{8, 8}, {32}, {4, 4}};
  EXPECT_EQ(good.encode(map, tensor.address + 8), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(good.encode(map, tensor.address), CUDA_SUCCESS);
}

TEST_F(TmaHazards, OfALoad) {
  const DeviceWords tensor(iota(256));
  const TestKernel kernel = box_load({{32, 8}, {128}, {32, 8}}, tensor, "0, 0", 1024);
  EXPECT_THAT(
      kernel.with("wait: mbarrier.try_wait.parity.shared.b64 %p0, [%tile+1024], 0; @!%p0 bra wait;", "bar.sync 0;")
          .fault(),
      HasSubstr("has not waited for the mbarrier phase that completes the copy at " + kernel.line_of("cp.async")));
  EXPECT_THAT(kernel.with("[%tile+1024], 1024", "[%tile+1024], 2048").fault(),
              AllOf(HasSubstr("deadlock"), HasSubstr("0 of 1 arrivals and 1024 bytes")));
  EXPECT_THAT(kernel.with("{0, 0}", "{1, 0}").fault(), HasSubstr("not a multiple of 16 bytes"));
  EXPECT_THAT(kernel.with("bytes [%tile]", "bytes [%tile+16]").fault(), HasSubstr("aligned to 128 bytes"));
  EXPECT_THAT(kernel.with("[%map,", "[%in,").fault(), HasSubstr("cuTensorMapEncodeTiled did not make"));
  EXPECT_THAT(box_load({{32, 9}, {128}, {32, 8}}, tensor, "0, 1", 1024).fault(),
              HasSubstr("offset 1024 of \"tensor\""));
}

TEST_F(TmaHazards, ALoadNeedsAProxyFenceAfterPlainReadsAndWrites) {
  const std::string fill = R"(
    @%first mbarrier.arrive.expect_tx.shared.b64 _, [%tile+128], 128;
    @%first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%tile], [%in], 128, [%tile+128];)";
  const TestKernel kernel{join("@%first mbarrier.init.shared.b64 [%tile+128], 1; fence.proxy.async; bar.sync 0;", fill,
                               R"(
    first: mbarrier.try_wait.parity.shared.b64 %p0, [%tile+128], 0; @!%p0 bra first;
    ld.shared.b32 %r0, [%my_tile]; fence.proxy.async.shared::cta; bar.sync 0;)",
                               fill, R"(
    second: mbarrier.try_wait.parity.shared.b64 %p0, [%tile+128], 1; @!%p0 bra second;)")};
  EXPECT_EQ(kernel.fault(), "no fault");
  const TestKernel unfenced = kernel.with("fence.proxy.async.shared::cta;", "");
  EXPECT_THAT(unfenced.fault(),
              AllOf(HasSubstr("missing proxy fence"), HasSubstr("read at " + kernel.line_of("ld.shared"))));
  EXPECT_THAT(unfenced.with("ld.shared.b32 %r0, [%my_tile]", "st.shared.b32 [%my_tile], 0").fault(),
              AllOf(HasSubstr("missing proxy fence"), HasSubstr("wrote at")));
}

TEST_F(TmaHazards, OfAStore) {
  const DeviceWords tensor(Words(256));
  const TestKernel kernel = box_store(tensor);
  const std::string overwritten = "shared memory is overwritten while a TMA store still reads it";
  EXPECT_THAT(kernel.with("fence.proxy.async.shared::cta;", "").fault(), HasSubstr("missing proxy fence"));
  EXPECT_THAT(kernel.with("fence.proxy", "@%first fence.proxy").fault(), HasSubstr("missing proxy fence"));
  EXPECT_EQ(kernel.with("fence.proxy.async.shared::cta;", "bar.sync 2; @%first fence.proxy.async;").fault(),
            "no fault");
  EXPECT_THAT(kernel.with("read 0", "read 1").fault(), HasSubstr(overwritten));
  EXPECT_THAT(kernel.with("bar.sync 1;", "").fault(), HasSubstr(overwritten));
  EXPECT_THAT(kernel.with("cp.async.bulk.wait_group.read 0;", "ret;").fault(),
              HasSubstr("the block exits while a TMA store still reads its shared memory"));
  EXPECT_THAT(kernel.with("{4, 2}", "{4, -1}").fault(), HasSubstr("negative coordinate"));
  EXPECT_THAT(box_store(tensor, 27).fault(), HasSubstr("rows of 108 bytes, but the hardware clips exactly only"));
}

/// A producer warp fills a ring of two slots with ones, six times, and a warpgroup multiplies each slot by itself.
TestKernel ring(const DeviceWords &tensor) {
  TestKernel kernel{R"(
    add.u32 %r20, %tile, 16384; // Two "full" mbarriers, and two "empty".
    @%first mbarrier.init.shared.b64 [%r20], 1;    @%first mbarrier.init.shared.b64 [%r20+8], 1;
    @%first mbarrier.init.shared.b64 [%r20+16], 1; @%first mbarrier.init.shared.b64 [%r20+24], 1;
    fence.proxy.async; bar.sync 0;
    mov.b32 %r10, 0; mov.b32 %r0, 0; mov.b32 %r1, 0; mov.b32 %r2, 0; mov.b32 %r3, 0;
    setp.lt.u32 %p7, %t, 128; @%p7 bra consume;
    elect.sync _|%p7, -1; @!%p7 ret;
    produce:
      and.b32 %r11, %r10, 1; mad.lo.u32 %r12, %r11, 8, %r20; mad.lo.u32 %r13, %r11, 8192, %tile;
      bfe.u32 %r14, %r10, 1, 1; xor.b32 %r14, %r14, 1;
      empty: mbarrier.try_wait.parity.shared.b64 %p0, [%r12+16], %r14; @!%p0 bra empty;
      mbarrier.arrive.expect_tx.shared.b64 _, [%r12], 8192;
      cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%r13], [%map, {0, 0}], [%r12];
      add.u32 %r10, %r10, 1; setp.lt.u32 %p1, %r10, 6; @%p1 bra produce;
    ret;
    consume:
      and.b32 %r11, %r10, 1; mad.lo.u32 %r12, %r11, 8, %r20; mad.lo.u32 %r13, %r11, 8192, %tile;
      bfe.u32 %r14, %r10, 1, 1;
      full: mbarrier.try_wait.parity.shared.b64 %p0, [%r12], %r14; @!%p0 bra full;
      shr.u32 %r13, %r13, 4; mov.b64 %d0, {%r13, 0x40000040};
      wgmma.fence.sync.aligned;
      wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {%r0, %r1, %r2, %r3}, %d0, %d0, 1, 1, 1, 0, 0;
      wgmma.commit_group.sync.aligned;
      wgmma.wait_group.sync.aligned 1;
      setp.ne.and.u32 %p2, %r10, 0, %first; xor.b32 %r12, %r12, 8;
      @%p2 mbarrier.arrive.shared.b64 _, [%r12+16];
      add.u32 %r10, %r10, 1; setp.lt.u32 %p1, %r10, 6; @%p1 bra consume;
    mov.b32 %r4, %r3;
    wgmma.wait_group.sync.aligned 0;
    st.global.b32 [%my_out], %r4;)",
                    160, Words(1), 128, 16384 + 32};
  kernel.map = MapShape{{32, 64}, {128}, {32, 64}, 128}.of(tensor);
  return kernel;
}

const Words bfloat_ones(32 * 64, 0x3f803f80);

TEST_F(Tma, FeedsWgmmaThroughARing) {
  constexpr uint32_t ninety_six = 0x42c00000;
  const DeviceWords tensor(bfloat_ones);
  EXPECT_THAT(ring(tensor).run(), Each(ninety_six));
}

TEST_F(TmaHazards, OfARing) {
  const DeviceWords tensor(bfloat_ones);
  const TestKernel kernel = ring(tensor);
  EXPECT_THAT(kernel.with("aligned 1;", "aligned 2;").fault(),
              AllOf(HasSubstr("shared memory is overwritten while wgmma still reads it"),
                    HasSubstr("covers " + kernel.line_of("wgmma.mma_async"))));
  EXPECT_THAT(
      kernel.with("empty: mbarrier.try_wait.parity.shared.b64 %p0, [%r12+16], %r14; @!%p0 bra empty;", "").fault(),
      HasSubstr("starts a TMA copy to shared offset 0"));
  EXPECT_THAT(kernel.with("[%r12], %r14; @!%p0 bra full;", "[%r20], 0; @!%p0 bra full;").fault(),
              HasSubstr("has not waited for the mbarrier phase"));
  EXPECT_THAT(kernel.with("wgmma.wait_group.sync.aligned 0;", "").fault(),
              HasSubstr("an accumulator is read before its wait"));
  EXPECT_THAT(kernel.with("wgmma.fence.sync.aligned;", "").fault(), HasSubstr("missing wgmma.fence"));
}

TEST_F(TmaHazards, WgmmaNeedsAProxyFenceAfterPlainWrites) {
  const TestKernel kernel{R"(
    st.shared.b32 [%my_tile], 0;
    fence.proxy.async;
    bar.sync 0;
    shr.u32 %r9, %tile, 4; mov.b64 %d0, {%r9, 0};
    wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {%r0, %r1, %r2, %r3}, {%r4, %r5, %r6, %r7}, %d0, 0;
    wgmma.commit_group.sync.aligned;
    wgmma.wait_group.sync.aligned 0;)",
                          128};
  EXPECT_EQ(kernel.fault(), "no fault");
  EXPECT_THAT(kernel.with("fence.proxy.async;", "").fault(),
              AllOf(HasSubstr("missing proxy fence"), HasSubstr("starts a wgmma that reads shared offset 0")));
  EXPECT_THAT(kernel.with("wgmma.commit", "add.u32 %r4, %t, 1; wgmma.commit").fault(),
              HasSubstr("an operand register is written before its wait"));
}

TEST_F(TmaHazards, AWarpgroupCannotTakeRegistersThatNoneGaveUp) {
  const TestKernel kernel{R"(
    setp.lt.u32 %p0, %t, 128;
    @%p0 setmaxnreg.inc.sync.aligned.u32 96;
    @!%p0 setmaxnreg.dec.sync.aligned.u32 32;
    bar.sync 0;)",
                          256};
  EXPECT_EQ(kernel.fault(), "no fault");
  EXPECT_THAT(kernel.with("u32 32", "u32 40").fault(), HasSubstr("deadlock"));
  EXPECT_THAT(kernel.with("setmaxnreg.dec.sync.aligned.u32 32", "ret").with("bar.sync 0;", "").fault(),
              HasSubstr("deadlock"));
}

} // namespace
} // namespace sylvite::test
