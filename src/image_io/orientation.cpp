// A camera stores the pixels as its sensor lay, and says in EXIF data how to turn them.
#include "image_io/codecs.h"

#include <algorithm>
#include <string_view>

namespace sylvite::image_io {

namespace {

constexpr uint32_t upright = 1;

/// EXIF data is laid out as a TIFF file: a header, and a directory of 12-byte entries.
uint32_t orientation_in(std::string_view exif) {
  constexpr uint32_t tiff_magic = 42, orientation_tag = 0x112, short_type = 3, long_type = 4;
  if (exif.starts_with(exif_signature)) {
    exif.remove_prefix(exif_signature.size());
  }
  const bool is_big_endian = exif.starts_with("MM");
  // A number past the end is 0, which is no tag, type or orientation.
  const auto number = [&](uint64_t offset, uint64_t bytes) {
    uint32_t value = 0;
    for (uint64_t i = 0; i < bytes && offset + bytes <= exif.size(); i++) {
      value = value << 8 | static_cast<uint8_t>(exif[offset + (is_big_endian ? i : bytes - 1 - i)]);
    }
    return value;
  };
  if (!(is_big_endian || exif.starts_with("II")) || number(2, 2) != tiff_magic) {
    return upright;
  }
  const uint64_t directory = number(4, 4);
  for (uint64_t index = 0; index < number(directory, 2); index++) {
    const uint64_t entry = directory + 2 + 12 * index;
    const uint32_t type = number(entry + 2, 2);
    if (number(entry, 2) == orientation_tag && (type == short_type || type == long_type) && number(entry + 4, 4) == 1) {
      const uint32_t value = number(entry + 8, type == short_type ? 2 : 4);
      return value >= 1 && value <= 8 ? value : upright;
    }
  }
  return upright;
}

} // namespace

Runtime::Buffer<> upright_planes(const Picture &picture) {
  struct Turn {
    bool mirrors[2], then_transposes;
  };
  constexpr Turn turns[] = {{{false, false}, false}, {{true, false}, false}, {{true, true}, false},
                            {{false, true}, false},  {{false, false}, true}, {{false, true}, true},
                            {{true, true}, true},    {{true, false}, true}};
  const Turn turn = turns[orientation_in(picture.exif) - 1];

  const sylvite_buffer_t &stored = *picture.pixels.raw_buffer();
  sylvite_dimension_t shape[] = {stored.dim[0], stored.dim[1], stored.dim[2]};
  uint8_t *first = stored.host;
  for (int d = 0; d < 2; d++) {
    if (turn.mirrors[d]) {
      first += int64_t{shape[d].extent - 1} * shape[d].stride * stored.type.bytes();
      shape[d].stride = -shape[d].stride;
    }
  }
  if (turn.then_transposes) {
    std::swap(shape[0], shape[1]);
  }
  Runtime::Buffer<> planes(stored.type, shape[0].extent, shape[1].extent, shape[2].extent);
  planes.copy_from(Runtime::Buffer<>(stored.type, first, 3, shape));
  return planes;
}

} // namespace sylvite::image_io
