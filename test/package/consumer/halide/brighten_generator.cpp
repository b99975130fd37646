// A generator as it would be written for Halide. Nothing in this folder names Sylvite.
#include "Halide.h"

namespace {

class Brighten : public Halide::Generator<Brighten> {
public:
  enum class Border { Repeat, Black };

  GeneratorParam<int> tile{"tile", 8, 1, 32};
  GeneratorParam<Border> border{"border", Border::Repeat, {{"repeat", Border::Repeat}, {"black", Border::Black}}};
  Input<Buffer<uint8_t, 2>> input{"input"};
  Input<uint8_t> offset{"offset", 0};
  Output<Buffer<uint8_t, 2>> output{"output"};

  void generate() {
    using namespace Halide::ConciseCasts;
    const Func padded = border == Border::Black ? Halide::BoundaryConditions::constant_exterior(input, 0)
                                                : Halide::BoundaryConditions::repeat_edge(input);
    const RDom r(-1, 3);
    average(x, y) = sum(u16(padded(x + r, y))) / 3;
    output(x, y) = cast<uint8_t>(min(average(x, y) + offset, 255));
  }

  void schedule() {
    input.set_estimates({{0, 640}, {0, 480}});
    offset.set_estimate(10);
    output.dim(0).set_estimate(0, 640).dim(1).set_estimate(0, 480);
    if (using_autoscheduler()) {
      return;
    }
    if (get_target().has_gpu_feature()) {
      const Var xi, yi;
      output.gpu_tile(x, y, xi, yi, tile * 2, tile);
    } else {
      output.parallel(y).vectorize(x, natural_vector_size<uint8_t>(), TailStrategy::GuardWithIf);
      average.compute_at(output, y);
    }
  }

private:
  Var x{"x"}, y{"y"};
  Func average{"average"};
};

} // namespace

HALIDE_REGISTER_GENERATOR(Brighten, brighten)
