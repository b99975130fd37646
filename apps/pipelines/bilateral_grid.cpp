// A blur that keeps edges. Pixels are summed into a coarse grid over x, y and brightness; the grid is blurred; and each
// pixel reads it back at its own place and brightness.
#include "pipelines/apps.h"

#include <sylvite/boundary_conditions.h>
#include <sylvite/math_functions.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace sylvite::apps::pipelines {
namespace {

// The pixels along a side of a cell, and the steps from black to white.
constexpr int cell = 8;
constexpr int steps = 8;

Expr binomial(const std::function<Expr(int)> &sample) {
  return sample(-2) + sample(2) + 4 * (sample(-1) + sample(1)) + 6 * sample(0);
}

Func define_bilateral(const Request &request) {
  // `part` is 0 for the sum of a cell's pixels, and 1 for their number.
  const Var x("x"), y("y"), z("z"), c("c"), part("part"), xi("xi"), yi("yi"), yp("yp");
  const RDom r(0, cell, 0, cell, "r");
  const Func in = BoundaryConditions::repeat_edge(request.input);
  Func sample("sample"), grid("grid"), blur_z("blur_z"), blur_x("blur_x"), blur_y("blur_y"), row("row"),
      smooth("smooth");
  sample(x, y, c) = clamp(in(x, y, c), 0.f, 1.f);
  const Expr splatted = sample(x * cell + r.x - cell / 2, y * cell + r.y - cell / 2, c);
  grid(part, x, y, z, c) = 0.f;
  grid(part, x, y, clamp(cast<int>(splatted * steps + 0.5f), 0, steps), c) += select(part == 0, splatted, 1.f);
  blur_z(part, x, y, z, c) = binomial(
      [&](int i) { return select(0 <= z + i && z + i <= steps, grid(part, x, y, clamp(z + i, 0, steps), c), 0.f); });
  blur_x(part, x, y, z, c) = binomial([&](int i) { return blur_z(part, x + i, y, z, c); });
  blur_y(part, x, y, z, c) = binomial([&](int i) { return blur_x(part, x, y + i, z, c); });
  row(part, x, y, z, c) =
      lerp(blur_y(part, x, y / cell, z, c), blur_y(part, x, y / cell + 1, z, c), cast<float>(y % cell) / cell);

  const Expr depth = clamp(request.input(x, y, c), 0.f, 1.f) * steps;
  const Expr layer = clamp(cast<int>(depth), 0, steps - 1);
  const auto slice = [&](int which) {
    const auto along_x = [&](int dz) {
      return lerp(row(which, x / cell, y, layer + dz, c), row(which, x / cell + 1, y, layer + dz, c),
                  cast<float>(x % cell) / cell);
    };
    return lerp(along_x(0), along_x(1), depth - layer);
  };
  smooth(x, y, c) = slice(0) / slice(1);
  if (request.is_plain) {
    return smooth;
  }

  grid.unroll(part).update().reorder(part, r.x, r.y).unroll(part);
  if (request.on_gpu()) {
    // One kernel, since the grids' trips through memory would cost more than a tile's margin of 5 cells does.
    const int columns = request.knobs.at("columns"), rows = request.knobs.at("rows");
    const int threads = request.knobs.at("threads");
    const Var place("place"), thread("thread");
    smooth.tile(x, y, xi, yi, columns * cell, rows * cell).gpu_blocks(x, y, c);
    smooth.split(yi, yi, yp, cell).reorder(yp, xi, yi).fuse(xi, yi, place).split(place, place, thread, threads);
    smooth.reorder(place, thread).gpu_threads(thread).unroll(yp).gpu_blocks_per_sm(request.knobs.at("blocks"));
    // A cell's layers lie side by side, so that the cells under a warp's pixels are in different banks.
    for (Func stage : {blur_z, blur_y}) {
      stage.reorder_storage(part, z, x, y, c);
    }
    blur_y.compute_at(smooth, x).split(y, y, yp, (rows + 2) / 2).reorder(part, yp, z, x, y).unroll(part).unroll(yp);
    blur_y.fuse(z, x, place).fuse(place, y, place).split(place, place, thread, threads);
    blur_y.reorder(place, thread).gpu_threads(thread);
    blur_x.compute_at(blur_y, place).store_in(MemoryType::Register).unroll(part).unroll(y);
    // Each thread sums one cell, into its own column of shared memory.
    for (Func stage : {grid, blur_z}) {
      stage.compute_at(smooth, x).reorder(part, z, x, y).fuse(x, y, thread).gpu_threads(thread).unroll(part).unroll(z);
    }
    const RVar pair("pair");
    grid.update().fuse(x, y, thread).gpu_threads(thread).unroll(r.x).split(r.y, r.y, pair, 2).unroll(pair);
    sample.compute_at(grid, r.y).store_in(MemoryType::Register).unroll(x).unroll(y);
  } else {
    const int lanes = request.target.natural_vector_size<float>();
    for (Func stage : {grid, blur_z, blur_x, blur_y}) {
      stage.reorder_storage(x, part, z, y, c);
    }
    for (Func stage : {blur_z, blur_y}) {
      stage.compute_root().bound(part, 0, 2).bound(z, 0, steps + 1).unroll(part);
      stage.reorder(part, x, z, y).parallel(y).vectorize(x, lanes, TailStrategy::GuardWithIf);
    }
    grid.compute_at(blur_z, y).vectorize(x, lanes, TailStrategy::GuardWithIf);
    blur_x.compute_root().reorder(part, x, z, y).parallel(y).vectorize(x, lanes, TailStrategy::GuardWithIf);
    smooth.parallel(y, cell, TailStrategy::GuardWithIf).vectorize(x, cell, TailStrategy::GuardWithIf);
  }
  return smooth;
}

// The grid of one part of one channel. The cell at 0, 0, 0 is `margin` in from each side.
constexpr int margin = 2;

Planes blurred_along(const Planes &grid, int dx, int dy, int dz) {
  constexpr std::array<float, 5> taps = {1, 4, 6, 4, 1};
  Planes out(grid.shape);
  for_each_row(grid.shape, [&](int y, int z) {
    for (int x = 0; x < grid.shape.width; x++) {
      for (int i = -2; i <= 2; i++) {
        out.row(y, z)[x] += taps[i + 2] * grid.at(x + i * dx, y + i * dy, z + i * dz);
      }
    }
  });
  return out;
}

Planes blurred_grid(const Planes &in, int c, bool counts) {
  Planes grid(
      {in.shape.width / cell + 2 + 2 * margin, in.shape.height / cell + 2 + 2 * margin, steps + 1 + 2 * margin});
  for_each_row({grid.shape.width, grid.shape.height}, [&](int y, int) {
    for (int j = 0; j < cell; j++) {
      for (int i = 0; i < grid.shape.width * cell; i++) {
        const float value =
            std::clamp(in.at(i - margin * cell - cell / 2, (y - margin) * cell + j - cell / 2, c), 0.f, 1.f);
        grid.row(y, static_cast<int>(std::floor(value * steps + 0.5f)) + margin)[i / cell] += counts ? 1 : value;
      }
    }
  });
  return blurred_along(blurred_along(blurred_along(grid, 0, 0, 1), 1, 0, 0), 0, 1, 0);
}

float interpolate(const Planes &grid, float x, float y, float z) {
  float total = 0;
  for (int corner = 0; corner < 8; corner++) {
    const int i = static_cast<int>(x) + corner % 2, j = static_cast<int>(y) + corner / 2 % 2;
    const int k = static_cast<int>(z) + corner / 4;
    const auto nearness = [](float place, int index) { return 1 - std::abs(place - static_cast<float>(index)); };
    total += nearness(x, i) * nearness(y, j) * nearness(z, k) * grid.at(i + margin, j + margin, k + margin);
  }
  return total;
}

Planes bilateral_reference(const Planes &in) {
  Planes out(in.shape);
  for (int c = 0; c < in.shape.channels; c++) {
    const Planes sums = blurred_grid(in, c, false), counts = blurred_grid(in, c, true);
    for_each_row({in.shape.width, in.shape.height}, [&](int y, int) {
      for (int x = 0; x < in.shape.width; x++) {
        const float u = static_cast<float>(x) / cell, v = static_cast<float>(y) / cell;
        const float w = std::clamp(in.at(x, y, c), 0.f, 1.f) * steps;
        out.row(y, c)[x] = interpolate(sums, u, v, w) / interpolate(counts, u, v, w);
      }
    });
  }
  return out;
}

} // namespace

App bilateral_app() {
  return {.name = "bilateral",
          .summary = "A bilateral grid of floats, with 8x8 cells and 9 levels.",
          .type = Float(32),
          .shape = {8192, 8192},
          .knobs = {{"columns", 16}, {"rows", 11}, {"threads", 352}, {"blocks", 3}},
          .define = define_bilateral,
          .reference = bilateral_reference,
          .absolute_tolerance = 1e-4};
}

} // namespace sylvite::apps::pipelines
