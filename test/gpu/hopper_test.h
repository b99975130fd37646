// Fixtures for tests that run wgmma, which only sm_90 has, or TMA. The simulator models an sm_90 unless told otherwise.
#pragma once

#include <gtest/gtest.h>

#include "sylvite/runtime/abi.h"
#include "sylvite/target.h"
#include "tables/generations.h"

namespace sylvite::test {

inline const Target hopper("host-cuda-cuda_capability_90");

class OnHopper : public testing::Test {
protected:
  void SetUp() override {
    sylvite_device_info_t device{};
    ASSERT_EQ(sylvite_get_device_info(nullptr, &device), 0);
    if (device.compute_capability != 90) {
      GTEST_SKIP() << "This GPU is not sm_90.";
    }
  }
};

/// The device's own generation. CTest runs the tests that use it on simulated later GPUs too.
inline Target device_target() {
  sylvite_device_info_t device{};
  EXPECT_EQ(sylvite_get_device_info(nullptr, &device), 0);
  return Target("host-cuda").with_feature(generation_of(device.compute_capability).target_feature);
}

class WithTma : public testing::Test {
protected:
  void SetUp() override {
    if (!generation_of(gpu).has(Generation::TensorCopies)) {
      GTEST_SKIP() << "This GPU has no TMA.";
    }
  }

  const Target gpu = device_target();
};

} // namespace sylvite::test
