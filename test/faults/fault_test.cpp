// Makes each driver call and each host allocation of every scenario fail in turn. The error must be clear, the inputs
// intact, the next call right, and nothing leaked.
#include "faults/injector.h"
#include "faults/scenarios.h"
#include "support/device.h"
#include "support/driver_calls.h"
#include "sylvite/errors.h"
#include "sylvite/runtime/abi.h"

#include <gmock/gmock.h>

namespace sylvite::test {
namespace {

using testing::HasSubstr;
using Resources = std::map<std::string, long>;

struct Outcome {
  std::string_view culprit;
  Resources kept;
};

/// What the runtime can do without, or has another way to do.
bool may_go_unreported(Fault fault, std::string_view function) {
  const std::set<std::string_view> harmless{"cuCtxPopCurrent",
                                            "cuThreadExchangeStreamCaptureMode",
                                            "cuEventRecord",
                                            "cuEventDestroy",
                                            "cuLinkDestroy",
                                            "cuModuleUnload",
                                            "cuMemFreeAsync",
                                            "cuMemFree",
                                            "cuCtxGetId",
                                            "cuMemFreeHost",
                                            "cuPointerGetAttributes"};
  return fault != Fault::HostMemory && harmless.contains(function);
}

void expect_clear_error(Fault fault, std::string_view culprit, int code, const std::string &message) {
  if (code == 0) {
    EXPECT_TRUE(culprit.empty() || may_go_unreported(fault, culprit)) << "the failure was not reported";
  } else if (fault == Fault::HostOnce || fault == Fault::HostMemory) {
    EXPECT_EQ(code, sylvite_error_code_out_of_memory) << message;
    EXPECT_THAT(message, HasSubstr("host memory"));
  } else {
    EXPECT_THAT(message, testing::StartsWith("Could not "));
    EXPECT_THAT(message,
                HasSubstr(fault == Fault::DriverError ? ": CUDA_ERROR_UNKNOWN" : ": CUDA_ERROR_OUT_OF_MEMORY"));
  }
  EXPECT_TRUE(code == 0 || !culprit.empty()) << message;
}

std::string_view attempt_with(Fault fault, int skipped, const Steps &steps) {
  CUcontext before = nullptr, after = nullptr;
  driver().cuCtxGetCurrent(&before);
  int code = 0;
  char message[1024] = "";
  const std::string_view culprit = inject(fault, skipped, [&] {
    const auto note = [&](int result, const char *text) {
      code = result;
      std::snprintf(message, sizeof message, "%s", text);
    };
    try {
      const int result = steps.run();
      note(result, sylvite_last_error());
    } catch (const RuntimeError &error) {
      note(error.code(), error.what());
    } catch (const std::bad_alloc &) {
      note(sylvite_error_code_out_of_memory, "no host memory");
    }
  });
  SCOPED_TRACE(std::string(culprit) + " failed");
  expect_clear_error(fault, culprit, code, message);
  driver().cuCtxGetCurrent(&after);
  EXPECT_EQ(after, before);
  steps.expect_intact_inputs();
  if (code != 0) {
    EXPECT_EQ(steps.run(), 0) << sylvite_last_error();
  }
  steps.expect_right_results();
  return culprit;
}

/// A reset makes the scenario load everything again. It takes too long on a real GPU to do at each step.
Outcome play(const Scenario &scenario, Fault fault, int skipped, bool resets = on_simulator()) {
  if (resets) {
    const Unwatched unwatched;
    EXPECT_EQ(DRIVER_FUNCTION(cuDevicePrimaryCtxReset)(0), CUDA_SUCCESS);
  }
  Outcome outcome;
  const Resources before = held_resources();
  scenario.play([&](const Steps &steps) { outcome.culprit = attempt_with(fault, skipped, steps); });
  EXPECT_EQ(sylvite_release_unused_device_allocations(nullptr), 0);
  for (const auto &[kind, count] : held_resources()) {
    outcome.kept[kind] = count - before.at(kind);
  }
  return outcome;
}

class Faults : public testing::TestWithParam<Scenario> {
protected:
  Faults() {
    install_injector();
    sylvite_set_error_handler([](void *, const char *) {});
  }

  static void fail_each_in_turn(Fault fault) {
    // What a scenario keeps without any fault, such as its loaded module, is no leak.
    play(GetParam(), Fault::None, 0);
    play(GetParam(), Fault::None, 0);
    const Resources usual = play(GetParam(), Fault::None, 0).kept;
    int skipped = 0;
    for (; !HasFailure(); skipped++) {
      SCOPED_TRACE(skipped);
      const Outcome outcome = play(GetParam(), fault, skipped);
      for (const auto &[kind, count] : outcome.kept) {
        EXPECT_LE(count, usual.at(kind)) << kind << " leaked after " << outcome.culprit << " failed";
      }
      if (outcome.culprit.empty()) {
        break;
      }
    }
    RecordProperty("faults", skipped);
    // A warm call allocates nothing on the host.
    EXPECT_TRUE(skipped > 0 || fault >= Fault::HostOnce);
  }
};

TEST_P(Faults, OfTheDriver) {
  fail_each_in_turn(Fault::DriverError);
}

TEST_P(Faults, OfDeviceMemory) {
  fail_each_in_turn(Fault::DeviceMemory);
}

TEST_P(Faults, OfOneHostAllocation) {
  fail_each_in_turn(Fault::HostOnce);
}

TEST_P(Faults, OfAllHostMemory) {
  fail_each_in_turn(Fault::HostMemory);
}

INSTANTIATE_TEST_SUITE_P(, Faults, testing::ValuesIn(scenarios()), testing::PrintToStringParamName());

TEST(Scenarios, ReachEveryDriverFunction) {
  install_injector();
  for (const Scenario &scenario : scenarios()) {
    play(scenario, Fault::None, 0, true);
  }
  std::set<std::string> uncalled = uncalled_functions();
  uncalled.erase("cuInit"); // It ran before the injector could; test/runtime/call/process_test.cpp makes it fail.
  uncalled.erase("cuGetErrorName");
  sylvite_device_info_t device{};
  ASSERT_EQ(sylvite_get_device_info(nullptr, &device), 0);
  if (device.compute_capability != 90) {
    uncalled.erase("cuTensorMapEncodeTiled");
  }
  EXPECT_THAT(uncalled, testing::IsEmpty());
}

} // namespace
} // namespace sylvite::test
