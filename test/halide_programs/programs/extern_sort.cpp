// An extern stage sorts the rows of a Func, and answers bounds queries.
#include "Halide.h"
#include "check.h"
#include <algorithm>

using namespace Halide;

extern "C" HALIDE_EXPORT_SYMBOL int sort_rows(halide_buffer_t *in, int width, halide_buffer_t *out) {
  if (in->is_bounds_query()) {
    in->dim[0].min = 0;
    in->dim[0].extent = width;
    in->dim[1].min = out->dim[1].min;
    in->dim[1].extent = out->dim[1].extent;
    return halide_error_code_success;
  }
  if (in->type != halide_type_of<int>()) {
    halide_error(nullptr, "sort_rows takes int32");
    return halide_error_code_bad_type;
  }
  const Runtime::Buffer<const int> source(*in);
  Runtime::Buffer<int> sorted(*out);
  for (int y = sorted.dim(1).min(); y <= sorted.dim(1).max(); y++) {
    std::vector<int> row(&source(0, y), &source(0, y) + width);
    std::sort(row.begin(), row.end());
    for (int x = sorted.dim(0).min(); x <= sorted.dim(0).max(); x++) {
      sorted(x, y) = row[x];
    }
  }
  sorted.set_host_dirty(false);
  out->set_host_dirty();
  return halide_error_code_success;
}

int main() {
  const Target target = get_jit_target_from_environment();
  const Buffer<int> input = noise_image<int>({15, 12});
  Param<int> width("width", 15);
  Var x, y, xi, yi;
  Func negated, sorted, gaps;
  negated(x, y) = -input(x, y);
  const std::vector<ExternFuncArgument> arguments = {negated, width};
  sorted.define_extern("sort_rows", arguments, Int(32), {x, y});
  gaps(x, y) = sorted(x + 1, y) - sorted(x, y);
  if (target.has_gpu_feature()) {
    negated.compute_root().gpu_tile(x, y, xi, yi, 4, 4);
    sorted.compute_root();
    gaps.gpu_tile(x, y, xi, yi, 4, 4);
  } else {
    gaps.split(y, y, yi, 4).parallel(y);
    negated.compute_at(gaps, y);
    sorted.compute_at(gaps, y);
  }

  const auto expected = [](int i, int j) {
    int row[15];
    for (int n = 0; n < 15; n++) {
      row[n] = -noise(n, j);
    }
    std::sort(row, row + 15);
    return row[i + 1] - row[i];
  };
  return matches<int>("gaps", gaps.realize({14, 12}, target), expected) ? 0 : 1;
}
