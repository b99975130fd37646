#include "faults/scenarios.h"

#include "faults/injector.h"
#include "lookup.h"
#include "runtime/entry_points.h"
#include "support/driver_calls.h"
#include "support/pipelines.h"
#include "tables.h"
#include "tensor_product.h"

#include <array>

namespace sylvite::test {
namespace {

/// A stream of the primary context, which is current while this lives.
struct Stream : JITUserContext {
  Stream() {
    const Unwatched unwatched;
    CUcontext primary = nullptr;
    EXPECT_EQ(driver().cuDevicePrimaryCtxRetain(&primary, 0), CUDA_SUCCESS);
    EXPECT_EQ(driver().cuCtxPushCurrent(primary), CUDA_SUCCESS);
    EXPECT_EQ(DRIVER_FUNCTION(cuStreamCreate)(&handle, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
    stream = context.stream = handle;
  }
  ~Stream() {
    const Unwatched unwatched;
    CUcontext popped = nullptr;
    EXPECT_EQ(DRIVER_FUNCTION(cuStreamDestroy)(handle), CUDA_SUCCESS);
    EXPECT_EQ(driver().cuCtxPopCurrent(&popped), CUDA_SUCCESS);
  }
  Stream(const Stream &) = delete;
  Stream &operator=(const Stream &) = delete;

  CUstream handle = nullptr;
  sylvite_context_t context{};
};

double sampled(int x, int y) {
  return sample(x, y);
}

/// out = 2 * in + 6, by way of a parallel loop, a kernel, the host again, and two more kernels. The last has over 48 KB
/// of shared memory.
Callable compile_stages() {
  ImageParam in(Int(32), 2, "in");
  const Var x("x"), y("y"), xi("xi");
  std::vector<Func> stages{lambda(x, y, in(x, y) + in(x, y))};
  for (int i = 0; i < 6; i++) {
    stages.push_back(lambda(x, y, stages.back()(x, y) + 1));
  }
  stages[0].compute_root().parallel(y);
  stages[1].compute_root().gpu_tile(x, xi, 8);
  stages[2].compute_root();
  stages[4].compute_root().gpu_tile(x, xi, 8);
  stages[6].gpu_tile(x, xi, 8);
  stages[5].compute_at(stages[6], x).store_in(MemoryType::GPUShared).align_storage(x, 13000).gpu_threads(x);
  return stages[6].compile_to_callable({in}, gpu_target());
}

void stages_on_both_sides(const Attempt &attempt) {
  static const Callable pipeline = compile_stages();
  const Buffer<int> in = samples({12, 2});
  // Wrapped, with gaps between its rows.
  std::array<int, 32> frame{};
  const Buffer<int> out(frame.data(), {{0, 12, 1}, {0, 2, 16}});
  attempt({[&] {
             pipeline(in, out);
             TRY(out.get()->device_sync());
             return out.get()->copy_to_host();
           },
           [&] {
             EXPECT_TRUE(holds(in, sampled));
             EXPECT_EQ(frame[12], 0);
           },
           [&] { EXPECT_TRUE(holds(out, [](int x, int y) { return 2 * sample(x, y) + 6; })); }});
}

/// out(x, y) = a(y) + 100 * b(y), in two kernels with a temporary between them.
const Callable &table_reader() {
  static const Callable pipeline = [] {
    // Text about short names would need no allocation.
    ImageParam a(Int(32), 1, "first_table"), b(Int(32), 1, "second_table");
    a.store_in(MemoryType::Constant);
    b.store_in(MemoryType::Constant);
    const Var x("x"), y("y"), xi("xi");
    Func sum = lambda(x, y, a(y) + 100 * b(y)), out = lambda(x, y, sum(x, y));
    sum.compute_root().gpu_tile(x, xi, 4).gpu_blocks(y);
    return out.gpu_tile(x, xi, 4).gpu_blocks(y).compile_to_callable({a, b}, gpu_target());
  }();
  return pipeline;
}

void tables_on_two_streams(const Attempt &attempt) {
  const Callable &pipeline = table_reader();
  Stream first, second;
  const Buffer<int> few = samples({2}), many = samples({9}), small(4, 2), large(4, 9);
  const auto expected = [](int, int y) { return 101 * sample(y); };
  bool has_small = false;
  // The second call moves b within the bank, and is what a retry starts with.
  attempt({[&] {
             has_small = has_small || pipeline(&first, few, few, small) == 0;
             pipeline(&second, many, many, large);
             return large.get()->copy_to_host(&second.context);
           },
           [&] { EXPECT_TRUE(holds(few, sampled) && holds(many, sampled)); },
           [&] { EXPECT_TRUE(holds(small, expected) && holds(large, expected)); }});
}

void captured_into_a_graph(const Attempt &attempt) {
  const Callable &pipeline = table_reader();
  Stream stream;
  Buffer<int> table = samples({3}), out(4, 3);
  pipeline(&stream, table, table, out);
  EXPECT_EQ(out.fill(0).copy_to_device(), 0);
  CUgraph graph = nullptr;
  const auto capture = [&] {
    {
      const Unwatched unwatched;
      DRIVER_FUNCTION(cuGraphDestroy)(graph);
      DRIVER_FUNCTION(cuStreamBeginCapture)(stream.handle, CU_STREAM_CAPTURE_MODE_GLOBAL);
    }
    std::exception_ptr failure;
    try {
      pipeline(&stream, table, table, out);
    } catch (const std::exception &) {
      failure = std::current_exception();
    }
    const Unwatched unwatched;
    EXPECT_EQ(DRIVER_FUNCTION(cuStreamEndCapture)(stream.handle, &graph), CUDA_SUCCESS);
    return failure ? (std::rethrow_exception(failure), 0) : 0;
  };
  const auto replay = [&] {
    const Unwatched unwatched;
    CUgraphExec executable = nullptr;
    EXPECT_EQ(DRIVER_FUNCTION(cuGraphInstantiate)(&executable, graph, 0), CUDA_SUCCESS);
    EXPECT_EQ(DRIVER_FUNCTION(cuGraphLaunch)(executable, stream.handle), CUDA_SUCCESS);
    EXPECT_TRUE(holds(out, [](int, int y) { return 101 * sample(y); }));
    DRIVER_FUNCTION(cuGraphExecDestroy)(executable);
    DRIVER_FUNCTION(cuGraphDestroy)(graph);
  };
  attempt({capture, [&] { EXPECT_TRUE(holds(table, sampled)); }, replay});
}

void linked_ahead_of_time(const Attempt &attempt) {
  Buffer<int> gains = samples({4}), out(32, 4);
  const int factor = 3;
  attempt({[&] {
             TRY(sylvite_write_variable(nullptr, tables_module(), "factor", &factor, sizeof factor, 0));
             TRY(tables(gains.raw_buffer(), out.raw_buffer()));
             const Releasing releasing;
             sylvite_rt_release_module(reinterpret_cast<sylvite_rt_module *>(tables_module()));
             return 0;
           },
           [&] { EXPECT_TRUE(holds(gains, sampled)); },
           [&] { EXPECT_TRUE(holds(out, [](int, int y) { return 3 * sample(y) + 100; })); }});
}

/// On sm_90 this encodes tensor maps.
void product_of_c_descriptors(const Attempt &attempt) {
  constexpr int side = 16;
  Buffer<bfloat16_t> operand = samples<bfloat16_t>({side, side});
  Buffer<float> product(side, side);
  const auto bare = [](const sylvite_buffer_t *managed) {
    sylvite_buffer_t descriptor = *managed;
    descriptor.flags = 0;
    descriptor.padding = nullptr;
    return descriptor;
  };
  sylvite_buffer_t a = bare(operand.raw_buffer()), c = bare(product.raw_buffer());
  const auto expected = [](int x, int y) { return sum_over(side, [&](int k) { return sample(k, y) * sample(k, x); }); };
  attempt({[&] {
             TRY(tensor_product(&a, &a, &c));
             TRY(sylvite_copy_to_host(nullptr, &c));
             const Releasing releasing;
             TRY(sylvite_device_free(nullptr, &a));
             return sylvite_device_free(nullptr, &c);
           },
           [&] { EXPECT_TRUE(holds<bfloat16_t>(operand, sampled)); },
           [&] { EXPECT_TRUE(holds<float>(product, expected)); }});
}

/// A pipeline with an embedded table writes device-only memory, which is then read through a wrapped pointer.
void buffers_of_every_kind(const Attempt &attempt) {
  const std::vector<sylvite_dimension_t> shape{{-4, 16, 1}};
  Runtime::Buffer<int> on_device(nullptr, shape), view(nullptr, shape), wrapped(nullptr, shape);
  sylvite_device_info_t device{};
  attempt({[&] {
             TRY(sylvite_get_device_info(nullptr, &device));
             TRY(on_device.device_malloc());
             TRY(lookup(nullptr, on_device));
             view.deallocate();
             TRY(view.device_wrap_native(nullptr, on_device.raw_buffer()->device));
             wrapped.allocate(counted_malloc, counted_free);
             TRY(wrapped.device_wrap_native(nullptr, view.raw_buffer()->device));
             return wrapped.copy_to_host();
           },
           [] {},
           [&] {
             EXPECT_GT(device.sm_count, 0);
             EXPECT_TRUE(holds(Buffer<int>(wrapped), [](int x, int) { return (x + 4) * (x + 4); }));
           }});
}

} // namespace

const std::vector<Scenario> &scenarios() {
  static const std::vector<Scenario> all{
      {"StagesOnBothSides", stages_on_both_sides},         {"TablesOnTwoStreams", tables_on_two_streams},
      {"CapturedIntoAGraph", captured_into_a_graph},       {"LinkedAheadOfTime", linked_ahead_of_time},
      {"ProductOfCDescriptors", product_of_c_descriptors}, {"BuffersOfEveryKind", buffers_of_every_kind}};
  return all;
}

} // namespace sylvite::test
