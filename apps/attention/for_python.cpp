// The pipelines behind a C interface, for versus.py.
#include "attention/options.h"
#include "support/device_target.h"

#include <cstdio>

namespace attention = sylvite::apps::attention;

extern "C" {

// Takes attention_bench's flags. Null after an error, which it prints.
sylvite::Callable *attention_compile(int argc, char **argv) {
  sylvite::Callable *callable = nullptr;
  sylvite::apps::run_main("attention", [&] {
    attention::Problem problem;
    sylvite::Target target = sylvite::apps::device_target();
    sylvite::apps::Flags flags;
    attention::add_problem_flags(flags, problem);
    flags.add("target", "TARGET", "", [&](const std::string &name) { target = sylvite::Target(name); });
    flags.parse(argc, argv);
    callable = new sylvite::Callable(attention::compile(problem, target));
    return 0;
  });
  return callable;
}

// `arrays` has each one's device address, and then the extent and the stride of each of its dimensions.
int attention_run(const sylvite::Callable *callable, void *stream, const int64_t *arrays) {
  return sylvite::apps::run_main("attention", [&] {
    std::vector<sylvite::Runtime::Buffer<>> buffers;
    for (const sylvite::Argument &argument : callable->arguments()) {
      const auto address = static_cast<uint64_t>(*arrays++);
      std::vector<sylvite_dimension_t> shape;
      for (; shape.size() < argument.dimensions; arrays += 2) {
        shape.emplace_back(0, static_cast<int32_t>(arrays[0]), static_cast<int32_t>(arrays[1]));
      }
      buffers.emplace_back(argument.type, nullptr, shape).device_wrap_native(sylvite_cuda_device_interface(), address);
    }
    const std::vector<sylvite::Callable::Value> values(buffers.begin(), buffers.end());
    sylvite::JITUserContext context;
    context.stream = stream;
    return callable->call(&context, values.data(), values.size());
  });
}
}
