// The 32 values of a register, and iteration over the lanes of a mask.
#pragma once

#include "sim/ptx/kernel.h"

#include <array>
#include <bit>

namespace sylvite::sim {

using Value = uint64_t;
using Lanes = std::array<Value, warp_size>;

constexpr Mask lane_bit(int lane) {
  return Mask{1} << lane;
}
constexpr int first_lane(Mask mask) {
  return std::countr_zero(mask);
}
constexpr bool has_lane(Mask mask, int lane) {
  return (mask >> lane & 1) != 0;
}

/// `for (int lane : LanesOf(mask))`
class LanesOf {
public:
  explicit LanesOf(Mask mask) : rest_(mask) {}
  LanesOf begin() const { return *this; }
  LanesOf end() const { return LanesOf(0); }
  int operator*() const { return first_lane(rest_); }
  void operator++() { rest_ &= rest_ - 1; }
  bool operator==(const LanesOf &) const = default;

private:
  Mask rest_;
};

/// Some threads of one warp.
struct Threads {
  int warp;
  Mask lanes;

  int at(int lane) const { return warp * warp_size + lane; }
  int first() const { return at(first_lane(lanes)); }
};

} // namespace sylvite::sim
