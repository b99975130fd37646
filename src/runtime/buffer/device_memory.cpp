// The C functions on a buffer's memory. Each hands a view to its Allocation, and a bare descriptor to bare_buffer.h.
#include "runtime/buffer/allocation.h"
#include "runtime/buffer/bare_buffer.h"
#include "runtime/buffer/host_elements.h"
#include "runtime/buffer/transfer.h"
#include "runtime/device/device_pool.h"
#include <cstring>

using namespace sylvite::runtime;

namespace {

constexpr const char *unnamed = "a buffer";

void use_on_host(Call &call, sylvite_buffer_t &buffer, const char *name, int access) {
  if (Allocation *allocation = Allocation::of(buffer)) {
    allocation->use_on_host(call, buffer, name, access);
  } else {
    bare::use_on_host(call, buffer, name, access);
  }
}

uint64_t use_on_device(Call &call, sylvite_buffer_t &buffer, const char *name, int access) {
  Allocation *allocation = Allocation::of(buffer);
  return allocation ? allocation->use_on_device(call, buffer, name, access)
                    : bare::use_on_device(call, buffer, name, access);
}

void free_device(Call &call, sylvite_buffer_t &buffer, Allocation *allocation) {
  if (allocation) {
    allocation->free_device(call, unnamed);
    allocation->describe(buffer);
  } else {
    bare::free_device(buffer);
  }
}

void check_copy(const sylvite_buffer_t *source, const sylvite_buffer_t &destination, bool to_device) {
  if (!source || source->is_bounds_query() || (!destination.host && !to_device)) {
    fail(sylvite_error_code_host_is_null,
         "A copy needs a source with memory, and a copy to the host needs host memory to go to.");
  }
  bool is_covered = source->type == destination.type && source->dimensions == destination.dimensions;
  for (int d = 0; is_covered && d < destination.dimensions; d++) {
    const sylvite_dimension_t &from = source->dim[d], &to = destination.dim[d];
    is_covered =
        to.extent == 0 || (from.min <= to.min && int64_t{to.min} + to.extent <= int64_t{from.min} + from.extent);
  }
  if (!is_covered) {
    fail(sylvite_error_code_device_buffer_copy_failed,
         "The source of a copy must have the destination's type and all of its coordinates.");
  }
}

/// Runs body(call, the buffer's allocation or null) as a call of its own.
template <typename Body>
int run_on_buffer(const sylvite_context_t *context, sylvite_buffer_t *buffer,
                  const sylvite_device_interface_t *device_interface, const Body &body) {
  return run_as_call(context, [&](Call &call) {
    if (!buffer) {
      fail(sylvite_error_code_buffer_is_null, "The buffer is null.");
    }
    if (device_interface && device_interface != sylvite_cuda_device_interface()) {
      fail(sylvite_error_code_incompatible_device_interface,
           "The device interface must be sylvite_cuda_device_interface(), or null.");
    }
    body(call, Allocation::of(*buffer));
  });
}

} // namespace

int sylvite_rt_host_address(sylvite_rt_call *call, sylvite_buffer_t *buffer, const char *name, int32_t access,
                            void **address) {
  return guarded([&] {
    use_on_host(Call::from(call), *buffer, name, access);
    *address = buffer->host;
  });
}

int sylvite_rt_device_address(sylvite_rt_call *call, sylvite_buffer_t *buffer, const char *name, int32_t access,
                              uint64_t *address) {
  return guarded([&] { *address = use_on_device(Call::from(call), *buffer, name, access); });
}

int sylvite_rt_read_element(sylvite_rt_call *call, sylvite_buffer_t *buffer, const char *name, const int32_t *position,
                            uint64_t *value) {
  return guarded([&] {
    *value = 0;
    if (buffer->is_bounds_query()) {
      return;
    }
    int64_t offset = 0;
    for (int d = 0; d < buffer->dimensions; d++) {
      const sylvite_dimension_t &dimension = buffer->dim[d];
      const int64_t index = int64_t{position[d]} - dimension.min;
      if (index < 0 || index >= dimension.extent) {
        fail(sylvite_error_code_access_out_of_bounds,
             "Input buffer %s is accessed at %d in dimension %d, where it runs from %d to %d.", name, position[d], d,
             dimension.min, dimension.min + dimension.extent - 1);
      }
      offset += index * dimension.stride * buffer->type.bytes();
    }
    Call &state = Call::from(call);
    if (buffer->host) {
      use_on_host(state, *buffer, name, sylvite_rt_read);
      std::memcpy(value, buffer->host + offset, buffer->type.bytes());
      return;
    }
    state.refuse_under_capture("read an index from", name);
    const size_t bytes = buffer->type.bytes();
    const uint64_t device = use_on_device(state, *buffer, name, sylvite_rt_read);
    state.device();
    transfer(Direction::ToHost, {0, bytes, bytes, {}}, reinterpret_cast<uint8_t *>(value), device + offset,
             state.stream(), name);
  });
}

int sylvite_buffer_copy(const sylvite_context_t *context, sylvite_buffer_t *source, sylvite_buffer_t *destination,
                        bool to_device) {
  return run_on_buffer(context, destination, nullptr, [&](Call &call, Allocation *) {
    check_copy(source, *destination, to_device);
    // A buffer with only device memory has a stand-in on the host.
    const auto on_host = [&](sylvite_buffer_t &buffer, int access) {
      sylvite::Runtime::Buffer<> elements = host_elements(buffer);
      if (buffer.host) {
        use_on_host(call, buffer, unnamed, access);
      } else {
        elements.allocate();
      }
      return elements;
    };
    const auto move_stand_in = [&](Direction direction, sylvite_buffer_t &buffer,
                                   const sylvite::Runtime::Buffer<> &elements) {
      const uint64_t device = use_on_device(call, buffer, unnamed,
                                            direction == Direction::ToHost ? sylvite_rt_read : sylvite_rt_read_write);
      call.device().synchronize();
      transfer(direction, Footprint::of(buffer), static_cast<uint8_t *>(elements.data()), device, call.stream(),
               unnamed);
    };
    const sylvite::Runtime::Buffer<> from = on_host(*source, sylvite_rt_read);
    if (!source->host) {
      move_stand_in(Direction::ToHost, *source, from);
    }
    sylvite::Runtime::Buffer<> to = on_host(*destination, sylvite_rt_read_write);
    to.copy_from(from);
    if (!destination->host) {
      move_stand_in(Direction::ToDevice, *destination, to);
    } else if (to_device) {
      use_on_device(call, *destination, unnamed, sylvite_rt_read_write);
    }
  });
}

bool sylvite_buffer_get_flag(const sylvite_buffer_t *buffer, sylvite_buffer_flags flag) {
  bool value = (std::atomic_ref<uint64_t>(const_cast<uint64_t &>(buffer->flags)).load() & flag) != 0;
  guarded([&] {
    Allocation *allocation = Allocation::of(const_cast<sylvite_buffer_t &>(*buffer));
    if (allocation && flag != sylvite_buffer_flag_managed) {
      Call call(nullptr);
      value =
          allocation->current_side(call) == (flag == sylvite_buffer_flag_host_dirty ? Current::Host : Current::Device);
    }
  });
  return value;
}

void sylvite_buffer_set_flag(sylvite_buffer_t *buffer, sylvite_buffer_flags flag, bool value) {
  run_on_buffer(nullptr, buffer, nullptr, [&](Call &call, Allocation *allocation) {
    if (flag != sylvite_buffer_flag_host_dirty && flag != sylvite_buffer_flag_device_dirty) {
      fail(sylvite_error_code_generic_error, "Only host_dirty and device_dirty can be set, one at a time.");
    }
    if (!allocation) {
      buffer->flags = value ? buffer->flags | flag : buffer->flags & ~uint64_t{flag};
    } else if (flag == sylvite_buffer_flag_host_dirty) {
      allocation->set_host_dirty(call, value);
    } else {
      allocation->set_device_dirty(call, value);
    }
  });
}

int sylvite_device_malloc(const sylvite_context_t *context, sylvite_buffer_t *buffer,
                          const sylvite_device_interface_t *device_interface) {
  return run_on_buffer(context, buffer, device_interface, [&](Call &call, Allocation *allocation) {
    if (allocation) {
      allocation->allocate_device(call, unnamed);
      allocation->note_device_pointer_escaped();
      allocation->describe(*buffer);
    } else {
      bare::allocate_device(call, *buffer, unnamed);
    }
  });
}

int sylvite_device_free(const sylvite_context_t *context, sylvite_buffer_t *buffer) {
  return run_on_buffer(context, buffer, nullptr,
                       [&](Call &call, Allocation *allocation) { free_device(call, *buffer, allocation); });
}

int sylvite_copy_to_device(const sylvite_context_t *context, sylvite_buffer_t *buffer,
                           const sylvite_device_interface_t *device_interface) {
  return run_on_buffer(context, buffer, device_interface, [&](Call &call, Allocation *allocation) {
    if (allocation) {
      allocation->keep_on_device(call, *buffer, unnamed, true);
      allocation->note_device_pointer_escaped();
    } else {
      bare::use_on_device(call, *buffer, unnamed, sylvite_rt_read);
    }
  });
}

int sylvite_copy_to_host(const sylvite_context_t *context, sylvite_buffer_t *buffer) {
  return run_on_buffer(context, buffer, nullptr, [&](Call &call, Allocation *) {
    if (!buffer->is_bounds_query()) {
      use_on_host(call, *buffer, unnamed, sylvite_rt_read);
    }
  });
}

int sylvite_device_sync(const sylvite_context_t *context, sylvite_buffer_t *buffer) {
  return run_as_call(context, [&](Call &call) {
    if (call.stream()) {
      call.refuse_under_capture("wait for", "the GPU");
      call.device(); // CU_STREAM_LEGACY is that of the current context, and the thread may have none.
      check(driver().cuStreamSynchronize(call.stream()), sylvite_error_code_device_sync_failed, "wait for the stream");
      return;
    }
    DeviceContext *owner = nullptr;
    if (buffer) {
      if (const Allocation *allocation = Allocation::of(*buffer)) {
        if (allocation->synchronize()) {
          return;
        }
        allocation->describe(*buffer);
      }
      if (buffer->device == 0) {
        return;
      }
      owner = bare::owning_context(*buffer);
    }
    if (owner) {
      owner->require_contents(sylvite_error_code_device_sync_failed, unnamed);
    }
    DeviceContext &device = owner ? *owner : call.device();
    const ContextScope scope(device);
    device.synchronize();
  });
}

int sylvite_device_wrap_native(const sylvite_context_t *context, sylvite_buffer_t *buffer, uint64_t device_pointer,
                               const sylvite_device_interface_t *device_interface) {
  return run_on_buffer(context, buffer, device_interface, [&](Call &, Allocation *allocation) {
    if (device_pointer == 0) {
      fail(sylvite_error_code_device_wrap_native_failed, "The device pointer to wrap is null.");
    }
    if (allocation) {
      allocation->wrap_device(*buffer, device_pointer);
    } else if (buffer->device != 0) {
      fail(sylvite_error_code_device_wrap_native_failed,
           "The buffer already has device memory. Call device_free() first.");
    }
    buffer->device = device_pointer;
    buffer->device_interface = sylvite_cuda_device_interface();
  });
}

int sylvite_device_detach_native(const sylvite_context_t *context, sylvite_buffer_t *buffer) {
  return run_on_buffer(context, buffer, nullptr, [&](Call &call, Allocation *allocation) {
    if (allocation) {
      allocation->describe(*buffer);
    }
    if (buffer->device != 0 && (allocation ? !allocation->wraps_device() : bare::owning_context(*buffer) != nullptr)) {
      fail(sylvite_error_code_device_detach_native_failed,
           "The buffer's device memory is the runtime's own, not wrapped. Call device_free() instead.");
    }
    free_device(call, *buffer, allocation);
  });
}

int sylvite_release_unused_device_allocations(const sylvite_context_t *context) {
  if (!driver_is_open()) {
    return 0;
  }
  return run_as_call(context, [](Call &call) {
    call.refuse_under_capture("wait for", "the GPU");
    empty_pool(call.device());
  });
}

int sylvite_get_device_info(const sylvite_context_t *context, sylvite_device_info_t *info) {
  return run_as_call(context, [&](Call &call) {
    if (!info) {
      fail(sylvite_error_code_generic_error, "The sylvite_device_info_t to fill is null.");
    }
    const DeviceContext &device = call.device();
    *info = {};
    check(driver().cuDeviceGetName(info->name, sizeof(info->name) - 1, device.device),
          sylvite_error_code_gpu_device_error, "query the GPU's name");
    info->compute_capability = device.limits.compute_capability;
    info->sm_count = device.limits.sm_count;
    info->max_shared_bytes_per_block = device.limits.shared_bytes_per_block;
    info->is_simulated = driver().is_simulator;
  });
}
