// The algorithms of algorithms.py, for the program that test_autoscheduler.py pastes their schedules into.
#pragma once

#include <sylvite/sylvite.h>

namespace algorithms {

using namespace sylvite;

inline const Var x("x"), y("y");
constexpr int head_size = 64;

inline ImageParam image(Type type, const char *name, int width = 4096) {
  ImageParam made(type, 2, name);
  made.set_estimates({{0, width}, {0, 4096}});
  return made;
}

inline Func sized(Func out, int width = 4096) {
  return out.set_estimates({{0, width}, {0, 4096}});
}

inline Func matmul(Type type = BFloat(16)) {
  const ImageParam a = image(type, "a"), b = image(type, "b");
  const RDom k(0, a.width(), "k");
  Func out("out");
  out(x, y) += cast<float>(a(k, y)) * cast<float>(b(k, x));
  return sized(out);
}

inline Func float32_matmul() {
  return matmul(Float(32));
}

inline Func attention() {
  const ImageParam q = image(BFloat(16), "q", head_size), k = image(BFloat(16), "k", head_size),
                   v = image(BFloat(16), "v", head_size);
  const RDom feature(0, head_size, "feature"), key(0, k.height(), "key");
  Func dot("dot"), logit("logit"), top("top"), weight("weight"), total("total"), mixed("mixed"), out("out");
  dot(x, y) += cast<float>(q(feature, y)) * cast<float>(k(feature, x));
  logit(x, y) = select(x <= y, dot(x, y) * 0.125F, Float(32).min());
  top(y) = maximum(logit(key, y));
  weight(x, y) = exp(logit(x, y) - top(y));
  total(y) += weight(key, y);
  mixed(x, y) += cast<float>(cast<bfloat16_t>(weight(key, y))) * cast<float>(v(x, key));
  out(x, y) = cast<bfloat16_t>(mixed(x, y) / total(y));
  return sized(out.bound(x, 0, head_size), head_size);
}

inline Func norm() {
  const ImageParam a = image(Float(32), "a");
  const RDom r(0, a.width(), "r");
  Func mean("mean"), variance("variance"), out("out");
  mean(y) = sum(a(r, y)) / a.width();
  variance(y) = sum((a(r, y) - mean(y)) * (a(r, y) - mean(y))) / a.width();
  out(x, y) = (a(x, y) - mean(y)) * rsqrt(variance(y) + 0.5F);
  return sized(out);
}

inline Func scan() {
  const ImageParam a = image(Int(32), "a");
  const RDom r(0, a.width(), "r");
  Func total("total"), out("out");
  total(x, y) = 0;
  total(r, y) = total(r - 1, y) + a(r, y);
  out(x, y) = total(x, y);
  return sized(out);
}

inline Func histogram() {
  const ImageParam a = image(UInt(8), "a");
  const RDom r(0, a.width(), 0, a.height(), "r");
  Func out("out");
  out(x) = 0;
  out(cast<int>(a(r.x, r.y))) += 1;
  return out.set_estimates({{0, 256}});
}

inline Func stencil() {
  const ImageParam a = image(Float(32), "a");
  Func across("across"), out("out");
  across(x, y) = a(x, y) + a(x + 1, y) * 2 + a(x + 2, y);
  out(x, y) = across(x, y) - across(x, y + 2);
  return sized(out);
}

} // namespace algorithms
