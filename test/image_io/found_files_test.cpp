// Files as cameras and other programs write them: turned, a little out of order, or damaged.
#include <zlib.h>

#include <cstdio>

// This needs FILE first.
#include <jpeglib.h>

#include "generator/folder.h"
#include "lang/lang_test.h"
#include "sylvite/image_io.h"

namespace sylvite::test {
namespace {

using namespace std::string_literals;

std::string number(uint32_t value, int bytes, bool is_big_endian = true) {
  std::string text;
  for (int i = 0; i < bytes; i++) {
    text.insert(is_big_endian ? text.begin() : text.end(), static_cast<char>(value >> (8 * i)));
  }
  return text;
}

/// A directory with the image's width, and then its orientation.
std::string exif(uint32_t orientation, bool is_big_endian = true) {
  const auto two = [&](uint32_t value) { return number(value, 2, is_big_endian); };
  const auto four = [&](uint32_t value) { return number(value, 4, is_big_endian); };
  return (is_big_endian ? "MM" : "II") + two(42) + four(10) + two(0) + two(2) + two(0x100) + two(4) + four(1) +
         four(3) + two(0x112) + two(3) + four(1) + two(orientation) + two(0) + four(0);
}

std::string chunk(const std::string &name, const std::string &data) {
  const std::string summed = name + data;
  return number(data.size(), 4) + summed +
         number(crc32(0, reinterpret_cast<const Bytef *>(summed.data()), summed.size()), 4);
}

std::string with_chunk(std::string png, const char *before, const std::string &name, const std::string &data) {
  return png.insert(png.find(before) - 4, chunk(name, data));
}

std::string with_app1(std::string jpeg, const std::string &data) {
  return jpeg.insert(2, "\xff\xe1" + number(data.size() + 2, 2) + data);
}

class FoundFiles : public WithFolder {
protected:
  std::string encoded(const Runtime::Buffer<> &image, const std::string &name) const {
    save_image(image, folder + "/" + name);
    return read(name);
  }

  Runtime::Buffer<> decoded(const std::string &bytes) const {
    std::ofstream(folder + "/found") << bytes;
    return read_image(folder + "/found");
  }

  /// Two rows of three flat squares, numbered as one reads.
  template <class T = uint8_t>
  static Runtime::Buffer<T> squares(int channels = 3) {
    Runtime::Buffer<T> image(48, 32, channels);
    return image.fill([](int x, int y, int) { return static_cast<T>(40 * (1 + x / 16 + 3 * (y / 16))); });
  }

  /// "123/456" for `squares`.
  template <class T = uint8_t>
  std::string layout(const std::string &bytes) const {
    Runtime::Buffer<T> image = decoded(bytes);
    if (image.dimensions() == 3) {
      image.slice(2, image.channels() - 1);
    }
    std::string text;
    for (int y = 8; y < image.height(); y += 16) {
      text += text.empty() ? "" : "/";
      for (int x = 8; x < image.width(); x += 16) {
        text += std::to_string((image(x, y) + 20) / 40);
      }
    }
    return text;
  }

  /// A grey JPEG of noise, with libjpeg's settings as `adjust` leaves them.
  static std::string noisy_jpeg(void (*adjust)(j_compress_ptr)) {
    jpeg_error_mgr errors{};
    jpeg_compress_struct jpeg{};
    jpeg.err = jpeg_std_error(&errors);
    jpeg_create_compress(&jpeg);
    std::vector<unsigned char> bytes(10000), row(16);
    unsigned char *start = bytes.data();
    unsigned long size = bytes.size();
    jpeg_mem_dest(&jpeg, &start, &size);
    jpeg.image_width = jpeg.image_height = row.size();
    jpeg.input_components = 1;
    jpeg.in_color_space = JCS_GRAYSCALE;
    jpeg_set_defaults(&jpeg);
    adjust(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    for (unsigned state = 1; jpeg.next_scanline < jpeg.image_height;) {
      std::ranges::generate(row, [&] { return (state = state * 69069 + 1) >> 24; });
      JSAMPROW line = row.data();
      jpeg_write_scanlines(&jpeg, &line, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    return {start, start + size};
  }

  std::string pixels(const std::string &bytes) const {
    const Runtime::Buffer<> image = decoded(bytes);
    return {image.raw_buffer()->host, image.raw_buffer()->host + image.size_in_bytes()};
  }
};

TEST_F(FoundFiles, AreTurnedAsTheirExifDataSays) {
  const char *const upright[] = {"123/456",  "321/654",  "654/321",  "456/123",
                                 "14/25/36", "41/52/63", "63/52/41", "36/25/14"};
  const std::string jpeg = encoded(squares(), "a.jpg"), grey = encoded(squares(1), "a.png"),
                    deep = encoded(squares<uint16_t>(4), "a.png");
  for (int orientation = 1; orientation <= 8; orientation++) {
    for (const bool is_big_endian : {false, true}) {
      const std::string data = exif(orientation, is_big_endian), signed_data = "Exif\0\0"s + data;
      EXPECT_THAT((std::vector{layout(with_app1(with_app1(jpeg, signed_data), "XMP comes in this segment too")),
                               layout(with_chunk(grey, "IDAT", "eXIf", data)),
                               layout(with_chunk(grey, "IDAT", "eXIf", signed_data)),
                               layout<uint16_t>(with_chunk(deep, "IEND", "eXIf", data))}),
                  testing::Each(upright[orientation - 1]));
    }
  }
}

TEST_F(FoundFiles, ExifDataThatMakesNoSenseIsIgnored) {
  std::vector<std::string> broken = {exif(0),
                                     exif(9),
                                     exif(6).replace(0, 2, "XX"),
                                     exif(6).replace(3, 1, "+"),
                                     exif(6).replace(4, 4, "\xff\xff\xff\xff"),
                                     exif(6).replace(27, 1, "\x02"),
                                     exif(1).replace(10, 2, "\xff\xff")};
  for (size_t size = 0; size < exif(6).size() - 6; size++) {
    broken.push_back(exif(6).substr(0, size));
  }
  const std::string jpeg = encoded(squares(), "a.jpg"), png = encoded(squares(), "a.png");
  for (const std::string &data : broken) {
    EXPECT_EQ(layout(with_app1(jpeg, "Exif\0\0"s + data)), "123/456");
    EXPECT_EQ(layout(with_chunk(png, "IDAT", "eXIf", data)), "123/456");
  }
}

TEST_F(FoundFiles, AJpegWhosePixelsAreWholeLoads) {
  const std::string jpeg = encoded(squares(), "a.jpg");
  const size_t scan = jpeg.find("\xff\xda");
  for (const std::string &odd :
       {std::string(jpeg).replace(scan + 11, 3, 3, '\0'), std::string(jpeg).insert(scan, "padding"),
        std::string(jpeg).insert(jpeg.size() - 2, 20, '\0'),
        std::string(jpeg).replace(jpeg.find("JFIF") + 5, 1, "\x07"), jpeg + "a video follows"}) {
    EXPECT_EQ(pixels(odd), pixels(jpeg));
  }
}

TEST_F(FoundFiles, AJpegMayLackItsEndMarkerAndNothingElse) {
  for (const std::string &jpeg : {noisy_jpeg([](j_compress_ptr) {}), noisy_jpeg(jpeg_simple_progression),
                                  noisy_jpeg([](j_compress_ptr settings) { settings->restart_interval = 1; })}) {
    EXPECT_EQ(pixels(jpeg.substr(0, jpeg.size() - 2)), pixels(jpeg));
    for (size_t size = 3; size < jpeg.size() - 2; size++) {
      EXPECT_FAILS(RuntimeError, decoded(jpeg.substr(0, size)), "the file ends before the image does") << size;
    }
    EXPECT_FAILS(RuntimeError, decoded(std::string(jpeg).erase(jpeg.size() - 14, 12)), "Corrupt JPEG data");
  }
}

TEST_F(FoundFiles, APngWithAnyByteChangedIsRefused) {
  const std::string plain = encoded(squares(), "a.png");
  const std::string png = with_chunk(with_chunk(plain, "IDAT", "tRNS", "\0(\0(\0("s), "IEND", "eXIf", exif(6));
  EXPECT_EQ(decoded(png).channels(), 4);
  for (size_t i = 0; i < png.size(); i++) {
    std::string damaged = png;
    damaged[i] ^= 1;
    EXPECT_FAILS(RuntimeError, decoded(damaged), "Cannot read the image") << i;
  }
}

TEST_F(FoundFiles, APngWhoseChunksPassTheirChecksumsMayStillBeDamaged) {
  const std::string png = encoded(squares(), "a.png");
  EXPECT_FAILS(RuntimeError, decoded(with_chunk(png, "IDAT", "tRNS", "x")), "tRNS: invalid");
  EXPECT_FAILS(RuntimeError, decoded(with_chunk(png, "IEND", "tRNS", "\0(\0(\0("s)), "tRNS: out of place");
  EXPECT_FAILS(RuntimeError, decoded(with_chunk(png, "IDAT", "NEED", "")), "critical chunk");

  // zlib's own checksum is wrong, and is read only after the last row.
  const size_t begin = png.find("IDAT") + 4, end = png.find("IEND") - 8;
  const std::string wrong_sum = png.substr(0, begin - 8) + chunk("IDAT", png.substr(begin, end - begin - 4)) +
                                chunk("IDAT", "oops") + chunk("IEND", "");
  EXPECT_FAILS(RuntimeError, decoded(wrong_sum), "IDAT: ");
}

TEST_F(FoundFiles, APngWithUselessChunksLoads) {
  const std::string png = encoded(squares(4), "a.png");
  for (const std::string &odd :
       {with_chunk(png, "IDAT", "iCCP", "not a profile"), with_chunk(png, "IDAT", "tRNS", "\0(\0(\0("s),
        with_chunk(png, "IEND", "prVt", "anything"), with_chunk(png, "IEND", "IDAT", "left over"), png + "more"}) {
    EXPECT_EQ(pixels(odd), pixels(png));
  }
}

TEST_F(FoundFiles, SavingKeepsALinkAndAMode) {
  namespace fs = std::filesystem;
  std::ofstream(folder + "/private") << "old";
  fs::permissions(folder + "/private", fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("private", folder + "/link.png");
  save_image(squares(), folder + "/link.png");
  EXPECT_EQ(layout(read("private")), "123/456");
  EXPECT_EQ(fs::status(folder + "/private").permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

} // namespace
} // namespace sylvite::test
