// Row softmax and histogram equalization: pipelines whose every output waits on a reduction.
#include "pipelines/apps.h"

#include <sylvite/math_functions.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace sylvite::apps::pipelines {
namespace {

Func define_softmax(const Request &request) {
  const Var x("x"), y("y"), c("c"), piece("piece"), thread("thread"), lane("lane");
  const RDom r(0, request.shape.width, "r");
  const RVar r_piece("r_piece"), r_thread("r_thread"), r_lane("r_lane");
  Func row("row"), largest("largest"), weight("weight"), total("total"), softmax("softmax");
  row(x, y, c) = request.input(x, y, c);
  largest(y, c) = Float(32).min();
  largest(y, c) = max(largest(y, c), row(r, y, c));
  weight(x, y, c) = exp(row(x, y, c) - largest(y, c));
  total(y, c) += weight(r, y, c);
  softmax(x, y, c) = weight(x, y, c) * (1 / total(y, c));
  if (request.is_plain) {
    return softmax;
  }

  if (!request.on_gpu()) {
    const int lanes = request.target.natural_vector_size<float>();
    softmax.split(y, piece, y, 8, TailStrategy::GuardWithIf).parallel(piece);
    softmax.vectorize(x, lanes, TailStrategy::GuardWithIf);
    weight.compute_at(softmax, y).vectorize(x, lanes, TailStrategy::GuardWithIf);
    for (Func reduction : {largest, total}) {
      Func partial = reduction.compute_at(softmax, y).update().split(r, r_piece, r_lane, lanes).rfactor(r_lane, lane);
      partial.compute_at(softmax, y).vectorize(lane).update().vectorize(lane);
    }
    return softmax;
  }

  // A block takes a row. If that fits in its registers, it is read once.
  const int threads = request.knobs.at("threads");
  const bool fits = request.shape.width <= 64 * threads;
  const auto spread = [&](Func func) {
    func.split(x, x, lane, 4).split(x, piece, thread, threads).reorder(lane, piece, thread);
    func.gpu_threads(thread).vectorize(lane);
    return fits ? func.unroll(piece) : func;
  };
  spread(softmax).gpu_blocks(y, c);
  if (fits) {
    spread(row).compute_at(softmax, y).store_in(MemoryType::Register);
    spread(weight).compute_at(softmax, y).store_in(MemoryType::Register);
  }
  for (Func reduction : {largest, total}) {
    Stage update = reduction.compute_at(softmax, y).store_in(MemoryType::Register).update();
    update.split(r, r_piece, r_lane, 4).split(r_piece, r_piece, r_thread, threads).unroll(r_lane);
    (fits ? update.unroll(r_piece) : update).gpu_reduce(r_thread);
  }
  return softmax;
}

Planes softmax_reference(const Planes &in) {
  Planes out = in;
  for_each_row(in.shape, [&](int y, int c) {
    float *row = out.row(y, c);
    const double largest = *std::max_element(row, row + in.shape.width);
    double total = 0;
    for (int x = 0; x < in.shape.width; x++) {
      total += std::exp(row[x] - largest);
    }
    for (int x = 0; x < in.shape.width; x++) {
      row[x] = static_cast<float>(std::exp(row[x] - largest) / total);
    }
  });
  return out;
}

constexpr int levels = 256;

// Moves all of a pixel's channels by as much as evens out the histogram of the luma.
Func define_equalize(const Request &request) {
  const auto [width, height, channels] = request.shape;
  const Var x("x"), y("y"), c("c"), level("level"), strip("strip"), xi("xi"), yi("yi"), lane("lane");
  const RDom r(0, width, 0, height, "r");
  const RDom below(0, levels, "below");
  const RVar r_strip("r_strip"), r_row("r_row"), r_piece("r_piece"), r_thread("r_thread"), r_lane("r_lane");
  const auto in = [&](int channel) { return cast<uint16_t>(request.input(x, y, channel)); };
  Func luma("luma"), histogram("histogram"), rank("rank"), shift("shift"), equalized("equalized");
  luma(x, y) = cast<uint8_t>(channels == 1 ? in(0) : (77 * in(0) + 150 * in(1) + 29 * in(2) + 128) >> 8);
  histogram(level) = 0;
  histogram(cast<int>(luma(r.x, r.y))) += 1;
  rank(level) += select(below <= level, histogram(below), 0);
  shift(level) = cast<int16_t>(cast<int64_t>(rank(level)) * (levels - 1) / (width * height) - level);
  const Expr moved = cast<int16_t>(request.input(x, y, c)) + shift(cast<int>(luma(x, y)));
  equalized(x, y, c) = cast<uint8_t>(clamp(moved, 0, levels - 1));
  if (request.is_plain) {
    return equalized;
  }

  const int rows = request.on_gpu() ? request.knobs.at("rows") : 64;
  Func partial = histogram.compute_root().update().split(r.y, r_strip, r_row, rows).rfactor(r_strip, strip);
  shift.compute_root();
  if (!request.on_gpu()) {
    const int lanes = request.target.natural_vector_size<uint8_t>();
    partial.compute_root().update().parallel(strip);
    luma.in(partial).compute_at(partial, r_row).vectorize(x, lanes, TailStrategy::GuardWithIf);
    equalized.split(x, x, lane, lanes, TailStrategy::GuardWithIf).reorder(lane, c, x, y);
    equalized.vectorize(lane).unroll(c).parallel(y, 16, TailStrategy::GuardWithIf);
    return equalized;
  }

  // A block counts a strip in shared memory, and a tree then sums each level over the strips.
  const int threads = request.knobs.at("threads");
  Func counts = partial.in().compute_root().gpu_blocks(strip).gpu_threads(level);
  partial.compute_at(counts, strip).gpu_threads(level);
  partial.update()
      .atomic()
      .split(r.x, r_piece, r_lane, 16)
      .split(r_piece, r_piece, r_thread, threads)
      .reorder(r_lane, r_piece, r_row, r_thread)
      .gpu_threads(r_thread)
      .unroll(r_lane);
  luma.in(partial).compute_at(partial, r_piece).store_in(MemoryType::Register).unroll(x);
  histogram.gpu_tile(level, xi, levels).update().gpu_reduce(r_strip, 256).gpu_blocks(level);
  shift.gpu_blocks(level);
  rank.compute_at(shift, level).update().gpu_reduce(below);

  equalized.tile(x, y, xi, yi, 16 * 32, 8)
      .split(xi, xi, lane, 16)
      .reorder(lane, c, xi, yi, x, y)
      .gpu_blocks(x, y)
      .gpu_threads(xi, yi)
      .vectorize(lane)
      .unroll(c);
  return equalized;
}

Planes equalize_reference(const Planes &in) {
  const auto luma = [&](int x, int y) {
    return in.shape.channels == 1
               ? static_cast<int>(in.at(x, y, 0))
               : static_cast<int>(77 * in.at(x, y, 0) + 150 * in.at(x, y, 1) + 29 * in.at(x, y, 2) + 128) / 256;
  };
  std::array<int64_t, levels> ranks{};
  for (int y = 0; y < in.shape.height; y++) {
    for (int x = 0; x < in.shape.width; x++) {
      ranks[luma(x, y)]++;
    }
  }
  std::partial_sum(ranks.begin(), ranks.end(), ranks.begin());
  Planes out(in.shape);
  for_each_row(in.shape, [&](int y, int c) {
    for (int x = 0; x < in.shape.width; x++) {
      const int level = luma(x, y);
      const int64_t shift = ranks[level] * (levels - 1) / ranks.back() - level;
      out.row(y, c)[x] = std::clamp(in.at(x, y, c) + static_cast<float>(shift), 0.f, levels - 1.f);
    }
  });
  return out;
}

} // namespace

App softmax_app() {
  return {.name = "softmax",
          .summary = "The softmax of each row of floats.",
          .type = Float(32),
          .shape = {4096, 16384},
          .knobs = {{"threads", 256}},
          .define = define_softmax,
          .reference = softmax_reference,
          .relative_tolerance = 2e-5};
}

App equalize_app() {
  return {.name = "equalize",
          .summary = "Histogram equalization of the luma of uint8.",
          .type = UInt(8),
          .shape = {8192, 8192, 3},
          .knobs = {{"threads", 256}, {"rows", 8}},
          .define = define_equalize,
          .reference = equalize_reference,
          .input_reads = 2};
}

} // namespace sylvite::apps::pipelines
