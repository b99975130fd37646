// The choices that scheduling directives take as arguments.
#pragma once

#include <iosfwd>

namespace sylvite {

/// Where a Func's values are kept.
enum class MemoryType {
  /// Chosen from the Func's size and its place in the loop nest.
  Auto,
  /// The GPU's global memory, or the host's heap.
  Global,
  Heap = Global,
  /// The host's stack, or a GPU thread's local memory.
  Stack,
  /// Registers. Every index must be constant once loops are unrolled.
  Register,
  /// A GPU block's shared memory.
  GPUShared,
  /// Shared memory that is written only by asynchronous copies from global memory.
  GPUSharedAsync,
  /// The GPU's 64 KB constant bank.
  Constant,
  // These belong to other hardware. Naming one compiles, and using one is an error.
  GPUTexture,
  LockedCache,
  VTCM,
  AMXTile,
};

/// What a split does when its factor does not divide the extent.
enum class TailStrategy {
  /// Computes past the end.
  RoundUp,
  /// Skips the points past the end. In vector code and on the GPU the skipping is done by predicates.
  GuardWithIf,
  /// These three are GuardWithIf, which asks no more of any buffer than they would.
  Predicate,
  PredicateLoads,
  PredicateStores,
  /// Moves the last piece back, so that some points are computed twice.
  ShiftInwards,
  /// These two leave each point outside the last piece as it is, by a guard.
  ShiftInwardsAndBlend,
  RoundUpAndBlend,
  /// A guard on the GPU and for reductions. On the CPU, ShiftInwards for a pure stage and RoundUp for an update.
  Auto,
};

/// Whether a loop is split into an interior without edge handling and the edges around it.
enum class Partition { Auto, Never, Always };

/// Which iterations of two loops `compute_with` runs together.
enum class LoopAlignStrategy {
  /// Their first ones, or their last ones.
  AlignStart,
  AlignEnd,
  /// Those at the same coordinate. Auto means this too.
  NoAlign,
  Auto,
};

/// What a prefetch does past the end of an array. A prefetch never faults, so all three give the same code.
enum class PrefetchBoundStrategy { Clamp, GuardWithIf, NonFaulting };

/// The hardware that `gpu_copy` uses.
enum class CopyEngine {
  /// The block's threads, each moving a few bytes at a time.
  Threads,
  /// The tensor memory accelerator of sm_90 and later, which moves a whole tile.
  TMA,
};

/// What `tile_matmul` may do to its operands.
enum class MatmulPrecision {
  /// Multiplies them as they are.
  Exact,
  /// May round float32 operands to tf32, which keeps 10 bits of their mantissa.
  TF32,
  /// Splits each float32 operand into two tf32 parts, and adds three products of those. That is as accurate as float32.
  SplitFloat32,
};

/// Where a loop runs. Sylvite has the host and CUDA; naming another compiles, and using it is an error.
enum class DeviceAPI {
  None,
  Host,
  Default_GPU,
  CUDA,
  OpenCL,
  Metal,
  Hexagon,
  HexagonDma,
  D3D12Compute,
  Vulkan,
  WebGPU,
};

std::ostream &operator<<(std::ostream &stream, DeviceAPI device);
std::ostream &operator<<(std::ostream &stream, MemoryType memory);
std::ostream &operator<<(std::ostream &stream, TailStrategy tail);

} // namespace sylvite
