#include "autoschedule/test_bench.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "lang/program/in_place_outputs.h"
#include "lang/program/snapshot.h"
#include "tables/float_formats.h"

namespace sylvite::ir {

namespace {

/// A round is long enough to hide the wait at its end.
constexpr double round_seconds = 2e-3;
constexpr int rounds = 5, most_calls_of_a_round = 200;
/// Of a larger output, a sample is compared.
constexpr size_t most_compared = 1 << 21;

void check_call(int code) {
  if (code != 0) {
    throw RuntimeError(sylvite_last_error(), code);
  }
}

std::vector<sylvite_dimension_t> shape_of(const sylvite_buffer_t &buffer) {
  return {buffer.dim, buffer.dim + buffer.dimensions};
}

/// With the same strides, and zeros between its elements.
Buffer<> zeros_like(const sylvite_buffer_t &buffer) {
  Buffer<> like(Type(buffer.type), static_cast<void *>(nullptr), shape_of(buffer));
  like.allocate();
  std::memset(like.raw_buffer()->begin(), 0, like.size_in_bytes());
  return like;
}

Buffer<> private_copy(sylvite_buffer_t *buffer) {
  Buffer<> copy = zeros_like(*buffer);
  check_call(sylvite_buffer_copy(nullptr, buffer, copy.raw_buffer(), false));
  return copy;
}

/// Sums in another order may differ by a small part of the largest value.
bool are_alike(const Buffer<> &found, const Buffer<> &right) {
  const uint8_t *a = found.raw_buffer()->begin(), *b = right.raw_buffer()->begin();
  const FloatFormat *format = float_format(right.type());
  if (const bool are_equal = std::memcmp(a, b, right.size_in_bytes()) == 0; are_equal || format == nullptr) {
    return are_equal;
  }
  const size_t bytes = right.type().bytes(), count = right.size_in_bytes() / bytes;
  const auto value = [&](const uint8_t *start, size_t i) {
    uint64_t bits = 0;
    std::memcpy(&bits, start + i * bytes, bytes);
    return format->from_bits(bits);
  };
  double largest = 0, error = 0;
  for (size_t i = 0; i < count; i += count / most_compared | 1) {
    const double x = value(a, i), y = value(b, i);
    if (std::isfinite(x) && std::isfinite(y)) {
      largest = std::max(largest, std::abs(y));
      error = std::max(error, std::abs(x - y));
    } else if (x != y && !(std::isnan(x) && std::isnan(y))) {
      return false;
    }
  }
  return error <= largest * (bytes == 1 ? 0x1p-2 : bytes == 2 ? 0x1p-6 : 0x1p-9);
}

} // namespace

TestBench::TestBench(const Pipeline &pipeline, const Pipeline::RealizationArg &outputs, bool is_for_gpu)
    : is_for_gpu_(is_for_gpu), inputs_(pipeline.infer_arguments()) {
  const Snapshot taken = snapshot(pipeline);
  is_in_place_ = in_place_outputs(taken.program);
  if (outputs.size() != is_in_place_.size()) {
    user_error("The pipeline fills ", is_in_place_.size(), " buffers, but tune is given ", outputs.size(), '.');
  }
  for (const auto [is_buffer, index] : taken.signature) {
    const Binding &binding = *(is_buffer ? taken.buffers : taken.scalars)[index];
    const sylvite_buffer_t *buffer = nullptr;
    if (binding.kind == Binding::Kind::Output) {
      buffer = given_outputs_.emplace_back(outputs[given_outputs_.size()]);
    } else if (const Buffer<> bound = binding.bound.get(); bound.defined()) {
      buffer = values_.emplace_back(bound, 0).first.raw_buffer();
    } else if (const std::optional<uint64_t> value = binding.value.get()) {
      values_.emplace_back(Buffer<>(), *value);
      examples_[binding.id] = {};
      sizes_ += binding.type.is_float() ? "" : concat(*value, ';');
    } else {
      user_error("tune runs the pipeline, but ", binding.name, " has no value. Call ", binding.name, ".set() first.");
    }
    if (buffer != nullptr && (buffer->dimensions != binding.dimensions || Type(buffer->type) != binding.type)) {
      user_error(binding.name, " is a ", binding.type, " of ", binding.dimensions, " dimensions, but tune is given a ",
                 Type(buffer->type), " of ", buffer->dimensions, '.');
    }
    for (int d = 0; buffer != nullptr && d < buffer->dimensions; d++) {
      examples_[binding.id].push_back(buffer->dim[d]);
      sizes_ += concat(buffer->dim[d].min, ',', buffer->dim[d].extent, ',', buffer->dim[d].stride, ';');
    }
  }
}

void TestBench::prepare() {
  for (auto &[buffer, bits] : values_) {
    // Host memory that the user can point to would be uploaded by each call.
    if (is_for_gpu_ && buffer.defined() && buffer.raw_buffer()->host != nullptr) {
      buffer = private_copy(buffer.raw_buffer());
      check_call(buffer.get()->keep_on_device());
    }
  }
}

void TestBench::run(const Callable &callable, int times) {
  std::vector<Callable::Value> values;
  for (size_t i = 0; i < values_.size(); i++) {
    const auto &[buffer, bits] = values_[i];
    values.push_back(buffer.defined() ? Callable::Value(buffer) : Callable::Value(inputs_[i].type, &bits));
  }
  values.insert(values.end(), outputs_.begin(), outputs_.end());
  for (int i = 0; i < times; i++) {
    check_call(callable.call(nullptr, values.data(), values.size()));
  }
  if (is_for_gpu_) {
    check_call(sylvite_device_sync(nullptr, outputs_[0].raw_buffer()));
  }
}

void TestBench::run_afresh(const Callable &callable) {
  outputs_.clear();
  for (size_t i = 0; i < given_outputs_.size(); i++) {
    Buffer<> &output =
        outputs_.emplace_back(is_in_place_[i] ? private_copy(given_outputs_[i]) : zeros_like(*given_outputs_[i]));
    check_call(is_for_gpu_ ? output.get()->keep_on_device() : 0);
  }
  run(callable, 1);
  std::ranges::for_each(outputs_, [](const Buffer<> &output) { check_call(output.copy_to_host()); });
}

void TestBench::take_as_right(const Callable &callable) {
  prepare();
  run_afresh(callable);
  for (Buffer<> &output : outputs_) {
    right_outputs_.push_back(private_copy(output.raw_buffer()));
  }
}

bool TestBench::is_right(const Callable &callable) {
  try {
    run_afresh(callable);
    return std::ranges::equal(outputs_, right_outputs_, are_alike);
  } catch (const Error &) {
    return false;
  }
}

bool TestBench::can_run(const Callable &callable) {
  try {
    run(callable, 1);
    return true;
  } catch (const Error &) {
    return false;
  }
}

double TestBench::seconds_of(const Callable &callable) {
  const auto timed = [&](int calls) {
    const auto start = std::chrono::steady_clock::now();
    run(callable, calls);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
  };
  const double once = timed(1);
  return once >= round_seconds
             ? once
             : timed(static_cast<int>(std::min<double>(round_seconds / once + 1, most_calls_of_a_round)));
}

std::pair<double, double> TestBench::seconds_in_turn(const Callable &first, const Callable &second) {
  std::array<double, rounds> of_first{}, of_second{};
  for (int i = 0; i < rounds; i++) {
    of_first[i] = seconds_of(first);
    of_second[i] = seconds_of(second);
  }
  std::ranges::sort(of_first);
  std::ranges::sort(of_second);
  return {of_first[rounds / 2], of_second[rounds / 2]};
}

} // namespace sylvite::ir
