// Func's and Pipeline's own ways to compile ahead of time. test/package links and runs what they write.
#include "generator/folder.h"

#include <sylvite/sylvite.h>

namespace sylvite {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;
using testing::ThrowsMessage;

class AheadOfTimeOutputs : public test::WithFolder {
protected:
  AheadOfTimeOutputs() { scaled(x) = input(x) * scale; }

  ImageParam input{Float(32), 1, "input"};
  Param<float> scale{"scale"};
  Var x{"x"};
  Func scaled{"scaled"};
};

TEST_F(AheadOfTimeOutputs, EachMethodWritesItsFiles) {
  scaled.compile_to_static_library(folder + "/library", {input, scale});
  scaled.compile_to_file(folder + "/both", {input, scale}, "renamed");
  scaled.compile_to_object(folder + "/alone.o", {input, scale}, "renamed");
  scaled.compile_to_header(folder + "/alone.h", {scale, input});
  scaled.compile_to_assembly(folder + "/alone.s", {input, scale}, get_host_target());
  EXPECT_THAT(files(), ElementsAre("alone.h", "alone.o", "alone.s", "both.h", "both.o", "library.a", "library.h"));
  EXPECT_THAT(read("alone.h"), HasSubstr("int scaled(\n    float /* scale */,\n"
                                         "    struct sylvite_buffer_t * /* input */,\n"
                                         "    struct sylvite_buffer_t * /* scaled */);"));
  EXPECT_THAT(read("both.h"), HasSubstr("int renamed("));
  EXPECT_THAT(read("alone.o"), StartsWith("\177ELF"));
  EXPECT_TRUE(read("alone.o") == read("both.o"));
}

#ifdef __x86_64__
TEST_F(AheadOfTimeOutputs, EachTargetKeepsItsOwnInstructions) {
  scaled.vectorize(x, 16);
  scaled.compile_to_multitarget_static_library(folder + "/both", {input, scale},
                                               {Target("x86-64-linux-avx512_skylake"), Target("x86-64-linux")});
  EXPECT_THAT(read("both.h"), HasSubstr("x86-64-linux-avx512_skylake\n *   x86-64-linux\n"));
  scaled.compile_to_assembly(folder + "/wide.s", {input, scale}, Target("x86-64-linux-avx512_skylake"));
  scaled.compile_to_assembly(folder + "/plain.s", {input, scale}, Target("x86-64-linux"));
  EXPECT_THAT(read("wide.s"), HasSubstr("%zmm"));
  EXPECT_THAT(read("plain.s"), AllOf(HasSubstr("mulps"), testing::Not(HasSubstr("vmulps"))));
}
#endif

TEST_F(AheadOfTimeOutputs, ADefaultNameIsMadeFit) {
  Func keyword("int");
  keyword(x) = x;
  keyword.compile_to_header(folder + "/keyword.h", {});
  EXPECT_THAT(read("keyword.h"), HasSubstr("int pipeline_int("));
}

TEST_F(AheadOfTimeOutputs, AFailureWritesNothing) {
  Func calls_itself("calls_itself"), reads_nothing("reads_nothing");
  calls_itself(x) = call_extern(Int(32), "calls_itself", {x});
  reads_nothing(x) = Buffer<int>(static_cast<int *>(nullptr), 4, "table")(x);
  EXPECT_THAT([&] { scaled.compile_to_static_library(folder + "/f", {input}); },
              ThrowsMessage<CompileError>(HasSubstr("uses scale, which is not in the argument list")));
  EXPECT_THAT([&] { calls_itself.compile_to_static_library(folder + "/f", {}); },
              ThrowsMessage<CompileError>(HasSubstr("calls_itself, a C function that its pipeline calls")));
  EXPECT_THAT([&] { reads_nothing.compile_to_static_library(folder + "/f", {}); },
              ThrowsMessage<CompileError>(HasSubstr("The Buffer table has no memory")));
  EXPECT_THAT(files(), IsEmpty());
}

} // namespace
} // namespace sylvite
