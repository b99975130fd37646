// What only a fresh process shows: first use, environment variables and exit.
#include "runtime/harness.h"

#include <barrier>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <optional>
#include <thread>

namespace sylvite::test {
namespace {

using testing::ExitedWithCode;

class Process : public testing::Test {
protected:
  // This style starts the program again, where the other would fork it with the driver open.
  Process() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  ~Process() override {
    for (const auto &[name, value] : saved_) {
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
    }
  }

  void set_variable(const char *name, const char *value) {
    const char *old = std::getenv(name);
    saved_.try_emplace(name, old ? std::optional<std::string>(old) : std::nullopt);
    setenv(name, value, 1);
  }

private:
  std::map<std::string, std::optional<std::string>> saved_;
};

/// Exits with the negated code of a GPU pipeline, having checked that the CPU works and that a failure wrote nothing.
void exit_with_gpu_result() {
  const sylvite_context_t loud{};
  TestModule module;
  Buffer<int> out(10);
  const bool host_works = add_on_host(ramp(10), out, 1) == 0;
  const int code = add(module, ramp(10), out, 2, &loud);
  std::exit(host_works && is_ramp(out, 1) ? -code : 200);
}

TEST_F(Process, WithoutAGpuTheErrorNamesTheWaysForward) {
  set_variable("SYLVITE_DEVICE", "gpu");
  set_variable("CUDA_VISIBLE_DEVICES", "");
  EXPECT_EXIT(exit_with_gpu_result(), ExitedWithCode(29), "needs a GPU.*NVIDIA driver.*SYLVITE_DEVICE=sim.*CPU");
}

TEST_F(Process, AnUnknownDeviceIsRefused) {
  set_variable("SYLVITE_DEVICE", "simulator");
  EXPECT_EXIT(exit_with_gpu_result(), ExitedWithCode(29), "SYLVITE_DEVICE is \"simulator\", but must be");
}

TEST_F(Process, TheThreadCountFollowsTheEnvironment) {
  set_variable("SYLVITE_NUM_THREADS", "");
  set_variable("HL_NUM_THREADS", "7");
  EXPECT_EXIT(std::exit(sylvite_get_num_threads()), ExitedWithCode(7), "");
  set_variable("SYLVITE_NUM_THREADS", "5");
  EXPECT_EXIT(std::exit(sylvite_get_num_threads()), ExitedWithCode(5), "");
  set_variable("SYLVITE_NUM_THREADS", "5x");
  EXPECT_EXIT(std::exit(-sylvite_get_num_threads()), ExitedWithCode(1), "SYLVITE_NUM_THREADS is \"5x\"");
}

int count_wrong_answers_of_threads() {
  TestModule module;
  Buffer<int> shared = ramp(200);
  std::barrier everyone(8);
  std::atomic<int> wrong{0};
  std::vector<std::thread> threads(8);
  for (int id = 0; id < 8; id++) {
    threads[id] = std::thread([&, id] {
      Buffer<int> own(200);
      everyone.arrive_and_wait();
      for (int round = 0; round < 20; round++) {
        const bool ran = add_in_two_steps(module, shared, own, id) == 0 && add(module, own, own, round) == 0;
        wrong += !ran || !is_ramp(own, id + round) || current_context() != nullptr;
      }
    });
  }
  for (std::thread &thread : threads) {
    thread.join();
  }
  return wrong;
}

TEST_F(Process, EightThreadsWithNoContextStartAtOnce) {
  EXPECT_EXIT(std::exit(count_wrong_answers_of_threads()), ExitedWithCode(0), "");
}

void exit_holding_gpu_objects() {
  // Made before the driver is opened, and so destroyed after it has shut down.
  static struct Late {
    TestModule module;
    Buffer<int> buffer = ramp(10);
    ~Late() {
      add_in_two_steps(module, buffer, buffer, 1);
      std::fputs("destroyed", stderr);
    }
  } late;
  std::exit(add_in_two_steps(late.module, late.buffer, late.buffer, 1));
}

TEST_F(Process, StaticBuffersAndModulesAreDestroyedSafely) {
  // With this set, main() does not open the driver to look for a GPU.
  if (!std::getenv("SYLVITE_DEVICE")) {
    set_variable("SYLVITE_DEVICE", "gpu");
  }
  EXPECT_EXIT(exit_holding_gpu_objects(), ExitedWithCode(0), "destroyed");
}

bool survives_context_reset() {
  TestModule module;
  Buffer<int> in = ramp(100);
  Buffer<int> out(100);
  return add_in_two_steps(module, in, out, 1) == 0 && DRIVER_FUNCTION(cuDevicePrimaryCtxReset)(0) == CUDA_SUCCESS &&
         add_in_two_steps(module, in, out, 2) == 0 && is_ramp(out, 2);
}

TEST_F(Process, APipelineRunsAgainAfterThePrimaryContextIsReset) {
  EXPECT_EXIT(std::exit(survives_context_reset() ? 0 : 1), ExitedWithCode(0), "");
}

} // namespace
} // namespace sylvite::test
