// The checks of a call's buffer arguments.
#include "runtime/harness.h"

#include <random>
#include <set>

namespace sylvite::test {
namespace {

int check(sylvite_buffer_t *buffer, uint32_t flags = 0, int32_t *is_query = nullptr) {
  const sylvite_rt_argument argument{"pixels", sylvite_type_float, 32, 2, flags};
  int32_t ignored = 0;
  return run([&](sylvite_rt_call *call) {
    return sylvite_rt_check_buffers(call, &argument, &buffer, 1, is_query ? is_query : &ignored);
  });
}

/// The checks read no elements, so one is enough behind any shape.
int check_shape(sylvite_dimension_t x, sylvite_dimension_t y, uint32_t flags = 0) {
  float element = 0;
  sylvite_dimension_t shape[] = {x, y};
  sylvite_buffer_t buffer{0,     nullptr, reinterpret_cast<uint8_t *>(&element), 0, sylvite_type_of<float>(), 2,
                          shape, nullptr};
  return check(&buffer, flags);
}

int check_overlap(Buffer<> in, Buffer<> out, bool pointwise = false, uint32_t first_flags = 0) {
  const sylvite_rt_argument arguments[] = {{"a", 0, 0, 0, first_flags}, {"b", 0, 0, 0, sylvite_rt_argument_output}};
  sylvite_buffer_t *const buffers[] = {in, out};
  const uint8_t may_alias[] = {0, 0, 1, 0};
  return run([&](sylvite_rt_call *call) {
    return sylvite_rt_check_overlap(call, arguments, buffers, 2, pointwise ? may_alias : nullptr);
  });
}

TEST(Arguments, MustBeOfTheRightKind) {
  EXPECT_TRUE(failed_with(check(nullptr), sylvite_error_code_buffer_argument_is_null, "Input buffer pixels is null"));
  EXPECT_TRUE(failed_with(check(Buffer<bfloat16_t>(2, 2), sylvite_rt_argument_output), sylvite_error_code_bad_type,
                          "Output buffer pixels has type bfloat16, but the pipeline needs float32"));
  EXPECT_TRUE(failed_with(check(Buffer<float>(2, 2, 2)), sylvite_error_code_bad_dimensions,
                          "pixels has 3 dimensions, but the pipeline needs 2"));
}

TEST(Arguments, ABufferWithoutMemoryIsABoundsQuery) {
  int32_t is_query = -1;
  EXPECT_EQ(check(Buffer<float>(0, 5), 0, &is_query), 0);
  EXPECT_EQ(is_query, 0);
  EXPECT_EQ(check(Buffer<float>(nullptr, 0, 0), 0, &is_query), 0);
  EXPECT_EQ(is_query, 1);
}

TEST(Arguments, SizesMustFit32BitsUnlessBuffersAreLarge) {
  EXPECT_TRUE(failed_with(check_shape({0, 4, 1}, {0, -1, 4}), sylvite_error_code_buffer_extents_negative,
                          "pixels has a negative extent, -1, in dimension 1"));
  EXPECT_TRUE(failed_with(check_shape({INT32_MAX, 4, 1}, {0, 1, 4}), sylvite_error_code_buffer_extents_too_large,
                          "do not fit 32 bits"));
  EXPECT_EQ(check_shape({0, (1 << 29) - 1, 1}, {0, 1, INT32_MAX}), 0);
  EXPECT_TRUE(failed_with(check_shape({0, 1 << 29, 1}, {0, 1, 0}), sylvite_error_code_buffer_allocation_too_large,
                          "pixels spans 2147483648 bytes, but the limit is 2147483647. Add large_buffers"));
  EXPECT_TRUE(failed_with(check_shape({0, 1, 1}, {0, 3, -(1 << 28)}), sylvite_error_code_buffer_allocation_too_large,
                          "spans 2147483652 bytes"));
  EXPECT_TRUE(failed_with(check_shape({0, 65536, 1}, {0, 65536, 0}), sylvite_error_code_buffer_extents_too_large,
                          "has 4294967296 elements"));
  EXPECT_EQ(check_shape({0, 65536, 1}, {0, 65536, 65536}, sylvite_rt_argument_large), 0);
}

TEST(Overlap, IsRefusedUnlessProvedSafeAndExact) {
  constexpr int overlap = sylvite_error_code_buffers_overlap;
  const Buffer<int> image(8, 8);
  EXPECT_TRUE(failed_with(check_overlap(image, image), overlap,
                          "b overlaps input buffer a, and this pipeline cannot run in place"));
  EXPECT_EQ(check_overlap(image, image, true), 0);
  EXPECT_EQ(check_overlap(image, image.cropped({{1, 3}, {2, 2}}), true), 0);
  EXPECT_TRUE(failed_with(check_overlap(image, image.translated(0, 1), true), overlap, "not element for element"));
  EXPECT_TRUE(failed_with(check_overlap(image, image.transposed(0, 1), true), overlap, "not element for element"));
  EXPECT_TRUE(failed_with(check_overlap(image, image, false, sylvite_rt_argument_output), overlap,
                          "a overlaps output buffer b"));
  int element = 0;
  EXPECT_TRUE(failed_with(check_overlap(image, Buffer<int>(&element, {sylvite_dimension_t(0, 2, 0)})), overlap,
                          "b has stride 0 in dimension 0"));
}

TEST(Overlap, IsSeenInDeviceMemory) {
  Buffer<int> first(nullptr, 8);
  Buffer<int> second(nullptr, 8);
  ASSERT_EQ(first.device_wrap_native(nullptr, 4096), 0);
  ASSERT_EQ(second.device_wrap_native(nullptr, 4096 + 28), 0);
  EXPECT_TRUE(
      failed_with(check_overlap(first, second), sylvite_error_code_buffers_overlap, "b overlaps input buffer a"));
  EXPECT_EQ(check_overlap(first, second.cropped(0, 1, 7)), 0);
}

TEST(Overlap, AgreesWithListingEveryByte) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): the same cases every time.
  const auto between = [&](int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); };
  uint8_t memory[2048];
  const auto random_view = [&](std::set<const uint8_t *> &bytes) {
    std::vector<sylvite_dimension_t> shape(between(0, 3));
    for (sylvite_dimension_t &dimension : shape) {
      dimension = {0, between(0, 4), between(1, 20) * (between(0, 1) * 2 - 1)};
    }
    const Buffer<> view(sylvite_type_t(sylvite_type_uint, 8 << between(0, 2)), memory + between(1000, 1040), shape);
    view.for_each_element([&](const int *position) {
      for (int i = 0; i < view.type().bytes(); i++) {
        bytes.insert(view.raw_buffer()->address_of(position) + i);
      }
    });
    return view;
  };
  int refused = 0;
  for (int i = 0; i < 3000; i++) {
    std::set<const uint8_t *> first;
    std::set<const uint8_t *> second;
    const Buffer<> a = random_view(first);
    const Buffer<> b = random_view(second);
    first.merge(second);
    ASSERT_EQ(check_overlap(a, b) != 0, !second.empty()) << "case " << i;
    refused += !second.empty();
  }
  EXPECT_GT(refused, 200);
}

} // namespace
} // namespace sylvite::test
