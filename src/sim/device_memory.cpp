#include "sim/device_memory.h"

#include "sim/device.h"
#include "sim/error.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace sylvite::sim {

void fill_with_poison(uint8_t *data, size_t size) {
  size_t at = 0;
  for (; at + sizeof poison <= size; at += sizeof poison) {
    std::memcpy(data + at, &poison, sizeof poison);
  }
  for (; at < size; at++) {
    data[at] = static_cast<uint8_t>(poison >> (at % 8 * 8));
  }
}

Allocation &DeviceMemory::allocate(Allocation::Kind kind, uint64_t size, uint64_t context, uint64_t alignment) {
  if (size > Device::memory_bytes - in_use_) {
    fail(CUDA_ERROR_OUT_OF_MEMORY, "cannot allocate ", size, " bytes: the simulated device has ",
         Device::memory_bytes - in_use_, " free");
  }
  auto *data = static_cast<uint8_t *>(std::aligned_alloc(256, size / 256 * 256 + 256));
  if (!data) {
    fail(CUDA_ERROR_OUT_OF_MEMORY, "cannot allocate ", size, " bytes: the host is out of memory");
  }
  Allocation allocation{kind, 0, size, data, context, next_id_++, "", {data, [](uint8_t *p) { std::free(p); }}};
  fill_with_poison(data, size);
  if (allocation.on_host()) {
    allocation.address = reinterpret_cast<uint64_t>(data);
  } else {
    allocation.address = next_address_ + alignment; // As aligned as was promised, and no more.
    next_address_ += (size / spacing + 2) * spacing;
    in_use_ += size;
  }
  const uint64_t address = allocation.address;
  return allocations_[address] = std::move(allocation);
}

void DeviceMemory::register_host(void *data, uint64_t size, uint64_t context) {
  const auto address = reinterpret_cast<uint64_t>(data);
  const auto next = allocations_.lower_bound(address);
  if (find(address) || (next != allocations_.end() && next->first - address < size)) {
    fail(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "host memory at ", hex(address), " is already registered");
  }
  allocations_[address] = {
      Allocation::Kind::RegisteredHost, address, size, static_cast<uint8_t *>(data), context, next_id_++, "", nullptr};
}

void DeviceMemory::release(uint64_t address) {
  const auto found = allocations_.find(address);
  if (found != allocations_.end()) {
    in_use_ -= found->second.on_host() ? 0 : found->second.size;
    allocations_.erase(found);
  }
}

void DeviceMemory::release_context(uint64_t context) {
  for (auto next = allocations_.begin(); next != allocations_.end();) {
    const Allocation &allocation = (next++)->second;
    if (allocation.context == context) {
      release(allocation.address);
    }
  }
}

const Allocation *DeviceMemory::find(uint64_t address) const {
  auto found = allocations_.upper_bound(address);
  if (found == allocations_.begin()) {
    return nullptr;
  }
  --found;
  return found->second.contains(address, 1) ? &found->second : nullptr;
}

const Allocation *DeviceMemory::nearest(uint64_t address) const {
  auto found = allocations_.upper_bound(address + spacing / 2);
  if (!is_device_address(address) || found == allocations_.begin()) {
    return find(address);
  }
  const Allocation &allocation = (--found)->second;
  return address < allocation.address + allocation.size + spacing / 2 ? &allocation : nullptr;
}

uint8_t *DeviceMemory::bytes(uint64_t address, uint64_t size) const {
  const Allocation *allocation = nearest(address);
  if (!allocation) {
    fail(CUDA_ERROR_INVALID_VALUE, "address ", hex(address), " is in no live allocation");
  }
  if (!allocation->contains(address, size)) {
    fail(CUDA_ERROR_INVALID_VALUE, size, " bytes at offset ", static_cast<int64_t>(address - allocation->address),
         " do not fit in an allocation of ", allocation->size, " bytes");
  }
  return allocation->data + (address - allocation->address);
}

} // namespace sylvite::sim
