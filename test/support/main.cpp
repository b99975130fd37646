// The entry point of the runtime's and the compiler's tests.
#include "support/device.h"

#include <gmock/gmock.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

class SkipHardwareTests : public testing::EmptyTestEventListener {
public:
  void OnTestStart(const testing::TestInfo &test) override {
    const std::string_view suite = test.test_suite_name();
    if (suite.starts_with("Hardware") || suite.find("/Hardware") != std::string_view::npos) {
      GTEST_SKIP() << "This test needs a real GPU.";
    }
  }
};

} // namespace

int main(int argc, char **argv) {
  testing::InitGoogleMock(&argc, argv);
  setenv("SYLVITE_VERIFY", "1", 0);
  setenv("SYLVITE_CACHE", "0", 0);
  sylvite::test::choose_device();
  if (sylvite::test::on_simulator()) {
    testing::UnitTest::GetInstance()->listeners().Append(new SkipHardwareTests);
  }
  if (!GTEST_FLAG_GET(list_tests)) {
    std::printf("GPU tests run on %s.\n", sylvite::test::on_simulator() ? "the simulator" : "a real GPU");
  }
  return RUN_ALL_TESTS();
}
