// Reads and writes images and arrays. Link sylvite::image_io, which needs only the runtime, libpng and libjpeg.
//
// A grey image has the dimensions x and y. Any other has its channels as a third: grey and alpha, RGB, or RGBA.
// Every failure throws a RuntimeError that names the file and the cause.
#pragma once

#include <string>

#include "sylvite/runtime/buffer.h"

#pragma GCC visibility push(default)

namespace sylvite {

/// The file's pixels, as planes of uint8 or uint16. Its contents decide the format, not its name. Palettes are
/// looked up, grey of under 8 bits is scaled to 8, and a transparent colour becomes an alpha channel. The picture is
/// turned as its EXIF orientation says. A .npy, a .mat or a .tmp gives its array as it is.
Runtime::Buffer<> read_image(const std::string &path);

/// The name decides the format. `.png` takes uint8 or uint16, in up to 4 channels. `.jpg` and `.jpeg` take uint8, in 1
/// or 3. `.pgm` and `.ppm` take either type, in 1 and in 3. `.npy`, `.mat`, `.tmp` and `.tiff` take any array.
/// A failure leaves an existing file as it was.
void write_image(const Runtime::Buffer<const void> &image, const std::string &path);

/// The same picture in another type. Black is 0, and white is 1 in floats and all ones in integers. Floats are clamped
/// to that range on the way to integers.
Runtime::Buffer<> convert_image(const Runtime::Buffer<const void> &image, sylvite_type_t type);

namespace detail {

/// The pixels of a file for a Buffer of this type and these dimensions: null and AnyDims where it leaves them open.
Runtime::Buffer<> read_image_as(const std::string &path, const sylvite_type_t *type, int dimensions, bool converts);
void write_converted_image(const Runtime::Buffer<const void> &image, const std::string &path);

template <class Image>
concept AnyBuffer = requires { Image::has_static_halide_type; };

template <bool converts>
class ImageFile {
public:
  explicit ImageFile(std::string path) : path_(std::move(path)) {}

  template <AnyBuffer Image>
  operator Image() const {
    const sylvite_type_t type = Image::static_halide_type();
    return Image(
        read_image_as(path_, Image::has_static_halide_type ? &type : nullptr, Image::static_dimensions(), converts));
  }

private:
  std::string path_;
};

template <AnyBuffer Image>
Runtime::Buffer<const void> view_of(const Image &image) {
  return Runtime::Buffer<const void>(*image.raw_buffer());
}

} // namespace detail

/// Assign the result to a Buffer or a Runtime::Buffer that has the file's type: `Buffer<uint8_t> b = load_image(p);`
inline detail::ImageFile<false> load_image(const std::string &path) {
  return detail::ImageFile<false>(path);
}

/// The same, for a Buffer of any type.
inline detail::ImageFile<true> load_and_convert_image(const std::string &path) {
  return detail::ImageFile<true>(path);
}

/// `write_image` for a Buffer or a Runtime::Buffer.
template <detail::AnyBuffer Image>
void save_image(const Image &image, const std::string &path) {
  write_image(detail::view_of(image), path);
}

/// The same, for any type: it is converted to the nearest that the format has.
template <detail::AnyBuffer Image>
void convert_and_save_image(const Image &image, const std::string &path) {
  detail::write_converted_image(detail::view_of(image), path);
}

} // namespace sylvite

#pragma GCC visibility pop
