// tile_matmul through the public API: values for each way of feeding and draining it, its inner loop, and its errors.
#include <gmock/gmock.h>

#include <sstream>

#include "gpu/hopper_test.h"
#include "support/ptxas.h"
#include "sylvite/sylvite.h"

namespace sylvite {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

using test::hopper;
using TileMatmulOnHopper = test::OnHopper;

const Target ampere("host-cuda-cuda_capability_80");

/// Small whole numbers, whose products and sums every operand type holds exactly.
Buffer<> whole_numbers(Type type, int width, int height, int seed) {
  Var x, y;
  Func f;
  f(x, y) = cast(type, (x * 7 + y * 13 + seed + x * y % 5) % 7 - 3);
  return f.realize({width, height}, get_host_target());
}

int whole_number(int x, int y, int seed) {
  return (x * 7 + y * 13 + seed + x * y % 5) % 7 - 3;
}

/// out(x, y) = finish(sum over k of a(k, y) * b(k, x)), in tiles of 64 x 128, by two warpgroups.
struct Product {
  explicit Product(Type type = BFloat(16), Type sum = Float(32))
      : a(type, 2, "a"), b(type, 2, "b"), k(0, a.width(), "k") {
    product(x, y) += cast(sum, a(k, y)) * cast(sum, b(k, x));
    result(x, y) = cast<float>(product(x, y) * 2 + x);
    out(x, y) = result(x, y);
    out.tile(x, y, xi, yi, 64, 128).gpu_blocks(x, y);
    product.compute_at(out, x);
  }

  Product &multiply(int depth = 32, int rows = 64) {
    product.update().split(k, ko, ki, depth).split(y, yw, yi, rows).reorder(x, yi, ki, yw, ko);
    product.update().gpu_warpgroups(yw).tile_matmul(ki, x, yi, MatmulPrecision::TF32);
    return *this;
  }

  Product &stage(CopyEngine engine, int slots = 1, MemoryType memory = MemoryType::GPUSharedAsync) {
    for (Func tile : {a.in(), b.in()}) {
      tile.compute_at(product, ko).store_in(memory).gpu_copy(engine).ring_buffer(slots);
    }
    return *this;
  }

  Product &store_by_tma() {
    out.tile(xi, yi, panel, yw, xi, yi, 32, 64).gpu_warpgroups(yw).unroll(panel).gpu_copy(xi, yi, CopyEngine::TMA);
    result.compute_at(out, panel).hoist_storage(out, yw).store_in(MemoryType::GPUShared).ring_buffer(2);
    return *this;
  }

  /// Two blocks take all the tiles between them.
  Product &persist() {
    out.serial(x).serial(y).fuse(x, y, x).split(x, turn, x, 2).reorder(turn, x).gpu_blocks(x);
    product.compute_at(out, turn);
    return *this;
  }

  Product &use_producer() {
    a.in().async();
    b.in().async();
    return *this;
  }

  void expect_right(const Target &target, int width, int height, int depth) {
    a.set(whole_numbers(a.type(), depth, height, 1));
    b.set(whole_numbers(b.type(), depth, width, 2));
    const Buffer<float> got = out.realize({width, height}, target);
    ASSERT_THAT(out.compile_to_ptx(target), HasSubstr(target == hopper ? "wgmma.mma_async" : "mma.sync"));
    for (int j = 0; j < height; j++) {
      for (int i = 0; i < width; i++) {
        int sum = 0;
        for (int r = 0; r < depth; r++) {
          sum += whole_number(r, j, 1) * whole_number(r, i, 2);
        }
        ASSERT_EQ(got(i, j), sum * 2 + i) << "at " << i << ", " << j << " with k = " << depth;
      }
    }
  }

  /// The operations in the loop that multiplies, without repeats in a row.
  std::vector<std::string> inner_loop(const Target &target) {
    std::istringstream lines(out.lowered_stmt(target));
    std::vector<std::string> found;
    size_t indent = 0;
    for (std::string line; std::getline(lines, line);) {
      size_t start = line.find_first_not_of(' ');
      if (indent == 0) {
        indent = line.find("for product.ko") == start ? start : 0;
        continue;
      }
      if (start <= indent) {
        break;
      }
      for (const char *word :
           {"try_wait", "wgmma.fence", "wgmma.mma_async", "mma.sync", "commit matrix", "commit copies", "copies but 1",
            "products but 1", "products but 0", "copies but 0", "fence.proxy", "expect_tx", "arrive.shared"}) {
        if (line.find(word) != std::string::npos && (found.empty() || found.back() != word)) {
          found.emplace_back(word);
        }
      }
      if (line.compare(start, 7, "barrier") == 0) {
        found.emplace_back("barrier");
      }
    }
    return found;
  }

  void expect_clean_assembly(const Target &target) {
    test::Assembly assembly = test::assemble_ptx(out.compile_to_ptx(target));
    ASSERT_TRUE(assembly.ok) << assembly.notes;
    EXPECT_EQ(assembly.spill_bytes + assembly.stack_bytes, 0);
    // These are ptxas's notes on serialized wgmma, injected waits and an ignored setmaxnreg.
    EXPECT_THAT(assembly.notes, Not(HasSubstr("(C75")));
  }

  void expect_refusal(const std::string &words, const Target &target = hopper) {
    EXPECT_THAT([&] { out.lowered_stmt(target); }, ThrowsMessage<CompileError>(HasSubstr(words)));
  }

  ImageParam a, b;
  RDom k;
  RVar ko{"ko"}, ki{"ki"};
  Var x{"x"}, y{"y"}, xi{"xi"}, yi{"yi"}, yw{"yw"}, panel{"panel"}, turn{"turn"};
  Func product{"product"}, result{"result"}, out{"out"};
};

TEST(TileMatmul, EveryTypeByMmaSync) {
  for (auto [type, sum] :
       {std::pair{BFloat(16), Float(32)}, {Float(16), Float(32)}, {Float(32), Float(32)}, {Int(8), Int(32)}}) {
    Product(type, sum).multiply().stage(CopyEngine::Threads, 2).expect_right(ampere, 70, 130, 80);
  }
}

TEST_F(TileMatmulOnHopper, EveryTypeAndSwizzle) {
  Product(Int(8), Int(32)).multiply().stage(CopyEngine::TMA, 2).expect_right(hopper, 70, 130, 80);
  Product(Float(16)).multiply().stage(CopyEngine::TMA, 2).expect_right(hopper, 70, 130, 80);
  Product(Float(32)).multiply(64).stage(CopyEngine::TMA, 2).expect_right(hopper, 70, 130, 80);
}

TEST_F(TileMatmulOnHopper, EveryWayOfStaging) {
  Product().multiply().stage(CopyEngine::Threads, 1, MemoryType::GPUShared).expect_right(hopper, 65, 129, 72);
  Product().multiply().stage(CopyEngine::Threads, 2, MemoryType::GPUShared).expect_right(hopper, 64, 128, 104);
  Product().multiply().stage(CopyEngine::Threads).expect_right(hopper, 64, 128, 72);
  Product().multiply().stage(CopyEngine::Threads, 3).expect_right(hopper, 64, 128, 136);
  Product().multiply().stage(CopyEngine::TMA).expect_right(hopper, 64, 128, 72);
  Product().multiply().stage(CopyEngine::TMA).use_producer().expect_right(hopper, 64, 128, 72);
}

TEST_F(TileMatmulOnHopper, OneWarpgroupTakesSeveralBandsOfRows) {
  Product().multiply(32, 128).stage(CopyEngine::TMA, 2).use_producer().expect_right(hopper, 64, 150, 72);
}

// The staged result reuses the ring's bytes, so each slot must be the last one read in turn.
TEST_F(TileMatmulOnHopper, ResultWaitsForEveryReaderOfTheRing) {
  Product matmul;
  matmul.multiply().stage(CopyEngine::TMA, 3).store_by_tma();
  for (int depth : {0, 8, 64, 96, 128}) {
    matmul.expect_right(hopper, 68, 130, depth);
  }
}

TEST_F(TileMatmulOnHopper, RingsRunOnAcrossTiles) {
  for (int variant = 0; variant < 4; variant++) {
    Product matmul;
    matmul.multiply().stage(CopyEngine::TMA, 3).persist().store_by_tma();
    if (variant % 2 == 1) {
      matmul.use_producer();
    }
    if (variant >= 2) {
      matmul.a.in().hoist_storage(matmul.out, matmul.x);
      matmul.b.in().hoist_storage(matmul.out, matmul.x);
    }
    SCOPED_TRACE(variant);
    for (int depth : {8, 128}) {
      matmul.expect_right(hopper, 300, 70, depth);
    }
  }
}

// Only the block's own last turn keeps it inside the last dimension, which has no guard.
TEST(DealtTiles, TouchNothingPastTheLastTile) {
  Var x("x"), y("y"), xi("xi"), turn("turn");
  Func f("f");
  f(x, y) = x + 100 * y;
  f.split(x, x, xi, 32).fuse(x, y, x).split(x, turn, x, 4).reorder(turn, x).gpu_blocks(x).gpu_threads(xi);
  const Buffer<int> got(70, 3);
  f.realize(got, ampere);
  got.for_each_element([&](int i, int j) { ASSERT_EQ(got(i, j), i + 100 * j); });
}

TEST(TileMatmul, PointwiseFuncsInRegistersInheritTheLayout) {
  Product matmul(Float(32));
  matmul.multiply().stage(CopyEngine::Threads, 2);
  matmul.result.compute_at(matmul.out, matmul.x).store_in(MemoryType::Register);
  matmul.expect_right(ampere, 64, 128, 40);
}

TEST(TileMatmul, InnerLoopOfTheTmaRing) {
  Product matmul;
  matmul.multiply().stage(CopyEngine::TMA, 3).store_by_tma();
  EXPECT_THAT(matmul.inner_loop(hopper),
              testing::ElementsAre("try_wait", "wgmma.fence", "wgmma.mma_async", "commit matrix", "products but 1",
                                   "barrier", "expect_tx"));
  matmul.expect_clean_assembly(hopper);
}

TEST(TileMatmul, InnerLoopWithAProducerHasNoBarrier) {
  Product matmul;
  matmul.multiply().stage(CopyEngine::TMA, 3).persist().store_by_tma().use_producer();
  EXPECT_THAT(matmul.inner_loop(hopper), testing::ElementsAre("try_wait", "wgmma.fence", "wgmma.mma_async",
                                                              "commit matrix", "products but 1", "arrive.shared"));
  EXPECT_THAT(matmul.out.lowered_stmt(hopper),
              testing::AllOf(HasSubstr("setmaxnreg.inc"), HasSubstr("tile stores but 1")));
  matmul.expect_clean_assembly(hopper);
}

TEST(TileMatmul, InnerLoopsFedByThreads) {
  Product matmul;
  matmul.multiply().stage(CopyEngine::Threads, 3);
  EXPECT_THAT(matmul.inner_loop(ampere), testing::ElementsAre("copies but 1", "barrier", "commit copies", "mma.sync"));
  EXPECT_THAT(matmul.inner_loop(hopper),
              testing::ElementsAre("copies but 1", "fence.proxy", "barrier", "wgmma.fence", "wgmma.mma_async",
                                   "commit matrix", "products but 1", "barrier", "commit copies"));
  matmul.expect_clean_assembly(ampere);
  matmul.expect_clean_assembly(hopper);
}

TEST(TileMatmul, EmptyOperandsNeedNoAlignment) {
  Product matmul;
  matmul.multiply().stage(CopyEngine::Threads, 2);
  for (ImageParam *operand : {&matmul.a, &matmul.b}) {
    operand->set(Buffer<bfloat16_t>(3, 130).cropped(0, 0, 0));
  }
  const Buffer<float> got = matmul.out.realize({70, 130}, ampere);
  got.for_each_element([&](int i, int j) { ASSERT_EQ(got(i, j), i); });
}

TEST(TileMatmul, PaddedOperandsAreWidenedToWholeSteps) {
  Product padded;
  padded.multiply().stage(CopyEngine::Threads).a.in().pad_storage(_0, 8);
  padded.expect_right(ampere, 70, 130, 80);
}

TEST(TileMatmul, RefusesWhatTheHardwareCannotDo) {
  Product()
      .multiply()
      .stage(CopyEngine::Threads)
      .expect_refusal("it needs sm_80 or later", Target("host-cuda-cuda_capability_75"));
  Product()
      .multiply(8)
      .stage(CopyEngine::Threads)
      .expect_refusal("product.ki has the extent 8. Split it by a multiple of 16");
  Product()
      .multiply(32, 32)
      .stage(CopyEngine::Threads)
      .expect_refusal("product.yi has the extent 32. Split it by a multiple of 64");
  Product(Int(16), Int(32))
      .multiply()
      .stage(CopyEngine::Threads)
      .expect_refusal("it sums int16 times int16 into int32");
  Product().multiply().expect_refusal("For the end of k, stage the operand");

  Product transposed(Float(32));
  transposed.multiply().stage(CopyEngine::Threads).b.in().reorder_storage(_1, _0);
  transposed.expect_refusal("b_in is not dense in k");

  Product in_shared;
  in_shared.multiply().stage(CopyEngine::Threads).product.store_in(MemoryType::GPUShared);
  in_shared.expect_refusal("its sums are stored in GPUShared");
}

TEST(TileMatmul, RefusesWhatWouldChangeTheAnswer) {
  auto schedule = [](Product &m, bool has_warpgroups) {
    m.product.update().split(m.k, m.ko, m.ki, 32).split(m.y, m.yw, m.yi, 64).reorder(m.x, m.yi, m.ki, m.yw, m.ko);
    m.product.update().tile_matmul(m.ki, m.x, m.yi);
    if (has_warpgroups) {
      m.product.update().gpu_warpgroups(m.yw);
    }
    m.stage(CopyEngine::Threads);
  };
  Product floats(Float(32));
  schedule(floats, true);
  floats.expect_refusal("Allow that with tile_matmul(k, x, y, MatmulPrecision::TF32)");

  Product alone;
  schedule(alone, false);
  alone.expect_refusal("not directly inside a gpu_warpgroups loop");

  Product other_threads;
  other_threads.multiply().stage(CopyEngine::Threads);
  other_threads.out.gpu_threads(other_threads.xi).unroll(other_threads.yi);
  other_threads.expect_refusal("reads an element that none of the reader's own lanes computed");
}

} // namespace
} // namespace sylvite
