#include "support/device_target.h"

#include <sylvite/errors.h>
#include <sylvite/runtime/abi.h>

#include <string>

namespace sylvite::apps {

Target device_target() {
  sylvite_device_info_t device{};
  if (const int status = sylvite_get_device_info(nullptr, &device)) {
    throw RuntimeError(sylvite_last_error(), status);
  }
  const Target target = get_jit_target_from_environment().with_feature(Target::CUDA);
  if (target.to_string().find("cuda_capability_") != std::string::npos) {
    return target;
  }
  // Not every GPU has a feature of its own, and code for an older one runs on it.
  for (int capability = device.compute_capability; capability > 0; capability--) {
    const Target::Feature feature = Target::feature_from_name("cuda_capability_" + std::to_string(capability));
    if (feature != Target::FeatureEnd) {
      return target.with_feature(feature);
    }
  }
  return target;
}

} // namespace sylvite::apps
