// Makes each driver call of a cold pipeline fail in turn.
#include "runtime/harness.h"

#include <optional>
#include <tuple>

namespace sylvite::test {
namespace {

/// Lets one more call of the function succeed each time, until the pipeline gets through.
template <auto Member>
void fail_each_call(const char *function) {
  SCOPED_TRACE(function);
  for (int skipped = 0;; skipped++) {
    SCOPED_TRACE(skipped);
    ASSERT_EQ(sylvite_release_unused_device_allocations(nullptr), 0);
    const Spy<&Driver::cuMemFree> frees;
    const Spy<&Driver::cuModuleUnload> unloads;
    std::tuple<Spy<&Driver::cuMemAlloc>, Spy<&Driver::cuModuleLoadDataEx>> counted;
    // A function can have only one spy.
    std::optional<Spy<Member>> own;
    Spy<Member> *spy = nullptr;
    if constexpr (std::is_same_v<Spy<Member>, Spy<&Driver::cuMemAlloc>> ||
                  std::is_same_v<Spy<Member>, Spy<&Driver::cuModuleLoadDataEx>>) {
      spy = &std::get<Spy<Member>>(counted);
    } else {
      spy = &own.emplace();
    }

    bool reached = false;
    {
      const sylvite_context_t quiet = quiet_context();
      TestModule module;
      Buffer<int> in = ramp(100);
      Buffer<int> out(100);
      const auto pipeline = [&] {
        TRY(add_in_two_steps(module, in, out, 3));
        return out.copy_to_host(&quiet);
      };
      spy->fail_after(skipped, CUDA_ERROR_UNKNOWN);
      const int code = pipeline();
      reached = spy->calls() > skipped;
      spy->fail_after(-1 - spy->calls(), CUDA_SUCCESS);
      if (reached) {
        EXPECT_NE(code, 0);
        EXPECT_THAT(sylvite_last_error(), HasSubstr("CUDA_ERROR_UNKNOWN"));
      }
      EXPECT_EQ(current_context(), nullptr);
      EXPECT_TRUE(is_ramp(in, 0));
      ASSERT_EQ(pipeline(), 0) << sylvite_last_error();
      EXPECT_TRUE(is_ramp(out, 3));
    }
    ASSERT_EQ(sylvite_release_unused_device_allocations(nullptr), 0);
    EXPECT_EQ(std::get<0>(counted).successful_calls(), frees.successful_calls());
    EXPECT_EQ(std::get<1>(counted).successful_calls(), unloads.successful_calls());
    if (!reached) {
      EXPECT_GT(skipped, 0) << "the pipeline never calls it";
      return;
    }
  }
}

#define FAIL_EACH_CALL(function) fail_each_call<&Driver::function>(#function)

TEST(Faults, AreReportedLeakNothingAndPass) {
  FAIL_EACH_CALL(cuCtxGetCurrent);
  FAIL_EACH_CALL(cuCtxPushCurrent);
  FAIL_EACH_CALL(cuModuleLoadDataEx);
  FAIL_EACH_CALL(cuModuleGetFunction);
  FAIL_EACH_CALL(cuFuncGetAttribute);
  FAIL_EACH_CALL(cuMemAlloc);
  FAIL_EACH_CALL(cuMemcpyHtoDAsync);
  FAIL_EACH_CALL(cuMemcpyDtoHAsync);
  FAIL_EACH_CALL(cuStreamGetId);
  FAIL_EACH_CALL(cuStreamSynchronize);
  FAIL_EACH_CALL(cuLaunchKernel);
}

TEST(Faults, ANewContextRecoversFromAFailedQuery) {
  const TestContext context;
  const CurrentContext current(context.handle);
  TestModule module;
  Buffer<int> buffer = ramp(10);
  Spy<&Driver::cuDeviceGetAttribute> queries;
  queries.fail_after(3, CUDA_ERROR_UNKNOWN);
  EXPECT_TRUE(
      failed_with(add(module, buffer, buffer, 1), sylvite_error_code_gpu_device_error, "query the GPU's limits"));
  ASSERT_EQ(add(module, buffer, buffer, 1), 0);
  EXPECT_TRUE(is_ramp(buffer, 1));
}

} // namespace
} // namespace sylvite::test
