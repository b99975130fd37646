// Halide::Tools' image files, which are Sylvite's. Link Halide::ImageIO or sylvite::compat.
#pragma once

#include <cstdio>

#include "sylvite/compat/HalideBuffer.h"
#include "sylvite/image_io.h"

namespace Halide::Tools {

using sylvite::convert_and_save_image;
using sylvite::load_and_convert_image;
using sylvite::load_image;
using sylvite::save_image;

/// These two print a failure and return false, where the others throw.
template <class Image>
bool load(const std::string &path, Image *image) {
  try {
    *image = load_image(path).operator Image();
    return true;
  } catch (const sylvite::RuntimeError &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return false;
  }
}

template <class Image>
bool save(const Image &image, const std::string &path) {
  try {
    save_image(image, path);
    return true;
  } catch (const sylvite::RuntimeError &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return false;
  }
}

struct ImageTypeConversion {
  /// The same picture with elements of another type.
  template <class Element, class Image>
  static auto convert_image(const Image &image) {
    return like<Element>(image, sylvite::convert_image(sylvite::detail::view_of(image), halide_type_of<Element>()));
  }
  template <class Image>
  static auto convert_image(const Image &image, halide_type_t type) {
    return like<void>(image, sylvite::convert_image(sylvite::detail::view_of(image), type));
  }

private:
  template <class Element, template <class, int> class Kind, class Old, int Dims>
  static Kind<Element, Runtime::AnyDims> like(const Kind<Old, Dims> & /*model*/, const Runtime::Buffer<> &pixels) {
    return Kind<Element, Runtime::AnyDims>(pixels);
  }
};

} // namespace Halide::Tools
