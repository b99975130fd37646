// The Driver API's initialization, device and contexts.
#include "sim/driver/driver.h"

#include <cstdio>

using namespace sylvite::sim;

namespace {

void check_device(CUdevice device) {
  if (device != 0) {
    fail(CUDA_ERROR_INVALID_DEVICE, "there is no device ", device, ": the simulator has one");
  }
}

uint32_t attribute_of(const Device &device, CUdevice_attribute attribute) {
  const std::pair<CUdevice_attribute, uint32_t> values[] = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device.capability / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device.capability % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device.multiprocessors},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, warp_size},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, Device::threads_per_block},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, Device::block_limits[0]},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, Device::block_limits[1]},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, Device::block_limits[2]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, Device::grid_limits[0]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, Device::grid_limits[1]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, Device::grid_limits[2]},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device.threads_per_multiprocessor},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, device.blocks_per_multiprocessor},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, Device::shared_bytes_default},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device.shared_bytes_opt_in},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, device.shared_bytes_per_multiprocessor},
      {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK,
       device.shared_bytes_per_multiprocessor - device.shared_bytes_opt_in},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, Device::registers_per_block},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, Device::registers_per_block},
      {CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY, Device::constant_bytes},
      {CU_DEVICE_ATTRIBUTE_MAX_PITCH, INT32_MAX},
      {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
      {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 1},
      {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED, device.capability >= 90},
      {CU_DEVICE_ATTRIBUTE_INTEGRATED, 0},
      {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 0},
      {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 0},
      {CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, 0},
  };
  for (const auto &[known, value] : values) {
    if (known == attribute) {
      return value;
    }
  }
  fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator does not model device attribute ", static_cast<int>(attribute));
}

void release_resources(Driver &state, uint64_t context) {
  finish_context(state, context);
  const auto is_owned = [&](const auto &entry) { return entry.second->context == context; };
  std::erase_if(state.streams.objects, is_owned);
  std::erase_if(state.events.objects, is_owned);
  std::erase_if(state.functions.objects, is_owned);
  std::erase_if(state.modules.objects, is_owned);
  state.memory.release_context(context);
}

void deactivate_primary_context(Driver &state) {
  if (state.primary_context) {
    Context &context = *state.contexts.get(state.primary_context);
    release_resources(state, context.id);
    context.is_active = false;
  }
}

} // namespace

CUresult cuInit(unsigned flags) {
  const auto initialize = [&](Driver &state) {
    if (flags != 0) {
      fail(CUDA_ERROR_INVALID_VALUE, "the flags of cuInit must be 0");
    }
    if (!state.device) {
      state.device = device_from_environment();
    }
  };
  return api(initialize, Call::BeforeInit);
}

CUresult cuDriverGetVersion(int *version) {
  return api([&](Driver &) { required(version) = CUDA_VERSION; }, Call::BeforeInit);
}

CUresult cuDeviceGetCount(int *count) {
  return api([&](Driver &) { required(count) = 1; });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return api([&](Driver &) {
    check_device(ordinal);
    required(device) = 0;
  });
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  return api([&](Driver &state) {
    check_device(device);
    std::snprintf(&required(name), std::max(size, 0), "%s", state.device->name);
  });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  return api([&](Driver &state) {
    check_device(device);
    required(value) = static_cast<int>(attribute_of(*state.device, attribute));
  });
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  return api([&](Driver &) {
    check_device(device);
    required(bytes) = Device::memory_bytes;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device) {
  return api([&](Driver &state) {
    check_device(device);
    required(handle);
    if (!state.primary_context) {
      state.primary_context = state.contexts.add(std::make_shared<Context>());
    }
    if (Context &context = *state.contexts.get(state.primary_context); !context.is_active) {
      context = {};
    }
    state.primary_references++;
    *handle = state.primary_context;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return api([&](Driver &state) {
    check_device(device);
    if (state.primary_references == 0) {
      fail(CUDA_ERROR_INVALID_CONTEXT, "the primary context is released more often than it was retained");
    }
    if (--state.primary_references == 0) {
      deactivate_primary_context(state);
    }
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return api([&](Driver &state) {
    check_device(device);
    deactivate_primary_context(state);
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
  return api([&](Driver &state) {
    check_device(device);
    required(flags) = 0;
    required(active) = state.primary_context && state.contexts.get(state.primary_context)->is_active;
  });
}

/// The name that programs built with CUDA 12 ask for. The flags only say how a host thread waits.
extern "C" CUresult cuCtxCreate_v2(CUcontext *handle, unsigned /*flags*/, CUdevice device) {
  return api([&](Driver &state) {
    check_device(device);
    CUcontext &result = required(handle);
    result = state.contexts.add(std::make_shared<Context>());
    state.thread().contexts.push_back(result);
  });
}

CUresult cuCtxCreate(CUcontext *handle, CUctxCreateParams *parameters, unsigned flags, CUdevice device) {
  if (parameters && (parameters->numExecAffinityParams != 0 || parameters->cigParams)) {
    return api([](Driver &) { fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator's contexts take no parameters"); });
  }
  return cuCtxCreate_v2(handle, flags, device);
}

CUresult cuCtxDestroy(CUcontext handle) {
  return api([&](Driver &state) {
    if (handle == state.primary_context) {
      fail(CUDA_ERROR_INVALID_CONTEXT, "the primary context is released, not destroyed");
    }
    release_resources(state, state.contexts.get(handle)->id);
    state.contexts.remove(handle);
    std::vector<CUcontext> &stack = state.thread().contexts;
    if (!stack.empty() && stack.back() == handle) {
      stack.pop_back();
    }
  });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  return api([&](Driver &state) {
    state.contexts.get(handle);
    state.thread().contexts.push_back(handle);
  });
}

CUresult cuCtxPopCurrent(CUcontext *handle) {
  const auto pop = [&](Driver &state) {
    std::vector<CUcontext> &stack = state.thread().contexts;
    if (stack.empty()) {
      fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    }
    if (handle) {
      *handle = stack.back();
    }
    stack.pop_back();
  };
  return api(pop, Call::Cleanup);
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return api([&](Driver &state) {
    std::vector<CUcontext> &stack = state.thread().contexts;
    if (handle) {
      state.contexts.get(handle);
    }
    if (!stack.empty()) {
      stack.pop_back();
    }
    if (handle) {
      stack.push_back(handle);
    }
  });
}

CUresult cuCtxGetCurrent(CUcontext *handle) {
  return api([&](Driver &state) {
    const std::vector<CUcontext> &stack = state.thread().contexts;
    required(handle) = stack.empty() ? nullptr : stack.back();
  });
}

CUresult cuCtxGetDevice(CUdevice *device) {
  const auto get = [&](Driver &state) {
    // A primary context that has been reset still knows its device.
    if (const auto &stack = state.thread().contexts; stack.empty() || stack.back() != state.primary_context) {
      state.context();
    }
    required(device) = 0;
  };
  return api(get, Call::Query);
}

CUresult cuCtxGetId(CUcontext handle, unsigned long long *id) {
  return api([&](Driver &state) { required(id) = state.context(handle).id; }, Call::Query);
}

CUresult cuCtxSynchronize() {
  return api([](Driver &state) {
    const uint64_t context = state.context().id;
    for (const auto &[handle, stream] : state.streams.objects) {
      if (stream->capture && stream->context == context) {
        invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "cuCtxSynchronize");
      }
    }
    finish_context(state, context);
  });
}
