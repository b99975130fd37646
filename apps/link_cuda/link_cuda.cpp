// Adds three pipelines to a CUDA program. They read one of its __constant__ tables where it lies, share one copy of a
// second table in their own constant bank, and call a hand-written device function.
#include "link_cuda/program.h"
#include "support/device_target.h"
#include "support/driver.h"
#include "support/flags.h"

#include <sylvite/sylvite.h>

#include <cmath>
#include <cstdio>

// The PTX of blend.cu.
asm(".pushsection .rodata\n"
    "blend_ptx:\n"
    ".incbin \"" BLEND_PTX_PATH "\"\n"
    ".byte 0\n"
    ".popsection\n");
extern "C" __attribute__((visibility("hidden"))) const char blend_ptx[];

namespace sylvite::apps {
namespace {

SYLVITE_EXTERN(float, blend, float, float)

constexpr int width = 32, height = program::table_size;

/// Each of these asks for 32 KB of the bank, and knows nothing of the others.
struct Library {
  Library(const std::string &name, float scale) : scale(scale), out(name) {
    const Var x("x"), y("y"), xi("xi"), yi("yi");
    out(x, y) = blend(curve(y) * scale + x, gains(y));
    out.gpu_tile(x, y, xi, yi, width, 4);
    curve.store_in(MemoryType::Constant);
  }

  float scale;
  ImageParam curve{Float(32), 1, "curve"}, gains{Float(32), 1, "gains"};
  Func out;
};

void require(bool holds, const char *claim) {
  if (!holds) {
    throw std::runtime_error(std::string("It is not so that ") + claim + ".");
  }
  std::printf("ok: %s\n", claim);
}

int run(int argc, char **argv) {
  const std::vector<std::string> link_flags(argv + 1, argv + argc);
  if (!link_flags.empty() && link_flags[0] == "--help") {
    std::puts(
        "Usage: link_cuda [FILE | -LFOLDER | -lNAME]...\n\nThe arguments name another build of blend.cu, to link in "
        "place of its PTX.");
    return 0;
  }
  fall_back_to_simulator();
  use_device();

  const Library libraries[] = {{"halve", 0.5F}, {"keep", 1}, {"triple", 3}};
  Buffer<float> curve(height, "curve");
  curve.for_each_element([&](int y) { curve(y) = static_cast<float>(y % 251); });
  Linker linker({.linked_code = link_flags.empty() ? std::vector{DeviceCode::from_memory(blend_ptx, "blend.ptx")}
                                                   : DeviceCode::from_flags(link_flags)});
  for (const Library &library : libraries) {
    linker.add(library.out, {library.curve, library.gains}).share(curve, {library.curve});
  }
  const std::vector<Callable> pipelines = linker.link(device_target());
  const CompiledModule module = pipelines[0].compiled_module();
  const Report report = module.report();
  for (const TableReport &table : report.tables) {
    std::printf("%8s  %s/%s: %s\n", table.offset ? std::to_string(*table.offset).c_str() : "global",
                table.pipeline.c_str(), table.name.c_str(), table.reason.c_str());
  }
  const auto curve_bytes = static_cast<int64_t>(curve.size_in_bytes());
  require(report.constant_bytes > curve_bytes && report.constant_bytes < curve_bytes + 256,
          "the bank holds one copy of the curve, and the device function's constant");

  // The CUDA runtime cannot use the simulator, so there plain device memory stands in for the program's table.
  std::vector<float> values(height);
  const DeviceMemory stand_in(sizeof(float) * height);
  const auto set_gains = [&](float first) -> uint64_t {
    for (int y = 0; y < height; y++) {
      values[y] = first + static_cast<float>(y % 97);
    }
    if (!on_simulator()) {
      return program::set_table(values.data());
    }
    SYLVITE_CU(cuMemcpyHtoD, stand_in.address(), values.data(), sizeof(float) * height);
    return stand_in.address();
  };
  Buffer<float> gains(static_cast<float *>(nullptr), height);
  gains.device_wrap_native(DeviceAPI::CUDA, set_gains(0));

  const auto are_all_right = [&](float weight) {
    bool is_right = true;
    for (size_t i = 0; i < pipelines.size(); i++) {
      Buffer<float> out(width, height);
      pipelines[i](curve, gains, out);
      for (int point = 0; point < width * height; point++) {
        const int x = point % width, y = point / width;
        const float a = static_cast<float>(y % 251) * libraries[i].scale + static_cast<float>(x);
        is_right = is_right && std::abs(std::as_const(out)(x, y) - (a + weight * (values[y] - a))) < 1e-3F;
      }
    }
    return is_right;
  };
  require(are_all_right(0.5F), "three pipelines call the device function");
  unsigned calls = 0;
  module.read_variable("blend_calls", &calls, sizeof calls);
  require(calls == pipelines.size() * width * height, "its __device__ counter has counted every call");

  const float weight = 0.25F;
  module.write_variable("blend_weight", &weight, sizeof weight);
  set_gains(1000);
  require(are_all_right(weight), "they see writes to its __constant__ weight, and to the program's table");
  if (!on_simulator()) {
    require(program::sees_table(values.data()), "the program's own kernel reads that same table");
  }
  return 0;
}

} // namespace
} // namespace sylvite::apps

int main(int argc, char **argv) {
  return sylvite::apps::run_main("link_cuda", [&] { return sylvite::apps::run(argc, argv); });
}
