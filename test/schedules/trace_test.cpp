#include "schedule_test.h"

namespace sylvite {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Tracing : public ScheduleTest {
protected:
  struct Event {
    std::string func;
    sylvite_trace_event_code_t code;
    int parent;
    std::vector<int> coordinates;
    int value;
  };

  /// An event's id is its place in the list, counting from 1.
  static std::vector<Event> record(const Func &output, const std::vector<int> &sizes) {
    static std::vector<Event> events;
    output.jit_handlers().custom_trace = [](JITUserContext *, const sylvite_trace_event_t *event) {
      events.push_back({event->func,
                        event->event,
                        event->parent_id,
                        {event->coordinates, event->coordinates + event->dimensions},
                        event->value != nullptr ? *static_cast<int *>(event->value) : 0});
      return static_cast<int32_t>(events.size());
    };
    output.realize(sizes);
    return std::exchange(events, {});
  }
};

TEST_F(Tracing, NestsEventsUnderTheirParents) {
  f(x) = x * 10;
  out(x) = f(x + 3);
  f.compute_root().trace_loads().trace_stores().trace_realizations();
  const std::vector<Event> events = record(out, {1});
  std::vector<std::pair<int, int>> outline;
  outline.reserve(events.size());
  for (const Event &event : events) {
    outline.emplace_back(event.code, event.parent);
  }
  using Step = std::pair<int, int>;
  ASSERT_THAT(outline, ElementsAre(Step{sylvite_trace_begin_pipeline, 0}, Step{sylvite_trace_begin_realization, 1},
                                   Step{sylvite_trace_produce, 2}, Step{sylvite_trace_store, 3},
                                   Step{sylvite_trace_end_produce, 3}, Step{sylvite_trace_consume, 2},
                                   Step{sylvite_trace_load, 6}, Step{sylvite_trace_end_consume, 6},
                                   Step{sylvite_trace_end_realization, 2}, Step{sylvite_trace_end_pipeline, 1}));
  EXPECT_THAT(events[1].coordinates, ElementsAre(3, 1));
  EXPECT_THAT(events[6].coordinates, ElementsAre(3));
  EXPECT_EQ(events[6].func, "f");
  EXPECT_EQ(events[6].value, 30);
}

TEST_F(Tracing, ReportsTrueCoordinatesOfFoldedAndVectorizedStores) {
  f(x, y) = pattern(x, y);
  out(x, y) = f(x, y) + f(x, y + 1);
  f.store_root().compute_at(out, y).vectorize(x, 4).trace_stores();
  int stores = 0;
  for (const Event &event : record(out, {8, 6})) {
    if (event.code == sylvite_trace_store) {
      EXPECT_THAT(event.coordinates, ElementsAre(stores % 8, stores / 8));
      EXPECT_EQ(event.value, pattern(stores % 8, stores / 8));
      stores++;
    }
  }
  EXPECT_EQ(stores, 8 * 7);
}

TEST_F(Tracing, PrintsWithoutAHandler) {
  ImageParam input(Int(8), 1, "input");
  Buffer<int8_t> values(1);
  values(0) = -3;
  input.set(values);
  input.trace_loads();
  out(x) = input(x) * 0.5f;
  out.add_trace_tag("halves");
  testing::internal::CaptureStdout();
  out.realize({1}, get_host_target().with_feature(Target::TraceStores));
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "Begin pipeline out.0()\n"
                                                    "Tag out.0() tag = \"halves\"\n"
                                                    "Load input.0(0) = -3\n"
                                                    "Store out.0(0) = -1.500000\n"
                                                    "End pipeline out.0()\n");
}

TEST_F(Tracing, IsRefusedInAKernel) {
  out(x, y) = x;
  out.gpu_tile(x, xi, 4).trace_stores();
  expect_error("out is traced inside a GPU kernel, which is unsupported", gpu());
}

TEST_F(Tracing, PrintsTheLoopNest) {
  f(x, y) = x;
  out(x, y) = f(x, y);
  out.split(x, xo, xi, 4).vectorize(xi).parallel(y);
  f.store_at(out, y).compute_at(out, xo);
  testing::internal::CaptureStdout();
  out.print_loop_nest();
  EXPECT_EQ(testing::internal::GetCapturedStdout(), R"(produce out:
  parallel y:
    store f:
      for xo:
        produce f:
          for y in [0, 0]:
            for x in [0, 3]:
              f(...) = ...
        vectorized xi in [0, 3]:
          out(...) = ...
)");
}

using Prefetch = ScheduleTest;

TEST_F(Prefetch, AsksForLaterRowsWithoutNeedingThem) {
  ImageParam input(Int(32), 2, "input");
  Buffer<int> values(40, 6);
  values.for_each_element([&](int column, int row) { values(column, row) = pattern(column, row); });
  input.set(values);
  f(x, y) = input(x, y) + values(x, y);
  out(x, y) = f(x, y);
  f.compute_root().prefetch(input, y, y, 2).prefetch(values, x, y);
  out.vectorize(x, 4).prefetch(f, y, y, 3, PrefetchBoundStrategy::Clamp);
  expect_output(40, 6, [](int x, int y) { return 2 * pattern(x, y); });
  const std::string code = out.lowered_stmt(get_host_target());
  EXPECT_THAT(code, HasSubstr("prefetch(&input["));
  EXPECT_THAT(code, HasSubstr("prefetch(&f["));
}

TEST_F(Prefetch, RefusesWhatItCannotFetch) {
  f(x, y) = x;
  out(x, y) = f(x, y);
  out.prefetch(f, x, y);
  expect_error("out cannot prefetch f at x, because it has no storage outside that loop");
  f.compute_root();
  out.prefetch(f, y, x);
  expect_error("with x the same loop or one outside it");
  out.gpu_blocks(y);
  expect_error("out has a prefetch in a GPU kernel, which is unsupported", gpu());
}

} // namespace
} // namespace sylvite
