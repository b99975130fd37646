// Binary PGM and PPM: a header of text, and then samples of one byte or two, the high byte first.
#include <cctype>

#include "image_io/codecs.h"

namespace sylvite::image_io {
namespace {

/// Reads the next number of the header, and the one blank after it.
int next_number(const Bytes &bytes, size_t &at) {
  for (bool in_comment = false; at < bytes.size() && (in_comment || std::isspace(bytes[at]) != 0 || bytes[at] == '#');
       at++) {
    in_comment = bytes[at] == '#' || (in_comment && bytes[at] != '\n');
  }
  int64_t number = 0;
  for (; at < bytes.size() && std::isdigit(bytes[at]) != 0 && number <= INT32_MAX; at++) {
    number = number * 10 + (bytes[at] - '0');
  }
  if (number < 1 || number > INT32_MAX || at == bytes.size() || std::isspace(bytes[at]) == 0) {
    throw RuntimeError("its header is damaged.");
  }
  at++;
  return static_cast<int>(number);
}

Bytes encode(const Pixels &pixels, int channels) {
  if (pixels.channels() != channels) {
    throw RuntimeError("a PGM has 1 channel and a PPM has 3, but this image has " + std::to_string(pixels.channels()) +
                       ".");
  }
  const bool is_deep = pixels.type().bits == 16;
  const std::string header = (channels == 1 ? "P5\n" : "P6\n") + std::to_string(pixels.width()) + " " +
                             std::to_string(pixels.height()) + (is_deep ? "\n65535\n" : "\n255\n");
  Bytes bytes(header.begin(), header.end());
  const uint8_t *samples = row_of(pixels, 0);
  for (size_t i = 0; i < pixels.size_in_bytes(); i++) {
    bytes.push_back(samples[is_deep ? i ^ 1U : i]);
  }
  return bytes;
}

} // namespace

Picture decode_netpbm(const Bytes &bytes) {
  size_t at = 2;
  const int channels = bytes[1] == '5' ? 1 : 3, width = next_number(bytes, at), height = next_number(bytes, at);
  const uint32_t white = next_number(bytes, at);
  if (white > UINT16_MAX) {
    throw RuntimeError("its header is damaged.");
  }
  const int sample_bytes = white > UINT8_MAX ? 2 : 1;
  if ((bytes.size() - at) / sample_bytes / channels / width < static_cast<size_t>(height)) {
    throw RuntimeError("the file is truncated.");
  }
  const Pixels pixels = allocate_pixels(8 * sample_bytes, width, height, channels);
  const uint32_t all_ones = sample_bytes == 2 ? UINT16_MAX : UINT8_MAX;
  uint8_t *samples = row_of(pixels, 0);
  for (size_t i = 0; i < pixels.size_in_bytes(); i += sample_bytes) {
    const uint32_t stored = sample_bytes == 2 ? bytes[at + i] << 8U | bytes[at + i + 1] : bytes[at + i];
    const uint32_t scaled = (std::min(stored, white) * all_ones + white / 2) / white;
    for (int part = 0; part < sample_bytes; part++) {
      samples[i + part] = static_cast<uint8_t>(scaled >> (8 * part));
    }
  }
  return {pixels, {}};
}

Bytes encode_pgm(const Pixels &pixels) {
  return encode(pixels, 1);
}

Bytes encode_ppm(const Pixels &pixels) {
  return encode(pixels, 3);
}

} // namespace sylvite::image_io
