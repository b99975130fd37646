// Targets, and the text that a compile gives.
#include <cstdlib>
#include <filesystem>

#include <gmock/gmock.h>

#include "support/ptxas.h"
#include "sylvite/sylvite.h"

namespace sylvite {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// Sets an environment variable for a while.
class Variable {
public:
  Variable(const char *name, const std::string &value) : name_(name) {
    const char *old = std::getenv(name);
    old_ = old ? old : "";
    setenv(name, value.c_str(), 1);
  }
  ~Variable() { setenv(name_, old_.c_str(), 1); }

private:
  const char *name_;
  std::string old_;
};

/// Two kernels, one with shared memory. Everything but the output has a generated name.
Func blur(const std::string &name = "") {
  Var x, xi;
  ImageParam a(Float(32), 1), b(Float(32), 1);
  Param<float> weight, bias;
  Func sum, staged, out(name);
  sum(x) = a(x) * weight + b(x) + bias;
  staged(x) = sum(x) * 2;
  out(x) = staged(x) + staged(x + 1);
  out.gpu_tile(x, xi, 32);
  sum.compute_root().gpu_tile(x, xi, 32);
  staged.compute_at(out, x).gpu_threads(x);
  return out;
}

Func identity() {
  Var x;
  Func f("identity");
  f(x) = x;
  return f;
}

TEST(Ptx, DoesNotDependOnWhatElseWasDefined) {
  const Target target("host-cuda-cuda_capability_80");
  const std::string first = blur().compile_to_ptx(target);
  EXPECT_THAT(first, HasSubstr(".target sm_80"));
  for (int round = 0; round < 4; round++) {
    // Stop where the next two generated names sort out of order.
    while (round % 2 == 1 && !Param<int>().name().ends_with("98")) {
    }
    EXPECT_EQ(blur().compile_to_ptx(target), first);
  }
}

TEST(Ptx, AssemblesForEveryGeneration) {
  for (const char *capability : {"75", "80", "86", "89", "90", "100", "120"}) {
    std::string ptx = blur().compile_to_ptx(Target(std::string("host-cuda-cuda_capability_") + capability));
    EXPECT_THAT(ptx, HasSubstr(std::string(".target sm_") + capability));
    EXPECT_TRUE(test::assemble_ptx(ptx).ok) << capability;
  }
}

TEST(Ptx, NeedsCuda) {
  EXPECT_THAT([] { blur().compile_to_ptx(get_host_target()); },
              ThrowsMessage<CompileError>(HasSubstr("needs a target with CUDA")));
}

TEST(Dump, WritesEachCompileToFilesOfItsOwn) {
  std::string folder = testing::TempDir() + "sylvite-dump-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  {
    Variable dump("SYLVITE_DUMP", folder + "/new");
    EXPECT_THAT(blur("blur").lowered_stmt(Target("host-cuda")), HasSubstr("blur"));
    blur("../blur").compile_to_ptx(Target("host-cuda"));
  }
  std::vector<std::string> extensions;
  for (const auto &file : std::filesystem::directory_iterator(folder + "/new")) {
    extensions.push_back(file.path().extension());
  }
  std::filesystem::remove_all(folder);
  EXPECT_THAT(extensions, testing::UnorderedElementsAre(".stmt", ".stmt", ".ptx"));
}

TEST(JitTarget, ComesFromTheEnvironment) {
  Variable halide("HL_JIT_TARGET", "host-strict_float");
  {
    Variable own("SYLVITE_JIT_TARGET", "");
    EXPECT_TRUE(get_jit_target_from_environment().has_feature(Target::StrictFloat));
  }
  {
    Variable own("SYLVITE_JIT_TARGET", "host-cuda");
    EXPECT_EQ(get_jit_target_from_environment(), Target("host-cuda-jit"));
  }
  Variable own("SYLVITE_JIT_TARGET", "host-cdua");
  EXPECT_THAT([] { identity().realize({1}); },
              ThrowsMessage<CompileError>(HasSubstr("SYLVITE_JIT_TARGET is not a target")));
}

TEST(JitTarget, TakesTheDevicesCapability) {
  sylvite_device_info_t device{};
  ASSERT_EQ(sylvite_get_device_info(nullptr, &device), 0);
  int capability = identity().compile_to_callable({}, Target("host-cuda")).target().get_cuda_capability_lower_bound();
  EXPECT_EQ(capability / 10, device.compute_capability / 10);
}

TEST(JitTarget, RefusesForeignOnes) {
  auto refusal = [](const char *text) { return ThrowsMessage<CompileError>(HasSubstr(text)); };
  EXPECT_THAT([] { identity().compile_jit(Target("host-opencl")); }, refusal("feature opencl is unsupported"));
  EXPECT_THAT([] { identity().compile_jit(Target("wasm-32-wasmrt")); },
              refusal("is unsupported: Sylvite compiles for"));
  EXPECT_THAT([] { identity().compile_jit(Target("host-cuda-cuda_capability_50")); }, refusal("sm_50 is unsupported"));
  Target other(Target::Linux, get_host_target().arch == Target::X86 ? Target::ARM : Target::X86, 64);
  EXPECT_THAT([&] { identity().compile_jit(other); }, refusal("is unsupported on this machine"));
}

} // namespace
} // namespace sylvite
