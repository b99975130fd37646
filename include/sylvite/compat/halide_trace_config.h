// The settings that a program leaves for Halide's trace viewer. Sylvite has no viewer, so they become plain trace tags.
#pragma once

#include <limits>
#include <sstream>
#include <string>
#include <vector>

namespace Halide::Trace {

struct Point {
  Point() = default;
  Point(int x, int y) : x(x), y(y) {}

  int x = 0, y = 0;
};

inline std::ostream &operator<<(std::ostream &stream, const Point &point) {
  return stream << point.x << ',' << point.y;
}

struct Label {
  Label() = default;
  Label(std::string text, const Point &pos = {}, int fade_in_frames = 0, float h_scale = 1)
      : text(std::move(text)), pos(pos), fade_in_frames(fade_in_frames), h_scale(h_scale) {}

  std::string text;
  Point pos;
  int fade_in_frames = 0;
  float h_scale = 1;
};

/// How to draw one Func. What is negative or NaN is left to the viewer.
struct FuncConfig {
  float zoom = -1;
  int load_cost = -1, store_cost = -1;
  Point pos;
  std::vector<Point> strides;
  int color_dim = -2;
  double min = std::numeric_limits<double>::quiet_NaN(), max = min;
  std::vector<Label> labels;
  int blank_on_end_realization = -1, uninitialized_memory_color = -1;

  std::string to_trace_tag() const {
    std::ostringstream tag;
    tag << "view: at " << pos << " zoom " << zoom << " costs " << load_cost << ',' << store_cost << " color "
        << color_dim << " values " << min << ',' << max << " blank " << blank_on_end_realization << " unset "
        << uninitialized_memory_color;
    for (const Point &stride : strides) {
      tag << " stride " << stride;
    }
    for (const Label &label : labels) {
      tag << " label " << label.pos << ' ' << label.fade_in_frames << ' ' << label.h_scale << ' ' << label.text;
    }
    return tag.str();
  }
};

struct GlobalConfig {
  Point frame_size = {1920, 1080};
  int decay_factor_during_compute = 1, decay_factor_after_compute = 2;
  int hold_frames = 250, timestep = 10000;
  bool auto_layout = false;
  Point auto_layout_grid = {-1, -1}, auto_layout_pad = {32, 32};
  int default_uninitialized_memory_color = -1;

  std::string to_trace_tag() const {
    std::ostringstream tag;
    tag << "frame: size " << frame_size << " decay " << decay_factor_during_compute << ',' << decay_factor_after_compute
        << " hold " << hold_frames << " step " << timestep << " layout " << auto_layout << ' ' << auto_layout_grid
        << ' ' << auto_layout_pad << " unset " << default_uninitialized_memory_color;
    return tag.str();
  }
};

} // namespace Halide::Trace
