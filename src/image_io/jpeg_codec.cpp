#include "image_io/codecs.h"

#include <algorithm>
#include <array>
#include <cstdio>

// jpeglib.h needs FILE first, and jerror.h needs jpeglib.h.
#include <jpeglib.h>

#include <jerror.h>

namespace sylvite::image_io {

namespace {

constexpr int quality = 99;

struct Errors : jpeg_error_mgr {
  /// Whether libjpeg has read past the last byte. It then makes up an end marker, and goes on.
  bool has_run_out = false;
};

[[noreturn]] void refuse_short_file() {
  throw RuntimeError("the file ends before the image does.");
}

[[noreturn]] void fail(j_common_ptr codec) {
  if (static_cast<Errors *>(codec->err)->has_run_out) {
    refuse_short_file();
  }
  std::array<char, JMSG_LENGTH_MAX> message{};
  codec->err->format_message(codec, message.data());
  throw RuntimeError(std::string("libjpeg says: ") + message.data() + ".");
}

/// A negative level is a warning. After most of them libjpeg would go on with pixels of its own invention.
void on_message(j_common_ptr codec, int level) {
  if (level >= 0) {
    return;
  }
  switch (codec->err->msg_code) {
  case JWRN_JPEG_EOF:
    static_cast<Errors *>(codec->err)->has_run_out = true;
    break;
  // Padding before a marker, and header fields that cameras fill in wrongly.
  case JWRN_EXTRANEOUS_DATA:
  case JWRN_JFIF_MAJOR:
  case JWRN_ADOBE_XFORM:
  case JWRN_NOT_SEQUENTIAL:
    break;
  default:
    fail(codec);
  }
}

/// Whether a file that has no end marker lacks nothing else. libjpeg warns if a scan is cut short, unless its coding is
/// arithmetic, but not if whole scans are missing.
bool has_every_scan(jpeg_decompress_struct &jpeg) {
  if (jpeg.arith_code != FALSE) {
    return false;
  }
  if (jpeg.progressive_mode == FALSE) {
    return jpeg_has_multiple_scans(&jpeg) == FALSE;
  }
  return std::all_of(jpeg.coef_bits, jpeg.coef_bits + jpeg.num_components, [](const auto &unknown_bits) {
    return std::ranges::all_of(unknown_bits, [](int count) { return count == 0; });
  });
}

std::string exif_of(const jpeg_decompress_struct &jpeg) {
  for (jpeg_saved_marker_ptr marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char *>(marker->data), marker->data_length);
    if (data.starts_with(exif_signature)) {
      return std::string(data);
    }
  }
  return "";
}

template <class State>
struct Codec {
  Codec() {
    state.err = jpeg_std_error(&errors);
    errors.error_exit = fail;
    errors.emit_message = on_message;
  }
  Codec(const Codec &) = delete;
  Codec &operator=(const Codec &) = delete;
  ~Codec() { jpeg_destroy(reinterpret_cast<j_common_ptr>(&state)); }

  Errors errors{};
  State state{};
};

/// Collects the encoder's output. libjpeg's own memory destination would leak on a failure.
struct Destination : jpeg_destination_mgr {
  Destination() : jpeg_destination_mgr() {
    init_destination = [](j_compress_ptr jpeg) { grow(jpeg); };
    empty_output_buffer = grow;
    term_destination = [](j_compress_ptr jpeg) {
      auto &self = *static_cast<Destination *>(jpeg->dest);
      self.bytes.resize(self.bytes.size() - self.free_in_buffer);
    };
  }

  static boolean grow(j_compress_ptr jpeg) {
    auto &self = *static_cast<Destination *>(jpeg->dest);
    const size_t used = self.bytes.size();
    self.bytes.resize(2 * used + 4096);
    self.next_output_byte = self.bytes.data() + used;
    self.free_in_buffer = self.bytes.size() - used;
    return TRUE;
  }

  Bytes bytes;
};

} // namespace

Picture decode_jpeg(const Bytes &bytes) {
  Codec<jpeg_decompress_struct> codec;
  jpeg_decompress_struct &jpeg = codec.state;
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, bytes.data(), bytes.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, UINT16_MAX);
  jpeg_read_header(&jpeg, TRUE);
  if (jpeg.out_color_space != JCS_GRAYSCALE && jpeg.out_color_space != JCS_RGB) {
    throw RuntimeError("this JPEG is neither grey nor RGB. Convert it from CMYK first.");
  }
  Picture picture{allocate_pixels(8, jpeg.image_width, jpeg.image_height, jpeg.num_components), exif_of(jpeg)};
  jpeg_start_decompress(&jpeg);
  for (int y = 0; y < picture.pixels.height(); y++) {
    JSAMPROW row = row_of(picture.pixels, y);
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  const bool is_whole = has_every_scan(jpeg);
  jpeg_finish_decompress(&jpeg);
  if (codec.errors.has_run_out && !is_whole) {
    refuse_short_file();
  }
  return picture;
}

Bytes encode_jpeg(const Pixels &pixels) {
  if (pixels.channels() != 1 && pixels.channels() != 3) {
    throw RuntimeError("a JPEG has 1 or 3 channels, not " + std::to_string(pixels.channels()) + ". PNG keeps alpha.");
  }
  Destination destination;
  Codec<jpeg_compress_struct> codec;
  jpeg_compress_struct &jpeg = codec.state;
  jpeg_create_compress(&jpeg);
  jpeg.dest = &destination;
  jpeg.image_width = pixels.width();
  jpeg.image_height = pixels.height();
  jpeg.input_components = pixels.channels();
  jpeg.in_color_space = pixels.channels() == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, quality, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  for (int y = 0; y < pixels.height(); y++) {
    JSAMPROW row = row_of(pixels, y);
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  return std::move(destination.bytes);
}

} // namespace sylvite::image_io
