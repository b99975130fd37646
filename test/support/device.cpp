#include "support/device.h"

#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <string_view>

namespace sylvite::test {
namespace {

// Asks the driver itself, so that a fault in the runtime cannot send the tests to the simulator.
bool machine_has_gpu() {
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (!driver) {
    return false;
  }
  auto *init = reinterpret_cast<decltype(&cuInit)>(dlsym(driver, "cuInit"));
  auto *get_count = reinterpret_cast<decltype(&cuDeviceGetCount)>(dlsym(driver, "cuDeviceGetCount"));
  int count = 0;
  return init && get_count && init(0) == CUDA_SUCCESS && get_count(&count) == CUDA_SUCCESS && count > 0;
}

std::string_view requested_device() {
  const char *device = std::getenv("SYLVITE_DEVICE");
  return device ? device : "";
}

} // namespace

bool on_simulator() {
  return requested_device() == "sim";
}

void choose_device() {
  if (requested_device().empty() && !machine_has_gpu()) {
    setenv("SYLVITE_DEVICE", "sim", 1);
  }
}

} // namespace sylvite::test
