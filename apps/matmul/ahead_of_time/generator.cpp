// The generator of ring_matmul.
#include "matmul/ahead_of_time/built_in.h"

namespace sylvite::apps::matmul {
namespace {

class RingMatmul : public Generator<RingMatmul> {
public:
  Input<Buffer<float, 2>> a{"a"}, b{"b"};
  Output<Buffer<float, 2>> c{"c"};

  void generate() {
    const NamedSchedule &ring = built_in_schedule();
    const Matmul matmul = ring.define(built_in_problem, ring.default_knobs(built_in_problem), get_target());
    a = matmul.a;
    b = matmul.b;
    c = matmul.c;
  }
};

SYLVITE_REGISTER_GENERATOR(RingMatmul, ring_matmul)

} // namespace
} // namespace sylvite::apps::matmul
