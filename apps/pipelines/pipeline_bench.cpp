// Checks and times the example pipelines, or runs one on an image file. See --help.
#include "pipelines/harness.h"
#include "support/device_target.h"
#include "support/driver.h"
#include "support/flags.h"
#include "support/parallel.h"
#include "support/timing.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <set>

namespace sylvite::apps::pipelines {
namespace {

struct Options {
  std::vector<const App *> apps;
  std::vector<Shape> shapes;
  std::map<std::string, std::vector<int>> knobs;
  std::string input_path, output_path;
  bool on_cpu = false, check_only = false, is_automatic = false, help = false;
  int tuning_seconds = 0;
};

Shape parse_shape(const std::string &text) {
  const std::vector<std::string> parts = split(text, 'x');
  if (parts.size() != 2 && parts.size() != 3) {
    throw UsageError("A size is WIDTHxHEIGHT or WIDTHxHEIGHTxCHANNELS, not '" + text + "'.");
  }
  const Shape shape{parse_int(parts[0], 1), parse_int(parts[1], 1), parts.size() == 3 ? parse_int(parts[2], 1) : 1};
  if (shape.channels != 1 && shape.channels != 3) {
    throw UsageError("An image has 1 or 3 channels, not " + parts[2] + ".");
  }
  if (int64_t{shape.width} * shape.height > INT32_MAX / 4 / shape.channels) {
    throw UsageError("The size " + text + " is too large: an image of floats must be under 2 GiB.");
  }
  return shape;
}

const App *find_app(const std::string &name) {
  std::vector<std::string> names;
  for (const App &app : all_apps()) {
    if (app.name == name) {
      return &app;
    }
    names.push_back(app.name);
  }
  throw UsageError("There is no app '" + name + "'. The apps are " + join(names, ", ") + ".");
}

std::string flag_of(std::string knob) {
  std::replace(knob.begin(), knob.end(), '_', '-');
  return knob;
}

std::string describe(const Knobs &knobs) {
  std::string text;
  for (const auto &[name, value] : knobs) {
    text += " --" + flag_of(name) + " " + std::to_string(value);
  }
  return text;
}

Flags make_flags(Options &options) {
  Flags flags;
  flags.add_list("app", "NAMES", "The pipelines to run; all by default.",
                 [&](const std::string &name) { options.apps.push_back(find_app(name)); });
  flags.add_list("size", "WxH[xC]", "The sizes to run them at, in place of their own.",
                 [&](const std::string &text) { options.shapes.push_back(parse_shape(text)); });
  flags.add_switch("cpu", "Use the CPU schedules.", options.on_cpu);
  flags.add_switch("check", "Only verify. Uses the simulator if there is no GPU.", options.check_only);
  flags.add_switch("auto", "Also autoschedule each, and time that beside its own schedule.", options.is_automatic);
  flags.add("tune", "SECONDS", "As --auto, but tune each for this long.", [&](const std::string &text) {
    options.tuning_seconds = parse_int(text, 1);
    options.is_automatic = true;
  });
  flags.add("input", "FILE", "A PNG or JPEG to run one app on.",
            [&](const std::string &path) { options.input_path = path; });
  flags.add("output", "FILE", "Where its result goes.", [&](const std::string &path) { options.output_path = path; });
  std::set<std::string> knobs;
  for (const App &app : all_apps()) {
    for (const auto &[name, value] : app.knobs) {
      knobs.insert(name);
    }
  }
  for (const std::string &name : knobs) {
    flags.add_list(flag_of(name), "N", "Tunes the GPU schedules that have it.",
                   [&options, name](const std::string &text) { options.knobs[name].push_back(parse_int(text, 1)); });
  }
  flags.add_switch("help", "Show this.", options.help);
  return flags;
}

// Every combination of the values that were given.
std::vector<Knobs> variants_of(const App &app, const Options &options) {
  std::vector<Knobs> variants{app.knobs};
  for (const auto &[name, values] : options.knobs) {
    if (!app.knobs.contains(name)) {
      continue;
    }
    for (Knobs variant : std::exchange(variants, {})) {
      for (const int value : values) {
        variant[name] = value;
        variants.push_back(variant);
      }
    }
  }
  return variants;
}

// Bandwidth counts the input and the output once each, as it does for the copy.
void time_beside_copy(const App &app, const Launch &launch, const Image &input, const Image &output, bool on_cpu) {
  const size_t bytes = input.size_in_bytes();
  const sylvite_buffer_t from = *input.raw_buffer(), to = *output.raw_buffer();
  const Launch host_copy = [&] {
    constexpr size_t pieces = 64;
    parallel_for(pieces, [&](int64_t i) {
      const size_t start = bytes * i / pieces;
      std::memcpy(to.host + start, from.host + start, bytes * (i + 1) / pieces - start);
    });
  };
  const Launch device_copy = [&] { SYLVITE_CU(cuMemcpyDtoDAsync, to.device, from.device, bytes, nullptr); };
  AlternatingRounds rounds(launch, on_cpu ? host_copy : device_copy, on_cpu ? host_seconds : device_seconds);
  for (int round = 0; round < AlternatingRounds::default_count; round++) {
    rounds.run();
  }
  const double gigabytes = 2e-9 * static_cast<double>(bytes);
  std::printf("  %.1f us  %.1f GB/s  copy=%.1f GB/s  ratio=%.3f  floor=%.1f us", rounds.our_seconds() * 1e6,
              gigabytes / rounds.our_seconds(), gigabytes / rounds.baseline_seconds(), rounds.speed_ratio(),
              rounds.baseline_seconds() * 1e6 * (app.input_reads + 1) / 2);
}

bool check_automatic(const App &app, const Callable &by_hand, const Image &input, const Planes &expected,
                     const Options &options, const Target &target) {
  const Callable automatic = compile_automatically(app, input, options.tuning_seconds, target);
  Image output = input.copy();
  if (!options.on_cpu && output.copy_to_device() != 0) {
    throw std::runtime_error(sylvite_last_error());
  }
  automatic(input, output);
  const std::string error = compare(app, output, expected);
  if (error.empty() && !options.check_only) {
    report_automatic(
        app.name.c_str(), [&] { automatic(input, output); }, [&] { by_hand(input, output); },
        options.on_cpu ? host_seconds : device_seconds);
  } else {
    std::printf("%s, autoscheduled: %s%s\n", app.name.c_str(), error.empty() ? "ok" : "FAILED: ", error.c_str());
  }
  return error.empty();
}

bool check_and_time(const App &app, const Shape &shape, const Options &options, const Target &target) {
  const std::vector<Knobs> variants = variants_of(app, options);
  std::vector<Callable> callables(variants.size());
  std::vector<std::string> errors(variants.size());
  parallel_for(std::ssize(variants), [&](int64_t i) {
    try {
      callables[i] = compile(app, shape, variants[i], target);
    } catch (const CompileError &error) {
      errors[i] = error.what();
    }
  });
  Image input = test_pattern(app.type, shape);
  const Planes expected = app.reference(to_planes(input));
  if (!options.on_cpu && input.copy_to_device() != 0) {
    throw std::runtime_error(sylvite_last_error());
  }
  bool ok = true;
  for (size_t i = 0; i < variants.size(); i++) {
    std::printf("%s %dx%dx%d%s:", app.name.c_str(), shape.width, shape.height, shape.channels,
                options.on_cpu ? "" : describe(variants[i]).c_str());
    // It starts as the pattern, so that what another variant left in this memory cannot pass for a result.
    Image output = input.copy();
    const Launch launch = [&] { callables[i](input, output); };
    if (errors[i].empty()) {
      if (!options.on_cpu && output.copy_to_device() != 0) {
        throw std::runtime_error(sylvite_last_error());
      }
      launch();
      errors[i] = compare(app, output, expected);
    }
    ok = ok && errors[i].empty();
    if (!errors[i].empty()) {
      std::printf(" FAILED: %s", errors[i].c_str());
    } else if (options.check_only) {
      std::printf(" ok");
    } else {
      time_beside_copy(app, launch, input, output, options.on_cpu);
    }
    std::printf("\n");
    std::fflush(stdout);
  }
  return ok && (!options.is_automatic || check_automatic(app, callables[0], input, expected, options, target));
}

void check_options(const Options &options) {
  for (const auto &knob : options.knobs) {
    const auto has_it = [&](const App *app) { return app->knobs.contains(knob.first); };
    if (options.on_cpu || std::none_of(options.apps.begin(), options.apps.end(), has_it)) {
      throw UsageError("None of the chosen schedules has --" + flag_of(knob.first) + ".");
    }
  }
  if (options.input_path.empty() && options.output_path.empty()) {
    return;
  }
  if (options.input_path.empty() || options.output_path.empty() || options.apps.size() != 1 || options.check_only ||
      options.is_automatic || !options.shapes.empty() || variants_of(*options.apps[0], options).size() != 1) {
    throw UsageError(
        "To filter a file give one --app, --input and --output, without --size, --check, --auto or lists.");
  }
}

Target choose_target(const Options &options) {
  if (options.on_cpu) {
    return get_host_target();
  }
  if (!options.check_only && options.input_path.empty() && (lacks_device() || on_simulator())) {
    throw std::runtime_error("Timing needs an NVIDIA GPU. Add --check to verify on the simulator, or --cpu.");
  }
  fall_back_to_simulator();
  std::fprintf(stderr, "%s\n", device_name().c_str());
  return device_target();
}

int run(int argc, char **argv) {
  Options options;
  const Flags flags = make_flags(options);
  if (const std::vector<std::string> rest = flags.parse(argc, argv); !rest.empty()) {
    throw UsageError("There is no flag " + rest[0] + ".");
  }
  if (options.help) {
    std::printf("Checks and times pipelines beside a copy of the same bytes.\n\n%s\nApps:\n", flags.help().c_str());
    for (const App &app : all_apps()) {
      std::printf("  %-10s %s%s\n", app.name.c_str(), app.summary.c_str(), describe(app.knobs).c_str());
    }
    return 0;
  }
  if (options.apps.empty()) {
    for (const App &app : all_apps()) {
      options.apps.push_back(&app);
    }
  }
  check_options(options);
  // Every failure is thrown and reported here, so the runtime need not print it too.
  sylvite_set_error_handler([](void *, const char *) {});
  const Target target = choose_target(options);
  if (!options.input_path.empty()) {
    const App &app = *options.apps[0];
    filter_file(app, variants_of(app, options)[0], target, options.input_path, options.output_path);
    return 0;
  }
  bool ok = true;
  for (const App *app : options.apps) {
    const Shape usual = options.check_only ? Shape{256, 64, app->shape.channels} : app->shape;
    for (const Shape &shape : options.shapes.empty() ? std::vector{usual} : options.shapes) {
      ok &= check_and_time(*app, shape, options, target);
    }
  }
  return ok ? 0 : 1;
}

} // namespace
} // namespace sylvite::apps::pipelines

int main(int argc, char **argv) {
  return sylvite::apps::run_main("pipeline_bench", [&] { return sylvite::apps::pipelines::run(argc, argv); });
}
