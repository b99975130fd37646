#include <gmock/gmock.h>

#include "support/ptxas.h"
#include "sylvite/sylvite.h"
#include "tables/older_ptx.h"

namespace sylvite {
namespace {

using testing::HasSubstr;

std::string ptx_of_column_sums(Type type) {
  const Var x("x"), lane("lane"), thread("thread");
  const ImageParam rows(type, 2, "rows");
  const RDom r(0, rows.height());
  Func total("total");
  total(x) = cast(type, 0);
  total(x) += rows(x, r);
  total.update().atomic().split(x, x, lane, 8).vectorize(lane).split(x, x, thread, 32);
  total.update().reorder(lane, thread, x, r).gpu_threads(thread).gpu_blocks(x, r);
  return total.compile_to_ptx(Target("host-cuda-cuda_capability_90"));
}

TEST(VectorAtomics, AssembleForNewDriversAndForOld) {
  for (const Type type : {Float(32), Float(16), BFloat(16)}) {
    const std::string ptx = ptx_of_column_sums(type), older = as_ptx_8_0(ptx);
    EXPECT_THAT(ptx, testing::ContainsRegex("red[a-z.]*\\.v4"));
    EXPECT_THAT(older, testing::AllOf(HasSubstr(".version 8.0"), HasSubstr("+12], "),
                                      testing::Not(testing::ContainsRegex("red[a-z.]*\\.v4"))));
    for (const std::string &text : {ptx, older}) {
      const test::Assembly assembly = test::assemble_ptx(text);
      EXPECT_TRUE(assembly.ok) << assembly.log;
    }
  }
}

} // namespace
} // namespace sylvite
