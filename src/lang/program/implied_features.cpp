// The features of a Target that others imply, and what two Targets can share.
#include <algorithm>
#include <array>

#include "sylvite/target.h"

namespace sylvite {
namespace {

/// Each feature comes before those that it implies.
constexpr auto implications = [] {
  using enum Target::Feature;
  return std::to_array<std::pair<Target::Feature, Target::Feature>>({{AVX512_SapphireRapids, AVX512_Zen4},
                                                                     {AVX512_SapphireRapids, AVXVNNI},
                                                                     {AVX512_Zen5, AVX512_Zen4},
                                                                     {AVX512_Zen5, AVXVNNI},
                                                                     {AVX512_Zen4, AVX512_Cannonlake},
                                                                     {AVX512_Cannonlake, AVX512_Skylake},
                                                                     {AVX512_Skylake, AVX512},
                                                                     {AVX512_KNL, AVX512},
                                                                     {AVX512, AVX2},
                                                                     {AVXVNNI, AVX2},
                                                                     {AVX2, FMA},
                                                                     {AVX2, F16C},
                                                                     {AVX2, AVX},
                                                                     {AVX, SSE41},
                                                                     {SVE2, ARMDotProd},
                                                                     {SVE2, ARMFp16},
                                                                     {SVE, ARMFp16},
                                                                     {ARMv89a, ARMv88a},
                                                                     {ARMv88a, ARMv87a},
                                                                     {ARMv87a, ARMv86a},
                                                                     {ARMv86a, ARMv85a},
                                                                     {ARMv85a, ARMv84a},
                                                                     {ARMv84a, ARMv83a},
                                                                     {ARMv83a, ARMv82a},
                                                                     {ARMv82a, ARMv81a},
                                                                     {ARMv81a, ARMv8a},
                                                                     {TraceLoads, TraceRealizations},
                                                                     {TraceStores, TraceRealizations}});
}();

} // namespace

void Target::set_implied_features() {
  for (const auto &[feature, implied] : implications) {
    features_[implied] = features_[implied] || features_[feature];
  }
}

void Target::unset_implied_features() {
  const Target all = with_implied_features();
  for (const auto &[feature, implied] : implications) {
    features_[implied] = features_[implied] && !all.features_[feature];
  }
}

Target Target::with_implied_features() const {
  Target result = *this;
  result.set_implied_features();
  return result;
}

Target Target::without_implied_features() const {
  Target result = *this;
  result.unset_implied_features();
  return result;
}

bool Target::get_runtime_compatible_target(const Target &other, Target &result) const {
  const auto differs = [&](Feature feature) { return features_[feature] != other.features_[feature]; };
  if (os != other.os || arch != other.arch || bits != other.bits ||
      std::ranges::any_of(std::array{SoftFloatABI, Debug, TSAN, ASAN, MSAN, SanitizerCoverage}, differs)) {
    return false;
  }
  // It needs each device that either uses, at the oldest version, and only the instructions that both may use.
  Target shared(os, arch, bits);
  for (int index = 0; index < FeatureEnd; index++) {
    const auto feature = static_cast<Feature>(index);
    const bool is_device = (feature >= CUDA && feature < SSE41) || (feature >= OpenCL && feature <= HVX_v68);
    shared.features_[feature] =
        is_device ? features_[feature] || other.features_[feature] : features_[feature] && other.features_[feature];
  }
  const auto keep_oldest = [&](Feature device, Feature first, Feature last) {
    const auto names_no_version = [&](const Target &target) {
      bool names_one = false;
      for (int version = first; version <= last; version++) {
        names_one = names_one || target.features_[version];
      }
      return target.features_[device] && !names_one;
    };
    bool has_older = names_no_version(*this) || names_no_version(other);
    for (int version = first; version <= last; version++) {
      const bool is_named = shared.features_[version];
      shared.features_[version] = is_named && !has_older;
      has_older = has_older || is_named;
    }
  };
  keep_oldest(CUDA, CUDACapability30, static_cast<Feature>(SSE41 - 1));
  keep_oldest(Vulkan, VulkanV10, VulkanV13);
  keep_oldest(HVX, HVX_v62, HVX_v68);
  result = shared;
  return true;
}

} // namespace sylvite
