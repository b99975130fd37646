#include "matmul/survey.h"

#include "matmul/operands.h"
#include "matmul/schedules.h"
#include "support/parallel.h"
#include "support/timing.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>

namespace sylvite::apps::matmul {
namespace {

// Calls rotate over this many bytes of operands, which is several times any L2.
constexpr int64_t rotated_bytes = 200 << 20;
// Of one matrix, in elements; and the products of a shape, which bound the time that a survey takes.
constexpr int64_t largest_matrix = int64_t{1} << 29;
constexpr double most_products = 1e12;
constexpr double highest_counted_ratio = 1.1;

Runtime::Buffer<> matrix_at(CUdeviceptr address, const std::vector<int> &sizes, Type type = BFloat(16)) {
  Runtime::Buffer<> matrix(type, nullptr, sizes);
  if (const int code = matrix.device_wrap_native(sylvite_cuda_device_interface(), address)) {
    throw RuntimeError(sylvite_last_error(), code);
  }
  return matrix;
}

// All operands are slices of two pools of random numbers.
class Race {
public:
  explicit Race(const Target &target) {
    const Var x("x");
    Func noise("noise");
    noise(x) = cast<bfloat16_t>(random_float() * 2 - 1);
    noise.autoschedule(target);
    for (const DeviceMemory *pool : {&a_, &b_}) {
      noise.realize(matrix_at(pool->address(), {static_cast<int>(pool_elements)}), target);
    }
    ImageParam found(BFloat(16), 1, "found"), expected(BFloat(16), 1, "expected");
    const RDom r(0, found.width());
    Func error("error");
    error() = maximum(abs(cast<float>(found(r)) - cast<float>(expected(r)))) / maximum(abs(cast<float>(expected(r))));
    error.autoschedule(target);
    error_ = error.compile_to_callable({found, expected}, target);
    SYLVITE_CU(cuStreamCreate, &stream_, CU_STREAM_DEFAULT);
  }

  struct Result {
    double our_seconds, ratio, error;
  };

  Result run(const Problem &shape, const Callable &ours) {
    const int64_t a_elements = padded(int64_t{shape.m} * shape.k), b_elements = padded(int64_t{shape.n} * shape.k);
    const int64_t calls = std::min<int64_t>(rotated_bytes / (2 * (a_elements + b_elements)) + 1, 1000);
    JITUserContext context;
    context.stream = stream_;
    const auto by_sylvite = [&](CUdeviceptr a, CUdeviceptr b) {
      ours(&context, matrix_at(a, {shape.k, shape.m}), matrix_at(b, {shape.k, shape.n}),
           matrix_at(found_.address(), {shape.n, shape.m}));
    };
    const auto by_cublas = [&](CUdeviceptr a, CUdeviceptr b) {
      constexpr cublas::DataType type = cublas::DataType::BF16;
      cublas::launch(
          {shape.m, shape.n, shape.k, 1, false, true, type, type, cublas::ComputeType::F32, a, b, expected_.address()},
          stream_);
    };
    const auto captured = [&](const std::function<void(CUdeviceptr, CUdeviceptr)> &multiply) {
      multiply(a_.address(), b_.address());
      SYLVITE_CU(cuStreamBeginCapture, stream_, CU_STREAM_CAPTURE_MODE_RELAXED);
      for (int64_t i = 0; i < calls; i++) {
        multiply(a_.address() + 2 * i * a_elements, b_.address() + 2 * i * b_elements);
      }
      CUgraph graph = nullptr;
      CUgraphExec runnable = nullptr;
      SYLVITE_CU(cuStreamEndCapture, stream_, &graph);
      SYLVITE_CU(cuGraphInstantiateWithFlags, &runnable, graph, 0);
      SYLVITE_CU(cuGraphDestroy, graph);
      const std::shared_ptr<CUgraphExec_st> owner(runnable, SYLVITE_CU_FUNCTION(cuGraphExecDestroy));
      return [owner] { SYLVITE_CU(cuGraphLaunch, owner.get(), nullptr); };
    };
    const Launch our_graph = captured(by_sylvite);
    AlternatingRounds rounds(our_graph, captured(by_cublas));
    for (int round = 0; round < AlternatingRounds::default_count; round++) {
      rounds.run();
    }
    const Buffer<float> error = Buffer<float>::make_scalar();
    error_(matrix_at(found_.address(), {shape.m * shape.n}), matrix_at(expected_.address(), {shape.m * shape.n}),
           error);
    return {rounds.our_seconds() / static_cast<double>(calls), rounds.speed_ratio(), error()};
  }

private:
  static constexpr int64_t pool_elements = largest_matrix + rotated_bytes;

  // As an allocator would align it.
  static int64_t padded(int64_t elements) { return (elements + 255) / 256 * 256; }

  DeviceMemory a_{2 * pool_elements}, b_{2 * pool_elements}, found_{2 * largest_matrix}, expected_{2 * largest_matrix};
  Callable error_;
  CUstream stream_ = nullptr;
};

bool check_shrunk(const Problem &shape, const Callable &ours) {
  Problem small = shape;
  for (int *side : {&small.m, &small.n, &small.k}) {
    *side = *side < 128 ? *side : 128 + *side % 120;
  }
  Operands operands(small);
  const std::string errors = operands.check([&] { ours(operands.a(), operands.b(), operands.c()); });
  std::printf("%-28s at %dx%dx%d: %s\n", to_string(shape).c_str(), small.m, small.n, small.k,
              errors.empty() ? "ok" : errors.c_str());
  return errors.empty();
}

} // namespace

std::vector<Problem> draw_shapes(int seed, int count) {
  std::mt19937 random(seed);
  const auto power = [&](double least, double most) {
    return static_cast<int>(std::exp2(least + (most - least) * static_cast<double>(random()) * 0x1p-32));
  };
  std::vector<Problem> shapes;
  while (std::ssize(shapes) < count) {
    const int multiple = std::array{128, 128, 8, 128, 128, 1}[shapes.size() % 6];
    const auto rounded = [&](int side) {
      return side < 128 ? side : multiple == 1 ? side | 1 : side / multiple * multiple;
    };
    const int64_t m = rounded(power(0, 14.01)), n = rounded(power(7, 16)), k = rounded(power(7, 16));
    if (std::max({m * n, m * k, n * k}) <= largest_matrix && static_cast<double>(m * n * k) <= most_products) {
      shapes.push_back({static_cast<int>(m), static_cast<int>(n), static_cast<int>(k), Precision::BF16, false, true});
    }
  }
  return shapes;
}

bool survey(const std::vector<Problem> &shapes, const Target &target, bool check_only) {
  std::vector<Callable> compiled(shapes.size());
  parallel_for(std::ssize(shapes), [&](int64_t i) {
    const Matmul matmul = schedules().back().define(shapes[i], {}, target);
    compiled[i] = matmul.c.compile_to_callable({matmul.a, matmul.b}, target);
    if (!on_simulator()) {
      kernel_resources(compiled[i].ptx());
    }
  });
  if (check_only) {
    return std::ranges::equal(shapes, compiled, check_shrunk);
  }
  if (!cublas::available()) {
    throw std::runtime_error("The survey needs cuBLAS. Put libcublas.so.13 on LD_LIBRARY_PATH.");
  }
  Race race(target);
  bool are_right = true;
  double logarithms = 0, least_aligned = INFINITY;
  for (size_t i = 0; i < shapes.size(); i++) {
    const Problem &shape = shapes[i];
    const auto [seconds, ratio, error] = race.run(shape, compiled[i]);
    const bool is_right = error < 0x1p-6;
    std::printf("%5d x %5d x %5d  %9.1f us  ratio=%.3f%s\n", shape.m, shape.n, shape.k, seconds * 1e6, ratio,
                is_right ? "" : "  FAILED");
    are_right = are_right && is_right;
    logarithms += std::log(std::min(ratio, highest_counted_ratio));
    least_aligned = shape.n % 16 == 0 && shape.k % 16 == 0 ? std::min(least_aligned, ratio) : least_aligned;
  }
  std::printf(
      "Geometric mean, with each ratio capped at %.1f: %.3f. The least whose rows are multiples of 32 bytes: %.3f.\n",
      highest_counted_ratio, std::exp(logarithms / static_cast<double>(shapes.size())), least_aligned);
  return are_right;
}

} // namespace sylvite::apps::matmul
