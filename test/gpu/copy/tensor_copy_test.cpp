// gpu_copy(CopyEngine::TMA) apart from matrix products.
#include <gmock/gmock.h>

#include "gpu/hopper_test.h"
#include "support/ptxas.h"
#include "sylvite/sylvite.h"

namespace sylvite {
namespace {

using test::hopper;
using testing::HasSubstr;
using testing::ThrowsMessage;
using TensorCopyOnHopper = test::OnHopper;

/// out(x, y, z) = in(x - 4, y - 1, z) + in(x + 4, y + 1, z), with zeros outside the input.
struct Stencil {
  Stencil() {
    tile(x, y, z) = BoundaryConditions::constant_exterior(in, 0)(x, y, z);
    sum(x, y, z) = tile(x - 4, y - 1, z) + tile(x + 4, y + 1, z);
    out(x, y, z) = sum(x, y, z);
    out.tile(x, y, xi, yi, 32, 8).gpu_blocks(x, y, z).gpu_copy(xi, yi, CopyEngine::TMA);
    sum.compute_at(out, x).store_in(MemoryType::GPUShared).gpu_threads(x, y);
    tile.compute_at(out, x).store_in(MemoryType::GPUSharedAsync).gpu_copy(CopyEngine::TMA);
  }

  void expect_refusal(const std::string &words, const Target &target = hopper) {
    EXPECT_THAT([&] { out.lowered_stmt(target); }, ThrowsMessage<CompileError>(HasSubstr(words)));
  }

  ImageParam in{Int(32), 3, "in"};
  Var x{"x"}, y{"y"}, z{"z"}, xi{"xi"}, yi{"yi"};
  Func tile{"tile"}, sum{"sum"}, out{"out"};
};

Buffer<int> numbered(int width, int height, int depth) {
  Buffer<int> buffer(width, height, depth);
  buffer.for_each_element([&](int x, int y, int z) { buffer(x, y, z) = 1 + x + 100 * y + 10000 * z; });
  return buffer;
}

TEST(TensorCopy, NeedsNoNewerPtxThanTheFirstHopperDriversLoad) {
  const std::string ptx = Stencil().out.compile_to_ptx(hopper);
  EXPECT_THAT(ptx, HasSubstr(".version 8.0\n.target sm_90\n"));
  EXPECT_TRUE(test::assemble_ptx(ptx).ok);
}

TEST_F(TensorCopyOnHopper, FillsAndClipsAtEveryEdge) {
  Stencil stencil;
  Buffer<int> input = numbered(44, 13, 2);
  stencil.in.set(input);
  Buffer<int> frame(56, 15, 2);
  frame.fill(-1);
  Buffer<int> output = frame.cropped(0, 0, 48).cropped(1, 0, 11);
  stencil.out.realize(output, hopper);
  auto at = [&](int x, int y, int z) { return x >= 0 && x < 44 && y >= 0 && y < 13 ? input(x, y, z) : 0; };
  frame.for_each_element([&](int x, int y, int z) {
    ASSERT_EQ(frame(x, y, z), x < 48 && y < 11 ? at(x - 4, y - 1, z) + at(x + 4, y + 1, z) : -1) << x << ", " << y;
  });
}

// With mins of 0, the boundary's lower test is gone, and its clamp must go too.
TEST_F(TensorCopyOnHopper, PadsAnInputThatStartsAtZero) {
  ImageParam in(Int(32), 3, "in");
  const Var x("x"), y("y"), z("z"), xi("xi"), yi("yi");
  Func padded = BoundaryConditions::constant_exterior(in, 0), out("out");
  out(x, y, z) = padded(x, y - 1, z) * 2;
  for (int d = 0; d < 3; d++) {
    in.dim(d).set_min(0);
    out.output_buffer().dim(d).set_min(0);
  }
  out.gpu_tile(x, y, xi, yi, 32, 8);
  padded.compute_at(out, x).store_in(MemoryType::GPUSharedAsync).gpu_copy(CopyEngine::TMA);
  const Buffer<int> input = numbered(40, 10, 1);
  in.set(input);
  const Buffer<int> got = out.realize({48, 14, 2}, hopper);
  got.for_each_element([&](int i, int j, int k) {
    ASSERT_EQ(got(i, j, k), k == 0 && i < 40 && j >= 1 && j <= 10 ? input(i, j - 1, k) * 2 : 0);
  });
}

TEST_F(TensorCopyOnHopper, RefusesMisalignedBuffersAtTheCall) {
  Stencil stencil;
  auto expect_refusal = [&](const Buffer<int> &input, const Buffer<int> &output, const std::string &words) {
    stencil.in.set(input);
    EXPECT_THAT([&] { stencil.out.realize(output, hopper); }, ThrowsMessage<RuntimeError>(HasSubstr(words)));
  };
  expect_refusal(numbered(43, 8, 1), Buffer<int>(32, 8, 1),
                 "in is copied by TMA, whose strides must be multiples of 16");
  expect_refusal(numbered(44, 8, 1), Buffer<int>(32, 8, 1).cropped(0, 0, 31),
                 "clips a row only at a multiple of 16 bytes");
  Buffer<int> shifted(32, 8, 1);
  shifted.set_min(1, 0, 0);
  expect_refusal(numbered(44, 8, 1), shifted, "its tiles do not start at multiples of 16 bytes");
}

TEST(TensorCopy, RefusesWhatTmaCannotDo) {
  Stencil().expect_refusal("the target is sm_80, and that needs sm_90", Target("host-cuda-cuda_capability_80"));

  Stencil plain;
  plain.tile.store_in(MemoryType::GPUShared);
  plain.expect_refusal("it goes from Global to GPUShared");

  Stencil transposed;
  transposed.tile.reorder_storage(transposed.y, transposed.x, transposed.z);
  transposed.expect_refusal("TMA cannot transpose");

  Stencil without_tma;
  without_tma.tile.gpu_copy(4).async();
  without_tma.expect_refusal("a producer of its own can only issue TMA loads");

  Stencil without_warpgroups;
  without_warpgroups.tile.async();
  without_warpgroups.expect_refusal("That needs a block of at most 7 warpgroups");
}

} // namespace
} // namespace sylvite
