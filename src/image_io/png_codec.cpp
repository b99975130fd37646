#include "image_io/codecs.h"

#include <png.h>

#include <bit>
#include <cstring>
#include <span>

namespace sylvite::image_io {

namespace {

/// libpng only asks that this never returns. Unwinding, unlike its usual longjmp, runs our destructors.
[[noreturn]] void fail(png_structp /*png*/, png_const_charp message) {
  throw RuntimeError(std::string("libpng says: ") + message + ".");
}

/// libpng only warns when the pixels fail their checksum, or when it drops their transparency. It also warns of data
/// that is merely left over, which some programs write.
void on_warning(png_structp png, png_const_charp message) {
  const std::string_view text = message;
  const bool is_left_over = text.ends_with("invalid with alpha channel") || text.ends_with("Too much image data") ||
                            text.ends_with("Extra compressed data") || text.ends_with("Too many IDATs found");
  if ((text.starts_with("IDAT:") || text.starts_with("tRNS:")) && !is_left_over) {
    fail(png, message);
  }
}

/// Takes the first eXIf chunk as it stands, since libpng's own reader drops those that start as a JPEG's does.
int on_other_chunk(png_structp png, png_unknown_chunkp chunk) {
  auto &exif = *static_cast<std::string *>(png_get_user_chunk_ptr(png));
  if (exif.empty() && std::memcmp(chunk->name, "eXIf", 4) == 0) {
    exif.assign(chunk->data, chunk->data + chunk->size);
  }
  // A capital letter marks a chunk that the pixels cannot do without. A result of 0 has libpng refuse it.
  return chunk->name[0] >= 'a' ? 1 : 0;
}

struct Reader {
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, fail, on_warning);
  png_infop info = png_create_info_struct(png);
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }
};

struct Writer {
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, fail, on_warning);
  png_infop info = png_create_info_struct(png);
  ~Writer() { png_destroy_write_struct(&png, &info); }
};

void take_bytes(png_structp png, png_bytep destination, size_t count) {
  auto &rest = *static_cast<std::span<const uint8_t> *>(png_get_io_ptr(png));
  if (rest.size() < count) {
    throw RuntimeError("the file ends before the image does.");
  }
  std::memcpy(destination, rest.data(), count);
  rest = rest.subspan(count);
}

void append_bytes(png_structp png, png_bytep source, size_t count) {
  auto &bytes = *static_cast<Bytes *>(png_get_io_ptr(png));
  bytes.insert(bytes.end(), source, source + count);
}

void use_host_byte_order(png_structp png) {
  if constexpr (std::endian::native == std::endian::little) {
    png_set_swap(png);
  }
}

std::vector<png_bytep> rows_of(const Pixels &pixels) {
  std::vector<png_bytep> rows(pixels.height());
  for (int y = 0; y < pixels.height(); y++) {
    rows[y] = row_of(pixels, y);
  }
  return rows;
}

} // namespace

Picture decode_png(const Bytes &bytes) {
  const Reader reader;
  const auto [png, info] = std::pair(reader.png, reader.info);
  if (info == nullptr) {
    throw RuntimeError("libpng could not start.");
  }
  std::span<const uint8_t> rest(bytes);
  png_set_read_fn(png, &rest, take_bytes);
  // In a damaged file even a chunk's name may be wrong, so none is known to be unimportant.
  png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
  Picture picture;
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_set_read_user_chunk_fn(png, &picture.exif, on_other_chunk);
  png_read_info(png, info);
  png_set_expand(png);
  png_set_interlace_handling(png);
  use_host_byte_order(png);
  png_read_update_info(png, info);
  picture.pixels = allocate_pixels(png_get_bit_depth(png, info), png_get_image_width(png, info),
                                   png_get_image_height(png, info), png_get_channels(png, info));
  png_read_image(png, rows_of(picture.pixels).data());
  png_read_end(png, info);
  return picture;
}

Bytes encode_png(const Pixels &pixels) {
  constexpr int colour_types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                  PNG_COLOR_TYPE_RGB_ALPHA};
  if (pixels.channels() > 4) {
    throw RuntimeError("a PNG has at most 4 channels, not " + std::to_string(pixels.channels()) + ".");
  }
  const Writer writer;
  const auto [png, info] = std::pair(writer.png, writer.info);
  if (info == nullptr) {
    throw RuntimeError("libpng could not start.");
  }
  Bytes bytes;
  png_set_write_fn(png, &bytes, append_bytes, [](png_structp) {});
  png_set_IHDR(png, info, pixels.width(), pixels.height(), pixels.type().bits, colour_types[pixels.channels() - 1],
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, info);
  use_host_byte_order(png);
  png_write_image(png, rows_of(pixels).data());
  png_write_end(png, nullptr);
  return bytes;
}

} // namespace sylvite::image_io
