// Runtime::Buffer on the host.
#include "runtime/harness.h"

#include <cstdlib>

namespace sylvite::test {
namespace {

Buffer<int> grid(int width, int height) {
  Buffer<int> buffer(width, height);
  buffer.fill([](int x, int y) { return x + 100 * y; });
  return buffer;
}

std::vector<int> strides(const Runtime::BufferBase &buffer) {
  std::vector<int> result(buffer.dimensions());
  for (int d = 0; d < buffer.dimensions(); d++) {
    result[d] = buffer.stride(d);
  }
  return result;
}

using testing::ElementsAre;

TEST(Buffer, AllocatesDenseAlignedMemory) {
  const Buffer<float> buffer(5, 4, 3);
  EXPECT_THAT(strides(buffer), ElementsAre(1, 5, 20));
  EXPECT_EQ(buffer.size_in_bytes(), 240);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % 128, 0);
  EXPECT_EQ(buffer.end() - buffer.begin(), 60);
  EXPECT_TRUE(buffer.owns_host_memory());
  EXPECT_THAT(strides(Buffer<uint8_t>::make_interleaved(5, 4, 3)), ElementsAre(3, 15, 1));
  EXPECT_THAT(strides(Buffer<int>({2, 3, 4}, {1, 2, 0})), ElementsAre(12, 1, 3));
  EXPECT_EQ(Buffer<>(sylvite_type_of<float16_t>(), 7, size_t{2}).size_in_bytes(), 28);
}

TEST(Buffer, MayBeEmptyOrScalarOrAQuery) {
  Buffer<int> empty(0, 5);
  EXPECT_FALSE(empty.is_bounds_query());
  EXPECT_EQ(empty.size_in_bytes(), 0);
  empty.for_each_element([](int, int) { ADD_FAILURE(); }).for_each_value([](int) { ADD_FAILURE(); });

  EXPECT_EQ(Buffer<double>::make_scalar().fill(2.5)(), 2.5);

  Buffer<int> query(nullptr, 0, 0);
  EXPECT_TRUE(query.is_bounds_query());
  EXPECT_TRUE(throws([&] { query(0, 0) = 1; }, sylvite_error_code_host_is_null, "has no memory"));
  query.raw_buffer()->dim[0] = {-2, 4, 1};
  query.raw_buffer()->dim[1] = {7, 3, 4};
  query.allocate();
  EXPECT_EQ(query.fill(9)(1, 9), 9);
}

TEST(Buffer, WrapsArraysPointersAndDescriptors) {
  int array[2][3] = {{1, 2, 3}, {4, 5, 6}};
  Buffer<int> wrapped(array);
  EXPECT_EQ(wrapped.width(), 3);
  EXPECT_EQ(wrapped(0, 1), 4);
  EXPECT_FALSE(wrapped.owns_host_memory());

  const Buffer<const int> reversed(&array[1][2], {sylvite_dimension_t(10, 6, -1)});
  EXPECT_EQ(reversed(11), 5);
  EXPECT_EQ(reversed.begin(), &array[0][0]);
  EXPECT_EQ(reversed.copy()(15), 1);

  Buffer<int> shared;
  {
    Buffer<int> owner = grid(3, 3);
    shared = Buffer<int>(*owner.raw_buffer());
  }
  EXPECT_EQ(shared(2, 2), 202);
}

TEST(Buffer, FreesItsMemoryWithTheLastView) {
  static int live = 0;
  Buffer<int> buffer(nullptr, 8, 8);
  buffer.allocate([](size_t bytes) { return live++, std::malloc(bytes); },
                  [](void *block) { live--, std::free(block); });
  Buffer<int> row = buffer.sliced(1, 3);
  buffer.reset();
  EXPECT_EQ(live, 1);
  row = Buffer<int>(1);
  EXPECT_EQ(live, 0);
}

TEST(Buffer, KeepsManyDimensionsThroughCopiesAndMoves) {
  Buffer<int> buffer(2, 2, 2, 2, 2, 2);
  buffer.fill([](const int *position) { return position[0] + 10 * position[5]; });
  Buffer<int> copy = buffer;
  buffer = std::move(copy);
  EXPECT_EQ(buffer(1, 0, 0, 0, 0, 1), 11);
  EXPECT_EQ(buffer.sliced(5, 1).sliced(4).sliced(3)(1, 0, 0), 11);
}

TEST(Buffer, ViewsShareMemory) {
  Buffer<int> buffer = grid(8, 6);
  Buffer<int> crop = buffer.cropped({{2, 3}, {1, 4}});
  EXPECT_EQ(crop(2, 1), 102);
  EXPECT_TRUE(crop.contains(4, 4) && !crop.contains(5, 4));
  EXPECT_EQ(crop.translated({10, 20})(12, 21), 102);
  EXPECT_EQ(crop.transposed(0, 1)(1, 2), 102);
  EXPECT_EQ(crop.sliced(0, 3)(2), 203);
  EXPECT_EQ(crop.embedded(1, 9)(3, 9, 2), 203);
  crop.set_min(0, 0);
  crop.fill(-1);
  buffer.for_each_element(
      [&](int x, int y) { EXPECT_EQ(buffer(x, y), x >= 2 && x < 5 && y >= 1 && y < 5 ? -1 : x + 100 * y); });
  EXPECT_THAT(strides(Buffer<int>(2, 3, 4).transposed({2, 0, 1})), ElementsAre(6, 1, 2));
}

TEST(Buffer, CopiesAreDeepAndKeepBoundsAndOrder) {
  Buffer<int> buffer = grid(8, 6);
  const Buffer<int> copy = buffer.cropped(0, 2, 3).transposed(0, 1).copy();
  buffer.fill(0);
  EXPECT_THAT(strides(copy), ElementsAre(3, 1));
  EXPECT_EQ(copy(5, 4), 504);
  EXPECT_THAT(strides(copy.copy_to_planar()), ElementsAre(1, 6));
  EXPECT_THAT(strides(Buffer<float>::make_with_shape_of(copy)), ElementsAre(3, 1));

  buffer.copy_from(grid(4, 4).translated(0, 6));
  EXPECT_EQ(buffer(7, 3), 301);
  EXPECT_EQ(buffer(5, 3) + buffer(7, 4), 0);

  Buffer<int> line = ramp(100);
  line.copy_from(line.translated(0, 1));
  EXPECT_TRUE(is_ramp(line.cropped(0, 1, 99), -1));
}

TEST(Buffer, VisitsValuesOfBuffersWithDifferentLayouts) {
  Buffer<float> sum({5, 4}, {1, 0});
  sum.for_each_value([](float &out, int a, int b) { out = static_cast<float>(a + b); }, grid(5, 4),
                     grid(9, 4).cropped(0, 0, 5));
  sum.for_each_element([&](int x, int y) { EXPECT_EQ(sum(x, y), 2 * (x + 100 * y)); });
  EXPECT_FALSE(sum.all_equal(0));
  EXPECT_TRUE(sum.for_each_value([](auto &value) { value = 3; }).all_equal(3));
  int columns = 0;
  sum.for_each_element([&](int) { columns++; });
  EXPECT_EQ(columns, 5);
}

TEST(Buffer, ChecksConversions) {
  static_assert(std::is_convertible_v<Buffer<int, 2>, Buffer<const void>>);
  static_assert(!std::is_convertible_v<Buffer<const int>, Buffer<int>> &&
                !std::is_convertible_v<Buffer<int>, Buffer<float>>);
  Buffer<> erased = grid(2, 2);
  EXPECT_EQ((erased.as<const int, 2>()(1, 1)), 101);
  EXPECT_FALSE(Buffer<float>::can_convert_from(erased));
  EXPECT_TRUE(throws([&] { erased.as<float>(); }, sylvite_error_code_bad_type,
                     "of int32 cannot be used as a buffer of float32"));
  EXPECT_TRUE(throws([&] { Buffer<int, 3>{erased}; }, sylvite_error_code_bad_dimensions,
                     "of 2 dimensions cannot be used as one of 3"));
}

TEST(Buffer, RefusesMisuseAndStaysUnchanged) {
  Buffer<int> buffer = grid(4, 4);
  EXPECT_TRUE(throws([&] { buffer.crop({{1, 2}, {2, 3}}); }, sylvite_error_code_access_out_of_bounds,
                     "Cannot crop dimension 1 to min 2 and extent 3"));
  EXPECT_TRUE(
      throws([&] { buffer.slice(0, 4); }, sylvite_error_code_access_out_of_bounds, "Cannot slice dimension 0 at 4"));
  EXPECT_TRUE(throws([&] { buffer.dim(2); }, sylvite_error_code_bad_dimensions, "no dimension 2"));
  EXPECT_TRUE(throws([&] { buffer.transpose({0, 0}); }, sylvite_error_code_bad_dimensions,
                     "each of the buffer's 2 dimensions once"));
  EXPECT_TRUE(
      throws([&] { buffer.translate(0, INT32_MAX); }, sylvite_error_code_buffer_extents_too_large, "past 32 bits"));
  EXPECT_TRUE(throws([&] { buffer.for_each_value([](int, int) {}, grid(4, 5)); },
                     sylvite_error_code_access_out_of_bounds, "different bounds"));
  EXPECT_TRUE(throws([&] { buffer.for_each_element([](int, int, int) {}); }, sylvite_error_code_bad_dimensions,
                     "takes 3 coordinates"));
  EXPECT_EQ(buffer.width() * buffer.height(), 16);
  EXPECT_EQ(buffer(0, 3), 300);

  EXPECT_TRUE(throws([] { Buffer<int>(3, -1); }, sylvite_error_code_buffer_extents_negative,
                     "negative extent, -1, in dimension 1"));
  EXPECT_TRUE(throws([] { Buffer<uint8_t>(65536, 65536, 2); }, sylvite_error_code_buffer_allocation_too_large,
                     "stride of 4294967296"));
}

} // namespace
} // namespace sylvite::test
