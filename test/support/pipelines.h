// What the tests that compile and run whole pipelines share. Suites that stage data through shared memory have names
// that start with "Staged", so that one filter selects them for compute-sanitizer.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "sylvite/sylvite.h"

namespace sylvite::test {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

inline Target gpu_target() {
  return get_host_target().with_feature(Target::CUDA).with_feature(Target::CUDACapability80);
}

/// A whole number from 1 to 13, so that sums of products are exact in floats, and a zero stands out.
inline int sample(int x, int y = 0) {
  return static_cast<int>((static_cast<unsigned>(x) * 2654435761U + static_cast<unsigned>(y) * 40503U) >> 7U) % 13 + 1;
}

/// Calls `on_point` with the address and the first two coordinates of each element. Those it lacks are 0.
template <class AnyBuffer>
void for_each_point(const AnyBuffer &buffer, const std::function<void(const int *, int, int)> &on_point) {
  const int left = buffer.dimensions() > 0 ? buffer.left() : 0;
  const int top = buffer.dimensions() > 1 ? buffer.top() : 0;
  for (int y = top; y < top + buffer.height(); y++) {
    for (int x = left; x < left + buffer.width(); x++) {
      const int position[] = {x, y};
      on_point(position, x, y);
    }
  }
}

/// Holds `sample` at each point.
template <class T = int>
Buffer<T> samples(const std::vector<int> &sizes) {
  Buffer<T> buffer(sizes);
  for_each_point(buffer, [&](const int *at, int x, int y) { buffer(at) = T(static_cast<float>(sample(x, y))); });
  return buffer;
}

/// The same, with rows that start `stride` elements apart.
template <class T = int>
Buffer<T> strided_samples(int width, int height, int stride) {
  Buffer<T> buffer = samples<T>({stride, height});
  buffer.crop(0, 0, width);
  return buffer;
}

using Reference = std::function<double(int x, int y)>;

template <class T = int>
testing::AssertionResult holds(const std::type_identity_t<Buffer<T>> &buffer, const Reference &expected) {
  testing::AssertionResult result = testing::AssertionSuccess();
  for_each_point(buffer, [&](const int *at, int x, int y) {
    if (const auto value = static_cast<double>(buffer(at)); result && value != expected(x, y)) {
      result = testing::AssertionFailure() << "(" << x << ", " << y << ") of " << buffer.width() << " x "
                                           << buffer.height() << " is " << value << ", not " << expected(x, y);
    }
  });
  return result;
}

inline int sum_over(int count, const std::function<int(int)> &term) {
  int total = 0;
  for (int i = 0; i < count; i++) {
    total += term(i);
  }
  return total;
}

/// The message of the Failure that `action` throws.
template <class Failure>
std::string message_of(const std::function<void()> &action) {
  try {
    action();
  } catch (const Failure &failure) {
    return failure.what();
  }
  return "(nothing was thrown)";
}

inline std::string compile_error(const Func &output, const Target &target = gpu_target()) {
  return message_of<CompileError>([&] { output.lowered_stmt(target); });
}

inline std::string call_error(const Func &output, const std::vector<int> &sizes, const Target &target = gpu_target()) {
  return message_of<RuntimeError>([&] { output.realize(sizes, target); });
}

inline int occurrences(const std::string &text, const std::string &piece) {
  int count = 0;
  for (size_t at = text.find(piece); at != std::string::npos; at = text.find(piece, at + 1)) {
    count++;
  }
  return count;
}

class PipelineTest : public testing::Test {
protected:
  Var x{"x"}, y{"y"}, xo{"xo"}, yo{"yo"}, xi{"xi"}, yi{"yi"}, t{"t"};
  RVar ro{"ro"}, ri{"ri"};
  Func f{"f"}, g{"g"}, h{"h"}, out{"out"};
  ImageParam in{Int(32), 2, "in"};
  Target cpu = get_host_target(), gpu = gpu_target();
};

enum class Device : uint8_t { CPU, GPU };

/// For tests that run once on each device. Instantiate with SYLVITE_ON_BOTH_DEVICES.
class DeviceTest : public PipelineTest, public testing::WithParamInterface<Device> {
protected:
  bool on_gpu = GetParam() == Device::GPU;
  Target target = on_gpu ? gpu : cpu;
};

} // namespace sylvite::test

#define SYLVITE_ON_BOTH_DEVICES(suite)                                                                                 \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(Device::CPU, Device::GPU),                                         \
                           [](const auto &tested) { return tested.param == Device::CPU ? "CPU" : "GPU"; })
