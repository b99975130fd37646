// Tracing shows the order in which a tiled schedule stores, and what it loads.
#include "Halide.h"
#include "check.h"

using namespace Halide;

struct Recorder : JITUserContext {
  std::vector<int> stored;
  int loads = 0;
};

int record(JITUserContext *context, const halide_trace_event_t *event) {
  Recorder &recorder = *static_cast<Recorder *>(context);
  if (event->event == halide_trace_store) {
    const int value = *static_cast<const int *>(event->value);
    recorder.stored.push_back(value == event->coordinates[0] + 10 * event->coordinates[1] ? value : -1);
  } else if (event->event == halide_trace_load) {
    recorder.loads++;
  }
  return 0;
}

int main() {
  Var x("x"), y("y"), xi("xi"), yi("yi");
  Func tens("tens"), gradient("gradient");
  tens(y) = 10 * y;
  gradient(x, y) = x + tens(y);
  tens.compute_root().trace_loads();
  gradient.tile(x, y, xi, yi, 2, 2).trace_stores();
  gradient.print_loop_nest();

  Recorder recorder;
  recorder.handlers.custom_trace = record;
  const Buffer<int> output = gradient.realize(&recorder, {4, 3});
  // The last row of tiles is shifted up, and computes row 1 again.
  const std::vector<int> order = {0, 1, 10, 11, 2, 3, 12, 13, 10, 11, 20, 21, 12, 13, 22, 23};
  const bool good = matches<int>("gradient", output, [](int i, int j) { return i + 10 * j; }) &&
                    holds("it stores tile by tile", recorder.stored == order) &&
                    holds("it loads once for each store", recorder.loads == 16);
  return good ? 0 : 1;
}
