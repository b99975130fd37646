#include "autoschedule/planner.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>

#include "autoschedule/recipes/recipes.h"
#include "autoschedule/try_draft.h"
#include "compile/jit/realize.h"
#include "compile/quiet_call.h"
#include "compile/targets.h"
#include "ir/interrupt.h"
#include "lang/program/copy_funcs.h"

namespace sylvite::ir {

namespace {

using Recipe = bool (*)(Draft &);

/// The last of each takes any Func.
constexpr Recipe gpu_recipes[] = {fuse_attention,
                                  fuse_attention_in_threads,
                                  multiply_on_tensor_cores,
                                  multiply_on_cuda_cores,
                                  split_dependent_reductions,
                                  sum_columns_in_strips,
                                  reduce_rows,
                                  walk_columns,
                                  scan_in_one_pass,
                                  split_reduction,
                                  count_in_shared_memory,
                                  tile_with_producers,
                                  launch_each_stage};
constexpr Recipe host_recipes[] = {split_reduction_on_host, scan_on_host, tile_on_host, run_each_stage_on_host};

/// The steps by which it falls back, while the compiler refuses the whole.
enum class Care : uint8_t { TrustsRecipes, TriesEachKernel, IsCautious, HasLastResortOnly };

/// Lowering more Funcs than this at once takes too long, so only their kernels are tried.
constexpr size_t most_funcs_tried_whole = 64;

void explain_refusal(const std::string &what, const std::string &refusal) {
  if (std::getenv("SYLVITE_EXPLAIN") != nullptr) {
    report_warning(concat("The autoscheduler dropped ", what, '\n', refusal));
  }
}

class Planner {
public:
  Planner(const Pipeline &pipeline, const Target &target, const Settings &settings, const Examples &examples, Care care)
      : pipeline_(pipeline), care_(care), machine_(target), settings_(settings), graph_(pipeline, machine_, examples),
        prelude_(graph_.funcs(), contents_of(pipeline).outputs) {}

  Plan plan() {
    // An output that nothing reads can come at any time. The larger go first, so that they can take in the smaller.
    std::vector<FuncNode *> order = graph_.outputs();
    std::erase_if(order, [](const FuncNode *output) { return !output->uses.empty(); });
    std::ranges::stable_sort(order, std::greater(), &FuncNode::points);
    for (const FuncContents *func : std::views::reverse(graph_.funcs())) {
      order.push_back(&graph_.node(*func));
    }
    for (FuncNode *node : order) {
      check_interrupt();
      if (node->state == FuncNode::State::Open && !graph_.inline_after_all(*node)) {
        schedule(*node);
      }
    }
    return finish();
  }

private:
  struct Kernel {
    Steps steps;
    std::vector<Knob> knobs;
    double operations = 0;
  };

  void schedule(FuncNode &head) {
    std::span<const Recipe> recipes = gpu_recipes;
    recipes = machine_.is_gpu && !head.needs_host ? recipes : host_recipes;
    if (care_ == Care::HasLastResortOnly || std::ranges::any_of(head.func->definitions, &Definition::is_scheduled)) {
      recipes = recipes.last(1);
    }
    std::vector<Knob> passed_over;
    for (const Recipe &recipe : recipes) {
      for (int attempt = care_ >= Care::IsCautious ? 1 : 0; attempt < 2; attempt++) {
        const bool is_cautious = attempt == 1;
        Draft draft(graph_, head, prelude_, machine_, settings_, is_cautious);
        if (!recipe(draft)) {
          std::ranges::copy_if(draft.knobs, std::back_inserter(passed_over),
                               [](const Knob &knob) { return knob.key.ends_with("_cores"); });
          break;
        }
        draft.check = care_ == Care::TrustsRecipes ? Draft::Check::Directives : draft.check;
        // What the last resort cannot do, the algorithm itself cannot, and compiling it will say why.
        const std::string refusal = &recipe == &recipes.back() && is_cautious ? "" : refusal_of(draft, pipeline_);
        if (refusal.empty()) {
          draft.knobs.insert(draft.knobs.end(), passed_over.begin(), passed_over.end());
          return keep(draft);
        }
        explain_refusal("this draft. " + draft.description, refusal);
      }
    }
  }

  void keep(Draft &draft) {
    Kernel &kernel = kernels_.emplace_back(Kernel{draft.writer.steps(), std::move(draft.knobs)});
    kernel.steps.insert(kernel.steps.begin(), Step{{}, Term::call("note", {Term::quoted(draft.description)})});
    draft.writer.reserve_labels();
    for (const std::vector<FuncNode *> *nodes : {&draft.heads, &draft.members}) {
      for (FuncNode *node : *nodes) {
        node->state = FuncNode::State::Settled;
        kernel.operations += node->operations();
        for (const StageNode &stage : node->stages) {
          for (const Read &read : stage.reads) {
            read.source->stays_at_root = read.source->stays_at_root || draft.needs_stored_sources;
          }
        }
      }
    }
  }

  Plan finish() {
    // Producers first, since a directive that copies a Func's producers must find them scheduled.
    Steps steps;
    for (const Kernel &kernel : std::views::reverse(kernels_)) {
      steps.insert(steps.end(), kernel.steps.begin(), kernel.steps.end());
    }
    ScheduleContents contents{prelude_.steps_for(steps)};
    contents.steps.insert(contents.steps.end(), steps.begin(), steps.end());
    Plan plan;
    Access::contents(plan.schedule) = std::make_shared<ScheduleContents>(std::move(contents));
    std::ranges::stable_sort(kernels_, std::greater(), &Kernel::operations);
    for (const Kernel &kernel : kernels_) {
      plan.knobs.insert(plan.knobs.end(), kernel.knobs.begin(), kernel.knobs.end());
    }
    return plan;
  }

  const Pipeline &pipeline_;
  Care care_;
  Machine machine_;
  const Settings &settings_;
  Graph graph_;
  Prelude prelude_;
  /// Consumers first.
  std::vector<Kernel> kernels_;
};

} // namespace

Plan plan_schedule(const Pipeline &pipeline, const Target &target, const Settings &settings, const Examples &examples) {
  Plan plan;
  run_on_large_stack([&] {
    const auto planned = [&](Care care) { return Planner(pipeline, target, settings, examples, care).plan(); };
    const bool is_small = producers_first(contents_of(pipeline).outputs).size() <= most_funcs_tried_whole;
    for (const Care care : {Care::TrustsRecipes, Care::TriesEachKernel, Care::IsCautious, Care::HasLastResortOnly}) {
      if (!is_small && care == Care::TrustsRecipes) {
        continue;
      }
      plan = planned(care);
      const std::string refusal =
          is_small ? refusal_of(plan.schedule, pipeline, Machine(target), care == Care::TrustsRecipes) : "";
      if (refusal.empty()) {
        return;
      }
      explain_refusal("a whole schedule.", refusal);
    }
    // The fault is then the pipeline's own, and compiling it will say what it is.
    plan = planned(Care::TriesEachKernel);
  });
  return plan;
}

Target target_to_schedule_for(const Pipeline &pipeline, const Target &requested) {
  const Target target = jit_target_of(pipeline, requested);
  check_supported(target);
  if (!target.has_gpu_feature() || names_generation(target)) {
    return target;
  }
  return target.with_feature(
      generation_of(present_device().value_or(sylvite_device_info_t()).compute_capability).target_feature);
}

} // namespace sylvite::ir
