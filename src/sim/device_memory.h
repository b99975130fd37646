// Global memory. Device addresses are not host addresses, so a host that reads one crashes as it would on a GPU.
// They are far apart and never reused, so a stray or stale pointer hits nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

namespace sylvite::sim {

/// A NaN as every float type, and a wild index.
constexpr uint64_t poison = 0xfff7ffa5fff7ffa5;
void fill_with_poison(uint8_t *data, size_t size);

struct Allocation {
  enum class Kind { Device, Variable, PinnedHost, RegisteredHost };

  Kind kind = Kind::Device;
  uint64_t address = 0;
  uint64_t size = 0;
  uint8_t *data = nullptr;
  uint64_t context = 0; // The id of the context that owns it, or 0.
  uint64_t id = 0;
  std::string name; // Variables have one.
  std::shared_ptr<uint8_t> storage;

  bool on_host() const { return kind == Kind::PinnedHost || kind == Kind::RegisteredHost; }
  bool contains(uint64_t at, uint64_t bytes) const { return at - address < size && bytes <= size - (at - address); }
};

class DeviceMemory {
public:
  Allocation &allocate(Allocation::Kind kind, uint64_t size, uint64_t context, uint64_t alignment = 256);
  void register_host(void *data, uint64_t size, uint64_t context);
  void release(uint64_t address);
  void release_context(uint64_t context);

  /// The allocation that holds this byte, or null.
  const Allocation *find(uint64_t address) const;
  /// The allocation that a stray address most likely was meant for, or null.
  const Allocation *nearest(uint64_t address) const;
  /// Where these bytes are stored. Fails unless one allocation holds them all.
  uint8_t *bytes(uint64_t address, uint64_t size) const;
  uint64_t bytes_in_use() const { return in_use_; }

  static bool is_device_address(uint64_t address) { return address >= first_address; }

private:
  static constexpr uint64_t first_address = uint64_t{1} << 49;
  static constexpr uint64_t spacing = uint64_t{1} << 26;

  std::map<uint64_t, Allocation> allocations_;
  uint64_t next_address_ = first_address + spacing;
  uint64_t next_id_ = 1;
  uint64_t in_use_ = 0;
};

} // namespace sylvite::sim
