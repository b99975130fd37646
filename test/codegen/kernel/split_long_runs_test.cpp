#include "codegen/kernel/split_long_runs.h"

#include <gmock/gmock.h>

#include "support/ptxas.h"

namespace sylvite::ir {
namespace {

std::string kernel_of(int additions) {
  std::string ptx = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry sum()\n{\n\t.reg .b32 %r;\n";
  for (int i = 0; i < additions; i++) {
    ptx += "\tadd.s32 %r, %r, 1;\n";
  }
  return ptx + "\tret;\n}\n";
}

TEST(SplitLongRuns, CutsOnlyVeryLongStretches) {
  EXPECT_EQ(split_long_runs(kernel_of(16000)), kernel_of(16000));
  std::string ptx = split_long_runs(kernel_of(17000));
  EXPECT_TRUE(test::assemble_ptx(ptx).ok);
  int cuts = 0;
  for (size_t at = 0; (at = ptx.find("\t{ ")) != std::string::npos; cuts++) {
    ptx.erase(at, ptx.find('\n', at) + 1 - at);
  }
  EXPECT_EQ(cuts, 3);
  EXPECT_EQ(ptx, kernel_of(17000));
}

} // namespace
} // namespace sylvite::ir
