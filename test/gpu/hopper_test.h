// A fixture for tests that run wgmma or TMA, which only sm_90 has. The simulator models one.
#pragma once

#include <gtest/gtest.h>

#include "sylvite/runtime/abi.h"
#include "sylvite/target.h"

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

} // namespace sylvite::test
