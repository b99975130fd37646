// The machine to compile for: an architecture, an operating system and a set of features.
#pragma once

#include <bitset>
#include <iosfwd>
#include <string>
#include <vector>

#include "sylvite/schedule.h"
#include "sylvite/type.h"

namespace sylvite {

struct Target {
  enum OS { OSUnknown, Linux, Windows, OSX, Android, IOS, QuRT, NoOS, Fuchsia, WebAssemblyRuntime };
  enum Arch { ArchUnknown, X86, ARM, Hexagon, POWERPC, WebAssembly, RISCV };
  enum Processor {
    ProcessorGeneric,
    K8,
    K8_SSE3,
    AMDFam10,
    BtVer1,
    BdVer1,
    BdVer2,
    BdVer3,
    BdVer4,
    BtVer2,
    ZnVer1,
    ZnVer2,
    ZnVer3,
    ZnVer4,
    ZnVer5
  };
  enum Feature {
    JIT,
    Debug,
    EnableBacktraces,
    NoAsserts,
    NoBoundsQuery,
    NoRuntime,
    UserContext,
    StrictFloat,
    LargeBuffers,
    /// Keeps every barrier between GPU stages, needed or not.
    NoBarrierElision,
    CheckUnsafePromises,
    TraceLoads,
    TraceStores,
    TraceRealizations,
    TracePipeline,
    // The GPU. Of several capabilities, the lowest counts.
    CUDA,
    CUDACapability30,
    CUDACapability32,
    CUDACapability35,
    CUDACapability50,
    CUDACapability61,
    CUDACapability70,
    CUDACapability75,
    CUDACapability80,
    CUDACapability86,
    CUDACapability87,
    CUDACapability89,
    CUDACapability90,
    CUDACapability100,
    CUDACapability103,
    CUDACapability110,
    CUDACapability120,
    CUDACapability121,
    // x86.
    SSE41,
    AVX,
    AVX2,
    AVXVNNI,
    FMA,
    FMA4,
    F16C,
    AVX512,
    AVX512_KNL,
    AVX512_Skylake,
    AVX512_Cannonlake,
    AVX512_SapphireRapids,
    AVX512_Zen4,
    AVX512_Zen5,
    AVX10_1,
    X86APX,
    // Arm.
    ARMv7s,
    NoNEON,
    ARMDotProd,
    ARMFp16,
    SVE,
    SVE2,
    ARMv8a,
    ARMv81a,
    ARMv82a,
    ARMv83a,
    ARMv84a,
    ARMv85a,
    ARMv86a,
    ARMv87a,
    ARMv88a,
    ARMv89a,
    // These belong to other compilers. A Target may hold them, but compiling for it is an error.
    VSX,
    POWER_ARCH_2_07,
    RVV,
    OpenCL,
    CLDoubles,
    CLHalf,
    CLAtomics64,
    EGL,
    Metal,
    D3D12Compute,
    WebGPU,
    SPIRV,
    Vulkan,
    VulkanInt8,
    VulkanInt16,
    VulkanInt64,
    VulkanFloat16,
    VulkanFloat64,
    VulkanV10,
    VulkanV12,
    VulkanV13,
    HexagonDma,
    HVX,
    HVX_v62,
    HVX_v65,
    HVX_v66,
    HVX_v68,
    WasmMvpOnly,
    WasmSimd128,
    WasmThreads,
    WasmBulkMemory,
    Profile,
    ProfileByTimer,
    CPlusPlusMangling,
    FuzzFloatStores,
    SoftFloatABI,
    MSAN,
    TSAN,
    ASAN,
    SanitizerCoverage,
    EmbedBitcode,
    EnableLLVMLoopOpt,
    LLVMLargeCodeModel,
    Semihosting,
    Simulator,
    FeatureEnd,
    HVX_128 = HVX,
  };

  OS os = OSUnknown;
  Arch arch = ArchUnknown;
  int bits = 0;
  /// The width of scalable vectors; 0 if it is not known.
  int vector_bits = 0;
  Processor processor_tune = ProcessorGeneric;

  /// The unknown target, which `realize` takes to mean the environment's.
  Target() = default;
  Target(OS os, Arch arch, int bits, const std::vector<Feature> &features = {});
  Target(OS os, Arch arch, int bits, Processor processor, const std::vector<Feature> &features = {},
         int vector_bits = 0);
  /// Parses `host-cuda-cuda_capability_80` or `x86-64-linux-avx2`. What the text leaves out is the host's.
  explicit Target(const std::string &text);
  explicit Target(const char *text) : Target(std::string(text)) {}

  static bool validate_target_string(const std::string &text);
  std::string to_string() const;
  static std::string feature_to_name(Feature feature);
  /// FeatureEnd if no feature has this name.
  static Feature feature_from_name(const std::string &name);

  bool has_unknowns() const { return os == OSUnknown || arch == ArchUnknown || bits == 0; }
  bool has_feature(Feature feature) const { return feature < FeatureEnd && features_[feature]; }
  bool features_any_of(const std::vector<Feature> &features) const;
  bool features_all_of(const std::vector<Feature> &features) const;
  void set_feature(Feature feature, bool value = true);
  void set_features(const std::vector<Feature> &features, bool value = true);
  Target with_feature(Feature feature) const;
  Target without_feature(Feature feature) const;
  /// These add, or take away, each feature that another implies, as avx2 does avx.
  void set_implied_features();
  void unset_implied_features();
  Target with_implied_features() const;
  Target without_implied_features() const;
  /// A target whose runtime serves the code of both. False if there is none.
  bool get_runtime_compatible_target(const Target &other, Target &result) const;

  bool has_gpu_feature() const;
  /// Whether Sylvite can compile for this target.
  bool supported() const;
  bool supports_type(const Type &type, DeviceAPI device = DeviceAPI::None) const;
  bool supports_device_api(DeviceAPI device) const;
  DeviceAPI get_required_device_api() const;

  /// How many values of a type fill one of the host's vector registers.
  int natural_vector_size(const Type &type) const;
  template <class T>
  int natural_vector_size() const {
    return natural_vector_size(type_of<T>());
  }

  bool has_large_buffers() const { return bits == 64 && has_feature(LargeBuffers); }
  int64_t maximum_buffer_size() const { return has_large_buffers() ? INT64_MAX : INT32_MAX; }

  /// The lowest capability named, such as 80; 75, the oldest that Sylvite supports, if none is; -1 without CUDA.
  int get_cuda_capability_lower_bound() const;
  /// Such as 12 for version 1.2; -1 without Vulkan.
  int get_vulkan_capability_lower_bound() const;
  /// Such as 82 for Armv8.2; -1 if no version is named.
  int get_arm_v8_lower_bound() const;

  friend bool operator==(const Target &a, const Target &b) = default;

private:
  std::bitset<FeatureEnd> features_;
};

std::ostream &operator<<(std::ostream &stream, const Target &target);

/// This machine's CPU.
Target get_host_target();
/// The target for ahead-of-time code: `SYLVITE_TARGET`, else `HL_TARGET`, else the host.
Target get_target_from_environment();
/// The target for code that runs now: `SYLVITE_JIT_TARGET`, else `HL_JIT_TARGET`, else the host.
Target get_jit_target_from_environment();

} // namespace sylvite
