#include "runtime/harness.h"

namespace sylvite::test {
namespace {

constexpr const char *ptx = R"(
.version 7.0
.target sm_75
.address_size 64

.visible .global .align 8 .u64 counter;
.extern .shared .align 16 .b8 dynamic[];

.visible .entry add_amount(.param .u64 in, .param .u64 out, .param .u32 count, .param .u32 amount) {
  .reg .pred %p<2>;
  .reg .b32 %r<8>;
  .reg .b64 %rd<4>;
  mov.u32 %r1, %ctaid.x;
  mov.u32 %r2, %ntid.x;
  mov.u32 %r3, %tid.x;
  mad.lo.s32 %r4, %r1, %r2, %r3;
  ld.param.u32 %r5, [count];
  setp.ge.s32 %p1, %r4, %r5;
  @%p1 bra DONE;
  ld.param.u64 %rd1, [in];
  ld.param.u64 %rd2, [out];
  ld.param.u32 %r6, [amount];
  mul.wide.s32 %rd3, %r4, 4;
  add.s64 %rd1, %rd1, %rd3;
  add.s64 %rd2, %rd2, %rd3;
  ld.global.u32 %r7, [%rd1];
  add.s32 %r7, %r7, %r6;
  st.global.u32 [%rd2], %r7;
DONE:
  ret;
}

.visible .entry through_shared(.param .u64 out, .param .u32 offset) {
  .reg .b32 %r<5>;
  .reg .b64 %rd<2>;
  ld.param.u64 %rd1, [out];
  ld.param.u32 %r1, [offset];
  mov.u32 %r2, dynamic;
  add.s32 %r2, %r2, %r1;
  mov.u32 %r3, 77;
  st.volatile.shared.u32 [%r2], %r3;
  ld.volatile.shared.u32 %r4, [%r2];
  st.global.u32 [%rd1], %r4;
  ret;
}

.visible .entry count_slowly(.param .u64 out, .param .u32 turns) {
  .reg .pred %p<2>;
  .reg .b32 %r<4>;
  .reg .b64 %rd<3>;
  ld.param.u64 %rd1, [out];
  ld.param.u32 %r1, [turns];
  mov.u32 %r2, %tid.x;
  mul.wide.s32 %rd2, %r2, 4;
  add.s64 %rd1, %rd1, %rd2;
  mov.u32 %r3, 0;
  st.volatile.global.u32 [%rd1], %r3;
AGAIN:
  ld.volatile.global.u32 %r3, [%rd1];
  add.s32 %r3, %r3, 1;
  st.volatile.global.u32 [%rd1], %r3;
  setp.lt.s32 %p1, %r3, %r1;
  @%p1 bra AGAIN;
  ret;
}
)";

constexpr sylvite_rt_ptx test_versions[] = {{ptx, 75, 0}};
constexpr sylvite_rt_kernel test_kernels[] = {{"add_amount", "It computes sum."},
                                              {"through_shared", "It computes f, with tile in GPUShared."},
                                              {"count_slowly", nullptr}};

int check_arguments(sylvite_rt_call *call, sylvite_buffer_t *in, sylvite_buffer_t *out) {
  constexpr sylvite_rt_argument arguments[] = {{"in", sylvite_type_int, 32, 1, 0},
                                               {"out", sylvite_type_int, 32, 1, sylvite_rt_argument_output}};
  constexpr uint8_t may_alias[] = {0, 0, 1, 0};
  sylvite_buffer_t *const buffers[] = {in, out};
  int32_t is_query = 0;
  TRY(sylvite_rt_check_buffers(call, arguments, buffers, 2, &is_query));
  return sylvite_rt_check_overlap(call, arguments, buffers, 2, may_alias);
}

int add_on_device(sylvite_rt_call *call, sylvite_rt_module &module, sylvite_buffer_t *in, sylvite_buffer_t *out,
                  int amount, bool two_steps) {
  TRY(check_arguments(call, in, out));
  TRY(sylvite_rt_load_module(call, &module));
  const int count = out->dim[0].extent;
  uint64_t source = 0;
  uint64_t destination = 0;
  // The output comes first, which is the harder order for a call in place.
  TRY(sylvite_rt_device_address(call, out, "out", sylvite_rt_overwrite, &destination));
  TRY(sylvite_rt_device_address(call, in, "in", sylvite_rt_read, &source));
  if (!two_steps) {
    return launch_add(call, module, source, destination, count, amount);
  }
  uint64_t middle = 0;
  TRY(sylvite_rt_device_malloc(call, "middle", count * sizeof(int), &middle));
  TRY(launch_add(call, module, source, middle, count, amount - 1));
  TRY(launch_add(call, module, middle, destination, count, 1));
  sylvite_rt_device_free(call, middle);
  return 0;
}

testing::AssertionResult matches(int code, const std::string &message, int expected, const std::string &text) {
  if (code == expected && message.find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "code " << code << ": " << message;
}

} // namespace

sylvite_context_t quiet_context(CUstream stream) {
  sylvite_context_t context{};
  context.stream = stream;
  context.custom_error = [](void *, const char *) {};
  return context;
}

int run(const std::function<int(sylvite_rt_call *)> &body, const sylvite_context_t *context) {
  const sylvite_context_t quiet = quiet_context();
  sylvite_rt_call call;
  sylvite_rt_begin(&call, context ? context : &quiet);
  return sylvite_rt_end(&call, body(&call));
}

testing::AssertionResult failed_with(int code, int expected, const std::string &text) {
  return matches(code, sylvite_last_error(), expected, text);
}

testing::AssertionResult throws(const std::function<void()> &function, int expected, const std::string &text) {
  try {
    function();
  } catch (const RuntimeError &error) {
    return matches(error.code(), error.what(), expected, text);
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

TestModule::TestModule() : sylvite_rt_module{test_versions, test_kernels, 1, std::size(test_kernels), nullptr} {}

int launch_add(sylvite_rt_call *call, sylvite_rt_module &module, uint64_t in, uint64_t out, int count, int amount) {
  void *arguments[] = {&in, &out, &count, &amount};
  return sylvite_rt_launch(call, &module, add_kernel, (count + 63) / 64, 1, 1, 64, 1, 1, 0, arguments);
}

int add(sylvite_rt_module &module, sylvite_buffer_t *in, sylvite_buffer_t *out, int amount,
        const sylvite_context_t *context) {
  return run([&](sylvite_rt_call *call) { return add_on_device(call, module, in, out, amount, false); }, context);
}

int add_in_two_steps(sylvite_rt_module &module, sylvite_buffer_t *in, sylvite_buffer_t *out, int amount,
                     const sylvite_context_t *context) {
  return run([&](sylvite_rt_call *call) { return add_on_device(call, module, in, out, amount, true); }, context);
}

int add_on_host(sylvite_buffer_t *in, sylvite_buffer_t *out, int amount) {
  return run([&](sylvite_rt_call *call) {
    TRY(check_arguments(call, in, out));
    void *source = nullptr;
    void *destination = nullptr;
    TRY(sylvite_rt_host_address(call, out, "out", sylvite_rt_overwrite, &destination));
    TRY(sylvite_rt_host_address(call, in, "in", sylvite_rt_read, &source));
    for (int i = 0; i < out->dim[0].extent; i++) {
      static_cast<int *>(destination)[i] = static_cast<int *>(source)[i] + amount;
    }
    return 0;
  });
}

Buffer<int> ramp(int count) {
  Buffer<int> buffer(count);
  buffer.fill([](int x) { return x; });
  return buffer;
}

testing::AssertionResult is_ramp(const Buffer<const int> &buffer, int offset) {
  for (const int x : buffer.dim(0)) {
    if (buffer(x) != x + offset) {
      return testing::AssertionFailure() << "element " << x << " is " << buffer(x) << ", not " << x + offset;
    }
  }
  return testing::AssertionSuccess();
}

TestContext::TestContext() {
  // cuCtxCreate's newest form differs between CUDA versions, and every driver still has this one.
  const auto create =
      reinterpret_cast<CUresult (*)(CUcontext *, unsigned, CUdevice)>(dlsym(driver().library, "cuCtxCreate_v2"));
  EXPECT_EQ(create(&handle, 0, 0), CUDA_SUCCESS);
  EXPECT_EQ(driver().cuCtxPopCurrent(&handle), CUDA_SUCCESS);
}

TestContext::~TestContext() {
  EXPECT_EQ(DRIVER_FUNCTION(cuCtxDestroy)(handle), CUDA_SUCCESS);
}

CurrentContext::CurrentContext(CUcontext context) {
  if (!context) {
    EXPECT_EQ(driver().cuDevicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
  }
  EXPECT_EQ(driver().cuCtxPushCurrent(context), CUDA_SUCCESS);
}

CurrentContext::~CurrentContext() {
  CUcontext popped = nullptr;
  EXPECT_EQ(driver().cuCtxPopCurrent(&popped), CUDA_SUCCESS);
}

CUcontext current_context() {
  CUcontext context = nullptr;
  EXPECT_EQ(driver().cuCtxGetCurrent(&context), CUDA_SUCCESS);
  return context;
}

TestStream::TestStream() {
  EXPECT_EQ(DRIVER_FUNCTION(cuStreamCreate)(&handle, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  context = quiet_context(handle);
}

TestStream::~TestStream() {
  EXPECT_EQ(DRIVER_FUNCTION(cuStreamDestroy)(handle), CUDA_SUCCESS);
}

} // namespace sylvite::test
