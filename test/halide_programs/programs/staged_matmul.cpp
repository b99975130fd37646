// A matrix product whose operands pass through wrappers, with a tile of sums in registers.
#include "Halide.h"
#include "check.h"

using namespace Halide;

int main() {
  const Target target = get_jit_target_from_environment();
  constexpr int size = 32;
  ImageParam a(type_of<float>(), 2), b(type_of<float>(), 2);
  Var x, y, xi, yi, xii, yii;
  const RDom k(0, size);
  Func partial, out;
  partial(x, y) += a(k, y) * b(x, k);
  out(x, y) = partial(x, y);

  out.bound(x, 0, size).bound(y, 0, size);
  for (ImageParam *operand : {&a, &b}) {
    operand->dim(0).set_bounds(0, size).dim(1).set_min(0).set_extent(size).set_stride(size);
    operand->set_host_alignment(16);
  }
  if (target.has_gpu_feature()) {
    RVar ko, ki;
    out.tile(x, y, xi, yi, 16, 16).tile(xi, yi, xii, yii, 2, 2).unroll(xii).unroll(yii);
    out.gpu_blocks(x, y).gpu_threads(xi, yi);
    partial.compute_at(out, x).store_in(MemoryType::Register);
    partial.tile(x, y, xii, yii, 2, 2, TailStrategy::RoundUp).unroll(xii).unroll(yii).gpu_threads(x, y);
    partial.update().split(k, ko, ki, 8).tile(x, y, xii, yii, 2, 2).reorder(xii, yii, ki, x, y, ko);
    partial.update().unroll(xii).unroll(yii).gpu_threads(x, y);
    a.in().compute_at(partial, ko).store_in(MemoryType::GPUShared).split(_1, yi, yii, 2).gpu_threads(_0, yi);
    b.in().compute_at(partial, ko).store_in(MemoryType::GPUShared).split(_0, xi, xii, 2).gpu_threads(xi, _1);
  } else {
    out.tile(x, y, xi, yi, 8, 4).vectorize(xi).unroll(yi).reorder(xi, yi, y, x).parallel(x);
    partial.compute_at(out, y).store_in(MemoryType::Stack).vectorize(x).unroll(y);
    partial.update().reorder(x, y, k).vectorize(x).unroll(y).unroll(k, 2);
    b.in(partial).compute_at(out, x).vectorize(_0);
  }

  a.set(noise_image<float>({size, size}));
  b.set(noise_image<float>({size, size}));
  const auto expected = [](int i, int j) { return total(0, size, [&](int n) { return noise(n, j) * noise(i, n); }); };
  return matches<float>("product", out.realize({size, size}, target), expected) ? 0 : 1;
}
