// Filters an image with its taps in global and in constant memory, and compares two automatic placements.
#include "support/device_target.h"
#include "support/driver.h"
#include "support/flags.h"
#include "support/timing.h"

#include <sylvite/sylvite.h>

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <random>

#include <unistd.h>

namespace sylvite::apps {
namespace {

constexpr const char *usage = R"(Usage: convolution_bench [OPTION...]

Checks and times, in microseconds:
  filter   A 15x15 filter with one output a thread, with its taps in Global and then in Constant: as a Buffer, and as
           an ImageParam whose shape only the call knows.
  tables   A kernel with eight tables of 16 KB, of which four fit, placed first come and then by a profile.
The simulator only checks.

)";

struct Settings {
  int size = 0;
  bool prints_reports = false, is_automatic = false;
  Target target;
};

Buffer<float> random_buffer(const std::vector<int> &sizes, const std::string &name) {
  static std::minstd_rand generator; // NOLINT(bugprone-random-generator-seed): every run gets the same data.
  Buffer<float> buffer(sizes, name);
  buffer.for_each_value([](float &value) { value = std::uniform_real_distribution<float>()(generator); });
  return buffer;
}

/// Each thread computes one point of `sum`, in a register, with the loops over the taps unrolled.
Func on_gpu(Func sum, const RDom &r) {
  const Var x = sum.args()[0], y = sum.args()[1], xi("xi"), yi("yi");
  Func out("out");
  out(x, y) = sum(x, y);
  out.gpu_tile(x, y, xi, yi, 32, 8);
  sum.compute_at(out, xi).store_in(MemoryType::Register).update().unroll(r.x).unroll(r.y);
  return out;
}

/// Compares every pixel of a small image, and a grid of about 64 x 64 of a large one, corners included.
void check(const Buffer<const float> &out, const std::function<double(int, int)> &expected) {
  const int last = out.width() - 1, step = out.width() / 64 + 1;
  for (int row = 0; row < last + step; row += step) {
    for (int column = 0; column < last + step; column += step) {
      const int x = std::min(column, last), y = std::min(row, last);
      if (!(std::abs(out(x, y) - expected(x, y)) <= 1e-4 * std::abs(expected(x, y)))) {
        throw std::runtime_error("The result is wrong at (" + std::to_string(x) + ", " + std::to_string(y) + ").");
      }
    }
  }
}

void compare(const char *name, const Launch &ours, const char *baseline_name, const Launch &baseline) {
  if (on_simulator()) {
    std::printf("%-36s right, as is %s\n", name, baseline_name);
    return;
  }
  AlternatingRounds rounds(ours, baseline);
  for (int i = 0; i < AlternatingRounds::default_count; i++) {
    rounds.run();
  }
  std::printf("%-36s %8.1f   %-10s %8.1f   %.2f times as fast\n", name, 1e6 * rounds.our_seconds(), baseline_name,
              1e6 * rounds.baseline_seconds(), rounds.speed_ratio());
}

Callable compile(const Func &out, const std::vector<Argument> &arguments, const Settings &settings) {
  Callable callable = out.compile_to_callable(arguments, settings.target);
  if (settings.prints_reports) {
    std::printf("\n%s\n", callable.compiled_module().report().to_text().c_str());
  }
  return callable;
}

void run_filter(const Settings &settings) {
  constexpr int width = 15;
  const Buffer<float> image = random_buffer({settings.size + width - 1, settings.size + width - 1}, "image");
  Buffer<float> taps = random_buffer({width, width}, "taps");
  const Buffer<const float> known_taps = taps;
  const ImageParam input(Float(32), 2, "input");
  ImageParam any_taps(Float(32), 2, "taps");
  const auto filter = [&](const auto &weights, bool is_automatic = false) {
    const Var x("x"), y("y");
    const RDom r(0, width, 0, width);
    Func sum("sum");
    sum(x, y) += weights(r.x, r.y) * input(x + r.x, y + r.y);
    if (is_automatic) {
      sum.set_estimates({{0, settings.size}, {0, settings.size}}).autoschedule(settings.target);
    }
    return is_automatic ? sum : on_gpu(sum, r);
  };
  const Callable global = compile(filter(taps.store_in(MemoryType::Global)), {input}, settings);
  const Callable constant = compile(filter(taps.store_in(MemoryType::Constant)), {input}, settings);
  any_taps.store_in(settings.is_automatic ? MemoryType::Auto : MemoryType::Constant);
  const Callable any_shape = compile(filter(any_taps, settings.is_automatic), {input, any_taps}, settings);

  Buffer<float> out(settings.size, settings.size);
  const Launch launches[] = {[&] { global(image, out); }, [&] { constant(image, out); },
                             [&] { any_shape(image, taps, out); }};
  for (const Launch &launch : launches) {
    out.fill(NAN);
    out.copy_to_device();
    launch();
    check(out, [&](int x, int y) {
      double sum = 0;
      for (int i = 0; i < width * width; i++) {
        sum += known_taps(i % width, i / width) * image(x + i % width, y + i / width);
      }
      return sum;
    });
  }
  if (settings.is_automatic && !on_simulator()) {
    return report_automatic("filter", launches[2], launches[1]);
  }
  compare("filter: Constant", launches[1], "Global", launches[0]);
  compare("filter: Constant, sized at the call", launches[2], "Global", launches[0]);
}

/// Four tables are read once a pixel. Then come four banks of filters, from each of which a Param chooses one.
void run_tables(const Settings &settings) {
  constexpr int width = 8, count = 4, rows = 4096, filters = 64, chosen = 5;
  const Buffer<float> image = random_buffer({settings.size + width - 1, settings.size + width - 1}, "image");
  const ImageParam input(Float(32), 2, "input");
  const Param<int> choice("choice", 0, 0, filters - 1);
  const Var x("x"), y("y");
  const RDom r(0, width, 0, width);
  std::vector<Buffer<const float>> offsets, banks;
  Expr offset = 0.F, weight = 0.F;
  for (int i = 0; i < count; i++) {
    offsets.emplace_back(random_buffer({rows}, "offsets" + std::to_string(i)));
    banks.emplace_back(random_buffer({width, width, filters}, "filters" + std::to_string(i)));
    offset += offsets.back()(y % rows);
    weight += banks.back()(r.x, r.y, clamp(choice, 0, filters - 1));
  }
  Func sum("sum");
  sum(x, y) = offset;
  sum(x, y) += weight * input(x + r.x, y + r.y);
  const Func pipeline = on_gpu(sum, r);
  const auto placed = [&](const Placement &placement) {
    pipeline.set_compile_options({.placement = placement});
    return compile(pipeline, {input, choice}, settings);
  };

  const std::string profile =
      std::filesystem::temp_directory_path() / ("tables-" + std::to_string(getpid()) + ".profile");
  const Callable counting = placed({.count_reads = true});
  Buffer<float> out(settings.size, settings.size);
  counting(image, chosen, out);
  counting.compiled_module().write_profile(profile);
  const Callable guided = placed({.strategy = PlacementStrategy::ProfileGuided, .profile = profile});
  const Callable first_come = placed({.strategy = PlacementStrategy::FirstCome});
  std::filesystem::remove(profile);

  const Launch launches[] = {[&] { guided(image, chosen, out); }, [&] { first_come(image, chosen, out); }};
  for (const Launch &launch : launches) {
    out.fill(NAN);
    out.copy_to_device();
    launch();
    check(out, [&](int column, int row) {
      double total = 0;
      for (int i = 0; i < count; i++) {
        total += offsets[i](row % rows);
        for (int tap = 0; tap < width * width; tap++) {
          total += banks[i](tap % width, tap / width, chosen) * image(column + tap % width, row + tap / width);
        }
      }
      return total;
    });
  }
  compare("tables: profile-guided", launches[0], "first come", launches[1]);
}

int run(int argc, char **argv) {
  Settings settings;
  bool wants_help = false;
  Flags flags;
  flags.add("size", "N", "The output's width and height. Default: 4096, or 40 on the simulator.",
            [&](const std::string &value) { settings.size = parse_int(value, 1); });
  flags.add_switch("report", "Print each pipeline's report.", settings.prints_reports);
  flags.add_switch("auto", "Only autoschedule the filter, and time that beside its own schedule.",
                   settings.is_automatic);
  flags.add_switch("help", "Show this.", wants_help);
  if (const std::vector<std::string> rest = flags.parse(argc, argv); !rest.empty()) {
    throw UsageError("There is no option " + rest[0] + ".");
  }
  if (wants_help) {
    std::printf("%s%s", usage, flags.help().c_str());
    return 0;
  }
  fall_back_to_simulator();
  use_device();
  settings.size = settings.size > 0 ? settings.size : on_simulator() ? 40 : 4096;
  settings.target = device_target();
  std::printf("%s, %d x %d floats\n", device_name().c_str(), settings.size, settings.size);
  run_filter(settings);
  if (!settings.is_automatic) {
    run_tables(settings);
  }
  return 0;
}

} // namespace
} // namespace sylvite::apps

int main(int argc, char **argv) {
  return sylvite::apps::run_main("convolution_bench", [&] { return sylvite::apps::run(argc, argv); });
}
