#include "pipelines/harness.h"

#include "support/parallel.h"

#include <sylvite/image_io.h>

#include <strings.h>

#include <algorithm>
#include <cmath>

namespace sylvite::apps::pipelines {
namespace {

int clamped(int i, int extent) {
  return i < 0 ? 0 : i < extent ? i : extent - 1;
}

Shape shape_of(const Image &image) {
  return {image.width(), image.height(), image.channels()};
}

// Calls on_row(elements, y, c) for each row of a dense image, with a pointer to the image's own type.
template <class OnRow>
void visit_rows(const Image &image, const OnRow &on_row) {
  image.copy_to_host();
  const Shape shape = shape_of(image);
  uint8_t *data = image.raw_buffer()->host;
  for_each_row(shape, [&](int y, int c) {
    const int64_t start = (int64_t{c} * shape.height + y) * shape.width;
    if (image.type().bits == 8) {
      on_row(data + start, y, c);
    } else if (image.type().bits == 16) {
      on_row(reinterpret_cast<uint16_t *>(data) + start, y, c);
    } else {
      on_row(reinterpret_cast<float *>(data) + start, y, c);
    }
  });
}

float pattern(int x, int y, int c) {
  uint32_t hash = (x * 0x9e3779b1U) ^ (y * 0x85ebca77U) ^ (c * 0xc2b2ae3dU);
  hash = (hash ^ hash >> 15) * 0x2c1b3c6dU;
  const uint32_t gradient = (x + 2 * y + 100 * c) % 512, patch = (x / 37 + y / 23) % 2 * 256;
  return static_cast<float>((gradient + patch) * 64 + (hash >> 18)) / 65536;
}

} // namespace

void fix_shape(OutputImageParam buffer, const Shape &shape) {
  buffer.set_host_alignment(16);
  buffer.dim(0).set_bounds(0, shape.width);
  buffer.dim(1).set_bounds(0, shape.height).set_stride(shape.width);
  buffer.dim(2).set_bounds(0, shape.channels).set_stride(shape.width * shape.height);
}

float Planes::at(int x, int y, int c) const {
  const int64_t line = int64_t{clamped(c, shape.channels)} * shape.height + clamped(y, shape.height);
  return values[line * shape.width + clamped(x, shape.width)];
}

void for_each_row(const Shape &shape, const std::function<void(int, int)> &on_row) {
  parallel_for(int64_t{shape.height} * shape.channels,
               [&](int64_t i) { on_row(static_cast<int>(i % shape.height), static_cast<int>(i / shape.height)); });
}

const std::vector<App> &all_apps() {
  static const std::vector<App> apps = {blur_app(), softmax_app(), unsharp_app(), equalize_app(), bilateral_app()};
  return apps;
}

Callable compile(const App &app, const Shape &shape, const Knobs &knobs, const Target &target) {
  const Request request{ImageParam(app.type, 3, "input"), shape, target, knobs};
  fix_shape(request.input, shape);
  Func output = app.define(request);
  fix_shape(output.output_buffer(), shape);
  return output.compile_to_callable({request.input}, target);
}

Callable compile_automatically(const App &app, const Image &example, int tuning_seconds, const Target &target) {
  const Shape shape = shape_of(example);
  Request request{ImageParam(app.type, 3, "input"), shape, target, {}, true};
  fix_shape(request.input, shape);
  Func output = app.define(request);
  fix_shape(output.output_buffer(), shape);
  request.input.set(example);
  tuning_seconds > 0 ? output.pipeline().tune(example.copy(), tuning_seconds, target) : output.autoschedule(target);
  return output.compile_to_callable({request.input}, target);
}

Image test_pattern(Type type, const Shape &shape) {
  Image image(type, shape.width, shape.height, shape.channels);
  const float white = type.is_float() ? 1 : static_cast<float>(1 << type.bits());
  visit_rows(image, [&]<class T>(T *row, int y, int c) {
    for (int x = 0; x < shape.width; x++) {
      row[x] = static_cast<T>(pattern(x, y, c) * white);
    }
  });
  return image;
}

Planes to_planes(const Image &image) {
  Planes planes(shape_of(image));
  visit_rows(image, [&](const auto *row, int y, int c) { std::copy_n(row, planes.shape.width, planes.row(y, c)); });
  return planes;
}

std::string compare(const App &app, const Image &result, const Planes &expected) {
  const Shape &shape = expected.shape;
  std::vector<std::string> errors(int64_t{shape.height} * shape.channels);
  visit_rows(result, [&](const auto *row, int y, int c) {
    const int64_t line = int64_t{c} * shape.height + y;
    const float *wanted = &expected.values[line * shape.width];
    for (int x = 0; x < shape.width; x++) {
      const double error = std::abs(static_cast<double>(row[x]) - wanted[x]);
      if (!(error <= app.absolute_tolerance + app.relative_tolerance * wanted[x])) {
        errors[line] = "at (" + std::to_string(x) + ", " + std::to_string(y) + ", " + std::to_string(c) +
                       ") the result is " + std::to_string(row[x]) + ", not " + std::to_string(wanted[x]);
        return;
      }
    }
  });
  const auto first =
      std::find_if(errors.begin(), errors.end(), [](const std::string &error) { return !error.empty(); });
  return first == errors.end() ? "" : *first;
}

void filter_file(const App &app, const Knobs &knobs, const Target &target, const std::string &input_path,
                 const std::string &output_path) {
  Image file = read_image(input_path);
  if (file.dimensions() == 2) {
    file.add_dimension();
  }
  Image colours = file.cropped(2, 0, file.channels() < 3 ? 1 : 3);
  const Image input = convert_image(colours, app.type);
  const Image output = Image::make_with_shape_of(input);
  compile(app, shape_of(input), knobs, target)(input, output);
  colours.copy_from(convert_image(output, file.type()));
  const bool keeps_alpha = strcasecmp(output_path.substr(output_path.rfind('.') + 1).c_str(), "png") == 0;
  convert_and_save_image(keeps_alpha ? file : colours, output_path);
}

} // namespace sylvite::apps::pipelines
