// Compiles an App, feeds it, and checks what comes out.
#pragma once

#include "pipelines/apps.h"

#include <sylvite/callable.h>

namespace sylvite::apps::pipelines {

using Image = Runtime::Buffer<>;

const std::vector<App> &all_apps();

// Declares dense, aligned planes of this shape, which the schedules count on.
void fix_shape(OutputImageParam buffer, const Shape &shape);

// Takes the input and the output.
Callable compile(const App &app, const Shape &shape, const Knobs &knobs, const Target &target);
// The same algorithm, autoscheduled for images like this one, or tuned on it if there are seconds for that.
Callable compile_automatically(const App &app, const Image &example, int tuning_seconds, const Target &target);

// Gradients, edges and noise. Floats are from 0 to 1.
Image test_pattern(Type type, const Shape &shape);
Planes to_planes(const Image &image);

// Empty if `result` is within the App's tolerance everywhere; otherwise the first place where it is not.
std::string compare(const App &app, const Image &result, const Planes &expected);

// Runs the App on the colour channels of a file. Alpha is kept where the output's format has it.
void filter_file(const App &app, const Knobs &knobs, const Target &target, const std::string &input_path,
                 const std::string &output_path);

} // namespace sylvite::apps::pipelines
