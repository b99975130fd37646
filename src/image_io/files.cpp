// Chooses the format, checks the image, and moves the bytes.
#include <strings.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string_view>

#include "image_io/codecs.h"
#include "runtime/entry_points.h"
#include "runtime/files/write_files.h"
#include "sylvite/image_io.h"

namespace sylvite {

namespace image_io {

Pixels allocate_pixels(int bits, int64_t width, int64_t height, int channels) {
  if (width * height > INT32_MAX / channels) {
    throw RuntimeError("its " + std::to_string(width) + " x " + std::to_string(height) +
                       " pixels are more than a Buffer can index.");
  }
  const sylvite_type_t type = bits == 8 ? sylvite_type_of<uint8_t>() : sylvite_type_of<uint16_t>();
  return Pixels::make_interleaved(type, static_cast<int>(width), static_cast<int>(height), channels);
}

uint8_t *row_of(const Pixels &pixels, int y) {
  return pixels.raw_buffer()->host + int64_t{y} * pixels.stride(1) * pixels.type().bytes();
}

namespace {

struct Format {
  const char *name;
  std::string_view signature;
  std::array<const char *, 2> extensions;
  bool has_16_bits;
  Picture (*decode)(const Bytes &);
  Bytes (*encode)(const Pixels &);
};

constexpr Format formats[] = {
    {"PNG", "\x89PNG", {".png", ".png"}, true, decode_png, encode_png},
    {"JPEG", "\xff\xd8\xff", {".jpg", ".jpeg"}, false, decode_jpeg, encode_jpeg},
    {"PGM", "P5", {".pgm", ".pgm"}, true, decode_netpbm, encode_pgm},
    {"PPM", "P6", {".ppm", ".ppm"}, true, decode_netpbm, encode_ppm},
};

bool has_extension(const std::string &path, const char *extension) {
  return strcasecmp(extension, path.c_str() + std::min(path.rfind('.'), path.size())) == 0;
}

const Format &format_of_name(const std::string &path) {
  for (const Format &format : formats) {
    if (std::ranges::any_of(format.extensions, [&](const char *own) { return has_extension(path, own); })) {
      return format;
    }
  }
  throw RuntimeError("its name must end in .png, .jpg, .jpeg, .pgm, .ppm, .npy, .mat, .tmp, .tif or .tiff.");
}

std::string_view as_text(const Bytes &bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

/// Null unless the file holds an array. A .tmp has no signature.
auto *array_decoder(const std::string &path, const Bytes &bytes) {
  return as_text(bytes).starts_with("\x93NUMPY") ? decode_npy
         : as_text(bytes).starts_with("MATLAB")  ? decode_mat
         : has_extension(path, ".tmp")           ? decode_tmp
                                                 : nullptr;
}

const Format &format_of_contents(const Bytes &bytes) {
  for (const Format &format : formats) {
    if (as_text(bytes).starts_with(format.signature)) {
      return format;
    }
  }
  throw RuntimeError(bytes.empty() ? "the file is empty." : "it is not a PNG, JPEG, PGM, PPM, NumPy or MATLAB file.");
}

[[noreturn]] void throw_system_error(int number) {
  throw RuntimeError(std::string(std::strerror(number)) + ".");
}

Bytes read_file(const std::string &path) {
  const std::unique_ptr<FILE, int (*)(FILE *)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) {
    throw_system_error(errno);
  }
  Bytes bytes;
  std::array<uint8_t, 1 << 16> chunk{};
  for (size_t count = chunk.size(); count == chunk.size();) {
    count = std::fread(chunk.data(), 1, chunk.size(), file.get());
    if (std::ferror(file.get()) != 0) {
      throw_system_error(errno);
    }
    bytes.insert(bytes.end(), chunk.data(), chunk.data() + count);
    // Something endless that is no image is refused at once.
    if (array_decoder(path, bytes) == nullptr) {
      format_of_contents(bytes);
    }
  }
  return bytes;
}

void write(Runtime::Buffer<const void> image, const std::string &path, bool converts) {
  if (std::ranges::any_of(std::array{".npy", ".mat", ".tmp", ".tif", ".tiff"},
                          [&](const char *extension) { return has_extension(path, extension); })) {
    if (const int code = sylvite_rt_write_array(nullptr, path.c_str(), image.copy_to_planar().raw_buffer());
        code != 0) {
      throw RuntimeError(sylvite_last_error(), code);
    }
    return;
  }
  const Format &format = format_of_name(path);
  if (image.dimensions() != 2 && image.dimensions() != 3) {
    throw RuntimeError("an image has 2 or 3 dimensions, not " + std::to_string(image.dimensions()) + ".");
  }
  if (image.width() < 1 || image.height() < 1 || image.channels() < 1) {
    throw RuntimeError("the image has no pixels.");
  }
  const bool is_deep = format.has_16_bits && image.type().bits > 8;
  const sylvite_type_t type = is_deep ? sylvite_type_of<uint16_t>() : sylvite_type_of<uint8_t>();
  if (image.type() != type) {
    if (!converts) {
      throw RuntimeError(std::string("a ") + format.name + " holds uint8" + (format.has_16_bits ? " or uint16" : "") +
                         ", and this image has another type. Use convert_and_save_image.");
    }
    image = convert_image(image, type);
  }
  if (image.dimensions() == 2) {
    image.add_dimension();
  }
  Pixels pixels = allocate_pixels(type.bits, image.width(), image.height(), image.channels());
  pixels.copy_from(image.translated({-image.min(0), -image.min(1), -image.min(2)}));
  const Bytes bytes = format.encode(pixels);
  if (const auto failure = runtime::write_files({{path, as_text(bytes)}})) {
    throw RuntimeError(failure->reason + ".");
  }
}

Runtime::Buffer<> read(const std::string &path, const sylvite_type_t *type, int dimensions, bool converts) {
  const Bytes bytes = read_file(path);
  const auto decode_array = array_decoder(path, bytes);
  Runtime::Buffer<> image =
      decode_array != nullptr ? decode_array(bytes) : upright_planes(format_of_contents(bytes).decode(bytes));
  // Formats pad a shape with ones.
  const int fewest = dimensions != Runtime::AnyDims ? dimensions : decode_array != nullptr ? image.dimensions() : 2;
  while (image.dimensions() > (decode_array != nullptr ? fewest : std::max(fewest, 2)) &&
         image.extent(image.dimensions() - 1) == 1) {
    image.slice(image.dimensions() - 1);
  }
  if (dimensions != Runtime::AnyDims && dimensions != image.dimensions()) {
    throw RuntimeError("it has " + std::to_string(image.dimensions()) + " dimensions, and the Buffer has " +
                       std::to_string(dimensions) + ".");
  }
  if (type == nullptr || *type == image.type()) {
    return image;
  }
  if (!converts) {
    constexpr const char *kinds[] = {"int", "uint", "float"};
    throw RuntimeError(std::string("it holds ") + kinds[image.type().code] + std::to_string(image.type().bits) +
                       ", and the Buffer has another type. Use load_and_convert_image.");
  }
  return convert_image(image, *type);
}

template <class Work>
auto naming_file(const char *verb, const std::string &path, const Work &work) {
  try {
    return work();
  } catch (const RuntimeError &error) {
    throw RuntimeError(std::string("Cannot ") + verb + " the image " + path + ": " + error.what(), error.code());
  }
}

} // namespace
} // namespace image_io

Runtime::Buffer<> detail::read_image_as(const std::string &path, const sylvite_type_t *type, int dimensions,
                                        bool converts) {
  return image_io::naming_file("read", path, [&] { return image_io::read(path, type, dimensions, converts); });
}

Runtime::Buffer<> read_image(const std::string &path) {
  return detail::read_image_as(path, nullptr, Runtime::AnyDims, false);
}

void write_image(const Runtime::Buffer<const void> &image, const std::string &path) {
  image_io::naming_file("write", path, [&] { image_io::write(image, path, false); });
}

void detail::write_converted_image(const Runtime::Buffer<const void> &image, const std::string &path) {
  image_io::naming_file("write", path, [&] { image_io::write(image, path, true); });
}

} // namespace sylvite
