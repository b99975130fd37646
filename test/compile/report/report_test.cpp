// The report, the register cap, and spills.
#include "compile/tables.h"
#include "support/device.h"

namespace sylvite::test::tables {
namespace {

using sylvite::Buffer;
using testing::AllOf;
using testing::ElementsAre;
using testing::IsEmpty;

TEST(Report, DescribesKernelsTablesAndPasses) {
  const Buffer<int> taps = counting("\"taps\"", 8).store_in(MemoryType::Constant);
  Func staged("staged"), out("out");
  staged(x) = x * x;
  out(x) = staged(x) * taps(Expr(0)) + staged(x + 1) * taps(Expr(1));
  out.gpu_tile(x, xi, 255);
  staged.compute_at(out, x).gpu_threads(x);
  const Report report = out.compiled_module(gpu).report();
  EXPECT_EQ(report.measured_by, on_simulator() ? "ptxas" : "driver");
  ASSERT_EQ(report.kernels.size(), 1);
  const KernelReport &figures = report.kernels[0];
  EXPECT_THAT(figures.block, ElementsAre("256", "1", "1"));
  EXPECT_THAT(figures.grid[0], HasSubstr("out.extent.0"));
  EXPECT_EQ(figures.shared_bytes, 1024);
  EXPECT_EQ(figures.barriers, 1);
  EXPECT_THAT(figures.registers, testing::Optional(AllOf(testing::Gt(3), testing::Le(32))));
  EXPECT_EQ(figures.local_bytes, 0);
  EXPECT_EQ(figures.occupancy, 1.);
  EXPECT_THAT(report.to_text(), AllOf(HasSubstr("1024 bytes (staged: 1024 bytes)"), HasSubstr("8 of 65536 bytes"),
                                      HasSubstr("out/\"taps\": store_in(Constant)"), HasSubstr("ms  pack_shared")));
  EXPECT_THAT(report.to_json(), AllOf(HasSubstr(R"("name": "\"taps\"")"), HasSubstr(R"("barriers": 1)"),
                                      HasSubstr(R"("spill_bytes": 0)"), HasSubstr(R"("name": "llvm_kernels")")));
}

TEST(Report, APipelineWithoutKernelsHasOneToo) {
  const Report report = lambda(x, x).compiled_module(get_host_target()).report();
  EXPECT_THAT(report.kernels, IsEmpty());
  EXPECT_THAT(report.to_text(), HasSubstr("llvm_host"));
}

/// Each thread keeps 64 values live through a loop.
Func rotating(MemoryType memory) {
  const Param<int> turns("turns", 3);
  const RDom r(0, 64, 0, turns);
  Func values("values"), out("out");
  values(x, y) = cast<float>(x + y);
  values(x, r.x) += values(x, (r.x + 7) % 64) * 0.5F;
  out(x, y) = values(x, y);
  out.bound(y, 0, 64).reorder(y, x).gpu_tile(x, xi, 128);
  values.compute_at(out, xi).store_in(memory);
  if (memory == MemoryType::Register) {
    out.unroll(y);
    values.unroll(y).update().unroll(r.x);
  }
  return out;
}

TEST(Spills, ACapThatIsTooLowWarnsOrFails) {
  Func out = rotating(MemoryType::Register);
  out.set_compile_options({.fail_on_spill = true});
  const Report roomy = out.compiled_module(gpu).report();
  EXPECT_GE(roomy.kernels[0].registers, 64);
  EXPECT_LT(roomy.kernels[0].occupancy, 1.);
  const Buffer<float> expected = out.realize({5, 64}, gpu);

  out.gpu_max_registers(40);
  EXPECT_THAT([&] { out.compile_jit(gpu); },
              fails_with("kernel of out spills", "(values) takes 64 registers", "may have 40"));
  EXPECT_THAT([&] { out.compile_to_ptx(sm80); }, fails_with("spills"));
  out.set_compile_options({});
  testing::internal::CaptureStderr();
  const Report capped = out.compiled_module(gpu).report();
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("Warning: The kernel of out spills"));
  EXPECT_THAT(capped.kernels[0].registers, testing::Optional(testing::Le(40)));
  EXPECT_GE(capped.kernels[0].spill_bytes, 4 * (64 - 40));
  EXPECT_EQ(Buffer<float>(out.realize({5, 64}, gpu))(4, 63), expected(4, 63));
  EXPECT_THAT([&] { out.gpu_max_registers(256); }, fails_with("between 24 and 255"));
}

TEST(Spills, AnEdgeTileSumsItsGuardedLoadsAsItGoes) {
  const ImageParam in(Float(32), 1, "in");
  const RDom r(0, 100);
  Func total("total"), out("out");
  total(x) += in(x + r);
  out(x) = total(x);
  out.gpu_tile(x, xi, 128);
  total.compute_at(out, xi).store_in(MemoryType::Register).update().unroll(r);
  EXPECT_THAT(out.compiled_module(gpu).report().kernels[0].registers, testing::Optional(testing::Le(64)));
}

TEST(Spills, StackStorageIsLocalButNoSpill) {
  const Report report = rotating(MemoryType::Stack).compiled_module(gpu).report();
  EXPECT_EQ(report.kernels[0].local_bytes, 256);
  EXPECT_EQ(report.kernels[0].spill_bytes, 0);
}

TEST(Spills, AnIndexThatIsNotConstantIsNamed) {
  Func values("values"), out("out");
  values(x, y) = x + y;
  out(x) = values(x, clamp(Param<int>("pick"), 0, 3)) + values(x, 0) + values(x, 3);
  out.gpu_tile(x, xi, 32);
  values.compute_at(out, xi).store_in(MemoryType::Register).unroll(y);
  EXPECT_THAT([&] { out.compile_to_ptx(sm80); }, fails_with("values is stored in Register", "pick", "not constant"));
}

} // namespace
} // namespace sylvite::test::tables
