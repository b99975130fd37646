// What the tests of schedules share: counting the points that are computed, and checking values and errors.
#pragma once

#include <atomic>
#include <functional>

#include <gmock/gmock.h>

#include "sylvite/sylvite.h"

namespace sylvite {

class ScheduleTest : public testing::Test {
protected:
  ScheduleTest() {
    calls = 0;
    largest_allocation = 0;
    externs.emplace("count_call", JITExtern(&count_call));
  }

  static int pattern(int x, int y) { return x * 7 + y * 1000 + 3; }
  static Expr pattern(const Expr &x, const Expr &y) { return x * 7 + y * 1000 + 3; }

  /// `value`, adding one to `calls` each time that it is computed.
  static Expr counted(const Expr &value) { return call_extern(Int(32), "count_call", {value}); }

  Pipeline pipeline_of(const Func &output) const {
    Pipeline pipeline(output);
    pipeline.set_jit_externs(externs);
    pipeline.jit_handlers().custom_malloc = [](JITUserContext *, size_t bytes) {
      largest_allocation = std::max(largest_allocation.load(), bytes);
      return std::malloc(bytes);
    };
    pipeline.jit_handlers().custom_free = [](JITUserContext *, void *pointer) { std::free(pointer); };
    return pipeline;
  }

  static void expect_values(const Buffer<int> &result, const std::function<int(int, int)> &expected) {
    for (int row = 0; row < result.height(); row++) {
      for (int column = 0; column < result.width(); column++) {
        ASSERT_EQ(result(column, row), expected(column, row))
            << "at " << column << ", " << row << " of " << result.width() << " x " << result.height();
      }
    }
  }

  void expect_output(int width, int height, const std::function<int(int, int)> &expected,
                     const Target &target = get_host_target()) const {
    expect_values(pipeline_of(out).realize({width, height}, target), expected);
  }

  template <class Error = CompileError>
  void expect_error(const std::string &text, const Target &target = get_host_target()) const {
    auto run = [&] { pipeline_of(out).realize({8, 8}, target); };
    EXPECT_THAT(run, testing::ThrowsMessage<Error>(testing::HasSubstr(text)));
  }

  static Target gpu() { return get_host_target().with_feature(Target::CUDA); }

  static inline std::atomic<int> calls;
  static inline std::atomic<size_t> largest_allocation;
  std::map<std::string, JITExtern> externs;
  Var x{"x"}, y{"y"}, xo{"xo"}, xi{"xi"}, yo{"yo"}, yi{"yi"};
  Func f{"f"}, g{"g"}, h{"h"}, out{"out"};

private:
  static int count_call(int value) {
    calls++;
    return value;
  }
};

} // namespace sylvite
