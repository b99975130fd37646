// Func's and Pipeline's own ways to compile ahead of time. test/package links and runs what they write.
#include "generator/folder.h"

#include <sylvite/sylvite.h>

#include "layers.stub.h"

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

TEST_F(AheadOfTimeOutputs, AModuleWritesSeveralFormsOfOneCompile) {
  scaled.compile_to_module({input, scale}, "kept")
      .compile({{OutputFileType::object, folder + "/a.o"}, {OutputFileType::c_header, folder + "/a.h"}});
  EXPECT_THAT(files(), ElementsAre("a.h", "a.o"));
  EXPECT_THAT(read("a.h"), HasSubstr("kept("));
}

TEST(GeneratorStub, AppliesAGeneratorWhoseSourceItDoesNotSee) {
  const Var x("x");
  std::vector<ImageParam> images{{Int(32), 1}, {Int(32), 1}};
  images[0].set(Buffer<int>(3).fill(4));
  images[1].set(Buffer<int>(3).fill(1));
  stubs::Layers::GeneratorParams params;
  params.fold = stubs::Layers::Enum_fold::max;
  const auto outputs = stubs::Layers::generate(GeneratorContext(get_host_target()),
                                               {images, {Expr(2), Expr(7)}, lambda(x, 3 * x)}, params);
  EXPECT_EQ(Buffer<int>(outputs.weighted[1].realize({3}))(0), 7);
  const Buffer<int> folded = outputs.both.realize({3})[0];
  EXPECT_THAT((std::vector{folded(0), folded(2)}), ElementsAre(4, 6));
}

class Offset : public Generator<Offset> {
public:
  Input<int> by{"by"};
  Output<Func> shifted{"shifted", Int(32), 1};

  void generate() { shifted(_0) = _0 + by; }
};

TEST(GeneratorObject, RealizesAndCompilesItself) {
  const GeneratorContext context(get_host_target());
  EXPECT_EQ(Buffer<int>(context.apply<Offset>(5)->realize({3}))(2), 7);
  Buffer<int> result(3);
  ASSERT_EQ(context.create<Offset>()->compile_to_callable()(6, result), 0);
  EXPECT_EQ(result(2), 8);
}

} // namespace
} // namespace sylvite
