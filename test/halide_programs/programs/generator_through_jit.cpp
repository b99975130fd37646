// A generator with parameters, an array and an input that configure() adds, called just in time.
#include "Halide.h"
#include "check.h"

using namespace Halide;

class WeightedSum : public Generator<WeightedSum> {
public:
  GeneratorParam<int> tile{"tile", 4, 1, 32};
  GeneratorParam<bool> has_bias{"has_bias", false};
  Input<Buffer<uint8_t, 2>[2]> layers{"layers"};
  Input<float[2]> weights{"weights"};
  Input<Func> gain{"gain", Float(32), 1};
  Output<Buffer<float, 2>> mixed{"mixed"};
  Output<Func> row_sums{"row_sums", Float(32), 1};

  void configure() {
    if (has_bias) {
      bias_ = add_input<float>("bias");
    }
  }

  void generate() {
    Expr value = bias_ ? Expr(*bias_) : Expr(0.0f);
    for (size_t i = 0; i < layers.size(); i++) {
      value += layers[i](x_, y_) * weights[i];
    }
    mixed(x_, y_) = value * gain(y_);
    const RDom r(0, layers[0].dim(0).extent());
    row_sums(y_) = sum(cast<float>(layers[0](r, y_)));
  }

  void schedule() {
    if (using_autoscheduler()) {
      mixed.set_estimates({{0, 100}, {0, 100}});
    } else if (get_target().has_gpu_feature()) {
      Var xi, yi;
      mixed.gpu_tile(x_, y_, xi, yi, tile, tile);
    } else {
      mixed.vectorize(x_, natural_vector_size<float>()).parallel(y_, tile);
    }
  }

private:
  Var x_{"x"}, y_{"y"};
  Input<float> *bias_ = nullptr;
};

HALIDE_REGISTER_GENERATOR(WeightedSum, weighted_sum)

int main() {
  const Callable run = create_callable_from_generator(get_jit_target_from_environment(), "weighted_sum",
                                                      {{"tile", "8"}, {"has_bias", "true"}});
  Buffer<uint8_t> first = noise_image<uint8_t>({19, 9}), second(19, 9);
  second.fill(6);
  Buffer<float> gain = noise_image<float>({9}), mixed(19, 9), row_sums(9);
  if (run(first, second, 2.0f, 0.5f, gain, 1.0f, mixed, row_sums) != 0) {
    return 1;
  }
  mixed.copy_to_host();
  const bool good =
      matches<float>("mixed", mixed, [](int i, int j) { return (2 * noise(i, j) + 4) * noise(j); }) &&
      matches<float>("row_sums", row_sums, [](int j) { return total(0, 19, [&](int i) { return noise(i, j); }); });
  return good ? 0 : 1;
}
