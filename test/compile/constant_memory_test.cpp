// Explicit requests for Constant: the packer, and when tables are copied.
#include <thread>

#include "compile/tables.h"
#include "support/ptxas.h"

namespace sylvite::test::tables {
namespace {

using sylvite::Buffer;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Not;

using Copies = Spy<&Driver::cuMemcpyDtoDAsync>;

TEST(ConstantMemory, RefusesTheTableThatBreaksTheBudget) {
  const Func out = sum_of({counting("a", 24576).store_in(constant), counting("b", 24576, 1).store_in(constant),
                           counting("c", 24576, 2).store_in(constant), counting("d", 8).store_in(constant)});
  EXPECT_THAT([&] { out.compile_to_ptx(sm80); }, fails_with("c does not fit", "73728", "limit is 65536",
                                                            "a: 24576 bytes", "b: 24576 bytes", "c: 24576 bytes"));
}

TEST(ConstantMemory, AlignsEachTableAndCountsThePadding) {
  const auto with_doubles = [](int bytes) {
    return sum_of({counting("a", 24576).store_in(constant), counting("b", 24576, 1).store_in(constant),
                   counting<uint8_t>("odd", 3).store_in(constant), counting<double>("wide", bytes).store_in(constant)});
  };
  const Func full = with_doubles(16376);
  EXPECT_EQ(first_of(full), 6143 + 6144 + 2 + 2046);
  const Report report = full.compiled_module(gpu).report();
  EXPECT_EQ(entry_of(report, "wide").offset, 49160);
  EXPECT_EQ(report.constant_bytes, 65536);
  const std::string ptx = full.compile_to_ptx(sm80);
  EXPECT_THAT(ptx, testing::AllOf(HasSubstr("ld.const"), Not(HasSubstr("ld.global"))));
  EXPECT_TRUE(assemble_ptx(ptx).ok);
  EXPECT_THAT([&] { with_doubles(16384).compile_to_ptx(sm80); }, fails_with("65544", "after 5 of padding"));
}

TEST(ConstantMemory, TellsAFuncFromTheTupleElementOfTheSameName) {
  Var x, y, xi;
  Func pair("f"), other("f.0"), out("out");
  pair(x) = Tuple(x + 1, x + 2);
  other(x) = x * 100;
  out(x, y) = pair(0)[0] + pair(1)[1] + other(2) + x;
  pair.compute_root().store_in(constant);
  other.compute_root();
  out.gpu_tile(x, xi, 32);
  EXPECT_EQ(std::ranges::count(out.compiled_module(gpu).report().tables, constant, &TableReport::memory), 2);
  EXPECT_EQ(first_of(out), 204);
}

TEST(ConstantMemory, StoresIdenticalTablesOnce) {
  Buffer<int> a = counting("a", 40000).store_in(constant), b = counting("b", 40000).store_in(constant);
  const Func out = sum_of({a, b, Buffer<int>(*a.get(), "view").store_in(constant)});
  EXPECT_EQ(first_of(out), 3 * 9999);
  EXPECT_EQ(out.compiled_module(gpu).report().constant_bytes, 40000);
  b(9999) = 0;
  EXPECT_THAT([&] { first_of(out); },
              fails_with<RuntimeError>("were equal when the pipeline was compiled", "now differ"));

  const auto bytes_if = [](bool is_immutable) {
    const Func small = sum_of({counting("a", 400).store_in(constant).set_immutable(is_immutable),
                               counting("b", 400).store_in(constant).set_immutable(is_immutable)});
    return small.compiled_module(gpu).report().constant_bytes;
  };
  EXPECT_EQ(bytes_if(true), 400);
  EXPECT_EQ(bytes_if(false), 800);
}

TEST(ConstantMemory, HoldsAFuncOfTheHostOrOfAnEarlierKernel) {
  for (const bool on_gpu : {false, true}) {
    Param<int> base("base");
    Func table("table");
    table(x) = base + x;
    table(x) *= 2;
    table.compute_root().store_in(constant);
    if (on_gpu) {
      table.gpu_tile(x, Var("xi"), 8).update().gpu_tile(x, Var("xi"), 8);
    }
    const Func out = kernel(table(y + 3));
    for (const int rows : {2, 50, 5}) {
      base.set(rows);
      EXPECT_EQ(Buffer<int>(out.realize({32, rows}, gpu))(7, rows - 1), 2 * (2 * rows + 2));
    }
    EXPECT_THAT(in_bank(out.compiled_module(gpu).report()), ElementsAre("table"));
    EXPECT_THAT([&] { out.realize({32, 20000}, gpu); }, fails_with<RuntimeError>("table does not fit", "80000 bytes"));
  }
}

TEST(ConstantMemory, RefusesWhatAKernelWouldWrite) {
  Func table("table");
  table(x) = x;
  const Func out = kernel(table(y));
  table.store_in(constant).compute_at(out, x);
  EXPECT_THAT([&] { out.compile_to_ptx(sm80); }, fails_with("table is stored in Constant", "compute_root()"));
  table.store_root();
  EXPECT_THAT([&] { out.compile_to_ptx(sm80); }, fails_with("table"));
  EXPECT_THAT([&] { out.output_buffer().store_in(constant); }, fails_with("out is an output"));
  EXPECT_THAT([&] { counting("b", 4).store_in(MemoryType::Register); }, fails_with("Buffer b in Register"));
}

TEST(ConstantMemory, SaysWhenNoKernelCanReadItThere) {
  ImageParam table(Int(32), 1, "table");
  table.store_in(constant);
  Func out("out");
  out(x) = table(x);
  EXPECT_THAT(out.compiled_module(get_host_target()).report().warnings,
              ElementsAre(HasSubstr("no GPU kernel reads it")));
  out.gpu_tile(x, Var("xi"), 128);
  table.in().compute_at(out, x).store_in(MemoryType::GPUSharedAsync).gpu_copy(4);
  EXPECT_THAT([&] { out.compile_to_ptx(sm80); }, fails_with("table is stored in Constant", "copies it asynchronously"));
}

TEST(ConstantMemory, TakesTablesOfAnyShapeAtTheCall) {
  ImageParam a(Int(32), 2, "a"), b(Float(64), 1, "b");
  a.store_in(constant).dim(0).set_stride(Expr());
  b.store_in(constant);
  const Callable call = kernel(a(y, 1) + cast<int>(b(y))).compile_to_callable({a, b}, gpu);
  EXPECT_THAT(call.ptx(), Not(HasSubstr("ld.global")));
  Buffer<int> memory = counting("memory", 400), out(32, 3);
  const Buffer<int> backwards(memory.data() + 99, {{0, 3, -1}, {0, 2, -10}}),
      shifted(memory.data(), {{-1, 4, 1}, {1, 1, 4}});
  call(backwards, counting<double>("b", 24, 100), out);
  EXPECT_EQ(out(0, 2), 87 + 102);
  call(shifted, counting<double>("b", 60000, 200), out);
  EXPECT_EQ(out(0, 2), 3 + 202);
  EXPECT_THAT([&] { call(shifted, counting<double>("b", 65528), out); },
              fails_with<RuntimeError>("b does not fit", "65536", "a: 16 bytes", "b: 65528 bytes"));
  call(backwards, counting<double>("b", 24, 300), out);
  EXPECT_EQ(out(0, 2), 87 + 302);
}

using ConstantAheadOfTime = WithFiles;

TEST_F(ConstantAheadOfTime, NeedsAMaximumThatTheCallChecks) {
  ImageParam table(Int(32), 1, "table");
  table.store_in(constant);
  const Func out = kernel(table(y));
  EXPECT_THAT([&] { out.compile_to_object(folder + "/out.o", {table}, sm80); },
              fails_with("table is stored in Constant", "set_max_size_in_bytes"));
  table.set_max_size_in_bytes(40);
  out.compile_to_object(folder + "/out.o", {table}, sm80);
  EXPECT_THAT(read("out.o"), HasSubstr("table0_table[40]"));
  table.set(counting("fits", 40, 5));
  EXPECT_EQ(first_of(out), 5);
  table.set(counting("too_large", 44));
  EXPECT_THAT([&] { first_of(out); }, fails_with<RuntimeError>("table spans 44 bytes", "at most 40"));
}

TEST(ConstantMemory, WarnsOfAnIndexThatDiffersAcrossAWarp) {
  const Buffer<int> table = counting("table", 1024).store_in(constant);
  const auto warnings = [&](const Expr &index, int block_width) {
    Func out("out");
    out(x, y) = table(index % 256);
    out.bound(x, 0, 64).gpu_tile(x, y, Var("xi"), Var("yi"), block_width, 4);
    return out.compiled_module(gpu).report().warnings;
  };
  EXPECT_THAT(warnings(x, 32), ElementsAre(HasSubstr("its index differs across a warp in the kernel of out")));
  EXPECT_THAT(warnings(y, 16), Not(IsEmpty()));
  EXPECT_THAT(warnings(y + x / 32, 64), IsEmpty());
}

/// Takes a table and an output, whose row y gets the table's element y.
Callable reader(bool is_immutable = false) {
  ImageParam table(Int(32), 1, "table");
  table.set_max_size_in_bytes(256).set_immutable(is_immutable).store_in(constant);
  return kernel(table(y)).compile_to_callable({table}, gpu);
}

TEST(ConstantLifetimes, ATableIsCopiedOnceAContextAndWhenItChanges) {
  const Callable read = reader();
  Buffer<int> table = counting("table", 256, 7), out(32, 1);
  const Copies copies;
  const auto expect = [&](int value, int copies_so_far) {
    for (int i = 0; i < 2; i++) {
      read(table, out);
    }
    EXPECT_EQ(out(0, 0), value);
    EXPECT_EQ(copies.calls(), copies_so_far);
  };
  expect(7, 1);
  table(0) = 8;
  expect(8, 2);
  Param<int> value("value");
  Func writer("writer");
  writer(x) = value;
  writer.gpu_tile(x, Var("xi"), 32);
  for (const int written : {3, 4}) {
    value.set(written);
    writer.realize(table, gpu);
    expect(written, written);
  }
  table = counting("another", 256, 9);
  expect(9, 5);

  CUcontext other = nullptr;
  ASSERT_EQ(DRIVER_FUNCTION(cuCtxCreate)(&other, nullptr, 0, 0), CUDA_SUCCESS);
  expect(9, 6);
  DRIVER_FUNCTION(cuCtxDestroy)(other);
  expect(9, 6);
}

TEST(ConstantLifetimes, MemoryThatIsNotOursIsCopiedAtEveryCallUnlessImmutable) {
  for (const bool on_device : {false, true}) {
    for (const bool is_immutable : {false, true}) {
      const Callable read = reader(is_immutable);
      std::vector<int> memory(64, 1);
      Buffer<int> owner = counting("owner", 256, 1), out(32, 1), table(on_device ? nullptr : memory.data(), 64);
      if (on_device) {
        owner.copy_to_device();
        table.device_wrap_native(DeviceAPI::CUDA, owner.raw_buffer()->device);
      }
      const Copies copies;
      read(table, out);
      EXPECT_EQ(out(0, 0), 1);
      if (!is_immutable) {
        memory[0] = owner(0) = 2;
        owner.copy_to_device();
      }
      read(table, out);
      EXPECT_EQ(out(0, 0), is_immutable ? 1 : 2);
      EXPECT_EQ(copies.calls(), is_immutable ? 1 : 2);
    }
  }
}

TEST(ConstantLifetimes, APromiseToOnePipelineBindsNoOther) {
  std::vector<int> memory(64, 1);
  Buffer<int> table(memory.data(), 64), out(32, 1);
  int value = 1;
  for (const bool is_immutable : {true, false, false, true, true}) {
    memory[0] = ++value;
    const Callable read = reader(is_immutable);
    read(table, out);
    const Spy<&Driver::cuMemcpyHtoDAsync> uploads;
    read(table, out);
    EXPECT_EQ(out(0, 0), value);
    EXPECT_EQ(uploads.calls(), is_immutable ? 0 : 1);
  }
}

TEST(ConstantLifetimes, ATableFollowsWritesThroughItsDevicePointer) {
  const Callable read = reader();
  Func writer("writer");
  Param<int> value("value");
  writer(x) = value;
  writer.gpu_tile(x, Var("xi"), 32);
  for (Buffer<int> table : {counting("table", 256), Buffer<int>(static_cast<int *>(nullptr), 64)}) {
    ASSERT_EQ(table.copy_to_device(), 0);
    Buffer<int> alias(static_cast<int *>(nullptr), 64), out(32, 1);
    ASSERT_EQ(alias.device_wrap_native(DeviceAPI::CUDA, table.raw_buffer()->device), 0);
    for (const int written : {3, 4}) {
      value.set(written);
      writer.realize(alias, gpu);
      read(table, out);
      EXPECT_EQ(out(0, 0), written);
    }
  }
}

/// A stream of the primary context, which is current while it lives.
struct Stream : JITUserContext {
  Stream() {
    CUcontext primary = nullptr;
    driver().cuDevicePrimaryCtxRetain(&primary, 0);
    driver().cuCtxPushCurrent(primary);
    EXPECT_EQ(DRIVER_FUNCTION(cuStreamCreate)(&handle, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
    stream = handle;
  }
  ~Stream() {
    CUcontext popped = nullptr;
    DRIVER_FUNCTION(cuStreamDestroy)(handle);
    driver().cuCtxPopCurrent(&popped);
  }
  Stream(const Stream &) = delete;
  Stream &operator=(const Stream &) = delete;

  CUstream handle = nullptr;
};

TEST(ConstantLifetimes, StreamsAreOrderedAroundAChange) {
  const Callable read = reader();
  Stream streams[3];
  const Buffer<int> tables[] = {counting("a", 256, 1), counting("b", 256, 2)};
  std::vector<Buffer<int>> outs;
  for (int i = 0; i < 3; i++) {
    outs.emplace_back(32, 1).device_malloc();
    Buffer<int>(tables[i % 2]).copy_to_device();
  }
  // The second stream finds its table there already, and the third replaces it. The simulator runs a stream only when
  // something waits for it, so waiting in reverse shows a missing dependency.
  for (int i = 0; i < 3; i++) {
    read(&streams[i], tables[i / 2], outs[i]);
  }
  for (int i = 2; i >= 0; i--) {
    driver().cuStreamSynchronize(streams[i].handle);
  }
  EXPECT_THAT((std::vector{outs[0](0, 0), outs[1](0, 0), outs[2](0, 0)}), ElementsAre(1, 1, 2));
}

TEST(ConstantLifetimes, ThreadsNeverSeeEachOthersTables) {
  const Callable read = reader();
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; i++) {
    threads.emplace_back([&read, first = 100 * i] {
      Stream stream;
      const Buffer<int> table = counting("table", 256, first);
      std::vector<Buffer<int>> outs;
      for (int turn = 0; turn < 20; turn++) {
        read(first % 200 == 0 ? &stream : static_cast<Stream *>(nullptr), table, outs.emplace_back(64, 64));
      }
      for (const Buffer<int> &out : outs) {
        EXPECT_EQ(out(0, 0), first);
        EXPECT_EQ(out(63, 63), first + 63);
      }
    });
  }
}

TEST(ConstantLifetimes, AGraphCarriesItsOwnCopy) {
  const Callable read = reader();
  Stream stream;
  const Buffer<int> captured = counting("captured", 256, 1), direct = counting("direct", 256, 2);
  Buffer<int> replayed(32, 1), out(32, 1);
  read(&stream, captured, replayed);
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  ASSERT_EQ(DRIVER_FUNCTION(cuStreamBeginCapture)(stream.handle, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  read(&stream, captured, replayed);
  ASSERT_EQ(DRIVER_FUNCTION(cuStreamEndCapture)(stream.handle, &graph), CUDA_SUCCESS);
  ASSERT_EQ(DRIVER_FUNCTION(cuGraphInstantiate)(&executable, graph, 0), CUDA_SUCCESS);
  read(&stream, direct, out);
  ASSERT_EQ(DRIVER_FUNCTION(cuGraphLaunch)(executable, stream.handle), CUDA_SUCCESS);
  read(&stream, direct, out);
  EXPECT_EQ(replayed(0, 0), 1);
  EXPECT_EQ(out(0, 0), 2);
  DRIVER_FUNCTION(cuGraphExecDestroy)(executable);
  DRIVER_FUNCTION(cuGraphDestroy)(graph);
}

TEST(ConstantLifetimes, ATableFollowsTheGraphThatWritesIt) {
  ImageParam before(Int(32), 1, "before");
  const Callable read = reader(),
                 step = lambda(x, before(x) + 1).gpu_tile(x, Var("xi"), 32).compile_to_callable({before}, gpu);
  Stream stream;
  Buffer<int> table = counting("table", 256), out(32, 1);
  step(&stream, table, table);
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  ASSERT_EQ(DRIVER_FUNCTION(cuStreamBeginCapture)(stream.handle, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  step(&stream, table, table);
  ASSERT_EQ(DRIVER_FUNCTION(cuStreamEndCapture)(stream.handle, &graph), CUDA_SUCCESS);
  ASSERT_EQ(DRIVER_FUNCTION(cuGraphInstantiate)(&executable, graph, 0), CUDA_SUCCESS);
  for (const int expected : {2, 3}) {
    ASSERT_EQ(DRIVER_FUNCTION(cuGraphLaunch)(executable, stream.handle), CUDA_SUCCESS);
    read(&stream, table, out);
    EXPECT_EQ(out(0, 0), expected);
  }
  DRIVER_FUNCTION(cuGraphExecDestroy)(executable);
  DRIVER_FUNCTION(cuGraphDestroy)(graph);
}

TEST(ConstantLifetimes, KernelsInAParallelLoopEachGetTheirOwnFunc) {
  const Buffer<int> scale = counting("scale", 8, 2).store_in(constant);
  Func table("table"), rows("rows"), out("out");
  table(y) = y * y;
  rows(x, y) = table(y) * scale(Expr(1)) + x;
  out(x, y) = rows(x, y);
  out.parallel(y);
  rows.compute_at(out, y).gpu_tile(x, Var("xi"), 32);
  table.compute_at(out, y).store_in(constant);
  const Buffer<int> result = out.realize({32, 16}, gpu);
  result.for_each_element([&](int column, int row) { EXPECT_EQ(result(column, row), 3 * row * row + column); });
}

} // namespace
} // namespace sylvite::test::tables
