// Copies between host and device memory of the same layout. Bytes between a buffer's elements are left alone, since
// they may belong to something else.
#pragma once

#include "runtime/device/driver.h"
#include "sylvite/runtime/abi.h"

#include <vector>

namespace sylvite::runtime {

/// The bytes that a buffer covers, as contiguous runs repeated at regular pitches.
struct Footprint {
  struct Repeat {
    size_t count;
    size_t pitch;
    bool operator==(const Repeat &) const = default;
  };

  ptrdiff_t begin = 0; ///< The lowest byte, relative to the element at the min coordinates.
  size_t span = 0;     ///< From there to just past the highest.
  size_t run = 0;
  std::vector<Repeat> repeats; ///< Smallest pitch first.

  static Footprint of(const sylvite_buffer_t &buffer);
  bool operator==(const Footprint &) const = default;
};

enum class Direction { ToDevice, ToHost };

/// Copies in the order of `stream`, and waits. Both addresses are those of the element at the min coordinates.
void transfer(Direction direction, const Footprint &footprint, uint8_t *host, CUdeviceptr device, CUstream stream,
              const char *name);

} // namespace sylvite::runtime
