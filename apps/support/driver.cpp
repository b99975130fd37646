#include "support/driver.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace sylvite::apps {
namespace {

void *driver_library() {
  static void *const library = dlopen(on_simulator() ? "libsylvite_sim.so" : "libcuda.so.1", RTLD_LAZY);
  return library;
}

bool machine_has_gpu() {
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (!driver) {
    return false;
  }
  auto *init = reinterpret_cast<decltype(&cuInit)>(dlsym(driver, "cuInit"));
  auto *get_count = reinterpret_cast<decltype(&cuDeviceGetCount)>(dlsym(driver, "cuDeviceGetCount"));
  int count = 0;
  return init && get_count && init(0) == CUDA_SUCCESS && get_count(&count) == CUDA_SUCCESS && count > 0;
}

int function_attribute(CUfunction function, CUfunction_attribute attribute) {
  int value = 0;
  SYLVITE_CU(cuFuncGetAttribute, &value, attribute, function);
  return value;
}

} // namespace

void *driver_symbol(const char *name) {
  void *symbol = driver_library() ? dlsym(driver_library(), name) : nullptr;
  if (!symbol) {
    throw std::runtime_error(std::string(on_simulator() ? "The simulator" : "The CUDA driver") +
                             " is missing, or does not have " + name + ".");
  }
  return symbol;
}

void check_cuda(CUresult result, const char *call) {
  if (result != CUDA_SUCCESS) {
    const char *message = nullptr;
    SYLVITE_CU_FUNCTION(cuGetErrorString)(result, &message);
    throw std::runtime_error(std::string(call) + " failed: " + (message ? message : "unknown error"));
  }
}

bool on_simulator() {
  const char *device = std::getenv("SYLVITE_DEVICE");
  return device && std::string_view(device) == "sim";
}

bool lacks_device() {
  const char *device = std::getenv("SYLVITE_DEVICE");
  return !(device && *device) && !machine_has_gpu();
}

void fall_back_to_simulator() {
  if (lacks_device()) {
    std::fprintf(stderr, "No GPU was found, so this runs on the simulator.\n");
    setenv("SYLVITE_DEVICE", "sim", 1);
  }
}

void use_device() {
  static CUcontext context = [] {
    CUdevice device = 0;
    CUcontext primary = nullptr;
    SYLVITE_CU(cuInit, 0);
    SYLVITE_CU(cuDeviceGet, &device, 0);
    SYLVITE_CU(cuDevicePrimaryCtxRetain, &primary, device);
    return primary;
  }();
  SYLVITE_CU(cuCtxSetCurrent, context);
}

std::string device_name() {
  use_device();
  CUdevice device = 0;
  std::array<char, 256> name{};
  SYLVITE_CU(cuCtxGetDevice, &device);
  SYLVITE_CU(cuDeviceGetName, name.data(), name.size(), device);
  return name.data();
}

DeviceMemory::DeviceMemory(size_t bytes) {
  use_device();
  SYLVITE_CU(cuMemAlloc, &address_, bytes);
}

// This fails only after a kernel's fault, which has been reported.
DeviceMemory::~DeviceMemory() {
  SYLVITE_CU_FUNCTION(cuMemFree)(address_);
}

KernelResources kernel_resources(const std::string &ptx) {
  use_device();
  CUmodule module = nullptr;
  unsigned count = 0;
  SYLVITE_CU(cuModuleLoadData, &module, ptx.c_str());
  SYLVITE_CU(cuModuleGetFunctionCount, &count, module);
  std::vector<CUfunction> kernels(count);
  SYLVITE_CU(cuModuleEnumerateFunctions, kernels.data(), count, module);

  KernelResources most;
  for (CUfunction kernel : kernels) {
    SYLVITE_CU(cuFuncLoad, kernel);
    most.registers = std::max(most.registers, function_attribute(kernel, CU_FUNC_ATTRIBUTE_NUM_REGS));
    most.local_bytes = std::max(most.local_bytes, function_attribute(kernel, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES));
  }
  SYLVITE_CU(cuModuleUnload, module);
  return most;
}

} // namespace sylvite::apps
