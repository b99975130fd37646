// What each GPU generation has. Passes ask this table, and never compare capability numbers. It is a header alone, so
// that the runtime can use it too.
#pragma once

#include <algorithm>
#include <span>

#include "sylvite/target.h"

namespace sylvite {

struct Generation {
  /// Instructions, as the bits of a set.
  enum Feature : unsigned {
    /// `cp.async`.
    AsyncCopies = 1 << 0,
    /// `mma.sync` in the shapes of `tile_matmul`.
    WarpMatmul = 1 << 1,
    /// `wgmma`.
    WarpgroupMatmul = 1 << 2,
    /// TMA, with the mbarrier and proxy fence instructions that serve it.
    TensorCopies = 1 << 3,
    /// A TMA load may name the block's own shared memory, and not a cluster's.
    BlockTensorLoads = 1 << 4,
    /// `setmaxnreg`.
    RegisterHandover = 1 << 5,
    RoundingToBfloat16 = 1 << 6,
    AtomicBfloat16Add = 1 << 7,
    FastTanh = 1 << 8,
    /// `min.NaN` and `max.NaN`.
    ExtremesOfNaN = 1 << 9,
    RoundingToFloat8 = 1 << 10,
    /// `red.add` of up to 16 bytes of floats.
    VectorAtomics = 1 << 11,
  };
  /// PTX with wgmma or setmaxnreg is for `sm_90a` and the like, and runs on that generation alone.
  static constexpr const char *exact_suffix = "a";
  static constexpr int registers_per_sm = 65536;

  /// 90 for sm_90.
  int capability;
  Target::Feature target_feature;
  /// What a multiprocessor holds at once.
  int warps_per_sm, blocks_per_sm, shared_kilobytes_per_sm;
  /// The driver's part of each block's shared memory.
  int reserved_shared_bytes;
  unsigned features;
  /// How many multiprocessors the best-known GPU of the generation has. It guides speed alone.
  int usual_sm_count;
  /// 80 for PTX 8.0, if TMA came later than the first version that knows the generation.
  int ptx_version = 0;

  constexpr bool has(Feature feature) const { return (features & feature) != 0; }
  /// The most that a kernel can ask for.
  constexpr int shared_bytes_per_block() const { return shared_kilobytes_per_sm * 1024 - reserved_shared_bytes; }
};

/// Oldest first.
inline std::span<const Generation> generations() {
  using enum Generation::Feature;
  constexpr unsigned ampere = AsyncCopies | WarpMatmul | RoundingToBfloat16 | FastTanh | ExtremesOfNaN;
  constexpr unsigned since_hopper =
      ampere | TensorCopies | RegisterHandover | AtomicBfloat16Add | RoundingToFloat8 | VectorAtomics;
  constexpr unsigned blackwell = since_hopper | BlockTensorLoads;
  static constexpr Generation rows[] = {
      {75, Target::CUDACapability75, 32, 16, 64, 0, 0, 40},
      {80, Target::CUDACapability80, 64, 32, 164, 1024, ampere, 108},
      {86, Target::CUDACapability86, 48, 16, 100, 1024, ampere, 84},
      {87, Target::CUDACapability87, 48, 16, 164, 1024, ampere, 16},
      {89, Target::CUDACapability89, 48, 24, 100, 1024, ampere, 128},
      {90, Target::CUDACapability90, 64, 32, 228, 1024, since_hopper | WarpgroupMatmul, 132, 80},
      {100, Target::CUDACapability100, 64, 32, 228, 1024, blackwell, 148},
      {103, Target::CUDACapability103, 64, 32, 228, 1024, blackwell, 148},
      {110, Target::CUDACapability110, 48, 24, 228, 1024, blackwell, 20},
      {120, Target::CUDACapability120, 48, 24, 100, 1024, blackwell, 170},
      {121, Target::CUDACapability121, 48, 24, 100, 1024, blackwell, 48},
  };
  return rows;
}

/// The newest generation whose code a GPU of this capability runs, or else the oldest of all.
inline const Generation &generation_of(int capability) {
  const auto later = std::ranges::upper_bound(generations(), capability, {}, &Generation::capability);
  return later == generations().begin() ? *later : later[-1];
}

/// The lowest that the target names, or else the oldest of all.
inline const Generation &generation_of(const Target &target) {
  return generation_of(target.get_cuda_capability_lower_bound());
}

inline bool names_generation(const Target &target) {
  return std::ranges::any_of(generations(),
                             [&](const Generation &row) { return target.has_feature(row.target_feature); });
}

/// For an error's advice.
inline const Generation &oldest_with(Generation::Feature feature) {
  return *std::ranges::find_if(generations(), [&](const Generation &row) { return row.has(feature); });
}

} // namespace sylvite
