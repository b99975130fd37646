// Calls the libraries that CMakeLists.txt makes from generators.cpp.
#include "blur.h"
#include "generation.h"
#include "layers.h"
#include "lookup.h"
#include "recent_generation.h"
#include "scalars.h"
#include "tensor_product.h"

#include "runtime/device/driver.h"
#include "sylvite/runtime/buffer.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <dlfcn.h>

#define DRIVER(function) reinterpret_cast<decltype(&(function))>(dlsym(runtime::driver().library, QUOTED(function)))
#define QUOTED(symbol) #symbol

namespace {
int (*registered_call)(void **) = nullptr;
const sylvite_filter_metadata_t *registered_metadata = nullptr;
} // namespace

void sylvite_register_argv_and_metadata(int (*call)(void **), const sylvite_filter_metadata_t *metadata,
                                        const char *const * /*extra_key_value_pairs*/) {
  registered_call = call;
  registered_metadata = metadata;
}

namespace sylvite {
namespace {

using Runtime::Buffer;
using testing::ExitedWithCode;
using testing::HasSubstr;

class GeneratedBlur : public testing::Test {
protected:
  GeneratedBlur() {
    image.for_each_element([&](int x, int y) { image(x, y) = x + 100 * y; });
    blurred.fill(7);
    context.user_context = &message;
    context.custom_error = [](void *text, const char *error) { *static_cast<std::string *>(text) += error; };
  }

  void expect_refusal(sylvite_buffer_t *input, int gain, int code, const std::string &text) {
    message.clear();
    EXPECT_EQ(blur_with_context(&context, input, gain, blurred), code);
    EXPECT_THAT(message, HasSubstr(text));
    EXPECT_EQ(message, sylvite_last_error());
    EXPECT_TRUE(blurred.all_equal(7));
  }

  Buffer<uint16_t> image{22, 9}, blurred{20, 9};
  sylvite_context_t context{};
  std::string message;
};

TEST_F(GeneratedBlur, RunsOnTheGpu) {
  ASSERT_EQ(blur(image, 2, blurred), 0);
  EXPECT_TRUE(blurred.device_dirty());
  blurred.for_each_element([&](int x, int y) { EXPECT_EQ(blurred(x, y), 6 * (x + 1 + 100 * y)); });
}

TEST_F(GeneratedBlur, AnswersABoundsQuery) {
  Buffer<uint16_t> query(nullptr, 0, 0);
  ASSERT_EQ(blur(query, 1, blurred), 0);
  EXPECT_EQ(query.width(), 22);
  EXPECT_EQ(query.height(), 9);
  EXPECT_TRUE(blurred.all_equal(7));
}

TEST_F(GeneratedBlur, NamesABadArgumentAndWritesNothing) {
  expect_refusal(Buffer<float>(22, 9), 1, sylvite_error_code_bad_type, "buffer image has type float32");
  expect_refusal(nullptr, 1, sylvite_error_code_buffer_argument_is_null, "buffer image is null");
  expect_refusal(Buffer<uint16_t>(22), 1, sylvite_error_code_bad_dimensions, "buffer image has 1 dimensions");
  expect_refusal(Buffer<uint16_t>(21, 9), 1, sylvite_error_code_access_out_of_bounds, "buffer image");
  expect_refusal(Buffer<uint16_t>(22, 22).transposed(0, 1), 1, sylvite_error_code_constraint_violated,
                 "image has stride 22");
  expect_refusal(image, 5, sylvite_error_code_param_too_large, "gain");
  expect_refusal(Buffer<uint16_t>(22, 1000), 1, sylvite_error_code_requirement_failed, "image is too tall");
  blurred.crop(0, 1, 8);
  expect_refusal(image, 1, sylvite_error_code_constraint_violated, "blurred has min 1");
}

TEST(Generated, PassesEveryKindOfScalar) {
  auto total = Buffer<double>::make_scalar();
  const int64_t large = int64_t{1} << 40;
  ASSERT_EQ(scalars(true, -3, 60000, large, 0.5F, 0.25, float16_t(0.125).to_bits(), nullptr, total), 0);
  EXPECT_EQ(total(), 1 - 3 + 60000 + static_cast<double>(large) + 0.875);
}

TEST(Generated, RegistersItselfWithItsMetadata) {
  EXPECT_EQ(registered_call, &scalars_argv);
  ASSERT_EQ(registered_metadata, scalars_metadata());
  EXPECT_STREQ(registered_metadata->name, "scalars");
  ASSERT_EQ(registered_metadata->num_arguments, 9);
  const sylvite_filter_argument_t &tiny = registered_metadata->arguments[1], &total = registered_metadata->arguments[8];
  EXPECT_STREQ(tiny.name, "int");
  EXPECT_EQ(tiny.kind, sylvite_argument_kind_input_scalar);
  EXPECT_EQ(tiny.type, sylvite_type_of<int8_t>());
  EXPECT_EQ(total.kind, sylvite_argument_kind_output_buffer);
  EXPECT_EQ(total.type, sylvite_type_of<double>());
}

TEST(Generated, TakesArraysTuplesAndAddedPortsInOrder) {
  Buffer<uint8_t> first(4), second(4);
  Buffer<int> offset(4), weighted_first(4), weighted_second(4), folded(4);
  Buffer<float> extra(4);
  auto count = Buffer<int>::make_scalar();
  first.fill(200);
  second.fill(9);
  offset.fill(50);
  offset(3) = 300;
  ASSERT_EQ(layers(first, second, 2, 3, offset, 4, 5, weighted_first, weighted_second, folded, extra, count), 0);
  EXPECT_TRUE(weighted_first.all_equal(400));
  EXPECT_TRUE(weighted_second.all_equal(27));
  EXPECT_EQ(folded(0), 200);
  EXPECT_EQ(folded(3), 300);
  EXPECT_TRUE(extra.all_equal(45));
  EXPECT_EQ(count(), 2);
}

bool lookup_is_right() {
  Buffer<int> output(16);
  output.set_min(-4);
  void *user_context = nullptr, *arguments[] = {static_cast<void *>(&user_context), output.raw_buffer()};
  bool is_right = lookup_argv(arguments) == 0;
  output.for_each_element([&](int x) { is_right = is_right && output(x) == (x + 4) * (x + 4); });
  return is_right;
}

TEST(Generated, ReadsAnEmbeddedBuffer) {
  EXPECT_TRUE(lookup_is_right());
}

class GeneratedOnAStream : public testing::Test {
protected:
  GeneratedOnAStream() {
    CUcontext primary = nullptr;
    EXPECT_EQ(DRIVER(cuDevicePrimaryCtxRetain)(&primary, 0), CUDA_SUCCESS);
    EXPECT_EQ(DRIVER(cuCtxPushCurrent)(primary), CUDA_SUCCESS);
    EXPECT_EQ(DRIVER(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
    EXPECT_EQ(lookup(nullptr, output), 0);
    output.fill(-1);
    EXPECT_EQ(output.copy_to_device(), 0);
  }

  ~GeneratedOnAStream() override {
    sylvite_set_stream_handler(nullptr);
    DRIVER(cuStreamDestroy)(stream);
    DRIVER(cuCtxPopCurrent)(nullptr);
  }

  /// Work on a stream that is being captured does not run. Nor may it upload the embedded Buffer again.
  template <class Call>
  void expect_captured(const Call &call) {
    CUgraph graph = nullptr;
    ASSERT_EQ(DRIVER(cuStreamBeginCapture)(stream, CU_STREAM_CAPTURE_MODE_RELAXED), CUDA_SUCCESS);
    EXPECT_EQ(call(), 0) << sylvite_last_error();
    ASSERT_EQ(DRIVER(cuStreamEndCapture)(stream, &graph), CUDA_SUCCESS);
    DRIVER(cuGraphDestroy)(graph);
    EXPECT_EQ(output(1), -1);
    EXPECT_EQ(call(), 0);
    EXPECT_EQ(output(1), 25);
  }

  CUstream stream = nullptr;
  Buffer<int> output{8};
};

TEST_F(GeneratedOnAStream, ThatTheContextNames) {
  sylvite_context_t context{};
  context.stream = stream;
  expect_captured([&] { return lookup_with_context(&context, output); });
}

TEST_F(GeneratedOnAStream, ThatTheUserContextLeadsTo) {
  sylvite_set_stream_handler([](void *user_context) -> void * { return *static_cast<CUstream *>(user_context); });
  expect_captured([&] { return lookup(static_cast<const void *>(&stream), output); });
}

/// The device is chosen once in a process, so each of these tests starts the program again.
class GeneratedOnOtherMachines : public testing::Test {
protected:
  GeneratedOnOtherMachines() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const char *device = std::getenv("SYLVITE_DEVICE");
    device_ = device ? device : "";
    setenv("SYLVITE_DEVICE", "sim", 1);
  }
  ~GeneratedOnOtherMachines() override { setenv("SYLVITE_DEVICE", device_.c_str(), 1); }

  static void hide_the_gpu() {
    unsetenv("SYLVITE_DEVICE");
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
  }

  /// With the generation that ran, 1 for the CPU, or the negated error code.
  [[noreturn]] static void exit_with_generation(int (*function)(sylvite_buffer_t *), const char *capability) {
    if (capability) {
      setenv("SYLVITE_SIM_CAPABILITY", capability, 1);
    } else {
      hide_the_gpu();
    }
    auto result = Buffer<int>::make_scalar();
    result() = 0;
    const int code = function(result);
    std::exit(std::abs(result()) - code);
  }

private:
  std::string device_;
};

TEST_F(GeneratedOnOtherMachines, TheNewestGenerationThatRunsIsChosen) {
  EXPECT_EXIT(exit_with_generation(generation, "90"), ExitedWithCode(90), "");
  EXPECT_EXIT(exit_with_generation(generation, "86"), ExitedWithCode(80), "");
  EXPECT_EXIT(exit_with_generation(generation, "75"), ExitedWithCode(1), "");
  EXPECT_EXIT(exit_with_generation(generation, nullptr), ExitedWithCode(1), "");
}

bool tensor_product_is_right() {
  Buffer<bfloat16_t> a(40, 70), b(40, 20);
  a.for_each_element([&](int k, int y) { a(k, y) = bfloat16_t(k == y % 40 ? 1.0f : 0.0f); });
  b.for_each_element([&](int k, int x) { b(k, x) = bfloat16_t(static_cast<float>(k - 3 * x)); });
  Buffer<float> c(20, 70);
  bool is_right = tensor_product(a, b, c) == 0;
  c.for_each_element([&](int x, int y) { is_right = is_right && c(x, y) == static_cast<float>(y % 40 - 3 * x); });
  return is_right;
}

// Code for sm_90a runs on no later GPU, which must take the sm_80 code.
TEST_F(GeneratedOnOtherMachines, TensorCoresOfEveryGeneration) {
  EXPECT_TRUE(tensor_product_is_right());
  for (const char *capability : {"80", "90", "120"}) {
    EXPECT_EXIT((setenv("SYLVITE_SIM_CAPABILITY", capability, 1), std::exit(tensor_product_is_right() ? 0 : 1)),
                ExitedWithCode(0), "")
        << capability;
  }
}

TEST_F(GeneratedOnOtherMachines, WithNoFitTheErrorSaysWhatIsMissing) {
  const ExitedWithCode failed(-sylvite_error_code_gpu_device_error);
  EXPECT_EXIT(exit_with_generation(recent_generation, "90"), failed,
              "recent_generation cannot run on this GPU .sm_90.*capability_100.*capability_120");
  EXPECT_EXIT(exit_with_generation(recent_generation, nullptr), failed, "needs a GPU.*NVIDIA driver");
}

TEST_F(GeneratedOnOtherMachines, TheCpuReadsTheEmbeddedBufferToo) {
  EXPECT_EXIT((hide_the_gpu(), std::exit(lookup_is_right() ? 0 : 1)), ExitedWithCode(0), "");
}

} // namespace
} // namespace sylvite
