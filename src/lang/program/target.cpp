#include "sylvite/target.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string_view>

#include "ir/support.h"
#include "sylvite/errors.h"
#include "tables/generations.h"

namespace sylvite {
namespace {

// Each of these follows the order of its enumeration.
constexpr auto os_names = std::to_array<std::string_view>(
    {"os_unknown", "linux", "windows", "osx", "android", "ios", "qurt", "noos", "fuchsia", "wasmrt"});
constexpr auto arch_names =
    std::to_array<std::string_view>({"arch_unknown", "x86", "arm", "hexagon", "powerpc", "wasm", "riscv"});
constexpr auto processor_names =
    std::to_array<std::string_view>({"tune_generic", "tune_k8", "tune_k8_sse3", "tune_amdfam10", "tune_btver1",
                                     "tune_bdver1", "tune_bdver2", "tune_bdver3", "tune_bdver4", "tune_btver2",
                                     "tune_znver1", "tune_znver2", "tune_znver3", "tune_znver4", "tune_znver5"});
constexpr auto feature_names = std::to_array<std::string_view>({"jit",
                                                                "debug",
                                                                "enable_backtraces",
                                                                "no_asserts",
                                                                "no_bounds_query",
                                                                "no_runtime",
                                                                "user_context",
                                                                "strict_float",
                                                                "large_buffers",
                                                                "no_barrier_elision",
                                                                "check_unsafe_promises",
                                                                "trace_loads",
                                                                "trace_stores",
                                                                "trace_realizations",
                                                                "trace_pipeline",
                                                                "cuda",
                                                                "cuda_capability_30",
                                                                "cuda_capability_32",
                                                                "cuda_capability_35",
                                                                "cuda_capability_50",
                                                                "cuda_capability_61",
                                                                "cuda_capability_70",
                                                                "cuda_capability_75",
                                                                "cuda_capability_80",
                                                                "cuda_capability_86",
                                                                "cuda_capability_87",
                                                                "cuda_capability_89",
                                                                "cuda_capability_90",
                                                                "cuda_capability_100",
                                                                "cuda_capability_103",
                                                                "cuda_capability_110",
                                                                "cuda_capability_120",
                                                                "cuda_capability_121",
                                                                "sse41",
                                                                "avx",
                                                                "avx2",
                                                                "avxvnni",
                                                                "fma",
                                                                "fma4",
                                                                "f16c",
                                                                "avx512",
                                                                "avx512_knl",
                                                                "avx512_skylake",
                                                                "avx512_cannonlake",
                                                                "avx512_sapphirerapids",
                                                                "avx512_zen4",
                                                                "avx512_zen5",
                                                                "avx10_1",
                                                                "x86apx",
                                                                "armv7s",
                                                                "no_neon",
                                                                "arm_dot_prod",
                                                                "arm_fp16",
                                                                "sve",
                                                                "sve2",
                                                                "armv8a",
                                                                "armv81a",
                                                                "armv82a",
                                                                "armv83a",
                                                                "armv84a",
                                                                "armv85a",
                                                                "armv86a",
                                                                "armv87a",
                                                                "armv88a",
                                                                "armv89a",
                                                                "vsx",
                                                                "power_arch_2_07",
                                                                "rvv",
                                                                "opencl",
                                                                "cl_doubles",
                                                                "cl_half",
                                                                "cl_atomics64",
                                                                "egl",
                                                                "metal",
                                                                "d3d12compute",
                                                                "webgpu",
                                                                "spirv",
                                                                "vulkan",
                                                                "vk_int8",
                                                                "vk_int16",
                                                                "vk_int64",
                                                                "vk_float16",
                                                                "vk_float64",
                                                                "vk_v10",
                                                                "vk_v12",
                                                                "vk_v13",
                                                                "hexagon_dma",
                                                                "hvx",
                                                                "hvx_v62",
                                                                "hvx_v65",
                                                                "hvx_v66",
                                                                "hvx_v68",
                                                                "wasm_mvponly",
                                                                "wasm_simd128",
                                                                "wasm_threads",
                                                                "wasm_bulk_memory",
                                                                "profile",
                                                                "profile_by_timer",
                                                                "c_plus_plus_name_mangling",
                                                                "fuzz_float_stores",
                                                                "soft_float_abi",
                                                                "msan",
                                                                "tsan",
                                                                "asan",
                                                                "sanitizer_coverage",
                                                                "embed_bitcode",
                                                                "enable_llvm_loop_opt",
                                                                "llvm_large_code_model",
                                                                "semihosting",
                                                                "simulator"});
static_assert(feature_names.size() == Target::FeatureEnd);

constexpr Target::Feature first_foreign_feature = Target::VSX;

template <class Enum, size_t Count>
std::optional<Enum> look_up(const std::array<std::string_view, Count> &names, std::string_view name) {
  const auto found = std::find(names.begin(), names.end(), name);
  return found == names.end() ? std::nullopt : std::optional(static_cast<Enum>(found - names.begin()));
}

/// The number that follows `prefix`, if that is all there is.
std::optional<int> number_after(std::string_view prefix, std::string_view text) {
  if (!text.starts_with(prefix)) {
    return std::nullopt;
  }
  int number = 0;
  const auto [end, error] = std::from_chars(text.data() + prefix.size(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

/// The number in the name of the first feature from `first` to `last` that the target has.
std::optional<int> lowest_version(const Target &target, Target::Feature first, Target::Feature last,
                                  std::string_view prefix) {
  for (int feature = first; feature <= last; feature++) {
    if (target.has_feature(static_cast<Target::Feature>(feature))) {
      return number_after(prefix, feature_names[feature]);
    }
  }
  return std::nullopt;
}

template <class Value>
void set_once(std::optional<Value> &slot, Value value, const char *what, const std::string &text) {
  if (slot) {
    ir::user_error("The target \"", text, "\" names more than one ", what, ".");
  }
  slot = value;
}

} // namespace

Target::Target(OS os, Arch arch, int bits, const std::vector<Feature> &features)
    : Target(os, arch, bits, ProcessorGeneric, features) {}

Target::Target(OS os, Arch arch, int bits, Processor processor, const std::vector<Feature> &features, int vector_bits)
    : os(os), arch(arch), bits(bits), vector_bits(vector_bits), processor_tune(processor) {
  set_features(features);
}

Target::Target(const std::string &text) {
  std::optional<OS> named_os;
  std::optional<Arch> named_arch;
  std::optional<int> named_bits;
  std::optional<Processor> named_processor;
  const std::string words = text.empty() ? "host" : text;
  for (size_t start = 0; start <= words.size();) {
    const size_t end = std::min(words.find('-', start), words.size());
    const std::string word = words.substr(start, end - start);
    if (word == "host" && start == 0) {
      *this = get_host_target();
    } else if (word == "32" || word == "64" || word == "0") {
      set_once(named_bits, std::stoi(word), "word size", text);
    } else if (const auto found_os = look_up<OS>(os_names, word)) {
      set_once(named_os, *found_os, "operating system", text);
    } else if (const auto found_arch = look_up<Arch>(arch_names, word)) {
      set_once(named_arch, *found_arch, "architecture", text);
    } else if (const auto found_processor = look_up<Processor>(processor_names, word)) {
      set_once(named_processor, *found_processor, "processor", text);
    } else if (const auto width = number_after("vector_bits_", word)) {
      if (*width % 64 != 0) {
        ir::user_error("The target \"", text, "\" has ", word, ", but a vector's width must be a multiple of 64.");
      }
      vector_bits = *width;
    } else if (word == "trace_all") {
      set_features({TraceLoads, TraceStores, TraceRealizations});
    } else if (const Feature feature = feature_from_name(word); feature != FeatureEnd) {
      set_feature(feature);
    } else {
      ir::user_error("The target \"", text, "\" has the unknown word \"", word,
                     "\". A target is \"host\" or arch-bits-os, then features, joined by dashes: for example "
                     "host-cuda-cuda_capability_80 or x86-64-linux-avx2. The features are: ",
                     ir::join(feature_names), ".");
    }
    start = end + 1;
  }
  const Target host = named_os && named_arch && named_bits ? Target() : get_host_target();
  os = named_os.value_or(host.os);
  arch = named_arch.value_or(host.arch);
  bits = named_bits.value_or(host.bits);
  processor_tune = named_processor.value_or(processor_tune);
}

bool Target::validate_target_string(const std::string &text) {
  try {
    return !Target(text).has_unknowns();
  } catch (const CompileError &) {
    return false;
  }
}

std::string Target::to_string() const {
  std::vector<std::string_view> names;
  for (int feature = 0; feature < FeatureEnd; feature++) {
    if (features_[feature]) {
      names.push_back(feature_names[feature]);
    }
  }
  std::sort(names.begin(), names.end());
  std::string text = ir::concat(arch_names[arch], "-", bits, "-", os_names[os]);
  if (processor_tune != ProcessorGeneric) {
    text += ir::concat("-", processor_names[processor_tune]);
  }
  if (!names.empty()) {
    text += "-" + ir::join(names, "-");
  }
  return vector_bits == 0 ? text : ir::concat(text, "-vector_bits_", vector_bits);
}

std::string Target::feature_to_name(Feature feature) {
  if (feature >= FeatureEnd) {
    ir::user_error("There is no target feature number ", static_cast<int>(feature), ".");
  }
  return std::string(feature_names[feature]);
}

Target::Feature Target::feature_from_name(const std::string &name) {
  return name == "hvx_128" ? HVX : look_up<Feature>(feature_names, name).value_or(FeatureEnd);
}

bool Target::features_any_of(const std::vector<Feature> &features) const {
  return std::any_of(features.begin(), features.end(), [this](Feature feature) { return has_feature(feature); });
}

bool Target::features_all_of(const std::vector<Feature> &features) const {
  return std::all_of(features.begin(), features.end(), [this](Feature feature) { return has_feature(feature); });
}

void Target::set_feature(Feature feature, bool value) {
  if (feature < FeatureEnd) {
    features_[feature] = value;
  }
}

void Target::set_features(const std::vector<Feature> &features, bool value) {
  for (const Feature feature : features) {
    set_feature(feature, value);
  }
}

Target Target::with_feature(Feature feature) const {
  Target result = *this;
  result.set_feature(feature);
  return result;
}

Target Target::without_feature(Feature feature) const {
  Target result = *this;
  result.set_feature(feature, false);
  return result;
}

bool Target::has_gpu_feature() const {
  return features_any_of({CUDA, OpenCL, Metal, D3D12Compute, Vulkan, WebGPU});
}

bool Target::supported() const {
  return os == Linux && (arch == X86 || arch == ARM) && bits == 64 && (features_ >> first_foreign_feature).none() &&
         (!has_feature(CUDA) || get_cuda_capability_lower_bound() >= generations().front().capability);
}

bool Target::supports_type(const Type &type, DeviceAPI device) const {
  const int width = type.bits();
  const bool is_known = type.is_bool() || (type.is_bfloat()   ? width == 16
                                           : type.is_float8() ? width == 8
                                                              : width == 16 || width == 32 || width == 64 ||
                                                                    (width == 8 && !type.is_float()));
  return is_known && supports_device_api(device);
}

bool Target::supports_device_api(DeviceAPI device) const {
  return device == DeviceAPI::None || device == DeviceAPI::Host ||
         ((device == DeviceAPI::Default_GPU || device == DeviceAPI::CUDA) && has_feature(CUDA));
}

DeviceAPI Target::get_required_device_api() const {
  return has_feature(CUDA) ? DeviceAPI::CUDA : DeviceAPI::None;
}

int Target::natural_vector_size(const Type &type) const {
  if (has_unknowns()) {
    ir::user_error("natural_vector_size needs a known target, not ", to_string(), ". Try get_host_target().");
  }
  if (type.bits() == 0) {
    ir::user_error("natural_vector_size needs a type with at least one bit.");
  }
  const bool full_avx512 =
      features_any_of({AVX512_Skylake, AVX512_Cannonlake, AVX512_SapphireRapids, AVX512_Zen4, AVX512_Zen5});
  int bytes = 16;
  if (arch == X86 && (full_avx512 || (type.is_float() && features_any_of({AVX512, AVX512_KNL})))) {
    bytes = 64;
  } else if (arch == X86 && (features_any_of({AVX2, AVX512, AVX512_KNL}) || (type.is_float() && has_feature(AVX)))) {
    bytes = 32;
  } else if (arch == ARM && vector_bits != 0 && features_any_of({SVE, SVE2})) {
    bytes = vector_bits / 8;
  }
  return bytes / type.bytes();
}

int Target::get_cuda_capability_lower_bound() const {
  if (!has_feature(CUDA)) {
    return -1;
  }
  return lowest_version(*this, CUDACapability30, generations().back().target_feature, "cuda_capability_")
      .value_or(generations().front().capability);
}

int Target::get_vulkan_capability_lower_bound() const {
  return has_feature(Vulkan) ? lowest_version(*this, VulkanV10, VulkanV13, "vk_v").value_or(10) : -1;
}

int Target::get_arm_v8_lower_bound() const {
  for (int feature = ARMv8a; feature <= ARMv89a; feature++) {
    if (features_[feature]) {
      return 80 + feature - ARMv8a;
    }
  }
  return -1;
}

std::ostream &operator<<(std::ostream &stream, const Target &target) {
  return stream << "target(" << target.to_string() << ")";
}

} // namespace sylvite
