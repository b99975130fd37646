// Halide's names that the programs do not reach: the C interface, the utilities and the other back ends.
#include "Halide.h"
#include "HalideRuntimeCuda.h"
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
}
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

} // namespace
} // namespace sylvite::test
