// Runs each program in programs/ for the CPU and for CUDA. They are written for Halide, and know nothing of Sylvite.
// To compile the headers only once, each is included in a namespace of its own, after every header that it names.
#include "Halide.h"
#include "HalideBuffer.h"
#include "halide_benchmark.h"
#include "halide_image_io.h"
#include "programs/check.h"
#include "support/simulator.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

// NOLINTBEGIN(bugprone-suspicious-include)
namespace async_producer {
#include "programs/async_producer.cpp"
}
namespace buffer_views {
#include "programs/buffer_views.cpp"
}
namespace callable_arguments {
#include "programs/callable_arguments.cpp"
}
namespace channel_layouts {
#include "programs/channel_layouts.cpp"
}
namespace device_copies {
#include "programs/device_copies.cpp"
}
namespace disc_morphology {
#include "programs/disc_morphology.cpp"
}
namespace edges {
#include "programs/edges.cpp"
}
namespace escape_time {
#include "programs/escape_time.cpp"
}
namespace extern_sort {
#include "programs/extern_sort.cpp"
}
namespace factored_dot_product {
#include "programs/factored_dot_product.cpp"
}
namespace fixed_point_filter {
#include "programs/fixed_point_filter.cpp"
}
namespace fused_gradients {
#include "programs/fused_gradients.cpp"
}
namespace game_of_life {
#include "programs/game_of_life.cpp"
}
namespace generator_through_jit {
#include "programs/generator_through_jit.cpp"
}
namespace half_convolution {
#include "programs/half_convolution.cpp"
}
namespace handlers {
#include "programs/handlers.cpp"
}
namespace histogram_equalization {
#include "programs/histogram_equalization.cpp"
}
namespace line_buffer {
#include "programs/line_buffer.cpp"
}
namespace math_table {
#include "programs/math_table.cpp"
}
namespace pyramid_bounds {
#include "programs/pyramid_bounds.cpp"
}
namespace random_shuffle {
#include "programs/random_shuffle.cpp"
}
namespace row_softmax {
#include "programs/row_softmax.cpp"
}
namespace separable_blur {
#include "programs/separable_blur.cpp"
}
namespace sorting_network {
#include "programs/sorting_network.cpp"
}
namespace staged_matmul {
#include "programs/staged_matmul.cpp"
}
namespace summed_area_table {
#include "programs/summed_area_table.cpp"
}
namespace tail_strategies {
#include "programs/tail_strategies.cpp"
}
namespace traced_order {
#include "programs/traced_order.cpp"
}
namespace volume_tilings {
#include "programs/volume_tilings.cpp"
}
namespace warp_reversal {
#include "programs/warp_reversal.cpp"
}
#ifdef SYLVITE_HAS_IMAGE_IO
namespace image_files {
#include "programs/image_files.cpp"
}
#endif
// NOLINTEND(bugprone-suspicious-include)

namespace sylvite::test {
namespace {

struct Program {
  const char *name;
  int (*main)();
  bool has_gpu_schedule;
};

const Program programs[] = {
    {"async_producer", async_producer::main, false},
    {"buffer_views", buffer_views::main, true},
    {"callable_arguments", callable_arguments::main, true},
    {"channel_layouts", channel_layouts::main, true},
    {"device_copies", device_copies::main, true},
    {"disc_morphology", disc_morphology::main, true},
    {"edges", edges::main, true},
    {"escape_time", escape_time::main, true},
    {"extern_sort", extern_sort::main, true},
    {"factored_dot_product", factored_dot_product::main, true},
    {"fixed_point_filter", fixed_point_filter::main, true},
    {"fused_gradients", fused_gradients::main, false},
    {"game_of_life", game_of_life::main, true},
    {"generator_through_jit", generator_through_jit::main, true},
    {"half_convolution", half_convolution::main, true},
    {"handlers", handlers::main, false},
    {"histogram_equalization", histogram_equalization::main, true},
    {"line_buffer", line_buffer::main, false},
    {"math_table", math_table::main, true},
    {"pyramid_bounds", pyramid_bounds::main, true},
    {"random_shuffle", random_shuffle::main, true},
    {"row_softmax", row_softmax::main, true},
    {"separable_blur", separable_blur::main, true},
    {"sorting_network", sorting_network::main, true},
    {"staged_matmul", staged_matmul::main, true},
    {"summed_area_table", summed_area_table::main, true},
    {"tail_strategies", tail_strategies::main, true},
    {"traced_order", traced_order::main, false},
    {"volume_tilings", volume_tilings::main, true},
    {"warp_reversal", warp_reversal::main, true},
#ifdef SYLVITE_HAS_IMAGE_IO
    {"image_files", image_files::main, true},
#endif
};

class HalideProgram : public testing::TestWithParam<Program> {
protected:
  static int run(const char *target) {
    unsetenv("SYLVITE_JIT_TARGET");
    setenv("HL_JIT_TARGET", target, 1);
    return GetParam().main();
  }

  void TearDown() override { unsetenv("HL_JIT_TARGET"); }
};

TEST_P(HalideProgram, RunsOnTheHost) {
  EXPECT_EQ(run("host"), 0);
}

TEST_P(HalideProgram, RunsWithCuda) {
  const SimulatorCounts counts;
  EXPECT_EQ(run("host-cuda"), 0);
  if (on_simulator()) {
    EXPECT_EQ(counts.of(SYLVITE_SIM_LAUNCHES) > 0, GetParam().has_gpu_schedule);
  }
}

INSTANTIATE_TEST_SUITE_P(, HalideProgram, testing::ValuesIn(programs),
                         [](const auto &tested) { return tested.param.name; });

TEST(HalideProgramCheck, NoticesOneWrongValue) {
  Buffer<float> image = noise_image<float>({3, 2, 2});
  const auto expected = [](int x, int y, int z) { return noise(x, y, z); };
  EXPECT_TRUE(matches<float>("image", image, expected));
  for (const float wrong : {image(2, 1, 1) + 1, NAN}) {
    image(2, 1, 1) = wrong;
    EXPECT_FALSE(matches<float>("spoiled on purpose", image, expected, 0.5));
  }
}

} // namespace
} // namespace sylvite::test
