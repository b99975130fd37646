// The user's device code, module variables, and several pipelines in one module.
#include "compile/linked_symbols.h"
#include "compile/tables.h"

namespace sylvite::test::tables {
namespace {

using sylvite::Buffer;
using testing::AllOf;
using testing::ElementsAre;
using testing::Not;

// Each form of this code has scaled(v) = v * factors[1], 32 KB of constants, and a count of its calls.
constexpr const char *scaled_ptx = R"(
.version 7.0
.target sm_75
.address_size 64
// .const .b8 commented[100];
.visible .const .align 4 .u32 factors[8192] = {2, 3};
.visible .global .align 4 .u32 calls;
.visible .func (.param .b32 result) scaled(.param .b32 value) {
  .reg .b32 %v, %f, %old;
  ld.param.u32 %v, [value];
  ld.const.u32 %f, [factors+4];
  atom.global.add.u32 %old, [calls], 1;
  mul.lo.s32 %v, %v, %f;
  st.param.b32 [result], %v;
  ret;
}
)";
constexpr const char *scaled_llvm = R"(
target triple = "nvptx64-nvidia-cuda"
@factors = addrspace(4) externally_initialized global <{ i32, i32, [8190 x i32] }> <{ i32 2, i32 3, [8190 x i32] zeroinitializer }>, align 4
@calls = addrspace(1) externally_initialized global i32 0
define i32 @scaled(i32 %value) noinline {
  %factor = load i32, ptr addrspace(4) getelementptr (i32, ptr addrspace(4) @factors, i32 1)
  %old = atomicrmw add ptr addrspace(1) @calls, i32 1 syncscope("device") monotonic
  %result = mul i32 %value, %factor
  ret i32 %result
}
)";
constexpr const char *scaled_cuda = R"(
__constant__ int factors[8192] = {2, 3};
__device__ unsigned calls;
extern "C" __device__ int scaled(int value) {
  atomicAdd(&calls, 1);
  return value * factors[1];
}
)";

class Linking : public WithFiles {
protected:
  static Func caller(const std::vector<DeviceCode> &code, int table_bytes, const char *function = "scaled") {
    const Func out =
        kernel(call_extern(Int(32), function, {counting("table", table_bytes, 5).store_in(constant)(y % 4)}));
    out.set_compile_options({.linked_code = code});
    return out;
  }

  static void check_everything(const std::vector<DeviceCode> &code) {
    SCOPED_TRACE(code[0].name());
    const Func out = caller(code, 32768);
    EXPECT_EQ(first_of(out), 15);
    const CompiledModule module = out.compiled_module(gpu);
    EXPECT_EQ(module.report().constant_bytes, 65536);
    EXPECT_EQ(module.find_variable("factors").bytes, 32768);
    int value = 7;
    module.write_variable("factors", &value, sizeof value, sizeof value);
    EXPECT_EQ(first_of(out), 35);
    module.read_variable("calls", &value, sizeof value);
    EXPECT_EQ(value, 64);
    EXPECT_THAT([&] { caller(code, 32772).compile_jit(gpu); },
                fails_with("table does not fit", "65540", code[0].name() + ": 32768 bytes"));
    EXPECT_THAT([&] { caller(code, 16, "absent").compile_jit(gpu); }, fails_with("absent"));
  }

  bool run_tool(const std::string &command) const {
    // NOLINTNEXTLINE(bugprone-command-processor): the commands are fixed, and name tools on the PATH.
    return std::system(("cd '" + folder + "' && PATH=$PATH:/usr/local/cuda/bin && " + command).c_str()) == 0;
  }
};

TEST_F(Linking, CallsPtx) {
  check_everything({DeviceCode::from_file(write("scaled.ptx", scaled_ptx))});
}

TEST_F(Linking, InlinesLlvmCode) {
  const DeviceCode code = DeviceCode::from_memory(scaled_llvm, "scaled.ll");
  check_everything({code});
  EXPECT_THAT(caller({code}, 16).compile_to_ptx(sm80), AllOf(HasSubstr("factors+4"), Not(HasSubstr(".func"))));
  const Func wrong = kernel(call_extern(Float(32), "scaled", {y}));
  wrong.set_compile_options({.linked_code = {code}});
  EXPECT_THAT([&] { wrong.compile_to_ptx(sm80); },
              fails_with("scaled is called as float (i32), but is defined as i32 (i32)"));
  EXPECT_THAT([&] { caller({code, code}, 16).compile_to_ptx(sm80); }, fails_with("does not fit"));
}

TEST_F(Linking, InlinesBitcode) {
  write("scaled.ll", scaled_llvm);
  if (!run_tool("llvm-as-22 scaled.ll")) {
    GTEST_SKIP() << "This needs llvm-as-22.";
  }
  EXPECT_EQ(first_of(caller({DeviceCode::from_file(folder + "/scaled.bc")}, 16)), 15);
  const DeviceCode damaged = DeviceCode::from_memory(read("scaled.bc").substr(0, 100), "damaged.bc");
  EXPECT_THAT([&] { caller({damaged}, 16).compile_to_ptx(sm80); }, fails_with("damaged.bc cannot be read"));
}

TEST_F(Linking, ReadsACubinWithoutAGpu) {
  write("scaled.ptx", scaled_ptx);
  if (!run_tool("ptxas -c -arch=sm_80 scaled.ptx -o scaled.cubin")) {
    GTEST_SKIP() << "This needs ptxas on the PATH.";
  }
  const std::vector<DeviceCode> code = DeviceCode::from_flags({folder + "/scaled.cubin"});
  EXPECT_THAT(caller(code, 32768).compile_to_ptx(sm80), HasSubstr(".extern .func"));
  EXPECT_THAT([&] { caller(code, 32772).compile_to_ptx(sm80); }, fails_with("scaled.cubin: 32768 bytes"));
  EXPECT_THAT([&] { caller(code, 16, "absent").compile_to_ptx(sm80); }, fails_with("absent is unresolved"));
}

using HardwareLinking = Linking;

TEST_F(HardwareLinking, CallsEveryOutputOfNvcc) {
  write("scaled.cu", scaled_cuda);
  const std::string nvcc = "nvcc -arch=native -rdc=true scaled.cu ";
  if (!run_tool("nvcc --version >/dev/null")) {
    GTEST_SKIP() << "This needs nvcc.";
  }
  ASSERT_TRUE(run_tool("(" + nvcc + "-cubin & " + nvcc + "-fatbin -Xfatbin=-compress-all & " + nvcc + "-c; wait) && " +
                       "ar rcs libscaled.a scaled.o"));
  for (const char *file : {"/scaled.cubin", "/scaled.fatbin", "/scaled.o"}) {
    check_everything({DeviceCode::from_file(folder + file)});
  }
  check_everything(DeviceCode::from_flags({"-lscaled", "-L", folder}));
}

TEST_F(Linking, SizesConstantsAsTheAssemblerDoes) {
  for (const auto &[declaration, bytes] :
       std::vector<std::pair<std::string, int64_t>>{{".visible.const.b8 a[40U];", 40},
                                                    {".const .f16x2 a[010];", 32},
                                                    {".const .v4 .f32 a[3];", 48},
                                                    {".const .b128 a;", 16},
                                                    {".const .v2 .b16 a[] = {{1, 2}, {3, 4}};", 8},
                                                    {".const .b8 a[][2] = {{1}, {3}};", 2}}) {
    const DeviceCode code = DeviceCode::from_memory(".version 8.6\n.target sm_90\n" + declaration, "code");
    EXPECT_THAT(ir::scan_linked_code({code}).constants, ElementsAre(testing::Field(&ir::LinkedConstant::bytes, bytes)))
        << declaration;
  }
}

TEST_F(Linking, NamesWhatIsMissingOrWrong) {
  EXPECT_THAT([&] { caller({}, 16).compile_to_ptx(sm80); }, fails_with("scaled", "linked_code"));
  EXPECT_THAT([&] { DeviceCode::from_file(write("scaled.cu", scaled_cuda)); },
              fails_with("scaled.cu is not device code"));
  EXPECT_THAT([&] { DeviceCode::from_flags({"-L" + folder, "-lscaled"}); }, fails_with("no libscaled.a", folder));
  EXPECT_THAT([&] { DeviceCode::from_flags({"-O2"}); }, fails_with("\"-O2\" does not name device code"));

  std::string needs_more = scaled_ptx;
  needs_more.insert(needs_more.find("  ret;"), "  call helper, ();\n");
  needs_more.insert(needs_more.find("// .const"), ".extern .func helper();\n");
  EXPECT_THAT([&] { caller({DeviceCode::from_memory(needs_more, "more.ptx")}, 16).compile_jit(gpu); },
              fails_with("helper"));

  const CompiledModule module = caller({DeviceCode::from_memory(scaled_ptx, "scaled.ptx")}, 16).compiled_module(gpu);
  int value = 0;
  EXPECT_THAT([&] { module.find_variable("absent"); }, fails_with<RuntimeError>("variable named absent"));
  EXPECT_THAT([&] { module.read_variable("calls", &value, 4, 1); }, fails_with<RuntimeError>("calls has 4 bytes"));
  EXPECT_THAT([&] { module.write_variable("table", &value, 4); }, fails_with<RuntimeError>("is a table"));
  EXPECT_THAT([&] { lambda(x, x).compiled_module(get_host_target()).find_variable("calls"); },
              fails_with<RuntimeError>("no GPU kernels"));
}

TEST_F(Linking, AutomaticPlacementLeavesRoomForLinkedConstants) {
  const Func out =
      kernel(call_extern(Int(32), "scaled", {counting("large", 40000)(y % 4) + counting("small", 30000, 1)(y % 4)}));
  out.set_compile_options({.placement = {.strategy = PlacementStrategy::LargestFirst},
                           .linked_code = {DeviceCode::from_memory(scaled_ptx, "scaled.ptx")}});
  EXPECT_EQ(first_of(out), 3);
  EXPECT_THAT(in_bank(out.compiled_module(gpu).report()), ElementsAre("factors", "small"));
}

TEST_F(Linking, APipelineReadsAnotherModulesVariableInPlace) {
  const CompiledModule owner = caller({DeviceCode::from_memory(scaled_ptx, "scaled.ptx")}, 16).compiled_module(gpu);
  Buffer<int> factors(static_cast<int *>(nullptr), 8192);
  factors.device_wrap_native(DeviceAPI::CUDA, owner.find_variable("factors").address);
  const Func out = kernel(factors(y % 4));
  const Spy<&Driver::cuMemcpyDtoDAsync> copies;
  EXPECT_EQ(first_of(out), 2);
  const int value = 9;
  owner.write_variable("factors", &value, sizeof value);
  EXPECT_EQ(first_of(out), 9);
  EXPECT_EQ(copies.calls(), 0);
}

TEST_F(Linking, PipelinesShareOneCopyOfATable) {
  std::vector<ImageParam> inputs;
  Linker linker({.linked_code = {DeviceCode::from_memory(scaled_ptx, "scaled.ptx")}});
  for (int i = 0; i < 3; i++) {
    ImageParam &lut = inputs.emplace_back(Int(32), 1, "lut");
    lut.set_max_size_in_bytes(32768).store_in(constant);
    linker.add(kernel(call_extern(Int(32), "scaled", {lut(y) + i}), "out" + std::to_string(i)), {lut});
  }
  EXPECT_THAT([&] { linker.link(gpu); }, fails_with("lut does not fit"));
  Buffer<int> table = counting("table", 32768, 10), out(32, 1);
  EXPECT_THAT([&] { Linker(linker).share(table, {ImageParam(Int(32), 1, "lut")}).link(gpu); },
              fails_with("not an ImageParam of any linked pipeline"));
  EXPECT_THAT([&] { Linker(linker).share(counting<float>("floats", 8), {inputs[0]}).link(gpu); },
              fails_with("shared as floats, which has 1 of float32"));

  const std::vector<Callable> calls = linker.share(table, {inputs[0], inputs[1], inputs[2]}).link(gpu);
  EXPECT_EQ(calls[2].compiled_module().report().constant_bytes, 65536);
  const Spy<&Driver::cuMemcpyDtoDAsync> copies;
  for (int i = 0; i < 3; i++) {
    calls[i](table, out);
    EXPECT_EQ(out(0, 0), 3 * (10 + i));
  }
  EXPECT_EQ(copies.calls(), 1);
  table(0) = 20;
  calls[1](table, out);
  EXPECT_EQ(out(0, 0), 63);
  EXPECT_THAT([&] { calls[0](table.copy(), out); },
              fails_with<RuntimeError>("lut is the shared table table", "another buffer"));
}

} // namespace
} // namespace sylvite::test::tables
