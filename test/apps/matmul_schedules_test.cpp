// The quality of the code that matmul_bench's float32 schedules give, and that none of its synchronization is spare.
#include "matmul/schedules.h"
#include "support/pipelines.h"
#include "support/ptxas.h"
#include "support/replaced_ptx.h"

#include <algorithm>

namespace sylvite::test {
namespace {

using namespace apps::matmul;

Matmul define(const std::string &name) {
  const Problem problem{.m = 256, .n = 256, .k = 256};
  const NamedSchedule &schedule = *std::ranges::find(schedules(), name, &NamedSchedule::name);
  return schedule.define(problem, schedule.default_knobs(problem), gpu_target());
}

Callable compile(const std::string &name) {
  const Matmul matmul = define(name);
  return matmul.c.compile_to_callable({matmul.a, matmul.b}, gpu_target());
}

testing::AssertionResult multiplies(const Callable &matmul, int m, int n, int k) {
  const Buffer<float> c(n, m);
  matmul(samples<float>({k, m}), samples<float>({n, k}), c);
  return holds<float>(c, [&](int column, int row) {
    int total = 0;
    for (int i = 0; i < k; i++) {
      total += sample(i, row) * sample(column, i);
    }
    return total;
  });
}

class StagedMatmul : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, StagedMatmul, testing::Values("naive", "shared", "async", "ring"),
                         [](const auto &tested) { return tested.param; });

TEST_P(StagedMatmul, CompilesTwiceToOnePtxWithNoSpills) {
  const std::string ptx = define(GetParam()).c.compile_to_ptx(gpu_target());
  EXPECT_TRUE(ptx == define(GetParam()).c.compile_to_ptx(gpu_target()));
  EXPECT_EQ(occurrences(ptx, "cp.async") > 0, GetParam() == "async" || GetParam() == "ring");
  const Assembly assembly = assemble_ptx(ptx, "sm_90");
  ASSERT_TRUE(assembly.ok) << assembly.log;
  EXPECT_EQ(assembly.spill_bytes, 0);
  EXPECT_EQ(assembly.stack_bytes, 0);
}

TEST_P(StagedMatmul, IsExactCoalescedAndFreeOfBankConflicts) {
  const Callable matmul = compile(GetParam());
  EXPECT_TRUE(multiplies(matmul, 67, 132, 21));

  const int m = 64, n = 128, k = 64;
  const SimulatorCounts counts;
  EXPECT_TRUE(multiplies(matmul, m, n, k));
  if (!on_simulator()) {
    return;
  }
  constexpr int floats_per_sector = 8;
  EXPECT_EQ(counts.of(SYLVITE_SIM_GLOBAL_STORE_SECTORS), m * n / floats_per_sector);
  EXPECT_EQ(counts.of(SYLVITE_SIM_BANK_CONFLICTS), 0);
  EXPECT_EQ(counts.of(SYLVITE_SIM_LOCAL_REQUESTS), 0);
  if (GetParam() != "naive") {
    // This is one block's tile, so each sector of each operand is read once.
    EXPECT_EQ(counts.of(SYLVITE_SIM_GLOBAL_LOAD_SECTORS), (m + n) * k / floats_per_sector);
    EXPECT_EQ(counts.of(SYLVITE_SIM_BARRIERS), k / 16 * (GetParam() == "ring" ? 1 : 2));
  }
}

/// Runs the ring matmul with the driver handed other PTX than the compiler wrote.
class BrokenRing : public testing::Test {
protected:
  void SetUp() override {
    if (!on_simulator()) {
      GTEST_SKIP() << "Only the simulator reports races.";
    }
  }

  /// The first fault, over sizes that between them take every path through the kernel.
  std::string fault_of(const std::string &ptx) const {
    return fault_with_ptx(ptx, [&] {
      EXPECT_TRUE(multiplies(matmul, 64, 128, 85));
      EXPECT_TRUE(multiplies(matmul, 5, 8, 85));
    });
  }

  /// The faults of replacing each `piece` in turn.
  std::vector<std::string> faults_of_replacing(const std::string &piece, const std::string &replacement) const {
    std::vector<std::string> faults;
    const std::string &ptx = matmul.ptx();
    for (size_t at = ptx.find(piece); at != std::string::npos; at = ptx.find(piece, at + 1)) {
      faults.push_back(fault_of(std::string(ptx).replace(at, piece.size(), replacement)));
    }
    return faults;
  }

  Callable matmul = compile("ring");
};

TEST_F(BrokenRing, IsCaughtWithAnyBarrierDeletedOrAnyWaitLoosened) {
  using testing::AnyOf, testing::Each, testing::IsEmpty;
  EXPECT_EQ(fault_of(matmul.ptx()), "(nothing was thrown)");
  EXPECT_THAT(faults_of_replacing("bar.sync", "// bar.sync"),
              AllOf(Not(IsEmpty()), Each(AnyOf(HasSubstr("shared-memory race"), HasSubstr("not awaited")))));
  EXPECT_THAT(faults_of_replacing("wait_group \t1", "wait_group \t2"),
              AllOf(Not(IsEmpty()), Each(HasSubstr("read of an async copy that was not awaited"))));
}

} // namespace
} // namespace sylvite::test
