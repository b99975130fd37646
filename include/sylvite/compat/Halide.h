// Sylvite's language under Halide's names. See docs/guides/moving-from-halide.md.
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

using Module = PipelineModule;

/// A C function, whose signature the pipeline's own call gives.
struct ExternCFunction : JITExtern {
  using JITExtern::JITExtern;
};

inline constexpr DeviceAPI all_device_apis[] = {DeviceAPI::None,    DeviceAPI::Host,       DeviceAPI::Default_GPU,
                                                DeviceAPI::CUDA,    DeviceAPI::OpenCL,     DeviceAPI::Metal,
                                                DeviceAPI::Hexagon, DeviceAPI::HexagonDma, DeviceAPI::D3D12Compute,
                                                DeviceAPI::Vulkan,  DeviceAPI::WebGPU};

/// FeatureEnd for a device that needs no feature.
inline Target::Feature target_feature_for_device_api(DeviceAPI device) {
  for (const Target::Feature feature :
       {Target::CUDA, Target::OpenCL, Target::Metal, Target::D3D12Compute, Target::Vulkan, Target::WebGPU}) {
    if (Target().with_feature(feature).get_required_device_api() == device) {
      return feature;
    }
  }
  return device == DeviceAPI::Hexagon      ? Target::HVX
         : device == DeviceAPI::HexagonDma ? Target::HexagonDma
                                           : Target::FeatureEnd;
}

/// Every compile has a stack of 1 GB, which takes memory only as it is used.
inline constexpr size_t default_compiler_stack_size = size_t{1} << 30;
inline void set_compiler_stack_size(size_t /*bytes*/) {}
inline size_t get_compiler_stack_size() {
  return default_compiler_stack_size;
}

namespace Internal {

/// Divides in a type that holds both the numerator and a uint8 divisor, for which 0 stands for 256.
inline Expr by_small_divisor(const Expr &numerator, const Expr &divisor, Expr (*divide)(const Expr &, const Expr &)) {
  const Type type = numerator.type();
  if (divisor.type() != UInt(8) || !type.is_int_or_uint() || type.is_bool() || type.bits() > 32) {
    throw CompileError("A fast integer division takes an integer of 8, 16 or 32 bits, and a uint8 divisor. Cast them, "
                       "or use the operator.");
  }
  const Type wide = type.bits() == 8 ? type.widen() : type;
  return cast(type, divide(cast(wide, numerator), cast(wide, divisor - 1) + 1));
}

} // namespace Internal

inline Expr fast_integer_divide(const Expr &numerator, const Expr &divisor) {
  return Internal::by_small_divisor(numerator, divisor, [](const Expr &a, const Expr &b) { return a / b; });
}
inline Expr fast_integer_divide_round_to_zero(const Expr &numerator, const Expr &divisor) {
  return Internal::by_small_divisor(numerator, divisor,
                                    [](const Expr &a, const Expr &b) { return div_round_to_zero(a, b); });
}
inline Expr fast_integer_modulo(const Expr &numerator, const Expr &divisor) {
  return Internal::by_small_divisor(numerator, divisor, [](const Expr &a, const Expr &b) { return a % b; });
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
  static JITHandlers set_default_handlers(const JITHandlers &handlers) { return set_default_jit_handlers(handlers); }
  static void memoization_cache_set_size(int64_t bytes) { sylvite_memoization_cache_set_size(bytes); }
  static void memoization_cache_evict(uint64_t eviction_key) { sylvite_memoization_cache_evict(eviction_key); }
};

} // namespace Halide::Internal

#define HALIDE_REGISTER_GENERATOR SYLVITE_REGISTER_GENERATOR
#define HALIDE_REGISTER_GENERATOR_ALIAS SYLVITE_REGISTER_GENERATOR_ALIAS

// A handle does not record what it points to, so a type needs no declaration.
#define HALIDE_DECLARE_EXTERN_TYPE(kind, Type) static_assert(true)
#define HALIDE_DECLARE_EXTERN_SIMPLE_TYPE(Type) static_assert(true)
#define HALIDE_DECLARE_EXTERN_STRUCT_TYPE(Type) static_assert(true)
#define HALIDE_DECLARE_EXTERN_CLASS_TYPE(Type) static_assert(true)
#define HALIDE_DECLARE_EXTERN_UNION_TYPE(Type) static_assert(true)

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
