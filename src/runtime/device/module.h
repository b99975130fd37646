// A module descriptor's PTX, loaded into each CUDA context that uses it.
#pragma once

#include "runtime/call/call.h"
#include "runtime/device/constant_bank.h"

#include <atomic>
#include <memory>
#include <vector>

namespace sylvite::runtime {

struct LoadedKernel {
  CUfunction function = nullptr;
  sylvite_rt_kernel_resources resources{};
  std::atomic<bool> allows_large_shared{false};
};

struct LoadedModule {
  DeviceContext *context = nullptr;
  CUmodule handle = nullptr;
  std::vector<LoadedKernel> kernels;
  std::unique_ptr<ConstantBank> bank; ///< Null if it has no tables there.
  uint64_t id = fresh_stamp();
  /// Whether it has been used on any but the legacy stream.
  std::atomic<bool> has_other_streams{false};
  LoadedModule *next = nullptr;
};

/// The module in the call's context. After the first time this takes no lock.
LoadedModule &load_module(Call &call, sylvite_rt_module &module);

} // namespace sylvite::runtime
