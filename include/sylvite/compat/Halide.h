// Sylvite's language under Halide's names. See docs/moving-from-halide.md.
#pragma once

#include "sylvite/compat/HalideBuffer.h"
#include "sylvite/sylvite.h"

// Programs rely on Halide's header for these.
#include <cmath>
#include <cstdio>
#include <functional>
#include <iostream>
#include <list>
#include <mutex>
#include <optional>
#include <random>
#include <set>
#include <sstream>
#include <stack>
#include <unordered_map>
#include <variant>

namespace Halide {

inline bool exceptions_enabled() {
  return true;
}

/// The device that Default_GPU means for this target, or Host.
inline DeviceAPI get_default_device_api_for_target(const Target &target) {
  return target.has_gpu_feature() ? target.get_required_device_api() : DeviceAPI::Host;
}

/// Null if the target lacks the device or it is not CUDA. With the name of a `caller`, that is an error instead.
inline const halide_device_interface_t *
get_device_interface_for_device_api(DeviceAPI device, const Target &target = get_jit_target_from_environment(),
                                    const char *caller = nullptr) {
  if ((device == DeviceAPI::CUDA || device == DeviceAPI::Default_GPU) && target.has_feature(Target::CUDA)) {
    return halide_cuda_device_interface();
  }
  if (caller) {
    throw CompileError(std::string(caller) + " names a device that is unsupported for the target " +
                       target.to_string() + ". Use DeviceAPI::CUDA and a target with the feature cuda.");
  }
  return nullptr;
}

/// Whether Sylvite compiles for this target, and the GPU that it asks for, if any, is there.
inline bool host_supports_target_device(const Target &target) {
  if (!target.supported() || !target.has_gpu_feature()) {
    return target.supported();
  }
  sylvite_context_t quiet{};
  quiet.custom_error = [](void *, const char *) {};
  sylvite_device_info_t device;
  return sylvite_get_device_info(&quiet, &device) == 0 &&
         device.compute_capability >= target.get_cuda_capability_lower_bound();
}

} // namespace Halide

namespace Halide::Internal {

using sylvite::generate_filter_main;

template <class To, class From>
To reinterpret_bits(const From &value) {
  return __builtin_bit_cast(To, value);
}

inline int get_llvm_version() {
  return sylvite::detail::llvm_version();
}

/// Code that is compiled just in time shares the process's one runtime, so these act on that.
struct JITSharedRuntime {
  /// Frees the pooled device memory. Buffers and compiled pipelines stay valid.
  static void release_all() { sylvite_release_unused_device_allocations(nullptr); }
  static void reuse_device_allocations(bool reuse) { halide_reuse_device_allocations(nullptr, reuse); }
  static int get_num_threads() { return halide_get_num_threads(); }
  static int set_num_threads(int count) { return halide_set_num_threads(count); }
};

} // namespace Halide::Internal

// A third argument would name a stub class, and there are none.
#define HALIDE_REGISTER_GENERATOR(Class, name, ...) SYLVITE_REGISTER_GENERATOR(Class, name)
#define HALIDE_REGISTER_GENERATOR_ALIAS SYLVITE_REGISTER_GENERATOR_ALIAS

#define HalideExtern_1 SYLVITE_EXTERN
#define HalideExtern_2 SYLVITE_EXTERN
#define HalideExtern_3 SYLVITE_EXTERN
#define HalideExtern_4 SYLVITE_EXTERN
#define HalideExtern_5 SYLVITE_EXTERN
#define HalidePureExtern_1 SYLVITE_PURE_EXTERN
#define HalidePureExtern_2 SYLVITE_PURE_EXTERN
#define HalidePureExtern_3 SYLVITE_PURE_EXTERN
#define HalidePureExtern_4 SYLVITE_PURE_EXTERN
#define HalidePureExtern_5 SYLVITE_PURE_EXTERN
