#include "sim/exec/memory_access.h"

#include "sim/error.h"

namespace sylvite::sim {

namespace {

/// Where an access went, for its fault message.
struct Region {
  std::string name;
  uint64_t start, size;
};

[[noreturn]] void report(const Warp &warp, int lane, Value address, uint64_t size, uint32_t alignment,
                         const Region &region) {
  const uint64_t offset = address - region.start;
  const std::string what = text(warp.thread_name(lane), " accesses ", size, " bytes at offset ",
                                static_cast<int64_t>(offset), " of ", region.name, " (address ", hex(address), ")");
  if (offset >= region.size || size > region.size - offset) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds access: ", what, ", which has ", region.size, " bytes");
  }
  fail(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned access: ", what, ", which must be aligned to ", alignment, " bytes");
}

bool is_aligned(Value address, uint32_t alignment) {
  return (address & (alignment - 1)) == 0;
}

void locate_global(Warp &warp, Mask lanes, const Lanes &addresses, const Request &request, Pointers &pointers) {
  // An 8- or 16-bit atomic works on the whole word around it, which may reach past the end of its buffer.
  const bool is_atomic_word =
      request.size == 4 && (request.access == Access::Update || request.access == Access::StrongRead);
  const uint32_t size = is_atomic_word ? 1 : request.size;
  while (lanes != 0) {
    const int first = first_lane(lanes);
    const Allocation &allocation = check_global(warp, first, addresses[first], size, request.alignment);
    Mask inside = 0;
    for (const int lane : LanesOf(lanes)) {
      if (allocation.contains(addresses[lane], size) && is_aligned(addresses[lane], request.alignment)) {
        pointers[lane] = allocation.data + (addresses[lane] - allocation.address);
        inside |= lane_bit(lane);
      }
    }
    warp.block.global_races.access(
        allocation, warp.threads(inside), addresses,
        {request.instruction, request.access, request.size, request.stored, request.is_noncoherent});
    warp.block.counter.count_global(allocation, addresses, inside, is_store(request.access));
    lanes &= ~inside;
  }
}

void locate_shared(Warp &warp, Mask lanes, const Lanes &addresses, const Request &request, Pointers &pointers) {
  SharedMemory &shared = warp.block.shared;
  for (const int lane : LanesOf(lanes)) {
    if (!shared.contains(addresses[lane], request.size) || !is_aligned(addresses[lane], request.alignment)) {
      check_shared(warp, lane, addresses[lane], request.size, request.alignment);
    }
    pointers[lane] = shared.data(addresses[lane]);
  }
  shared.access(warp.threads(lanes), addresses, request.size, request.access, request.instruction);
  warp.block.counter.count_shared(request.instruction, addresses, lanes, request.size, is_store(request.access));
}

void locate_local(Warp &warp, Mask lanes, const Lanes &addresses, const Request &request, Pointers &pointers) {
  const size_t bytes = warp.block.launch.kernel->local_bytes;
  for (const int lane : LanesOf(lanes)) {
    const Value address = addresses[lane];
    if (address < local_start || address + request.size > local_start + bytes ||
        !is_aligned(address, request.alignment)) {
      report(warp, lane, address, request.size, request.alignment, {"local memory", local_start, bytes});
    }
    pointers[lane] = &warp.local_memory[lane * bytes + (address - local_start)];
  }
  warp.block.counter.of_local_memory()[SYLVITE_SIM_LOCAL_REQUESTS] += request.space != Space::Parameter;
}

void refuse_store(const Warp &warp, Mask lanes, const Request &request, const char *what) {
  if (is_store(request.access)) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "write to read-only memory: ", warp.thread_name(first_lane(lanes)), " writes ",
         what);
  }
}

void locate_parameters(Warp &warp, Mask lanes, const Lanes &addresses, const Request &request, Pointers &pointers) {
  refuse_store(warp, lanes, request, "a kernel parameter");
  const std::vector<uint8_t> &parameters = warp.block.launch.parameters;
  for (const int lane : LanesOf(lanes)) {
    const Value offset = addresses[lane] - kernel_parameter_start;
    if (offset >= parameters.size() || offset + request.size > parameters.size() ||
        !is_aligned(offset, request.alignment)) {
      report(warp, lane, addresses[lane], request.size, request.alignment,
             {"the kernel's parameters", kernel_parameter_start, parameters.size()});
    }
    pointers[lane] = const_cast<uint8_t *>(&parameters[offset]);
  }
}

void locate_constants(Warp &warp, Mask lanes, const Lanes &addresses, const Request &request, Pointers &pointers) {
  refuse_store(warp, lanes, request, "constant memory");
  const std::vector<const Allocation *> &constants = warp.block.launch.module->constants();
  const Allocation *table = nullptr;
  bool diverges = false;
  for (const int lane : LanesOf(lanes)) {
    const Value address = addresses[lane];
    const Value number = (address + (1 << constant_spacing_bits) - Device::constant_bytes) >> constant_spacing_bits;
    if (number - 1 >= constants.size()) {
      fail(CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds access: ", warp.thread_name(lane), " reads constant address ",
           hex(address), ", which is in no variable");
    }
    table = constants[number - 1];
    const Value start = number << constant_spacing_bits;
    if (!table->contains(table->address + (address - start), request.size) || !is_aligned(address, request.alignment)) {
      report(warp, lane, address, request.size, request.alignment, {quote(table->name), start, table->size});
    }
    pointers[lane] = table->data + (address - start);
    diverges |= address != addresses[first_lane(lanes)];
  }
  Counters &counters = warp.block.counter.of(*table);
  counters[SYLVITE_SIM_CONSTANT_REQUESTS]++;
  counters[SYLVITE_SIM_DIVERGENT_CONSTANT_REQUESTS] += diverges;
}

void locate_in(Space space, Warp &warp, Mask lanes, Lanes &addresses, const Request &request, Pointers &pointers) {
  if (space == Space::Global) {
    locate_global(warp, lanes, addresses, request, pointers);
    return;
  }
  for (Value &address : addresses) {
    address = static_cast<uint32_t>(address);
  }
  if (space == Space::Shared) {
    locate_shared(warp, lanes, addresses, request, pointers);
  } else if (space == Space::Constant) {
    locate_constants(warp, lanes, addresses, request, pointers);
  } else if (space == Space::Parameter && addresses[first_lane(lanes)] >= kernel_parameter_start / 2) {
    locate_parameters(warp, lanes, addresses, request, pointers);
  } else {
    locate_local(warp, lanes, addresses, request, pointers);
  }
}

} // namespace

Lanes addresses_of(const Warp &warp, const Address &address) {
  Lanes addresses = warp.registers[address.base];
  for (Value &value : addresses) {
    value += address.offset;
  }
  return addresses;
}

Space space_of(Value generic_address) {
  for (const Space space : {Space::Shared, Space::Local, Space::Constant, Space::Parameter}) {
    if (generic_address >> 32 == window_of(space) >> 32) {
      return space;
    }
  }
  return Space::Global;
}

void locate(Warp &warp, Mask lanes, Lanes addresses, const Request &request, Pointers &pointers) {
  if (request.space != Space::Generic) {
    locate_in(request.space, warp, lanes, addresses, request, pointers);
    return;
  }
  while (lanes != 0) {
    const Space space = space_of(addresses[first_lane(lanes)]);
    Mask same_space = 0;
    for (const int lane : LanesOf(lanes)) {
      same_space |= space_of(addresses[lane]) == space ? lane_bit(lane) : 0;
    }
    Lanes in_space = addresses;
    locate_in(space, warp, same_space, in_space, request, pointers);
    lanes &= ~same_space;
  }
}

void check_shared(const Warp &warp, int lane, Value address, uint64_t size, uint32_t alignment) {
  const Launch &launch = warp.block.launch;
  if (!warp.block.shared.contains(address, size) || !is_aligned(address, alignment)) {
    const std::string name = launch.shared_name(address, address);
    report(warp, lane, address, size, alignment,
           {name.empty() ? "shared memory" : text("shared memory, in ", quote(name)), shared_start,
            launch.shared_bytes()});
  }
}

uint32_t shared_address(const Warp &warp, int lane, const Instruction &instruction, size_t address_index, uint64_t size,
                        uint32_t alignment) {
  const Value address = address_of(warp, lane, instruction.addresses[address_index]);
  if (instruction.space == Space::Generic && space_of(address) != Space::Shared) {
    fail(CUDA_ERROR_INVALID_ADDRESS_SPACE, warp.thread_name(lane), " gives address ", hex(address),
         ", which is not in shared memory");
  }
  check_shared(warp, lane, static_cast<uint32_t>(address), size, alignment);
  return static_cast<uint32_t>(address);
}

const Allocation &check_global(const Warp &warp, int lane, Value address, uint64_t size, uint32_t alignment) {
  const Allocation *allocation = warp.block.memory.nearest(address);
  if (!allocation) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds access: ", warp.thread_name(lane), " accesses ", size,
         " bytes at address ", hex(address), ", which is in no live allocation");
  }
  if (!allocation->contains(address, size) || !is_aligned(address, alignment)) {
    const std::string name = warp.block.launch.buffer_name(*allocation);
    report(warp, lane, address, size, alignment,
           {name.empty() ? "a global allocation" : quote(name), allocation->address, allocation->size});
  }
  return *allocation;
}

} // namespace sylvite::sim
