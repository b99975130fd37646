// The Driver API's allocation of memory, and its questions about pointers.
#include "sim/driver/driver.h"

using namespace sylvite::sim;

namespace {

using Kind = Allocation::Kind;

uint64_t address_of(const void *pointer) {
  return reinterpret_cast<uint64_t>(pointer);
}

const Allocation &allocation_at(Driver &state, uint64_t address, Kind kind, CUresult error = CUDA_ERROR_INVALID_VALUE) {
  const Allocation *allocation = state.memory.find(address);
  if (!allocation || allocation->address != address || allocation->kind != kind) {
    fail(error, "address ", hex(address), " is not the start of a live allocation of this kind");
  }
  return *allocation;
}

const Allocation &allocation_around(Driver &state, uint64_t address) {
  const Allocation *allocation = state.memory.find(address);
  if (!allocation) {
    fail(CUDA_ERROR_INVALID_VALUE, "address ", hex(address), " is in no live allocation");
  }
  return *allocation;
}

uint64_t allocate(Driver &state, Kind kind, size_t size, const char *what) {
  refuse_during_capture(state, what);
  if (size == 0) {
    fail(CUDA_ERROR_INVALID_VALUE, what, " cannot allocate 0 bytes");
  }
  return state.memory.allocate(kind, size, state.context().id).address;
}

/// Waits for the work of the allocation's context first, as the driver does.
void release(Driver &state, const Allocation &allocation, const char *what) {
  const uint64_t address = allocation.address;
  refuse_during_capture(state, what);
  finish_context(state, allocation.context);
  state.memory.release(address);
}

void write_attribute(Driver &state, void *data, CUpointer_attribute attribute, uint64_t address) {
  const Allocation *found = state.memory.find(address);
  const Allocation allocation = found ? *found : Allocation{};
  auto answer = [&]<class T>(T value) { required(static_cast<T *>(data)) = value; };
  switch (attribute) {
  case CU_POINTER_ATTRIBUTE_CONTEXT:
    answer(CUcontext{});
    for (const auto &[handle, context] : state.contexts.objects) {
      if (context->id == allocation.context) {
        answer(handle);
      }
    }
    return;
  case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
    return answer(found ? unsigned{allocation.on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE} : 0);
  case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
    return answer(CUdeviceptr{found ? address : 0});
  case CU_POINTER_ATTRIBUTE_HOST_POINTER:
    return answer(reinterpret_cast<void *>(!found || allocation.on_host() ? address : 0));
  case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    return answer(static_cast<unsigned long long>(allocation.id));
  case CU_POINTER_ATTRIBUTE_IS_MANAGED:
    return answer(0U);
  case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
    return answer(found ? 0 : int{CU_DEVICE_INVALID});
  case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    return answer(CUdeviceptr{allocation.address});
  case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
    return answer(size_t{allocation.size});
  default:
    fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator does not model pointer attribute ", static_cast<int>(attribute));
  }
}

} // namespace

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  return api([&](Driver &state) {
    state.context();
    if (free) {
      *free = Device::memory_bytes - state.memory.bytes_in_use();
    }
    if (total) {
      *total = Device::memory_bytes;
    }
  });
}

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t size) {
  return api([&](Driver &state) {
    CUdeviceptr &result = required(pointer);
    result = allocate(state, Kind::Device, size, "cuMemAlloc");
  });
}

CUresult cuMemFree(CUdeviceptr pointer) {
  return api([&](Driver &state) {
    if (pointer != 0) {
      release(state, allocation_at(state, pointer, Kind::Device), "cuMemFree");
    }
  });
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t size, CUstream stream) {
  return api([&](Driver &state) {
    const bool is_captured = is_capturing(state, stream);
    CUdeviceptr &result = required(pointer);
    // It belongs to no context, so cuMemFree waits for nothing, and it outlives the context that asked for it.
    state.context();
    result = size == 0 ? 0 : state.memory.allocate(Kind::Device, size, 0).address;
    if (is_captured && size != 0) {
      // The graph owns the memory, and each replay finds it fresh.
      const std::shared_ptr<void> owner(nullptr, [address = result](void *) { driver().memory.release(address); });
      submit(state, stream,
             [owner, address = result, size] { fill_with_poison(driver().memory.bytes(address, size), size); });
    }
  });
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
  return api([&](Driver &state) {
    if (pointer == 0) {
      return;
    }
    const uint64_t size = allocation_at(state, pointer, Kind::Device).size;
    if (is_capturing(state, stream)) {
      submit(state, stream, [pointer, size] { fill_with_poison(driver().memory.bytes(pointer, size), size); });
    } else {
      submit(state, stream,
             [pointer] { driver().memory.release(allocation_at(driver(), pointer, Kind::Device).address); });
    }
  });
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
  return api([&](Driver &state) {
    const CUmemLocation &location = required(properties).location;
    if (properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED || location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
        location.id != 0) {
      fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator's pools hold only pinned memory of device 0");
    }
    CUmemoryPool &result = required(pool);
    result = state.pools.add(std::make_shared<MemoryPool>());
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  return api([&](Driver &state) { state.pools.remove(pool); });
}

/// The attributes steer the reuse of memory, and the simulator never reuses any.
CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute /*attribute*/, void *value) {
  return api([&](Driver &state) {
    state.pools.get(pool);
    required(static_cast<const char *>(value));
  });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t /*kept_bytes*/) {
  return api([&](Driver &state) { state.pools.get(pool); });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t size, CUmemoryPool pool, CUstream handle) {
  const CUresult result = api([&](Driver &state) {
    state.pools.get(pool);
    // A real pool would reuse what the stream has queued to be freed, so do not let that pile up.
    if (const auto stream = find_stream(state, handle);
        stream && !stream->capture && state.memory.bytes_in_use() + size > Device::memory_bytes / 8) {
      stream->finish();
    }
  });
  return result != CUDA_SUCCESS ? result : cuMemAllocAsync(pointer, size, handle);
}

/// All the flags ask for things that every pinned allocation has here.
CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned /*flags*/) {
  return api([&](Driver &state) {
    void *&result = required(pointer);
    result = reinterpret_cast<void *>(allocate(state, Kind::PinnedHost, size, "cuMemHostAlloc"));
  });
}

CUresult cuMemAllocHost(void **pointer, size_t size) {
  return cuMemHostAlloc(pointer, size, 0);
}

CUresult cuMemFreeHost(void *pointer) {
  return api([&](Driver &state) {
    if (pointer) {
      release(state, allocation_at(state, address_of(pointer), Kind::PinnedHost), "cuMemFreeHost");
    }
  });
}

CUresult cuMemHostRegister(void *pointer, size_t size, unsigned /*flags*/) {
  return api([&](Driver &state) {
    if (!pointer || size == 0) {
      fail(CUDA_ERROR_INVALID_VALUE, "there is no memory to register");
    }
    state.memory.register_host(pointer, size, state.context().id);
  });
}

CUresult cuMemHostUnregister(void *pointer) {
  return api([&](Driver &state) {
    release(state,
            allocation_at(state, address_of(pointer), Kind::RegisteredHost, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED),
            "cuMemHostUnregister");
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *result, void *pointer, unsigned /*flags*/) {
  return api([&](Driver &state) {
    allocation_around(state, address_of(pointer));
    required(result) = address_of(pointer);
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr *start, size_t *size, CUdeviceptr pointer) {
  const auto get = [&](Driver &state) {
    const Allocation *allocation = state.memory.find(pointer);
    if (!allocation) {
      fail(CUDA_ERROR_NOT_FOUND, "address ", hex(pointer), " is in no live allocation");
    }
    if (start) {
      *start = allocation->address;
    }
    if (size) {
      *size = allocation->size;
    }
  };
  return api(get, Call::Query);
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr pointer) {
  const auto get = [&](Driver &state) {
    allocation_around(state, pointer);
    write_attribute(state, data, attribute, pointer);
  };
  return api(get, Call::Query);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **data, CUdeviceptr pointer) {
  return api([&](Driver &state) {
    for (unsigned i = 0; i < count; i++) {
      write_attribute(state, (&required(data))[i], (&required(attributes))[i], pointer);
    }
  });
}

SYLVITE_SIM_ALIAS(cuMemAllocAsync, _ptsz);
SYLVITE_SIM_ALIAS(cuMemAllocFromPoolAsync, _ptsz);
SYLVITE_SIM_ALIAS(cuMemFreeAsync, _ptsz);
