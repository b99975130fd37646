#include "linear_layer/linear_layer.h"

namespace sylvite::apps {

namespace {

// The tanh form, which cuBLASLt's epilogue computes too.
Expr gelu(const Expr &v) {
  const Expr half = 0.5f * v;
  return half + half * fast_tanh(v * (0.7978845608f + 0.0356774081f * (v * v)));
}

} // namespace

LinearLayer::LinearLayer(bool is_plain) {
  const Var x("x"), y("y"), xi("xi"), yi("yi"), yw("yw"), band("band"), panel("panel"), turn("turn");
  const RDom k(0, input.width(), "k");
  const RVar ko("ko"), ki("ki");
  Func product("product"), result("result");

  product(x, y) += cast<float>(input(k, y)) * cast<float>(weights(k, x));
  result(x, y) = cast<bfloat16_t>(gelu(product(x, y) + cast<float>(bias(x))));
  out(x, y) = result(x, y);
  if (is_plain) {
    return;
  }

  out.tile(x, y, xi, yi, 256, 128).split(y, y, band, 8).reorder(xi, yi, band, x, y).fuse(band, x, x).fuse(x, y, x);
  out.split(x, turn, x, gpu_sm_count()).reorder(turn, x).gpu_blocks(x);
  out.tile(xi, yi, panel, yw, xi, yi, 64, 64).gpu_warpgroups(yw).unroll(panel).gpu_copy(xi, yi, CopyEngine::TMA);
  result.compute_at(out, panel).hoist_storage(out, yw).store_in(MemoryType::GPUShared).ring_buffer(2);
  product.compute_at(out, turn).store_in(MemoryType::Register);
  product.update().split(k, ko, ki, 64).split(y, yw, yi, 64).reorder(x, yi, ki, yw, ko);
  product.update().gpu_warpgroups(yw).tile_matmul(ki, x, yi);
  for (Func tile : {input.in(), weights.in()}) {
    tile.compute_at(product, ko).store_in(MemoryType::GPUSharedAsync).gpu_copy(CopyEngine::TMA).ring_buffer(4).async();
  }
  // The producer fetches the bias too, so that the epilogue never waits for global memory.
  bias.in().compute_at(out, turn).store_in(MemoryType::GPUSharedAsync).gpu_copy(CopyEngine::TMA).ring_buffer(2).async();
}

} // namespace sylvite::apps
