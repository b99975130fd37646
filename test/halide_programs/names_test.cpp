// Halide's names that the programs do not reach: the C interface, the utilities and the other back ends.
#include "Halide.h"
#include "HalideRuntimeCuda.h"
#include "halide_trace_config.h"
#include "support/driver_calls.h"
#include "support/pipelines.h"

extern "C" {
// From write_library.cpp.
int scaled_differences(halide_buffer_t *input, int factor, halide_buffer_t *output);

HALIDE_EXPORT_SYMBOL int digits_1(int a) {
  return a;
}
HALIDE_EXPORT_SYMBOL int digits_3(int a, uint8_t b, float c) {
  return a * 100 + b * 10 + static_cast<int>(c);
}
HALIDE_EXPORT_SYMBOL int digits_4(int a, int b, int c, int16_t d) {
  return a * 1000 + b * 100 + c * 10 + d;
}
HALIDE_EXPORT_SYMBOL double digits_5(int a, int b, int c, int d, double e) {
  return a * 10000 + b * 1000 + c * 100 + d * 10 + e;
}
HALIDE_EXPORT_SYMBOL int number_in_context(Halide::JITUserContext *context);
}
HALIDE_DECLARE_EXTERN_STRUCT_TYPE(Numbered);
struct Numbered : Halide::JITUserContext {
  int number = 0;
};
int number_in_context(Halide::JITUserContext *context) {
  return static_cast<Numbered *>(context)->number;
}
HalideExtern_1(int, number_in_context, Halide::JITUserContext *);
HalideExtern_1(int, digits_1, int);
HalideExtern_3(int, digits_3, int, uint8_t, float);
HalideExtern_4(int, digits_4, int, int, int, int16_t);
HalideExtern_5(double, digits_5, int, int, int, int, double);

namespace sylvite::test {
namespace {

using HalideNames = PipelineTest;

TEST_F(HalideNames, ExternsTakeUpToFiveArguments) {
  f(x) = {digits_1(x), digits_3(x, cast<uint8_t>(2), 3.0f), digits_4(x, 2, 3, cast<int16_t>(4)),
          digits_5(x, 2, 3, 4, Expr(5.5))};
  const Realization results = f.realize({3}, cpu);
  EXPECT_TRUE(holds(results[0], [](int i, int) { return i; }));
  EXPECT_TRUE(holds(results[1], [](int i, int) { return i * 100 + 23; }));
  EXPECT_TRUE(holds(results[2], [](int i, int) { return i * 1000 + 234; }));
  EXPECT_TRUE(holds<double>(results[3], [](int i, int) { return i * 10000 + 2345.5; }));
}

TEST_F(HalideNames, AStaticLibraryComputesItsPipeline) {
  Buffer<int> input = samples({11}), output(10);
  ASSERT_EQ(scaled_differences(input.raw_buffer(), 3, output.raw_buffer()), 0);
  EXPECT_TRUE(holds(output, [](int i, int) { return 3 * (sample(i + 1) - sample(i)); }));
}

TEST_F(HalideNames, CodesHaveHalidesValues) {
  const std::pair<int, int> codes[] = {
      {halide_error_code_success, 0},
      {halide_error_code_generic_error, -1},
      {halide_error_code_explicit_bounds_too_small, -2},
      {halide_error_code_bad_type, -3},
      {halide_error_code_access_out_of_bounds, -4},
      {halide_error_code_constraint_violated, -8},
      {halide_error_code_param_too_small, -9},
      {halide_error_code_param_too_large, -10},
      {halide_error_code_out_of_memory, -11},
      {halide_error_code_buffer_argument_is_null, -12},
      {halide_error_code_device_malloc_failed, -16},
      {halide_error_code_requirement_failed, -27},
      {halide_error_code_host_is_null, -34},
      {halide_error_code_incompatible_device_interface, -42},
      {halide_error_code_bad_dimensions, -43},
      {halide_buffer_flag_host_dirty, 1},
      {halide_buffer_flag_device_dirty, 2},
      {halide_type_of<int8_t>().code, 0},
      {halide_type_of<bool>().code, 1},
      {halide_type_of<Halide::float16_t>().code, 2},
      {halide_type_of<void *>().code, 3},
      {halide_type_of<Halide::bfloat16_t>().code, 4},
  };
  for (const auto &[actual, expected] : codes) {
    EXPECT_EQ(actual, expected);
  }
}

TEST_F(HalideNames, ErrorsReachTheInstalledHandler) {
  std::string heard;
  const halide_error_handler_t previous =
      halide_set_error_handler([](void *text, const char *message) { *static_cast<std::string *>(text) = message; });
  halide_error(&heard, "out of tea");
  halide_set_error_handler(previous);
  EXPECT_EQ(heard, "out of tea");
}

TEST_F(HalideNames, ABareDescriptorMovesToTheDeviceAndBack) {
  int values[] = {5, 6, 7};
  halide_dimension_t shape(0, 3, 1);
  halide_buffer_t buffer{};
  buffer.host = reinterpret_cast<uint8_t *>(values);
  buffer.type = halide_type_of<int>();
  buffer.dimensions = 1;
  buffer.dim = &shape;
  buffer.set_host_dirty();
  ASSERT_EQ(halide_reuse_device_allocations(nullptr, true), 0);
  ASSERT_EQ(halide_copy_to_device(nullptr, &buffer, halide_cuda_device_interface()), 0);
  EXPECT_NE(halide_cuda_get_device_ptr(nullptr, &buffer), 0U);
  // Emptying the pool leaves a buffer's own memory alone.
  ASSERT_EQ(halide_reuse_device_allocations(nullptr, false), 0);
  Halide::Internal::JITSharedRuntime::release_all();
  values[1] = 0;
  buffer.set_device_dirty();
  ASSERT_EQ(halide_copy_to_host(nullptr, &buffer), 0);
  EXPECT_THAT(values, testing::ElementsAre(5, 6, 7));
  EXPECT_EQ(halide_device_free(nullptr, &buffer), 0);
  EXPECT_EQ(buffer.device, 0U);
}

TEST_F(HalideNames, TheUtilitiesAnswer) {
  using namespace Halide::Internal;
  EXPECT_EQ(reinterpret_bits<uint32_t>(1.0f), 0x3f800000U);
  EXPECT_EQ(get_llvm_version() / 10, 22);
  JITSharedRuntime::set_num_threads(3);
  EXPECT_EQ(JITSharedRuntime::get_num_threads(), 3);
  EXPECT_EQ(JITSharedRuntime::set_num_threads(0), 3);
  EXPECT_TRUE(Halide::exceptions_enabled());
}

TEST_F(HalideNames, OnlyCudaHasADevice) {
  EXPECT_EQ(Halide::get_default_device_api_for_target(cpu), DeviceAPI::Host);
  EXPECT_EQ(Halide::get_default_device_api_for_target(gpu), DeviceAPI::CUDA);
  EXPECT_EQ(Halide::get_device_interface_for_device_api(DeviceAPI::CUDA, cpu), nullptr);
  EXPECT_THAT(
      message_of<CompileError>([&] { Halide::get_device_interface_for_device_api(DeviceAPI::Metal, gpu, "blit"); }),
      HasSubstr("blit names a device that is unsupported"));
  EXPECT_TRUE(Halide::host_supports_target_device(gpu));
  EXPECT_FALSE(Halide::host_supports_target_device(cpu.with_feature(Target::OpenCL)));
}

TEST_F(HalideNames, OtherBackEndsCompileAndAreUnsupported) {
  const auto outcome = [&](const std::function<void(Func &)> &schedule, const Target &target) {
    return message_of<CompileError>([&] {
      Func producer = lambda(x, x);
      schedule(producer.compute_root());
      lambda(x, producer(x)).realize({8}, target);
    });
  };
  const auto plain = [](Func &) {};
  EXPECT_THAT(outcome(plain, Target(Target::WebAssemblyRuntime, Target::WebAssembly, 32)), HasSubstr("unsupported"));
  for (const Target::Feature feature : {Target::HVX, Target::Metal, Target::OpenCL, Target::Vulkan, Target::WebGPU}) {
    EXPECT_THAT(outcome(plain, cpu.with_feature(feature)),
                HasSubstr(Target::feature_to_name(feature) + " is unsupported"));
  }
  for (const MemoryType memory :
       {MemoryType::AMXTile, MemoryType::VTCM, MemoryType::LockedCache, MemoryType::GPUTexture}) {
    EXPECT_THAT(outcome([&](Func &func) { func.store_in(memory); }, gpu), HasSubstr("unsupported"));
  }
  EXPECT_THAT(outcome([](Func &func) { func.hexagon(); }, cpu), HasSubstr("unsupported"));
  EXPECT_THAT(outcome([&](Func &func) { func.gpu_blocks(x, DeviceAPI::Metal); }, gpu), HasSubstr("unsupported"));
}

TEST_F(HalideNames, MetadataChangesNoCode) {
  f(x, y) = in(x, y) + 1;
  const std::string before = f.lowered_stmt(cpu);
  f.set_estimate(x, 0, 10).set_estimates({{0, 20}, {0, 30}}).add_trace_tag("note");
  in.set_estimates({{0, 20}, {0, 30}}).dim(0).set_estimate(0, 40);
  EXPECT_EQ(f.lowered_stmt(cpu), before);
}

TEST_F(HalideNames, EachConciseCastWrapsOrSaturates) {
  using namespace Halide::ConciseCasts;
  constexpr int64_t value = -0x1'2345'6789;
  const Expr e = Param<int64_t>("value", value), huge = f64(e) * 1e20f;
  const std::pair<Expr, double> cases[] = {
      {i8(e), static_cast<int8_t>(value)},
      {u8(e), static_cast<uint8_t>(value)},
      {i16(e), static_cast<int16_t>(value)},
      {u16(e), static_cast<uint16_t>(value)},
      {i32(e), static_cast<int32_t>(value)},
      {u32(e), static_cast<uint32_t>(value)},
      {i64(e), value},
      {u64(e) >> 32, 0xffff'fffeU},
      {f32(e), static_cast<float>(value)},
      {f16(u16(e)), 39040},
      {bf16(u16(e)), 38912},
      {i8_sat(e), INT8_MIN},
      {u8_sat(-e), UINT8_MAX},
      {i16_sat(e), INT16_MIN},
      {u16_sat(-e), UINT16_MAX},
      {i32_sat(e), INT32_MIN},
      {u32_sat(-e), UINT32_MAX},
      {i64_sat(huge), -0x1p63},
      {u64_sat(huge), 0},
  };
  std::vector<Expr> values;
  for (const auto &[actual, expected] : cases) {
    values.push_back(f64(actual));
  }
  EXPECT_TRUE(holds<double>(lambda(x, mux(x, values)).realize({std::size(cases)}, cpu),
                            [&](int i, int) { return cases[i].second; }));
}

TEST_F(HalideNames, BuffersAreAsLenientAsHalides) {
  Buffer<int> plane(2, 2);
  plane.fill([] { return 7; });
  EXPECT_EQ(plane(1, 1, 0), 7);
  EXPECT_EQ(Buffer<int>::make_scalar().fill(6)(0), 6);
  EXPECT_FALSE(Buffer<bool>(2).fill([](int i) { return i == 1; })(0));
  Runtime::Buffer<int> &typed = *plane.get();
  const auto is_same = [&](Runtime::Buffer<const int> &fixed, Runtime::Buffer<void> &untyped) {
    return fixed.raw_buffer() == typed.raw_buffer() && untyped.raw_buffer() == typed.raw_buffer();
  };
  EXPECT_TRUE(is_same(typed, typed));

  static size_t asked;
  Runtime::Buffer<>::set_default_allocate_fn([](size_t bytes) { return std::malloc(asked = bytes); });
  const Runtime::Buffer<int> counted(1000);
  Runtime::Buffer<>::set_default_allocate_fn(nullptr);
  EXPECT_GE(asked, counted.size_in_bytes());
}

TEST_F(HalideNames, SmallPartsOfTheLanguageAnswer) {
  f(x, y) = x + 10 * y;
  EXPECT_TRUE(holds(lambda(_, y, f(_, y)).realize({3, 3}, cpu), [](int i, int j) { return i + 10 * j; }));
  EXPECT_EQ(f.split(x, xo, xi, 4).split_vars()[1].name(), "xo");
  EXPECT_TRUE(UInt(8) == halide_type_of<uint8_t>());
  EXPECT_NE(Func("f").name(), f.name());
  EXPECT_NE(Func("in").name(), in.name());
  EXPECT_EQ(Func("f").given_name(), "f");
  Expr (*const by_value)(Expr) = Halide::ConciseCasts::u8;
  g(x) = Halide::fast_integer_divide(cast<int16_t>(-100 * x), by_value(x + 1)) +
         Halide::fast_integer_modulo(cast<int16_t>(-100 * x), by_value(x + 1)) * cast<int16_t>(x + 1);
  EXPECT_TRUE(holds<int16_t>(g.realize({9}, cpu), [](int i, int) {
    const int quotient = static_cast<int>(std::floor(-100.0 * i / (i + 1)));
    return quotient + (-100 * i - quotient * (i + 1)) * (i + 1);
  }));
  h(x) = select(target_has_feature(Target::CUDA), 1, target_bits());
  EXPECT_TRUE(holds(h.realize({1}, cpu), [](int, int) { return 64; }));
  Halide::Trace::FuncConfig view;
  view.zoom = 2;
  EXPECT_THAT(view.to_trace_tag(), HasSubstr("zoom 2"));
}

TEST_F(HalideNames, TargetsKnowWhatFeaturesImply) {
  const Target wide("x86-64-linux-avx2"), cuda("x86-64-linux-sse41-cuda");
  EXPECT_TRUE(wide.with_implied_features().has_feature(Target::SSE41));
  EXPECT_EQ(wide.with_implied_features().without_implied_features(), wide);
  Target shared;
  ASSERT_TRUE(wide.get_runtime_compatible_target(cuda, shared));
  EXPECT_EQ(shared, Target("x86-64-linux-cuda"));
  EXPECT_FALSE(wide.get_runtime_compatible_target(Target("arm-64-linux"), shared));
}

TEST_F(HalideNames, PromisesCanBeChecked) {
  in.set(samples({14, 1}));
  f(x) = in(unsafe_promise_clamped(in(x, 0), 0, in.width() - 1), 0);
  const Target checking = cpu.with_feature(Target::CheckUnsafePromises);
  EXPECT_TRUE(holds(f.realize({14}, checking), [](int i, int) { return sample(sample(i)); }));
  in.get().as<int>()(3, 0) = 14;
  EXPECT_THAT(call_error(f, {14}, checking), HasSubstr("is broken: 14 is above 13"));
}

TEST_F(HalideNames, AReporterHearsOfErrorsAndWarnings) {
  struct Listener : Halide::CompileTimeErrorReporter {
    void warning(const char *message) override { heard += message; }
    void error(const char *message) override { throw std::domain_error(message); }
    std::string heard;
  } listener;
  Halide::set_custom_compile_time_error_reporter(&listener);
  f(x) = x;
  f.compile_jit(cpu.with_feature(Target::Debug));
  EXPECT_THAT(message_of<std::domain_error>([&] { f.unroll(x).compile_jit(cpu); }), HasSubstr("f.x"));
  Halide::set_custom_compile_time_error_reporter(nullptr);
  EXPECT_THAT(listener.heard, HasSubstr("debug logs nothing"));
}

TEST_F(HalideNames, HandlersRunParallelLoopsAndSeeTheContext) {
  f(x) = x + number_in_context(user_context_value());
  f.parallel(x);
  Numbered context;
  context.handlers.custom_do_par_for = [](JITUserContext *own, JITHandlers::Task task, int min, int extent,
                                          uint8_t *closure) {
    for (int index = min + extent - 1; index >= min; index--) {
      static_cast<Numbered *>(own)->number += 10;
      task(own, index, closure);
    }
    return 0;
  };
  EXPECT_TRUE(holds(f.realize(&context, {4}, cpu), [](int i, int) { return i + 10 * (4 - i); }));

  static std::atomic<int> tasks;
  tasks = 0;
  JITHandlers handlers;
  handlers.custom_do_task = [](JITUserContext *own, JITHandlers::Task task, int index, uint8_t *closure) {
    return ++tasks > 4 ? -5 : task(own, index, closure);
  };
  const JITHandlers previous = Halide::Internal::JITSharedRuntime::set_default_handlers(handlers);
  g(x) = x;
  EXPECT_TRUE(holds(g.parallel(x).realize({4}, cpu), [](int i, int) { return i; }));
  EXPECT_THAT(call_error(g, {4}, cpu), HasSubstr("returned -5"));
  Halide::Internal::JITSharedRuntime::set_default_handlers(previous);
}

TEST_F(HalideNames, HandlersGiveTheCudaContext) {
  static CUcontext primary;
  ASSERT_EQ(driver().cuDevicePrimaryCtxRetain(&primary, 0), CUDA_SUCCESS);
  Numbered context;
  context.handlers.custom_cuda_acquire_context = [](JITUserContext *own, void **given, bool) {
    *given = primary;
    static_cast<Numbered *>(own)->number += 101;
    return 0;
  };
  context.handlers.custom_cuda_release_context = [](JITUserContext *own) {
    static_cast<Numbered *>(own)->number--;
    return 0;
  };
  in.set(samples({8, 2}));
  ASSERT_EQ(in.get().copy_to_device(gpu, &context), 0);
  EXPECT_EQ(context.number, 100);
  f(x, y) = in(x, y);
  EXPECT_TRUE(holds(f.gpu_tile(x, y, xi, yi, 8, 2).realize(&context, {8, 2}, gpu), sample));
  EXPECT_GT(context.number, 100);
  EXPECT_EQ(context.number % 100, 0);
}

TEST_F(HalideNames, TheDeviceInterfaceCopiesAPart) {
  const halide_device_interface_t *cuda = halide_cuda_device_interface();
  int major = 0, minor = 0;
  ASSERT_EQ(cuda->compute_capability(nullptr, &major, &minor), 0);
  EXPECT_GE(major, 7);
  f(x, y) = x + 10 * y;
  Buffer<int> whole(8, 8), part(3, 2);
  f.gpu_tile(x, y, xi, yi, 4, 4).realize(whole, gpu);
  part.set_min(4, 5);
  ASSERT_EQ(cuda->buffer_copy(nullptr, whole.raw_buffer(), cuda, part.raw_buffer()), 0);
  cuda->device_release(nullptr, cuda);
  EXPECT_TRUE(part.has_device_allocation());
  EXPECT_TRUE(holds(part, [](int i, int j) { return i + 10 * j; }));
}

TEST_F(HalideNames, AThreadWaitsOnACondition) {
  struct Shared {
    halide_mutex mutex;
    halide_cond changed;
    int value;
  } shared{};
  halide_thread *thread = halide_spawn_thread(
      [](void *closure) {
        auto &own = *static_cast<Shared *>(closure);
        halide_mutex_lock(&own.mutex);
        own.value = 3;
        halide_cond_signal(&own.changed);
        halide_mutex_unlock(&own.mutex);
      },
      &shared);
  halide_mutex_lock(&shared.mutex);
  while (shared.value == 0) {
    halide_cond_wait(&shared.changed, &shared.mutex);
  }
  halide_mutex_unlock(&shared.mutex);
  halide_join_thread(thread);
  EXPECT_EQ(shared.value, 3);
}

TEST_F(HalideNames, AModuleHasItsNameAndKernels) {
  f(x) = x;
  const Halide::Module module = f.gpu_tile(x, xi, 8).compile_to_module({}, "count_up", gpu);
  EXPECT_EQ(module.name(), "count_up");
  const Buffer<uint8_t> ptx = module.get_device_code_buffer();
  EXPECT_THAT(std::string(ptx.begin(), ptx.end()), HasSubstr(".entry"));
  EXPECT_THAT(message_of<CompileError>([&] { module.compile({{OutputFileType::c_source, "/dev/null"}}); }),
              HasSubstr("unsupported"));
}

} // namespace
} // namespace sylvite::test
