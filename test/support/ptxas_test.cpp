// Other tests trust assemble_ptx when it reports no spills, so these show that it can report some.
#include "support/ptxas.h"

#include <gmock/gmock.h>

namespace sylvite::test {
namespace {

std::string kernel(const std::string &directives, const std::string &body) {
  return ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k(.param .u64 p) " + directives +
         "{\n.reg .b64 %p, %q;\n.reg .b32 %r<64>;\nld.param.u64 %p, [p];\n" + body + "ret;\n}\n";
}

TEST(Ptxas, ReportsACleanKernel) {
  const Assembly assembly = assemble_ptx(kernel("", "st.global.u32 [%p], 1;\n"));
  EXPECT_TRUE(assembly.ok);
  EXPECT_GT(assembly.registers, 0);
  EXPECT_EQ(assembly.spill_bytes, 0);
  EXPECT_EQ(assembly.stack_bytes, 0);
  EXPECT_EQ(assembly.notes, "");
}

TEST(Ptxas, ReportsSpills) {
  std::string loads;
  std::string stores;
  for (int i = 0; i < 64; i++) {
    loads += "ld.volatile.global.u32 %r" + std::to_string(i) + ", [%p];\n";
    stores += "st.volatile.global.u32 [%p], %r" + std::to_string(i) + ";\n";
  }
  const Assembly assembly = assemble_ptx(kernel(".maxnreg 32 ", loads + stores), "sm_90");
  EXPECT_TRUE(assembly.ok);
  EXPECT_EQ(assembly.registers, 32);
  EXPECT_GT(assembly.spill_bytes, 0);
  EXPECT_GT(assembly.stack_bytes, 0);
}

TEST(Ptxas, ReportsInvalidPtx) {
  const Assembly assembly = assemble_ptx(kernel("", "st.global.u32 [%p], %missing;\n"));
  EXPECT_FALSE(assembly.ok);
  EXPECT_THAT(assembly.notes, testing::HasSubstr("%missing"));
}

TEST(Ptxas, ReportsPtxThatIsTooNewForTheOldestDriver) {
  if (std::getenv("SYLVITE_OLDEST_PTXAS") == nullptr) {
    GTEST_SKIP() << "This test needs CUDA 12.0's ptxas, which ./dev test installs.";
  }
  std::string ptx = kernel("", "");
  const Assembly assembly = assemble_ptx(ptx.replace(ptx.find("8.0"), 3, "8.1"));
  EXPECT_FALSE(assembly.ok);
  EXPECT_THAT(assembly.notes, testing::HasSubstr("The oldest supported ptxas"));
}

} // namespace
} // namespace sylvite::test
