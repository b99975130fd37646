// Two generators in one program.
#include <sylvite/sylvite.h>

using namespace sylvite;

class Scale : public Generator<Scale> {
public:
  GeneratorParam<int> threads{"threads", 32};
  Input<Buffer<float, 1>> values{"values"};
  Input<float> factor{"factor"};
  Output<Buffer<float, 1>> scaled{"scaled"};

  void generate() {
    const Var x("x"), thread("thread");
    scaled(x) = values(x) * factor;
    scaled.gpu_tile(x, thread, threads);
  }
};

class Differences : public Generator<Differences> {
public:
  Input<Buffer<float, 1>> values{"values"};
  Output<Buffer<float, 1>> steps{"steps"};

  void generate() {
    const Var x("x"), thread("thread");
    steps(x) = values(x + 1) - values(x);
    steps.gpu_tile(x, thread, 32);
  }
};

SYLVITE_REGISTER_GENERATOR(Scale, scale)
SYLVITE_REGISTER_GENERATOR(Differences, differences)
