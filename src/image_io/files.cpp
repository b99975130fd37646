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
};

const Format &format_of_name(const std::string &path) {
  const std::string extension = path.substr(std::min(path.rfind('.'), path.size()));
  for (const Format &format : formats) {
    if (std::ranges::any_of(format.extensions,
                            [&](const char *own) { return strcasecmp(own, extension.c_str()) == 0; })) {
      return format;
    }
  }
  throw RuntimeError("its name must end in .png, .jpg or .jpeg.");
}

std::string_view as_text(const Bytes &bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

const Format &format_of_contents(const Bytes &bytes) {
  for (const Format &format : formats) {
    if (as_text(bytes).starts_with(format.signature)) {
      return format;
    }
  }
  throw RuntimeError(bytes.empty() ? "the file is empty." : "it is neither a PNG nor a JPEG file.");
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
    format_of_contents(bytes);
  }
  return bytes;
}

void write(Runtime::Buffer<const void> image, const std::string &path, bool converts) {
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
  Runtime::Buffer<> image = upright_planes(format_of_contents(bytes).decode(bytes));
  if (image.channels() == 1 && dimensions != 3) {
    image.slice(2);
  }
  if (dimensions != Runtime::AnyDims && dimensions != image.dimensions()) {
    throw RuntimeError("it has " + std::to_string(image.dimensions()) + " dimensions, and the Buffer has " +
                       std::to_string(dimensions) + ".");
  }
  if (type == nullptr || *type == image.type()) {
    return image;
  }
  if (!converts) {
    throw RuntimeError("it holds uint" + std::to_string(image.type().bits) +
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
