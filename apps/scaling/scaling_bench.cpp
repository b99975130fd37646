// Compiles programs of several shapes at one length and at ten times that, to show that the compiler's time and memory
// grow in proportion. Each compile has a process of its own, so that its peak memory is its own.
#include "scaling/shapes.h"
#include "support/device_target.h"
#include "support/driver.h"
#include "support/flags.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ctime>

namespace sylvite::apps {
namespace {

constexpr int growth = 10;

struct Cost {
  double seconds = 0, megabytes = 0;
};

Cost cost_so_far() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return {static_cast<double>(std::clock()) / CLOCKS_PER_SEC, static_cast<double>(usage.ru_maxrss) / 1024};
}

struct Options {
  std::vector<std::string> names;
  int length = 0;
  bool checks = false, prints_reports = false;
};

void check(const LongProgram &program, const std::string &what) {
  if (!program.is_right(program.callable)) {
    throw std::runtime_error(what + " gives a wrong answer.");
  }
  for (const KernelReport &kernel : program.callable.compiled_module().report().kernels) {
    if (kernel.local_bytes != 0) {
      throw std::runtime_error(what + (kernel.local_bytes ? " has local memory." : " cannot be measured: no ptxas."));
    }
  }
}

Cost compile(const Shape &shape, int length, const Options &options) {
  if (shape.on_gpu) {
    fall_back_to_simulator();
  }
  const Target target = shape.on_gpu ? device_target() : get_host_target();
  // A first compile also sets up LLVM.
  shape.compile(2, target);
  const Cost before = cost_so_far();
  const LongProgram program = shape.compile(length, target);
  const Cost after = cost_so_far();
  if (options.checks) {
    check(program, shape.name + " of length " + std::to_string(length));
  }
  if (options.prints_reports) {
    std::printf("%s\n", program.callable.compiled_module().report().to_text().c_str());
  }
  return {after.seconds - before.seconds, after.megabytes - before.megabytes};
}

Cost compile_in_new_process(const Shape &shape, int length, const Options &options) {
  void *shared = mmap(nullptr, sizeof(Cost), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  std::fflush(stdout);
  const pid_t child = shared == MAP_FAILED ? -1 : fork();
  if (child == 0) {
    const int code = run_main("scaling_bench", [&] {
      *static_cast<Cost *>(shared) = compile(shape, length, options);
      return 0;
    });
    std::fflush(stdout);
    _exit(code);
  }
  if (int status = 0; child < 0 || waitpid(child, &status, 0) != child || status != 0) {
    throw std::runtime_error("The process for " + shape.name + " failed.");
  }
  const Cost cost = *static_cast<Cost *>(shared);
  munmap(shared, sizeof(Cost));
  return cost;
}

int run(int argc, char **argv) {
  Options options;
  bool wants_help = false;
  std::vector<std::string> names;
  for (const Shape &shape : shapes()) {
    names.push_back(shape.name);
  }
  Flags flags;
  flags.add_list("shape", "NAME,...", "Default: " + join(names, ", ") + ".", [&](const std::string &name) {
    if (std::ranges::find(names, name) == names.end()) {
      throw UsageError("There is no shape " + name + ".");
    }
    options.names.push_back(name);
  });
  flags.add("length", "N", "The shorter length. Each shape has a default of its own.",
            [&](const std::string &value) { options.length = std::min(parse_int(value, 1), INT32_MAX / growth); });
  flags.add_switch("check", "Run each program, and fail on a wrong answer or local memory.", options.checks);
  flags.add_switch("report", "Print each compile's report.", options.prints_reports);
  flags.add_switch("help", "Show this.", wants_help);
  if (const std::vector<std::string> rest = flags.parse(argc, argv); !rest.empty()) {
    throw UsageError("There is no option " + rest[0] + ".");
  }
  if (wants_help) {
    std::printf("Usage: scaling_bench [OPTION...]\n\n%s", flags.help().c_str());
    return 0;
  }
  std::printf("shape               length   CPU seconds: x1    x10  ratio   peak MB: x1    x10  ratio\n");
  for (const Shape &shape : shapes()) {
    if (options.names.empty() || std::ranges::find(options.names, shape.name) != options.names.end()) {
      const int length = options.length > 0 ? options.length : shape.length;
      const Cost small = compile_in_new_process(shape, length, options);
      const Cost large = compile_in_new_process(shape, growth * length, options);
      std::printf("%-18s %7d %17.2f %6.2f %6.1f %13.1f %6.1f %6.1f\n", shape.name.c_str(), length, small.seconds,
                  large.seconds, large.seconds / small.seconds, small.megabytes, large.megabytes,
                  large.megabytes / small.megabytes);
    }
  }
  return 0;
}

} // namespace
} // namespace sylvite::apps

int main(int argc, char **argv) {
  return sylvite::apps::run_main("scaling_bench", [&] { return sylvite::apps::run(argc, argv); });
}
