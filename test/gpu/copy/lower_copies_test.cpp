// What GPUSharedAsync accepts: each width and shape of copy, its edges, and the checks at the call.
#include <set>

#include "gpu/kernel_outline.h"
#include "support/ptxas.h"
#include "support/simulator.h"

namespace sylvite::test {
namespace {

constexpr MemoryType async = MemoryType::GPUSharedAsync;

/// The sizes of a kernel's asynchronous copies.
std::set<int> copy_sizes(const Func &output) {
  std::set<int> sizes;
  ir::visit(kernel_after("lower_copies", output).body, [&](const ir::Stmt &s) {
    if (const auto *copy = s.as<ir::AsyncCopy>()) {
      sizes.insert(copy->bytes);
    }
    return true;
  });
  return sizes;
}

class StagedCopies : public PipelineTest {
protected:
  /// Each thread reads what another one copied.
  void swap_rows_of(Func tile) {
    out(x, y) = tile(x, y / 2 * 2 + 1 - y % 2);
    out.gpu_tile(x, y, xi, yi, 32, 4).output_buffer().dim(1).set_min(0);
    tile.compute_at(out, x).store_in(async);
  }

  template <class T = int>
  testing::AssertionResult swaps_rows(int width, const Reference &source = sample) {
    return holds<T>(out.realize({width, 6}, gpu), [&](int i, int j) { return source(i, j ^ 1); });
  }

  template <class T>
  void check_width(int bytes, bool by_hand) {
    ImageParam input(type_of<T>(), 2, "input");
    out = Func("out");
    Func tile = input.in();
    swap_rows_of(tile);
    if (by_hand) {
      tile.vectorize(_0, bytes / static_cast<int>(sizeof(T))).gpu_threads(_0, _1);
    } else {
      tile.gpu_copy(bytes);
    }
    input.set(strided_samples<T>(71, 6, 80));
    EXPECT_TRUE(swaps_rows<T>(71)) << bytes << " bytes of " << type_of<T>();
    EXPECT_EQ(copy_sizes(out), std::set{bytes});
  }
};

TEST_F(StagedCopies, HaveEachWidthAtEachElementSize) {
  for (const int bytes : {4, 8, 16}) {
    check_width<uint8_t>(bytes, bytes == 4);
    check_width<float16_t>(bytes, bytes == 8);
    check_width<float>(bytes, bytes == 16);
  }
  check_width<double>(8, true);
  check_width<double>(16, false);
}

TEST_F(StagedCopies, GpuCopyMovesEachByteOnceInWholeSectors) {
  swap_rows_of(in.in());
  in.in().gpu_copy();
  in.set(samples({64, 8}));
  const SimulatorCounts counts;
  EXPECT_TRUE(holds(out.realize({64, 8}, gpu), [](int i, int j) { return sample(i, j ^ 1); }));
  if (on_simulator()) {
    EXPECT_EQ(counts.of(SYLVITE_SIM_ASYNC_COPY_BYTES), 64 * 8 * 4);
    EXPECT_EQ(counts.of(SYLVITE_SIM_GLOBAL_LOAD_SECTORS), 64 * 8 * 4 / 32);
  }
  EXPECT_EQ(copy_sizes(out), std::set{16});
  const Assembly assembly = assemble_ptx(out.compile_to_ptx(gpu));
  EXPECT_TRUE(assembly.ok) << assembly.log;
}

TEST_F(StagedCopies, KeepPaddedRows) {
  swap_rows_of(in.in());
  in.in().pad_storage(_0, 4).gpu_copy();
  in.set(strided_samples(45, 6, 48));
  EXPECT_TRUE(swaps_rows(45));
  const ir::Allocate tile = allocation_of(kernel_after("pack_shared", out), in.in().name());
  EXPECT_EQ(ir::as_int(tile.layout.dimensions.at(1).stride), 36);
}

TEST_F(StagedCopies, TransposeFourBytesAtATime) {
  swap_rows_of(in.in());
  in.in().reorder_storage(_1, _0).gpu_copy();
  in.set(samples({45, 6}));
  EXPECT_TRUE(swaps_rows(45));
  EXPECT_EQ(copy_sizes(out), std::set{4});
}

TEST_F(StagedCopies, TransposeInTheAlgorithm) {
  f(x, y) = in(y, x);
  swap_rows_of(f);
  f.gpu_copy();
  in.set(samples({6, 45}));
  EXPECT_TRUE(swaps_rows(45, [](int i, int j) { return sample(j, i); }));
  EXPECT_EQ(copy_sizes(out), std::set{4});
}

TEST_F(StagedCopies, ReadWhatAnEarlierKernelWrote) {
  f(x, y) = x * 10 + y;
  f.compute_root().align_storage(x, 4).gpu_tile(x, y, xi, yi, 8, 8);
  swap_rows_of(f.in());
  f.in().gpu_copy();
  EXPECT_TRUE(swaps_rows(45, [](int i, int j) { return i * 10 + j; }));
  EXPECT_EQ(copy_sizes(out), std::set{16});
}

TEST_F(StagedCopies, MoveEachElementOfATupleAtFullWidth) {
  f(x, y) = Tuple(in(x, y), in(x, y + 6));
  out(x, y) = f(x, y + 1)[0] * 100 + f(x, y)[1];
  out.gpu_tile(x, y, xi, yi, 32, 4);
  f.compute_at(out, x).store_in(async).vectorize(x, 4).gpu_threads(x, y);
  in.set(strided_samples(45, 12, 48));
  EXPECT_TRUE(holds(out.realize({45, 5}, gpu), [](int i, int j) { return sample(i, j + 1) * 100 + sample(i, j + 6); }));
  EXPECT_EQ(copy_sizes(out), std::set{16});
}

TEST_F(StagedCopies, FillZerosAtBothEdges) {
  f(x, y) = BoundaryConditions::constant_exterior(in, 0)(x - 8, y - 1);
  swap_rows_of(f);
  f.gpu_copy();
  // The rest of each row is not zero, so a read past the input would show.
  in.set(strided_samples(37, 3, 40));
  EXPECT_TRUE(
      swaps_rows(70, [](int i, int j) { return i >= 8 && i < 45 && j >= 1 && j < 4 ? sample(i - 8, j - 1) : 0; }));
  EXPECT_EQ(copy_sizes(out), std::set{16});
}

TEST_F(StagedCopies, CannotFillTheStartOfACopy) {
  Param<int> first("first", 4);
  f(x, y) = select(x >= first, in(x, y), 0);
  swap_rows_of(f);
  f.gpu_copy();
  in.set(samples({40, 6}));
  EXPECT_TRUE(swaps_rows(40, [](int i, int j) { return i >= 4 ? sample(i, j) : 0; }));
  first.set(5);
  EXPECT_THAT(call_error(out, {40, 6}), AllOf(HasSubstr("the zeros before the data of f end inside one of its copies"),
                                              HasSubstr("use gpu_copy(4)")));
  f.gpu_copy(4);
  EXPECT_TRUE(swaps_rows(40, [](int i, int j) { return i >= 5 ? sample(i, j) : 0; }));
}

TEST_F(StagedCopies, CheckAlignmentAtTheCall) {
  swap_rows_of(in.in());
  in.in().gpu_copy();
  in.set(samples({37, 6}));
  EXPECT_THAT(call_error(out, {37, 6}),
              AllOf(HasSubstr("stride of in in dimension 1 is 37, which is not a multiple of 4"),
                    HasSubstr("use gpu_copy(4)")));
  Buffer<int> shifted = samples({40, 6});
  shifted.set_min(-1, 0);
  in.set(shifted);
  EXPECT_THAT(call_error(out, {37, 6}), HasSubstr("The part of in that is copied is not aligned to 16 bytes"));
  in.set(samples({40, 6}));
  EXPECT_TRUE(swaps_rows(37));
}

TEST_F(StagedCopies, NeedNoCheckWhereAlignmentIsProved) {
  in.set_host_alignment(16).dim(0).set_min(0).dim(1).set_stride(64);
  swap_rows_of(in.in());
  in.in().gpu_copy();
  out.output_buffer().dim(0).set_min(0);
  EXPECT_FALSE(kernel_after("lower_copies", out).checks.defined());
}

TEST_F(StagedCopies, IntoPlainSharedAreNeverAsynchronous) {
  swap_rows_of(in.in());
  in.in().store_in(MemoryType::GPUShared).gpu_copy();
  in.set(strided_samples(45, 6, 48));
  EXPECT_TRUE(swaps_rows(45));
  EXPECT_THAT(out.compile_to_ptx(gpu), AllOf(HasSubstr("st.shared.v"), Not(HasSubstr("cp.async"))));
}

class StagedProducts : public PipelineTest {
protected:
  void check(int offset) {
    ImageParam a(Float(32), 2, "a"), b(Float(32), 2, "b");
    const RDom r(0, a.width());
    f(x, y) += offset == 0 ? a(r, y) * b(x, r) : (a(r, y) + offset) * (b(x, r) + offset);
    out(x, y) = f(x, y);
    out.gpu_tile(x, y, xi, yi, 8, 8);
    f.compute_at(out, x).store_in(MemoryType::Register).gpu_threads(x, y);
    f.update().split(r, ro, ri, 8).reorder(ri, x, y, ro).gpu_threads(x, y);
    a.in().compute_at(f, ro).store_in(async).gpu_copy();
    b.in().compute_at(f, ro).store_in(async).gpu_copy();
    for (const int depth : {3, 16, 21}) {
      a.set(strided_samples<float>(depth, 11, 24));
      b.set(strided_samples<float>(13, depth, 16));
      EXPECT_TRUE(holds<float>(out.realize({13, 11}, gpu), [&](int i, int j) {
        return sum_over(depth, [&](int k) { return (sample(k, j) + offset) * (sample(i, k) + offset); });
      }));
    }
  }

  bool guards_the_last_step() const {
    bool found = false;
    ir::visit(kernel_after("fuse_thread_loops", out).body, [&](const ir::Stmt &s) {
      const auto *loop = s.as<ir::For>();
      found = found || (loop != nullptr && loop->variable->entity->name == "f.ri" && contains(s, ir::StmtKind::If));
      return true;
    });
    return found;
  }
};

TEST_F(StagedProducts, ZeroFillEndsAPlainProduct) {
  check(0);
  EXPECT_FALSE(guards_the_last_step());
}

TEST_F(StagedProducts, AGuardEndsOneThatZeroFillWouldChange) {
  check(1);
  EXPECT_TRUE(guards_the_last_step());
}

} // namespace
} // namespace sylvite::test
