// What ptxas makes of the attention app. attention_bench --check has its values.
#include "attention/algorithm.h"
#include "support/ptxas.h"

#include <gtest/gtest.h>

namespace sylvite::apps::attention {
namespace {

test::Assembly assembled_forward(Variant variant, int head_size) {
  Problem problem;
  problem.variant = variant;
  problem.head_size = head_size;
  return test::assemble_ptx(compile(problem, Target("host-cuda-cuda_capability_90")).ptx());
}

TEST(Attention, TheForwardKernelsKeepTheirProductsInFlightAndDoNotSpill) {
  for (const int head_size : {64, 128}) {
    for (const Variant variant :
         {Variant::Plain, Variant::Causal, Variant::SoftCap, Variant::Alibi, Variant::Documents, Variant::Ragged}) {
      SCOPED_TRACE(testing::Message() << "variant " << static_cast<int>(variant) << ", head size " << head_size);
      const test::Assembly assembly = assembled_forward(variant, head_size);
      ASSERT_TRUE(assembly.ok) << assembly.log;
      EXPECT_NE(assembly.log.find("sm_90a"), std::string::npos);
      EXPECT_EQ(assembly.notes, "");
      EXPECT_EQ(assembly.spill_bytes, 0);
    }
  }
}

} // namespace
} // namespace sylvite::apps::attention
