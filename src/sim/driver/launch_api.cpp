// The Driver API's functions and launches.
#include "sim/driver/driver.h"
#include "sim/exec/launch.h"

#include <cstring>

using namespace sylvite::sim;

namespace {

uint32_t attribute_of(const Device &device, const LoadedFunction &function, CUfunction_attribute attribute) {
  const Kernel &kernel = *function.kernel;
  switch (attribute) {
  case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    return max_threads_per_block(kernel);
  case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
    return kernel.static_shared_bytes;
  case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES:
    return function.module.lock()->constant_bytes();
  case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
    return kernel.local_bytes;
  case CU_FUNC_ATTRIBUTE_NUM_REGS: // Only ptxas allocates registers.
    return 0;
  case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    return kernel.unit->target;
  case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
    return device.capability;
  case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
    return function.max_dynamic_shared_bytes;
  case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
    return function.shared_carveout;
  default:
    fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator does not model function attribute ", static_cast<int>(attribute));
  }
}

std::vector<uint8_t> read_packed_arguments(const Kernel &kernel, void **extra) {
  const uint8_t *buffer = nullptr;
  size_t size = 0;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = static_cast<const uint8_t *>(extra[1]);
    } else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) {
      size = required(static_cast<const size_t *>(extra[1]));
    } else {
      fail(CUDA_ERROR_INVALID_VALUE, "a launch has an unknown extra option");
    }
  }
  if (size < kernel.parameter_bytes || (size != 0 && !buffer)) {
    fail(CUDA_ERROR_INVALID_VALUE, "kernel ", quote(kernel.name), " takes ", kernel.parameter_bytes,
         " bytes of parameters, but is given ", size);
  }
  return {buffer, buffer + kernel.parameter_bytes};
}

std::vector<uint8_t> read_arguments(const Kernel &kernel, void **arguments, void **extra) {
  if (arguments && extra) {
    fail(CUDA_ERROR_INVALID_VALUE, "a launch has both a list of arguments and a buffer of them");
  }
  if (extra) {
    return read_packed_arguments(kernel, extra);
  }
  std::vector<uint8_t> bytes(kernel.parameter_bytes);
  for (size_t i = 0; i < kernel.parameters.size(); i++) {
    const NamedRange &parameter = kernel.parameters[i];
    if (!arguments || !arguments[i]) {
      fail(CUDA_ERROR_INVALID_VALUE, "kernel ", quote(kernel.name), " is given nothing for ", quote(parameter.name));
    }
    std::copy_n(static_cast<const uint8_t *>(arguments[i]), parameter.size, bytes.begin() + parameter.start);
  }
  return bytes;
}

} // namespace

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction handle) {
  return api([&](Driver &state) {
    required(value) = static_cast<int>(attribute_of(*state.device, *state.functions.get(handle), attribute));
  });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return api([&](Driver &state) {
    LoadedFunction &function = *state.functions.get(handle);
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 && value <= 100) {
      function.shared_carveout = value;
      return;
    }
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0) {
      fail(CUDA_ERROR_INVALID_VALUE, "cannot set function attribute ", static_cast<int>(attribute), " to ", value);
    }
    const int64_t total = int64_t{value} + function.kernel->static_shared_bytes;
    if (total > state.device->shared_bytes_opt_in) {
      fail(CUDA_ERROR_INVALID_VALUE, "kernel ", quote(function.kernel->name), " asks for ", total,
           " bytes of shared memory, past the device's limit of ", state.device->shared_bytes_opt_in);
    }
    function.max_dynamic_shared_bytes = value;
  });
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream_handle,
                        void **arguments, void **extra) {
  return api([&](Driver &state) {
    const LoadedFunction &function = *state.functions.get(handle);
    const auto stream = find_stream(state, stream_handle);
    if (function.context != (stream ? stream->context : state.context().id)) {
      fail(CUDA_ERROR_INVALID_HANDLE, "kernel ", quote(function.kernel->name), " was loaded in another context");
    }
    Launch launch{&*state.device,
                  function.module.lock().get(),
                  function.kernel,
                  {grid_x, grid_y, grid_z},
                  {block_x, block_y, block_z},
                  shared_bytes,
                  read_arguments(*function.kernel, arguments, extra)};
    check_limits(launch, function.max_dynamic_shared_bytes);
    std::shared_ptr<void> in_queue;
    if (!is_capturing(state, stream_handle)) {
      in_queue = {nullptr, [count = function.queued_launches](void *) { --*count; }};
      ++*function.queued_launches;
    }
    submit(state, stream_handle, [launch = std::move(launch), module = function.module, in_queue] {
      if (module.expired()) {
        fail(CUDA_ERROR_INVALID_HANDLE, "a graph launches a kernel whose module has been unloaded");
      }
      run(launch, driver().memory, driver().counts);
    });
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction handle, void **arguments, void **extra) {
  if (!config || config->numAttrs != 0) {
    return api([&](Driver &) {
      required(config);
      fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator has no launch attributes");
    });
  }
  return cuLaunchKernel(handle, config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX,
                        config->blockDimY, config->blockDimZ, config->sharedMemBytes, config->hStream, arguments,
                        extra);
}

SYLVITE_SIM_ALIAS(cuLaunchKernel, _ptsz);
SYLVITE_SIM_ALIAS(cuLaunchKernelEx, _ptsz);
