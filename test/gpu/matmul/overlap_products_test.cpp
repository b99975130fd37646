// gpu_overlap runs a step's last product during the next step, or says what stands in the way.
#include "gpu/hopper_test.h"
#include "gpu/kernel_outline.h"
#include "support/ptxas.h"

namespace sylvite::test {
namespace {

/// Two layers, whose hidden values stay in registers. `second` may use the first layer's weights again.
class OverlappedProducts : public OnHopper {
protected:
  void define(bool ties_weights = false) {
    first(j, i) += cast<float>(a(feature, i)) * cast<float>(up(feature, j));
    hidden(j, i) = cast<bfloat16_t>(max(first(j, i), 0));
    second(d, i) += cast<float>(hidden(unit, i)) * cast<float>((ties_weights ? up : down)(d, unit));
    out(d, i) = second(d, i);
    out.bound(d, 0, width).split(i, i, row, 64).gpu_blocks(i);
    second.compute_at(out, i).store_in(MemoryType::Register);
    second.update().split(unit, step, inner, 32).split(i, group, row, 64).reorder(d, row, inner, group, step);
    second.update().gpu_warpgroups(group).tile_matmul(inner, d, row).gpu_overlap();
    first.compute_at(second, step).store_in(MemoryType::Register);
    first.update().split(i, group, row, 64).reorder(j, row, feature, group);
    first.update().gpu_warpgroups(group).tile_matmul(feature, j, row);
    a.in().compute_at(out, i).store_in(MemoryType::GPUSharedAsync).gpu_copy(CopyEngine::TMA);
  }

  Func staged(Func tile) const {
    return tile.compute_at(second, step).store_in(MemoryType::GPUSharedAsync).gpu_copy(CopyEngine::TMA);
  }

  static float number(int x, int y, int salt) { return static_cast<float>((x * 5 + y * 3 + x * y + salt) % 5 - 2); }

  static Buffer<bfloat16_t> numbers(int rows, int salt) {
    Buffer<bfloat16_t> buffer(width, rows);
    buffer.for_each_element([&](int x, int y) { buffer(x, y) = bfloat16_t(number(x, y, salt)); });
    return buffer;
  }

  /// With no step, one, two, and more than the rings have slots.
  void expect_right(int down_salt = 2) {
    for (const int count : {0, 20, 64, 150}) {
      units.set(count);
      a.set(numbers(70, 0));
      up.set(numbers(150, 1));
      down.set(numbers(150, 2));
      const Buffer<float> found = out.realize({width, 70}, hopper);
      int wrong = 0;
      found.for_each_element([&](int x, int y) {
        float sum = 0;
        for (int u = 0; u < count; u++) {
          float product = 0;
          for (int k = 0; k < width; k++) {
            product += number(k, y, 0) * number(k, u, 1);
          }
          sum += std::max(product, 0.0f) * number(x, u, down_salt);
        }
        wrong += found(x, y) != sum ? 1 : 0;
      });
      EXPECT_EQ(wrong, 0) << count << " units";
    }
  }

  static constexpr int width = 32;
  ImageParam a{BFloat(16), 2, "a"}, up{BFloat(16), 2, "up"}, down{BFloat(16), 2, "down"};
  Param<int> units{"units"};
  RDom feature{0, width, "feature"}, unit{0, units, "unit"};
  Var i{"i"}, j{"j"}, d{"d"}, row{"row"}, group{"group"};
  RVar step{"step"}, inner{"inner"};
  Func first{"first"}, hidden{"hidden"}, second{"second"}, out{"out"};
};

TEST_F(OverlappedProducts, TheThreadsWorkWhileTheLastStepsProductRuns) {
  define();
  hidden.compute_at(second, step).store_in(MemoryType::Register);
  staged(up.in()).ring_buffer(2).async();
  staged(down.in()).ring_buffer(3).async();
  expect_right();
  EXPECT_THAT(outline(out, hopper), HasSubstr("{ first commit commit wait1 hidden wait0 second.operands }"));
  const Assembly assembly = assemble_ptx(out.compile_to_ptx(hopper));
  EXPECT_TRUE(assembly.ok);
  EXPECT_EQ(assembly.notes, "");
}

TEST_F(OverlappedProducts, TilesNeedNoRing) {
  define();
  staged(up.in());
  staged(down.in());
  expect_right();
}

TEST_F(OverlappedProducts, ARingThatTheProductReadsNeedsAProducer) {
  define();
  staged(up.in()).ring_buffer(2);
  staged(down.in()).ring_buffer(2);
  EXPECT_THAT(compile_error(out, hopper), AllOf(HasSubstr("other uses for down"), HasSubstr("with async()")));
  down.in().async();
  expect_right();
}

TEST_F(OverlappedProducts, ATileThatBothProductsReadIsRefused) {
  define(true);
  staged(up.in());
  EXPECT_THAT(compile_error(out, hopper), HasSubstr("Give the product a copy of its own"));
}

TEST_F(OverlappedProducts, EachProductMayHaveItsOwnCopy) {
  define(true);
  staged(up.in(first));
  staged(up.in(second));
  expect_right(1);
}

TEST_F(OverlappedProducts, ItNeedsWgmmaAndALoop) {
  define();
  EXPECT_THAT([&] { first.gpu_overlap(); }, testing::ThrowsMessage<CompileError>(HasSubstr("Call tile_matmul first")));
  for (Func tile : {a.in(), staged(up.in()), staged(down.in())}) {
    tile.gpu_copy();
  }
  EXPECT_THAT(compile_error(out, Target("host-cuda-cuda_capability_80")), HasSubstr("use a target with wgmma"));
  first.update().gpu_overlap();
  EXPECT_THAT(compile_error(out, hopper), HasSubstr("must be a serial one over an RVar"));
}

} // namespace
} // namespace sylvite::test
