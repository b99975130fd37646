// What the manual lets threads share. These matter most under ThreadSanitizer.
#include "runtime/harness.h"

#include <barrier>
#include <thread>

namespace sylvite::test {
namespace {

class Sharing : public testing::Test {
protected:
  static constexpr int threads = 4, rounds = 20, length = 64;

  /// Each thread has a stream of its own, and all start together.
  static void on_each_thread(const std::function<void(int, const sylvite_context_t *)> &body) {
    std::barrier everyone(threads);
    std::vector<std::jthread> running;
    running.reserve(threads);
    for (int id = 0; id < threads; id++) {
      running.emplace_back([&, id] {
        const CurrentContext primary;
        const TestStream stream;
        everyone.arrive_and_wait();
        body(id, &stream.context);
      });
    }
  }

  TestModule module;
};

TEST_F(Sharing, OneCDescriptorAsEveryonesInput) {
  for (int round = 0; round < rounds; round++) {
    Buffer<int> values = ramp(length);
    sylvite_buffer_t bare = *values.raw_buffer();
    bare.flags = 0;
    on_each_thread([&](int id, const sylvite_context_t *context) {
      Buffer<int> out(length);
      EXPECT_EQ(id == 0 ? add_on_host(&bare, out, id) : add_in_two_steps(module, &bare, out, id, context), 0);
      EXPECT_TRUE(is_ramp(out, id));
    });
    EXPECT_EQ(sylvite_device_free(nullptr, &bare), 0);
  }
}

TEST_F(Sharing, OneResultReadOnBothSidesAndCopiedAsAView) {
  for (int round = 0; round < rounds; round++) {
    Buffer<int> result(length);
    ASSERT_EQ(add(module, ramp(length), result, round), 0);
    ASSERT_EQ(result.device_sync(), 0);
    on_each_thread([&](int id, const sylvite_context_t *context) {
      Buffer<int> view = result, out(length);
      EXPECT_EQ(add_in_two_steps(module, id % 2 == 0 ? view : result, out, id, context), 0);
      EXPECT_TRUE(is_ramp(result, round));
      EXPECT_TRUE(is_ramp(out, round + id));
      EXPECT_EQ(sylvite_release_unused_device_allocations(context), 0);
    });
  }
}

TEST_F(Sharing, DifferentPartsOfOneOutput) {
  for (int round = 0; round < rounds; round++) {
    Buffer<int> in = ramp(threads * length), out(threads * length);
    on_each_thread([&](int id, const sylvite_context_t *context) {
      EXPECT_EQ(add(module, in.cropped(0, id * length, length), out.cropped(0, id * length, length), round, context),
                0);
    });
    EXPECT_TRUE(is_ramp(out, round));
  }
}

} // namespace
} // namespace sylvite::test
