// Attention as a textbook has it, with a schedule found for it. `./dev demo` runs this.
#include "support/device_target.h"
#include "support/driver.h"
#include "support/flags.h"
#include "support/timing.h"

#include <sylvite/sylvite.h>

#include <cstdio>

namespace sylvite::apps {
namespace {

constexpr int head_size = 128;
const Var d("d"), i("i"), j("j"), h("h");

Func causal_attention(const Buffer<bfloat16_t> &q, const Buffer<bfloat16_t> &k, const Buffer<bfloat16_t> &v) {
  const RDom feature(0, head_size, "feature"), key(0, k.height(), "key");
  Func dot("dot"), logit("logit"), top("top"), weight("weight"), total("total"), mixed("mixed"), out("out");
  dot(j, i, h) += cast<float>(q(feature, i, h)) * cast<float>(k(feature, j, h));
  logit(j, i, h) = select(j <= i, dot(j, i, h) * (1 / std::sqrt(float{head_size})), Float(32).min());
  top(i, h) = maximum(logit(key, i, h));
  weight(j, i, h) = exp(logit(j, i, h) - top(i, h));
  total(i, h) += weight(key, i, h);
  mixed(d, i, h) += cast<float>(cast<bfloat16_t>(weight(key, i, h))) * cast<float>(v(d, key, h));
  out(d, i, h) = cast<bfloat16_t>(mixed(d, i, h) / total(i, h));
  return out.bound(d, 0, head_size);
}

Buffer<bfloat16_t> noise(const std::string &name, int seed, int tokens, int heads) {
  Buffer<bfloat16_t> values({head_size, tokens, heads}, name);
  lambda(d, i, h, cast<bfloat16_t>(random_float(seed) * 2 - 1)).realize(values, get_host_target());
  return values;
}

int run() {
  fall_back_to_simulator();
  const Target target = device_target();
  const int tokens = on_simulator() ? 256 : 4096, heads = on_simulator() ? 1 : 32;
  const Buffer<bfloat16_t> q = noise("q", 1, tokens, heads), k = noise("k", 2, tokens, heads),
                           v = noise("v", 3, tokens, heads);

  Func out = causal_attention(q, k, v);
  out.set_estimates({{0, head_size}, {0, 4096}, {0, 32}});
  std::printf("Causal attention is seven lines of algorithm. This is the schedule found for them:\n\n%s\n",
              out.autoschedule(target).to_source().c_str());
  const Callable attend = out.compile_to_callable({}, target);
  Buffer<bfloat16_t> found(head_size, tokens, heads);
  found.copy_to_device();
  attend(found);

  // The last queries of one head see the most keys.
  Buffer<bfloat16_t> expected(head_size, 64, 1);
  expected.set_min(0, tokens - 64, 0);
  Func plain = causal_attention(q, k, v);
  plain.autoschedule(get_host_target());
  plain.realize(expected, get_host_target());
  found.copy_to_host();
  bool agrees = true;
  expected.for_each_element([&](int x, int y, int z) {
    agrees = agrees && std::abs(static_cast<float>(found(x, y, z)) - static_cast<float>(expected(x, y, z))) < 0x1p-8F;
  });
  std::printf("On %s, %d tokens %s the same algorithm on the CPU.\n", device_name().c_str(), tokens,
              agrees ? "agree with" : "DIFFER from");

  if (!on_simulator()) {
    AlternatingRounds rounds([&] { attend(found); }, {});
    for (int round = 0; round < AlternatingRounds::default_count; round++) {
      rounds.run();
    }
    const double operations = 2.0 * head_size * tokens * tokens * heads;
    std::printf("%d heads take %.0f us, which is %.0f TFLOP/s.\n", heads, rounds.our_seconds() * 1e6,
                operations * 1e-12 / rounds.our_seconds());
  }
  return agrees ? 0 : 1;
}

} // namespace
} // namespace sylvite::apps

int main() {
  return sylvite::apps::run_main("demo", [] { return sylvite::apps::run(); });
}
