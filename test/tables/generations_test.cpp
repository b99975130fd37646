// The table of GPU generations, and the limits that come from it.
#include "tables/generations.h"

#include "support/pipelines.h"
#include "support/ptxas.h"

namespace sylvite::test {
namespace {

using GenerationTable = PipelineTest;

Target target_of(int capability) {
  return Target("host-cuda-cuda_capability_" + std::to_string(capability));
}

TEST_F(GenerationTable, EachRowIsATargetThatAssembles) {
  out(x) = fast_tanh(cast<float>(cast<bfloat16_t>(in(x, 0))));
  out.gpu_tile(x, xi, 32);
  for (const Generation &row : generations()) {
    const Target target = target_of(row.capability);
    EXPECT_EQ(&generation_of(target), &row);
    EXPECT_TRUE(target.has_feature(row.target_feature));
    const std::string ptx = out.compile_to_ptx(target);
    EXPECT_THAT(ptx, HasSubstr(".target sm_" + std::to_string(row.capability) + "\n"));
    const Assembly assembly = assemble_ptx(ptx);
    EXPECT_TRUE(assembly.ok) << assembly.log;
  }
}

TEST_F(GenerationTable, AGpuBetweenTwoRowsTakesTheOlder) {
  EXPECT_EQ(generation_of(88).capability, 87);
  EXPECT_EQ(generation_of(130).capability, 121);
}

TEST_F(GenerationTable, TooMuchSharedMemoryForANamedTargetDoesNotCompile) {
  f(x) = in(x, 0);
  out(x) = f(x % 2) + f(25343 + x % 2);
  out.gpu_tile(x, xi, 32);
  f.compute_at(out, x).gpu_copy(4);
  const auto refusal = AllOf(HasSubstr("but sm_86 allows 101376"), HasSubstr("f (101392 bytes)"));
  EXPECT_THAT(message_of<CompileError>([&] { out.compile_to_ptx(target_of(86)); }), refusal);
  EXPECT_THAT(message_of<CompileError>([&] { out.compile_jit(target_of(86)); }), refusal);
  EXPECT_NO_THROW(out.compile_to_ptx(target_of(80)));
  EXPECT_NO_THROW(out.compile_to_ptx(Target("host-cuda")));
}

} // namespace
} // namespace sylvite::test
