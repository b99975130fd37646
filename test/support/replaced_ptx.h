// Runs a pipeline with the driver handed other PTX than the compiler wrote.
#pragma once

#include "support/pipelines.h"
#include "support/simulator.h"

namespace sylvite::test {

/// The message of the RuntimeError that `action` throws. The Buffers that it takes to the device must end with it.
inline std::string fault_with_ptx(const std::string &ptx, const std::function<void()> &action) {
  static decltype(&cuModuleLoadDataEx) load;
  static const char *replacement;
  replacement = ptx.c_str();
  load = std::exchange(runtime::driver().cuModuleLoadDataEx,
                       [](CUmodule *module, const void *, unsigned count, CUjit_option *options, void **values) {
                         return load(module, replacement, count, options, values);
                       });
  // Each context loads the module anew.
  CUcontext context = nullptr;
  void *library = runtime::driver().library;
  reinterpret_cast<CUresult (*)(CUcontext *, unsigned, CUdevice)>(dlsym(library, "cuCtxCreate_v2"))(&context, 0, 0);
  std::string fault = message_of<RuntimeError>(action);
  reinterpret_cast<CUresult (*)(CUcontext)>(dlsym(library, "cuCtxDestroy_v2"))(context);
  runtime::driver().cuModuleLoadDataEx = load;
  return fault;
}

} // namespace sylvite::test
