// The C functions on a module's variables, and the profile that its read counters make.
#include "runtime/buffer/transfer.h"
#include "runtime/device/module.h"
#include "runtime/files/write_files.h"
#include "sylvite/runtime/module.h"

#include <cinttypes>
#include <cstring>

namespace sylvite::runtime {
namespace {

constexpr int misuse = sylvite_error_code_generic_error;

sylvite_rt_module &descriptor_of(sylvite_module_t *module) {
  if (!module) {
    fail(misuse, "The pipeline has no GPU kernels, so it has no device variables and no profile.");
  }
  return *reinterpret_cast<sylvite_rt_module *>(module);
}

struct Variable {
  CUdeviceptr address = 0;
  size_t bytes = 0;
  bool is_table = false;
};

/// A table with a symbol of its own also goes by the table's name.
Variable find_variable(Call &call, sylvite_rt_module &module, const char *name) {
  if (!name) {
    fail(misuse, "The name of the device variable is null.");
  }
  CUmodule handle = load_module(call, module).handle;
  Variable found;
  CUresult result = driver().cuModuleGetGlobal(&found.address, &found.bytes, handle, name);
  for (int64_t i = 0; module.linkage && i < module.linkage->slot_count; i++) {
    const sylvite_rt_slot &slot = module.linkage->slots[i];
    if (result == CUDA_ERROR_NOT_FOUND && slot.is_pooled == 0 && std::strcmp(slot.name, name) == 0) {
      name = slot.symbol;
      result = driver().cuModuleGetGlobal(&found.address, &found.bytes, handle, name);
    }
    found.is_table = found.is_table || std::strcmp(slot.symbol, name) == 0;
  }
  if (result == CUDA_ERROR_NOT_FOUND) {
    fail(misuse,
         "The module has no __device__ or __constant__ variable named %s. One in a C++ namespace goes by its mangled "
         "name, unless it is extern \"C\".",
         name);
  }
  check(result, sylvite_error_code_gpu_device_error, "find the device variable", name);
  return found;
}

void copy_variable(Call &call, Direction direction, sylvite_rt_module &module, const char *name, void *host,
                   size_t bytes, size_t offset) {
  const Variable variable = find_variable(call, module, name);
  if (offset > variable.bytes || bytes > variable.bytes - offset) {
    fail(sylvite_error_code_access_out_of_bounds,
         "The device variable %s has %zu bytes, so there are not %zu at the offset %zu.", name, variable.bytes, bytes,
         offset);
  }
  if (!host && bytes > 0) {
    fail(sylvite_error_code_host_is_null, "The host memory for the device variable %s is null.", name);
  }
  if (variable.is_table && direction == Direction::ToDevice) {
    fail(misuse, "%s is a table, which each call fills from its buffer or Func. Write to that instead.", name);
  }
  call.refuse_under_capture("copy the device variable", name);
  transfer(direction, {.span = bytes, .run = bytes, .repeats = {}}, static_cast<uint8_t *>(host),
           variable.address + offset, call.stream(), name);
}

void write_profile(Call &call, sylvite_rt_module &module, const char *path) {
  if (!module.linkage || !module.linkage->counted) {
    fail(misuse, "The pipeline does not count its reads, so it has no profile. Compile it with count_reads set.");
  }
  if (!path) {
    fail(misuse, "The path of the profile is null.");
  }
  std::vector<uint64_t> counts(module.linkage->counted_count);
  call.refuse_under_capture("wait for", "the GPU");
  call.device().synchronize();
  if (!counts.empty()) {
    copy_variable(call, Direction::ToHost, module, read_counts_symbol, counts.data(), counts.size() * sizeof(uint64_t),
                  0);
  }
  std::string text = format("%s %d\n# reads, then the table\n", profile_signature, profile_version);
  for (size_t i = 0; i < counts.size(); i++) {
    text += format("%" PRIu64 " %s\n", counts[i], module.linkage->counted[i]);
  }
  if (const auto failure = write_files({{path, text}})) {
    fail(misuse, "The profile %s cannot be written: %s.", path, failure->reason.c_str());
  }
}

} // namespace
} // namespace sylvite::runtime

using namespace sylvite::runtime;

int sylvite_find_variable(const sylvite_context_t *context, sylvite_module_t *module, const char *name,
                          uint64_t *address, size_t *bytes) {
  return run_as_call(context, [&](Call &call) {
    const Variable variable = find_variable(call, descriptor_of(module), name);
    if (address) {
      *address = variable.address;
    }
    if (bytes) {
      *bytes = variable.bytes;
    }
  });
}

int sylvite_read_variable(const sylvite_context_t *context, sylvite_module_t *module, const char *name,
                          void *destination, size_t bytes, size_t offset) {
  return run_as_call(context, [&](Call &call) {
    copy_variable(call, Direction::ToHost, descriptor_of(module), name, destination, bytes, offset);
  });
}

int sylvite_write_variable(const sylvite_context_t *context, sylvite_module_t *module, const char *name,
                           const void *source, size_t bytes, size_t offset) {
  return run_as_call(context, [&](Call &call) {
    copy_variable(call, Direction::ToDevice, descriptor_of(module), name, const_cast<void *>(source), bytes, offset);
  });
}

int sylvite_write_profile(const sylvite_context_t *context, sylvite_module_t *module, const char *path) {
  return run_as_call(context, [&](Call &call) { write_profile(call, descriptor_of(module), path); });
}
