// The few CUDA Driver API calls that benchmarks make themselves: events, bare launches and kernel attributes.
// The driver, or with SYLVITE_DEVICE=sim the simulator, is opened at run time, so that the apps start on any machine.
#pragma once

#include <cuda.h>

#include <string>

// Calls a driver function and throws std::runtime_error if it fails: SYLVITE_CU(cuEventRecord, event, stream).
#define SYLVITE_CU(name, ...) ::sylvite::apps::check_cuda(SYLVITE_CU_FUNCTION(name)(__VA_ARGS__), #name)
// cuda.h renames many functions to their current versions, so the name is expanded before it is quoted.
#define SYLVITE_CU_FUNCTION(name)                                                                                      \
  reinterpret_cast<decltype(&(name))>(::sylvite::apps::driver_symbol(SYLVITE_QUOTE(name)))
#define SYLVITE_QUOTE(name) #name

namespace sylvite::apps {

void *driver_symbol(const char *name);
void check_cuda(CUresult result, const char *call);

// Whether SYLVITE_DEVICE=sim.
bool on_simulator();
// Whether SYLVITE_DEVICE is unset and the machine has no GPU.
bool lacks_device();
// In that case, sets SYLVITE_DEVICE=sim and says so.
void fall_back_to_simulator();

// Makes the device's primary context, which Sylvite and cuBLAS share, current on this thread.
void use_device();
std::string device_name();

// Device memory that a Buffer can wrap while other libraries use it too.
class DeviceMemory {
public:
  explicit DeviceMemory(size_t bytes);
  DeviceMemory(const DeviceMemory &) = delete;
  DeviceMemory &operator=(const DeviceMemory &) = delete;
  ~DeviceMemory();

  CUdeviceptr address() const { return address_; }

private:
  CUdeviceptr address_ = 0;
};

// What the driver's compiler made of some PTX: the largest figures over its kernels.
struct KernelResources {
  int registers = 0;
  int local_bytes = 0; // Spills and arrays that did not stay in registers.
};
KernelResources kernel_resources(const std::string &ptx);

} // namespace sylvite::apps
