// Blur and unsharp mask. On the GPU a thread makes a patch of the output, whose rows are 16-byte accesses.
#include "pipelines/apps.h"

#include <sylvite/boundary_conditions.h>

#include <array>
#include <cmath>

namespace sylvite::apps::pipelines {
namespace {

Func define_blur(const Request &request) {
  const Var x("x"), y("y"), c("c"), xi("xi"), yi("yi"), xp("xp"), yp("yp");
  const Func in = BoundaryConditions::repeat_edge(request.input);
  const auto mean = [](const Expr &a, const Expr &b, const Expr &c) {
    return cast<uint16_t>((cast<uint32_t>(a) + b + c) / 3);
  };
  Func across("across"), blur("blur");
  across(x, y, c) = mean(in(x - 1, y, c), in(x, y, c), in(x + 1, y, c));
  blur(x, y, c) = mean(across(x, y - 1, c), across(x, y, c), across(x, y + 1, c));
  if (request.is_plain) {
    return blur;
  }

  if (request.on_gpu()) {
    const int rows = request.knobs.at("rows");
    blur.tile(x, y, xi, yi, 8 * request.knobs.at("threads_x"), rows * request.knobs.at("threads_y"))
        .tile(xi, yi, xp, yp, 8, rows)
        .gpu_blocks(x, y, c)
        .gpu_threads(xi, yi)
        .vectorize(xp)
        .unroll(yp);
    across.compute_at(blur, xi).store_in(MemoryType::Register).unroll(x).unroll(y);
  } else {
    const int lanes = request.target.natural_vector_size<uint16_t>();
    blur.split(y, y, yi, 32, TailStrategy::GuardWithIf).parallel(y).vectorize(x, lanes, TailStrategy::GuardWithIf);
    across.compute_at(blur, y).vectorize(x, lanes, TailStrategy::RoundUp);
  }
  return blur;
}

Planes blur_reference(const Planes &in) {
  Planes out(in.shape);
  for_each_row(in.shape, [&](int y, int c) {
    float *row = out.row(y, c);
    for (int x = 0; x < in.shape.width; x++) {
      int total = 0;
      for (int j = y - 1; j <= y + 1; j++) {
        total += static_cast<int>(in.at(x - 1, j, c) + in.at(x, j, c) + in.at(x + 1, j, c)) / 3;
      }
      const int mean = total / 3;
      row[x] = static_cast<float>(mean);
    }
  });
  return out;
}

constexpr int radius = 3;
constexpr std::array<float, 3> luma_weights = {0.299f, 0.587f, 0.114f};

// A Gaussian with a deviation of 1.5, whose taps sum to 1.
float tap(int offset) {
  const auto bell = [](int i) { return std::exp(-i * i / (2 * 1.5 * 1.5)); };
  double total = 0;
  for (int i = -radius; i <= radius; i++) {
    total += bell(i);
  }
  return static_cast<float>(bell(offset) / total);
}

Expr gaussian(const std::function<Expr(int)> &sample) {
  Expr total = tap(0) * sample(0);
  for (int i = 1; i <= radius; i++) {
    total += tap(i) * (sample(-i) + sample(i));
  }
  return total;
}

// Adds to each channel what a blur would take from the luma.
Func define_unsharp(const Request &request) {
  const Var x("x"), y("y"), c("c"), xi("xi"), yi("yi"), xp("xp"), yp("yp");
  const Func in = BoundaryConditions::repeat_edge(request.input);
  Func luma("luma"), down("down"), detail("detail"), sharp("sharp");
  luma(x, y) = request.shape.channels == 1
                   ? in(x, y, 0)
                   : luma_weights[0] * in(x, y, 0) + luma_weights[1] * in(x, y, 1) + luma_weights[2] * in(x, y, 2);
  down(x, y) = gaussian([&](int i) { return luma(x, y + i); });
  detail(x, y) = luma(x, y) - gaussian([&](int i) { return down(x + i, y); });
  sharp(x, y, c) = request.input(x, y, c) + detail(x, y);
  if (request.is_plain) {
    return sharp;
  }

  if (request.on_gpu()) {
    const int rows = request.knobs.at("rows"), threads_x = request.knobs.at("threads_x");
    const int threads_y = request.knobs.at("threads_y");
    sharp.tile(x, y, xi, yi, 4 * threads_x, rows * threads_y)
        .tile(xi, yi, xp, yp, 4, rows)
        .reorder(xp, c, yp, xi, yi, x, y)
        .gpu_blocks(x, y)
        .gpu_threads(xi, yi)
        .vectorize(xp)
        .unroll(c)
        .unroll(yp);
    down.compute_at(sharp, xi).store_in(MemoryType::Register).unroll(x).unroll(y);
    // Starting the tile at a multiple of 4 makes its loads and stores 16 bytes too.
    const Var piece("piece"), thread("thread");
    luma.compute_at(sharp, x)
        .align_bounds(x, 4)
        .split(x, x, xp, 4)
        .fuse(x, y, piece)
        .split(piece, piece, thread, threads_x * threads_y)
        .split(thread, yi, xi, threads_x)
        .reorder(xp, piece, xi, yi)
        .gpu_threads(xi, yi)
        .vectorize(xp)
        .unroll(piece);
  } else {
    const int lanes = request.target.natural_vector_size<float>();
    sharp.split(y, y, yi, 32, TailStrategy::GuardWithIf)
        .reorder(x, c, yi, y)
        .parallel(y)
        .vectorize(x, lanes, TailStrategy::GuardWithIf);
    luma.compute_at(sharp, y).vectorize(x, lanes, TailStrategy::RoundUp);
    down.compute_at(sharp, yi).vectorize(x, lanes, TailStrategy::RoundUp);
    detail.compute_at(sharp, yi).vectorize(x, lanes, TailStrategy::RoundUp);
  }
  return sharp;
}

Planes unsharp_reference(const Planes &in) {
  const Shape plane{in.shape.width, in.shape.height};
  Planes luma(plane);
  for_each_row(plane, [&](int y, int) {
    for (int x = 0; x < plane.width; x++) {
      for (int c = 0; c < in.shape.channels; c++) {
        luma.row(y, 0)[x] += (in.shape.channels == 1 ? 1 : luma_weights[c]) * in.at(x, y, c);
      }
    }
  });
  float taps[2 * radius + 1];
  for (int i = -radius; i <= radius; i++) {
    taps[i + radius] = tap(i);
  }
  Planes out(in.shape);
  for_each_row(plane, [&](int y, int) {
    for (int x = 0; x < plane.width; x++) {
      float blurred = 0;
      for (int j = -radius; j <= radius; j++) {
        for (int i = -radius; i <= radius; i++) {
          blurred += taps[i + radius] * taps[j + radius] * luma.at(x + i, y + j, 0);
        }
      }
      for (int c = 0; c < in.shape.channels; c++) {
        out.row(y, c)[x] = in.at(x, y, c) + luma.at(x, y, 0) - blurred;
      }
    }
  });
  return out;
}

} // namespace

App blur_app() {
  return {.name = "blur",
          .summary = "A 3x3 box blur of uint16.",
          .type = UInt(16),
          .shape = {8192, 8192},
          .knobs = {{"threads_x", 32}, {"threads_y", 4}, {"rows", 4}},
          .define = define_blur,
          .reference = blur_reference};
}

App unsharp_app() {
  return {.name = "unsharp",
          .summary = "An unsharp mask of floats, with a 7x7 Gaussian.",
          .type = Float(32),
          .shape = {4096, 4096, 3},
          .knobs = {{"threads_x", 32}, {"threads_y", 8}, {"rows", 4}},
          .define = define_unsharp,
          .reference = unsharp_reference,
          .absolute_tolerance = 1e-5};
}

} // namespace sylvite::apps::pipelines
