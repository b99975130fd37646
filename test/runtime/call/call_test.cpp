// Handlers, host temporaries and parallel loops.
#include "runtime/harness.h"

#include <barrier>
#include <cstdlib>
#include <mutex>
#include <set>
#include <thread>

namespace sylvite::test {
namespace {

/// A context that records what its handlers are given.
struct Recorder {
  Recorder() {
    context.user_context = this;
    context.custom_error = [](void *self, const char *text) {
      static_cast<Recorder *>(self)->errors.emplace_back(text);
    };
    context.custom_print = [](void *self, const char *text) { static_cast<Recorder *>(self)->printed += text; };
    // Deliberately misaligned.
    context.custom_malloc = [](void *self, size_t bytes) -> void * {
      if (bytes > 1 << 20) {
        return nullptr;
      }
      static_cast<Recorder *>(self)->live++;
      auto *block = static_cast<char *>(std::malloc(bytes + 8));
      return block + 8;
    };
    context.custom_free = [](void *self, void *pointer) {
      static_cast<Recorder *>(self)->live--;
      std::free(static_cast<char *>(pointer) - 8);
    };
  }

  sylvite_context_t context{};
  std::vector<std::string> errors;
  std::string printed;
  std::atomic<int> live{0};
};

using Body = std::function<int(sylvite_rt_call *, int)>;

int parallel_for(sylvite_rt_call *call, int min, int extent, Body body) {
  const auto task = [](sylvite_rt_call *own, int32_t index, void *closure) {
    return (*static_cast<Body *>(closure))(own, index);
  };
  return sylvite_rt_parallel_for(call, task, min, extent, &body);
}

class Parallel : public testing::Test {
protected:
  ~Parallel() override { sylvite_set_num_threads(previous); }
  int previous = sylvite_set_num_threads(4);
};

TEST(Call, ReportsThroughItsHandlers) {
  Recorder recorder;
  const std::string long_text(10000, 'x');
  const auto body = [&](sylvite_rt_call *call) {
    sylvite_rt_print(call, "%d %s", 3, long_text.c_str());
    return sylvite_rt_fail(call, -27, "%s is %d", "100%n", 7);
  };
  EXPECT_TRUE(failed_with(run(body, &recorder.context), -27, "100%n is 7"));
  EXPECT_THAT(recorder.errors, testing::ElementsAre("100%n is 7"));
  EXPECT_EQ(recorder.printed, "3 " + long_text);
}

TEST(Call, FallsBackOnTheProcessWideHandlerAndThenStderr) {
  static std::string seen;
  const sylvite_context_t defaults{};
  const auto body = [](sylvite_rt_call *call) { return sylvite_rt_fail(call, -1, "broken"); };
  sylvite_set_error_handler([](void *, const char *text) { seen = text; });
  run(body, &defaults);
  EXPECT_EQ(seen, "broken");
  sylvite_set_error_handler(nullptr);
  testing::internal::CaptureStderr();
  run(body, &defaults);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "Sylvite: broken\n");
}

TEST(Call, FreesTheTemporariesThatAFailureLeaves) {
  Recorder recorder;
  const auto body = [&](sylvite_rt_call *call) {
    void *blocks[100];
    for (void *&block : blocks) {
      TRY(sylvite_rt_host_malloc(call, "small", 10, &block));
      EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % 64, 0);
    }
    for (int i = 0; i < 100; i += 4) {
      sylvite_rt_host_free(call, blocks[i]);
    }
    EXPECT_EQ(recorder.live, 75);
    EXPECT_TRUE(failed_with(sylvite_rt_host_malloc(call, "odd", -1, blocks),
                            sylvite_error_code_buffer_allocation_too_large, "size of odd is negative"));
    return sylvite_rt_host_malloc(call, "huge", 1 << 30, blocks);
  };
  EXPECT_TRUE(failed_with(run(body, &recorder.context), sylvite_error_code_out_of_memory,
                          "1073741824 bytes of host memory for huge"));
  EXPECT_EQ(recorder.live, 0);
}

TEST(Call, TheSymbolTableMatchesTheLibrary) {
  int count = 0;
  for (const sylvite_rt_symbol *symbol = sylvite_rt_symbols(); symbol->name; symbol++, count++) {
    EXPECT_EQ(symbol->address, dlsym(RTLD_DEFAULT, symbol->name)) << symbol->name;
  }
  EXPECT_GT(count, 20);
}

TEST_F(Parallel, NestedLoopsRunEachIterationOnce) {
  std::vector<std::atomic<int>> counts(37 * 501);
  const auto outer = [&](sylvite_rt_call *call, int y) {
    return parallel_for(call, INT32_MAX - 500, 501,
                        [&](sylvite_rt_call *, int x) { return counts[(y + 5) * 501 + (INT32_MAX - x)]++; });
  };
  ASSERT_EQ(run([&](sylvite_rt_call *call) { return parallel_for(call, -5, 37, outer); }), 0);
  EXPECT_TRUE(std::all_of(counts.begin(), counts.end(), [](const std::atomic<int> &count) { return count == 1; }));
  EXPECT_EQ(
      run([](sylvite_rt_call *call) { return parallel_for(call, 0, -3, [](sylvite_rt_call *, int) { return -1; }); }),
      0);
}

TEST_F(Parallel, UsesAsManyThreadsAsAskedFor) {
  for (const int threads : {4, 1, 3}) {
    sylvite_set_num_threads(threads);
    std::barrier everyone(threads);
    std::mutex mutex;
    std::set<std::thread::id> seen;
    const auto meet = [&](sylvite_rt_call *, int) {
      everyone.arrive_and_wait();
      const std::lock_guard lock(mutex);
      seen.insert(std::this_thread::get_id());
      return 0;
    };
    ASSERT_EQ(run([&](sylvite_rt_call *call) { return parallel_for(call, 0, 5 * threads, meet); }), 0);
    EXPECT_EQ(seen.size(), threads);
  }
}

TEST_F(Parallel, AWorkersFailureBecomesTheCallers) {
  Recorder recorder;
  std::barrier everyone(4);
  const std::thread::id caller = std::this_thread::get_id();
  const auto body = [&](sylvite_rt_call *call, int) {
    void *leaked = nullptr;
    TRY(sylvite_rt_host_malloc(call, "row", 10, &leaked));
    everyone.arrive_and_wait();
    return std::this_thread::get_id() == caller ? 0 : sylvite_rt_fail(call, -8, "on a worker");
  };
  EXPECT_TRUE(failed_with(run([&](sylvite_rt_call *call) { return parallel_for(call, 0, 4, body); }, &recorder.context),
                          -8, "on a worker"));
  EXPECT_EQ(recorder.errors.size(), 1);
  EXPECT_EQ(recorder.live, 0);
}

TEST_F(Parallel, WorkersLaunchInTheCallersContext) {
  const TestContext context;
  const CurrentContext current(context.handle);
  TestModule module;
  Buffer<int> buffer = ramp(4 * 64);
  std::barrier everyone(4);
  const auto body = [&](sylvite_rt_call *call, int part) {
    everyone.arrive_and_wait();
    uint64_t address = 0;
    TRY(sylvite_rt_device_address(call, buffer, "buffer", sylvite_rt_read_write, &address));
    EXPECT_EQ(current_context(), context.handle);
    return launch_add(call, module, address + part * 256, address + part * 256, 64, 3);
  };
  ASSERT_EQ(run([&](sylvite_rt_call *call) {
              TRY(sylvite_rt_load_module(call, &module));
              return parallel_for(call, 0, 4, body);
            }),
            0);
  EXPECT_TRUE(is_ramp(buffer, 3));
}

} // namespace
} // namespace sylvite::test
