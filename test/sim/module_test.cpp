// Loading and linking: what is refused, and variables.
#include "gpu.h"

namespace sylvite::test {
namespace {

using Modules = Portable;
using BadModules = Simulated;

std::string load_error(const std::string &ptx) {
  char log[512];
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, reinterpret_cast<void *>(sizeof log)};
  CUmodule module = nullptr;
  if (cuModuleLoadDataEx(&module, ptx.c_str(), 2, options, values) == CUDA_SUCCESS) {
    check(cuModuleUnload(module));
    return "loaded";
  }
  return log;
}

std::string link(std::vector<std::string> units) {
  CUlinkState state = nullptr;
  check(cuLinkCreate(0, nullptr, nullptr, &state));
  for (std::string &unit : units) {
    check(cuLinkAddData(state, CU_JIT_INPUT_PTX, unit.data(), unit.size() + 1, nullptr, 0, nullptr, nullptr));
  }
  void *image = nullptr;
  size_t size = 0;
  std::string result = cuLinkComplete(state, &image, &size) == CUDA_SUCCESS
                           ? std::string(static_cast<char *>(image), size)
                           : sylvite_sim_last_error();
  check(cuLinkDestroy(state));
  return result;
}

const std::string caller = ptx_header + R"(
  .extern .const .align 4 .u32 table[2];
  .extern .func (.param .b32 result) second();
  .global .align 4 .u32 own = 1;
  .visible .global .align 4 .u32 total;
  .visible .entry test() {
    .reg .b32 %r<3>;
    { .param .b32 result; call (result), second, (); ld.param.b32 %r0, [result]; }
    ld.const.u32 %r1, [table]; ld.global.u32 %r2, [own];
    add.u32 %r0, %r0, %r1; add.u32 %r0, %r0, %r2; st.global.u32 [total], %r0;
  })";
const std::string library = ptx_header + R"(
  .visible .const .align 4 .u32 table[2] = {10, 200};
  .global .align 4 .u32 own = 3000;
  .visible .func (.param .b32 result) second() {
    .reg .b32 %r<2>;
    ld.const.u32 %r0, [table+4]; ld.global.u32 %r1, [own]; add.u32 %r0, %r0, %r1; st.param.b32 [result], %r0; ret;
  })";

TEST_F(Modules, LinkedUnitsShareVisibleSymbolsOnly) {
  const LoadedPtx loaded(link({caller, library}));
  CUdeviceptr total = 0, table = 0;
  size_t size = 0;
  check(cuModuleGetGlobal(&total, nullptr, loaded.module, "total"));
  check(cuModuleGetGlobal(&table, &size, loaded.module, "table"));
  EXPECT_EQ(size, 8U);
  auto run = [&] {
    uint32_t value = 0;
    check(cuLaunchKernel(loaded.function(), 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
    check(cuMemcpyDtoH(&value, total, 4));
    return value;
  };
  EXPECT_EQ(run(), 3211U);
  check(cuMemsetD32(table, 50, 1));
  EXPECT_EQ(run(), 3251U);
  EXPECT_EQ(cuModuleGetGlobal(&table, &size, loaded.module, "absent"), CUDA_ERROR_NOT_FOUND);
}

TEST_F(BadModules, LinkErrorsNameTheSymbol) {
  EXPECT_THAT(link({caller}), AllOf(HasSubstr("unresolved function \"second\""), HasSubstr("of input 1")));
  EXPECT_THAT(link({caller, library, library}), HasSubstr("\"table\" is defined more than once"));
}

TEST_F(BadModules, TheConstantBankIsSummedOverUnits) {
  const std::string half = ptx_header + ".const .align 4 .b8 half[32768];";
  EXPECT_THAT(link({half, half}), testing::Not(HasSubstr("too much")));
  EXPECT_THAT(link({half, half, library}),
              AllOf(HasSubstr("too much constant data (65544 bytes, 65536 max)"), HasSubstr("table: 8 bytes")));
}

TEST_F(BadModules, WhatIsNotUnderstoodIsRefusedWithItsLine) {
  const TestKernel unknown{"frobnicate.b32 %r0;"};
  EXPECT_EQ(load_error(unknown.ptx()),
            "unknown instruction \"frobnicate.b32\"\n  " + unknown.line_of("frob") + ": frobnicate.b32 %r0;");
  const std::pair<const char *, const char *> cases[] = {
      {"add.fast.s32 %r0, %r0, 1;", "does not know .fast"},
      {"add.b32 %r0, %r0, 1;", "its type must be one of"},
      {"add.s32 %r0, %r0;", "too few operands"},
      {"add.s32 %r0, %r0, 1, 2;", "too many operands"},
      {"add.s64 %d0, %r0, 1;", "\"%r0\" has the wrong type"},
      {"mov.b32 %r200, 0;", "unknown register \"%r200\""},
      {"mov.b32 %tid.x, 0;", "cannot be written"},
      {"ld.global.v2.b32 {%r0}, [%in];", "wrong length"},
      {"ld.global.b32 %r0, [absent];", "unresolved symbol \"absent\""},
      {"{ inner: } bra inner;", "unknown label \"inner\""},
      {"cp.async.cg.shared.global [%tile], [%in], 8;", "it copies 16 bytes"},
      {"barrier.cluster.arrive;", "no clusters"},
      {"mov.b32 %r0 0;", "expected \";\", but found \"0\""},
      {".shared .b8 big[49153];", "too much static shared memory"},
      {"// @buffer test shared 0 \"x\"", "expected `@buffer"},
  };
  for (const auto &[body, message] : cases) {
    EXPECT_THAT(load_error(TestKernel{body}.ptx()), HasSubstr(message));
  }
  EXPECT_THAT(load_error(ptx_header + ".func f() { call f; } .entry k() { call f; }"), HasSubstr("recursive call"));
  EXPECT_THAT(load_error("\177ELF"), HasSubstr("the simulator runs PTX text"));
}

TEST_F(BadModules, TargetsAreEnforced) {
  auto with_target = [](const char *target, const char *body) {
    return load_error(join(".version 8.7\n.target ", target, "\n.address_size 64\n.entry k() {", body, "}"));
  };
  EXPECT_THAT(with_target("sm_100", ""), HasSubstr("PTX for sm_100 cannot run on the simulated device"));
  EXPECT_THAT(with_target("sm_75", "cp.async.wait_all;"), HasSubstr("requires .target sm_80"));
  EXPECT_THAT(with_target("sm_90", "wgmma.fence.sync.aligned;"), HasSubstr("requires .target sm_90a"));
}

TEST_F(BadModules, TextThatIsCutShortIsAnErrorWithALine) {
  const std::string whole = TestKernel{"@%first st.global.v2.b32 [%out+8], {%t, 0x10};"}.ptx();
  for (size_t length = whole.find(".entry") + 1; length < whole.rfind('}'); length++) {
    EXPECT_THAT(load_error(whole.substr(0, length)), HasSubstr("PTX line")) << length;
  }
}

} // namespace
} // namespace sylvite::test
