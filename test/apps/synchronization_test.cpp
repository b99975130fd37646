// The verifier catches the loss of any barrier, wait, fence or release that the apps' kernels need.
#include "codegen/codegen.h"
#include "compile/passes.h"
#include "gpu/instructions.h"
#include "gpu/sync/verify_kernels.h"
#include "ir/traverse.h"
#include "lang/program/snapshot.h"
#include "linear_layer/linear_layer.h"
#include "matmul/schedules.h"
#include "pipelines/harness.h"
#include "support/pipelines.h"
#include "support/ptxas.h"
#include "support/replaced_ptx.h"
#include "tables/generations.h"

#include <cstring>

namespace sylvite::test {
namespace {

/// A pipeline of an app, and the sizes of its output on a small problem.
struct AppKernels {
  Func output;
  std::vector<int> sizes;
};

Buffer<> zeros(Type type, const std::vector<int> &sizes) {
  Buffer<> buffer(type, sizes);
  std::memset(buffer.data(), 0, buffer.size_in_bytes());
  return buffer;
}

/// Nothing if it does not suit the target.
std::optional<AppKernels> matmul_kernels(const std::string &name, const Target &target) {
  using namespace apps::matmul;
  const NamedSchedule &schedule = *std::ranges::find(schedules(), name, &NamedSchedule::name);
  const Precision precision = schedule.precisions[0] == Precision::F32 ? Precision::F32 : Precision::BF16;
  const Problem problem{.m = 72, .n = 72, .k = 328, .precision = precision};
  Knobs knobs = schedule.default_knobs(problem);
  if (generation_of(target).shared_kilobytes_per_sm < 200 && knobs.contains("warpgroups")) {
    knobs["stages"] = 3;
  }
  try {
    Matmul matmul = schedule.define(problem, knobs, target);
    matmul.a.set(zeros(input_type(precision), {problem.k, problem.m}));
    matmul.b.set(zeros(input_type(precision), {problem.n, problem.k}));
    return AppKernels{matmul.c, {problem.n, problem.m}};
  } catch (const Unsuitable &) {
    return std::nullopt;
  }
}

std::optional<AppKernels> kernels_of(const std::string &name, const Target &target) {
  using namespace apps::pipelines;
  for (const App &app : all_apps()) {
    if (app.name == name) {
      const std::vector<int> sizes{300, 40, 1};
      ImageParam input(app.type, 3, "input");
      const Shape shape{sizes[0], sizes[1], sizes[2]};
      fix_shape(input, shape);
      const Func output = app.define({input, shape, target, app.knobs});
      fix_shape(output.output_buffer(), shape);
      input.set(zeros(app.type, sizes));
      return AppKernels{output, sizes};
    }
  }
  if (name != "linear_layer") {
    return matmul_kernels(name, target);
  }
  apps::LinearLayer layer;
  layer.input.set(zeros(BFloat(16), {328, 136}));
  layer.weights.set(zeros(BFloat(16), {328, 264}));
  layer.bias.set(zeros(BFloat(16), {264}));
  const Generation &gpu = generation_of(target);
  const bool fits = gpu.has(Generation::TensorCopies) && gpu.shared_kilobytes_per_sm > 200;
  return fits ? std::optional(AppKernels{layer.out, {264, 136}}) : std::nullopt;
}

bool synchronizes(const ir::Stmt &s) {
  const auto *barrier = s.as<ir::Barrier>();
  const auto *instruction = s.as<ir::Instruction>();
  return (barrier != nullptr && !barrier->is_elided) || s.kind() == ir::StmtKind::Wait || is_wgmma_fence(s) ||
         (instruction != nullptr && instruction->kind >= ir::Instruction::Kind::AwaitFill);
}

/// Deletes the synchronizing statement that `countdown` others precede.
ir::Stmt without_one(const ir::Stmt &s, int &countdown, ir::Stmt &deleted) {
  if (!synchronizes(s) || countdown-- != 0) {
    return map_children(s, [&](const ir::Stmt &child) { return without_one(child, countdown, deleted); });
  }
  deleted = s;
  const auto *barrier = s.as<ir::Barrier>();
  return barrier != nullptr ? ir::Barrier{barrier->number, barrier->threads, false, true} : ir::Stmt();
}

class AppSynchronization : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, AppSynchronization,
                         testing::Values("shared", "async", "ring", "tensor", "tma", "staged", "persistent",
                                         "linear_layer", "blur", "softmax", "unsharp", "equalize", "bilateral"),
                         [](const auto &tested) { return tested.param; });

struct Deletions {
  int caught = 0, spare = 0;
};

/// Deletes each synchronizing statement in turn. The simulator must find no fault with what the verifier lets by.
Deletions delete_each(const std::string &name, const Target &target) {
  Deletions counts;
  const ir::Program program = ir::snapshot(kernels_of(name, target).value().output.pipeline()).program;
  const ir::Module whole = ir::lower(program, target, nullptr, "verify_kernels");
  for (int index = 0;; index++) {
    ir::Module broken = whole;
    ir::Stmt deleted;
    int countdown = index;
    broken.body = without_one(whole.body, countdown, deleted);
    if (!deleted.defined()) {
      return counts;
    }
    try {
      verify_kernels(broken);
    } catch (const InternalError &) {
      counts.caught++;
      continue;
    }
    counts.spare++;
    finish_lowering(broken, "verify_kernels");
    const auto run = [&] {
      const AppKernels app = kernels_of(name, target).value();
      app.output.realize(app.sizes, target);
    };
    EXPECT_EQ(fault_with_ptx(generate_code(broken, {.make_object = false}).ptx, run), "(nothing was thrown)")
        << "without " << deleted;
  }
}

const Target sm_90("host-cuda-cuda_capability_90");

TEST_P(AppSynchronization, AnyDeletionIsCaught) {
  const Deletions counts = delete_each(GetParam(), sm_90);
  EXPECT_EQ(counts.spare, 0);
  EXPECT_EQ(counts.caught > 0, GetParam() != "blur");
}

TEST(SpareSynchronization, IsSpareOnTheSimulatorToo) {
  if (!on_simulator()) {
    GTEST_SKIP() << "Only the simulator reports races.";
  }
  for (const char *name : {"softmax", "staged"}) {
    const Deletions counts = delete_each(name, sm_90.with_feature(Target::NoBarrierElision));
    EXPECT_GT(counts.caught, 0);
    EXPECT_GT(counts.spare, 0);
  }
}

TEST_P(AppSynchronization, AssemblesForEachGeneration) {
  int assembled = 0;
  for (const Generation &row : generations()) {
    const Target target = get_host_target().with_feature(Target::CUDA).with_feature(row.target_feature);
    // The others differ from one of these only in their limits, and ptxas is slow.
    const bool is_first_of_kind = &row == &generations().front() || (&row)[-1].features != row.features;
    if (const auto app = is_first_of_kind || row.capability == 120 ? kernels_of(GetParam(), target) : std::nullopt) {
      const Assembly assembly = assemble_ptx(app->output.compile_to_ptx(target));
      EXPECT_TRUE(assembly.ok) << "sm_" << row.capability << ": " << assembly.log;
      assembled++;
    }
  }
  EXPECT_GE(assembled, 2);
}

} // namespace
} // namespace sylvite::test
