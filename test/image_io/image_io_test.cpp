// Image files: round trips, files that libpng itself wrote, conversions, and what is refused.
#include <png.h>

#include "generator/folder.h"
#include "lang/lang_test.h"
#include "sylvite/compat/halide_image_io.h"

namespace sylvite::test {
namespace {

class ImageIoTest : public WithFolder {
protected:
  std::string path(const std::string &name) const { return folder + "/" + name; }
  void write(const std::string &name, const std::string &bytes) const { std::ofstream(path(name)) << bytes; }

  /// Writes a PNG whose rows are all `row`, in the file's own packing. A palette has a half-transparent first colour.
  void write_png(const std::string &name, int width, int depth, int colour_type, std::vector<png_byte> row) const {
    FILE *file = std::fopen(path(name).c_str(), "wb");
    ASSERT_NE(file, nullptr);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    png_set_IHDR(png, info, width, 3, depth, colour_type, PNG_INTERLACE_ADAM7, 0, 0);
    if (colour_type == PNG_COLOR_TYPE_PALETTE) {
      const png_color palette[] = {{10, 20, 30}, {40, 50, 60}};
      const png_byte alpha = 128;
      png_set_PLTE(png, info, palette, 2);
      png_set_tRNS(png, info, &alpha, 1, nullptr);
    }
    png_write_info(png, info);
    png_bytep rows[] = {row.data(), row.data(), row.data()};
    png_write_image(png, rows);
    png_write_end(png, nullptr);
    png_destroy_write_struct(&png, &info);
    std::fclose(file);
  }

  template <class T>
  static Runtime::Buffer<T> ramp(int channels, int step) {
    Runtime::Buffer<T> image(19, 11, channels);
    return image.fill([&](int x, int y, int c) { return static_cast<T>((x * 2 + y * 3 + c * 40) * step); });
  }

  template <class T>
  void expect_round_trip(const std::string &name, const Runtime::Buffer<T> &image, int tolerance) const {
    save_image(image, path(name));
    const Runtime::Buffer<T, 3> loaded = load_image(path(name));
    ASSERT_THAT((std::vector{loaded.width(), loaded.height(), loaded.channels()}),
                ElementsAre(image.width(), image.height(), image.channels()));
    loaded.for_each_element([&](int x, int y, int c) {
      ASSERT_NEAR(loaded(x, y, c), image(x + image.min(0), y + image.min(1), c), tolerance) << name;
    });
  }
};

TEST_F(ImageIoTest, PngKeepsEveryBit) {
  for (int channels = 1; channels <= 4; channels++) {
    expect_round_trip("narrow.png", ramp<uint8_t>(channels, 1), 0);
    expect_round_trip("deep.PNG", ramp<uint16_t>(channels, 301), 0);
  }
  expect_round_trip("view.png", ramp<uint8_t>(3, 1).copy_to_interleaved().cropped(0, 4, 9).translated(1, -5), 0);
}

TEST_F(ImageIoTest, JpegKeepsASmoothImageNearly) {
  expect_round_trip("grey.jpg", ramp<uint8_t>(1, 1), 2);
  expect_round_trip("colour.jpeg", ramp<uint8_t>(3, 1), 4);
  EXPECT_EQ(read_image(path("grey.jpg")).dimensions(), 2);
}

TEST_F(ImageIoTest, ReadsPalettesPackedGreyAndBigEndianWords) {
  write_png("palette.png", 2, 1, PNG_COLOR_TYPE_PALETTE, {0b01000000});
  const Buffer<uint8_t> colours = load_image(path("palette.png"));
  ASSERT_EQ(colours.channels(), 4);
  EXPECT_THAT((std::vector<int>{colours(0, 2, 0), colours(0, 2, 3), colours(1, 1, 2), colours(1, 1, 3)}),
              ElementsAre(10, 128, 60, 255));

  write_png("packed.png", 4, 2, PNG_COLOR_TYPE_GRAY, {0b00011011});
  const Buffer<uint8_t, 2> grey = load_image(path("packed.png"));
  EXPECT_THAT((std::vector<int>{grey(0, 0), grey(1, 1), grey(2, 2), grey(3, 0)}), ElementsAre(0, 85, 170, 255));

  write_png("deep.png", 1, 16, PNG_COLOR_TYPE_GRAY, {0x12, 0x34});
  const Buffer<uint16_t> deep = load_image(path("deep.png"));
  EXPECT_EQ(deep(0, 1), 0x1234);
}

TEST_F(ImageIoTest, ConvertsByTheFractionOfWhite) {
  float values[1][5] = {{-1, 0.25f, 1, 7, NAN}};
  Halide::Tools::convert_and_save_image(Buffer<float>(values), path("a.png"));
  const Buffer<uint16_t> deep = Halide::Tools::load_image(path("a.png"));
  EXPECT_THAT((std::vector<int>{deep(0, 0), deep(1, 0), deep(2, 0), deep(3, 0), deep(4, 0)}),
              ElementsAre(0, 16384, 65535, 65535, 0));
  const Buffer<uint8_t> narrow = load_and_convert_image(path("a.png"));
  EXPECT_EQ(narrow(1, 0), 64);
  Buffer<float> floats;
  floats = load_and_convert_image(path("a.png"));
  EXPECT_NEAR(floats(1, 0), 0.25f, 1e-5);
  EXPECT_EQ(floats(2, 0), 1);
}

TEST_F(ImageIoTest, SavesWhatIsOnTheDevice) {
  const Var x, y;
  Buffer<uint8_t> image(8, 4);
  lambda(x, y, cast<uint8_t>(x + 10 * y)).gpu_blocks(y).gpu_threads(x).realize(image, Target("host-cuda"));
  save_image(image, path("a.png"));
  Buffer<uint8_t> loaded;
  ASSERT_TRUE(Halide::Tools::load(path("a.png"), &loaded));
  EXPECT_EQ(loaded(7, 3), 37);
}

TEST_F(ImageIoTest, ABadFileIsAClearError) {
  save_image(ramp<uint8_t>(3, 7), path("a.png"));
  save_image(ramp<uint8_t>(3, 7), path("a.jpg"));
  write("short.png", read("a.png").substr(0, 60));
  write("short.jpg", read("a.jpg").substr(0, read("a.jpg").size() - 40));
  write("damaged.png", read("a.png").replace(18, 1, "x"));
  write("text.png", "hello");
  write("empty.png", "");
  EXPECT_FAILS(RuntimeError, read_image(path("short.png")), "short.png: the file ends before the image does");
  EXPECT_FAILS(RuntimeError, read_image(path("short.jpg")), "short.jpg: the file ends before the image does");
  EXPECT_FAILS(RuntimeError, read_image(path("damaged.png")), "CRC error");
  EXPECT_FAILS(RuntimeError, read_image(path("text.png")), "it is not a PNG, JPEG");
  EXPECT_FAILS(RuntimeError, read_image(path("empty.png")), "the file is empty");
  EXPECT_FAILS(RuntimeError, read_image(path("absent.png")), "No such file or directory");
  EXPECT_FAILS(RuntimeError, read_image(folder), "Is a directory");
  EXPECT_FAILS(RuntimeError, load_image(path("a.png")).operator Buffer<float>(), "Use load_and_convert_image");
}

TEST_F(ImageIoTest, ARefusedSaveKeepsTheOldFile) {
  write("a.jpg", "old");
  EXPECT_FAILS(RuntimeError, save_image(ramp<uint8_t>(4, 1), path("a.jpg")), "1 or 3 channels, not 4");
  EXPECT_FAILS(RuntimeError, save_image(ramp<uint16_t>(3, 1), path("a.jpg")), "Use convert_and_save_image");
  EXPECT_FAILS(RuntimeError, save_image(ramp<uint8_t>(5, 1), path("a.png")), "at most 4 channels, not 5");
  EXPECT_FAILS(RuntimeError, save_image(ramp<uint8_t>(3, 1), path("a.gif")), "must end in .png, .jpg");
  EXPECT_FAILS(RuntimeError, save_image(Buffer<uint8_t>(3), path("a.png")), "2 or 3 dimensions, not 1");
  EXPECT_FAILS(RuntimeError, save_image(ramp<uint8_t>(3, 1), path("absent/a.png")), "No such file or directory");
  EXPECT_EQ(read("a.jpg"), "old");
  EXPECT_THAT(files(), ElementsAre("a.jpg"));
}

TEST_F(ImageIoTest, OtherFormatsRoundTripAndRefuseTruncation) {
  const auto check = [&](const auto &image, const std::string &name) {
    save_image(image, path(name));
    using Element = typename std::remove_cvref_t<decltype(image)>::ElemType;
    const Runtime::Buffer<Element, 3> loaded = load_image(path(name));
    ASSERT_EQ(loaded.number_of_elements(), image.number_of_elements()) << name;
    image.for_each_element([&](int i, int j, int c) { EXPECT_EQ(loaded(i, j, c), image(i, j, c)) << name; });
    const std::string whole = read(name);
    for (size_t size = 0; size + 8 < whole.size(); size++) {
      write(name, whole.substr(0, size));
      EXPECT_THROW(read_image(path(name)), RuntimeError) << name << " of " << size << " bytes";
    }
  };
  Runtime::Buffer<uint16_t> deep(5, 2, 3);
  deep.fill([](int i, int j, int c) { return 1000 * i + 300 * j + c; });
  for (const char *name : {"a.ppm", "a.npy", "a.mat", "a.tmp"}) {
    check(deep, name);
  }
  check(Runtime::Buffer<uint8_t>(4, 3, 1).fill([](int i, int j) { return 9 * i + j; }), "a.pgm");
  check(Runtime::Buffer<double>(3, 2, 2).fill([](int i, int j, int c) { return i - 0.5 * j * c; }), "b.mat");
  EXPECT_FAILS(RuntimeError, save_image(deep, path("a.pgm")), "a PGM has 1 channel");
  write("dim.pgm", "P5 # two greys\n2 1\n3\n\1\3");
  EXPECT_EQ(read_image(path("dim.pgm")).as<uint8_t>()(0, 0), 85);
}

TEST_F(ImageIoTest, ConvertsUnderHalidesNames) {
  Runtime::Buffer<uint8_t> grey(2, 1);
  grey.fill(51);
  EXPECT_FLOAT_EQ(Halide::Tools::ImageTypeConversion::convert_image<float>(grey)(1, 0), 0.2F);
}

} // namespace
} // namespace sylvite::test
