// Producers on threads of their own: one in a ring of tiles, and one in a folded window.
#include "Halide.h"
#include "check.h"

using namespace Halide;

int main() {
  const Buffer<int> input = noise_image<int>({33, 34});
  bool good = true;
  for (const bool in_tiles : {true, false}) {
    Var x, y, xo, yo, xi, yi;
    Func producer, consumer;
    producer(x, y) = input(x, y) * 3;
    consumer(x, y) = producer(x, y) - producer(x + 1, y + 2);
    if (in_tiles) {
      consumer.tile(x, y, xo, yo, xi, yi, 8, 8, TailStrategy::RoundUp);
      producer.compute_at(consumer, xo).hoist_storage(consumer, yo).ring_buffer(2).async();
    } else {
      producer.store_root().compute_at(consumer, y).fold_storage(y, 8).async();
    }
    good &= matches<int>(in_tiles ? "ring" : "window", consumer.realize({32, 32}),
                         [](int i, int j) { return 3 * (noise(i, j) - noise(i + 1, j + 2)); });
  }
  return good ? 0 : 1;
}
