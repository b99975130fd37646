// Boundary conditions give the right edges, and an interior that pays nothing for them.
#include <gmock/gmock.h>

#include <algorithm>
#include <sstream>

#include "sylvite/sylvite.h"

namespace sylvite {
namespace {

enum class Edge { Repeat, Constant, Wrap, MirrorImage, MirrorInterior };
enum class Schedule { Scalar, ParallelRows, GuardedRows, Tiles, StagedTiles, Gpu, GpuStaged };

int pixel(int x, int y) {
  return (x * 37 + y * 11) % 101;
}

/// -1 for the constant.
int source_coordinate(Edge edge, int i, int size) {
  switch (edge) {
  case Edge::Repeat:
    return std::clamp(i, 0, size - 1);
  case Edge::Constant:
    return i < size ? i : -1;
  case Edge::Wrap:
    return (i + size) % size;
  case Edge::MirrorImage:
    return i < 0 ? -1 - i : std::min(i, 2 * size - 1 - i);
  default:
    return std::min(std::abs(i), 2 * size - 2 - i);
  }
}

class Interior : public testing::TestWithParam<std::pair<Edge, Schedule>> {
protected:
  Interior() {
    padded(x, y) = extended()(x, y);
    out(x, y) = padded(x - 1, y) + 2 * padded(x + 1, y) + 3 * padded(x, y - 1) + 4 * padded(x, y + 1);
    switch (schedule) {
    case Schedule::Scalar:
      break;
    case Schedule::ParallelRows:
      out.vectorize(x, 8).parallel(y);
      break;
    case Schedule::GuardedRows:
      out.vectorize(x, 8, TailStrategy::GuardWithIf);
      break;
    case Schedule::StagedTiles:
      padded.compute_at(out, x).vectorize(x, 8);
      [[fallthrough]];
    case Schedule::Tiles:
      out.tile(x, y, xi, yi, 64, 8).vectorize(xi, 8).parallel(y);
      break;
    case Schedule::GpuStaged:
      padded.compute_at(out, x).gpu_threads(x, y);
      [[fallthrough]];
    case Schedule::Gpu:
      out.gpu_tile(x, y, xi, yi, 16, 4);
      target = target.with_feature(Target::CUDA);
      break;
    }
  }

  Func extended() const {
    switch (edge) {
    case Edge::Repeat:
      return BoundaryConditions::repeat_edge(in);
    case Edge::Constant:
      return BoundaryConditions::constant_exterior(in, 7);
    case Edge::Wrap:
      return BoundaryConditions::repeat_image(in);
    case Edge::MirrorImage:
      return BoundaryConditions::mirror_image(in);
    default:
      return BoundaryConditions::mirror_interior(in);
    }
  }

  void check(int width, int height) {
    Buffer<int> image(width, height);
    image.for_each_element([&](int i, int j) { image(i, j) = pixel(i, j); });
    in.set(image);
    auto at = [&](int i, int j) {
      i = source_coordinate(edge, i, width);
      j = source_coordinate(edge, j, height);
      return i < 0 || j < 0 ? 7 : pixel(i, j);
    };
    Buffer<int> result = out.realize({width, height}, target);
    for (int j = 0; j < height; j++) {
      for (int i = 0; i < width; i++) {
        ASSERT_EQ(result(i, j), at(i - 1, j) + 2 * at(i + 1, j) + 3 * at(i, j - 1) + 4 * at(i, j + 1))
            << i << ", " << j << " of " << width << " x " << height;
      }
    }
  }

  Edge edge = GetParam().first;
  Schedule schedule = GetParam().second;
  ImageParam in{Int(32), 2, "in"};
  Var x{"x"}, y{"y"}, xi{"xi"}, yi{"yi"};
  Func padded{"padded"}, out{"out"};
  Target target = get_host_target();
};

TEST_P(Interior, IsFreeOfEdgeHandlingAndTheEdgesAreRight) {
  check(3, 2);
  check(64, 8);
  check(203, 27);

  bool is_vector = schedule != Schedule::Scalar && schedule < Schedule::Gpu;
  std::string code = out.lowered_stmt(target);
  std::istringstream lines(code);
  int plain = 0, copies = 0;
  for (std::string line; std::getline(lines, line);) {
    auto has = [&](const char *text) { return line.find(text) != std::string::npos; };
    if (has("in[") && has("] = ") && !has("assert")) {
      copies++;
      bool handles_edges = has("min(") || has("max(") || has("select(") || has(" if ") || has(" % ");
      plain += !handles_edges && (!is_vector || has("in[ramp(")) ? 1 : 0;
    }
  }
  EXPECT_GE(plain, 1) << code;
  EXPECT_LE(copies, 4) << code;
}

INSTANTIATE_TEST_SUITE_P(
    Each, Interior,
    testing::Values(std::pair{Edge::Repeat, Schedule::Scalar}, std::pair{Edge::Repeat, Schedule::ParallelRows},
                    std::pair{Edge::Repeat, Schedule::GuardedRows}, std::pair{Edge::Repeat, Schedule::Tiles},
                    std::pair{Edge::Repeat, Schedule::StagedTiles}, std::pair{Edge::Repeat, Schedule::Gpu},
                    std::pair{Edge::Repeat, Schedule::GpuStaged}, std::pair{Edge::Constant, Schedule::GuardedRows},
                    std::pair{Edge::Constant, Schedule::Tiles}, std::pair{Edge::Constant, Schedule::GpuStaged},
                    std::pair{Edge::Wrap, Schedule::ParallelRows}, std::pair{Edge::MirrorImage, Schedule::ParallelRows},
                    std::pair{Edge::MirrorInterior, Schedule::ParallelRows}));

} // namespace
} // namespace sylvite
