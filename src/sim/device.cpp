#include "sim/device.h"

#include "sim/error.h"

#include <cstdlib>

namespace sylvite::sim {

namespace {

constexpr uint32_t kib = 1024;
constexpr Device devices[] = {
    {70, "Sylvite simulator (V100)", 80, 2048, 32, 96 * kib, 96 * kib},
    {75, "Sylvite simulator (T4)", 40, 1024, 16, 64 * kib, 64 * kib},
    {80, "Sylvite simulator (A100)", 108, 2048, 32, 164 * kib, 163 * kib},
    {86, "Sylvite simulator (RTX 3090)", 82, 1536, 16, 100 * kib, 99 * kib},
    {89, "Sylvite simulator (RTX 4090)", 128, 1536, 24, 100 * kib, 99 * kib},
    {90, "Sylvite simulator (H100)", 132, 2048, 32, 228 * kib, 227 * kib},
    {100, "Sylvite simulator (B200)", 148, 2048, 32, 228 * kib, 227 * kib},
    {120, "Sylvite simulator (RTX 5090)", 170, 1536, 24, 100 * kib, 99 * kib},
};

Device device_of(const std::string &capability) {
  std::string known;
  for (const Device &device : devices) {
    if (capability == text(device.capability) ||
        capability == text(device.capability / 10, ".", device.capability % 10)) {
      return device;
    }
    known += text(known.empty() ? "" : ", ", device.capability);
  }
  fail(CUDA_ERROR_NO_DEVICE, "SYLVITE_SIM_CAPABILITY is ", quote(capability), "; it must be one of ", known);
}

std::string setting(const char *name, const char *otherwise) {
  const char *value = std::getenv(name);
  return value && *value ? value : otherwise;
}

} // namespace

Device device_from_environment() {
  Device device = device_of(setting("SYLVITE_SIM_CAPABILITY", "90"));
  const std::string count = setting("SYLVITE_SIM_SM_COUNT", "");
  if (!count.empty()) {
    char *end = nullptr;
    const long value = std::strtol(count.c_str(), &end, 10);
    if (*end != '\0' || value < 1 || value > 1024) {
      fail(CUDA_ERROR_NO_DEVICE, "SYLVITE_SIM_SM_COUNT is ", quote(count), "; it must be a number from 1 to 1024");
    }
    device.multiprocessors = static_cast<int>(value);
  }
  return device;
}

} // namespace sylvite::sim
