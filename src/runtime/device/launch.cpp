// Launches kernels, after checking the request against the GPU's limits: the driver would only say "invalid value".
#include "runtime/device/module.h"

#include <algorithm>
#include <array>
#include <cinttypes>

namespace sylvite::runtime {
namespace {

constexpr int run_failed = sylvite_error_code_device_run_failed;
constexpr int64_t shared_bytes_without_opt_in = 48 * 1024;

using Extents = std::array<int64_t, 3>;

[[noreturn]] void refuse(const sylvite_rt_kernel &kernel, const std::string &request, const std::string &limit) {
  const bool has_funcs = kernel.funcs && *kernel.funcs;
  fail(run_failed, "Kernel %s needs %s, but %s.%s%s", kernel.entry, request.c_str(), limit.c_str(),
       has_funcs ? " " : "", has_funcs ? kernel.funcs : "");
}

std::string describe(const Extents &extents) {
  return format("%" PRId64 "x%" PRId64 "x%" PRId64, extents[0], extents[1], extents[2]);
}

void check_limits(const sylvite_rt_kernel &kernel, const sylvite_rt_kernel_resources &resources,
                  const DeviceLimits &limits, const Extents &grid, const Extents &block, int64_t shared_bytes) {
  const double threads = static_cast<double>(block[0]) * static_cast<double>(block[1]) * static_cast<double>(block[2]);
  const auto block_request = [&] { return format("a block of %s = %.0f threads", describe(block).c_str(), threads); };
  if (threads > limits.threads_per_block) {
    refuse(kernel, block_request(), format("this GPU allows %d", limits.threads_per_block));
  }
  for (int axis = 0; axis < 3; axis++) {
    if (block[axis] > limits.block[axis]) {
      refuse(kernel, block_request(), format("this GPU allows %d along %c", limits.block[axis], "xyz"[axis]));
    }
    if (grid[axis] > limits.grid[axis]) {
      refuse(kernel, format("a grid of %s blocks", describe(grid).c_str()),
             format("this GPU allows %d along %c", limits.grid[axis], "xyz"[axis]));
    }
  }
  if (threads > resources.max_threads) {
    refuse(kernel, block_request(),
           format("its launch bounds and %d registers a thread allow %d", resources.registers, resources.max_threads));
  }
  if (shared_bytes < 0 || shared_bytes > limits.shared_bytes_per_block - resources.static_shared_bytes) {
    refuse(kernel,
           format("%" PRIu64 " bytes of shared memory a block",
                  static_cast<uint64_t>(shared_bytes) + resources.static_shared_bytes),
           format("this GPU allows %d", limits.shared_bytes_per_block));
  }
}

void launch(Call &call, sylvite_rt_module &module, int index, const Extents &grid, const Extents &block,
            int64_t shared_bytes, void **arguments) {
  if (std::min({grid[0], grid[1], grid[2], block[0], block[1], block[2]}) <= 0) {
    return;
  }
  LoadedKernel &kernel = load_module(call, module).kernels.at(index);
  const sylvite_rt_kernel &description = module.kernels[index];
  const DeviceLimits &limits = call.device().limits;
  check_limits(description, kernel.resources, limits, grid, block, shared_bytes);

  const int static_bytes = kernel.resources.static_shared_bytes;
  if (shared_bytes + static_bytes > shared_bytes_without_opt_in && !kernel.allows_large_shared) {
    // Always the maximum, so that threads that launch with different sizes cannot undo each other's setting.
    check(driver().cuFuncSetAttribute(kernel.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      limits.shared_bytes_per_block - static_bytes),
          run_failed, "allow more shared memory for kernel", description.entry);
    kernel.allows_large_shared = true;
  }
  check(driver().cuLaunchKernel(kernel.function, grid[0], grid[1], grid[2], block[0], block[1], block[2], shared_bytes,
                                call.stream(), arguments, nullptr),
        run_failed, "run kernel", description.entry);
}

} // namespace
} // namespace sylvite::runtime

using namespace sylvite::runtime;

int sylvite_rt_launch(sylvite_rt_call *call, sylvite_rt_module *module, int32_t kernel, int64_t grid_x, int64_t grid_y,
                      int64_t grid_z, int64_t block_x, int64_t block_y, int64_t block_z, int64_t shared_bytes,
                      void **arguments) {
  return guarded([&] {
    launch(Call::from(call), *module, kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes,
           arguments);
  });
}

int sylvite_rt_sm_count(sylvite_rt_call *call, int32_t *count) {
  return guarded([&] { *count = Call::from(call).device().limits.sm_count; });
}

int sylvite_rt_compute_capability(sylvite_rt_call *call, int32_t *capability) {
  return guarded([&] { *capability = Call::from(call).device().limits.compute_capability; });
}
