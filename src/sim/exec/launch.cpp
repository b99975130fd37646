#include "sim/exec/launch.h"

#include "sim/error.h"
#include "sim/exec/block.h"

#include <algorithm>
#include <cfenv>
#include <cstring>

namespace sylvite::sim {

namespace {

/// Keeps the caller's rounding mode and flush-to-zero out of the kernel's arithmetic.
class DefaultFloatEnvironment {
public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment &) = delete;
  DefaultFloatEnvironment &operator=(const DefaultFloatEnvironment &) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

private:
  std::fenv_t saved_{};
};

std::string join_distinct(const std::vector<std::string_view> &names) {
  std::string result;
  for (auto name = names.begin(); name != names.end(); ++name) {
    if (std::find(names.begin(), name, *name) == name) {
      result += text(result.empty() ? "" : "/", *name);
    }
  }
  return result;
}

} // namespace

std::string to_text(const Dim3 &index) {
  return text("(", index[0], ", ", index[1], ", ", index[2], ")");
}

std::string Launch::thread_name(uint32_t thread) const {
  return "thread " + to_text(thread_index(thread));
}

std::string Launch::buffer_name(const Allocation &allocation) const {
  if (!allocation.name.empty()) {
    return allocation.name;
  }
  std::vector<std::string_view> names;
  for (const NamedRange &parameter : kernel->parameters) {
    uint64_t pointer = 0;
    if (parameter.size == sizeof pointer || parameter.size == sizeof(CUtensorMap)) { // A map starts with its pointer.
      std::memcpy(&pointer, &parameters[parameter.start], sizeof pointer);
    }
    if (allocation.contains(pointer, 1)) {
      names.emplace_back(parameter.name);
    }
  }
  return join_distinct(names);
}

std::string Launch::shared_name(uint32_t first, uint32_t last) const {
  std::vector<std::string_view> covering, touched;
  for (const NamedRange &buffer : kernel->shared_buffers) {
    if (first >= buffer.start && last < buffer.start + buffer.size) {
      covering.emplace_back(buffer.name);
    } else if (last >= buffer.start && first < buffer.start + buffer.size) {
      touched.emplace_back(buffer.name);
    }
  }
  return join_distinct(covering.empty() ? touched : covering);
}

uint32_t max_threads_per_block(const Kernel &kernel) {
  const Function &function = *kernel.function;
  const Dim3 &required = function.required_threads;
  uint32_t limit = Device::threads_per_block;
  for (const uint32_t declared : {function.max_threads, required[0] * required[1] * required[2]}) {
    limit = declared != 0 ? std::min(limit, declared) : limit;
  }
  return limit;
}

void check_limits(const Launch &launch, uint32_t allowed_dynamic_shared_bytes) {
  const Kernel &kernel = *launch.kernel;
  auto refuse = [&](const std::string &why) {
    fail(CUDA_ERROR_INVALID_VALUE, "kernel ", quote(kernel.name), " is launched past the device's limits: ", why);
  };
  for (size_t axis = 0; axis < 3; axis++) {
    const std::string_view name = std::string_view("xyz").substr(axis, 1);
    if (launch.grid[axis] - 1 >= Device::grid_limits[axis]) {
      refuse(
          text("the grid is ", to_text(launch.grid), ", but ", name, " must be from 1 to ", Device::grid_limits[axis]));
    }
    if (launch.block[axis] - 1 >= Device::block_limits[axis]) {
      refuse(text("the block is ", to_text(launch.block), ", but ", name, " must be from 1 to ",
                  Device::block_limits[axis]));
    }
  }
  if (static_cast<uint32_t>(launch.thread_count()) > max_threads_per_block(kernel)) {
    refuse(text("a block has ", launch.thread_count(), " threads, but at most ", max_threads_per_block(kernel),
                " are allowed"));
  }
  const Dim3 &required = kernel.function->required_threads;
  if (required[0] != 0 && required != launch.block) {
    refuse(text("the block is ", to_text(launch.block), ", but .reqntid requires ", to_text(required)));
  }
  if (launch.dynamic_shared_bytes > allowed_dynamic_shared_bytes) {
    refuse(text("it asks for ", launch.dynamic_shared_bytes, " bytes of dynamic shared memory, but may have ",
                allowed_dynamic_shared_bytes, "; CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES can raise that to ",
                launch.device->shared_bytes_opt_in - kernel.static_shared_bytes));
  }
}

void run(const Launch &launch, const DeviceMemory &memory, Counts &counts) {
  const DefaultFloatEnvironment environment;
  Block block(launch, memory);
  // Backwards, since a kernel that relies on the order of its blocks most likely expects them forwards.
  for (uint32_t z = launch.grid[2]; z-- > 0;) {
    for (uint32_t y = launch.grid[1]; y-- > 0;) {
      for (uint32_t x = launch.grid[0]; x-- > 0;) {
        block.run({x, y, z});
      }
    }
  }
  block.counter.add_to(counts);
}

} // namespace sylvite::sim
