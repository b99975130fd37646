// The example pipelines' own harness, and their way through image files. CTest runs pipeline_bench for their values.
#include "generator/folder.h"
#include "pipelines/harness.h"
#include "sylvite/image_io.h"

namespace sylvite::apps::pipelines {
namespace {

using PipelinesTest = test::WithFolder;

TEST_F(PipelinesTest, TheCheckFindsOneWrongPixel) {
  Runtime::Buffer<uint16_t> image = test_pattern(UInt(16), {9, 4, 3});
  const Planes expected = to_planes(image);
  EXPECT_EQ(compare(blur_app(), image, expected), "");
  image(8, 3, 2)++;
  EXPECT_THAT(compare(blur_app(), image, expected), testing::HasSubstr("at (8, 3, 2)"));
}

TEST_F(PipelinesTest, FilteringAFileKeepsItsDepthAndAlpha) {
  Runtime::Buffer<uint8_t> image(5, 5, 2);
  image.fill([](int x, int y, int c) { return c == 1 ? x + 10 * y : x == 2 && y == 2 ? 90 : 0; });
  save_image(image, folder + "/in.png");
  filter_file(blur_app(), {}, get_host_target(), folder + "/in.png", folder + "/out.png");
  const Runtime::Buffer<uint8_t> blurred = load_image(folder + "/out.png");
  ASSERT_EQ(blurred.channels(), 2);
  blurred.for_each_element([&](int x, int y) {
    EXPECT_EQ(blurred(x, y, 0), std::abs(x - 2) <= 1 && std::abs(y - 2) <= 1 ? 10 : 0);
    EXPECT_EQ(blurred(x, y, 1), x + 10 * y);
  });
}

} // namespace
} // namespace sylvite::apps::pipelines
