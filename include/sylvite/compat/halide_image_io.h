// Halide::Tools' image files, which are Sylvite's: PNG and JPEG. Link Halide::ImageIO or sylvite::compat.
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

} // namespace Halide::Tools
