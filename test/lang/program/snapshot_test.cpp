#include "lang/program/snapshot.h"

#include <pthread.h>

#include <set>
#include <thread>

#include "ir/build.h"
#include "ir/support.h"
#include "lang/lang_test.h"

namespace sylvite::test {
namespace {

using Snapshots = LangTest;

void run_on_small_stack(void (*work)()) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{128} * 1024);
  pthread_t thread;
  const auto start = [](void *function) -> void * {
    reinterpret_cast<void (*)()>(function)();
    return nullptr;
  };
  ASSERT_EQ(pthread_create(&thread, &attributes, start, reinterpret_cast<void *>(work)), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST_F(Snapshots, EqualPipelinesGiveEqualPrograms) {
  const auto fingerprints = [] {
    const ImageParam image(Float(32), 1);
    const Param<float> gain;
    const Var v;
    const RDom r(0, image.width());
    Func out;
    out(v) = print(sum(image(r) * gain + v)) + Buffer<float>(3)(v % 3);
    std::vector<ir::Fingerprint> found;
    for (const ir::Function &function : ir::snapshot(out).program.functions) {
      for (const ir::Stage &stage : function.stages) {
        found.push_back(stage.values[0]->fingerprint);
      }
    }
    return found;
  };
  const auto first = fingerprints();
  EXPECT_EQ(first.size(), 3);
  EXPECT_EQ(fingerprints(), first);
}

TEST_F(Snapshots, OnlyEditsOfItsOwnPartsOutdateOne) {
  ImageParam image(Int(32), 1);
  Param<int> offset;
  Buffer<int> table(4);
  LoopLevel level = LoopLevel::root();
  f(x) = image(x) + offset + table(x);
  g(x) = f.compute_at(level)(x);
  const auto survives = [&](const auto &edit) {
    const ir::Snapshot taken = ir::snapshot(g.pipeline());
    edit();
    return taken.is_current();
  };
  EXPECT_TRUE(survives([&] { offset.set(3); }));
  EXPECT_TRUE(survives([&] { image.set(table); }));
  EXPECT_TRUE(survives([&] { h(x) = f(x); }));
  EXPECT_FALSE(survives([&] { g(x) += 1; }));
  EXPECT_FALSE(survives([&] { f.unroll(x, 2); }));
  EXPECT_FALSE(survives([&] { f.store_root(); }));
  EXPECT_FALSE(survives([&] { f.in(); }));
  EXPECT_FALSE(survives([&] { image.in(); }));
  EXPECT_FALSE(survives([&] { level.set(LoopLevel(g, x)); }));
  EXPECT_FALSE(survives([&] { offset.set_min_value(0); }));
  EXPECT_FALSE(survives([&] { image.dim(0).set_min(0); }));
  EXPECT_FALSE(survives([&] { g.output_buffer().set_host_alignment(16); }));
  EXPECT_FALSE(survives([&] { table.set_min(1); }));
  EXPECT_FALSE(survives([&] { g.pipeline().add_requirement(offset > 0); }));
}

TEST_F(Snapshots, ConstraintsAreSubstitutedThroughEachOther) {
  const ImageParam a(Int(32), 2, "a");
  const ImageParam b(Int(32), 1, "b");
  a.dim(1).set_stride(a.width()).dim(0).set_extent(b.width());
  b.dim(0).set_extent(64);
  a.dim(1).set_extent(a.height() / 8 * 8);
  f(x) = {a(x, 0) + a.dim(1).stride(), 0};
  f.output_buffers()[1].dim(0).set_min(3);
  const ir::Program program = ir::snapshot(f).program;
  ASSERT_EQ(program.buffers.size(), 4);
  const ir::BufferArgument &first = program.buffers[0];
  EXPECT_EQ(first.shape[1].stride, ir::Expr(64));
  EXPECT_EQ(first.shape[1].extent, first.passed[1].extent / 8 * 8);
  EXPECT_EQ(program.functions[0].stages[0].values[0][1], ir::Expr(64));
  EXPECT_EQ(program.buffers[2].shape[0].min, ir::Expr(3));
  EXPECT_EQ(program.buffers[3].shape[0].extent, program.buffers[2].passed[0].extent);
}

TEST_F(Snapshots, AnArgumentListMustCoverThePipeline) {
  const ImageParam image(Int(32), 1, "image");
  const Param<int> used("used");
  const Param<float> spare("spare");
  f(x) = used + image(x);
  EXPECT_THAT(f.infer_arguments(), ElementsAre(Argument(image), Argument(used)));
  std::vector<Argument> arguments{spare, image};
  EXPECT_REFUSED(ir::snapshot(f, &arguments), "uses used, which is not in the argument list");
  arguments.emplace_back("used", Argument::InputScalar, Int(32), 0);
  const ir::Snapshot taken = ir::snapshot(f, &arguments);
  std::vector<std::string> names;
  names.reserve(taken.signature.size());
  for (const auto [is_buffer, index] : taken.signature) {
    names.push_back((is_buffer ? taken.buffers : taken.scalars)[index]->name);
  }
  EXPECT_THAT(names, ElementsAre("spare", "image", "used", "f"));
  arguments.push_back(image);
  EXPECT_REFUSED(ir::snapshot(f, &arguments), "has image twice");
}

TEST_F(Snapshots, NothingOutlivesItsLastHandle) {
  static int freed;
  freed = 0;
  {
    Buffer<int> data(nullptr, 8);
    data.allocate(
        +[](size_t bytes) { return malloc(bytes); },
        +[](void *memory) {
          freed++;
          free(memory);
        });
    data.fill(1);
    ImageParam a(Int(32), 1);
    const ImageParam b(Int(32), 1);
    a.set(data);
    ImageParam(b).set(data);
    a.dim(0).set_extent(b.width());
    b.dim(0).set_min(a.left()).set_extent(a.width());
    Func scan;
    Func out;
    scan(x) = a(x) + data(x);
    RDom r(1, a.width() - 1);
    r.where(scan(r) > r - 9);
    scan(r) += scan(r - 1);
    out(x) += scan(r);
    scan.in().in().compute_root();
    scan.clone_in(scan.in()).compute_at(out, x).compute_root();
    out.update().unroll(r, 2);
    out.output_buffer().dim(0).set_min(a.left());
    Func total;
    const RDom all(0, 8);
    total() += out(all);
    total.update().rfactor(all, u);
    EXPECT_THAT(values_of(total, {}), ElementsAre(8 * 70));
  }
  EXPECT_EQ(freed, 1);
}

TEST_F(Snapshots, LongProgramsNeedLittleStack) {
  run_on_small_stack([] {
    const Var v;
    const RDom r(0, 2, 0, 2);
    Func stage = lambda(v, v);
    for (int i = 0; i < 5000; i++) {
      stage = i % 2 == 0 ? lambda(v, stage(v) + stage(v + 1)).compute_root() : stage.in();
    }
    Func out;
    out(v) = 0;
    Expr total = out(v);
    for (int i = 0; i < 20000; i++) {
      total += stage(v + i) * r.x;
    }
    EXPECT_GT(ir::concat(total).size(), 20000);
    out(v) = strict_float(total);
    out.update().reorder(r.y, r.x);
    EXPECT_EQ(ir::snapshot(out).program.functions.size(), 5002);
  });
}

TEST_F(Snapshots, GeneratedNamesAreUniqueAcrossThreads) {
  std::vector<std::string> names[4];
  {
    std::vector<std::jthread> threads;
    for (auto &own : names) {
      threads.emplace_back([&own] {
        for (int i = 0; i < 1000; i++) {
          own.push_back(Var().name());
        }
      });
    }
  }
  std::set<std::string> distinct;
  for (const auto &own : names) {
    distinct.insert(own.begin(), own.end());
  }
  EXPECT_EQ(distinct.size(), 4000);
}

} // namespace
} // namespace sylvite::test
