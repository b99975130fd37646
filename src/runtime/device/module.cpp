#include "runtime/device/module.h"

#include "runtime/device/link.h"
#include "tables/generations.h"
#include "tables/older_ptx.h"

#include <memory>
#include <mutex>

namespace sylvite::runtime {
namespace {

/// Unloading them needs a wait for the whole context, so this many share one.
constexpr size_t most_retired_modules = 32;

/// A descriptor has no lock of its own, so each borrows one of these.
std::mutex &mutex_for(const sylvite_rt_module &module) {
  static std::mutex mutexes[31];
  return mutexes[reinterpret_cast<uintptr_t>(&module) % std::size(mutexes)];
}

LoadedModule *find_loaded(sylvite_rt_module &module, const DeviceContext &context) {
  auto *loaded = static_cast<LoadedModule *>(std::atomic_ref<void *>(module.loaded).load());
  while (loaded && loaded->context != &context) {
    loaded = loaded->next;
  }
  return loaded;
}

const sylvite_rt_ptx &choose_version(const sylvite_rt_module &module, int capability) {
  const auto rank = [](const sylvite_rt_ptx &version) { return 2 * version.compute_capability + (version.exact != 0); };
  const sylvite_rt_ptx *best = nullptr;
  std::string compiled_for;
  for (int i = 0; i < module.version_count; i++) {
    const sylvite_rt_ptx &version = module.versions[i];
    const bool runs =
        version.exact != 0 ? version.compute_capability == capability : version.compute_capability <= capability;
    if (runs && (!best || rank(version) > rank(*best))) {
      best = &version;
    }
    compiled_for += format("%ssm_%d%s", i > 0 ? ", " : "", version.compute_capability, version.exact != 0 ? "a" : "");
  }
  if (!best) {
    fail(device_error,
         "The pipeline was compiled for %s, which this GPU (sm_%d) cannot run. Compile it for a target with "
         "cuda_capability_%d.",
         compiled_for.c_str(), capability, generation_of(capability).capability);
  }
  return *best;
}

CUmodule compile(const sylvite_rt_ptx &version, const sylvite_rt_linkage *linkage) {
  int driver_version = 0;
  check(driver().cuDriverGetVersion(&driver_version), device_error, "ask for the driver's version");
  const std::string older = driver_version < driver_of_ptx_8_1 ? as_ptx_8_0(version.text) : "";
  const char *text = older.empty() ? version.text : older.c_str();
  const std::string linked = linkage && linkage->input_count > 0 ? link_image(text, *linkage) : "";
  const char *image = linked.empty() ? text : linked.c_str();
  std::vector<char> log(2048);
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log.data(), reinterpret_cast<void *>(log.size() - 1)};
  CUmodule handle = nullptr;
  const CUresult result = driver().cuModuleLoadDataEx(&handle, image, std::size(options), options, values);
  try {
    check(result, device_error, "load the pipeline's PTX");
  } catch (const RuntimeError &error) {
    const std::string message = error.what();
    const bool log_is_new = message.find(log.data()) == std::string::npos;
    fail(device_error, "%s%s%s", message.c_str(), log_is_new ? "\n" : "", log_is_new ? log.data() : "");
  }
  return handle;
}

void find_kernel(CUmodule module, const char *entry, LoadedKernel &kernel) {
  check(driver().cuModuleGetFunction(&kernel.function, module, entry), device_error, "find kernel", entry);
  const auto get = [&](CUfunction_attribute attribute) {
    int value = 0;
    check(driver().cuFuncGetAttribute(&value, attribute, kernel.function), device_error, "query kernel", entry);
    return value;
  };
  kernel.resources = {
      .registers = get(CU_FUNC_ATTRIBUTE_NUM_REGS),
      .local_bytes = get(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES),
      .static_shared_bytes = get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
      .max_threads = get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
  };
}

LoadedModule &load_for_first_time(Call &call, sylvite_rt_module &module) {
  DeviceContext &context = call.device();
  const std::lock_guard lock(mutex_for(module));
  if (LoadedModule *loaded = find_loaded(module, context)) {
    return *loaded;
  }
  call.refuse_under_capture("load", "its kernels");
  const RelaxedCapture relaxed;
  if (context.retired_count() >= most_retired_modules) {
    context.synchronize();
  }
  auto loaded = std::make_unique<LoadedModule>();
  loaded->context = &context;
  loaded->kernels = std::vector<LoadedKernel>(module.kernel_count);
  loaded->handle = compile(choose_version(module, context.limits.compute_capability), module.linkage);
  try {
    for (int i = 0; i < module.kernel_count; i++) {
      find_kernel(loaded->handle, module.kernels[i].entry, loaded->kernels[i]);
    }
    if (module.linkage && module.linkage->slot_count > 0) {
      loaded->bank = std::make_unique<ConstantBank>(loaded->handle, *module.linkage);
    }
  } catch (const std::exception &) {
    driver().cuModuleUnload(loaded->handle);
    throw;
  }
  loaded->next = static_cast<LoadedModule *>(module.loaded);
  std::atomic_ref<void *>(module.loaded).store(loaded.get());
  return *loaded.release();
}

/// Waits for the legacy stream, unless that would spoil the capture of a stream that is ordered with it.
bool finish_legacy_stream() {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return driver().cuStreamIsCapturing(nullptr, &status) == CUDA_SUCCESS &&
         driver().cuStreamSynchronize(nullptr) == CUDA_SUCCESS;
}

/// The driver does not promise to wait for a module's kernels. Other streams may have been destroyed, and waiting for
/// the whole context would spoil any capture during which a pipeline happens to be dropped. So their modules go later.
void unload(const LoadedModule &loaded) {
  if (!loaded.context->is_alive()) {
    return;
  }
  const ContextScope scope(*loaded.context);
  const RelaxedCapture relaxed;
  if (loaded.bank) {
    loaded.bank->destroy_events();
  }
  if (!loaded.has_other_streams && finish_legacy_stream()) {
    driver().cuModuleUnload(loaded.handle);
  } else {
    loaded.context->retire(loaded.handle);
  }
}

} // namespace

LoadedModule &load_module(Call &call, sylvite_rt_module &module) {
  LoadedModule *loaded = find_loaded(module, call.device());
  loaded = loaded ? loaded : &load_for_first_time(call, module);
  if (call.stream() && call.stream() != CU_STREAM_LEGACY && !loaded->has_other_streams) {
    loaded->has_other_streams = true;
  }
  return *loaded;
}

} // namespace sylvite::runtime

using namespace sylvite::runtime;

int sylvite_rt_load_module(sylvite_rt_call *call, sylvite_rt_module *module) {
  return guarded([&] { Call::from(call).set_module_id(load_module(Call::from(call), *module).id); });
}

int sylvite_rt_inspect_linked(sylvite_rt_call *call, const sylvite_rt_module *module,
                              void (*inspect)(void *closure, const char *image, size_t bytes), void *closure) {
  return guarded([&] {
    const int capability = Call::from(call).device().limits.compute_capability;
    const std::string image = link_image(choose_version(*module, capability).text, *module->linkage);
    inspect(closure, image.data(), image.size());
  });
}

void sylvite_rt_release_module(sylvite_rt_module *module) {
  while (module->loaded) {
    const std::unique_ptr<LoadedModule> loaded(static_cast<LoadedModule *>(module->loaded));
    module->loaded = loaded->next;
    guarded([&] { unload(*loaded); });
  }
}

int sylvite_rt_query_kernel(sylvite_rt_call *call, sylvite_rt_module *module, int32_t kernel,
                            sylvite_rt_kernel_resources *resources) {
  return guarded([&] { *resources = load_module(Call::from(call), *module).kernels.at(kernel).resources; });
}

int sylvite_rt_find_variable(sylvite_rt_call *call, sylvite_rt_module *module, const char *name, uint64_t *address,
                             int64_t *bytes) {
  return guarded([&] {
    CUmodule handle = load_module(Call::from(call), *module).handle;
    CUdeviceptr found = 0;
    size_t size = 0;
    check(driver().cuModuleGetGlobal(&found, &size, handle, name), device_error, "find the device variable", name);
    *address = found;
    *bytes = static_cast<int64_t>(size);
  });
}
