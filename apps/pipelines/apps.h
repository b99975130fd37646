// The example pipelines: for each, the algorithm with a GPU and a CPU schedule, and a plain reference.
#pragma once

#include <sylvite/func.h>
#include <sylvite/operators.h>

#include <functional>
#include <map>

namespace sylvite::apps::pipelines {

struct Shape {
  int width = 0, height = 0, channels = 1;

  int64_t elements() const { return int64_t{width} * height * channels; }
};

// What the references work on: dense planes of floats, which hold every uint8 and uint16 exactly.
struct Planes {
  explicit Planes(const Shape &shape) : shape(shape), values(shape.elements()) {}

  float *row(int y, int c) { return values.data() + (int64_t{c} * shape.height + y) * shape.width; }
  // Coordinates outside the image are clamped to it.
  float at(int x, int y, int c) const;

  Shape shape;
  std::vector<float> values;
};

// The tunable numbers of a GPU schedule, by name.
using Knobs = std::map<std::string, int>;

// Both the input and the output are dense planes of one type and shape, which is fixed when they are compiled.
struct Request {
  ImageParam input;
  Shape shape;
  Target target;
  Knobs knobs;
  // Whether to leave the algorithm without a schedule.
  bool is_plain = false;

  bool on_gpu() const { return target.has_gpu_feature(); }
};

struct App {
  std::string name, summary;
  Type type;
  // What is timed by default.
  Shape shape;
  Knobs knobs;
  Func (*define)(const Request &request);
  Planes (*reference)(const Planes &input);
  // A result may differ from the reference by the first, plus the second times the reference.
  double absolute_tolerance = 0, relative_tolerance = 0;
  // How often any schedule must read the input.
  int input_reads = 1;
};

App blur_app();
App softmax_app();
App unsharp_app();
App equalize_app();
App bilateral_app();

// Calls on_row(y, c) for each row, on all cores.
void for_each_row(const Shape &shape, const std::function<void(int, int)> &on_row);

} // namespace sylvite::apps::pipelines
