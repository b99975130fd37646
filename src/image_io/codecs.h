// The bytes of a file to and from pixels. Pixels are a dense, interleaved Buffer of x, y and channel. Failures throw a
// RuntimeError that gives the cause but not the file.
#pragma once

#include <string>
#include <string_view>

#include "sylvite/runtime/buffer.h"

#pragma GCC visibility push(hidden)

namespace sylvite::image_io {

using Bytes = std::vector<uint8_t>;
using Pixels = Runtime::Buffer<>;

/// What a file holds.
struct Picture {
  Pixels pixels;
  /// Empty if it has none.
  std::string exif;
};

/// What EXIF data starts with in a JPEG, and in some PNGs.
inline constexpr std::string_view exif_signature("Exif\0\0", 6);

/// The pixels as a viewer shows them, in planes. Like a viewer, it ignores EXIF data that makes no sense.
Runtime::Buffer<> upright_planes(const Picture &picture);

/// Refuses sizes that a Buffer cannot index, as a damaged header may claim.
Pixels allocate_pixels(int bits, int64_t width, int64_t height, int channels);
uint8_t *row_of(const Pixels &pixels, int y);

Picture decode_png(const Bytes &bytes);
Bytes encode_png(const Pixels &pixels);

Picture decode_jpeg(const Bytes &bytes);
Bytes encode_jpeg(const Pixels &pixels);

/// PGM for one channel, and PPM for three.
Picture decode_netpbm(const Bytes &bytes);
Bytes encode_pgm(const Pixels &pixels);
Bytes encode_ppm(const Pixels &pixels);

// These hold arrays of any shape and type, and not pictures. The runtime writes them.
Runtime::Buffer<> decode_npy(const Bytes &bytes);
Runtime::Buffer<> decode_mat(const Bytes &bytes);
Runtime::Buffer<> decode_tmp(const Bytes &bytes);

} // namespace sylvite::image_io

#pragma GCC visibility pop
