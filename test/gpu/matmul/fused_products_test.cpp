// What can be fused with tile_matmul. Each algorithm is plain, and its reference is itself, unscheduled, on the host.
#include <gmock/gmock.h>

#include <cmath>

#include "gpu/hopper_test.h"
#include "support/ptxas.h"
#include "sylvite/sylvite.h"

namespace sylvite {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

Expr f32(const Expr &e) {
  return cast<float>(e);
}

/// Small whole numbers, whose products and sums every operand type holds exactly.
ImageParam numbers(const std::string &name, const std::vector<int> &sizes, Type type = BFloat(16)) {
  const std::vector<Var> at(sizes.size());
  Expr mixed = at.front() * at.back() % 5 + name[0];
  for (size_t d = 0; d < at.size(); d++) {
    mixed += at[d] * static_cast<int>(8 + 5 * d * d);
  }
  Func f;
  f(at) = cast(type, type == UInt(8) ? mixed * 37 % 256 : mixed % 7 - 3);
  ImageParam input(type, static_cast<int>(sizes.size()), name);
  input.set(f.realize(sizes, get_host_target()));
  return input;
}

/// The parameter is the instruction that must do the work.
class FusedProducts : public testing::TestWithParam<std::string> {
protected:
  void SetUp() override {
    sylvite_device_info_t device{};
    ASSERT_EQ(sylvite_get_device_info(nullptr, &device), 0);
    if (is_wgmma() ? device.compute_capability != 90 : device.compute_capability < 80) {
      GTEST_SKIP() << "This GPU has no " << GetParam() << '.';
    }
  }

  static bool is_wgmma() { return GetParam() == "wgmma.mma_async"; }
  static Target target() { return is_wgmma() ? test::hopper : Target("host-cuda-cuda_capability_80"); }

  Expr term() { return f32(a(k, y)) * f32(b(k, x)); }

  void take_reference(const std::vector<int> &extents) {
    sizes = extents;
    product.compute_root();
    reference = out.realize(sizes, get_host_target());
  }

  void tile_output(int columns = 64) { out.tile(x, y, xi, yi, columns, 128).gpu_blocks(x, y); }

  void multiply(Func sums, const RVar &r, const Var &at) {
    sums.compute_at(out, at).store_in(MemoryType::Register);
    sums.update().split(r, ko, ki, 32).split(y, yw, yi, 64).reorder(x, yi, ki, yw, ko);
    sums.update().gpu_warpgroups(yw).tile_matmul(ki, x, yi);
  }

  void stage(const std::vector<Func> &tiles) {
    for (Func tile : tiles) {
      tile.compute_at(product, ko).store_in(MemoryType::GPUSharedAsync).gpu_copy().ring_buffer(2);
    }
  }

  void schedule(int columns = 64) {
    tile_output(columns);
    multiply(product, k, x);
    stage({a.in(), b.in()});
  }

  /// Returns the PTX.
  std::string expect_reference() {
    const Buffer<float> got = out.realize(sizes, target());
    for (size_t i = 0; i < got.number_of_elements() && !HasFailure(); i++) {
      EXPECT_NEAR(got.data()[i], reference.data()[i], 1e-6 + 1e-5 * std::abs(reference.data()[i])) << "at " << i;
    }
    std::string ptx = out.compile_to_ptx(target());
    EXPECT_THAT(ptx, HasSubstr(GetParam()));
    const test::Assembly assembly =
        test::assemble_ptx(is_wgmma() ? ptx : out.compile_to_ptx(Target("host-cuda-cuda_capability_120")));
    EXPECT_TRUE(assembly.ok) << assembly.notes;
    EXPECT_THAT(ptx, Not(HasSubstr(".local")));
    return ptx;
  }

  /// The operands arrive by cp.async, so any other store to shared memory would be a trip through it.
  void expect_reference_from_registers() { EXPECT_THAT(expect_reference(), Not(HasSubstr("st.shared"))); }

  void expect_refusal(const std::string &words) {
    EXPECT_THAT([&] { out.lowered_stmt(target()); }, ThrowsMessage<CompileError>(HasSubstr(words)));
  }

  void expect_convolution(int stride, CopyEngine engine) {
    ImageParam images = numbers("images", {32, 11, 9, 3}), weights = numbers("weights", {32, 3, 3, 24});
    const Var c("c"), n("n"), ci("ci"), ni("ni"), pixel("pixel");
    const RDom r(0, images.dim(0).extent(), 0, 3, 0, 3, "r");
    Func padded = BoundaryConditions::constant_exterior(images, cast<bfloat16_t>(0));
    product(c, x, y, n) +=
        f32(padded(r.x, x * stride + r.y - 1, y * stride + r.z - 1, n)) * f32(weights(r.x, r.y, r.z, c));
    out(c, x, y, n) = product(c, x, y, n);
    take_reference({24, 10 / stride + 1, 8 / stride + 1, 3});

    out.split(c, c, ci, 32).tile(x, y, xi, yi, 8, 8).split(n, n, ni, 2).reorder(ci, xi, yi, ni, c, x, y, n);
    out.fuse(x, y, x).gpu_blocks(c, x, n);
    product.compute_at(out, c).store_in(MemoryType::Register);
    product.update().split(r.x, ko, ki, 16).fuse(x, y, pixel).reorder(c, pixel, ki, n, r.y, r.z, ko);
    product.update().gpu_warpgroups(n).tile_matmul(ki, c, pixel);
    padded.compute_at(product, ko).store_in(MemoryType::GPUSharedAsync).gpu_copy(engine).ring_buffer(2);
    weights.in().compute_at(product, r.y).store_in(MemoryType::GPUSharedAsync).gpu_copy(engine).ring_buffer(2);
    expect_reference();
  }

  /// out = relu(a * b) * c, where the inner side of 72 is not a whole number of steps.
  void expect_chain(bool is_inside_warpgroups) {
    ImageParam first = numbers("first", {32, 130}), second = numbers("second", {32, 72}),
               third = numbers("third", {72, 70});
    const RDom d(0, 32, "d"), r(0, third.width(), "r");
    Func hidden("hidden");
    hidden(x, y) += f32(first(d, y)) * f32(second(d, x));
    product(x, y) += f32(cast<bfloat16_t>(max(hidden(r, y), 0))) * f32(third(r, x));
    out(x, y) = product(x, y);
    hidden.compute_root();
    take_reference({70, 130});

    tile_output();
    multiply(product, r, x);
    if (is_inside_warpgroups) {
      hidden.compute_at(product, yw).update().reorder(x, y, d).tile_matmul(d, x, y);
    } else {
      hidden.compute_at(product, ko).update().split(y, yw, yi, 64).reorder(x, yi, d, yw);
      hidden.update().gpu_warpgroups(yw).tile_matmul(d, x, yi);
    }
    hidden.store_in(MemoryType::Register);
    first.in().compute_at(out, x).store_in(MemoryType::GPUSharedAsync).gpu_copy();
    stage({second.in(), third.in()});
    expect_reference_from_registers();
  }

  ImageParam a = numbers("a", {80, 130}), b = numbers("b", {80, 70});
  RDom k{0, a.width(), "k"};
  RVar ko{"ko"}, ki{"ki"};
  Var x{"x"}, y{"y"}, xi{"xi"}, yi{"yi"}, yw{"yw"};
  Func product{"product"}, out{"out"};
  std::vector<int> sizes;
  Buffer<float> reference;
};

INSTANTIATE_TEST_SUITE_P(By, FusedProducts, testing::Values("wgmma.mma_async", "mma.sync"),
                         [](const auto &info) { return info.param.substr(0, info.param.find('.')); });

TEST_P(FusedProducts, ResultFeedsASecondProduct) {
  expect_chain(false);
}

TEST_P(FusedProducts, ResultFeedsASecondProductInsideItsWarpgroup) {
  expect_chain(true);
}

TEST_P(FusedProducts, WeightsOfEightBits) {
  ImageParam bytes = numbers("bytes", {80, 130}, Int(8)), scales = numbers("scales", {3, 130}, Float(32));
  product(x, y) += f32(cast<bfloat16_t>(f32(bytes(k, y)) * scales(k / 32, y))) * f32(b(k, x));
  out(x, y) = product(x, y);
  take_reference({70, 130});
  tile_output();
  multiply(product, k, x);
  stage({bytes.in(), b.in()});
  expect_reference_from_registers();
}

TEST_P(FusedProducts, WeightsOfFourBitsInAFuncOfTheirOwn) {
  ImageParam pairs = numbers("pairs", {48, 130}, UInt(8));
  Func weights("weights");
  weights(x, y) = cast<bfloat16_t>(cast<int>((pairs(x / 2, y) >> cast<uint8_t>(x % 2 * 4)) & 15) - 8);
  product(x, y) += f32(weights(k, y)) * f32(b(k, x));
  out(x, y) = product(x, y);
  take_reference({70, 130});
  tile_output();
  multiply(product, k, x);
  stage({pairs.in(), b.in()});
  weights.compute_at(product, ko).store_in(MemoryType::Register);
  expect_reference_from_registers();
}

TEST_P(FusedProducts, WeightsOfTwoBitsFromTheHighEndWithScales) {
  ImageParam quads = numbers("quads", {48, 130}, UInt(8)), scales = numbers("scales", {2, 130});
  const Expr bits = (quads(k / 4, y) >> cast<uint8_t>(6 - k % 4 * 2)) & 3;
  product(x, y) += f32(cast<bfloat16_t>(cast<int>(bits) - 1) * scales(k / 64, y)) * f32(b(k, x));
  out(x, y) = product(x, y);
  take_reference({70, 130});
  tile_output();
  product.compute_at(out, x).store_in(MemoryType::Register);
  product.update().split(k, ko, ki, 64).split(y, yw, yi, 64).reorder(x, yi, ki, yw, ko);
  product.update().gpu_warpgroups(yw).tile_matmul(ki, x, yi);
  stage({quads.in(), b.in()});
  expect_reference_from_registers();
}

TEST_P(FusedProducts, WeightsOfFourBitsWithTheFirstInTheHighHalf) {
  ImageParam pairs = numbers("pairs", {48, 130}, UInt(8));
  const Expr bits = (pairs(k / 2, y) >> cast<uint8_t>(4 - k % 2 * 4)) & 15;
  product(x, y) += f32(cast<bfloat16_t>(cast<int>(bits) - 8) * cast<bfloat16_t>(y % 3)) * f32(b(k, x));
  out(x, y) = product(x, y);
  take_reference({70, 130});
  tile_output();
  multiply(product, k, x);
  stage({pairs.in(), b.in()});
  expect_reference_from_registers();
}

TEST_P(FusedProducts, SoftmaxOfEachRow) {
  const RDom r(0, 56, "r");
  Func top("top"), weight("weight"), total("total");
  product(x, y) += term();
  top(y) = maximum(product(r, y));
  weight(x, y) = exp((product(x, y) - top(y)) / 64);
  total(y) += weight(r, y);
  out(x, y) = weight(x, y) / total(y);
  take_reference({56, 130});
  out.bound(x, 0, 56);
  schedule(56);
  expect_reference_from_registers();
}

// The tile is wider than the row, so its last columns must stay out of the sums.
TEST_P(FusedProducts, LayerNormOfEachRow) {
  ImageParam gain = numbers("gain", {60}, Float(32));
  const RDom r(0, 60, "r");
  Func moments("moments");
  product(x, y) = 1.0f;
  product(x, y) += term();
  moments(y) = {0.0f, 0.0f};
  moments(y) = {moments(y)[0] + product(r, y), moments(y)[1] + product(r, y) * product(r, y)};
  const Expr mean = moments(y)[0] / 60;
  out(x, y) = (product(x, y) - mean) / sqrt(moments(y)[1] / 60 - mean * mean + 1) * gain(x);
  take_reference({60, 130});
  out.bound(x, 0, 60);
  schedule();
  expect_reference_from_registers();
}

TEST_P(FusedProducts, MaximumOfEachColumnCrossesWarps) {
  const RDom r(0, 128, "r");
  product(x, y) += term();
  out(x, y) = product(x, y) - maximum(product(x, r));
  take_reference({70, 128});
  out.bound(y, 0, 128);
  schedule();
  expect_reference();
}

TEST_P(FusedProducts, RowSumsAreTheOutput) {
  const RDom r(0, 64, "r");
  product(x, y) += term();
  out(y) = sum(product(r, y));
  take_reference({130});
  out.split(y, y, yi, 128).gpu_blocks(y);
  multiply(product, k, y);
  stage({a.in(), b.in()});
  expect_reference_from_registers();
}

TEST_P(FusedProducts, SumsAreRescaledBetweenSteps) {
  ImageParam decay = numbers("decay", {3, 130}, Float(32));
  product(x, y) = 1.0f;
  product(x, y) = select(k % 32 == 0, product(x, y) * decay(k / 32, y), product(x, y)) + term();
  out(x, y) = product(x, y);
  take_reference({70, 130});
  schedule();
  expect_reference_from_registers();
}

TEST_P(FusedProducts, ProductIsSubtracted) {
  product(x, y) = f32(x - y);
  product(x, y) -= term();
  out(x, y) = product(x, y);
  take_reference({70, 130});
  schedule();
  // The assembler may get a sign on A wrong, so it goes on B.
  EXPECT_THAT(expect_reference(), testing::AllOf(Not(HasSubstr("st.shared")), Not(HasSubstr("b, 1, -1, 1"))));
}

TEST_P(FusedProducts, TwoProductsAsATuple) {
  ImageParam up = numbers("up", {80, 70});
  product(x, y) = {0.0f, 0.0f};
  product(x, y) = {product(x, y)[0] + term(), product(x, y)[1] + f32(a(k, y)) * f32(up(k, x))};
  out(x, y) = product(x, y)[0] / (1 + exp(-product(x, y)[0] / 64)) * product(x, y)[1];
  take_reference({70, 130});
  schedule();
  stage({up.in()});
  expect_reference_from_registers();
}

TEST_P(FusedProducts, ConvolutionWithPadding) {
  expect_convolution(1, is_wgmma() ? CopyEngine::TMA : CopyEngine::Threads);
}

TEST_P(FusedProducts, ConvolutionWithAStride) {
  expect_convolution(2, CopyEngine::Threads);
}

TEST_P(FusedProducts, GpuReduceAndLanesBesideWarpgroups) {
  Func squares("squares"), first("first"), mirrored("mirrored");
  product(x, y) += term();
  squares(y) += f32(a(k, y)) * f32(a(k, y));
  first(x) = f32(b(0, x));
  mirrored(x) = first(x) - 2 * first(x / 32 * 32 + 31 - x % 32);
  out(x, y) = product(x, y) + squares(y) + mirrored(x);
  take_reference({64, 130});
  out.bound(x, 0, 64);
  tile_output(32);
  multiply(product, k, x);
  stage({a.in(product), b.in(product)});
  squares.compute_at(out, x).store_in(MemoryType::GPUShared).gpu_threads(y);
  squares.update().split(y, y, yi, 8).gpu_threads(yi).gpu_reduce(k, 32);
  first.compute_at(out, x).store_in(MemoryType::Register).gpu_lanes(x);
  mirrored.compute_at(out, x).store_in(MemoryType::GPUShared).gpu_lanes(x);
  EXPECT_THAT(expect_reference(), HasSubstr("shfl.sync"));
}

TEST_P(FusedProducts, RowsOfTwentyFourColumnsArePaddedByTheCompiler) {
  ImageParam across = numbers("across", {72, 80});
  product(x, y) += f32(a(k, y)) * f32(across(x, k));
  out(x, y) = product(x, y);
  take_reference({72, 130});
  tile_output(24);
  multiply(product, k, x);
  stage({a.in(), across.in()});
  expect_reference_from_registers();
}

TEST_P(FusedProducts, AdviceToStageAComputedFactor) {
  Func doubled("doubled");
  const RDom r(0, 64, "r");
  doubled(x, y) = b(x, y) + b(x, y);
  product(x, y) += f32(a(r, y)) * f32(doubled(r, x));
  out(x, y) = product(x, y);
  take_reference({70, 130});
  tile_output();
  multiply(product, r, x);
  stage({a.in()});
  expect_refusal("compute this factor in a Func that is staged in shared memory");
  doubled.compute_at(product, ko).store_in(MemoryType::GPUShared).gpu_copy();
  expect_reference();
}

TEST_P(FusedProducts, RescalingInsideAStepIsRefused) {
  product(x, y) = 1.0f;
  product(x, y) = select(k % 16 == 0, product(x, y) * 2, product(x, y)) + term();
  out(x, y) = product(x, y);
  schedule();
  expect_refusal("Rescale the sums only where k is a multiple of 32, or split k by less");
}

} // namespace
} // namespace sylvite
